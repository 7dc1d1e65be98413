"""Ripples under sRGB, whose steep curve shows errors in the shadows that are tiny in the light."""

import numpy as np
from scipy.ndimage import gaussian_filter

from leastbias.reconstruction.imaging.convolution import Planes
from leastbias.reconstruction.imaging.denoising.dct_shrinkage import BlockShrinker, denoise_planes
from leastbias.reconstruction.imaging.denoising.parameters import DenoiserParameters
from leastbias.reconstruction.imaging.estimation.jpeg import compute_luma
from leastbias.reconstruction.imaging.estimation.srgb import (
    compute_decoding_slope,
    decode_srgb,
    encode_srgb,
)

RIPPLE_BLOCK_SIZES = (8, 16)


def remove_ripples(
    light: Planes, variance: Planes | float, parameters: DenoiserParameters, *, is_jpeg: bool
) -> Planes:
    """Return `light`, from 0 to 1, after shrinkage of its codes against noise of this variance."""
    codes = encode_srgb(light)
    code_variance = (variance / np.square(compute_decoding_slope(codes))).mean(0, keepdims=True)
    thresholds = [np.full((size, size), parameters.ripple_threshold) for size in RIPPLE_BLOCK_SIZES]
    weights = {BlockShrinker(values, code_variance, parameters): 1.0 for values in thresholds}
    white_power = np.ones((light.shape[1], light.shape[2] // 2 + 1), np.float32)
    if len(codes) != 3:
        return decode_srgb(denoise_planes(codes, white_power, weights))
    luma = compute_luma(codes).astype(np.float32)[None]
    chroma = denoise_planes(codes - luma, parameters.chroma_noise_factor * white_power, weights)
    if is_jpeg:
        chroma = gaussian_filter(chroma, parameters.jpeg_chroma_smoothing, axes=(1, 2))
    return decode_srgb(denoise_planes(luma, white_power, weights) + chroma)
