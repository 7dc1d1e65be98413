"""The roots of breakpoint functions on one interval."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from leastbias.distribution.support import Interval
from leastbias.facts import Expression
from leastbias.facts.symbolic import compute_degree, find_linear_root, find_turning_points
from leastbias.types import BoolArray, FloatArray

# More roots than this are an oscillation, which is left to adaptive refinement.
_MAX_ROOT_COUNT = 1000
# A scan is dense around at most this many known roots, and as many turning points.
MAX_SCAN_ORIGINS = 8
# A scan has points at these powers of 2 from each origin: 19% apart at ordinary magnitudes.
_SCAN_EXPONENTS = ((-330, -40, 2), (-40, 40, 0.25), (40, 330, 2))
# It also has evenly spaced points: so many on a bounded interval, and otherwise this range.
_UNIFORM_POINT_COUNT, _UNIFORM_RANGE = 4097, (-100, 100, 0.0625)
_BISECTION_COUNT = 54  # one more than the bits of a float64 mantissa


@cache
def create_scan_offsets() -> FloatArray:
    """Return offsets of both signs and all magnitudes, in order."""
    magnitudes = np.exp2(np.concatenate([np.arange(*limits) for limits in _SCAN_EXPONENTS]))
    return np.concatenate([-magnitudes[::-1], [0.0], magnitudes])


def create_scan_points(interval: Interval, origins: Iterable[float]) -> FloatArray:
    """Return sorted points of `interval` that are dense near 0, its ends and `origins`."""
    if interval.is_bounded:
        uniform = np.linspace(interval.lower, interval.upper, _UNIFORM_POINT_COUNT)
    else:
        uniform = np.arange(*_UNIFORM_RANGE)
    parts = [origin + create_scan_offsets() for origin in {0.0, *interval.finite_ends, *origins}]
    x = np.sort(np.concatenate([uniform, *parts]))
    return x[(x >= interval.lower) & (x <= interval.upper)]


def bisect_brackets(
    predicate: Callable[[FloatArray], BoolArray], low: FloatArray, high: FloatArray
) -> FloatArray:
    """Return the point in each bracket at which `predicate` changes.

    SciPy's elementwise root finders would add a third of a second to the command's start-up.
    """
    initial = predicate(low)
    for _ in range(_BISECTION_COUNT):
        middle = (low + high) / 2
        is_unchanged = predicate(middle) == initial
        low, high = np.where(is_unchanged, middle, low), np.where(is_unchanged, high, middle)
    return high


def find_roots(functions: Iterable[Expression], name: str, interval: Interval) -> list[float]:
    """Return the roots of those `functions` that depend on the variable `name` alone."""
    roots: list[float] = []
    # Inner functions come first, since the roots of the outer ones tend to lie close to theirs.
    for function in reversed(list(dict.fromkeys(functions))):
        if function.column_names != (name,):
            continue
        if compute_degree(function, name) == 1:
            roots.append(float(find_linear_root(function, name).evaluate_without_warnings({})))
        else:
            turning_points = find_turning_points(function, name)[:MAX_SCAN_ORIGINS]
            origins = [float(point.evaluate_without_warnings({})) for point in turning_points]
            points = create_scan_points(interval, roots[:MAX_SCAN_ORIGINS] + origins)
            roots += _scan_for_roots(function, name, points)
    return roots


def _scan_for_roots(function: Expression, name: str, points: FloatArray) -> list[float]:
    def evaluate(x: FloatArray) -> Any:
        return function.evaluate_without_warnings({name: x})

    values = evaluate(points)
    changes = np.flatnonzero((values[:-1] > 0) != (values[1:] > 0))
    with np.errstate(invalid="ignore"):  # a step from inf to -inf is overflow, and not a root
        changes = changes[~np.isnan(values[changes] + values[changes + 1])]
    if not 0 < len(changes) <= _MAX_ROOT_COUNT:
        return []
    roots = bisect_brackets(lambda x: evaluate(x) > 0, points[changes], points[changes + 1])
    # Where the root is a floating-point number, find that very number, since it may be a pole.
    previous = np.nextafter(roots, -np.inf)
    return np.where(np.abs(evaluate(previous)) < np.abs(evaluate(roots)), previous, roots).tolist()
