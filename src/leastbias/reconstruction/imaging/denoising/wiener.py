"""Deconvolution under a Gaussian prior, with true edges, gaps and censored pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastbias.reconstruction.imaging.convolution import (
    TINY,
    Planes,
    Spectra,
    compute_local_mean,
    inpaint_gaps,
)
from leastbias.reconstruction.imaging.estimation.power_spectrum import PowerLaw
from leastbias.reconstruction.imaging.tiling import Tile

DECREMENT_TOLERANCE = 1e-5  # the χ² per pixel that may be left to gain
# Conjugate-gradient iterations in each run. The active censored pixels are found before each run.
UNCENSORED_RUNS, CENSORED_RUNS, INITIAL_CENSORED_RUN = (400,), (10, 10, 10, 10, 40), 100


@dataclass(frozen=True, eq=False)
class WienerSystem:
    """A tile, with the power spectrum P of its scene in units of the noise."""

    tile: Tile
    power_law: PowerLaw

    @cached_property
    def power(self) -> Planes:
        return self.power_law.compute_power(self.tile.convolution.shape)

    @cached_property
    def posterior_variance(self) -> Planes:
        """At each frequency, for a Gaussian scene observed without gaps."""
        return 1 / (self.tile.convolution.transfer_power + 1 / self.power)

    @cached_property
    def linear_trend(self) -> Planes:
        """A ramp between opposite edges, which a periodic prior would take for a step."""
        data = self.tile.data[self.tile.interior]
        trend = np.zeros_like(self.tile.data)
        for axis in (1, 2):
            rise = data.take([-1], axis) - data.take([0], axis)
            ramp = np.arange(trend.shape[axis], dtype=np.float32) / (data.shape[axis] - 1)
            trend += rise.mean(axis=(1, 2), keepdims=True) * np.expand_dims(ramp, 2 - axis)
        return trend

    @cached_property
    def detrended_data(self) -> Planes:
        data = self.tile.data - self.tile.convolution.apply(self.linear_trend)
        return inpaint_gaps(data, self.tile.is_valid)

    @cached_property
    def variance_map(self) -> Planes | None:
        """The local noise variance, or None if it is 1 everywhere."""
        weights, is_valid = self.tile.weights, self.tile.is_valid
        if np.allclose(weights, is_valid):
            return None
        coverage = compute_local_mean(is_valid.astype(np.float32), 3)
        variance = coverage / np.maximum(compute_local_mean(weights, 3), TINY)
        return inpaint_gaps(variance, is_valid).mean(axis=0, keepdims=True)

    @cached_property
    def relative_weights(self) -> Planes:
        """Each datum's weight relative to its neighbours', from 0 to 1."""
        if self.variance_map is None:
            return self.tile.weights
        return np.minimum(self.tile.weights * self.variance_map, 1)

    def estimate_scene(self) -> Planes:
        """Return the posterior mean of a linear trend plus a Gaussian field of power P."""
        convolution, precision = self.tile.convolution, 1 / self.power
        spectra = convolution.transform(self.detrended_data)
        spectra *= convolution.adjoint.transfer * self.posterior_variance
        runs: tuple[int, ...] = UNCENSORED_RUNS
        if self.tile.censoring is not None:
            # A bound is activated in fewer runs than it is released, so start with none active.
            weights = self.relative_weights * (self.tile.censoring == 0)
            spectra = self._run_conjugate_gradients(
                spectra, 0.0, precision, weights, INITIAL_CENSORED_RUN
            )
            runs = CENSORED_RUNS
        spectra = self.solve(spectra, 0.0, precision, runs)
        return convolution.invert_transform(spectra) + self.linear_trend

    def solve(
        self, initial: Spectra, mean: Spectra | float, precision: Planes, runs: tuple[int, ...]
    ) -> Spectra:
        """Minimise Σ relative_weights (detrended_data − K x)² + Σ precision |X − mean|² over X."""
        convolution, censoring = self.tile.convolution, self.tile.censoring
        spectra, weights = initial, self.relative_weights
        for max_iterations in runs:
            if censoring is not None:
                predicted = convolution.invert_transform(spectra * convolution.transfer)
                is_active = censoring * (self.detrended_data - predicted) >= 0
                weights = self.relative_weights * is_active
            spectra = self._run_conjugate_gradients(
                spectra, mean, precision, weights, max_iterations
            )
        return spectra

    def _run_conjugate_gradients(
        self,
        initial: Spectra,
        mean: Spectra | float,
        precision: Planes,
        weights: Planes,
        max_iterations: int,
    ) -> Spectra:
        """The preconditioner is the system without gaps, so only pixels near a gap need steps."""
        convolution = self.tile.convolution
        transfer, adjoint_transfer = convolution.transfer, convolution.adjoint.transfer
        # Complex factors save NumPy a conversion in every product.
        preconditioner = (1 / (convolution.transfer_power + precision)).astype(np.complex64)
        precision = precision.astype(np.complex64)
        data_residual = self.detrended_data - convolution.invert_transform(initial * transfer)
        residual = convolution.transform(weights * data_residual) * adjoint_transfer
        residual += precision * (mean - initial)
        spectra, direction, previous_decrement = initial.copy(), np.zeros_like(initial), np.inf
        for _ in range(max_iterations):
            preconditioned = residual * preconditioner
            decrement = _compute_inner_product(residual, preconditioned)
            if decrement < DECREMENT_TOLERANCE * weights.size * weights[0].size:
                break
            direction *= decrement / previous_decrement
            direction += preconditioned
            blurred = convolution.invert_transform(direction * transfer)
            product = convolution.transform(weights * blurred)
            product *= adjoint_transfer
            product += precision * direction
            step_size = decrement / _compute_inner_product(direction, product)
            spectra += step_size * direction
            residual -= step_size * product
            previous_decrement = decrement
        return spectra


def _compute_inner_product(first: Spectra, second: Spectra) -> float:
    """Return the inner product of the full spectra, of which these are the halves."""
    unpaired = (..., slice(None, None, first.shape[-1] - 1))
    return float(2 * np.vdot(first, second).real - np.vdot(first[unpaired], second[unpaired]).real)
