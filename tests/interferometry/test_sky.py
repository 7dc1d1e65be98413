import json
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose
from scipy.special import j0

import leastbias as lb
from leastbias.reconstruction.interferometry import fourier, read_visibilities

MICROARCSECOND = np.radians(1 / 3600e6)
RING_PATH = Path(__file__).parents[2] / "examples" / "images" / "ring.csv"


def add_noise(values, noise):
    return values + noise * (np.random.default_rng(0).normal(size=(len(values), 2)) @ [1, 1j])


def test_ring_is_recovered_from_the_m87_baselines(corpus):
    u, v, _, noise = read_visibilities(corpus / "reconstruction" / "eht_m87_2017_101_lo.csv")
    frequency = 2 * np.pi * MICROARCSECOND * np.hypot(u, v)
    values = 0.6 * j0(21 * frequency) * np.exp(-8 * frequency**2)
    result = lb.sky(u, v, add_noise(values, noise), noise)
    radii = np.hypot(result.east[:, None], result.east) / MICROARCSECOND
    expected = np.exp(-(radii**2 + 21**2) / 32) * np.i0(21 * radii / 16)
    assert np.corrcoef(result.estimate.ravel(), expected.ravel())[0, 1] > 0.98
    assert 2 * np.average(radii, weights=result.estimate**2) == pytest.approx(42, rel=0.05)
    assert result.flux == pytest.approx(0.6, rel=0.01)
    assert result.chi_squared / (2 * len(u)) == pytest.approx(1, abs=0.05)


def test_uncalibrated_phases_are_rejected(corpus):
    with pytest.raises(lb.InputError) as error:
        lb.sky(*read_visibilities(corpus / "reconstruction" / "eht_m87_2017_101_lo.csv"))
    assert error.value.parameter == "field_of_view"


@pytest.mark.parametrize(
    ("pixels", "field", "baseline_count"), [(32, 4e-3, 150), (33, 4e-3, 150), (64, 2e-2, 300)]
)
def test_source_to_the_north_east_is_at_the_top_left(pixels, field, baseline_count):
    u, v = np.random.default_rng(1).uniform(-1e3, 1e3, (2, baseline_count))
    east, north = 1e-3, 4e-4
    values = np.exp(2j * np.pi * (u * east + v * north) - (u**2 + v**2) / 1e6)
    result = lb.sky(u, v, add_noise(values, 0.03), 0.03, pixels=pixels, field_of_view=field)
    # Squaring discounts the diffuse flux that no baseline constrains in a wide field.
    weights = result.estimate**2 / np.sum(result.estimate**2)
    assert weights.sum(axis=0) @ result.east == pytest.approx(east, abs=field / 130)
    assert weights.sum(axis=1) @ result.east == pytest.approx(north, abs=field / 130)
    row_phases, column_phases = (np.exp(2j * np.pi * np.outer(x, result.east)) for x in (v, u))
    expected = ((row_phases @ result.estimate) * column_phases).sum(axis=1)
    assert_allclose(result.predicted, expected, atol=1e-7)
    residuals = np.abs(result.values - expected) / 0.03
    assert result.chi_squared == pytest.approx(residuals @ residuals, rel=1e-3)


def test_flux_that_no_baseline_constrains_is_reduced_and_noted():
    rng = np.random.default_rng(2)
    baselines = rng.uniform(300, 900, 150) * np.exp(2j * np.pi * rng.random(150))
    values = add_noise(np.exp(-(np.abs(baselines) ** 2) / 1e6), 0.03)
    arguments = baselines.real, baselines.imag, values, 0.03
    result = lb.sky(*arguments, pixels=40, field_of_view=2e-2)
    assert result.flux - 1 < (result.levels[0].estimate.sum() - 1) / 2
    assert len(result.notes) == 1
    assert not lb.sky(*arguments, pixels=16, field_of_view=3e-3).notes


@pytest.mark.parametrize(("max_frequency", "is_reduced"), [(0.1, True), (0.45, False)])
def test_effective_dof_matches_the_dense_response(max_frequency, is_reduced):
    rng, size = np.random.default_rng(2), 48
    u, v = rng.uniform(-max_frequency, max_frequency, (2, 200))
    problem = fourier.FourierProblem(u, v, np.ones(200, complex), np.full(200, 0.1), size)
    assert (problem.compute_gram is not None) == is_reduced
    offsets = (size - 1) / 2 - np.arange(size)
    phases = 2 * np.pi * (v[:, None, None] * offsets[:, None] + u[:, None, None] * offsets)
    response = np.vstack([np.cos(phases), np.sin(phases)]).reshape(400, -1) / 0.1
    image = rng.uniform(0, 1e-3, size**2)
    eigenvalues = np.linalg.eigvalsh(response * image @ response.T)
    expected = np.sum(eigenvalues / (eigenvalues + 5))
    assert problem.compute_effective_dof(image, 5) == pytest.approx(expected, rel=0.05)


def test_command_writes_fits_with_north_up(run, tmp_path):
    output_path, plot_path = tmp_path / "a.fits", tmp_path / "a.png"
    summary = json.loads(
        run("sky", RING_PATH, "-o", output_path, "--plot", plot_path, "--json").stdout
    )
    pixels, header = fits.getdata(output_path, header=True)
    assert summary["flux"] == pytest.approx(0.6, rel=0.04)  # no baseline is short
    assert_allclose(pixels[::-1], summary["estimate"])
    peak_index = np.unravel_index(pixels.argmax(), pixels.shape)
    declination = WCS(header).array_index_to_world(*peak_index).dec.radian / MICROARCSECOND
    assert declination == pytest.approx(-20, abs=3)
    assert plot_path.stat().st_size > 10_000


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({"v": [1]}, "values"),
        ({"values": [1, np.nan]}, "values"),
        ({"noise": 0}, "noise"),
        ({"pixels": 5000}, "pixels"),
        ({"alpha": "bryan"}, "alpha"),
        ({"field_of_view": 100.0}, "field_of_view"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, parameter):
    with pytest.raises(lb.InputError) as error:
        lb.sky(**{"u": [1, 2], "v": [3, 4], "values": [1, 1j], "noise": 0.1} | arguments)
    assert error.value.parameter == parameter
