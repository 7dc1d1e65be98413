"""The log partition function of a quantum state:  ln Tr exp(ln ρ₀ − Σ λ·A)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.core.protocols import (
    CostModel,
    Evaluation,
    SupportsFacialReduction,
    SupportsLinearMinimization,
)
from leastbias.core.scaling import FeatureScaling
from leastbias.types import FloatArray

Matrix = NDArray[Any]

# The exact Hessian needs features × dimension² numbers; with more, the uniform one stands in.
_MAX_HESSIAN_ELEMENTS = 2e8
# Above this dimension, one exact Hessian costs more than several BFGS steps.
_MAX_EXACT_NEWTON_DIMENSION = 32
# A pair of states that both have a smaller log probability adds nothing to the Hessian.
_MIN_LOG_PROBABILITY = -45.0
# When the dual stops decreasing, a state that is vanishing has less probability than this.
_MAX_VANISHING_PROBABILITY = 1e-11
# The direction is a Newton step, so it is constant on a face only to this fraction of the gap.
_MAX_FACE_SPREAD = 0.05
# Eigenvectors after the first are also attainable, and shorten the projection on the hull.
_EXTREME_POINT_COUNT = 4


@dataclass(eq=False, repr=False)
class StateEvaluation(Evaluation):
    """Adds the state's log eigenvalues, ascending, and its eigenvectors as columns."""

    log_probabilities: FloatArray
    eigenvectors: Matrix


class MatrixExponentialLogPartition(SupportsLinearMinimization, SupportsFacialReduction):
    """ln Tr exp(diag(log_prior) − Σ λ·(A − center)).

    Parameters
    ----------
    observables : list of Hermitian matrices
        Dense or SciPy sparse, in the eigenbasis of the prior, less `scaling.center`.
        `from_observables` centers them.
    log_prior : ndarray
        The log eigenvalues of ρ₀.
    scaling : FeatureScaling, optional
    basis : ndarray, optional
        On a face, the orthonormal columns that embed its states in the original space.
    """

    def __init__(
        self,
        observables: list[Any],
        log_prior: FloatArray,
        scaling: FeatureScaling | None = None,
        basis: Matrix | None = None,
        *,
        center: FloatArray | None = None,
    ) -> None:
        from scipy import sparse

        self._observables, self.log_prior, self.basis = observables, log_prior, basis
        dimension = len(log_prior)
        rows = [matrix.reshape((1, dimension**2)) for matrix in observables]
        # One row of entries for each observable makes all sums and traces a single product.
        if observables and all(map(sparse.issparse, observables)):
            self._entries = sparse.vstack(rows, format="csr")
        else:
            dense_rows = [row.toarray() if sparse.issparse(row) else row for row in rows]
            self._entries = np.concatenate([np.zeros((0, dimension**2)), *dense_rows])
        if scaling is None:
            center = np.zeros(len(observables)) if center is None else center
            std = np.sqrt(self._uniform_covariance.diagonal().clip(0.0))
            scaling = FeatureScaling.from_moments(center, std, dimension, center=center)
        self.scaling = scaling
        self.lower_bound = float(log_prior.min())
        is_small = dimension <= _MAX_EXACT_NEWTON_DIMENSION
        self.cost_model = CostModel(is_small=is_small, has_costly_hessian=not is_small)

    @classmethod
    def from_observables(
        cls, observables: list[Any], log_prior: FloatArray
    ) -> "MatrixExponentialLogPartition":
        """Return the objective with each observable made traceless."""
        from scipy import sparse

        dimension = len(log_prior)
        center = np.array([matrix.diagonal().sum().real / dimension for matrix in observables])
        centered = []
        for matrix, mean in zip(observables, center, strict=True):
            if mean:
                create_identity = sparse.eye_array if sparse.issparse(matrix) else np.eye
                matrix = matrix - mean * create_identity(dimension)
            centered.append(matrix)
        return cls(centered, log_prior, center=center)

    @cached_property
    def _uniform_covariance(self) -> FloatArray:
        """The covariance in the completely mixed state."""
        dimension = len(self.log_prior)
        products = self._entries @ self._entries.conj().T
        if not isinstance(products, np.ndarray):
            products = products.toarray()
        means = self._compute_traces(np.eye(dimension)) / dimension
        return products.real / dimension - np.outer(means, means)

    def _combine_observables(self, multipliers: FloatArray) -> Matrix:
        return (multipliers @ self._entries).reshape((len(self.log_prior),) * 2)

    def _compute_traces(self, state: Matrix) -> FloatArray:
        return (self._entries @ state.T.ravel()).real

    def evaluate(self, multipliers: FloatArray) -> StateEvaluation:
        if not multipliers.any() and np.ptp(self.log_prior) == 0:
            return self._evaluate_uniform_state()
        exponent = np.diag(self.log_prior) - self._combine_observables(multipliers)
        logs, vectors = np.linalg.eigh(exponent)
        # Subtracting the largest first keeps Tr ρ exact when the multipliers are huge.
        maximum = logs[-1]
        logs -= maximum
        log_total = np.log(np.exp(logs).sum())
        logs -= log_total
        value = float(maximum + log_total)
        means = self._compute_traces(create_mixture(np.exp(logs), vectors))
        return StateEvaluation(
            value, -means, lambda: self._compute_hessian(logs, vectors, means), logs, vectors
        )

    def _evaluate_uniform_state(self) -> StateEvaluation:
        dimension = len(self.log_prior)
        identity, logs = np.eye(dimension), np.full(dimension, -np.log(dimension))
        value, means = self.log_prior[0] - logs[0], self._compute_traces(identity) / dimension
        return StateEvaluation(value, -means, lambda: self._uniform_covariance, logs, identity)

    def _compute_hessian(self, logs: FloatArray, vectors: Matrix, means: FloatArray) -> FloatArray:
        """Return the Kubo–Mori covariance, Σ A_ij·B_ji·(p_i − p_j)/(ln p_i − ln p_j) − ⟨A⟩⟨B⟩."""
        from scipy.special import exprel

        dimension = len(logs)
        first = min(int(np.searchsorted(logs, _MIN_LOG_PROBABILITY)), dimension - 1)
        if not 0 < len(means) * dimension * (dimension - first) <= _MAX_HESSIAN_ELEMENTS:
            return self._uniform_covariance
        larger_logs = np.maximum(logs[:, None], logs[first:])
        kernel = np.exp(larger_logs) * exprel(-np.abs(logs[:, None] - logs[first:]))
        # Each matrix is Hermitian, so the entries above the diagonal count twice.
        rows, columns = np.triu_indices(dimension, -first, dimension - first)
        is_diagonal = rows == columns + first
        factors = np.sqrt(kernel[rows, columns] * np.where(is_diagonal, 1, 2))
        flat_indices, adjoint = rows * kernel.shape[1] + columns, vectors.conj().T
        occupied = np.ascontiguousarray(vectors[:, first:])
        entries = np.array(
            [(adjoint @ (a @ occupied)).take(flat_indices) * factors for a in self._observables]
        )
        entries[:, is_diagonal] -= np.outer(means, factors[is_diagonal])
        real_entries = entries.view(float)
        return real_entries @ real_entries.T

    def find_extreme_points(self, direction: FloatArray) -> FloatArray:
        vectors = np.linalg.eigh(self._combine_observables(direction))[1][:, :_EXTREME_POINT_COUNT]
        return np.array([self._compute_traces(np.outer(v, v.conj())) for v in vectors.T])

    def restrict_to_face(
        self, multipliers: FloatArray, direction: FloatArray
    ) -> "MatrixExponentialLogPartition | None":
        state = self.evaluate(multipliers)
        is_occupied = state.log_probabilities >= np.log(_MAX_VANISHING_PROBABILITY)
        if is_occupied.all():
            return None
        # Improbable states are not enough: `direction` must be constant on those that remain.
        vectors = state.eigenvectors
        exposing = vectors.conj().T @ self._combine_observables(direction) @ vectors
        levels = np.linalg.eigvalsh(exposing[np.ix_(is_occupied, is_occupied)])
        gap = exposing.diagonal().real[~is_occupied].min() - levels[0]
        if not np.ptp(levels) < _MAX_FACE_SPREAD * gap:
            return None
        basis = vectors[:, is_occupied]
        log_prior, rotation = np.linalg.eigh((basis.conj().T * self.log_prior) @ basis)
        basis = basis @ rotation
        observables = [basis.conj().T @ (matrix @ basis) for matrix in self._observables]
        embedding = basis if self.basis is None else self.basis @ basis
        return MatrixExponentialLogPartition(observables, log_prior, self.scaling, embedding)


def create_mixture(probabilities: FloatArray, vectors: Matrix) -> Matrix:
    """Return Σ p |v⟩⟨v| over the columns of `vectors`."""
    return (vectors * probabilities) @ vectors.conj().T
