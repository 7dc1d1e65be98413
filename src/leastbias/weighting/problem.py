"""The core's problem for one group: its rows, its cells or its partitions as an objective."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from leastbias.core import (
    BoundedLogPartition,
    CategoricalFeatures,
    DenseFeatures,
    DualSolution,
    FeatureBlock,
    FiniteLogPartition,
    InMemorySource,
    Penalty,
    RatioBounds,
    RatioFunction,
    RowEvaluation,
    StreamedSource,
)
from leastbias.facts import Expression, LinearConstraint, stack_bounds
from leastbias.types import BoolArray, FloatArray, IndexArray
from leastbias.weighting.encoding import MarginEncoding
from leastbias.weighting.features import (
    check_feature_count,
    create_features,
    evaluate_features,
    select_weighted_rows,
)
from leastbias.weighting.sources import RowSet
from leastbias.weighting.statistics import WeightedRows, WeightFunction
from leastbias.weighting.table_view import TableView
from leastbias.weighting.tabulation import Cells, Tabulation

# A row of zero base weight had no effect on the multipliers, and its ratio could overflow.
_MAX_LOG_RATIO = 700

# Returns the weight function of a solution, given the sum of the weights.
_WeightFactory = Callable[[DualSolution, float], WeightFunction]


class CalibrationProblem(NamedTuple):
    """The problem without bounds on the weights. Its features end with the margins' levels."""

    objective: FiniteLogPartition
    penalty: Penalty
    is_needed: BoolArray  # False for the levels that others imply, or that have no rows left
    create_weight_function: _WeightFactory

    def add_bounds(self, bounds: RatioBounds) -> BoundedLogPartition:
        return BoundedLogPartition(self.objective.source, self.objective.scaling, bounds)


def apply_prior(rows: RowSet, encoding: MarginEncoding) -> WeightedRows:
    return WeightedRows(rows, encoding.compute_prior, encoding.column_names)


def create_problem(
    rows: RowSet, tabulation: Tabulation, constraints: Sequence[LinearConstraint], tolerance: float
) -> CalibrationProblem:
    """`tolerance` relaxes the margins only."""
    encoding, features = tabulation.encoding, [constraint.feature for constraint in constraints]
    penalty = Penalty.from_targets(encoding.shares)
    if encoding.has_zero_shares:
        penalty = penalty.keep_constraints(encoding.shares > 0)
    if constraints:
        lower, upper, noise = stack_bounds(constraints)
        penalty = Penalty(*map(np.concatenate, zip((lower, upper, noise**2), penalty, strict=True)))
    if tabulation.cells is not None:
        objective, factory = _create_cell_objective(tabulation.cells, encoding, penalty)
    elif rows.source.is_streamed:
        objective, factory = _create_streamed_objective(rows, features, encoding, penalty)
    else:
        objective, factory = _create_row_objective(rows, features, encoding, penalty)
    is_level = np.arange(len(penalty.lower)) >= len(constraints)
    is_needed = penalty.is_constrained | ~is_level
    if tolerance:
        penalty = penalty.relax_bounds(tolerance * objective.scaling.std * is_level)
    else:
        is_needed[len(constraints) + encoding.implied_indices] = False
    return CalibrationProblem(objective, penalty, is_needed, factory)


def _create_row_objective(
    rows: RowSet, features: Sequence[Expression], encoding: MarginEncoding, penalty: Penalty
) -> tuple[FiniteLogPartition, _WeightFactory]:
    (view,) = rows.map_views(lambda view: view, ())
    matrix, moments = evaluate_features(features, view)
    block, row_indices = select_weighted_rows(
        encoding.append_levels(matrix, view), encoding.compute_prior(view)
    )
    assert block is not None
    if encoding.margins or row_indices is not None:
        moments = block.compute_moments()

    def create_weight_function(solution: DualSolution, total: float) -> WeightFunction:
        weights = total * _compute_probabilities(solution, block.row_count)
        return partial(_get_stored_weights, scatter_values(weights, row_indices, len(view)))

    return FiniteLogPartition.from_block(block, penalty, moments), create_weight_function


def _create_cell_objective(
    cells: Cells, encoding: MarginEncoding, penalty: Penalty
) -> tuple[FiniteLogPartition, _WeightFactory]:
    indices, (row_counts, base_sums) = cells
    codes = np.unravel_index(indices, encoding.pack_sizes)
    no_columns = DenseFeatures(np.zeros((len(indices), 0)))
    features = CategoricalFeatures(no_columns, codes, encoding.contrasts)
    proportions = row_counts / row_counts.sum()
    moments = features.rmatvec(proportions), features.compute_square_sums(proportions)

    def create_weight_function(solution: DualSolution, total: float) -> WeightFunction:
        ratios = total * _compute_probabilities(solution, len(indices)) / base_sums
        cell_ratios = scatter_values(ratios, indices, encoding.cell_count)
        return partial(_compute_cell_weights, encoding, cell_ratios)

    block = FeatureBlock(features, np.log(base_sums))
    return FiniteLogPartition.from_block(block, penalty, moments), create_weight_function


def _create_streamed_objective(
    rows: RowSet, features: Sequence[Expression], encoding: MarginEncoding, penalty: Penalty
) -> tuple[FiniteLogPartition, _WeightFactory]:
    feature_count = len(penalty.lower)
    check_feature_count(feature_count, "for a streamed table")

    def create_weight_function(solution: DualSolution, total: float) -> WeightFunction:
        ratios = create_ratio_function(solution)
        return partial(_compute_streamed_weights, features, encoding, ratios, np.log(total))

    source = StreamedSource.from_partitions(
        apply_prior(rows, encoding).create_partition_mapper(features, encoding),
        rows.source.tables.partition_count,
        feature_count,
    )
    return FiniteLogPartition.from_stream(source, penalty), create_weight_function


def create_ratio_function(solution: DualSolution) -> RatioFunction:
    objective = solution.objective
    assert isinstance(objective, FiniteLogPartition | BoundedLogPartition)
    return objective.create_ratio_function(solution.finite_multipliers, solution.evaluation)


def compute_ratio_range(objective: FiniteLogPartition, solution: DualSolution) -> RatioBounds:
    """Return the extremes of probability / prior in a solution without bounds."""
    face, multipliers = solution.objective, solution.finite_multipliers
    assert isinstance(face, FiniteLogPartition)

    def compute_logit_range(block: FeatureBlock) -> tuple[float, float]:
        logits = block.matvec(-multipliers)
        return logits.min(), logits.max()

    logits = np.array(face.source.map_blocks(compute_logit_range))
    with np.errstate(over="ignore"):
        ratios = np.exp(logits - solution.evaluation.value + objective.source.prior.log_total)
    has_zeros = face.source.prior.row_count < objective.source.prior.row_count
    return RatioBounds(0.0 if has_zeros else ratios.min(), ratios.max())


def scatter_values(values: FloatArray, indices: IndexArray | None, size: int) -> FloatArray:
    """Return `size` zeros with `values` at `indices`. None stands for all indices."""
    if indices is None:
        return values
    scattered = np.zeros(size)
    scattered[indices] = values
    return scattered


def _compute_probabilities(solution: DualSolution, row_count: int) -> FloatArray:
    """Return a probability for each row in memory, with zeros outside the solution's face."""
    objective, evaluation = solution.objective, solution.evaluation
    assert isinstance(objective, FiniteLogPartition | BoundedLogPartition)
    assert isinstance(objective.source, InMemorySource) and isinstance(evaluation, RowEvaluation)
    probabilities = evaluation.compute_probabilities()
    return scatter_values(probabilities, objective.source.row_indices, row_count)


# The weight functions are not closures, so that a result can be pickled.


def _get_stored_weights(weights: FloatArray, _: TableView) -> FloatArray:
    return weights


def _compute_cell_weights(
    encoding: MarginEncoding, cell_ratios: FloatArray, view: TableView
) -> FloatArray:
    weights = cell_ratios.take(encoding.get_cells(view))
    if view.base_weights is not None:
        weights *= view.base_weights
    return weights


def _compute_streamed_weights(
    features: Sequence[Expression],
    encoding: MarginEncoding,
    ratios: RatioFunction,
    log_total: float,
    view: TableView,
) -> FloatArray:
    log_ratios = ratios.compute_logs(FeatureBlock(create_features(view, features, encoding)))
    weights = np.exp((log_ratios + log_total).clip(max=_MAX_LOG_RATIO))
    if (prior := encoding.compute_prior(view)) is not None:
        weights *= prior
    return weights
