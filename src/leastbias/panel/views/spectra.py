"""Spectra in the reconstruction view. One regularization path serves every slider position."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from leastbias.panel.request import (
    JsonObject,
    RequestContext,
    cache_with_notes,
    drop_unset,
    parse_number_field,
)
from leastbias.panel.snippets import Snippets, create_snippets, format_call, format_flags
from leastbias.panel.state import ReconstructionState
from leastbias.panel.uploads import FileHandle, get_stem
from leastbias.reconstruction import Spectrum, spectrum
from leastbias.reconstruction.column_files import Measurements, read_measurements
from leastbias.reconstruction.default_model import Level

_MAX_RESIDUAL_MARKERS = 2000  # more would slow the browser's redraw

_read_cached_measurements = cache_with_notes(read_measurements)


def read_input(state: ReconstructionState, context: RequestContext) -> Measurements:
    path = context.uploads.get_path(state["file"])
    return _read_cached_measurements(path, **_parse_read_options(state))


def compute_result(state: ReconstructionState, context: RequestContext) -> Spectrum:
    automatic = _get_automatic_result(state, context)
    alpha = state.get("alpha", "auto")
    return automatic if alpha == "auto" else automatic.at(alpha)


def describe_result(
    result: Spectrum, level: Level, state: ReconstructionState, context: RequestContext
) -> JsonObject:
    automatic = _get_automatic_result(state, context)
    axes, sweep, residuals = result.axes, automatic.sweep, result.residuals
    band = None
    if level is result.levels[-1]:
        band = {"lower": level.estimate - result.band, "upper": level.estimate + result.band}
    stride = len(residuals) // _MAX_RESIDUAL_MARKERS + 1
    # Complex data have two residuals for each point.
    residual_points = np.resize(axes.points, len(residuals))
    description = read_input(state, context).description
    return {
        "alpha": result.alpha,
        "alphaByRule": automatic.choices,
        "alphaRange": [sweep.alpha[0], sweep.alpha[-1]],
        "dataCount": len(residuals),
        "inputDescription": context.uploads.strip_directories(description),
        "spectrum": {
            "axisLabels": {
                "variable": axes.grid_label,
                "density": axes.density_label,
                "point": axes.point_label,
            },
            "isLogarithmic": axes.is_logarithmic,
            "grid": result.grid,
            "estimate": level.estimate,
            "defaultModel": level.background,
            "band": band,
            "automaticPeak": automatic.estimate.max(),
            "residuals": {"x": residual_points[::stride], "y": residuals[::stride]},
            "regularizationPath": {"x": sweep.alpha, "y": sweep.chi_squared},
            "firstLevelChiSquared": result.levels[0].chi_squared,
        },
        "snippets": _create_snippets(state),
    }


def plot_result(state: ReconstructionState, context: RequestContext, path: Path) -> None:
    compute_result(state, context).plot(path)


def export_estimate(state: ReconstructionState, context: RequestContext) -> FileHandle:
    result = compute_result(state, context)
    columns = np.column_stack([result.grid, result.estimate, result.band])

    def write_csv(path: Path) -> None:
        np.savetxt(path, columns, "%.12g", ",", header="grid,estimate,band", comments="")

    return context.uploads.add_output(f"{get_stem(state['file'])}-spectrum.csv", write_csv)


def _parse_kernel_options(state: ReconstructionState) -> dict[str, Any]:
    beta = None if state["kind"] == "laplace" else parse_number_field(state.get("beta"), "β")
    return drop_unset(kernel=state["kind"], beta=beta)


def _parse_read_options(state: ReconstructionState) -> dict[str, Any]:
    columns = state.get("columns", "").strip()
    noise = parse_number_field(state.get("noise"), "The noise")
    return _parse_kernel_options(state) | drop_unset(columns=columns, noise=noise)


def _get_automatic_result(state: ReconstructionState, context: RequestContext) -> Spectrum:
    path = context.uploads.get_path(state["file"])
    return _compute_automatic_result(path, context, **_parse_read_options(state))


@lru_cache(1)
def _compute_automatic_result(path: Path, context: RequestContext, **read_options: Any) -> Spectrum:
    data = _read_cached_measurements(path, **read_options)
    result = spectrum(
        data.points,
        data.values,
        kernel=read_options["kernel"],
        beta=read_options.get("beta"),
        noise=data.noise,
        progress=context.progress,
    )
    assert isinstance(result, Spectrum)  # a file holds one set of values
    return result


def _create_snippets(state: ReconstructionState) -> Snippets:
    name = state["file"]["name"]
    read_options, fit_options = _parse_read_options(state), _parse_kernel_options(state)
    if state.get("alpha", "auto") != "auto":
        fit_options["alpha"] = state["alpha"]
    read_call = format_call("lb.read_measurements", repr(name), **read_options)
    fit_call = format_call(
        "lb.spectrum", "data.points", "data.values", "noise=data.noise", **fit_options
    )
    return create_snippets(
        ["spectrum", name, *format_flags(read_options | fit_options)],
        [f"data = {read_call}", f"result = {fit_call}", "print(result)"],
    )
