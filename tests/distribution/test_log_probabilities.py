"""Tails keep their logarithms through priors, updates and the distribution function."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import leastbias as lb

LINE = lb.Interval()


@pytest.fixture(scope="module")
def geometric():
    """P(k) = (3/4) (1/4)^k, which underflows from k = 538."""
    return lb.maxent(range(1500), "mean(x) = 1/3")


def test_finite_tails_match_the_geometric_distribution(geometric):
    exact, k = stats.nbinom(1, 0.75), np.array([0, 40, 900])
    assert_allclose(geometric.logpmf(k), np.log(0.75) + k * np.log(0.25), rtol=1e-8)
    assert_allclose(geometric.logsf(k), (k + 1) * np.log(0.25), rtol=1e-8)
    assert_allclose(geometric.logcdf(k[:2]), np.log1p(-exact.sf(k[:2])), rtol=1e-6)
    assert geometric.evaluate("mean(x | x >= 900)") == pytest.approx(900 + 1 / 3)


def test_log_probabilities_are_exact_beside_an_infinite_multiplier():
    result = lb.maxent(range(-1, 1500), ["P(x < 0) = 0", "mean(x) = 1/3"])
    assert_allclose(result.logpmf([-1, 900]), [-np.inf, np.log(0.75) + 900 * np.log(0.25)])


@pytest.mark.parametrize("support", [range(1500), "0..inf", "[0,inf)"])
def test_update_is_accurate_beyond_underflow(support):
    prior = lb.maxent(support, "mean(x) = 1/3")
    rate = 3 if support == "[0,inf)" else np.log(4)
    posterior = prior.update("exp(-(x - 1000)^2 / 18)")
    assert posterior.mean() == pytest.approx(1000 - 9 * rate)
    assert posterior.update("exp(-(x - 200)^2 / 18)").mean() == pytest.approx(600 - 4.5 * rate)


@pytest.mark.parametrize("support", [range(1500), range(1499, -1, -1), range(1200)])
def test_earlier_result_as_prior_allows_its_far_tail(geometric, support):
    expected = lb.maxent(support, "mean(x) = 1000").probabilities
    result = lb.maxent(support, "mean(x) = 1000", prior=geometric)
    assert_allclose(result.probabilities, expected, rtol=1e-6)


@pytest.mark.parametrize("support", [range(-300, 301), LINE])
def test_sum_of_exponentials_does_not_underflow(support):
    prior = lb.maxent(support, ["mean(x) = 0", "sd(x) = 2"])
    posterior = prior.update("exp(-(x - 240)^2 / 8) + 3 * exp(-(x + 240)^2 / 8)")
    assert posterior.mean() == pytest.approx(-60)


@pytest.mark.parametrize("support", [range(-300, 301), LINE])
def test_result_at_the_underflow_of_a_function_is_rejected(support):
    prior = lb.maxent(support, ["mean(x) = 0", "sd(x) = 2"])
    with pytest.raises(lb.InputError) as raised:
        prior.update(lambda x: stats.norm.pdf(x, 240, 2))
    assert raised.value.parameter == "likelihood"
    posterior = prior.update(lambda x: stats.norm.logpdf(x, 240, 2), log=True)
    assert posterior.mean() == pytest.approx(120)


@pytest.mark.parametrize("support", [LINE, "[-1e6,1e6]"])
def test_normal_log_tails_match_scipy(support):
    result = lb.maxent(support, ["mean(x) = 5", "sd(x) = 3"])
    x = 5 + 3 * np.array([-np.inf, -2e4, -60, -39, -12, -1, 0, 9, 25, 45, 45, 700, np.inf, np.nan])
    assert_allclose(result.logcdf(x), stats.norm.logcdf(x, 5, 3), rtol=1e-7)
    assert_allclose(result.logsf(x), stats.norm.logsf(x, 5, 3), rtol=1e-7)


def test_log_tails_on_integers_power_laws_and_near_an_end():
    k = np.array([3, 700, 701, 10**6])
    counts = lb.maxent("0..inf", "mean(x) = 1/3")
    assert_allclose(counts.logsf(k), (k + 1) * np.log(0.25), rtol=1e-8)
    pareto = lb.maxent("[1,inf)", "mean(log(x)) = 1/8")
    assert_allclose(pareto.logsf([1e10, 1e60]), -8 * np.log([1e10, 1e60]), rtol=1e-8)
    power = lb.maxent("[0,1]", prior="x^49")
    assert_allclose(power.logcdf([0, 1e-20, 0.1]), [-np.inf, *50 * np.log([1e-20, 0.1])])


def test_joint_logcdf_does_not_underflow():
    result = lb.tilt({"a": range(3), "b": range(2)}, {"a": -1000.0})
    assert result.logcdf(0, 0) == pytest.approx(-2000 - np.log(2))


@pytest.mark.parametrize("center, std", [(-730, 1), (37, 0.05), (52_000, 20)])
def test_remote_mode_of_a_function_is_found(center, std):
    result = lb.maxent(LINE, prior=lambda x: stats.norm.pdf(x) + 3 * stats.norm.pdf(x, center, std))
    assert result.mean() == pytest.approx(0.75 * center)


def test_remote_mode_is_found_on_integers():
    result = lb.maxent(
        "0..inf", prior=lambda k: stats.poisson.pmf(k, 2) + stats.poisson.pmf(k, 80_000)
    )
    assert result.mean() == pytest.approx(40_001)


@pytest.mark.parametrize("other", [LINE, [0, 1]])
def test_remote_mode_of_a_function_of_two_variables_is_found(other):
    def compute_mixture(x, y):
        pdf = stats.norm.pdf
        return pdf(x) * pdf(y) + pdf(x, 150) * pdf(y, 1)

    result = lb.maxent({"x": LINE, "y": other}, prior=compute_mixture)
    assert_allclose(result.mean(), [75, 0.5])


@pytest.mark.parametrize("center, radius", [(0.37, 0.001), (-2.6, 0.004)])
def test_expectation_of_a_narrow_indicator(center, radius):
    normal = lb.maxent(LINE, ["mean(x) = 0", "sd(x) = 1"])
    expected = special.ndtr(center + radius) - special.ndtr(center - radius)
    assert normal.expect(lambda x: abs(x - center) < radius) == pytest.approx(expected)


@pytest.mark.parametrize("threshold", [12, 30])
def test_expectation_of_a_function_that_is_zero_throughout_the_window(threshold):
    normal = lb.maxent(LINE, ["mean(x) = 0", "sd(x) = 1"])
    expected = special.ndtr(-threshold)
    assert_allclose(normal.expect(lambda x: x > threshold), expected, rtol=1e-7)
    assert_allclose(normal.expect(lambda x: 1 + (x < -threshold) / expected), 2, rtol=1e-7)


def test_expectation_of_a_remote_event_on_integers_and_beside_a_label():
    geometric = lb.maxent("0..inf", "mean(x) = 1")
    assert_allclose(geometric.expect(lambda k: k >= 300), 0.5**300, rtol=1e-7)
    joint = lb.tilt({"g": [0, 1], "x": LINE}, {"x^2": 0.5})
    assert_allclose(joint.expect(lambda g, x: g * (x > 14)), special.ndtr(-14) / 2, rtol=1e-7)


@pytest.mark.parametrize("support", [range(-100, 101), LINE, "[-100,100]"])
def test_target_beyond_the_underflow_of_a_prior_is_not_called_infeasible(support):
    with pytest.raises(lb.InputError) as raised:
        lb.maxent(support, "mean(x) = 55", prior=lambda x: np.exp(-x * x / 2))
    assert raised.value.parameter == "prior"
    assert lb.maxent(support, "mean(x) = 55", prior="exp(-x^2 / 2)").std() == pytest.approx(1)


@pytest.mark.parametrize(
    ("support", "prior"),
    [("[-100,100]", lambda x: np.exp(-x * x / 2)), ("[0,200]", lambda x: x < 10)],
    ids=["outside the support", "exact zeros"],
)
def test_infeasibility_that_underflow_does_not_cause_is_reported_as_such(support, prior):
    with pytest.raises(lb.Infeasible):
        lb.maxent(support, "mean(x) = 150", prior=prior)
