"""A local maximum of the likelihood of observations that each stand for several rows."""

from typing import NamedTuple

import numpy as np

from leastbias.core.drivers.likelihood import Regularization, create_penalty
from leastbias.core.objectives.conditional_logit import ConditionalLogit
from leastbias.core.objectives.log_sum_exp import evaluate_block
from leastbias.core.optimize.newton import make_convergence_error, minimize_newton
from leastbias.core.protocols import Evaluation
from leastbias.core.settings import OBJECTIVE_ROUNDOFF, TOLERANCE
from leastbias.types import FloatArray

# Rows below this probability, times the remaining loss per observation, add no curvature.
_NEGLIGIBLE_PROBABILITY = 1e-4
# The objective is a difference of two larger terms, which costs its gradient two digits.
_MIN_ACCEPTED_RESIDUAL = 100 * TOLERANCE
# Undamped steps along a flat ridge reach weights whose round-off passes for a higher likelihood.
_MIN_DAMPING = 1e-4


class LatentLikelihood(NamedTuple):
    """The log likelihood Σ count·ln Σ p, summed over the rows that an observation allows.

    With each count put on one of those rows, it is the log likelihood of choosing that row among
    all of its group (`joint`), less that of choosing it among those allowed (`conditional`).
    `upper_bound` is the log likelihood of predicting every observed proportion exactly.
    """

    joint: ConditionalLogit
    conditional: ConditionalLogit
    upper_bound: float

    def evaluate(self, weights: FloatArray) -> Evaluation:
        """Evaluate minus the log likelihood, with the Hessian's eigenvalues made positive."""
        joint, conditional = self.joint.evaluate(weights), self.conditional.evaluate(weights)
        value, block = joint.value - conditional.value, self.joint.block

        def compute_hessian() -> FloatArray:
            loss = min(1.0, max(value + self.upper_bound, 0.0) / block.total_count)
            is_probable = joint.compute_probabilities() >= _NEGLIGIBLE_PROBABILITY * loss
            probable = evaluate_block(block.select_rows(np.flatnonzero(is_probable)), weights)
            hessian = np.asarray(probable.compute_hessian()) - conditional.compute_hessian()
            # With positive curvatures, Newton's step leaves a saddle point downhill.
            units = np.outer(self.joint.scale, self.joint.scale)
            eigenvalues, eigenvectors = np.linalg.eigh(hessian / units)
            return (eigenvectors * np.abs(eigenvalues)) @ eigenvectors.T * units

        return Evaluation(value, joint.gradient - conditional.gradient, compute_hessian)


def maximize_latent_likelihood(
    likelihood: LatentLikelihood,
    regularization: Regularization,
    initial: FloatArray,
    min_increase: float = OBJECTIVE_ROUNDOFF,
) -> FloatArray:
    """Return the weights at a local maximum of the log likelihood less the regularization.

    Parameters
    ----------
    likelihood : LatentLikelihood
    regularization : Regularization
    initial : ndarray
        The weights to start from, which select the local maximum.
    min_increase : float
        The search stops when a step would gain less than this for each observation.

    Raises
    ------
    NotConverged
    """
    penalty, fixed_values = create_penalty(np.zeros(len(initial)), regularization)
    initial, total_count = penalty.project_multipliers(initial), likelihood.joint.block.total_count
    first = likelihood.evaluate(initial + fixed_values)
    max_value = first.value + penalty.evaluate(initial)
    max_value += TOLERANCE * (total_count + abs(max_value))

    def evaluate_below_start(weights: FloatArray) -> Evaluation:
        if weights is initial:
            return first
        evaluation = likelihood.evaluate(weights + fixed_values)
        # The line search trusts slopes, which here could lead it past a barrier to a worse point.
        if evaluation.value + penalty.evaluate(weights) > max_value:
            return Evaluation(np.inf, evaluation.gradient, evaluation.compute_hessian)
        return evaluation

    tolerance = max(min_increase, TOLERANCE)
    result = minimize_newton(
        evaluate_below_start,
        penalty,
        initial,
        scale=likelihood.joint.scale,
        total_count=total_count,
        tolerance=tolerance,
        min_decrease=min_increase,
        min_damping=_MIN_DAMPING,
    )
    if not result.residual <= max(tolerance, _MIN_ACCEPTED_RESIDUAL):
        raise make_convergence_error(result.residual, result.iteration_count)
    return result.multipliers + fixed_values
