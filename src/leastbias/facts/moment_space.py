"""The vector of moments on which nonlinear facts depend: its measurement and its projection."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, cast

import numpy as np

from leastbias.core import EPSILON
from leastbias.errors import Infeasible
from leastbias.facts.backend import WeightedSample
from leastbias.facts.constraints import PROBABILITY_VECTOR, Fact
from leastbias.facts.expressions import TRUE, Expression, make_column
from leastbias.facts.statistics import (
    Measure,
    MomentValues,
    differentiate_statistic,
    is_mean,
    list_moments,
    make_moment,
    measure_moments,
)
from leastbias.facts.symbolic import is_affine
from leastbias.types import FloatArray

# Relative to its scale, a smaller moment is the round-off of an exact zero, as under symmetry.
_ZERO_TOLERANCE = 1e-14
# Relative to a moment, the round-off of its measurement, which counts as no distance.
_MOMENT_ROUNDOFF = 8 * EPSILON

# A scale is a divisor, so it needs floors. A factor that has no variance gets this fraction of the
# moment itself; every scale gets this fraction of its initial value; and that is at least this.
_DEGENERATE_SCALE_RATIO = 1e-6
_MIN_SCALE_RATIO = 1e-40
_MIN_INITIAL_SCALE = 1e-60
# A probability's scale is its square root, after adding this fraction of the uniform probability.
_PROBABILITY_FLOOR_RATIO = 1e-3

# In units of the initial scale. A nearly degenerate distribution gives larger derivatives, whose
# powers would overflow in the core.
_MAX_DERIVATIVE = 1e80

# Relative to its scale, the floor of a positive moment, whose steps are proportional to itself.
_MIN_POSITIVE_MOMENT = 1e-30
# A step reduces a positive moment by at most this fraction, so the moment stays positive.
_MAX_RELATIVE_DECREASE = 0.75
# Enough of those steps to reach that floor.
_MAX_PROJECTION_STEPS = 60
# The projection has converged at a step this small. If the last step is still larger than
# `_DIVERGENT_STEP`, it started on the wrong side of a pole and is heading for infinity.
_CONVERGED_STEP, _DIVERGENT_STEP = 1e-9, 1e-6
# Facts whose normalised gradients have a smaller singular value are dependent up to round-off.
_RANK_TOLERANCE = 1e-13


class MomentPoint(NamedTuple):
    """Values of the moments, and for each the size of a significant change."""

    values: FloatArray
    scale: FloatArray


class MomentSpace:
    """The moments of the nonlinear facts, followed by all probabilities if a fact needs them.

    Parameters
    ----------
    facts : sequence of Fact
        All the facts. The linear ones matter where they fix a moment.
    relaxed_indices : collection of int
        The facts that need not hold exactly.
    initial_measure : Measure

    Attributes
    ----------
    moments : list of Expression
    initial : MomentPoint
        The moments under `initial_measure`.
    is_positive : ndarray of bool
        The elements that cannot be negative: probabilities and even central moments.
    is_determined : bool
        Whether the facts fix every moment that enters nonlinearly, which makes the problem convex.
    """

    def __init__(
        self, facts: Sequence[Fact], relaxed_indices: Collection[int], initial_measure: Measure
    ) -> None:
        statistics = [fact.statistic for fact in facts if not fact.is_linear]
        self.moments = list_moments(statistics)
        self._has_probabilities = PROBABILITY_VECTOR in statistics
        self._factor_variances = [
            [make_moment(moment.arguments[0], factor, factor) for factor in moment.arguments[1:]]
            for moment in self.moments
        ]
        exact_facts = [
            fact for i, fact in enumerate(facts) if not fact.noise and i not in relaxed_indices
        ]
        self._moment_facts = _select_moment_facts(exact_facts, self.moments)
        self._moment_facts += _infer_implied_means(exact_facts, self.moments)

        point = self._measure_without_floor(initial_measure)
        self._initial_scale = np.where(point.scale > 0, point.scale, _MIN_INITIAL_SCALE)
        self.initial = self._add_scale_floor(point)

        condition_probabilities = {make_moment(TRUE, m.arguments[0]) for m in self.moments}
        self.is_positive = np.ones(len(point.values), bool)
        self.is_positive[: len(self.moments)] = [
            moment in condition_probabilities or _is_even_moment(moment) for moment in self.moments
        ]
        free_moments = set(self.moments) - _find_fixed_moments(self._moment_facts)
        self.is_determined = not self._has_probabilities and free_moments <= condition_probabilities

    def to_mapping(self, values: FloatArray) -> MomentValues:
        moment_count = len(self.moments)
        mapping = dict(zip(self.moments, values[:moment_count], strict=True))
        mapping[PROBABILITY_VECTOR] = values[moment_count:]
        return mapping

    def measure_point(self, measure: Measure) -> MomentPoint:
        """Return the moments under `measure`. Raise `Infeasible` if one is undefined."""
        return self._add_scale_floor(self._measure_without_floor(measure))

    def _measure_without_floor(self, measure: Measure) -> MomentPoint:
        variances = [variance for group in self._factor_variances for variance in group]
        measured = measure_moments([*self.moments, *variances], measure)
        values = np.array([measured[moment] for moment in self.moments])
        if not np.isfinite(values).all():
            raise Infeasible("A condition has probability zero.")
        scale = np.array(
            [np.sqrt([measured[v] for v in group]).prod() for group in self._factor_variances]
        )
        values[np.abs(values) < _ZERO_TOLERANCE * scale] = 0.0
        if self._has_probabilities:
            probabilities = cast(WeightedSample, measure).probabilities
            floor = _PROBABILITY_FLOOR_RATIO / len(probabilities)
            values = np.append(values, probabilities)
            scale = np.append(scale, np.sqrt(probabilities + floor))
        return MomentPoint(values, scale)

    def _add_scale_floor(self, point: MomentPoint) -> MomentPoint:
        values, scale = point
        scale = np.where(scale == 0, _DEGENERATE_SCALE_RATIO * np.abs(values), scale)
        return MomentPoint(values, scale + _MIN_SCALE_RATIO * self._initial_scale)

    def shift_initial_point(self, shift: FloatArray) -> MomentPoint:
        """Move `initial` by `shift` in units of its scale; a positive element, by exp(shift)."""
        values, scale = self.initial
        shifted = np.where(self.is_positive, values * np.exp(shift), values + shift * scale)
        return MomentPoint(shifted, scale)

    def is_differentiable(self, statistic: Expression, values: MomentValues) -> bool:
        """Return whether the derivatives of `statistic` at `values` are of a usable size."""
        if statistic == PROBABILITY_VECTOR:
            return True
        derivatives = differentiate_statistic(statistic, values)[1]
        return all(
            abs(float(derivatives.get(moment, 0.0))) * scale < _MAX_DERIVATIVE
            for moment, scale in zip(self.moments, self._initial_scale.tolist(), strict=False)
        )

    def project_point(self, point: MomentPoint) -> FloatArray:
        """Return nearby values that satisfy the exact facts, or where that fails, the point's own.

        If the facts determine the moments, the first linearisation is then already the last.
        """
        floor = _MIN_POSITIVE_MOMENT * point.scale
        start = np.where(self.is_positive, np.maximum(point.values, floor), point.values)
        projected = self._run_gauss_newton(start, point.scale) if self._moment_facts else start
        if projected is None:
            return start
        is_nonzero = self.is_positive | (np.abs(projected) > _ZERO_TOLERANCE * point.scale)
        return np.where(is_nonzero, projected, 0.0)

    def _run_gauss_newton(self, values: FloatArray, scale: FloatArray) -> FloatArray | None:
        moment_count = len(self.moments)
        min_step = np.where(self.is_positive[:moment_count], -_MAX_RELATIVE_DECREASE, -np.inf)
        for _ in range(_MAX_PROJECTION_STEPS):
            step_scale = np.where(self.is_positive, values, scale)
            residuals, jacobian = self._linearize_facts(values, step_scale[:moment_count])
            if not np.isfinite(residuals).all() or not np.isfinite(jacobian).all():
                return None
            step = np.linalg.lstsq(jacobian, residuals, rcond=_RANK_TOLERANCE)[0]
            previous, values = values, values.copy()
            values[:moment_count] += np.maximum(step, min_step) * step_scale[:moment_count]
            if compute_distance(values, previous, step_scale) < _CONVERGED_STEP:
                break
        if compute_distance(values, previous, scale) > _DIVERGENT_STEP:
            return None
        return values

    def _linearize_facts(
        self, values: FloatArray, step_scale: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the facts' residuals and their Jacobian in `step_scale`, with unit-norm rows."""
        mapping = self.to_mapping(values)
        residuals = np.zeros(len(self._moment_facts))
        jacobian = np.zeros((len(self._moment_facts), len(self.moments)))
        for index, fact in enumerate(self._moment_facts):
            value, derivatives = differentiate_statistic(fact.statistic, mapping)
            residuals[index] = float(min(max(value, fact.lower), fact.upper)) - value
            if residuals[index] or fact.lower == fact.upper:
                jacobian[index] = [derivatives.get(moment, 0.0) for moment in self.moments]
        # Near a pole the derivatives overflow, and the caller rejects what is not finite.
        with np.errstate(over="ignore", invalid="ignore"):
            jacobian *= step_scale
            norms = np.linalg.norm(jacobian, axis=1)
            norms[norms == 0] = np.inf
            return residuals / norms, jacobian / norms[:, None]


def compute_distance(first: FloatArray, second: FloatArray, scale: FloatArray) -> float:
    """Return the largest difference beyond round-off, in units of `scale`."""
    differences = np.abs(first - second) - _MOMENT_ROUNDOFF * np.abs(first)
    return float((differences / scale).max(initial=0.0))


def _is_even_moment(moment: Expression) -> bool:
    factors = moment.arguments[1:]
    return len(factors) % 2 == 0 and len(set(factors)) == 1


def _select_moment_facts(facts: Sequence[Fact], moments: Sequence[Expression]) -> list[Fact]:
    """Return the facts whose statistics are functions of `moments` alone."""
    available = set(moments)
    selected = []
    for fact in facts:
        required = list_moments([fact.statistic])
        if required and available.issuperset(required):
            selected.append(fact)
    return selected


def _infer_implied_means(facts: Sequence[Fact], moments: Sequence[Expression]) -> list[Fact]:
    """Return facts for the means that follow from those of the columns, such as mean(x + y)."""
    fixed_values = {fact.statistic: fact.lower for fact in facts if fact.is_exact_equality}
    implied_facts = []
    for moment in moments:
        if not is_mean(moment) or moment in fixed_values:
            continue
        condition, expression = moment.arguments
        column_means = {
            name: fixed_values.get(make_moment(condition, make_column(name)))
            for name in expression.column_names
        }
        if None not in column_means.values() and is_affine(expression):
            mean = float(expression.evaluate_unchecked(column_means))
            implied_facts.append(Fact("", "", moment, mean, mean))
    return implied_facts


def _find_fixed_moments(facts: Sequence[Fact]) -> set[Expression]:
    """Return the moments that the equalities determine, by forward substitution."""
    fixed_moments: set[Expression] = set()
    dependencies = [(fact, set(list_moments([fact.statistic]))) for fact in facts]
    for fact, moments in sorted(dependencies, key=lambda pair: len(pair[1])):
        free_moments = moments - fixed_moments
        if fact.lower == fact.upper and len(free_moments) == 1 and _is_monotone(fact.statistic):
            fixed_moments |= free_moments
    return fixed_moments


def _is_monotone(statistic: Expression) -> bool:
    """Return whether the statistic's form shows it to be monotone in each of its moments."""
    operation, arguments = statistic
    if operation in ("moment", "constant"):
        return True
    if operation == "**":
        return not is_mean(arguments[0])
    if operation in ("abs", "min", "max") or (operation == "*" and arguments[0] == arguments[1]):
        return False
    return all(map(_is_monotone, arguments))
