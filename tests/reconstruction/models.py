"""Case spectra and their noisy Green's functions, for the tests and the benchmark.

The default rule's constants were set on other shapes, temperatures and seeds, with exceptions. The
number of blurs that it averages also rests on "skewed, gapped" and on the SrVO3 data, and its
treatment of correlated noise on a third of these cases.
"""

from typing import NamedTuple

import numpy as np

import leastbias as lb


def evaluate_gaussian(w, center, width):
    return np.exp(-(((w - center) / width) ** 2) / 2) / width / np.sqrt(2 * np.pi)


def evaluate_lorentzian(w, center, width):
    return width / np.pi / ((w - center) ** 2 + width**2)


def evaluate_semiellipse(w, center, radius):
    return np.sqrt(np.maximum(1 - ((w - center) / radius) ** 2, 0)) / radius


def log_normal(w, start, scale, log_std):
    x = np.maximum((w - start) / scale, 1e-9)
    return evaluate_gaussian(np.log(x), 0, log_std) / x


def evaluate_chain_density(w):
    return np.abs((1 / np.sqrt((w + 0.15j) ** 2 - 4)).imag)


SHAPES = {
    "smooth": lambda w: evaluate_gaussian(w, -0.8, 1.4),
    "two peaks": lambda w: (
        0.7 * evaluate_gaussian(w, -1.3, 0.4) + 0.3 * evaluate_gaussian(w, 2.2, 0.9)
    ),
    "sharp": lambda w: evaluate_gaussian(w, -0.4, 0.07),
    "sharp on broad": lambda w: (
        0.2 * evaluate_gaussian(w, 0.15, 0.08) + 0.8 * evaluate_gaussian(w, -0.5, 1.8)
    ),
    "Lorentzian": lambda w: evaluate_lorentzian(w, 1.0, 0.5),
    "Kondo": lambda w: (
        evaluate_lorentzian(w, 0, 0.12) / 3 + evaluate_semiellipse(np.abs(w), 2.8, 1.5) / 4
    ),
    "gapped": lambda w: (
        evaluate_semiellipse(w, -1.6, 1.0) + 0.6 * evaluate_semiellipse(w, 2.5, 1.7)
    ),
    "skewed": lambda w: log_normal(w, -2.0, 1.6, 0.6),
    "skewed, gapped": lambda w: log_normal(-w, 0.4, 1.0, 0.7) + log_normal(w, 0.8, 1.2, 0.4),
    "five peaks": lambda w: sum(
        evaluate_gaussian(w, c, 0.2 + abs(c) / 8) for c in (-3.5, -1.4, 0, 1.2, 3)
    ),
    "triangle": lambda w: np.maximum(1 - np.abs(w - 0.4) / 3, 0),
    "chain": evaluate_chain_density,
    "threshold": lambda w: np.sqrt(np.maximum(w - 0.7, 0)) * np.exp(-np.abs(w)),
    "doublet": lambda w: evaluate_lorentzian(w, -0.6, 0.2) + evaluate_lorentzian(w, 0.7, 0.3),
    "linear dip": lambda w: np.abs(w) * np.exp(-((w / 2.5) ** 4)),
    "satellite": lambda w: evaluate_gaussian(w, -0.3, 0.2) + 0.5 * log_normal(w, 0.5, 2.0, 0.35),
}
NOISE_LEVELS = (1e-3, 1e-4, 1e-5)
NOISE_KINDS = ("independent", "correlated", "smooth")
# One for each seed: the kernel, β, the number of points, and the grid.
SETTINGS = (
    ("fermion-time", 30.0, 301, np.linspace(-7, 7, 351)),
    ("fermion-frequency", 25.0, 80, np.linspace(-9, 9, 401)),
    ("fermion-time", 15.0, 121, np.linspace(-10, 10, 501)),
)


class Case(NamedTuple):
    points: np.ndarray
    values: np.ndarray
    options: dict  # kernel, beta, grid and noise, as `spectrum` takes them
    truth: np.ndarray

    def compute_spectrum(self, **overrides):
        return lb.spectrum(self.points, self.values, **self.options | overrides)

    def compute_error(self, estimate):
        return float(np.trapezoid(np.abs(estimate - self.truth), self.options["grid"]))

    def compute_weight(self, low, high):
        grid = self.options["grid"]
        fine_grid = np.linspace(low, high, 2001)
        return np.trapezoid(np.interp(fine_grid, grid, self.truth), fine_grid)


def compute_l1_distance(result, density):
    return np.trapezoid(np.abs(result.estimate - density), result.grid)


def compute_green(kernel, points, beta, shape, limits):
    """Integrate on a grid much finer than any that is fitted, with formulas of its own."""
    w = np.linspace(*limits, 4000)
    if kernel == "fermion-time":
        matrix = np.exp((beta / 2 - points[:, None]) * w) / (2 * np.cosh(beta * w / 2))
    else:
        matrix = (-w - 1j * points[:, None]) / (w**2 + points[:, None] ** 2)
    area = np.trapezoid(shape(w), w)
    return np.trapezoid(matrix * shape(w), w) / area, area


def draw_noise(kind, rng, points, exact):
    """Return noise whose standard deviation is at most 1 at each point."""
    point_count, is_complex = len(points), np.iscomplexobj(exact)
    noise = rng.normal(size=point_count)
    if is_complex:
        noise = noise + 1j * rng.normal(size=point_count)
    if kind == "independent":
        return noise
    if kind == "correlated":  # as between the neighbouring bins of a Monte Carlo histogram
        lags = np.abs(np.arange(point_count)[:, None] - np.arange(point_count))
        return np.linalg.cholesky(np.exp(-30 * lags / point_count)) @ noise
    if is_complex:  # the Dyson equation gives δG = G² δΣ
        return noise * exact**2 / np.abs(exact**2).max()
    # A measurement of 30 Legendre coefficients.
    basis = np.polynomial.legendre.legvander(2 * points / points[-1] - 1, 29)
    return basis @ noise[:30] / np.sqrt(30)


def create_case(name, noise, seed, noise_kind="independent"):
    kernel, beta, point_count, grid = SETTINGS[seed % len(SETTINGS)]
    rng = np.random.default_rng([2027, list(SHAPES).index(name), round(1 / noise), seed])
    if kernel == "fermion-time":
        points = np.linspace(0, beta, point_count)
    else:
        points = (2 * np.arange(point_count) + 1) * np.pi / beta
    exact, area = compute_green(kernel, points, beta, SHAPES[name], grid[[0, -1]])
    values = exact + noise * draw_noise(noise_kind, rng, points, exact)
    options = {"kernel": kernel, "beta": beta, "grid": grid, "noise": noise}
    return Case(points, values, options, SHAPES[name](grid) / area)
