"""The local maximization of a latent likelihood."""

import pytest

import leastbias as lb


@pytest.mark.parametrize("seed", [0, 4, 6])
def test_a_start_on_a_flat_ridge_keeps_weights_that_can_be_evaluated(corpus, seed):
    # For these seeds no start finds the global maximum, and undamped steps reach weights of 1e10.
    tableaux = lb.grammar.read(corpus / "grammar" / "ts2000_lang1.csv")
    fit = lb.grammar.fit(tableaux, restarts=3, seed=seed)
    assert max(fit.weights.values()) < 1e5
