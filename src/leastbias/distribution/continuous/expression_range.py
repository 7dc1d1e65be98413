"""The infimum and supremum of an expression on a support with intervals."""

from collections.abc import Callable, Iterator

import numpy as np

from leastbias.distribution.continuous.quadrature.grid import Grid, Tail
from leastbias.distribution.densities import LogDensity, broadcast_to_rows
from leastbias.facts import Columns, Expression
from leastbias.types import FloatArray

# Each zoom evaluates these offsets, in units of its panel's width over the next divisor.
_ZOOM_OFFSETS, _ZOOM_DIVISORS = np.linspace(-1, 1, 257), 4 * 128.0 ** np.arange(8)
# The prior is tested this many scales beside an edge.
_EDGE_OFFSET = 1e-9
# An expression is unbounded if it still grows by this fraction over the last so many probes.
_MIN_GROWTH, _GROWTH_PROBE_COUNT = 1e-3, 8

_Function = Callable[[Columns], FloatArray]


def find_expression_range(
    grid: Grid, prior: LogDensity, expression: Expression
) -> tuple[float, float]:
    """Search near nodes, at edges and in the tails, wherever the prior is positive."""

    def evaluate(columns: Columns, prior_columns: Columns | None = None) -> FloatArray:
        values = broadcast_to_rows(expression.evaluate_without_warnings(columns), columns)
        return np.where(prior.evaluate(prior_columns or columns) > -np.inf, values, np.nan)

    grid = grid.insert_breakpoints(expression.breakpoint_functions)
    corners, node_values = grid.create_corners(), evaluate(grid.nodes.columns)
    candidates = [node_values, evaluate(corners)]
    for sign in (1, -1):
        candidates += _iter_zoomed_values(grid, evaluate, sign, _find_argmin(sign * node_values))
        # A prior that vanishes at an edge still allows values arbitrarily close to it.
        moved = {
            name: mesh.clip_points(corners[name] + sign * _EDGE_OFFSET * mesh.scale)
            for name, mesh in grid.meshes.items()
        }
        candidates.append(evaluate(corners, {**corners, **moved}))
    candidates += [_probe_limits(grid, evaluate, tail) for tail in grid.tails]
    values = np.concatenate(candidates)
    return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))


def _iter_zoomed_values(
    grid: Grid, evaluate: _Function, sign: int, row: int
) -> Iterator[FloatArray]:
    """Search along each axis for a minimum of sign · `evaluate` near the node `row`."""
    rows = [row] * len(_ZOOM_OFFSETS)
    point = {name: np.asarray(x)[rows] for name, x in grid.nodes.columns.items()}
    for name, mesh in grid.meshes.items():
        _, low, high = mesh.panels[grid.nodes.panel_indices[name][row]]
        for radius in (high - low) / _ZOOM_DIVISORS:
            x = mesh.clip_points(point[name] + radius * _ZOOM_OFFSETS)
            values = evaluate(point | {name: x})
            point[name] = np.full(len(x), x[_find_argmin(sign * values)])
            yield values


def _probe_limits(grid: Grid, evaluate: _Function, tail: Tail) -> FloatArray:
    """Return the values in a tail, and an infinity for each ray along which they keep growing."""
    columns, log_distances = grid.create_probes(tail)
    # np.unique would import numpy.ma, which lengthens the command's start-up.
    values, steps = evaluate(columns), sorted(set(log_distances.tolist()))
    last, earlier = (values[log_distances == steps[i]] for i in (-1, -1 - _GROWTH_PROBE_COUNT))
    is_growing = np.abs(last) / (1 + _MIN_GROWTH) > np.abs(earlier)
    is_largest = np.abs(last) >= np.fmax.reduce(np.abs(values), initial=0.0)
    return np.append(values, np.copysign(np.inf, last[is_growing & is_largest]))


def _find_argmin(values: FloatArray) -> int:
    return int(np.fmin(values, np.inf).argmin())  # fmin turns NaN into inf
