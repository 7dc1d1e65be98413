"""Scenes with a known truth, blurred by a route that the product does not take."""

import io

import numpy as np
from PIL import Image
from scipy.signal import convolve2d


def create_gaussian(sigma, radius=5, shift=0.0):
    rows, columns = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    values = np.exp(-(rows**2 + (columns - shift) ** 2) / (2 * sigma**2))
    return values / values.sum()


GAUSSIAN = create_gaussian(1.5)
DISK = np.hypot(*np.mgrid[-3:4, -3:4]) < 3.2
DISK = DISK / DISK.sum()


def create_disks(rows=74, columns=90, seed=0):
    """Return disks on a slope, so that opposite edges differ."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:rows, :columns]
    scene = 0.15 + 0.5 * x / columns
    for _ in range(rows * columns // 500):
        distances = np.hypot(y - rng.uniform(0, rows), x - rng.uniform(0, columns))
        scene[distances < rng.uniform(3, 10)] = rng.uniform(0.1, 0.9)
    return scene


def observe_scene(scene, psf=GAUSSIAN, noise=0.01, seed=1):
    """Return the truth and the data, in a frame that light enters from outside."""
    blurred = convolve2d(scene, psf, "valid")
    truth = scene[tuple(slice(size // 2, -(size // 2)) for size in psf.shape)]
    return truth, blurred + noise * np.random.default_rng(seed).normal(size=blurred.shape)


def compute_rms_error(image, truth):
    return np.sqrt(np.mean((image - truth) ** 2))


def convert_to_bytes(image):
    return np.rint(255 * image).clip(0, 255).astype(np.uint8)


def compress_as_jpeg(image, quality):
    """Return the JPEG as a Pillow image, which has its quantization tables."""
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return Image.open(file)
