"""Restarts for problems that are ill conditioned in their own coordinates."""

from typing import NamedTuple

import numpy as np

from leastbias.core.diagnostics.optimality import (
    Result,
    compute_magnitudes,
    compute_sensitivity,
    is_optimal,
    resolves_all_directions,
)
from leastbias.core.diagnostics.rank import find_null_space
from leastbias.core.drivers.whitening import StoppingRule, minimize_whitened
from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.dense import DenseFeatures
from leastbias.core.features.sources import BlockSource, InMemorySource
from leastbias.core.linear_algebra import get_diagonal
from leastbias.core.optimize.warm_start import minimize_dual
from leastbias.core.problem import DualProblem
from leastbias.core.settings import MAX_COPIED_ELEMENTS, TOLERANCE
from leastbias.types import FloatArray, IndexArray

# A solution is narrow if some feature's magnitude is below this fraction of its scale.
_NARROW_MAGNITUDE = 1e-5
# Subsets of rows are tried up to this many features, from this many rows for each, and growing.
_MAX_SUBSET_FEATURES, _INITIAL_ROWS_PER_FEATURE, _SUBSET_GROWTH = 50, 4, 1.5
_SUBSET_MAX_ITERATIONS = 100
# Each partition of streamed rows sends this many of its nearest ones (at most 0.8 MB).
_MAX_ROWS_PER_PARTITION = 2000
# The rows outside a subset no longer matter once they add less than this to ln Z.
_MAX_OMITTED_LOG_MASS = 1e-3

_MAX_WHITENING_ROUNDS, _WHITENED_MAX_ITERATIONS = 6, 300
# In whitened units the method runs to round-off, and has converged if its last step is this short.
_WHITENED_STEP_TOLERANCE, _WHITENED_MIN_DECREASE, _CONVERGED_STEP = 1e-13, 1e-28, 1e-7
# Keeps a standard deviation positive, relative to the feature's scale.
_MIN_RELATIVE_STD = 1e-100
# A round is rejected if it raises the sensitivity to round-off above this, and by this factor.
_TOLERATED_SENSITIVITY, _MAX_SENSITIVITY_GROWTH = 1e-5, 10


class Refinement(NamedTuple):
    result: Result
    is_resolved: bool  # the multipliers have stopped moving in every direction


def solve_on_nearest_rows(problem: DualProblem, result: Result) -> Result | None:
    """Return the minimum, if it is a distribution far narrower than the range of its features.

    From a wide start, distant rows of negligible probability act as barriers that keep Newton's
    steps short. So this solves on more and more of the nearest rows, until the others add nothing.
    """
    source, feature_count = problem.source, problem.feature_count
    if source is None or source.local_block.segments or feature_count > _MAX_SUBSET_FEATURES:
        return None
    if source.max_block_row_count * feature_count > MAX_COPIED_ELEMENTS:
        return None
    scale = problem.scaling.total_scale
    if result.converged or result.residual < TOLERANCE:
        magnitudes = compute_magnitudes(problem, result.evaluation)
        if (magnitudes > _NARROW_MAGNITUDE * scale).all():
            return None
    weights = problem.penalty.is_constrained / scale
    block, order = _sort_rows_by_distance(source, -result.evaluation.gradient, weights)
    row_count = _INITIAL_ROWS_PER_FEATURE * feature_count
    while (row_count := int(_SUBSET_GROWTH * row_count)) < block.row_count:
        subset = problem.restrict_to_rows(InMemorySource(block.select_rows(order[:row_count])))
        if find_null_space(subset, problem.penalty.is_exact).is_constant.any():
            continue
        inner = minimize_dual(subset, np.zeros(feature_count), None, _SUBSET_MAX_ITERATIONS)
        if not inner.converged:
            continue
        value = problem.objective.evaluate(inner.multipliers).value
        if value < inner.evaluation.value + _MAX_OMITTED_LOG_MASS:
            rescaled = problem._replace(scaling=subset.scaling)
            outer = minimize_dual(rescaled, inner.multipliers, None, _SUBSET_MAX_ITERATIONS)
            if outer.converged:
                return outer
    return None


def _sort_rows_by_distance(
    source: BlockSource, center: FloatArray, weights: FloatArray
) -> tuple[FeatureBlock, IndexArray]:
    """Return rows in memory that include those nearest `center`, and their order of distance."""

    def sort_rows(block: FeatureBlock) -> IndexArray:
        return np.abs(block.matvec(np.diag(weights)) - center * weights).max(axis=1).argsort()

    def select_nearest_rows(block: FeatureBlock) -> tuple[FloatArray, FloatArray]:
        indices = sort_rows(block)[:_MAX_ROWS_PER_PARTITION]
        return block.get_dense_rows(indices), block.get_log_prior(indices)

    block = source.local_block
    if not source.is_in_memory:
        rows, log_priors = zip(*source.map_blocks(select_nearest_rows), strict=True)
        block = FeatureBlock(DenseFeatures(np.vstack(rows)), np.concatenate(log_priors))
    return block, sort_rows(block)


# The iterate may be diverging. Whatever is not finite then fails the optimality check.
@np.errstate(over="ignore", invalid="ignore")
def refine_with_whitening(problem: DualProblem, result: Result) -> Refinement:
    """Continue with the features whitened under the current distribution, until that is stable.

    This serves nearly collinear features, such as high powers, and narrow distributions.
    """
    best = Refinement(result, is_resolved=False)
    for _ in range(_MAX_WHITENING_ROUNDS):
        result, is_resolved, decrease = _restart_whitened(problem, result)
        max_sensitivity = _MAX_SENSITIVITY_GROWTH * compute_sensitivity(problem, best.result)
        sensitivity = compute_sensitivity(problem, result)
        if not sensitivity < max(_TOLERATED_SENSITIVITY, max_sensitivity):
            break
        # A decrease beyond round-off shows that the best result only appeared to have converged.
        if is_optimal(problem, result) or decrease > max(TOLERANCE, sensitivity):
            best = Refinement(result, is_resolved)
        if is_optimal(problem, best.result) and (is_resolved or not result.converged):
            break
    return best


def _restart_whitened(problem: DualProblem, previous: Result) -> tuple[Result, bool, float]:
    """Return the result, whether all its directions are resolved, and the decrease per draw."""
    initial, total_count = previous.multipliers, problem.scaling.total_count
    evaluation = problem.objective.evaluate(initial)
    hessian = evaluation.compute_hessian()
    scale = np.sqrt(get_diagonal(hessian) / total_count) + _MIN_RELATIVE_STD * problem.scaling.scale
    scale += problem.compute_residuals(initial, previous.evaluation) / total_count
    # Equalities are solved as they were given, even below their round-off.
    roundoff = problem.target_roundoff * ~problem.penalty.is_equality
    rescaled = problem.replace_scale(scale)._replace(target_roundoff=roundoff)
    max_iterations = min(_WHITENED_MAX_ITERATIONS, problem.settings.max_iterations)
    rule = StoppingRule(_WHITENED_STEP_TOLERANCE, _WHITENED_MIN_DECREASE, max_iterations)
    result, scale, decrease, _ = minimize_whitened(rescaled, initial, evaluation, hessian, rule)
    is_resolved = (
        result.converged
        and np.abs(result.step * scale).max() < _CONVERGED_STEP
        and resolves_all_directions(result.hessian, problem.penalty)
    )
    result = result._replace(iteration_count=previous.iteration_count + result.iteration_count)
    return result, is_resolved, decrease / total_count
