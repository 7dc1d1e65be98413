"""Reading an image, a PSF or a noise map, in the format that the file's signature states."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from leastbias.errors import InputError
from leastbias.io.images.fits import read_fits, read_fits_noise_map
from leastbias.io.images.model import ImageFile, create_noise_source_error, create_stack_error
from leastbias.io.images.png_jpeg import PNG_HEADER_BYTES, read_png_or_jpeg
from leastbias.io.images.tiff import read_tiff
from leastbias.notes import collect_notes, emit_note
from leastbias.report import format_count
from leastbias.types import FloatArray, PathLike

_FITS_SIGNATURES = (b"SIMPLE", b"\x1f\x8b")  # the second is gzip's
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MAX_CHANNELS = 4


def read_image(path: PathLike, *, no_data: float | None = None) -> ImageFile:
    """Read a PNG, JPEG, TIFF or FITS image with its metadata.

    Parameters
    ----------
    path : str or os.PathLike
        The file. For FITS, ``name.fits[SCI]``, ``name.fits[SCI,2]`` or ``name.fits[3]`` selects
        an extension. The default is SCI, or else the first image.
    no_data : float, optional
        A further value that marks a pixel without data, such as 0 in a blank border.

    Returns
    -------
    ImageFile

    Raises
    ------
    InputError
        If the file is damaged or too large, holds a stack, or is neither grey nor RGB.
    """
    with collect_notes() as notes:
        image = _mask_missing_pixels(_read_file(path, is_psf=False), no_data)
    return replace(image, notes=tuple(notes))


def read_psf_image(path: PathLike) -> ImageFile:
    """Read the image of a point source. In a FITS file, the default extension is PSF."""
    return _read_file(path, is_psf=True)


def extract_psf(image: ImageFile) -> FloatArray:
    """Return one plane: the mean of the channels, with zero where there are no data."""
    if image.alpha is not None and np.ptp(image.alpha) > 0:
        raise InputError(
            f"The PSF {image.location} is partly transparent, so its shape could be its alpha "
            "channel, its brightness or their product. Save it opaque, as light on black.",
            parameter="psf",
            location=image.location,
        )
    values = np.where(image.pixels == image.no_data_value, 0.0, image.pixels.astype(float))
    return values.mean(axis=2) if values.ndim == 3 else values


def read_psf(path: PathLike) -> FloatArray:
    """Return a PSF in the row order of its file."""
    return extract_psf(read_psf_image(path))


def read_noise_map(path: PathLike, image: ImageFile) -> ImageFile:
    """Read the standard deviations of the pixels of `image`, in the row order of `path`."""
    file_path, extension = split_extension(path)
    with _translate_decoder_errors(file_path):
        if _read_file_header(file_path).startswith(_FITS_SIGNATURES):
            noise_map = read_fits_noise_map(file_path, extension, image)
        else:
            noise_map = _read_file(path, is_psf=False)
    # A FITS noise map has NaN in place of negative values.
    if np.array_equal(np.fmax(noise_map.pixels, 0), np.fmax(image.pixels, 0)):
        raise create_noise_source_error(noise_map.location, image)
    is_missing = noise_map.pixels == noise_map.no_data_value
    return replace(noise_map, pixels=np.where(is_missing, np.nan, noise_map.pixels))


def split_extension(path: PathLike) -> tuple[str, str | None]:
    """Split ``name.fits[EXT]`` into its path and EXT, unless a file has that very name."""
    text = os.fspath(path)
    match = re.fullmatch(r"(.+)\[([^\[\]]+)\]", text)
    if match is None or os.path.exists(text):
        return text, None
    return match[1], match[2]


def _read_file(path: PathLike, *, is_psf: bool) -> ImageFile:
    file_path, extension = split_extension(path)
    with _translate_decoder_errors(file_path):
        file_header = _read_file_header(file_path)
        if file_header.startswith(_FITS_SIGNATURES):
            image = read_fits(file_path, extension, is_psf=is_psf)
        elif extension is not None:
            message = f"{file_path} is not a FITS file, so it has no extension [{extension}]."
            raise InputError(message, location=file_path)
        elif file_header.startswith(_TIFF_SIGNATURES):
            image = read_tiff(file_path)
        else:
            image = read_png_or_jpeg(file_path, file_header)
    pixels = image.pixels
    if pixels.ndim > 3 or np.atleast_3d(pixels).shape[2] > _MAX_CHANNELS:
        raise create_stack_error(image.location)
    if pixels.ndim < 2 or pixels.dtype.kind not in "iuf":
        raise InputError(
            f"{image.location} holds {pixels.dtype} values of shape {pixels.shape}, not an image.",
            location=image.location,
        )
    return image


def _read_file_header(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(PNG_HEADER_BYTES)


def _mask_missing_pixels(image: ImageFile, no_data: float | None) -> ImageFile:
    """Add to the mask the pixels that have the no-data value or are fully transparent."""
    is_missing = np.zeros(image.pixels.shape, bool)
    if image.no_data_value is not None:
        is_missing |= image.pixels == image.no_data_value
    if no_data is not None:
        is_missing[np.atleast_3d(image.pixels == no_data).all(axis=2)] = True
    # An alpha channel that is zero throughout is padding.
    if image.alpha is not None and image.alpha.any():
        is_missing[image.alpha == 0] = True
    if not is_missing.any():
        return image
    count = format_count(int(np.atleast_3d(is_missing).any(axis=2).sum()), "pixel")
    emit_note(f"{image.location} marks {count} as transparent or without data, to be masked.")
    return replace(image, mask=is_missing if image.mask is None else image.mask | is_missing)


@contextmanager
def _translate_decoder_errors(path: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # decoders raise nearly every type on a damaged file
        reason = f"it is truncated, damaged, or not a PNG, JPEG, TIFF or FITS image ({error})"
        if isinstance(error, OSError) and error.strerror:
            reason = error.strerror
        raise InputError(f"Cannot read {path}: {reason}.", location=path) from None
