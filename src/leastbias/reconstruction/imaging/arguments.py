"""Validation of the arguments of `deblur`."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastbias.errors import InputError
from leastbias.io.images import check_image_size
from leastbias.reconstruction.imaging.convolution import Planes, convert_to_planes
from leastbias.types import FloatArray
from leastbias.validation import as_real_array, check_choice, check_elements

MAX_CHANNELS = 4
MIN_SIDE = 8  # pixels; the noise cannot be measured in a smaller image
INFINITE_NOISE = 100  # times the range of the whole image
MIN_VALID_PIXELS, MIN_VALID_FRACTION = 16, 0.02  # in each channel


def validate_image(image: ArrayLike) -> NDArray[Any]:
    """Return a copy of `image` in native byte order, with NaN for masked and infinite values."""
    array = as_real_array("image", image)
    if array.ndim not in (2, 3) or not 1 <= np.atleast_3d(array).shape[2] <= MAX_CHANNELS:
        raise InputError(
            f"`image` has shape {array.shape}. It must be (rows, columns), or (rows, columns, "
            f"channels) with up to {MAX_CHANNELS} channels.",
            parameter="image",
        )
    if min(array.shape[:2]) < MIN_SIDE:
        message = f"`image` has shape {array.shape}, but needs at least {MIN_SIDE} pixels each way."
        raise InputError(message, parameter="image")
    check_image_size("The image", array.shape)
    array = array.astype(np.uint8 if array.dtype == bool else array.dtype.newbyteorder("="))
    if array.dtype.kind == "f":
        array[np.isinf(array)] = np.nan
    return array


def validate_alpha(alpha: float | str) -> float | str:
    """Return "auto", "classic" or a positive number, which may have been given as text."""
    if isinstance(alpha, str) and alpha.strip().lower() in ("auto", "classic"):
        return alpha.strip().lower()
    try:
        value = float(alpha)
    except (TypeError, ValueError):
        value = math.nan
    if not 0 < value < math.inf:
        message = f'`alpha` must be "auto", "classic" or a positive number; got {alpha!r}.'
        raise InputError(message, parameter="alpha")
    return value


def validate_encoding(encoding: str) -> str:
    name = str(encoding).strip().lower()
    check_choice("encoding", name, ("auto", "srgb", "linear"))
    return name


def validate_saturation(saturation: float | None) -> float | None:
    if saturation is None:
        return None
    level = as_real_array("saturation", saturation)
    if level.ndim or np.isnan(level):
        message = f"`saturation` must be one number; got {saturation!r}."
        raise InputError(message, parameter="saturation")
    return float(level)


def validate_quantization(quantization: ArrayLike | None) -> FloatArray | None:
    if quantization is None:
        return None
    table = as_real_array("quantization", quantization).astype(float)
    if table.size != 64:
        message = f"`quantization` must hold 64 steps; got {table.size}."
        raise InputError(message, parameter="quantization")
    check_elements("quantization", table, ~np.isfinite(table) | (table < 0), "must be 0 or more")
    return table.reshape(8, 8)


def validate_noise(noise: ArrayLike | None, image: NDArray[Any]) -> Any:
    """Return None, "poisson", one standard deviation, or a map with the shape of `image`."""
    if noise is None:
        return None
    if isinstance(noise, str):
        if noise.strip().lower() != "poisson":
            message = f'`noise` must be a number, a map or "poisson"; got {noise!r}.'
            raise InputError(message, parameter="noise")
        return "poisson"
    values = as_real_array("noise", noise)
    if values.ndim == 0:
        if not 0 < values < np.inf:
            message = f"`noise` is {values}, but must be above zero. Omit it to estimate it."
            raise InputError(message, parameter="noise")
        return float(values)
    return _broadcast_to_image("noise", values, image.shape)


def _broadcast_to_image(name: str, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if values.shape == shape[:2] and len(shape) == 3:
        values = values[..., None]
    elif values.shape not in (shape, shape[2:]):
        message = f"`{name}` has shape {values.shape}, and the image {shape}."
        raise InputError(message, parameter=name)
    return np.broadcast_to(values, shape)


def apply_mask(image: NDArray[Any], mask: ArrayLike | None, noise: Any) -> Planes:
    """Return floating-point planes, with NaN wherever `image`, `mask` or `noise` has no datum."""
    values = image.astype(np.result_type(image.dtype, np.float32))
    if mask is not None:
        values[_broadcast_to_image("mask", as_real_array("mask", mask), image.shape) != 0] = np.nan
    if isinstance(noise, np.ndarray):
        values[~np.isfinite(noise)] = np.nan
        noise = noise.astype(float)
        is_invalid = (noise <= 0) & np.isfinite(values)
        check_elements("noise", noise, is_invalid, "must be above zero, or NaN to ignore the pixel")
        # Some maps write an infinite error as a huge number. No bright source has such an error.
        finite_values = values[np.isfinite(values)]
        data_range = np.ptp(finite_values) if finite_values.size else 0.0
        min_noise = np.min(noise, initial=np.inf, where=noise > 0)
        values[noise > INFINITE_NOISE * max(data_range, min_noise)] = np.nan
    if isinstance(noise, str):
        check_elements("image", image, values < 0, "counts are not negative. Give a noise map")
    planes = np.ascontiguousarray(convert_to_planes(values))
    valid_count = min(np.count_nonzero(np.isfinite(plane)) for plane in planes)
    if valid_count < max(MIN_VALID_PIXELS, MIN_VALID_FRACTION * planes[0].size):
        raise InputError(
            f"Only {valid_count:,} of the {planes[0].size:,} pixels of `image` hold data. The "
            "rest are NaN, infinite or masked.",
            parameter="image",
        )
    return planes
