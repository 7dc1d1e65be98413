"""Backtracking along a Newton step."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from leastbias.core.protocols import Evaluation
from leastbias.core.settings import OBJECTIVE_ROUNDOFF
from leastbias.types import FloatArray

E = TypeVar("E", bound=Evaluation)

# The fraction of the predicted decrease that a step must achieve (Armijo's condition).
_SUFFICIENT_DECREASE = 1e-2
# One backtrack shortens the step by at most this factor, and by exactly it outside the domain.
_MIN_BACKTRACK_FACTOR = 0.1
_MAX_BACKTRACKS = 40


class AcceptedStep(NamedTuple, Generic[E]):
    step_size: float
    multipliers: FloatArray
    evaluation: E
    change: float  # in the objective, including the penalty


def search_line(
    function: Callable[[FloatArray], E],
    multipliers: FloatArray,
    current: E,
    subgradient: FloatArray,
    step: FloatArray,
    variance: FloatArray,
    total_count: float,
) -> AcceptedStep[E] | None:
    """Return the first of ever shorter steps that lowers the objective, or None.

    No step crosses a nonsmooth point, so along it the penalty is a parabola.
    """
    decrement = -float(subgradient.dot(step))
    if not 0 < decrement < np.inf:
        return None
    penalty_slope = -decrement - float(current.gradient.dot(step))
    penalty_curvature = float(variance.dot(step * step))
    roundoff = OBJECTIVE_ROUNDOFF * (total_count + abs(current.value))
    step_size = 1.0
    for _ in range(_MAX_BACKTRACKS):
        trial_multipliers = multipliers + (step if step_size == 1 else step_size * step)
        trial = function(trial_multipliers)
        penalty_change = step_size * (penalty_slope + step_size * penalty_curvature / 2)
        change, predicted = trial.value - current.value + penalty_change, step_size * decrement
        if not abs(change) < np.inf:
            step_size *= _MIN_BACKTRACK_FACTOR
            continue
        if change <= -_SUFFICIENT_DECREASE * predicted - roundoff:
            return AcceptedStep(step_size, trial_multipliers, trial, change)
        # Where the change is lost in round-off, the slope still shows whether the step overshot.
        slope = float(trial.gradient.dot(step)) + penalty_slope + step_size * penalty_curvature
        if slope <= (decrement / 2 if change <= roundoff else 0.0):
            return AcceptedStep(step_size, trial_multipliers, trial, change)
        curvature = max(change + predicted, predicted)
        step_size *= max(predicted / (2 * curvature), _MIN_BACKTRACK_FACTOR)
    return None
