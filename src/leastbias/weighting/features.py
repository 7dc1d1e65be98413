"""Evaluation of expressions on a table's rows, as the core's feature matrices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastbias.core import MAX_SERIAL_ELEMENTS, FeatureBlock, StoredFeatures
from leastbias.errors import InputError
from leastbias.facts import Expression
from leastbias.io.tables.dataframes import get_float_block
from leastbias.parallel import map_parallel
from leastbias.types import FloatArray, IndexArray
from leastbias.weighting.columns import list_column_names
from leastbias.weighting.encoding import MarginEncoding
from leastbias.weighting.table_view import TableView

# With more features, a covariance matrix would exceed 200 MB.
MAX_COVARIANCE_FEATURES = 5000
# The temporaries of an expression on this many rows stay in the cache.
_CHUNK_ROW_COUNT = 1 << 15
# Products of larger features would overflow in the Hessian.
_MAX_ABS_VALUE = 1e100
# A smaller matrix is copied in less time than pandas takes to return a view of it.
_MIN_SHARED_ELEMENTS = 50_000


class FeatureValues(NamedTuple):
    """A matrix of shape (rows, features), and the unweighted means of f and f²."""

    matrix: FloatArray
    moments: tuple[FloatArray, FloatArray]


def evaluate_features(
    expressions: Sequence[Expression], view: TableView, *, allow_missing: bool = False
) -> FeatureValues:
    """Evaluate `expressions` in chunks, taking their moments while each is in the cache."""
    if not expressions:
        return FeatureValues(np.zeros((len(view), 0)), (np.zeros(0), np.zeros(0)))
    columns = None
    if (matrix := _find_stored_matrix(expressions, view)) is None:
        matrix = np.empty((len(expressions), len(view)))
        # A NaN in a bare column shows in its sum of squares, but in a comparison leaves no trace.
        if not allow_missing:
            view.get_columns(list_column_names(e for e in expressions if e.operation != "column"))
        columns = view.get_columns(list_column_names(expressions), allow_missing=True)
    ones = np.ones(min(_CHUNK_ROW_COUNT, len(view)))

    @np.errstate(over="ignore", invalid="ignore")  # such values are reported below
    def process_chunk(start: int) -> list[tuple[float, float]]:
        rows, sums = slice(start, start + _CHUNK_ROW_COUNT), []
        chunk = None if columns is None else {name: x[rows] for name, x in columns.items()}
        for values, expression in zip(matrix[:, rows], expressions, strict=True):
            if chunk is not None:
                is_column = expression.operation == "column"
                values[:] = chunk[expression.arguments[0]] if is_column else expression(chunk)
            square_sum = values.dot(values)
            if not square_sum < _MAX_ABS_VALUE**2:
                view.get_columns(expression.column_names)
                raise InputError(f"{expression} exceeds {_MAX_ABS_VALUE:g}. Change its units.")
            sums.append((values.dot(ones[: len(values)]), square_sum))
        return sums

    starts = range(0, len(view), _CHUNK_ROW_COUNT)
    if matrix.size > MAX_SERIAL_ELEMENTS:
        chunk_sums = map_parallel(process_chunk, starts)
    else:
        chunk_sums = list(map(process_chunk, starts))
    mean, mean_square = np.sum(chunk_sums, axis=0).reshape(-1, 2).T / len(view)
    return FeatureValues(matrix.T, (mean, mean_square))


def _find_stored_matrix(expressions: Sequence[Expression], view: TableView) -> FloatArray | None:
    """Return bare columns as (features, rows) if the table stores them so, which saves a copy."""
    if view.row_indices is not None or len(view) * len(expressions) < _MIN_SHARED_ELEMENTS:
        return None
    if any(expression.operation != "column" for expression in expressions):
        return None
    indices = [view.table.get_column_index(expression.arguments[0]) for expression in expressions]
    block = get_float_block(view.table, indices)
    return block.T if block is not None and block.flags.f_contiguous else None


def create_features(
    view: TableView,
    expressions: Sequence[Expression],
    encoding: MarginEncoding,
    *,
    allow_missing: bool = False,
) -> StoredFeatures:
    """Return the features of `expressions`, followed by those of the margins' levels."""
    values = evaluate_features(expressions, view, allow_missing=allow_missing)
    return encoding.append_levels(values.matrix, view)


def select_weighted_rows(
    features: StoredFeatures, weights: FloatArray | None
) -> tuple[FeatureBlock | None, IndexArray | None]:
    """Return the rows of positive weight, or None, and their indices unless they are all rows."""
    if weights is None:
        return FeatureBlock(features), None
    if weights.all():
        return FeatureBlock(features, np.log(weights)), None
    indices = np.flatnonzero(weights)
    if not indices.size:
        return None, indices
    return FeatureBlock(features.select_rows(indices), np.log(weights[indices])), indices


def check_feature_count(count: int, purpose: str) -> None:
    if count > MAX_COVARIANCE_FEATURES:
        raise InputError(
            f"The limit {purpose} is {MAX_COVARIANCE_FEATURES:,} facts and levels; got {count:,}."
        )
