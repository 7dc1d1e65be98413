"""From one data set to an estimate: the path, the noise, α, the pre-blur and the verification."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastbias.parallel import limit_blas_threads
from leastbias.reconstruction.alpha_selection import ALPHA_RULES, AlphaChoice, AlphaRule
from leastbias.reconstruction.autocorrelation import (
    create_whitening_filter,
    estimate_correlation,
    is_autocorrelated,
)
from leastbias.reconstruction.default_model import Level
from leastbias.reconstruction.grids import MIN_GRID_SIZE, Axis
from leastbias.reconstruction.noise_estimation import (
    NoiseEstimate,
    estimate_noise,
    use_specified_noise,
)
from leastbias.reconstruction.noise_variance import is_heteroscedastic
from leastbias.reconstruction.operators import MAX_DENSE_SIDE, ResponseReducer
from leastbias.reconstruction.preblur import fit_preblur_levels
from leastbias.reconstruction.problem import LinearPath, LinearProblem
from leastbias.reconstruction.regularization_path import RegularizationPath
from leastbias.reconstruction.residual_checks import (
    has_residual_pattern,
    is_model_rejected,
    list_residual_notes,
    verify_fit,
)
from leastbias.reconstruction.whitening import Whitening
from leastbias.types import FloatArray, IndexArray


class PipelineSolution(NamedTuple):
    """The estimate under one rule.

    Attributes
    ----------
    choice : AlphaChoice
    levels : list of Level
        In weights per cell.
    notes : list of str
    final_pipeline : Pipeline
        The pipeline whose noise model the last level was fitted with.
    """

    choice: AlphaChoice
    levels: list[Level]
    notes: list[str]
    final_pipeline: "Pipeline"


@dataclass(frozen=True, eq=False)
class Pipeline:
    """One data set. Each stage is computed when first needed, and then serves every rule for α.

    Attributes
    ----------
    reducer : ResponseReducer
    data : ndarray
        Real; for complex data, the real parts and then the imaginary parts.
    whitening : Whitening or None
        None for counts.
    prior, signed, total, baseline
        As in `LinearProblem`.
    axis : Axis
    smooth : bool
        Whether the rule "auto" applies the pre-blur.
    sequences : ndarray of int, optional
        Each row lists data in the order of their points, along which the noise may be correlated.
    """

    reducer: ResponseReducer
    data: FloatArray
    whitening: Whitening | None
    prior: FloatArray
    axis: Axis
    signed: bool = False
    total: float | None = None
    baseline: FloatArray | None = None
    smooth: bool = True
    sequences: IndexArray | None = None

    @property
    def is_noise_specified(self) -> bool:
        return self.whitening is None or self.whitening.specified_noise is not None

    @property
    def noise_unit(self) -> float:
        """The estimated standard deviation if none was stated, and otherwise 1."""
        if self.is_noise_specified:
            return 1.0
        return float(np.sqrt(self.unscaled_noise.variance.overall))

    @cached_property
    def _unscaled_path(self) -> LinearPath:
        if self.whitening is None:
            response, data_count = self.reducer.response, len(self.data)
            problem = LinearProblem(response, self.data, self.prior, data_count, 0, self.baseline)
        else:
            problem = self.reducer.create_problem(self.data, self.whitening, self.prior)
        return replace(problem, signed=self.signed, total=self.total).create_path()

    @cached_property
    def unscaled_noise(self) -> NoiseEstimate:
        """The noise in units of the stated errors, or of the data if none were stated."""
        path, whitening = self._unscaled_path, self.whitening
        if whitening is not None and whitening.sum_rule_count > 1:
            return use_specified_noise(path)  # directions without noise would bias a measurement
        noise = estimate_noise(path, is_noise_specified=self.is_noise_specified)
        if whitening is None or self.sequences is None or not noise.is_measured:
            return noise
        fit = noise.reference_fit
        residuals = whitening.apply(self.subtract_prediction(fit.weights.values))
        if not is_heteroscedastic(residuals, self.sequences, fit.effective_dof):
            return noise
        variance = noise.variance.extrapolate(is_noise_specified=self.is_noise_specified)
        return noise._replace(variance=variance)

    @cached_property
    def path(self) -> LinearPath:
        """The regularization path, for noise in units of `noise_unit`."""
        if self.is_noise_specified:
            return self._unscaled_path
        unit = self.noise_unit
        fits = self._unscaled_path.fits
        problem = fits[0].problem.rescale_noise(unit)
        return RegularizationPath(problem, [fit.rescale_noise(problem, unit) for fit in fits])

    @property
    def problem(self) -> LinearProblem:
        return self.path.fits[0].problem

    @cached_property
    def noise(self) -> NoiseEstimate:
        """The noise in units of `noise_unit`."""
        noise = self.unscaled_noise
        if self.is_noise_specified:
            return noise
        overall, effective = noise.variance.overall, noise.variance.effective
        return noise._replace(
            reference_fit=noise.reference_fit.rescale_noise(self.problem, self.noise_unit),
            variance=noise.variance._replace(overall=1.0, effective=effective / overall),
            max_misfit=noise.max_misfit / overall,
        )

    @cached_property
    def _autoregressive_model(self) -> tuple[float, "Pipeline"] | None:
        """The noise's lag-1 correlation and the pipeline that removes it, if no pattern is left."""
        whitening, fit = self.whitening, self.noise.reference_fit
        if self.sequences is None or whitening is None or whitening.cholesky_factor is not None:
            return None
        residuals = self.compute_residuals(fit.weights.values)
        if not self.noise.is_measured or not is_autocorrelated(residuals, self.sequences):
            return None
        cell_directions = fit.posterior.compute_leading_directions(round(fit.effective_dof))
        directions = whitening.apply(self.reducer.response @ cell_directions)
        if whitening.whitened_nuisance is not None:
            directions = np.column_stack([directions, whitening.whitened_nuisance])
        correlation = estimate_correlation(residuals, directions, self.sequences)
        correlation_filter = create_whitening_filter(correlation, self.sequences)
        filtered = replace(
            self, whitening=replace(whitening, correlation_filter=correlation_filter)
        )
        if has_residual_pattern(filtered.noise) or not filtered.noise.is_measured:
            return None
        return correlation, filtered

    def limit_threads(self) -> AbstractContextManager[object]:
        """Limit BLAS to one thread, unless the matrices are large enough to gain from more."""
        response = self.reducer.response
        if isinstance(response, np.ndarray) and min(response.shape) > MAX_DENSE_SIDE:
            return nullcontext()
        return limit_blas_threads()

    def subtract_prediction(self, weights: FloatArray) -> FloatArray:
        return self.data - self.reducer.response @ weights

    def compute_residuals(self, weights: FloatArray) -> FloatArray:
        """Return data − prediction in units of the noise, through the unreduced response."""
        if self.whitening is None:
            return self.problem.compute_residuals(weights)
        return self.whitening.apply(self.subtract_prediction(weights)) / self.noise_unit

    def compute_chi_squared(self, weights: FloatArray) -> float:
        return float(np.sum(self.compute_residuals(weights) ** 2))

    def select_alpha(self, rule: AlphaRule) -> AlphaChoice:
        if isinstance(rule, str):
            return ALPHA_RULES[rule](self.path, self.noise)
        return AlphaChoice(self.path.solve_at(rule))

    def solve(self, rule: AlphaRule) -> PipelineSolution:
        choice = self.select_alpha(rule)
        weights = choice.fit.weights.values if choice.average is None else choice.average
        levels = [self._create_level(self.prior, weights, choice.fit.alpha)]
        notes = [] if choice.fallback_note is None else [choice.fallback_note]
        final_pipeline = self
        can_smooth = self.smooth and len(weights) >= MIN_GRID_SIZE
        if rule == "auto" and can_smooth and choice.fit is not self.path.fits[0]:
            correlation, pipeline = self._autoregressive_model or (0.0, self)
            fit = choice.fit if pipeline is self else pipeline.select_alpha("auto").fit
            for level in fit_preblur_levels(fit, self.axis, pipeline.noise):
                levels.append(self._create_level(level.default_model, level.weights, level.alpha))
                final_pipeline = pipeline
            if final_pipeline is not self:
                notes.append(
                    f"The residuals of neighboring points have a correlation of {correlation:.2f}"
                    ", which the estimate and its error bars treat as correlated noise."
                )
        # The notes need the reference fit, which for an operator costs far more than a given α.
        if isinstance(rule, str) or self.problem.is_dense:
            notes += list_residual_notes(self.noise, is_noise_specified=self.is_noise_specified)
        return PipelineSolution(choice, levels, notes, final_pipeline)

    @property
    def is_model_rejected(self) -> bool:
        """Whether no estimate describes the data. It needs `sequences`."""
        residuals = self.compute_residuals(self.noise.reference_fit.weights.values)
        return is_model_rejected(
            self.noise, residuals[self.sequences], is_noise_specified=self.is_noise_specified
        )

    def verify_estimate(self, weights: FloatArray) -> None:
        """Raise `NotConverged` unless the estimate of the rule "auto" fits the data."""
        chi_squared = self.compute_chi_squared(weights)
        verify_fit(self.noise, chi_squared, is_noise_specified=self.is_noise_specified)

    def _create_level(self, default_model: FloatArray, weights: FloatArray, alpha: float) -> Level:
        return Level(default_model, weights, float(alpha), self.compute_chi_squared(weights))
