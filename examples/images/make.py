"""Generate the example files in this directory: python examples/images/make.py."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.signal import fftconvolve
from scipy.special import j0, j1

OUTPUT_DIRECTORY = Path(__file__).parent
MICROARCSECOND = np.radians(1 / 3600e6)
IMAGE_NOISE = 2.5
VISIBILITY_NOISE = 0.005


def draw_scene():
    """Return a die beside some text, drawn at four times the size for antialiasing."""
    image = Image.fromarray(np.tile(np.linspace(170, 60, 824), (824, 1)).T.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.polygon([(0, 824), (0, 640), (824, 500), (824, 824)], 45)
    draw.rounded_rectangle((70, 330, 430, 690), 50, 220)
    for centre in [(155, 415), (345, 415), (250, 510), (155, 605), (345, 605)]:
        draw.circle(centre, 32, 30)
    for top, font_size, text in [(50, 130, "least bias"), (210, 64, "assume nothing more")]:
        draw.text((70, top), text, 30, ImageFont.load_default(font_size))
    for index, height in enumerate([0.054, 0.079, 0.114, 0.165, 0.240, 0.347]):
        draw.rectangle((490 + 48 * index, 690 - 1000 * height, 520 + 48 * index, 690), 200)
    return np.asarray(image.reduce(4), float)


def create_disk_psf(radius, subpixels=8):
    """Return the fraction of each pixel that the disk covers, normalised to sum to 1."""
    size = 2 * radius + 1
    offsets = (np.arange(size * subpixels) + 0.5) / subpixels - size / 2
    is_inside = np.hypot(offsets[:, None], offsets) <= radius
    return is_inside.reshape(size, subpixels, size, subpixels).sum(axis=(1, 3)) / is_inside.sum()


def simulate_ring(rng):
    """Return the table of seven stations that observe a lopsided 42 µas ring for eight hours."""
    stations = rng.normal(0, 2.3e9, (7, 2)) @ [1, 1j]
    baselines = (stations[:, None] - stations)[np.triu_indices(7, 1)]
    uv = np.outer(baselines, np.exp(1j * np.linspace(0, 2.1, 16))).ravel()
    frequency = 2 * np.pi * MICROARCSECOND * np.abs(uv)
    values = 0.6 * (j0(21 * frequency) - 0.5j * j1(21 * frequency) * np.sin(np.angle(uv)))
    values *= np.exp(-((4 * frequency) ** 2) / 2)
    values += rng.normal(0, VISIBILITY_NOISE, (len(uv), 2)) @ [1, 1j]
    noise = np.full(len(values), VISIBILITY_NOISE)
    return np.c_[uv.real, uv.imag, np.abs(values), np.angle(values, deg=True), noise]


def main():
    rng = np.random.default_rng(0)
    blurred = fftconvolve(draw_scene(), create_disk_psf(3), "valid")
    blurred += rng.normal(0, IMAGE_NOISE, blurred.shape)
    Image.fromarray(np.rint(blurred).astype(np.uint8)).save(OUTPUT_DIRECTORY / "blurred.png")
    np.savetxt(
        OUTPUT_DIRECTORY / "ring.csv",
        simulate_ring(rng),
        fmt=["%.0f", "%.0f", "%.5f", "%.2f", "%g"],
        delimiter=",",
        header="U(lambda),V(lambda),Iamp(Jy),Iphase(d),Isigma(Jy)",
    )


if __name__ == "__main__":
    main()
