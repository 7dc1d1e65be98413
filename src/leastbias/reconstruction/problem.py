"""A linear inverse problem, and its maximum of  αS − χ²/2  at one α."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastbias.core import (
    Penalty,
    PoissonObjective,
    Response,
    SeparableObjective,
    SeparableWeights,
    solve_regularized,
)
from leastbias.reconstruction.posterior import Posterior
from leastbias.reconstruction.progress import report_fit_start
from leastbias.reconstruction.regularization_path import (
    ALPHA_STEP,
    PATH_ACCURACY,
    RegularizationPath,
)
from leastbias.types import FloatArray

TINY = 1e-300  # replaces 0 in a logarithm or a denominator
_MIN_ALPHA = 1e-290  # leaves a few steps above underflow
_MAX_ITERATIONS = 150  # a warm start that needs more is better served by a shorter step in α
_DATA_ROUNDOFF = 1e-13  # relative to the norm of the data
# A fit that round-off stops early is accepted within this fraction of the noise, or this multiple
# of the round-off: among spikes the exponent is a difference of large terms.
_STALLED_ACCURACY, _STALLED_ROUNDOFF_FACTOR = 1e-3, 1e3
# The tolerance for counts, in standard deviations. The deviance is steep where the mean is near 0.
_POISSON_TOLERANCE_SCALE = 0.1
_MIN_WEIGHT_FRACTION = 1e-9  # of the prior's sum; keeps the solver's scale positive


def compute_log_ratio(numerator: float, denominator: float) -> float:
    return float(np.log(max(numerator, TINY)) - np.log(max(denominator, TINY)))


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """data ≈ response @ f, with Gaussian noise of unit variance or with Poisson noise.

    Attributes
    ----------
    response : ndarray or OperatorFeatures
        With Gaussian noise, an array has its rows in the basis of its singular vectors.
    data : ndarray
    prior : ndarray
        The default model, as a weight for each cell.
    data_count : int
        The number of data before they were projected on the range of the response.
    orthogonal_rss : float
        The sum of squares that the projection removed, which no f can fit.
    baseline : ndarray or None
        For counts, their mean from other sources. None selects Gaussian noise.
    signed : bool
        Whether f is a difference of two positive vectors.
    total : float or None
        The value at which Σ f is fixed.
    """

    response: Response
    data: FloatArray
    prior: FloatArray
    data_count: int
    orthogonal_rss: float = 0.0
    baseline: FloatArray | None = None
    signed: bool = False
    total: float | None = None

    @property
    def is_dense(self) -> bool:
        return isinstance(self.response, np.ndarray)

    @property
    def is_poisson(self) -> bool:
        return self.baseline is not None

    @property
    def rank(self) -> int:
        return len(self.data)

    @cached_property
    def data_norm(self) -> float:
        return float(np.sqrt(self.data @ self.data + self.orthogonal_rss))

    def compute_residuals(self, weights: FloatArray) -> FloatArray:
        """Return data − prediction, or for counts the deviance residuals."""
        if not self.is_poisson:
            return self.data - self.response @ weights
        means = self._compute_poisson_means(weights)
        log_ratios = np.log(np.maximum(self.data, TINY)) - np.log(means)
        half_deviances = means - self.data + self.data * log_ratios
        return np.sign(self.data - means) * np.sqrt(2 * np.maximum(half_deviances, 0.0))

    def compute_misfit(self, weights: FloatArray) -> float:
        """Return χ² without `orthogonal_rss`, or for counts the deviance."""
        residuals = self.compute_residuals(weights)
        return float(residuals @ residuals)

    def _compute_poisson_means(self, weights: FloatArray) -> FloatArray:
        return np.maximum(self.response @ weights + self.baseline, TINY)

    def create_posterior(self, weights: SeparableWeights) -> Posterior:
        if not self.is_poisson:
            return Posterior(self.response, weights)
        inverse_errors = np.sqrt(self.data) / self._compute_poisson_means(weights.values)
        return Posterior(self.response, weights, inverse_errors)

    def _create_objective(self) -> SeparableObjective:
        return SeparableObjective(self.response, self.prior, signed=self.signed, total=self.total)

    def solve(
        self,
        alpha: float,
        initial: "RegularizedFit",
        accuracy: float = PATH_ACCURACY,
        max_iterations: int = _MAX_ITERATIONS,
    ) -> "RegularizedFit":
        """Return the verified maximum at `alpha`, or raise `NotConverged`."""
        report_fit_start()
        multipliers = initial.multipliers
        # The multipliers are residuals over α. For counts, this also keeps them below 1/α.
        if alpha > initial.alpha * (1 if self.is_poisson else ALPHA_STEP):
            multipliers = multipliers * (initial.alpha / alpha)
        objective: SeparableObjective | PoissonObjective
        noise: FloatArray | float
        if self.baseline is None:
            objective = self._create_objective()
            penalty = Penalty.from_targets(self.data, alpha)
            noise = float(np.sqrt(initial.chi_squared / self.data_count))
            roundoff = _DATA_ROUNDOFF * self.data_norm
        else:
            objective = PoissonObjective(self._create_objective(), self.data, alpha)
            # Without bounds a multiplier stays at 0, as the objective requires for a zero count.
            slack = np.where(self.data > 0, 0.0, np.inf)
            penalty = Penalty(-self.baseline - slack, slack - self.baseline, np.zeros(self.rank))
            noise = _POISSON_TOLERANCE_SCALE * np.sqrt(self.data + 1)
            roundoff = _DATA_ROUNDOFF * self.data.max()
        weight_sum = initial.weights.variances.sum() + _MIN_WEIGHT_FRACTION * self.prior.sum()
        max_residual = (
            max(accuracy, _STALLED_ACCURACY) * noise + _STALLED_ROUNDOFF_FACTOR * roundoff
        )
        result = solve_regularized(
            objective,
            penalty,
            multipliers,
            alpha=alpha,
            weight_sum=float(weight_sum),
            tolerance=accuracy * noise + roundoff,
            max_residual=max_residual,
            max_iterations=max_iterations,
        )
        weights = result.evaluation.weights
        misfit = self.compute_misfit(weights.values)
        return RegularizedFit(self, alpha, result.multipliers, weights, misfit)

    def create_path(self) -> "LinearPath":
        """Return the path that starts at an α so large that the fit is nearly the prior."""
        multipliers = np.zeros(self.rank)
        weights = self._create_objective().evaluate(multipliers).weights
        misfit = self.compute_misfit(weights.values)
        prior_fit = RegularizedFit(self, np.inf, multipliers, weights, misfit)
        if self.is_poisson:
            score = self.data / self._compute_poisson_means(weights.values) - 1
        else:
            score = self.compute_residuals(weights.values)
        # The exponent, Kᵀ score / α, is then small, and α exceeds every eigenvalue.
        max_gradient = np.abs(self.response.T @ score).max()
        max_eigenvalue = prior_fit.posterior.compute_eigenvalues(np.inf).values[-1]
        alpha = ALPHA_STEP * max(max_gradient, max_eigenvalue, _MIN_ALPHA)
        return RegularizationPath(self, [self.solve(alpha, prior_fit)])

    def rescale_noise(self, factor: float) -> "LinearProblem":
        """Return the problem for noise that is `factor` times as large."""
        return replace(
            self,
            response=self.response / factor,
            data=self.data / factor,
            orthogonal_rss=self.orthogonal_rss / factor**2,
        )


@dataclass(frozen=True, eq=False)
class RegularizedFit:
    """The maximum of  αS − χ²/2  at one α. `misfit` is χ² without the problem's orthogonal part."""

    problem: LinearProblem
    alpha: float
    multipliers: FloatArray
    weights: SeparableWeights
    misfit: float

    @property
    def chi_squared(self) -> float:
        return self.misfit + self.problem.orthogonal_rss

    @property
    def entropy_penalty(self) -> float:
        """−2αS."""
        return max(-2 * self.alpha * self.weights.entropy, 0.0)

    @cached_property
    def posterior(self) -> Posterior:
        return self.problem.create_posterior(self.weights)

    @cached_property
    def effective_dof(self) -> float:
        """G, which Gull calls the number of good measurements."""
        return self.posterior.compute_effective_dof(self.alpha)

    @property
    def log_evidence_ratio(self) -> float:
        """ln(−2αS / G), which is 0 at the classic α and positive above it."""
        return compute_log_ratio(self.entropy_penalty, self.effective_dof)

    @property
    def log_evidence(self) -> float:
        """ln P(data | α), up to a constant."""
        log_determinant = self.posterior.compute_log_determinant(self.alpha)
        return -(self.entropy_penalty + self.chi_squared + log_determinant) / 2

    def rescale_noise(self, problem: LinearProblem, factor: float) -> "RegularizedFit":
        """Return the same weights as a fit of `problem`, whose noise is `factor` times as large."""
        alpha, misfit = self.alpha / factor**2, self.misfit / factor**2
        return RegularizedFit(problem, alpha, self.multipliers * factor, self.weights, misfit)


LinearPath = RegularizationPath[RegularizedFit]
