"""Detection of weights that satisfy the facts, but depend on very few rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leastbias.core import BoundedLogPartition, DualSolution, FiniteLogPartition, RowEvaluation
from leastbias.facts import Expression
from leastbias.report import format_list
from leastbias.types import FloatArray
from leastbias.weighting.columns import list_column_names
from leastbias.weighting.statistics import WeightedRows
from leastbias.weighting.table_view import TableView

# In a smaller table one row often dominates, and the reader can see that it does.
_MIN_ROW_COUNT = 20
# An effective sample size is tiny if it is below 10 and also below a tenth of the rows, or if it
# is below a thousandth of the rows.
_TINY_EFFECTIVE_SIZE, _LOW_EFFECTIVE_FRACTION, _TINY_EFFECTIVE_FRACTION = 10, 0.1, 1e-3
# A row dominates a feature if it supplies this much of the weighted variance, and of the weighted
# absolute deviation, of which one side of the mean has half.
_MIN_VARIANCE_PROPORTION, _MIN_DEVIATION_PROPORTION = 0.9, 0.25
# In a subsample of up to this many rows, chance rarely unbalances the deviations by that much.
_MAX_SCREENED_ROWS = 1024


class _Deviations(NamedTuple):
    """Sums of w |f − mean| and w (f − mean)², and the terms of the row with the largest square."""

    absolute_sum: float
    square_sum: float
    row_absolute: float
    row_square: float
    row_location: str


def is_possibly_degenerate(solution: DualSolution, feature_count: int, row_count: int) -> bool:
    """Screen a solution in memory for what `iter_degeneracy_notes` takes two passes to establish.

    A row that dominates one of the first `feature_count` features either dominates a subsample
    too, or is absent from it, which leaves the other rows' deviations unbalanced. Only a
    feature with one of these signs is checked on all rows.
    """
    objective, evaluation = solution.objective, solution.evaluation
    assert isinstance(objective, FiniteLogPartition | BoundedLogPartition)
    assert isinstance(evaluation, RowEvaluation)
    if row_count < _MIN_ROW_COUNT:
        return False
    p = evaluation.compute_probabilities()
    if _compute_min_effective_size(row_count) * p.dot(p) > 1:
        return True
    if not feature_count:
        return False
    block = objective.source.local_block
    rows = slice(None, None, len(p) // _MAX_SCREENED_ROWS + 1)
    values = block.features.select_rows(rows).to_dense()
    deviations = (values.T + evaluation.gradient[:, None])[:feature_count] * p[rows]
    imbalances = np.abs(deviations.sum(axis=1))
    np.abs(deviations, out=deviations)
    thresholds = _MIN_DEVIATION_PROPORTION * deviations.sum(axis=1)
    # A feature with heavy tails, such as a fourth power, is often unbalanced by chance.
    for index in np.flatnonzero(np.maximum(imbalances, deviations.max(axis=1)) > thresholds):
        centered = block.get_column(int(index)) + evaluation.gradient[index]
        if _find_dominant_part([_sum_deviations(centered, p, str)]) is not None:
            return True
    return False


def iter_degeneracy_notes(
    weighted: WeightedRows, row_count: int, features: Sequence[Expression], texts: Sequence[str]
) -> Iterator[str]:
    """`features` are those of the active constraints, and `texts` their facts."""
    if row_count < _MIN_ROW_COUNT:
        return
    means = weighted.compute_means(features) if features else np.zeros(0)

    def compute_sums(
        view: TableView, weights: FloatArray
    ) -> tuple[float, float, list[_Deviations]]:
        columns = view.get_columns(list_column_names(features))
        deviations = [
            _sum_deviations(feature(columns) - mean, weights, view.format_location)
            for feature, mean in zip(features, means, strict=True)
        ]
        return weights.sum(), float(weights @ weights), deviations

    weight_sums, square_sums, deviations = zip(*weighted.map_views(compute_sums), strict=True)
    effective_size = sum(weight_sums) ** 2 / sum(square_sums)
    if effective_size < _compute_min_effective_size(row_count):
        yield (
            f"The effective sample size is only {effective_size:.3g} of {row_count:,} rows, so "
            "estimates and their standard errors are unreliable. Relax the targets or set bounds."
        )
    texts_by_row: dict[str, dict[str, None]] = {}
    for text, parts in zip(texts, zip(*deviations, strict=True), strict=True):
        if (part := _find_dominant_part(parts)) is not None:
            texts_by_row.setdefault(part.row_location, {})[text] = None
    for location, row_texts in texts_by_row.items():
        yield (
            f"One row ({location}) dominates {format_list(list(row_texts))}: without it, the other "
            "rows' weights miss the target. Check that row's values."
        )


def _compute_min_effective_size(row_count: int) -> float:
    low_size = min(_TINY_EFFECTIVE_SIZE, _LOW_EFFECTIVE_FRACTION * row_count)
    return max(low_size, _TINY_EFFECTIVE_FRACTION * row_count)


def _find_dominant_part(parts: Sequence[_Deviations]) -> _Deviations | None:
    """Return the part of the rows that holds a row which dominates the feature, if any."""
    largest = max(parts, key=lambda part: part.row_square)
    min_square = _MIN_VARIANCE_PROPORTION * sum(part.square_sum for part in parts)
    min_absolute = _MIN_DEVIATION_PROPORTION * sum(part.absolute_sum for part in parts)
    if largest.row_square > min_square and largest.row_absolute > min_absolute:
        return largest
    return None


def _sum_deviations(
    deviations: FloatArray, weights: FloatArray, format_location: Callable[[int], str]
) -> _Deviations:
    """`deviations` is overwritten."""
    distances = np.abs(deviations, out=deviations)
    squares = weights * distances
    squares *= distances
    index = int(squares.argmax())
    location = format_location(index)
    row_absolute = weights[index] * distances[index]
    return _Deviations(
        weights.dot(distances), squares.sum(), row_absolute, squares[index], location
    )
