"""Recognition of a named family, by regression of the log density on its sufficient statistics."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from leastbias.distribution.model import Model
from leastbias.distribution.support import Interval
from leastbias.types import FloatArray

# Nodes with less probability are left out of the regression, since they approach underflow.
_MIN_NODE_PROBABILITY = 1e-200
# Zeros are a cut in the support, unless the density falls by this many nats on the way to them.
_MIN_UNDERFLOW_NATS = 300
_MAX_NODE_COUNT = 2000  # ample for at most ten coefficients
# The log density must fit to this many nats, or this fraction of each 10 nats below its maximum.
_FIT_TOLERANCE, _TAIL_NATS = 1e-6, 10
# The solver's error leaves a fixed coefficient within this of its value.
_COEFFICIENT_TOLERANCE = 1e-7
# A quadratic term of fewer nats than this is the solver's error.
_MIN_CURVATURE = 1e-6
# The square of the range of ln x over which a log-normal's curvature is judged.
_LOG_RANGE_SQUARED = 1e6
# Parameters that should be 0 are rounded to the decimals that the solver determines.
_DECIMAL_COUNT = 7


class _Candidate(NamedTuple):
    statistics: list[FloatArray]
    # From the statistics' coefficients to the name, or None if they are not valid for the family.
    format_name: Callable[..., str | None]
    suffix: str = ""


def identify_family(model: Model) -> str | None:
    """Return a name such as "Normal(3, 2)" for a model whose axes are all intervals.

    It depends on the density alone, so that posteriors have a name too.
    """
    support, nodes = model.support, model.nodes
    logs = model.to_log_density().evaluate(nodes.columns)
    if logs.min() == -np.inf and np.ptp(logs[logs > -np.inf]) < _MIN_UNDERFLOW_NATS:
        return None
    indices = np.flatnonzero(nodes.probabilities > _MIN_NODE_PROBABILITY)
    if len(indices) > _MAX_NODE_COUNT:
        # Steps of the golden ratio resonate with no period of a grid.
        fractions = np.arange(_MAX_NODE_COUNT) * (5**0.5 - 1) / 2 % 1
        indices = indices[(fractions * len(indices)).astype(int)]
    weights = 1 / (1 + (logs.max() - logs[indices]) / _TAIL_NATS)
    columns = [nodes.columns[name][indices] for name in support.axes]
    p = nodes.probabilities[indices] / nodes.probabilities[indices].sum()
    intervals = list(support.interval_axes.values())
    if support.is_univariate:
        candidates = _iter_univariate_candidates(columns[0], p, intervals[0])
    else:
        candidates = _iter_multivariate_candidates(columns, p, intervals)
    # A candidate whose statistics or parameters are not finite is skipped.
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        for statistics, format_name, suffix in candidates:
            coefficients = _fit_exactly(statistics, logs[indices], weights)
            if coefficients is not None and (name := format_name(*coefficients)):
                return name + suffix
    return None


def _fit_exactly(
    statistics: list[FloatArray], logs: FloatArray, weights: FloatArray
) -> FloatArray | None:
    """Return the coefficients of `statistics` if, with an intercept, they reproduce `logs`."""
    design = np.column_stack([np.ones(len(logs)), *statistics])
    if not np.isfinite(design).all() or len(logs) <= 2 * design.shape[1]:
        return None
    design, response = design * weights[:, None], logs * weights
    scale = np.abs(design).max(axis=0)
    if not scale.all():
        return None
    coefficients = np.linalg.lstsq(design / scale, response, rcond=None)[0] / scale
    is_exact = np.abs(design @ coefficients - response).max() < _FIT_TOLERANCE
    return coefficients[1:] if is_exact else None


def _iter_univariate_candidates(
    column: Any, p: FloatArray, interval: Interval
) -> Iterator[_Candidate]:
    """`column` may be compensated, so differences are taken before it is rounded to an array."""
    lower, upper, x = interval.lower, interval.upper, np.asarray(column)
    mean = float(p @ x)
    t, from_lower = np.asarray(np.subtract(column, mean)), np.asarray(np.subtract(column, lower))
    is_half_line = math.isfinite(lower) and math.isinf(upper)
    shift = f" from {lower:g}" if lower else ""
    truncation = f" truncated to {interval}" if interval.finite_ends else ""

    if interval.integers:
        if is_half_line:
            yield _Candidate(
                [t], lambda a: _format("Geometric", p=-math.expm1(a)), f" from {lower:g}"
            )
            from scipy.special import gammaln

            yield _Candidate([t, gammaln(from_lower + 1)], _format_poisson, shift)
            if lower == 1:
                yield _Candidate([np.log(x)], lambda a: _format("Zipf", -a))
        return
    if interval.is_bounded:
        yield _Candidate([], lambda: _format("Uniform", lower, upper))
        logs = [np.log(from_lower), np.log(np.asarray(np.subtract(upper, column)))]
        span = "" if (lower, upper) == (0, 1) else f" on {interval}"
        yield _Candidate(logs, lambda a, b: _format("Beta", a + 1, b + 1), span)
        if math.isclose(upper - lower, 2 * math.pi):
            yield _Candidate([np.cos(x), np.sin(x)], _format_von_mises)
    if is_half_line:
        yield _Candidate([t], _format_exponential, shift)
        yield _Candidate([np.log(x)], lambda a: _format("Pareto", -a - 1, scale=lower))
        log = np.log(from_lower)
        yield _Candidate([log, t], lambda a, b: _format("Gamma", a + 1, scale=-1 / b), shift)
        yield _Candidate([log, log**2], _format_log_normal, shift)
        yield _Candidate([log, 1 / from_lower], _format_inverse_gamma, shift)
    elif truncation:
        yield _Candidate([t], _format_exponential, truncation)
    variance = p @ t**2
    yield _Candidate(
        [t, t**2], lambda a, b: _format_normal("Normal", mean, a, b, variance), truncation
    )
    if not truncation:
        # The mean of the differences recovers what rounding took from `mean`.
        error = p @ t
        yield _Candidate(
            [np.abs(t - error)], lambda a: _format_located("Laplace", mean + error, -1 / a)
        )


def _iter_multivariate_candidates(
    columns: list[Any], p: FloatArray, intervals: list[Interval]
) -> Iterator[_Candidate]:
    if any(interval.integers or interval.finite_ends for interval in intervals):
        return
    x, count = np.array([np.asarray(column) for column in columns]), len(columns)
    center, (first, second) = x @ p, np.triu_indices(count)
    t = x - center[:, None]

    def format_name(*coefficients: float) -> str:
        upper_triangle = np.zeros((count, count))
        upper_triangle[first, second] = coefficients[count:]
        covariance = np.linalg.inv(-upper_triangle - upper_triangle.T)
        std = np.sqrt(covariance.diagonal())
        mean = np.round((center + covariance @ coefficients[:count]) / std, _DECIMAL_COUNT) * std
        correlations = (covariance / np.outer(std, std))[np.triu_indices(count, 1)]
        parameters = {"mean": mean, "sd": std, "corr": correlations.round(_DECIMAL_COUNT)}
        texts = [
            f"{name}=[{', '.join(f'{value:z.6g}' for value in values)}]"
            for name, values in parameters.items()
        ]
        return f"Normal({', '.join(texts)})"

    yield _Candidate([*t, *(t[first] * t[second])], format_name)


def _format(name: str, *positional: float, **keywords: float) -> str | None:
    if not np.isfinite([*positional, *keywords.values()]).all():
        return None
    texts = [f"{value:z.6g}" for value in positional]
    texts += [f"{key}={value:z.6g}" for key, value in keywords.items()]
    return f"{name}({', '.join(texts)})"


def _format_located(name: str, location: float, scale: float) -> str | None:
    """Give the location to the same decimal as the scale's sixth digit."""
    if not 0 < scale < math.inf:
        return None
    return f"{name}({round(location, 5 - math.floor(math.log10(scale))):z.15g}, {scale:.6g})"


def _format_normal(
    name: str, origin: float, linear: float, quadratic: float, squared_range: float
) -> str | None:
    if not quadratic * squared_range < -_MIN_CURVATURE:
        return None
    return _format_located(name, origin - linear / (2 * quadratic), math.sqrt(-1 / (2 * quadratic)))


def _format_log_normal(linear: float, quadratic: float) -> str | None:
    return _format_normal("LogNormal", 0.0, linear + 1, quadratic, _LOG_RANGE_SQUARED)


def _format_exponential(slope: float) -> str | None:
    return _format("Exponential", scale=-1 / slope) if slope < 0 else None


def _format_inverse_gamma(log_coefficient: float, reciprocal_coefficient: float) -> str | None:
    return _format("InverseGamma", -log_coefficient - 1, scale=-reciprocal_coefficient)


def _format_poisson(log_rate: float, factorial_exponent: float) -> str | None:
    if abs(factorial_exponent + 1) < _COEFFICIENT_TOLERANCE:
        return _format("Poisson", math.exp(log_rate))
    return None


def _format_von_mises(cosine: float, sine: float) -> str | None:
    direction = round(math.atan2(sine, cosine), _DECIMAL_COUNT + 1)
    return _format("VonMises", direction, kappa=math.hypot(cosine, sine))
