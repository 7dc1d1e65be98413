"""The dual of Skilling's entropy, for weights that need not sum to one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leastbias.core.features.operator import Response
from leastbias.core.protocols import Evaluation, Hessian, HessianOperator
from leastbias.types import FloatArray

# With more data than this, and fewer cells, conjugate gradients beat forming the Hessian.
_MAX_DIRECT_DATA = 400


class SeparableWeights(NamedTuple):
    """The weights f at some multipliers.

    Their derivative in the exponent is  C = diag(variances) − u uᵀ.

    Attributes
    ----------
    values : ndarray
    variances : ndarray
        f itself, or f₊ + f₋ where f is signed.
    total_direction : ndarray or None
        u, if the total is fixed.
    entropy : float
    """

    values: FloatArray
    variances: FloatArray
    total_direction: FloatArray | None
    entropy: float

    def apply_covariance(self, vector: FloatArray) -> FloatArray:
        """Return C·vector."""
        product = self.variances * vector
        if self.total_direction is None:
            return product
        return product - self.total_direction * (self.total_direction @ vector)

    def compute_covariance_factor(self, rows: FloatArray) -> FloatArray:
        """Return R with  R Rᵀ = rows C rowsᵀ."""
        if self.total_direction is not None:
            rows = rows - (rows @ self.variances / self.variances.sum())[..., None]
        return rows * np.sqrt(self.variances)


@dataclass(slots=True, eq=False)
class SeparableEvaluation(Evaluation):
    weights: SeparableWeights


class SeparableObjective:
    """Σ f, where f = m exp(−Kᵀλ).

    It is the conjugate of S = Σ f − m − f ln(f/m) (Skilling 1989, "Classic maximum entropy").

    Parameters
    ----------
    response : array or OperatorFeatures
        K, of shape (data, cells).
    prior : ndarray
        m, the default model.
    signed : bool
        Whether f is f₊ − f₋, both relative to m.
    total : float, optional
        A known Σ f. Its multiplier is eliminated in closed form.
    compute_curvature : callable, optional
        Maps f to K diag(f) Kᵀ, where that is cheaper than by products with `response`.
    """

    def __init__(
        self,
        response: Response,
        prior: FloatArray,
        *,
        signed: bool = False,
        total: float | None = None,
        compute_curvature: Callable[[FloatArray], Hessian] | None = None,
    ) -> None:
        self._response, self._transpose, self._prior = response, response.T, prior
        self._signed, self._total, self._compute_curvature = signed, total, compute_curvature
        self._prior_sum = prior.sum() * (2 if signed else 1)

    def evaluate(self, multipliers: FloatArray) -> SeparableEvaluation:
        exponent, total = self._transpose @ multipliers, self._total
        shift = total_term = 0.0
        if total is not None:
            # The multiplier of the total absorbs a constant in the exponent, which could overflow.
            exponent = np.where(self._prior > 0, exponent, exponent[self._prior.argmax()])
            shift = (exponent.min() + exponent.max()) / 2 if self._signed else exponent.min()
            exponent = exponent - shift
        positive = self._prior * np.exp(-exponent)
        negative = self._prior * np.exp(exponent) if self._signed else None
        if total is not None:
            factor = _solve_for_total(
                positive.sum(), 0 if negative is None else negative.sum(), total
            )
            positive = positive * factor
            negative = None if negative is None else negative / factor
            total_term = -total * np.log(factor)
        values = variances = positive
        if negative is not None:
            values, variances = positive - negative, positive + negative
        value = variances.sum() + total_term
        total_direction = None if total is None else variances / np.sqrt(variances.sum())
        entropy = value - self._prior_sum + values @ exponent
        weights = SeparableWeights(values, variances, total_direction, entropy)
        gradient = -(self._response @ values)
        if total is not None:
            value -= total * shift
        return SeparableEvaluation(value, gradient, lambda: self._compute_hessian(weights), weights)

    def _compute_hessian(self, weights: SeparableWeights) -> Hessian:
        if self._compute_curvature is not None:
            return self._compute_curvature(weights.values)
        response = self._response
        data_count, cell_count = response.shape
        if isinstance(response, np.ndarray) and data_count <= max(cell_count, _MAX_DIRECT_DATA):
            factor = weights.compute_covariance_factor(response)
            return factor @ factor.T
        # The eigenvalues cluster at the noise term, which a diagonal preconditioner would undo.
        return HessianOperator(
            lambda v: response @ weights.apply_covariance(self._transpose @ v), np.zeros(data_count)
        )


def _solve_for_total(positive_sum: Any, negative_sum: Any, total: float) -> Any:
    """Return the positive t with  positive_sum·t − negative_sum/t = total."""
    root = np.hypot(total, 2 * np.sqrt(positive_sum) * np.sqrt(negative_sum))
    if total >= 0:
        return (total + root) / (2 * positive_sum)
    return 2 * negative_sum / (root - total)
