"""The extensions of a FITS file: selecting one, and finding its error and quality planes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.errors import InputError, require_extra
from leastbias.io.images.model import check_image_size
from leastbias.notes import emit_note
from leastbias.report import format_count, format_list
from leastbias.types import BoolArray, FloatArray

# The power of the standard deviation that a plane holds, by EXTNAME or by Astropy's UTYPE.
_NOISE_POWERS = {
    **dict.fromkeys(("ERR", "ERROR", "ERRS", "SIGMA", "RMS", "NOISE", "UNCERT"), 1),
    **dict.fromkeys(("VAR", "VARIANCE", "STAT", "VarianceUncertainty"), 2),
    **dict.fromkeys(("IVAR", "INVVAR", "IVM", "InverseVariance"), -2),
}
_POWER_NAMES = {1: "standard deviations", 2: "variances", -2: "inverse variances"}
NOISE_NAMES = tuple(name for name in _NOISE_POWERS if name.isupper())
# A weight may be an exposure time, so it is taken as an inverse variance only on request.
_WEIGHT_NAMES = ("WHT", "WEIGHT")
_MASK_NAMES = ("MASK", "BPM")
_AUXILIARY_NAMES = (*NOISE_NAMES, *_WEIGHT_NAMES, *_MASK_NAMES, "DQ")
_JWST_DO_NOT_USE = 1  # its pipeline's other flags are informational


def list_image_hdus(hdus: Any) -> list[Any]:
    return [hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)]


def format_extension(hdus: Any, hdu: Any) -> str:
    """Return the shortest selector that identifies `hdu`: [ERR], [SCI,2] or [3]."""
    versions = [other.ver for other in hdus if other.name == hdu.name]
    if not hdu.name or versions.count(hdu.ver) > 1:
        return f"[{hdus.index(hdu)}]"
    return f"[{hdu.name}]" if len(versions) == 1 else f"[{hdu.name},{hdu.ver}]"


def select_hdu(
    hdus: Any, path: str, extension: str | None, default_names: tuple[str, ...], version: int = 1
) -> Any:
    """Return the image HDU that `extension` selects, preferring EXTVER `version`."""
    image_hdus = list_image_hdus(hdus)
    if not image_hdus:
        raise InputError(f"{path} has no image in any extension.", location=path)
    if extension is None:
        matches = _list_default_hdus(image_hdus, default_names)
    else:
        name, _, number = (part.strip() for part in extension.upper().partition(","))
        matches = [
            hdu
            for hdu in image_hdus
            if name in (hdu.name.upper(), str(hdus.index(hdu))) and number in ("", str(hdu.ver))
        ]
    if not matches:
        selectors = format_list([format_extension(hdus, hdu) for hdu in image_hdus])
        raise InputError(
            f"{path} has no image extension [{extension}]. Its images are {selectors}.",
            location=f"{path}[{extension}]",
        )
    return next((hdu for hdu in matches if hdu.ver == version), matches[0])


def _list_default_hdus(image_hdus: list[Any], default_names: tuple[str, ...]) -> list[Any]:
    for name in default_names:
        if matches := [hdu for hdu in image_hdus if hdu.name.upper() == name]:
            return matches
    return [hdu for hdu in image_hdus if hdu.name.upper() not in _AUXILIARY_NAMES] or image_hdus


def read_plane(hdu: Any, path: str) -> tuple[NDArray[Any], float | None]:
    """Return the physical values with channels last, and the value that BLANK stands for."""
    check_image_size(path, hdu.shape)
    # Astropy removes these cards when it scales the data.
    blank = hdu.header.get("BLANK") if hdu.header["BITPIX"] > 0 else None
    scale, zero = hdu.header.get("BSCALE", 1), hdu.header.get("BZERO", 0)
    values = np.squeeze(hdu.data)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.ndim == 3:
        values = np.moveaxis(values, 0, 2)
    if not isinstance(blank, int):
        return values, None
    no_data_value = blank * scale + zero
    if values.dtype.kind == "f":
        return np.where(abs(values - no_data_value) < abs(scale) / 2, np.nan, values), np.nan
    return values, no_data_value


def read_companion_planes(
    hdus: Any, science_hdu: Any, header: Any, path: str
) -> tuple[FloatArray | None, BoolArray | None]:
    """Return the noise and the mask from the planes of the same EXTVER and shape."""
    companions = [
        hdu
        for hdu in list_image_hdus(hdus)
        if (hdu.ver, hdu.shape) == (science_hdu.ver, science_hdu.shape)
    ]
    # They describe the science plane, not a model or an error plane that was selected instead.
    is_auxiliary = science_hdu.name.upper() in _AUXILIARY_NAMES
    if is_auxiliary or science_hdu is not _list_default_hdus(companions, ("SCI",))[0]:
        return None, None
    noise, mask = None, None
    for hdu in companions:
        location = path + format_extension(hdus, hdu)
        if hdu.name.upper() in NOISE_NAMES and noise is None:
            noise = read_noise_plane(hdu, header.get("BUNIT"), location)
            if not (np.isfinite(noise) & (noise > 0)).any():  # a placeholder, as in raw frames
                noise = None
        elif (flagged := _read_flagged_pixels(hdu, header, location)) is not None and flagged.any():
            emit_note(f"{location} masks {format_count(int(flagged.sum()), 'pixel')}.")
            mask = flagged if mask is None else mask | flagged
    return noise, mask


def _read_flagged_pixels(hdu: Any, header: Any, location: str) -> BoolArray | None:
    name = hdu.name.upper()
    if name not in (*_WEIGHT_NAMES, *_MASK_NAMES, "DQ"):
        return None
    values, _ = read_plane(hdu, location)
    if name in _WEIGHT_NAMES:
        return ~(values > 0)
    if name in _MASK_NAMES and values.max() > 1:
        emit_note(f"{location} was not used, since it holds flags that need not mean bad pixels.")
        return None
    bad_flags = _JWST_DO_NOT_USE if header.get("TELESCOP") == "JWST" else header.get("SDQFLAGS")
    if name == "DQ" and isinstance(bad_flags, int):
        return values.astype(np.int64) & bad_flags != 0
    return values != 0


def read_noise_plane(hdu: Any, image_unit: str | None, location: str) -> FloatArray:
    """Return standard deviations in `image_unit`. They are not finite where there are no data."""
    name = hdu.name.upper()
    power = _NOISE_POWERS.get(hdu.header.get("UTYPE"), _NOISE_POWERS.get(name, 1))
    if name in _WEIGHT_NAMES:
        power = -2
    if power != 1:
        emit_note(f"{location} was read as {_POWER_NAMES[power]}.")
    stored, no_data_value = read_plane(hdu, location)
    values = np.where((stored < 0) | (stored == no_data_value), np.nan, stored.astype(float))
    with np.errstate(divide="ignore"):  # a weight of zero is infinite noise
        noise = values ** (1 / power)
    return noise * _compute_unit_factor(hdu.header.get("BUNIT"), power, image_unit, location)


def _compute_unit_factor(
    plane_unit: str | None, power: int, image_unit: str | None, location: str
) -> float:
    if not plane_unit or not image_unit or plane_unit == image_unit:
        return 1.0
    units = require_extra("astropy.units", "astro")
    try:
        source, target = units.Unit(plane_unit) ** (1 / power), units.Unit(image_unit)
    except ValueError:  # many pipelines write units outside the standard, such as ELECTRONS
        return 1.0
    if not source.is_equivalent(target):
        raise InputError(
            f"{location} holds {_POWER_NAMES[power]} in {plane_unit}, which do not convert to "
            f"the image's unit, {image_unit}. Correct its BUNIT.",
            location=location,
        )
    return float(source.to(target))
