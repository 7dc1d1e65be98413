"""Checks of a fit against its data: errors for a wrong result, and notes for a doubtful one."""

import numpy as np

from leastbias.errors import InputError, NotConverged
from leastbias.reconstruction.kernels import RECOVERY_HINT
from leastbias.reconstruction.noise_estimation import NoiseEstimate
from leastbias.types import FloatArray

_PATTERN_CONTRAST = 2.0  # independent noise stays near 1 on the model spectra
# An estimate is a mean of fits around the allowed χ², each of which is solved only coarsely.
_CHI_SQUARED_MARGIN = 2.0
# On exact data the solver stalls at residuals below this fraction of the data's norm. They pass,
# with a stricter bound if errors are stated.
_STALLED_RESIDUAL, _STALLED_RESIDUAL_WITH_ERRORS = 1e-3, 1e-5
# The model is rejected if the residuals exceed this fraction of the data's norm, and their variance
# is this many times both the stated one and that of their rough part.
_MAX_RELATIVE_RESIDUAL, _MAX_VARIANCE_RATIO = 0.1, 5.0
# The scatter contradicts the errors at this z-score, if the variances also differ by a factor that
# matters. The deviance of small counts is only roughly χ², so its factor is larger.
_SIGNIFICANT_Z_SCORE, _NOTABLE_RATIO, _NOTABLE_POISSON_RATIO = 4.0, 1.3, 1.5
_NOISE_GAIN_MARGIN = 8.0  # a fit to pure noise lowers χ² by less than 2G plus this
# Weight accumulates at an end if the density there is this many times that a twentieth of the grid
# inwards, and this fraction of the maximum; a smaller fraction if the residuals have a pattern.
_END_RISE, _END_GRID_DIVISOR, _END_DENSITY, _END_DENSITY_WITH_PATTERN = 1.2, 20, 0.2, 0.02


def has_residual_pattern(noise: NoiseEstimate) -> bool:
    return noise.variance.contrast > _PATTERN_CONTRAST


def verify_fit(noise: NoiseEstimate, chi_squared: float, *, is_noise_specified: bool) -> None:
    """Raise `NotConverged` unless an estimate's `chi_squared` is near the least attainable."""
    problem = noise.reference_fit.problem
    if noise.reference_fit.misfit <= noise.max_misfit:
        max_misfit = noise.compute_allowed_misfit(dof=0.0)
    else:
        max_misfit = noise.max_misfit
    limit = _CHI_SQUARED_MARGIN * (max_misfit + problem.orthogonal_rss)
    if is_noise_specified:
        tolerance = problem.data_count + (_STALLED_RESIDUAL_WITH_ERRORS * problem.data_norm) ** 2
    else:
        tolerance = (_STALLED_RESIDUAL * problem.data_norm) ** 2
    if not chi_squared <= limit + tolerance:
        raise NotConverged(
            f"The solver stalled at χ² = {chi_squared:,.5g}, but a positive estimate reaches less "
            f"than {limit:,.5g}. Check that the grid resolves the peaks, and that the prior has "
            "the right size and covers them.",
            chi_squared / limit,
        )


def is_model_rejected(
    noise: NoiseEstimate, residuals: FloatArray, *, is_noise_specified: bool
) -> bool:
    """Return whether even the reference fit leaves a large part of the data unexplained.

    Each row of `residuals` holds that fit's residuals, in the order of their points.
    """
    chi_squared, problem = noise.reference_fit.chi_squared, noise.reference_fit.problem
    if is_noise_specified and chi_squared <= _MAX_VARIANCE_RATIO * problem.data_count:
        return False
    if _compute_relative_residual(noise) <= _MAX_RELATIVE_RESIDUAL:
        return False
    if is_noise_specified and not noise.is_measured:
        return True
    # The second differences of independent noise have six times its variance. Unlike the contrast,
    # this needs no directions without signal, of which a few points have none.
    rough_variance = np.mean(np.diff(residuals, 2) ** 2) / 6
    is_smooth = np.mean(residuals**2) > _MAX_VARIANCE_RATIO * rough_variance
    return bool(is_smooth or noise.variance.contrast > _MAX_VARIANCE_RATIO)


def create_model_error(noise: NoiseEstimate, *, is_decay: bool) -> InputError:
    message = (
        f"No spectrum on this grid describes the data: the closest fit misses them by "
        f"{_compute_relative_residual(noise):.0%}, which is not noise. Check the kernel, the range "
        "of the grid and any total. If the spectrum can be negative, set `signed`."
    )
    if is_decay:
        message += f" A decay cannot rise, or fall below zero. {RECOVERY_HINT}"
    return InputError(message, parameter="signed")


def _compute_relative_residual(noise: NoiseEstimate) -> float:
    fit = noise.reference_fit
    return float(np.sqrt(fit.chi_squared)) / fit.problem.data_norm


def list_residual_notes(noise: NoiseEstimate, *, is_noise_specified: bool) -> list[str]:
    """Return notes on the reference fit's residuals, which do not depend on the rule for α."""
    fit = noise.reference_fit
    notes = []
    if scatter_note := _describe_scatter(noise, is_noise_specified):
        notes.append(scatter_note)
    explained = fit.problem.data_norm**2 - fit.chi_squared
    explained_by_chance = noise.variance.overall * (2 * fit.effective_dof + _NOISE_GAIN_MARGIN)
    if not fit.problem.is_poisson and explained < explained_by_chance:
        notes.append(
            "No estimate fits clearly better than zero does. The data are only noise, or have the "
            "wrong sign."
        )
    if has_residual_pattern(noise):
        notes.append(
            "The residuals have a smooth pattern that no estimate removes. Either the noise is "
            "correlated, or the response cannot describe the data."
        )
    return notes


def _describe_scatter(noise: NoiseEstimate, is_noise_specified: bool) -> str | None:
    fit = noise.reference_fit
    dof = max(fit.problem.data_count - fit.effective_dof, 1.0)
    ratio = fit.chi_squared / dof
    # Wilson and Hilferty's cube root makes χ² nearly normal.
    z_score = (np.cbrt(ratio) - 1 + 2 / (9 * dof)) / np.sqrt(2 / (9 * dof))
    if fit.problem.is_poisson:
        if z_score > _SIGNIFICANT_Z_SCORE and ratio > _NOTABLE_POISSON_RATIO:
            return (
                f"The counts scatter {np.sqrt(ratio):.3g} times as much as Poisson noise does. "
                "The response or the baseline cannot be right."
            )
    elif not is_noise_specified:
        if not noise.is_measured:
            return (
                "This response has too few directions without signal to measure the noise, so the "
                "data were taken to be nearly exact. State the noise if they are not."
            )
    elif z_score > _SIGNIFICANT_Z_SCORE and ratio > _NOTABLE_RATIO:
        return (
            f"The stated noise cannot be right, or the model is wrong: even the closest fit "
            f"misses by {np.sqrt(ratio):.3g} times the errors."
        )
    elif noise.is_measured and z_score < -_SIGNIFICANT_Z_SCORE and ratio < 1 / _NOTABLE_RATIO:
        return (
            f"The stated noise cannot be right: the data scatter by only {np.sqrt(ratio):.2g} of "
            "their errors, which are too large or correlated."
        )
    return None


def find_truncated_ends(density: FloatArray, noise: NoiseEstimate) -> list[int]:
    """Return the ends, 0 or −1, at which weight accumulates as if it belonged beyond them."""
    density = np.abs(density)
    offset = max(2, len(density) // _END_GRID_DIVISOR)
    min_fraction = _END_DENSITY_WITH_PATTERN if has_residual_pattern(noise) else _END_DENSITY
    return [
        end
        for end, inner_index in ((0, offset), (-1, -1 - offset))
        if density[end] > max(min_fraction * density.max(), _END_RISE * density[inner_index])
    ]
