"""`lb.solve` matches labelled arguments by label."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastbias as lb
from leastbias.notes import capture_notes

FEATURES = pd.DataFrame({"u": [1.0, 0, 0, 0], "v": [0.0, 1, 0, 0]}, index=list("abcd"))
PRIOR = pd.Series({"d": 3.0, "c": 1.0, "b": 5.0, "a": 2.0})


@pytest.mark.parametrize("container", [pd.Series, dict])
def test_targets_and_prior_are_matched_to_columns_and_index(container):
    solution = lb.solve(FEATURES, container({"v": 0.5, "u": 0.1}), prior=container(dict(PRIOR)))
    assert_allclose(solution.probabilities, [0.1, 0.5, 0.1, 0.3])


def test_groups_and_counts_are_matched_by_label():
    groups = pd.Series({"c": "p", "d": "q", "b": "q", "a": "p"})
    solution = lb.solve(FEATURES, [1, 1], groups=groups, counts=pd.Series({"q": 10, "p": 4}))
    assert_allclose(solution.probabilities, [0.25, 0.1, 0.75, 0.9])


@pytest.mark.parametrize("labels", ["abcz", "abc", "abcdd"])
def test_unknown_omitted_and_repeated_labels_are_rejected(labels):
    with pytest.raises(lb.InputError) as raised:
        lb.solve(FEATURES, [0.1, 0.5], prior=pd.Series(1.0, index=list(labels)))
    assert raised.value.parameter == "prior"


def test_series_must_agree_if_features_are_unlabelled():
    lower, upper = pd.Series({"u": 0.0, "v": 0.4}), pd.Series({"v": 0.5, "u": 0.1})
    with pytest.raises(lb.InputError) as raised:
        lb.solve(np.array(FEATURES), lower=lower, upper=upper)
    assert raised.value.parameter == "upper"


def test_default_index_is_matched_by_position_with_a_note():
    with capture_notes() as notes:
        solution = lb.solve(FEATURES, pd.Series([0.1, 0.5]))
    assert_allclose(solution.probabilities, [0.1, 0.5, 0.2, 0.2])
    assert len(notes) == 1
