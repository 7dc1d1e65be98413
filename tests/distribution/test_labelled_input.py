"""A Series, a DataFrame or a dict is matched to the outcomes by label."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import leastbias as lb

PRODUCT = {"size": ["s", "l"], "n": [1, 2, 3]}
CROSSTAB = pd.DataFrame({3: [6, 3], 1: [4, 1], 2: [5, 2]}, index=["l", "s"])
NAMED = CROSSTAB.rename_axis(index="size", columns="n")


def test_series_as_prior_and_likelihood():
    weights, expected = pd.Series({"z": 5, "x": 1, "y": 4}), [0.1, 0.4, 0.5]
    assert_allclose(lb.maxent(list("xyz"), prior=weights).probabilities, expected)
    assert_allclose(lb.tilt(list("xyz"), {}, prior=weights).probabilities, expected)
    assert_allclose(lb.maxent(list("xyz")).update(weights).probabilities, expected)


@pytest.mark.parametrize("prior", [CROSSTAB, NAMED.T, CROSSTAB.stack(), NAMED.T.stack()])
def test_crosstab_and_multiindex_as_prior(prior):
    assert_allclose(lb.maxent(PRODUCT, prior=prior).probabilities, np.arange(1, 7) / 21)


def test_dict_of_series_as_prior():
    prior = {"n": pd.Series({3: 2, 2: 1, 1: 1}), "size": pd.Series({"l": 3, "s": 1})}
    assert_allclose(16 * lb.maxent(PRODUCT, prior=prior).probabilities, [1, 1, 2, 3, 3, 6])


def test_dict_of_series_as_data():
    data = {"a": pd.Series({"p": 0, "q": 1, "r": 1}), "b": pd.Series({"r": 1, "q": 1, "p": 0})}
    result = lb.maxent({"a": [0, 1], "b": [0, 1]}, "P(a == 1 and b == 1)", data=data)
    assert result.reached == pytest.approx([2 / 3])


def test_two_columns_of_one_frame_stay_paired():
    frame = pd.DataFrame({"energy": [2, 0, 1], "states": [5, 1, 4]}).sort_values("energy")
    result = lb.maxent(frame["energy"], prior=frame["states"])
    assert_allclose(result.probabilities, [0.1, 0.4, 0.5])


@pytest.mark.parametrize("labels", ["xyw", "xy", "xyzz"])
def test_mismatched_labels_are_rejected(labels):
    with pytest.raises(lb.InputError) as raised:
        lb.maxent(list("xyz"), prior=pd.Series(1, index=list(labels)))
    assert raised.value.parameter == "prior"


def test_counts_are_matched_by_label_and_may_omit_an_outcome():
    prior = np.array([0.1, 0.2, 0.3, 0.4])
    result = lb.maxent(list("abcd"), prior=prior)
    counts = pd.Series(list("c" * 20 + "a" * 12 + "d" * 8)).value_counts()
    expected = 2 * 40 * stats.entropy([12, 0, 20, 8], prior)
    assert result.test(counts).statistic == pytest.approx(expected)
    assert result.log_ways(counts, 40) == pytest.approx(result.log_ways([12, 0, 20, 8], 40))
    reversed_result = lb.maxent(list("dcba"), prior=prior[::-1])
    assert result.log_ways(reversed_result, 40) == pytest.approx(0, abs=1e-9)


def test_points_are_matched_to_variables_by_label():
    result = lb.maxent({"a": [0, 1], "b": [0, 1]}, prior=[1, 2, 3, 4])
    frame = pd.DataFrame({"b": [1, 0], "a": [0, 1]})
    assert_allclose(result.pmf(frame), [0.2, 0.3])
    assert_allclose(result.pmf({"b": frame["b"], "a": frame["a"][::-1]}), [0.3, 0.2])
    assert result.pmf(frame.iloc[0]) == pytest.approx(0.2)
    with pytest.raises(lb.InputError):
        result.pmf(frame.rename(columns={"a": "c"}))


def test_multipliers_and_expectations_as_series():
    assert lb.tilt([0, 1], pd.Series({"x": np.log(3)})).mean() == pytest.approx(0.25)
    state = lb.density_matrix(["X", "Z"], pd.Series({"Z": 0.6, "X": 0.2}))
    assert_allclose(state.matrix, [[0.8, 0.1], [0.1, 0.2]], atol=1e-9)
