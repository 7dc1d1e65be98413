import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from leastbias import InputError
from leastbias.facts import WeightedSample, fill_target, parse_expression, parse_fact
from leastbias.facts.expressions import combine_terms
from leastbias.facts.statistics import find_affine_form, measure_moments

VARIABLES = {"x": float, "y": float}
ROW_COUNT = 200
RNG = np.random.default_rng(0)
x, y = RNG.gamma(2, size=ROW_COUNT), RNG.integers(1, 7, ROW_COUNT)
SAMPLE = WeightedSample({"x": x, "y": y}, np.full(ROW_COUNT, 1 / ROW_COUNT))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("E[x]", x.mean()),
        ("total(x | y > 3)", x[y > 3].sum()),
        ("sd(x)", x.std()),
        ("var(x given y > 3)", x[y > 3].var()),
        ("cov(x, y)", np.cov(x, y, ddof=0)[0, 1]),
        ("corr(x, y)", np.corrcoef(x, y)[0, 1]),
        ("skewness(x)", stats.skew(x)),
        ("kurtosis(x)", stats.kurtosis(x, fisher=False)),
        ("excess_kurtosis(x)", stats.kurtosis(x)),
        ("quantile(x, 0.9)", np.quantile(x, 0.9, method="inverted_cdf")),
        ("median(x | y > 3)", np.quantile(x[y > 3], 0.5, method="inverted_cdf")),
        ("P(x > 1 | y == 2)", (x[y == 2] > 1).mean()),
        ("mean(log(y - 1) | y > 1)", np.log(y[y > 1] - 1).mean()),
        ("mean(x) / mean(y)", x.mean() / y.mean()),
        ("sd(x + 1e9)", x.std()),
    ],
)
def test_statistic_matches_numpy_and_scipy(text, expected):
    fact = parse_fact(text, VARIABLES, total=ROW_COUNT)
    assert fact.evaluate(SAMPLE) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    "text",
    ["sd(x)", "corr(x, y)", "kurtosis(x | y > 2)", "abs(mean(y - 9)) / mean(x | y < 4)"],
)
def test_linearization_matches_finite_differences(text):
    fact = parse_fact(f"{text} = 1", VARIABLES)
    constraint = fact.linearize(measure_moments([fact.statistic], SAMPLE))
    feature = constraint.feature(SAMPLE.columns)
    step = 1e-7 * stats.zscore(np.random.default_rng(1).normal(size=ROW_COUNT))
    forward = fact.evaluate(WeightedSample(SAMPLE.columns, SAMPLE.probabilities + step))
    backward = fact.evaluate(WeightedSample(SAMPLE.columns, SAMPLE.probabilities - step))
    assert feature @ step == pytest.approx((forward - backward) / 2, rel=1e-5)
    assert feature.mean() - constraint.target == pytest.approx(fact.evaluate(SAMPLE) - 1)


def test_affine_form_matches_the_statistic():
    form = find_affine_form(parse_fact("1 - (2 * mean(x) - mean(y) * 3) / 4", VARIABLES).statistic)
    assert_allclose(combine_terms(form.terms)(SAMPLE.columns), -x / 2 + 0.75 * y)
    assert form.offset == 1


@pytest.mark.parametrize("text", ["mean(x) * mean(y)", "1 / mean(x)", "mean(x | y > 1)", "var(x)"])
def test_nonlinear_statistic_has_no_affine_form(text):
    assert find_affine_form(parse_fact(text, VARIABLES).statistic) is None


def test_added_condition_is_combined_with_existing_conditions():
    fact = parse_fact("2 * mean(x | y > 2) - mean(x)", VARIABLES)
    conditional = fact.with_condition(parse_expression("y < 5", VARIABLES))
    expected = 2 * x[(y > 2) & (y < 5)].mean() - x[y < 5].mean()
    assert conditional.evaluate(SAMPLE) == pytest.approx(expected)


def test_missing_target_is_filled_from_data():
    fact = fill_target(parse_fact("mean(x)", VARIABLES), SAMPLE)
    assert fact.lower == fact.upper == pytest.approx(x.mean())


@pytest.mark.parametrize(("text", "data"), [("mean(x)", None), ("mean(x | y > 6)", SAMPLE)])
def test_target_that_cannot_be_filled_is_an_error(text, data):
    with pytest.raises(InputError) as error:
        fill_target(parse_fact(text, VARIABLES), data)
    assert error.value.location == repr(text)
