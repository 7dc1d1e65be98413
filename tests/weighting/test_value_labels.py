"""SPSS and Stata columns, which are codes with value labels."""

import pandas as pd
import pyreadstat
import pytest
from pytest import approx

import leastbias as lb

CODES = pd.DataFrame(
    {"sex": [1, 1, 1, 2, 2, 2], "trust": [1, 2, 3, 3, 1, 9], "trained": [0, 0, 1, 0, 0, 1]}
)
LABELS = {
    "sex": {1: "female", 2: "male"},
    "trust": {1: "low", 2: "some", 3: "high", 9: "declined"},
    "trained": {0: "waiting list", 1: "course"},
}


@pytest.fixture
def write_survey(tmp_path):
    def write(name="survey.sav", frame=CODES, labels=LABELS, **options):
        write_file = getattr(pyreadstat, f"write_{name[-3:]}")
        write_file(frame, str(tmp_path / name), variable_value_labels=labels, **options)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", ["survey.sav", "survey.dta"])
@pytest.mark.parametrize("levels", [("female", "Male"), (1, 2), ("1.0", "male")])
def test_margins_match_by_label_or_code(write_survey, name, levels):
    margins = {"sex": dict(zip(levels, (3, 6), strict=True))}
    assert lb.reweight(write_survey(name), margins=margins).weights == approx([1, 1, 1, 2, 2, 2])


def test_numeric_labels_are_told_from_codes(write_survey):
    frame = pd.DataFrame({"children": [1, 2, 3]})
    path = write_survey(frame=frame, labels={"children": {1: "0", 2: "1", 3: "2"}})
    for levels in ((0, 1, 2), (1, 2, 3)):
        margins = {"children": dict(zip(levels, (5, 6, 7), strict=True))}
        assert lb.reweight(path, margins=margins).weights == approx([5, 6, 7])
    path = write_survey(frame=frame, labels={"children": {1: "3", 2: "2", 3: "1"}})
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(path, margins=margins)
    assert caught.value.parameter == "margins"


def test_a_two_way_table_may_be_headed_by_codes(write_survey, tmp_path):
    (tmp_path / "margins.csv").write_text("trained/sex,1,2\n0,20,40\n1,30,60\n")
    result = lb.reweight(write_survey(), margins=tmp_path / "margins.csv")
    assert result.weights == approx([10, 10, 30, 20, 20, 60])


@pytest.mark.parametrize(
    "fact",
    [
        "P(sex == 'male') = 0.75",
        "P('female' != sex) = 0.75",
        "P(sex in ('male', 7)) = 0.75",
        "P(sex > 1) = 0.75",
        "mean(sex) = 1.75",
        "mean(max(sex, 0)**2) = 3.25",
    ],
)
def test_facts_use_labels_or_codes(write_survey, fact):
    assert lb.reweight(write_survey(), fact).weights == approx([0.5] * 3 + [1.5] * 3)


def test_a_declared_missing_code_is_no_answer(write_survey):
    result = lb.reweight(write_survey(missing_ranges={"trust": [9]}), "mean(sex) = 1.5")
    for outcome, expected in (("trust == 'high'", 0.4), ("trust", 2)):
        with pytest.raises(lb.InputError) as caught:
            result.estimate(outcome)
        assert "row 6" in caught.value.location
        estimate = result.estimate(outcome, skip_missing=True)
        assert (estimate.value, estimate.skipped_row_count) == (approx(expected), 1)


def test_a_missing_label_may_be_a_code(write_survey):
    options = {"margins": {"trust": {1: 0.4, 2: 0.2, 3: 0.4}}, "missing": "ignore"}
    assert lb.reweight(write_survey(), missing_labels=[9], **options).weights == approx([1] * 6)


def test_the_treated_may_be_marked_by_a_labelled_code(write_survey):
    result = lb.reweight(write_survey(), treated="trained", terms=["sex == 'male'"])
    assert result.estimate("trust", of="difference").value == approx(6 - 1.75)


def test_a_match_is_compared_by_label_whatever_its_codes(write_survey):
    path = write_survey()
    recoded = write_survey(
        "other.sav", pd.DataFrame({"sex": [1, 1, 1, 2]}), {"sex": {1: "male", 2: "female"}}
    )
    for match in (recoded, {"sex": ["male"] * 3 + ["female"]}):
        result = lb.reweight(path, match=match, terms=["sex == 'male'"])
        assert result.weights == approx([0.5] * 3 + [1.5] * 3)
        with pytest.raises(lb.InputError) as caught:
            lb.reweight(path, match=match, terms=["sex"])
        assert caught.value.parameter == "match"


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_the_output_keeps_value_labels(run, write_survey, tmp_path, suffix):
    output = tmp_path / f"weighted.{suffix}"
    assert run("weigh", write_survey(), "mean(sex) = 1.75", "-o", output).exit_code == 0
    frame, metadata = getattr(pyreadstat, f"read_{suffix}")(str(output))
    assert metadata.variable_value_labels == LABELS
    assert list(frame.weight) == approx([0.5] * 3 + [1.5] * 3)
