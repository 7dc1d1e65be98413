"""The first mesh of an interval: anchored at ends and breakpoints, and graded around modes."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from leastbias.distribution.continuous.quadrature.mesh import (
    FIRST_PANEL_SCALES,
    GROWTH_FACTOR,
    Mesh,
    Panel,
    compute_next_offset,
    convert_to_edges,
    get_outer_edges,
)
from leastbias.distribution.support import Interval

# On integers, a smaller scale would give panels of only a few points.
_MIN_INTEGER_SCALE = 2.0
# An offset within this fraction of the end of its span has reached it.
_END_TOLERANCE = 1e-9


class _Grading(NamedTuple):
    scales: Mapping[float, float]  # of each mode, by its location
    min_scale: float
    max_width: float
    is_integer: bool

    def compute_first_width(self, scale: float) -> float:
        return FIRST_PANEL_SCALES * max(scale, self.min_scale)

    def create_panels(self, anchor: float, span: float, first_width: float) -> list[Panel]:
        """Return panels of growing width, from `anchor` to the signed offset `span`."""
        first_width = min(first_width, self.max_width)
        for location, scale in self.scales.items():
            # A panel far wider than a mode beside it would step over that mode's tail.
            distance = abs(anchor - location)
            limit = self.compute_first_width(scale) + FIRST_PANEL_SCALES * distance
            first_width = min(first_width, limit)
        offsets, offset = {0.0, abs(span)}, first_width
        while offset < abs(span) * (1 - _END_TOLERANCE):
            offsets.add(float(math.ceil(offset)) if self.is_integer else offset)
            offset = min(compute_next_offset(offset, first_width), offset + self.max_width)
        signed_offsets = sorted(-offset if span < 0 else offset for offset in offsets)
        return [(anchor, low, high) for low, high in pairwise(signed_offsets)]


def create_mesh(
    interval: Interval, breakpoints: Iterable[float], scales: Mapping[float, float], min_count: int
) -> Mesh:
    """Return a mesh for modes with the given `scales` by location.

    Without modes, a bounded interval is cut into about `min_count` panels.
    """
    is_integer, (lower, upper) = interval.integers, get_outer_edges(interval)
    max_width = (upper - lower) / min_count
    grading = _Grading(scales, _MIN_INTEGER_SCALE if is_integer else 0.0, max_width, is_integer)
    scale = min([max_width, *scales.values()])
    scale = max(scale if scale < math.inf else 1.0, grading.min_scale)

    points = [interval.lower, interval.upper, *breakpoints]
    first_widths = dict.fromkeys(convert_to_edges(points, interval, include_ends=True), max_width)
    for location, mode_scale in scales.items():
        if FIRST_PANEL_SCALES * mode_scale < max_width / 2:
            edge = math.floor(location) + 0.5 if is_integer else location
            first_widths[min(max(edge, lower), upper)] = grading.compute_first_width(mode_scale)
    if not first_widths:
        first_widths[-0.5 if is_integer else 0.0] = math.inf
    anchors = sorted(first_widths)

    def create_tail(anchor: float, sign: int) -> list[Panel]:
        width = first_widths[anchor]
        if width == math.inf:
            width = FIRST_PANEL_SCALES * max([scale, *scales.values()])
        span = math.ceil(GROWTH_FACTOR * width) if is_integer else GROWTH_FACTOR * width
        return grading.create_panels(anchor, sign * span, width)

    panels = create_tail(anchors[0], -1) if lower == -math.inf else []
    for left, right in pairwise(anchors):
        span = math.floor((right - left) / 2) if is_integer else (right - left) / 2
        panels += grading.create_panels(left, span, first_widths[left])
        panels += grading.create_panels(right, span - (right - left), first_widths[right])
    if upper == math.inf:
        panels += create_tail(anchors[-1], 1)
    location = list(scales)[-1] if scales else panels[len(panels) // 2][0]
    return Mesh(interval, tuple(panels), float(scale), location)
