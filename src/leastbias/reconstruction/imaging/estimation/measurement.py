"""The measurement model of an image: how light became the recorded values. It is fitted once."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastbias.reconstruction.imaging.convolution import Planes, inpaint_gaps
from leastbias.reconstruction.imaging.estimation import jpeg, srgb
from leastbias.reconstruction.imaging.estimation.channels import (
    ChannelModel,
    compute_min_transfer_power,
    compute_range,
    fit_channel_with_noise,
    fit_photograph_channel,
    fit_source_channel,
    have_similar_noise,
    share_colour_noise,
)
from leastbias.reconstruction.imaging.estimation.noise import (
    POISSON_NOISE,
    NoiseModel,
    crop_centre,
    is_count_image,
    remove_banding,
)
from leastbias.reconstruction.imaging.estimation.saturation import (
    create_uncensored_window,
    find_censored_areas,
    find_censored_pixels,
)
from leastbias.reconstruction.imaging.estimation.sparsity import is_source_field
from leastbias.reconstruction.imaging.psf import Psf

ROUNDING_NOISE = 12**-0.5
MAX_ROUNDING_NOISE = 0.01  # of the data's range; integers with fewer levels are not rounded light
MAX_SOURCE_SATURATION = 0.03  # of the pixels; the plateaus of saturated stars cover less
# Of the data's range. With less, extrapolation into a large saturated area is ill-conditioned.
MIN_OVEREXPOSED_NOISE = 4e-3
# If min |H|² of the PSF exceeds this, texture can imitate photon noise or the harmonics of sRGB.
MAX_INVERTIBLE_POWER = 0.25


class Metadata(NamedTuple):
    """What the arguments and the data type state about an image."""

    dtype: np.dtype[Any]
    noise: Any  # None, "poisson", a standard deviation, or planes of them
    encoding: str
    saturation: float | None
    quantization: NDArray[Any] | None


@dataclass(frozen=True, eq=False)
class Measurement:
    """An image as linear light, with NaN where it has no datum, and the model of its errors."""

    light: Planes
    censoring: NDArray[np.int8]
    channels: dict[int, ChannelModel]  # by index, without the constant channels
    noise_std: Any  # in recorded units: one for each channel, or planes
    dtype: np.dtype[Any]
    is_source_field: bool
    is_jpeg: bool
    white_level: float | None = None  # the greatest code, if the recorded values are sRGB codes

    @property
    def is_colour(self) -> bool:
        """Whether there are three channels to be denoised together."""
        if len(self.channels) != 3 or self.is_source_field:
            return False
        return self.white_level is not None or have_similar_noise(self.channels)

    @property
    def is_poisson(self) -> bool:
        return any(channel.noise.is_poisson for channel in self.channels.values())

    def encode_light(self, light: Planes) -> Planes:
        if self.white_level is None:
            return light
        return self.white_level * srgb.encode_srgb(light / self.white_level)


def fit_measurement(planes: Planes, psf: Psf, metadata: Metadata) -> Measurement:
    """Return the model of `planes`. Only what `metadata` leaves open is estimated."""
    indices = [index for index, plane in enumerate(planes) if compute_range(plane)]
    jpeg_noise = _find_jpeg_noise(planes, metadata)
    censoring, known_noise = np.zeros(planes.shape, np.int8), {}
    for index in indices:
        noise = _get_specified_noise(metadata.noise, index)
        if noise is None and not jpeg_noise and _is_photon_limited(planes[index], psf):
            noise = POISSON_NOISE
        known_noise[index] = noise
        censoring[index] = find_censored_pixels(
            planes[index], metadata.saturation, is_poisson=noise is POISSON_NOISE
        )
    is_overexposed = np.mean(censoring > 0) > MAX_SOURCE_SATURATION
    # The source model cannot fall below black, as the light behind a camera's black point may.
    is_underexposed = metadata.dtype == np.uint8 and np.mean(censoring < 0) > MAX_SOURCE_SATURATION
    may_have_sources = bool(indices) and not (is_overexposed or is_underexposed)
    has_sources = may_have_sources and is_source_field(planes[indices], psf)

    if metadata.dtype.kind != "f" and not has_sources and not any(known_noise.values()):
        planes = np.array([remove_banding(plane) for plane in planes])

    channels = {}
    for index, noise in known_noise.items():
        plane = planes[index]
        min_std = max(jpeg_noise, _compute_rounding_noise(plane, metadata.dtype))
        if is_overexposed:
            min_std = max(min_std, MIN_OVEREXPOSED_NOISE * compute_range(plane))
        if noise is not None:
            channels[index] = fit_channel_with_noise(
                plane, censoring[index], psf, noise, has_sources
            )
        elif has_sources:
            channels[index] = fit_source_channel(plane, censoring[index], min_std)
        else:
            channels[index] = fit_photograph_channel(plane, censoring[index], psf, min_std)
    if metadata.noise is None and not has_sources and len(channels) == 3:
        channels = share_colour_noise(planes[indices], channels, is_jpeg=jpeg_noise > 0)

    variances = [
        channels[index].variance if index in channels else 0 for index in range(len(planes))
    ]
    noise_std = np.sqrt(np.broadcast_arrays(*variances))
    measurement = Measurement(
        planes, censoring, channels, noise_std, metadata.dtype, has_sources, jpeg_noise > 0
    )
    if metadata.encoding == "srgb" or (metadata.encoding == "auto" and _is_srgb(measurement, psf)):
        return _decode_measurement(measurement, psf)
    return measurement


def _compute_rounding_noise(plane: Planes, dtype: np.dtype[Any]) -> float:
    if dtype.kind == "f":
        return 0.0
    return min(ROUNDING_NOISE, MAX_ROUNDING_NOISE * compute_range(plane))


def _is_photon_limited(plane: Planes, psf: Psf) -> bool:
    return is_count_image(plane) and compute_min_transfer_power(psf) < MAX_INVERTIBLE_POWER


def _find_jpeg_noise(planes: Planes, metadata: Metadata) -> float:
    if metadata.quantization is not None:
        return jpeg.compute_jpeg_noise(metadata.quantization)
    if metadata.dtype != np.uint8:
        return 0.0
    return jpeg.detect_jpeg_noise(crop_centre(planes))


def _get_specified_noise(noise: Any, index: int) -> NoiseModel | None:
    if noise is None:
        return None
    if isinstance(noise, str):
        return POISSON_NOISE
    return NoiseModel(np.square(noise[index] if np.ndim(noise) else noise, dtype=float))


def _is_srgb(measurement: Measurement, psf: Psf) -> bool:
    """Only a camera's formats are tested: 8 bits, or 16 for a photograph, and never counts."""
    channels, dtype = measurement.channels, measurement.dtype
    dtypes = (np.uint8,) if measurement.is_source_field else (np.uint8, np.uint16)
    if dtype not in dtypes or not channels:
        return False
    index = list(channels)[len(channels) // 2]
    planes = crop_centre(measurement.light)[list(channels)]
    if channels[index].noise.is_poisson or np.greater(psf.values.shape, planes.shape[1:]).any():
        return False
    if compute_min_transfer_power(psf) > MAX_INVERTIBLE_POWER:
        return False
    censoring, channel = measurement.censoring[index], channels[index]
    if measurement.is_source_field:
        channel = fit_photograph_channel(measurement.light[index], censoring, psf, ROUNDING_NOISE)
    assert channel.power_law is not None
    luma = jpeg.compute_luma(inpaint_gaps(planes, np.isfinite(planes))) / np.iinfo(dtype).max
    window = create_uncensored_window(find_censored_areas(crop_centre(censoring)))
    return srgb.detect_srgb(
        luma.astype(np.float32), window, channel.power_law.rescale(1 / channel.noise_scale), psf
    )


def _decode_measurement(measurement: Measurement, psf: Psf) -> Measurement:
    white_level = srgb.get_white_level(measurement.light, measurement.dtype)
    codes = measurement.light / white_level
    light = white_level * srgb.decode_srgb(codes)
    filled_codes = inpaint_gaps(codes, np.isfinite(codes)).astype(np.float32)
    gains = srgb.compute_variance_gain(filled_codes, is_jpeg=measurement.is_jpeg)
    channels = {}
    for index in measurement.channels:
        noise = NoiseModel(measurement.noise_std[index] ** 2 * gains[index])
        censoring = measurement.censoring[index]
        channels[index] = fit_channel_with_noise(
            light[index], censoring, psf, noise, has_sources=False
        )
    return replace(
        measurement, light=light, channels=channels, white_level=white_level, is_source_field=False
    )
