"""Continuation in α, and root finding along it.

`RegularizationPath` keeps its fits, so that several rules can share them. For images and skies one
fit is too large to keep and too slow to spare, and the `descend_` functions serve instead.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Generic, Protocol, TypeVar

import numpy as np

from leastbias.errors import NotConverged

# A fit is exact for data moved by this fraction of their noise: along the path, and as a result.
PATH_ACCURACY, RESULT_ACCURACY = 1e-2, 1e-7
ALPHA_STEP = 10.0
# α scales with the variance of the noise, and double precision ends long before this many steps.
_MAX_STEP_COUNT = 32
_MAX_DESCENT_DECADES, _MAX_SECANT_STEPS = 20, 30
_MIN_SECANT_SLOPE = 0.05  # keeps the sign of the step where the function is flat or noisy


class SupportsAlpha(Protocol):
    @property
    def alpha(self) -> float: ...


Fit = TypeVar("Fit", bound=SupportsAlpha)
Solution = TypeVar("Solution")


class InverseProblem(Protocol[Fit]):
    """The maximization of  αS − χ²/2  for fixed data and a fixed default model."""

    def solve(self, alpha: float, initial: Fit, accuracy: float = PATH_ACCURACY) -> Fit:
        """Return the fit at `alpha`, warm-started from `initial`, or raise `NotConverged`."""


class RegularizationPath(Generic[Fit]):
    """Fits at α decreasing by `ALPHA_STEP`, computed on demand and cached.

    Iteration ends early at an α where the solver does not converge.

    Parameters
    ----------
    problem : InverseProblem
    fits : iterable
        The start of the path: at least the fit at the largest α.
    """

    def __init__(self, problem: InverseProblem[Fit], fits: Iterable[Fit]) -> None:
        self.problem = problem
        self.fits = list(fits)
        self._max_length = _MAX_STEP_COUNT

    def __iter__(self) -> Iterator[Fit]:
        for index in count():
            if index == len(self.fits):
                self._extend_path()
            if index == len(self.fits):
                return
            yield self.fits[index]

    def _extend_path(self) -> None:
        if len(self.fits) >= self._max_length:
            return
        last = self.fits[-1]
        try:
            self.fits.append(continue_to_alpha(self.problem, last.alpha / ALPHA_STEP, last))
        except NotConverged:
            self._max_length = len(self.fits)

    def solve_at(self, alpha: float) -> Fit:
        """Return the fit at any α, to the accuracy of a result."""
        nearest = next((fit for fit in self if fit.alpha < alpha * ALPHA_STEP), None)
        return continue_to_alpha(self.problem, alpha, nearest or self.fits[-1], RESULT_ACCURACY)

    def find_root(self, function: Callable[[Fit], float], tolerance: float) -> Fit:
        """Return the fit where `function` first falls to 0, or else the nearest end of the path."""
        previous = None
        for fit in self:
            if function(fit) <= 0:
                if previous is None:
                    return fit
                return self.find_root_between(function, previous, fit, tolerance)
            previous = fit
        return self.fits[-1]

    def find_root_between(
        self, function: Callable[[Fit], float], upper: Fit, lower: Fit, tolerance: float
    ) -> Fit:
        """Return a fit within `tolerance` of a root of `function`, in its value or in ln α.

        `function` is positive at `upper` and not at `lower`. If a coarse search meets an α that
        does not converge, it returns the nearest fit above the root.
        """
        accuracy = PATH_ACCURACY if tolerance >= PATH_ACCURACY else RESULT_ACCURACY
        # Regula falsi as modified by Anderson and Björck (1973). Importing SciPy's root finders
        # would take several times as long as a whole spectrum.
        previous, latest = sorted((upper, lower), key=lambda fit: -abs(function(fit)))
        previous_value, latest_value = function(previous), function(latest)
        for _ in range(_MAX_SECANT_STEPS):
            log_interval = math.log(previous.alpha / latest.alpha)
            if min(abs(latest_value), abs(log_interval)) <= tolerance:
                break
            fraction = latest_value / (latest_value - previous_value)
            alpha = latest.alpha * math.exp(fraction * log_interval)
            initial = latest if fraction <= 0.5 else previous
            try:
                fit = continue_to_alpha(self.problem, alpha, initial, accuracy)
            except NotConverged:
                if accuracy == RESULT_ACCURACY:
                    raise
                return latest if latest_value > 0 else previous
            value = function(fit)
            if value * latest_value < 0:
                previous, previous_value = latest, latest_value
            elif abs(value) < abs(latest_value):
                previous_value *= 1 - value / latest_value
            else:
                previous_value /= 2
            latest, latest_value = fit, value
        return latest


def continue_to_alpha(
    problem: InverseProblem[Fit], alpha: float, initial: Fit, accuracy: float = PATH_ACCURACY
) -> Fit:
    """Return the fit at `alpha`, through the geometric midpoint if one step does not converge."""
    try:
        return problem.solve(alpha, initial, accuracy)
    except NotConverged:
        midpoint = problem.solve(np.sqrt(alpha) * np.sqrt(initial.alpha), initial)
        return problem.solve(alpha, midpoint, accuracy)


def descend_to_alpha(
    solve: Callable[[float, Solution | None], Solution], max_alpha: float, alpha: float
) -> Solution:
    """Return `solve(alpha, previous)`, warm-started through the decades below `max_alpha`."""
    decade_count = int(np.clip(math.log10(max_alpha / alpha), 0, _MAX_DESCENT_DECADES))
    solution = solve(alpha * 10.0**decade_count, None)
    for decade in reversed(range(decade_count)):
        solution = solve(alpha * 10.0**decade, solution)
    return solution


def descend_to_classic_alpha(
    solve: Callable[[float, Solution | None], Solution],
    compute_log_ratio: Callable[[float, Solution], float],
    max_alpha: float,
    tolerance: float,
    *,
    require_root: bool = True,
) -> tuple[float, Solution]:
    """Return the α, at most `max_alpha`, where ln(−2αS / G) is within `tolerance` of 0.

    The ratio has a slope near 1 in ln α, so limited secant steps need no bracket, and are about a
    fifth faster than Brent's method. Without `require_root`, a search that fails returns its last
    converged solution.
    """
    alpha, solution, slope = max_alpha, solve(max_alpha, None), 1.0
    log_ratio = max(compute_log_ratio(alpha, solution), 0.0)
    max_step = math.log(ALPHA_STEP)  # a longer step would spoil the warm start
    for _ in range(_MAX_SECANT_STEPS):
        if abs(log_ratio) < tolerance:
            return alpha, solution
        step = float(np.clip(-log_ratio / slope, -max_step, max_step))
        try:
            solution = solve(alpha * math.exp(step), solution)
        except NotConverged:
            if require_root:
                raise
            return alpha, solution
        alpha *= math.exp(step)
        previous_ratio, log_ratio = log_ratio, compute_log_ratio(alpha, solution)
        slope = max((log_ratio - previous_ratio) / step, _MIN_SECANT_SLOPE)
    if require_root:
        raise NotConverged(
            "The evidence has no maximum in α. Check `noise`, or give `alpha` a number."
        )
    return alpha, solution
