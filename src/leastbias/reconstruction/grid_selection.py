"""The default grid: a pilot fit over the resolvable range finds where the weight lies."""

from collections.abc import Iterator

import numpy as np

from leastbias.reconstruction.grids import (
    PILOT_GRID_SIZE,
    Axis,
    Range,
    compute_resolvable_range,
    create_graded_grid,
)
from leastbias.reconstruction.pipeline import Pipeline
from leastbias.reconstruction.residual_checks import has_residual_pattern
from leastbias.reconstruction.spectral_data import Prior, SpectralData
from leastbias.types import FloatArray

_FREQUENCY_GRID_SIZE, _DECAY_GRID_SIZE = 400, 200
# The ranges tried leave out these fractions of the weight on each side, and then add this fraction
# of their width. Exact data are sensitive even to a faint tail.
_TAIL_FRACTIONS, _MARGIN = (1e-3, 1e-5, 1e-8), 0.3
# Far from the weight, the data cannot remove all of the prior. So the first range tried ends within
# this many widths of a central range, which leaves out this fraction on each side.
_CENTRAL_EXTENSION, _CENTRAL_TAIL_FRACTION = 0.5, 0.02
# Factors by which the range of decay times is extended downwards and upwards, in the order tried.
# A decay may be mostly over by its first point, or hardly begun by its last.
_DECAY_EXTENSIONS = (1, 1), (2, 1), (1, 10), (4, 1), (4, 10)
_CHI_SQUARED_MARGIN = 4.0  # a narrower grid may raise χ² by G plus this, as chance could


def select_grid(data: SpectralData, prior: Prior) -> tuple[FloatArray, list[Pipeline]]:
    """Return the narrowest grid that fits every data set as well as its pilot, with pipelines."""
    kernel = data.kernel
    (min_position, max_position), pilots = _fit_pilots(data)
    estimates = [pilot.solve("auto").levels[-1].estimate for pilot in pilots]
    size = _DECAY_GRID_SIZE if kernel.is_decay else _FREQUENCY_GRID_SIZE
    for low, high in _iter_candidate_ranges(pilots[0].axis, estimates):
        limits = 0.0 if kernel.is_bosonic else max(low, min_position), min(high, max_position)
        grid = create_graded_grid(kernel, limits, data.beta, size)
        pipelines = data.create_pipelines(grid, prior)
        if all(map(_is_fit_as_close, pipelines, pilots)):
            break
    return grid, pipelines


def _fit_pilots(data: SpectralData) -> tuple[Range, list[Pipeline]]:
    """Return the first range that leaves no residual pattern, or else the resolvable range."""
    half_width = max(data_set.half_width for data_set in data.data_sets)
    low, high = compute_resolvable_range(data.kernel, data.points, data.beta, half_width)
    extensions = _DECAY_EXTENSIONS if data.kernel.is_decay else [(1, 1)]
    attempts = []
    for lower_factor, upper_factor in extensions:
        limits = low - np.log(lower_factor), high + np.log(upper_factor)
        grid = create_graded_grid(data.kernel, limits, data.beta, PILOT_GRID_SIZE)
        pilots = data.create_pilot_pipelines(grid)
        if not any(
            has_residual_pattern(pilot.noise) or pilot.is_model_rejected for pilot in pilots
        ):
            return limits, pilots
        attempts.append((limits, pilots))
    return attempts[0]


def _iter_candidate_ranges(axis: Axis, estimates: list[FloatArray]) -> Iterator[Range]:
    """Yield ever wider ranges that hold the weight of all the estimates."""
    central_low, central_high = _find_quantile_range(axis, estimates, _CENTRAL_TAIL_FRACTION)
    extension = _CENTRAL_EXTENSION * (central_high - central_low)
    ranges = [_find_quantile_range(axis, estimates, fraction) for fraction in _TAIL_FRACTIONS]
    low, high = ranges[0]
    clipped_range = max(low, central_low - extension), min(high, central_high + extension)
    if clipped_range != ranges[0]:
        ranges.insert(0, clipped_range)
    for low, high in ranges:
        margin = _MARGIN * (high - low)
        yield low - margin, high + margin
    yield -np.inf, np.inf


def _find_quantile_range(axis: Axis, estimates: list[FloatArray], tail_fraction: float) -> Range:
    quantiles = []
    for weights in estimates:
        cumulative = np.append(0.0, np.abs(weights).cumsum())
        if cumulative[-1] == 0:
            return axis.edges[0], axis.edges[-1]
        probabilities = [tail_fraction, 1 - tail_fraction]
        quantiles.append(np.interp(probabilities, cumulative / cumulative[-1], axis.edges))
    return np.min(quantiles), np.max(quantiles)


def _is_fit_as_close(pipeline: Pipeline, pilot: Pipeline) -> bool:
    pilot_fit, variance = pilot.unscaled_noise.reference_fit, pilot.unscaled_noise.variance
    tolerance = variance.effective * (pilot_fit.effective_dof + _CHI_SQUARED_MARGIN)
    return pipeline.unscaled_noise.reference_fit.chi_squared <= pilot_fit.chi_squared + tolerance
