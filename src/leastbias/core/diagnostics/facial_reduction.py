"""Targets on the boundary of the attainable set, which give some outcomes zero probability."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from leastbias.core.diagnostics.optimality import Result, compute_magnitudes
from leastbias.core.diagnostics.polytope import (
    ZERO_COMPONENT,
    find_minimum_norm_direction,
    find_separable_rows,
    remove_roundoff,
)
from leastbias.core.diagnostics.rank import find_null_space
from leastbias.core.features.blocks import FeatureBlock, get_working_set_size
from leastbias.core.features.sources import RowPredicate
from leastbias.core.linear_algebra import orthonormalize
from leastbias.core.penalty import MultiplierSigns
from leastbias.core.problem import DualProblem
from leastbias.core.protocols import LogPartition, SupportsFacialReduction, SupportsRowAccess
from leastbias.core.settings import EPSILON
from leastbias.types import BoolArray, FloatArray

RowClassifier = Callable[[FeatureBlock], FloatArray]

# Rows below these probabilities may be vanishing, from the boldest hypothesis to the safest.
_NEGLIGIBLE_PROBABILITIES = (1e-7, 1e-10, 1e-12)
# Targets lie on a face if they are within this fraction of the features' magnitudes from it.
_FACE_TOLERANCE = 1e-14
# A feature is constant if its range is within this multiple of its round-off.
_CONSTANT_RANGE_MARGIN = 4
# A projection counts as nonzero above this multiple of the relative round-off.
_PROJECTION_MARGIN = 10
# Keeps the round-off of a feature that is exactly zero positive, relative to its scale.
_MIN_RELATIVE_ROUNDOFF = 1e-100
# The direction raises each normalized row of the working set by 1, and must raise others by this.
_MIN_PROJECTION = 0.5
_MAX_WORKING_SET_ITERATIONS = 100
# A component of a diverging step counts if it is at least this fraction of the largest.
_MIN_DIVERGENT_COMPONENT = 1e-3


class Face(NamedTuple):
    """The problem on the outcomes that remain as the multipliers diverge along `direction`."""

    problem: DualProblem
    direction: FloatArray


def find_coordinate_face(problem: DualProblem, subsample: LogPartition | None) -> Face | None:
    """Return the face on which some targets are their feature's minimum or maximum."""
    objective, penalty, scaling = problem.objective, problem.penalty, problem.scaling
    if not isinstance(objective, SupportsRowAccess) or not objective.allows_zero_probability:
        return None
    source = objective.source
    if source.local_block.segments is not None:
        return None
    probes = [subsample.source, source] if isinstance(subsample, SupportsRowAccess) else [source]
    for probe in probes:
        minimum, maximum = probe.compute_column_ranges()
        is_at_minimum = penalty.is_exact & (penalty.upper <= minimum + problem.target_roundoff)
        is_at_maximum = penalty.is_exact & (penalty.lower >= maximum - problem.target_roundoff)
        if not (is_at_minimum | is_at_maximum).any():
            return None
    is_varying = maximum - minimum > _CONSTANT_RANGE_MARGIN * scaling.roundoff
    direction = (1.0 * is_at_minimum - is_at_maximum) * is_varying
    if not direction.any():
        return None
    # In units of each feature's own round-off, so that values which differ by no more remain.
    extremes = np.where(is_at_minimum, minimum, maximum)
    roundoff = 2 * EPSILON * np.abs(problem.origin + extremes)
    normal = direction / (roundoff + _MIN_RELATIVE_ROUNDOFF * scaling.total_scale)
    offset, tolerance = -extremes @ normal, np.abs(direction).sum()
    return _create_face(problem, direction, partial(_is_on_face, normal, offset, tolerance))


def find_approached_face(problem: DualProblem, result: Result) -> Face | None:
    """Return the face toward which `result` was diverging, if the targets lie on it."""
    objective = problem.objective
    if isinstance(objective, SupportsRowAccess):
        faces = _propose_row_faces(problem, objective, result)
    elif isinstance(objective, SupportsFacialReduction):
        faces = _propose_faces_along_step(problem, objective, result)
    else:
        return None
    return next((face for face in faces if _contains_targets(face, result)), None)


def _propose_faces_along_step(
    problem: DualProblem, objective: SupportsFacialReduction, result: Result
) -> Iterator[Face]:
    """Near the boundary, Newton's steps follow a recession direction, as in the end λ does."""
    for vector in (result.step, result.multipliers):
        magnitudes = np.abs(vector * problem.scaling.scale) * problem.penalty.is_exact
        is_diverging = magnitudes > _MIN_DIVERGENT_COMPONENT * magnitudes.max(initial=0.0)
        direction = problem.penalty.project_multipliers(vector * is_diverging)
        if not direction.any():
            continue
        if (restricted := objective.restrict_to_face(result.multipliers, direction)) is not None:
            yield Face(problem._replace(objective=restricted), direction)


def _contains_targets(face: Face, result: Result) -> bool:
    """Return whether the targets are on the face to within round-off, and not merely near it."""
    problem, direction = face
    evaluation = problem.objective.evaluate(result.multipliers)
    if not np.isfinite(evaluation.value):
        return False
    distance = direction @ (problem.penalty.get_active_bounds(direction) + evaluation.gradient)
    roundoff = _FACE_TOLERANCE * compute_magnitudes(problem, evaluation) + problem.target_roundoff
    return bool(distance <= np.abs(direction) @ roundoff)


def _is_on_face(
    normal: FloatArray, offset: float, tolerance: float, block: FeatureBlock
) -> BoolArray:
    if block.segments is not None:
        return block.subtract_minima(block.matvec(normal)) <= tolerance
    return block.matvec(normal) + offset <= tolerance


def _create_face(
    problem: DualProblem, direction: FloatArray, predicate: RowPredicate
) -> Face | None:
    source = problem.source
    assert source is not None
    remaining = source.filter_rows(predicate)
    if remaining is None or remaining.prior.row_count == source.prior.row_count:
        return None
    return Face(problem.restrict_to_rows(remaining), direction)


def _propose_row_faces(
    problem: DualProblem, objective: SupportsRowAccess, result: Result
) -> Iterator[Face]:
    """Yield the smallest face that contains all rows above each negligible probability."""
    if not objective.allows_zero_probability:
        return
    signs, previous_count = problem.find_optimal_signs(result.multipliers, result.evaluation), 0
    for probability in _NEGLIGIBLE_PROBABILITIES:
        classify = objective.create_row_classifier(
            result.multipliers, result.evaluation, probability
        )
        count = sum(objective.source.map_blocks(partial(_count_negligible_rows, classify)))
        if not count:
            return
        if count != previous_count:
            if (face := _find_exposed_face(problem, objective, classify, signs)) is None:
                return
            yield face
        previous_count = count


def _count_negligible_rows(classify: RowClassifier, block: FeatureBlock) -> int:
    return int((classify(block) > 0).sum())


def _find_exposed_face(
    problem: DualProblem,
    objective: SupportsRowAccess,
    classify: RowClassifier,
    signs: MultiplierSigns,
) -> Face | None:
    """Find a direction that raises negligible rows, moves no free one and raises no saturated one.

    Which rows such a direction can raise is a question about a cone, independent of the targets.
    """
    source, scale = objective.source, problem.scaling.scale
    # Each column of `axes` is an intercept followed by scaled multipliers.
    if (free_rows := source.filter_rows(lambda block: classify(block) == 0)) is None:
        axes = np.eye(len(scale) + 1)[:, np.append(True, signs.is_free)]
    else:
        null_space = find_null_space(problem.restrict_to_rows(free_rows), signs.is_free)
        basis = orthonormalize(null_space.basis * scale[:, None])
        reference = free_rows.local_block.get_dense_rows(np.zeros(1, np.intp))[0]
        axes = np.vstack([-(reference / scale) @ basis, basis])
    if not axes.size:
        return None
    relative_roundoff = (problem.scaling.roundoff / scale)[axes[1:].any(axis=1)].max(initial=0.0)
    tolerance = max(ZERO_COMPONENT, _PROJECTION_MARGIN * relative_roundoff)
    find_violations = partial(
        _find_violating_rows, classify, axes / np.append(1.0, scale)[:, None], tolerance
    )

    # The working set holds each row's class and then its vector. It grows until all rows comply.
    working_set = np.pad(signs.compute_cone_normals(axes[1:]), ((0, 0), (1, 0)))
    subspace, coefficients = np.eye(axes.shape[1]), np.zeros(axes.shape[1])
    for _ in range(_MAX_WORKING_SET_ITERATIONS):
        violations = np.vstack(source.map_blocks(partial(find_violations, subspace, coefficients)))
        if not len(violations):
            break
        working_set = np.vstack([working_set, violations])
        is_separable, subspace = find_separable_rows(working_set[:, 1:], tolerance)
        is_vanishing = is_separable & (working_set[:, 0] > 0)
        vectors, coefficients = working_set[:, 1:] @ subspace, np.zeros(len(subspace))
        if is_vanishing.any():
            coefficients = subspace @ find_minimum_norm_direction(
                vectors[is_vanishing], vectors[is_separable & ~is_vanishing]
            )
    else:
        return None
    if not coefficients.any():
        return None
    exposing = axes @ coefficients / np.linalg.norm(coefficients)
    normal = exposing[1:] / scale
    direction = signs.project_multipliers(remove_roundoff(exposing[1:])) / scale
    return _create_face(problem, direction, partial(_is_on_face, normal, exposing[0], tolerance))


def _find_violating_rows(
    classify: RowClassifier,
    axes: FloatArray,
    tolerance: float,
    subspace: FloatArray,
    coefficients: FloatArray,
    block: FeatureBlock,
) -> FloatArray:
    """Return the class and unit vector of a few rows that the direction does not account for."""
    classes = classify(block)
    indices = np.flatnonzero(classes)
    if not indices.size:
        return np.zeros((0, 1 + axes.shape[1]))
    if (segments := block.segments) is None:
        vectors = block.select_rows(indices).matvec(axes[1:]) + axes[0]
    else:
        projections = block.matvec(axes[1:])
        references = segments.find_argmin(np.abs(classes))[segments.labels[indices]]
        vectors = projections[indices] - projections[references]
    classes = classes[indices]
    vectors *= classes[:, None]
    norms = np.linalg.norm(vectors @ subspace, axis=1)
    indices = np.flatnonzero(norms > tolerance)
    classes, vectors = classes[indices], vectors[indices] / norms[indices, None]
    products = vectors @ coefficients
    required = np.where(classes > 0, _MIN_PROJECTION, -tolerance * np.linalg.norm(coefficients))
    indices = np.flatnonzero(products < required)
    # Take the worst rows and a spread of the others, without duplicates.
    tie_breaker = np.random.default_rng(0).uniform(1, 2, axes.shape[1]) * tolerance**0.5
    keys = products[indices] + vectors[indices] @ tie_breaker
    indices = indices[np.unique(keys, return_index=True)[1]]
    count = get_working_set_size(axes.shape[1])
    indices = np.append(indices[:count], indices[count :: len(indices) // count + 1])
    return np.column_stack([classes[indices], vectors[indices]])
