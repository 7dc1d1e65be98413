"""The grid of a spectrum, and the cells that its points stand for."""

from typing import Any, NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.reconstruction.arguments import as_finite_array
from leastbias.reconstruction.kernels import Kernel, find_distinct_points
from leastbias.types import FloatArray
from leastbias.validation import check_elements

MIN_GRID_SIZE, MAX_GRID_SIZE = 3, 100_000
PILOT_GRID_SIZE = 240
# Exact data can locate weight this many times beyond the highest frequency that they sample, and
# this many times beyond the last time of a decay.
_FREQUENCY_EXTENT, _DECAY_EXTENT = 20, 3
# In half-widths of the spectrum. Higher frequencies sample only its 1/ω tail, and a range that
# followed them would keep the prior's weight wherever their noise conceals it.
_MAX_INFORMATIVE_FREQUENCY = 4
# Bounds on βω at the end of the range: beyond the Fermi edge, and within what a grid can span.
_MIN_EXTENT, _MAX_EXTENT = 60, 1e7
_LINEAR_EXTENT = 30  # βω below which a grid is uniform; above it, steps grow in proportion to ω

Range = tuple[float, float]  # in ω, or for a decay in ln T


class Axis(NamedTuple):
    """The centers and the edges of the cells."""

    positions: FloatArray
    edges: FloatArray

    @property
    def widths(self) -> FloatArray:
        return np.diff(self.edges)


def validate_grid(kernel: Kernel, grid: Any) -> FloatArray:
    grid = as_finite_array("grid", grid).copy()
    if grid.ndim != 1 or not MIN_GRID_SIZE <= len(grid) <= MAX_GRID_SIZE or np.iscomplexobj(grid):
        raise InputError(
            f"`grid` has shape {grid.shape}, but must be a vector of {MIN_GRID_SIZE} to "
            f"{MAX_GRID_SIZE:,} real numbers.",
            parameter="grid",
        )
    check_elements("grid", grid, np.diff(grid, prepend=-np.inf) <= 0, "the grid must increase")
    if kernel.is_decay:
        check_elements("grid", grid, grid <= 0, "decay times must be positive")
    if kernel.is_bosonic:
        check_elements("grid", grid, grid < 0, "a bosonic spectrum is even, and is given for ω ≥ 0")
    return grid


def create_uniform_grid(kernel: Kernel, low: float, high: float, size: float = 401) -> FloatArray:
    """Return a grid with equal steps in ω or ln T."""
    if not MIN_GRID_SIZE <= size <= MAX_GRID_SIZE or size % 1:
        message = f"`grid` must have {MIN_GRID_SIZE} to {MAX_GRID_SIZE:,} points; got {size:g}."
        raise InputError(message, parameter="grid")
    if not kernel.is_decay:
        return np.linspace(low, high, int(size))
    if low <= 0:
        message = f"`grid` starts at {low:g}, but decay times must be positive."
        raise InputError(message, parameter="grid")
    return np.geomspace(low, high, int(size))


def create_graded_grid(kernel: Kernel, limits: Range, beta: float, size: int) -> FloatArray:
    """Return a grid uniform in ln T, or one that is finest near ω = 0, as the resolution is."""
    if kernel.is_decay:
        return np.exp(np.linspace(*limits, size))
    scale = _LINEAR_EXTENT / beta
    low, high = np.arcsinh(np.array(limits) / scale)
    return scale * np.sinh(np.linspace(low, high, size))


def create_axis(kernel: Kernel, grid: FloatArray) -> Axis:
    """Return cells that reach halfway to each neighbor, and as far outwards at the ends."""
    positions = np.log(grid) if kernel.is_decay else grid
    padded = np.pad(positions, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return Axis(positions, np.maximum(edges, 0.0) if kernel.is_bosonic else edges)


def compute_resolvable_range(
    kernel: Kernel, points: FloatArray, beta: float, half_width: float = np.inf
) -> Range:
    """Return the range beyond which the points cannot distinguish positions.

    `half_width` is that of a range on which a spectrum is known to fit the data.
    """
    magnitudes = find_distinct_points(np.abs(points))
    if kernel.is_decay:
        shortest_time = max(magnitudes[0], magnitudes[1] - magnitudes[0])
        return np.log(shortest_time), np.log(_DECAY_EXTENT * magnitudes[-1])
    max_frequency = 1 / np.diff(magnitudes).min() if kernel.is_imaginary_time else magnitudes[-1]
    max_frequency = min(max_frequency, _MAX_INFORMATIVE_FREQUENCY * half_width)
    extent = np.clip(_FREQUENCY_EXTENT * max_frequency, _MIN_EXTENT / beta, _MAX_EXTENT / beta)
    return 0.0 if kernel.is_bosonic else -extent, extent


def create_pilot_prior(kernel: Kernel, grid: FloatArray) -> FloatArray:
    """Return equal weights, which fall off above half the highest frequency of the data.

    There the data are too weak to remove prior weight that the spectrum lacks.
    """
    if kernel.is_decay:
        return np.ones(len(grid))
    return 1 / (1 + np.abs(2 * _FREQUENCY_EXTENT * grid / grid[-1]) ** 4)
