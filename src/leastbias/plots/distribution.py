"""Figures of distributions: bars or curves for each variable, over the data's histogram."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastbias.plots.figure import DATA_COLOR, MUTED_COLOR, RESULT_COLOR, create_figure
from leastbias.types import FloatArray, PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Beyond these counts, bars, panels and tick labels are too small to read.
_MAX_BAR_COUNT, _MAX_PANEL_COUNT, _MAX_COLUMN_COUNT, _MAX_TICK_COUNT = 80, 24, 6, 12
# Tick labels with more characters in all are rotated.
_MAX_HORIZONTAL_CHARACTERS = 50
# A curve is drawn with about one run of points for each pixel, if a run then has at least three.
_PIXEL_COUNT, _MIN_RUN_LENGTH = 1000, 3
_MIN_BIN_COUNT, _MAX_BIN_COUNT = 8, 60


class Curve(NamedTuple):
    label: str
    x: NDArray[Any]  # numbers or labels
    y: FloatArray
    is_density: bool
    observations: NDArray[Any] | None = None


class Surface(NamedTuple):
    names: Sequence[str]
    x: NDArray[Any]
    y: NDArray[Any]
    values: FloatArray  # (y, x)


def plot_distributions(
    curves: Mapping[str, Sequence[Curve]],
    surface: Surface | None,
    title: str,
    path: PathLike | None,
) -> "Figure":
    """Give each variable a panel. Curves with their own data get one each, on shared axes."""
    panels: list[tuple[str, str, Sequence[Curve]]] = []
    for name, group in curves.items():
        if len(group) > 1 and all(curve.observations is not None for curve in group):
            panels += [(name, curve.label, [curve._replace(label="")]) for curve in group]
        else:
            panels.append((name, "", group))
    if len(panels) > _MAX_PANEL_COUNT:
        title, panels = f"The first {_MAX_PANEL_COUNT} of {len(panels)}", panels[:_MAX_PANEL_COUNT]
    count = len(panels) if surface is None else len(panels) + 1
    column_count = (
        count if count <= 3 else min(math.ceil(math.sqrt(1.5 * count)), _MAX_COLUMN_COUNT)
    )
    row_count = math.ceil(count / column_count)
    size = (6.4, 4.0) if count == 1 else (3.3 * column_count, 2.6 * row_count + 0.5)
    with create_figure(path, size) as figure:
        first_axes: dict[str, Axes] = {}
        for index, (name, heading, group) in enumerate(panels):
            axes = figure.add_subplot(
                row_count, column_count, index + 1, sharex=first_axes.get(name)
            )
            first_axes.setdefault(name, axes)
            _draw_curves(axes, group, show_legend=index == 0)
            axes.set(xlabel=name, title=heading)
        if surface is not None:
            _draw_surface(figure.add_subplot(row_count, column_count, count), surface)
        figure.suptitle(title)
    return figure


def _reduce_points(curve: Curve) -> Curve:
    """Keep the lowest and the highest point of each run that is narrower than a pixel."""
    run_length = len(curve.x) // _PIXEL_COUNT
    if run_length < _MIN_RUN_LENGTH or curve.x.dtype.kind == "U":
        return curve
    starts = np.arange(0, len(curve.y), run_length)
    runs = np.pad(curve.y, (0, -len(curve.y) % run_length), "edge").reshape(-1, run_length)
    indices = np.sort(np.append(starts + runs.argmin(axis=1), starts + runs.argmax(axis=1)))
    return curve._replace(x=curve.x[indices], y=curve.y[indices])


def _is_categorical(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "Ub"


def _get_positions(values: NDArray[Any]) -> NDArray[Any]:
    return np.arange(len(values)) if _is_categorical(values) else values


def _draw_curves(axes: "Axes", curves: Sequence[Curve], *, show_legend: bool) -> None:
    """The first curve is the result, and the others are references."""
    curve, *references = map(_reduce_points, curves)
    has_bars = not curve.is_density and len(curve.x) <= _MAX_BAR_COUNT
    x, label = _get_positions(curve.x), curve.label or None
    if curve.observations is not None:
        label = label or "maximum entropy"
        if has_bars or _is_categorical(curve.x):
            frequencies = [np.mean(curve.observations == value) for value in curve.x]
            axes.plot(x, frequencies, "o", color=DATA_COLOR, label="data", zorder=3)
        else:
            bins = int(
                np.clip(1.5 * len(curve.observations) ** 0.5, _MIN_BIN_COUNT, _MAX_BIN_COUNT)
            )
            axes.hist(
                curve.observations, bins, density=True, color=DATA_COLOR, alpha=0.35, label="data"
            )
    style: dict[str, Any]
    if has_bars:
        spacing = np.diff(x).min() if len(x) > 1 else 1.0
        axes.bar(x, curve.y, 0.8 * spacing, color=RESULT_COLOR, label=label)
        style = {"color": "black", "marker": "_", "markersize": 14, "mew": 2, "linestyle": ""}
    else:
        axes.plot(x, curve.y, color=RESULT_COLOR, label=label)
        if curve.observations is None:
            axes.fill_between(x, curve.y, color=RESULT_COLOR, alpha=0.1, linewidth=0)
        style = {"color": MUTED_COLOR, "linestyle": "--"}
    for reference in references:
        axes.plot(_get_positions(reference.x), reference.y, label=reference.label, **style)
    if has_bars and (_is_categorical(curve.x) or len(x) <= _MAX_TICK_COUNT):
        ticks = [f"{v:g}" if isinstance(v, float) else str(v) for v in curve.x.tolist()]
        is_crowded = sum(map(len, ticks)) > _MAX_HORIZONTAL_CHARACTERS
        axes.set_xticks(x, ticks, rotation=90 if is_crowded else 0)
    axes.set_ylim(bottom=0)
    axes.set_ylabel("density" if curve.is_density else "probability")
    if show_legend and label:
        axes.legend()


def _draw_surface(axes: "Axes", surface: Surface) -> None:
    x, y = _get_positions(surface.x), _get_positions(surface.y)
    axes.pcolormesh(x, y, surface.values, cmap="Blues", vmin=0, rasterized=True)
    for axis, positions, values in ((axes.xaxis, x, surface.x), (axes.yaxis, y, surface.y)):
        if len(values) <= _MAX_TICK_COUNT:
            axis.set_ticks(positions, list(map(str, values.tolist())))
    axes.set(xlabel=surface.names[0], ylabel=surface.names[1])
