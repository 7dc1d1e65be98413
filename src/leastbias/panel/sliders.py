"""The value and multiplier sliders of a fact: their ranges, and the fact's text after a move."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from leastbias.distribution import maxent
from leastbias.distribution.problem_file import Problem
from leastbias.errors import Infeasible, InputError, LeastBiasError
from leastbias.facts import Fact

# At the end of the multiplier's slider, this is the log odds between the ends of the value's.
_MAX_LOG_ODDS = 10
# Significant digits of a target's distance to the boundary, so that rounding does not reach it.
_SIGNIFICANT_DIGITS = 7
# The root search tries these fractions of the distance to the slider's end, which is infeasible.
_BRACKET_FRACTIONS = (0.05, 0.3, 0.9, 0.9999)
# Tolerances relative to a slider's range. The first two are below the digits that are displayed.
_TARGET_TOLERANCE = 1e-7
_MULTIPLIER_TOLERANCE = 1e-6
_MAX_ROOT_RESIDUAL = 1e-2  # with a larger one, the search has converged on a discontinuity


@dataclass(frozen=True)
class FactSliders:
    """`attainable_range` bounds the fact's statistic on the support, ignoring the other facts."""

    fact: Fact
    attainable_range: tuple[float, float]

    @property
    def target(self) -> float:
        """The position of the value's slider: the mean of the fact's finite bounds."""
        bounds = [bound for bound in (self.fact.lower, self.fact.upper) if math.isfinite(bound)]
        return sum(bounds) / len(bounds)

    @property
    def value_range(self) -> tuple[float, float]:
        """The attainable range, with an infinite end replaced by a value near the target."""
        lower, upper = self.attainable_range
        center = min(max(self.target, lower), upper)
        margin = 2 * (abs(self.target) or 1.0)
        return (
            lower if math.isfinite(lower) else center - margin,
            upper if math.isfinite(upper) else center + margin,
        )

    @property
    def multiplier_limit(self) -> float:
        return _MAX_LOG_ODDS / self._range_width

    @property
    def _range_width(self) -> float:
        lower, upper = self.value_range
        return (upper - lower) or 1.0

    @property
    def _is_interval(self) -> bool:
        return 0 < self.fact.upper - self.fact.lower < math.inf

    def format_with_target(self, target: float, multiplier: float = 0.0) -> str:
        """Return the fact with a new target. A nonzero `multiplier` sets an inequality's side."""
        fact = self.fact
        if fact.lower == fact.upper:
            text = f"{fact.name} = {self._format_value(target)}"
        elif self._is_interval:
            lower = self._format_value(fact.lower + target - self.target)
            upper = self._format_value(fact.upper + target - self.target)
            text = f"{lower} <= {fact.name} <= {upper}"
        else:
            is_lower_bound = multiplier < 0 if multiplier else math.isinf(fact.upper)
            text = f"{fact.name} {'>=' if is_lower_bound else '<='} {self._format_value(target)}"
        return f"{text} +- {fact.noise:.12g}" if fact.noise else text

    def format_with_multiplier(self, multiplier: float, remainder: Problem) -> str:
        """Return the fact that has `multiplier` when it is added to the problem `remainder`."""
        if not self._is_interval and not self.fact.noise:
            # Tilting fails for a nonlinear statistic such as sd, or if it is not normalizable.
            with suppress(LeastBiasError):
                target = self._compute_tilted_target(multiplier, remainder)
                return self.format_with_target(target, multiplier)
        return self.format_with_target(self._search_target(multiplier, remainder), multiplier)

    def _compute_tilted_target(self, multiplier: float, remainder: Problem) -> float:
        tilted, _ = remainder._replace(facts=(), multipliers={self.fact.name: multiplier}).solve()
        if not remainder.facts:
            return tilted.reached[0]
        return maxent(remainder.over, remainder.facts, prior=tilted).evaluate(self.fact.name)

    def _search_target(self, multiplier: float, remainder: Problem) -> float:
        """Find the target by root finding. The multiplier decreases as the target increases."""
        from scipy.optimize import brentq

        @cache
        def compute_residual(target: float) -> float:
            facts = [*remainder.facts, self.format_with_target(target, multiplier)]
            try:
                result, _ = remainder._replace(facts=facts).solve()
                trial_multiplier = result.multipliers[-1]
            except LeastBiasError:
                if target == self.target:
                    raise
                trial_multiplier = math.copysign(math.inf, self.target - target)
            residual = (trial_multiplier - multiplier) / self.multiplier_limit
            if abs(residual) > _MULTIPLIER_TOLERANCE:
                return math.atan(residual)  # finite also for an infeasible target
            return 0.0  # brentq stops at an exact zero

        initial_residual = compute_residual(self.target)
        if initial_residual == 0:
            return self.target
        lower, upper = self.value_range
        slider_end = upper if initial_residual > 0 else lower
        bracket_start = self.target
        for fraction in _BRACKET_FRACTIONS:
            bracket_end = self.target + fraction * (slider_end - self.target)
            if initial_residual * compute_residual(bracket_end) <= 0:
                tolerance = _TARGET_TOLERANCE * self._range_width
                root = brentq(compute_residual, bracket_start, bracket_end, xtol=tolerance)
                if abs(compute_residual(root)) < _MAX_ROOT_RESIDUAL:
                    return root
                break
            bracket_start = bracket_end
        raise Infeasible(
            f"No value of {self.fact.name} on the slider has the multiplier {multiplier:.4g}.",
            [self.fact.text],
        )

    def _format_value(self, value: float) -> str:
        if not math.isfinite(value):
            raise InputError(f"{self.fact.name} would be {value}.")
        distance = min(self._range_width, *(abs(value - end) for end in self.attainable_range))
        if distance > 0:
            value = round(float(value), _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(distance)))
        return f"{value:z.15g}"
