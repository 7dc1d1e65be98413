"""Other people's data, against their published or exact results."""

import json

import numpy as np
import pytest
from reconstruction.models import evaluate_gaussian
from scipy.signal import find_peaks

import leastbias as lb


@pytest.fixture(scope="module")
def directory(corpus):
    return corpus / "reconstruction"


@pytest.fixture(scope="module")
def srvo3(directory):
    times, values, errors = np.loadtxt(directory / "srvo3_g_tau.dat").T
    grid, _, prior = np.loadtxt(directory / "srvo3_alps_spectrum.dat").T
    options = {"kernel": "fermion-time", "beta": 37.5, "grid": grid, "prior": prior}
    return lambda factor=1: lb.spectrum(times, values, noise=errors * factor, **options)


def test_the_classic_alpha_of_srvo3_is_that_of_alps_and_ana_cont(srvo3):
    classic = srvo3().at("classic")
    assert 5.2 < classic.alpha < 6.1
    assert 0.39 < classic.grid[classic.estimate.argmax()] < 0.43


def test_the_default_for_srvo3_has_a_quasiparticle_and_two_hubbard_bands(srvo3):
    result = srvo3()
    assert np.trapezoid(result.estimate, result.grid) == pytest.approx(1, abs=0.01)
    lower, quasiparticle, upper = result.grid[find_peaks(result.estimate)[0]]
    assert 0.37 < quasiparticle < 0.43
    assert (lower, upper) == pytest.approx((-2.1, 2.5), abs=0.5)
    for factor in (0.1, 10):
        assert np.trapezoid(np.abs(srvo3(factor).estimate - result.estimate), result.grid) < 0.05


@pytest.mark.parametrize(
    ("statistics", "data", "peaks", "symmetry_factor"),
    [
        ("fermion", "g", [(0.5, -3, 1), (0.5, 1, 0.5)], 1),
        ("boson", "chi", [(0.5, 0, 0.5), (0.25, 4, 1)], 2),
    ],
)
def test_the_examples_of_omegamaxent(run, directory, statistics, data, peaks, symmetry_factor):
    files = (
        directory / f"omegamaxent_{statistics}_{data}.dat",
        directory / f"omegamaxent_{statistics}_error.dat",
    )
    arguments = [files[0], "--errors", files[1], "--kernel", f"{statistics}-frequency", "--json"]
    result = json.loads(run("spectrum", *arguments).stdout)
    grid = np.array(result["grid"])
    exact = sum(weight * evaluate_gaussian(grid, *shape) for weight, *shape in peaks)
    assert symmetry_factor * np.trapezoid(np.abs(result["estimate"] - exact), grid) < 0.05
    assert not result["notes"]


def test_the_nmr_decay_needs_only_its_kernel(run, directory):
    process = run("spectrum", directory / "nmr_t2_decay.dat", "--kernel", "laplace", "--json")
    result = json.loads(process.stdout)
    assert "t,value,imag,skip" in process.stderr
    assert result["mean"] == pytest.approx(0.015, rel=0.25)
    assert result["noise"] == pytest.approx(0.081, rel=0.15)


def test_light_scattering_gives_the_rate_of_the_instrument(directory):
    lines = (directory / "dls_alv_90deg.asc").read_text("latin-1").splitlines()
    block = np.loadtxt(lines[lines.index('"Correlation"') + 1 :][:199])
    lags, squares = block[:, 0], block[:, 1:3].mean(axis=1)
    is_above_noise = squares > 0.05
    result = lb.spectrum(lags[is_above_noise], np.sqrt(squares[is_above_noise]), kernel="laplace")
    assert result.integral(1 / result.grid).value / result.total == pytest.approx(0.70, rel=0.1)


@pytest.mark.parametrize("is_noise_specified", [True, False])
def test_the_half_filled_hubbard_model_has_a_symmetric_spectrum(directory, is_noise_specified):
    frequencies, real, imaginary, errors = np.loadtxt(directory / "hubbard_g_iw.dat").T
    noise = errors if is_noise_specified else None
    result = lb.spectrum(
        frequencies, real + 1j * imaginary, kernel="fermion-frequency", noise=noise
    )
    mirrored = np.interp(-result.grid, result.grid, result.estimate, 0, 0)
    assert np.trapezoid(np.abs(result.estimate - mirrored), result.grid) < 0.02
    assert result.constant == 0


def test_the_self_energy_of_srvo3_has_its_hartree_constant(run, directory):
    files = [directory / "srvo3_sigma_iw.npy", "--errors", directory / "srvo3_sigma_error.npy"]
    process = run("spectrum", *files, "--kernel", "fermion-frequency", "--beta", 38, "--json")
    record = json.loads(process.stdout)
    assert record["constant"] == pytest.approx(2.9169, abs=0.005)
    assert record["total"] == pytest.approx(4.86, rel=0.03)
