import json
import os

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import leastbias as lb

VALUES = np.random.default_rng(0).gamma(3, 2, 300)


@pytest.mark.parametrize(
    "data",
    [
        VALUES,
        list(VALUES),
        {"x": VALUES},
        pd.DataFrame({"id": 1, "X": VALUES}),
        pl.DataFrame({"v": VALUES}),
    ],
)
def test_targets_from_data_give_maximum_likelihood(data):
    fit = lb.maxent("[0,inf)", ["mean(x)", "mean(log(x))"], data=data)
    assert_allclose(
        fit.pdf([1, 5]), stats.gamma.pdf([1, 5], *stats.gamma.fit(VALUES, floc=0)), rtol=1e-7
    )


def test_headerless_column_keeps_its_first_row(run, tmp_path):
    (tmp_path / "d.txt").write_text("6\n1\n2\n")
    result = run("solve", "--over", "1..6", "mean(x)", "--data", tmp_path / "d.txt", "--json")
    assert json.loads(result.stdout)["mean"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("content", "location"),
    [
        ("g,x\na,1\nb,NaN\n", "row 3"),
        ("g,x\na,1\nb,-4\n", "row 3, column 'x'"),
        ("g,x\na,1\nb,2,3\nc,1\n", "row 3"),
        ("g,y\na,1\n", "'x'"),
        ("g,x\na,1\n,2\n", "row 3, column 'g'"),
        ("", "d.csv"),
    ],
)
def test_invalid_data_give_one_line_with_the_location(run, tmp_path, content, location):
    (tmp_path / "d.csv").write_text(content)
    result = run("solve", "--over", "[0,9]", "mean(x)", "--data", tmp_path / "d.csv", "--by", "g")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert location in result.stderr


def test_each_vowel_gets_its_sample_mean_and_std(corpus, run, tmp_path):
    path = corpus / "grammar" / "vowels_peterson_barney.csv"
    arguments = ["--over", "f1=(-inf,inf)", "--data", path, "--by", "vowel", "mean(f1)", "sd(f1)"]
    fit = json.loads(run("solve", *arguments, "--json", "--plot", tmp_path / "v.png").stdout)
    for vowel, f1 in pd.read_csv(path).groupby("vowel")["f1"]:
        group = fit["groups"][vowel]
        assert (group["mean"], group["std"]) == pytest.approx((f1.mean(), f1.std(ddof=0)))


def test_shared_multiplier_pools_the_variance(corpus):
    table = pd.read_csv(corpus / "grammar" / "vowels_peterson_barney.csv")
    fit = lb.maxent({"f1": lb.Interval()}, "mean(f1)", shared="mean(f1^2)", data=table, by="vowel")
    residuals = table["f1"] - table.groupby("vowel")["f1"].transform("mean")
    std = residuals.std(ddof=0)
    assert_allclose([vowel.std() for vowel in fit.values()], std, rtol=1e-8)
    assert fit.multipliers[0] == pytest.approx(1 / (2 * std**2))
    assert fit["i"].multipliers[0] == pytest.approx(-fit["i"].mean() / std**2)
    assert fit.log_likelihood == pytest.approx(stats.norm.logpdf(residuals, 0, std).sum())
    assert "mean(f1^2)" in repr(fit)


def test_sharing_on_a_finite_support_is_logistic_regression():
    data = {"dose": [1] * 4 + [2] * 4, "x": [0, 0, 0, 1, 0, 1, 1, 1]}
    fit = lb.maxent([0, 1], shared="mean(x * where(dose == '1', -1, 1))", data=data, by="dose")
    assert_allclose([fit[1].mean(), fit[2].mean()], [0.25, 0.75])


@pytest.mark.parametrize("jac", ["2-point", lambda p: 2 * p])
def test_scipy_constraints_match_a_conic_solver(jac):
    p, x = cp.Variable(6), np.arange(1, 7)
    constraints = [cp.sum(p) == 1, p @ x == 4.5, cp.sum_squares(p) <= 0.225, p[0] >= p[1] / 2]
    cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), constraints).solve(cp.CLARABEL)
    facts = [
        "mean(x) = 4.5",
        optimize.NonlinearConstraint(lambda p: p @ p, -np.inf, 0.225, jac=jac),
        optimize.LinearConstraint([1, -0.5, 0, 0, 0, 0], 0),
    ]
    assert_allclose(lb.maxent(x, facts).probabilities, p.value, atol=2e-5)


def test_nonconvex_constraint_has_several_maxima():
    with pytest.warns(lb.Note):
        fit = lb.maxent(range(3), optimize.NonlinearConstraint(lambda p: p @ p, 0.5, 0.5))
    assert min(fit.rivals) == pytest.approx(0, abs=1e-6)
    assert_allclose(np.sort(fit.probabilities), [1 / 6, 1 / 6, 2 / 3], atol=1e-7)


def test_infeasible_scipy_constraint_is_named():
    with pytest.raises(lb.Infeasible) as raised:
        lb.maxent(range(6), optimize.NonlinearConstraint(lambda p: p @ p, 0, 0.1))
    assert raised.value.conflict == ("fact 1",)


def test_many_groups_share_the_pooled_variance():
    rng, codes = np.random.default_rng(0), np.arange(400) % 40
    x = rng.normal(500, 300, 40)[codes] + rng.normal(size=400) * rng.uniform(5, 60, 40)[codes]
    data, means = {"g": codes, "x": x}, np.bincount(codes, x) / 10
    fit = lb.maxent(lb.Interval(), "mean(x)", shared="mean(x^2)", data=data, by="g")
    pooled_variance = np.mean((x - means[codes]) ** 2)
    assert fit.multipliers[0] == pytest.approx(1 / (2 * pooled_variance), rel=1e-7)
    assert fit[7].stats() == pytest.approx((means[7], pooled_variance), rel=1e-7)
    with pytest.raises(lb.InputError) as raised:
        lb.maxent(lb.Interval(), "median(x)", shared="mean(x^2)", data=data, by="g")
    assert raised.value.parameter == "shared"


def test_error_in_one_group_keeps_its_fields_and_names_the_group():
    data = {"g": ["left", "left", "right", "right"], "x": [0.2, 0.6, 1, 1]}
    with pytest.raises(lb.Infeasible) as raised:
        lb.maxent("[0,1]", "mean(x)", data=data, by="g")
    assert raised.value.conflict == ("mean(x) = 1",)
    assert "g = right" in str(raised.value)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs a path for a pipe")
def test_observations_without_a_header_are_read_from_a_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"2\n3\n7\n")
    os.close(write_descriptor)
    try:
        result = lb.maxent(range(10), "mean(x)", data=f"/dev/fd/{read_descriptor}")
    finally:
        os.close(read_descriptor)
    assert result.mean() == pytest.approx(4)
