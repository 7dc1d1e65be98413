"""Hundreds and thousands of sparse features, against the pseudo-inverse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

import leastbias as lb


def create_sparse_features(feature_count, rng):
    return sparse.random_array(
        (12 * feature_count, feature_count), density=5 / feature_count, rng=rng, format="csr"
    )


@pytest.mark.parametrize("feature_count", [60, 400, 2100])
@pytest.mark.parametrize("redundant_count", [0, 1, 7])
def test_multipliers_have_minimum_norm(feature_count, redundant_count):
    rng = np.random.default_rng(feature_count + redundant_count)
    independent, multipliers = (
        create_sparse_features(feature_count, rng),
        rng.normal(0, 0.5, feature_count),
    )
    sums = 3 * sparse.random_array(
        (feature_count, redundant_count), density=4 / feature_count, rng=rng
    )
    mixing = sparse.hstack([sparse.eye_array(feature_count), sums], format="csr")
    features, p = independent @ mixing, softmax(independent @ -multipliers)
    solution = lb.solve(features, p @ features)
    assert_allclose(solution.probabilities, p, rtol=1e-6)
    # mixing·λ = multipliers, whose minimum-norm solution is mixingᵀ (mixing mixingᵀ)⁻¹ multipliers.
    expected = mixing.T @ sparse.linalg.spsolve((mixing @ mixing.T).tocsc(), multipliers)
    assert_allclose(solution.multipliers, expected, atol=1e-6)
    assert bool(solution.repeated) == bool(redundant_count)


@pytest.mark.parametrize("excess", [1e-3, 0.5])
def test_a_conflict_is_found_among_thousands_of_facts(excess):
    rng = np.random.default_rng(1)
    features = create_sparse_features(2100, rng)
    part = features[:, [40]].multiply(rng.random((features.shape[0], 1)) < 0.5)
    features = sparse.hstack([features, part + features[:, [900]]], format="csr")
    targets = features.mean(axis=0)
    targets[-1] = (targets[40] + targets[900]) * (1 + excess)
    with pytest.raises(lb.Infeasible) as error:
        lb.solve(features, targets)
    assert list(error.value.conflict) == [40, 900, 2100]
