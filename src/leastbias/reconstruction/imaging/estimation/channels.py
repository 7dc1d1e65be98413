"""The noise and the power spectrum of each channel."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter

from leastbias.reconstruction.imaging.convolution import Planes, inpaint_gaps
from leastbias.reconstruction.imaging.estimation.noise import (
    NoiseModel,
    crop_centre,
    fit_noise_model,
    measure_background_noise,
    measure_shared_noise_factor,
    measure_white_noise,
)
from leastbias.reconstruction.imaging.estimation.power_spectrum import (
    Periodogram,
    PowerLaw,
    compute_periodogram,
    fit_power_law,
    fit_power_law_and_noise,
)
from leastbias.reconstruction.imaging.estimation.saturation import (
    create_uncensored_window,
    find_censored_areas,
)
from leastbias.reconstruction.imaging.psf import Psf

# Relative to the range of the data:
MIN_NOISE = 2e-6  # float32 cannot follow less
MIN_SPECTRAL_NOISE = 3e-4  # less cannot be told from the leakage of the periodogram

MIN_INVERTIBLE_POWER = 1e-3  # a PSF with a smaller min |H|² has a stopband that shows the noise
TRANSFER_GRID_SIDE = 32  # frequencies per axis, at least, on which min |H|² is sought
MIN_NOISY_FRACTION = 0.25  # limits the correction for pixels that hold no noise
MAX_NOISE_RATIO = 1.6  # colours are denoised together if their noise is within this factor


class ChannelModel(NamedTuple):
    noise: NoiseModel
    variance: Any  # at the local mean of the data: a number, or a map
    noise_scale: float  # a typical standard deviation
    power_law: PowerLaw | None  # of the scene; a source field needs none


def inpaint_plane(plane: Planes) -> Planes:
    return inpaint_gaps(plane[None], np.isfinite(plane)[None])[0]


def compute_range(plane: Planes) -> float:
    return float(np.nanmax(plane)) - float(np.nanmin(plane))


def compute_min_transfer_power(psf: Psf) -> float:
    shape = tuple(max(TRANSFER_GRID_SIDE, 2 * size) for size in psf.values.shape)
    return float(psf.create_convolution(shape).transfer_power.min())


def _compute_unit_periodogram(plane: Planes, psf: Psf, window: Planes | None) -> Periodogram:
    """Scale the plane from 0 to 1, so that float32 is not spent on its offset or its units."""
    scaled = (plane - np.float64(np.nanmin(plane))) / compute_range(plane)
    return compute_periodogram(inpaint_plane(scaled.astype(np.float32)), psf, window)


def fit_channel_with_noise(
    plane: Planes, censoring: NDArray[np.int8], psf: Psf, noise: NoiseModel, has_sources: bool
) -> ChannelModel:
    data_range = compute_range(plane)
    variance = noise.estimate_variance(inpaint_plane(plane))
    variances = variance[np.isfinite(plane)] if np.ndim(variance) else variance
    variances = np.maximum(variances, (MIN_NOISE * data_range) ** 2)
    noise_scale = float(np.exp(np.mean(np.log(variances)) / 2))
    if has_sources:
        return ChannelModel(noise, variance, noise_scale, None)
    window = create_uncensored_window(find_censored_areas(censoring))
    periodogram = _compute_unit_periodogram(plane, psf, window)
    mean_std = np.sqrt(np.mean(variances))  # which is what the periodogram holds
    power_law = fit_power_law(periodogram, mean_std / data_range)
    return ChannelModel(
        noise, variance, float(np.sqrt(noise_scale * mean_std)), power_law.rescale(data_range)
    )


def fit_source_channel(plane: Planes, censoring: NDArray[np.int8], min_std: float) -> ChannelModel:
    # Neither a censored area nor a border of zeros shows the noise.
    noisy = np.where(find_censored_areas(censoring | (plane == 0)), np.nan, plane)
    noise_std = max(measure_background_noise(noisy), min_std, MIN_NOISE * compute_range(plane))
    noise = fit_noise_model(noisy, noise_std)
    return ChannelModel(noise, noise.estimate_variance(inpaint_plane(plane)), noise_std, None)


def fit_photograph_channel(
    plane: Planes, censoring: NDArray[np.int8], psf: Psf, min_std: float
) -> ChannelModel:
    data_range = compute_range(plane)
    min_std = max(min_std / data_range, MIN_SPECTRAL_NOISE)
    censored_areas = find_censored_areas(censoring)
    window = create_uncensored_window(censored_areas)
    periodogram = _compute_unit_periodogram(plane, psf, window)
    robust_std = measure_white_noise(crop_centre(plane)) / data_range
    power_law, noise_std = fit_power_law_and_noise(periodogram, min_std, robust_std)

    # What the PSF passes at every frequency may be texture. Taking it for noise would erase it,
    # and taking noise for texture costs little where the inverse of the PSF amplifies little.
    passed_power = compute_min_transfer_power(psf)
    if passed_power > MIN_INVERTIBLE_POWER:
        noise_std = max(noise_std * (1 - passed_power), min_std)
        power_law = fit_power_law(periodogram, noise_std)

    # An inpainted or censored pixel holds no noise. The inside of a large gap is flat anyway.
    is_gap = np.isnan(plane)
    noisy_fraction = 1 - np.mean(is_gap & ~minimum_filter(is_gap, 3)) if is_gap.any() else 1.0
    if window is None:
        noisy_fraction -= censored_areas.mean()
    noise_std *= data_range / np.sqrt(max(noisy_fraction, MIN_NOISY_FRACTION))
    noise = fit_noise_model(plane, noise_std)
    variance = noise.estimate_variance(inpaint_plane(plane))
    return ChannelModel(noise, variance, float(noise_std), power_law.rescale(data_range))


def have_similar_noise(channels: dict[int, ChannelModel]) -> bool:
    scales = [channel.noise_scale for channel in channels.values()]
    return max(scales) <= MAX_NOISE_RATIO * min(scales)


def share_colour_noise(
    planes: Planes, channels: dict[int, ChannelModel], *, is_jpeg: bool
) -> dict[int, ChannelModel]:
    """Give three channels of similar, constant noise one level: that of their mean, times √3."""
    scales = [channel.noise_scale for channel in channels.values()]
    if any(channel.noise.gain for channel in channels.values()):
        return channels
    if is_jpeg:  # its error is in the luma, so all three channels hold it
        noise_std = 3**0.5 * float(np.median(scales))
    elif have_similar_noise(channels):
        noise_std = float(np.sqrt(np.mean(np.square(scales))))
        noise_std *= measure_shared_noise_factor(planes, noise_std)
    else:
        return channels
    return {
        index: ChannelModel(NoiseModel(noise_std**2), noise_std**2, noise_std, channel.power_law)
        for index, channel in channels.items()
    }
