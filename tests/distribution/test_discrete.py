import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import leastbias as lb

DIE = range(1, 7)


def test_jaynes_die():
    die = lb.maxent(DIE, ["mean(x) = 4.5"])
    assert_allclose(
        die.probabilities, [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749], atol=5e-6
    )
    assert die.multipliers[0] == pytest.approx(-0.371048938081, abs=1e-11)
    assert die.entropy() == pytest.approx(1.613581098154, abs=1e-11)


def test_targets_at_the_center_on_the_boundary_and_outside():
    assert_allclose(lb.maxent(DIE, "mean(x) = 3.5").probabilities, 1 / 6, rtol=1e-14)
    boundary = lb.maxent(DIE, "mean(x) = 6")
    assert_array_equal(boundary.probabilities, [0, 0, 0, 0, 0, 1])
    assert boundary.multipliers == [-math.inf]
    assert len(boundary.notes) == 1
    with pytest.raises(lb.Infeasible) as raised:
        lb.maxent(DIE, "mean(x) = 6.5")
    assert raised.value.conflict == ("mean(x) = 6.5",)


@pytest.mark.parametrize(("multiplier", "bits"), [(0, 1.585), (0.5, 1.472), (1, 1.201), (2, 0.636)])
def test_entropy_falls_as_the_multiplier_grows(multiplier, bits):
    assert lb.tilt([0, 1, 2], {"x": multiplier}).entropy(2) == pytest.approx(bits, abs=5e-4)


def test_tilt_inverts_maxent():
    result = lb.maxent(DIE, ["mean(x) = 4", "P(x == 2) = 0.3"])
    tilted = lb.tilt(DIE, dict(zip(["x", "P(x == 2)"], result.multipliers, strict=True)))
    assert_allclose(tilted.reached, [4, 0.3], rtol=1e-8)
    assert tilted.ranges == [(1, 6), (0, 1)]


def test_marginal_facts_give_independence():
    kangaroos = lb.maxent(
        {"eyes": ["blue", "brown"], "hand": ["left", "right"]},
        ["P(eyes == 'blue') = 1/3", "P(hand == 'left') = 1/3"],
    )
    assert kangaroos.evaluate("P(eyes == 'blue' and hand == 'left')") == pytest.approx(1 / 9)
    assert kangaroos.pmf("blue", hand="right") == pytest.approx(2 / 9)
    assert kangaroos.pmf(("green", "left")) == 0
    assert kangaroos.outcomes[1] == ("blue", "right")
    assert kangaroos.rvs(5, random_state=0).shape == (5, 2)


def test_a_support_of_several_chunks_gives_the_product_of_its_marginals():
    support = {"x": range(300), "y": range(250)}
    joint = lb.maxent(support, ["mean(x) = 100", "mean(y^2) = 9000"]).probabilities
    x = lb.maxent(range(300), ["mean(x) = 100"]).probabilities
    y = lb.maxent(range(250), ["mean(x^2) = 9000"]).probabilities
    assert_allclose(joint.ravel(), np.outer(x, y).ravel(), rtol=1e-6)


def test_methods_match_scipy_binomial():
    result = lb.maxent(range(11), "mean(x) = 3", prior=lambda k: math.comb(10, k))
    binomial, points, levels = (
        stats.binom(10, 0.3),
        np.arange(-1, 12, 0.5),
        [0.01, 0.3, 0.5, 0.99, 1],
    )
    for method in ("pmf", "cdf", "sf"):
        assert_allclose(
            getattr(result, method)(points), getattr(binomial, method)(points), atol=1e-9
        )
    assert_array_equal(result.ppf(levels), binomial.ppf(levels))
    assert_array_equal(result.isf(levels[:-1]), binomial.isf(levels[:-1]))
    assert_allclose(result.stats("mvsk"), binomial.stats("mvsk"), rtol=1e-7)
    assert result.entropy() == pytest.approx(binomial.entropy())
    assert result.expect(np.sqrt, lb=2) == pytest.approx(binomial.expect(np.sqrt, lb=2))
    counts = np.bincount(result.rvs(20_000, random_state=1), minlength=11)
    assert_allclose(counts / 20_000, result.probabilities, atol=0.01)


@pytest.mark.parametrize(
    "prior",
    [
        [0, 1, 2],
        {0: 0, 1: 1, 2: 2},
        "x",
        lambda x: x,
        {"x": [0, 5, 10]},
        lb.maxent([2, 1], "mean(x) = 5/3"),
    ],
)
def test_every_form_of_prior(prior):
    assert_allclose(lb.maxent([0, 1, 2], prior=prior).probabilities, [0, 1 / 3, 2 / 3], atol=1e-9)


def test_zero_prior_excludes_outcomes_where_a_feature_is_undefined():
    with pytest.raises(lb.InputError) as raised:
        lb.maxent([0, 1, 2], "mean(log(x)) = 0.5")
    assert raised.value.location == "x = 0"
    result = lb.maxent([0, 1, 2], "mean(log(x)) = 0.5", prior="x > 0")
    assert result.probabilities[2] == pytest.approx(0.5 / math.log(2))


def test_boltzmann_with_degenerate_levels():
    energies = np.array([0, 1, 1, 3])
    result = lb.maxent({"E": energies}, "mean(E) = 0.7")
    weights = np.exp(-result.multipliers[0] * energies)
    assert result.log_partition == pytest.approx(np.log(weights.sum()))
    assert result.pmf(1) == pytest.approx(2 * weights[1] / weights.sum())
    assert result.covariance[0, 0] == pytest.approx(weights @ (energies - 0.7) ** 2 / weights.sum())
    assert_allclose(lb.maxent({"E": energies}, prior=result).probabilities, result.probabilities)


def test_bayes_rule():
    prior = lb.maxent(DIE, "mean(x) = 4.5")
    posterior = prior.update("x % 2 == 0")
    joint = prior.probabilities * [0, 1, 0, 1, 0, 1]
    assert posterior.evidence == pytest.approx(joint.sum())
    assert_allclose(posterior.probabilities, joint / joint.sum())
    assert prior.update(lambda x: -2000 - x, log=True).log_evidence == pytest.approx(
        -2000 + np.log(prior.probabilities @ np.exp(-np.arange(1, 7)))
    )
    with pytest.raises(lb.InputError) as raised:
        prior.update("x > 6")
    assert raised.value.parameter == "likelihood"


def test_result_arrays_are_read_only():
    die = lb.maxent(DIE, "mean(x) = 4.5")
    for array in (die.probabilities, die.multipliers):
        assert not array.flags.writeable


@pytest.mark.parametrize(
    ("support", "location"),
    [
        (range(10**12), None),
        (range(10**30), None),
        (itertools.count(), None),
        ({"a": range(10**4), "b": range(10**4)}, None),
        ([], None),
        ([1, math.nan], "x[1]"),
        ((0, math.inf), "x[1]"),
        ([(0, 1), (1, 2)], "x"),
        ({"letter": ["a", "a"]}, "letter"),
        (6, "x"),
    ],
)
def test_invalid_support_is_rejected(support, location):
    with pytest.raises(lb.InputError) as raised:
        lb.maxent(support)
    assert (raised.value.parameter, raised.value.location) == ("support", location)


@pytest.mark.parametrize(
    ("prior", "location"),
    [
        ([1, 2], None),
        ([1, 1, -1], "prior[2]"),
        ("x - 2", "x = 1"),
        (lambda x: 2 - x, "x = 3"),
        ([0, 0, 0], None),
        (lambda a, b: a, None),
        ({1: 1, 2: 1, 33: 1}, "prior[33]"),
        ({1: 1, 3: 1}, "prior[2]"),
    ],
)
def test_invalid_prior_is_rejected(prior, location):
    with pytest.raises(lb.InputError) as raised:
        lb.maxent([1, 2, 3], prior=prior)
    assert (raised.value.parameter, raised.value.location) == ("prior", location)


@pytest.mark.parametrize("facts", [[4.5], {"mean(x)": 4.5}])
def test_facts_must_be_text(facts):
    with pytest.raises(lb.InputError):
        lb.maxent(DIE, facts)


@pytest.mark.parametrize(
    "grid",
    [np.linspace(-1, 1, 21), np.arange(-1, 1.05, 0.1), np.linspace(-1, 1, 21, dtype=np.float32)],
)
def test_decimal_literal_snaps_to_the_nearest_outcome(grid):
    uniform = lb.maxent(grid)
    for i in range(21):
        value = (i - 10) / 10
        events = [f"x == {value}", f"x <= {value}", f"{value} > x", f"x in (7, {value})"]
        assert_allclose(
            [21 * uniform.evaluate(f"P({event})") for event in events], [1, i + 1, i, 1]
        )
        assert_allclose(
            [21 * uniform.pmf(value), 21 * uniform.cdf(value), 21 * uniform.sf(value)],
            [1, i + 1, 20 - i],
        )
    assert_allclose(uniform.cdf([-np.inf, np.nan, 0.05, np.inf]), [0, np.nan, 11 / 21, 1])
    assert lb.maxent(grid, "mean(x)", data=[0.3, 0.7]).mean() == pytest.approx(0.5)
    assert lb.maxent(grid, "median(x) = -0.3").probabilities[:8].sum() == pytest.approx(0.5)


def test_distinct_nearby_numbers_are_not_snapped():
    assert lb.maxent([0.0, 1.0]).evaluate("P(x < 1 + 1e-13)") == 1
    assert lb.maxent([1e-20, 1.0]).evaluate("P(x > 0)") == 1
    assert lb.maxent([1e12 + 0.5, 1e12 + 1.5]).evaluate("P(x > 1e12)") == 1
