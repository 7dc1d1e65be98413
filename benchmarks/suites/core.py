"""`lb.solve` on dense and sparse features, with bounds, and on infeasible and boundary targets."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

import leastbias as lb
from harness.jobs import Job, Trial
from inputs.features import MAX_RESIDUAL, compute_residual, create_dense_problem
from peers.finite import solve_scaled_lbfgsb, solve_scipy_maxentropy, solve_whitened_lbfgsb

PACKAGES = ["scipy-maxentropy"]
NONZEROS_PER_ROW = 5


def create_dense_trial(shape, variant, directory):
    features, targets = create_dense_problem(*shape, is_mixed=variant == "mixed")
    peers = {
        "L-BFGS-B": partial(solve_whitened_lbfgsb, features, targets),
        "scipy-maxentropy": partial(solve_scipy_maxentropy, features, targets),
    }
    return Trial(
        lambda: lb.solve(features, targets).probabilities,
        peers,
        partial(compute_residual, features, targets, targets),
    )


def create_bounds_trial(shape, variant, directory):
    features, upper = create_dense_problem(*shape)
    upper[::2] += 0.5 * features.std(axis=0)[::2]  # leaves some of the bounds inactive
    prior = np.random.default_rng(0).uniform(0.5, 2, len(features))
    bounds = [(0, None)] * len(upper)
    return Trial(
        lambda: lb.solve(features, upper=upper, prior=prior).probabilities,
        {"L-BFGS-B": partial(solve_scaled_lbfgsb, features, upper, prior=prior, bounds=bounds)},
        partial(compute_residual, features, -np.inf, upper),
    )


def create_sparse_trial(shape, variant, directory):
    """Column frequencies follow Zipf's law. Rows of ones have equal sums, a linear dependence."""
    row_count, column_count = shape
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(10, column_count + 10)
    rows = np.arange(row_count).repeat(NONZEROS_PER_ROW)
    columns = rng.choice(column_count, len(rows), p=frequencies / frequencies.sum())
    values = np.ones(len(rows)) if variant == "rank-deficient" else rng.random(len(rows))
    features = csr_array((values, (rows, columns)), shape=shape)
    targets = softmax(features @ rng.normal(0, 0.4, column_count)) @ features
    return Trial(
        lambda: lb.solve(features, targets).probabilities,
        {"L-BFGS-B": partial(solve_scaled_lbfgsb, features, targets)},
        partial(compute_residual, features, targets, targets),
    )


def find_conflict(features, targets):
    try:
        lb.solve(features, targets)
    except lb.Infeasible as error:
        return error.conflict
    raise AssertionError("`solve` did not raise Infeasible")


def create_degenerate_trial(shape, variant, directory):
    """Feature 7 never exceeds feature 6, so the ratio of their targets decides feasibility."""
    features, targets = create_dense_problem(*shape)
    features[:, 7] *= features[:, 6]
    targets[7] = targets[6] * {"interior": 0.5, "boundary": 1, "infeasible": 1.1}[variant]
    if variant == "infeasible":
        return Trial(partial(find_conflict, features, targets))
    return Trial(
        lambda: lb.solve(features, targets).probabilities,
        compute_error=partial(compute_residual, features, targets, targets),
    )


create_job = partial(Job, size_header="Outcomes × facts", max_error=MAX_RESIDUAL)
JOBS = [
    create_job(
        "solve-dense",
        create_dense_trial,
        sizes=[(200, 9), (30_000, 9), (100_000, 100), (1_000_000, 20)],
        variants=["mixed", "normal"],
        reports_memory=True,
    ),
    create_job("solve-bounds", create_bounds_trial, sizes=[(200, 9), (300_000, 9)]),
    create_job(
        "solve-sparse",
        create_sparse_trial,
        sizes=[(2000, 40), (40_000, 800), (400_000, 8000)],
        variants=["full rank", "rank-deficient"],
    ),
    create_job(
        "solve-degenerate",
        create_degenerate_trial,
        sizes=[(100_000, 20)],
        variants=["interior", "boundary", "infeasible"],
    ),
]
