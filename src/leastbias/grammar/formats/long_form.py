"""Tables in long form, with one row for each pair of a candidate and a constraint."""

from collections.abc import Sequence

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.data import validate_constraint_names
from leastbias.grammar.formats.roles import Roles
from leastbias.io.tables import Table, TextColumn, check_cell_count

_LONG_FORM_NAMES = ("constraint", "violation")


def is_long_form(column_names: Sequence[str]) -> bool:
    return set(_LONG_FORM_NAMES) <= set(_normalize_names(column_names))


def reshape_to_wide_form(table: Table, roles: Roles) -> tuple[Table, Roles, list[int]]:
    """Return a table with one column for each constraint, its roles, and those columns' indices."""
    names = _normalize_names(table.column_names)
    roles = {role: index for role, index in roles.items() if names[index] not in _LONG_FORM_NAMES}
    if missing_roles := {"input", "output"} - roles.keys():
        raise InputError(f"{table.name} has no column {min(missing_roles)}.", location=table.name)
    constraints, constraint_codes = table.get_levels(names.index("constraint"))
    if "" in constraints:
        row = int(np.argmax(constraint_codes == constraints.index("")))
        raise table.create_error(row, names.index("constraint"), "the constraint has no name.")
    candidate_codes = np.zeros(len(table), np.intp)
    for index in roles.values():
        levels, codes = table.get_levels(index)
        _, first_rows, candidate_codes = np.unique(
            candidate_codes * len(levels) + codes, return_index=True, return_inverse=True
        )
    validate_constraint_names(constraints, table.name)
    check_cell_count(table.name, len(first_rows), len(constraints))
    pair_codes = candidate_codes * len(constraints) + constraint_codes
    if (pair_counts := np.bincount(pair_codes)).max() > 1:
        raise table.create_error(
            int(np.flatnonzero(pair_codes == pair_counts.argmax())[1]),
            None,
            "this constraint is listed twice for one candidate. If these are repeated trials, add "
            "a column 'tableau' that identifies each.",
        )
    texts, codes = table.get_levels(names.index("violation"))
    cells = np.full((len(constraints), len(first_rows)), "", object)
    cells[constraint_codes, candidate_codes] = np.array(texts, object)[codes]
    row_counts = np.bincount(candidate_codes)
    # Where zeros are written out, a candidate with too few rows has a misspelt label in one.
    if "0" in texts and row_counts.min() < len(constraints) == np.median(row_counts):
        raise table.create_error(
            first_rows[row_counts.argmin()],
            None,
            f"this candidate has rows for only {row_counts.min()} of the {len(constraints)} "
            "constraints. Give all its rows the same input, output and count, or add the missing "
            "ones.",
        )
    order = np.argsort(first_rows)
    wide_table = table.select_rows(first_rows[order]).append_columns(
        constraints, map(TextColumn, cells[:, order].tolist())
    )
    # The rows of a long table may be in any order.
    roles.setdefault("tableau", roles["input"])
    return wide_table, roles, list(range(len(table.columns), len(wide_table.columns)))


def _normalize_names(column_names: Sequence[str]) -> list[str]:
    return [name.strip().lower().removesuffix("s") for name in column_names]
