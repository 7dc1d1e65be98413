"""The backend on which facts are solved when facts on totals determine the sum of the weights.

The weights are found in units of a reference sum, which sets the scale of the noise and, without
base weights, that of the equal prior. It is adjusted until the weights add up to it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from leastbias.core import (
    DualSolution,
    FeatureBlock,
    FeatureScaling,
    Penalty,
    RatioBounds,
    maximize_entropy,
)
from leastbias.errors import Infeasible, NotConverged
from leastbias.facts import Expression, LinearConstraint
from leastbias.facts.expressions import apply_operation, make_constant
from leastbias.types import BoolArray, FloatArray, IndexArray
from leastbias.weighting.calibration import NO_BOUNDS, CalibratedRows, TableBackend, map_conflict
from leastbias.weighting.columns import list_column_names
from leastbias.weighting.encoding import MarginEncoding
from leastbias.weighting.features import check_feature_count, create_features
from leastbias.weighting.problem import CalibrationProblem, create_ratio_function
from leastbias.weighting.table_view import TableView
from leastbias.weighting.unnormalized import RatioRule, UnnormalizedObjective

# The relative difference between the sum and its reference at which the search ends. It is the
# solver's tolerance, and affects only the scale of the noise and the bounds, not the exact facts.
_SUM_TOLERANCE = 1e-9
# The search gives up this far, in logarithm, from the sum that the totals suggest.
_MAX_LOG_SCALE = 30


class _HomogeneousProblem(NamedTuple):
    """Constraints on Σ p h. An interval for a mean is two of them, one for each end."""

    feature_indices: IndexArray
    offsets: FloatArray
    penalty: Penalty
    is_total: BoolArray
    scaling: FeatureScaling


class _ScaledSolution(NamedTuple):
    solution: DualSolution
    objective: UnnormalizedObjective  # restricted to the face, if there is one
    log_sum: float  # ln Σ p, or 0 if that is within the tolerance


@dataclass(frozen=True, eq=False)
class TotalCalibration(TableBackend):
    """A backend that adds the constraints `totals`, and then the margins' levels.

    Attributes
    ----------
    totals : sequence of LinearConstraint
        Their features are those for weights that sum to 1.
    bounds : RatioBounds
        On weight / base weight, or without base weights on weight / mean weight.
    """

    totals: Sequence[LinearConstraint]
    bounds: RatioBounds
    base_sum: float
    has_base: bool

    def solve(self, constraints: Sequence[LinearConstraint]) -> CalibratedRows:
        initial_sum = self._estimate_sum()
        totals = [
            LinearConstraint(terms, lower / initial_sum, upper / initial_sum, noise / initial_sum)
            for terms, lower, upper, noise in self.totals
        ]
        problem = self.create_problem([*constraints, *totals])
        scaling = problem.objective.scaling
        check_feature_count(len(scaling.std), "with facts on totals")
        is_total = np.zeros(len(scaling.std), bool)
        is_total[len(constraints) : len(constraints) + len(totals)] = True
        problem = problem._replace(penalty=problem.penalty.keep_constraints(problem.is_needed))
        homogeneous = _make_homogeneous(problem.penalty, is_total, scaling)
        relaxation = self.tolerance * scaling.std * (is_total & problem.penalty.is_exact)

        # Bounds about the mean weight can be met only near the right scale, so they come second.
        log_scale, stages = 0.0, [self.bounds] if self.has_base else [NO_BOUNDS, self.bounds]
        for bounds in dict.fromkeys(stages):
            log_factor = self._compute_log_factor(problem, is_total, bounds)
            rule = RatioRule(homogeneous.feature_indices, homogeneous.offsets, log_factor, bounds)
            prior_unit = initial_sum if self.has_base else self.base_sum
            objective = UnnormalizedObjective(
                problem.objective.source, rule, prior_unit, homogeneous.scaling
            )
            solve_scaled = cache(partial(self._solve_scaled, objective, homogeneous, relaxation))
            log_scale = _find_scale(solve_scaled, log_scale)
        solution, objective, _ = solve_scaled(log_scale)

        weight_sum = initial_sum * math.exp(log_scale)
        unit_features = [constraint.feature for constraint in (*constraints, *totals)]
        weight_function = partial(
            _compute_weights,
            unit_features,
            self.encoding,
            scaling.center,
            objective.rule,
            solution.finite_multipliers,
            weight_sum / objective.prior_unit,
        )
        features = unit_features[: len(constraints)]
        features += [apply_operation("*", make_constant(weight_sum), c.feature) for c in totals]
        units = np.where(is_total, weight_sum, 1.0)
        penalty = _scale_penalty(problem.penalty, np.where(is_total, initial_sum, 1.0))
        return CalibratedRows(
            self.rows,
            weight_function,
            [*list_column_names(features), *self.encoding.column_names],
            features,
            np.bincount(homogeneous.feature_indices, solution.multipliers, len(units)) / units,
            penalty.relax_bounds(relaxation * units),
            scaling.std * units,
            solution.residual,
            may_be_degenerate=not self.rows.source.is_streamed,
        )

    def _estimate_sum(self) -> float:
        """Scale the base weights by the geometric mean of the ratios that the totals require."""
        means = self.create_initial_measure().compute_means([c.feature for c in self.totals])
        log_ratios = []
        for constraint, value in zip(self.totals, self.base_sum * means, strict=True):
            target = min(max(value, constraint.lower), constraint.upper)
            if target * value > 0 and target != value:
                log_ratios.append(math.log(target / value))
        return self.base_sum * math.exp(np.mean(log_ratios)) if log_ratios else self.base_sum

    def _compute_log_factor(
        self, problem: CalibrationProblem, is_total: BoolArray, bounds: RatioBounds
    ) -> float:
        """Return the intercept under the other constraints, which then leave the sum unchanged."""
        penalty = problem.penalty.keep_constraints(~is_total)
        if self.has_base or bounds == NO_BOUNDS:
            solution = maximize_entropy(problem.objective, penalty)
        else:
            fraction = self.tabulation.prior_sum / self.base_sum
            prior_bounds = RatioBounds(fraction * bounds.low, fraction * bounds.high)
            solution = maximize_entropy(problem.add_bounds(prior_bounds), penalty)
        ratios, multipliers = create_ratio_function(solution), solution.finite_multipliers
        center = problem.objective.scaling.center
        targets = penalty.shift_bounds(center).get_active_bounds(multipliers)
        log_ratio = -ratios.intercept - ratios.log_divisor - float(multipliers @ targets)
        return log_ratio + math.log(self.base_sum)

    def _solve_scaled(
        self,
        objective: UnnormalizedObjective,
        problem: _HomogeneousProblem,
        relaxation: FloatArray,
        log_scale: float,
    ) -> _ScaledSolution:
        """Solve for a reference sum that is exp(`log_scale`) times the initial one."""
        indices, scale = problem.feature_indices, math.exp(log_scale)
        penalty = _scale_penalty(problem.penalty, np.where(problem.is_total, 1 / scale, 1.0))
        penalty = penalty.relax_bounds(relaxation[indices])
        if self.has_base:
            objective = replace(objective, prior_unit=objective.prior_unit * scale)
        try:
            if penalty.variance.any():  # noise weakens the bound that proves infeasibility
                exact = penalty.keep_constraints(penalty.is_exact)
                maximize_entropy(objective, exact._replace(variance=np.zeros(len(indices))))
            solution = maximize_entropy(objective, penalty)
        except Infeasible as error:
            raise map_conflict(error, indices) from None
        assert isinstance(solution.objective, UnnormalizedObjective)
        weight_sum = solution.objective.compute_weight_sum(solution.finite_multipliers)
        if not weight_sum > 0:
            raise Infeasible("Every weight is zero.", indices[problem.is_total].tolist())
        log_sum = 0.0 if abs(weight_sum - 1) < _SUM_TOLERANCE else math.log(weight_sum)
        return _ScaledSolution(solution, solution.objective, log_sum)


def _find_scale(solve_scaled: Callable[[float], _ScaledSolution], start: float) -> float:
    """Return the nearest root of `log_sum`, whose slope is between -1 and 0."""
    from scipy.optimize import brentq

    def compute_log_sum(log_scale: float) -> float:
        return solve_scaled(log_scale).log_sum

    if not (step := compute_log_sum(start)):
        return start
    while compute_log_sum(start + step) * step > 0:
        start, step = start + step, 2 * step
        if abs(start) > _MAX_LOG_SCALE:
            raise NotConverged("The facts drive the sum of the weights to 0 or ∞. Set `total`.")
    return float(brentq(compute_log_sum, start, start + step, xtol=_SUM_TOLERANCE))


def _scale_penalty(penalty: Penalty, factors: FloatArray) -> Penalty:
    return Penalty(penalty.lower * factors, penalty.upper * factors, penalty.variance * factors**2)


def _make_homogeneous(
    penalty: Penalty, is_total: BoolArray, scaling: FeatureScaling
) -> _HomogeneousProblem:
    entries = []
    for index in np.flatnonzero(penalty.is_constrained).tolist():
        lower, upper = penalty.lower[index], penalty.upper[index]
        if is_total[index]:
            entries.append((index, 0.0, lower, upper))
        elif lower == upper:
            entries.append((index, lower, 0.0, 0.0))
        else:
            if math.isfinite(lower):
                entries.append((index, lower, 0.0, math.inf))
            if math.isfinite(upper):
                entries.append((index, upper, -math.inf, 0.0))
    indices, origins, lower, upper = map(np.array, zip(*entries, strict=True))
    # Without an intercept, the size of a feature is measured from zero and not from its mean.
    magnitudes = np.hypot(scaling.std[indices], scaling.mean[indices] - origins)
    return _HomogeneousProblem(
        indices,
        origins - scaling.center[indices],
        Penalty(lower, upper, penalty.variance[indices]),
        is_total[indices],
        FeatureScaling.from_moments(np.zeros(len(indices)), magnitudes, scaling.outcome_count),
    )


def _compute_weights(
    features: Sequence[Expression],
    encoding: MarginEncoding,
    center: FloatArray,
    rule: RatioRule,
    multipliers: FloatArray,
    factor: float,
    view: TableView,
) -> FloatArray:
    block = FeatureBlock(create_features(view, features, encoding).shift_columns(center)[0])
    weights = factor * rule.compute_ratios(block, multipliers)[0]
    if (prior := encoding.compute_prior(view)) is None:
        return weights
    return np.where(prior > 0, weights, 0.0) * prior  # a row with no prior may have overflowed
