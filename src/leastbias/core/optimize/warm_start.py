"""Minimization of a dual problem, started from a subsample's optimum and from float32 steps."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.linear_algebra import is_well_conditioned
from leastbias.core.objectives.finite import FiniteLogPartition
from leastbias.core.objectives.log_sum_exp import create_float32_function, evaluate_block
from leastbias.core.optimize.active_set import compute_newton_step
from leastbias.core.optimize.hessian import NewtonSystem
from leastbias.core.optimize.newton import OptimizeResult, Status, minimize_newton
from leastbias.core.penalty import Penalty
from leastbias.core.problem import DualProblem
from leastbias.core.protocols import Evaluation, Hessian, LogPartition, SupportsSubsampling
from leastbias.core.settings import (
    MAX_DENSE_HESSIAN_FEATURES,
    MAX_SERIAL_ELEMENTS,
    OBJECTIVE_ROUNDOFF,
)
from leastbias.types import FloatArray

Function = Callable[[FloatArray], Evaluation]

# A subsample's optimum is only as close as its sampling error, so it is found roughly.
_SUBSAMPLE_TOLERANCE, _SUBSAMPLE_STEP_TOLERANCE, _SUBSAMPLE_MAX_ITERATIONS = 1e-2, 0.1, 25
# Where a subsample's dual is unbounded, that of all rows is tried at a point where the subsample's
# has fallen this many times as far as a proof needs.
_PROOF_MARGIN = 4.0
# Matrix-free steps converge within this many iterations unless the problem is ill conditioned.
_MATRIX_FREE_MAX_ITERATIONS = 12
# From this residual, one more Newton step reaches all that float32 can resolve.
_FLOAT32_TOLERANCE, _FLOAT32_MAX_ITERATIONS = 5e-4, 12
# The relative ridge that outweighs a float32 Hessian's round-off, and the conditioning it needs.
_FLOAT32_RIDGE, _FLOAT32_MIN_STD = 1e-7, 1e-2


def draw_subsample(objective: LogPartition) -> LogPartition | None:
    # Unlike `isinstance`, this test of a protocol is cached, which small problems notice.
    if not issubclass(type(objective), SupportsSubsampling):
        return None
    return cast(SupportsSubsampling, objective).draw_subsample()


def reuse_evaluation(function: Function, point: FloatArray, evaluation: Evaluation) -> Function:
    """Return `function`, which gives `evaluation` for the array `point` without computing it."""
    return lambda multipliers: evaluation if multipliers is point else function(multipliers)


def minimize_on_subsample(
    function: Function,
    penalty: Penalty,
    initial: FloatArray,
    scale: FloatArray,
    total_count: float,
    *,
    lower_bound: float = -np.inf,
    initial_hessian: Hessian | None = None,
) -> OptimizeResult[Evaluation]:
    return minimize_newton(
        function,
        penalty,
        initial,
        scale=scale,
        total_count=total_count,
        tolerance=_SUBSAMPLE_TOLERANCE,
        step_tolerance=_SUBSAMPLE_STEP_TOLERANCE,
        min_decrease=OBJECTIVE_ROUNDOFF,
        lower_bound=lower_bound,
        initial_hessian=initial_hessian,
        max_iterations=_SUBSAMPLE_MAX_ITERATIONS,
    )


def minimize_dual(
    problem: DualProblem, initial: FloatArray, subsample: LogPartition | None, max_iterations: int
) -> OptimizeResult[Evaluation]:
    """Minimize the dual until it converges, proves unbounded or stalls."""
    objective, penalty, scaling = problem.objective, problem.penalty, problem.scaling
    costs = objective.cost_model
    tolerance: FloatArray | float = problem.settings.tolerance
    if penalty.variance.any():
        tolerance += (penalty.variance > 0) * problem.target_roundoff / scaling.total_scale
    minimize = partial(
        minimize_newton,
        penalty=penalty,
        scale=scaling.scale,
        total_count=scaling.total_count,
        tolerance=tolerance,
        min_decrease=OBJECTIVE_ROUNDOFF,
        lower_bound=problem.compute_lower_bound(),
    )
    function: Function = objective.evaluate
    hessian = None
    if costs.has_cheap_products and problem.feature_count <= MAX_DENSE_HESSIAN_FEATURES:
        assert problem.block is not None
        matrix_free: Function = partial(evaluate_block, problem.block, matrix_free=True)
        limit = min(_MATRIX_FREE_MAX_ITERATIONS, max_iterations)
        result = minimize(matrix_free, initial=initial, max_iterations=limit)
        if result.step_converged:
            return result
    elif subsample is not None:
        function, initial, hessian = _start_from_subsample(problem, subsample, initial)
    if hessian is None and costs.has_costly_hessian:
        hessian = function(initial).compute_hessian()
    return minimize(
        function,
        initial=initial,
        initial_hessian=hessian,
        hessian_refresh_ratio=costs.hessian_refresh_ratio,
        max_iterations=max_iterations,
    )


def _start_from_subsample(
    problem: DualProblem, subsample: LogPartition, initial: FloatArray
) -> tuple[Function, FloatArray, Hessian | None]:
    """Return the function to minimize, the multipliers to start from and their Hessian."""
    objective, penalty, scaling = problem.objective, problem.penalty, problem.scaling
    hessian = None
    if not objective.cost_model.needs_exact_hessian:
        hessian = subsample.evaluate(initial).compute_hessian()
    if initial.any():
        return objective.evaluate, initial, hessian
    sample_bound = problem._replace(objective=subsample).compute_lower_bound()
    result = minimize_on_subsample(
        subsample.evaluate,
        penalty,
        initial,
        scaling.scale,
        scaling.total_count,
        lower_bound=sample_bound,
        initial_hessian=hessian,
    )
    if result.status is Status.UNBOUNDED:
        start_value = subsample.evaluate(initial).value
        decrease = start_value - result.evaluation.value - penalty.evaluate(result.multipliers)
        point = result.multipliers * (_PROOF_MARGIN * (start_value - sample_bound) / decrease)
        with np.errstate(over="ignore", invalid="ignore"):
            evaluation = objective.evaluate(point)
        if evaluation.value + penalty.evaluate(point) < problem.compute_lower_bound():
            return reuse_evaluation(objective.evaluate, point, evaluation), point, result.hessian
    if not result.step_converged:
        return objective.evaluate, initial, None
    if hessian is None:
        return objective.evaluate, result.multipliers, None
    hessian, block = np.asarray(result.evaluation.compute_hessian()), problem.block
    if not (
        problem.settings.allow_float32_copy
        and isinstance(objective, FiniteLogPartition)
        and block is not None
        and block.features.is_dense
    ):
        return objective.evaluate, result.multipliers, hessian
    if block.row_count * block.feature_count <= MAX_SERIAL_ELEMENTS:
        block = FeatureBlock(block.features, block.log_prior, single_chunk=True)
    multipliers, hessian = _refine_in_float32(problem, block, result.multipliers, hessian)
    return partial(evaluate_block, block), multipliers, hessian


def _refine_in_float32(
    problem: DualProblem, block: FeatureBlock, initial: FloatArray, hessian: FloatArray
) -> tuple[FloatArray, Hessian]:
    if not is_well_conditioned(hessian, _FLOAT32_MIN_STD):
        return initial, hessian
    penalty, scale = problem.penalty, problem.scaling.scale
    result = minimize_newton(
        create_float32_function(block),
        penalty,
        initial,
        scale=scale,
        tolerance=_FLOAT32_TOLERANCE,
        step_tolerance=np.inf,
        initial_hessian=hessian,
        max_iterations=_FLOAT32_MAX_ITERATIONS,
    )
    if not result.step_converged:
        return initial, hessian
    multipliers, refined_hessian = result.multipliers, result.evaluation.compute_hessian()
    system = NewtonSystem(refined_hessian, penalty.variance + _FLOAT32_RIDGE * scale**2)
    subgradient = penalty.compute_kkt_residual(multipliers, result.evaluation.gradient)
    step = compute_newton_step(system, subgradient, multipliers, penalty.lower != penalty.upper)
    return multipliers + step, refined_hessian
