"""The fit of a source field: maximum entropy of the hidden images of a pyramid (Weir 1992).

The scene is Σ Bₛhₛ, and the fit maximises  Σ αₛ S(hₛ; mₛ) + ln L.  The likelihood L is Poisson for
counts, and otherwise the quasi-likelihood of a variance that is linear in the signal. Each α is in
proportion to the noise of its own gradient, with the PSF's error included, so a feature of any size
or brightness must pass the same number of standard deviations to leave the default model.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.fft import fftfreq, rfftfreq
from scipy.ndimage import maximum_filter, minimum_filter

from leastbias.core import PrimalIterate, PrimalProblem, iterate_primal, solve_regularized_primal
from leastbias.reconstruction.imaging.convolution import TINY, Planes, estimate_ramp
from leastbias.reconstruction.imaging.estimation.normalization import find_sky_level
from leastbias.reconstruction.imaging.psf import Psf
from leastbias.reconstruction.imaging.sources.default_model import estimate_significant_part
from leastbias.reconstruction.imaging.sources.pyramid import Array, Pyramid
from leastbias.reconstruction.imaging.tiling import Tile, TileFit

PSF_ERROR = 0.03  # ε in the variance (ε × signal)²; a measured PSF is seldom better

# These values balance the scenes of `benchmarks/inputs/sources.py`, on seeds that no study uses.
LEVEL_ITERATIONS = (14, 9, 9, 9, 9, 10)  # each level has its own default model
POINT_THRESHOLD, SPLINE_THRESHOLD = 3.5, 3.15  # the gradient, in σ, that lifts h to its own error
LOG_DEFAULT_DEPTH = 5.0  # the base default model lies this far below that error
LOG_WEIGHT_DEPTH = 4.0  # and no weight lies further than this below the base
INITIAL_AMPLITUDE = 0.5  # standard errors
# From this scale up, the start is a lower envelope. Part of a peak is kept, for a star's halo.
MIN_ENVELOPE_SCALE, MIN_BAND_FRACTION = 4, 0.3

PEAK_RADIUS = 2  # effective widths of the PSF, within which a pixel is on the flank of a peak
SKEWNESS_ALLOWANCE = 0.7  # few counts have a longer tail than a Gaussian (Cornish–Fisher at 3.5 σ)
BACKGROUND_THRESHOLD = 0.003  # the coarsest scale is the sky, and all but free
POINT_STEP_SIZE = 1.25  # Nesterov's method is stable up to 4/3
MIN_CURVATURE, MIN_COVERAGE = 1e-3, 1e-6  # in a gap, where the data say nothing
MAX_EMPTY_SKY = 0.1  # σ
TOLERANCE = 1.0  # σ, for the flux-weighted rms of the last level's KKT residual
FLUX_CORRECTION_SIGNIFICANCE = 3.0  # σ; a fainter signal is corrected less, which spares the sky
MIN_FLUX_FACTOR, MAX_FLUX_FACTOR = 0.1, 2.0


class _Sensitivity(NamedTuple):
    """For each hidden pixel."""

    gradient_errors: Array
    amplitude_errors: Array
    alpha: Array
    curvature: Array


class _SourceModel:
    """The likelihood of one tile of one channel, as a function of the hidden images."""

    def __init__(self, tile: Tile) -> None:
        self.tile, self.convolution = tile, tile.convolution
        self.pyramid = Pyramid(tile.convolution.shape)
        self.is_valid = tile.is_valid[0].astype(np.float32)
        self.sky_ramp = _estimate_sky_ramp(tile)
        self._blurred_ramp = self.convolution.apply(self.sky_ramp)
        self.data = tile.pad_to_grid((tile.data - self._blurred_ramp)[tile.interior], "symmetric")[
            0
        ]
        self.floor_variance = tile.extract_planes(tile.observation.floor_variance, "symmetric")[0]
        self.floor_variance += tile.observation.gain * np.maximum(self._blurred_ramp, 0)
        self._gains = self._compute_gains()
        self._coverage = np.maximum(self._back_project(self.is_valid), MIN_COVERAGE)
        self.point_coverage = self.pyramid.split_scales(self._coverage)[0]
        self._extents = self.pyramid.analyze(np.ones_like(self.is_valid))  # below 1 at the edges
        squared_psf = Psf(tile.psf.values**2, tile.psf.origin)
        self._squared_adjoint = squared_psf.create_convolution(tile.convolution.shape).adjoint
        self._relative_norms = self.pyramid.repeat_by_scale(self._compute_relative_norms())

    def _compute_gains(self) -> Array | float:
        """Return the variance for each unit of signal, in the likelihood.

        Counts have their own. Other data get ε² × the local peak in addition, which weights a
        bright source as counts would, so that an inexact PSF cannot push its error into the sky.
        """
        observation = self.tile.observation
        if observation.is_poisson:
            return observation.gain
        peaks = maximum_filter(
            self.data, 2 * round(PEAK_RADIUS * self.tile.psf.effective_width) + 1
        )
        return observation.gain + PSF_ERROR**2 * np.maximum(peaks, 0)

    def _compute_relative_norms(self) -> Array:
        """Return Σ (K B)² for each scale over Σ K², with each spline taken as a Gaussian."""
        *sides, last_side = self.convolution.shape
        frequencies = np.ix_(*map(fftfreq, sides), rfftfreq(last_side))
        squares = sum((2 * np.pi * values).astype(np.float32) ** 2 for values in frequencies)
        power = self.convolution.transfer_power.copy()
        power[..., 1:] *= 2  # for the other half of the spectrum
        variances = (4.0 ** np.arange(len(self.pyramid.sizes)) - 1) / 3
        exponents = (
            np.maximum(-variance * squares, math.log(TINY)) for variance in variances.tolist()
        )
        return np.array([np.sum(power * np.exp(values)) for values in exponents]) / power.sum()

    def _back_project(self, image: Array) -> Array:
        return self.pyramid.analyze(self.convolution.adjoint.apply(image))

    def predict_data(self, hidden: Array) -> Array:
        return self.convolution.apply(self.pyramid.synthesize(hidden))

    def compute_variance(self, predicted: Array) -> Array:
        variance = predicted.clip(0, np.inf)
        variance *= self._gains
        variance += self.floor_variance
        return variance

    def compute_residual(self, predicted: Array) -> Array:
        residual = self.data - predicted
        if self.tile.censoring is not None:
            residual *= self.tile.censoring[0] * residual >= 0
        residual *= self.is_valid
        return residual

    def compute_descent(self, hidden: Array) -> Array:
        predicted = self.predict_data(hidden)
        residual = self.compute_residual(predicted)
        residual /= self.compute_variance(predicted)
        return self._back_project(residual)

    def compute_sensitivity(self, predicted: Array) -> _Sensitivity:
        signal = np.maximum(predicted, 0)
        variance = self.compute_variance(signal)
        weights = 1 / variance.astype(float)  # their range exceeds float32's precision

        def sum_under_squares(image: Planes) -> Array:
            sums = np.maximum(self._squared_adjoint.apply(image), TINY).astype(np.float32)
            return self.pyramid.analyze(sums) * self._relative_norms / self._extents

        information = sum_under_squares(weights)
        gain = self.tile.observation.gain
        error_variance = self.floor_variance + gain * signal + np.square(PSF_ERROR * signal)
        gradient_errors = np.sqrt(sum_under_squares(error_variance * weights**2))
        gradient_errors += SKEWNESS_ALLOWANCE * gain * information
        amplitude_errors = gradient_errors / (information * self.pyramid.areas)
        gradient_errors *= np.sqrt(self._coverage)

        thresholds = np.full(len(self.pyramid.sizes), SPLINE_THRESHOLD)
        thresholds[[0, -1]] = POINT_THRESHOLD, BACKGROUND_THRESHOLD
        alpha = gradient_errors * self.pyramid.repeat_by_scale(thresholds / LOG_DEFAULT_DEPTH)
        # One σ is added for the signal that may still appear. No signal exceeds 1 / gain.
        bounds = np.minimum((signal + np.sqrt(variance)) / variance, 1 / (self._gains + TINY))
        curvature = np.maximum(self._back_project(bounds * self.is_valid), MIN_CURVATURE)
        curvature[self.pyramid.spans[0]] /= POINT_STEP_SIZE
        return _Sensitivity(gradient_errors, amplitude_errors, alpha, curvature)

    def create_initial_hidden(self, amplitude_errors: Array) -> Array:
        """Return what each scale can hold of the data, from the coarsest, and at least a little."""
        pyramid, data = self.pyramid, self.data
        hidden = pyramid.analyze(data) / self._extents
        bands = pyramid.split_scales(hidden)
        total = np.zeros_like(bands[-1])
        for scale in range(len(bands) - 1, 0, -1):
            band = bands[scale] - total
            # A coarse scale is slow to shed an excess, so it starts from the lower envelope.
            if scale >= MIN_ENVELOPE_SCALE:
                band = np.maximum(minimum_filter(band, 3), MIN_BAND_FRACTION * band)
            np.maximum(band, 0, out=bands[scale])
            total = pyramid.upsample(total + bands[scale], bands[scale - 1].shape)
        matched = self.convolution.adjoint.apply(data)
        smoothed = self.convolution.adjoint.apply(self.convolution.apply(matched))
        bands[0][...] = 2 * (matched - smoothed)  # the band to which a point contributes most
        margins = INITIAL_AMPLITUDE * amplitude_errors
        hidden[pyramid.spans[-1]] += margins[pyramid.spans[-1]]
        return np.maximum(hidden, margins)


def _estimate_sky_ramp(tile: Tile) -> Array:
    """Return a plane just below a sloping sky. Like the floor, it is no part of the fit."""
    data = tile.data[tile.interior][0]
    ramp = estimate_ramp(data, tile.convolution.shape)
    ramp += find_sky_level(data - ramp[tile.interior[1:]], noise_std=1.0)
    return np.maximum(ramp, 0)


def fit_source_field(tile: Tile, report_step: Callable[[], None]) -> tuple[TileFit, TileFit]:
    """Return the first level, against the base default model, and the last."""
    model = _SourceModel(tile)
    smoothed = tile.convolution.apply(model.data)
    # The mean stands in for the sky where most pixels hold no photon.
    sky = max(np.median(smoothed), min(smoothed.mean(), MAX_EMPTY_SKY))
    sensitivity = model.compute_sensitivity(np.maximum(smoothed, sky))
    hidden = model.create_initial_hidden(sensitivity.amplitude_errors)
    problem = _create_problem(model, sensitivity, np.zeros_like(hidden))
    iterate = iterate_primal(problem, PrimalIterate.from_weights(hidden), LEVEL_ITERATIONS[0])
    first_fit = _create_fit(model, problem, iterate)
    report_step()

    sensitivity = model.compute_sensitivity(model.predict_data(np.exp(iterate.log_weights)))
    for iteration_count in LEVEL_ITERATIONS[1:]:
        hidden = np.exp(iterate.log_weights)
        descent = iterate.kkt_residual + problem.alpha * (iterate.log_weights - problem.log_prior)
        descent /= sensitivity.gradient_errors
        features = estimate_significant_part(
            model.pyramid, hidden, sensitivity.amplitude_errors, descent
        )
        problem = _create_problem(model, sensitivity, features)
        iterate = iterate_primal(problem, iterate, iteration_count)
        report_step()
    tolerances = TOLERANCE * sensitivity.gradient_errors
    iterate = solve_regularized_primal(problem, iterate, tolerances, model.pyramid.areas)
    return first_fit, _create_fit(model, problem, iterate)


def _create_problem(
    model: _SourceModel, sensitivity: _Sensitivity, features: Array
) -> PrimalProblem:
    base = sensitivity.amplitude_errors * math.exp(-LOG_DEFAULT_DEPTH)
    return PrimalProblem(
        compute_descent=model.compute_descent,
        log_prior=np.log(base + features),
        alpha=sensitivity.alpha,
        curvature=sensitivity.curvature,
        min_log_weights=np.log(base) - LOG_WEIGHT_DEPTH,
    )


def _create_fit(model: _SourceModel, problem: PrimalProblem, iterate: PrimalIterate) -> TileFit:
    pyramid = model.pyramid
    alpha = np.average(problem.alpha[pyramid.spans[0]], weights=model.is_valid.ravel())
    default_model = pyramid.synthesize(np.exp(problem.log_prior)) + model.sky_ramp
    scene = _restore_flux(model, pyramid.synthesize(np.exp(iterate.log_weights))) + model.sky_ramp
    return TileFit(default_model[None], scene[None], float(alpha) / model.tile.observation.unit)


def _restore_flux(model: _SourceModel, scene: Array) -> Array:
    """Return the flux that the entropy withheld, or that an inexact PSF misjudged.

    One Richardson–Lucy step on smoothed data does so where the signal is significant. The faint
    remainder is then scaled to its own data, and the whole scene to the total.
    """
    convolution, adjoint = model.convolution, model.convolution.adjoint
    predicted = convolution.apply(scene)
    damping = FLUX_CORRECTION_SIGNIFICANCE * np.sqrt(model.compute_variance(predicted))
    levels = np.maximum(convolution.apply(predicted), 0) + damping
    ratios = convolution.apply(model.compute_residual(predicted)) / levels
    scene = scene * np.maximum(1 + adjoint.apply(adjoint.apply(ratios)), MIN_FLUX_FACTOR)
    residual = model.compute_residual(convolution.apply(scene))
    faint_share = np.square(np.square(damping / levels))
    for share in (faint_share, faint_share, 1):
        part = share * scene
        flux = np.sum(part * model.point_coverage * share, dtype=float) + TINY
        missing_flux = np.sum(residual * share, dtype=float)
        change = float(np.clip(missing_flux / flux, MIN_FLUX_FACTOR - 1, MAX_FLUX_FACTOR - 1))
        scene += change * part
        residual -= change * part * model.point_coverage
    return scene
