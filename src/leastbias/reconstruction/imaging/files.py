"""`deblur_file`: `deblur` with the arguments that an image's file states."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastbias.errors import InputError
from leastbias.io.images import (
    ImageFile,
    extract_psf,
    read_image,
    read_noise_map,
    read_psf_image,
    reorient_index,
    reorient_pixels,
    split_extension,
)
from leastbias.notes import collect_notes, emit_note
from leastbias.reconstruction.imaging import Deblurred, deblur
from leastbias.report import format_count
from leastbias.types import BoolArray, FloatArray, PathLike, ProgressCallback


def deblur_file(
    image: PathLike | ImageFile,
    psf: ArrayLike | PathLike,
    *,
    noise: ArrayLike | PathLike | None = None,
    alpha: float | str = "auto",
    origin: tuple[int, int] | None = None,
    encoding: str = "auto",
    saturation: float | None = None,
    progress: ProgressCallback | None = None,
) -> Deblurred:
    """Deblur an image file with its own mask, errors, encoding, saturation level and JPEG table.

    Parameters
    ----------
    image : str, os.PathLike or ImageFile
        A path for `read_image`, or its result.
    psf : array_like, str or os.PathLike
        As for `deblur`. A file is matched to the image as both are displayed. An array or a
        named PSF applies to the pixels as stored.
    noise : float, array_like, "poisson", str or os.PathLike, optional
        As for `deblur`, or a file of standard deviations, such as ``"name.fits[ERR]"``.
    origin : (int, int), optional
        The row and column of the point source, as stored in `psf`.
    alpha, encoding, saturation, progress
        As for `deblur`. An argument takes precedence over what the file states.

    Returns
    -------
    Deblurred
        Its estimate has the row order of the file, as `write_image` expects.
    """
    if not isinstance(image, ImageFile):
        image = read_image(image)
    with collect_notes() as notes:
        if isinstance(psf, str | os.PathLike) and _is_file(psf):
            psf, origin = _read_aligned_psf(psf, origin, image)
        noise_argument, mask = _resolve_noise(noise, image)
        if saturation is None and image.saturation is not None:
            saturation = image.saturation
            emit_note(f"{image.location} states a saturation level of {saturation:g}.")
        if encoding == "auto" and image.encoding is not None:
            encoding = image.encoding
        result = deblur(
            image.pixels,
            psf,
            noise=noise_argument,
            alpha=alpha,
            origin=origin,
            encoding=encoding,
            mask=mask,
            saturation=saturation,
            quantization=image.jpeg_tables[0].ravel() if image.jpeg_tables else None,
            progress=progress,
        )
    return replace(result, notes=tuple(dict.fromkeys([*image.notes, *notes, *result.notes])))


def _is_file(path: PathLike) -> bool:
    return os.path.exists(split_extension(path)[0])


def _read_aligned_psf(
    path: PathLike, origin: tuple[int, int] | None, image: ImageFile
) -> tuple[FloatArray, tuple[int, int] | None]:
    psf_image = read_psf_image(path)
    values = extract_psf(psf_image)
    if origin is not None and psf_image.orientation != image.orientation:
        if tuple(origin) not in np.ndindex(values.shape):
            raise InputError(
                f"`origin` is {origin}, but must be the row and column, from 0, of one of the "
                f"PSF's {values.shape[0]} × {values.shape[1]} pixels.",
                parameter="origin",
            )
        index = int(origin[0]), int(origin[1])
        origin = reorient_index(index, values.shape, psf_image.orientation, image.orientation)
    return _align_pixels(values, psf_image, image), origin


def _align_pixels(values: NDArray[Any], source: ImageFile, image: ImageFile) -> NDArray[Any]:
    if source.orientation != image.orientation:
        emit_note(
            f"{source.location} and {image.location} store their pixels in different "
            "orientations, and were matched as they are displayed."
        )
    return reorient_pixels(values, source.orientation, image.orientation)


def _resolve_noise(noise: Any, image: ImageFile) -> tuple[Any, BoolArray | None]:
    """Return the arguments `noise` and `mask` of `deblur`."""
    if noise is None and image.noise is not None:
        emit_note(f"The noise is from the error extension of {image.location}.")
        return _validate_noise_map(image.noise, image.location, image)
    if not isinstance(noise, str | os.PathLike) or str(noise).strip().lower() == "poisson":
        return noise, image.mask
    if not _is_file(noise):
        message = f'`noise` must be a number, a file or "poisson"; got {os.fspath(noise)!r}.'
        raise InputError(message, parameter="noise")
    noise_map = read_noise_map(noise, image)
    emit_note(f"The noise is from {noise_map.location}.")
    values = _align_pixels(noise_map.pixels, noise_map, image)
    return _validate_noise_map(values, noise_map.location, image)


def _validate_noise_map(
    values: NDArray[Any], location: str, image: ImageFile
) -> tuple[FloatArray, BoolArray | None]:
    """Return finite, positive errors, and the image's mask with the pixels that have none."""
    shape = image.pixels.shape
    if values.shape not in (shape, shape[:2]):
        raise InputError(
            f"The `noise` map {location} has shape {values.shape}, and the image {shape}.",
            parameter="noise",
            location=location,
        )
    if values.ndim < len(shape):
        values = np.broadcast_to(values[..., None], shape)
    is_valid = np.isfinite(values) & (values >= 0)
    positive_values = values[is_valid & (values > 0)]
    if not positive_values.size:
        message = f"The `noise` map {location} has no positive value."
        raise InputError(message, parameter="noise", location=location)
    mask = image.mask
    if invalid_count := int((~is_valid).sum()):
        emit_note(
            f"{location} has no error for {format_count(invalid_count, 'value')}, now masked."
        )
        mask = ~is_valid if mask is None else mask | ~is_valid
    # The square root of a count of zero is not a claim that the pixel is exact.
    is_zero = values == 0 if mask is None else (values == 0) & ~mask
    if zero_count := int(is_zero.sum()):
        emit_note(
            f"{location} has an error of zero for {format_count(zero_count, 'value')}. Its "
            f"smallest positive error, {positive_values.min():.3g}, was used instead."
        )
    errors = np.where(
        is_valid, np.maximum(values, positive_values.min()), np.median(positive_values)
    )
    return errors.astype(float), mask
