"""The response of an interferometer to a grid of pixels, by the non-uniform FFT."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastbias.core import OperatorFeatures
from leastbias.errors import require_extra
from leastbias.types import FloatArray

ComplexArray = NDArray[np.complex128]

# Up to this many basis functions an axis, forming the Hessian beats conjugate gradients.
MAX_DENSE_BASIS_SIZE = 42
# A singular vector is dropped if the total flux along it would give this fraction of the noise.
_MIN_SIGNAL_TO_NOISE = 0.01
# Eigenvalues below these fractions of the largest are dominated by the transform's error.
_MIN_GRAM_EIGENVALUE = 1e-12
_MIN_SLEPIAN_EIGENVALUE = 1e-9
_FORWARD_TOLERANCE = 1e-10
_ADJOINT_TOLERANCE = 1e-13  # the Gram matrix is built from the adjoint, and squares the condition
# The Hutchinson estimate is good to a few per cent, so its linear solve need be no better.
_TRACE_TOLERANCE = 1e-3


class FourierProblem:
    """The linear model  values = Σ f exp(2πi (u·east + v·north)) + noise.

    `u` and `v` are in cycles per pixel.

    Attributes
    ----------
    response, data
        The model in real numbers of unit variance. For a field only a few fringes wide they are
        reduced to the singular space of the response (Bryan 1990).
    orthogonal_chi_squared : float
        The part of χ² outside that space, which no image changes.
    compute_gram : callable or None
        Maps f to the matrix K diag(f) Kᵀ, if the problem is reduced.
    flux_estimate : float
        The largest amplitude less its noise, which approximates the total flux.
    """

    def __init__(
        self, u: FloatArray, v: FloatArray, values: ComplexArray, noise: FloatArray, size: int
    ) -> None:
        self.size = size
        self.noise = noise
        self._finufft = require_extra("finufft", "sky")
        self._frequencies = 2 * np.pi * v, 2 * np.pi * u
        self._plan = self._finufft.Plan(
            2, (size, size), eps=_FORWARD_TOLERANCE, isign=-1, nthreads=1
        )
        self._plan.setpts(*self._frequencies)
        # The transform's origin is pixel size // 2, and the phase centre is the image's centre.
        self._phase_shift = np.exp(2j * np.pi * (u + v) * ((size - 1) / 2 - size // 2))
        amplitudes = np.abs(values)
        self.flux_estimate = float(np.max(np.maximum(amplitudes - 2 * noise, amplitudes / 10)))

        whitened = (values / noise).view(float)
        basis = _compute_slepian_basis(size, float(np.abs([u, v]).max()))
        self.compute_gram: Callable[[FloatArray], FloatArray] | None = None
        self.response = OperatorFeatures((len(whitened), size**2), self._matvec, self._rmatvec)
        self.data = whitened
        if len(basis) <= MAX_DENSE_BASIS_SIZE:
            self._reduce_to_singular_space(basis)
        self.orthogonal_chi_squared = max(float(whitened @ whitened - self.data @ self.data), 0.0)

    def predict_visibilities(self, image: FloatArray) -> ComplexArray:
        return self._plan.execute(image.reshape(self.size, -1).astype(complex)) * self._phase_shift

    def compute_effective_dof(self, image: FloatArray, alpha: float) -> float:
        """Return the trace of A / (α + A), where A = K diag(f) Kᵀ."""
        from scipy.sparse.linalg import LinearOperator, cg

        if self.compute_gram is not None:
            eigenvalues = np.maximum(np.linalg.eigvalsh(self.compute_gram(image)), 0)
            return float(np.sum(eigenvalues / (alpha + eigenvalues)))

        def multiply_gram(vector: FloatArray) -> FloatArray:
            return self._matvec(image * self._rmatvec(vector))

        # One random probe estimates a trace of hundreds to a few per cent (Hutchinson 1989).
        probe = np.random.default_rng(0).choice([-1.0, 1.0], len(self.data))
        shifted_gram = LinearOperator(
            (len(probe), len(probe)), lambda x: multiply_gram(x) + alpha * x, dtype=float
        )
        solution, _ = cg(shifted_gram, probe, rtol=_TRACE_TOLERANCE)
        product = multiply_gram(solution)
        return float(product @ (product + alpha * solution))

    def _matvec(self, image: FloatArray) -> FloatArray:
        return (self.predict_visibilities(image) / self.noise).view(float)

    def _rmatvec(self, data: FloatArray) -> FloatArray:
        values = data.view(np.complex128) * self._phase_shift.conj() / self.noise
        return self._compute_dirty_image(values, self.size).ravel()

    def _compute_dirty_image(self, values: ArrayLike, size: int) -> FloatArray:
        return self._finufft.nufft2d1(
            *self._frequencies, values, (size, size), eps=_ADJOINT_TOLERANCE, isign=1, nthreads=1
        ).real

    def _reduce_to_singular_space(self, basis: FloatArray) -> None:
        """Replace `response` and `data` by their projections on the leading singular vectors.

        The baselines measure only outer products of `basis` rows, so sums over pixels separate.
        """
        basis_size, size = basis.shape

        def contract_pairs(pairs: FloatArray, grid: FloatArray) -> FloatArray:
            sums = (pairs @ grid @ pairs.T).reshape((basis_size,) * 4)
            return sums.transpose(0, 2, 1, 3).reshape(basis_size**2, -1)

        dirty_beam = self._compute_dirty_image(self.noise**-2 + 0j, 2 * size - 1)
        correlations = np.array([np.correlate(a, b, "full") for a in basis for b in basis])
        eigenvalues, eigenvectors = np.linalg.eigh(contract_pairs(correlations, dirty_beam))
        is_retained = eigenvalues > max(
            (_MIN_SIGNAL_TO_NOISE / self.flux_estimate) ** 2, _MIN_GRAM_EIGENVALUE * eigenvalues[-1]
        )
        is_retained[-1] = True
        rows = (eigenvectors[:, is_retained] * np.sqrt(eigenvalues[is_retained])).T
        products = (basis[:, None] * basis).reshape(-1, size)

        def matvec(image: FloatArray) -> FloatArray:
            return rows @ (basis @ image.reshape(size, -1) @ basis.T).ravel()

        def rmatvec(data: FloatArray) -> FloatArray:
            return (basis.T @ (data @ rows).reshape(basis_size, -1) @ basis).ravel()

        def compute_gram(image: FloatArray) -> FloatArray:
            return rows @ contract_pairs(products, image.reshape(size, -1)) @ rows.T

        self.response = OperatorFeatures((len(rows), size**2), matvec, rmatvec)
        self.data = matvec(self._rmatvec(self.data)) / eigenvalues[is_retained]
        self.compute_gram = compute_gram


def _compute_slepian_basis(size: int, max_frequency: float) -> FloatArray:
    """Return orthonormal rows that span every sinusoid up to `max_frequency` (Slepian 1978)."""
    lags = np.arange(size)[:, None] - np.arange(size)
    eigenvalues, eigenvectors = np.linalg.eigh(np.sinc(2 * max_frequency * lags))
    is_retained = eigenvalues > _MIN_SLEPIAN_EIGENVALUE * eigenvalues[-1]
    return np.ascontiguousarray(eigenvectors[:, is_retained].T)
