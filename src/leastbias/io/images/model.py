"""An image and its metadata, independent of the file format."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from leastbias.errors import InputError
from leastbias.io.images.orientation import TOP_DOWN
from leastbias.types import BoolArray, FloatArray

MAX_SIDE = 8192
MAX_PIXELS = MAX_SIDE**2
METRES_PER_INCH = 0.0254


class PixelSize(NamedTuple):
    """The extent of a stored pixel. `unit` is "m" for a length and "arcsec" for an angle."""

    width: float
    height: float
    unit: str


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An image with what its file states about it. An attribute is None where it states nothing.

    Attributes
    ----------
    pixels : ndarray of shape (rows, columns) or (rows, columns, channels)
        The values in the file's data type and row order, without the alpha channel.
    format : {"PNG", "JPEG", "TIFF", "FITS"}
    location : str
        The path, with the extension that was read from a FITS file that has several.
    orientation : int
        The EXIF code of the transform that displays `pixels`. It is 4 for FITS, whose first row
        is the lowest.
    alpha : ndarray or None
        The alpha channel. `pixels` is not premultiplied by it.
    mask : ndarray of bool or None
        True where a pixel holds no data, with the shape of `pixels`.
    noise : ndarray or None
        The standard deviation of each pixel, from a FITS error or variance extension.
    encoding : {"srgb", "linear"} or None
    saturation : float or None
        The value at which the sensor saturates.
    jpeg_tables : tuple of ndarray or None
        The 8 × 8 quantisation tables, luminance first.
    pixel_size : PixelSize or None
    no_data_value : float or None
        The value that marks a pixel as holding no data.
    is_rgb : bool
        Whether the channels are exactly red, green and blue.
    bit_depth : int or None
        The bits per sample, if fewer than the data type has.
    icc_profile : bytes or None
    format_metadata : object
        What only the same format can store: a FITS header, TIFF tags, or EXIF and PNG chunks.
    notes : tuple of str
        How the file was read.
    """

    pixels: NDArray[Any] = field(repr=False)
    format: str
    location: str = "the image"
    orientation: int = TOP_DOWN
    alpha: NDArray[Any] | None = field(default=None, repr=False)
    mask: BoolArray | None = field(default=None, repr=False)
    noise: FloatArray | None = field(default=None, repr=False)
    encoding: str | None = None
    saturation: float | None = None
    jpeg_tables: tuple[FloatArray, ...] | None = field(default=None, repr=False)
    pixel_size: PixelSize | None = None
    no_data_value: float | None = None
    is_rgb: bool = False
    bit_depth: int | None = None
    icc_profile: bytes | None = field(default=None, repr=False)
    format_metadata: Any = field(default=None, repr=False)
    notes: tuple[str, ...] = ()


def create_pixel_size(width: float, height: float, unit: str) -> PixelSize | None:
    """Return None for the zeros and NaN with which writers fill an unknown size."""
    if 0 < width < math.inf and 0 < height < math.inf:
        return PixelSize(float(width), float(height), unit)
    return None


def check_image_size(name: str, shape: tuple[int, ...]) -> None:
    """Raise if `shape`, with or without a channel axis, has more than `MAX_PIXELS` pixels."""
    if math.prod(sorted(shape)[-2:]) > MAX_PIXELS:
        raise InputError(
            f"{name} is {' × '.join(map(str, shape))}, over the limit of {MAX_PIXELS:,} pixels "
            f"({MAX_SIDE} × {MAX_SIDE}). Crop it, or split it into overlapping tiles.",
            location=name,
        )


def create_stack_error(location: str) -> InputError:
    return InputError(
        f"{location} holds a stack of images. Save each plane as its own file.", location=location
    )


def create_color_space_error(location: str, color_space: str) -> InputError:
    return InputError(
        f"{location} is in the {color_space} colour space, whose values do not measure light. "
        "Convert it to RGB or greyscale.",
        location=location,
    )


def create_noise_source_error(location: str, image: ImageFile) -> InputError:
    return InputError(
        f"`noise` selects {location}, which does not hold the errors of {image.location}. Name "
        "the extension that does, as in name.fits[ERR].",
        parameter="noise",
        location=location,
    )
