"""A model that the core has never seen gets the driver's whole service through the protocols."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastbias as lb
from leastbias.core import (
    CostModel,
    Evaluation,
    FeatureScaling,
    Penalty,
    SolverSettings,
    maximize_entropy,
)

# For each pair of neighboring spins: magnetization, bond energy, and domain walls (collinear).
PAIR_FEATURES = np.array([[[t, s * t, (1 - s * t) / 2] for t in (1, -1)] for s in (1, -1)])


class IsingChain:
    """Spins after a first one fixed at +1, summed by transfer matrices in linear time."""

    cost_model = CostModel()
    lower_bound = 0.0  # ln of the smallest prior weight

    def __init__(self, length):
        self.length = length
        uniform = self.evaluate(np.zeros(3))
        std = np.sqrt(uniform.compute_hessian().diagonal())
        self.scaling = FeatureScaling.from_moments(-uniform.gradient, std, 2.0**length)

    def evaluate(self, multipliers):
        logits, f = -PAIR_FEATURES @ multipliers, PAIR_FEATURES
        transfer, log_partition = np.exp(logits - logits.max()), self.length * logits.max()
        # By the last spin: the probability, and its products with the sums of f and of f fᵀ.
        mass, first, second = np.array([1.0, 0.0]), np.zeros((2, 3)), np.zeros((2, 3, 3))
        for _ in range(self.length):
            cross = np.einsum("st,si,stj->tij", transfer, first, f)
            second = np.einsum("st,sij->tij", transfer, second) + cross + cross.transpose(0, 2, 1)
            second += np.einsum("st,s,sti,stj->tij", transfer, mass, f, f)
            first = transfer.T @ first + np.einsum("st,s,sti->ti", transfer, mass, f)
            mass = mass @ transfer
            total = mass.sum()
            mass, first, second = mass / total, first / total, second / total
            log_partition += np.log(total)
        mean = first.sum(axis=0)
        return Evaluation(log_partition, -mean, lambda: second.sum(axis=0) - np.outer(mean, mean))

    def find_extreme_points(self, direction):
        sums = PAIR_FEATURES[0]  # Viterbi: the features of the best path to each last spin
        for _ in range(self.length - 1):
            paths = sums[:, None] + PAIR_FEATURES
            sums = paths[(paths @ direction).argmin(axis=0), [0, 1]]
        return sums


def solve_chain(length, targets, **options):
    return maximize_entropy(IsingChain(length), Penalty.from_targets(np.array(targets)), **options)


def test_the_solution_matches_enumeration():
    states = np.array([(0, *spins) for spins in product((0, 1), repeat=8)])
    features = PAIR_FEATURES[states[:, :-1], states[:, 1:]].sum(axis=1)
    solution = solve_chain(8, [3.0, 4.0, 2.0])
    weights = np.exp(-features @ solution.multipliers)
    assert_allclose(weights @ features / weights.sum(), [3, 4, 2], rtol=1e-8)
    assert solution.residual < 1e-9


def test_collinear_features_get_minimum_norm_multipliers():
    # Without a field, the bonds are independent with mean tanh(J), where J = −λ₁ + λ₂ / 2.
    length, bond = 100, np.tanh(0.4)
    magnetization = (bond ** np.arange(1, length + 1)).sum()
    solution = solve_chain(length, [magnetization, length * bond, length * (1 - bond) / 2])
    assert_allclose(solution.multipliers, 0.4 * np.array([0, -1, 0.5]) / 1.25, atol=1e-8)
    assert solution.is_redundant.tolist() == [False, True, True]


def test_impossible_targets_raise_infeasible_with_their_conflict():
    # With 5 of 100 spins down there are at most 10 domain walls, so the bond sum is at least 80.
    penalty = Penalty(np.array([90.0, -np.inf, 0]), np.array([90.0, 20, np.inf]), np.zeros(3))
    with pytest.raises(lb.Infeasible) as error:
        maximize_entropy(IsingChain(100), penalty)
    assert error.value.conflict == (0, 1)
    magnetization, bond_sum = error.value.nearest
    assert_allclose(bond_sum, 2 * magnetization - 100)


def test_the_iteration_limit_raises_not_converged():
    with pytest.raises(lb.NotConverged) as error:
        solve_chain(100, [60.0, 80.0, 10.0], settings=SolverSettings(max_iterations=0))
    assert error.value.residual > 1
