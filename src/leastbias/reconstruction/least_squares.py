"""The least-squares fit with no entropy term, which bounds the χ² that an estimate can reach."""

from typing import NamedTuple

import numpy as np

from leastbias.errors import NotConverged
from leastbias.reconstruction.problem import LinearProblem
from leastbias.types import FloatArray

# A column this much weaker than the strongest is mostly round-off from the truncated SVD.
_MIN_RELATIVE_COLUMN_NORM = 1e-6
# The entropy keeps a cell practically empty if its prior is this much below the largest.
_MIN_RELATIVE_PRIOR = 1e-12
# The weight of the equation Σ f = total, relative to the strongest column.
_TOTAL_WEIGHT = 1e3
# Lawson and Hanson's method takes about three iterations for each active cell.
_MAX_ITERATIONS_PER_ROW = 200


class LeastSquaresFit(NamedTuple):
    weights: FloatArray
    misfit: float  # for a signed fit, including the penalty of its prior
    dof: int  # the number of fitted parameters


def solve_least_squares(problem: LinearProblem) -> LeastSquaresFit:
    """Minimize χ² for a dense problem, over the cells where the prior is positive."""
    column_norms = np.linalg.norm(problem.response, axis=0)
    is_free = column_norms > _MIN_RELATIVE_COLUMN_NORM * column_norms.max()
    is_free &= problem.prior > _MIN_RELATIVE_PRIOR * problem.prior.max()
    weights, dof, penalty = np.zeros(len(is_free)), 0, 0.0
    if is_free.any():
        matrix, data = problem.response[:, is_free], problem.data
        if problem.total is not None:
            row = np.full(matrix.shape[1], _TOTAL_WEIGHT * column_norms.max())
            matrix, data = np.vstack([matrix, row]), np.append(data, row[0] * problem.total)
        if problem.signed:
            # Signed weights could imitate any data by cancelling each other. The ridge is a
            # Gaussian prior under which no cell contributes much more than the norm of the data.
            ridge = _estimate_relative_noise(problem)
            weights[is_free], dof, penalty = _solve_ridge(matrix, data, ridge)
        else:
            weights[is_free] = _solve_nonnegative(matrix, data)
            dof = int(np.count_nonzero(weights))
    return LeastSquaresFit(weights, problem.compute_misfit(weights) + penalty, dof)


def _solve_nonnegative(matrix: FloatArray, data: FloatArray) -> FloatArray:
    from scipy.optimize import nnls

    column_norms, data_norm = np.linalg.norm(matrix, axis=0), np.linalg.norm(data) or 1.0
    max_iterations = _MAX_ITERATIONS_PER_ROW * len(data)
    try:
        weights, _ = nnls(matrix / column_norms, data / data_norm, maxiter=max_iterations)
    except RuntimeError:
        raise NotConverged(
            f"Non-negative least squares did not converge in {max_iterations:,} iterations, so the "
            "estimate cannot be verified against the data."
        ) from None
    return weights * data_norm / column_norms


def _solve_ridge(
    matrix: FloatArray, data: FloatArray, ridge: float
) -> tuple[FloatArray, int, float]:
    """Minimize  χ² + ‖ridge · column norms · f‖².  Return f, its dof and the second term."""
    column_norms = np.linalg.norm(matrix, axis=0)
    left, singular_values, right = np.linalg.svd(matrix / column_norms, full_matrices=False)
    scaled = (data @ left * singular_values / (singular_values**2 + ridge**2)) @ right
    dof = int((singular_values > ridge).sum())
    return scaled / column_norms, dof, float(ridge**2 * scaled @ scaled)


def _estimate_relative_noise(problem: LinearProblem) -> float:
    """Return the noise in the weaker half of the directions, relative to the norm of the data."""
    start = min(problem.rank, problem.data_count // 2)
    weak_data = problem.data[start:]
    variance = (weak_data @ weak_data + problem.orthogonal_rss) / (problem.data_count - start)
    return float(np.sqrt(variance)) / problem.data_norm
