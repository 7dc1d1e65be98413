"""PNG, JPEG, TIFF and FITS images, read and written with their metadata."""

from leastbias.io.images.model import ImageFile, PixelSize, check_image_size
from leastbias.io.images.orientation import BOTTOM_UP, TOP_DOWN, reorient_index, reorient_pixels
from leastbias.io.images.reading import (
    extract_psf,
    read_image,
    read_noise_map,
    read_psf,
    read_psf_image,
    split_extension,
)
from leastbias.io.images.writing import get_output_format, validate_output_format, write_image

__all__ = [
    "BOTTOM_UP",
    "TOP_DOWN",
    "ImageFile",
    "PixelSize",
    "check_image_size",
    "extract_psf",
    "get_output_format",
    "read_image",
    "read_noise_map",
    "read_psf",
    "read_psf_image",
    "reorient_index",
    "reorient_pixels",
    "split_extension",
    "validate_output_format",
    "write_image",
]
