"""Errors for targets that no weights meet, with a tolerance or bounds that would make them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from leastbias.core import (
    BoundedLogPartition,
    FiniteLogPartition,
    Penalty,
    RatioBounds,
    compute_minimum_relaxation,
    find_feasible_multipliers,
    maximize_entropy,
)
from leastbias.errors import Infeasible, LeastBiasError
from leastbias.report import format_list
from leastbias.weighting.problem import CalibrationProblem, compute_ratio_range
from leastbias.weighting.tabulation import Tabulation

# A suggestion has this many significant digits, and is first moved this far to the feasible side.
_SUGGESTED_DIGITS, _SUGGESTION_MARGIN = 3, 1e-5
# The relative round-off in the mean ratio of the weights, and the solver's tolerance in a level's.
_MEAN_RATIO_ROUNDOFF, _LEVEL_RATIO_TOLERANCE = 1e-12, 1e-9
# A search ends when its ends are within this ratio, which is the precision of the suggestion.
_SEARCH_RATIO = 1.01
# The searches start from these fractions of a widening, and of a tolerance, that surely suffice.
_MIN_WIDENING_FRACTION, _MIN_TOLERANCE_FRACTION = 1e-3, 1e-5
# A tolerance that surely suffices exceeds the base weights' residual by this factor, or this value.
_TOLERANCE_HEADROOM, _MIN_RESIDUAL = 1.001, 1e-9
# A relaxation found on a subsample is raised by these many standard errors, until all rows agree.
_SAMPLING_ERROR_COUNTS = (0, 2, 6, 20, 60)

_Relaxation = Callable[[BoundedLogPartition, float], tuple[BoundedLogPartition, Penalty]]


class Unbalanced(Infeasible):
    """No weights meet the targets, but other options would let them.

    Attributes
    ----------
    tolerance : float
        The smallest `tolerance`, rounded up, under which the targets can be met; NaN if none was
        found.
    bounds : (float, float) or None
        Other `bounds`, as the message suggests them.
    total : float or None
        A `total` that puts the weights on the scale of the bounds.
    """

    def __init__(
        self,
        message: str,
        conflict: Sequence[Any] = (),
        nearest: Sequence[float] = (),
        *,
        tolerance: float = math.nan,
        bounds: tuple[float, float] | None = None,
        total: float | None = None,
    ) -> None:
        super().__init__(message, conflict, nearest)
        self.tolerance, self.bounds, self.total = tolerance, bounds, total


def check_bounds_scale(bounds: RatioBounds, mean_ratio: float, base_sum: float | None) -> None:
    """Raise if the bounds seem meant for base weights that already have the final sum."""
    if not bounds.low <= 1 <= bounds.high or _contains_ratio(bounds, mean_ratio):
        return
    low, high = bounds.low * mean_ratio, bounds.high * mean_ratio
    total = "set to their sum" if base_sum is None else f"{base_sum:.10g}"
    raise Unbalanced(
        f"The weights must average {mean_ratio:.6g} times the base weights to reach their total, "
        f"and the bounds {_format_bounds(bounds)} are on weight / base weight. At that scale the "
        f"same bounds are --bounds {low:g} {high:g}. Or keep the bounds, and the scale of the base "
        f"weights, with --total {total}. In Python these are bounds= and total=.",
        ["bounds"],
        bounds=(low, high),
        total=base_sum,
    )


def check_bounds_by_level(
    tabulation: Tabulation, bounds: RatioBounds, mean_ratio: float, tolerance: float
) -> None:
    """Raise if the mean ratio of all weights, or of those in one level, is outside the bounds."""
    if not _contains_ratio(bounds, mean_ratio):
        raise Infeasible(
            f"The weights must average {mean_ratio:.6g} times the base weights to reach their "
            f"total, which is outside the bounds {_format_bounds(bounds)}. Widen the bounds, or "
            "change the total (--total).",
            ["bounds"],
        )
    encoding = tabulation.encoding
    if tolerance or encoding.missing.is_ignored or encoding.has_zero_shares:
        return
    for margin, counts in zip(encoding.margins, tabulation.level_counts, strict=True):
        base_shares = counts.base_sums / tabulation.prior_sum
        ratios = mean_ratio * margin.targets / base_shares
        excess = np.maximum(ratios / bounds.high, bounds.low / ratios)
        index = int(excess.argmax())
        if excess[index] <= 1 + _LEVEL_RATIO_TOLERANCE:
            continue
        if ratios[index] > bounds.high:
            wider = bounds._replace(high=_round_up(ratios[index]))
            hint = f"Raise the upper bound to {wider.high:g}"
        else:
            wider = bounds._replace(low=_round_down(ratios[index]))
            hint = f"Lower the lower bound to {wider.low:g}"
        name = margin.level_names[index]
        raise Unbalanced(
            f"The bounds {_format_bounds(bounds)} are too tight for {name}, which has "
            f"{100 * base_shares[index]:.3g}% of the base weight and a target of "
            f"{100 * margin.targets[index]:.3g}%. {hint} or beyond, or merge the level with "
            "another.",
            [name],
            bounds=wider,
        )


def _contains_ratio(bounds: RatioBounds, ratio: float) -> bool:
    factor = 1 + _MEAN_RATIO_ROUNDOFF
    return bounds.low <= ratio * factor and ratio <= bounds.high * factor


def make_bounds_error(
    problem: CalibrationProblem, names: Sequence[str], bounds: RatioBounds, mean_ratio: float
) -> Unbalanced:
    """Name the facts that cannot hold together within `bounds`, and suggest wider ones."""
    conflict, relative = list(dict.fromkeys(names)), divide_bounds(bounds, mean_ratio)
    wider = _find_wider_bounds(problem.add_bounds(relative), problem.penalty)
    hint, suggestion = "Widen the bounds", None
    if wider is not None and wider != relative:
        low = bounds.low if wider.low == relative.low else _round_down(wider.low * mean_ratio)
        high = bounds.high if wider.high == relative.high else _round_up(wider.high * mean_ratio)
        suggestion = RatioBounds(low, high)
        hint += f" to {_format_bounds(suggestion)}"
    subject = f"{format_list(conflict)} together" if len(conflict) > 1 else format_list(conflict)
    return Unbalanced(
        f"The bounds {_format_bounds(bounds)} are too tight for {subject}. {hint}, or merge small "
        "levels.",
        conflict,
        bounds=suggestion,
    )


def divide_bounds(bounds: RatioBounds, mean_ratio: float) -> RatioBounds:
    """Return the bounds for weights and base weights that are scaled to the same sum."""
    return RatioBounds(bounds.low / mean_ratio, bounds.high / mean_ratio)


def add_tolerance_hint(
    error: Infeasible, problem: CalibrationProblem, bounds: RatioBounds, tolerance: float
) -> Infeasible:
    """Return `error` with the smallest tolerance that would replace `tolerance`, if any would."""
    relaxation, qualifier = compute_minimum_relaxation(problem.objective, problem.penalty), ""
    if bounds != RatioBounds() and not math.isnan(relaxation):
        bounded = problem.add_bounds(bounds)
        relaxation = _find_relaxation_within_bounds(problem, bounded, relaxation)
        if _is_subsampled(bounded, bounded.draw_subsample() or bounded):
            qualifier = "about "
    if not relaxation > 0:
        return error
    tolerance = _round_up(tolerance + relaxation)
    is_bounds_error = isinstance(error, Unbalanced)
    return Unbalanced(
        f"{error} {'Or' if is_bounds_error else 'Drop or change a fact, or'} relax all targets: "
        f"{qualifier}the smallest tolerance that works is {tolerance:g} standard deviations.",
        error.conflict,
        error.nearest,
        tolerance=tolerance,
        bounds=error.bounds if isinstance(error, Unbalanced) else None,
    )


def _find_wider_bounds(objective: BoundedLogPartition, penalty: Penalty) -> RatioBounds | None:
    """Interpolate from the bounds toward the extremes of the weights that have none."""
    subsample, bounds = objective.draw_subsample() or objective, objective.bounds
    unbounded = FiniteLogPartition(subsample.source, subsample.scaling)
    try:
        extremes = compute_ratio_range(unbounded, maximize_entropy(unbounded, penalty))
    except LeastBiasError:
        return None
    min_low, max_factor = min(bounds.low, extremes.low), max(extremes.high / bounds.high, 1.0)

    def interpolate(fraction: float) -> RatioBounds:
        low = max(bounds.low + fraction * (min_low - bounds.low), 0.0)
        return RatioBounds(low, bounds.high * max_factor**fraction)

    def relax(rows: BoundedLogPartition, fraction: float) -> tuple[BoundedLogPartition, Penalty]:
        return rows.replace_bounds(interpolate(fraction)), penalty

    fraction = _find_min_relaxation(objective, relax, _MIN_WIDENING_FRACTION, 1.0)
    return None if math.isnan(fraction) else interpolate(fraction)


def _find_relaxation_within_bounds(
    problem: CalibrationProblem, bounded: BoundedLogPartition, without_bounds: float
) -> float:
    """It lies between that without bounds and the largest residual of the base weights."""
    penalty, scaling = problem.penalty, problem.objective.scaling
    std = scaling.std * penalty.is_exact
    means = scaling.center - problem.objective.evaluate(np.zeros(len(std))).gradient
    residuals = np.abs(means - means.clip(penalty.lower, penalty.upper))[std > 0] / std[std > 0]

    def relax(rows: BoundedLogPartition, amount: float) -> tuple[BoundedLogPartition, Penalty]:
        return rows, penalty.relax_bounds(amount * std)

    upper = _TOLERANCE_HEADROOM * float(residuals.max(initial=_MIN_RESIDUAL))
    lower = max(without_bounds, _MIN_TOLERANCE_FRACTION * upper)
    return _find_min_relaxation(bounded, relax, lower, upper)


def _find_min_relaxation(
    objective: BoundedLogPartition, relax: _Relaxation, lower: float, upper: float
) -> float:
    """Return the smallest relaxation that was seen to be feasible on all rows, or else NaN.

    Many rows are searched on a subsample, whose result is raised until it holds for them all.
    """
    from scipy.optimize import bisect

    subsample = objective.draw_subsample() or objective
    sampling_error = upper / math.sqrt(subsample.source.prior.row_count)
    log_lower, log_upper, initial = math.log(lower), math.log(upper), None

    def test_feasibility(log_amount: float) -> float:
        nonlocal upper, initial
        if log_amount in (log_lower, log_upper):  # the ends are known without a solve
            return 1.0 if log_amount == log_upper else -1.0
        multipliers = find_feasible_multipliers(*relax(subsample, math.exp(log_amount)), initial)
        if multipliers is None:
            return -1.0
        upper, initial = math.exp(log_amount), multipliers
        return 1.0

    if upper > _SEARCH_RATIO * lower:
        bisect(test_feasibility, log_lower, log_upper, xtol=math.log(_SEARCH_RATIO))
    if initial is not None and not _is_subsampled(objective, subsample):
        return upper
    for error_count in _SAMPLING_ERROR_COUNTS:
        amount = upper + error_count * sampling_error
        if find_feasible_multipliers(*relax(objective, amount), initial) is not None:
            return amount
    return math.nan


def _is_subsampled(objective: BoundedLogPartition, subsample: BoundedLogPartition) -> bool:
    return subsample.source.prior.row_count < objective.source.prior.row_count


def _round_up(value: float) -> float:
    return _round_digits(value * (1 + _SUGGESTION_MARGIN), math.ceil)


def _round_down(value: float) -> float:
    return _round_digits(value * (1 - _SUGGESTION_MARGIN), math.floor)


def _round_digits(value: float, round_integer: Callable[[float], int]) -> float:
    if not 0 < value < math.inf:
        return value
    unit = 10.0 ** (math.floor(math.log10(value)) + 1 - _SUGGESTED_DIGITS)
    return float(f"{round_integer(value / unit) * unit:.{_SUGGESTED_DIGITS}g}")


def _format_bounds(bounds: RatioBounds) -> str:
    return f"({bounds.low:g}, {bounds.high:g})"
