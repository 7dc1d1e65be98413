"""The chart data of the distribution view."""

import math
from functools import lru_cache

import numpy as np

from leastbias.distribution import Distribution
from leastbias.distribution.plot_data import compute_curve
from leastbias.panel.request import JsonObject

_MAX_CHARTS = 4  # more do not fit beside the sliders
_MAX_JOINT_OUTCOMES = 12  # more labels of combinations do not fit under one axis
_MAX_POINTS = 1000  # about one for each pixel of a chart's width


def create_charts(result: Distribution, reference: Distribution | None) -> list[JsonObject]:
    """Chart the joint distribution if it has few outcomes, and otherwise each marginal."""
    support = result.model.support
    if len(support.axes) > 1 and support.is_finite and support.size <= _MAX_JOINT_OUTCOMES:
        return [_create_joint_chart(result, reference)]
    names = list(support.axes)[:_MAX_CHARTS]
    return [_create_marginal_chart(result, reference, name) for name in names]


def _create_joint_chart(result: Distribution, reference: Distribution | None) -> JsonObject:
    labels = [", ".join(map(str, outcome)) for outcome in result.outcomes]
    chart: JsonObject = {
        "variable": ", ".join(result.model.support.axes),
        "curve": {"x": labels, "y": result.probabilities},
    }
    if reference is not None:
        chart["referenceCurve"] = {"x": labels, "y": reference.probabilities}
    return chart


def _create_marginal_chart(
    result: Distribution, reference: Distribution | None, name: str
) -> JsonObject:
    support = result.model.support
    chart: JsonObject = {"variable": name, "curve": _compute_curve(result, name)}
    if reference is not None:
        chart["referenceCurve"] = _compute_cached_curve(reference, name)
    if support.is_continuous(name):
        interval = support.interval_axes[name]
        chart |= {"isContinuous": True, "bounds": (interval.lower, interval.upper)}
    return chart


def _compute_curve(result: Distribution, name: str) -> JsonObject:
    """Downsample by the maximum of each run of points, which preserves narrow peaks."""
    marginal = compute_curve(result.model, name)
    run_length = math.ceil(len(marginal.x) / _MAX_POINTS)
    padded = np.pad(marginal.y, (0, -len(marginal.y) % run_length), constant_values=-1)
    runs = padded.reshape(-1, run_length)
    indices = runs.argmax(axis=1) + run_length * np.arange(len(runs))
    x = marginal.x[indices]
    return {"x": x.astype(str) if x.dtype.kind == "b" else x, "y": marginal.y[indices]}


# The reference distribution stays the same object while a slider moves.
_compute_cached_curve = lru_cache(_MAX_CHARTS)(_compute_curve)
