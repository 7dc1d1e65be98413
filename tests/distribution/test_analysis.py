import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import leastbias as lb

DIE = lb.maxent(range(1, 7), "mean(x) = 4.5")


def enumerate_counts(trials):
    """Return all counts of a die with mean 4.5, and the log multiplicity of each."""
    first_four = np.array(list(itertools.product(range(trials // 2 + 1), repeat=4)))
    remainder = trials - first_four.sum(axis=1)
    sixes = round(4.5 * trials) - first_four @ [1, 2, 3, 4] - 5 * remainder
    counts = np.column_stack([first_four, remainder - sixes, sixes])
    counts = counts[(counts >= 0).all(axis=1)]
    return counts, -special.gammaln(counts + 1).sum(axis=1)


def test_jaynes_band():
    band = DIE.concentration(1000)
    assert (round(band.width, 5), band.degrees_of_freedom) == (0.00474, 4)
    assert "0.00474 nats" in repr(band)


def test_band_contains_its_proportion_of_all_sequences():
    counts, log_ways = enumerate_counts(60)
    is_in_band = stats.entropy(counts, axis=1) >= DIE.concentration(60).lower
    assert special.softmax(log_ways)[is_in_band].sum() == pytest.approx(0.95, abs=0.015)


def test_multiplicity_ratio_matches_enumeration():
    coin = lb.maxent([0, 1, 2], "mean(x) = 1")
    histograms = [
        tuple(np.bincount(sequence, minlength=3))
        for sequence in itertools.product(range(3), repeat=6)
    ]
    ratio = histograms.count((2, 2, 2)) / histograms.count((1, 4, 1))
    assert coin.log_ways([1, 4, 1], 6) == pytest.approx(math.log(ratio))


def test_p_values_are_uniform_under_the_null_hypothesis():
    draws = np.random.default_rng(0).multinomial(2000, DIE.probabilities, 200)
    assert stats.kstest([DIE.test(counts).p_value for counts in draws], "uniform").pvalue > 0.01


def test_g_test_rejects_counts_that_need_another_fact():
    counts = [50, 300, 110, 170, 240, 350]
    result = DIE.test(counts)
    assert result.p_value < 1e-10 and result.surprise == 2
    fair = lb.maxent(range(1, 7)).test(counts)
    assert fair.statistic == pytest.approx(stats.power_divergence(counts, lambda_=0).statistic)


def test_entropic_prior_without_facts_or_alpha_is_jeffreys():
    samples = lb.maxent(range(8)).entropic_prior(0).rvs(1500)
    assert stats.kstest(samples[:, 0], stats.beta(0.5, 3.5).cdf).pvalue > 1e-3
    assert stats.kstest(samples[:, :4].sum(axis=1), stats.beta(2, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("alpha", [3, 1000])
def test_entropic_prior_moments_match_quadrature(alpha):
    prior = lb.maxent([0, 1, 2], "mean(x) = 0.8", prior=[1, 2, 3]).entropic_prior(alpha)
    angle = np.linspace(0, np.pi / 2, 2001)[1:-1]
    last_probability = 0.4 * np.sin(angle) ** 2
    p = np.column_stack([0.2 + last_probability, 0.8 - 2 * last_probability, last_probability])
    logs = -alpha * stats.entropy(p, [1, 2, 3], axis=1) - np.log(p).sum(axis=1) / 2
    assert_allclose(prior.logpdf(p), logs)
    weights = special.softmax(logs + np.log(np.sin(2 * angle)))
    std = np.sqrt(weights @ (p - weights @ p) ** 2)
    assert_allclose(prior.std(), std, rtol=0.06)
    assert (np.abs(prior.mean() - weights @ p) < 0.08 * std).all()
    assert prior.logpdf([0.2, 0.3, 0.5]) == -math.inf


def test_entropic_prior_samples_satisfy_the_facts_and_follow_the_seed():
    facts = ["mean(x) = 4.5", "P(x == 6) <= 0.3", "P(x == 1) = 0"]
    prior = lb.maxent(range(1, 7), facts).entropic_prior(20)
    samples = prior.rvs(200, random_state=1)
    assert_allclose(samples @ np.vander(range(1, 7), 2), [[4.5, 1]] * 200, rtol=1e-8)
    assert samples[:, 5].max() <= 0.3 + 1e-8 and not samples[:, 0].any()
    assert samples[:, 1:].std(axis=0).min() > 0.01
    assert (prior.rvs(200, random_state=1) == samples).all()
