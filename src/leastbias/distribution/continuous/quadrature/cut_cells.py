"""Breakpoint functions of several variables, whose zero surfaces cut the cells of a grid."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from leastbias.distribution.continuous.quadrature.breakpoints import (
    MAX_SCAN_ORIGINS,
    bisect_brackets,
    find_roots,
)
from leastbias.distribution.continuous.quadrature.mesh import Mesh, MeshNodes
from leastbias.distribution.continuous.quadrature.rules import END_MARGIN, Rule, compute_rule
from leastbias.distribution.support import Interval
from leastbias.facts import Columns, Expression
from leastbias.facts.expressions import make_constant
from leastbias.facts.symbolic import compute_degree, find_linear_root, find_turning_points
from leastbias.types import FloatArray, IndexArray

# The points in a cell at which a function of degree above two is tested for a sign change.
_SIGN_SAMPLE_COUNT = 17
# Intersections grow with the square of the surfaces, so only this many are intersected.
_MAX_INTERSECTED_SURFACES = 6
# A turning point is near an end of a segment if its function there is this fraction of midway's.
_MAX_TURNING_RATIO = 0.2
# The round-off of a root: a fraction of its panel, and one of its coordinate.
_LOCAL_ROUNDOFF, _COORDINATE_ROUNDOFF = 1e-11, 1e-15


def project_breakpoints(
    functions: Iterable[Expression], intervals: Mapping[str, Interval]
) -> tuple[list[Expression], list[Expression]]:
    """Return the `functions` of `intervals`, with those that integrating out an inner one leaves.

    Also return the turning points among them: where a curve turns back, as at the sides of a
    circle, the inner integral starts like a square root.
    """
    breakpoints = dict.fromkeys(
        function
        for function in functions
        if not intervals.keys().isdisjoint(function.column_names)
        and not (len(function.column_names) > 1 and _is_sum_of_squares(function))
    )
    turning_points: list[Expression] = []
    for depth, (name, interval) in reversed(list(enumerate(intervals.items()))):
        surfaces = [f for f in breakpoints if name in f.column_names and len(f.column_names) > 1]
        projections = [
            surface.substitute_column(name, point)
            for surface in surfaces
            for point in find_turning_points(surface, name)
        ]
        if depth == 0:
            projections = [function for function in projections if len(function.column_names) == 1]
        elif surfaces:
            turning_points += projections
            roots = find_roots(breakpoints, name, interval)[:MAX_SCAN_ORIGINS]
            projections += _intersect_surfaces(
                surfaces, name, {interval.lower, interval.upper, *roots}
            )
        breakpoints |= dict.fromkeys(projections)
    return list(breakpoints), turning_points


def _intersect_surfaces(
    surfaces: Sequence[Expression], name: str, edges: Iterable[float]
) -> list[Expression]:
    """Eliminate `name` where `surfaces` meet the planes at `edges`, or each other."""
    intersections = [
        surface.substitute_column(name, make_constant(x))
        for x in filter(math.isfinite, edges)
        for surface in surfaces
    ]
    for pair in combinations(surfaces[:_MAX_INTERSECTED_SURFACES], 2):
        simpler, other = sorted(pair, key=partial(compute_degree, name=name))
        if compute_degree(simpler, name) == 1:
            intersections.append(other.substitute_column(name, find_linear_root(simpler, name)))
    return intersections


def _is_sum_of_squares(function: Expression) -> bool:
    """Such a sum, as under the root in a distance, never changes sign."""
    if function.operation == "+":
        return all(map(_is_sum_of_squares, function.arguments))
    return function.operation == "**" and function.arguments[1] == make_constant(2.0)


class CutCells(NamedTuple):
    """The mesh of one variable in each row of the outer ones. A cell is one panel in one row."""

    outer_columns: Columns
    row_count: int
    name: str
    mesh: Mesh

    def create_nodes(
        self, surfaces: Sequence[Expression], turning_points: Sequence[Expression], rule: Rule
    ) -> tuple[IndexArray, MeshNodes]:
        """Return the number of nodes in each row, and the nodes of the cells cut at `surfaces`."""
        cells, starts, widths = self._create_segments(surfaces)
        u, weights = compute_rule(rule)
        if turning_points:
            is_left, is_right = np.zeros((2, len(cells), 1), bool)
            for function in turning_points:
                evaluate = self._bind_cells(function, cells)
                left, middle, right = (np.abs(evaluate(starts + t * widths)) for t in (0, 0.5, 1))
                is_left[:, 0] |= left < _MAX_TURNING_RATIO * middle
                is_right[:, 0] |= right < _MAX_TURNING_RATIO * middle
            # A cubic that is flat at a turning point makes the square root there smooth.
            weights = weights * (1 - is_left * (1 - u) * (1 - 3 * u) + is_right * u * (2 - 3 * u))
            u = u - is_left * u * (1 - u) ** 2 + is_right * u**2 * (1 - u)
        rows, panels = np.divmod(cells, len(self.mesh))
        # Nodes must stay on their side of a root despite its round-off.
        anchor, low, high = self.mesh.table[:, panels]
        roundoff = _LOCAL_ROUNDOFF + _COORDINATE_ROUNDOFF * np.abs(anchor + low) / (high - low)
        margins = np.minimum(np.where(widths < 1, roundoff, 0.0) / widths, 0.5)[:, None]
        u = starts[:, None] + widths[:, None] * np.clip(u, margins, 1 - margins)
        x, jacobian = self.mesh.map_to_points(panels[:, None], u)
        weights = (jacobian * widths[:, None] * weights).ravel()
        counts = np.bincount(rows, minlength=self.row_count) * rule.order
        return counts, MeshNodes(x.ravel(), weights, panels.repeat(rule.order))

    def _create_segments(
        self, surfaces: Sequence[Expression]
    ) -> tuple[IndexArray, FloatArray, FloatArray]:
        """Return the cell of each segment between cuts, and its local start and width."""
        all_cells = np.arange(self.row_count * len(self.mesh))
        cuts = [(all_cells, np.zeros(len(all_cells)))]
        cuts += [self._find_roots(surface, all_cells) for surface in surfaces]
        cells, starts = map(np.concatenate, zip(*cuts, strict=True))
        order = np.lexsort((starts, cells))
        cells, starts = cells[order], starts[order]
        has_successor = np.append(cells[1:] == cells[:-1], False)
        widths = np.where(has_successor, np.roll(starts, -1), 1.0) - starts
        is_nonempty = widths > END_MARGIN
        return cells[is_nonempty], starts[is_nonempty], widths[is_nonempty]

    def _find_roots(self, surface: Expression, cells: IndexArray) -> tuple[IndexArray, FloatArray]:
        """Return the cell and the local coordinate of each root."""
        # A quadratic is monotone between the ends and its turning point.
        count = 2 if compute_degree(surface, self.name) <= 2 else _SIGN_SAMPLE_COUNT
        samples = [np.tile(np.linspace(0, 1, count), (len(cells), 1))]
        for point in find_turning_points(surface, self.name):
            x = point.evaluate_without_warnings(self._select_outer_columns(point, cells))
            samples.append(self.mesh.map_to_local(cells % len(self.mesh), x))
        u = np.sort(np.column_stack(samples).clip(END_MARGIN, 1 - END_MARGIN))
        signs = (self._bind_cells(surface, cells.repeat(u.shape[1]))(u.ravel()) > 0).reshape(
            u.shape
        )
        cut_cells, indices = np.nonzero(signs[:, 1:] != signs[:, :-1])
        low, high = u[cut_cells, indices], u[cut_cells, indices + 1]
        evaluate = self._bind_cells(surface, cut_cells)
        return cut_cells, bisect_brackets(lambda u: evaluate(u) > 0, low, high)

    def _select_outer_columns(self, function: Expression, cells: IndexArray) -> dict[str, Any]:
        rows = cells // len(self.mesh)
        names = (name for name in function.column_names if name != self.name)
        return {name: np.asarray(self.outer_columns[name])[rows] for name in names}

    def _bind_cells(self, function: Expression, cells: IndexArray) -> Callable[[FloatArray], Any]:
        """Return `function` in terms of one local coordinate in each of `cells`."""
        columns, panels = self._select_outer_columns(function, cells), cells % len(self.mesh)

        def evaluate(u: FloatArray) -> Any:
            x = np.asarray(self.mesh.map_to_points(panels, u)[0])
            return function.evaluate_without_warnings(columns | {self.name: x})

        return evaluate
