"""Facts on totals determine the sum of the weights."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from table_helpers import stream_parquet

import leastbias as lb

FARMS = pd.DataFrame(
    {"dairy": [1, 1, 0, 0, 0], "acres": [5.0, 9, 2, 4, 6], "w": [10.0, 30, 20, 20, 20]}
)
COUNTS = ["total(dairy) = 80", "total(1 - dairy) = 90"]


@pytest.fixture(scope="module")
def table(create_people):
    return create_people(400).assign(town=lambda t: t.index % 40, size=lambda t: np.exp(t.x / 3))


def test_totals_of_categories_poststratify():
    result = lb.reweight(FARMS, COUNTS, base="w")
    assert result.weights == approx([20, 60, 30, 30, 30], rel=1e-9)
    assert [(line.before, line.after) for line in result.balance] == [
        approx((40, 80)),
        approx((60, 90)),
    ]
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize("options", [{"total": 100}, {"margins": {"dairy": {0: 150, 1: 50}}}])
def test_a_total_or_counts_fix_the_sum(options):
    with pytest.raises(lb.Infeasible):
        lb.reweight(FARMS, COUNTS, base="w", **options)


@pytest.mark.parametrize("base", [None, "w"])
def test_noisy_totals_are_nearly_met_at_any_scale(base):
    facts = ["total(dairy) = 8e6 +- 1e3", "total(1 - dairy) = 9e6 +- 1e3"]
    weights = lb.reweight(FARMS, facts, base=base).weights
    assert [weights[:2].sum(), weights[2:].sum()] == approx([8e6, 9e6], abs=100)


@pytest.mark.parametrize("fact", ["total(size) <= 1e9", "total(x) = 2 * total(size - 1)"])
def test_totals_that_set_no_scale_keep_the_sum(table, margins, fact):
    result = lb.reweight(table, fact, margins=margins, base="base")
    assert result.weights.sum() == approx(table.base.sum())


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("bounds", [None, (0.8, 1.7)])
def test_weights_minimize_the_raking_distance(table, tmp_path, bounds, is_streamed):
    table.to_parquet(path := tmp_path / "rows.parquet")
    facts = ["total(size) = 740", "total(sex == 'f') >= 330", "total(y) <= 1e6"]
    source = stream_parquet(path, 1200) if is_streamed else table
    result = lb.reweight(source, facts, base="base", bounds=bounds)
    w, base = cp.Variable(len(table)), table.base.to_numpy()
    constraints = [
        w @ table["size"].to_numpy() == 740,
        w @ np.array(table.sex == "f", float) >= 330,
    ]
    if bounds:
        constraints += [w >= bounds[0] * base, w <= bounds[1] * base]
    cp.Problem(cp.Minimize(cp.sum(cp.kl_div(w, base))), constraints).solve(cp.CLARABEL)
    assert_allclose(result.weights, w.value, rtol=1e-3)
    assert not bounds or sum(result.spread.bound_counts) > 0


@pytest.mark.parametrize(
    "options",
    [
        {"facts": []},
        {"facts": ["mean(y) = 100.3"], "bounds": (0.6, 1.5)},
        {"facts": ["100.5 <= mean(y) <= 101", "mean(x) = 0.2 +- 0.01"]},
        {"facts": ["sd(x) = 1.2"]},
    ],
)
def test_one_total_scales_the_weights_if_there_is_no_base(table, margins, options):
    expected = lb.reweight(table, margins=margins, **options).weights
    options = {**options, "facts": ["total(size) = 5e6", *options["facts"]]}
    weights = lb.reweight(table, margins=margins, **options).weights
    assert_allclose(weights, expected * 5e6 / (expected @ table["size"]), rtol=1e-6)


def test_each_group_gets_its_own_sum(table):
    result = lb.reweight(table, ["total(size) = 900", "total(x) = 50"], by="region")
    for _, rows in result.frame().groupby("region"):
        assert [rows.weight @ rows["size"], rows.weight @ rows.x] == approx([900, 50])


def test_a_total_of_zero_gives_exact_zeros():
    result = lb.reweight(FARMS, [*COUNTS, "total(acres == 2) = 0"], base="w")
    assert list(result.weights) == approx([20, 60, 0, 45, 45], rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("facts", "bounds", "conflict"),
    [
        ([*COUNTS, "total(acres) = 100"], None, {"total(acres) = 100"}),
        ([*COUNTS, "mean(dairy) = 0.5"], None, {*COUNTS, "mean(dairy) = 0.5"}),
        (["total(acres) <= 900", "mean(dairy) = 2"], None, {"mean(dairy) = 2"}),
        (COUNTS, (0.5, 1.8), {COUNTS[0]}),
    ],
)
def test_a_conflict_holds_at_every_sum(facts, bounds, conflict):
    with pytest.raises(lb.Infeasible) as caught:
        lb.reweight(FARMS, facts, base="w", bounds=bounds)
    assert conflict <= set(caught.value.conflict)
    with pytest.raises(lb.Infeasible):
        lb.reweight(FARMS, caught.value.conflict, base="w", bounds=bounds)


def test_bounds_need_not_include_one():
    weights = lb.reweight(FARMS, "total(acres) = 5.6e4", base="w", bounds=(80, 110)).weights
    assert weights @ FARMS.acres == approx(5.6e4)
    assert (weights / FARMS.w).between(80 - 1e-9, 110 + 1e-9).all()


def test_a_fact_that_mixes_totals_and_means_needs_a_total():
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(FARMS, "total(dairy) + mean(acres) = 9")
    assert caught.value.parameter == "total"


def test_a_bare_total_is_that_of_the_match():
    facts = ["total(dairy)", "total(1 - dairy)"]
    result = lb.reweight(FARMS[1:3], facts, match=FARMS, match_base="w")
    assert result.weights == approx([40, 60])
    expected = np.sqrt(5) * np.std(FARMS.w * FARMS.dairy, ddof=1)
    assert result.estimate("dairy", of="total").standard_error == approx(expected)


@pytest.mark.parametrize("estimand", ["mean", "total"])
def test_standard_errors_equal_those_with_counts_in_a_margin(table, estimand):
    facts = ["total(sex == 'f') = 3000", "total(sex == 'm') = 2000", "total(x) = 400"]
    for base in (None, "base"):
        free = lb.reweight(table, facts, base=base)
        fixed = lb.reweight(table, facts[2], margins={"sex": {"f": 3000, "m": 2000}}, base=base)
        actual, expected = (r.estimate("y", of=estimand, clusters="town") for r in (free, fixed))
        assert (actual.value, actual.standard_error) == approx(
            (expected.value, expected.standard_error)
        )


@pytest.mark.parametrize("base", [None, "base"])
def test_standard_errors_agree_with_the_jackknife(table, base):
    target = 1.01 * table["size"] @ (table.base if base else np.ones(len(table)))

    def estimate_total(rows):
        rows = rows.assign(base=rows.base * len(table) / len(rows))
        result = lb.reweight(rows, f"total(size) = {target}", base=base)
        return result.estimate("y", of="total", clusters="town")

    values = [estimate_total(table[table.town != town]).value for town in range(40)]
    assert estimate_total(table).standard_error == approx(np.std(values) * 39**0.5, rel=0.03)


def test_a_bare_total_keeps_its_sampling_error_when_the_sum_is_fixed():
    result = lb.reweight(FARMS[1:3], "total(dairy)", match=FARMS, match_base="w", total=200)
    assert result.weights == approx([40, 160])
    expected = np.sqrt(5) * np.std(FARMS.w * FARMS.dairy, ddof=1)
    assert result.estimate("dairy", of="total").standard_error == approx(expected)


def test_a_tolerance_applies_to_totals_at_their_own_scale():
    result = lb.reweight(FARMS, ["total(1) = 1000", "total(dairy) = 900"], base="w", tolerance=0.1)
    assert result.weights @ FARMS.dairy == approx(900 - 0.1 * 1000 * FARMS.dairy.std(ddof=0))
