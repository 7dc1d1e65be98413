"""The maximum of  Σ αS − loss  over positive weights, by accelerated multiplicative updates.

Newton's method on the dual needs thousands of matrix products when the weights span many orders
of magnitude and α is small. An update of ln f in proportion to the gradient, as in expectation
maximization, is scaled well for every weight, and Nesterov's momentum squares its rate.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastbias.errors import NotConverged

Array = NDArray[np.float32]

MAX_MOMENTUM = 0.95  # more gains nothing within a hundred iterations, and oscillates
MAX_LOG_STEP = 1.0  # far from the optimum the gradient overstates the change in ln f
MAX_LOG_DECREASE, MAX_LOG_INCREASE = 1.0, 0.7  # carried by the momentum in one iteration
CHECK_INTERVAL, MAX_ITERATIONS = 8, 1000
# A residual that rises means oscillation. The step is then halved, down to this fraction.
MIN_STEP_FRACTION = 1 / 8


class PrimalProblem(NamedTuple):
    """All arrays have one entry for each weight f."""

    compute_descent: Callable[[Array], Array]  # −∂ loss / ∂f, in a new array
    log_prior: Array  # ln m
    alpha: Array
    curvature: Array  # a bound on Σⱼ fⱼ ∂² loss / ∂f ∂fⱼ
    min_log_weights: Array  # keeps a weight within reach of a later problem's solution


class PrimalIterate(NamedTuple):
    """The state of the method. It can start a similar problem without losing its momentum."""

    log_weights: Array
    log_step: Array
    kkt_residual: Array  # −∂ loss / ∂f − α ln(f / m), before that step
    iteration_count: int

    @classmethod
    def from_weights(cls, weights: Array) -> "PrimalIterate":
        return cls(np.log(weights), np.zeros_like(weights), np.full_like(weights, np.inf), 0)


def iterate_primal(problem: PrimalProblem, iterate: PrimalIterate, count: int) -> PrimalIterate:
    """Return the iterate after `count` more updates."""
    log_weights, log_step, kkt_residual, start = iterate
    step_sizes = 1 / (problem.curvature + problem.alpha)
    for iteration in range(start, start + count):
        trial = np.clip(log_step, -MAX_LOG_DECREASE, MAX_LOG_INCREASE)
        trial *= min(iteration / (iteration + 3), MAX_MOMENTUM)
        trial += log_weights
        kkt_residual = problem.compute_descent(np.exp(trial))
        step = problem.log_prior - trial
        step *= problem.alpha
        kkt_residual += step
        np.multiply(kkt_residual, step_sizes, out=step)
        trial += np.clip(step, -MAX_LOG_STEP, MAX_LOG_STEP, out=step)
        np.maximum(trial, problem.min_log_weights, out=trial)
        log_weights, log_step = trial, np.subtract(trial, log_weights, out=step)
    return PrimalIterate(log_weights, log_step, kkt_residual, start + count)


def solve_regularized_primal(
    problem: PrimalProblem, iterate: PrimalIterate, tolerances: Array, cell_sizes: Array
) -> PrimalIterate:
    """Iterate until the KKT residuals are within `tolerances`, as a flux-weighted rms.

    Raises
    ------
    NotConverged
    """
    step_fraction, previous_residual = 1.0, np.inf
    while True:
        squares = np.square(iterate.kkt_residual / tolerances, dtype=float)
        fluxes = np.exp(iterate.log_weights) * cell_sizes
        residual = float(np.sqrt(np.average(squares, weights=fluxes)))
        if residual <= 1:
            return iterate
        if iterate.iteration_count >= MAX_ITERATIONS:
            raise NotConverged(
                f"The fit did not converge in {iterate.iteration_count} iterations: its residual "
                f"is {residual:.2g} times the tolerance. Check that the noise is not understated.",
                residual,
            )
        if residual > previous_residual:
            step_fraction = max(step_fraction / 2, MIN_STEP_FRACTION)
            iterate = iterate._replace(log_step=np.zeros_like(iterate.log_step))
        damped = problem._replace(curvature=problem.curvature / step_fraction)
        iterate, previous_residual = iterate_primal(damped, iterate, CHECK_INTERVAL), residual
