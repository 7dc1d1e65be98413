"""The one minimizer: a damped Newton method for a smooth convex function plus a `Penalty`."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Generic, NamedTuple

import numpy as np

from leastbias.core.optimize.active_set import compute_newton_step
from leastbias.core.optimize.hessian import NewtonSystem, update_bfgs
from leastbias.core.optimize.line_search import E, search_line
from leastbias.core.penalty import Penalty
from leastbias.core.protocols import DEFAULT_HESSIAN_REFRESH_RATIO, Hessian
from leastbias.core.settings import OBJECTIVE_ROUNDOFF, TOLERANCE
from leastbias.errors import NotConverged
from leastbias.types import FloatArray

# Newton's method squares the error, so after a scaled step this short none is left.
STEP_TOLERANCE = 1e-6
# The decrement of a step of 1e-10 standard deviations, below which there is nothing to gain.
MIN_DECREASE = 1e-20
# Iterations without progress, or failed line searches, after which the method has stalled.
_MAX_STALLED_ITERATIONS = 8
# Progress is a residual or decrement below this fraction of the smallest so far.
_PROGRESS_RATIO = 0.7
# Where the method stops for another reason, a decrement this small still counts as converged.
_NEGLIGIBLE_DECREMENT = 10 * OBJECTIVE_ROUNDOFF
# Levenberg–Marquardt damping: its initial value, and its factors after a full or failed step.
_INITIAL_DAMPING, _DAMPING_DECREASE, _DAMPING_INCREASE = 0.02, 0.1, 100
_MIN_DAMPING_AFTER_FAILURE = 1e-3
# After a shortened step, damping limits the next to about the accepted length divided by this.
_TRUST_RADIUS_DIVISOR = 0.3
# A feature with no residual of its own is damped by this fraction of the largest.
_SHARED_DAMPING = 0.1


class Status(Enum):
    """Why `minimize_newton` stopped."""

    STEP_CONVERGED = auto()  # within tolerance, and the multipliers have stopped moving
    DECREMENT_CONVERGED = auto()  # within tolerance with nothing to gain; they may be diverging
    UNBOUNDED = auto()  # the objective fell below `lower_bound`
    STALLED = auto()  # round-off prevents progress
    ITERATION_LIMIT = auto()


class OptimizeResult(NamedTuple, Generic[E]):
    """The last iterate of `minimize_newton`, which need not be a minimum."""

    multipliers: FloatArray
    evaluation: E
    status: Status
    iteration_count: int
    residual: float  # the largest, in units of total_count × scale
    step: FloatArray  # the last Newton step
    hessian: Hessian | None  # the one that gave that step

    @property
    def step_converged(self) -> bool:
        return self.status is Status.STEP_CONVERGED

    @property
    def converged(self) -> bool:
        return self.status in (Status.STEP_CONVERGED, Status.DECREMENT_CONVERGED)


def make_convergence_error(residual: float, iteration_count: int | None = None) -> NotConverged:
    iterations = "" if iteration_count is None else f" in {iteration_count} iterations"
    return NotConverged(
        f"The solver did not converge{iterations}: the largest residual is {residual:.2g}. Check "
        "for facts that are nearly collinear or nearly contradictory, or give them some noise.",
        residual,
    )


# A trial step may overflow or leave the domain, and the line search rejects what is not finite.
@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def minimize_newton(
    function: Callable[[FloatArray], E],
    penalty: Penalty,
    initial: FloatArray,
    *,
    scale: FloatArray | float = 1.0,
    total_count: float = 1.0,
    tolerance: FloatArray | float = TOLERANCE,
    step_tolerance: float = STEP_TOLERANCE,
    min_decrease: float = MIN_DECREASE,
    lower_bound: float = -np.inf,
    initial_hessian: Hessian | None = None,
    hessian_refresh_ratio: float = DEFAULT_HESSIAN_REFRESH_RATIO,
    min_damping: float = 0.0,
    max_iterations: int = 1000,
) -> OptimizeResult[E]:
    """Minimize  function(λ) + penalty(λ).

    Damping in proportion to the residual acts as a trust region where the Hessian vanishes, and
    leaves the final convergence quadratic.

    Parameters
    ----------
    function : callable
        Returns the `Evaluation` of the smooth term.
    penalty : Penalty
    initial : ndarray
        Multipliers at which the penalty is finite.
    scale, total_count
        Residuals are measured in total_count × scale, and steps in 1 / scale.
    tolerance, step_tolerance, min_decrease
        The method has converged when all residuals are within `tolerance`, and either the last
        step was within `step_tolerance` or its decrement was below `min_decrease` × total_count.
    lower_bound : float
        The method stops if the objective falls below it.
    initial_hessian : ndarray, optional
        Selects BFGS updates. The exact Hessian is then computed only after a step that fails to
        divide the residual by `hessian_refresh_ratio`.
    min_damping : float
        Limits a scaled step to about its reciprocal, even where the function is flat.
    max_iterations : int

    Returns
    -------
    OptimizeResult
    """
    is_nonsmooth = penalty.lower != penalty.upper
    nonsmooth_mask = is_nonsmooth if is_nonsmooth.any() else None
    is_quasi_newton, hessian = initial_hessian is not None, initial_hessian
    is_uniform = not isinstance(tolerance, np.ndarray)
    max_tolerance = _compute_maximum(tolerance) if isinstance(tolerance, np.ndarray) else tolerance
    residual_unit = total_count * scale
    curvature_unit = residual_unit * scale
    multipliers, evaluation = initial, function(initial)
    value = evaluation.value
    if lower_bound > -np.inf and initial.any():
        value += penalty.evaluate(initial)
    step, step_length, damping = initial * 0.0, np.inf, _INITIAL_DAMPING
    min_residual = min_decrement = previous_residual = decrement = np.inf
    stall_count = failure_count = iteration_count = 0

    while True:
        subgradient = penalty.compute_kkt_residual(
            multipliers, evaluation.gradient, is_smooth=nonsmooth_mask is None
        )
        residuals = np.abs(subgradient / residual_unit)
        residual = _compute_maximum(residuals)
        is_within_tolerance = residual <= max_tolerance and (
            is_uniform or bool((residuals <= tolerance).all())
        )
        status = None
        if is_within_tolerance and step_length <= step_tolerance:
            status = Status.STEP_CONVERGED
        elif is_within_tolerance and abs(decrement) <= min_decrease * total_count:
            status = Status.DECREMENT_CONVERGED
        elif value < lower_bound:
            status = Status.UNBOUNDED
        elif value != value or max(stall_count, failure_count) > _MAX_STALLED_ITERATIONS:
            status = Status.STALLED
        elif iteration_count == max_iterations:
            status = Status.ITERATION_LIMIT
        if status is not None:
            break
        iteration_count += 1

        if not is_quasi_newton or residual > previous_residual / hessian_refresh_ratio:
            hessian = evaluation.compute_hessian()
            hessian_refresh_ratio = DEFAULT_HESSIAN_REFRESH_RATIO
        assert hessian is not None
        damping_diagonal = (residuals + _SHARED_DAMPING * residual) * (damping * curvature_unit)
        system = NewtonSystem(hessian, damping_diagonal + penalty.variance)
        try:
            step = compute_newton_step(system, subgradient, multipliers, nonsmooth_mask)
        except np.linalg.LinAlgError:
            step = subgradient  # an ascent direction: the line search fails and damping grows
        decrement = -float(subgradient.dot(step))
        step_length = _compute_maximum(np.abs(step * scale))
        if is_within_tolerance and (
            decrement == 0 or (is_quasi_newton and step_length <= step_tolerance)
        ):
            status = Status.STEP_CONVERGED
            break

        has_progressed = (
            residual < _PROGRESS_RATIO * min_residual
            or 0 < decrement < _PROGRESS_RATIO * min_decrement
            or decrement > OBJECTIVE_ROUNDOFF * total_count
        )
        stall_count = 0 if has_progressed else stall_count + 1
        min_residual = min(residual, min_residual)
        if decrement > 0:
            min_decrement = min(decrement, min_decrement)

        accepted = search_line(
            function, multipliers, evaluation, subgradient, step, penalty.variance, total_count
        )
        if accepted is None:
            damping = max(_DAMPING_INCREASE * damping, _MIN_DAMPING_AFTER_FAILURE)
            previous_residual = 0.0
            # A step that is short only because of the added damping shows no convergence.
            if failure_count or not is_within_tolerance:
                step_length = np.inf
            failure_count += 1
            continue
        if accepted.step_size == 1:
            damping = max(_DAMPING_DECREASE * damping, min_damping)
        else:
            damping = max(damping, _TRUST_RADIUS_DIVISOR / (accepted.step_size * step_length))
        if is_quasi_newton and isinstance(hessian, np.ndarray):
            gradient_change = accepted.evaluation.gradient - evaluation.gradient
            hessian = update_bfgs(hessian, accepted.step_size * step, gradient_change)
        multipliers, evaluation = accepted.multipliers, accepted.evaluation
        value, previous_residual = value + accepted.change, residual

    is_flat = is_within_tolerance and abs(decrement) <= _NEGLIGIBLE_DECREMENT * total_count
    if is_flat and status is not Status.STEP_CONVERGED:
        status = Status.DECREMENT_CONVERGED
    return OptimizeResult(multipliers, evaluation, status, iteration_count, residual, step, hessian)


def _compute_maximum(values: FloatArray) -> float:
    return float(np.maximum.reduce(values)) if len(values) else 0.0
