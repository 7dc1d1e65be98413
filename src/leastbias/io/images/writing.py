"""Writing an image with the metadata of another, in a format that can store it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastbias.errors import InputError, require_extra
from leastbias.io.files import atomic_write
from leastbias.io.images.fits import write_fits
from leastbias.io.images.model import METRES_PER_INCH, ImageFile, PixelSize
from leastbias.io.images.orientation import BOTTOM_UP, TOP_DOWN, is_transposed, reorient_pixels
from leastbias.io.images.png_jpeg import needs_imagecodecs, write_png_or_jpeg
from leastbias.io.images.tiff import get_max_value, write_tiff
from leastbias.notes import emit_note
from leastbias.report import format_count, format_list
from leastbias.types import PathLike
from leastbias.validation import as_real_array

_FORMATS = {
    ".png": "PNG",
    **dict.fromkeys((".jpg", ".jpeg"), "JPEG"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    **dict.fromkeys((".fits", ".fit", ".fts", ".fits.gz"), "FITS"),
}
_DTYPES = {"PNG": ("uint8", "uint16"), "JPEG": ("uint8",)}
# These formats store an integer count of pixels per length: that length, and the largest count.
_DENSITY_FIELDS = {"PNG": (1.0, 2**31 - 1), "JPEG": (METRES_PER_INCH, 2**16 - 1)}
_DENSITY_TOLERANCE = 0.01  # admits the rounding of any density from 50 dpi


def get_output_format(path: PathLike) -> str:
    """Return the format that the suffix of `path` names, if its library is installed."""
    for suffix, format in _FORMATS.items():
        if Path(path).name.lower().endswith(suffix):
            if format in ("FITS", "TIFF"):
                require_extra("astropy.io.fits" if format == "FITS" else "tifffile", "astro")
            return format
    raise InputError(
        f"Cannot write {path}: the suffixes of images are {format_list([*_FORMATS])}.",
        location=str(path),
    )


def validate_output_format(path: PathLike, like: ImageFile) -> None:
    """Raise if the format of `path` would lose the depth, channels or pixel size of `like`."""
    format = get_output_format(path)
    if lost_property := _find_unsupported_property(format, like):
        raise InputError(
            f"Cannot write {path}: {format} cannot store the {lost_property} of {like.location}. "
            f"Write a {'.fits' if like.format == 'FITS' else '.tif'} file instead.",
            location=str(path),
        )
    if format == "PNG" and needs_imagecodecs(like):
        require_extra("imagecodecs", "astro")


def _find_unsupported_property(format: str, image: ImageFile) -> str | None:
    if image.alpha is not None and format in ("JPEG", "FITS"):
        return "alpha channel"
    if format in ("TIFF", "FITS"):
        return None
    if image.bit_depth or image.pixels.dtype.name not in _DTYPES[format]:
        return (
            f"{image.bit_depth}-bit samples" if image.bit_depth else f"{image.pixels.dtype} samples"
        )
    if image.pixels.ndim == 3 and not image.is_rgb:
        return f"{image.pixels.shape[2]} channels"
    if image.pixel_size and not _can_store_pixel_size(format, image.pixel_size):
        return f"pixel size ({image.pixel_size.width:.4g} {image.pixel_size.unit})"
    return None


def _can_store_pixel_size(format: str, size: PixelSize) -> bool:
    length, max_density = _DENSITY_FIELDS[format]
    return size.unit == "m" and all(
        density <= max_density and math.isclose(round(density), density, rel_tol=_DENSITY_TOLERANCE)
        for density in (length / size.width, length / size.height)
    )


def write_image(
    path: PathLike, pixels: ArrayLike, like: ImageFile, inputs: Iterable[PathLike | None] = ()
) -> None:
    """Write `pixels` with the depth, orientation, pixel size and other metadata of `like`.

    Parameters
    ----------
    path : str or os.PathLike
        The file, whose suffix selects PNG, JPEG, TIFF or FITS.
    pixels : array_like
        The values, with the shape and row order of ``like.pixels``. For an integer type they are
        rounded and clipped, and a note counts those that were clipped.
    like : ImageFile
        The result of `read_image`.
    inputs : iterable of paths, optional
        Files that must not be overwritten.

    Raises
    ------
    InputError
        If the format cannot store the image, or the file cannot be written.
    """
    validate_output_format(path, like)
    format, values = get_output_format(path), as_real_array("pixels", pixels)
    if values.shape != like.pixels.shape:
        message = f"`pixels` has shape {values.shape}, but `like` has {like.pixels.shape}."
        raise InputError(message, parameter="pixels")
    image = replace(like, pixels=_quantize_pixels(values, like, path))
    if format == "FITS":
        image = _reorient_image(image, BOTTOM_UP)
    elif like.format == "FITS":
        image = _reorient_image(image, TOP_DOWN)
    with atomic_write(path, inputs) as temporary_path:
        if format == "FITS":
            write_fits(temporary_path, image)
        elif format == "TIFF":
            write_tiff(temporary_path, image)
        else:
            write_png_or_jpeg(temporary_path, image, format)


def _quantize_pixels(values: NDArray[Any], like: ImageFile, path: PathLike) -> NDArray[Any]:
    """Return `values` in the data type of `like`, with its no-data pixels restored."""
    dtype, no_data_value = like.pixels.dtype, like.no_data_value
    if dtype.kind == "f":
        low, high = float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    else:
        low, high = np.iinfo(dtype).min, get_max_value(dtype, like.bit_depth)
        # A valid pixel must not be clipped to the no-data value.
        if no_data_value == low:
            low += 1
        elif no_data_value == high:
            high -= 1
        values = np.rint(values, dtype=np.result_type(values, dtype, np.float32))
    values = values.astype(np.result_type(values, dtype), copy=False)
    is_clipped = (values < low) | (values > high)
    samples = values.clip(low, high).astype(dtype, copy=False)
    if no_data_value is not None:
        is_missing = np.isnan(like.pixels) | (like.pixels == no_data_value)
        samples[is_missing] = like.pixels[is_missing]
        is_clipped &= ~is_missing
    if clipped_count := int(is_clipped.sum()):
        emit_note(
            f"{Path(path).name} clips {format_count(clipped_count, 'value')} "
            f"({100 * clipped_count / values.size:.2g}%) to the range of the input, {low:g} to "
            f"{high:g}."
        )
    return samples


def _reorient_image(image: ImageFile, orientation: int) -> ImageFile:
    """Reorder the pixels for a conversion to or from FITS, which has no alpha channel."""
    size = image.pixel_size
    if size and is_transposed(image.orientation):
        size = PixelSize(size.height, size.width, size.unit)
    pixels = reorient_pixels(image.pixels, image.orientation, orientation)
    return replace(image, pixels=pixels, orientation=orientation, pixel_size=size)
