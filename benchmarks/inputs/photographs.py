"""Blurred photographs with a known truth, from the images that scikit-image ships.

Internals of the library are imported where they are needed, so that a baseline can run the rest.
"""

import numpy as np
from scipy import signal
from skimage import color, data, util

BLURS, NOISE_LEVELS = ("gaussian:2", "disk:3", "motion:9,30"), (0.003, 0.01, 0.03)


def load_grey_image(name):
    image = util.img_as_float(getattr(data, name)())
    return color.rgb2gray(image[..., :3]) if image.ndim == 3 else image


def observe_scene(scene, psf, noise, side=512, *, is_srgb=False):
    """Return the truth, the data and the PSF, which is given as an array or by name.

    Blur first and crop afterwards, so that light enters from beyond the edges.
    """
    if isinstance(psf, str):
        from leastbias.reconstruction.imaging.psf import load_psf

        psf = load_psf(psf, None, scene.shape).values
    if is_srgb:
        from leastbias.reconstruction.imaging.estimation.srgb import decode_srgb, encode_srgb

        blurred = encode_srgb(signal.fftconvolve(decode_srgb(scene), psf, "valid"))
    else:
        blurred = signal.fftconvolve(scene, psf, "valid")
    truth = scene[tuple(slice(size // 2, -(size // 2)) for size in psf.shape)]
    center = tuple(slice(max(size - side, 0) // 2, (size + side) // 2) for size in truth.shape)
    return truth[center], np.random.default_rng(0).normal(blurred[center], noise), psf


def quantize_image(image):
    return np.rint(255 * image).clip(0, 255).astype(np.uint8)


def compute_psnr(image, truth):
    return float(-10 * np.log10(np.mean((image - truth) ** 2)))
