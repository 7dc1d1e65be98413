"""The real constant in fermion-frequency data."""

import numpy as np
import pytest
from reconstruction.models import NOISE_KINDS, SHAPES, compute_green, create_case, evaluate_gaussian

import leastbias as lb


@pytest.mark.parametrize("grid", [None, np.linspace(-9, 9, 301)])
@pytest.mark.parametrize("constant", [-3.0, 0.05, 0.002])
def test_a_constant_is_fitted_and_leaves_the_spectrum_unchanged(constant, grid):
    case = create_case("two peaks", 1e-4, 1)
    options = case.options | {"grid": grid}
    result = lb.spectrum(case.points, case.values + constant, **options)
    assert result.constant == pytest.approx(constant, abs=2e-4)
    assert result.at("kink").constant == pytest.approx(constant, abs=5e-4)
    assert (
        np.trapezoid(np.abs(result.estimate - SHAPES["two peaks"](result.grid)), result.grid) < 0.1
    )
    assert result.chi_squared == pytest.approx(2 * len(case.points), rel=0.3)
    assert len(result.notes) == 1


@pytest.mark.parametrize("noise_kind", NOISE_KINDS)
@pytest.mark.parametrize("name", ["Lorentzian", "threshold", "skewed"])
def test_asymmetric_tails_are_not_taken_for_a_constant(name, noise_kind):
    case = create_case(name, 1e-5, 4, noise_kind)
    assert lb.spectrum(case.points, case.values, **case.options).constant == 0


def test_weight_beyond_the_highest_frequency_is_not_taken_for_a_constant():
    frequencies = (2 * np.arange(25) + 1) * np.pi / 60
    exact = compute_green(
        "fermion-frequency", frequencies, 60, lambda w: evaluate_gaussian(w, 6, 1), (0, 12)
    )[0]
    values = exact + np.random.default_rng(0).normal(0, 1e-5, (25, 2)) @ [1, 1j]
    assert lb.spectrum(frequencies, values, kernel="fermion-frequency", noise=1e-5).constant == 0


@pytest.mark.parametrize(("unit", "signed"), [(1e-4, False), (1e4, False), (1, True)])
def test_each_spectrum_has_its_own_constant_in_any_unit(unit, signed):
    case = create_case("smooth", 1e-4, 1)
    values = np.array([case.values, case.values + 1.5]) * unit
    results = lb.spectrum(case.points * unit, values, kernel="fermion-frequency", signed=signed)
    assert [result.constant / unit for result in results] == pytest.approx([0, 1.5], rel=1e-3)


@pytest.mark.parametrize("constant", [0, 0.03])
def test_a_signed_spectrum_does_not_imitate_a_small_constant(constant):
    frequencies = (2 * np.arange(35) + 1) * np.pi / 45
    exact = compute_green("fermion-frequency", frequencies, 45, SHAPES["doublet"], (-4, 4))[0]
    values = exact + constant + np.random.default_rng(3).normal(0, 1e-4, (35, 2)) @ [1, 1j]
    result = lb.spectrum(frequencies, values, kernel="fermion-frequency", noise=1e-4, signed=True)
    assert result.constant == pytest.approx(constant, abs=1e-3)
