"""PNG and JPEG files, through Pillow."""

import struct
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.errors import InputError, require_extra
from leastbias.io.images.icc import classify_icc_profile
from leastbias.io.images.model import (
    MAX_PIXELS,
    METRES_PER_INCH,
    ImageFile,
    check_image_size,
    create_color_space_error,
    create_pixel_size,
    create_stack_error,
)
from leastbias.io.images.orientation import ORIENTATION_TAG, TOP_DOWN, parse_orientation
from leastbias.notes import emit_note
from leastbias.types import FloatArray

PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
_PNG_BIT_DEPTH_OFFSET = 24
_PNG_GAMMA_SCALE = 100_000  # gAMA stores the exponent times this
_PNG_GAMMAS = {"srgb": 1 / 2.2, "linear": 1.0}
_PNG_GAMMA_TOLERANCE = 0.01  # writers round 1 / 2.2 to as few as two digits
_EXIF_IFD_TAG, _EXIF_COLOR_SPACE_TAG, _EXIF_SRGB = 0x8769, 0xA001, 1
_JPEG_OPTIONS = {"quality": 95, "subsampling": 0}  # preserves the restored detail


def read_png_or_jpeg(path: str, file_header: bytes) -> ImageFile:
    from PIL import Image

    try:
        file = Image.open(path, formats=("PNG", "JPEG"))
    except Image.DecompressionBombError:
        message = f"{path} is over the limit of {MAX_PIXELS:,} pixels."
        raise InputError(message, location=path) from None
    with file:
        check_image_size(path, file.size[::-1])
        is_png = file.format == "PNG"
        if is_png and getattr(file, "n_frames", 1) > 1:
            raise create_stack_error(path)
        if file.mode == "CMYK":
            raise create_color_space_error(path, "CMYK")
        if is_png and file_header[_PNG_BIT_DEPTH_OFFSET] == 16 and len(file.getbands()) > 1:
            # Pillow would drop the low byte, and its PNG `getexif` would decode the pixels.
            samples = require_extra("imagecodecs", "astro").png_decode(Path(path).read_bytes())
            exif = Image.Image.getexif(file)
        else:
            samples, exif = _decode_samples(file, path), file.getexif()
        pixels, alpha = _split_alpha(samples)
        info: dict[Any, Any] = file.info
        dpi_x, dpi_y = (float(dpi) or np.nan for dpi in info.get("dpi", (0, 0)))
        return ImageFile(
            pixels,
            "PNG" if is_png else "JPEG",
            location=path,
            orientation=parse_orientation(exif.get(ORIENTATION_TAG)),
            alpha=alpha,
            encoding=_find_encoding(info, exif),
            jpeg_tables=get_jpeg_tables(file),
            pixel_size=create_pixel_size(METRES_PER_INCH / dpi_x, METRES_PER_INCH / dpi_y, "m"),
            no_data_value=info.get("transparency") if file.mode == "I;16" else None,
            is_rgb=pixels.ndim == 3,
            icc_profile=info.get("icc_profile"),
            format_metadata={key: info[key] for key in ("exif", "srgb", "gamma") if key in info},
        )


def _decode_samples(file: Any, path: str) -> NDArray[Any]:
    """Return grey or RGB samples, with any transparency as a last channel."""
    if file.mode == "I;16":
        return np.asarray(file)
    mode = "L" if file.mode in ("1", "L", "LA") else "RGB"
    if file.mode in ("1", "P"):
        emit_note(f"{path} has a palette or 1 bit per pixel, and was expanded to 8-bit samples.")
    return np.asarray(file.convert(mode + "A" if file.has_transparency_data else mode))


def _split_alpha(samples: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    if samples.shape[2:] == (2,):
        return samples[..., 0], samples[..., 1]
    if samples.shape[2:] == (4,):
        return samples[..., :3], samples[..., 3]
    return samples, None


def _find_encoding(info: dict[str, Any], exif: Any) -> str | None:
    """Consult the colour metadata in the PNG specification's order of precedence, then EXIF."""
    if info.get("icc_profile"):
        return classify_icc_profile(info["icc_profile"])
    if "srgb" in info:
        return "srgb"
    for encoding, gamma in _PNG_GAMMAS.items():
        if abs(info.get("gamma", 0) - gamma) < _PNG_GAMMA_TOLERANCE:
            return encoding
    if exif.get_ifd(_EXIF_IFD_TAG).get(_EXIF_COLOR_SPACE_TAG) == _EXIF_SRGB:
        return "srgb"
    return None


def get_jpeg_tables(file: Any) -> tuple[FloatArray, ...] | None:
    """Return the quantisation tables of an open Pillow image, or None if it is not a JPEG."""
    tables = getattr(file, "quantization", {})
    return tuple(np.array(tables[key], float).reshape(8, 8) for key in sorted(tables)) or None


def needs_imagecodecs(image: ImageFile) -> bool:
    """Return whether this would be a 16-bit PNG of several channels, which Pillow cannot write."""
    return image.pixels.dtype == np.uint16 and (image.pixels.ndim == 3 or image.alpha is not None)


def write_png_or_jpeg(path: Path, image: ImageFile, format: str) -> None:
    from PIL import Image

    samples = image.pixels if image.alpha is None else np.dstack([image.pixels, image.alpha])
    options = _build_save_options(image, format)
    if not needs_imagecodecs(image):
        Image.fromarray(samples).save(path, format, **options)
        return
    # imagecodecs writes no metadata, so its chunks are copied from a one-pixel image by Pillow.
    encoded = require_extra("imagecodecs", "astro").png_encode(np.ascontiguousarray(samples))
    Image.fromarray(samples[:1, :1].astype(np.uint8)).save(buffer := BytesIO(), "PNG", **options)
    template = buffer.getvalue()
    chunks = template[PNG_HEADER_BYTES : template.rindex(b"IDAT") - 4]  # less its length field
    path.write_bytes(encoded[:PNG_HEADER_BYTES] + chunks + encoded[PNG_HEADER_BYTES:])


def _build_save_options(image: ImageFile, format: str) -> dict[str, Any]:
    from PIL import Image
    from PIL.PngImagePlugin import PngInfo

    metadata = image.format_metadata if isinstance(image.format_metadata, dict) else {}
    options: dict[str, Any] = {"icc_profile": image.icc_profile}
    if size := image.pixel_size:
        options["dpi"] = METRES_PER_INCH / size.width, METRES_PER_INCH / size.height
    if "exif" in metadata:
        options["exif"] = metadata["exif"]
    elif image.orientation != TOP_DOWN:
        options["exif"] = Image.Exif()
        options["exif"][ORIENTATION_TAG] = image.orientation
    if format == "JPEG":
        return options | _JPEG_OPTIONS
    options["pnginfo"] = chunks = PngInfo()
    if "srgb" in metadata:
        chunks.add(b"sRGB", bytes([metadata["srgb"]]))
    if "gamma" in metadata:
        chunks.add(b"gAMA", struct.pack(">I", round(metadata["gamma"] * _PNG_GAMMA_SCALE)))
    if image.no_data_value is not None and image.pixels.ndim == 2 and image.alpha is None:
        options["transparency"] = int(image.no_data_value)
    return options
