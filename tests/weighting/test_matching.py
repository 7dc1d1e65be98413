"""The weights of the table to match, and the sampling error that its rows add."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import leastbias as lb

SAMPLE = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1.0, 3, 6, 8]}, index=list("abcd"))
REFERENCE = pd.DataFrame({"x": [0, 1, 1], "w": [1.0, 1, 2]}, index=[7, 5, 6])


def test_match_base_weights_the_targets(run, tmp_path):
    for match_base in ("w", REFERENCE.w.to_numpy(), REFERENCE.w.sort_index()):
        result = lb.reweight(SAMPLE, match=REFERENCE, match_base=match_base, terms="x")
        assert result.estimate("y").value == approx(0.25 * 2 + 0.75 * 7)
    SAMPLE.to_csv(sample := tmp_path / "sample.csv")
    REFERENCE.to_csv(match := tmp_path / "match.csv")
    options = ["--match", match, "--match-base", "w", "--terms", "x", "--json"]
    assert json.loads(run("weigh", sample, *options).stdout)["weights"] == approx(result.weights)


def test_match_base_needs_a_match():
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(SAMPLE, "mean(x) = 0.4", match_base="y")
    assert caught.value.parameter == "match_base"


@pytest.mark.parametrize("table", [SAMPLE, dict(SAMPLE)])
def test_a_series_of_base_weights_is_aligned_by_index(table):
    result = lb.reweight(table, "mean(x) >= 0", base=SAMPLE.y[::-1])
    assert result.weights == approx(SAMPLE.y.to_numpy())


@pytest.mark.parametrize(
    ("table", "base"),
    [
        (SAMPLE, SAMPLE.y.set_axis(list("abce"))),
        (SAMPLE, SAMPLE.y.reset_index(drop=True)),
        (SAMPLE, SAMPLE.y.set_axis(list("abca"))),
        (SAMPLE.to_dict("list"), SAMPLE.y.set_axis([3, 2, 0, 1])),
    ],
)
def test_a_series_with_other_labels_is_rejected(table, base):
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(table, "mean(x) >= 0", base=base)
    assert caught.value.parameter == "base"


def test_an_outcome_that_is_a_term_has_the_standard_error_of_the_match():
    rng = np.random.default_rng(0)
    sample, match = rng.normal(size=50), rng.normal(0.3, 1, size=30)
    result = lb.reweight({"x": sample}, match={"x": match}, terms="x", total=200)
    expected = 3 * match.std(ddof=1) / np.sqrt(30)
    assert result.estimate("3 * x").standard_error == approx(expected)
    assert result.estimate("3 * x", of="total").standard_error == approx(200 * expected)


@pytest.mark.parametrize(("estimand", "by"), [("mean", None), ("total", "g")])
def test_intervals_for_a_matched_estimate_cover_the_truth(estimand, by):
    rng, errors = np.random.default_rng(1), []
    for _ in range(200):
        x, g = rng.normal(size=400), rng.integers(2, size=400)
        sample = {"x": x, "g": g, "y": 2 * x + 4 * g + rng.normal(size=400)}
        match = {"x": rng.normal(0.4, 1, 150), "g": rng.random(150) < 0.7}
        match |= {"g": match["g"].astype(int), "w": rng.uniform(0.5, 2, 150)}
        result = lb.reweight(sample, match=match, match_base="w", terms="x", by=by, total=10)
        estimate = result.estimate("y", of=estimand)
        truth = 10 * (0.8 + 4 * 0.7) if by else 0.8 + 4 * 0.5
        errors.append((estimate.value - truth) / estimate.standard_error)
    assert 0.91 <= np.mean(np.abs(errors) < 1.96) <= 0.99
    assert np.std(errors) == approx(1, abs=0.12)


def test_a_match_of_one_row_states_known_targets():
    matched = lb.reweight(SAMPLE, match={"x": [0.5]}, terms="x").estimate("y")
    known = lb.reweight(SAMPLE, "mean(x) = 0.5").estimate("y")
    assert matched.standard_error == approx(known.standard_error)
    assert len(matched.notes) == 1


def test_a_match_may_lack_the_design_columns():
    result = lb.reweight(SAMPLE.assign(town=[1, 2, 1, 2]), match=REFERENCE, terms="x")
    estimate = result.estimate("y", clusters="town")
    assert estimate.standard_error == approx(np.hypot(1, 5 * REFERENCE.x.sem()))
    assert "'town'" in estimate.notes[0]
