"""Locale-aware number parsing: 1,234.5 and 1.234,5, −3, 52%."""

import re
from collections.abc import Iterable

_TO_ASCII = {
    **str.maketrans("−–‒‐\u00a0\u2009\u202f", "----   "),
    **{code + 0xFEE0: code for code in range(0x21, 0x7F)},  # full-width forms
}
_NUMBER_REGEXES = {
    decimal: re.compile(
        rf"[-+]?(?=[.,]?\d)"
        rf"(\d*|[1-9]\d{{0,2}}(?P<group>[{thousands} '’])\d{{3}}((?P=group)\d{{3}})*)"
        rf"([{decimal}]\d*)?([eEdD][-+]?\d+)?(?P<percent> ?%)?",
        re.ASCII,
    )
    for decimal, thousands in (".,", ",.")
}


def _normalize(text: str) -> str:
    return (text if text.isascii() else text.translate(_TO_ASCII)).strip()


def parse_number(text: str, decimal_separator: str = ".") -> float | None:
    """Return the value of `text`, or None if it is not a number with this decimal separator."""
    text = _normalize(text)
    match = _NUMBER_REGEXES[decimal_separator].fullmatch(text)
    if match is None:
        return None
    digits = text.rstrip(" %").replace(match["group"] or " ", "").replace(",", ".")
    # Fortran writes its exponents with a D.
    return float(digits.lower().replace("d", "e")) / (100 if match["percent"] else 1)


def is_number(text: str) -> bool:
    """Return whether `text` is a number with either decimal separator."""
    text = _normalize(text)
    return bool(_NUMBER_REGEXES["."].fullmatch(text) or _NUMBER_REGEXES[","].fullmatch(text))


def infer_decimal_separator(texts: Iterable[str]) -> str | None:
    """Return the separator of the first text that is a number with only one of the two."""
    for text in texts:
        if "," in text or "." in text:
            with_point, with_comma = parse_number(text, "."), parse_number(text, ",")
            if (with_point is None) != (with_comma is None):
                return "," if with_point is None else "."
    return None
