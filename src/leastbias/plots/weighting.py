"""The figure of a weighting: the balance before and after, and the distribution of the weights."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leastbias.plots.figure import DATA_COLOR, MUTED_COLOR, RESULT_COLOR, create_figure
from leastbias.types import FloatArray, PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# More facts, or longer names, would not be legible on a page.
_MAX_FACT_COUNT, _MAX_NAME_LENGTH = 60, 40
# In inches. The balance plot grows with its facts, and the histogram keeps the minimum height.
_WIDTH, _MIN_HEIGHT, _MARGIN_HEIGHT, _FACT_HEIGHT = 10.0, 3.6, 1.3, 0.19
# Matplotlib's layout needs every row of a grid to have some height.
_MIN_SPACER_HEIGHT = 1e-3
_BIN_COUNT = 40
# The axis is logarithmic if the largest weight exceeds this quantile by this factor...
_LOW_QUANTILE, _MAX_LINEAR_RATIO = 0.01, 100
# ...and then starts no lower than this fraction of the mean. A linear axis spans at least this.
_MIN_LOG_FRACTION, _MIN_LINEAR_SPAN = 1e-6, 1e-3


class Imbalance(NamedTuple):
    """A fact's distance from its target before and after weighting, in standard deviations."""

    name: str
    before: float
    after: float


def draw_weighting(
    imbalances: Sequence[Imbalance],
    weights: FloatArray,
    row_count: int,
    effective_size: float,
    path: PathLike | None,
) -> "Figure":
    """`weights` may be a sample of all `row_count` weights."""
    height = max(_MIN_HEIGHT, _MARGIN_HEIGHT + _FACT_HEIGHT * min(len(imbalances), _MAX_FACT_COUNT))
    height_ratios = [_MIN_HEIGHT, height - _MIN_HEIGHT + _MIN_SPACER_HEIGHT]
    with create_figure(path, (_WIDTH, height)) as figure:
        grid = figure.add_gridspec(2, 2, height_ratios=height_ratios, width_ratios=[5, 4])
        _draw_balance(figure.add_subplot(grid[:, 0]), imbalances)
        _draw_histogram(figure.add_subplot(grid[0, 1]), weights, row_count, effective_size)
    return figure


def _draw_balance(axes: "Axes", imbalances: Sequence[Imbalance]) -> None:
    title = "Balance"
    if len(imbalances) > _MAX_FACT_COUNT:
        title += f": the {_MAX_FACT_COUNT} of {len(imbalances):,} that began furthest off"
        imbalances = sorted(imbalances, key=lambda item: -abs(np.nan_to_num(item.before)))
        imbalances = imbalances[:_MAX_FACT_COUNT]
    positions = np.arange(len(imbalances))
    before, after = [item.before for item in imbalances], [item.after for item in imbalances]
    axes.axvline(0, color=MUTED_COLOR, linewidth=0.8)
    axes.hlines(positions, before, after, color=MUTED_COLOR, linewidth=0.6)
    axes.plot(before, positions, "o", color=DATA_COLOR, markerfacecolor="white", label="before")
    axes.plot(after, positions, "o", color=RESULT_COLOR, markersize=4.5, label="after")
    axes.set_yticks(positions, [_truncate_name(item.name) for item in imbalances], fontsize=8.5)
    axes.set_ylim(len(imbalances) - 0.3, -0.7)
    axes.set_xlabel("distance from the target, in standard deviations")
    axes.set_title(title, loc="left", pad=20)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.995), ncols=2, borderpad=0, handletextpad=0)


def _truncate_name(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"


def _draw_histogram(
    axes: "Axes", weights: FloatArray, row_count: int, effective_size: float
) -> None:
    mean, positive, label = weights.mean(), weights[weights > 0], "weight"
    if positive.max() > _MAX_LINEAR_RATIO * np.quantile(positive, _LOW_QUANTILE):
        minimum = max(positive.min(), _MIN_LOG_FRACTION * mean)
        if minimum > positive.min():
            label = "weight (the first bar holds all below it)"
        edges = np.geomspace(minimum, positive.max(), _BIN_COUNT + 1)
        weights = weights.clip(minimum)
        axes.set_xscale("log")
    else:
        half_bin = max(np.ptp(weights), _MIN_LINEAR_SPAN * mean) / (2 * _BIN_COUNT)
        edges = np.linspace(weights.min() - half_bin, weights.max() + half_bin, _BIN_COUNT + 1)
    counts, _ = np.histogram(weights, edges)
    axes.stairs(counts * row_count / len(weights), edges, fill=True, color=RESULT_COLOR)
    axes.axvline(mean, color=DATA_COLOR, linewidth=1, linestyle="--", label="mean")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.995), borderpad=0)
    axes.set(xlabel=label, ylabel="rows")
    axes.set_title(f"Effective size {effective_size:,.0f} of {row_count:,}", loc="left", pad=20)
