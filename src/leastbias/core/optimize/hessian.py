"""Linear systems with a dense or matrix-free Hessian, and its quasi-Newton update."""

import numpy as np

from leastbias.core.linear_algebra import get_diagonal
from leastbias.core.protocols import Hessian, HessianOperator
from leastbias.core.settings import TINY
from leastbias.types import BoolArray, FloatArray

# Added to the diagonal in proportion, to outweigh the round-off in a singular Hessian.
_RIDGE = 1e-14
# Far from the optimum an inexact step does as well as an exact one; near it, it needs 3 digits.
_MIN_CG_TOLERANCE, _MAX_CG_TOLERANCE = 1e-3, 0.1
MAX_CG_ITERATIONS = 1000


class NewtonSystem:
    """hessian + diag(diagonal_shift), scaled to a unit diagonal so that units drop out."""

    def __init__(self, hessian: Hessian, diagonal_shift: FloatArray) -> None:
        diagonal = get_diagonal(hessian)
        self._hessian, self._shift = hessian, diagonal_shift + _RIDGE * diagonal
        self._root_diagonal = np.sqrt(diagonal + self._shift + TINY)

    def matvec(self, vector: FloatArray) -> FloatArray:
        if isinstance(self._hessian, HessianOperator):
            return self._hessian.matvec(vector) + self._shift * vector
        return self._hessian.dot(vector) + self._shift * vector

    def solve(self, right_side: FloatArray, is_free: BoolArray | bool = True) -> FloatArray:
        """Return the solution in which the unknowns that are not free are zero."""
        scale = is_free / self._root_diagonal
        right_side = scale * right_side
        if isinstance(self._hessian, HessianOperator):
            return scale * self._solve_iteratively(right_side, scale)
        if len(right_side) == 1:
            return scale * right_side
        matrix = self._hessian * scale[:, None].dot(scale[None])
        matrix.flat[:: len(right_side) + 1] = 1.0
        return scale * np.linalg.solve(matrix, right_side)

    def _solve_iteratively(self, right_side: FloatArray, scale: FloatArray) -> FloatArray:
        from scipy.sparse.linalg import LinearOperator, cg

        shape = len(right_side), len(right_side)
        operator = LinearOperator(shape, lambda v: scale * self.matvec(scale * v), dtype=float)
        forcing = np.sqrt(np.linalg.norm(right_side))
        tolerance = np.clip(forcing, _MIN_CG_TOLERANCE, _MAX_CG_TOLERANCE)
        return cg(operator, right_side, rtol=tolerance, maxiter=MAX_CG_ITERATIONS)[0]


def update_bfgs(hessian: FloatArray, step: FloatArray, gradient_change: FloatArray) -> FloatArray:
    """Return the BFGS update, or `hessian` itself if the step shows no positive curvature."""
    predicted_change = hessian @ step
    curvature, predicted_curvature = gradient_change @ step, predicted_change @ step
    if min(curvature, predicted_curvature) <= 0:
        return hessian
    return (
        hessian
        + np.outer(gradient_change, gradient_change / curvature)
        - np.outer(predicted_change, predicted_change / predicted_curvature)
    )
