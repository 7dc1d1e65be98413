"""The choice of prior: sources on a smooth background, or a scene of surfaces and edges."""

import numpy as np

from leastbias.reconstruction.imaging.convolution import (
    TINY,
    Planes,
    compute_local_mean,
    inpaint_gaps,
)
from leastbias.reconstruction.imaging.estimation.noise import crop_centre, measure_white_noise
from leastbias.reconstruction.imaging.psf import Psf

SURROUND_RATIO = 3  # the width of the surround, relative to the centre's
DETECTION_THRESHOLD = 3.5  # standard deviations
# What noise alone adds to the sum of cubes, in σ³. It makes the asymmetry of a blank image 0.
CHANCE_SUM, CHANCE_SUM_PER_PIXEL = 1.0, 5e-5
# Point and Gaussian sources give an asymmetry above 0.9, thin lines about 0.6, and edges 0.
MIN_SOURCE_ASYMMETRY = 0.75
# Crowding lowers it. But the contrast of points then has 4 to 5 times the variance of the contrast
# at the scale of the surround, and that of a photograph less than 1.
MIN_CROWDED_ASYMMETRY, MIN_CROWDED_VARIANCE_RATIO = 0.5, 3.0


def get_core_size(psf: Psf) -> int:
    return 2 * int(psf.effective_width / 2) + 1


def compute_contrast(planes: Planes, size: int) -> Planes:
    """Return the mean over a box of `size` pixels, less the mean over its surround."""
    centre = compute_local_mean(planes, size, "reflect")
    centre -= compute_local_mean(planes, SURROUND_RATIO * size, "reflect")
    return centre


def is_source_field(planes: Planes, psf: Psf) -> bool:
    mean = planes.mean(axis=0, keepdims=True, dtype=float)
    is_valid = np.isfinite(mean)
    if not is_valid.any():
        return False
    mean = (mean - np.nanmin(mean)) / (np.ptp(mean[is_valid]) or 1)
    filled, size = inpaint_gaps(mean, is_valid), get_core_size(psf)
    contrast = compute_contrast(filled, size)[is_valid]
    noise_std = measure_white_noise(crop_centre(mean[0])) / size ** (psf.values.ndim / 2)
    asymmetry = _measure_asymmetry(contrast, noise_std)
    if not MIN_CROWDED_ASYMMETRY < asymmetry <= MIN_SOURCE_ASYMMETRY:
        return asymmetry > MIN_SOURCE_ASYMMETRY
    coarse_contrast = compute_contrast(filled, SURROUND_RATIO * size)[is_valid]
    return bool(contrast.var() > MIN_CROWDED_VARIANCE_RATIO * coarse_contrast.var())


def _measure_asymmetry(contrast: Planes, noise_std: float) -> float:
    """Return Σ c³ / Σ |c|³, where c is the part of the contrast that exceeds the noise.

    A source is brighter than its surround. An edge is as dark on one side as bright on the other.
    """
    threshold = DETECTION_THRESHOLD * noise_std
    significant = contrast[np.abs(contrast) > threshold]
    cubes = (np.abs(significant) - threshold) ** 3
    chance_sum = (CHANCE_SUM + CHANCE_SUM_PER_PIXEL * contrast.size) * noise_std**3
    return float(cubes @ np.sign(significant) / (cubes.sum() + chance_sum + TINY))
