"""The backend on which facts are solved when the sum of the weights is fixed."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from leastbias.core import (
    BoundedLogPartition,
    CategoricalFeatures,
    DualSolution,
    FiniteLogPartition,
    InMemorySource,
    Penalty,
    RatioBounds,
    SolverSettings,
    check_feasibility,
    find_feasible_multipliers,
    maximize_entropy,
)
from leastbias.errors import Infeasible
from leastbias.facts import Expression, LinearConstraint
from leastbias.types import BoolArray, FloatArray, IndexArray
from leastbias.weighting.columns import list_column_names
from leastbias.weighting.degeneracy import is_possibly_degenerate
from leastbias.weighting.encoding import MarginEncoding
from leastbias.weighting.features import check_feature_count
from leastbias.weighting.problem import (
    CalibrationProblem,
    apply_prior,
    compute_ratio_range,
    create_problem,
    scatter_values,
)
from leastbias.weighting.sources import RowSet
from leastbias.weighting.statistics import WeightedRows
from leastbias.weighting.table_view import TableView
from leastbias.weighting.tabulation import Tabulation

# The features were copied out of a table, so a further half-size copy costs little.
_SETTINGS = SolverSettings(allow_float32_copy=True)
NO_BOUNDS = RatioBounds()


@dataclass(frozen=True, eq=False)
class CalibratedRows(WeightedRows):
    """Rows with the weights that solve a problem. Arrays hold `features`, then the levels.

    Attributes
    ----------
    penalty : Penalty
        Without the constraints on the levels that others imply.
    std : ndarray
        The unweighted standard deviations.
    residual : float
        The largest residual of a constraint, in those units.
    may_be_degenerate : bool
        False if a quick check found no sign of degenerate weights, or the rows are streamed.
    """

    features: Sequence[Expression]
    multipliers: FloatArray
    penalty: Penalty
    std: FloatArray
    residual: float
    may_be_degenerate: bool

    @property
    def is_active(self) -> BoolArray:
        """The constraints that shape the weights: equalities, and bounds that are reached."""
        return (self.penalty.lower == self.penalty.upper) | (self.multipliers != 0)

    @cached_property
    def divergence(self) -> float:
        def compute_sums(view: TableView, weights: FloatArray) -> list[Any]:
            base = np.ones(len(view)) if view.base_weights is None else view.base_weights
            is_positive = weights > 0
            log_ratios = np.log(weights[is_positive] / base[is_positive])
            return [weights.sum(), base.sum(), weights[is_positive] @ log_ratios]

        return compute_divergence(*np.sum(self.map_views(compute_sums), axis=0))


def compute_divergence(weight_sum: float, base_sum: float, log_ratio_sum: float) -> float:
    """Return Σ p ln(p / q) for the normalized weights, given Σ w ln(w / base)."""
    return max(float(log_ratio_sum / weight_sum) - math.log(weight_sum / base_sum), 0.0)


@dataclass(frozen=True, eq=False)
class TableBackend:
    """What every backend on a group's rows shares. It adds the margins' levels as constraints.

    Attributes
    ----------
    tolerance : float
        By how many standard deviations the constraints that the backend adds may be missed.
    """

    rows: RowSet
    tabulation: Tabulation
    tolerance: float

    @property
    def encoding(self) -> MarginEncoding:
        return self.tabulation.encoding

    @property
    def continuous_variables(self) -> Collection[str]:
        return ()

    def discretize(self) -> Self:
        return self

    def create_initial_measure(self) -> WeightedRows:
        return apply_prior(self.rows, self.encoding)

    def compute_range(self, expression: Expression) -> tuple[float, float]:
        return self.create_initial_measure().compute_range(expression)

    def create_problem(self, constraints: Sequence[LinearConstraint]) -> CalibrationProblem:
        return create_problem(self.rows, self.tabulation, constraints, self.tolerance)


class _ReducedProblem(NamedTuple):
    objective: FiniteLogPartition
    penalty: Penalty
    indices: IndexArray  # of its features among all


@dataclass(frozen=True, eq=False)
class Calibration(TableBackend):
    """Weights that sum to `total`. `bounds` apply to weight / prior, each scaled to a sum of 1."""

    total: float
    bounds: RatioBounds

    def solve(
        self, constraints: Sequence[LinearConstraint], initial: FloatArray | None = None
    ) -> CalibratedRows:
        """`initial` holds multipliers to start from, for `constraints` and the levels."""
        problem = self.create_problem(constraints)
        reduced = self._remove_implied_levels(problem)
        if self.bounds == NO_BOUNDS:
            solution = self._solve_without_bounds(problem, reduced, initial)
        else:
            solution = self._solve_within_bounds(problem, reduced, initial)
        features = [constraint.feature for constraint in constraints]
        is_in_memory = not self.rows.source.is_streamed
        return CalibratedRows(
            self.rows,
            problem.create_weight_function(solution, self.total),
            [*list_column_names(features), *self.encoding.column_names],
            features,
            scatter_values(solution.multipliers, reduced.indices, len(problem.is_needed)),
            problem.penalty.keep_constraints(problem.is_needed),
            problem.objective.scaling.std,
            solution.residual,
            is_in_memory
            and is_possibly_degenerate(solution, len(features), self.tabulation.row_count),
        )

    def _solve_without_bounds(
        self, problem: CalibrationProblem, reduced: _ReducedProblem, initial: FloatArray | None
    ) -> DualSolution:
        encoding, source = self.encoding, problem.objective.source
        has_only_margins = 0 < len(encoding.shares) == len(problem.is_needed)
        is_raking = has_only_margins and not (self.tolerance or encoding.missing.is_ignored)
        if is_raking and source.is_in_memory:
            initial = encoding.estimate_multipliers(source.local_block)
        if initial is not None:
            initial = initial[reduced.indices]
        try:
            return maximize_entropy(
                reduced.objective, reduced.penalty, initial=initial, settings=_SETTINGS
            )
        except Infeasible as error:
            if not problem.is_needed.all():
                # An implied level can make a shorter conflict.
                check_feasibility(problem.objective, problem.penalty)
            raise map_conflict(error, reduced.indices) from None

    def _solve_within_bounds(
        self, problem: CalibrationProblem, reduced: _ReducedProblem, initial: FloatArray | None
    ) -> DualSolution:
        """Bounds that are not reached give the same solution as none."""
        objective, penalty, indices = reduced
        subsample, bounded_initial = objective.draw_subsample(), None
        if subsample is None or not self._predict_active_bounds(subsample, penalty):
            solution = self._solve_without_bounds(problem, reduced, initial)
            ratios = compute_ratio_range(objective, solution)
            if self.bounds.low <= ratios.low and ratios.high <= self.bounds.high:
                return solution
            if subsample is None:  # otherwise the core starts from a subsample, which is closer
                bounded_initial = solution.finite_multipliers
        check_feature_count(len(problem.is_needed), "with bounds")
        bounded = BoundedLogPartition(objective.source, objective.scaling, self.bounds)
        try:
            return maximize_entropy(bounded, penalty, initial=bounded_initial)
        except Infeasible as error:
            raise map_conflict(error, indices) from None

    def _predict_active_bounds(self, subsample: FiniteLogPartition, penalty: Penalty) -> bool:
        """A subsample that exceeds the bounds spares a solve without them on all rows."""
        if (multipliers := find_feasible_multipliers(subsample, penalty)) is None:
            return False
        log_prior = subsample.evaluate(np.zeros(len(multipliers))).compute_log_probabilities()
        log_ratios = subsample.evaluate(multipliers).compute_log_probabilities() - log_prior
        return bool((self.bounds.clip_logs(log_ratios) != log_ratios).any())

    def _remove_implied_levels(self, problem: CalibrationProblem) -> _ReducedProblem:
        objective, penalty, is_needed, _ = problem
        encoding, source, indices = self.encoding, objective.source, np.arange(len(is_needed))
        if not encoding.margins:
            return _ReducedProblem(objective, penalty, indices)
        # An implied level's residual is the sum of the others', so they get a tighter tolerance.
        scale, counts = objective.scaling.scale.copy(), encoding.level_counts
        level_scale = scale[len(scale) - len(encoding.shares) :]
        implied_scale = (level_scale[encoding.implied_indices] / counts).repeat(counts)
        np.minimum(level_scale, implied_scale, out=level_scale)
        scaling, block = objective.scaling._replace(scale=scale), source.local_block
        if not isinstance(block.features, CategoricalFeatures):
            objective = FiniteLogPartition(source, scaling)
            return _ReducedProblem(objective, penalty.keep_constraints(is_needed), indices)
        indices = indices[is_needed]
        source = InMemorySource(block.replace_features(block.features.select_columns(is_needed)))
        objective = FiniteLogPartition(source, scaling.select_features(indices))
        return _ReducedProblem(objective, penalty.select_features(indices), indices)


@dataclass(frozen=True, eq=False)
class WarmStartCalibration(Calibration):
    """For nonlinear facts, whose successive linearizations are similar. It nearly halves the time.

    It caches the last multipliers for each number of constraints, which only start the next solve.
    """

    _cache: dict[int, FloatArray] = field(default_factory=dict, init=False)

    def solve(
        self, constraints: Sequence[LinearConstraint], initial: FloatArray | None = None
    ) -> CalibratedRows:
        solution = super().solve(constraints, self._cache.get(len(constraints), initial))
        if np.isfinite(solution.multipliers).all():
            self._cache[len(constraints)] = solution.multipliers
        return solution


def map_conflict(error: Infeasible, indices: IndexArray) -> Infeasible:
    """Return the error of a reduced problem, with each constraint j renumbered `indices[j]`."""
    conflict = indices[list(error.conflict)].tolist()
    return Infeasible(str(error), conflict, error.nearest, error.certificate)
