"""Valid input at the limits of what the defaults expect."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from reconstruction.models import SHAPES, compute_green
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

import leastbias as lb
from leastbias.core import SeparableObjective
from leastbias.reconstruction.kernels import RECOVERY_HINT

CELLS = np.arange(60)
BLUR = np.exp(-((CELLS[:, None] - CELLS) ** 2) / 18)
NOISE = np.random.default_rng(0).normal(size=60)
DATA = BLUR @ (0.2 + 5 * np.exp(-((CELLS - 30) ** 2) / 20)) + 0.05 * NOISE


@pytest.mark.parametrize(("first_time", "lifetime"), [(0.3, 0.2), (0.3, 0.1), (0, 5)])
def test_the_grid_reaches_a_lifetime_outside_the_measured_times(first_time, lifetime):
    times = np.linspace(first_time, 1, 60)
    result = lb.spectrum(times, np.exp(-times / lifetime) + 3e-4 * NOISE, kernel="laplace")
    assert result.mean == approx(lifetime, rel=0.1)
    assert result.chi_squared == approx(60, rel=0.3)
    assert result.noise == approx(3e-4, rel=0.3)
    assert result.notes


def test_opposite_frequencies_may_differ_by_rounding():
    half = 2 * np.pi * np.arange(30) / 5
    points = np.append(half, -half * (1 + 1e-9))
    result = lb.spectrum(points, 8 / (4 + points**2) + 1e-4 * NOISE, kernel="boson-frequency")
    assert (result.total, result.mean) == approx((1, 2), rel=0.01)


@pytest.mark.parametrize("seed", [3, 4, 5])
def test_pure_noise_is_noted(seed):
    values = np.random.default_rng(seed).normal(size=100)
    result = lb.spectrum(np.geomspace(1e-4, 10, 100), values, kernel="laplace")
    assert any("only noise" in note for note in result.notes)


def test_an_operator_may_reuse_its_buffer():
    buffer = np.empty(60)

    def multiply_into_buffer(values):
        return np.matmul(BLUR, values, out=buffer)

    operator = LinearOperator(BLUR.shape, multiply_into_buffer, multiply_into_buffer, dtype=float)
    assert_allclose(lb.reconstruct(DATA, operator).estimate, lb.reconstruct(DATA, BLUR).estimate)


def test_a_result_is_unaffected_by_later_changes_to_its_response():
    response = BLUR.copy()
    result = lb.reconstruct(DATA, response, noise=0.05)
    response *= 2
    assert_allclose(result.residuals, (DATA - BLUR @ result.estimate) / 0.05, atol=1e-9)


def test_progress_is_reported_for_each_fit_of_the_call_only():
    response = sparse.diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(700, 700))
    data, calls = response @ (1 + np.sin(np.arange(700) / 30) ** 2), []
    result = lb.reconstruct(
        data, response, noise=0.02, alpha=1, progress=lambda *c: calls.append(c)
    )
    result.at(0.1)
    completed, total = np.transpose(calls)
    assert list(completed) == list(range(len(calls)))
    assert len(calls) > 4
    assert list(completed == total) == [False] * (len(calls) - 1) + [True]


@pytest.mark.parametrize("center", [-1.5, 2.0])
def test_a_fixed_total_does_not_stall_the_fit_of_a_sharp_peak(center):
    frequencies, energies = (2 * np.arange(60) + 1) * np.pi / 2, center + np.linspace(-0.05, 0.05)
    values = (1 / (1j * frequencies[:, None] - energies)).mean(axis=1)
    values += 1e-6 * (NOISE + 1j * NOISE[::-1])
    result = lb.spectrum(frequencies, values, kernel="fermion-frequency", noise=1e-6, total=1)
    assert (result.total, result.mean) == approx((1, center), rel=1e-4)
    assert result.chi_squared == approx(120, rel=0.5)


@pytest.mark.parametrize("noise", [0.01, None])
@pytest.mark.parametrize("point_count", [7, 10, 40])
@pytest.mark.parametrize(("start", "end"), [(-1, 1), (-0.5, 1), (1, -1), (0, 1)])
def test_a_recovery_is_not_taken_for_a_decay(start, end, point_count, noise):
    times = np.geomspace(0.01, 8, point_count)
    values = np.random.default_rng(0).normal(end + (start - end) * np.exp(-times / 1.5), 0.01)
    with pytest.raises(lb.InputError, match=RECOVERY_HINT):
        lb.spectrum(times, values, kernel="laplace", noise=noise)


def test_a_decay_that_ends_before_its_second_point_is_fitted():
    times = np.linspace(0.01, 2, 6)
    values = np.random.default_rng(1).normal(np.exp(-times / 0.1), 0.01)
    result = lb.spectrum(times, values, kernel="laplace", noise=0.01)
    assert result.chi_squared < 30
    assert result.total == approx(1, abs=0.1)


@pytest.mark.parametrize(("beta", "point_count", "noise"), [(3, 400, 4e-3), (8, 1200, 2e-3)])
def test_the_default_grid_ignores_frequencies_that_hold_only_noise(beta, point_count, noise):
    frequencies = (2 * np.arange(point_count) + 1) * np.pi / beta
    exact = compute_green("fermion-frequency", frequencies, beta, SHAPES["satellite"], (-8, 8))[0]
    values = exact + np.random.default_rng(2).normal(0, noise, (point_count, 2)) @ [1, 1j]
    result = lb.spectrum(frequencies, values, kernel="fermion-frequency", noise=noise)
    assert np.abs(result.grid).max() < 30
    assert result.total == approx(1, abs=0.04)


@pytest.mark.parametrize("signed", [False, True])
def test_a_fixed_total_absorbs_a_constant_in_the_exponent(signed):
    response, prior = np.array([[1.0, 1, 1], [0, 1, 2]]), np.array([1.0, 2, 3])
    objective = SeparableObjective(response, prior, signed=signed, total=2.0)
    expected = objective.evaluate(np.array([0, 0.3]))
    for shift in (-5e3, 5e3):
        shifted = objective.evaluate(np.array([shift, 0.3]))
        assert shifted.weights.values == approx(expected.weights.values)
        assert shifted.weights.entropy == approx(expected.weights.entropy)
        assert shifted.value == approx(expected.value - 2 * shift)
