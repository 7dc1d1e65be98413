"""Tests of definiteness, and orthonormal bases."""

import numpy as np

from leastbias.core.protocols import Hessian, HessianOperator
from leastbias.types import FloatArray

# A covariance matrix, being a square, cannot show a smaller relative standard deviation.
COVARIANCE_RESOLUTION = 1e-6
# A standard deviation this many times the round-off is not an artifact of it.
ROUNDOFF_MARGIN = 30
# A covariance is well conditioned if no combination comes within this factor of its resolution.
_CONDITIONING_MARGIN = 10
# Elimination takes the sparsest pivot that is within this factor of the largest.
_PIVOT_THRESHOLD = 10
# A difference this small relative to its terms is cancellation, and is set to zero.
_CANCELLATION_TOLERANCE = 1e-12


def get_diagonal(hessian: Hessian) -> FloatArray:
    return np.abs(hessian.diagonal if isinstance(hessian, HessianOperator) else hessian.diagonal())


def exceeds_diagonal(matrix: FloatArray, diagonal: FloatArray) -> bool:
    """Return whether  matrix − diag(diagonal)  is positive definite."""
    shifted = matrix.copy()
    shifted.flat[:: len(shifted) + 1] = matrix.diagonal() - diagonal
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True


def is_well_conditioned(covariance: FloatArray, min_std: float = 0.0) -> bool:
    """Return whether every unit combination of the standardized features exceeds `min_std`."""
    min_variance = max(min_std, _CONDITIONING_MARGIN * COVARIANCE_RESOLUTION) ** 2
    return exceeds_diagonal(covariance, min_variance * covariance.diagonal())


def compute_r_factor(rows: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def orthonormalize(basis: FloatArray) -> FloatArray:
    """Return orthonormal columns with the same span, each row accurate however small it is.

    Gauss–Jordan elimination first gives every column its own large entry, so that none is nearly
    parallel to another.
    """
    if not basis.size:
        return basis
    basis, is_pivot_row = basis.copy(), np.zeros(len(basis), bool)
    for index, column in enumerate(basis.T):
        magnitudes = np.abs(column) * ~is_pivot_row
        candidates = np.flatnonzero(magnitudes >= magnitudes.max() / _PIVOT_THRESHOLD)
        pivot = candidates[np.count_nonzero(basis[candidates], axis=1).argmin()]
        is_pivot_row[pivot] = True
        column /= column[pivot]
        others = basis[pivot].nonzero()[0]
        others = others[others != index]
        update = np.outer(column, basis[pivot, others])
        remainder = basis[:, others] - update
        is_significant = np.abs(remainder) > _CANCELLATION_TOLERANCE * np.abs(update)
        basis[:, others] = np.where(is_significant, remainder, 0.0)
    return basis @ np.linalg.inv(compute_r_factor(basis))
