"""Visibility tables: the Event Horizon Telescope's CSV files, or any table with named columns."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.io.tables import read_numeric_table
from leastbias.reconstruction.interferometry.fourier import ComplexArray
from leastbias.report import format_list
from leastbias.types import FloatArray, PathLike


class _Quantity(NamedTuple):
    """`factors` maps the pattern of each unit to its size. The empty unit is the default."""

    factors: dict[str, float]
    hint: str


_WAVELENGTHS = "(lambda|λ|wavelengths?)"
_JANSKY = "(?i:jy|janskys?)"
_BASELINE = _Quantity(
    {
        f"(?i){_WAVELENGTHS}?": 1.0,
        f"(?i)k(ilo)?{_WAVELENGTHS}": 1e3,
        f"(?i)m(ega)?{_WAVELENGTHS}": 1e6,
        f"(?i)g(iga)?{_WAVELENGTHS}": 1e9,
    },
    "lambda, klambda, Mlambda or Glambda",
)
# Prefixes are case-sensitive. "MJy" is left out, since it is most often a capitalised "mJy".
_FLUX_DENSITY = _Quantity(
    {
        f"{_JANSKY}?": 1.0,
        f"(m|milli){_JANSKY}": 1e-3,
        f"([uµμ]|micro){_JANSKY}": 1e-6,
        f"(n|nano){_JANSKY}": 1e-9,
        f"(k|kilo){_JANSKY}": 1e3,
    },
    "Jy, mJy, µJy, nJy or kJy",
)
_ANGLE = _Quantity(
    {
        "(?i)(d|degs?|degrees?|°)?": math.pi / 180,
        "(?i)r|rads?|radians?": 1.0,
        "(?i)turns?|cycles?": 2 * math.pi,
    },
    "deg, rad or turns",
)
# For each role, the pattern of a heading's first word, and the quantity in the column.
_ROLES = {
    "u": ("u", _BASELINE),
    "v": ("v", _BASELINE),
    "amplitude": ("i?amp(litude)?", _FLUX_DENSITY),
    "phase": ("i?phase", _ANGLE),
    "real": ("re(al)?", _FLUX_DENSITY),
    "imaginary": ("im(ag(inary)?)?", _FLUX_DENSITY),
    "sigma": ("i?sigma|σ|error|noise", _FLUX_DENSITY),
}


class _Heading(NamedTuple):
    column_index: int
    text: str
    unit: str


def read_visibilities(path: PathLike) -> tuple[FloatArray, FloatArray, ComplexArray, FloatArray]:
    """Return u and v in wavelengths, and the complex visibilities and their noise in Jy."""
    table = read_numeric_table(path)
    headings = _match_headings(table.column_names, path)
    factors = {role: _parse_unit(role, heading, path) for role, heading in headings.items()}
    _validate_flux_units(headings, factors, path)
    columns = {
        role: table.get_numeric(heading.column_index) * factors[role]
        for role, heading in headings.items()
    }
    if (is_invalid := columns["sigma"] <= 0).any():
        location = table.format_location(int(is_invalid.argmax()), headings["sigma"].column_index)
        raise InputError(f"{location}: the error must be positive.", location=location)
    if "phase" in columns:
        values = columns["amplitude"] * np.exp(1j * columns["phase"])
    else:
        values = columns["real"] + 1j * columns["imaginary"]
    return columns["u"], columns["v"], values, columns["sigma"]


def _match_headings(column_names: Sequence[str], path: PathLike) -> dict[str, _Heading]:
    """Return the heading of each required role. What follows its first word is its unit."""
    matches: dict[str, list[_Heading]] = {role: [] for role in _ROLES}
    for index, text in enumerate(column_names):
        name, *words = re.findall(r"[^\W_]+|[°%]", text) or [""]
        unit = "".join(word for word in words if word.lower() not in ("in", "part"))
        for role, (pattern, _) in _ROLES.items():
            if re.fullmatch(pattern, name.lower()):
                matches[role].append(_Heading(index, text, unit))
    is_polar = matches["amplitude"] or matches["phase"]
    roles = ["u", "v", *(["amplitude", "phase"] if is_polar else ["real", "imaginary"]), "sigma"]
    if missing_roles := [role for role in roles if not matches[role]]:
        raise InputError(
            f"{path} has no column for {format_list(missing_roles)}. The header must name u, v, "
            "sigma, and either amplitude and phase or real and imaginary.",
            location=str(path),
        )
    for role in roles:
        if len(matches[role]) > 1:
            names = format_list([repr(heading.text) for heading in matches[role]])
            raise InputError(f"{path} has {names} for {role}. Keep one.", location=str(path))
    return {role: matches[role][0] for role in roles}


def _parse_unit(role: str, heading: _Heading, path: PathLike) -> float:
    _, quantity = _ROLES[role]
    for pattern, factor in quantity.factors.items():
        if re.fullmatch(pattern, heading.unit):
            return factor
    location = f"{path}, column {heading.text!r}"
    raise InputError(
        f"{location}: {heading.unit!r} is not a known unit of {role}. Use {quantity.hint}.",
        location=location,
    )


def _validate_flux_units(
    headings: dict[str, _Heading], factors: dict[str, float], path: PathLike
) -> None:
    """Raise if a flux column has no unit, and could be in Jy or in another column's unit."""
    roles = [role for role in headings if _ROLES[role][1] is _FLUX_DENSITY]
    scaled = [headings[role] for role in roles if factors[role] != 1]
    unlabelled = [headings[role] for role in roles if not headings[role].unit]
    if scaled and unlabelled:
        location = f"{path}, column {unlabelled[0].text!r}"
        raise InputError(
            f"{location} has no unit, and could be in Jy or, like {scaled[0].text!r}, in "
            f"{scaled[0].unit}. Add the unit to its heading.",
            location=location,
        )
