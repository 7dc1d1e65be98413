import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import leastbias as lb

PLANE, SQUARE = dict.fromkeys("xy", lb.Interval()), dict.fromkeys("xy", "[0,1]")


def create_normal(corr):
    return lb.maxent(PLANE, ["mean(x^2) = 1", "mean(y^2) = 1", f"mean(x * y) = {corr}"])


@pytest.mark.parametrize(
    ("region", "area"),
    [
        ("x^2 + y^2 < 1", math.pi / 4),
        ("y < sqrt(1 - x^2)", math.pi / 4),
        ("x^4 + y^4 < 1", math.gamma(1.25) ** 2 / math.gamma(1.5)),
        ("y < sin(pi * x)", 2 / math.pi),
        ("x < y and x + 2 * y < 1", 1 / 12),
        ("(x - 0.33333)^2 < 1e-12", 2e-6),
    ],
)
def test_area_of_a_region(region, area):
    assert lb.maxent(SQUARE).evaluate(f"P({region})") == pytest.approx(area, rel=1e-9)


@pytest.mark.parametrize(
    ("corr", "region", "probability"),
    [
        (0, "sqrt(x^2 + y^2) < 1", stats.chi2.cdf(1, 2)),
        (0.5, "x^2 - x * y + y^2 < 0.75", stats.chi2.cdf(1, 2)),
        (0, "(x - 1)^2 + (y - 0.3)^2 < 1e-4", stats.ncx2.cdf(1e-4, 2, 1.09)),
    ],
)
def test_normal_probability_of_an_ellipse(corr, region, probability):
    assert create_normal(corr).evaluate(f"P({region})") == pytest.approx(probability, rel=1e-8)


def test_samples_are_uniform_on_a_small_disc():
    draws = lb.maxent(PLANE, prior="(x - 3)^2 + (y - 7)^2 < 1e-4").rvs(20_000, random_state=0)
    assert stats.kstest(((draws - [3, 7]) ** 2).sum(axis=1) / 1e-4, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("corr", [0.9999, -0.999999])
def test_nearly_singular_normal(corr):
    result, residual_std = create_normal(corr), math.sqrt(1 - corr**2)
    assert result.entropy() == pytest.approx(
        math.log(2 * math.pi * math.e * residual_std), abs=1e-7
    )
    x, y = result.rvs(20_000, random_state=0).T
    assert_allclose(np.cov(x, (y - corr * x) / residual_std), np.eye(2), atol=0.04)


def test_conditioning_on_a_value_of_a_continuous_variable():
    result = create_normal(0.6)
    assert result.evaluate("mean(y | x == 2)") == pytest.approx(1.2)
    assert result.evaluate("mean(y | y > 0 and 0 == x)") == pytest.approx(
        0.8 * math.sqrt(2 / math.pi)
    )
    with pytest.raises(lb.InputError) as raised:
        lb.maxent(SQUARE).evaluate("mean(y | x == 2)")
    assert raised.value.parameter == "statistic"


def test_std_of_a_difference():
    facts = ["mean(x) = 1000", "mean(y) = 30", "sd(x) = 1", "sd(y - x) = 2"]
    assert_allclose(lb.maxent(PLANE, facts).std(), [1, math.sqrt(5)], rtol=1e-8)


@pytest.mark.parametrize("fact", ["corr(x, y) = 1", "cov(x, y) = -2.5"])
def test_singular_or_indefinite_covariance_is_infeasible(fact):
    with pytest.raises(lb.Infeasible) as raised:
        lb.maxent(PLANE, ["sd(x) = 1", "var(y) = 4", fact])
    assert fact in raised.value.conflict
