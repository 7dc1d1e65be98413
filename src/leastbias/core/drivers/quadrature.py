"""The maximum-entropy problem on quadrature nodes, judged in the solution's own spread.

Nodes reach far into the tails, so the unweighted standard deviation that `maximize_entropy` uses
would be far too lenient. The caller refines the nodes and calls again, so failure is reported in
the result and not diagnosed: what these nodes cannot attain, the next ones may.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from leastbias.core.diagnostics.optimality import satisfies_kkt_conditions
from leastbias.core.drivers.whitening import StoppingRule, minimize_whitened
from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.dense import DenseFeatures
from leastbias.core.features.sources import InMemorySource
from leastbias.core.linear_algebra import COVARIANCE_RESOLUTION
from leastbias.core.objectives.finite import FiniteLogPartition
from leastbias.core.optimize.newton import MIN_DECREASE, STEP_TOLERANCE, Status
from leastbias.core.penalty import Penalty
from leastbias.core.problem import DualProblem
from leastbias.core.protocols import Evaluation
from leastbias.core.scaling import FeatureScaling
from leastbias.core.settings import DEFAULT_SETTINGS, EPSILON, SolverSettings
from leastbias.types import FloatArray

# Well inside the default tolerance, which must also cover the error of the quadrature.
_MINIMIZATION_SETTINGS = SolverSettings(tolerance=2e-11, max_iterations=200)
# The spread changes during a minimization, so its result is accepted with a larger residual.
_ACCEPTANCE_SETTINGS = SolverSettings(tolerance=1e-10)
_MAX_RESCALINGS = 5


class NodeStatus(Enum):
    INTERIOR = auto()  # the constraints hold, and the multipliers have stopped moving
    BOUNDARY = auto()  # the constraints hold, but the multipliers may be diverging
    INFEASIBLE = auto()  # no distribution on these nodes satisfies the constraints
    NOT_CONVERGED = auto()


class NodeSolution(NamedTuple):
    multipliers: FloatArray
    status: NodeStatus
    residual: float  # the largest, in standard deviations of the solution
    null_basis: FloatArray  # (features, directions) in which the multipliers change nothing

    @property
    def is_solved(self) -> bool:
        return self.status in (NodeStatus.INTERIOR, NodeStatus.BOUNDARY)


# Features in the far tails and diverging multipliers overflow, and then fail the residual test.
@np.errstate(over="ignore", invalid="ignore")
def maximize_entropy_on_nodes(
    values: FloatArray,
    log_weights: FloatArray,
    penalty: Penalty,
    initial: FloatArray,
    roundoff: FloatArray,
) -> NodeSolution:
    """Minimize the dual on one set of nodes.

    Parameters
    ----------
    values : ndarray of shape (features, nodes)
        Measured from their targets.
    log_weights : ndarray
        The logarithm of the prior times the quadrature weights.
    penalty : Penalty
    initial : ndarray
    roundoff : ndarray
        The round-off in each feature's values.

    Returns
    -------
    NodeSolution
    """
    if not len(initial):
        return NodeSolution(initial, NodeStatus.INTERIOR, 0.0, np.zeros((0, 0)))
    source = InMemorySource(FeatureBlock(DenseFeatures(values.T), log_weights))
    rms = np.sqrt(np.vecdot(values, values) / len(log_weights))
    scaling = FeatureScaling.from_moments(np.zeros(len(rms)), rms, len(log_weights))
    objective = FiniteLogPartition(source, scaling)
    problem = DualProblem(objective, penalty, scaling, roundoff, _MINIMIZATION_SETTINGS)
    rule = StoppingRule(
        STEP_TOLERANCE, MIN_DECREASE, problem.settings.max_iterations, problem.compute_lower_bound()
    )
    multipliers, evaluation = _choose_start(problem, initial, log_weights)
    hessian = np.asarray(evaluation.compute_hessian())
    magnitudes = _compute_spread(problem, evaluation, hessian)[0]

    for rescaling_count in range(_MAX_RESCALINGS):
        rescaled = problem.replace_scale(magnitudes)
        rescaled = rescaled._replace(target_roundoff=roundoff + EPSILON * magnitudes)
        result, _, _, null_basis = minimize_whitened(
            rescaled, multipliers, evaluation, hessian, rule, problem.settings.tolerance
        )
        multipliers, evaluation = result.multipliers, result.evaluation
        if result.status is Status.UNBOUNDED:
            return NodeSolution(multipliers, NodeStatus.INFEASIBLE, result.residual, null_basis)
        hessian = np.asarray(evaluation.compute_hessian())
        magnitudes, std = _compute_spread(problem, evaluation, hessian)
        acceptance = problem.replace_scale(std)._replace(settings=_ACCEPTANCE_SETTINGS)
        if rescaling_count and result.status is Status.DECREMENT_CONVERGED:
            # On the boundary the spread vanishes with the residual, which is never small in it.
            acceptance = rescaled._replace(settings=DEFAULT_SETTINGS)
        residual = acceptance.compute_max_residual(multipliers, evaluation)
        if satisfies_kkt_conditions(acceptance, result):
            status = NodeStatus.INTERIOR if result.step_converged else NodeStatus.BOUNDARY
            return NodeSolution(multipliers, status, residual, null_basis)
    return NodeSolution(multipliers, NodeStatus.NOT_CONVERGED, residual, null_basis)


def _choose_start(
    problem: DualProblem, initial: FloatArray, log_weights: FloatArray
) -> tuple[FloatArray, Evaluation]:
    """On a wider window, the previous solution may be a far worse start than the prior."""
    if initial.any():
        evaluation = problem.objective.evaluate(initial)
        if evaluation.value + problem.penalty.evaluate(initial) < np.logaddexp.reduce(log_weights):
            return initial, evaluation
    zeros = np.zeros(len(initial))
    return zeros, problem.objective.evaluate(zeros)


def _compute_spread(
    problem: DualProblem, evaluation: Evaluation, hessian: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each feature's root mean square and standard deviation, both positive."""
    variance = hessian.diagonal()
    magnitudes = np.sqrt(variance + evaluation.gradient**2)
    magnitudes = np.where(magnitudes > 0, magnitudes, problem.scaling.scale)
    return magnitudes, np.maximum(np.sqrt(variance), COVARIANCE_RESOLUTION * magnitudes)
