"""Peers for one-dimensional inverse problems."""

import contextlib
import io
from functools import partialmethod
from unittest.mock import patch

import numpy as np
from scipy.optimize import Bounds, minimize

# At small α ana_cont's Newton's method can fail, and would take 20,000 steps to give up on that α.
MAX_NEWTON_ITERATIONS = 1000


def solve_chi2kink(points, values, kernel, beta, grid, noise):
    """Return ana_cont's estimate. The arguments are those of `lb.spectrum`."""
    from ana_cont.continuation import AnalyticContinuationProblem
    from ana_cont.solvers import NewtonOptimizer

    is_time_kernel = kernel == "fermion-time"
    # In imaginary time it works in βω, and takes the model in those units.
    default_model = np.ones(len(grid)) / np.ptp(grid) / (beta if is_time_kernel else 1)
    initialize = partialmethod(NewtonOptimizer.__init__, max_iter=MAX_NEWTON_ITERATIONS)
    with (
        patch.object(NewtonOptimizer, "__init__", initialize),
        patch.object(np, "trapz", np.trapezoid, create=True),  # NumPy 2.4 removed the old name
        contextlib.redirect_stdout(io.StringIO()),
    ):
        problem = AnalyticContinuationProblem(
            im_axis=points,
            re_axis=grid,
            im_data=values,
            kernel_mode="time_fermionic" if is_time_kernel else "freq_fermionic",
            beta=beta,
        )
        return problem.solve(
            method="maxent_svd",
            alpha_determination="chi2kink",
            model=default_model,
            stdev=noise * np.ones(len(points)),
            alpha_start=1e12,
            alpha_end=1e-1,
            verbose=False,
        )[0].A_opt


def evaluate_primal(response, data, noise, alpha, estimate):
    """Return χ²/2 − αS and its gradient, for a default model of 1."""
    residuals, log_estimate = (response @ estimate - data) / noise, np.log(estimate)
    value = residuals @ residuals / 2 + alpha * (estimate @ log_estimate - estimate.sum())
    return value, response.T @ residuals / noise + alpha * log_estimate


def reconstruct_lbfgsb(objective, cell_count, gradient_tolerance):
    options = {"ftol": 0, "gtol": gradient_tolerance}
    start = np.ones(cell_count)
    return minimize(objective, start, jac=True, bounds=Bounds(1e-30), options=options).x
