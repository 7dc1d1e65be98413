"""FITS files, through Astropy."""

from pathlib import Path
from typing import Any

import numpy as np

from leastbias.errors import require_extra
from leastbias.io.images.fits_extensions import (
    NOISE_NAMES,
    format_extension,
    list_image_hdus,
    read_companion_planes,
    read_noise_plane,
    read_plane,
    select_hdu,
)
from leastbias.io.images.model import (
    ImageFile,
    PixelSize,
    create_noise_source_error,
    create_pixel_size,
)
from leastbias.io.images.orientation import BOTTOM_UP
from leastbias.notes import emit_note
from leastbias.report import format_list

_SATURATION_KEYWORDS = ("SATURATE", "SATLEVEL", "SATURATION")
# They describe the input's values or its other extensions.
_STALE_KEYWORDS = (
    *("CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX", "BLANK", "BSCALE", "BZERO"),
    *("NEXTEND", "INHERIT"),
)
_ARCSECONDS_PER_UNIT = {"deg": 3600.0, "arcmin": 60.0, "arcsec": 1.0, "mas": 1e-3}
_CELESTIAL_AXES = ("RA--", "DEC-", "GLON", "GLAT", "ELON", "ELAT", "HPLN", "HPLT")


def _open_fits(path: str) -> Any:
    # BLANK is handled here, since Astropy would turn integers into floats, or ignore it.
    return require_extra("astropy.io.fits", "astro").open(path, memmap=False, ignore_blank=True)


def read_fits(path: str, extension: str | None, *, is_psf: bool = False) -> ImageFile:
    with _open_fits(path) as hdus:
        hdu = select_hdu(hdus, path, extension, ("PSF", "SCI") if is_psf else ("SCI",))
        image_hdus = list_image_hdus(hdus)
        location = path
        if len(image_hdus) > 1:
            location += format_extension(hdus, hdu)
        if len(image_hdus) > 1 and extension is None:
            others = [format_extension(hdus, other) for other in image_hdus if other is not hdu]
            emit_note(
                f"Read {location}. The file also holds {format_list(others)}; append one to its "
                "name to select it."
            )
        header = hdu.header.copy()
        if hdu is not hdus[0]:
            header.extend(hdus[0].header, unique=True)
        pixels, no_data_value = read_plane(hdu, path)
        noise, mask = (None, None) if is_psf else read_companion_planes(hdus, hdu, header, path)
    return ImageFile(
        pixels,
        "FITS",
        location=location,
        orientation=BOTTOM_UP,
        mask=mask,
        noise=noise,
        encoding="linear",
        saturation=_read_saturation(header),
        pixel_size=_read_pixel_size(header),
        no_data_value=no_data_value,
        is_rgb=pixels.shape[2:] == (3,),
        format_metadata=header,
    )


def read_fits_noise_map(path: str, extension: str | None, image: ImageFile) -> ImageFile:
    """Read standard deviations. The default extension is the error plane of `image`."""
    image_header = image.format_metadata if image.format == "FITS" else {}
    version = image_header.get("EXTVER", 1)
    with _open_fits(path) as hdus:
        hdu = select_hdu(hdus, path, extension, NOISE_NAMES, version)
        location = path + (format_extension(hdus, hdu) if len(hdus) > 1 else "")
        is_of_another_detector = hdu.ver != version and len(list_image_hdus(hdus)) > 1
        if extension is None and (hdu.name.upper() == "SCI" or is_of_another_detector):
            raise create_noise_source_error(location, image)
        values = read_noise_plane(hdu, image_header.get("BUNIT"), location)
    return ImageFile(values, "FITS", location=location, orientation=BOTTOM_UP)


def _get_number(header: Any, keyword: str, default: float) -> float:
    value = header.get(keyword)
    return float(value) if type(value) in (int, float) else default


def _read_saturation(header: Any) -> float | None:
    for keyword in _SATURATION_KEYWORDS:
        if (level := _get_number(header, keyword, 0)) > 0:
            return level
    return None


def _read_pixel_size(header: Any) -> PixelSize | None:
    """Return the lengths of the columns of the WCS matrix, if its axes have a unit."""
    is_celestial = str(header.get("CTYPE1", "")).startswith(_CELESTIAL_AXES)
    unit = str(header.get("CUNIT1") or ("deg" if is_celestial else "")).strip()
    if not unit:
        return None
    matrix = np.zeros((2, 2))
    for i, j in np.ndindex(2, 2):
        rotation = _get_number(header, f"PC{i + 1}_{j + 1}", float(i == j))
        scaled_rotation = _get_number(header, f"CDELT{i + 1}", 0) * rotation
        matrix[i, j] = _get_number(header, f"CD{i + 1}_{j + 1}", scaled_rotation)
    width, height = np.linalg.norm(matrix, axis=0)
    if factor := _ARCSECONDS_PER_UNIT.get(unit):
        return create_pixel_size(width * factor, height * factor, "arcsec")
    return create_pixel_size(width, height, unit)


def write_fits(path: Path, image: ImageFile) -> None:
    """Write `image`, whose first row must be the lowest, as the primary HDU."""
    fits = require_extra("astropy.io.fits", "astro")
    header = fits.Header(image.format_metadata if image.format == "FITS" else (), copy=True)
    # Axes of length 1, such as a radio map's frequency and polarisation, are restored.
    shape = [header[f"NAXIS{axis}"] for axis in range(header.get("NAXIS", 0), 0, -1)]
    for keyword in _STALE_KEYWORDS:
        header.remove(keyword, ignore_missing=True)
    if image.format != "FITS" and (size := image.pixel_size):
        unit = size.unit.encode("ascii", "backslashreplace").decode()
        header.update(CDELT1=size.width, CDELT2=size.height, CUNIT1=unit, CUNIT2=unit)
    header.add_history("Maximum-entropy reconstruction by leastbias")
    planes = np.moveaxis(image.pixels, 2, 0) if image.pixels.ndim == 3 else image.pixels
    # Astropy writes an array that is not C-contiguous one value at a time. FITS has no float16.
    planes = np.array(planes, np.float32 if planes.dtype == np.float16 else None, order="C")
    if image.no_data_value is not None and planes.dtype.kind == "f":
        planes[planes == image.no_data_value] = np.nan
    hdu = fits.PrimaryHDU(planes.reshape(shape or planes.shape), header)
    if image.no_data_value is not None and planes.dtype.kind != "f":
        hdu.header["BLANK"] = int(image.no_data_value - hdu.header.get("BZERO", 0))
    hdu.writeto(path, overwrite=True, output_verify="silentfix+ignore")
