import json

import numpy as np
import pytest
from PIL import Image

import leastbias as lb
from imaging.scenes import (
    DISK,
    GAUSSIAN,
    compress_as_jpeg,
    compute_rms_error,
    create_disks,
    observe_scene,
)

GREY = create_disks(134, 134)
SCENE = np.dstack([GREY, GREY**1.3, GREY**2])
SCENE[80:, :60] = 0.03
SHADOW = np.s_[90:, :45]


def photograph_scene(scene, psf=DISK, quality=None, gamma=2.2):
    """Return the truth and the image, encoded by a plain power and not by sRGB's own curve."""
    planes = np.moveaxis(np.atleast_3d(scene), 2, 0)
    pairs = [observe_scene(plane**gamma, psf, 0) for plane in planes]
    truth, codes = (np.dstack(light).squeeze() ** (1 / gamma) for light in zip(*pairs, strict=True))
    image = np.random.default_rng(0).normal(255 * codes, 0.7).round().clip(0, 255).astype(np.uint8)
    if quality:
        image = np.asarray(compress_as_jpeg(image, quality))
    return 255 * truth, image


@pytest.mark.parametrize("quality", [None, 92, 80])
def test_a_camera_image_gains_in_every_channel_and_its_shadows_stay_smooth(quality):
    truth, image = photograph_scene(SCENE, quality=quality)
    result = lb.deblur(image, DISK)
    assert (result.encoding, result.is_encoding_specified) == ("srgb", False)
    for index in range(3):
        before = compute_rms_error(image[..., index], truth[..., index])
        after = compute_rms_error(result.estimate[..., index], truth[..., index])
        assert after < (0.85 if quality else 0.5) * before
    assert compute_rms_error(result.estimate[SHADOW], truth[SHADOW]) < (3 if quality else 1)
    assert np.abs(result.residuals[SHADOW].mean()) < 0.3


@pytest.mark.parametrize("quality", [None, 92, 80])
@pytest.mark.parametrize("psf", [DISK, GAUSSIAN])
def test_blur_in_the_codes_is_not_taken_for_srgb(psf, quality):
    assert lb.deblur(photograph_scene(SCENE, psf, quality, gamma=1)[1], psf).encoding == "linear"


def test_linear_texture_under_motion_blur_is_not_taken_for_srgb():
    from skimage import data

    psf = np.eye(7) / 7
    assert (
        lb.deblur(photograph_scene(data.gravel()[:160, :160] / 255, psf, gamma=1)[1], psf).encoding
        == "linear"
    )


@pytest.mark.parametrize(("gamma", "encoding"), [(2.2, "srgb"), (1, "linear")])
def test_lights_on_a_dark_ground_improve_in_either_encoding(gamma, encoding):
    scene = np.full((134, 134), 0.1)
    for row, column in np.random.default_rng(0).integers(8, 124, (20, 2)):
        scene[row : row + 2, column : column + 2] = 1
    truth, image = photograph_scene(scene, GAUSSIAN, gamma=gamma)
    result = lb.deblur(image, GAUSSIAN)
    assert result.encoding == encoding
    assert compute_rms_error(result.estimate, truth) < 0.7 * compute_rms_error(image, truth)


@pytest.mark.parametrize(("scale", "dtype"), [(1 / 255, float), (1, float), (257, np.uint16)])
def test_a_stated_encoding_suits_any_depth(scale, dtype):
    truth, image = photograph_scene(GREY)
    estimate = lb.deblur(image.astype(dtype) * scale, DISK, encoding="sRGB").estimate / scale
    assert compute_rms_error(estimate, truth) < 0.45 * compute_rms_error(image, truth)


def test_gaps_are_filled_under_srgb():
    truth, image = photograph_scene(GREY)
    gaps = np.random.default_rng(1).random(image.shape) < 0.02
    estimate = lb.deblur(image, DISK, encoding="srgb", mask=gaps).estimate
    assert compute_rms_error(estimate, truth) < 0.6 * compute_rms_error(image, truth)


@pytest.mark.parametrize(
    ("options", "expected"), [((), "srgb"), (("--encoding", "linear"), "linear")]
)
def test_the_command_reports_the_encoding(run, tmp_path, options, expected):
    Image.fromarray(photograph_scene(GREY)[1]).save(path := tmp_path / "photo.png")
    output = run("deblur", path, "--psf", "disk:3.2", "--json", *options).stdout
    assert json.loads(output)["encoding"] == expected
