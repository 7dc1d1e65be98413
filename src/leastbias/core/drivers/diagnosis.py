"""The general path of `maximize_entropy`: faces, collinearity, conditioning and infeasibility."""

from typing import NamedTuple

import numpy as np

from leastbias.core.diagnostics.facial_reduction import (
    Face,
    find_approached_face,
    find_coordinate_face,
)
from leastbias.core.diagnostics.infeasibility import (
    raise_if_unbounded,
    restore_feasibility,
)
from leastbias.core.diagnostics.matrix_free import minimize_norm_iteratively
from leastbias.core.diagnostics.minimum_norm import minimize_norm
from leastbias.core.diagnostics.optimality import (
    Result,
    is_optimal,
    resolves_all_directions,
    satisfies_kkt_conditions,
)
from leastbias.core.diagnostics.rank import NullSpace, find_null_space
from leastbias.core.drivers.refinement import refine_with_whitening, solve_on_nearest_rows
from leastbias.core.optimize.newton import Status, make_convergence_error
from leastbias.core.optimize.warm_start import draw_subsample, minimize_dual
from leastbias.core.problem import DualProblem
from leastbias.core.settings import MAX_DENSE_HESSIAN_FEATURES
from leastbias.types import BoolArray, FloatArray

# A feasible problem rarely needs more iterations, so after these, feasibility is checked.
_UNCHECKED_MAX_ITERATIONS = 60
# Above this residual, a minimization is not slowed by narrowness but far from any solution.
_MAX_NARROW_RESIDUAL = 1e-2
# A residual below this may lie in a direction that the Hessian does not resolve.
_MAX_UNRESOLVED_RESIDUAL = 1e-5
# Without a null space, a multiplier that the projection moves by more than this is redundant.
_REDUNDANCY_RTOL, _REDUNDANCY_ATOL = 1e-6, 1e-9


class _Candidate(NamedTuple):
    problem: DualProblem  # restricted to the face, if there is one
    result: Result
    null_space: NullSpace  # among the equalities
    is_optimal: bool
    is_resolved: bool = False
    face_direction: FloatArray | None = None


class DiagnosedOptimum(NamedTuple):
    """An optimal `result` of `problem`, which is restricted to the face if there is one."""

    problem: DualProblem
    result: Result
    residual: float  # against the targets as they were given
    multipliers: FloatArray  # of minimum norm, and infinite on the boundary
    is_redundant: BoolArray
    is_resolved: bool


def minimize_with_diagnosis(problem: DualProblem, initial: FloatArray) -> DiagnosedOptimum:
    """Minimize briefly; if that fails, check feasibility and minimize at length.

    Raises
    ------
    Infeasible, NotConverged
    """
    candidate = _find_candidate(problem, initial, is_feasible=False)
    if not candidate.is_optimal:
        feasible_problem = restore_feasibility(problem, candidate.result)
        candidate = _find_candidate(feasible_problem, np.zeros(len(initial)), is_feasible=True)
    elif _may_be_outside_boundary(problem, candidate):
        restore_feasibility(problem, candidate.result)
    result = candidate.result
    residual = problem.compute_max_residual(result.multipliers, result.evaluation)
    if not candidate.is_optimal:
        raise_if_unbounded(problem, result)
        raise make_convergence_error(residual, result.iteration_count)

    multipliers, is_redundant = _select_minimum_norm(candidate)
    if (direction := candidate.face_direction) is not None:
        multipliers = np.where(direction, np.copysign(np.inf, direction), multipliers)
        is_redundant = find_null_space(problem, is_redundant).is_involved
    return DiagnosedOptimum(
        candidate.problem, result, residual, multipliers, is_redundant, candidate.is_resolved
    )


def _may_be_outside_boundary(problem: DualProblem, candidate: _Candidate) -> bool:
    """Return whether a boundary solution misses a target by more than the feasibility tolerance.

    The optimality check is the looser of the two for small targets. Without this test, the verdict
    on such a problem would depend on whether the first minimization happened to reach the face.
    """
    result = candidate.result
    if candidate.face_direction is None and result.step_converged:
        return False
    residuals = problem.compute_residuals(result.multipliers, result.evaluation)
    relative_residuals = (residuals / problem.feasibility_tolerance)[problem.penalty.is_exact]
    return bool(np.linalg.norm(relative_residuals) > 1)


def _find_candidate(problem: DualProblem, initial: FloatArray, *, is_feasible: bool) -> _Candidate:
    """Minimize, reducing to a face where needed. Unless `is_feasible`, give up early."""
    subsample = draw_subsample(problem.objective)
    if (face := find_coordinate_face(problem, subsample)) is not None:
        candidate = _find_candidate_on_face(face, is_feasible=is_feasible)
        if candidate.is_optimal or not is_feasible:
            return candidate

    # Redundant constraints are left out of the minimization, but not out of the check.
    null_space = find_null_space(problem, problem.penalty.is_equality)
    reduced, initial = _remove_redundant_constraints(problem, null_space, initial)
    limit = problem.settings.max_iterations
    if not is_feasible:
        limit = min(_UNCHECKED_MAX_ITERATIONS, limit)
    result = minimize_dual(reduced, initial, subsample, limit)
    if result.status is Status.UNBOUNDED and not satisfies_kkt_conditions(problem, result):
        return _Candidate(problem, result, null_space, is_optimal=False)
    if not result.step_converged and result.residual < _MAX_NARROW_RESIDUAL:
        result = solve_on_nearest_rows(reduced, result) or result

    is_stationary = satisfies_kkt_conditions(problem, result)
    is_diverging = is_stationary and not result.step_converged
    if is_diverging and (face := find_approached_face(problem, result)) is not None:
        candidate = _find_candidate_on_face(face, is_feasible=True)
        if candidate.is_optimal:
            return candidate
    is_resolved = result.step_converged and resolves_all_directions(result.hessian, reduced.penalty)
    if not is_resolved:
        if is_stationary or is_feasible:
            result = refine_with_whitening(reduced, result).result
        elif result.residual < _MAX_UNRESOLVED_RESIDUAL:
            # An unresolved refinement may be diverging, which the feasibility check must decide.
            refinement = refine_with_whitening(reduced, result)
            result = refinement.result if refinement.is_resolved else result
    return _Candidate(problem, result, null_space, is_optimal(problem, result), is_resolved)


def _find_candidate_on_face(face: Face, *, is_feasible: bool) -> _Candidate:
    problem, direction = face
    candidate = _find_candidate(problem, np.zeros(len(direction)), is_feasible=is_feasible)
    if candidate.face_direction is not None:
        direction = np.where(direction, direction, candidate.face_direction)
    return candidate._replace(face_direction=direction)


def _remove_redundant_constraints(
    problem: DualProblem, null_space: NullSpace, initial: FloatArray
) -> tuple[DualProblem, FloatArray]:
    """Return the reduced problem, and an equivalent start that uses only what remains."""
    penalty, is_redundant = problem.penalty, np.zeros(len(initial), bool)
    if (penalty.is_exact & ~penalty.is_equality).any():
        is_redundant = find_null_space(problem, penalty.is_exact).is_constant
    is_redundant[null_space.redundant_indices] = True
    penalty = penalty.keep_constraints(~is_redundant)
    initial = initial - null_space.basis @ initial[null_space.redundant_indices]
    return problem._replace(penalty=penalty), penalty.project_multipliers(initial)


def _select_minimum_norm(candidate: _Candidate) -> tuple[FloatArray, BoolArray]:
    """Return the multipliers of minimum norm, and the features that are collinear."""
    problem, result, null_space = candidate.problem, candidate.result, candidate.null_space
    is_equality = problem.penalty.is_equality
    if problem.feature_count > MAX_DENSE_HESSIAN_FEATURES and (block := problem.block) is not None:
        multipliers = minimize_norm_iteratively(block, result.multipliers, is_equality)
        return multipliers, ~np.isclose(
            multipliers, result.multipliers, _REDUNDANCY_RTOL, _REDUNDANCY_ATOL
        )
    signs = problem.find_optimal_signs(result.multipliers, result.evaluation)
    if (signs.is_free != is_equality).any():
        null_space = find_null_space(problem, signs.is_free)
    multipliers = minimize_norm(null_space, result.multipliers, signs, problem.scaling.scale)
    return multipliers, null_space.is_involved
