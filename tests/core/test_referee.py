"""Random problems against CVXPY with Clarabel, and against a linear program."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.sparse import csr_array
from scipy.special import log_softmax

import leastbias as lb
from leastbias.core import (
    ConditionalLogit,
    compute_likelihood_supremum,
    find_unidentified_directions,
    maximize_likelihood,
)
from leastbias.grammar.regularization import Regularization

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def create_random_problem(seed):
    rng = np.random.default_rng(seed)
    row_count, feature_count = int(rng.integers(4, 40)), int(rng.integers(1, 8))
    features = rng.normal(size=(row_count, feature_count))
    if seed % 2:
        features = features.round()
    center = rng.normal(size=feature_count) * 0.6
    kind = rng.integers(5, size=feature_count)  # equal, at most, at least, between, noisy
    lower = np.where(kind == 1, -np.inf, center - 0.2 * (kind == 3))
    upper = np.where(kind == 2, np.inf, center)
    prior = rng.lognormal(size=row_count) * np.r_[1, rng.random(row_count - 1) > 0.15]
    return features, lower, upper, (kind == 4) * rng.uniform(0.05, 1, feature_count), prior


def is_feasible(features, lower, upper):
    rows, bounds = np.vstack([features.T, -features.T]), np.r_[upper, -lower]
    finite, ones = np.isfinite(bounds), np.ones((1, len(features)))
    return linprog(0 * ones[0], rows[finite], bounds[finite], ones, [1]).status == 0


@pytest.mark.parametrize("seed", range(120))
def test_the_distribution_and_its_existence_agree_with_clarabel(seed):
    features, lower, upper, noise, prior = create_random_problem(seed)
    possible, exact = features[prior > 0], noise == 0
    p = cp.Variable(len(possible), nonneg=True)
    cost, constraints = cp.sum(cp.rel_entr(p, prior[prior > 0])), [cp.sum(p) == 1]
    for column, low, high, sigma in zip(possible.T, lower, upper, noise, strict=True):
        if sigma:
            cost += cp.square((column @ p - low) / sigma) / 2
        else:
            constraints += [column @ p >= low] * bool(low > -np.inf)
            constraints += [column @ p <= high] * bool(high < np.inf)
    referee = cp.Problem(cp.Minimize(cost), constraints)
    referee.solve(**TIGHT)

    def solve():
        return lb.solve(csr_array(features), lower=lower, upper=upper, noise=noise, prior=prior)

    if referee.status.startswith("optimal"):
        assert_allclose(solve().probabilities[prior > 0], p.value, atol=2e-5)
        return
    with pytest.raises(lb.Infeasible) as error:
        solve()
    conflict, nearest = list(error.value.conflict), np.array(error.value.nearest)
    assert exact[conflict].all()
    assert not is_feasible(possible[:, conflict], lower[conflict], upper[conflict])
    for dropped in conflict:
        rest = [fact for fact in conflict if fact != dropped]
        assert is_feasible(possible[:, rest], lower[rest], upper[rest])
    normal = np.array(error.value.certificate)
    bounds = np.where(normal > 0, upper[conflict], lower[conflict])
    assert (possible[:, conflict] @ normal).min() > normal @ bounds
    assert lb.solve(possible[:, conflict], nearest).residual < 1e-9


@pytest.mark.parametrize("seed", range(150))
def test_degenerate_problems_have_the_support_that_a_linear_program_finds(seed):
    rng = np.random.default_rng(seed)
    row_count, feature_count = int(rng.choice([1, 2, 3, 6, 20, 300])), int(rng.integers(1, 7))
    features = rng.integers(0, rng.choice([2, 4]), (row_count, feature_count)) * (
        rng.random(feature_count) < 0.85
    )
    mixture = rng.integers(0, 3, row_count) * (rng.random(row_count) < rng.random())
    attained = (mixture @ features + features[0]) / (mixture.sum() + 1)
    center = np.where(
        rng.random(feature_count) < 0.25, rng.integers(0, 9, feature_count) / 4, attained
    )
    kind = rng.integers(4, size=feature_count)
    lower, upper = np.where(kind == 1, -np.inf, center), np.where(kind == 2, np.inf, center)

    # Weights on any scale meet the facts; as many as can be are pushed up to one.
    rows, inverse = np.unique(features, axis=0, return_inverse=True)
    excess = np.vstack([rows.T - upper[:, None], lower[:, None] - rows.T])
    excess, eye = excess[np.isfinite(excess[:, 0])], np.eye(len(rows))
    system = np.block([[excess, np.zeros_like(excess)], [-eye, eye]])
    costs, bounds = np.repeat([0, -1], len(rows)), [(0, None)] * len(rows) + [(0, 1)] * len(rows)
    possible = linprog(costs, system, np.zeros(len(system)), bounds=bounds).x[len(rows) :] > 0.5

    if possible.any():
        solution = lb.solve(features, lower=lower, upper=upper)
        assert ((solution.probabilities > 0) == possible[inverse.ravel()]).all()
    else:
        with pytest.raises(lb.Infeasible):
            lb.solve(features, lower=lower, upper=upper)


def test_a_target_for_an_empty_category_is_infeasible():
    with pytest.raises(lb.Infeasible) as error:
        lb.solve(np.eye(3)[np.arange(300) % 2], [0.4075, 0.3425, 0.25])
    assert error.value.conflict == (2,)


def test_the_nearest_targets_are_the_projection_onto_the_hull():
    vertices = np.array([[0.0, 0], [1, 0], [0, 1]])
    with pytest.raises(lb.Infeasible) as error:
        lb.solve(vertices, [0.8, 0.6])
    assert_allclose(error.value.nearest, [0.6, 0.4])


def create_random_choices(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, rng.integers(2, 7))
    features = rng.poisson(0.5, (sizes.sum(), rng.integers(2, 7))) * 1.0
    counts = rng.poisson(4, sizes.sum()) * (rng.random(sizes.sum()) < 0.35) * 1.0
    counts[sizes.cumsum() - 1] += 1
    return features, counts, sizes


def compute_log_likelihood(features, counts, sizes, weights):
    cuts = sizes.cumsum()[:-1]
    logs = [log_softmax(-part @ weights) for part in np.split(features, cuts)]
    return counts @ np.concatenate(logs)


@pytest.mark.parametrize("seed", range(30))
def test_penalised_weights_agree_with_clarabel(seed):
    features, counts, sizes = create_random_choices(seed)
    negative, l1, mu = seed % 2 == 1, 0.3 * (seed % 3), 1.0 * (seed % 5 == 0)
    fixed = np.where(np.arange(features.shape[1]) == seed % 8, 0.7, np.nan)
    w = cp.Variable(features.shape[1], nonneg=not negative)
    cuts = sizes.cumsum()[:-1]
    cost = counts @ features @ w + cp.sum_squares(w - mu) / 8 + l1 * cp.norm1(w)
    for part, observed in zip(np.split(features, cuts), np.split(counts, cuts), strict=True):
        cost += observed.sum() * cp.log_sum_exp(-part @ w)
    cp.Problem(cp.Minimize(cost), [w[j] == 0.7 for j in np.flatnonzero(fixed > 0)]).solve(**TIGHT)
    fit = maximize_likelihood(
        ConditionalLogit(features, counts, sizes), Regularization(2.0, mu, l1, negative, fixed)
    )
    assert_allclose(fit.multipliers, w.value, atol=2e-4)
    assert_allclose(
        fit.log_likelihood, compute_log_likelihood(features, counts, sizes, fit.multipliers)
    )


@pytest.mark.parametrize("seed", range(60))
def test_weights_without_a_prior_are_where_the_ridge_path_ends(seed):
    """Each point of the ridge path is the shortest vector with its own likelihood."""
    features, counts, sizes = create_random_choices(seed)
    model, negative = ConditionalLogit(features, counts, sizes), seed % 3 == 0
    fit = maximize_likelihood(model, Regularization(negative=negative))
    gap = fit.log_likelihood - compute_log_likelihood(features, counts, sizes, fit.multipliers)
    assert_allclose(gap, 1e-6 * fit.unbounded.any(), atol=1e-10)
    low, high = 1.0, 1e5
    for _ in range(25 if fit.unbounded.any() else 0):
        ridge = maximize_likelihood(model, Regularization(np.sqrt(low * high), negative=negative))
        if fit.log_likelihood - ridge.log_likelihood > 1e-6:
            low = np.sqrt(low * high)
        else:
            high = np.sqrt(low * high)
    sigma = high if fit.unbounded.any() else 3e3
    path = [
        maximize_likelihood(model, Regularization(s, negative=negative))
        for s in (sigma, 10 * sigma)
    ]
    assert_allclose(fit.multipliers, path[0].multipliers, atol=1e-3)
    growth = np.abs(path[1].multipliers - path[0].multipliers)
    assert (growth[fit.unbounded] > 1e-3).all()
    assert (growth[~fit.unbounded] < 0.3).all()


@pytest.mark.parametrize("seed", range(20))
def test_the_supremum_agrees_with_the_dual_entropy_problem(seed):
    """By duality it is Σ q ln(q / N), minimized over counts q that match the observed features."""
    features, counts, sizes = create_random_choices(seed)
    negative = seed % 3 == 0
    membership = np.equal.outer(np.arange(len(sizes)), np.arange(len(sizes)).repeat(sizes)) * 1.0
    totals, fitted = membership @ counts, cp.Variable(len(counts), nonneg=True)
    excess = features.T @ (fitted - counts)
    constraints = [membership @ fitted == totals, excess == 0 if negative else excess <= 0]
    referee = cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(fitted, totals @ membership))), constraints)
    referee.solve(**TIGHT)
    model, regularization = (
        ConditionalLogit(features, counts, sizes),
        Regularization(negative=negative),
    )
    assert_allclose(compute_likelihood_supremum(model, regularization), referee.value, atol=1e-5)
    assert_allclose(
        maximize_likelihood(model, regularization).log_likelihood, referee.value, atol=1e-5
    )


def test_a_weight_that_grows_only_as_log_log_is_unbounded():
    features = np.array([[0.0, 0, 1], [1, 0, 1], [1, 1, 1]])
    model = ConditionalLogit(features, np.array([5.0, 0, 0]), np.array([3]))
    assert maximize_likelihood(model, Regularization()).unbounded.tolist() == [True, True, False]
    assert find_unidentified_directions(model, np.ones(3, bool)).is_involved.tolist() == [
        False,
        False,
        True,
    ]


def test_constraints_of_very_different_sizes_still_approach_the_supremum():
    features = np.array([[100, 0], [100, 0], [200, 0], [100, 0], [0, 0.02]])
    counts, sizes = np.array([0, 0, 0, 3.0, 0]), np.array([5])
    fit = maximize_likelihood(ConditionalLogit(features, counts, sizes), Regularization())
    assert_allclose(fit.log_likelihood, 3 * np.log(1 / 3))
    attained = compute_log_likelihood(features, counts, sizes, fit.multipliers)
    assert_allclose(fit.log_likelihood - attained, 1e-6, rtol=1e-3)


def test_merging_identical_groups_changes_nothing():
    features, counts, sizes = create_random_choices(4)
    many = np.tile(features, (300, 1)), np.tile(counts, 300), np.tile(sizes, 300)
    merged, weights = ConditionalLogit(*many), np.linspace(0, 1, features.shape[1])
    assert merged.block.row_count <= len(features)
    assert_allclose(merged.compute_log_likelihood(weights), compute_log_likelihood(*many, weights))
    others = np.random.default_rng(0).poisson(1, len(many[1])) * 1.0
    expected = compute_log_likelihood(many[0], others, many[2], weights)
    assert_allclose(merged.replace_counts(others).compute_log_likelihood(weights), expected)
