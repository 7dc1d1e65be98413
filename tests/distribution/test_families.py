"""Named families, compared with scipy.stats."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import leastbias as lb

LINE, HALF_LINE, UNIT_INTERVAL = lb.Interval(), lb.Interval(0, math.inf), lb.Interval(0, 1)
LEVELS = np.array([1e-6, 1e-3, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999])


def format_means(**targets):
    features = {"log": "log(x)", "log1m": "log(1 - x)", "log2": "log(x)^2"}
    features |= {"cos": "cos(x)", "sin": "sin(x)"}
    return [f"mean({features.get(key, key)}) = {float(v)!r}" for key, v in targets.items()]


def create_gamma_case(a):
    facts = format_means(x=2 * a, log=special.digamma(a) + np.log(2))
    return f"Gamma({a}, scale=2)", HALF_LINE, facts, stats.gamma(a, scale=2)


def create_beta_case(a, b):
    log, log1m = special.digamma([a, b]) - special.digamma(a + b)
    return f"Beta({a}, {b})", UNIT_INTERVAL, format_means(log=log, log1m=log1m), stats.beta(a, b)


FAMILIES = [
    ("Uniform(2, 5)", lb.Interval(2, 5), [], stats.uniform(2, 3)),
    ("Exponential(scale=2)", HALF_LINE, format_means(x=2), stats.expon(scale=2)),
    ("Exponential(scale=1e+30)", HALF_LINE, ["mean(x) <= 1e30"], stats.expon(scale=1e30)),
    ("Normal(3, 2)", LINE, ["mean(x) = 3", "mean(x^2) = 13"], stats.norm(3, 2)),
    (
        "Normal(0, 1)",
        LINE,
        [f"mean(x^{k}) = {m}" for k, m in enumerate([0, 1, 0, 3], 1)],
        stats.norm(),
    ),
    ("Normal(1000000, 0.001)", LINE, ["mean(x) = 1e6", "sd(x) = 1e-3"], stats.norm(1e6, 1e-3)),
    ("Normal(1000000, 1)", LINE, ["mean(x) = 1e6", "mean(x^2) = 1e12 + 1"], stats.norm(1e6, 1)),
    ("Laplace(1, 2)", LINE, ["mean(abs(x - 1)) = 2"], stats.laplace(1, 2)),
    ("Laplace(1000000, 0.001)", LINE, ["mean(abs(x - 1e6)) = 1e-3"], stats.laplace(1e6, 1e-3)),
    *(create_gamma_case(a) for a in (3, 0.5)),
    *(create_beta_case(a, b) for a, b in ((2, 5), (0.5, 0.5), (0.2, 0.4), (300, 2000))),
    (
        "LogNormal(1, 0.5)",
        HALF_LINE,
        format_means(log=1, log2=1.25),
        stats.lognorm(0.5, scale=math.e),
    ),
    (
        "VonMises(0, kappa=2)",
        "[-pi,pi]",
        format_means(cos=special.i1(2) / special.i0(2), sin=0),
        stats.vonmises(2),
    ),
    ("Pareto(3, scale=1)", "[1,inf)", format_means(log=1 / 3), stats.pareto(3)),
    ("Pareto(0.5, scale=1)", "[1,inf)", format_means(log=2), stats.pareto(0.5)),
]


@pytest.mark.parametrize(
    ("name", "support", "facts", "exact"), FAMILIES, ids=[f[0] for f in FAMILIES]
)
def test_sufficient_statistics_give_the_named_family(name, support, facts, exact):
    result, x = lb.maxent(support, facts), exact.ppf(LEVELS)
    assert_allclose(result.pdf(x), exact.pdf(x), rtol=1e-8)
    assert result.entropy() == pytest.approx(exact.entropy(), abs=1e-8)
    assert_allclose(result.cdf(x), exact.cdf(x), atol=1e-10)
    assert_allclose(result.ppf(LEVELS), x, rtol=1e-8, atol=1e-9)
    assert_allclose(result.stats(), exact.stats(), rtol=1e-8, atol=1e-9)
    assert stats.kstest(result.rvs(20_000, random_state=1), exact.cdf).pvalue > 1e-3
    assert result.family == name


@pytest.mark.parametrize("mean", [1.5, 4, 1e5])
def test_geometric(mean):
    result, exact = lb.maxent("1..inf", f"mean(x) = {mean}"), stats.geom(1 / mean)
    k = exact.ppf(LEVELS)
    assert_allclose(result.pmf([0, 1.5, *k]), exact.pmf([0, 1.5, *k]), rtol=1e-8)
    assert result.entropy() == pytest.approx(exact.entropy(), abs=1e-8)
    assert_allclose(result.sf(k), exact.sf(k), rtol=1e-8)
    assert_array_equal(result.ppf(LEVELS), k)
    draws = result.rvs(20_000, random_state=0)
    assert draws.dtype.kind == "i"
    assert_allclose((draws[:, None] <= k).mean(axis=0), exact.cdf(k), atol=0.012)
    assert result.family.startswith("Geometric")


def test_integers_with_a_heavy_tail_and_a_parity():
    result = lb.tilt(lb.Interval(1, math.inf, integers=True), {"log(x)": 2})
    assert result.log_partition == pytest.approx(math.log(math.pi**2 / 6), abs=1e-11)
    assert result.mean() == math.inf
    even = lb.maxent("0..inf", "mean(x) = 999").evaluate("P(x % 2 == 0)")
    assert even == pytest.approx(1 / 1.999, abs=1e-10)


@pytest.mark.parametrize("corr", [0.5, -0.98])
def test_a_correlated_normal(corr):
    facts = ["mean(x) = 1", "mean(y) = -200", "sd(x) = 2", "sd(y) = 0.1", f"corr(x, y) = {corr}"]
    result = lb.maxent({"x": LINE, "y": LINE}, facts)
    exact = stats.multivariate_normal([1, -200], [[4, 0.2 * corr], [0.2 * corr, 0.01]])
    points = exact.rvs(20, random_state=0)
    assert_allclose(result.pdf(points), exact.pdf(points), rtol=1e-8)
    assert result.entropy() == pytest.approx(exact.entropy(), abs=1e-8)
    assert result.cdf(1, -200) == pytest.approx(0.25 + math.asin(corr) / (2 * math.pi), abs=1e-9)
    assert_allclose(np.cov(result.rvs(40_000, random_state=0).T), exact.cov, rtol=0.04)
    assert result.family == f"Normal(mean=[1, -200], sd=[2, 0.1], corr=[{corr}])"


@pytest.mark.parametrize("case", [FAMILIES[i] for i in (3, 7, 10, 13, 18)], ids=lambda f: f[0])
def test_interpolated_cdf_and_ppf_match_direct_evaluation(case):
    result, exact = lb.maxent(*case[1:3]), case[3]
    q = np.random.default_rng(0).random(30_000)
    x = exact.ppf(q)
    for method, points in {"cdf": x, "sf": x, "ppf": q, "isf": q}.items():
        batched = getattr(result, method)(points)
        assert_allclose(batched[::10], getattr(result, method)(points[::10]), rtol=1e-11)
    assert_allclose(result.cdf(x), exact.cdf(x), rtol=1e-7)


@pytest.mark.parametrize("support", ["0..inf", "0..3000"])
def test_large_batches_on_integers_match_scipy(support):
    result, exact = lb.tilt(support, {"x": 0.02}), stats.planck(0.02)
    q = np.random.default_rng(0).random(30_000)
    k = exact.ppf(q)
    assert_array_equal(result.ppf(q), k)
    assert_array_equal(result.isf(1 - q), k)
    x = np.append(k, [-1, 0.5, -math.inf, math.nan])
    assert_allclose(result.cdf(x), exact.cdf(x), rtol=1e-9)
    assert_allclose(result.pmf(x), exact.pmf(x), rtol=1e-9)
