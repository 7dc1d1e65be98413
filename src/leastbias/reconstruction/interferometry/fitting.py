"""Maximum-entropy fits to visibilities, with Gull's (1989) choice of α and of the default model."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from leastbias.core import Penalty, SeparableObjective, solve_regularized
from leastbias.reconstruction.default_model import refine_default_model
from leastbias.reconstruction.interferometry.fourier import FourierProblem
from leastbias.reconstruction.regularization_path import descend_to_alpha, descend_to_classic_alpha
from leastbias.types import FloatArray, ProgressCallback

# A fit is the exact maximum for data that are perturbed by at most this fraction of their noise.
_DATA_TOLERANCE = 0.05
_LOG_RATIO_TOLERANCE = 0.03  # α is then within a few per cent, which the image does not show
_LEVEL_COUNT = 4
# Relative to the mean pixel. A positive default model lets flux return to any pixel.
_DEFAULT_MODEL_FLOOR = 1e-4
_ALPHA_HEADROOM = 100  # the ratio of a level's initial α to the previous level's final α


class SkyFit(NamedTuple):
    """The fit at one α. `default_model` and `image` are flattened."""

    default_model: FloatArray
    image: FloatArray
    multipliers: FloatArray
    alpha: float
    chi_squared: float
    log_evidence_ratio: float  # ln(−2αS / G), positive where the evidence favours a smaller α


def fit_levels(
    problem: FourierProblem,
    alpha: float | str,
    smoothing_pixels: float,
    progress: ProgressCallback | None,
) -> list[SkyFit]:
    """Return the fit to a flat default model, then for "auto" those to each smoothed result."""

    def fit_level(start: tuple[FloatArray, float]) -> SkyFit:
        default_model, max_alpha = start
        solve = partial(_fit_at_alpha, problem, default_model)
        if not isinstance(alpha, str):
            return descend_to_alpha(solve, max_alpha, alpha)
        _, fit = descend_to_classic_alpha(
            solve,
            lambda _, fit: fit.log_evidence_ratio,
            max_alpha,
            _LOG_RATIO_TOLERANCE,
            require_root=alpha == "classic",
        )
        return fit

    def create_start(fit: SkyFit) -> tuple[FloatArray, float]:
        default_model = _create_default_model(problem, fit.image, smoothing_pixels)
        return default_model, _ALPHA_HEADROOM * fit.alpha

    flat_model = np.full(problem.size**2, problem.flux_estimate / problem.size**2)
    # A hundredth of the total curvature of χ², where the fit begins to leave the default model.
    max_alpha = problem.flux_estimate * float(np.sum(problem.noise**-2.0)) / 100
    max_levels = _LEVEL_COUNT if alpha == "auto" else 1
    return refine_default_model(
        (flat_model, max_alpha), fit_level, create_start, max_levels=max_levels, progress=progress
    )


def _create_default_model(problem: FourierProblem, image: FloatArray, sigma: float) -> FloatArray:
    from scipy.ndimage import gaussian_filter

    smoothed = gaussian_filter(image.reshape(problem.size, -1), sigma, mode="constant").ravel()
    # Suppresses the diffuse flux that the flat default model leaves and no baseline constrains.
    smoothed *= smoothed / (smoothed + image.mean())
    # Only flux that some baseline shows is restored, or the diffuse flux would return.
    flux = max(smoothed.sum(), min(image.sum(), problem.flux_estimate))
    return smoothed * (flux / smoothed.sum()) + _DEFAULT_MODEL_FLOOR * image.mean()


def _fit_at_alpha(
    problem: FourierProblem, default_model: FloatArray, alpha: float, initial: SkyFit | None
) -> SkyFit:
    """Maximise  αS − χ²/2  through its dual."""
    result = solve_regularized(
        SeparableObjective(problem.response, default_model, compute_curvature=problem.compute_gram),
        Penalty.from_targets(problem.data, alpha),
        np.zeros(len(problem.data)) if initial is None else initial.multipliers,
        alpha=alpha,
        weight_sum=float(default_model.sum()),
        tolerance=_DATA_TOLERANCE,
    )
    image, entropy = result.evaluation.weights.values, result.evaluation.weights.entropy
    residuals = problem.data + result.evaluation.gradient
    chi_squared = float(residuals @ residuals) + problem.orthogonal_chi_squared
    ratio = -2 * alpha * entropy / problem.compute_effective_dof(image, alpha)
    log_ratio = math.log(max(ratio, np.finfo(float).tiny))
    return SkyFit(default_model, image, result.multipliers, alpha, chi_squared, log_ratio)
