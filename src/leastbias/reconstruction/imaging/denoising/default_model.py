"""The two default models of a photograph: the Wiener estimate, and its denoised refinement."""

import numpy as np

from leastbias.reconstruction.imaging.convolution import TINY, Planes, compute_local_mean
from leastbias.reconstruction.imaging.denoising.artifacts import remove_ripples
from leastbias.reconstruction.imaging.denoising.dct_shrinkage import BLOCK_SIZES
from leastbias.reconstruction.imaging.denoising.parameters import DenoiserParameters
from leastbias.reconstruction.imaging.denoising.plug_and_play import refine_estimate
from leastbias.reconstruction.imaging.denoising.wiener import WienerSystem
from leastbias.reconstruction.imaging.estimation.measurement import Measurement
from leastbias.reconstruction.imaging.tiling import GridLayout, Tile

# The gap separates opposite edges under the periodic prior. Blocks tile the grid in halves.
PHOTOGRAPH_LAYOUT = GridLayout(gap=13, multiple=BLOCK_SIZES[-1] // 2)
# Half the residual is restored where its mean square over this window is this many variances.
FEATURE_WINDOW, FEATURE_MEAN_SQUARE = 5, 6.0


def estimate_default_models(
    tile: Tile, measurement: Measurement, parameters: DenoiserParameters
) -> tuple[Planes, Planes]:
    assert tile.observation.power_law is not None
    system = WienerSystem(tile, tile.observation.power_law)
    wiener_estimate = system.estimate_scene()
    denoised = _restore_erased_features(tile, refine_estimate(system, wiener_estimate, parameters))
    if measurement.white_level is not None:
        scale = tile.observation.unit / measurement.white_level
        floors = (tile.observation.floors / measurement.white_level).astype(np.float32)
        variance = scale**2 * (1.0 if system.variance_map is None else system.variance_map)
        light = remove_ripples(
            denoised * scale + floors, variance, parameters, is_jpeg=measurement.is_jpeg
        )
        denoised = (light - floors) / scale
    return _match_flux(system, wiener_estimate), _match_flux(system, denoised)


def _restore_erased_features(tile: Tile, scene: Planes) -> Planes:
    """Add the residual where it far exceeds the noise, as at a lone object in a blank scene."""
    residual = tile.compute_residual(tile.convolution.apply(scene)) * tile.is_valid
    mean_squares = compute_local_mean(np.square(residual) * tile.weights, FEATURE_WINDOW)
    ratios = np.square(mean_squares / FEATURE_MEAN_SQUARE, dtype=float) ** 2
    return scene + residual * (ratios / (1 + ratios)).astype(np.float32)


def _match_flux(system: WienerSystem, scene: Planes) -> Planes:
    """Return the non-negative part of `scene`, with the flux of the data.

    The correction is in proportion to the light, since an even one would tint the blacks.
    """
    tile, observation = system.tile, system.tile.observation
    scene = np.maximum(scene, 0)
    light = np.maximum(scene - scene[tile.interior].min(axis=(1, 2), keepdims=True), 0)
    weights = tile.is_valid if observation.is_poisson else system.relative_weights
    residual = tile.compute_residual(tile.convolution.apply(scene))
    missing_flux = np.sum(weights * residual, axis=(1, 2), keepdims=True, dtype=float)
    flux = np.sum(weights * light, axis=(1, 2), keepdims=True, dtype=float)
    return scene + light * np.clip(missing_flux / (flux + TINY), -1, 1).astype(np.float32)
