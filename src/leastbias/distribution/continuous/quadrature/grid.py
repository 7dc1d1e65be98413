"""Quadrature nodes for a support: a product of meshes, cut along surfaces and ridges."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastbias.distribution.continuous.quadrature.breakpoints import find_roots
from leastbias.distribution.continuous.quadrature.compensated import repeat_array
from leastbias.distribution.continuous.quadrature.cut_cells import CutCells, project_breakpoints
from leastbias.distribution.continuous.quadrature.initial_mesh import create_mesh
from leastbias.distribution.continuous.quadrature.mesh import RIGHT, Mesh
from leastbias.distribution.continuous.quadrature.modes import estimate_scales
from leastbias.distribution.continuous.quadrature.ridges import Ridge, fit_ridge
from leastbias.distribution.continuous.quadrature.rules import Rule
from leastbias.distribution.densities import LogDensity
from leastbias.distribution.support import Interval, Support
from leastbias.facts import Columns, Expression, LinearConstraint
from leastbias.types import FloatArray, IndexArray

# A few features on this many nodes take about 1 GB, and a mesh is refined in a Python loop.
MAX_NODE_COUNT, _MAX_PANEL_COUNT = 6_000_000, 10_000
# By the number of intervals: the order of the rule, the error allowed in each panel, and the
# initial panels of a bounded interval. They are relaxed as the product rule grows.
_ORDERS = {1: 32, 2: 20, 3: 16}
_TOLERANCES = {1: 1e-13, 2: 1e-11, 3: 1e-9}
_INITIAL_PANEL_COUNTS = {1: 4, 2: 2, 3: 2}
# The rule that checks a panel has so many times the order, which makes its own error negligible.
_CHECKING_ORDER_RATIO = 11 / 8
# The cuts of a ridge add about this many segments to each row.
_RIDGE_SEGMENT_COUNT = 7
# A ridge that still moves after this many updates is not straight.
_MAX_RIDGE_UPDATES = 8
# Probes lie up to 2 to this power times further out than the window, at these steps of the
# exponent: fine for one variable, and coarse along this many rays for several.
_MAX_PROBE_EXPONENT, _FINE_PROBE_STEP, _COARSE_PROBE_STEP, _RAY_COUNT = 120, 0.25, 2, 200

Tail = tuple[str, int]  # a variable, and an open side of its mesh


class Nodes(NamedTuple):
    columns: Columns
    log_weights: FloatArray
    panel_indices: Mapping[str, IndexArray]  # for each interval, the panel of each node


@dataclass(frozen=True, eq=False)
class Grid:
    """In the nodes, finite axes vary slowest, then integer intervals, then continuous ones."""

    support: Support
    meshes: Mapping[str, Mesh]
    cut_surfaces: tuple[Expression, ...] = ()  # the breakpoint functions of several variables
    turning_points: tuple[Expression, ...] = ()  # those where an inner integral has a square root
    ridges: Mapping[str, Ridge] = field(default_factory=dict)
    ridge_update_count: int = 0

    @classmethod
    def from_hints(
        cls, support: Support, density: LogDensity, constraints: Sequence[LinearConstraint] = ()
    ) -> "Grid":
        """Return a first grid for the breakpoints and modes of a density and of constraints."""
        functions = list(density.breakpoints)
        for constraint in constraints:
            functions += constraint.feature.breakpoint_functions
        intervals = _order_intervals(support)
        functions, turning_points = project_breakpoints(functions, intervals)
        meshes = {
            name: create_mesh(
                interval,
                find_roots(functions, name, interval),
                estimate_scales(name, support, density, constraints),
                _INITIAL_PANEL_COUNTS[len(intervals)],
            )
            for name, interval in intervals.items()
        }
        return cls(support, meshes, _select_surfaces(functions), tuple(turning_points))

    def with_meshes(self, meshes: Mapping[str, Mesh]) -> "Grid":
        """Return the grid with some meshes replaced; this very grid if none differs."""
        if all(mesh is self.meshes[name] for name, mesh in meshes.items()):
            return self
        return replace(self, meshes={**self.meshes, **meshes})

    def insert_breakpoints(self, functions: Iterable[Expression]) -> "Grid":
        """Return the grid, cut also where `functions` are zero."""
        functions, turning_points = project_breakpoints(functions, _order_intervals(self.support))
        if not functions:
            return self
        meshes = {
            name: mesh.insert_breakpoints(find_roots(functions, name, mesh.interval))
            for name, mesh in self.meshes.items()
        }
        surfaces = _select_surfaces([*self.cut_surfaces, *functions])
        grid = self.with_meshes(meshes)
        if grid is self and surfaces == self.cut_surfaces:
            return self
        all_turning_points = (*self.turning_points, *turning_points)
        return replace(grid, cut_surfaces=surfaces, turning_points=all_turning_points)

    def update_ridges(self, probabilities: FloatArray, inaccurate: Collection[str]) -> "Grid":
        """Return the grid, cut along any thin ridge that the probabilities of its nodes form."""
        if self.ridge_update_count >= _MAX_RIDGE_UPDATES:
            return self
        ridges, columns, names = dict(self.ridges), self.nodes.columns, list(self.meshes)
        for index, name in enumerate(names[1:], 1):
            if not self.support.is_continuous(name):
                continue
            ridge, previous = (
                fit_ridge(columns, probabilities, name, names[:index]),
                ridges.get(name),
            )
            if ridge is None:
                continue
            if previous is None or not previous.is_close(ridge, columns, probabilities):
                ridges[name] = ridge
            elif name in inaccurate:
                ridges[name] = previous.add_tail_cuts()
        if ridges == self.ridges:
            return self
        return replace(self, ridges=ridges, ridge_update_count=self.ridge_update_count + 1)

    @property
    def rule(self) -> Rule:
        return Rule(_ORDERS[len(self.meshes)])

    @property
    def checking_rule(self) -> Rule:
        return Rule(int(_CHECKING_ORDER_RATIO * self.rule.order), is_closed=True)

    @property
    def tolerance(self) -> float:
        return _TOLERANCES[len(self.meshes)]

    @property
    def size(self) -> int:
        """The approximate number of nodes."""
        return self.support.size * math.prod(
            (len(mesh) + (_RIDGE_SEGMENT_COUNT if name in self.ridges else 0)) * self.rule.order
            for name, mesh in self.meshes.items()
        )

    @property
    def is_too_large(self) -> bool:
        return self.size > MAX_NODE_COUNT or max(map(len, self.meshes.values())) > _MAX_PANEL_COUNT

    @property
    def tails(self) -> list[Tail]:
        return [(name, side) for name, mesh in self.meshes.items() for side in mesh.open_sides]

    @cached_property
    def nodes(self) -> Nodes:
        return self.create_nodes()

    def create_nodes(self, checked_name: str | None = None) -> Nodes:
        """Return the nodes, with the `checking_rule` for the variable `checked_name`."""
        columns, weights = dict(self.support.columns), np.ones(self.support.size)
        panel_indices: dict[str, IndexArray] = {}
        all_surfaces = list(self.cut_surfaces)
        for name, ridge in self.ridges.items():
            all_surfaces += ridge.create_cuts(name)
        for name, mesh in self.meshes.items():
            rule = self.checking_rule if name == checked_name else self.rule
            surfaces = _select_innermost(all_surfaces, name, columns)
            turning_points = _select_innermost(self.turning_points, name, columns)
            counts: Any
            if (surfaces or turning_points) and not mesh.interval.integers:
                cells = CutCells(columns, len(weights), name, mesh)
                counts, nodes = cells.create_nodes(surfaces, turning_points, rule)
                x, inner_weights, indices = nodes
            else:
                x, inner_weights, indices = nodes = mesh.create_nodes(rule)
                counts = len(inner_weights)
                if columns:
                    x, inner_weights, indices = (repeat_array(a, len(weights)) for a in nodes)
            columns = {key: values.repeat(counts) for key, values in columns.items()} | {name: x}
            panel_indices = {key: values.repeat(counts) for key, values in panel_indices.items()}
            panel_indices[name] = indices
            weights = weights.repeat(counts) * inner_weights
        with np.errstate(divide="ignore"):  # a product of weights beside poles may underflow
            return Nodes(columns, np.log(weights), panel_indices)

    def create_corners(self) -> Columns:
        """Return every combination of the finite axes' values and the panels' edges."""
        edges = {name: mesh.clip_points(mesh.edges) for name, mesh in self.meshes.items()}
        return Support({**self.support.axes, **edges}).columns

    # Where the window is already huge, the last probes overflow, and callers ignore them.
    @np.errstate(over="ignore")
    def create_probes(self, tail: Tail) -> tuple[Columns, FloatArray]:
        """Return points beyond the window, and their log distances from its outer anchor."""
        name, side = tail
        mesh, is_univariate = self.meshes[name], self.support.is_univariate
        step = _FINE_PROBE_STEP if is_univariate else _COARSE_PROBE_STEP
        factors = np.exp2(np.arange(0, _MAX_PROBE_EXPONENT, step))
        columns: dict[str, Any] = {}
        if not is_univariate:
            # Rays pass through outermost nodes: half along the axis, and half from the middle.
            outermost = np.flatnonzero(self.nodes.panel_indices[name] == side % len(mesh))
            rows = np.random.default_rng(0).choice(outermost, _RAY_COUNT).repeat(len(factors))
            columns = {key: np.asarray(values[rows]) for key, values in self.nodes.columns.items()}
            factors = np.tile(factors, _RAY_COUNT)
            for key, other in self.meshes.items():
                if key != name and not other.interval.is_bounded:
                    offsets = (columns[key] - other.middle_anchor) * factors ** (rows % 2)
                    columns[key] = other.clip_points(other.middle_anchor + offsets)
        distances = mesh.get_extent(side) * factors
        offsets = distances if side == RIGHT else -distances
        columns[name] = mesh.clip_points(mesh.panels[side][0] + offsets)
        return columns, np.log(distances)


def _order_intervals(support: Support) -> dict[str, Interval]:
    return dict(sorted(support.interval_axes.items(), key=lambda item: not item[1].integers))


def _select_surfaces(functions: Iterable[Expression]) -> tuple[Expression, ...]:
    return tuple(dict.fromkeys(f for f in functions if len(f.column_names) > 1))


def _select_innermost(
    functions: Iterable[Expression], name: str, outer_names: Iterable[str]
) -> list[Expression]:
    """Return the functions that depend on `name`, and otherwise only on outer variables."""
    available = {*outer_names, name}
    return [f for f in functions if name in f.column_names and available.issuperset(f.column_names)]
