"""Figures of a reconstruction: the estimate, its residuals, and χ² and the evidence against α."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leastbias.plots.figure import (
    ACCENT_COLOR,
    DATA_COLOR,
    MUTED_COLOR,
    RESULT_COLOR,
    create_figure,
)
from leastbias.types import FloatArray, PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

# A `leastbias.reconstruction.Reconstruction`, which this layer cannot import.
Result = Any

# The log evidence falls by millions at large α, and only the range below its maximum matters. The
# curve continues beyond that range, so that it reaches the edge of the axes.
_EVIDENCE_RANGE, _EVIDENCE_CURVE_RANGE = 60, 600
_MAX_LEGEND_ENTRIES = 10  # the length of the color cycle
_MAX_LARGE_MARKERS = 600  # more would overlap


class PlotAxes(NamedTuple):
    """The coordinates of the cells and of the data, with their labels."""

    grid: FloatArray
    grid_label: str
    density_label: str
    points: FloatArray
    point_label: str
    is_logarithmic: bool = False


def plot_reconstruction(result: Result, axes: PlotAxes, path: PathLike | None = None) -> "Figure":
    with create_figure(path, (10.0, 7.0)) as figure:
        layout: Any = [["estimate"] * 3, ["residuals", "misfit", "evidence"]]
        subplots = figure.subplot_mosaic(layout, height_ratios=[3, 2])
        _draw_levels(subplots["estimate"], result, axes)
        _draw_residuals(subplots["residuals"], result.residuals, axes)
        _draw_path(subplots["misfit"], subplots["evidence"], result)
    return figure


def plot_spectra(
    results: Sequence[Result], labels: Sequence[str], axes: PlotAxes, path: PathLike | None = None
) -> "Figure":
    with create_figure(path, (8.0, 4.8)) as figure:
        subplot = figure.subplots()
        lines = [_draw_estimate(subplot, result, axes, None) for result in results]
        if len(lines) <= _MAX_LEGEND_ENTRIES:
            subplot.legend(lines, labels)
    return figure


def _draw_estimate(subplot: "Axes", result: Result, axes: PlotAxes, color: str | None) -> "Line2D":
    estimate, band = result.estimate, result.band
    (line,) = subplot.plot(axes.grid, estimate, color=color, zorder=3)
    lower = estimate - band
    if estimate.min() >= 0:
        lower = np.maximum(lower, 0.0)
    subplot.fill_between(
        axes.grid, lower, estimate + band, color=line.get_color(), alpha=0.25, lw=0
    )
    subplot.set(
        xlabel=axes.grid_label,
        ylabel=axes.density_label,
        xscale="log" if axes.is_logarithmic else "linear",
        xlim=axes.grid[[0, -1]],
    )
    return line


def _draw_levels(subplot: "Axes", result: Result, axes: PlotAxes) -> None:
    line = _draw_estimate(subplot, result, axes, RESULT_COLOR)
    line.set_label("estimate, with the 1σ band of its local mean")
    first_level = result.levels[0]
    if len(result.levels) > 1:
        subplot.plot(
            axes.grid, first_level.estimate, color=MUTED_COLOR, lw=0.9, label="before smoothing"
        )
    subplot.plot(
        axes.grid, first_level.background, color=MUTED_COLOR, lw=0.9, ls=":", label="prior"
    )
    subplot.legend()


def _draw_residuals(subplot: "Axes", residuals: FloatArray, axes: PlotAxes) -> None:
    parts = residuals.reshape(-1, len(axes.points))
    marker_size = 3.0 if len(axes.points) < _MAX_LARGE_MARKERS else 1.2
    subplot.axhspan(-1, 1, color=MUTED_COLOR, alpha=0.15, lw=0)
    for part, color, label in zip(
        parts, (DATA_COLOR, ACCENT_COLOR), ("real", "imaginary"), strict=False
    ):
        subplot.plot(axes.points, part, ".", ms=marker_size, color=color, label=label)
    if len(parts) > 1:
        subplot.legend(ncols=2, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 0.98))
    if axes.is_logarithmic and axes.points.min() > 0:
        subplot.set_xscale("log")
    subplot.set(xlabel=axes.point_label, ylabel="residual / noise")


def _draw_path(misfit_subplot: "Axes", evidence_subplot: "Axes", result: Result) -> None:
    path = result.sweep
    misfit_subplot.loglog(path.alpha, path.chi_squared, color=MUTED_COLOR)
    misfit_subplot.axhline(len(result.residuals), color=MUTED_COLOR, lw=0.8, ls=":")
    misfit_subplot.set(xlabel="α", ylabel="χ² (dotted: N)")
    is_in_range = path.log_evidence > -_EVIDENCE_CURVE_RANGE
    evidence_subplot.semilogx(
        path.alpha[is_in_range], path.log_evidence[is_in_range], color=MUTED_COLOR
    )
    evidence_subplot.set(xlabel="α", ylabel="ln evidence", ylim=(-_EVIDENCE_RANGE, 3))
    for subplot in misfit_subplot, evidence_subplot:
        subplot.locator_params(axis="x", numticks=4)

    def interpolate_path(alpha: float, values: FloatArray) -> float:
        return float(np.interp(np.log(alpha), np.log(path.alpha[::-1]), values[::-1]))

    alphas = {result.rule: result.alpha} | result.choices
    for (rule, alpha), marker in zip(alphas.items(), "os^vDP", strict=False):
        style: dict[str, Any] = {"color": DATA_COLOR, "mfc": "none"}
        if rule == result.rule:
            style = {"color": RESULT_COLOR}
        chi_squared = np.exp(interpolate_path(alpha, np.log(path.chi_squared)))
        misfit_subplot.plot(alpha, chi_squared, marker, label=rule, **style)
        log_evidence = interpolate_path(alpha, path.log_evidence)
        if log_evidence > -_EVIDENCE_RANGE:
            evidence_subplot.plot(alpha, log_evidence, marker, **style)
    misfit_subplot.legend(fontsize="small", loc="upper left")
