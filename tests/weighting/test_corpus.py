"""Other people's data, against figures from R's survey package, papers and another solver."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy.optimize import linprog

import leastbias as lb
from leastbias.weighting import read_ensemble


@pytest.fixture(scope="module")
def directory(corpus):
    return corpus / "weighting"


@pytest.fixture(scope="module")
def cases(directory):
    return json.loads((directory / "expected.json").read_text())["cases"]


@pytest.fixture(scope="module")
def trained(directory):
    return pd.read_csv(directory / "lalonde_nsw.csv").query("treat == 1")


def check_weights(result, computed):
    assert result.divergence == approx(computed["kl"], rel=1e-6)
    assert result.effective_sample_size == approx(computed["effective_sample_size"], rel=1e-6)
    assert result.design_effect == approx(computed["kish_design_effect"], rel=1e-6)
    largest = result.weights.max() / result.weights.sum()
    assert largest == approx(computed["largest_normalised_weight"], rel=1e-6)
    assert result.residual <= 1e-9


def test_with_no_terms_the_difference_is_welchs(directory, cases):
    table = pd.read_csv(directory / "lalonde_nsw.csv")
    effect = lb.reweight(table, treated="treat", terms=[]).estimate("re78", of="difference")
    assert effect.value == approx(cases["lalonde_experimental"]["computed"]["att"])
    assert effect.standard_error == approx(np.hypot(*table.groupby("treat").re78.sem()))


@pytest.mark.parametrize("name", ["lalonde_cps_8", "lalonde_cps_52"])
def test_entropy_balancing(directory, cases, trained, name):
    terms, computed = cases[name]["problem"]["terms"], cases[name]["computed"]
    result = lb.reweight(directory / "lalonde_cps.csv", match=trained, terms=terms)
    check_weights(result, computed)
    assert result.estimate("re78", of="difference").value == approx(computed["att"], rel=1e-7)
    if "multipliers" in computed:
        assert_allclose(-result.multipliers, computed["multipliers"], rtol=1e-6)


def test_psid_is_rejected_with_a_conflict_and_a_tolerance_that_works(directory, cases, trained):
    case, table = cases["lalonde_psid_52"], pd.read_csv(directory / "lalonde_psid.csv")
    terms = case["problem"]["terms"]
    with pytest.raises(lb.Infeasible) as caught:
        lb.reweight(table, match=trained, terms=terms)

    def is_feasible(subset):
        gaps = np.array([table.eval(term) - trained.eval(term).mean() for term in subset])
        rows = np.vstack([gaps / gaps.std(axis=1)[:, None], np.ones(len(table))])
        return linprog(np.zeros(len(table)), A_eq=rows, b_eq=[0] * len(subset) + [1]).success

    conflict = caught.value.conflict
    assert not is_feasible(conflict)
    assert all(is_feasible(set(conflict) - {term}) for term in conflict)
    assert case["computed"]["smallest_worst_imbalance_sd"] == approx(0.03633, abs=1e-5)
    assert caught.value.tolerance == 0.0364

    weights = lb.reweight(table, match=trained, terms=terms, tolerance=0.0364).weights
    for term in terms:
        residual = np.average(table.eval(term), weights=weights) - trained.eval(term).mean()
        assert abs(residual) <= (0.0364 + 1e-8) * table.eval(term).std(ddof=0)
    with pytest.raises(lb.Infeasible) as caught:
        lb.reweight(table, match=trained, terms=terms, tolerance=0.0363)
    assert caught.value.tolerance == 0.0364


@pytest.mark.parametrize("name", ["", "_joint", "_numeric", "_bounded"])
def test_raking_schools(directory, cases, name):
    problem, computed = (cases[f"api_rake{name}"][part] for part in ("problem", "computed"))
    facts = [f"total({column}) = {total}" for column, total in problem.get("totals", {}).items()]
    bounds = problem["bounds"] and (problem["bounds"]["lower"], problem["bounds"]["upper"])
    table = pd.read_csv(directory / "api_clus1.csv")
    result = lb.reweight(table, facts, margins=problem["margins"], base="pw", bounds=bounds)
    check_weights(result, computed)
    ratios = result.weights / table.pw
    assert result.weights.sum() == approx(6194, rel=1e-10)
    assert [ratios.min(), ratios.max()] == approx(
        [computed["smallest_ratio"], computed["largest_ratio"]]
    )
    for estimand, outcome in (("mean", "api00"), ("total", "enroll")):
        estimate = result.estimate(outcome, of=estimand, clusters="dnum", population=757)
        assert estimate.value == approx(computed[f"{estimand}_{outcome}"], rel=1e-8)
        if not bounds:
            assert estimate.standard_error == approx(computed[f"se_{estimand}_{outcome}"], rel=1e-7)
    if bounds:
        assert result.spread.bound_counts == (17, 17)


def list_views(table):
    mean, sd = table.mean(), table.std(ddof=0)
    equity = "mean(`Private Equity`) = 0.1"
    return {
        "fortitudo_views": [
            *(f"mean(`{a}`) = {mean[a]}" for a in ("Corp HY", "EM Debt", "DM Equity", "EM Equity")),
            *(f"sd(`{a}`) = {sd[a]}" for a in ("Corp HY", "EM Debt", "DM Equity")),
            equity,
            "corr(`Corp HY`, `EM Debt`) = 0.5",
            "sd(`EM Equity`) <= 0.2",
            "skewness(`DM Equity`) <= -0.75",
            "kurtosis(`DM Equity`) >= 3.5",
        ],
        "fortitudo_mean_vol": [equity, "sd(`Private Equity`) >= 0.33"],
        "fortitudo_ranking": [
            equity,
            "sd(`Private Equity`) <= 0.25",
            "mean(`Real Estate`) >= mean(Infrastructure)",
            "mean(`DM Equity`) >= mean(`Gov & MBS`)",
        ],
    }


@pytest.mark.parametrize("name", ["fortitudo_views", "fortitudo_mean_vol", "fortitudo_ranking"])
def test_entropy_pooling(directory, cases, name):
    table, computed = pd.read_csv(directory / "fortitudo_pnl.csv"), cases[name]["computed"]
    result = lb.reweight(table, list_views(table)[name])
    check_weights(result, computed)
    means = np.average(table, 0, result.weights)
    assert_allclose(means, computed["posterior_mean"], rtol=1e-6)
    variances = np.average((table - means) ** 2, 0, result.weights)
    assert_allclose(variances**0.5, computed["posterior_volatility"], rtol=1e-6)


def test_ensemble_reweighting(directory, cases):
    computed = cases["bme_theta_0.5"]["computed"]
    files = directory / "bme_couplings_calc.dat", directory / "bme_couplings_exp.dat"
    result = lb.reweight(*read_ensemble(*files), theta=0.5)
    check_weights(result, computed)
    assert_allclose([line.after for line in result.balance], computed["weighted_means"], rtol=1e-7)
    assert "1.152 before, 0.08784 after" in repr(result)
