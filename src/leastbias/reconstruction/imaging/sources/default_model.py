"""Re-estimation of the default model of each hidden image from the previous fit.

After Gull (1989), the next default is the last fit, smoothed. A feature that is not significant
returns to the base level instead, and an unresolved source is sharpened.
"""

from functools import reduce

import numpy as np

from leastbias.reconstruction.imaging.convolution import TINY
from leastbias.reconstruction.imaging.sources.pyramid import Array, Pyramid

# These values balance the scenes of `benchmarks/inputs/sources.py`, on seeds that no study uses.
POINT_SIGNIFICANCE, SPLINE_SIGNIFICANCE = 3.5, 1.5  # standard errors at which half is kept
RESOLVED_POINT_FRACTION = 0.6  # of the point image that is kept inside an extended source

# The core's height over the first ring, relative to the first ring's over the second, is 20 for a
# Gaussian of σ = 0.8 pixel and 6 for σ = 1. The small terms keep noise from passing for a point.
POINT_CONCENTRATION, RING_FRACTION, NOISE_FRACTION = 10.0, 0.1, 0.3
SIGNIFICANCE_STEEPNESS, CONCENTRATION_STEEPNESS = 4, 6
MAX_SHARPENING_LOSS = 0.05  # in σ of the gradient, per unit of flux; no sharpening is left at this
MAX_RATIO = 1e3  # keeps those powers finite in float32


def _reduce_box(image: Array, radius: int = 1, operation: np.ufunc = np.add) -> Array:
    """Return the sum or maximum over a small box. SciPy's filters take 5 times as long."""
    for axis in range(image.ndim):
        source = image.swapaxes(0, axis)
        image = image.copy()
        result = image.swapaxes(0, axis)
        for shift in range(1, radius + 1):
            operation(result[shift:], source[:-shift], out=result[shift:])
            operation(result[:-shift], source[shift:], out=result[:-shift])
    return image


def _compute_soft_step(values: Array, threshold: Array | float, steepness: int) -> Array:
    """Return 1 / (1 + (threshold / values) ^ steepness)."""
    ratios = np.clip(threshold / (values + TINY), 1 / MAX_RATIO, MAX_RATIO)
    return 1 / (1 + reduce(np.multiply, [ratios] * steepness))


def _find_unresolved_sources(scene: Array, flux_errors: Array) -> Array:
    """Return a weight from 0 to 1 for each pixel."""
    core, inner, outer = (_reduce_box(scene, radius) for radius in (1, 2, 3))
    core_size, inner_size, outer_size = (width**scene.ndim for width in (3, 5, 7))
    first_ring = np.maximum(inner - core, 0) / (inner_size - core_size)
    second_ring = (outer - inner) / (outer_size - inner_size)
    wing_height = np.maximum(first_ring - second_ring, 0) + RING_FRACTION * first_ring
    wing_height += NOISE_FRACTION / core_size * flux_errors
    concentration = np.maximum(core / core_size - first_ring, 0) / wing_height
    concentration = _reduce_box(concentration, operation=np.maximum)
    return _compute_soft_step(concentration, POINT_CONCENTRATION, CONCENTRATION_STEEPNESS)


def estimate_significant_part(
    pyramid: Pyramid, hidden: Array, amplitude_errors: Array, descent: Array
) -> Array:
    """Return what the next default model adds to the base level.

    `descent` is the gradient of the log likelihood, in units of its standard deviation.
    """
    images = pyramid.split_scales(hidden)
    sums = np.concatenate([_reduce_box(image).ravel() for image in images])
    model = sums / 3 ** images[0].ndim

    points, point_model, point_sums, point_errors = (
        pyramid.split_scales(values)[0] for values in (hidden, model, sums, amplitude_errors)
    )
    point_weights = _find_unresolved_sources(pyramid.synthesize(hidden), point_errors)
    sharpened = np.square(points)
    sharpened *= point_sums / (_reduce_box(sharpened) + TINY)
    # A compact galaxy, or a star between pixels, is sharpened only while the likelihood allows.
    loss = _reduce_box((points - sharpened) * pyramid.split_scales(descent)[0]) / point_sums
    sharpened += (points - sharpened) * np.clip(loss / MAX_SHARPENING_LOSS, 0, 1)
    point_model *= RESOLVED_POINT_FRACTION * (1 - point_weights)
    point_model += point_weights * sharpened

    thresholds = SPLINE_SIGNIFICANCE * amplitude_errors
    thresholds[pyramid.spans[0]] *= POINT_SIGNIFICANCE / SPLINE_SIGNIFICANCE
    return model * _compute_soft_step(sums, thresholds, SIGNIFICANCE_STEEPNESS)
