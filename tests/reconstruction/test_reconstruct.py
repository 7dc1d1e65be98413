"""`reconstruct`, against a conic solver and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reconstruction.models import evaluate_gaussian
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import leastbias as lb


def create_blur(cell_count, width):
    offsets = np.arange(-5 * width, 5 * width + 1)
    return sparse.diags(
        evaluate_gaussian(offsets, 0, width), offsets, shape=(cell_count, cell_count)
    ).tocsr()


def create_peaks(cell_count):
    x = np.linspace(0, 1, cell_count)
    return evaluate_gaussian(x, 0.3, 0.04) / 10 + evaluate_gaussian(x, 0.7, 0.08) / 5


def create_blurred_data(cell_count=60, width=2, noise=0.02, seed=0):
    response = create_blur(cell_count, width).toarray()
    return response @ create_peaks(cell_count) + np.random.default_rng(seed).normal(
        0, noise, cell_count
    ), response


def compute_relative_error(estimate, truth):
    return np.abs(estimate - truth).sum() / np.abs(truth).sum()


def solve_with_cvxpy(cost, f, constraints=()):
    cp.Problem(cp.Minimize(cost), constraints).solve(cp.CLARABEL, tol_gap_rel=1e-11)
    return f.value


@pytest.mark.parametrize("total", [None, 15.0])
@pytest.mark.parametrize("form", ["one", "per datum", "covariance"])
def test_a_given_alpha_agrees_with_a_conic_solver(form, total):
    data, response = create_blurred_data()
    prior, errors, lags = np.linspace(0.2, 0.5, 60), np.linspace(0.02, 0.05, 60), np.arange(60)
    full = 0.6 ** np.abs(lags[:, None] - lags) * np.outer(errors, errors)
    noise, covariance = {
        "one": (0.03, 0.03**2 * np.eye(60)),
        "per datum": (errors, np.diag(errors**2)),
        "covariance": (full, full),
    }[form]
    result = lb.reconstruct(data, response, noise=noise, prior=prior, alpha=8, total=total)

    f = cp.Variable(60)
    residuals = np.linalg.inv(np.linalg.cholesky(covariance)) @ (response @ f - data)
    cost = 8 * cp.sum(cp.kl_div(f, prior)) + cp.sum_squares(residuals) / 2
    assert_allclose(
        result.estimate, solve_with_cvxpy(cost, f, [cp.sum(f) == total] if total else []), atol=2e-4
    )
    assert result.chi_squared == pytest.approx(residuals.value @ residuals.value, rel=1e-3)
    assert result.entropy == pytest.approx(-cp.sum(cp.kl_div(f, prior)).value, rel=1e-3)


@pytest.mark.parametrize("total", [None, 0.0, -2.0])
def test_a_signed_estimate_is_a_difference_of_two_positive_ones(total):
    data, response = create_blurred_data()
    data = data - data[::-1]
    result = lb.reconstruct(
        data, response, noise=0.03, prior=0.2, alpha=5, signed=True, total=total
    )
    positive, negative = cp.Variable(60), cp.Variable(60)
    cost = 5 * cp.sum(cp.kl_div(positive, 0.2) + cp.kl_div(negative, 0.2))
    cost += cp.sum_squares((response @ (positive - negative) - data) / 0.03) / 2
    fixed = [] if total is None else [cp.sum(positive - negative) == total]
    assert_allclose(result.estimate, solve_with_cvxpy(cost, positive - negative, fixed), atol=2e-4)


@pytest.mark.parametrize("baseline", [0.0, 1.5])
def test_counts_agree_with_a_conic_solver(baseline):
    response = create_blur(60, 2).toarray()
    counts = np.random.default_rng(1).poisson(response @ create_peaks(60) * 20 + baseline)
    assert not counts.all()
    result = lb.reconstruct(
        counts, response, noise="poisson", baseline=baseline, prior=5, alpha=0.3
    )
    f = cp.Variable(60)
    half_deviance = cp.sum(cp.kl_div(counts, response @ f + baseline))
    expected = solve_with_cvxpy(0.3 * cp.sum(cp.kl_div(f, 5)) + half_deviance, f)
    assert_allclose(result.estimate, expected, atol=5e-3)
    assert result.chi_squared == pytest.approx(2 * half_deviance.value, rel=1e-3)


@pytest.mark.parametrize("storage", [sparse.csr_array, sparse.coo_matrix, aslinearoperator])
def test_the_storage_of_a_small_response_changes_nothing(storage):
    data, response = create_blurred_data()
    expected = lb.reconstruct(data, response, noise=0.02).estimate
    assert_allclose(
        lb.reconstruct(data, storage(response), noise=0.02).estimate, expected, atol=1e-6
    )


def test_a_large_operator_gives_the_exact_optimum_and_nearly_exact_statistics():
    data, response = create_blurred_data(700, 3)
    result = lb.reconstruct(
        data, aslinearoperator(create_blur(700, 3)), noise=0.02, prior=0.3, alpha=20
    )
    f, whitened = result.estimate, response / 0.02
    assert_allclose(20 * np.log(f / 0.3), whitened.T @ result.residuals, atol=1e-3)
    covariance = np.linalg.inv(np.diag(20 / f) + whitened.T @ whitened)
    effective_dof = np.trace(covariance @ whitened.T @ whitened)
    assert result.good_measurements == pytest.approx(effective_dof, rel=0.1)
    standard_error = np.sqrt(covariance[200:230, 200:230].sum())
    assert result.window(200, 230) == pytest.approx((f[200:230].sum(), standard_error), rel=1e-3)


@pytest.mark.parametrize("noise", [None, "poisson"])
def test_the_default_denoises_through_a_large_operator(noise):
    response, truth, rng = create_blur(700, 3), 200 * create_peaks(700), np.random.default_rng(3)
    data = rng.poisson(response @ truth) if noise else rng.normal(response @ truth, 5)
    result = lb.reconstruct(data, response, noise=noise)
    assert compute_relative_error(result.estimate, truth) < 0.6 * compute_relative_error(
        data, truth
    )
    assert result.noise == (noise or pytest.approx(5, rel=0.1))


def test_error_bars_are_those_of_the_posterior_covariance():
    data, response = create_blurred_data()
    result = lb.reconstruct(data, response, noise=0.02, alpha=4)
    covariance = np.linalg.inv(np.diag(4 / result.estimate) + response.T @ response / 0.02**2)
    g = np.sin(np.arange(60))
    assert result.integral(g).standard_error == pytest.approx(np.sqrt(g @ covariance @ g))
    fixed = lb.reconstruct(data, response, noise=0.02, total=17)
    assert fixed.window(0, 60) == pytest.approx((17, 0), abs=1e-8)


def test_complex_data_are_their_two_parts():
    waves = np.exp(2j * np.pi * np.outer(np.arange(12), np.arange(60)) / 60)
    data = waves @ create_peaks(60) + np.random.default_rng(4).normal(0, 0.05, (12, 2)) @ [1, 1j]
    parts = np.append(data.real, data.imag), np.vstack([waves.real, waves.imag])
    expected = lb.reconstruct(*parts, noise=0.05).estimate
    assert compute_relative_error(expected, create_peaks(60)) < 0.05
    for response in (waves, aslinearoperator(waves)):
        assert_allclose(lb.reconstruct(data, response, noise=0.05).estimate, expected, atol=1e-6)


@pytest.mark.parametrize("noise", [None, 0.01, 1.0])
def test_weak_directions_of_equal_strength_are_not_taken_for_noise(noise):
    rng = np.random.default_rng(5)
    response = rng.random((300, 100))
    result = lb.reconstruct(rng.normal(response @ create_peaks(100), 0.01), response, noise=noise)
    assert compute_relative_error(result.estimate, create_peaks(100)) < 0.02
    assert result.noise * result.noise_scale == pytest.approx(0.01, rel=0.15)


def test_unmeasurable_noise_is_trusted_if_stated_and_noted_if_not():
    data = np.random.default_rng(6).normal(create_peaks(50) + 1, 0.01)
    assert (
        compute_relative_error(
            lb.reconstruct(data, np.eye(50), noise=0.01).estimate, create_peaks(50) + 1
        )
        < 0.01
    )
    unspecified = lb.reconstruct(data, np.eye(50))
    assert unspecified.estimate == pytest.approx(data, abs=5e-3)
    assert len(unspecified.notes) == 1


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_units_change_nothing(unit):
    data, response = create_blurred_data()
    expected = lb.reconstruct(data, response).estimate
    assert (
        compute_relative_error(lb.reconstruct(data * unit, response).estimate / unit, expected)
        < 1e-3
    )
    assert (
        compute_relative_error(lb.reconstruct(data, response * unit).estimate * unit, expected)
        < 1e-3
    )


def test_cells_without_prior_weight_stay_empty():
    data, response = create_blurred_data()
    prior = np.where(np.arange(60) % 29 == 0, 0.0, 0.3)
    estimate = lb.reconstruct(data, response, noise=0.02, prior=prior).estimate
    assert not estimate[prior == 0].any()
    assert compute_relative_error(estimate, create_peaks(60)) < 0.1


def test_without_smoothing_the_order_of_the_cells_does_not_matter():
    data, response = create_blurred_data()
    order = np.random.default_rng(7).permutation(60)
    unsmoothed = lb.reconstruct(data, response, smooth=False).estimate
    assert (
        compute_relative_error(
            lb.reconstruct(data, response[:, order], smooth=False).estimate, unsmoothed[order]
        )
        < 1e-3
    )


@pytest.mark.parametrize(
    ("overrides", "parameter", "location"),
    [
        ({"noise": 0}, "noise", None),
        ({"noise": [1, 0, 1]}, "noise", "noise[1]"),
        ({"noise": np.nan}, "noise", None),
        ({"noise": [1, 1]}, "noise", None),
        ({"noise": np.ones((3, 3))}, "noise", None),
        ({"noise": -np.eye(3)}, "noise", "noise[0, 0]"),
        ({"noise": np.triu(np.ones((3, 3)))}, "noise", "noise[0, 1]"),
        ({"noise": "loud"}, "noise", None),
        ({"noise": 1j}, "noise", None),
        ({"data": [1, np.nan, 3]}, "data", "data[1]"),
        ({"data": np.ma.masked_equal([1, 2, 3], 2)}, "data", "data[1]"),
        ({"data": [0, 0, 0]}, "data", None),
        ({"data": [[1, 2], [3]]}, "data", None),
        ({"data": [1, 2]}, "response", None),
        ({"data": [1, -2, 3], "noise": "poisson"}, "data", "data[1]"),
        ({"response": np.diag([1, 0, 1]), "noise": "poisson"}, "data", "data[1]"),
        ({"response": np.zeros((3, 3))}, "response", None),
        ({"response": sparse.diags([1, np.inf, 1])}, "response", None),
        ({"response": LinearOperator((3, 3), np.cumsum)}, "response", None),
        ({"response": LinearOperator((3, 3), np.cumsum, np.cumsum)}, "response", None),
        ({"response": np.broadcast_to(1.0, (3, 10**8))}, "response", None),
        ({"prior": [1, -1, 1]}, "prior", "prior[1]"),
        ({"prior": 0}, "prior", None),
        ({"alpha": -1}, "alpha", None),
        ({"alpha": "best"}, "alpha", None),
        ({"total": -1}, "total", None),
        ({"baseline": 1}, "baseline", None),
    ],
)
def test_invalid_input_names_its_parameter(overrides, parameter, location):
    with pytest.raises(lb.InputError) as raised:
        lb.reconstruct(**{"data": [1, 2, 3], "response": np.eye(3), "noise": 0.1} | overrides)
    assert (raised.value.parameter, raised.value.location) == (parameter, location)
