"""Half-quadratic splitting: data steps alternate with DCT shrinkage, from the Wiener estimate."""

import math
from typing import NamedTuple

import numpy as np

from leastbias.reconstruction.imaging.convolution import TINY, Planes, compute_local_mean
from leastbias.reconstruction.imaging.denoising.dct_shrinkage import (
    BLOCK_SIZES,
    BlockShrinker,
    denoise_planes,
)
from leastbias.reconstruction.imaging.denoising.parameters import (
    DenoiserParameters,
    evaluate_linear,
)
from leastbias.reconstruction.imaging.denoising.wiener import WienerSystem
from leastbias.reconstruction.imaging.estimation.power_spectrum import (
    PASSBAND_POWER,
    compute_log_frequencies,
)

ITERATION_COUNT = 6
# Conjugate-gradient iterations in each run of a data step.
UNIFORM_RUNS, WEIGHTED_RUNS, CENSORED_RUNS = (2,), (3,), (4, 4, 4)
MAX_NEGLIGIBLE_CENSORING = 0.02  # the fraction of censored pixels that needs no further runs
MIN_SIZE_WEIGHT = 0.1  # relative to the greatest; a block size with less is not worth its time

# These define the statistics, and so the meaning of the fitted parameters.
MIN_RESOLVED_FRACTION = 1e-4
DETAIL_MAX_SNR = 300  # "detail" is the band in which signal over noise power is below this
DETAIL_WINDOW, ACTIVITY_WINDOW = 9, 15  # pixels
MIN_RELATIVE_ENERGY = 1e-3
MIN_SOFTNESS, MAX_SOFTNESS, MAX_SPARSITY = -0.5, 1.5, 1.5  # the range of the training images
BANDS_PER_LOG_FREQUENCY, MIN_BAND_LOG_FREQUENCY = 5, -1.5


class ImageStatistics(NamedTuple):
    """Properties of the Wiener estimate, of which the denoiser's settings are functions."""

    posterior_variance: float  # at the frequencies that the PSF passes
    noise_variance: float  # the part of its error that is propagated noise
    resolution: float  # the finest resolved scale, in octaves
    softness: float  # how steeply the power falls at that scale: about 0 for a photograph
    sparsity: float  # how unevenly detail is distributed: about −0.4 for a Gaussian field


def _compute_statistics(system: WienerSystem, wiener_estimate: Planes) -> ImageStatistics:
    convolution, weights = system.tile.convolution, system.relative_weights
    transfer_power = convolution.transfer_power
    wiener_gain = system.posterior_variance * transfer_power
    resolved_fraction = max(float(wiener_gain.mean()), MIN_RESOLVED_FRACTION)

    cutoff_weights = wiener_gain * (1 - wiener_gain) + TINY
    slopes = system.power_law.compute_slopes(convolution.shape)
    cutoff_slope = np.average(slopes, weights=cutoff_weights)
    softness = float(np.clip(-cutoff_slope / 4 - 1, MIN_SOFTNESS, MAX_SOFTNESS))
    # Where the PSF is what hides the finer detail, a steep slope is poorly determined.
    reliability = min(float(np.average(transfer_power, weights=cutoff_weights)) / PASSBAND_POWER, 1)

    detail = convolution.transform(wiener_estimate - system.linear_trend)
    detail /= 1 + system.power * transfer_power / DETAIL_MAX_SNR
    energy = compute_local_mean(convolution.invert_transform(detail) ** 2 * weights, DETAIL_WINDOW)
    energy = np.abs(energy[weights > 0]) + TINY
    sparsity = -float(np.log(energy / energy.mean() + MIN_RELATIVE_ENERGY).mean()) - 0.5
    return ImageStatistics(
        posterior_variance=resolved_fraction / float(transfer_power.mean()),
        noise_variance=float(np.mean(system.posterior_variance * wiener_gain)),
        resolution=math.log2(8 * resolved_fraction) / 2,
        softness=min(softness, softness * reliability),
        sparsity=min(sparsity, MAX_SPARSITY),
    )


def refine_estimate(
    system: WienerSystem, wiener_estimate: Planes, parameters: DenoiserParameters
) -> Planes:
    """Return an estimate with sharp edges, as far as the data support them."""
    convolution, trend = system.tile.convolution, system.linear_trend
    statistics = _compute_statistics(system, wiener_estimate)
    shrinkers = [
        BlockShrinker(
            _compute_thresholds(size, statistics, parameters), system.variance_map, parameters
        )
        for size in BLOCK_SIZES
    ]
    # Beyond the image a slope may continue below zero.
    lower_bound = np.minimum(wiener_estimate, 0) * ~system.tile.is_valid - trend
    spectra = previous = convolution.transform(np.maximum(wiener_estimate - trend, lower_bound))
    runs = _select_runs(system)
    for iteration, progress in enumerate(np.linspace(-1, 1, ITERATION_COUNT).tolist()):
        coupling = math.exp(evaluate_linear(parameters.log_coupling, progress))
        coupling /= statistics.posterior_variance
        log_weight = evaluate_linear(parameters.log_prior_weight, progress, statistics.resolution)
        precision = coupling + math.exp(log_weight) / system.power
        momentum = evaluate_linear(parameters.momentum, progress)
        mean = (spectra + momentum * (spectra - previous)) * (coupling / precision)
        noisy = convolution.invert_transform(system.solve(mean, mean, precision, runs))

        noise_power = _compute_noise_power(system, precision, progress, parameters)
        weights = _weight_block_sizes(shrinkers, statistics, progress, parameters)
        denoised = np.maximum(denoise_planes(noisy, noise_power, weights, iteration), lower_bound)
        spectra, previous = convolution.transform(denoised), spectra
    change = denoised + trend - wiener_estimate
    return wiener_estimate + _damp_change(system, statistics, change, noisy - denoised, parameters)


def _select_runs(system: WienerSystem) -> tuple[int, ...]:
    censoring = system.tile.censoring
    if censoring is not None and np.mean(censoring != 0) > MAX_NEGLIGIBLE_CENSORING:
        return CENSORED_RUNS
    if censoring is None and system.variance_map is None:
        return UNIFORM_RUNS
    return WEIGHTED_RUNS


def _compute_thresholds(
    size: int, statistics: ImageStatistics, parameters: DenoiserParameters
) -> Planes:
    frequencies = np.hypot(*np.indices((size, size))) / size
    frequencies /= parameters.threshold_frequency_scale * 2 ** (statistics.resolution / 2)
    frequencies += parameters.threshold_frequency_offset
    log_threshold = evaluate_linear(
        parameters.log_threshold,
        statistics.resolution,
        statistics.softness,
        statistics.sparsity,
        math.log2(size / 8),
    )
    return math.exp(log_threshold) * frequencies**parameters.threshold_frequency_exponent


def _compute_noise_power(
    system: WienerSystem, precision: Planes, progress: float, parameters: DenoiserParameters
) -> Planes:
    """Return the noise that a data step propagates, plus a part of the error that it leaves."""
    transfer_power = system.tile.convolution.transfer_power
    unresolved_fraction = math.exp(evaluate_linear(parameters.log_unresolved_fraction, progress))
    power = transfer_power + unresolved_fraction * system.posterior_variance * precision**2
    scale = math.exp(evaluate_linear(parameters.log_noise_scale, progress))
    return scale * power / (transfer_power + precision) ** 2


def _weight_block_sizes(
    shrinkers: list[BlockShrinker],
    statistics: ImageStatistics,
    progress: float,
    parameters: DenoiserParameters,
) -> dict[BlockShrinker, float]:
    variables = progress, statistics.resolution, statistics.softness
    octaves = np.log2(np.array(BLOCK_SIZES) / 8)
    preferences = [evaluate_linear(parameters.size_preference, *variables, x) for x in octaves]
    weights = np.exp(octaves * preferences)
    weights = weights / weights.max() - MIN_SIZE_WEIGHT
    pairs = zip(shrinkers, weights.tolist(), strict=True)
    return {shrinker: weight for shrinker, weight in pairs if weight > 0}


def _damp_change(
    system: WienerSystem,
    statistics: ImageStatistics,
    change: Planes,
    removed_texture: Planes,
    parameters: DenoiserParameters,
) -> Planes:
    """Return the part of the denoiser's `change` to the Wiener estimate that is to be kept.

    The Wiener estimate is the better one in the smooth regions of a soft scene. Textured regions
    regain some of what the last shrinkage removed. Where the data are good, a change larger than
    the Wiener estimate's own error can only add error.
    """
    convolution, softness, sparsity = system.tile.convolution, *statistics[-2:]
    activity = compute_local_mean(np.square(change).mean(axis=0, keepdims=True), ACTIVITY_WINDOW)
    activity_scale = math.exp(evaluate_linear(parameters.log_activity_scale, softness))
    smoothness = 1 / (1 + np.abs(activity) / (statistics.noise_variance * activity_scale + TINY))
    wiener_fraction = evaluate_linear(parameters.wiener_fraction, softness, sparsity)
    wiener_weight = min(max(wiener_fraction, 0), 1) * smoothness
    texture_weight = evaluate_linear(parameters.texture_fraction, sparsity) * (1 - smoothness)
    blended = (1 - wiener_weight) * change + (texture_weight - wiener_weight / 2) * removed_texture

    weights = np.minimum(system.relative_weights, np.sqrt(system.tile.weights))
    change_power = np.square(np.abs(convolution.transform(change * weights))).sum(axis=0)
    change_power /= system.relative_weights.sum() * system.posterior_variance
    log_frequencies = compute_log_frequencies(convolution.shape) - MIN_BAND_LOG_FREQUENCY
    bands = (BANDS_PER_LOG_FREQUENCY * np.maximum(log_frequencies, 0)).astype(np.intp)
    band_sums = np.bincount(bands.ravel(), change_power.ravel())
    excess = (band_sums / np.maximum(np.bincount(bands.ravel()), 1)).astype(np.float32)[bands]
    damping = np.square(excess * system.posterior_variance * convolution.transfer_power)
    damping *= max(evaluate_linear(parameters.excess_damping, softness), 0)
    damping += parameters.low_power_damping / system.power
    fraction = min(evaluate_linear(parameters.change_fraction, softness, sparsity), 1)
    return convolution.invert_transform(convolution.transform(blended) * (fraction / (1 + damping)))
