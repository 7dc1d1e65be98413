"""A composite Gauss rule on one interval, whose panels can be split and added."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastbias.distribution.continuous.quadrature.compensated import CompensatedArray
from leastbias.distribution.continuous.quadrature.rules import (
    Rule,
    compute_integer_rule,
    compute_rule,
)
from leastbias.distribution.support import Interval
from leastbias.types import BoolArray, FloatArray, IndexArray

# A side of a mesh is the index of its outermost panel.
LEFT, RIGHT = 0, -1
# The first panel beside a mode spans this many scales, and the next ones grow by this factor.
FIRST_PANEL_SCALES, GROWTH_FACTOR = 4, 2.25
# Beyond this many first widths, panels grow in proportion to their distance, up to this factor,
# so that a few dozen cross 300 orders of magnitude.
_SLOW_GROWTH_WIDTHS, _MAX_GROWTH_FACTOR = 30, 1e12
# The weights of a narrower panel, or of one that lies further out, would leave float64's range.
MIN_PANEL_WIDTH, MAX_EXTENT = 1e-290, 1e250
# Relative to its offset, a narrower panel has no distinct nodes.
_MIN_RELATIVE_WIDTH = 1e-14
# A panel at an anchor is cut at no smaller fraction than this.
_MIN_SPLIT_FRACTION = 1e-20
# A panel whose offsets differ by more than this factor is spaced and split by their logarithm.
_MAX_LINEAR_RATIO = 4
# Features below this fraction of their coordinate need compensated coordinates to keep digits.
_MIN_UNCOMPENSATED_WIDTH = 0.01
# Over more integers than this, a sum equals the integral to within round-off.
_MAX_SUMMED_INTEGERS = 1e9
# A breakpoint this close to an integer lies on it.
_INTEGER_TOLERANCE = 1e-9

Panel = tuple[float, float, float]  # an anchor, and two offsets from it of one sign


class MeshNodes(NamedTuple):
    points: Any  # an ndarray or a CompensatedArray
    weights: FloatArray
    panel_indices: IndexArray


@dataclass(frozen=True, eq=False)
class Mesh:
    """A finite window on an interval. Integer panels have their edges halfway between integers."""

    interval: Interval
    panels: tuple[Panel, ...]
    scale: float  # an estimate of the distribution's standard deviation
    location: float  # and of its centre

    def __len__(self) -> int:
        return len(self.panels)

    @cached_property
    def table(self) -> FloatArray:
        """The anchors, lower offsets and upper offsets, in shape (3, panels)."""
        return np.array(self.panels, dtype=float).T

    @cached_property
    def edges(self) -> FloatArray:
        anchor, low, high = self.table
        return np.append(anchor + low, anchor[-1] + high[-1])

    @property
    def middle_anchor(self) -> float:
        return self.panels[len(self) // 2][0]

    @property
    def open_sides(self) -> list[int]:
        """The sides on which the interval continues beyond the window."""
        ends = ((LEFT, self.interval.lower), (RIGHT, self.interval.upper))
        return [side for side, end in ends if math.isinf(end)]

    def get_extent(self, side: int) -> float:
        """Return the distance from the outermost anchor to the edge of the window."""
        _, low, high = self.panels[side]
        return abs(low if side == LEFT else high)

    def get_outer_point(self, side: int) -> FloatArray:
        """Return the outcome at the edge of the window, as an array of one."""
        return self.clip_points(self.edges[[side]])

    def clip_points(self, x: FloatArray) -> FloatArray:
        """Return the nearest points of the interval."""
        x = x.clip(self.interval.lower, self.interval.upper)
        return x.round() if self.interval.integers else x

    @cached_property
    def _is_logarithmic(self) -> BoolArray | None:
        """Which panels are spaced by the logarithm of their offset, or None if none is."""
        min_offset = _MAX_SUMMED_INTEGERS if self.interval.integers else 0.0
        flags = [
            min(abs(low), abs(high)) > min_offset
            and not 1 / _MAX_LINEAR_RATIO <= low / high <= _MAX_LINEAR_RATIO
            for _, low, high in self.panels
        ]
        return np.array(flags) if any(flags) else None

    @cached_property
    def _needs_compensation(self) -> bool:
        if self.interval.integers:
            return False
        for anchor, low, high in self.panels:
            width, distance = high - low, min(abs(low), abs(high))
            if min(width, distance or width) < _MIN_UNCOMPENSATED_WIDTH * abs(anchor + low):
                return True
        return False

    def map_to_points(self, indices: IndexArray, u: FloatArray) -> tuple[Any, FloatArray]:
        """Return the points with local coordinates `u` in [0, 1] in some panels, and dx/du."""
        anchor, low, high = self.table[:, indices]
        jacobian = high - low
        offset = jacobian * u
        if self._is_logarithmic is not None:
            is_log = self._is_logarithmic[indices]
            rate = np.log(np.where(is_log, high, 1.0) / np.where(is_log, low, 1.0))
            log_offset = low * np.exp(rate * u)
            offset = np.where(is_log, log_offset, offset)
            jacobian = np.where(is_log, log_offset * rate, jacobian)
            low = np.where(is_log, 0.0, low)
        base = anchor + low
        if not self._needs_compensation:
            return base + offset, jacobian
        # Knuth's two-sum recovers what the addition rounded away.
        rounded_low = base - anchor
        offset = offset + ((anchor - (base - rounded_low)) + (low - rounded_low))
        # A point beside a pole must not be rounded on to it.
        x, neighbor = base + offset, np.nextafter(anchor, np.where(high > 0, np.inf, -np.inf))
        return CompensatedArray(base, offset, np.where(x == anchor, neighbor, x)), jacobian

    def map_to_local(self, indices: IndexArray, x: FloatArray) -> FloatArray:
        """Return the local coordinates of points, clipped to their panels."""
        anchor, low, high = self.table[:, indices]
        # A point may lie far outside its panel, and both spacings are computed for every panel.
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            u = (x - anchor - low) / (high - low)
            if self._is_logarithmic is not None:
                log_u = np.log((x - anchor) / low) / np.log(high / low)
                u = np.where(self._is_logarithmic[indices], log_u, u)
        return np.nan_to_num(u).clip(0.0, 1.0)

    def create_nodes(self, rule: Rule) -> MeshNodes:
        u, unit_weights = compute_rule(rule)
        indices = np.arange(len(self)).repeat(rule.order)
        x, jacobian = self.map_to_points(indices, np.concatenate([u] * len(self)))
        weights = (jacobian.reshape(-1, rule.order) * unit_weights).ravel()
        if not self.interval.integers:
            return MeshNodes(x, weights, indices)
        parts = []
        for index, (anchor, low, high) in enumerate(self.panels):
            if high - low < _MAX_SUMMED_INTEGERS:
                offsets, panel_weights = compute_integer_rule(rule, round(high - low))
                parts.append((anchor + low + offsets, panel_weights))
            else:
                rows = slice(index * rule.order, (index + 1) * rule.order)
                parts.append((x[rows].round(), weights[rows]))
        x, weights = map(np.concatenate, zip(*parts, strict=True))
        return MeshNodes(x, weights, np.arange(len(self)).repeat([len(w) for _, w in parts]))

    def split_panels(
        self, mask: Iterable[bool] | None = None, min_width: float = MIN_PANEL_WIDTH
    ) -> "Mesh":
        """Cut the panels in `mask`, or all, in two. Return this mesh if none can be cut."""
        panels: list[Panel] = []
        flags = [True] * len(self) if mask is None else mask
        for (anchor, low, high), is_selected in zip(self.panels, flags, strict=True):
            middle = self._choose_split(low, high) if is_selected else low
            resolution = _MIN_RELATIVE_WIDTH * min(abs(low), abs(high))
            if min(middle - low, high - middle) > max(min_width, resolution):
                panels += [(anchor, low, middle), (anchor, middle, high)]
            else:
                panels.append((anchor, low, high))
        return self if len(panels) == len(self) else replace(self, panels=tuple(panels))

    def _choose_split(self, low: float, high: float) -> float:
        near, far = map(float, sorted((low, high), key=abs))
        if near == 0:
            # A panel that needs refinement far below the scale has a pole: approach it ever faster.
            fraction = _SLOW_GROWTH_WIDTHS * abs(far) / self.scale
            middle = far * min(0.5, max(fraction, _MIN_SPLIT_FRACTION))
        elif far / near > _MAX_LINEAR_RATIO:
            middle = math.copysign(math.sqrt(abs(near)) * math.sqrt(abs(far)), far)
        else:
            middle = (low + high) / 2
        return float(round(middle)) if self.interval.integers else middle

    def extend(self, side: int) -> "Mesh":
        """Return the mesh with one more panel on `side`."""
        anchor, extent = self.panels[side][0], self.get_extent(side)
        new_extent = compute_next_offset(extent, FIRST_PANEL_SCALES * self.scale)
        if self.interval.integers:
            new_extent = float(math.ceil(new_extent))
        if side == RIGHT:
            return replace(self, panels=(*self.panels, (anchor, extent, new_extent)))
        return replace(self, panels=((anchor, -new_extent, -extent), *self.panels))

    def insert_breakpoints(self, points: Iterable[float]) -> "Mesh":
        """Return the mesh with an edge at each of `points`, extended to include them."""
        mesh = self
        for x in convert_to_edges(points, self.interval):
            while not mesh.edges[0] < x < mesh.edges[-1]:
                mesh = mesh.extend(LEFT if x <= mesh.edges[0] else RIGHT)
            index = int(mesh.edges.searchsorted(x)) - 1
            anchor, low, high = mesh.panels[index]
            if low < x - anchor < high and x < mesh.edges[index + 1]:
                halves = (anchor, low, x - anchor), (anchor, x - anchor, high)
                mesh = replace(mesh, panels=mesh.panels[:index] + halves + mesh.panels[index + 1 :])
        return mesh


def compute_next_offset(offset: float, first_width: float) -> float:
    factor = float(offset) / (_SLOW_GROWTH_WIDTHS * float(first_width))
    return float(offset) * min(max(GROWTH_FACTOR, factor), _MAX_GROWTH_FACTOR)


def get_outer_edges(interval: Interval) -> tuple[float, float]:
    """Return the edges of a mesh that covers all of `interval`."""
    if interval.integers:
        return interval.lower - 0.5, interval.upper + 0.5
    return interval.lower, interval.upper


def convert_to_edges(
    points: Iterable[float], interval: Interval, *, include_ends: bool = False
) -> set[float]:
    """Return the panel edges that `points` require: around an integer, one on each side."""
    edges = {x for x in points if abs(x) <= MAX_EXTENT}
    if interval.integers:
        edges = {
            edge
            for x in edges
            for edge in (
                math.ceil(x - _INTEGER_TOLERANCE) - 0.5,
                math.floor(x + _INTEGER_TOLERANCE) + 0.5,
            )
        }
    lower, upper = get_outer_edges(interval)
    return {x for x in edges if lower < x < upper or (include_ends and x in (lower, upper))}
