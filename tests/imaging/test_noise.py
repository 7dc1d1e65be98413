import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import leastbias as lb
from imaging.scenes import (
    GAUSSIAN,
    compress_as_jpeg,
    compute_rms_error,
    convert_to_bytes,
    create_disks,
    create_gaussian,
    observe_scene,
)
from leastbias.reconstruction.imaging.estimation.jpeg import detect_jpeg_noise

SCENE = create_disks(110, 110)
TRUTH, IMAGE = observe_scene(SCENE)


def test_a_noise_map_is_used():
    noise = np.where(np.arange(100) < 50, 0.003, 0.05) * np.ones((100, 1))
    noise[10, 10] = 1e10
    result = lb.deblur(observe_scene(SCENE, noise=np.minimum(noise, 30))[1], GAUSSIAN, noise=noise)
    blur_error = compute_rms_error(observe_scene(SCENE, noise=0)[1], TRUTH)
    assert compute_rms_error(result.estimate, TRUTH) < 0.85 * blur_error
    assert np.nanstd(result.residuals[:, :46]) == pytest.approx(0.9, abs=0.25)
    assert result.residuals[:, 54:].std() == pytest.approx(0.95, abs=0.1)


@pytest.mark.parametrize(("peak", "gain", "bias"), [(4, 1, 0), (300, 1, 0), (300, 2.5, -40)])
def test_photon_noise_is_fitted(peak, gain, bias):
    truth, means = observe_scene(peak * SCENE**2, noise=0)
    image = bias + gain * np.random.default_rng(0).poisson(means)
    result, truth = lb.deblur(image, GAUSSIAN), bias + gain * truth
    assert np.median(np.abs(np.log(result.noise / (gain * np.sqrt(means))))) < 0.15
    assert compute_rms_error(result.estimate, truth) < 0.8 * compute_rms_error(image, truth)
    assert (result.estimate - bias).sum() == pytest.approx((image - bias).sum(), rel=0.01)


def test_correlated_noise_is_not_taken_for_detail():
    image = observe_scene(SCENE, noise=0)[1]
    image += gaussian_filter(np.random.default_rng(0).normal(0, 0.03, image.shape), 0.7)
    estimate = lb.deblur(image, GAUSSIAN).estimate
    assert compute_rms_error(estimate, TRUTH) < 0.9 * compute_rms_error(image, TRUTH)


@pytest.mark.parametrize("sigma", [0.3, 0.37, 0.45, 0.6])
def test_fine_texture_under_little_blur_is_not_taken_for_noise(sigma):
    texture = gaussian_filter(np.random.default_rng(0).normal(0.5, 0.2, (100, 100)), 0.55)
    psf = create_gaussian(sigma, radius=2)
    truth, image = observe_scene(texture, psf, noise=0.004)
    estimate = lb.deblur(image, psf).estimate
    assert compute_rms_error(estimate, truth) < 1.05 * compute_rms_error(image, truth)


def test_a_periodic_chart_is_not_taken_for_noise():
    chart = 0.1 + 0.8 * ((np.indices((130, 130)) // 4).sum(axis=0) % 2)
    truth, image = observe_scene(chart, noise=0.003)
    estimate = lb.deblur(image, GAUSSIAN).estimate
    assert compute_rms_error(estimate, truth) < compute_rms_error(image, truth)


@pytest.mark.parametrize(("quality", "channel_count"), [(60, 1), (75, 3), (90, 3)])
def test_a_jpeg_improves_with_its_table_or_without(quality, channel_count):
    pairs = [observe_scene(SCENE * (1 - i / 5), noise=0.008, seed=i) for i in range(channel_count)]
    truth, image = (np.dstack(planes).squeeze() for planes in zip(*pairs, strict=True))
    jpeg = compress_as_jpeg(convert_to_bytes(image), quality)
    image, truth = np.asarray(jpeg), 255 * truth
    detected = lb.deblur(image, GAUSSIAN)
    stated = lb.deblur(image, GAUSSIAN, quantization=jpeg.quantization[0])
    for result in (detected, stated):
        assert compute_rms_error(result.estimate, truth) < 0.85 * compute_rms_error(image, truth)


def test_a_stated_table_sets_the_least_noise():
    result = lb.deblur(255 * IMAGE, GAUSSIAN, quantization=np.full(64, 20))
    assert result.noise == pytest.approx(20 / np.sqrt(12), rel=0.4)


@pytest.mark.parametrize("square", [8, 12, 16, 25])
@pytest.mark.parametrize("noise", [0, 0.003])
def test_a_chart_is_not_taken_for_a_jpeg(square, noise):
    chart = (np.indices((200, 200)) // square).sum(axis=0) % 2
    assert detect_jpeg_noise(convert_to_bytes(observe_scene(chart, noise=noise)[1])[None]) == 0


def test_grey_saved_as_colour_is_as_good_as_grey():
    grey = lb.deblur(IMAGE, GAUSSIAN).estimate
    colour = lb.deblur(np.dstack([IMAGE] * 3), GAUSSIAN).estimate
    assert compute_rms_error(colour[..., 1], TRUTH) < 1.05 * compute_rms_error(grey, TRUTH)


@pytest.mark.parametrize("quality", [50, 80, 95])
def test_a_featureless_jpeg_improves_with_its_table_or_without(quality):
    rows, columns = np.indices((150, 150)) / 150
    truth, image = observe_scene(0.7 - 0.25 * rows + 0.15 * columns, noise=0.005)
    jpeg = compress_as_jpeg(convert_to_bytes(image), quality)
    image, truth = np.asarray(jpeg), 255 * truth
    for table in (None, jpeg.quantization[0]):
        estimate = lb.deblur(image, GAUSSIAN, quantization=table).estimate
        assert compute_rms_error(estimate, truth) < compute_rms_error(image, truth)


@pytest.mark.parametrize("sigma", [0.5, 0.8, 1.5, 2.5])
@pytest.mark.parametrize("contrast", [0.2, 1])
def test_a_chart_on_the_grid_of_blocks_is_not_taken_for_a_jpeg(sigma, contrast):
    chart = contrast * (((np.indices((138, 138)) - 5) // 16).sum(axis=0) % 2)
    image = convert_to_bytes(observe_scene(chart, create_gaussian(sigma), noise=0)[1])
    assert detect_jpeg_noise(image[None]) == 0
