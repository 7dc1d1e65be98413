"""Correlated and smooth noise, sum rules, and the verification of a fit against its data."""

import numpy as np
import pytest
from reconstruction.models import SHAPES, compute_green, create_case, evaluate_gaussian
from scipy.optimize import nnls

import leastbias as lb
from leastbias.reconstruction.autocorrelation import create_whitening_filter, estimate_correlation
from leastbias.reconstruction.kernels import get_kernel
from leastbias.reconstruction.spectral_data import create_spectral_data


def compute_time_kernel(times, energies, beta):
    return np.exp(-times[:, None] * energies - np.logaddexp(0, -beta * energies))


def compute_l1_error(result, density):
    return np.trapezoid(np.abs(result.estimate - density(result.grid)), result.grid)


def compute_hubbard_density(w):
    return 0.2 * evaluate_gaussian(w, 0, 0.4) + 0.4 * (
        evaluate_gaussian(w, -2.5, 1) + evaluate_gaussian(w, 2.5, 1)
    )


@pytest.mark.parametrize("seed", range(4))
def test_smooth_noise_below_the_stated_errors_is_not_fitted(seed):
    frequencies = (2 * np.arange(120) + 1) * np.pi / 6
    exact = compute_green("fermion-frequency", frequencies, 6, compute_hubbard_density, (-10, 10))[
        0
    ]
    self_energy_noise = np.random.default_rng(seed).normal(0, 5e-5, (120, 2)) @ [1, 1j]
    values = exact + exact**2 * self_energy_noise
    result = lb.spectrum(frequencies, values, kernel="fermion-frequency", noise=1e-4)
    assert compute_l1_error(result, compute_hubbard_density) < 0.1
    assert len(result.peaks) == 3
    assert result.constant == 0
    assert result.grid[-1] < 20


@pytest.mark.parametrize("correlation", [0.5, 0.9])
def test_the_correlation_is_estimated_without_the_bias_of_fitted_directions(correlation):
    rng, sequences = np.random.default_rng(0), np.arange(150)[None]
    covariance = correlation ** np.abs(sequences - sequences.T)
    whitening = create_whitening_filter(correlation, sequences).toarray()
    assert whitening @ covariance @ whitening.T == pytest.approx(np.eye(150), abs=1e-12)
    basis = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, 150), 9))[0]
    noise = np.linalg.cholesky(covariance) @ rng.normal(size=(150, 20))
    residuals = noise - basis @ (basis.T @ noise)
    estimates = [estimate_correlation(column, basis, sequences) for column in residuals.T]
    assert np.median(estimates) == pytest.approx(correlation, abs=0.05)


@pytest.mark.parametrize("seed", [3, 4])
def test_autocorrelated_errors_do_as_well_as_their_covariance_in_any_order(seed):
    case = create_case("two peaks", 1e-4, seed, "correlated")
    count = len(case.points)
    covariance = 1e-8 * np.exp(-30 * np.abs(np.arange(count)[:, None] - np.arange(count)) / count)
    expected = lb.spectrum(case.points, case.values, **case.options | {"noise": covariance})
    order = np.random.default_rng(0).permutation(count)
    result = lb.spectrum(case.points[order], case.values[order], **case.options)
    assert case.compute_error(result.estimate) < 1.2 * case.compute_error(expected.estimate)
    assert result.window(0, 1) == pytest.approx(expected.window(0, 1), rel=0.3)
    assert result.notes
    assert not expected.notes


@pytest.mark.parametrize(("beta", "half_width"), [(500, 8), (800, 12)])
def test_a_flat_prior_at_low_temperature_is_not_taken_for_a_fit(beta, half_width):
    times, energies = np.linspace(0, beta, 161), np.linspace(0.25, 0.7, 200)
    exact = compute_time_kernel(times, np.append(energies, -energies), beta).mean(axis=1)
    values = np.random.default_rng(0).normal(exact, 1e-3)
    grid = np.linspace(-half_width, half_width, 241)
    result = lb.spectrum(times, values, kernel="fermion-time", beta=beta, noise=1e-3, grid=grid)
    min_residual_norm = nnls(
        compute_time_kernel(times, grid, beta) / 1e-3, values / 1e-3, maxiter=10**5
    )[1]
    assert result.chi_squared < min_residual_norm**2 + 30
    assert result.total == pytest.approx(1, abs=0.01)


def test_data_that_no_positive_spectrum_describes_are_rejected():
    times, energies = np.linspace(0, 10, 60), np.array([-0.2, 0.3])
    values = np.random.default_rng(0).normal(
        compute_time_kernel(times, energies, 10) @ [1, -0.8], 1e-4
    )
    with pytest.raises(lb.InputError) as raised:
        lb.spectrum(times, values, kernel="fermion-time", beta=10, noise=1e-4)
    assert raised.value.parameter == "signed"
    result = lb.spectrum(times, values, kernel="fermion-time", beta=10, noise=1e-4, signed=True)
    assert result.total == pytest.approx(0.2, abs=1e-3)


def sample_bins(bin_count, *, symmetric):
    """Return 31 times and Monte Carlo bins of G(τ) that each obey G(0) + G(β) = 1."""
    rng, times = np.random.default_rng(5), np.linspace(0, 6, 31)
    exact = compute_green(
        "fermion-time", times, 6, lambda w: evaluate_gaussian(w, 0, 0.8), (-6, 6)
    )[0]
    noise = rng.normal(0, 3e-3, (bin_count, 31))
    noise[:, -1] = -noise[:, 0]
    if symmetric:
        noise = (noise + noise[:, ::-1]) / 2
    return times, exact + noise


@pytest.mark.parametrize("symmetric", [False, True])
def test_null_directions_of_a_covariance_are_sum_rules(symmetric):
    times, bins = sample_bins(800, symmetric=symmetric)
    covariance = np.cov(bins.T) / len(bins)
    result = lb.spectrum(times, bins.mean(0), kernel="fermion-time", beta=6, noise=covariance)
    assert result.total == pytest.approx(1, abs=3e-6)
    assert compute_l1_error(result, lambda w: evaluate_gaussian(w, 0, 0.8)) < 0.05
    assert result.noise_scale == pytest.approx(1, abs=0.35)
    assert not result.notes


def test_a_covariance_from_too_few_samples_is_rejected():
    times, bins = sample_bins(20, symmetric=False)
    with pytest.raises(lb.InputError) as raised:
        lb.spectrum(times, bins.mean(0), kernel="fermion-time", beta=6, noise=np.cov(bins.T) / 20)
    assert raised.value.parameter == "noise"


@pytest.mark.parametrize("seed", range(3))
def test_the_error_bar_beyond_a_band_edge_reaches_zero_within_three_sigma(seed):
    times = np.linspace(0, 25, 126)
    exact = compute_green("fermion-time", times, 25, np.ones_like, (-1.5, 1.5))[0]
    values = np.random.default_rng(seed).normal(exact, 1e-4)
    result = lb.spectrum(times, values, kernel="fermion-time", beta=25, noise=1e-4)
    weight, standard_error = result.window(1.5, np.inf)
    assert weight / 3 < standard_error < weight


def test_windows_that_end_on_the_edges_of_a_box_rarely_miss_by_three_sigma():
    times, z_scores = np.linspace(0, 18, 90), []
    for seed, (low, high) in enumerate([(-2, 1), (-1, 3), (0, 2), (-3, 2)] * 2):
        exact = compute_green("fermion-time", times, 18, np.ones_like, (low, high))[0]
        values = np.random.default_rng(seed).normal(exact, 1e-3 if seed < 4 else 1e-4)
        result = lb.spectrum(times, values, kernel="fermion-time", beta=18)
        for start in (low - 1, low, high - 1, high):
            weight, standard_error = result.window(start, start + 1)
            expected = 1 / (high - low) if low <= start < high else 0
            z_scores.append(abs(weight - expected) / standard_error)
    assert np.mean(np.array(z_scores) > 3) < 0.1
    assert np.median(z_scores) > 0.5


@pytest.mark.parametrize(("phase", "note_count"), [(0, 0), (0.01, 1), (0.3, 1)])
def test_an_imaginary_part_above_the_noise_is_noted(phase, note_count):
    times = np.linspace(0, 8, 50)
    exact = compute_green("fermion-time", times, 8, SHAPES["smooth"], (-8, 8))[0]
    values = exact * (1 + 1j * phase) + np.random.default_rng(1).normal(0, 1e-4, (50, 2)) @ [1, 1j]
    result = lb.spectrum(times, values, kernel="fermion-time", beta=8, noise=1e-4)
    assert len(result.notes) == note_count
    assert result.at("kink").notes == result.notes


@pytest.mark.parametrize("noise", [1e-4, None])
def test_verification_rejects_an_estimate_that_lost_one_percent_of_its_weight(noise):
    case = create_case("two peaks", 1e-4, 0)
    options = {"beta": case.options["beta"], "noise": noise, "total": None, "signed": False}
    data = create_spectral_data(get_kernel("fermion-time"), case.points, case.values, **options)
    (pipeline,) = data.create_pipelines(case.options["grid"], None)
    weights = pipeline.solve("auto").levels[-1].estimate
    pipeline.verify_estimate(weights)
    with pytest.raises(lb.NotConverged) as raised:
        pipeline.verify_estimate(0.99 * weights)
    assert raised.value.residual > 1
