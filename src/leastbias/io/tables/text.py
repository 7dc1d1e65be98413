"""The text of a cell: labels, missing values, and escaping against spreadsheet formulas."""

import math
import re
import unicodedata
from datetime import datetime

import numpy as np

# The one definition of a missing value, in numeric and text columns alike: what R, pandas, SAS,
# Stata, spreadsheets and databases write. Case matters, since Na is an element and Nan a name.
# "None" is absent because it is a common answer in surveys.
MISSING_TEXTS = frozenset(
    {"", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null"}
)

# A spreadsheet evaluates such a cell. Leading apostrophes are included so that escaping can be
# undone exactly. The syntax is common to Python and Polars.
_FORMULA = r"'*(?:=|[-+@][\s\S]*[(|!])"
FORMULA_CHARACTERS = b"=(|!"  # every formula holds one of these
FORMULA_PATTERN = rf"^({_FORMULA})"
ESCAPED_FORMULA_PATTERN = rf"^'({_FORMULA})"
_FORMULA_REGEX = re.compile(_FORMULA)


def is_missing(text: str) -> bool:
    return text.strip() in MISSING_TEXTS


def is_missing_number(text: str) -> bool:
    """Among numbers no label is at stake, so letter case is ignored and Python's None counts."""
    return is_missing(text.lower()) or text.lower() in ("none", "#n/a", "<na>")


def clean_label(text: str) -> str:
    """Return `text` stripped, with composed accents and with plain spaces for no-break ones."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()


def fold_name(name: str) -> str:
    """Return a column name without regard to letter case or to full-width forms."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def format_label(value: object) -> str:
    """Return a value as a label: 1, 1.0 and "1" are the same label, and a null or NaN is empty."""
    if type(value) is int:
        return str(value)
    if isinstance(value, str):
        return clean_label(str(value))
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas' nulls
        return ""
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return clean_label(str(value))


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text`."""
    return "'" + text if _FORMULA_REGEX.match(text) else text


def unescape_formula(text: str) -> str:
    """Invert `escape_formula`."""
    return text[1:] if text.startswith("'") and _FORMULA_REGEX.match(text) else text
