"""Estimates of the location and scale of a distribution that has yet to be solved."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from leastbias.distribution.continuous.quadrature.breakpoints import (
    create_scan_offsets,
    create_scan_points,
)
from leastbias.distribution.densities import (
    LOCATION_SCALE_LEVELS,
    UNIFORM_PRIOR,
    LocationScale,
    LogDensity,
)
from leastbias.distribution.extrema import MAX_SCANNED_INTEGER
from leastbias.distribution.support import Support
from leastbias.facts import Expression, LinearConstraint
from leastbias.facts.expressions import TRUE, make_column, subtract_constant
from leastbias.facts.symbolic import compute_degree, find_linear_root

# Further out, a density that is not integrable would only show that its formula overflows.
_MAX_SCANNED_MAGNITUDE = 1e30
# A quantile within this many points of the end of a scan belongs to an improper density, and
# quantiles that are fewer points apart are not resolved.
_MIN_POINT_COUNT = 5
# Each scan is centred on the last one's median, which gains about two digits.
_MAX_SCAN_COUNT = 5


def estimate_scales(
    name: str, support: Support, prior: LogDensity, constraints: Sequence[LinearConstraint]
) -> dict[float, float]:
    """Return the scale of each likely mode of the variable `name`, by its location."""
    modes = prior.modes or scan_for_mode(support, prior)
    prior_scales = {mode.location: mode.scale for mode in modes if mode.name == name}
    default_scale = max(prior_scales.values(), default=1.0)
    scales: dict[float, float] = {}
    for group in _group_by_condition(constraints, name):
        location, scale = _estimate_from_constraints(name, support, group, default_scale)
        # Groups that overlap, and are of a similar scale, share their panels.
        is_covered = any(abs(location - x) < 2 * s < 4 * scale for x, s in scales.items())
        if scale and not is_covered:
            scales[location] = scale
    return prior_scales | scales


def scan_for_mode(support: Support, density: LogDensity) -> tuple[LocationScale, ...]:
    """Return the location and scale of a density of one variable, if a scan finds them."""
    if density is UNIFORM_PRIOR or not support.is_univariate:
        return ()
    ((name, interval),) = support.interval_axes.items()
    origins: list[float] = []
    for _ in range(_MAX_SCAN_COUNT):
        x = create_scan_points(interval, origins)
        x = np.unique(x.round() if interval.integers else x)
        x = x[np.abs(x) < (MAX_SCANNED_INTEGER if interval.integers else _MAX_SCANNED_MAGNITUDE)]
        logs = density.evaluate({name: x})
        logs = np.where(logs < np.inf, logs, -np.inf)
        if len(x) < _MIN_POINT_COUNT or logs.max() == -np.inf:
            return ()
        cumulative = np.cumsum(np.exp(logs - logs.max()) * np.gradient(x))
        low, median, high = cumulative.searchsorted(
            np.array(LOCATION_SCALE_LEVELS) * cumulative[-1]
        )
        if low < _MIN_POINT_COUNT or high >= len(x) - _MIN_POINT_COUNT:
            return ()
        if high - low >= _MIN_POINT_COUNT:
            break
        origins = [float(x[median])]
    return (LocationScale(name, float(x[median]), float(x[high + 1] - x[low - 1]) / 2),)


def _group_by_condition(
    constraints: Sequence[LinearConstraint], name: str
) -> Iterable[list[LinearConstraint]]:
    """Group the constraints on a variable by their condition, which is removed from them."""
    groups: dict[Expression, list[LinearConstraint]] = {}
    for constraint in constraints:
        terms = [(c, term) for c, term in constraint.terms if name in term.column_names]
        conditions = {term.arguments[0] if term.operation == "where" else TRUE for _, term in terms}
        if len(conditions) == 1 and TRUE not in conditions and not constraint.target:
            unconditional = tuple((c, term.arguments[1]) for c, term in terms)
            groups.setdefault(conditions.pop(), []).append(constraint._replace(terms=unconditional))
        elif terms:
            groups.setdefault(TRUE, []).append(constraint)
    return groups.values()


def _estimate_from_constraints(
    name: str, support: Support, constraints: Sequence[LinearConstraint], default_scale: float
) -> tuple[float, float]:
    """Return a location and a scale, which is 0 if the constraints give no hint.

    If E[f] = b then there is probability on both sides of f = b. So the mean is a location, and
    the points at which the other features equal their targets give the scale.
    """
    interval = support.interval_axes[name]
    residuals = [subtract_constant(item.feature, item.target) for item in constraints]
    univariate = [residual for residual in residuals if residual.column_names == (name,)]
    linear = [residual for residual in univariate if compute_degree(residual, name) == 1]
    means = [find_linear_root(residual, name).evaluate_without_warnings({}) for residual in linear]
    means = means or _list_centering_constants(constraints, name)
    means = [mean for mean in means if interval.lower < mean < interval.upper]
    location = next(iter(means + interval.finite_ends), 0.0)

    if univariate:
        nonlinear = [residual for residual in univariate if residual not in linear]
    else:
        # A feature of several intervals is followed along this one's axis.
        nonlinear = [r for r in residuals if support.interval_axes.keys() >= set(r.column_names)]
    distances = _measure_root_distances(nonlinear, name, support, location)
    end_distances = [abs(location - end) for end in interval.finite_ends if end != location]
    if distances:
        return location, min([max(distances), *end_distances])
    if means:
        return location, min(end_distances, default=default_scale)
    return location, 0.0


def _list_centering_constants(constraints: Sequence[LinearConstraint], name: str) -> list[float]:
    """Return c for each x − c in the features, as in abs(x − 3)."""
    constants, x = [], make_column(name)
    for constraint in constraints:
        for operation, arguments in constraint.feature.walk():
            if operation in ("+", "-") and arguments[0] == x and arguments[1].is_constant:
                value = arguments[1].arguments[0]
                constants.append(value if operation == "-" else -value)
    return constants


def _measure_root_distances(
    functions: Sequence[Expression], name: str, support: Support, location: float
) -> list[float]:
    """Return the distance from `location` to the nearest sign change of each function with one."""
    if not functions:
        return []
    interval, x = support.interval_axes[name], location + create_scan_offsets()
    x = x[(x > interval.lower) & (x < interval.upper) & (x != location)]
    origin = {key: min(max(0.0, a.lower), a.upper) for key, a in support.interval_axes.items()}
    # A jump at the location itself says nothing of the scale.
    is_one_sided = (x[:-1] > location) | (x[1:] < location)
    gaps = np.abs(x - location)
    outer_gaps, distances = np.maximum(gaps[:-1], gaps[1:]), []
    for function in functions:
        # 1 where the function is positive, NaN where it is undefined, and otherwise 0.
        signs = np.sign(np.asarray(function.evaluate_without_warnings({**origin, name: x}))).clip(
            0.0
        )
        is_change = (signs[:-1] + signs[1:] == 1) & is_one_sided
        if is_change.any():
            distances.append(float(outer_gaps[is_change].min(initial=math.inf)))
    return distances
