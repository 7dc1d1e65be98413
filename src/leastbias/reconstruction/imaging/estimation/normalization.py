"""Channels in the units of the solvers: (light − floor) / noise scale, in float32."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leastbias.reconstruction.imaging.convolution import (
    Planes,
    compute_block_means,
    compute_local_mean,
    estimate_ramp,
)
from leastbias.reconstruction.imaging.estimation.channels import MIN_NOISE, inpaint_plane
from leastbias.reconstruction.imaging.estimation.measurement import Measurement
from leastbias.reconstruction.imaging.estimation.power_spectrum import PowerLaw
from leastbias.types import FloatArray

SKY_WINDOW = 11  # pixels; the darkest mean over this width is about 0.3 σ below the sky
SKY_MARGIN = 0.1  # standard deviations further down
PHOTOGRAPH_BLOCK_SIZE = 4
# Without a natural zero, a photograph's floor lies below its darkest block by this many times the
# distance from there to its median, so that it constrains nothing.
PHOTOGRAPH_MARGIN = 10
MAX_NEGATIVE_BLOCK_MEAN = 1.4  # standard deviations; a darker block is not noise around zero
MAX_CLIPPED_BLACK_FRACTION = 1e-3  # with more, the light may lie anywhere below black

# FFTs in float32 have an error of this fraction of the brightest pixel. For counts it is added to
# the variance, with a minimum that keeps the weight of an empty region finite.
FFT_ROUNDOFF, MIN_COUNT_VARIANCE = 2e-7, 2e-3


@dataclass(frozen=True, eq=False)
class Observation:
    """Channels that are fitted together: data = K scene + noise, with scene ≥ 0."""

    channels: tuple[int, ...]
    data: Planes  # with gaps inpainted
    weights: Planes  # 1 / variance at the local mean of the data, and 0 in a gap
    floor_variance: Planes  # the variance where the scene is zero
    gain: float  # the variance for each unit of K scene; used for a single channel only
    censoring: NDArray[np.int8]
    unit: float
    floors: FloatArray  # in light, of shape (channels, 1, ...)
    power_law: PowerLaw | None
    is_poisson: bool


def create_observations(measurement: Measurement) -> list[Observation]:
    indices = tuple(measurement.channels)
    groups = [indices] if measurement.is_colour else [(index,) for index in indices]
    return [_normalize_channels(measurement, group) for group in groups]


def _normalize_channels(measurement: Measurement, indices: tuple[int, ...]) -> Observation:
    models = [measurement.channels[index] for index in indices]
    unit = float(np.sqrt(np.mean([model.noise_scale**2 for model in models])))
    shape = len(indices), *measurement.light.shape[1:]
    data, weights, floor_variance = np.empty((3, *shape), np.float32)
    floors = np.empty((len(indices),) + (1,) * len(shape[1:]))
    for position, (index, model) in enumerate(zip(indices, models, strict=True)):
        is_valid = np.isfinite(measurement.light[index])
        plane, noise = inpaint_plane(measurement.light[index].astype(float)), model.noise
        if measurement.is_source_field:
            floor = _find_sky_floor(plane, model.noise_scale)
        elif noise.is_poisson:
            floor = 0.0
        else:
            floor = _find_photograph_floor(plane, measurement.censoring[index], model.noise_scale)
        min_variance = (MIN_NOISE * np.ptp(plane)) ** 2
        if noise.is_poisson:
            min_variance = max(FFT_ROUNDOFF * plane.max(), MIN_COUNT_VARIANCE)
        variance = np.maximum(model.variance, min_variance)
        floors[position], data[position] = floor, (plane - floor) / unit
        weights[position] = np.where(is_valid, unit**2 / variance, 0)
        variance = np.maximum(noise.compute_variance(floor), min_variance)
        floor_variance[position] = np.where(is_valid, variance / unit**2, 1)

    laws = [model.power_law.log_power for model in models if model.power_law is not None]
    return Observation(
        channels=indices,
        data=data,
        weights=weights,
        floor_variance=floor_variance,
        gain=models[0].noise.gain / unit,
        censoring=measurement.censoring[list(indices)],
        unit=unit,
        floors=floors,
        power_law=PowerLaw(np.mean(laws, axis=0)).rescale(1 / unit) if laws else None,
        is_poisson=all(model.noise.is_poisson for model in models),
    )


def find_sky_level(plane: Planes, noise_std: float) -> float:
    """Return a level just below the sky. Positivity above it is what prevents dark rings."""
    darkest = compute_local_mean(plane[None], SKY_WINDOW, "reflect").min()
    return float(darkest - SKY_MARGIN * noise_std)


def _find_sky_floor(plane: FloatArray, noise_std: float) -> float:
    # In the darkest corner, a sloping sky falls below its local mean.
    corner_rise = np.ptp(estimate_ramp(plane, (SKY_WINDOW // 2,) * plane.ndim))
    floor = find_sky_level(plane, noise_std) - corner_rise
    return float(floor if plane.min() < 0 else max(floor, 0))


def _find_photograph_floor(
    plane: FloatArray, censoring: NDArray[np.int8], noise_std: float
) -> float:
    """Return zero if the data allow it, and otherwise a level far below them."""
    if np.mean(censoring < 0) > MAX_CLIPPED_BLACK_FRACTION:
        return float(plane.min() - np.ptp(plane))
    darkest, median = np.quantile(compute_block_means(plane, PHOTOGRAPH_BLOCK_SIZE), [0, 0.5])
    floor = float(darkest - PHOTOGRAPH_MARGIN * (median - darkest + SKY_MARGIN * noise_std))
    if plane.min() >= 0:
        return max(floor, 0.0)
    if darkest > -MAX_NEGATIVE_BLOCK_MEAN * noise_std:
        return max(floor, -noise_std / 2)
    return floor
