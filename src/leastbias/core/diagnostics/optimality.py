"""The check that every solution has passed."""

import numpy as np

from leastbias.core.linear_algebra import exceeds_diagonal, get_diagonal, is_well_conditioned
from leastbias.core.optimize.newton import OptimizeResult
from leastbias.core.penalty import Penalty
from leastbias.core.problem import DualProblem
from leastbias.core.protocols import Evaluation, RowEvaluation
from leastbias.core.settings import EPSILON
from leastbias.types import FloatArray

Result = OptimizeResult[Evaluation]

# Round-off in the features may change a log probability by less than this.
_MAX_SENSITIVITY = 0.01
# Below this bound on the sensitivity, the pass that would compute it exactly is skipped.
_NEGLIGIBLE_SENSITIVITY = 1e-9
# A residual this small relative to the feature's magnitude cannot be reduced further.
_RESIDUAL_ROUNDOFF = 1e-12
# At a regular optimum every combination of features has a standard deviation above this fraction
# of its scale, and above this multiple of its round-off.
_MIN_REGULAR_STD, _REGULAR_ROUNDOFF_MARGIN = 1e-3, 1e3


def compute_magnitudes(problem: DualProblem, evaluation: Evaluation) -> FloatArray:
    """Return the root mean square of each centered feature, times the total count."""
    total_count = problem.scaling.total_count
    if (block := problem.block) is not None and isinstance(evaluation, RowEvaluation):
        weights = block.compute_expected_counts(evaluation.compute_probabilities())
        return np.sqrt(total_count * block.compute_square_sums(weights))
    variances = get_diagonal(evaluation.compute_hessian())
    return np.sqrt(total_count * variances + evaluation.gradient**2)


@np.errstate(over="ignore", invalid="ignore")  # the multipliers may have diverged
def compute_sensitivity(problem: DualProblem, result: Result) -> float:
    """Return how much the round-off of the features can change a log probability."""
    magnitudes, abs_multipliers = np.abs(problem.origin), np.abs(result.multipliers)
    if abs_multipliers @ problem.scaling.roundoff > _NEGLIGIBLE_SENSITIVITY:
        magnitudes = magnitudes + compute_magnitudes(problem, result.evaluation)
    return EPSILON * float(abs_multipliers @ magnitudes) / problem.scaling.total_count


def satisfies_kkt_conditions(problem: DualProblem, result: Result) -> bool:
    residuals = problem.compute_residuals(result.multipliers, result.evaluation)
    tolerance = problem.settings.tolerance * problem.scaling.total_scale + problem.target_roundoff
    return bool((residuals <= tolerance).all())


def is_optimal(problem: DualProblem, result: Result) -> bool:
    """Return whether `result` may be reported.

    The KKT conditions hold; no decrease is left, or the residuals are only round-off; and the
    multipliers are not so large that they fit the round-off of the features.
    """
    if not satisfies_kkt_conditions(problem, result):
        return False
    if not compute_sensitivity(problem, result) < _MAX_SENSITIVITY:
        return False
    if result.converged:
        return True
    roundoff = _RESIDUAL_ROUNDOFF * compute_magnitudes(problem, result.evaluation)
    residuals = problem.compute_residuals(result.multipliers, result.evaluation)
    return bool((residuals <= roundoff + problem.target_roundoff).all())


def is_regular_optimum(problem: DualProblem, result: Result) -> bool:
    """Return whether `result` is optimal and its Hessian is safely positive definite.

    Boundary targets and collinear features both make the Hessian singular, so True lets the
    caller skip facial reduction and rank detection.
    """
    if not result.step_converged or not isinstance(result.hessian, np.ndarray):
        return False
    scaling = problem.scaling
    min_std = np.maximum(
        _MIN_REGULAR_STD * scaling.scale, _REGULAR_ROUNDOFF_MARGIN * scaling.roundoff
    )
    is_definite = exceeds_diagonal(result.hessian, scaling.total_count * min_std**2)
    return is_definite and is_optimal(problem, result)


def resolves_all_directions(hessian: object, penalty: Penalty) -> bool:
    """Return False if a dense Hessian is too ill conditioned for its steps to be trusted."""
    if not isinstance(hessian, np.ndarray):
        return True
    return is_well_conditioned(hessian[np.ix_(penalty.is_equality, penalty.is_equality)])
