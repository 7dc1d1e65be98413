import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import leastbias as lb

LINE, HALF_LINE, UNIT_INTERVAL = lb.Interval(), lb.Interval(0, math.inf), lb.Interval(0, 1)
LEVELS = np.array([1e-6, 1e-3, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999])


def test_three_variables_cut_by_a_plane():
    result = lb.maxent(dict.fromkeys("xyz", UNIT_INTERVAL), "P(x + y + z < 1) = 0.5")
    assert_allclose(result.pdf([[0.1, 0.1, 0.1], [0.5, 0.5, 0.5]]), [3, 0.6], rtol=1e-9)


def test_product_of_labels_and_an_interval():
    facts = ["P(v == 'a') = 0.3", "mean(x | v == 'a') = 2", "mean(x | v == 'b') = 50"]
    result = lb.maxent({"v": ["a", "b"], "x": HALF_LINE}, facts)
    assert result.pdf("b", 10) == pytest.approx(0.7 * stats.expon.pdf(10, scale=50))
    assert result.evaluate("median(x | v == 'a')") == pytest.approx(2 * math.log(2))


@pytest.mark.parametrize(
    ("support", "count", "modes"),
    [
        (UNIT_INTERVAL, 12, [(0.25, 0.07), (0.7, 0.06)]),
        (UNIT_INTERVAL, 12, [(0.6, 0.03), (0.8, 0.03)]),
        (LINE, 8, [(-1, 0.5), (1.5, 0.6)]),
    ],
)
def test_many_power_moments(support, count, modes):
    low, high = max(support.lower, -12), min(support.upper, 12)
    u, w = np.polynomial.legendre.leggauss(600)
    x = low + (high - low) * (u + 1) / 2
    powers = x ** np.arange(1, count + 1)[:, None]
    p = w * sum(stats.norm.pdf(x, *mode) for mode in modes)
    expected = powers @ p / p.sum()
    result = lb.maxent(
        support, [f"mean(x^{k}) = {m!r}" for k, m in enumerate(expected.tolist(), 1)]
    )
    assert_allclose(powers @ (w * result.pdf(x)) * (high - low) / 2, expected, rtol=0, atol=1e-9)


def test_multipliers_refer_to_the_raw_moments():
    result = lb.maxent(LINE, ["mean(x) = 100", "mean(x^2) = 10004"])
    assert_allclose(result.multipliers, [-25, 0.125], rtol=1e-9)
    assert result.log_partition == pytest.approx(1250 + math.log(8 * math.pi) / 2)


STANDARD_MOMENTS = ["mean(x) = 0", "var(x) = 1"]


@pytest.mark.parametrize(
    ("support", "facts", "suggested_fact"),
    [
        (HALF_LINE, [], r"mean\(x\)"),
        (HALF_LINE, ["median(x) = 1"], r"mean\(x\)"),
        ("0..inf", ["mean(x) >= 1"], r"mean\(x\)"),
        (LINE, ["mean(x) = 1"], r"sd\(x\)"),
        (LINE, [*STANDARD_MOMENTS, "skewness(x) = 0.5"], "kurtosis"),
        (LINE, [*STANDARD_MOMENTS, "skewness(x) = -0.001"], "kurtosis"),
        (LINE, [*STANDARD_MOMENTS, "kurtosis(x) = 5"], "power of x"),
        (HALF_LINE, ["mean(x) = 1", "sd(x) = 2"], "kurtosis"),
    ],
)
def test_no_maximum(support, facts, suggested_fact):
    with pytest.raises(lb.NoMaximum, match=suggested_fact):
        lb.maxent(support, facts)


@pytest.mark.parametrize(
    ("support", "multipliers"), [(HALF_LINE, {"x": -1}), (UNIT_INTERVAL, {"log(x)": 1})]
)
def test_improper_tilt_has_no_maximum(support, multipliers):
    with pytest.raises(lb.NoMaximum):
        lb.tilt(support, multipliers)


@pytest.mark.parametrize(
    ("support", "facts", "conflict_indices"),
    [
        (UNIT_INTERVAL, ["mean(x) = 2"], [0]),
        (UNIT_INTERVAL, ["mean(x) = 1"], [0]),
        (HALF_LINE, ["mean(x) = -1"], [0]),
        (UNIT_INTERVAL, ["mean(x) = 0.5", "sd(x) = 0.6"], [1]),
        (LINE, ["mean(x) = 2", "P(x > 1) = 0.5", "mean(x^2) = 3"], [0, 2]),
    ],
)
def test_infeasible_facts_are_reduced_to_their_conflict(support, facts, conflict_indices):
    with pytest.raises(lb.Infeasible) as raised:
        lb.maxent(support, facts)
    assert raised.value.conflict == tuple(facts[index] for index in conflict_indices)


def test_boundary_target_gives_exact_zeros():
    result = lb.maxent(LINE, ["P(x < 0) = 0", "mean(x) = 2"])
    assert_allclose(result.pdf([-1e-9, 1]), [0, stats.expon.pdf(1, scale=2)], rtol=1e-9)
    assert_allclose(result.multipliers, [math.inf, 0.5])


def test_quantiles_give_steps():
    result = lb.maxent(lb.Interval(0, 10), ["median(x) = 2", "quantile(x, 0.9) = 7"])
    assert_allclose(result.pdf([1, 3, 8]), [0.5 / 2, 0.4 / 5, 0.1 / 3], rtol=1e-9)
    assert_allclose(result.reached, [2, 7])


def test_skewness_and_kurtosis_match_quadrature():
    result = lb.maxent(LINE, [*STANDARD_MOMENTS, "skewness(x) = 0.5", "kurtosis(x) = 4"])
    moments = [integrate.quad(lambda x, k=k: x**k * result.pdf(x), -30, 30)[0] for k in range(5)]
    assert_allclose(moments, [1, 0, 1, 0.5, 4], atol=1e-8)


def test_std_alone_leaves_the_location_undetermined():
    with pytest.warns(lb.Note):
        result = lb.maxent(LINE, "sd(x) = 2")
    assert result.family == "Normal(0, 2)"
    assert min(result.rivals) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    "prior",
    [
        stats.norm(),
        stats.Normal(),
        "exp(-x^2/2)",
        lambda x: math.exp(-x * x / 2),
        lb.tilt(LINE, {"x^2": 0.5}),
    ],
)
def test_every_form_of_prior(prior):
    result = lb.maxent(LINE, "mean(x) = 3", prior=prior)
    assert result.pdf(2.5) == pytest.approx(stats.norm.pdf(0.5), rel=1e-9)
    assert result.divergence == pytest.approx(4.5)


def test_jump_in_a_python_function_is_resolved():
    assert lb.maxent(UNIT_INTERVAL, prior=lambda x: x < 0.5003).mean() == pytest.approx(
        0.25015, abs=1e-10
    )


@pytest.mark.parametrize(("observation", "error"), [(4, 1), (40, 0.5), (0.37, 1e-5)])
def test_bayes_rule_for_a_normal(observation, error):
    prior = lb.maxent(LINE, ["mean(x) = 0", "sd(x) = 2"])
    posterior = prior.update(stats.norm(observation, error))
    variance = 1 / (1 / 4 + 1 / error**2)
    assert_allclose(posterior.stats(), [variance * observation / error**2, variance], rtol=1e-8)
    assert posterior.log_evidence == pytest.approx(
        stats.norm.logpdf(observation, 0, math.hypot(2, error))
    )


@pytest.mark.parametrize(
    ("likelihood", "name"),
    [(lambda p: p**7 * (1 - p) ** 3, "Beta(8, 4)"), ("x^7000 * (1-x)^3000", "Beta(7001, 3001)")],
)
def test_bayes_rule_for_a_coin(likelihood, name):
    assert lb.maxent(UNIT_INTERVAL).update(likelihood).family == name


def test_tails_keep_their_relative_accuracy():
    normal = lb.tilt(LINE, {"x^2": 0.5})
    assert_allclose(normal.sf([6, 20]), stats.norm.sf([6, 20]), rtol=1e-8)
    assert normal.evaluate("P(x > 12)") == pytest.approx(stats.norm.sf(12), rel=1e-8, abs=0)
    assert normal.isf(1e-50) == pytest.approx(stats.norm.isf(1e-50))
    assert_array_equal(normal.cdf([-math.inf, math.inf, math.nan]), [0, 1, math.nan])
    assert normal.expect(np.exp, ub=0) == pytest.approx(math.exp(0.5) * stats.norm.cdf(-1))
    assert not hasattr(normal, "probabilities")


def test_attainable_range_includes_ends_where_the_prior_vanishes():
    assert lb.maxent(UNIT_INTERVAL, "mean(x) = 0.4", prior="x * (1 - x)").ranges == [(0, 1)]


def test_tail_is_not_truncated_where_its_formula_overflows():
    cauchy = lb.maxent(LINE, "mean(log(1 + x^2)) = log(4)")
    assert np.isnan(cauchy.mean())
    assert cauchy.evaluate("mean(abs(x))") == cauchy.moment(2) == math.inf
    assert cauchy.evaluate("mean(sqrt(abs(x)))") == pytest.approx(math.sqrt(2))


def test_mean_is_infinite_only_if_it_diverges():
    assert lb.maxent(LINE, prior=stats.cauchy()).evaluate("mean(abs(x))") == math.inf
    narrow = lb.maxent(HALF_LINE, ["mean(log(x)) = 0", "sd(log(x)) = 0.1"])
    assert narrow.evaluate("mean(exp(x))") == math.inf
    exponential = lb.maxent(HALF_LINE, "mean(x) = 1")
    assert exponential.evaluate("mean(exp(0.9 * x))") == pytest.approx(10)
    with pytest.raises(lb.NotConverged):
        exponential.evaluate("mean(exp(0.99 * x))")


@pytest.mark.parametrize("scale", [1e-30, 1e-21, 1e-10, 1e25])
def test_solution_is_scale_invariant(scale):
    facts = [f"mean(x) = {3 * scale}", f"sd(x) = {scale}"]
    result = lb.maxent(LINE, facts).ppf(LEVELS) / scale
    assert_allclose(result, stats.norm(3).ppf(LEVELS), rtol=1e-7)
    platykurtic = lb.maxent(LINE, [*facts, "kurtosis(x) = 2"])
    assert platykurtic.evaluate("kurtosis(x)") == pytest.approx(2)
    with pytest.raises(lb.NoMaximum):
        lb.maxent(LINE, [*facts, "skewness(x) = 0.5"])


@pytest.mark.parametrize("facts", [[], ["mean(x) <= 0.3"]])
def test_prior_with_a_nonintegrable_pole_has_no_maximum(facts):
    with pytest.raises(lb.NoMaximum):
        lb.maxent(UNIT_INTERVAL, facts, prior="1/x")


def test_attainable_range_includes_extrema_between_nodes():
    facts = ["mean((x - 0.3)^2) = 0.1", "mean(sin(7 * x)) = 0"]
    assert_allclose(lb.maxent(UNIT_INTERVAL, facts).ranges, [(0, 0.49), (-1, 1)], atol=1e-14)


@pytest.mark.parametrize("scale", [1e-20, 1e-9, 1e20])
def test_lognormal_under_a_scale_free_prior(scale):
    result = lb.maxent(
        HALF_LINE, [f"mean(log(x)) = {math.log(scale)}", "sd(log(x)) = 1"], prior="1/x"
    )
    assert_allclose(result.ppf(LEVELS), stats.lognorm(1, scale=scale).ppf(LEVELS), rtol=1e-8)


def test_interval_far_wider_than_the_std():
    assert lb.maxent("[-1e30,1e30]", STANDARD_MOMENTS).cdf(1) == pytest.approx(stats.norm.cdf(1))


def test_coefficient_of_variation_alone_has_no_maximum():
    with pytest.raises(lb.NoMaximum):
        lb.maxent(HALF_LINE, "sd(x) / mean(x) = 0.5")


def test_widely_separated_groups_each_get_their_normal():
    targets = {"mean": (1, 300), "sd": (1, 3)}
    facts = [f"{s}(t | g == {g}) = {v[g]}" for s, v in targets.items() for g in (0, 1)]
    result = lb.maxent({"g": [0, 1], "t": LINE}, facts)
    assert result.pdf(1, 302) == pytest.approx(0.75 * stats.norm.pdf(302, 300, 3))


def test_priors_on_counts():
    assert lb.maxent("0..inf", "mean(x) = 4", prior="1 / factorial(x)").family == "Poisson(4)"
    coins = lb.maxent("0..2001", "mean(x) = 800", prior="choose(2000, x)")
    assert_allclose(coins.pmf([750, 2001]), stats.binom.pmf([750, 2001], 2000, 0.4), rtol=1e-7)
    assert lb.maxent("0..inf", ["mean(x) = 4", "P(x % 2 == 0) = 1"]).pmf(0) == pytest.approx(1 / 3)


def test_conditioning_on_a_tail_that_underflows():
    exponential = lb.maxent(HALF_LINE, "mean(x) = 2")
    assert exponential.evaluate("mean(x | x > 2000)") == pytest.approx(2002)
    with pytest.raises(lb.InputError) as raised:
        exponential.evaluate("mean(x | x < 0)")
    assert raised.value.parameter == "statistic"


def test_jump_at_the_center_of_a_heavy_tailed_prior():
    assert lb.maxent(LINE, "P(x > 0) = 0.9", prior=stats.cauchy()).sf(1) == pytest.approx(0.45)


def test_each_mode_of_a_formula_is_found():
    assert lb.maxent(LINE, prior="exp(-(x - 1e6)^2) + exp(-x^2)").mean() == pytest.approx(5e5)


@pytest.mark.parametrize(
    "facts",
    [
        ["mean(x) = 0", "P(x > 0) = 1"],
        ["mean(x) = 0", "sd(x) = 1", "P(x == 0.5) = 1"],
        ["mean(x) = 5", "sd(x) = 0"],
    ],
)
def test_facts_that_need_a_point_mass_are_infeasible(facts):
    with pytest.raises(lb.Infeasible):
        lb.maxent(LINE, facts)


def test_certain_event_that_covers_the_support_has_zero_multiplier():
    assert lb.maxent(UNIT_INTERVAL, "P(x < 2) = 1").multipliers == [0]


def test_nearest_feasible_median_lies_just_above_a_lower_quantile():
    with pytest.raises(lb.Infeasible) as raised:
        lb.maxent("[0,365]", ["quantile(x, 0.05) = 52", "median(x) = 40"])
    assert 52 < raised.value.nearest[1] < 53


@pytest.mark.parametrize("upper", [1e50, 1e90])
def test_feature_whose_square_overflows_gives_the_right_result_or_an_error(upper):
    try:
        result = lb.maxent(lb.Interval(0, upper), "mean(x^2) = 9")
    except lb.NotConverged:
        assert upper**2 > math.sqrt(np.finfo(float).max)
    else:
        assert result.cdf(2) == pytest.approx(stats.halfnorm.cdf(2, scale=3))
