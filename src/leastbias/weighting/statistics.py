"""Weighted means, covariances and quantiles of rows, in memory or streamed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from leastbias.core import FeatureBlock, PartitionMapper, compute_weighted_moments
from leastbias.facts import Expression, WeightedSample
from leastbias.facts.expressions import TRUE, make_column, mask_expression
from leastbias.types import FloatArray
from leastbias.weighting.columns import list_column_names
from leastbias.weighting.encoding import MarginEncoding
from leastbias.weighting.features import create_features, select_weighted_rows
from leastbias.weighting.sources import RowSet
from leastbias.weighting.table_view import MISSING_VALUE_HINT, TableView

Result = TypeVar("Result")
# Returns a view's weights, or None if they are all one. It is sent to wherever the view is.
WeightFunction = Callable[[TableView], FloatArray | None]

# Each pass narrows a streamed quantile by 12 bits, so four leave only round-off.
_BIN_COUNT, _QUANTILE_PASS_COUNT = 1 << 12, 4


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """Rows with weights: a `Measure` for the language of facts.

    Attributes
    ----------
    column_names : sequence of str
        The columns that `weight_function` reads.
    allow_missing : bool
        Whether expressions may be evaluated on missing values.
    missing_hint : str
        Otherwise, what the error advises.
    """

    rows: RowSet
    weight_function: WeightFunction
    column_names: Sequence[str]
    allow_missing: bool = field(default=False, kw_only=True)
    missing_hint: str = field(default=MISSING_VALUE_HINT, kw_only=True)

    def map_views(
        self, function: Callable[[TableView, Any], Result], column_names: Iterable[str] = ()
    ) -> list[Result]:
        """Return `function(view, weights)` for each partition."""
        weight_function = self.weight_function
        return self.rows.map_views(
            lambda view: function(view, weight_function(view)), [*self.column_names, *column_names]
        )

    def compute_weight_sum(self) -> float:
        sums = self.map_views(lambda view, weights: len(view) if weights is None else weights.sum())
        return float(sum(sums))

    def compute_means(self, expressions: Sequence[Expression]) -> FloatArray:
        names = list_column_names(expressions)
        allow_missing, hint = self.allow_missing, self.missing_hint

        def compute_sums(view: TableView, weights: FloatArray | None) -> list[Any]:
            columns = view.get_columns(names, allow_missing=allow_missing, hint=hint)
            if weights is None:
                return [len(view), *(expression(columns).sum() for expression in expressions)]
            return [weights.sum(), *(weights @ expression(columns) for expression in expressions)]

        sums = np.sum(self.map_views(compute_sums, names), axis=0)
        return sums[1:] / sums[0]

    def create_partition_mapper(
        self, expressions: Sequence[Expression], encoding: MarginEncoding
    ) -> PartitionMapper:
        """Return a visitor of the features of `expressions` and the levels, with these weights."""
        names = [*list_column_names(expressions), *encoding.column_names]
        allow_missing = self.allow_missing

        def map_partitions(function: Callable[[FeatureBlock], Any]) -> list[Any]:
            def apply_to_view(view: TableView, weights: FloatArray | None) -> Any:
                features = create_features(view, expressions, encoding, allow_missing=allow_missing)
                block, _ = select_weighted_rows(features, weights)
                return None if block is None else function(block)

            return self.map_views(apply_to_view, names)

        return map_partitions

    def compute_moments(
        self, expressions: Sequence[Expression], encoding: MarginEncoding
    ) -> tuple[FloatArray, FloatArray]:
        """Return the mean and covariance of `expressions` and of the margins' levels."""
        return compute_weighted_moments(self.create_partition_mapper(expressions, encoding))

    def compute_range(self, expression: Expression) -> tuple[float, float]:
        """Return the minimum and maximum over the rows of positive weight."""

        def find_extremes(view: TableView, weights: FloatArray | None) -> tuple[float, float]:
            values = expression(view.get_columns(expression.column_names))
            if weights is not None:
                values = values[weights > 0]
            return values.min(initial=np.inf), values.max(initial=-np.inf)

        minima, maxima = zip(*self.map_views(find_extremes, expression.column_names), strict=True)
        return float(min(minima)), float(max(maxima))

    def compute_quantile(
        self, expression: Expression, level: float, condition: Expression
    ) -> float:
        """Streamed rows are first narrowed down to a few values, by successive histograms."""
        expression = mask_expression(condition, expression)
        names = list_column_names([expression, condition])
        if not self.rows.source.is_streamed:
            evaluate = partial(_evaluate_with_weights, expression, condition)
            return _select_quantile(*self.map_views(evaluate, names)[0], level)
        lower, upper = self.compute_range(expression)
        for _ in range(_QUANTILE_PASS_COUNT):
            edges = np.linspace(lower, upper, _BIN_COUNT)
            parts = self.map_views(partial(_compute_histogram, expression, condition, edges), names)
            maxima, weights = zip(*parts, strict=True)
            quantile = _select_quantile(np.max(maxima, axis=0), np.sum(weights, axis=0), level)
            if np.isnan(quantile):
                break
            lower, upper = quantile - (upper - lower) / (_BIN_COUNT - 1), quantile
        return quantile


def apply_base_weights(rows: RowSet) -> WeightedRows:
    return WeightedRows(rows, attrgetter("base_weights"), ())


def _evaluate_with_weights(
    expression: Expression, condition: Expression, view: TableView, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    columns = view.get_columns(list_column_names([expression, condition]))
    return expression(columns), condition(columns) * (1.0 if weights is None else weights)


def _compute_histogram(
    expression: Expression,
    condition: Expression,
    edges: FloatArray,
    view: TableView,
    weights: FloatArray | None,
) -> tuple[FloatArray, FloatArray]:
    """Return the largest value and the weight in each bin."""
    values, weights = _evaluate_with_weights(expression, condition, view, weights)
    bins, maxima = edges.searchsorted(values), np.full(len(edges) + 1, -np.inf)
    np.maximum.at(maxima, bins[weights > 0], values[weights > 0])
    return maxima, np.bincount(bins, weights, len(maxima)).astype(float, copy=False)


def _select_quantile(values: FloatArray, weights: FloatArray, level: float) -> float:
    if not weights.any():
        return np.nan
    sample = WeightedSample({"x": values[weights > 0]}, weights[weights > 0])
    return sample.compute_quantile(make_column("x"), level, TRUE)
