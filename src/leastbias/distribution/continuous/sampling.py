"""Rejection sampling of a density on intervals, from an envelope of small boxes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.distribution.continuous.quadrature.grid import Grid
from leastbias.distribution.continuous.quadrature.mesh import Mesh
from leastbias.distribution.densities import compute_density
from leastbias.distribution.extrema import ColumnFunction
from leastbias.distribution.guide_table import BATCH_SIZE, CategoricalSampler
from leastbias.distribution.support import select_rows
from leastbias.errors import NotConverged
from leastbias.facts import Columns
from leastbias.facts.expressions import count_rows
from leastbias.types import FloatArray, IndexArray

# More boxes fit the density more closely, but past these they cost more than a million draws.
_MIN_CELLS_PER_PANEL, _MAX_CELLS_PER_PANEL, _MAX_BOX_COUNT = 4, 256, 500_000
# Corners stay this fraction of a cell off the panels' edges, where there may be a jump or a pole.
_EDGE_MARGIN = 1e-3
# The envelope is this factor above the corners, for one variable and for the coarser boxes of
# several. If a draw exceeds it, sampling restarts with that ratio times the last factor.
_UNIVARIATE_MARGIN, _MULTIVARIATE_MARGIN, _MARGIN_GROWTH = 1.005, 1.1, 1.2
# An envelope with less mass has missed part of the density, and one with more rejects too often.
_MIN_ENVELOPE_MASS, _MAX_ENVELOPE_MASS = 0.95, 1e4
# So many more proposals than expected usually spare a second batch.
_EXTRA_PROPOSAL_COUNT = 20
_MAX_INT64_DRAW = 2**62


class RejectionSampler:
    """The envelope over each box is the largest density at its corners, times a margin.

    For one variable, a proposal under the smallest of them is accepted without an evaluation.
    """

    def __init__(self, grid: Grid, log_density: ColumnFunction) -> None:
        self._support, self._log_density = grid.support, log_density
        meshes = grid.meshes
        panel_count = grid.support.size * math.prod(map(len, meshes.values()))
        cell_count = int((_MAX_BOX_COUNT / panel_count) ** (1 / len(meshes)))
        cell_count = min(max(cell_count, _MIN_CELLS_PER_PANEL), _MAX_CELLS_PER_PANEL)
        u = np.linspace(0, 1, cell_count + 1)
        # The start and the width of each cell, by variable.
        self._cells: dict[str, tuple[FloatArray, FloatArray]] = {}
        volumes = np.ones(grid.support.size)
        for name, mesh in meshes.items():
            edges = _map_in_all_panels(mesh, u)
            widths = np.diff(edges).clip(0.0).ravel()
            self._cells[name] = edges[:, :-1].ravel(), widths
            volumes = np.multiply.outer(volumes, widths)
        margin = _EDGE_MARGIN / cell_count
        maxima, minima = self._compute_box_bounds(grid, u.clip(margin, 1 - margin))
        self._shape, self._maxima = maxima.shape, maxima.ravel()
        self._squeeze_ratios = np.zeros(maxima.size)
        if grid.support.is_univariate:
            np.divide(
                minima.ravel(), self._maxima, out=self._squeeze_ratios, where=self._maxima > 0
            )
        masses = self._maxima * volumes.ravel()
        self._mass = float(masses.sum())
        self._check_mass(1.0)
        self._box_sampler = CategoricalSampler(masses)

    def draw_samples(self, count: int, rng: "np.random.Generator") -> Columns:
        margin = _UNIVARIATE_MARGIN if self._support.is_univariate else _MULTIVARIATE_MARGIN
        batches: list[Columns] = []
        remaining = count
        while remaining > 0 or not batches:
            self._check_mass(margin)
            size = min(int(remaining * margin * self._mass) + _EXTRA_PROPOSAL_COUNT, BATCH_SIZE)
            accepted, max_ratio = self._draw_batch(size, margin, rng)
            batches.append(accepted)
            remaining -= count_rows(accepted)
            if max_ratio > margin:
                margin, batches, remaining = _MARGIN_GROWTH * max_ratio, [], count
        columns = {name: np.concatenate([b[name] for b in batches])[:count] for name in batches[0]}
        for name, interval in self._support.interval_axes.items():
            if interval.integers and np.abs(columns[name]).max(initial=0) < _MAX_INT64_DRAW:
                columns[name] = columns[name].astype(np.int64)
        return columns

    def _check_mass(self, margin: float) -> None:
        if not (self._mass > _MIN_ENVELOPE_MASS and margin * self._mass <= _MAX_ENVELOPE_MASS):
            raise NotConverged("The density is too narrow or too irregular for rejection sampling.")

    def _compute_box_bounds(self, grid: Grid, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the largest and smallest density at each box's corners, which lie at `u`."""
        corners = [_map_in_all_panels(mesh, u) for mesh in grid.meshes.values()]
        grids: tuple[NDArray[Any], ...] = np.meshgrid(
            np.arange(grid.support.size), *(x.ravel() for x in corners), indexing="ij", copy=False
        )
        rows, *coordinates = grids
        columns = self._create_columns(rows.ravel(), [x.ravel() for x in coordinates])
        maxima = minima = compute_density(self._log_density, columns).reshape(rows.shape)
        for axis, x in enumerate(corners, 1):
            left = np.arange(x.size).reshape(x.shape)[:, :-1].ravel()
            maxima = np.maximum(maxima.take(left, axis), maxima.take(left + 1, axis))
            minima = np.minimum(minima.take(left, axis), minima.take(left + 1, axis))
        return maxima, minima

    def _create_columns(self, finite_rows: IndexArray, coordinates: list[FloatArray]) -> Columns:
        columns = select_rows(self._support.columns, finite_rows)
        for name, x in zip(self._cells, coordinates, strict=True):
            columns[name] = x if self._support.is_continuous(name) else np.floor(x + 0.5)
        return columns

    def _draw_batch(
        self, size: int, margin: float, rng: "np.random.Generator"
    ) -> tuple[Columns, float]:
        """Return the accepted proposals, and the largest ratio of density to corner maximum."""
        boxes = self._box_sampler.draw_indices(size, rng)
        if self._support.is_univariate:
            finite_rows, cell_indices = boxes, [boxes]  # there are no finite axes to index
        else:
            finite_rows, *cell_indices = np.unravel_index(boxes, self._shape)
        coordinates = [
            starts.take(indices) + widths.take(indices) * rng.random(size)
            for (starts, widths), indices in zip(self._cells.values(), cell_indices, strict=True)
        ]
        columns, thresholds = (
            self._create_columns(finite_rows, coordinates),
            rng.random(size) * margin,
        )
        is_accepted = thresholds * margin < self._squeeze_ratios.take(boxes)
        undecided = np.flatnonzero(~is_accepted)
        if not len(undecided):
            return columns, 0.0
        densities = compute_density(self._log_density, select_rows(columns, undecided))
        ratios = densities / self._maxima[boxes[undecided]]
        is_accepted[undecided] = thresholds[undecided] < ratios
        return select_rows(columns, is_accepted), float(ratios.max())


def _map_in_all_panels(mesh: Mesh, u: FloatArray) -> FloatArray:
    """Return the points with local coordinates `u` in shape (panels, points)."""
    return np.asarray(mesh.map_to_points(np.arange(len(mesh))[:, None], u)[0])
