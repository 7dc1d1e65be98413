"""The maximum of  αS − χ²/2  at one α. It always exists, so nothing is diagnosed."""

import numpy as np

from leastbias.core.objectives.poisson import PoissonObjective
from leastbias.core.objectives.separable import SeparableEvaluation, SeparableObjective
from leastbias.core.optimize.newton import OptimizeResult, minimize_newton
from leastbias.core.penalty import Penalty
from leastbias.errors import NotConverged
from leastbias.types import FloatArray

# Damping limits steps to this many times their natural length √(Σf / α), so in effect the line
# search alone controls them, which serves a warm start better.
_TRUST_RADIUS = 1e6


def solve_regularized(
    objective: SeparableObjective | PoissonObjective,
    penalty: Penalty,
    initial: FloatArray,
    *,
    alpha: float,
    weight_sum: float,
    tolerance: FloatArray | float,
    max_residual: FloatArray | float | None = None,
    max_iterations: int = 150,
) -> OptimizeResult[SeparableEvaluation]:
    """Minimize the dual of a regularized inverse problem.

    Parameters
    ----------
    objective : SeparableObjective or PoissonObjective
    penalty : Penalty
        For Gaussian data of unit noise, ``Penalty.from_targets(data, alpha)``.
    initial : ndarray
        Multipliers to start from, usually those of a nearby α.
    alpha : float
    weight_sum : float
        The approximate sum of the solution, which sets the round-off of the objective.
    tolerance : ndarray or float
        The search ends when the solution is exact for data moved by no more than this.
    max_residual : ndarray or float, optional
        A larger limit to accept if round-off ends the search first.
    max_iterations : int

    Returns
    -------
    OptimizeResult
        Its `evaluation.weights` hold the solution.

    Raises
    ------
    NotConverged
    """
    scale = np.sqrt(alpha / weight_sum) / _TRUST_RADIUS
    result = minimize_newton(
        objective.evaluate,
        penalty,
        initial,
        scale=float(scale),
        total_count=weight_sum,
        tolerance=tolerance / (weight_sum * float(scale)),
        step_tolerance=np.inf,
        max_iterations=max_iterations,
    )
    if result.converged:
        return result
    residuals = np.abs(penalty.compute_kkt_residual(result.multipliers, result.evaluation.gradient))
    if max_residual is not None and (residuals <= max_residual).all():
        return result
    raise NotConverged(
        f"The solver did not converge at α = {alpha:.3g} in {result.iteration_count} iterations. "
        "At so small an α the estimate is a few spikes: try a larger one, or check the noise.",
        float(residuals.max()),
    )
