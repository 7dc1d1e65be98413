"""The noise model, and its measurement from the finest detail of an image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d, minimum_filter

from leastbias.reconstruction.imaging.convolution import (
    Planes,
    compute_block_means,
    compute_local_mean,
    inpaint_gaps,
)
from leastbias.reconstruction.imaging.psf import MAD_TO_STD
from leastbias.types import FloatArray

SAMPLE_SIDE = 512  # pixels; noise is measured in the centre of a larger image
# The order of the differences that remove the scene. Bright sources need the higher one.
DETAIL_ORDER, SOURCE_DETAIL_ORDER = 2, 4
BLOCK_SIZE = 8  # pixels; each block gives one local mean and one local variance
GROUP_COUNT, MIN_GROUP_SIZE = 6, 4  # the blocks are ranked by brightness into equal groups
MEDIAN_VARIANCE_BIAS = 0.94  # the median of the blocks' variances, for Gaussian noise of variance 1

# Variance over mean, for counts. Unresolved sources raise it, so only the dark groups are capped.
MIN_DISPERSION, MAX_DISPERSION, DARK_GROUP_COUNT = 0.6, 1.3, 2
# The few blocks of a lone source on an empty sky scatter widely. With this many, the limits double.
FEW_BLOCKS = 12

# A gain is accepted if the variance rises clearly, follows a line, and agrees with the overall
# noise, which texture does not inflate.
MIN_VARIANCE_RISE = 2.2
MAX_LOG_SCATTER, SCATTER_QUANTILE = 0.7, 0.85  # chance alone gives about 0.5
RELATIVE_VARIANCE_RANGE = (0.05, 1.3)

# The factor by which the background's noise may exceed its finest-scale estimate, since crowding
# imitates correlation. Interpolation also lowers the higher-order differences, by this ratio.
MAX_CORRELATION_FACTOR, MAX_INTERPOLATED_FACTOR, MIN_INTERPOLATED_RATIO = 2.0, 8.0, 1.4

# The expected count is averaged over the smallest of three windows that holds enough photons.
COUNT_WINDOWS = (3, 7, 17)
ACCURATE_COUNT, MIN_WINDOW_COUNT, MIN_EXPECTED_COUNT = 30, 1, 0.02
PEAK_RATIO, PEAK_EXCESS = 1.5, 3  # of the smallest window over the next: a source, not noise

# In integer steps: the noise of rounding alone, and how far a band can lie from its gradient.
MAX_UNDITHERED_NOISE, MAX_BANDING_ERROR = 0.3, 0.7
BANDING_WINDOW, BANDING_MARGIN = 9, 5  # pixels

MAX_CHROMA_NOISE = 0.6  # relative to each channel's noise; below it the channels share their noise


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """variance = read_variance + gain × max(signal − offset, 0), for one channel."""

    read_variance: float | NDArray[Any]  # a number, or a map
    gain: float = 0.0
    offset: float = 0.0

    @property
    def is_poisson(self) -> bool:
        return self is POISSON_NOISE

    def compute_variance(self, signal: float | NDArray[Any]) -> Any:
        return self.read_variance + self.gain * np.maximum(signal - self.offset, 0)

    def estimate_variance(self, plane: NDArray[Any]) -> Any:
        """Return the variance at a local mean of the data, which does not follow their noise."""
        if not self.gain:
            return self.read_variance
        counts = ((plane - self.offset) / self.gain).astype(np.float32)[None]
        small, medium, large = (
            compute_local_mean(counts, size, "reflect")[0] for size in COUNT_WINDOWS
        )
        is_resolved = (small > ACCURATE_COUNT) | (small > PEAK_RATIO * medium + PEAK_EXCESS)
        means = np.select([is_resolved, medium > MIN_WINDOW_COUNT], [small, medium], large)
        return self.read_variance + self.gain**2 * np.maximum(
            means, MIN_EXPECTED_COUNT, dtype=float
        )


POISSON_NOISE = NoiseModel(0.0, 1.0)


def crop_centre(planes: Planes) -> Planes:
    """Return the central sample, aligned with JPEG's blocks of 8 pixels."""
    top, left = (max(side - SAMPLE_SIDE, 0) // 16 * 8 for side in planes.shape[-2:])
    return planes[..., top : top + SAMPLE_SIDE, left : left + SAMPLE_SIDE]


def _create_difference_weights(order: int) -> FloatArray:
    """Return a finite difference, scaled to preserve the variance of white noise."""
    weights = np.diff(np.eye(order + 1), order, axis=0)[0]
    return weights / np.linalg.norm(weights)


def _filter_along_axes(plane: NDArray[Any], weights: FloatArray) -> FloatArray:
    """Correlate `plane` with `weights` along every axis, without the pixels near its edges."""
    for axis in range(plane.ndim):
        plane = correlate1d(plane, weights, axis, float)
    margin = len(weights) // 2
    return plane[(slice(margin, -margin),) * plane.ndim]


def measure_white_noise(plane: NDArray[Any], order: int = DETAIL_ORDER) -> float:
    """Return a robust standard deviation of the finest detail, or 0 if NaN hides all of it."""
    magnitudes = np.abs(_filter_along_axes(plane, _create_difference_weights(order)))
    magnitudes = magnitudes[np.isfinite(magnitudes)]
    return MAD_TO_STD * float(np.median(magnitudes)) if magnitudes.size else 0.0


def measure_background_noise(plane: NDArray[Any]) -> float:
    """Return the white noise that matches the background's at the scale of a source.

    Resampling correlates the noise of neighbouring pixels, which hides it at the finest scale.
    """
    sample = crop_centre(plane).astype(float)
    fine_std = measure_white_noise(sample)
    size, max_factor = 2, MAX_CORRELATION_FACTOR
    if fine_std > MIN_INTERPOLATED_RATIO * measure_white_noise(sample, SOURCE_DETAIL_ORDER):
        size, max_factor = 3, MAX_INTERPOLATED_FACTOR
    binned_std = size ** (plane.ndim / 2) * measure_white_noise(compute_block_means(sample, size))
    return float(np.clip(binned_std, fine_std, max_factor * fine_std))


def _measure_blocks(plane: NDArray[Any], order: int) -> tuple[FloatArray, FloatArray]:
    """Return the blocks' means and noise variances, by rising mean, without the constant ones."""
    weights = _create_difference_weights(order)
    squares = _filter_along_axes(crop_centre(plane), weights) ** 2
    # With the squared weights, the mean and the variance agree exactly for a single photon.
    values = _filter_along_axes(crop_centre(plane), weights**2)
    size = min(BLOCK_SIZE, *values.shape)
    means, variances = (compute_block_means(array, size).ravel() for array in (values, squares))
    indices = np.flatnonzero(variances > 0)
    indices = indices[np.argsort(means[indices])]
    return means[indices], variances[indices] / MEDIAN_VARIANCE_BIAS


def _compute_group_medians(values: FloatArray, min_size: int = MIN_GROUP_SIZE) -> FloatArray:
    group_count = int(np.clip(len(values) // min_size, 1, GROUP_COUNT))
    return np.array([np.median(group) for group in np.array_split(values, group_count)])


def is_count_image(plane: NDArray[Any]) -> bool:
    """Return whether `plane` holds non-negative integers whose variance equals their mean."""
    if (plane < 0).any() or (plane > np.floor(plane)).any():
        return False
    means, variances = _measure_blocks(plane, SOURCE_DETAIL_ORDER)
    if not means.size:
        return False
    dispersions = _compute_group_medians(variances / means, FEW_BLOCKS)
    dark_dispersion = dispersions[:DARK_GROUP_COUNT].min()
    margin = 1 + min(FEW_BLOCKS / len(means), 1) ** 2
    is_dispersed = dispersions.min() > MIN_DISPERSION / margin
    return bool(is_dispersed and dark_dispersion < MAX_DISPERSION * margin)


def fit_noise_model(plane: NDArray[Any], noise_std: float) -> NoiseModel:
    """Return a read noise and gain if the variance rises with the signal, or else `noise_std`."""
    constant_model = NoiseModel(noise_std**2)
    means, variances = _measure_blocks(plane / noise_std, DETAIL_ORDER)
    if len(means) < GROUP_COUNT * MIN_GROUP_SIZE:
        return constant_model
    group_means, group_variances = map(_compute_group_medians, (means, variances))
    offset = group_means[0]
    design = np.column_stack([group_means - offset, np.ones(GROUP_COUNT)])
    coefficients = np.linalg.lstsq(design / group_variances[:, None], np.ones(GROUP_COUNT))[0]
    gain, dark_variance = coefficients
    line = design @ coefficients
    is_rising = line[-1] > MIN_VARIANCE_RISE * dark_variance > 0
    if not (
        is_rising and RELATIVE_VARIANCE_RANGE[0] < np.median(line) < RELATIVE_VARIANCE_RANGE[1]
    ):
        return constant_model
    expected = dark_variance + gain * np.maximum(means - offset, 0)
    if np.quantile(np.abs(np.log(variances / expected)), SCATTER_QUANTILE) > MAX_LOG_SCATTER:
        return constant_model
    correlation = max(1 / expected.mean(), 1)
    return NoiseModel(
        float(correlation * dark_variance * noise_std**2),
        float(correlation * gain * noise_std),
        float(offset * noise_std),
    )


def measure_shared_noise_factor(planes: Planes, noise_std: float) -> float:
    """Return the noise of three channels' mean, relative to that of independent channels.

    A grey image saved in colour holds the same noise three times, which does not average out.
    """
    red, green, blue = crop_centre(planes).astype(float)
    chroma_std = measure_white_noise((red - 2 * green + blue) / np.sqrt(6))
    luma_std = measure_white_noise((red + green + blue) / np.sqrt(3))
    if chroma_std >= MAX_CHROMA_NOISE * noise_std or 2 * chroma_std > luma_std:
        return 1.0
    return float(np.sqrt(3 - 2 * (chroma_std / noise_std) ** 2))


def remove_banding(plane: NDArray[Any]) -> NDArray[Any]:
    """Smooth the steps that rounding leaves in a gradient where no noise dithers them."""
    if measure_white_noise(crop_centre(plane)) > MAX_UNDITHERED_NOISE:
        return plane
    filled = inpaint_gaps(plane[None], np.isfinite(plane)[None])[0]
    # Odd reflection continues a gradient, where a mirror would bend it.
    padded = np.pad(filled, BANDING_WINDOW - 1, "reflect", reflect_type="odd")
    box = np.full(BANDING_WINDOW, 1 / BANDING_WINDOW)
    smoothed = _filter_along_axes(padded, np.convolve(box, box)).astype(plane.dtype)
    is_gradient = minimum_filter(np.abs(smoothed - plane) < MAX_BANDING_ERROR, BANDING_MARGIN)
    return np.where(is_gradient, smoothed, plane)
