"""The rules for α, against their definitions evaluated on the unreduced kernel."""

from typing import NamedTuple

import numpy as np
import pytest
from reconstruction.models import compute_l1_distance, create_case

from leastbias.notes import Note

CASE = create_case("two peaks", 1e-4, 0)


class Statistics(NamedTuple):
    chi_squared: float
    entropy: float
    effective_dof: float
    log_evidence: float


@pytest.fixture(scope="module")
def result():
    return CASE.compute_spectrum()


def compute_statistics(result):
    w, beta, noise = result.grid, CASE.options["beta"], CASE.options["noise"]
    kernel = np.exp(-CASE.points[:, None] * w) / (1 + np.exp(-beta * w)) / noise
    f, m = result.estimate * np.gradient(w), result.levels[0].background * np.gradient(w)
    chi_squared = np.sum((kernel @ f - CASE.values / noise) ** 2)
    entropy = np.sum(f - m - f * np.log(np.maximum(f, 1e-300) / m))
    ratios = np.linalg.svd(kernel * np.sqrt(f), compute_uv=False) ** 2 / result.alpha
    log_evidence = result.alpha * entropy - chi_squared / 2 - np.log1p(ratios).sum() / 2
    return Statistics(chi_squared, entropy, np.sum(ratios / (1 + ratios)), log_evidence)


def test_historic_makes_chi_squared_equal_the_data_count():
    historic = CASE.compute_spectrum(alpha="historic", noise=1.2e-4)
    chi_squared = compute_statistics(historic).chi_squared / 1.2**2
    assert chi_squared == pytest.approx(len(CASE.points), rel=1e-5)


def test_historic_falls_back_to_the_automatic_alpha_if_the_errors_are_too_small():
    with pytest.warns(Note):
        historic = CASE.compute_spectrum(alpha="historic", noise=2e-5)
    assert "historic" not in historic.choices
    assert historic.alpha == historic.choices["auto"]
    assert len(historic.notes) == len(historic.at("kink").notes) + 1


def test_historic_falls_back_to_the_prior_if_the_errors_are_too_large():
    historic = CASE.compute_spectrum(alpha="historic", noise=10.0)
    assert "historic" not in historic.choices
    assert historic.estimate == pytest.approx(historic.levels[0].background)
    assert len(historic.notes) == len(historic.at("kink").notes) + 1


def test_classic_equates_the_entropy_penalty_with_the_effective_dof(result):
    classic = result.at("classic")
    statistics = compute_statistics(classic)
    penalty = -2 * classic.alpha * statistics.entropy
    assert penalty == pytest.approx(statistics.effective_dof, rel=1e-5)


def test_bryan_averages_by_the_evidence(result):
    fits = [result.at(alpha) for alpha in result.choices["classic"] * np.geomspace(0.05, 20, 25)]
    log_evidences = np.array([compute_statistics(fit).log_evidence for fit in fits])
    weights = np.exp(log_evidences - log_evidences.max())
    expected = np.average([fit.estimate for fit in fits], axis=0, weights=weights)
    assert compute_l1_distance(result.at("bryan"), expected) < 1e-3


def test_the_kink_is_where_chi_squared_leaves_its_plateau(result):
    kink = result.at("kink")
    assert 1.02 < kink.chi_squared / result.at("classic").chi_squared < 4
    rescaled = CASE.compute_spectrum(alpha="kink", noise=1e-2)
    assert compute_l1_distance(rescaled, kink.estimate) < 1e-3


def test_the_sweep_spans_the_alpha_of_every_rule(result):
    sweep = result.sweep
    assert set(result.choices) >= {"auto", "classic", "bryan", "kink"}
    assert all(sweep.alpha[-1] < alpha < sweep.alpha[0] for alpha in result.choices.values())
    assert (np.diff(sweep.entropy) < 0).all()
    first, second = (result.at(alpha) for alpha in sweep.alpha[[-12, -7]])
    assert compute_l1_distance(first, sweep.estimates[-12]) < 1e-3
    expected = compute_statistics(second).log_evidence - compute_statistics(first).log_evidence
    assert sweep.log_evidence[-7] - sweep.log_evidence[-12] == pytest.approx(expected, abs=0.05)
