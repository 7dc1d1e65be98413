import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import convolve2d

import leastbias as lb
from imaging.scenes import GAUSSIAN, compute_rms_error, create_disks, observe_scene
from leastbias.reconstruction.imaging.denoising.dct_shrinkage import (
    BLOCK_SIZES,
    BlockShrinker,
    denoise_planes,
)
from leastbias.reconstruction.imaging.denoising.parameters import FITTED_PARAMETERS
from leastbias.reconstruction.imaging.problem import ImageProblem

TRUTH, IMAGE = observe_scene(create_disks())


@pytest.fixture(scope="module")
def result():
    return lb.deblur(IMAGE, GAUSSIAN)


def test_a_photograph_is_sharper_and_keeps_its_flux(result):
    assert result.scene == "photograph"
    assert compute_rms_error(result.estimate, TRUTH) < 0.75 * compute_rms_error(IMAGE, TRUTH)
    assert result.estimate.sum() == pytest.approx(IMAGE.sum(), rel=2e-3)
    assert result.noise == pytest.approx(0.01, rel=0.08)
    assert result.residuals.std() == pytest.approx(0.95, abs=0.1)
    assert result.chi_squared == pytest.approx(np.sum(result.residuals**2))
    assert not result.notes


def test_edges_neither_wrap_nor_ring():
    truth, image = observe_scene(np.tile(np.linspace(0.1, 0.9, 80), (60, 1)), noise=0.003)
    assert np.abs(lb.deblur(image, GAUSSIAN).estimate - truth).max() < 0.012


def test_each_default_model_improves_on_a_flat_one(result):
    classic = lb.deblur(IMAGE, GAUSSIAN, alpha="classic")
    estimates = classic.estimate, IMAGE, *(level.estimate for level in result.levels)
    assert (np.diff([compute_rms_error(estimate, TRUTH) for estimate in estimates]) < 0).all()
    assert_allclose(result.at("classic", None).estimate, classic.estimate)


def test_a_photograph_beats_the_best_wiener_filter():
    from skimage import data, restoration

    truth, image = observe_scene(data.camera()[60:260, 150:350] / 255)
    padded = np.pad(image, 20, "symmetric")
    best_error = min(
        compute_rms_error(restoration.wiener(padded, GAUSSIAN, balance)[20:-20, 20:-20], truth)
        for balance in np.logspace(-3, 0, 13)
    )
    assert compute_rms_error(lb.deblur(image, GAUSSIAN).estimate, truth) < 0.88 * best_error


@pytest.mark.parametrize(("noise", "alpha"), [(1.0, 2.0), ("poisson", 0.2)])
def test_a_given_alpha_makes_the_objective_stationary(noise, alpha):
    image = 100 * IMAGE
    if noise == "poisson":
        image = np.random.default_rng(0).poisson(10 * IMAGE)
    level = lb.deblur(image, GAUSSIAN, noise=noise, alpha=alpha).levels[0]
    predicted = convolve2d(level.estimate, GAUSSIAN, "valid")
    variance = predicted if noise == "poisson" else 1.0
    gradient = convolve2d((image[5:-5, 5:-5] - predicted) / variance, GAUSSIAN, "valid")
    log_ratios = np.log(level.estimate / level.background)[10:-10, 10:-10]
    assert_allclose(alpha * log_ratios, gradient, atol=0.03 * np.abs(gradient).max())


def test_alpha_moves_the_fit_from_the_default_model_to_the_data(result):
    stiff, loose = result.at(1e4 * result.alpha), result.at(result.alpha / 100)
    assert_allclose(stiff.estimate, result.levels[-1].background, atol=1e-4)
    assert loose.chi_squared < result.chi_squared < stiff.chi_squared


@pytest.mark.parametrize("scale", [1e-19, 65535])
def test_units_do_not_matter(result, scale):
    scaled = lb.deblur(IMAGE * scale, GAUSSIAN)
    assert_allclose(scaled.estimate / scale, result.estimate, atol=1e-3)
    assert scaled.alpha * scale == pytest.approx(result.alpha, rel=0.01)


@pytest.mark.parametrize("offset", [-0.5, 1e6])
def test_an_offset_does_not_matter(result, offset):
    estimate = lb.deblur(IMAGE + offset, GAUSSIAN).estimate - offset
    assert compute_rms_error(estimate, TRUTH) < 1.05 * compute_rms_error(result.estimate, TRUTH)


def test_nan_and_both_kinds_of_mask_remove_pixels(result):
    gaps = np.random.default_rng(0).random(IMAGE.shape) < 0.1
    gaps[30:34, 40:44] = gaps[:, 20] = True
    filled = lb.deblur(np.where(gaps, np.nan, IMAGE), GAUSSIAN)
    error = compute_rms_error(filled.estimate, TRUTH)
    assert error < 1.2 * compute_rms_error(result.estimate, TRUTH)
    assert filled.noise == pytest.approx(0.01, rel=0.2)
    assert (np.isnan(filled.residuals) == gaps).all()
    assert filled.points == np.sum(~gaps)
    corrupted = IMAGE + 50 * gaps
    assert_allclose(
        lb.deblur(np.ma.array(corrupted, mask=gaps), GAUSSIAN).estimate, filled.estimate
    )
    assert_allclose(lb.deblur(corrupted, GAUSSIAN, mask=gaps).estimate, filled.estimate)


@pytest.mark.parametrize("peak", [3, 3000])
def test_an_extended_count_image_is_sharper_and_keeps_its_flux(peak):
    counts = np.random.default_rng(0).poisson(peak * observe_scene(create_disks(), noise=0)[1])
    estimate, truth = lb.deblur(counts, GAUSSIAN, noise="poisson").estimate, peak * TRUTH
    assert compute_rms_error(estimate, truth) < 0.75 * compute_rms_error(counts, truth)
    assert estimate.sum() == pytest.approx(counts.sum(), rel=0.01)
    assert estimate.min() >= 0


def test_colours_are_denoised_together_and_a_constant_channel_is_kept():
    pairs = [observe_scene(create_disks() * tint, seed=i) for i, tint in enumerate([1, 0.9, 0.8])]
    truth, image = (np.dstack([*planes, np.ones((64, 80))]) for planes in zip(*pairs, strict=True))
    joint = lb.deblur(image, GAUSSIAN).estimate
    assert (joint[..., 3] == 1).all()
    separate, blue = lb.deblur(image[..., 2], GAUSSIAN).estimate, truth[..., 2]
    assert compute_rms_error(joint[..., 2], blue) < compute_rms_error(separate, blue)


def test_a_constant_image_is_returned_unchanged():
    assert (lb.deblur(np.full((20, 20), 7), "disk:2").estimate == 7).all()


def test_an_image_without_noise_is_sharpened():
    estimate = lb.deblur(observe_scene(create_disks(), noise=0)[1], GAUSSIAN).estimate
    assert compute_rms_error(estimate, TRUTH) < 0.6 * compute_rms_error(IMAGE, TRUTH)


def test_a_lone_object_in_a_blank_photograph_is_kept():
    scene = np.full((138, 138), 0.8)
    scene[60:66, 70:76] = 0.1
    truth, image = observe_scene(scene)
    estimate = lb.deblur(image, GAUSSIAN).estimate
    assert compute_rms_error(estimate, truth) < 0.7 * compute_rms_error(image, truth)


@pytest.mark.parametrize("has_stars", [False, True])
def test_tiles_join_without_seams(has_stars):
    scene = create_disks(60, 400)
    if has_stars:
        scene = np.zeros_like(scene)
        scene[15:50:15, 15:390:13] = 3
    truth, image = observe_scene(scene)
    result = lb.deblur(image, GAUSSIAN)
    problem = ImageProblem.from_measurement(result._problem.measurement, result.psf, 100)
    assert len(problem.tiles) > 1
    fit = problem.fit_levels("auto", FITTED_PARAMETERS, None)[-1]
    tiled = problem.create_level(fit, problem.predict_data(fit), image.shape).estimate
    assert compute_rms_error(tiled, truth) < 1.1 * compute_rms_error(result.estimate, truth)


def test_shrinkage_with_no_threshold_is_the_identity():
    planes = np.random.default_rng(0).random((3, 48, 80), np.float32)
    weights = {
        BlockShrinker(np.full((size, size), 1e-9), None, FITTED_PARAMETERS): 1.0
        for size in BLOCK_SIZES
    }
    assert_allclose(denoise_planes(planes, np.ones((48, 41), "f"), weights, 3), planes, atol=1e-4)


def test_progress_counts_up_to_its_total():
    calls = []
    lb.deblur(IMAGE, GAUSSIAN, progress=lambda *call: calls.append(call))
    assert calls == [(step + 1, len(calls)) for step in range(len(calls))]


@pytest.mark.parametrize(
    ("changes", "parameter"),
    [
        ({"psf": np.zeros((3, 3))}, "psf"),
        ({"psf": np.ones((70, 3))}, "psf"),
        ({"psf": "gaussian:1e9"}, "psf"),
        ({"psf": [[1, np.nan]]}, "psf"),
        ({"psf": [[1, -1]]}, "psf"),
        ({"psf": "disk:-1"}, "psf"),
        ({"psf": "gauss:2"}, "psf"),
        ({"origin": (11, 0)}, "origin"),
        ({"image": np.broadcast_to(0.0, (9000, 9000))}, None),
        ({"image": np.ones((3, 20, 20))}, "image"),
        ({"image": np.full((20, 20), np.nan)}, "image"),
        ({"image": -IMAGE, "noise": "poisson"}, "image"),
        ({"noise": 0}, "noise"),
        ({"noise": np.ones((3, 3))}, "noise"),
        ({"noise": np.zeros(IMAGE.shape)}, "noise"),
        ({"mask": np.ones((3, 3), bool)}, "mask"),
        ({"saturation": np.nan}, "saturation"),
        ({"saturation": -1}, "saturation"),
        ({"quantization": [1, 2]}, "quantization"),
        ({"encoding": "log"}, "encoding"),
        ({"alpha": "kink"}, "alpha"),
    ],
)
def test_invalid_arguments_are_named(changes, parameter):
    with pytest.raises(lb.InputError) as error:
        lb.deblur(**{"image": IMAGE, "psf": GAUSSIAN} | changes)
    assert error.value.parameter == parameter
