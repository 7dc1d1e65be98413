"""`spectrum`: accuracy, kernels, grids and invalid input."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reconstruction.models import (
    NOISE_LEVELS,
    SHAPES,
    compute_green,
    compute_l1_distance,
    create_case,
    evaluate_gaussian,
)

import leastbias as lb


@pytest.fixture(scope="module")
def case():
    return create_case("two peaks", 1e-4, 0)


@pytest.fixture(scope="module")
def result(case):
    return case.compute_spectrum()


def test_auto_is_more_accurate_than_kink_and_its_error_bars_are_calibrated():
    ratios, is_covered = {name: [] for name in SHAPES}, []
    for name, (seed, noise) in itertools.product(SHAPES, enumerate(NOISE_LEVELS, 3)):
        case = create_case(name, noise, seed)
        result = case.compute_spectrum()
        assert not result.notes
        ratios[name].append(
            case.compute_error(result.estimate) / case.compute_error(result.at("kink").estimate)
        )
        for low in range(-4, 4):
            value, standard_error = result.window(low, low + 1)
            is_covered.append(abs(value - case.compute_weight(low, low + 1)) <= standard_error)
    means = np.log(list(ratios.values())).mean(axis=1)
    assert np.exp(means.mean()) < 0.7
    assert np.exp(means.max()) < 1.15
    assert 0.55 < np.mean(is_covered) < 0.85


def test_each_default_model_is_the_previous_level_smoothed():
    result = create_case("linear dip", 1e-3, 0).compute_spectrum()
    assert len(result.levels) > 2
    for previous, level in itertools.pairwise(result.levels[1:]):
        assert level.background.sum() == pytest.approx(previous.estimate.sum())
        assert 0.3 < level.background.max() / previous.estimate.max() < 1
    assert result.estimate is result.levels[-1].estimate


@pytest.mark.parametrize("noise", [1e-6, 1e-2, None])
def test_auto_ignores_the_stated_scale_of_independent_noise(case, result, noise):
    other = case.compute_spectrum(noise=noise)
    assert compute_l1_distance(other, result.estimate) < 1e-3
    assert other.noise * other.noise_scale == pytest.approx(1e-4, rel=0.12)
    assert other.window(0, 1) == pytest.approx(result.window(0, 1), rel=0.02)
    assert len(other.notes) == (0 if noise is None else 1)


def test_a_grid_that_is_too_narrow_is_noted_with_its_end(case):
    notes = " ".join(case.compute_spectrum(grid=np.linspace(-7, 2.5, 200)).notes)
    assert "ω = 2.5" in notes
    assert "ω = -7" not in notes


def test_either_sign_and_any_order_give_the_same_spectrum(case, result):
    reversed_result = lb.spectrum(case.points[::-1], -case.values[::-1], **case.options)
    assert compute_l1_distance(reversed_result, result.estimate) < 1e-4


def test_exact_data_are_solved():
    points = np.linspace(0, 10, 100)
    values = compute_green("fermion-time", points, 10, SHAPES["smooth"], (-12, 12))[0]
    for noise in (None, 1e-4):
        result = lb.spectrum(points, values, kernel="fermion-time", beta=10, noise=noise)
        assert compute_l1_distance(result, SHAPES["smooth"](result.grid)) < 0.01


def create_kernel_matrix(kernel, beta, w):
    times, indices = np.linspace(0, beta, 200)[:, None], np.arange(200)[:, None]
    odd, even = (2 * indices + 1) * np.pi / beta, 2 * indices * np.pi / beta
    exponentials = np.exp(-times * np.abs(w)), np.exp((times - beta) * np.abs(w))
    return {
        "fermion-time": (times, np.where(w > 0, *exponentials) / (1 + np.exp(-beta * np.abs(w)))),
        "fermion-frequency": (odd, 1 / (1j * odd - w)),
        "boson-time": (times, np.abs(w) * sum(exponentials) / (1 - np.exp(-beta * np.abs(w))) / 2),
        "boson-frequency": (even, w**2 / (w**2 + even**2)),
    }[kernel]


@pytest.mark.parametrize(("beta", "energy"), [(0.02, 500), (10, 1), (1000, 0.02)])
@pytest.mark.parametrize("statistics", ["fermion", "boson"])
@pytest.mark.parametrize("axis", ["time", "frequency"])
def test_the_default_grid_suits_every_kernel_at_any_temperature(axis, statistics, beta, energy):
    def compute_density(w):
        w = np.abs(w) if statistics == "boson" else w
        return (
            evaluate_gaussian(w / energy, 0, 0.5) + evaluate_gaussian(w / energy, 3, 0.8)
        ) / energy

    kernel, w = f"{statistics}-{axis}", np.linspace(-9, 9, 2000) * energy
    points, matrix = create_kernel_matrix(kernel, beta, w)
    exact = np.trapezoid(matrix * compute_density(w), w)
    noise, rng = 1e-5 * np.abs(exact).max(), np.random.default_rng(1)
    values = exact + noise * (rng.normal(size=(200, 2)) @ [1, 1j])
    result = lb.spectrum(points[:, 0], values, kernel=kernel, beta=beta, noise=noise)
    assert compute_l1_distance(result, compute_density(result.grid)) < 0.1
    assert 5 < result.grid[-1] / energy < 30
    assert not result.notes


@pytest.mark.parametrize("kernel", ["fermion-time", "boson-time"])
def test_nothing_overflows_at_low_temperature(kernel):
    w = np.linspace(-9, 9, 4000)
    points, matrix = create_kernel_matrix(kernel, 1000, w)
    values = np.random.default_rng(2).normal(
        np.trapezoid(matrix * evaluate_gaussian(w, 0, 0.1), w), 1e-6
    )
    grid = np.sinh(np.linspace(-8, 8, 401))[200 if kernel == "boson-time" else 0 :] / 150
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        result = lb.spectrum(points[:, 0], values, kernel=kernel, beta=1000, grid=grid)
    assert compute_l1_distance(result, evaluate_gaussian(grid, 0, 0.1)) < 0.1


def test_an_offset_in_a_decay_is_noted_and_the_peaks_hold_all_the_weight():
    times = np.arange(1, 1001.0)
    values = np.exp(-times / 80) + 0.02 + np.random.default_rng(0).normal(0, 0.003, 1000)
    result = lb.spectrum(times, values, kernel="laplace")
    assert result.notes
    assert sum(peak.weight for peak in result.peaks) == pytest.approx(result.total, rel=1e-9)


def test_a_decay_gives_a_density_per_log_time():
    times, log_times = np.linspace(0, 300, 600), np.linspace(-2, 8, 1000)
    exact = np.trapezoid(
        np.exp(-times[:, None] / np.exp(log_times)) * 5 * evaluate_gaussian(log_times, 3, 0.4),
        log_times,
    )
    result = lb.spectrum(times, np.random.default_rng(3).normal(exact, 0.005), kernel="laplace")
    assert_allclose(result.estimate, 5 * evaluate_gaussian(np.log(result.grid), 3, 0.4), atol=0.3)
    assert result.mean == pytest.approx(np.exp(3), rel=0.02)
    assert result.window(0, np.exp(3)).value == pytest.approx(2.5, abs=0.1)


def test_a_signed_spectrum_of_no_area():
    def compute_density(w):
        return evaluate_gaussian(w, -1, 0.5) - evaluate_gaussian(w, 1.5, 0.5)

    w = np.linspace(-6, 6, 300)
    points, matrix = create_kernel_matrix("fermion-time", 20, w)
    values = np.random.default_rng(4).normal(np.trapezoid(matrix * compute_density(w), w), 1e-5)
    result = lb.spectrum(points[:, 0], values, kernel="fermion-time", beta=20, signed=True, total=0)
    assert result.total == pytest.approx(0, abs=1e-9)
    assert compute_l1_distance(result, compute_density(result.grid)) < 0.3


@pytest.mark.parametrize("noise", [1e-4, np.outer([1e-4, 1e-3] * 2, np.ones(301))])
def test_many_spectra_equal_their_separate_results(case, result, noise):
    other = create_case("gapped", 1e-3, 0)
    values = [case.values, other.values] * 2
    results = lb.spectrum(case.points, values, **case.options | {"noise": noise})
    assert compute_l1_distance(results[0], result.estimate) < 1e-3
    assert compute_l1_distance(results[3], other.compute_spectrum().estimate) < 1e-3


def test_the_result_is_read_only_and_reports_its_peaks(result):
    with pytest.raises(ValueError, match="read-only"):
        result.estimate[0] = 1
    peaks = [(peak.position, peak.weight) for peak in result.peaks]
    assert_allclose(peaks, [(-1.3, 0.7), (2.2, 0.3)], rtol=0.08)
    assert "peak at" in result._repr_html_()
    assert len(result.plot().axes) == 4


@pytest.mark.parametrize(
    ("overrides", "parameter", "location"),
    [
        ({"beta": 3.0}, "points", "points[4]"),
        ({"points": [-1, 0, 1, 2, 3]}, "points", "points[0]"),
        ({"beta": None}, "beta", None),
        ({"beta": -4}, "beta", None),
        ({"beta": "hot"}, "beta", None),
        ({"kernel": "fermion"}, "kernel", None),
        ({"values": [1, 2, 3]}, "values", None),
        ({"values": [1, 1, np.nan, 1, 1]}, "values", "values[2]"),
        ({"noise": [1, 1, 1, 0, 1]}, "noise", "noise[3]"),
        ({"noise": np.ones((5, 5))}, "noise", None),
        ({"grid": [0, 2, 1]}, "grid", "grid[2]"),
        ({"grid": [0, 1, 2], "prior": [1, 1]}, "prior", None),
        ({"prior": [1, 1, 1]}, "grid", None),
        ({"kernel": "boson-time", "grid": [-1, 0, 1]}, "grid", "grid[0]"),
        ({"kernel": "boson-frequency"}, "points", "points[1]"),
        ({"kernel": "fermion-frequency"}, "points", "points[0]"),
        ({"kernel": "laplace"}, "beta", None),
        ({"kernel": "laplace", "beta": None, "grid": [0, 1, 2]}, "grid", "grid[0]"),
        ({"kernel": "laplace", "beta": None, "values": [-5, -3, -2, -1, -1]}, "values", None),
    ],
)
def test_invalid_input_names_its_parameter(overrides, parameter, location):
    arguments = {"points": range(5), "values": [5, 3, 2, 3, 5], "kernel": "fermion-time", "beta": 4}
    with pytest.raises(lb.InputError) as raised:
        lb.spectrum(**arguments | overrides)
    assert (raised.value.parameter, raised.value.location) == (parameter, location)


@pytest.mark.parametrize("transform", [np.conj, np.imag])
def test_frequency_data_in_another_convention_are_rejected(transform):
    case = create_case("smooth", 1e-4, 1)
    with pytest.raises(lb.InputError) as raised:
        lb.spectrum(case.points, transform(case.values), **case.options)
    assert raised.value.parameter == "values"


def test_a_ripple_in_a_valley_does_not_merge_the_peaks_beside_it(case):
    grid = case.options["grid"]
    prior = (
        evaluate_gaussian(grid, -3, 0.5)
        + evaluate_gaussian(grid, 3, 0.5)
        + 0.01
        + 1e-4 * evaluate_gaussian(grid, 0, 0.1)
    )
    peaks = case.compute_spectrum(prior=prior, alpha=1e30).peaks
    assert [peak.position for peak in peaks] == pytest.approx([-3, 3], abs=0.05)
