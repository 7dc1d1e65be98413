import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastbias as lb
from leastbias.grammar import fit, validate
from leastbias.grammar.cross_validation import iter_folds


def test_there_are_fewer_folds_if_there_are_few_tableaux(devoicing):
    assert validate(devoicing, [1], by="tableau").held_out.shape == (1, 6)


@pytest.mark.parametrize("by", ["token", "tableau"])
def test_folds_partition_the_data_and_are_scored_by_fits_to_the_rest(devoicing, by):
    def score_fold(counts, sigma):
        result = fit(devoicing.replace_counts(devoicing.counts - counts), sigma=sigma)
        return result.score(devoicing.replace_counts(counts))

    folds = list(iter_folds(devoicing, 3, by, seed=0))
    assert np.array_equal(sum(folds), devoicing.counts)
    totals = np.add.reduceat(folds, devoicing.groups.starts, axis=1)
    assert np.ptp((totals if by == "token" else totals > 0).sum(axis=1)) <= 1
    expected = [[score_fold(counts, sigma) for counts in folds] for sigma in (1, 5, None)]
    assert_allclose(validate(devoicing, [1, 5, math.inf], folds=3, by=by).held_out, expected, 1e-6)


def test_the_best_sigma_is_the_standard_deviation_of_the_true_weights(simulate_tableaux):
    weights = np.random.default_rng(0).normal(0, 0.3, 30)
    tableaux = simulate_tableaux(weights, tableau_count=60, tokens=3)
    assert validate(tableaux, [0.01, 0.3, 30], by="tableau", negative=True).best_sigma == 0.3


@pytest.mark.parametrize(
    ("divisor", "options", "parameter"),
    [(1, {"by": "tableau", "folds": 7}, "folds"), (7, {}, "by"), (1, {"by": "speaker"}, "by")],
)
def test_impossible_folds_are_an_error(devoicing, divisor, options, parameter):
    with pytest.raises(lb.InputError) as raised:
        validate(devoicing.replace_counts(devoicing.counts / divisor), **options)
    assert raised.value.parameter == parameter
