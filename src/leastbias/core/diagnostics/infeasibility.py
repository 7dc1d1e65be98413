"""Proofs that the constraints cannot hold together, and the subset that is responsible."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from leastbias.core.diagnostics.polytope import ZERO_DISTANCE, Oracle, project_origin
from leastbias.core.features.blocks import get_working_set_size
from leastbias.core.features.segments import sum_by_label
from leastbias.core.optimize.newton import OptimizeResult
from leastbias.core.optimize.warm_start import draw_subsample, minimize_dual
from leastbias.core.penalty import Penalty
from leastbias.core.problem import LOWER_BOUND_MARGIN, DualProblem
from leastbias.core.protocols import Evaluation, LogPartition, SupportsLinearMinimization
from leastbias.core.settings import (
    MAX_DENSE_HESSIAN_FEATURES,
    MAX_SERIAL_ELEMENTS,
    PROBE_MAX_ITERATIONS,
    TOLERANCE,
)
from leastbias.errors import Infeasible
from leastbias.types import BoolArray, FloatArray, IndexArray

# Distances are in units that make each feasibility tolerance this long, so about the scale.
_FEASIBLE_DISTANCE = TOLERANCE
# Among very many features, only so many are searched, in a dense copy of at most this size.
_MAX_CANDIDATES, _MAX_CANDIDATE_ELEMENTS = 100, 50_000_000
# The round-off of targets that were projected on the hull, relative to the scale.
_PROJECTION_ROUNDOFF = 1e-13
# The number of working sets whose vertices are kept to start the next projection.
_RETAINED_WORKING_SETS = 3
# Iterations after the proof: to order the candidates, and to find the nearest targets. A polytope
# needs fewer; on a curved set they stop with targets that are attainable and nearly the nearest.
_ORDERING_REFINEMENTS, _NEAREST_REFINEMENTS = 15, 60
_MAX_LISTED_VALUES = 10


def find_irreducible_subset(
    candidates: Sequence[int], is_infeasible: Callable[[list[int]], bool]
) -> list[int]:
    """Return an infeasible subset of `candidates` from which no member can be removed.

    This is the deletion filter. Most candidates usually play no part, so they are removed in
    batches that are halved on failure, in the order given: list the least likely first.
    """
    subset = list(candidates)
    middle = len(subset) // 2
    batches = [subset[:middle], subset[middle:]]
    while batches:
        batch = batches.pop(0)
        removed = set(batch)
        remainder = [index for index in subset if index not in removed]
        if batch and remainder and is_infeasible(remainder):
            subset = remainder
        elif len(batch) > 1:
            middle = (len(batch) + 1) // 2
            batches[:0] = [batch[:middle], batch[middle:]]
    return sorted(subset)


def list_oracles(objective: LogPartition) -> list[Oracle]:
    """Return the sources of extreme points, the cheapest first; none without the capability."""
    candidates: list[object] = [objective]
    if not objective.cost_model.has_many_vertices:
        candidates.insert(0, draw_subsample(objective))
    return [c.find_extreme_points for c in candidates if isinstance(c, SupportsLinearMinimization)]


def check_feasibility(objective: LogPartition, penalty: Penalty) -> None:
    """Raise `Infeasible` if a hyperplane separates the targets from the attainable set."""
    restore_feasibility(DualProblem.from_objective(objective, penalty))


def restore_feasibility(
    problem: DualProblem, result: OptimizeResult[Evaluation] | None = None
) -> DualProblem:
    """Return the problem with targets that are only just out of reach moved to the boundary.

    `result` is a failed minimization, whose largest multipliers are the first candidates.

    Raises
    ------
    Infeasible
        If a separating hyperplane or the dual's lower bound proves the targets further out.
    """
    is_exact, objective = problem.penalty.is_exact, problem.objective
    if not is_exact.any():
        return problem
    if (
        not isinstance(objective, SupportsLinearMinimization)
        or objective.cost_model.has_many_vertices
    ):
        if result is not None:
            raise_if_unbounded(problem, result)
        relaxation = problem.activity_tolerance * is_exact
        return problem._replace(penalty=problem.penalty.relax_bounds(relaxation))
    _raise_if_out_of_range(problem)

    indices, searched = np.arange(problem.feature_count), problem
    if problem.feature_count > MAX_DENSE_HESSIAN_FEATURES and (block := problem.block) is not None:
        count = min(_MAX_CANDIDATES, _MAX_CANDIDATE_ELEMENTS // block.row_count + 2)
        multipliers = np.zeros(len(indices)) if result is None else result.multipliers
        indices = np.sort(_order_candidates(problem, multipliers)[::-1][:count])
        searched = problem.select_features(indices)
    hull = _HullProjector(searched)
    gap = hull.measure_gap(np.flatnonzero(searched.penalty.is_exact), _ORDERING_REFINEMENTS)
    if gap.min_distance > _FEASIBLE_DISTANCE:
        candidates = _order_candidates(searched, gap.direction).tolist()
        conflict = np.array(find_irreducible_subset(candidates, hull.is_infeasible))
        nearest = hull.find_nearest_targets(conflict)
        direction = nearest.direction[conflict]
        raise _make_infeasible_error(problem, indices[conflict], nearest.expectations, direction)
    is_just_outside = gap.min_distance > 0 and gap.max_distance <= 2 * _FEASIBLE_DISTANCE
    if searched is not problem or not is_just_outside:
        return problem
    lower, upper, variance = (part.copy() for part in problem.penalty)
    lower[is_exact] = np.minimum(lower[is_exact], gap.expectations)
    upper[is_exact] = np.maximum(upper[is_exact], gap.expectations)
    is_equality = problem.penalty.is_equality
    lower[is_equality] = upper[is_equality] = gap.expectations[is_equality[is_exact]]
    roundoff = problem.target_roundoff + _PROJECTION_ROUNDOFF * problem.scaling.total_scale
    return problem._replace(penalty=Penalty(lower, upper, variance), target_roundoff=roundoff)


def _order_candidates(problem: DualProblem, direction: FloatArray) -> IndexArray:
    """Return the exact constraints, those with the smallest component of `direction` first."""
    order = np.argsort(np.abs(direction) * problem.scaling.total_scale)
    return order[problem.penalty.is_exact[order]]


@np.errstate(over="ignore", invalid="ignore")  # the multipliers may have diverged
def proves_infeasibility(problem: DualProblem, result: OptimizeResult[Evaluation]) -> bool:
    """Return whether the dual would be below its bound even with each target relaxed a little."""
    value = result.evaluation.value + problem.penalty.evaluate(result.multipliers)
    value += float(np.abs(result.multipliers) @ problem.activity_tolerance)
    margin = LOWER_BOUND_MARGIN / 2 * problem.scaling.total_count
    return bool(value < problem.compute_lower_bound() + margin)


def raise_if_unbounded(problem: DualProblem, result: OptimizeResult[Evaluation]) -> None:
    """Raise `Infeasible` if the dual has fallen below its bound."""
    if not proves_infeasibility(problem, result):
        return
    candidates = _order_candidates(problem, result.multipliers).tolist()
    conflict = None
    if (subsample := draw_subsample(problem.objective)) is not None:
        is_sample_unbounded = partial(_is_unbounded, problem._replace(objective=subsample))
        if is_sample_unbounded(candidates):
            conflict = find_irreducible_subset(candidates, is_sample_unbounded)
    # A conflict that only the subsample has is of no use.
    if conflict is None or not _is_unbounded(problem, conflict):
        conflict = find_irreducible_subset(candidates, partial(_is_unbounded, problem))

    # Dozens of extreme points of streamed rows would cost several times the passes made so far.
    indices, block = np.array(conflict), problem.block
    if (
        isinstance(problem.objective, SupportsLinearMinimization)
        and block is not None
        and block.row_count * len(indices) <= _MAX_CANDIDATE_ELEMENTS
    ):
        hull = _HullProjector(problem.select_features(indices))
        gap = hull.find_nearest_targets(np.arange(len(indices)))
        if gap.min_distance > 0:
            raise _make_infeasible_error(problem, indices, gap.expectations, gap.direction)
    raise Infeasible(f"Facts {_format_values(conflict)} cannot hold together.", conflict)


def _is_unbounded(problem: DualProblem, subset: list[int]) -> bool:
    block = problem.block
    if block is not None and block.row_count * len(subset) <= MAX_SERIAL_ELEMENTS:
        problem = problem.select_features(np.array(subset))
    else:
        mask = np.isin(np.arange(problem.feature_count), subset)
        problem = problem._replace(penalty=problem.penalty.keep_constraints(mask))
    zeros, subsample = np.zeros(problem.feature_count), draw_subsample(problem.objective)
    result = minimize_dual(problem, zeros, subsample, PROBE_MAX_ITERATIONS)
    return proves_infeasibility(problem, result)


def _raise_if_out_of_range(problem: DualProblem) -> None:
    source, penalty = problem.source, problem.penalty
    if source is None or source.local_block.segments is not None:
        return
    minimum, maximum = source.compute_column_ranges()
    nearest = np.clip(np.clip(minimum, penalty.lower, penalty.upper), minimum, maximum)
    distances = np.maximum(penalty.lower - nearest, nearest - penalty.upper)
    first = np.flatnonzero((distances > problem.feasibility_tolerance) & penalty.is_exact)[:1]
    if first.size:
        direction = np.where(nearest > penalty.upper, 1.0, -1.0)
        raise _make_infeasible_error(problem, first, nearest[first], direction[first])


def _make_infeasible_error(
    problem: DualProblem, conflict: IndexArray, expectations: FloatArray, direction: FloatArray
) -> Infeasible:
    nearest = (expectations + problem.origin[conflict]).tolist()
    values = _format_values([f"{value:.12g}" for value in nearest])
    if len(conflict) == 1:
        side = "more" if expectations[0] < problem.penalty.lower[conflict[0]] else "less"
        message = f"Fact {conflict[0]} cannot hold: its expectation can be no {side} than {values}."
    else:
        message = (
            f"Facts {_format_values(conflict.tolist())} cannot hold together. Drop one, or change "
            f"the targets: the nearest that can hold are {values}."
        )
    return Infeasible(message, conflict.tolist(), nearest, direction.tolist())


def _format_values(values: Sequence[object]) -> str:
    listed = ", ".join(map(str, values[:_MAX_LISTED_VALUES]))
    if len(values) > _MAX_LISTED_VALUES:
        return f"{listed} and {len(values) - _MAX_LISTED_VALUES:,} more"
    return listed


class _Gap(NamedTuple):
    """From the targets of some constraints to the nearest attainable expectations."""

    expectations: FloatArray  # of those constraints
    direction: FloatArray  # over all features: the normal of a separating hyperplane
    min_distance: float  # as proved by that hyperplane
    max_distance: float


class _HullProjector:
    """Projects subsets of the targets on the attainable set, reusing the vertices found so far."""

    def __init__(self, problem: DualProblem) -> None:
        self._penalty, self._feature_count = problem.penalty, problem.feature_count
        self._oracles = list_oracles(problem.objective)
        self._scale = problem.scaling.total_scale
        self._vertices = self._oracles[0](1 / self._scale)
        self._tolerance_units = problem.feasibility_tolerance / _FEASIBLE_DISTANCE

    def is_infeasible(self, subset: list[int]) -> bool:
        gap = self.measure_gap(np.array(subset), 0)
        return gap.min_distance > _FEASIBLE_DISTANCE

    def find_nearest_targets(self, conflict: IndexArray) -> _Gap:
        """Return the gap of constraints that are known to be infeasible, in units of the scale."""
        return self._project(conflict, self._scale, -np.inf, _NEAREST_REFINEMENTS)

    def measure_gap(self, subset: IndexArray, refinement_count: int) -> _Gap:
        """Return the gap in units of the feasibility tolerance."""
        return self._project(
            subset, self._tolerance_units, 2 * _FEASIBLE_DISTANCE, refinement_count
        )

    def _project(
        self,
        subset: IndexArray,
        units: FloatArray,
        sufficient_distance: float,
        refinement_count: int,
    ) -> _Gap:
        mask: BoolArray = np.isin(np.arange(self._feature_count), subset)
        indices, bounds, factors = self._penalty.list_inequalities(
            mask, units, split_equalities=False
        )
        is_inequality = ~self._penalty.is_equality[indices]

        def get_violations(vertices: FloatArray) -> FloatArray:
            return (vertices[:, indices] - bounds) * factors

        def get_direction(normal: FloatArray) -> FloatArray:
            return sum_by_label(indices, normal * factors, self._feature_count)

        def adapt_oracle(oracle: Oracle) -> Oracle:
            return lambda normal: oracle(get_direction(normal))

        oracles = [adapt_oracle(oracle) for oracle in self._oracles]
        rays = np.eye(len(indices))[is_inequality]
        projection = project_origin(
            self._vertices, rays, oracles, get_violations, sufficient_distance, refinement_count
        )
        expectations = projection.weights @ projection.vertices
        retained_count = _RETAINED_WORKING_SETS * get_working_set_size(self._feature_count)
        retained = np.vstack([projection.vertices, self._vertices[-retained_count:]])
        self._vertices = np.unique(retained, axis=0)

        violations = get_violations(expectations[None])[0]
        violations = np.where(is_inequality, np.maximum(violations, 0), violations)
        normal = np.where(is_inequality, np.maximum(projection.point, 0), projection.point)
        min_distance, max_distance = 0.0, float(np.linalg.norm(violations))
        if max_distance > ZERO_DISTANCE and normal.any():
            normal /= np.linalg.norm(normal)
            min_distance = float((get_violations(oracles[-1](normal)) @ normal).min())
        return _Gap(expectations[mask], get_direction(normal), min_distance, max_distance)
