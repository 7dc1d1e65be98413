"""The distribution function of one variable on an interval, and its inverse."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastbias.distribution.continuous.interpolation import interpolate_monotone
from leastbias.distribution.continuous.log_tails import MAX_TAIL_EXTENT, integrate_log_tails
from leastbias.distribution.continuous.quadrature.grid import Grid
from leastbias.distribution.continuous.quadrature.mesh import Mesh, get_outer_edges
from leastbias.distribution.continuous.quadrature.rules import Rule, compute_rule
from leastbias.distribution.densities import compute_density
from leastbias.distribution.extrema import ColumnFunction
from leastbias.distribution.guide_table import GuideTable
from leastbias.distribution.model import LEVEL_TOLERANCE
from leastbias.types import FloatArray, IndexArray

# Each query integrates part of a panel, so panels are split this often to suit a cheaper rule.
_RULE, _SPLIT_COUNT = Rule(16), 4
# The nodes of this many queries stay in the cache.
_BATCH_SIZE = 1024
# The tabulated panels are too wide to give a smaller tail to full relative accuracy.
_MIN_TABULATED_TAIL = 1e-30
# The model has found no such probability beyond its window, so more is a multiplier's round-off.
_MAX_OUTER_PROBABILITY = 1e-7
# From this many levels, a table of up to so many integers is faster than bisection for each.
_MIN_TABULATED_LEVELS, _MAX_TABULATED_INTEGERS = 100, 2**14
_MAX_HALF_INTEGER = 2**52  # beyond it, float64 has no halves
# Bisection ends at this relative width, where floats are almost adjacent.
_BISECTION_TOLERANCE = 1e-15
# After a relative Newton step this small, the error is its square.
_NEWTON_TOLERANCE = 1e-8
_MAX_INVERSE_ITERATIONS = 80  # enough for bisection alone


class TabulatedCdf:
    """Each tail is summed from its own end, so that a small one keeps its relative accuracy."""

    def __init__(self, grid: Grid, log_density: ColumnFunction) -> None:
        ((self._name, mesh),) = grid.meshes.items()
        self._log_density = log_density
        for side in mesh.open_sides:
            mesh = self._extend_to_underflow(mesh, side)
        for _ in range(_SPLIT_COUNT):
            mesh = mesh.split_panels()
        masses = self._integrate_panels(mesh)
        self._mesh, self._total = mesh, masses.sum()
        # The probability below and above each edge.
        self._lower_tails = np.append(0.0, masses.cumsum()) / self._total
        self._upper_tails = np.append(masses[::-1].cumsum()[::-1], 0.0) / self._total

    def compute_tail(self, x: FloatArray, is_upper: bool) -> FloatArray:
        integrate = partial(self._integrate_tail, is_upper=is_upper)
        if not self._mesh.interval.integers:
            return interpolate_monotone(integrate, x).clip(0.0, 1.0)
        if not len(x):
            return np.zeros(0)
        edges = np.floor(x) + 0.5
        low, high = edges.min(), edges.max()
        if low > -_MAX_HALF_INTEGER and high < low + len(x) < _MAX_HALF_INTEGER:
            # There are fewer integers than points, so tabulating them is faster than sorting.
            return integrate(np.arange(low, high + 1))[(edges - low).astype(np.intp)]
        distinct, inverse = np.unique(edges, return_inverse=True)
        return integrate(distinct)[inverse]

    def compute_log_tail(self, x: FloatArray, is_upper: bool) -> FloatArray:
        """Return the logarithm of `compute_tail`, also where that underflows."""
        interval, tails = self._mesh.interval, self.compute_tail(x, is_upper)
        with np.errstate(divide="ignore"):
            logs = np.log(tails)
        if interval.integers:
            x = np.floor(x) + 0.5
        lower, upper = get_outer_edges(interval)
        is_inside = (x > lower) & (x < upper) & (np.abs(x) < MAX_TAIL_EXTENT / 2)
        is_remote = is_inside & (tails < _MIN_TABULATED_TAIL)
        if is_remote.any():
            logs[is_remote] = integrate_log_tails(
                self._mesh, lambda x: self._log_density({self._name: x}), x[is_remote], is_upper
            )
        return logs

    def invert_tail(self, levels: FloatArray, is_upper: bool) -> FloatArray:
        if not self._mesh.interval.integers:
            return interpolate_monotone(partial(self._invert_continuous, is_upper=is_upper), levels)
        if len(levels) < _MIN_TABULATED_LEVELS:
            return self._invert_in_batches(levels, is_upper)
        low, high = np.sort(
            self._invert_in_batches(np.array([levels.min(), levels.max()]), is_upper)
        )
        integers = low + np.arange(min(high - low + 1, len(levels), _MAX_TABULATED_INTEGERS))
        sign = -1 if is_upper else 1
        table = GuideTable(sign * self.compute_tail(integers, is_upper))
        ranks = table.search(levels * (sign - LEVEL_TOLERANCE))
        x, is_beyond = low + ranks, ranks == len(integers)
        x[is_beyond] = self._invert_in_batches(levels[is_beyond], is_upper)
        return x

    def _extend_to_underflow(self, mesh: Mesh, side: int) -> Mesh:
        density = self._compute_density(mesh.get_outer_point(side))[0]
        while density > 0 and mesh.get_extent(side) < MAX_TAIL_EXTENT:
            wider = mesh.extend(side)
            density = self._compute_density(wider.get_outer_point(side))[0]
            if density > _MAX_OUTER_PROBABILITY / wider.get_extent(side):
                break
            mesh = wider
        return mesh

    def _compute_density(self, x: FloatArray) -> FloatArray:
        return compute_density(self._log_density, {self._name: x})

    def _integrate_panels(self, mesh: Mesh) -> FloatArray:
        x, weights, indices = mesh.create_nodes(_RULE)
        return np.bincount(indices, weights * self._compute_density(x), len(mesh)).astype(float)

    def _integrate_tail(self, x: FloatArray, is_upper: bool) -> FloatArray:
        mesh = self._mesh
        tails = ((x >= mesh.edges[-1]) != is_upper).astype(float)
        interior = np.flatnonzero((x > mesh.edges[0]) & (x < mesh.edges[-1]))
        # Edges from different anchors may be out of order by round-off.
        edges = np.maximum.accumulate(mesh.edges)
        for start in range(0, len(interior), _BATCH_SIZE):
            rows = interior[start : start + _BATCH_SIZE]
            panels = edges.searchsorted(x[rows], "right") - 1
            if mesh.interval.integers:
                cuts = x[rows] - mesh.table[0, panels]
            else:
                cuts = mesh.map_to_local(panels, x[rows])
            tails[rows] = self._integrate_to_cuts(panels, cuts, is_upper)
        return tails.clip(0.0, 1.0)

    def _integrate_to_cuts(
        self, panels: IndexArray, cuts: FloatArray, is_upper: bool
    ) -> FloatArray:
        """`cuts` are offsets from the anchor on integers, and otherwise local coordinates."""
        if self._mesh.interval.integers:
            anchors, lows, highs = self._mesh.table[:, panels].tolist()
            lows, highs = (cuts.tolist(), highs) if is_upper else (lows, cuts.tolist())
            parts = replace(self._mesh, panels=tuple(zip(anchors, lows, highs, strict=True)))
            masses = self._integrate_panels(parts)
        else:
            u, weights = compute_rule(_RULE)
            starts, widths = (cuts, 1 - cuts) if is_upper else (np.zeros(len(cuts)), cuts)
            x, jacobian = self._mesh.map_to_points(
                panels[:, None], starts[:, None] + widths[:, None] * u
            )
            densities = self._compute_density(x.ravel()).reshape(-1, len(u))
            masses = (densities * jacobian) @ weights * widths
        outer_tails = self._upper_tails[panels + 1] if is_upper else self._lower_tails[panels]
        return masses / self._total + outer_tails

    def _invert_continuous(self, levels: FloatArray, is_upper: bool) -> FloatArray:
        x, is_large = np.empty(len(levels)), levels > 0.5
        x[~is_large] = self._invert_in_batches(levels[~is_large], is_upper)
        # Near 1, the other tail holds the digits.
        x[is_large] = self._invert_in_batches(1 - levels[is_large], not is_upper)
        return x

    def _invert_in_batches(self, levels: FloatArray, is_upper: bool) -> FloatArray:
        invert = (
            self._invert_by_bisection if self._mesh.interval.integers else self._invert_by_newton
        )
        x = np.empty(len(levels))
        for start in range(0, len(levels), _BATCH_SIZE):
            x[start : start + _BATCH_SIZE] = invert(levels[start : start + _BATCH_SIZE], is_upper)
        return x

    def _find_panels(self, targets: FloatArray, is_upper: bool) -> tuple[IndexArray, FloatArray]:
        """Return the panel of each target, and the tails at the edges. Upper tails are negated."""
        edge_values = -self._upper_tails if is_upper else self._lower_tails
        return (edge_values.searchsorted(targets) - 1).clip(0, len(self._mesh) - 1), edge_values

    def _invert_by_bisection(self, levels: FloatArray, is_upper: bool) -> FloatArray:
        sign = -1 if is_upper else 1
        targets = sign * levels - LEVEL_TOLERANCE * levels
        panels, _ = self._find_panels(targets, is_upper)
        anchors, low, high = self._mesh.table[:, panels]
        while (high - low > np.maximum(1, _BISECTION_TOLERANCE * np.abs(high))).any():
            middle = np.ceil((low + high) / 2)
            is_reached = sign * self._integrate_to_cuts(panels, middle, is_upper) >= targets
            low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
        return anchors + high - 0.5

    def _invert_by_newton(self, levels: FloatArray, is_upper: bool) -> FloatArray:
        """Safeguarded by bisection. Reports use it, so it must not need the import of SciPy."""
        sign = -1 if is_upper else 1
        targets = sign * levels
        panels, edge_values = self._find_panels(targets, is_upper)
        low, high, active = np.zeros(len(panels)), np.ones(len(panels)), np.arange(len(panels))
        u = (targets - edge_values[panels]) / (edge_values[panels + 1] - edge_values[panels])
        for _ in range(_MAX_INVERSE_ITERATIONS):
            current = u[active]
            residuals = (
                sign * self._integrate_to_cuts(panels[active], current, is_upper) - targets[active]
            )
            low[active] = np.where(residuals < 0, current, low[active])
            high[active] = np.where(residuals < 0, high[active], current)
            x, jacobian = self._mesh.map_to_points(panels[active], current)
            slopes = self._compute_density(x) * jacobian
            # Where the density is zero, the step leaves the bracket.
            with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                trials = current - residuals * self._total / slopes
            is_bracketed = (trials >= low[active]) & (trials <= high[active])
            u[active] = np.where(is_bracketed, trials, (low[active] + high[active]) / 2)
            tolerance = np.where(is_bracketed, _NEWTON_TOLERANCE * current, _BISECTION_TOLERANCE)
            active = active[np.abs(u[active] - current) > tolerance]
            if not len(active):
                break
        return np.asarray(self._mesh.map_to_points(panels, u)[0])
