"""Published figures, closed forms, and what `solve` says of bad input."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import logsumexp

import leastbias as lb

DIE = np.arange(1.0, 7.0)
NO_BOUND = np.nan


def test_jaynes_die():
    die = lb.solve(DIE, [4.5])
    assert_allclose(
        die.probabilities, [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749], atol=5e-6
    )
    assert_allclose(die.multipliers, [-0.371048938081], atol=5e-13, rtol=0)
    assert_allclose(die.entropy(), 1.613581098154, atol=5e-13, rtol=0)
    assert_allclose(die.entropy(2), die.entropy() / np.log(2))
    assert_allclose(die.divergence, np.log(6) - die.entropy())
    assert_allclose(die.log_partition, logsumexp(-die.multipliers * DIE) - np.log(6))
    assert "-0.371049" in repr(die)
    assert "<table>" in die._repr_html_()


def test_the_die_on_near_and_past_its_boundary():
    boundary = lb.solve(DIE, [6])
    assert boundary.probabilities.tolist() == [0, 0, 0, 0, 0, 1]
    assert boundary.multipliers.tolist() == [-np.inf]
    assert "boundary" in repr(boundary)
    assert_allclose(lb.solve(DIE, [6 - 1e-9]).probabilities[4], 1e-9, rtol=1e-5)
    with pytest.raises(lb.Infeasible) as error:
        lb.solve(np.c_[DIE**2, DIE], [20, 6.5])
    assert (error.value.conflict, error.value.nearest) == ((1,), (6,))


def test_a_tiny_probability_is_not_taken_for_zero():
    assert_allclose(lb.solve(DIE == 3, [1e-20]).probabilities[2], 1e-20, rtol=1e-6)


def test_the_least_variance_leaves_two_faces():
    solution = lb.solve(np.c_[DIE, DIE**2], [3.5, 12.5])
    assert_allclose(solution.probabilities, [0, 0, 0.5, 0.5, 0, 0], rtol=1e-12)


@given(arrays(float, 5, elements=st.floats(1e-100, 1e100)))
def test_no_facts_give_the_prior(prior):
    assert_allclose(lb.solve(np.empty((5, 0)), prior=prior).probabilities, prior / prior.sum())
    assert_allclose(lb.solve(np.eye(5), lower=-1).probabilities, 0.2)


def test_collinear_facts_have_minimum_norm_multipliers():
    alone = lb.solve(DIE, [4.5]).multipliers[0]
    both = lb.solve(np.c_[DIE, 2 * DIE + 1, DIE * 0 + 1], [4.5, 10, 1])
    assert_allclose(both.multipliers, [alone / 5, 2 * alone / 5, 0], atol=1e-12)
    assert both.repeated == (0, 1, 2)
    # An upper bound cannot push the mean up, but a lower bound can take its share.
    bounds = {"lower": [NO_BOUND, NO_BOUND, 4.5], "upper": [NO_BOUND, 4.5, NO_BOUND]}
    mixed = lb.solve(np.c_[DIE, DIE, DIE], [4.5, NO_BOUND, NO_BOUND], **bounds)
    assert_allclose(mixed.multipliers, [alone / 2, 0, alone / 2], atol=1e-9)


def test_shares_rounded_to_ten_digits_still_agree_but_not_to_three():
    assert_allclose(lb.solve(np.eye(3), [0.3333333333] * 3).probabilities, 1 / 3)
    with pytest.raises(lb.Infeasible) as error:
        lb.solve(np.eye(3), [0.333] * 3)
    assert error.value.conflict == (0, 1, 2)


def test_a_noisy_target_is_missed_by_its_variance_times_the_multiplier():
    solution = lb.solve(DIE, [9], noise=0.5)
    assert_allclose(solution.probabilities @ DIE - 9, 0.25 * solution.multipliers[0])


def test_results_are_frozen_and_inputs_untouched():
    features, prior = np.c_[DIE], DIE.copy()
    solution = lb.solve(features, [4], prior=prior)
    assert (features[:, 0] == DIE).all() and (prior == DIE).all()
    with pytest.raises(ValueError, match="read-only"):
        solution.probabilities[0] = 1


@pytest.mark.parametrize(
    ("features", "options", "parameter", "location"),
    [
        (np.c_[DIE, np.where(DIE == 3, np.nan, 0)], {}, "features", "features[2, 1]"),
        (np.c_[np.where(DIE == 3, np.inf, 0)], {"prior": DIE - 1}, "features", "features[2, 0]"),
        (
            csr_array(np.r_[np.zeros((120_000, 1)), [[np.nan]]]),
            {},
            "features",
            "features[120000, 0]",
        ),
        (DIE * 1e200, {}, "features", "features[5, 0]"),
        ([[1, 2], [3]], {}, "features", None),
        (DIE * 1j, {}, "features", None),
        (np.empty((0, 2)), {}, "features", None),
        (DIE[None], {"targets": [4.5]}, "targets", None),
        (DIE, {"targets": [np.inf]}, "targets", "targets[0]"),
        (DIE, {"targets": [4], "upper": [5]}, "targets", "targets[0]"),
        (DIE, {"lower": [5], "upper": [4]}, "lower", "lower[0]"),
        (DIE, {"targets": [4], "noise": -1}, "noise", "noise[0]"),
        (DIE, {"prior": DIE - 2}, "prior", "prior[0]"),
        (DIE, {"prior": DIE * 0}, "prior", None),
        (DIE, {"groups": list("aaabbb"), "prior": DIE > 3}, "prior", "group a"),
        (DIE, {"groups": list("aaabbb"), "counts": [1, 0]}, "counts", "counts[1]"),
    ],
)
def test_invalid_input_is_located(features, options, parameter, location):
    with pytest.raises(lb.InputError) as error:
        lb.solve(features, **options)
    assert (error.value.parameter, error.value.location) == (parameter, location)


@pytest.mark.parametrize("groups", [None, np.arange(4000) // 2000])
def test_log_probabilities_are_exact_where_probabilities_underflow(groups):
    values = np.arange(4000.0) % 2000
    group_count = 1 if groups is None else 2
    solution = lb.solve(np.c_[values, values == 7], [group_count * 0.9, 0], groups=groups)
    assert solution.probabilities[-1] == 0
    is_possible = values != 7
    assert (np.isfinite(solution.log_probabilities) == is_possible).all()
    logits = -solution.multipliers[0] * values[is_possible]
    expected = logits - logsumexp(logits) + np.log(group_count)
    assert_allclose(solution.log_probabilities[is_possible], expected, rtol=1e-8)


def test_converted_chunks_are_not_kept_alive():
    features = np.random.default_rng(0).integers(0, 5, (200_000, 50), dtype=np.int8)
    tracemalloc.start()
    lb.solve(features, np.full(50, 2.01))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * features.size * 8


def test_solving_a_die_does_not_import_scipy():
    code = "import sys, leastbias as lb; lb.maxent('1..6', 'mean(x) = 4.5'); print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "scipy" not in process.stdout.split()
