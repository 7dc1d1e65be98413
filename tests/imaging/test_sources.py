import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import median_filter, uniform_filter
from scipy.optimize import minimize

import leastbias as lb
from imaging.scenes import compute_rms_error, create_gaussian, observe_scene
from leastbias.core import PrimalIterate, PrimalProblem, solve_regularized_primal
from leastbias.reconstruction.imaging.sources.pyramid import Pyramid

PSF = create_gaussian(1.4, radius=7)
POSITIONS = np.s_[12:64:20, 12:64:20]  # in the observed frame
FLUXES = np.geomspace(2e3, 2e6, 9).reshape(3, 3)
INEXACT_PSFS = {
    "exact": PSF,
    "wide": create_gaussian(1.54, radius=7),
    "narrow": create_gaussian(1.26, radius=7),
    "shifted": create_gaussian(1.4, radius=7, shift=0.45),
    "noisy": np.random.default_rng(0).normal(PSF, 0.004 * PSF.max()),
}


def create_star_field(sky):
    """Return the truth and the expected counts."""
    scene = np.full((80, 80), float(sky))
    scene[7:-7, 7:-7][POSITIONS] += FLUXES
    return observe_scene(scene, PSF, noise=0)


def measure_aperture_fluxes(image, sky):
    return 25 * uniform_filter(image - sky, 5)[POSITIONS]


@pytest.mark.parametrize(("sky", "flux"), [(0.02, 300), (0.02, 2e4), (2, 3e6)])
@pytest.mark.parametrize("noise", [None, "poisson", "map"])
def test_a_lone_source_keeps_its_flux(sky, flux, noise):
    means = sky + flux * np.pad(PSF, 20)
    counts = np.random.default_rng(1).poisson(means)
    result = lb.deblur(counts, PSF, noise=np.sqrt(means) if noise == "map" else noise)
    assert result.scene == "sources"
    assert result.estimate.min() >= 0
    assert result.estimate.sum() == pytest.approx(counts.sum(), rel=0.02)
    assert result.estimate[26:29, 26:29].sum() == pytest.approx(flux, rel=0.02, abs=3 * flux**0.5)


@pytest.mark.parametrize("psf_error", INEXACT_PSFS)
@pytest.mark.parametrize(("gain", "bias"), [(1, 0), (2.3, -115)])
def test_every_star_keeps_its_flux_under_an_inexact_psf(psf_error, gain, bias):
    image = gain * np.random.default_rng(0).poisson(create_star_field(50)[1]) + bias
    estimate = (lb.deblur(image, INEXACT_PSFS[psf_error]).estimate - bias) / gain
    errors = measure_aperture_fluxes(estimate, 50) - FLUXES
    assert (np.abs(errors) < 0.03 * FLUXES + 3 * np.sqrt(FLUXES + 25 * 50)).all()
    assert estimate.min() > 45  # no dark rings


@pytest.mark.parametrize("scale", [1e-7, 1e-4, 1e-2])
def test_a_star_field_beats_richardson_lucy_at_its_best(scale):
    from skimage.restoration import richardson_lucy

    truth, means = (100 * scale * array for array in create_star_field(0.01 / scale))
    counts = np.random.default_rng(0).poisson(means)
    padded = np.pad(counts, 12, "symmetric").astype(float)
    best_error = min(
        compute_rms_error(richardson_lucy(padded, PSF, count, False)[12:-12, 12:-12], truth)
        for count in (3, 20, 200)
    )
    assert compute_rms_error(lb.deblur(counts, PSF).estimate, truth) < best_error


def test_a_galaxy_stays_smooth_beside_a_star():
    rows, columns = np.mgrid[-40:40, -40:40]
    scene = 10 + 2000 * np.exp(-(rows**2 + 2 * columns**2) / 120)
    scene[15, 60] += 5e4
    truth, means = observe_scene(scene, PSF, noise=0)
    estimate = lb.deblur(np.random.default_rng(0).poisson(means), PSF).estimate
    core = np.s_[27:40, 29:38]
    assert compute_rms_error(estimate[core] / truth[core], 1) < 0.03
    assert estimate[7:10, 52:55].sum() == pytest.approx(5e4, rel=0.03)


def test_a_star_between_pixels_is_not_moved_onto_one():
    scene = np.full((50, 50), 5.0)
    scene[24:26, 24:26] += 1e5 * np.outer([0.6, 0.4], [0.35, 0.65])
    truth, means = observe_scene(scene, PSF, noise=0)
    estimate = lb.deblur(np.random.default_rng(0).poisson(means), PSF).estimate
    assert_allclose(estimate[17:19, 17:19], truth[17:19, 17:19], rtol=0.15)


def test_a_crowded_field_is_fitted_as_sources():
    rng = np.random.default_rng(0)
    scene = 5 + (rng.random((100, 100)) < 0.08) * 10 ** rng.uniform(2, 4, (100, 100))
    truth, means = observe_scene(scene, PSF, noise=0)
    result = lb.deblur(rng.poisson(means), PSF)
    assert result.scene == "sources"
    assert compute_rms_error(result.estimate, truth) < 0.75 * compute_rms_error(means, truth)


def test_masked_and_saturated_cores_are_recovered_from_the_wings():
    counts = np.random.default_rng(0).poisson(create_star_field(50)[1])
    saturated = lb.deblur(np.minimum(counts, 60000), PSF, saturation=60000)
    masked = lb.deblur(counts, PSF, mask=np.arange(66) * np.ones((66, 1)) == 52)
    for result in (saturated, masked):
        assert_allclose(measure_aperture_fluxes(result.estimate, 50)[1:], FLUXES[1:], rtol=0.1)


def test_a_lone_source_loses_no_flux_to_a_large_empty_sky():
    counts = np.random.default_rng(2).poisson(8000 * np.pad(PSF, 150))
    estimate = lb.deblur(counts, PSF).estimate
    assert estimate[155:160, 155:160].sum() == pytest.approx(counts.sum(), rel=0.02)


def test_a_sloping_sky_is_not_mottled():
    rows, columns = np.indices((66, 66))
    truth, means = (array + 20 * rows + 50 * columns for array in create_star_field(200))
    errors = (lb.deblur(np.random.default_rng(0).poisson(means), PSF).estimate - truth) / means**0.5
    is_sky = uniform_filter(create_star_field(0)[0], 11) < 1
    assert compute_rms_error(errors[is_sky], 0) < 0.3


def test_interpolated_noise_makes_no_false_stars():
    scene = np.full((130, 130), 400.0)
    scene[30, 30] += 1e5
    counts = np.random.default_rng(0).poisson(observe_scene(scene, PSF, noise=0)[1])
    image = uniform_filter(counts.astype(float), 2)  # a bilinear shift by half a pixel
    assert lb.deblur(image, uniform_filter(PSF, 2)).estimate[50:].std() < 0.5 * image[50:].std()


def test_zeros_around_a_calibrated_image_do_not_lower_its_noise():
    image = np.random.default_rng(0).normal(create_star_field(0)[1], 20)
    expected = np.min(lb.deblur(image, PSF).noise)
    assert np.min(lb.deblur(np.pad(image, 20), PSF).noise) == pytest.approx(expected, rel=0.2)


def test_a_bright_cut_out_star_loses_its_pedestal():
    rows, columns = np.mgrid[-9:10, -9:10]
    profile = (1 + (rows**2 + columns**2) / 9) ** -2.5
    star = np.random.default_rng(0).poisson(6000 * profile + 100)
    result = lb.deblur(np.random.default_rng(0).poisson(np.pad(900 * profile, 20) + 30), star)
    assert result.psf.values.max() == pytest.approx(1 / profile.sum(), rel=0.05)


@pytest.mark.parametrize("mean", [0.01, 0.3])
def test_sparse_counts_keep_their_total(mean):
    counts = np.random.default_rng(0).poisson(mean, (96, 96))
    assert lb.deblur(counts, PSF).estimate.sum() == pytest.approx(counts.sum(), rel=0.02)


@pytest.mark.parametrize("scale", [1e-19, 1e12])
def test_units_do_not_matter(scale):
    image = np.random.default_rng(0).normal(create_star_field(0)[1], 20)
    expected = lb.deblur(image, PSF).estimate
    assert_allclose(lb.deblur(scale * image, PSF).estimate / scale, expected, rtol=0.01, atol=5)


@pytest.mark.parametrize("shape", [(37, 200), (12, 9, 17)])
def test_the_pyramid_analysis_is_the_adjoint_of_its_synthesis(shape):
    pyramid, rng = Pyramid(shape), np.random.default_rng(0)
    hidden, image = rng.random(sum(pyramid.sizes), np.float32), rng.random(shape, np.float32)
    expected = np.vdot(pyramid.synthesize(hidden), image)
    assert hidden @ (pyramid.analyze(image) * pyramid.areas) == pytest.approx(expected, rel=1e-4)
    assert_allclose(pyramid.synthesize(np.ones_like(hidden)), len(pyramid.sizes), rtol=1e-5)


def test_multiplicative_updates_reach_the_optimum_of_another_solver():
    rng, alpha = np.random.default_rng(0), 0.05
    response = rng.dirichlet(np.full(30, 0.2), 20).T
    counts = rng.poisson(response @ 10 ** rng.uniform(0, 4, 20))

    def compute_descent(weights):
        return response.T @ (counts / (response @ weights) - 1)

    def evaluate(log_weights):
        weights = np.exp(log_weights)
        loss = np.sum(response @ weights - counts * np.log(response @ weights))
        gradient = weights * (alpha * log_weights - compute_descent(weights))
        return loss + alpha * weights @ (log_weights - 1), gradient

    expected = np.exp(minimize(evaluate, np.full(20, 5.0), jac=True, method="BFGS").x)
    ones = np.ones(20)
    problem = PrimalProblem(compute_descent, 0 * ones, alpha * ones, ones, -30 * ones)
    iterate = solve_regularized_primal(problem, PrimalIterate.from_weights(ones), 1e-7 * ones, ones)
    assert_allclose(np.exp(iterate.log_weights), expected, rtol=1e-3)
    with pytest.raises(lb.NotConverged):
        solve_regularized_primal(problem, iterate, 1e-30 * ones, ones)


@pytest.mark.parametrize("name", ["dwarf", "spiral"])
def test_hubble_galaxies_are_sharper_and_have_no_dark_rings(corpus, name):
    from astropy.io.fits import getdata

    directory = corpus / "reconstruction"
    image = getdata(directory / f"hst_{name}.fits.gz")
    noise = getdata(directory / "hst_dwarf_rms.fits.gz") if name == "dwarf" else None
    result = lb.deblur(image, directory / "hst_psf.fits.gz", noise=noise)
    assert result.estimate.sum() == pytest.approx(image.sum(), rel=0.01)
    assert 0.4 < result.residuals.std() < 1.1
    assert result.estimate.max() > 1.5 * image.max()
    assert (result.estimate > 0.25 * median_filter(image, 15) - 0.008).all()


def test_m51_with_a_field_star_as_psf(corpus):
    from astropy.io.fits import getdata

    frame = getdata(corpus / "reconstruction" / "m51.fits")
    star, image = frame[59:74, 371:386], frame[150:310, 250:420]
    estimate = lb.deblur(image, star - np.median(star)).estimate
    assert estimate.sum() == pytest.approx(image.sum(), rel=0.005)
    assert estimate[37:40, 96:99].sum() == pytest.approx(
        (image[33:44, 92:103] - 100).sum(), rel=0.1
    )
