"""Local extrema of a function that is known only by its values.

Quadrature can step over a narrow peak. With a breakpoint at the peak it cannot, since the rule
that estimates the error includes the ends of each panel.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from leastbias.distribution.support import Interval, Support
from leastbias.facts import Columns
from leastbias.types import FloatArray

ColumnFunction = Callable[[Columns], FloatArray]
ArrayFunction = Callable[[FloatArray], FloatArray]

# Neighbouring points differ by 0.14% of their distance from 0 or from an end of the interval,
# for distances from 1e-3 to 1e9, and by 4% from 1e-30 to 1e30.
_DENSE_EXPONENTS = (-10, 30, 1 / 512)
_SPARSE_EXPONENTS = (-100, 100, 1 / 16)
_UNIFORM_POINT_COUNT = 2**15
MAX_SCANNED_INTEGER = 1e15  # integers are exact in float64 up to 9e15
# More extrema than this are an oscillation, which adaptive refinement sees without breakpoints.
_MAX_EXTREMUM_COUNT = 1000
# Smaller relative differences between neighbouring values may be round-off.
_MIN_RELATIVE_CHANGE = 1e-10
# Each zoom divides the uncertainty of an extremum by 8.
_ZOOM_OFFSETS, _ZOOM_COUNT = np.linspace(-1, 1, 17), 5
# With several variables, one interval is scanned at fixed values of the others: so many values of
# each other interval, for two and for three, within these powers of 2 from 0 or an end.
_CROSS_POINT_COUNTS = {2: 128, 3: 32}
_CROSS_EXPONENTS = (-2, 12)
# These keep a scan of several variables about as cheap as one quadrature.
_MAX_CROSS_ROWS, _MAX_EVALUATIONS = 1024, 2**18
# Breakpoints multiply in a product grid, so more modes than this would exhaust its nodes.
_MAX_MODE_COUNTS = {2: 8, 3: 3}


def scan_for_breakpoints(log_density: ColumnFunction, support: Support, name: str) -> list[float]:
    """Return the extrema in `name` of the maximum of `log_density` over the other variables."""
    interval_count = len(support.interval_axes)
    profile, points = create_profile(log_density, support, name)
    extrema = find_extrema(
        profile, points, support.interval_axes[name], include_minima=interval_count == 1
    )
    if interval_count > 1 and not 1 < len(extrema) <= _MAX_MODE_COUNTS[interval_count]:
        return []
    return extrema


def create_profile(
    function: ColumnFunction, support: Support, name: str
) -> tuple[ArrayFunction, FloatArray]:
    """Return the maximum of `function` over the variables other than `name`, and points to scan."""
    interval = support.interval_axes[name]
    points = _restrict_points(_create_scan_points(interval), interval)
    if support.is_univariate:
        return lambda x: function({name: x}), points
    other_axes = {key: axis for key, axis in support.axes.items() if key != name}
    axes = {
        key: _create_cross_points(axis, _CROSS_POINT_COUNTS[len(support.interval_axes)])
        if isinstance(axis, Interval)
        else axis
        for key, axis in other_axes.items()
    }
    shape = [len(values) for values in axes.values()]
    row_count = min(math.prod(shape), _MAX_CROSS_ROWS)
    rows = np.unravel_index(np.linspace(0, math.prod(shape) - 1, row_count).astype(np.intp), shape)
    others = {key: values[row] for (key, values), row in zip(axes.items(), rows, strict=True)}
    stride = math.ceil(len(points) * row_count / _MAX_EVALUATIONS)
    return partial(_compute_profile, function, name, others), points[::stride]


def find_extrema(
    function: ArrayFunction, points: FloatArray, interval: Interval, *, include_minima: bool = True
) -> list[float]:
    """Return the local extrema that `function` shows at those `points` that are in `interval`."""
    x = _restrict_points(points, interval)
    values = function(x)
    x, values = x[values < np.inf], values[values < np.inf]
    with np.errstate(over="ignore", invalid="ignore"):  # a logarithm may be -inf at both points
        changes = np.diff(values)
    scale = np.minimum(np.abs(values[:-1]), np.abs(values[1:]))
    steps = np.flatnonzero(np.abs(changes) > _MIN_RELATIVE_CHANGE * scale)
    signs = np.sign(changes[steps])
    turns = np.flatnonzero(signs[:-1] != signs[1:])
    if not 0 < len(turns) <= _MAX_EXTREMUM_COUNT:
        return []
    indices, signs = steps[turns] + 1, signs[turns]
    extrema = x[indices]
    radii = np.maximum(extrema - x[indices - 1], x[indices + 1] - extrema)
    for _ in range(_ZOOM_COUNT):
        trials = (extrema[:, None] + radii[:, None] * _ZOOM_OFFSETS).clip(x[0], x[-1])
        if interval.integers:
            trials = trials.round()
        scores = signs[:, None] * function(trials.ravel()).reshape(trials.shape)
        extrema = trials[np.arange(len(trials)), np.fmax(scores, -np.inf).argmax(axis=1)]
        radii = radii * (_ZOOM_OFFSETS[1] - _ZOOM_OFFSETS[0])
    # The bottom of a region where a logarithm is -inf marks nothing.
    return extrema[(signs > 0) | (include_minima & (values[indices] > -np.inf))].tolist()


def _compute_profile(
    function: ColumnFunction, name: str, others: Columns, x: FloatArray
) -> FloatArray:
    row_count = len(next(iter(others.values())))
    columns = {key: np.tile(values, len(x)) for key, values in others.items()}
    values = function({**columns, name: x.repeat(row_count)})
    return np.fmax.reduce(values.reshape(len(x), row_count), axis=1)


def _create_cross_points(interval: Interval, count: int) -> FloatArray:
    if interval.is_bounded:
        return np.linspace(interval.lower, interval.upper, count + 2)[1:-1]
    origin = next(iter(interval.finite_ends), 0.0)
    distances = np.exp2(np.linspace(*_CROSS_EXPONENTS, count // 2))
    return _restrict_points(origin + np.append(-distances, distances), interval)


def _restrict_points(points: FloatArray, interval: Interval) -> FloatArray:
    """Return the distinct points of `interval` among `points`, in order."""
    if interval.integers:
        points = points[np.abs(points) < MAX_SCANNED_INTEGER].round()
    return np.unique(points[(points >= interval.lower) & (points <= interval.upper)])


def _create_scan_points(interval: Interval) -> FloatArray:
    """Return points that cover `interval` at every scale."""
    distances = np.exp2(np.append(np.arange(*_DENSE_EXPONENTS), np.arange(*_SPARSE_EXPONENTS)))
    origins = {0.0, *interval.finite_ends}
    parts = [origin + sign * distances for origin in origins for sign in (-1, 1)]
    if interval.is_bounded:
        parts.append(np.linspace(interval.lower, interval.upper, _UNIFORM_POINT_COUNT))
    return np.concatenate(parts)
