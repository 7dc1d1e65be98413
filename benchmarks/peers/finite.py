"""Peers on a finite support. Each returns the probabilities; `features` is (outcomes, facts)."""

from unittest.mock import patch

import numpy as np
from scipy import optimize, sparse, special

GRADIENT_TOLERANCE = 1e-8  # in standard deviations of a feature
LBFGSB_OPTIONS = {"gtol": GRADIENT_TOLERANCE, "ftol": 0, "maxcor": 30}


def whiten_features(features, targets):
    centered = features - targets
    mean = features.mean(axis=0) - targets
    covariance = centered.T @ centered / len(features) - np.outer(mean, mean)
    return centered @ np.linalg.inv(np.linalg.cholesky(covariance)).T


def minimize_dual(features, targets, scales, *, prior=None, bounds=None):
    """Run L-BFGS-B on the dual, in multipliers that are scaled by `scales`."""
    weights = None

    def evaluate_dual(scaled_multipliers):
        nonlocal weights
        multipliers = scaled_multipliers / scales
        weights = features @ -multipliers
        max_logit = weights.max()
        weights -= max_logit
        np.exp(weights, out=weights)
        if prior is not None:
            weights *= prior
        total = weights.sum()
        value = max_logit + np.log(total) + multipliers @ targets
        return value, (targets - weights @ features / total) / scales

    start = np.zeros(len(targets))
    optimize.minimize(
        evaluate_dual, start, jac=True, method="L-BFGS-B", bounds=bounds, options=LBFGSB_OPTIONS
    )
    return weights / weights.sum()


def solve_whitened_lbfgsb(features, targets):
    return minimize_dual(whiten_features(features, targets), np.zeros(len(targets)), 1.0)


def compute_stds(features):
    if sparse.issparse(features):
        return np.sqrt(features.power(2).mean(axis=0) - features.mean(axis=0) ** 2)
    return features.std(axis=0)


def solve_scaled_lbfgsb(features, targets, **options):
    """Scale the columns only. Whitening would fill in a sparse matrix, and mix the bounds."""
    return minimize_dual(features, targets, compute_stds(features), **options)


def solve_scipy_maxentropy(features, targets):
    """Use BFGS, since `Model.fit` rejects L-BFGS-B."""
    from scipy_maxentropy.maxentropy import Model

    model = Model()
    model.F = whiten_features(features, targets).T
    model.params, model.tol = np.zeros(len(targets)), GRADIENT_TOLERANCE
    model.fit(np.zeros(len(targets)), algorithm="BFGS")
    return model.pmf()


def solve_slsqp(outcome_count, constraints):
    """Maximize the entropy over the probabilities themselves, from one start."""
    return optimize.minimize(
        lambda p: (p @ np.log(p), np.log(p) + 1),
        np.full(outcome_count, 1 / outcome_count),
        jac=True,
        bounds=[(1e-12, 1)] * outcome_count,
        constraints=[optimize.LinearConstraint(np.ones(outcome_count), 1, 1), *constraints],
        method="SLSQP",
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x


def solve_entropy_pooling(equalities, inequalities, method, options):
    """Each constraint is a pair of a feature and its mean, or the upper bound of its mean."""
    from entropy_pooling import ep

    def stack_constraints(constraints):
        features, targets = zip(*constraints, strict=True)
        return np.array(features), np.array(targets)[:, None]

    def minimize_with_options(*arguments, **keywords):
        return optimize.minimize(
            *arguments, **keywords | {"options": keywords["options"] | options}
        )

    ones = np.ones(len(equalities[0][0]))
    arrays = stack_constraints([(ones, 1), *equalities])
    if inequalities:
        arrays += stack_constraints(inequalities)
    # The package has no setting for accuracy, so `options` is added to its call of SciPy.
    with patch("entropy_pooling.entropy_pooling.minimize", minimize_with_options):
        return ep(ones[:, None] / len(ones), *arrays, method=method).ravel()


def run_rimpy(frame, margins):
    import rimpy

    return rimpy.rake(frame, margins, convergence_threshold=1e-8)["weight"].to_numpy()


def compute_thermal_state(operators, multipliers):
    """Return ρ and ln Z. Each row of `operators` is a flattened real symmetric matrix."""
    dimension = round(operators.shape[1] ** 0.5)
    levels, states = np.linalg.eigh(-(multipliers @ operators).reshape(dimension, dimension))
    return (states * special.softmax(levels)) @ states.T, special.logsumexp(levels)


def solve_density_matrix_lbfgsb(operators, targets):
    state = None

    def evaluate_dual(multipliers):
        nonlocal state
        state, log_partition = compute_thermal_state(operators, multipliers)
        return log_partition + multipliers @ targets, targets - operators @ state.ravel()

    start = np.zeros(len(targets))
    optimize.minimize(evaluate_dual, start, jac=True, method="L-BFGS-B", options=LBFGSB_OPTIONS)
    return state
