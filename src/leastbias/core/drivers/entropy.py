"""The distribution of maximum entropy, or the proof that there is none."""

from typing import NamedTuple

import numpy as np

from leastbias.core.diagnostics.optimality import (
    Result,
    is_optimal,
    is_regular_optimum,
)
from leastbias.core.optimize.warm_start import draw_subsample, minimize_dual
from leastbias.core.penalty import Penalty
from leastbias.core.problem import DualProblem
from leastbias.core.protocols import Evaluation, LogPartition
from leastbias.core.settings import (
    DEFAULT_SETTINGS,
    PROBE_MAX_ITERATIONS,
    SolverSettings,
)
from leastbias.types import BoolArray, FloatArray

# A small problem with at most this many features is first tried without diagnostics, briefly.
_MAX_SHORTCUT_FEATURES, _SHORTCUT_MAX_ITERATIONS = 50, 20


class DualSolution(NamedTuple):
    """A verified solution of `maximize_entropy`.

    Attributes
    ----------
    multipliers : ndarray
        Of minimum norm, and ±inf for targets on the boundary.
    finite_multipliers : ndarray
        The point at which `objective` was evaluated.
    objective : LogPartition
        Restricted to the face, if the targets are on the boundary.
    evaluation : Evaluation
        Of the type that `objective` returns, which may give the probabilities.
    expectations : ndarray
    residual : float
        The largest KKT residual, in units of the feature's scale.
    is_redundant : ndarray of bool
        The features that take part in a linear dependence.
    iteration_count : int
        Of the minimization that produced the solution.
    is_resolved : bool
        Whether Newton's method converged with a well conditioned Hessian, without whitening.
    step_converged : bool
        If False, the constraints hold but the multipliers were still diverging toward a boundary.
    """

    multipliers: FloatArray
    finite_multipliers: FloatArray
    objective: LogPartition
    evaluation: Evaluation
    expectations: FloatArray
    residual: float
    is_redundant: BoolArray
    iteration_count: int
    is_resolved: bool
    step_converged: bool


def maximize_entropy(
    objective: LogPartition,
    penalty: Penalty,
    *,
    initial: FloatArray | None = None,
    settings: SolverSettings = DEFAULT_SETTINGS,
) -> DualSolution:
    """Find the distribution closest to the prior whose expectations satisfy the constraints.

    Parameters
    ----------
    objective : LogPartition
    penalty : Penalty
        The constraints on E[f], summed over all draws.
    initial : ndarray, optional
        Finite multipliers to start from.
    settings : SolverSettings, optional

    Returns
    -------
    DualSolution

    Raises
    ------
    Infeasible
        With an irreducible infeasible subset of the constraints.
    NotConverged
        If no result passes the optimality check and infeasibility is not proved.
    """
    problem = DualProblem.from_objective(objective, penalty, settings)
    zeros = np.zeros(problem.feature_count)
    initial = zeros if initial is None else penalty.project_multipliers(initial)
    if objective.cost_model.is_small and problem.feature_count <= _MAX_SHORTCUT_FEATURES:
        limit = min(_SHORTCUT_MAX_ITERATIONS, settings.max_iterations)
        result = minimize_dual(problem, initial, draw_subsample(objective), limit)
        if is_regular_optimum(problem, result):
            multipliers, is_redundant = result.multipliers, np.zeros(len(zeros), bool)
            return _create_solution(
                problem, result, result.residual, multipliers, is_redundant, is_resolved=True
            )
        if result.step_converged and not initial.any():
            initial = result.multipliers

    # The diagnostics take longer to import than a small problem takes to solve.
    from leastbias.core.drivers.diagnosis import minimize_with_diagnosis

    return _create_solution(*minimize_with_diagnosis(problem, initial))


def find_feasible_multipliers(
    objective: LogPartition, penalty: Penalty, initial: FloatArray | None = None
) -> FloatArray | None:
    """Return optimal multipliers if one minimization without diagnostics finds them.

    This serves searches that test many problems for feasibility.
    """
    problem = DualProblem.from_objective(objective, penalty)
    initial = np.zeros(problem.feature_count) if initial is None else initial
    result = minimize_dual(
        problem, penalty.project_multipliers(initial), None, PROBE_MAX_ITERATIONS
    )
    return result.multipliers if is_optimal(problem, result) else None


def _create_solution(
    problem: DualProblem,
    result: Result,
    residual: float,
    multipliers: FloatArray,
    is_redundant: BoolArray,
    is_resolved: bool,
) -> DualSolution:
    return DualSolution(
        multipliers + 0.0,  # turns -0.0 into 0.0
        result.multipliers,
        problem.objective,
        result.evaluation,
        problem.origin - result.evaluation.gradient,
        residual,
        is_redundant,
        result.iteration_count,
        is_resolved,
        result.step_converged,
    )
