"""Tail probabilities of one variable, integrated in log space so that they cannot underflow."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from leastbias.distribution.continuous.quadrature.mesh import LEFT, RIGHT, Mesh
from leastbias.distribution.continuous.quadrature.rules import Rule
from leastbias.distribution.extrema import ArrayFunction
from leastbias.errors import NotConverged
from leastbias.types import FloatArray

_RULE, _CHECKING_RULE = Rule(16), Rule(22, is_closed=True)
# The error allowed in a tail's logarithm: absolute, and relative for the round-off of the density.
_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 1e-11, 1e-14
# Panels end where what lies beyond is this many nats below the smallest requested tail.
_NEGLIGIBLE_NATS = 60
# One more panel beyond this extent could overflow.
MAX_TAIL_EXTENT = 1e290
_MAX_REFINEMENTS = 200  # enough to bisect a panel down to adjacent floats several times over


def integrate_log_tails(
    mesh: Mesh, log_density: ArrayFunction, points: FloatArray, is_upper: bool
) -> FloatArray:
    """Return ln of the mass above or below each of `points`, which lie inside the interval.

    The edges of `mesh` must include the density's breakpoints. On integers, `points` lie halfway
    between them.
    """
    mesh = _create_tail_mesh(mesh, log_density, points, is_upper)
    inward = slice(None, None, -1 if is_upper else 1)
    for _ in range(_MAX_REFINEMENTS):
        coarse = _integrate_panels(mesh, log_density, _RULE)
        fine = _integrate_panels(mesh, log_density, _CHECKING_RULE)
        tails = np.logaddexp.accumulate(np.maximum(coarse, fine)[inward])[inward]
        # The index of the first panel in each point's tail.
        starts = (mesh.edges.searchsorted(points) - (0 if is_upper else 1)).clip(0, len(mesh) - 1)
        # A panel's error counts against the smallest requested tail that includes it.
        requested = np.full(len(mesh), np.inf)
        requested[starts] = tails[starts]
        reference = np.minimum.accumulate(requested[inward][::-1])[::-1][inward]
        with np.errstate(invalid="ignore"):  # a tail that is zero has no error
            errors = np.abs(np.exp(coarse - reference) - np.exp(fine - reference))
        refined = mesh.split_panels(
            errors > _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * np.abs(reference)
        )
        if refined is mesh:
            return tails[starts]
        mesh = refined
    raise NotConverged(f"A tail probability did not converge in {_MAX_REFINEMENTS} refinements.")


def _create_tail_mesh(
    mesh: Mesh, log_density: ArrayFunction, points: FloatArray, is_upper: bool
) -> Mesh:
    """Return a mesh that covers the tails and has an edge at each of `points`."""
    side, sign = (RIGHT, 1) if is_upper else (LEFT, -1)
    innermost, outermost = (
        (points.min(), points.max()) if is_upper else (points.max(), points.min())
    )
    threshold = log_density(mesh.clip_points(np.array([outermost + sign * mesh.scale])))[0]
    threshold += np.log(mesh.scale) - _NEGLIGIBLE_NATS
    while side in mesh.open_sides and mesh.get_extent(side) < MAX_TAIL_EXTENT:
        log_remainder = log_density(mesh.get_outer_point(side))[0] + np.log(mesh.get_extent(side))
        if sign * (mesh.edges[side] - outermost) > 0 and not log_remainder > threshold:
            break
        mesh = mesh.extend(side)
    # A panel's two offsets must have one sign, so the anchor is an edge too.
    anchor = 0.5 if mesh.interval.integers else 0.0
    edges = np.unique(np.concatenate([mesh.edges, points, [anchor]]))
    start, end = sorted([innermost, mesh.edges[side]])
    offsets = edges[(edges >= start) & (edges <= end)] - anchor
    return replace(mesh, panels=tuple((anchor, *pair) for pair in pairwise(offsets.tolist())))


def _integrate_panels(mesh: Mesh, log_density: ArrayFunction, rule: Rule) -> FloatArray:
    x, weights, indices = mesh.create_nodes(rule)
    with np.errstate(divide="ignore"):  # the weights beside a pole may underflow
        log_weights = np.log(weights)
    logs = log_density(x)
    terms = np.where(logs < np.inf, logs, -np.inf) + log_weights
    return np.logaddexp.reduceat(terms, indices.searchsorted(np.arange(len(mesh))))
