import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize
from scipy.special import logsumexp
from scipy.stats import chi2

import leastbias as lb
from leastbias.grammar import Tableaux, fit

PROFILE_DROP = chi2.ppf(0.95, 1) / 2


def create_binomial(faithful_count, marked_count):
    """One constraint, which the second candidate violates."""
    return Tableaux.from_arrays([[0], [1]], [faithful_count, marked_count], [2])


def compute_log_likelihood(tableaux, weights):
    logits = -(tableaux.violations @ weights).reshape(-1, 3)
    return tableaux.counts @ (logits - logsumexp(logits, axis=1, keepdims=True)).ravel()


def test_one_weight_is_the_log_odds_with_the_binomial_error():
    result = fit(create_binomial(70, 30))
    assert result.weights["C1"] == pytest.approx(math.log(7 / 3))
    assert result.standard_errors["C1"] == pytest.approx(math.sqrt(1 / 70 + 1 / 30))
    assert_allclose(result.predict(), [0.7, 0.3])
    assert_allclose(result.predict(temperature=0.5), [49 / 58, 9 / 58])
    assert result.drop_costs()["C1"] == pytest.approx(70 * math.log(1.4) + 30 * math.log(0.6))
    assert result.notes == ()


def test_a_weight_is_negative_only_on_request():
    tableaux = create_binomial(30, 70)
    assert fit(tableaux).weights == {"C1": 0}
    assert math.isnan(fit(tableaux).standard_errors["C1"])
    assert fit(tableaux, negative=True).weights["C1"] == pytest.approx(math.log(3 / 7))


def test_priors_penalties_and_fixed_weights_agree_with_another_solver(simulate_tableaux):
    tableaux = simulate_tableaux([1.0, 0.1, 2.0, 0.5])
    sigma, mu = np.array([0.3, np.inf, 1, 2]), np.array([2, 0, 0, 1])

    def compute_objective(weights):
        penalty = np.sum((weights - mu) ** 2 / sigma**2 / 2 + 25 * weights)
        return penalty - compute_log_likelihood(tableaux, weights)

    result = fit(tableaux, sigma={"C1": 0.3, "C3": 1, "c4": 2}, mu=mu, l1=25, fixed={"C4": 0.7})
    bounds = [(0, None)] * 3 + [(0.7, 0.7)]
    expected = minimize(compute_objective, np.ones(4), bounds=bounds, tol=1e-14)
    assert_allclose(result.vector, expected.x, atol=1e-5)
    assert result.log_likelihood == pytest.approx(compute_log_likelihood(tableaux, result.vector))


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("sigma", 0),
        ("sigma", math.nan),
        ("sigma", [1, 2]),
        ("sigma", "wide"),
        ("sigma", {"Id": 1, "Ident(voice)": 2}),
        ("mu", 1),
        ("l1", -1),
        ("fixed", {"Max": math.inf}),
        ("fixed", {"Dep": 1}),
    ],
)
def test_an_invalid_option_is_named(devoicing, parameter, value):
    with pytest.raises(lb.InputError) as raised:
        fit(devoicing, **{parameter: value})
    assert raised.value.parameter == parameter


def test_identical_constraints_split_their_weight_and_are_reported():
    result = fit(Tableaux.from_arrays([[0, 0, 4], [1, 1, 4]], [9, 1], [2]))
    assert_allclose(result.vector, [math.log(3), math.log(3), 0])
    assert result.confounded == (("C1", "C2"), ("C3",))
    assert ["C3" in note for note in result.notes] == [True, False]
    assert set(result.standard_errors.values()) == {math.inf}
    assert result.intervals()["C3"] == (0, math.inf)


def test_an_unbounded_weight_has_a_profile_interval_with_no_upper_bound():
    result = fit(create_binomial(10, 0))
    assert result.unbounded == ("C1",)
    (note,) = result.notes
    assert "C1" in note and note in str(result)
    lower = -math.log(math.expm1(PROFILE_DROP / 10))
    assert result.intervals()["C1"] == pytest.approx((lower, math.inf), abs=1e-3)


def test_a_weight_at_its_bound_has_a_profile_interval():
    upper = brentq(lambda w: 20 * math.log(2 / (1 + math.exp(-w))) - 11 * w + PROFILE_DROP, 0, 9)
    assert fit(create_binomial(9, 11)).intervals()["C1"] == pytest.approx((0, upper), abs=1e-4)


def test_standard_errors_agree_with_a_conditional_logit(simulate_tableaux):
    from statsmodels.discrete.conditional_models import ConditionalLogit

    tableaux = simulate_tableaux([1.0, 0.6, 1.5], tableau_count=200, tokens=1)
    model = ConditionalLogit(tableaux.counts, -tableaux.violations, groups=tableaux.groups.labels)
    expected, result = model.fit(method="newton", disp=False), fit(tableaux)
    assert_allclose(result.vector, expected.params, atol=1e-4)
    assert_allclose(list(result.standard_errors.values()), expected.bse, atol=1e-4)


@pytest.mark.parametrize(("weights", "sample_count"), [([1, 0.5, 2], 600), ([1, 0.1], 400)])
def test_intervals_have_their_nominal_coverage(simulate_tableaux, weights, sample_count):
    results = (fit(simulate_tableaux(weights, seed=seed)) for seed in range(sample_count))
    bounds = np.array([list(result.intervals().values()) for result in results])
    is_covered = (bounds[..., 0] <= weights) & (weights <= bounds[..., 1])
    assert 0.93 <= is_covered.mean() <= 0.97


def test_the_bootstrap_is_seeded_and_agrees_with_wald_intervals(simulate_tableaux):
    result = fit(simulate_tableaux([1, 0.6], tableau_count=400, tokens=1))
    resampled = result.intervals(bootstrap=300)
    assert_allclose(list(resampled.values()), list(result.intervals().values()), atol=0.06)
    assert result.intervals(bootstrap=20, seed=3) == result.intervals(bootstrap=20, seed=3)


def create_nearly_separated_arrays(seed):
    """Few observations of many real-valued constraints, some of which barely affect the fit."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 7, rng.choice([1, 3, 8, 40]))
    constraint_count = rng.choice([2, 4, 8, 20])
    violations = rng.poisson(rng.choice([0.15, 0.6]), (sizes.sum(), constraint_count))
    violations = violations * rng.random(violations.shape)
    weights = rng.exponential(3, constraint_count) / (violations.max(axis=0) + 1e-9)
    counts = [
        rng.multinomial(rng.choice([1, 1, 3, 100]), np.exp(logits - logsumexp(logits)))
        for logits in np.split(-(violations @ weights), sizes.cumsum()[:-1])
    ]
    return violations, np.concatenate(counts), sizes


@pytest.mark.parametrize("seed", [106, 138, 262])
def test_weights_have_minimum_norm_under_near_separation(seed):
    violations, counts, sizes = create_nearly_separated_arrays(seed)
    result = fit(tableaux := Tableaux.from_arrays(violations, counts, sizes))
    reversed_result = fit(Tableaux.from_arrays(violations[::-1, ::-1], counts[::-1], sizes[::-1]))
    assert_allclose(reversed_result.vector[::-1], result.vector, atol=1e-4)
    # The minimum-norm weights at any likelihood are those under some Gaussian prior.
    exponent = brentq(lambda e: result.score() - fit(tableaux, sigma=10**e).log_likelihood, 2, 6.5)
    ridge_weights = fit(tableaux, sigma=10**exponent).vector
    assert np.linalg.norm(result.vector) == pytest.approx(np.linalg.norm(ridge_weights), rel=0.01)


def test_thousands_of_constraints_have_standard_errors():
    violations = np.zeros((2, 2001))
    violations[1, 0] = 1
    result = fit(Tableaux.from_arrays(violations, [70, 30], [2]), sigma=1e4)
    assert result.standard_errors["C1"] == pytest.approx(math.sqrt(1 / 70 + 1 / 30), rel=1e-5)
    with pytest.raises(lb.InputError) as raised:
        fit(Tableaux.from_arrays(violations, [70, 30], [2], parses="ab"), sigma=1)
    assert raised.value.parameter == "tableaux"
