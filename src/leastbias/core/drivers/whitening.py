"""One minimization in coordinates where the current distribution has unit covariance."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastbias.core.diagnostics.optimality import Result
from leastbias.core.diagnostics.rank import compute_covariance_factor
from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.sources import BlockSource
from leastbias.core.linear_algebra import compute_r_factor, is_well_conditioned
from leastbias.core.objectives.ratios import map_with_probabilities
from leastbias.core.optimize.newton import minimize_newton
from leastbias.core.optimize.warm_start import reuse_evaluation
from leastbias.core.penalty import Penalty
from leastbias.core.problem import DualProblem
from leastbias.core.protocols import Evaluation, Hessian, SupportsRowAccess
from leastbias.core.settings import COLLINEARITY_TOLERANCE, MAX_COPIED_ELEMENTS
from leastbias.types import BoolArray, FloatArray

# Equalities are whitened if a unit combination of them has a smaller standard deviation. Below it,
# round-off in the gradient keeps Newton's steps longer than their tolerance.
_MIN_UNWHITENED_STD = 3e-4
# Keeps the whitening finite where features are collinear, relative to their scale.
_MIN_SINGULAR_VALUE = 1e-12


class StoppingRule(NamedTuple):
    """The arguments of `minimize_newton` that have these names."""

    step_tolerance: float
    min_decrease: float
    max_iterations: int
    lower_bound: float = -np.inf


class WhitenedResult(NamedTuple):
    """`result` has its `multipliers` and `evaluation` in the problem's own coordinates.

    Its `step` and `hessian` remain in those of the minimization, whose units were `scale`.
    """

    result: Result
    scale: FloatArray
    decrease: float  # of the dual
    null_basis: FloatArray  # (features, directions) in which the multipliers were held fixed


class _Whitening(NamedTuple):
    """The features f·transform, whose multipliers are inverse·λ."""

    transform: FloatArray
    inverse: FloatArray
    is_fixed: BoolArray  # the whitened features that cannot be told from round-off
    null_basis: FloatArray


def minimize_whitened(
    problem: DualProblem,
    initial: FloatArray,
    evaluation: Evaluation,
    hessian: Hessian,
    rule: StoppingRule,
    resolution: float = 0.0,
) -> WhitenedResult:
    """Minimize the dual, with the equalities whitened if they are nearly collinear.

    Parameters
    ----------
    problem : DualProblem
        Its `scaling.scale` is the spread of the features at `initial`. Without `SupportsRowAccess`,
        that is the only preconditioning.
    initial : ndarray
    evaluation, hessian
        Of the objective at `initial`.
    rule : StoppingRule
    resolution : float
        The multipliers do not move in a direction whose relative spread is below this plus the
        round-off of the targets.
    """
    objective, penalty, scaling = problem.objective, problem.penalty, problem.scaling
    if not _needs_whitening(problem, evaluation, hessian):
        evaluation = replace(evaluation, compute_hessian=lambda: hessian)
        return _minimize(problem, initial, evaluation, np.zeros(len(initial)), rule)

    assert isinstance(objective, SupportsRowAccess)
    transform, inverse, is_fixed, null_basis = _compute_whitening(problem, evaluation, resolution)
    is_equality = penalty.is_equality
    targets = np.where(is_equality, penalty.lower, 0.0) @ transform
    lower, upper = (np.where(is_equality, targets, bounds) for bounds in penalty[:2])
    scaling = scaling._replace(scale=np.where(is_equality, 1.0, scaling.scale))
    whitened = DualProblem(
        objective.replace_source(objective.source.transform_columns(transform), scaling),
        Penalty(lower, upper, penalty.variance).keep_constraints(~is_fixed),
        scaling,
        problem.target_roundoff @ np.abs(transform),
        problem.settings,
    )
    start = inverse @ initial
    fixed = start * is_fixed
    rule = rule._replace(lower_bound=rule.lower_bound - float(fixed @ targets))
    outcome = _minimize(whitened, start - fixed, whitened.objective.evaluate(start), fixed, rule)
    result = outcome.result
    # Adding an increment keeps the digits of large multipliers.
    multipliers = initial + transform @ (result.multipliers + fixed - start)
    result = result._replace(
        multipliers=np.where(is_equality, multipliers, result.multipliers),
        evaluation=_restore_evaluation(objective.source, result.evaluation, inverse),
    )
    return outcome._replace(result=result, null_basis=null_basis)


def _needs_whitening(problem: DualProblem, evaluation: Evaluation, hessian: Hessian) -> bool:
    if not isinstance(hessian, np.ndarray):
        return False
    indices = np.flatnonzero(problem.penalty.is_equality)
    residuals = (problem.penalty.lower + evaluation.gradient)[indices]
    moments = hessian[indices[:, None], indices]
    moments += residuals[:, None] * residuals / problem.scaling.total_count
    if is_well_conditioned(moments, _MIN_UNWHITENED_STD) or (source := problem.source) is None:
        return False
    return source.max_block_row_count * problem.feature_count <= MAX_COPIED_ELEMENTS


def _compute_whitening(
    problem: DualProblem, evaluation: Evaluation, resolution: float
) -> _Whitening:
    """Whiten the second moments about the targets, so that a constant off its target is free."""
    source, scaling, feature_count = problem.source, problem.scaling, problem.feature_count
    assert source is not None
    indices, mean = np.flatnonzero(problem.penalty.is_equality), -evaluation.gradient
    factors = map_with_probabilities(
        source, evaluation, partial(compute_covariance_factor, columns=indices, mean=mean)
    )
    residuals = (problem.penalty.lower - mean)[indices] / scaling.total_count
    scale = scaling.scale[indices]
    # The rows of zeros make the factor square however few the outcomes are.
    factor = compute_r_factor(np.vstack([*factors, residuals, np.zeros((len(scale),) * 2)]) / scale)
    singular_values, axes = np.linalg.svd(factor)[1:]
    roundoff = np.abs(axes) @ (problem.target_roundoff / scaling.total_scale)[indices]
    is_fixed = np.zeros(feature_count, bool)
    is_fixed[indices] = singular_values < roundoff + resolution
    units = np.where(is_fixed[indices], 1.0, np.maximum(singular_values, _MIN_SINGULAR_VALUE))

    transform, inverse = np.eye(feature_count), np.eye(feature_count)
    transform[np.ix_(indices, indices)] = axes.T / units / scale[:, None]
    inverse[np.ix_(indices, indices)] = units[:, None] * axes * scale
    null_basis = transform[:, is_fixed]
    null_basis[np.abs(null_basis) * scaling.scale[:, None] <= COLLINEARITY_TOLERANCE] = 0.0
    return _Whitening(transform, inverse, is_fixed, null_basis)


def _minimize(
    problem: DualProblem,
    initial: FloatArray,
    evaluation: Evaluation,
    offset: FloatArray,
    rule: StoppingRule,
) -> WhitenedResult:
    """Minimize  objective(λ + offset) + penalty(λ), given the `evaluation` at λ = `initial`."""
    objective, penalty, scaling = problem.objective, problem.penalty, problem.scaling
    result = minimize_newton(
        reuse_evaluation(lambda point: objective.evaluate(point + offset), initial, evaluation),
        penalty,
        initial,
        scale=scaling.scale,
        total_count=scaling.total_count,
        tolerance=problem.settings.tolerance + problem.target_roundoff / scaling.total_scale,
        **rule._asdict(),
    )
    initial_value = evaluation.value + penalty.evaluate(initial)
    decrease = initial_value - result.evaluation.value - penalty.evaluate(result.multipliers)
    return WhitenedResult(result, scaling.scale, decrease, np.zeros((len(initial), 0)))


def _restore_evaluation(
    source: BlockSource, whitened: Evaluation, inverse: FloatArray
) -> Evaluation:
    """Keep the probabilities, which the whitened features gave more accurately."""

    def sum_features(block: FeatureBlock, probabilities: FloatArray) -> FloatArray:
        return block.rmatvec(block.compute_expected_counts(probabilities))

    return replace(
        whitened,
        gradient=-np.sum(map_with_probabilities(source, whitened, sum_features), axis=0),
        compute_hessian=lambda: inverse.T @ np.asarray(whitened.compute_hessian()) @ inverse,
    )
