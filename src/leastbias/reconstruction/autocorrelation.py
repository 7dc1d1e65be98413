"""First-order autoregressive noise: its estimate from the residuals, and its whitening filter."""

from typing import TYPE_CHECKING

import numpy as np

from leastbias.types import FloatArray, IndexArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The residuals' own lag-1 correlation must exceed this many standard errors, each 1/√N.
_SIGNIFICANT_Z_SCORE = 3.0
_MIN_CORRELATION = 0.2  # a weaker one adds less than half to the variance of smooth directions
# Nearer to 1, the filter would discard the overall level of the data.
_MAX_CORRELATION = 0.99
_CORRELATION_TOLERANCE = 3e-3  # well below the estimate's standard error


def is_autocorrelated(residuals: FloatArray, sequences: IndexArray) -> bool:
    """Return whether neighbors within each row of `sequences` have correlated residuals."""
    covariance = np.sum(residuals[sequences[:, 1:]] * residuals[sequences[:, :-1]])
    threshold = max(_SIGNIFICANT_Z_SCORE / np.sqrt(sequences.size), _MIN_CORRELATION)
    return bool(covariance > threshold * (residuals @ residuals))


def create_whitening_filter(correlation: float, sequences: IndexArray) -> "csr_array":
    """Return the matrix of  xᵢ ↦ (xᵢ − ρ xᵢ₋₁) / √(1 − ρ²)  along each row of `sequences`."""
    from scipy.sparse import csr_array

    first, current, previous = sequences[:, 0], sequences[:, 1:].ravel(), sequences[:, :-1].ravel()
    gains = np.full(len(current), 1 / np.sqrt(1 - correlation**2))
    entries = np.concatenate([np.ones(len(first)), gains, -correlation * gains])
    rows = np.concatenate([first, current, current])
    columns = np.concatenate([first, current, previous])
    return csr_array((entries, (rows, columns)))


def estimate_correlation(
    residuals: FloatArray, fitted_directions: FloatArray, sequences: IndexArray
) -> float:
    """Return the lag-1 correlation ρ by restricted maximum likelihood.

    A fit removes the noise along the columns of `fitted_directions`, which are smooth, so the
    residuals' own correlation is too small. The restricted likelihood allows for that.
    """
    from scipy.optimize import minimize_scalar

    columns = np.column_stack([fitted_directions, residuals])
    residual_dof = len(residuals) - fitted_directions.shape[1]

    def compute_deviance(correlation: float) -> float:
        r_factor = np.linalg.qr(create_whitening_filter(correlation, sequences) @ columns, mode="r")
        *log_pivots, log_rss = 2 * np.log(np.abs(np.diagonal(r_factor)))
        log_determinant = sequences[:, 1:].size * np.log1p(-(correlation**2))
        return residual_dof * log_rss + sum(log_pivots) + log_determinant

    options = {"xatol": _CORRELATION_TOLERANCE}
    return float(minimize_scalar(compute_deviance, bounds=(0, _MAX_CORRELATION), options=options).x)
