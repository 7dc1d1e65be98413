import numpy as np
import pytest

import leastbias as lb
from imaging.scenes import (
    DISK,
    GAUSSIAN,
    compute_rms_error,
    convert_to_bytes,
    create_disks,
    observe_scene,
)

SCENE = create_disks(110, 110)
ROWS, COLUMNS = np.mgrid[:110, :110] / 110


@pytest.mark.parametrize("psf", [GAUSSIAN, DISK])
@pytest.mark.parametrize(
    "scene", [SCENE / np.quantile(SCENE, 0.33), 2 * (SCENE - np.quantile(SCENE, 0.67))]
)
def test_an_image_that_is_two_thirds_clipped_improves(scene, psf):
    truth, image = observe_scene(scene, psf)
    image, truth = convert_to_bytes(image), 255 * truth.clip(0, 1)
    result = lb.deblur(image, psf)
    assert compute_rms_error(result.estimate, truth) < 0.95 * compute_rms_error(image, truth)
    assert result.noise == pytest.approx(2.55, rel=0.25)


def test_a_stated_level_censors_values_that_scatter_above_it():
    truth, image = observe_scene(1.5 * SCENE, DISK)
    image = np.minimum(image, np.random.default_rng(0).uniform(0.8, 0.802, image.shape))
    estimate, truth = lb.deblur(image, DISK, saturation=0.8).estimate, np.minimum(truth, 0.8)
    assert compute_rms_error(estimate, truth) < 0.7 * compute_rms_error(image, truth)


@pytest.mark.parametrize("height", [1.3, 3])
def test_a_clipped_smooth_scene_without_noise_improves(height):
    scene = 0.2 + height * np.exp(-30 * ((ROWS - 0.45) ** 2 + 1.5 * (COLUMNS - 0.5) ** 2))
    truth, image = (np.minimum(array, 1) for array in observe_scene(scene, noise=0))
    estimate = lb.deblur(image, GAUSSIAN).estimate
    assert compute_rms_error(estimate, truth) < compute_rms_error(image, truth)


def test_a_masked_border_sends_no_ripples_inward():
    truth, image = observe_scene(SCENE, DISK)
    image[:15] = image[:, -10:] = 0
    estimate, interior = lb.deblur(image, DISK, mask=image == 0).estimate, np.s_[15:, :-10]
    input_error = compute_rms_error(image[interior], truth[interior])
    assert compute_rms_error(estimate[interior], truth[interior]) < 0.6 * input_error


@pytest.mark.parametrize("scene", [COLUMNS, COLUMNS**2 + ROWS, np.exp(-20 * (COLUMNS - 0.4) ** 2)])
def test_a_smooth_scene_with_little_noise_improves(scene):
    truth, image = observe_scene(scene, noise=1e-4)
    estimate = lb.deblur(image, GAUSSIAN).estimate
    assert compute_rms_error(estimate, truth) < compute_rms_error(image, truth)


def test_the_steps_of_a_rounded_gradient_are_not_sharpened():
    truth, image = observe_scene(0.3 + 0.05 * COLUMNS + 0.02 * ROWS, noise=0)
    image, truth = convert_to_bytes(image), 255 * truth
    estimate = lb.deblur(image, GAUSSIAN).estimate
    assert compute_rms_error(estimate, truth) < compute_rms_error(image, truth)
