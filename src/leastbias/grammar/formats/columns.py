"""Selection of the columns that hold violations, among notes and columns computed from them.

A column is left out only on the evidence of its values, and always with a note. A name alone is
not evidence, since constraints are called H, P and Harmony too.
"""

import re
from collections.abc import Sequence

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.formats.cells import (
    find_filled_cells,
    is_violation,
    read_labels,
    read_violation_column,
)
from leastbias.grammar.formats.roles import Roles, is_role_label
from leastbias.io.tables import ColumnType, Table, is_missing
from leastbias.io.tables.numbers import parse_number
from leastbias.notes import emit_note
from leastbias.report import format_list
from leastbias.types import FloatArray, IndexArray

_HARMONY_NAME = re.compile(r"h|harmony( score)?|score|penalty", re.IGNORECASE)
_PROPORTION_NAME = re.compile(r"obs|pred|prob|prop|share|perc|rel|freq|%|p\W*(\(.*)?$", re.I)
_REMARK_NAME = re.compile(r"note|comment|remark|gloss|lexeme|speciallex", re.IGNORECASE)
# Computed columns are often rounded to two decimals.
_ROUNDING_RTOL, _ROUNDING_ATOL = 0.03, 0.006


def select_constraint_columns(
    table: Table, roles: Roles, tableau_ids: IndexArray, weights: Sequence[str]
) -> list[int]:
    """Return the indices of the columns of violations.

    `tableau_ids` is 0 for a row that is not a candidate. `weights` is Solver's row, if any.
    """
    indices = [index for index in range(len(table.columns)) if index not in roles.values()]
    computed = _find_computed_columns(table, indices, tableau_ids, weights)
    if names := [repr(table.column_names[i]) for i in computed if table.column_names[i]]:
        emit_note(f"Left out the computed columns of {table.name}: {format_list(names)}.")
    selected = []
    for index in sorted(set(indices).difference(computed)):
        name = table.column_names[index]
        if not name:
            _check_unnamed_column(table, index)
        elif _is_text_column(table, index, roles, tableau_ids):
            emit_note(f"Left out the column {name!r} of {table.name}, which holds text.")
        elif _PROPORTION_NAME.match(name) and _has_proportions(table, index, tableau_ids):
            emit_note(f"Left out the column {name!r} of {table.name}, which holds proportions.")
        else:
            selected.append(index)
            if _can_be_metadata(table, index, roles):
                emit_note(
                    f"The column {name!r} of {table.name} was read as a constraint. To leave it "
                    "out, pass --drop (Tableaux.without in Python)."
                )
    return selected


def _check_unnamed_column(table: Table, index: int) -> None:
    is_filled = find_filled_cells(read_labels(table, index))
    if not is_filled.any():
        return
    if index > 0 or not is_filled.all():
        row = int(is_filled.argmax())
        raise table.create_error(row, index, "this column has no constraint name above it.")
    # pandas and R write their row names in such a column.
    emit_note(f"Left out the first column of {table.name}, which has no name.")


def _is_text_column(table: Table, index: int, roles: Roles, tableau_ids: IndexArray) -> bool:
    """Return False for text that can be violations, so that it is reported as an invalid number."""
    if table.get_dtype(index) is ColumnType.BOOLEAN or table.is_numeric(index):
        return False
    labels = read_labels(table, index)
    # A spreadsheet's error values start with #.
    texts = [text for text in labels.levels if not is_missing(text) and not text.startswith("#")]
    if any(map(is_violation, texts)):
        return False
    if _REMARK_NAME.match(table.column_names[index]):
        return True
    if not texts:
        return False
    if index < max(roles["output"], roles.get("count", 0)):
        return True
    # What is constant within each tableau could not affect any probability.
    is_candidate = tableau_ids > 0
    is_changed = np.diff(labels.codes[is_candidate]) != 0
    if not is_changed[np.diff(tableau_ids[is_candidate]) == 0].any():
        return True
    has_words = any(len(set(text.casefold())) > 1 for text in texts)  # unlike x, xx or ✓
    return has_words and int(find_filled_cells(labels).sum()) > 1


def _can_be_metadata(table: Table, index: int, roles: Roles) -> bool:
    name = table.column_names[index]
    is_before_labels = index < roles["output"] < len(table.columns) - 1
    if is_before_labels or is_role_label(name) or table.get_dtype(index) is ColumnType.BOOLEAN:
        return True
    return bool(_HARMONY_NAME.fullmatch(name)) and not _has_only_integers(table, index)


def _find_computed_columns(
    table: Table, indices: list[int], tableau_ids: IndexArray, weights: Sequence[str]
) -> list[int]:
    """Return the column of harmonies, and the columns after it that are not constraints."""
    numbers = {
        index: parse_number(text) or parse_number(text, ",") or 0.0
        for index, text in enumerate(weights)
        if is_violation(text)
    }
    start = _find_harmony_column(table, indices, tableau_ids, numbers)
    if start is None:
        return []

    def is_constraint(index: int) -> bool:
        has_weight = index in numbers and numbers[index] >= 0  # the objective is negative
        is_expected = has_weight or start == indices[0]
        return is_expected and bool(table.column_names[index]) and _has_only_integers(table, index)

    return [start, *(index for index in indices if index > start and not is_constraint(index))]


def _find_harmony_column(
    table: Table, indices: list[int], tableau_ids: IndexArray, weights: dict[int, float]
) -> int | None:
    named_indices = {i for i in indices if _HARMONY_NAME.fullmatch(table.column_names[i])}
    if not named_indices and not weights:
        return None
    is_candidate = tableau_ids > 0
    harmonies, term_count = np.zeros(len(table)), 0
    for index in indices:
        is_named = index in named_indices
        if not (is_named or weights):
            continue
        values = _try_read_numbers(table, index)
        if index in weights:
            if values is not None and weights[index] and values.any():
                harmonies += weights[index] * values
                term_count += 1
            continue
        if is_named and weights and not _has_only_integers(table, index):
            return index
        if values is None or not values.any():
            continue
        magnitudes = np.abs(values[is_candidate])
        # With one term, the sum may be a copy of a constraint that has the weight 1.
        if (is_named or term_count > 1) and _is_close(magnitudes, np.abs(harmonies[is_candidate])):
            return index
        if is_named and index + 1 in indices:
            scores = _try_read_numbers(table, index + 1)
            if scores is not None and _is_exponential(scores[is_candidate], magnitudes):
                return index
            if _has_proportions(table, index + 1, tableau_ids):
                return index
    return None


def _is_exponential(scores: FloatArray, harmonies: FloatArray) -> bool:
    """Integers are excluded, since exp(−H) rounds to 1 where H is 0, and to 0 where it is large."""
    return bool((scores % 1).any()) and _is_close(scores, np.exp(-harmonies))


def _has_proportions(table: Table, index: int, tableau_ids: IndexArray) -> bool:
    """Return whether a column adds up to 100, or in fractions to 1, in every tableau."""
    values = _try_read_numbers(table, index)
    if values is None:
        return False
    sums = np.bincount(tableau_ids, values)[1:]
    sums = sums[sums != 0]
    if not len(sums):
        return False
    return _is_close(sums, 100.0) or (_is_close(sums, 1.0) and bool((values % 1).any()))


def _has_only_integers(table: Table, index: int) -> bool:
    values = _try_read_numbers(table, index)
    return values is not None and not (values % 1).any()


def _try_read_numbers(table: Table, index: int) -> FloatArray | None:
    try:
        return read_violation_column(table, index).astype(float)
    except InputError:
        return None


def _is_close(values: FloatArray, expected: FloatArray | float) -> bool:
    return np.allclose(values, expected, rtol=_ROUNDING_RTOL, atol=_ROUNDING_ATOL)
