"""The curves and surfaces in a figure of models: each marginal, and the joint of two variables."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leastbias.distribution.continuous.model import ContinuousModel
from leastbias.distribution.densities import UNIFORM_PRIOR
from leastbias.distribution.domains import create_domain
from leastbias.distribution.frozen import FrozenDistribution
from leastbias.distribution.model import Model
from leastbias.distribution.support import Interval
from leastbias.facts import WeightedSample
from leastbias.facts.expressions import TRUE, make_column
from leastbias.plots.distribution import Curve, Surface, plot_distributions
from leastbias.types import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More panels than this are too small to read.
_MAX_VARIABLE_COUNT = 6
# A marginal costs an integral at each point, and a surface the square of its count.
_CURVE_POINT_COUNT, _MARGINAL_POINT_COUNT, _SURFACE_POINT_COUNT = 400, 120, 150
# The axis spans the outer quantiles, but so that a heavy tail does not squeeze the rest into a
# corner, it goes at most this many times their distance beyond the inner ones.
_AXIS_LEVELS, _MAX_TAIL_RATIO = (5e-4, 0.1, 0.9, 1 - 5e-4), 3
# The axis is padded by this fraction, or to an end of the interval that is within so many paddings.
_PADDING, _MAX_END_DISTANCE = 0.1, 3


def plot_models(
    series: Mapping[str, tuple[Model, WeightedSample | None]],
    path: PathLike | None,
    *,
    family: str | None = None,
) -> "Figure":
    """Draw models on one support together, each with its observations and under its label.

    A single model on a finite support is compared with its prior. `family` is for its title.
    """
    first, data = next(iter(series.values()))
    support, surface, title = first.support, None, ""
    if len(series) == 1 and first.prior is not UNIFORM_PRIOR and support.is_finite:
        series = {**series, "prior": (create_domain(support, first.prior).solve(()), None)}
    elif len(series) == 1:
        series, bits = {"": (first, data)}, first.entropy / math.log(2)
        title = f"{family}: entropy {bits:.3f} bits" if family else f"Entropy {bits:.3f} bits"
        if len(support.axes) == 2:
            surface = _compute_surface(first, data)
    curves = {
        name: [
            compute_curve(model, name, sample, label) for label, (model, sample) in series.items()
        ]
        for name in list(support.axes)[:_MAX_VARIABLE_COUNT]
    }
    return plot_distributions(curves, surface, title, path)


def compute_curve(
    model: Model, name: str, data: WeightedSample | None = None, label: str = ""
) -> Curve:
    """Return the marginal distribution of one variable, at points that show its shape."""
    support, nodes = model.support, model.nodes
    observations = None if data is None else np.asarray(data.columns[name])
    if name in support.finite_axes:
        x, first_rows, codes = np.unique(
            nodes.columns[name], return_index=True, return_inverse=True
        )
        order = np.arange(len(x)) if support.is_numeric(name) else first_rows.argsort()
        y = np.bincount(codes, nodes.probabilities).astype(float)
        return Curve(label, x[order], y[order], False, observations)
    assert isinstance(model, ContinuousModel)
    if support.is_univariate:
        x = _choose_points(model, name, data, _CURVE_POINT_COUNT)
        y = np.asarray(FrozenDistribution(model).pdf(x))
    else:
        x = _choose_points(model, name, data, _MARGINAL_POINT_COUNT)
        y = model.compute_marginal(name, x)
    return Curve(label, x, y, support.is_continuous(name), observations)


def _compute_surface(model: Model, data: WeightedSample | None) -> Surface:
    names = list(model.support.axes)
    x, y = (_choose_points(model, name, data, _SURFACE_POINT_COUNT) for name in names)
    return Surface(names, x, y, np.asarray(FrozenDistribution(model).pdf(x[None, :], y[:, None])))


def _choose_points(
    model: Model, name: str, data: WeightedSample | None, count: int
) -> NDArray[Any]:
    axis = model.support.axes[name]
    if not isinstance(axis, Interval):
        return np.unique(axis) if model.support.is_numeric(name) else axis
    sample = WeightedSample(
        {name: np.asarray(model.nodes.columns[name])}, model.nodes.probabilities
    )
    low, inner_low, inner_high, high = (
        sample.compute_quantile(make_column(name), level, TRUE) for level in _AXIS_LEVELS
    )
    max_tail = _MAX_TAIL_RATIO * (inner_high - inner_low)
    low, high = max(low, inner_low - max_tail), min(high, inner_high + max_tail)
    if data is not None:
        low, high = min(low, data.columns[name].min()), max(high, data.columns[name].max())
    padding = _PADDING * (high - low) + (1 if axis.integers else 0)
    low = axis.lower if low - axis.lower < _MAX_END_DISTANCE * padding else low - padding
    high = axis.upper if axis.upper - high < _MAX_END_DISTANCE * padding else high + padding
    if axis.integers:
        return np.unique(np.linspace(low, high, count).round())
    # Midpoints avoid a pole at an end.
    return np.linspace(low, high, 2 * count + 1)[1::2]
