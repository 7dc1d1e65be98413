"""Feature matrices with feasible targets."""

import numpy as np
from scipy.special import softmax

from peers.finite import compute_stds

# Every solver aims at 1e-8. Round-off can stop L-BFGS-B a little above, which must not exclude it.
MAX_RESIDUAL = 1e-6


def create_dense_problem(outcome_count, fact_count, *, is_mixed=True):
    """Return correlated features, and their means under a tilt that halves the effective size.

    Mixed features are a third each skewed, binary and normal. Otherwise all are normal.
    """
    rng = np.random.default_rng(0)
    features = rng.normal(size=(outcome_count, fact_count))
    features += rng.normal(size=(outcome_count, 3)) @ rng.normal(size=(3, fact_count))
    features /= features.std(axis=0)
    third = fact_count // 3 if is_mixed else 0
    skewed, binary = slice(third), slice(third, 2 * third)
    features[:, skewed] = np.exp(0.75 * features[:, skewed])
    features[:, binary] = features[:, binary] > rng.uniform(0, 1.8, fact_count)[binary]
    multipliers = rng.normal(size=fact_count)
    multipliers[skewed] = np.abs(multipliers[skewed])
    energies = features @ (multipliers / features.std(axis=0))
    return features, softmax(-0.8 * energies / energies.std()) @ features


def compute_residual(features, lower, upper, weights):
    """Return the largest distance of a weighted mean from its bounds, in standard deviations."""
    weights = np.asarray(weights)
    means = weights @ features / weights.sum()
    return np.max(np.abs(means - means.clip(lower, upper)) / compute_stds(features))
