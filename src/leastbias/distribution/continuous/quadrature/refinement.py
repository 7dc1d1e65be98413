"""The error of a grid by comparison with a finer rule, and adaptive refinement."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from leastbias.core import EPSILON
from leastbias.distribution.continuous.quadrature.grid import MAX_NODE_COUNT, Grid, Nodes, Tail
from leastbias.distribution.continuous.quadrature.mesh import MAX_EXTENT, MIN_PANEL_WIDTH
from leastbias.distribution.densities import normalize_logs
from leastbias.errors import NotConverged
from leastbias.facts import Columns
from leastbias.types import FloatArray

# Enough to bisect down to a jump, and then to extend the window across float64's range.
MAX_REFINEMENTS = 150
# An error that cannot be refined away is still accepted below this fraction of the integral,
_MAX_ACCEPTED_ERROR = 1e-7
# and from this fraction it shows that the integral diverges.
_MIN_DIVERGENT_ERROR = 1e-3
# A tail that matters for this many scales and then drops to zero has only overflowed.
REMOTE_SCALES = 1e30
# These keep products and ratios finite: of a function's values, and of nodes that a rule missed.
_MAX_VALUE, _MAX_LOG_RATIO, _MAX_ERROR, TINY = 1e290, 300.0, 1e300, 1e-300
# Beside a pole the closed rule is far the worse, so a panel's error is at most this times its part.
_MAX_RELATIVE_PANEL_ERROR = 100
# A node within this fraction of the extent from the edge of the window is on it.
_EDGE_TOLERANCE = 1e-9
# The relative round-off of a sum of a few terms, and the magnitude that the log weights add.
SUM_ROUNDOFF, _LOG_WEIGHT_MAGNITUDE = 8 * EPSILON, 12
# On a grid that has yet to resolve the mode, an estimate of round-off beyond these means nothing.
_MAX_ROUNDOFF, _MIN_RELATIVE_DEVIATION = 1e-4, 1e-8
# The search for a nonzero density ends here, which leaves room to refine what it finds.
_MAX_SEARCH_NODES = MAX_NODE_COUNT / 25

# From points to the log density, and to the functions to integrate, in shape (functions, points).
Integrand = Callable[[Columns], tuple[FloatArray, FloatArray]]


class IntegrandValues(NamedTuple):
    """An integrand on nodes. If its density is zero on all of them, `log_total` is −inf."""

    nodes: Nodes
    log_density: FloatArray
    functions: FloatArray
    probabilities: FloatArray
    log_total: float

    @classmethod
    def from_logs(
        cls, nodes: Nodes, log_density: FloatArray, functions: FloatArray
    ) -> "IntegrandValues":
        log_masses = log_density + nodes.log_weights
        if log_masses.max() == -np.inf:
            return cls(nodes, log_density, functions, np.zeros(len(log_masses)), -np.inf)
        return cls(nodes, log_density, functions, *normalize_logs(log_masses))

    @property
    def is_zero(self) -> bool:
        return self.log_total == -np.inf

    @property
    def log_masses(self) -> FloatArray:
        return self.log_density + self.nodes.log_weights

    def sum_by_panel(self, name: str, panel_count: int, magnitudes: FloatArray) -> FloatArray:
        """Return each panel's probability, and its integral of each function over `magnitudes`."""
        indices, p = self.nodes.panel_indices[name], self.probabilities
        run_starts = np.append(0, np.flatnonzero(indices[1:] != indices[:-1]) + 1)
        sums = [
            np.bincount(indices[run_starts], np.add.reduceat(terms, run_starts), panel_count)
            for terms in (p, *(self.functions * p))
        ]
        return np.array(sums) / np.append(1.0, magnitudes)[:, None]


class ErrorEstimate(NamedTuple):
    """Errors relative to the integrals of the functions' magnitudes."""

    refined_grid: Grid  # with the inaccurate panels split; the same grid if none can be
    panel_error: float  # the largest, or 0 if all are within the tolerance
    tail_errors: dict[Tail, float]  # what lies beyond the window, where that exceeds the tolerance
    outer_probabilities: dict[Tail, float]  # of the outermost panel in each of those tails

    @property
    def max_error(self) -> float:
        return float(np.max([self.panel_error, *self.tail_errors.values()]))

    @property
    def is_acceptable(self) -> bool:
        return self.max_error < _MAX_ACCEPTED_ERROR

    @property
    def is_divergent(self) -> bool:
        return not self.max_error < _MIN_DIVERGENT_ERROR

    def create_error(self) -> NotConverged:
        return NotConverged(
            f"An integral did not converge: {self.max_error:.2g} of it lies at a pole or in a tail "
            "beyond the range of floating point.",
            self.max_error,
        )


class Integral(NamedTuple):
    """The last state of an adaptive integration, which has converged if `error.is_acceptable`."""

    grid: Grid
    values: IntegrandValues
    error: ErrorEstimate


# A function may be infinite at a pole or in a tail. Its error of inf or NaN is then too large.
@np.errstate(over="ignore", invalid="ignore")
def estimate_error(
    grid: Grid,
    values: IntegrandValues,
    integrand: Integrand,
    roundoff: float = 0.0,
    min_width: float = MIN_PANEL_WIDTH,
) -> ErrorEstimate:
    """Compare each panel's integrals with a finer rule's. `roundoff` is that of the integrand."""
    magnitudes = np.abs(values.functions) @ values.probabilities + TINY
    roundoff += _estimate_roundoff(grid, values)
    meshes, panel_error, tail_errors, outer_probabilities = {}, 0.0, {}, {}
    for name, mesh in grid.meshes.items():
        nodes = grid.create_nodes(name)
        logs, functions = integrand(nodes.columns)
        p = np.exp(np.minimum(logs + nodes.log_weights - values.log_total, _MAX_LOG_RATIO))
        finer = IntegrandValues(nodes, logs, functions, p, values.log_total)
        sums = values.sum_by_panel(name, len(mesh), magnitudes)
        differences = np.abs(sums - finer.sum_by_panel(name, len(mesh), magnitudes))
        errors, parts = np.fmin(differences.max(axis=0), _MAX_ERROR), np.abs(sums).max(axis=0)
        is_inaccurate = errors > grid.tolerance + roundoff * parts
        if is_inaccurate.any():
            errors = np.minimum(errors, _MAX_RELATIVE_PANEL_ERROR * parts)
            panel_error = max(panel_error, float(errors[is_inaccurate].max()))
            meshes[name] = mesh.split_panels(is_inaccurate, min_width)
        for side, error in _estimate_tail_errors(grid, name, finer, magnitudes).items():
            if not error <= grid.tolerance:
                tail_errors[name, side], outer_probabilities[name, side] = (
                    error,
                    float(sums[0, side]),
                )
    refined = grid.update_ridges(values.probabilities, meshes) if meshes else grid
    if refined is grid:
        refined = grid.with_meshes(meshes)
    return ErrorEstimate(refined, panel_error, tail_errors, outer_probabilities)


def _estimate_tail_errors(
    grid: Grid, name: str, finer: IntegrandValues, magnitudes: FloatArray
) -> dict[int, float]:
    """Return for each open side the integrand at the edge of the window, times its extent."""
    mesh, nodes, errors = grid.meshes[name], finer.nodes, {}
    if not mesh.open_sides:
        return {}
    x, weights, _ = mesh.create_nodes(grid.checking_rule)
    for side in mesh.open_sides:
        rows = np.flatnonzero(nodes.panel_indices[name] == side % len(mesh))
        distances = np.abs(np.asarray(nodes.columns[name][rows] - x[side]))
        rows = rows[distances <= _EDGE_TOLERANCE * mesh.get_extent(side)]
        ratios = np.abs(finer.functions[:, rows] / magnitudes[:, None]).max(axis=0, initial=1.0)
        errors[side] = float(
            finer.probabilities[rows] @ ratios / weights[side] * mesh.get_extent(side)
        )
    return errors


def _estimate_roundoff(grid: Grid, values: IntegrandValues) -> float:
    """Return the relative error that comes from rounding the coordinates and the log density."""
    p = values.probabilities
    magnitude = _LOG_WEIGHT_MAGNITUDE + float(p @ np.abs(np.where(p > 0, values.log_density, 0.0)))
    for name, mesh in grid.meshes.items():
        x = np.asarray(values.nodes.columns[name])
        mode = x[p.argmax()]
        magnitude += abs(mode) / (p @ np.abs(x - mode) + _MIN_RELATIVE_DEVIATION * mesh.scale)
    return min(SUM_ROUNDOFF * magnitude, _MAX_ROUNDOFF)


def extend_grid(
    grid: Grid, tails: Iterable[Tail], is_representable: Callable[[Columns], bool] | None = None
) -> Grid:
    """Return the grid with one more panel in each of `tails` whose new edge is representable."""
    for name, side in tails:
        mesh = grid.meshes[name].extend(side)
        if not mesh.get_extent(side) < MAX_EXTENT:
            continue
        if is_representable is not None:
            point = {key: np.asarray(values[:1]) for key, values in grid.nodes.columns.items()}
            if not is_representable(point | {name: mesh.get_outer_point(side)}):
                continue
        grid = grid.with_meshes({name: mesh})
    return grid


def check_grid_size(grid: Grid) -> None:
    if grid.is_too_large:
        raise NotConverged(
            f"The integrals did not converge on the largest grid ({MAX_NODE_COUNT:,} nodes). "
            "The distribution may be too narrow along a curve, or too irregular. Change variables, "
            "or list the values of one."
        )


def evaluate_on_grid(grid: Grid, integrand: Integrand) -> tuple[Grid, IntegrandValues]:
    """Evaluate on the nodes. While the density is zero on all of them, refine and extend."""
    while True:
        check_grid_size(grid)
        values = IntegrandValues.from_logs(grid.nodes, *integrand(grid.nodes.columns))
        if not values.is_zero:
            return grid, values
        finer = grid.with_meshes({name: mesh.split_panels() for name, mesh in grid.meshes.items()})
        if finer is grid or finer.size > _MAX_SEARCH_NODES:
            return grid, values
        grid = extend_grid(finer, grid.tails)


def integrate_adaptively(grid: Grid, integrand: Integrand, roundoff: float = 0.0) -> Integral:
    """Refine and extend `grid` until a fixed integrand is accurate on it, or no step is possible.

    Raises
    ------
    NotConverged
        If the grid becomes too large for a reason other than a tail.
    """

    def is_representable(point: Columns) -> bool:
        logs, functions = integrand(point)
        is_remote = any(abs(point[n][0]) > REMOTE_SCALES * m.scale for n, m in grid.meshes.items())
        return bool((np.abs(functions) < _MAX_VALUE).all() and (logs[0] > -np.inf or not is_remote))

    refined = grid
    for _ in range(MAX_REFINEMENTS):
        grid, values = evaluate_on_grid(refined, integrand)
        if values.is_zero:
            return Integral(grid, values, ErrorEstimate(grid, 0.0, {}, {}))
        error = estimate_error(grid, values, integrand, roundoff)
        refined = extend_grid(error.refined_grid, error.tail_errors, is_representable)
        if refined is grid or refined.is_too_large:
            break
    if not error.is_acceptable and not error.tail_errors:
        check_grid_size(refined)
    return Integral(grid, values, error)
