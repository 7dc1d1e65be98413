"""Projection on a convex hull, and the recession directions of a cone.

Both rest on non-negative least squares, which is exact to round-off. The tolerance of a linear
program could not tell a target 1e-9 from the boundary from one on it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from leastbias.core.features.blocks import get_working_set_size
from leastbias.core.linear_algebra import compute_r_factor
from leastbias.core.settings import COLLINEARITY_TOLERANCE
from leastbias.types import BoolArray, FloatArray, IndexArray

# Returns points of a convex set as rows, including one with the least projection on a direction.
Oracle = Callable[[FloatArray], FloatArray]

# A relative distance this small is round-off.
ZERO_DISTANCE = 1e-15
# A component this much smaller than the largest is round-off.
ZERO_COMPONENT = COLLINEARITY_TOLERANCE / 100
# Unit vectors span a direction only with a singular value above this.
MIN_SINGULAR_VALUE = 100 * COLLINEARITY_TOLERANCE
# A vertex joins the working set if it improves the squared distance by this fraction.
_MIN_IMPROVEMENT = 1e-10
# On a polytope the projection is finite. On a curved set it only converges, and stops here.
_MAX_PROJECTION_ITERATIONS = 500
_NNLS_ITERATIONS_PER_COLUMN = 100


class Projection(NamedTuple):
    point: FloatArray
    vertices: FloatArray  # of which the point is a mixture
    weights: FloatArray


def project_origin(
    vertices: FloatArray,
    rays: FloatArray,
    oracles: Sequence[Oracle],
    get_coordinates: Callable[[FloatArray], FloatArray] = lambda vertices: vertices,
    sufficient_distance: float = np.inf,
    refinement_count: int = 0,
) -> Projection:
    """Return the point nearest the origin in a convex hull plus the cone of the rows of `rays`.

    Only a working set of `vertices` is held. Each oracle is asked for more when those before it
    have none; the last covers the whole hull. Once that one has proved the distance greater than
    `sufficient_distance`, the search makes at most `refinement_count` further iterations.
    """
    scale = max(np.linalg.norm(get_coordinates(vertices), axis=1).min(), 1.0)
    right_side = np.append(np.zeros(rays.shape[1]), scale)
    previous_distance = np.inf
    for _ in range(_MAX_PROJECTION_ITERATIONS):
        # Asking softly that the weights sum to one changes only their common factor.
        sum_row = np.append(np.full(len(vertices), scale), np.zeros(len(rays)))
        matrix = np.vstack([np.vstack([get_coordinates(vertices), rays]).T, sum_row])
        solution = _solve_nonnegative(matrix, right_side)
        active, residual = matrix[:, solution > 0], matrix @ solution - right_side
        # A short residual is mostly round-off until it is made orthogonal again.
        residual -= active @ np.linalg.lstsq(active, residual)[0]
        weights = solution[: len(vertices)]
        total = weights.sum()
        point = residual[:-1] / total
        projection = Projection(point, vertices[weights > 0], weights[weights > 0] / total)
        distance = float(np.linalg.norm(point))
        if distance < ZERO_DISTANCE * scale or distance >= previous_distance:
            break
        for oracle in oracles:
            candidates = oracle(point)
            products = get_coordinates(candidates) @ point
            new_vertices = candidates[products < distance**2 * (1 - _MIN_IMPROVEMENT)]
            if len(new_vertices):
                break
        if oracle is oracles[-1] and products.min() > sufficient_distance * distance:
            refinement_count -= 1
        if refinement_count < 0 or not len(new_vertices):
            break
        vertices, previous_distance = np.vstack([vertices, new_vertices]), distance
    return projection


def _solve_nonnegative(matrix: FloatArray, right_side: FloatArray) -> FloatArray:
    from scipy.optimize import lsq_linear, nnls

    solution = nnls(matrix, right_side, maxiter=_NNLS_ITERATIONS_PER_COLUMN * max(matrix.shape))[0]
    active = matrix[:, solution > 0]
    # Where columns are collinear, `nnls` can return a solution that is not optimal.
    residual = active @ solution[solution > 0] - right_side
    gradient = residual @ active / np.linalg.norm(active, axis=0)
    if np.abs(gradient).max(initial=0) > COLLINEARITY_TOLERANCE * np.linalg.norm(right_side):
        return lsq_linear(matrix, right_side, (0, np.inf), "bvls", ZERO_DISTANCE).x
    return solution


def _project_origin_on_points(points: FloatArray, rays: FloatArray) -> Projection:
    count = get_working_set_size(points.shape[1])

    def find_extreme_points(direction: FloatArray) -> FloatArray:
        return points[(points @ direction).argpartition(min(count, len(points) - 1))[:count]]

    return project_origin(points[:: len(points) // count + 1], rays, [find_extreme_points])


def find_separable_rows(
    vectors: FloatArray, tolerance: float = COLLINEARITY_TOLERANCE
) -> tuple[BoolArray, FloatArray]:
    """Return the rows that some d with vectors·d ≥ 0 makes positive, and a basis that spans d.

    Rows with a positive combination of zero must all be orthogonal to d. They are projected out
    until the rest lie in an open half-space. The basis is orthonormal.
    """
    basis = np.eye(vectors.shape[1])
    indices: IndexArray = np.arange(len(vectors))
    is_separable = np.zeros(len(vectors), bool)
    while True:
        norms = np.linalg.norm(vectors, axis=1)
        is_nonzero = norms > tolerance
        indices, vectors = indices[is_nonzero], vectors[is_nonzero]
        if not len(indices):
            return is_separable, basis
        projection = _project_origin_on_points(vectors / norms[is_nonzero, None], vectors[:0])
        if np.linalg.norm(projection.point) > COLLINEARITY_TOLERANCE:
            is_separable[indices] = True
            return is_separable, basis
        cancelling = projection.vertices[projection.weights > COLLINEARITY_TOLERANCE]
        singular_values, axes = np.linalg.svd(compute_r_factor(cancelling))[1:]
        complement = axes[(singular_values > MIN_SINGULAR_VALUE).sum() :].T
        vectors, basis = vectors @ complement, basis @ complement


def find_minimum_norm_direction(positive: FloatArray, nonnegative: FloatArray) -> FloatArray:
    """Return the shortest d with positive·d ≥ 1 and nonnegative·d ≥ 0, given that one exists."""
    scale = np.linalg.norm(positive, axis=1).min()
    point = _project_origin_on_points(positive / scale, nonnegative).point
    return point / (point @ point) / scale


def remove_roundoff(direction: FloatArray) -> FloatArray:
    return np.where(np.abs(direction) > ZERO_COMPONENT * np.abs(direction).max(), direction, 0.0)
