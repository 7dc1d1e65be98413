"""The axioms of Shore and Johnson (1980, IEEE Trans. Inf. Theory 26, 26), and what follows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastbias as lb

X = np.arange(8)
FEATURES = ["x", "(x - 3)^2", "cos(x)", "abs(x - 2.5)"]
parametrize_seed = pytest.mark.parametrize("seed", range(6))
parametrize_support = pytest.mark.parametrize(
    "support", [X, lb.Interval(0, 7)], ids=["finite", "interval"]
)


def create_problem(seed, support=X, count=3):
    """Return a random prior, and random facts that can hold."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(0.2, 1.5, 2).tolist()
    features = rng.permutation(FEATURES)[:count].tolist()
    reference = lb.tilt(support, {f"sin({a} * x)": b, "x": rng.normal(0, 0.2)})
    return f"exp({a} * sin({b} * x))", [
        f"mean({f}) = {reference.evaluate(f'mean({f})')!r}" for f in features
    ]


@parametrize_seed
@parametrize_support
def test_uniqueness(seed, support):
    prior, facts = create_problem(seed, support)
    restated = [f"2 * {fact.replace('=', '= 2 *')}" for fact in reversed(facts)]
    expected = lb.maxent(support, facts, prior=prior).pdf(X)
    assert_allclose(
        lb.maxent(support, restated + facts[:1], prior=prior).pdf(X), expected, rtol=1e-7
    )


@parametrize_seed
def test_invariance_under_a_change_of_coordinates(seed):
    prior, facts = create_problem(seed, lb.Interval(0, 7))
    direct = lb.maxent(lb.Interval(0, 7), facts, prior=prior)

    def substitute_y(text):
        return text.replace("exp", "EXP").replace("x", "log(y)").replace("EXP", "exp")

    changed = lb.maxent(
        {"y": lb.Interval(1, np.exp(7))},
        map(substitute_y, facts),
        prior=f"{substitute_y(prior)} / y",
    )
    assert_allclose(changed.cdf(np.exp(X)), direct.cdf(X), atol=1e-9)
    assert changed.divergence == pytest.approx(direct.divergence, abs=1e-9)


@parametrize_seed
def test_subset_independence(seed):
    prior, probability = create_problem(seed)[0], np.random.default_rng(seed).uniform(0.1, 0.9)
    facts = ["mean(x | x < 4) = 1.2", "mean(x^2 | x >= 4) = 35", f"P(x < 4) = {probability}"]
    joint = lb.maxent(X, facts, prior=prior).probabilities
    low, high = (
        lb.maxent(X[:4], "mean(x) = 1.2", prior=prior),
        lb.maxent(X[4:], "mean(x^2) = 35", prior=prior),
    )
    assert_allclose(
        joint,
        [*probability * low.probabilities, *(1 - probability) * high.probabilities],
        rtol=1e-7,
    )


@parametrize_seed
@parametrize_support
def test_system_independence(seed, support):
    (prior, facts), (y_prior, y_facts) = create_problem(seed, support), create_problem(seed + 100)
    renamed = [fact.replace("x", "y") for fact in y_facts]
    priors = {"x": prior, "y": lb.maxent(X, prior=y_prior).probabilities}
    joint = lb.maxent({"x": support, "y": X}, facts + renamed, prior=priors)
    marginals = (
        lb.maxent(support, facts, prior=prior).pdf(X),
        lb.maxent(X, y_facts, prior=y_prior).pdf(X),
    )
    assert_allclose(joint.pdf(X[:, None], X), np.outer(*marginals), rtol=1e-7)


@parametrize_seed
@parametrize_support
def test_implied_facts_do_not_change_the_result(seed, support):
    prior, facts = create_problem(seed, support)
    assert lb.maxent(support, prior=prior).divergence == pytest.approx(0, abs=1e-12)
    result = lb.maxent(support, facts, prior=prior)
    implied_facts = [f"{s} = {result.evaluate(s)!r}" for s in ("P(x > 4.5)", "sd(x)")]
    assert_allclose(
        lb.maxent(support, facts + implied_facts, prior=prior).pdf(X), result.pdf(X), rtol=1e-6
    )


@parametrize_seed
@parametrize_support
def test_divergence_grows_with_each_fact_and_its_derivative_is_the_multiplier(seed, support):
    prior, facts = create_problem(seed, support, 4)
    results = [lb.maxent(support, facts[:count], prior=prior) for count in range(5)]
    assert (np.diff([result.divergence for result in results]) > -1e-12).all()
    raised, lowered = (
        lb.maxent(support, [f"{facts[0]} + {h}", *facts[1:]], prior=prior) for h in (1e-5, -1e-5)
    )
    slope = (raised.divergence - lowered.divergence) / 2e-5
    assert slope == pytest.approx(-results[-1].multipliers[0], abs=1e-5)
