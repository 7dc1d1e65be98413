"""Figures of grammars: weights, predictions, learning curves and model selection."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leastbias.plots.figure import (
    ACCENT_COLOR,
    DATA_COLOR,
    MUTED_COLOR,
    RESULT_COLOR,
    create_figure,
)
from leastbias.types import FloatArray, IndexArray, PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_SERIES = 100
_MAX_LABELLED_LINES = 10  # the length of Matplotlib's colour cycle
_MAX_DRAWN_RUNS = 20
# Points in the same cell of a grid this fine would cover each other.
_SCATTER_GRID_SIZE = 500
_MIN_MARKER_AREA, _MARKER_AREA_RANGE = 10, 70
# An infinite bound is drawn beyond the finite ones by this fraction of their range.
_ARROW_MARGIN = 0.08


class Agreement(NamedTuple):
    """The predicted and observed proportion of each form, and the count of its tableau."""

    predicted: FloatArray
    observed: FloatArray
    totals: FloatArray


def draw_fit(
    path: PathLike | None,
    names: Sequence[str],
    weights: FloatArray,
    bounds: FloatArray,
    agreement: Agreement,
) -> "Figure":
    """Draw the largest weights with their intervals, and observed against predicted values."""
    order = np.argsort(-np.abs(weights), kind="stable")[:_MAX_SERIES]
    weights, bounds, positions = weights[order], bounds[order], np.arange(len(order))
    finite_values = np.concatenate([[0.0], weights, bounds[np.isfinite(bounds)]])
    margin = _ARROW_MARGIN * (np.ptp(finite_values) or 1.0)
    clipped_bounds = np.clip(bounds, finite_values.min() - margin, finite_values.max() + margin)
    with create_figure(path, (10, max(4.4, 1 + 0.2 * len(order)))) as figure:
        weight_axes, agreement_axes = figure.subplots(1, 2)
        weight_axes.axvline(0, color=MUTED_COLOR, linewidth=0.6)
        weight_axes.hlines(positions, *clipped_bounds.T, color=RESULT_COLOR, linewidth=1.2)
        weight_axes.plot(weights, positions, "o", color=RESULT_COLOR, markersize=5)
        for side, marker in enumerate("<>"):
            is_infinite = np.isinf(bounds[:, side])
            x, y = clipped_bounds[is_infinite, side], positions[is_infinite]
            weight_axes.plot(x, y, marker, color=RESULT_COLOR, markersize=5)
        weight_axes.set_yticks(positions, [names[index] for index in order])
        weight_axes.set_ylim(len(order) - 0.4, -0.6)
        label = "weight and interval"
        weight_axes.set_xlabel(f"{label} (arrow: no limit)" if np.isinf(bounds).any() else label)
        _scatter_agreement(agreement_axes, agreement)
    return figure


def draw_agreement(path: PathLike | None, agreement: Agreement) -> "Figure":
    with create_figure(path, (4.8, 4.6)) as figure:
        _scatter_agreement(figure.subplots(), agreement)
    return figure


def draw_probabilities(
    path: PathLike | None, labels: Sequence[str], probabilities: FloatArray
) -> "Figure":
    with create_figure(path, (6.4, 1.2 + 0.22 * len(labels))) as figure:
        axes = figure.subplots()
        axes.barh(range(len(labels)), probabilities, color=RESULT_COLOR, tick_label=labels)
        axes.set(xlabel="predicted probability", xlim=(0, 1), ylim=(len(labels) - 0.4, -0.6))
    return figure


def draw_weight_sweep(
    path: PathLike | None,
    *,
    title: str,
    constraint: str,
    weight: float,
    values: FloatArray,
    candidates: Sequence[str],
    probabilities: FloatArray,
    entropies: FloatArray,
) -> "Figure":
    """Draw a tableau's probabilities and entropy against the `values` of one weight."""
    with create_figure(path, (7, 5.4)) as figure:
        upper_axes, lower_axes = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
        priorities = probabilities.max(axis=0)
        _plot_labelled_lines(upper_axes, values, probabilities, candidates, priorities)
        upper_axes.set(title=title, ylabel="probability", ylim=(-0.02, 1.02))
        lower_axes.plot(values, entropies, color=RESULT_COLOR)
        lower_axes.set_xlabel(f"weight of {constraint} (dotted: current value)")
        lower_axes.set_ylabel("entropy (bits)")
        lower_axes.set_ylim(bottom=0)
        for axes in (upper_axes, lower_axes):
            axes.axvline(weight, color=MUTED_COLOR, linestyle=":")
    return figure


def draw_learning(
    path: PathLike | None,
    names: Sequence[str],
    tokens: IndexArray,
    curves: FloatArray,
    log_likelihoods: FloatArray,
) -> "Figure":
    with create_figure(path, (7.5, 5.6)) as figure:
        upper_axes, lower_axes = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
        means = curves.mean(axis=0)
        _plot_labelled_lines(upper_axes, tokens, means, names, np.abs(means[-1]))
        run_count = len(curves)
        upper_axes.set_ylabel("weight" if run_count == 1 else f"weight, mean of {run_count} runs")
        runs = log_likelihoods[:_MAX_DRAWN_RUNS]
        lower_axes.plot(tokens, runs.T, color=RESULT_COLOR, linewidth=1, alpha=len(runs) ** -0.5)
        lower_axes.set(xlabel="tokens", ylabel="log likelihood")
    return figure


def draw_validation(
    path: PathLike | None, sigmas: Sequence[float], held_out: FloatArray, training: FloatArray
) -> "Figure":
    with create_figure(path) as figure:
        axes, positions = figure.subplots(), np.arange(len(sigmas))
        axes.plot(positions, training, "o--", color=MUTED_COLOR, label="training")
        axes.plot(positions, held_out, "o-", color=RESULT_COLOR, label="held out")
        best = held_out.argmax()
        axes.plot(best, held_out[best], "*", color=DATA_COLOR, markersize=14, label="best")
        axes.set_xticks(positions, [f"{sigma:g}" for sigma in sigmas])
        axes.set(xlabel="sigma", ylabel="log likelihood")
        axes.legend()
    return figure


def draw_criteria(
    path: PathLike | None, models: Sequence[str], criteria: Sequence[str], values: FloatArray
) -> "Figure":
    """Draw three information criteria, the columns of `values`, for each model."""
    bar_height = 0.25
    with create_figure(path, (7, 1.6 + 0.55 * len(models))) as figure:
        axes, positions = figure.subplots(), np.arange(len(models))
        for index, color in enumerate((RESULT_COLOR, ACCENT_COLOR, DATA_COLOR)):
            column = values[:, index]
            if not np.isfinite(column).any():
                continue
            differences = np.where(np.isfinite(column), column - column.min(), np.nan)
            y = positions + (index - 1) * bar_height
            bars = axes.barh(y, differences, bar_height, color=color, label=criteria[index])
            axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
        axes.set_yticks(positions, models)
        axes.invert_yaxis()
        axes.set_xlabel("difference from the best model")
        figure.legend(loc="outside upper right", ncols=len(criteria))
    return figure


def _scatter_agreement(axes: "Axes", agreement: Agreement) -> None:
    """Merge overlapping points into one, whose area shows their total count."""
    predicted, observed, totals = agreement
    x_cells, y_cells = (np.round(values * _SCATTER_GRID_SIZE) for values in (predicted, observed))
    _, first_indices, labels = np.unique(
        x_cells * (_SCATTER_GRID_SIZE + 1) + y_cells, return_index=True, return_inverse=True
    )
    cell_totals = np.bincount(labels, totals)
    areas = _MIN_MARKER_AREA + _MARKER_AREA_RANGE * cell_totals / cell_totals.max()
    axes.plot([0, 1], [0, 1], color=MUTED_COLOR, linewidth=0.8)
    x, y = predicted[first_indices], observed[first_indices]
    axes.scatter(x, y, areas, color=DATA_COLOR, alpha=0.6, linewidths=0)
    axes.set(
        xlabel="predicted probability", ylabel="observed proportion", aspect="equal", anchor="N"
    )


def _plot_labelled_lines(
    axes: "Axes",
    x: FloatArray | IndexArray,
    lines: FloatArray,
    names: Sequence[str],
    priorities: FloatArray,
) -> None:
    """Colour and label the columns of `lines` with the highest priorities, and grey the others."""
    order = np.argsort(-priorities, kind="stable")
    labelled, unlabelled = order[:_MAX_LABELLED_LINES], order[_MAX_LABELLED_LINES:_MAX_SERIES]
    handles = axes.plot(x, lines[:, labelled], linewidth=1.4)
    if len(unlabelled):
        axes.plot(x, lines[:, unlabelled], color=MUTED_COLOR, linewidth=0.5, zorder=1)
    labels = [names[index] for index in labelled]
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
