"""Seeded star fields and count images with a known truth, and Richardson-Lucy as their peer."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage, signal

SCENE_KINDS = ("stars", "cluster", "galaxy", "blobs", "disks", "compact")
PSF_ERRORS = ("exact", "noisy", "shifted", "wide", "narrow")
PSF_RADIUS = 10
PSF_STAR_PHOTONS = 1e5  # in the star from which a noisy PSF is measured


@dataclass(frozen=True)
class SourceCase:
    scene_kind: str
    psf_error: str
    peak: float  # expected photons in the brightest pixel, above the sky
    sky: float
    truth: np.ndarray
    counts: np.ndarray
    true_psf: np.ndarray
    psf: np.ndarray  # the one that the deconvolution receives
    stars: np.ndarray  # rows of (row, column, flux)


def create_psf(fwhm, is_moffat, shift=0.0):
    rows, columns = np.mgrid[-PSF_RADIUS : PSF_RADIUS + 1, -PSF_RADIUS : PSF_RADIUS + 1]
    squared_radius = (rows**2 + (columns - shift) ** 2) / (fwhm / 2) ** 2
    if is_moffat:
        values = (1 + (2 ** (1 / 3) - 1) * squared_radius) ** -3.0
    else:
        values = 0.5**squared_radius
    return values / values.sum()


def create_blob(side, rng, width, exponent):
    rows, columns = np.indices((side, side)) - rng.uniform(0.25, 0.75, (2, 1, 1)) * side
    angle = rng.uniform(0, np.pi)
    major = rows * np.cos(angle) + columns * np.sin(angle)
    minor = (columns * np.cos(angle) - rows * np.sin(angle)) / rng.uniform(0.4, 1)
    return np.exp(-((np.hypot(major, minor) / width) ** exponent))


def create_scene(kind, side, rng):
    """Return a scene of arbitrary scale, and the row, column and flux of its stars."""
    scene = np.zeros((side, side))
    if kind == "galaxy":
        scene += 0.02 * create_blob(side, rng, rng.uniform(5, 12), 1)
    if kind == "blobs":
        for _ in range(6):
            scene += rng.uniform(0.2, 1) * create_blob(side, rng, rng.uniform(1.5, 8), 2)
    if kind == "compact":
        for _ in range(12):
            scene += 10 ** rng.uniform(-1.5, 0) * create_blob(side, rng, rng.uniform(0.7, 2.5), 2)
    if kind == "disks":
        rows, columns = np.indices(scene.shape)
        for radius in np.sort(rng.uniform(2, side / 6, side**2 // 300))[::-1]:
            row, column = rng.uniform(0, side, 2)
            scene[np.hypot(rows - row, columns - column) < radius] = rng.uniform(0.05, 1)
    pixels_per_star = {"stars": 700, "cluster": 120, "galaxy": 1000}.get(kind, np.inf)
    star_count = int(side**2 / pixels_per_star)
    positions = rng.integers(PSF_RADIUS + 4, side - PSF_RADIUS - 4, (star_count, 2))
    fluxes = 10 ** rng.uniform(-2.5, 0, star_count)
    np.add.at(scene, tuple(positions.T), fluxes)
    return scene, np.column_stack([positions, fluxes])


def create_case(scene_kind, psf_error, peak, seed, side=96):
    rng = np.random.default_rng(seed)
    fwhm, is_moffat = rng.uniform(2.5, 4.5), rng.random() < 0.6
    true_psf = create_psf(fwhm, is_moffat)
    scene, stars = create_scene(scene_kind, side + 2 * PSF_RADIUS, rng)
    blurred = signal.fftconvolve(scene, true_psf, "valid").clip(0)
    scale = peak / blurred.max()
    sky = min(10 ** rng.uniform(-2, 2.5), peak)
    counts = rng.poisson(scale * blurred + sky)
    measured_psf = rng.poisson(PSF_STAR_PHOTONS * true_psf + 10) - 10.0
    psf = {
        "exact": true_psf,
        "noisy": measured_psf / measured_psf.sum(),
        "shifted": create_psf(fwhm, is_moffat, shift=0.499),
        "wide": create_psf(1.1 * fwhm, is_moffat),
        "narrow": create_psf(0.9 * fwhm, is_moffat),
    }[psf_error]
    truth = scale * scene[PSF_RADIUS:-PSF_RADIUS, PSF_RADIUS:-PSF_RADIUS] + sky
    stars = (stars - [PSF_RADIUS, PSF_RADIUS, 0]) * [1, 1, scale]
    return SourceCase(scene_kind, psf_error, peak, sky, truth, counts, true_psf, psf, stars)


def create_cases(first_seed=0):
    """Return 240 cases: 6 kinds of scene, 5 kinds of PSF, and 8 peaks from 1 to 1e6 photons."""
    settings = product(SCENE_KINDS, PSF_ERRORS, np.geomspace(1, 1e6, 8))
    return [create_case(*setting, seed) for seed, setting in enumerate(settings, first_seed)]


def compute_rms_error(estimate, truth):
    return float(np.sqrt(np.mean((estimate - truth) ** 2)))


def find_lost_stars(case, estimate):
    """Return, for each star above 10 σ, whether under half its flux lies within 2 pixels of it."""
    expected = signal.fftconvolve(case.truth, case.true_psf, "same").clip(case.sky)
    information = signal.fftconvolve(1 / expected, case.true_psf**2, "same")
    aperture_errors = 25 * ndimage.uniform_filter(estimate - case.truth, 5)
    rows, columns = case.stars[:, :2].astype(int).T
    fluxes = case.stars[:, 2]
    # A star beside a brighter one cannot be scored alone: their apertures exchange flux.
    is_dominant = case.truth[rows, columns] >= ndimage.maximum_filter(case.truth, 9)[rows, columns]
    is_scored = is_dominant & (fluxes * np.sqrt(information[rows, columns]) > 10)
    return (aperture_errors[rows, columns] < -fluxes / 2)[is_scored]
