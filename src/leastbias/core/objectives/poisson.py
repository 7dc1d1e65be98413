"""A separable objective fitted to Poisson counts."""

import numpy as np

from leastbias.core.objectives.separable import SeparableEvaluation, SeparableObjective
from leastbias.core.protocols import Hessian, HessianOperator
from leastbias.types import FloatArray


class PoissonObjective:
    """`objective` plus  −Σ y ln(1 − αλ) / α,  the conjugate of the Poisson deviance of counts y.

    Where y is 0 the term is only the bound λ ≤ 1/α, which is active. Those multipliers are
    measured from the bound, so the caller's penalty must fix them at 0.
    """

    def __init__(self, objective: SeparableObjective, counts: FloatArray, alpha: float) -> None:
        self._objective, self._counts, self._alpha = objective, counts, alpha
        self._is_observed = counts > 0
        self._offset = ~self._is_observed / alpha

    def evaluate(self, multipliers: FloatArray) -> SeparableEvaluation:
        alpha, inner = self._alpha, self._objective.evaluate(multipliers + self._offset)
        distance_to_bound = 1 - alpha * multipliers
        means = self._counts / distance_to_bound

        def compute_hessian() -> Hessian:
            hessian = inner.compute_hessian()
            diagonal = np.where(self._is_observed, alpha * means / distance_to_bound, alpha)
            if not isinstance(hessian, HessianOperator):
                return hessian + np.diag(diagonal)
            return HessianOperator(
                lambda v: hessian.matvec(v) + diagonal * v, hessian.diagonal + diagonal
            )

        value = inner.value - float(self._counts @ np.log1p(-alpha * multipliers)) / alpha
        return SeparableEvaluation(value, inner.gradient + means, compute_hessian, inner.weights)
