"""Coordinate descent over the positions of noisy quantiles.

A quantile cannot be linearised, since the density is discontinuous there. So the bounds of each
noisy one are widened by a relaxation, the facts are solved exactly, and the quantile's deviation d
from its target costs (d / σ)² / 2 nats. The relaxations are optimised one at a time.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple

from leastbias.core import EPSILON, make_convergence_error
from leastbias.errors import Infeasible
from leastbias.facts.backend import FactSolution, SolutionT
from leastbias.facts.constraints import Fact

# Quantiles interact only through their neighbours, so a few dozen sweeps usually suffice.
_MAX_SWEEPS = 200
# In nats; a sweep that gains less has reached the round-off of the cost.
_MIN_SWEEP_DECREASE = 1e-11
# A quantile that must move by over 2²⁴ σ is reported as infeasible.
_MAX_DOUBLINGS = 24
# A target plus its relaxation must not round to just short of an outcome.
_RELAXATION_ROUNDOFF = 4 * EPSILON

# Far more than bisection needs to reach the resolution; a line search usually takes 10 to 40.
_MAX_LINE_SEARCH_TRIALS = 400
# In units of σ. Near its minimum the cost changes by the square of this, which is its round-off.
_RESOLUTION = 1e-6
# In units of σ, the smallest first step; and the growth of the steps that seek a bracket.
_MIN_INITIAL_STEP, _STEP_GROWTH = 1e-3, 3
# In units of σ. An outcome beyond a wider gap in the support would cost over 1,000 nats.
_MAX_GAP_WIDTH = 50
# Every so many trials is a bisection, which guarantees progress where parabolas fit poorly.
_BISECTION_PERIOD = 4

_Interval = tuple[float, float]


class _Trial(NamedTuple, Generic[SolutionT]):
    """On a discrete support, every relaxation from `deviation` up has the same solution."""

    deviation: float
    relaxation: float
    cost: float
    solution: FactSolution[SolutionT] | None = None  # None if infeasible
    is_inactive: bool = False  # if so, no larger relaxation changes the solution


def solve_soft_quantiles(
    facts: Sequence[Fact], solve_exact: Callable[[Sequence[Fact]], FactSolution[SolutionT]]
) -> FactSolution[SolutionT]:
    """Return the solution of least cost. `solve_exact` is given facts with no noisy quantile."""
    noise = {index: fact.noise for index, fact in enumerate(facts) if fact.is_noisy_quantile}

    def run_trial(
        relaxations: Mapping[int, float], index: int, relaxation: float
    ) -> _Trial[SolutionT]:
        try:
            solution = solve_exact(_relax_quantiles(facts, {**relaxations, index: relaxation}))
        except Infeasible:
            return _Trial(relaxation, relaxation, math.inf)
        return _score_solution(solution, facts[index], index, relaxation)

    for doubling_count in range(_MAX_DOUBLINGS + 1):
        relaxations = {index: noise[index] * (2**doubling_count - 1) for index in noise}
        try:
            solution = solve_exact(_relax_quantiles(facts, relaxations))
            break
        except Infeasible:
            if doubling_count == _MAX_DOUBLINGS:
                raise

    steps = dict(noise)
    for _ in range(_MAX_SWEEPS):
        decrease = 0.0
        for index in noise:
            current = _score_solution(solution, facts[index], index, relaxations[index])
            best = _search_line(
                partial(run_trial, relaxations, index), current, steps[index], noise[index]
            )
            assert best.solution is not None  # it costs no more than `current`
            decrease += current.cost - best.cost
            steps[index] = abs(best.deviation - current.deviation)
            solution, relaxations[index] = best.solution, best.deviation
        if decrease < _MIN_SWEEP_DECREASE or len(noise) == 1:
            return solution
    raise make_convergence_error(decrease, _MAX_SWEEPS)


def _relax_quantiles(facts: Sequence[Fact], relaxations: Mapping[int, float]) -> list[Fact]:
    relaxed_facts = list(facts)
    for index, relaxation in relaxations.items():
        fact = facts[index]
        if relaxation > 0:
            magnitude = relaxation + min(abs(fact.lower), abs(fact.upper))
            relaxation += _RELAXATION_ROUNDOFF * magnitude
        lower, upper = fact.lower - relaxation, fact.upper + relaxation
        relaxed_facts[index] = replace(fact, lower=lower, upper=upper, noise=0.0)
    return relaxed_facts


def _score_solution(
    solution: FactSolution[SolutionT], fact: Fact, fact_index: int, relaxation: float
) -> _Trial[SolutionT]:
    deviation = min(fact.compute_violation(fact.evaluate(solution.distribution)), relaxation)
    cost = solution.cost + (deviation / fact.noise) ** 2 / 2
    return _Trial(deviation, relaxation, cost, solution, not solution.is_active(fact_index))


def _search_line(
    run_trial: Callable[[float], _Trial[SolutionT]],
    initial: _Trial[SolutionT],
    step: float,
    noise: float,
) -> _Trial[SolutionT]:
    """Minimise the cost over one relaxation, by bracketing and safeguarded parabolic steps.

    On a discrete support the cost is piecewise constant, and it is infinite where the facts are
    infeasible. Brent's method would stop on a plateau; here each trial reports its plateau.
    """
    trials = [initial]
    step = max(step, _MIN_INITIAL_STEP * noise)
    for trial_index in range(_MAX_LINE_SEARCH_TRIALS):
        best = min(trials, key=lambda trial: (trial.cost, trial.deviation))
        max_deviation = max(trial.deviation for trial in trials)
        resolution = _RESOLUTION * min(noise, max_deviation or noise)
        left, plateau, right = _find_neighbors(trials, best, resolution / 4)
        plateau_end = max(trial.relaxation for trial in plateau)
        is_inactive = any(trial.is_inactive for trial in plateau)
        is_gap_too_wide = plateau_end >= best.deviation + _MAX_GAP_WIDTH * noise

        if right is None and not is_inactive and not is_gap_too_wide:
            relaxation = plateau_end + step
            step *= _STEP_GROWTH
        elif left is None and best.deviation > 0:
            relaxation = max(best.deviation - step, 0.0)
            step *= _STEP_GROWTH
        else:
            intervals = _list_unexplored_intervals(left, (best.deviation, plateau_end), right)
            intervals = [
                (lower, upper) for lower, upper in intervals if upper - lower > 2 * resolution
            ]
            if not intervals:
                return best
            lower, upper = max(intervals, key=lambda interval: interval[1] - interval[0])
            phase = trial_index % _BISECTION_PERIOD
            if left and right and math.isfinite(left.cost) and phase != 0:
                vertex = _compute_parabola_vertex(left, best, right)
                relaxation = _clip_to_intervals(vertex, intervals, resolution)
            elif left is None and phase == 1:
                # The best deviation is zero. This tests whether its plateau fills the interval.
                relaxation = upper - resolution
            else:
                relaxation = (lower + upper) / 2
        trials.append(run_trial(relaxation))
    raise make_convergence_error(math.inf, _MAX_LINE_SEARCH_TRIALS)


def _find_neighbors(
    trials: Sequence[_Trial[SolutionT]], best: _Trial[SolutionT], tolerance: float
) -> tuple[_Trial[SolutionT] | None, list[_Trial[SolutionT]], _Trial[SolutionT] | None]:
    """Return the nearest trial below `best`, those that share its deviation, and the next above."""
    below = [trial for trial in trials if trial.deviation <= best.deviation - tolerance]
    plateau = [trial for trial in trials if abs(trial.deviation - best.deviation) < tolerance]
    above = [trial for trial in trials if trial.deviation >= best.deviation + tolerance]
    left = max(below, key=lambda trial: trial.relaxation, default=None)
    right = min(above, key=lambda trial: trial.deviation, default=None)
    return left, plateau, right


def _list_unexplored_intervals(
    left: _Trial[SolutionT] | None, plateau: _Interval, right: _Trial[SolutionT] | None
) -> list[_Interval]:
    intervals = []
    if left is not None:
        intervals.append((left.relaxation, plateau[0]))
    if right is not None:
        intervals.append((plateau[1], right.deviation))
    return intervals


def _clip_to_intervals(point: float, intervals: Sequence[_Interval], margin: float) -> float:
    """Return the point nearest to `point` that is at least `margin` inside one of `intervals`."""
    lower, upper = min(intervals, key=lambda bounds: max(bounds[0] - point, point - bounds[1]))
    return min(max(point, lower + margin), upper - margin)


def _compute_parabola_vertex(
    left: _Trial[SolutionT], middle: _Trial[SolutionT], right: _Trial[SolutionT]
) -> float:
    left_slope = (middle.cost - left.cost) / (middle.deviation - left.deviation)
    right_slope = (right.cost - middle.cost) / (right.deviation - middle.deviation)
    fraction = left_slope / (left_slope - right_slope) if right_slope > left_slope else 0.5
    return (left.deviation + middle.deviation + fraction * (right.deviation - left.deviation)) / 2
