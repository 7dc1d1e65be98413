"""The Gaussian approximation of the posterior: degrees of freedom, evidence and variances.

All follow from the eigenvalues l of  K F Kᵀ,  for the whitened response K and F = diag(f).
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from leastbias.core import Response, SeparableWeights
from leastbias.errors import NotConverged
from leastbias.types import FloatArray

# Beyond this ratio of its trace to α, the round-off of a Gram matrix would add to G.
_MAX_GRAM_RANGE = 1e12
# The probes hold about this many numbers in all, which estimates G to about a tenth.
_PROBE_ELEMENT_COUNT = 2500
# The error of Lanczos quadrature falls by e in every √(l/α) / 4 steps, so by e⁶ in these.
_MIN_LANCZOS_STEPS, _LANCZOS_STEPS_PER_ROOT, _MAX_LANCZOS_STEPS = 8, 1.5, 1500
_LANCZOS_BREAKDOWN = 1e-12  # an off-diagonal element this small, relatively, is round-off
_CG_TOLERANCE, _MAX_CG_ITERATIONS = 1e-5, 20_000  # far finer than an error bar needs


class Eigenvalues(NamedTuple):
    values: FloatArray  # ascending
    multiplicities: FloatArray  # quadrature weights, if the values are estimated


@dataclass(frozen=True, eq=False)
class Posterior:
    """Exact if the response is an array, and otherwise estimated from matrix-vector products."""

    response: Response
    weights: SeparableWeights
    inverse_errors: FloatArray | None = None  # 1/σ for each datum, if K is not yet whitened
    _eigenvalue_cache: dict[float, Eigenvalues] = field(default_factory=dict)

    def compute_effective_dof(self, alpha: float) -> float:
        """Return G = Σ l / (α + l)."""
        values, multiplicities = self.compute_eigenvalues(alpha)
        return float(multiplicities @ (values / (alpha + values)))

    def compute_log_determinant(self, alpha: float) -> float:
        """Return Σ ln(1 + l/α)."""
        values, multiplicities = self.compute_eigenvalues(alpha)
        return float(multiplicities @ np.log1p(values / alpha))

    def compute_eigenvalues(self, alpha: float) -> Eigenvalues:
        """Return the eigenvalues, resolved down to `alpha`."""
        if alpha not in self._eigenvalue_cache:
            if isinstance(self.response, np.ndarray):
                self._eigenvalue_cache[alpha] = self._compute_dense_eigenvalues(alpha)
            else:
                self._eigenvalue_cache[alpha] = self._estimate_eigenvalues(alpha)
        return self._eigenvalue_cache[alpha]

    def compute_variances(self, functions: FloatArray, alpha: float) -> FloatArray:
        """Return gᵀ (α F⁻¹ + KᵀK)⁻¹ g for each row g of `functions`."""
        rows = self.weights.compute_covariance_factor(functions)
        if not isinstance(self.response, np.ndarray):
            return np.array([row @ self._solve_system(row, alpha) for row in rows])
        _, singular_values, directions = np.linalg.svd(self._scale_response(), full_matrices=False)
        components = rows @ directions.T
        remainders = rows - components @ directions
        constrained_variances = components**2 @ (1 / (alpha + singular_values**2))
        return constrained_variances + (remainders**2).sum(axis=1) / alpha

    def compute_leading_directions(self, count: int) -> FloatArray:
        """Return, as columns, the `count` changes of the weights that the data constrain most."""
        _, _, directions = np.linalg.svd(self._scale_response(), full_matrices=False)
        return (directions[:count] * np.sqrt(self.weights.variances)).T

    def _scale_response(self) -> FloatArray:
        """Return K F^½."""
        matrix = self.weights.compute_covariance_factor(self.response)
        return matrix if self.inverse_errors is None else matrix * self.inverse_errors[:, None]

    def _compute_dense_eigenvalues(self, alpha: float) -> Eigenvalues:
        matrix = self._scale_response()
        gram = matrix @ matrix.T if len(matrix) <= matrix.shape[1] else matrix.T @ matrix
        if gram.trace() < _MAX_GRAM_RANGE * alpha:
            values = np.maximum(np.linalg.eigvalsh(gram), 0.0)
        else:
            values = np.linalg.svd(matrix.T, compute_uv=False)[::-1] ** 2
        return Eigenvalues(values, np.ones(len(values)))

    def _apply_gram(self, vector: FloatArray) -> FloatArray:
        """Multiply by F^½ KᵀK F^½, which has the same nonzero eigenvalues."""
        variances = self.weights.variances
        cell_values = np.sqrt(variances) * vector
        if self.weights.total_direction is not None:
            cell_values -= variances * (cell_values.sum() / variances.sum())
        data_values = self.response @ cell_values
        if self.inverse_errors is not None:
            data_values = data_values * self.inverse_errors**2
        return self.weights.compute_covariance_factor(self.response.T @ data_values)

    def _estimate_eigenvalues(self, alpha: float) -> Eigenvalues:
        """Stochastic Lanczos quadrature (Ubaru, Chen and Saad 2017), with fixed probes."""
        from scipy.linalg import eigh_tridiagonal

        cell_count = len(self.weights.variances)
        probe_count = max(1, _PROBE_ELEMENT_COUNT // cell_count)
        values, multiplicities = [], []
        for probe in np.random.default_rng(0).choice([-1.0, 1.0], (probe_count, cell_count)):
            tridiagonal = self._run_lanczos(probe / np.sqrt(cell_count), alpha)
            # Some versions' default driver fails on the repeated values that Lanczos produces.
            nodes, vectors = eigh_tridiagonal(*tridiagonal, lapack_driver="stevd")
            values.append(np.maximum(nodes, 0.0))
            multiplicities.append(vectors[0] ** 2 * cell_count / probe_count)
        order = np.concatenate(values).argsort()
        return Eigenvalues(np.concatenate(values)[order], np.concatenate(multiplicities)[order])

    def _run_lanczos(self, vector: FloatArray, alpha: float) -> tuple[list[float], list[float]]:
        """Return the diagonal and the off-diagonal of the tridiagonal matrix."""
        diagonal: list[float] = []
        off_diagonal, previous_vector, norm_estimate = [0.0], vector, 0.0
        for step in range(_MAX_LANCZOS_STEPS):
            if step >= _MIN_LANCZOS_STEPS + _LANCZOS_STEPS_PER_ROOT * np.sqrt(
                norm_estimate / alpha
            ):
                break
            next_vector = self._apply_gram(vector) - off_diagonal[-1] * previous_vector
            diagonal.append(float(next_vector @ vector))
            next_vector -= diagonal[-1] * vector
            off_diagonal.append(float(np.linalg.norm(next_vector)))
            norm_estimate = max(norm_estimate, diagonal[-1] + off_diagonal[-1])
            if off_diagonal[-1] <= _LANCZOS_BREAKDOWN * norm_estimate:
                break
            previous_vector, vector = vector, next_vector / off_diagonal[-1]
        return diagonal, off_diagonal[1:-1]

    def _solve_system(self, right_side: FloatArray, alpha: float) -> FloatArray:
        from scipy.sparse.linalg import LinearOperator, cg

        shape = len(right_side), len(right_side)
        system = LinearOperator(shape, lambda v: self._apply_gram(v) + alpha * v, dtype=float)
        solution, status = cg(system, right_side, rtol=_CG_TOLERANCE, maxiter=_MAX_CG_ITERATIONS)
        if status != 0:
            raise NotConverged(
                f"Conjugate gradients did not reach an error bar in {_MAX_CG_ITERATIONS:,} "
                f"iterations at α = {alpha:.3g}. Try a larger `alpha`."
            )
        return solution
