"""Stated errors or a covariance, validated and turned into a whitening transform."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leastbias.core import EPSILON
from leastbias.errors import InputError
from leastbias.reconstruction.arguments import as_finite_array, stack_parts
from leastbias.reconstruction.kernels import NumericArray
from leastbias.types import FloatArray
from leastbias.validation import check_elements

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SYMMETRY_TOLERANCE = 1e-5  # of a correlation; files round to about six digits
# Round-off in an eigenvalue or a squared pivot of a correlation matrix, for each of its rows.
_ROUNDOFF_PER_ROW = 100 * EPSILON
# A sum rule's variance relative to the least other one: exact in practice, yet well conditioned.
_SUM_RULE_VARIANCE = 1e-4
_PROJECTOR_TOLERANCE = 1e-6  # smaller entries of the projector on the null space are round-off


@dataclass(frozen=True, eq=False)
class Whitening:
    """x ↦ P A L⁻¹ (x / σ), which gives the noise unit covariance.

    Attributes
    ----------
    specified_noise : float, ndarray or None
        The user's argument; None if the scale of the noise is to be estimated.
    sigma : ndarray
        σ, the standard deviation of each real datum.
    cholesky_factor : ndarray, optional
        L, where L Lᵀ is the stated correlation matrix.
    sum_rule_count : int
        The number of null directions of the stated covariance.
    correlation_filter : sparse array, optional
        A, which removes an estimated autocorrelation.
    nuisance : ndarray, optional
        A vector of which the data contain an unknown multiple. P projects it out.
    """

    specified_noise: NumericArray | complex | None
    sigma: FloatArray
    cholesky_factor: FloatArray | None = None
    sum_rule_count: int = 0
    correlation_filter: "csr_array | None" = None
    nuisance: FloatArray | None = None

    def apply(self, values: FloatArray) -> FloatArray:
        """Whiten a vector, or each column of a matrix."""
        return self._project_out_nuisance(self._decorrelate(values))

    def apply_transpose(self, vector: FloatArray) -> FloatArray:
        vector = self._project_out_nuisance(vector)
        if self.correlation_filter is not None:
            vector = self.correlation_filter.T @ vector
        return self._solve_cholesky_factor(vector, "T") / self.sigma

    def fit_nuisance(self, vector: FloatArray) -> float:
        """Return the least-squares multiple of `nuisance` in `vector`."""
        if (direction := self.whitened_nuisance) is None:
            return 0.0
        return float(direction @ self._decorrelate(vector) / (direction @ direction))

    @cached_property
    def whitened_nuisance(self) -> FloatArray | None:
        return None if self.nuisance is None else self._decorrelate(self.nuisance)

    def _decorrelate(self, values: FloatArray) -> FloatArray:
        values = self._solve_cholesky_factor((values.T / self.sigma).T, "N")
        return values if self.correlation_filter is None else self.correlation_filter @ values

    def _solve_cholesky_factor(self, values: FloatArray, trans: str) -> FloatArray:
        if self.cholesky_factor is None:
            return values
        from scipy.linalg import solve_triangular

        return solve_triangular(self.cholesky_factor, values, trans, lower=True, check_finite=False)

    def _project_out_nuisance(self, values: FloatArray) -> FloatArray:
        if (direction := self.whitened_nuisance) is None:
            return values
        return values - np.multiply.outer(direction, direction @ values / (direction @ direction))


def create_whitening(noise: Any, point_count: int, part_count: int) -> Whitening:
    """Accept one error, one for each point, or a covariance. Complex data have two parts."""
    data_count = point_count * part_count
    if noise is None:
        return Whitening(None, np.ones(data_count))
    if isinstance(noise, str):
        raise _create_noise_error(f'is {noise!r}. Give numbers, or "poisson" for counts.')
    array = as_finite_array("noise", noise).copy()
    is_complex = np.iscomplexobj(array)
    if is_complex and (part_count == 1 or array.ndim == 2):
        raise _create_noise_error(
            "may be complex only as the errors of complex data. Give their covariance as a real "
            "matrix, with the real parts first."
        )
    if array.shape in {(point_count, point_count), (data_count, data_count)}:
        sigma, factor, sum_rule_count = _factor_covariance(array)
        block_count = data_count // len(array)
        factor = np.kron(np.eye(block_count), factor).astype(float, copy=False)
        return Whitening(array, np.tile(sigma, block_count), factor, block_count * sum_rule_count)

    is_shape_valid = array.shape in {(), (point_count,), (data_count,)}
    if not is_shape_valid or (is_complex and array.size > point_count):
        raise _create_noise_error(
            f"has shape {array.shape}, but there are {point_count:,} data. Give one error, one for "
            f"each datum, or a covariance of {point_count:,} × {point_count:,}."
        )
    specified_noise = array if array.ndim else array.item()
    is_invalid = array.real <= 0
    if is_complex:
        is_invalid |= array.imag <= 0
    if not array.ndim and is_invalid:
        raise _create_noise_error(
            f"is {specified_noise}, but must be positive. Omit it to estimate it."
        )
    check_elements("noise", array, is_invalid, "errors must be positive")
    if is_complex:
        return Whitening(specified_noise, stack_parts(np.broadcast_to(array, point_count)))
    return Whitening(specified_noise, np.resize(array, data_count))


def _create_noise_error(reason: str) -> InputError:
    return InputError(f"`noise` {reason}", parameter="noise")


class _CovarianceFactors(NamedTuple):
    sigma: FloatArray
    cholesky_factor: NumericArray  # of the correlation matrix
    sum_rule_count: int


def _factor_covariance(covariance: FloatArray) -> _CovarianceFactors:
    variances = covariance.diagonal()
    is_invalid = np.diag((variances < 0) | (variances.max() <= 0))
    check_elements("noise", covariance, is_invalid, "a covariance must be positive definite")
    sigma = np.sqrt(np.where(variances > 0, variances, variances[variances > 0].min()))
    correlation = covariance / sigma / sigma[:, None]
    is_asymmetric = np.abs(correlation - correlation.T) > _SYMMETRY_TOLERANCE
    check_elements("noise", covariance, is_asymmetric, "a covariance must be symmetric")
    correlation = (correlation + correlation.T) / 2
    roundoff = _ROUNDOFF_PER_ROW * len(sigma)
    with suppress(np.linalg.LinAlgError):
        factor = np.linalg.cholesky(correlation)
        if factor.diagonal().min() ** 2 > roundoff:
            return _CovarianceFactors(sigma, factor, 0)
    return _CovarianceFactors(sigma, *_factor_with_sum_rules(correlation, roundoff))


def _factor_with_sum_rules(correlation: FloatArray, roundoff: float) -> tuple[NumericArray, int]:
    """Factor a singular correlation matrix, with a small variance along each null direction.

    Sum rules and symmetries give one null direction, or several that each involve a few data. Too
    few samples give several that involve all the data, and these are not constraints.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    is_null = eigenvalues <= roundoff
    null_count = int(is_null.sum())
    projector = eigenvectors[:, is_null] @ eigenvectors[:, is_null].T
    involved_count = (np.abs(projector) > _PROJECTOR_TOLERANCE).sum(axis=1).max()
    if eigenvalues[0] < -roundoff or (null_count > 1 and 2 * involved_count > len(correlation)):
        raise _create_noise_error(
            f"is not positive definite: {null_count:,} of its {len(correlation):,} eigenvalues are "
            "zero or negative, and they are not sum rules. A covariance needs more samples than "
            "data. Drop some points, or give only the errors."
        )
    variance = max(_SUM_RULE_VARIANCE * eigenvalues[~is_null].min(), 2 * roundoff)
    return np.linalg.cholesky(correlation + variance * projector), null_count
