"""Standard errors of linear functionals of an estimate."""

import numpy as np

from leastbias.core import SeparableWeights
from leastbias.reconstruction.grids import MIN_GRID_SIZE, Axis
from leastbias.reconstruction.pipeline import Pipeline, PipelineSolution
from leastbias.reconstruction.posterior import Posterior
from leastbias.reconstruction.problem import TINY, RegularizedFit
from leastbias.types import FloatArray

# At this multiple of the automatic α, the posterior covers model spectra two times in three.
_POSTERIOR_ALPHA_FACTOR = 2.0
# An edge of the estimate may be a step that the data do not resolve, whose weight has leaked across
# it. So each end of a window multiplies the variance by 1 + this × (the slope of ln f there)², with
# the slope relative to its geometric mean, and at most that. Both were set on model spectra.
_LEAKAGE_VARIANCE, _MAX_RELATIVE_SLOPE = 0.1, 12.0


def compute_standard_errors(
    pipeline: Pipeline, solution: PipelineSolution, functions: FloatArray
) -> FloatArray:
    """Return the standard error of Σ g·f for each row g of `functions`."""
    fit, weights = solution.choice.fit, solution.levels[-1].estimate
    if solution.choice.is_bayesian:
        return np.sqrt(_create_posterior(fit, weights).compute_variances(functions, fit.alpha))
    # The other rules smooth more than the evidence does, so their errors include a bias.
    automatic_fit = solution.final_pipeline.select_alpha("auto").fit
    if solution.final_pipeline is not pipeline:
        fit = automatic_fit
    alpha = _POSTERIOR_ALPHA_FACTOR * automatic_fit.alpha
    variances = _create_posterior(fit, weights).compute_variances(functions, alpha)
    variances *= solution.final_pipeline.noise.variance.effective
    if pipeline.smooth and not pipeline.signed and len(weights) >= MIN_GRID_SIZE:
        variances *= _compute_leakage_factors(functions, weights, pipeline.axis)
    biases = functions @ (fit.weights.values - automatic_fit.weights.values)
    return np.sqrt(variances + biases**2)


def _create_posterior(fit: RegularizedFit, weights: FloatArray) -> Posterior:
    """Return the posterior around `weights`; a signed estimate lacks the two parts it needs."""
    if fit.problem.signed:
        return fit.posterior
    total_direction = None if fit.problem.total is None else weights / np.sqrt(weights.sum())
    return fit.problem.create_posterior(SeparableWeights(weights, weights, total_direction, np.nan))


def _compute_leakage_factors(functions: FloatArray, weights: FloatArray, axis: Axis) -> FloatArray:
    """Return for each row g of `functions` a factor that grows if g jumps where f is steep."""
    log_density = np.log(np.maximum(weights / axis.widths, TINY))
    squared_slopes = np.gradient(log_density, axis.positions) ** 2
    # A geometric mean, so that one sharp edge does not make the others look gentle.
    log_slopes = np.log(np.maximum(squared_slopes, TINY))
    log_slopes -= weights @ log_slopes / max(weights.sum(), TINY)
    squared_slopes = np.exp(np.minimum(log_slopes, 2 * np.log(_MAX_RELATIVE_SLOPE)))
    # A unit step contributes about 1 in all, and a smooth function nearly 0.
    jumps = (functions[:, 2:] - functions[:, :-2]) ** 2 / 2
    scales = np.maximum((functions**2).max(axis=1), jumps.sum(axis=1) / 2)
    return 1 + _LEAKAGE_VARIANCE * (jumps @ squared_slopes[1:-1]) / np.maximum(scales, TINY)
