"""The sRGB transfer function, its effect on noise, and its detection. Codes run from 0 to 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft2, rfft2
from scipy.ndimage import gaussian_filter, maximum_filter

from leastbias.reconstruction.imaging.convolution import (
    Planes,
    compute_block_means,
    compute_local_mean,
)
from leastbias.reconstruction.imaging.estimation.power_spectrum import PowerLaw, create_taper
from leastbias.reconstruction.imaging.psf import Psf

# IEC 61966-2-1: a line up to LINEAR_CODE_LIMIT, then a shifted power.
LINEAR_CODE_LIMIT, LINEAR_SLOPE, EXPONENT, CODE_OFFSET = 0.04045, 12.92, 2.4, 0.055

# By the curve's slope alone the shadows would be nearly exact, and the noise that deconvolution
# spreads into them would be kept as detail. So the squared slope is mixed with its local and its
# global mean.
PIXEL_WEIGHT, LOCAL_WEIGHT, GLOBAL_WEIGHT, NOISE_SPREAD = 0.2, 0.3, 0.14, 21
JPEG_VARIANCE_FACTOR = 2.1  # its error is correlated within blocks

CLIPPED_CODE, CLIPPED_MARGIN = 0.98, 13  # clipping makes its own harmonics, this many pixels wide
BLOCK_SIZE = 16  # pixels; each block has about equal weight in the test
MIRROR_WIDTH = 32  # pixels of padding, which keep the Wiener filter from wrapping
SLOPE_SMOOTHING = 1.5  # pixels
# The stopband is where the signal's power is this many times below the noise's. Dark marks on a
# bright ground imitate harmonics wherever their own detail passes.
STOPBAND_MARGIN = 100
MIN_SIGNIFICANCE = 4.0  # standard errors
MIN_HARMONIC_FRACTION = 0.09  # of the predicted amplitude; sRGB images show about half of it
MIN_SCORE = 0.006  # that fraction times the correlation; sRGB images score about ten times this
MAX_DECODED_POWER = 1.1  # in the stopband, relative to the codes'; decoding linear data raises it
# Lights on a dark ground imitate the opposite curve, so a wider band and weaker evidence serve.
MAX_DARK_MEDIAN, DARK_STOPBAND_MARGIN, MIN_DARK_SIGNIFICANCE = 0.18, 12, 2.0


def decode_srgb(codes: NDArray[Any]) -> NDArray[Any]:
    power = ((np.abs(codes) + CODE_OFFSET) / (1 + CODE_OFFSET)) ** EXPONENT
    return np.where(codes > LINEAR_CODE_LIMIT, power, codes / LINEAR_SLOPE)


def encode_srgb(light: NDArray[Any]) -> NDArray[Any]:
    root = (1 + CODE_OFFSET) * np.abs(light) ** (1 / EXPONENT) - CODE_OFFSET
    return np.where(light > LINEAR_CODE_LIMIT / LINEAR_SLOPE, root, light * LINEAR_SLOPE)


def compute_decoding_slope(codes: Planes) -> Planes:
    """Return d light / d code, at the mean of each pixel's neighbourhood."""
    means = np.maximum(compute_local_mean(codes, 3, "reflect"), LINEAR_CODE_LIMIT)
    base = (means + CODE_OFFSET) / (1 + CODE_OFFSET)
    return EXPONENT / (1 + CODE_OFFSET) * base ** (EXPONENT - 1)


def compute_variance_gain(codes: Planes, *, is_jpeg: bool) -> Planes:
    """Return the variance to allow in the light, for unit variance in the codes."""
    pixel_gain = local_gain = np.square(compute_decoding_slope(codes))
    for _ in range(2):
        local_gain = compute_local_mean(local_gain, NOISE_SPREAD, "reflect")
    gain = PIXEL_WEIGHT * pixel_gain + LOCAL_WEIGHT * local_gain + GLOBAL_WEIGHT * pixel_gain.mean()
    return JPEG_VARIANCE_FACTOR * gain if is_jpeg else gain


def get_white_level(planes: Planes, dtype: np.dtype[Any]) -> float:
    """Return the code of white: the top of an 8- or 16-bit range, or whichever of three fits."""
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return float(np.iinfo(dtype).max)
    maximum = np.nanmax(planes)
    return next((level for level in (1.0, 255.0) if maximum < 2 * level), 65535.0)


def detect_srgb(codes: Planes, window: Planes | None, power_law: PowerLaw, psf: Psf) -> bool:
    """Return whether the PSF acted on the light behind a plane of `codes`, and not on the codes.

    In the PSF's stopband the blurred quantity holds only noise, and a nonlinear function of it
    holds harmonics. These are predicted from the passband and correlated with the data.
    `power_law` is relative to the noise, and `window` excludes censored areas.
    """
    shape = codes.shape
    if min(shape) < BLOCK_SIZE:
        return False
    mask = ~maximum_filter(codes > CLIPPED_CODE, CLIPPED_MARGIN)
    window = mask if window is None else mask * window

    def compute_signal_power(shape: tuple[int, ...]) -> Planes:
        return power_law.compute_power(shape) * psf.create_convolution(shape).transfer_power

    is_dark = np.median(codes) < MAX_DARK_MEDIAN
    margin = DARK_STOPBAND_MARGIN if is_dark else STOPBAND_MARGIN
    stopband, taper = 1 / (1 + margin * compute_signal_power(shape)), create_taper(shape)

    def extract_stopband(plane: Planes) -> Planes:
        return irfft2(rfft2((plane - plane.mean()) * taper) * stopband, shape) * window

    padded = np.pad(codes, [(0, min(side, MIRROR_WIDTH)) for side in shape], "symmetric")
    signal_power = compute_signal_power(padded.shape)
    denoised = irfft2(rfft2(padded) * (signal_power / (1 + signal_power)), padded.shape)
    denoised = denoised[: shape[0], : shape[1]]
    slope = gaussian_filter(compute_decoding_slope(denoised[None])[0], SLOPE_SMOOTHING)
    predicted = extract_stopband(denoised) - extract_stopband(decode_srgb(denoised)) / slope
    observed = extract_stopband(codes)
    significance, fraction, correlation = _correlate_blocks(
        predicted.astype(float), observed.astype(float)
    )
    if fraction <= MIN_HARMONIC_FRACTION:
        return False
    if is_dark:
        return significance > MIN_DARK_SIGNIFICANCE
    if significance <= MIN_SIGNIFICANCE or fraction * correlation <= MIN_SCORE:
        return False
    decoded_power = np.sum(extract_stopband(decode_srgb(codes)) ** 2)
    return bool(decoded_power < MAX_DECODED_POWER * np.sum((observed * slope) ** 2))


def _correlate_blocks(predicted: Planes, observed: Planes) -> tuple[float, float, float]:
    """Return the significance of the covariance, the regression slope and the correlation."""
    predicted_power, cross_power, observed_power = (
        compute_block_means(product, BLOCK_SIZE).ravel()
        for product in (predicted**2, predicted * observed, observed**2)
    )
    if not cross_power.any():
        return 0.0, 0.0, 0.0
    weights = 1 / (predicted_power + observed_power + np.median(observed_power[observed_power > 0]))
    covariance, predicted_variance = weights @ cross_power, weights @ predicted_power
    return (
        float(covariance / np.linalg.norm(weights * cross_power)),
        float(covariance / predicted_variance),
        float(covariance / np.sqrt(predicted_variance * (weights @ observed_power))),
    )
