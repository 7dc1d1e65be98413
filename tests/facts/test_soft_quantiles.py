import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import leastbias as lb


@pytest.mark.parametrize(
    ("levels", "targets", "noise"),
    [
        ([0.5], [30], [5]),
        ([0.5], [130], [5]),
        ([0.5], [30], [5000]),
        ([0.1, 0.5, 0.9], [10, 30, 45], [3, 5, 10]),
    ],
)
def test_noisy_quantiles_on_an_interval_minimize_the_closed_form_cost(levels, targets, noise):
    # The density is constant between consecutive quantiles.
    probabilities = np.diff([0, *levels, 1])

    def compute_cost(quantiles):
        widths = np.diff([0, *quantiles, 100])
        if widths.min() <= 0:
            return np.inf
        residuals = (quantiles - targets) / noise
        return probabilities @ np.log(probabilities / widths) + residuals @ residuals / 2

    options = {"xatol": 1e-8, "fatol": 1e-15}
    expected = minimize(compute_cost, 100 * np.array(levels), method="Nelder-Mead", options=options)
    facts = map("quantile(x, {}) = {} +- {}".format, levels, targets, noise)
    assert_allclose(lb.maxent("[0,100]", facts).reached, expected.x, atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_noisy_median_on_a_finite_support_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    support = np.arange(1, 41) / 10
    target, noise = rng.integers(-5, 45) / 10, rng.uniform(0.1, 4)

    def compute_cost(result, median):
        return result.divergence + ((median - target) / noise) ** 2 / 2

    expected = min(compute_cost(lb.maxent(support, f"median(x) = {q}"), q) for q in support)
    result = lb.maxent(support, f"median(x) = {target} +- {noise}")
    assert compute_cost(result, result.reached[0]) == pytest.approx(expected, abs=1e-8)


def test_inactive_noisy_bound_leaves_the_prior_unchanged():
    assert lb.maxent("[0,100]", "median(x) <= 70 +- 5").divergence == pytest.approx(0, abs=1e-12)


def test_noisy_quantile_is_not_part_of_a_conflict():
    with pytest.raises(lb.Infeasible) as error:
        lb.maxent("1..6", ["median(x) = 2 +- 1", "mean(x) = 7"])
    assert error.value.conflict == ("mean(x) = 7",)
