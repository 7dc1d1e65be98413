"""Collinearity and minimum norm by conjugate gradients, for too many features to factorize."""

import numpy as np

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.objectives.log_sum_exp import evaluate_block
from leastbias.core.optimize.hessian import MAX_CG_ITERATIONS
from leastbias.core.protocols import HessianOperator
from leastbias.types import BoolArray, FloatArray

# Null vectors are found one at a time up to this number, and beyond it by a slower method.
_MAX_SEPARATE_NULL_VECTORS = 4
# The relative tolerance of a projection, and that of the quick test with its iteration limit.
_PROJECTION_TOLERANCE, _PROBE_TOLERANCE, _PROBE_MAX_ITERATIONS = 1e-12, 1e-8, 30
# A remainder this many times the tolerance is a null vector and not an error of the solver.
_NULL_VECTOR_MARGIN = 1e3
# The quick test applies to features whose standard deviation is this many times their round-off.
_PROBE_ROUNDOFF_MARGIN = 1e6
# A projection is used if it moves the multipliers by this fraction, and no logit by this much.
_MIN_RELATIVE_CHANGE, _MAX_LOGIT_CHANGE = 1e-8, 1e-9


class _CovarianceOperator:
    """The unweighted covariance of the features in `mask`."""

    def __init__(self, block: FeatureBlock, mask: BoolArray) -> None:
        unweighted, origin = block.remove_weights(), np.zeros(block.feature_count)
        operator = evaluate_block(unweighted, origin, matrix_free=True).compute_hessian()
        assert isinstance(operator, HessianOperator)
        self.matvec, self.is_varying = operator.matvec, mask & (operator.diagonal > 0)
        self.std = np.sqrt(np.where(self.is_varying, operator.diagonal, 1.0))
        self.total_count = unweighted.total_count

    def project_on_range(
        self, vector: FloatArray, scale: FloatArray, tolerance: float, max_iterations: int
    ) -> FloatArray:
        """Return the equivalent vector of minimum norm in units of `scale`, as CG from 0 does."""
        from scipy.sparse.linalg import LinearOperator, cg

        scale = self.is_varying * scale
        shape = len(scale), len(scale)
        operator = LinearOperator(shape, lambda v: scale * self.matvec(scale * v), dtype=float)
        right_side = scale * self.matvec(self.is_varying * vector)
        return scale * cg(operator, right_side, rtol=tolerance, maxiter=max_iterations)[0]

    def find_null_component(
        self, vector: FloatArray, tolerance: float, max_iterations: int
    ) -> FloatArray | None:
        """Return the part that changes no probability. CG is fast in standardized units."""
        component = vector - self.project_on_range(vector, 1 / self.std, tolerance, max_iterations)
        norm, total_norm = np.linalg.norm([component * self.std, vector * self.std], axis=1)
        return component if norm > _NULL_VECTOR_MARGIN * tolerance * total_norm else None


def probe_full_rank(block: FeatureBlock, mask: BoolArray, roundoff: FloatArray) -> bool:
    """Return True if a few products with a random vector rule out any collinearity."""
    covariance = _CovarianceOperator(block, mask)
    min_std = _PROBE_ROUNDOFF_MARGIN * roundoff * covariance.total_count**0.5
    if ((covariance.is_varying & (covariance.std > min_std)) != mask).any():
        return False
    probe = np.random.default_rng(0).normal(size=block.feature_count) * mask / covariance.std
    return covariance.find_null_component(probe, _PROBE_TOLERANCE, _PROBE_MAX_ITERATIONS) is None


def minimize_norm_iteratively(
    block: FeatureBlock, multipliers: FloatArray, mask: BoolArray
) -> FloatArray:
    """Return equivalent multipliers of minimum norm, changing only those in `mask`."""
    covariance, limits = (
        _CovarianceOperator(block, mask),
        (_PROJECTION_TOLERANCE, MAX_CG_ITERATIONS),
    )
    projected, null_vectors = covariance.is_varying * multipliers, []
    for _ in range(_MAX_SEPARATE_NULL_VECTORS):
        null_vector = covariance.find_null_component(projected / covariance.std**2, *limits)
        if null_vector is None:
            break
        null_vectors.append(null_vector)
        basis = np.linalg.qr(np.transpose(null_vectors))[0]
        projected = projected - basis @ (basis.T @ projected)
    else:
        projected = covariance.project_on_range(multipliers, np.ones(block.feature_count), *limits)
    projected = np.where(mask, projected, multipliers)

    change = projected - multipliers
    if np.linalg.norm(change) <= _MIN_RELATIVE_CHANGE * np.linalg.norm(multipliers):
        return multipliers
    is_equivalent = block.subtract_minima(block.matvec(change)).max() < _MAX_LOGIT_CHANGE
    return projected if is_equivalent else multipliers
