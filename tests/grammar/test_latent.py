import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from leastbias.grammar import Grammar, Tableaux, fit, learn, read, validate


@pytest.fixture(scope="module")
def tableaux():
    """Six parses of three overt forms in each tableau, with counts drawn under known weights."""
    violations = np.random.default_rng(0).integers(0, 3, (120, 3))
    template = Tableaux.from_arrays(
        violations, np.ones(120), [6] * 20, candidates=list("abcabc" * 20), parses=list("x" * 120)
    )
    return Grammar.from_weights({"C1": 1.0, "C2": 0.5, "C3": 2.0}).simulate(template, tokens=200)


def compute_marginal_log_likelihood(tableaux, weights):
    scores = np.exp(-tableaux.violations @ weights).reshape(-1, 2, 3).sum(axis=1)
    counts = tableaux.counts.reshape(-1, 2, 3).sum(axis=1)
    return np.sum(counts * np.log(scores / scores.sum(axis=1, keepdims=True)))


@pytest.mark.parametrize("sigma", [np.inf, 0.2])
def test_the_fit_agrees_with_another_solver(tableaux, sigma):
    result = fit(tableaux, sigma=sigma, restarts=5)
    expected = minimize(
        lambda w: w @ w / 2 / sigma**2 - compute_marginal_log_likelihood(tableaux, w),
        np.ones(3),
        jac="3-point",
    )
    assert_allclose(result.vector, expected.x, atol=1e-5)
    expected_value = compute_marginal_log_likelihood(tableaux, result.vector)
    assert result.log_likelihood == pytest.approx(expected_value)
    assert result.as_dict()["restarts"] == {"starts": 5, "agreed": 5, "proven": False}


def test_errors_and_costs_come_from_the_marginal_likelihood(tableaux):
    from statsmodels.tools.numdiff import approx_hess

    result = fit(tableaux, restarts=2)
    hessian = approx_hess(result.vector, lambda w: -compute_marginal_log_likelihood(tableaux, w))
    expected_errors = np.sqrt(np.linalg.inv(hessian).diagonal())
    assert_allclose(list(result.standard_errors.values()), expected_errors, rtol=1e-4)
    expected_cost = result.log_likelihood - fit(tableaux.without("C2"), restarts=5).log_likelihood
    assert result.drop_costs()["C2"] == pytest.approx(expected_cost, abs=1e-4)


def test_cross_validation_rejects_a_prior_that_is_too_narrow(tableaux):
    assert validate(tableaux, [0.03, 3], folds=2).best_sigma == 3


def test_an_exact_fit_ends_the_search(examples):
    result = fit(read(examples / "hidden_feet.txt"))
    assert result.search.proven and result.unbounded
    assert result.score() > -2e-6
    assert all(upper == np.inf for _, upper in result.intervals().values())


def test_online_learning_approaches_the_batch_fit(tableaux):
    result = learn(tableaux, tokens=60_000, plasticity=0.03)
    assert result.average_weights == pytest.approx(fit(tableaux, restarts=2).weights, abs=0.08)
