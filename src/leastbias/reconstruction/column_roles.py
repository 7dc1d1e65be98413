"""The role of each column of a data file: as the user names them, or inferred from the table."""

import re

import numpy as np

from leastbias.errors import InputError
from leastbias.io.tables import Table
from leastbias.reconstruction.kernels import Kernel
from leastbias.report import format_list

ERROR_ROLES = ("error", "imag-error")
ROLES = ("t", "value", "imag", *ERROR_ROLES, "skip")
_ERROR_KEYWORDS = ("err", "sigma", "σ", "std", "sd", "noise", "uncert")
_POINT_NAMES = {"t", "tau", "τ", "time", "lag", "w", "wn", "omega", "ω", "nu", "freq", "frequency"}
# A number with a sign, bracket or unit attached, such as (0.5) or 2 ms.
_DECORATED_NUMBER = re.compile(r"\W*\d[\d.,]*([eE][-+]?\d+)?\D*")
# A column with this fraction of such cells is numeric, so it is rejected instead of being skipped.
_MIN_NUMERIC_FRACTION = 0.25
_MODULUS_TOLERANCE = 1e-3  # relative; files round to four digits or more
# An unnamed column whose median exceeds this fraction of the largest value is not its error.
_MAX_RELATIVE_ERROR = 0.3


def parse_roles(table: Table, columns: str) -> list[str]:
    """Return a role for each column of `table`, from text such as "t,value,error"."""
    roles = [word.strip().lower() for word in columns.split(",")]
    roles = ["skip" if role in ("", "-", "_") else role for role in roles]
    if roles.count("error") == 2 and "imag" in roles and "imag-error" not in roles:
        roles[roles.index("error", roles.index("error") + 1)] = "imag-error"
    for role in roles:
        if role not in ROLES:
            raise create_columns_error(f"has {role!r}. The roles are {format_list(ROLES)}.")
        if role != "skip" and roles.count(role) > 1:
            raise create_columns_error(f"names {role} twice.")
    if "t" not in roles:
        raise create_columns_error("must name t, the column of times or frequencies.")
    column_count = len(table.column_names)
    if len(roles) > column_count:
        raise create_columns_error(
            f"names {len(roles)} columns, but {table.name} has {column_count}."
        )
    return roles + ["skip"] * (column_count - len(roles))


def create_columns_error(reason: str) -> InputError:
    return InputError(f"`columns` {reason}", parameter="columns")


def infer_roles(table: Table, kernel: Kernel) -> list[str]:
    """Find the points and the values by position or name, and the other columns by their sign."""
    indices = _find_data_columns(table)
    names = {index: _normalize_name(table.column_names[index]) for index in indices}
    named_errors = [
        index for index in indices if any(word in names[index] for word in _ERROR_KEYWORDS)
    ]
    point_index = next((index for index in indices if names[index] in _POINT_NAMES), indices[0])
    indices.remove(point_index)
    value_index, *other_indices = sorted(indices, key=lambda index: index in named_errors)
    if names[value_index].startswith(("err", "uncert")):
        raise _create_ambiguity_error(table, "it has errors, but no column of values")
    columns = {index: table.get_numeric(index) for index in (value_index, *other_indices)}
    values = columns[value_index]

    unnamed_indices = [index for index in other_indices if index not in named_errors]
    imag_indices = [
        index
        for index in unnamed_indices
        if columns[index].min() < 0 or names[index].startswith("im")
    ]
    if kernel.is_complex and unnamed_indices and not imag_indices:
        raise _create_ambiguity_error(table, "none of its columns is negative, as Im G must be")
    error_indices = [index for index in other_indices if index not in imag_indices]
    if imag_indices:
        modulus = np.hypot(values, columns[imag_indices[0]])
        error_indices = [
            index
            for index in error_indices
            if not np.allclose(columns[index], modulus, rtol=_MODULUS_TOLERANCE, atol=0)
        ]
    if len(imag_indices) > 1 or len(error_indices) > 1 + len(imag_indices):
        reason = "it has more columns than one set of values and errors needs"
        raise _create_ambiguity_error(table, reason)
    for index in error_indices:
        is_large = np.median(columns[index]) > _MAX_RELATIVE_ERROR * np.abs(values).max()
        if is_large and not imag_indices and index not in named_errors:
            reason = f"column {index + 1} is too large to be the errors of the values"
            raise _create_ambiguity_error(table, reason)

    roles = {point_index: "t", value_index: "value"}
    if imag_indices:
        roles[imag_indices[0]] = "imag"
    elif kernel.is_complex:
        roles[value_index] = "imag"
    roles.update(zip(error_indices, ERROR_ROLES, strict=False))
    return [roles.get(index, "skip") for index in range(len(table.column_names))]


def _normalize_name(column_name: str) -> str:
    """Return the first word in lower case, without a unit or argument in parentheses."""
    words = column_name.lower().split()
    return words[0].split("(")[0] if words else ""


def _find_data_columns(table: Table) -> list[int]:
    """Return the indices of the numeric columns, without a first one that numbers the rows."""
    indices = [index for index in range(len(table.column_names)) if _is_numeric(table, index)]
    if len(indices) < 2:
        raise InputError(
            f"{table.name} has one column. It needs the points, then the values.",
            location=table.name,
        )
    if len(indices) > 2:
        first = table.get_numeric(indices[0])
        if first[0] in (0, 1) and (np.diff(first) == 1).all():
            second = table.get_numeric(indices[1])
            if second[0] >= 0 and (np.diff(second) > 0).all():  # so these can be the points
                return indices[1:]
    return indices


def _is_numeric(table: Table, index: int) -> bool:
    if table.is_numeric(index):
        return True
    levels, _ = table.get_levels(index)
    number_count = sum(bool(_DECORATED_NUMBER.fullmatch(level)) for level in levels)
    return number_count > _MIN_NUMERIC_FRACTION * len(table)


def _create_ambiguity_error(table: Table, reason: str) -> InputError:
    return InputError(
        f"The columns of {table.name} are ambiguous: {reason}. Name them in order with `columns`, "
        f"as in t,value,imag,error. The roles are {format_list(ROLES)}.",
        parameter="columns",
        location=table.name,
    )
