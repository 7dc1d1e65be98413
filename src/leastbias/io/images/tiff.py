"""TIFF files, with ImageJ, OME and GeoTIFF metadata, through tifffile."""

import logging
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastbias.errors import require_extra
from leastbias.io.images.icc import classify_icc_profile
from leastbias.io.images.model import (
    ImageFile,
    check_image_size,
    create_color_space_error,
    create_stack_error,
)
from leastbias.io.images.orientation import ORIENTATION_TAG, parse_orientation
from leastbias.io.images.png_jpeg import get_jpeg_tables
from leastbias.io.images.tiff_tags import (
    NO_DATA_TAG,
    build_pixel_size_options,
    copy_tag_options,
    read_pixel_size,
)
from leastbias.notes import emit_note
from leastbias.types import FloatArray

_BUILTIN_COMPRESSIONS = ("NONE", "ADOBE_DEFLATE", "DEFLATE")
_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA = 1, 2
# Without a handler, tifffile's log of a damaged file would be printed above our own error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffLayout(NamedTuple):
    """How the samples are stored. `options` are further arguments of `tifffile.imwrite`."""

    photometric: str
    axes: str  # YX, YXS (interleaved), SYX (planar) or CYX (a page for each channel)
    extra_samples: tuple[int, ...]
    options: dict[str, Any]


def read_tiff(path: str) -> ImageFile:
    with require_extra("tifffile", "astro").TiffFile(path) as file:
        series, page = file.series[0], file.pages[0]
        check_image_size(path, (page.imagelength, page.imagewidth))
        sizes = zip(series.axes, series.shape, strict=True)
        dimensions = [(axis, size) for axis, size in sizes if size > 1 or axis in "YX"]
        axes = "".join(axis for axis, _ in dimensions)
        has_more_images = any(not other.keyframe.is_reduced for other in file.series[1:])
        if axes not in ("YX", "YXS", "SYX", "CYX") or has_more_images:
            raise create_stack_error(path)
        if page.compression.name not in _BUILTIN_COMPRESSIONS or page.bitspersample % 8:
            require_extra("imagecodecs", "astro")
        samples = series.asarray().reshape([size for _, size in dimensions])
        if axes in ("SYX", "CYX"):
            samples = np.moveaxis(samples, 0, 2)
        is_microscopy = file.is_imagej or file.is_ome
        layout = TiffLayout(page.photometric.name, axes, page.extrasamples, copy_tag_options(file))
        samples, layout, bit_depth = _expand_samples(samples, layout, page, is_microscopy, path)
        pixels, alpha = _split_alpha(samples, layout, bit_depth)
        no_data_text = page.tags.valueof(NO_DATA_TAG)
        no_data_value = None if no_data_text is None else float(no_data_text)
        saturation = _read_saturation(page, pixels, bit_depth)
        if layout.photometric == "MINISWHITE":
            max_value = get_max_value(pixels.dtype, bit_depth)
            pixels, saturation = max_value - pixels, None
            no_data_value = None if no_data_value is None else max_value - no_data_value
        encoding = classify_icc_profile(page.iccprofile)
        if is_microscopy and layout.photometric != "RGB":
            encoding = "linear"
        return ImageFile(
            pixels,
            "TIFF",
            location=path,
            orientation=parse_orientation(page.tags.valueof(ORIENTATION_TAG)),
            alpha=alpha,
            encoding=encoding,
            saturation=saturation,
            jpeg_tables=_read_jpeg_tables(file) if page.compression.name == "JPEG" else None,
            pixel_size=read_pixel_size(file),
            no_data_value=no_data_value,
            is_rgb=layout.photometric == "RGB" and pixels.shape[2:] == (3,),
            bit_depth=bit_depth,
            icc_profile=page.iccprofile,
            format_metadata=layout,
        )


def get_max_value(dtype: np.dtype[Any], bit_depth: int | None) -> int:
    """Return the value of white, or of full opacity."""
    if dtype.kind == "f":
        return 1
    return 2**bit_depth - 1 if bit_depth else int(np.iinfo(dtype).max)


def _expand_samples(
    samples: NDArray[Any], layout: TiffLayout, page: Any, is_microscopy: bool, path: str
) -> tuple[NDArray[Any], TiffLayout, int | None]:
    """Return grey or RGB samples, the layout to write them in, and any reduced bit depth."""
    photometric = layout.photometric
    # In microscopy, palette indices are intensities and the palette is only a display setting.
    if photometric == "PALETTE" and not is_microscopy:
        emit_note(f"{path} has a palette, and was expanded to 8-bit RGB.")
        palette = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        options = layout.options | {"colormap": None, "description": None}
        return palette.astype(np.uint8)[samples], TiffLayout("RGB", "YXS", (), options), None
    if photometric == "YCBCR" and page.compression.name == "JPEG":  # the codec returned RGB
        layout = layout._replace(photometric="RGB")
    elif photometric not in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE"):
        raise create_color_space_error(path, "CMYK" if photometric == "SEPARATED" else photometric)
    if samples.dtype == bool:
        emit_note(f"{path} has 1 bit per pixel, and was expanded to 8-bit samples.")
        return samples * np.uint8(255), layout, None
    is_packed = samples.dtype.kind == "u" and page.bitspersample < 8 * samples.itemsize
    return samples, layout, page.bitspersample if is_packed else None


def _find_alpha_channel(layout: TiffLayout) -> tuple[int, bool] | None:
    """Return the alpha channel's index, and whether the colours are premultiplied by it."""
    color_count = 3 if layout.photometric == "RGB" else 1
    for index, kind in enumerate(layout.extra_samples, color_count):
        if kind in (_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA):
            return index, kind == _ASSOCIATED_ALPHA
    return None


def _split_alpha(
    samples: NDArray[Any], layout: TiffLayout, bit_depth: int | None
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    if (alpha_channel := _find_alpha_channel(layout)) is None:
        return samples, None
    index, is_premultiplied = alpha_channel
    pixels, alpha = np.delete(samples, index, axis=2), samples[..., index]
    if is_premultiplied:
        max_value = get_max_value(samples.dtype, bit_depth)
        pixels = _scale_samples(pixels, max_value / np.where(alpha > 0, alpha, np.inf), max_value)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels, alpha


def _scale_samples(pixels: NDArray[Any], factors: FloatArray, max_value: int) -> NDArray[Any]:
    scaled = pixels * factors[..., None]
    if pixels.dtype.kind != "f":
        scaled = np.minimum(np.rint(scaled), max_value)
    return scaled.astype(pixels.dtype)


def _read_saturation(page: Any, pixels: NDArray[Any], bit_depth: int | None) -> float | None:
    """Return MaxSampleValue, unless the pixels exceed it, or else the top of a reduced depth."""
    tag_value = np.max(page.tags.valueof("MaxSampleValue", 0))
    if pixels.dtype.kind == "u" and tag_value > 0 and tag_value >= pixels.max():
        return float(tag_value)
    return 2.0**bit_depth - 1 if bit_depth else None


def _read_jpeg_tables(file: Any) -> tuple[FloatArray, ...] | None:
    from PIL import Image

    page = file.pages[0]
    file.filehandle.seek(page.dataoffsets[0])
    stream = file.filehandle.read(page.databytecounts[0])
    if page.jpegtables:  # shared tables, joined without the end and start markers between
        stream = page.jpegtables[:-2] + stream[2:]
    try:
        with Image.open(BytesIO(stream), formats=("JPEG",)) as segment:
            return get_jpeg_tables(segment)
    except OSError:  # Pillow does not parse 12-bit JPEG
        return None


def write_tiff(path: Path, image: ImageFile) -> None:
    layout = image.format_metadata
    if not isinstance(layout, TiffLayout):
        layout = _create_layout(image)
    samples, max_value = image.pixels, get_max_value(image.pixels.dtype, image.bit_depth)
    if layout.photometric == "MINISWHITE":
        samples = max_value - samples
    if image.alpha is not None and (alpha_channel := _find_alpha_channel(layout)):
        index, is_premultiplied = alpha_channel
        samples = np.atleast_3d(samples)
        if is_premultiplied:
            samples = _scale_samples(samples, image.alpha / max_value, max_value)
        samples = np.insert(samples, index, image.alpha, axis=2)
    require_extra("tifffile", "astro").imwrite(
        path,
        np.moveaxis(samples, 2, 0) if layout.axes in ("SYX", "CYX") else samples,
        photometric=layout.photometric,
        planarconfig={"YXS": "contig", "SYX": "separate"}.get(layout.axes),
        extrasamples=layout.extra_samples or None,
        bitspersample=image.bit_depth,
        iccprofile=image.icc_profile,
        metadata=None,
        ome=False,
        **layout.options,
    )


def _create_layout(image: ImageFile) -> TiffLayout:
    """Return the layout for an image that was read from another format."""
    channel_count = np.atleast_3d(image.pixels).shape[2]
    extra_samples = [0] * (0 if image.is_rgb else channel_count - 1)
    if image.alpha is not None:
        extra_samples.append(_UNASSOCIATED_ALPHA)
    tags: list[tuple[Any, ...]] = [(ORIENTATION_TAG, "H", 1, image.orientation, True)]
    if image.no_data_value is not None:
        tags.append((NO_DATA_TAG, "s", 0, f"{image.no_data_value:.17g}", True))
    return TiffLayout(
        "RGB" if image.is_rgb else "MINISBLACK",
        "YXS" if image.is_rgb or extra_samples else "YX",
        tuple(extra_samples),
        {"extratags": tags, **build_pixel_size_options(image.pixel_size)},
    )
