"""The solver for facts that are nonlinear in the probabilities.

Each iteration linearises those facts at the current moments, solves the linear problem, and
measures the moments again. A fixed point satisfies the facts and is stationary for the entropy.
Anderson acceleration speeds up the convergence.
"""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Generic, NamedTuple

import numpy as np

from leastbias.core import AndersonAccelerator, make_convergence_error, maximize_multistart
from leastbias.errors import Infeasible, NoMaximum, NotConverged
from leastbias.facts.backend import Backend, FactSolution, SolutionT
from leastbias.facts.constraints import Fact, LinearConstraint
from leastbias.facts.expressions import TRUE, Expression
from leastbias.facts.moment_space import MomentPoint, MomentSpace, compute_distance
from leastbias.facts.statistics import Measure, make_moment, measure_moments
from leastbias.types import FloatArray

# Convergence is linear, and slow only near a bifurcation; most runs take under 30 iterations.
_MAX_ITERATIONS = 300
# The thresholds below are distances between the moments of two iterates, in units of their scale.
# The facts are violated by about the square of that distance.
_TOLERANCE = 1e-9
# Accepted once round-off keeps the distance from halving.
_STALLED_TOLERANCE = 1e-7
# With relaxed facts the result only suggests feasible targets, which are printed to four digits.
_RELAXED_TOLERANCE = 1e-3
# Starts that come this close converge to the same fixed point.
_SAME_POINT_TOLERANCE = 1e-3
# A start is abandoned when the relaxed iteration has converged this far and the linearisation is
# still infeasible, or when that has been infeasible this many times.
_INFEASIBLE_TOLERANCE, _MAX_INFEASIBLE_ITERATIONS = 1e-4, 10

# A scale that has grown by this factor suggests that the entropy is unbounded.
_MAX_SCALE_GROWTH = 1e25
# Extrapolation may divide a positive moment by at most this, so that it stays positive.
_MAX_SHRINK_FACTOR = 10
# In nats. Local maxima this close differ only by round-off, as mirror images do.
_TIE_TOLERANCE = 1e-9

# A relaxed constraint gets this fraction of its feature's standard deviation as noise: little
# enough to approach the boundary, and enough to keep the multipliers moderate.
_RELAXATION_NOISE_RATIO = 3e-3
# A fact linearised at the prior can have a constant feature. The floor of its standard deviation
# is this fraction of its residual.
_MIN_STD_RESIDUAL_RATIO = 1e-2

# A fact is verified if its violation is within any of these fractions: of its value, of its
# feature's standard deviation, or of its initial value. The last covers a target of zero.
_VALUE_RTOL, _STD_RTOL, _INITIAL_VALUE_RTOL = 1e-8, 1e-7, 1e-12


class _FixedPoint(NamedTuple, Generic[SolutionT]):
    solution: FactSolution[SolutionT]
    point: MomentPoint


def solve_nonlinear_facts(
    facts: Sequence[Fact],
    backend: Backend[SolutionT],
    start_count: int,
    relaxed_indices: Collection[int] = (),
) -> FactSolution[SolutionT]:
    """Return the best local maximum from `start_count` seeded starts.

    The facts at `relaxed_indices` are approached as closely as the others allow.
    """
    problem = _NonlinearProblem(facts, backend, relaxed_indices)
    space = problem.space
    if not problem.nonlinear_indices:
        return problem.solve_linearization(space.initial.values, relaxed_indices)
    if space.is_determined:
        with suppress(NotConverged):
            return problem.find_fixed_point(space.initial).solution
    return _solve_from_many_starts(problem, start_count)


def _solve_from_many_starts(
    problem: "_NonlinearProblem[SolutionT]", start_count: int
) -> FactSolution[SolutionT]:
    space = problem.space
    fixed_points: list[_FixedPoint[SolutionT]] = []
    infeasible_errors: list[Infeasible] = []

    def maximize_local(
        start_index: int, rng: "np.random.Generator"
    ) -> tuple[_FixedPoint[SolutionT], float]:
        shift = rng.normal(size=len(space.initial.values))
        start = space.initial if start_index == 0 else space.shift_initial_point(shift)
        try:
            fixed_point = problem.find_fixed_point(start, fixed_points)
        except Infeasible as error:
            infeasible_errors.append(error)
            raise
        except NoMaximum as error:
            if start_index == 0:
                raise
            # A random start may diverge although a maximum exists.
            raise NotConverged(str(error)) from error
        fixed_points.append(fixed_point)
        # A global maximum outranks every local one, and an infinite value ends the search.
        is_global = problem.is_global_maximum(fixed_point.solution)
        return fixed_point, math.inf if is_global else -fixed_point.solution.cost

    try:
        result = maximize_multistart(maximize_local, start_count, is_same=_is_same_point)
    except NotConverged:
        is_mostly_infeasible = 2 * len(infeasible_errors) >= start_count
        if infeasible_errors and (space.is_determined or is_mostly_infeasible):
            raise infeasible_errors[0] from None
        raise
    if result.best.value == math.inf:
        return result.best.solution.solution

    def compute_initial_distance(fixed_point: _FixedPoint[SolutionT]) -> float:
        difference = fixed_point.point.values - space.initial.values
        return float(np.linalg.norm(difference / space.initial.scale))

    # Among tied maxima, the one nearest the prior's moments is the least arbitrary.
    maxima = result.maxima
    ties = [maximum for maximum in maxima if maximum.value >= result.best.value - _TIE_TOLERANCE]
    best = min(ties, key=lambda maximum: compute_initial_distance(maximum.solution))
    gaps = tuple(max(best.value - maximum.value, 0.0) for maximum in maxima if maximum is not best)
    return replace(best.solution.solution, local_optimum_gaps=gaps)


def _is_same_point(first: _FixedPoint[SolutionT], second: _FixedPoint[SolutionT]) -> bool:
    differences = np.abs(first.point.values - second.point.values)
    return bool((differences <= _SAME_POINT_TOLERANCE * first.point.scale).all())


class _NonlinearProblem(Generic[SolutionT]):
    def __init__(
        self, facts: Sequence[Fact], backend: Backend[SolutionT], relaxed_indices: Collection[int]
    ) -> None:
        self._facts = facts
        self._backend = backend
        self._relaxed_indices = relaxed_indices
        self._initial_measure = backend.create_initial_measure()
        self._exact_constraints = [fact.to_constraints() for fact in facts]
        self.nonlinear_indices = [
            index for index, exact in enumerate(self._exact_constraints) if exact is None
        ]
        self.space = MomentSpace(facts, relaxed_indices, self._initial_measure)

    def is_global_maximum(self, solution: FactSolution[SolutionT]) -> bool:
        """Return whether `solution` solves a convex problem, which no other start can improve."""
        return self.space.is_determined or not any(map(solution.is_active, self.nonlinear_indices))

    def find_fixed_point(
        self, start: MomentPoint, known_fixed_points: Sequence[_FixedPoint[SolutionT]] = ()
    ) -> _FixedPoint[SolutionT]:
        """Iterate from `start`, and stop early near one of `known_fixed_points`."""
        accelerator = AndersonAccelerator()
        tolerance = _RELAXED_TOLERANCE if self._relaxed_indices else _TOLERANCE
        iterate, scale = start
        attained = iterate
        min_scale = np.full(len(iterate), np.inf)
        previous_distance, infeasible_count = math.inf, 0
        for iteration in range(_MAX_ITERATIONS):
            projected = self.space.project_point(MomentPoint(iterate, scale))
            infeasible_error = None
            try:
                solution = self.solve_linearization(projected, self._relaxed_indices)
            except Infeasible as error:
                if self.space.is_determined:
                    raise
                # No distribution may have the projected moments, so resume from attained ones.
                infeasible_error = error
                infeasible_count += 1
                iterate = projected = attained
                relaxed_indices = {*self._relaxed_indices, *self.nonlinear_indices}
                solution = self.solve_linearization(attained, relaxed_indices)
            attained, scale = self.space.measure_point(solution.distribution)
            distance = min(
                compute_distance(attained, iterate, scale),
                compute_distance(attained, projected, scale),
            )

            if infeasible_error is not None and (
                distance < _INFEASIBLE_TOLERANCE or infeasible_count > _MAX_INFEASIBLE_ITERATIONS
            ):
                raise infeasible_error
            if distance < tolerance or previous_distance / 2 < distance < _STALLED_TOLERANCE:
                self._verify_facts(solution)
                return _FixedPoint(solution, MomentPoint(attained, scale))
            if infeasible_error is None and distance < _SAME_POINT_TOLERANCE:
                for fixed_point in known_fixed_points:
                    if compute_distance(attained, *fixed_point.point) < _SAME_POINT_TOLERANCE:
                        return fixed_point
            min_scale = np.minimum(min_scale, scale)
            if (scale > _MAX_SCALE_GROWTH * min_scale).any():
                self._raise_if_unbounded()

            # Acceleration needs pairs from one map: not the start, and not a relaxed solve.
            proposed = attained
            if infeasible_error is None and iteration > 0:
                proposed = accelerator.propose_point(iterate, attained, scale)
            floor = attained / _MAX_SHRINK_FACTOR
            iterate = np.where(self.space.is_positive, np.maximum(proposed, floor), proposed)
            previous_distance = distance
        raise make_convergence_error(previous_distance, _MAX_ITERATIONS)

    def solve_linearization(
        self, moment_values: FloatArray, relaxed_indices: Collection[int]
    ) -> FactSolution[SolutionT]:
        values = self.space.to_mapping(moment_values)
        constraints, fact_indices = [], []
        for index, fact in enumerate(self._facts):
            fact_constraints = self._exact_constraints[index]
            if fact_constraints is None:
                tangent = fact.linearize(values)
                is_undefined = math.isnan(tangent.lower) or math.isnan(tangent.upper)
                if is_undefined or not self.space.is_differentiable(fact.statistic, values):
                    raise NotConverged(f"{fact.name} is not differentiable at an iterate.")
                fact_constraints = [tangent]
            for constraint in fact_constraints:
                if index in relaxed_indices and not constraint.noise:
                    constraint = self._relax_constraint(constraint)
                constraints.append(constraint)
                fact_indices.append(index)
        return FactSolution(self._backend.solve(constraints), constraints, fact_indices)

    def _relax_constraint(self, constraint: LinearConstraint) -> LinearConstraint:
        mean, std = _compute_mean_and_std(constraint.feature, self._initial_measure)
        std = max(std, _MIN_STD_RESIDUAL_RATIO * abs(mean - constraint.target))
        # A constant feature that already has its target is unaffected by any noise.
        return constraint._replace(noise=_RELAXATION_NOISE_RATIO * std or 1.0)

    def _raise_if_unbounded(self) -> None:
        factors = (factor for moment in self.space.moments for factor in moment.arguments[1:])
        for factor in dict.fromkeys(factors):
            if np.isinf(self._backend.compute_range(factor)).any():
                raise NoMaximum(
                    f"The entropy has no maximum: no fact keeps {factor} from spreading without "
                    f"bound. Add a fact about its scale, such as mean({factor}) or sd({factor})."
                )

    def _verify_facts(self, solution: FactSolution[SolutionT]) -> None:
        """Check the nonlinear facts themselves, and not only their linearisations."""
        for index, constraint in zip(solution.fact_indices, solution.constraints, strict=True):
            if index not in self.nonlinear_indices or constraint.noise:
                continue
            fact = self._facts[index]
            value = fact.evaluate(solution.distribution)
            violation = fact.compute_violation(value)
            if violation <= _VALUE_RTOL * abs(value):
                continue
            std = _compute_mean_and_std(constraint.feature, solution.distribution)[1]
            if violation <= _STD_RTOL * min(std, 1 + abs(value)):
                continue
            if not violation <= _INITIAL_VALUE_RTOL * abs(fact.evaluate(self._initial_measure)):
                raise make_convergence_error(violation)


def _compute_mean_and_std(expression: Expression, measure: Measure) -> tuple[float, float]:
    variance = make_moment(TRUE, expression, expression)
    values = measure_moments([variance], measure)
    return values[make_moment(TRUE, expression)], values[variance] ** 0.5
