"""The variance of the noise, measured from the residuals of one close fit.

Variances are in units of the stated one. N is the number of data, and G the fit's degrees of
freedom. The residuals along the stronger singular vectors of a response are called smooth.
"""

from typing import NamedTuple

import numpy as np

from leastbias.reconstruction.problem import LinearProblem
from leastbias.types import FloatArray, IndexArray

# Data are taken to be no more exact than this fraction of their norm, so that the path has an end.
_MIN_RELATIVE_NOISE = 1e-8
_MIN_RESIDUAL_DOF = 1e-9  # keeps the variance finite for a fit that interpolates
_MIN_IN_RANGE_DOF = 4.0  # with fewer, the in-range residuals would inflate the variance by chance
# Noise is smooth if the residuals have this contrast, which independent noise rarely reaches, and
# this fraction of χ² lies in the range of the response. A few outliers among independent noise
# give the contrast, but not the fraction.
_SMOOTH_CONTRAST, _SMOOTH_FRACTION = 1.5, 1 / 3
# A fit absorbs the strongest part of smooth noise, whose variance is then about this many times
# what is left. It was set on model spectra, where the optimum is flat.
_EXTRAPOLATION_FACTOR = 5.0
# Noise that is concentrated on a few points is absorbed there likewise. A fit spreads about G/N of
# it to the other points, so the ratio of their variances exceeds this multiple of N/G. The
# logarithm of the ratio must also have this z-score.
_MIN_CONCENTRATION, _VARIANCE_RATIO_Z_SCORE = 0.5, 3.0


class NoiseVariance(NamedTuple):
    """The variance of the noise.

    Attributes
    ----------
    overall : float
        χ² / (N − G).
    effective : float
        The variance in the directions that shape the estimate; larger if the noise is correlated.
    contrast : float
        The ratio of the smooth residuals' variance to that of the rough ones, as far as it exceeds
        chance. It is 1 for independent noise.
    is_extrapolated : bool
        Whether the residuals gave only a lower bound on `effective`.
    """

    overall: float = 1.0
    effective: float = 1.0
    contrast: float = 1.0
    is_extrapolated: bool = False

    def extrapolate(self, *, is_noise_specified: bool) -> "NoiseVariance":
        """Treat `effective` as a lower bound, which cannot overrule the stated errors."""
        if self.is_extrapolated:
            return self
        effective = _EXTRAPOLATION_FACTOR * self.effective
        if is_noise_specified:
            effective = max(effective, 1.0)
        return self._replace(effective=effective, is_extrapolated=True)


def measure_variance(problem: LinearProblem, misfit: float, dof: float) -> NoiseVariance:
    """Return the variances that the residuals show directly, with no contrast or extrapolation."""
    overall = (misfit + problem.orthogonal_rss) / max(problem.data_count - dof, _MIN_RESIDUAL_DOF)
    overall = max(overall, _compute_variance_floor(problem))
    in_range_dof = max(problem.rank - dof, _MIN_IN_RANGE_DOF)
    in_range_variance = misfit / in_range_dof / _compute_chance_factor(in_range_dof)
    return NoiseVariance(overall, float(max(overall, in_range_variance)))


def estimate_variance(
    problem: LinearProblem, weights: FloatArray, dof: float, *, is_noise_specified: bool
) -> NoiseVariance:
    """Return the measured variances, extrapolated if the noise is smooth."""
    misfit = problem.compute_misfit(weights)
    contrast = _measure_contrast(problem, weights, dof)
    variance = measure_variance(problem, misfit, dof)._replace(contrast=contrast)
    is_in_range = misfit > _SMOOTH_FRACTION * (misfit + problem.orthogonal_rss)
    if contrast > _SMOOTH_CONTRAST and is_in_range:
        return variance.extrapolate(is_noise_specified=is_noise_specified)
    return variance


def is_heteroscedastic(residuals: FloatArray, sequences: IndexArray, dof: float) -> bool:
    """Return whether one quarter of the points has far larger residuals than the others.

    Each row of `sequences` holds indices of the data, in the order of their points.
    """
    quarters = np.array_split(residuals[sequences] ** 2, 4, axis=1)
    if not quarters[-1].size:
        return False
    *other_variances, max_variance = sorted(quarter.mean() for quarter in quarters)
    log_standard_error = np.sqrt(4 / quarters[-1].size)
    threshold = max(
        _MIN_CONCENTRATION * len(residuals) / max(dof, 1.0),
        np.exp(_VARIANCE_RATIO_Z_SCORE * log_standard_error),
    )
    return bool(max_variance > threshold * np.median(other_variances))


def _compute_variance_floor(problem: LinearProblem) -> float:
    return (_MIN_RELATIVE_NOISE * problem.data_norm) ** 2 / problem.data_count


def _compute_chance_factor(dof: float) -> float:
    """Return the ratio of χ² to its mean at two standard deviations above that mean."""
    return 1 + 2 * np.sqrt(2 / dof)


def _measure_contrast(problem: LinearProblem, weights: FloatArray, dof: float) -> float:
    split_index = min(problem.rank, int(problem.data_count + dof) // 2)
    smooth_dof, rough_dof = split_index - dof, problem.data_count - split_index
    if not problem.is_dense or min(smooth_dof, rough_dof) < 1:
        return 1.0
    squares = problem.compute_residuals(weights) ** 2
    smooth_variance = squares[:split_index].sum() / smooth_dof / _compute_chance_factor(smooth_dof)
    rough_variance = (squares[split_index:].sum() + problem.orthogonal_rss) / rough_dof
    rough_variance *= _compute_chance_factor(rough_dof)
    return max(float(smooth_variance / max(rough_variance, _compute_variance_floor(problem))), 1.0)
