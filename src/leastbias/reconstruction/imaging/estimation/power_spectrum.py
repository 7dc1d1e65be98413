"""The scene's power spectrum and the noise level, fitted together by Whittle's likelihood."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import fftfreq, rfft2, rfftfreq

from leastbias.core import Evaluation, Penalty
from leastbias.core.optimize.newton import minimize_newton
from leastbias.reconstruction.imaging.convolution import TINY, Planes
from leastbias.reconstruction.imaging.psf import Psf
from leastbias.types import FloatArray

PIVOT_FREQUENCY = 0.1  # cycles per pixel; "log frequency" is ln(frequency / pivot)
LOG_FREQUENCY_GRID = np.linspace(-8, 2, 101)  # on which a law is tabulated
KNOTS = np.arange(-1.2, 1.3, 0.4)  # the log frequencies at which a law may steepen
TYPICAL_SLOPE = -2.5  # of a photograph's ln power against log frequency
LOG_POWER_RANGE = (-20, 30)  # relative to the noise; keeps float32 products finite
MEAN_POWER = 1e13  # a flat prior on the image's mean

# The parameters are the noise's ln variance and its fall with frequency², then the law's height,
# slope, curvature and steepening at each knot. The prior matters only in a small or faint image.
PRIOR_PRECISION = np.array([0.01, 1.0, 0.01, 1.0, 10.0, *np.full_like(KNOTS, 0.5)])
GRADIENT_TOLERANCE = 0.03  # in log likelihood per unit of a parameter
MIN_RELATIVE_TOLERANCE = 1e-6  # per Fourier coefficient, which round-off allows
MAX_ITERATIONS = 100

TAPER_FRACTION, MIN_TAPER_WIDTH = 0.15, 8  # of each side; pixels
MAX_SEGMENT_SIDE = 1024  # the periodograms of a larger image's segments are averaged
BINS_PER_LOG_FREQUENCY, BINS_PER_LOG_TRANSFER, TRANSFER_BIN_COUNT = 10, 3, 100
STOPBAND_POWER, PASSBAND_POWER = 0.01, 0.1  # of |H|²

# Correlated noise is accepted if it can be observed, white noise fits badly, and it fits better.
MIN_STOPBAND_FRACTION = 0.1
MAX_WHITE_DEVIANCE = 0.04  # per Fourier coefficient, beyond what chance gives
MAX_DEVIANCE_RATIO = 0.6
MAX_CONTINUUM_DEVIANCE = 1.0  # a periodic pattern, such as a test chart, exceeds it
NOISE_SAMPLE_FRACTION = 0.2  # of the frequencies: those with least signal give the initial noise
MIN_TRANSFER_POWER = 1e-9  # limits the weight of the PSF's zeros


class PowerLaw(NamedTuple):
    """The scene's ln power, a concave function tabulated on `LOG_FREQUENCY_GRID`."""

    log_power: FloatArray

    def rescale(self, factor: float) -> "PowerLaw":
        """Return the law of the scene multiplied by `factor`."""
        return PowerLaw(self.log_power + 2 * np.log(factor))

    def compute_power(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        log_power = np.interp(compute_log_frequencies(shape), LOG_FREQUENCY_GRID, self._envelope)
        power = np.exp(log_power.clip(*LOG_POWER_RANGE)).astype(np.float32)
        power[0, 0] = MEAN_POWER
        return power

    def compute_slopes(self, shape: tuple[int, ...]) -> FloatArray:
        slopes = np.gradient(self._envelope, LOG_FREQUENCY_GRID)
        return np.interp(compute_log_frequencies(shape), LOG_FREQUENCY_GRID, slopes)

    @property
    def _envelope(self) -> FloatArray:
        """The law, held constant at frequencies below its maximum."""
        return np.maximum.accumulate(self.log_power[::-1])[::-1]


class Periodogram(NamedTuple):
    """The data's power, averaged over bins of similar frequency and similar |H|²."""

    log_frequencies: FloatArray
    transfer_power: FloatArray
    power: FloatArray
    counts: FloatArray  # of Fourier coefficients


class _WhittleFit(NamedTuple):
    power_law: PowerLaw
    signal_power: FloatArray  # in each bin
    noise_power: FloatArray
    deviance: float  # per Fourier coefficient, less its expected value


@lru_cache(4)
def compute_log_frequencies(shape: tuple[int, ...]) -> FloatArray:
    squares = fftfreq(shape[0])[:, None] ** 2 + rfftfreq(shape[1]) ** 2
    return np.log(np.maximum(squares, max(shape) ** -2.0) / PIVOT_FREQUENCY**2) / 2


def create_taper(shape: tuple[int, ...]) -> Planes:
    """Return a Tukey window."""
    profiles = []
    for size in shape:
        distances = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
        phases = np.minimum(distances / max(TAPER_FRACTION * size, MIN_TAPER_WIDTH), 1)
        profiles.append(np.sin(np.pi / 2 * phases) ** 2)
    return np.outer(*profiles).astype(np.float32)


def compute_periodogram(plane: Planes, psf: Psf, window: Planes | None = None) -> Periodogram:
    """Return Welch's estimate. `window` falls from 1 to 0 toward pixels that are to be ignored."""
    shape = tuple(
        min(side, max(MAX_SEGMENT_SIDE, 4 * psf_size))
        for side, psf_size in zip(plane.shape, psf.values.shape, strict=True)
    )
    starts = [
        np.linspace(0, side - size, -(-side // size)).astype(int)
        for side, size in zip(plane.shape, shape, strict=True)
    ]
    taper = create_taper(shape)
    taper /= np.linalg.norm(taper)
    power, segment_count = np.zeros((shape[0], shape[1] // 2 + 1)), 0.0
    for top, left in product(*starts):
        segment = np.s_[top : top + shape[0], left : left + shape[1]]
        weights = taper if window is None else taper * window[segment]
        power += _compute_prewhitened_power(plane[segment], weights)
        segment_count += float(np.vdot(weights, weights))

    log_frequencies = compute_log_frequencies(shape)
    transfer_power = np.abs(psf.create_convolution(shape).transfer64) ** 2
    frequency_bins = BINS_PER_LOG_FREQUENCY * (log_frequencies - log_frequencies.min())
    transfer_bins = -BINS_PER_LOG_TRANSFER * np.log(transfer_power + TINY)
    bins = frequency_bins.astype(np.intp) * TRANSFER_BIN_COUNT
    bins += transfer_bins.clip(0, TRANSFER_BIN_COUNT - 1).astype(np.intp)
    bins = bins.ravel()[1:]  # without the mean
    counts = np.bincount(bins)
    occupied = np.flatnonzero(counts)
    log_frequencies, transfer_power, power = (
        np.bincount(bins, values.ravel()[1:])[occupied] / counts[occupied]
        for values in (log_frequencies, transfer_power, power / segment_count + TINY)
    )
    total_counts = segment_count * counts[occupied].astype(float)
    return Periodogram(log_frequencies, transfer_power, power, total_counts)


def _compute_prewhitened_power(segment: Planes, window: Planes) -> FloatArray:
    """Window the differences between pixels, so that strong low frequencies do not leak."""
    row_differences = np.pad(np.diff(segment, axis=0), ((1, 0), (0, 0)), "edge")
    column_differences = np.pad(np.diff(segment, axis=1), ((0, 0), (1, 0)), "edge")
    mean_weights = window**2 / (np.vdot(window, window) + TINY)
    power = sum(
        np.abs(rfft2((differences - np.vdot(differences, mean_weights)) * window)) ** 2
        for differences in (row_differences, column_differences)
    )
    frequencies = fftfreq(len(segment))[:, None], rfftfreq(segment.shape[1])
    return np.divide(power, sum(4 * np.sin(np.pi * values) ** 2 for values in frequencies) + TINY)


def fit_power_law(periodogram: Periodogram, noise_std: float) -> PowerLaw:
    return _maximize_likelihood(periodogram, noise_std, noise_parameter_count=0).power_law


def fit_power_law_and_noise(
    periodogram: Periodogram, min_std: float, robust_std: float
) -> tuple[PowerLaw, float]:
    """Return the law, and the noise's standard deviation, which is at least `min_std`.

    Each Fourier coefficient is Gaussian with variance P|H|² + σ². Correlated noise, as after
    resizing or demosaicing, is averaged over the frequencies that deconvolution amplifies.
    `robust_std` replaces the fit where the spectrum has lines, which it would take for noise.
    """
    log_frequencies, transfer_power, power, counts = periodogram
    order = np.argsort(transfer_power * np.exp(TYPICAL_SLOPE * log_frequencies))
    bin_count = 1 + np.searchsorted(counts[order].cumsum(), NOISE_SAMPLE_FRACTION * counts.sum())
    sample = order[:bin_count]
    initial_std = max(np.sqrt(np.average(power[sample], weights=counts[sample])), min_std)
    fit = _maximize_likelihood(periodogram, initial_std, noise_parameter_count=1)
    noise_std = float(np.sqrt(fit.noise_power[0]))

    stopband_fraction = np.average(transfer_power < STOPBAND_POWER, weights=counts)
    if fit.deviance > MAX_WHITE_DEVIANCE and stopband_fraction > MIN_STOPBAND_FRACTION:
        # A JPEG's finest detail lies below `min_std`.
        correlated = _maximize_likelihood(periodogram, 2 * noise_std, 2, min(min_std, robust_std))
        if correlated.deviance < MAX_DEVIANCE_RATIO * fit.deviance:
            fit = correlated
            wiener_gain = fit.signal_power / (fit.signal_power + fit.noise_power)
            weights = counts * wiener_gain**2 / (transfer_power + MIN_TRANSFER_POWER)
            noise_std = float(np.sqrt(np.average(fit.noise_power, weights=weights)))
    if fit.deviance > MAX_CONTINUUM_DEVIANCE or noise_std < min_std:
        noise_std = max(min(noise_std, robust_std), min_std)
        return fit_power_law(periodogram, noise_std), noise_std
    return fit.power_law, noise_std


def _create_basis(log_frequencies: FloatArray) -> FloatArray:
    hinges = np.maximum(log_frequencies - KNOTS[:, None], 0)
    return np.vstack([log_frequencies**0, log_frequencies, -(log_frequencies**2), -hinges])


def _maximize_likelihood(
    periodogram: Periodogram, noise_std: float, noise_parameter_count: int, white_std: float = 0.0
) -> _WhittleFit:
    """Fit the law and the first `noise_parameter_count` of the noise's level and fall."""
    log_frequencies, transfer_power, power, counts = periodogram
    signal_basis = _create_basis(log_frequencies)
    noise_basis = np.array([log_frequencies**0, -PIVOT_FREQUENCY * np.exp(2 * log_frequencies)])
    heights = power * np.exp(-TYPICAL_SLOPE * log_frequencies) / (transfer_power + STOPBAND_POWER)
    is_passband = transfer_power >= min(PASSBAND_POWER, transfer_power.max())
    prior_mean = np.zeros(len(PRIOR_PRECISION))
    prior_mean[:4] = np.log(noise_std**2), 0, np.log(np.median(heights[is_passband])), TYPICAL_SLOPE

    def compute_powers(offsets: FloatArray) -> tuple[FloatArray, FloatArray]:
        parameters = prior_mean + offsets
        signal_power = np.exp(parameters[2:] @ signal_basis) * transfer_power
        return signal_power, np.exp(parameters[:2] @ noise_basis)

    def evaluate(offsets: FloatArray) -> Evaluation:
        signal_power, noise_power = compute_powers(offsets)
        expected = signal_power + noise_power + white_std**2
        jacobian = np.vstack([noise_basis * noise_power, signal_basis * signal_power]) / expected
        ratios = power / expected
        return Evaluation(
            float(counts @ (ratios - np.log(ratios) - 1)),
            jacobian @ (counts * (1 - ratios)),
            lambda: (jacobian * (counts * np.maximum(ratios, 1))) @ jacobian.T,
        )

    # An infinite bound of the penalty forbids one sign of an offset. The height and slope are
    # free, the law may only steepen, and a noise parameter that is not fitted stays at zero.
    lower, upper = np.full(len(prior_mean), -np.inf), np.zeros(len(prior_mean))
    lower[2:4] = 0
    lower[: min(noise_parameter_count, 1)] = 0
    upper[noise_parameter_count:2] = np.inf
    # The law only guides the denoiser, so the last iterate serves whether or not it converged.
    result = minimize_newton(
        evaluate,
        Penalty(lower, upper, PRIOR_PRECISION),
        np.zeros(len(prior_mean)),
        total_count=counts.sum(),
        tolerance=GRADIENT_TOLERANCE / counts.sum() + MIN_RELATIVE_TOLERANCE,
        step_tolerance=np.inf,
        max_iterations=MAX_ITERATIONS,
    )
    signal_power, noise_power = compute_powers(result.multipliers)
    return _WhittleFit(
        PowerLaw((prior_mean + result.multipliers)[2:] @ _create_basis(LOG_FREQUENCY_GRID)),
        signal_power,
        noise_power + white_std**2,
        (result.evaluation.value - len(counts) / 2) / counts.sum(),
    )
