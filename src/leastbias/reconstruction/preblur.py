"""Gull's pre-blur: f = blur(h), with the entropy of h and the widest blur that the data allow."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastbias.core import OperatorFeatures, Response
from leastbias.errors import NotConverged
from leastbias.reconstruction.alpha_selection import select_auto
from leastbias.reconstruction.default_model import refine_default_model
from leastbias.reconstruction.grids import Axis
from leastbias.reconstruction.noise_estimation import NoiseEstimate
from leastbias.reconstruction.problem import TINY, LinearProblem, RegularizedFit
from leastbias.reconstruction.regularization_path import continue_to_alpha
from leastbias.types import FloatArray

_DIFFUSION_STEPS = 10  # implicit steps in one blur; enough for a nearly Gaussian profile
_MIN_RELATIVE_PRIOR = 1e-100  # keeps the diffusion matrix positive definite where the prior is 0
# Blur variances are powers of two, in units of the squared length of the axis.
_MAX_FIRST_EXPONENT, _MAX_EXPONENT = -8, -2
_MAX_ITERATIONS = 60  # a blur that needs more is too wide for the data
_DEFAULT_MODEL_FLOOR = 1e-9  # of the prior, so that a later level can refill an empty cell
_AVERAGING_POINTS = 21  # quadrature nodes over the averaged scales

# These were set on model spectra, where the mean error is flat around them.
_ALPHA_REDUCTION = 3.0  # of a blurred fit's α, relative to the unblurred fit's
_AVERAGED_SCALES = 2.5  # the number of doublings below the widest blur that are averaged
_FIRST_BLUR_WIDTH = 0.25  # relative to the width of the unblurred fit's features
_DEFAULT_MODEL_BLUR = 8.0  # in variance, relative to the widest blur that the data allowed
# A further level must reduce the roughness and change the estimate by these fractions.
_MIN_ROUGHNESS_DECREASE, _MIN_CHANGE, _MAX_LEVELS = 0.05, 0.01, 4


class DiffusionBlur:
    """Diffusion along an axis, which conserves the total and leaves the prior unchanged."""

    def __init__(self, axis: Axis, prior: FloatArray, variance: float) -> None:
        from scipy.linalg.lapack import dpttrf

        self._prior = prior / prior.max()
        capacities = np.maximum(self._prior, _MIN_RELATIVE_PRIOR)
        density = capacities / axis.widths
        conductances = np.minimum(density[1:], density[:-1]) / np.diff(axis.positions)
        conductances = conductances * variance / 2 / _DIFFUSION_STEPS
        diagonal = capacities + np.append(conductances, 0) + np.append(0, conductances)
        self._factors = dpttrf(diagonal, -conductances)[:2]

    def apply(self, weights: FloatArray) -> FloatArray:
        from scipy.linalg.lapack import dpttrs

        for _ in range(_DIFFUSION_STEPS):
            weights = self._prior * dpttrs(*self._factors, weights)[0]
        return weights

    def apply_transpose(self, rows: FloatArray) -> FloatArray:
        from scipy.linalg.lapack import dpttrs

        for _ in range(_DIFFUSION_STEPS):
            rows = dpttrs(*self._factors, (rows * self._prior).T, overwrite_b=True)[0].T
        return rows

    def compose_response(self, response: Response) -> Response:
        """Return the response to the weights before the blur."""
        if isinstance(response, np.ndarray):
            return self.apply_transpose(response)
        return OperatorFeatures(
            response.shape,
            lambda weights: response @ self.apply(weights),
            lambda data: self.apply_transpose(response.T @ data),
        )


class PreblurFit(NamedTuple):
    default_model: FloatArray
    weights: FloatArray
    alpha: float
    blur_variance: float  # the largest that the data allow; 0 if they allow none


def fit_preblur_levels(
    unblurred_fit: RegularizedFit, axis: Axis, noise: NoiseEstimate
) -> list[PreblurFit]:
    """Return the blurred levels, each the default model of the next while that is smoother."""
    sequence = _PreblurSequence(unblurred_fit, axis, noise)
    levels = refine_default_model(
        unblurred_fit.problem.prior,
        sequence.fit_level,
        sequence.create_default_model,
        max_levels=_MAX_LEVELS,
        is_improvement=sequence.is_improvement,
    )
    return [level for level in levels if level.blur_variance]


class _PreblurSequence:
    """Fits for blurs that double in variance. The blurred responses are shared by all levels."""

    def __init__(self, unblurred_fit: RegularizedFit, axis: Axis, noise: NoiseEstimate) -> None:
        self._unblurred_fit, self._noise = unblurred_fit, noise
        self._problem = unblurred_fit.problem
        origin, length = axis.positions[0], axis.positions[-1] - axis.positions[0]
        self._axis = Axis((axis.positions - origin) / length, (axis.edges - origin) / length)
        self._scale_cache: dict[int, tuple[DiffusionBlur, LinearProblem]] = {}
        roughness = max(self._compute_roughness(unblurred_fit.weights.variances), TINY)
        first_exponent = int(np.floor(np.log2(_FIRST_BLUR_WIDTH**2 / roughness)))
        self._first_exponent = min(first_exponent, _MAX_FIRST_EXPONENT)

    def fit_level(self, default_model: FloatArray) -> PreblurFit:
        """Return the mean of the fits with the widest blurs whose misfit is allowed."""
        try:
            fit = self._fit_without_blur(default_model)
        except NotConverged:
            fit = self._unblurred_fit
            return PreblurFit(default_model, fit.weights.values, fit.alpha, 0.0)
        estimates, discrepancies = [fit.weights.values], [self._noise.compute_log_discrepancy(fit)]
        for exponent in range(self._first_exponent, _MAX_EXPONENT + 1):
            if discrepancies[-1] > 0:
                break
            blur, problem = self._get_blurred_problem(exponent)
            problem = replace(problem, prior=default_model)
            try:
                fit = problem.solve(fit.alpha, fit, max_iterations=_MAX_ITERATIONS)
            except NotConverged:
                break
            estimates.append(blur.apply(fit.weights.values))
            discrepancies.append(self._noise.compute_log_discrepancy(fit))

        # The estimates are interpolated linearly, up to the index where the discrepancy is 0.
        max_index = len(estimates) - 1.0
        if max_index and discrepancies[-1] > 0:
            max_index -= discrepancies[-1] / (discrepancies[-1] - discrepancies[-2])
        nodes = np.maximum(max_index - np.linspace(0, _AVERAGED_SCALES, _AVERAGING_POINTS), 0.0)
        distances = np.abs(nodes[:, None] - np.arange(len(estimates)))
        mixture = np.maximum(1 - distances, 0).mean(axis=0)
        variance = 2.0 ** (self._first_exponent - 1 + max_index) * min(max_index, 1.0)
        return PreblurFit(default_model, mixture @ np.array(estimates), fit.alpha, variance)

    def create_default_model(self, level: PreblurFit) -> FloatArray | None:
        if not level.blur_variance:
            return None
        prior = self._problem.prior
        blur = DiffusionBlur(self._axis, prior, _DEFAULT_MODEL_BLUR * level.blur_variance)
        return blur.apply(np.abs(level.weights)) + _DEFAULT_MODEL_FLOOR * prior

    def is_improvement(self, level: PreblurFit, previous: PreblurFit) -> bool:
        max_roughness = (1 - _MIN_ROUGHNESS_DECREASE) * self._compute_roughness(previous.weights)
        change = np.abs(level.weights - previous.weights).sum()
        return bool(
            level.blur_variance
            and self._compute_roughness(level.weights) < max_roughness
            and change > _MIN_CHANGE * np.abs(previous.weights).sum()
        )

    def _fit_without_blur(self, default_model: FloatArray) -> RegularizedFit:
        fit = self._unblurred_fit
        if default_model is not self._problem.prior:
            path = replace(self._problem, prior=default_model).create_path()
            fit = select_auto(path, self._noise).fit
        return continue_to_alpha(fit.problem, fit.alpha / _ALPHA_REDUCTION, fit)

    def _get_blurred_problem(self, exponent: int) -> tuple[DiffusionBlur, LinearProblem]:
        if exponent not in self._scale_cache:
            blur = DiffusionBlur(self._axis, self._problem.prior, 2.0**exponent)
            response = blur.compose_response(self._problem.response)
            self._scale_cache[exponent] = blur, replace(self._problem, response=response)
        return self._scale_cache[exponent]

    def _compute_roughness(self, weights: FloatArray) -> float:
        """Return ∫ f′²/f over ∫ f, which for a Gaussian peak is 1 / variance."""
        amplitudes = np.sqrt(np.abs(weights) / self._axis.widths)
        information = 4 * np.diff(amplitudes) ** 2 @ (1 / np.diff(self._axis.positions))
        return information / (np.abs(weights).sum() or 1)
