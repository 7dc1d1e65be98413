"""Maximum likelihood for observed choices, where the maximum may be neither finite nor unique."""

from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from leastbias.core.diagnostics.minimum_norm import minimize_norm
from leastbias.core.diagnostics.separation import (
    LOG_LIKELIHOOD_GAP,
    Separation,
    approach_supremum,
    find_separation,
    find_unidentified_directions,
)
from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.objectives.conditional_logit import ConditionalLogit
from leastbias.core.objectives.finite import estimate_costs
from leastbias.core.objectives.log_sum_exp import evaluate_block
from leastbias.core.optimize.active_set import compute_newton_step
from leastbias.core.optimize.hessian import NewtonSystem
from leastbias.core.optimize.newton import (
    STEP_TOLERANCE,
    OptimizeResult,
    make_convergence_error,
    minimize_newton,
)
from leastbias.core.optimize.warm_start import minimize_on_subsample
from leastbias.core.penalty import MultiplierSigns, Penalty
from leastbias.core.protocols import Hessian, RowEvaluation
from leastbias.core.settings import EPSILON, MAX_DENSE_HESSIAN_FEATURES, TINY, TOLERANCE
from leastbias.errors import InputError
from leastbias.types import BoolArray, FloatArray

# Added to every count, so that an unobserved row has a logarithm.
_PSEUDOCOUNT = 0.02
# Least squares on the log counts starts fits with at most this many weights...
_MAX_LOG_ODDS_FEATURES = 100
# ...if they are identified, or all priors have at least this precision.
_MIN_UNIQUE_PRECISION = 1e-6
# An exact Newton step this short leaves an error of about 1e-7 in the scaled weights.
_EXACT_STEP_TOLERANCE = 3e-4
_HESSIAN_REFRESH_RATIO = 2.0
# The round-off of a sum over the rows, and the error of a converged log likelihood.
_SUM_ROUNDOFF, _LOG_LIKELIHOOD_TOLERANCE = 8 * EPSILON, 1e-8
# A subsample is more easily separated than all the data, so it gets a prior of this precision.
_SUBSAMPLE_PRECISION = 0.01


class Regularization(Protocol):
    """Σ (w − mu)² / (2 sigma²) + Σ l1·|w|, over w ≥ 0 unless `negative`."""

    @property
    def sigma(self) -> FloatArray | float: ...

    @property
    def mu(self) -> FloatArray | float: ...

    @property
    def l1(self) -> FloatArray | float: ...

    @property
    def negative(self) -> bool: ...

    @property
    def fixed(self) -> FloatArray | None:
        """The value of each weight that is not fitted, and NaN for the others."""


class LikelihoodEstimate(NamedTuple):
    """The result of `maximize_likelihood`.

    Attributes
    ----------
    multipliers : ndarray
        The weights.
    log_likelihood : float
        Without the penalty; the supremum where there is no maximum.
    unbounded : ndarray of bool
        The weights that diverge as the supremum is approached.
    """

    multipliers: FloatArray
    log_likelihood: float
    unbounded: BoolArray


class _Optimum(NamedTuple):
    """The optimum over the rows that keep a positive probability."""

    block: FeatureBlock
    penalty: Penalty
    result: OptimizeResult[RowEvaluation]
    fixed_values: FloatArray
    log_likelihood: float
    separation: Separation | None


def maximize_likelihood(
    model: ConditionalLogit, regularization: Regularization, initial: FloatArray | None = None
) -> LikelihoodEstimate:
    """Maximize the log likelihood less the regularization.

    Of several maximizers, that of minimum Euclidean norm is returned. Where there is none, the
    weights are those of minimum norm whose log likelihood is within 1e-6 of the supremum.

    Parameters
    ----------
    model : ConditionalLogit
    regularization : Regularization
    initial : ndarray, optional
        Weights to start from.

    Returns
    -------
    LikelihoodEstimate

    Raises
    ------
    NotConverged
    """
    with model.block.share_thread_pool():
        optimum = _find_optimum(model, regularization, initial)
        block, penalty, result, fixed_values, log_likelihood, separation = optimum
        weights, is_unbounded = result.multipliers, np.zeros(len(fixed_values), bool)
        if penalty.variance.all() or model.is_identified:
            return LikelihoodEstimate(weights + fixed_values, log_likelihood, is_unbounded)
        tolerance = TOLERANCE * block.total_count * model.scale
        signs = penalty.find_optimal_signs(weights, result.evaluation.gradient, tolerance)
        max_loss = _LOG_LIKELIHOOD_TOLERANCE
        if separation is None:
            null_space = find_unidentified_directions(model, signs.is_free)
            weights = minimize_norm(null_space, weights, signs, model.scale)
        else:
            probabilities = result.evaluation.compute_probabilities()
            counts = np.zeros(len(model.counts))
            counts[~separation.is_vanishing] = block.compute_expected_counts(probabilities)
            weights = approach_supremum(model, counts, weights + fixed_values, signs) - fixed_values
            is_unbounded = separation.find_unbounded_weights()
            max_loss += LOG_LIKELIHOOD_GAP
        max_loss += _SUM_ROUNDOFF * block.total_count * float(1 + np.abs(weights) @ model.scale)
        loss = log_likelihood - model.compute_log_likelihood(weights + fixed_values)
        if not loss <= max_loss:
            raise make_convergence_error(loss)
    return LikelihoodEstimate(weights + fixed_values, log_likelihood, is_unbounded)


def compute_likelihood_supremum(
    model: ConditionalLogit, regularization: Regularization, initial: FloatArray | None = None
) -> float:
    """Return the log likelihood of `maximize_likelihood`, without choosing among the weights."""
    with model.block.share_thread_pool():
        return _find_optimum(model, regularization, initial).log_likelihood


def create_penalty(
    observed: FloatArray, regularization: Regularization
) -> tuple[Penalty, FloatArray]:
    """Return w·observed plus the regularization, and the fixed weights with 0 for the others."""
    penalty = Penalty.from_regularization(
        observed,
        sigma=regularization.sigma,
        mu=regularization.mu,
        l1=regularization.l1,
        negative=regularization.negative,
    )
    if (fixed := regularization.fixed) is None:
        return penalty, np.zeros(len(observed))
    return penalty.keep_constraints(np.isnan(fixed)), np.nan_to_num(fixed)


def _find_optimum(
    model: ConditionalLogit, regularization: Regularization, initial: FloatArray | None
) -> _Optimum:
    block, observed, mu = model.block, model.observed, regularization.mu
    penalty, fixed_values = create_penalty(observed, regularization)
    precision = penalty.variance
    if regularization.fixed is not None:
        block = FeatureBlock(block.features, block.matvec(-fixed_values), block.segments)

    separation = None
    if not precision.all():
        if block.feature_count > MAX_DENSE_HESSIAN_FEATURES:
            message = f"More than {MAX_DENSE_HESSIAN_FEATURES:,} weights need a prior. Set `sigma`."
            raise InputError(message, parameter="sigma")
        is_free = penalty.is_exact & (np.asarray(regularization.l1) == 0)
        signs = MultiplierSigns(is_free, is_free & regularization.negative)
        if (separation := find_separation(model, signs)) is not None:
            block = block.select_rows(np.flatnonzero(~separation.is_vanishing))

    costs, is_unmodified = estimate_costs(block), block is model.block
    is_small = is_unmodified and costs.is_small and block.feature_count <= _MAX_LOG_ODDS_FEATURES
    # Only where the maximum is clearly unique can the start have no effect on the result.
    if (
        initial is None
        and is_small
        and (precision.min() > _MIN_UNIQUE_PRECISION or model.is_identified)
    ):
        initial = _fit_log_odds(model, precision, regularization)
    elif initial is None or separation:  # a start from a fit without a maximum lies far out
        initial = np.where(precision > 1, mu, 0.0)
    initial, hessian = penalty.project_multipliers(initial), None
    if costs.has_costly_hessian and is_unmodified:
        initial, hessian = _start_from_subsample(model, penalty, initial)
    target_roundoff = np.abs(observed - precision * mu) * (_SUM_ROUNDOFF / block.total_count)
    result = minimize_newton(
        partial(evaluate_block, block),
        penalty,
        initial,
        scale=model.scale,
        total_count=block.total_count,
        tolerance=TOLERANCE + target_roundoff / model.scale,
        step_tolerance=_EXACT_STEP_TOLERANCE if hessian is None else STEP_TOLERANCE,
        initial_hessian=hessian,
        hessian_refresh_ratio=_HESSIAN_REFRESH_RATIO,
    )
    if not result.converged:
        raise make_convergence_error(result.residual, result.iteration_count)
    loss = result.evaluation.value + float(observed.dot(result.multipliers + fixed_values))
    return _Optimum(block, penalty, result, fixed_values, min(0.0 - loss, 0.0), separation)


def _fit_log_odds(
    model: ConditionalLogit, precision: FloatArray, regularization: Regularization
) -> FloatArray:
    """Return approximate weights, by weighted least squares on the logarithms of the counts."""
    segments, block, counts = model.segments, model.block, model.counts + _PSEUDOCOUNT
    proportions = counts / segments.compute_sums(counts)[segments.labels]
    gradient = block.features.rmatvec(counts * block.subtract_means(np.log(counts), proportions))
    gram = block.features.compute_segmented_gram(segments, proportions, counts)
    # From just above zero, every weight is tried before any is fixed there.
    origin = np.full(len(gradient), TINY)
    return compute_newton_step(
        NewtonSystem(gram, precision),
        gradient - precision * regularization.mu,
        origin,
        None if regularization.negative else origin > 0,
    )


def _start_from_subsample(
    model: ConditionalLogit, penalty: Penalty, initial: FloatArray
) -> tuple[FloatArray, Hessian | None]:
    """Return approximate weights and their Hessian from some of the groups, if there are many."""
    if (subsample := model.draw_subsample()) is None:
        return initial, None
    block = subsample.block
    min_variance = _SUBSAMPLE_PRECISION * len(model.segments.sizes) / len(subsample.segments.sizes)
    penalty = penalty.shift_bounds(model.observed - subsample.observed)
    penalty = penalty._replace(variance=np.maximum(penalty.variance, min_variance))
    result = minimize_on_subsample(
        partial(evaluate_block, block), penalty, initial, model.scale, block.total_count
    )
    return initial if initial.any() else result.multipliers, result.hessian
