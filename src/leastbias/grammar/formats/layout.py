"""Inference of a tableau file's header: constraint names, column roles, and Solver's weights."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from leastbias.errors import InputError
from leastbias.grammar.data import MAX_CONSTRAINTS
from leastbias.grammar.formats.cells import is_violation
from leastbias.grammar.formats.roles import (
    FIRST_CONSTRAINT_COLUMN,
    Roles,
    find_labelled_columns,
    has_input_and_output,
    infer_roles,
)
from leastbias.io.tables import Grid, Header, Row, is_missing
from leastbias.io.tables.numbers import is_number

_WEIGHTS_LABEL = re.compile(r"(constraint )?(weights?|w)\s*[:=]?", re.IGNORECASE)
# A sheet may have a computed column for each constraint.
_MAX_COLUMNS = 2 * MAX_CONSTRAINTS
_MAX_NAME_ROWS = 2  # long and short names


class MissingHeaderError(InputError):
    """A grid has no row of constraint names, so another sheet may hold the tableaux."""


class TableauLayout(NamedTuple):
    """The meaning of a grid's columns.

    `roles`, `short_names` and `weights` are indexed from the column after the empty `margin`. The
    last two are empty if the header has no such row.
    """

    header: Header
    margin: int
    roles: Roles
    short_names: Sequence[str]
    weights: Sequence[str]
    notes: Sequence[str]


def infer_tableau_layout(grid: Grid) -> TableauLayout:
    """Interpret the rows above the first candidate. The function has no side effects.

    Raises
    ------
    InputError
        If no row names the constraints, or if more than one row could.
    """
    margin = _measure_margin(grid.head)
    rows = [Row(row.number, row.texts[margin:] or row.texts) for row in grid.head]
    max_width = max(len(row.cells) for row in rows)
    if max_width > _MAX_COLUMNS:
        raise InputError(
            f"{grid.name} has {max_width:,} columns; at most {MAX_CONSTRAINTS:,} constraints are "
            "allowed.",
            location=grid.name,
        )
    header_rows = _find_header_rows(rows, grid)
    last_number = header_rows[-1].number
    body = [row for row in rows if row.number > last_number]
    name_row, *other_name_rows = _select_name_rows(header_rows, body, grid.name)
    label_row = _select_label_row(header_rows, name_row)
    names = _merge_names(label_row.cells, name_row.cells)
    _check_candidate_column(names, body, grid.name)
    roles, notes = infer_roles(names, grid.name)
    for role, index in roles.items():
        names[index] = names[index] or role

    used_numbers = {name_row.number, label_row.number}
    short_names: list[str] = []
    for row in other_name_rows[:1]:
        if short_names := _fill_short_names(row.cells, names, roles):
            used_numbers.add(row.number)
    weights: list[str] = []
    for row in header_rows:
        if not weights and _is_weight_row(row.cells, name_row.cells):
            weights = row.cells
            used_numbers.add(row.number)
            notes.append(f"Skipped the weights in row {row.number} of {grid.name}.")
            # Solver's objective and its label may stand anywhere to the right.
            names += [""] * (max_width - len(names))
    first_number = min(used_numbers)
    for row in rows:
        if first_number < row.number <= last_number and row.number not in used_numbers:
            notes.append(f"Skipped row {row.number} of {grid.name}, which is part of its header.")

    allows_short_rows, short_row_notes = _classify_short_rows(
        grid, last_number, len(names) + margin
    )
    header = Header([""] * margin + names, first_number, last_number, allows_short_rows)
    return TableauLayout(header, margin, roles, short_names, weights, notes + short_row_notes)


def is_right_to_left(grid: Grid) -> bool:
    """Return whether the inputs are in the last column, with the candidates next to them."""
    rows = [row.texts for row in grid.head]
    width = max(map(len, rows))
    if width <= FIRST_CONSTRAINT_COLUMN:
        return False
    full_rows = [cells for cells in rows if len(cells) == width]
    for cells in full_rows[:_MAX_NAME_ROWS]:
        roles = find_labelled_columns(cells)
        if cells[0] and (roles.get("input"), roles.get("output")) == (width - 1, width - 2):
            return True
    # OTSoft's header then ends in three empty cells, and each row starts with violations.
    first_cells = [cell for cells in rows[len(rows) // 2 :] for cell in cells[:2] if cell]
    return (
        len(rows[0]) <= width - FIRST_CONSTRAINT_COLUMN
        and all(map(is_violation, first_cells))
        and all(cells[-2] and not is_violation(cells[-2]) for cells in full_rows)
    )


def reverse_columns(grid: Grid) -> Grid:
    width = max(len(row.texts) for row in grid.get_rows())
    records = [(cells + [""] * width)[:width][::-1] for cells in grid.records[:]]
    return Grid(grid.name, records, grid.dialect, grid.skip_rows, grid.keep_rows)


def add_candidates_to_keep_rows(grid: Grid, layout: TableauLayout) -> Grid:
    """Protect last rows that hold only a candidate's name, which resemble footnotes."""
    output_index = layout.margin + layout.roles["output"]
    numbers = [
        row.number
        for row in grid.get_tail(layout.header.last_row + 1)
        if len(row.texts) == output_index + 1 and not any(row.texts[:output_index])
    ]
    return replace(grid, keep_rows=grid.keep_rows.union(numbers)) if numbers else grid


def _measure_margin(rows: Sequence[Row]) -> int:
    """Count the empty columns left of the table, ignoring the titles above it."""
    indents: list[int] = []
    for row in rows:
        filled_indices = [index for index, text in enumerate(row.texts) if text]
        if indents or len(filled_indices) > 1 or filled_indices[0] >= FIRST_CONSTRAINT_COLUMN:
            indents.append(filled_indices[0])
    margin = min(indents, default=0)
    if margin < FIRST_CONSTRAINT_COLUMN and indents[:1] == [FIRST_CONSTRAINT_COLUMN]:
        return 0  # OTSoft's header is in position, and the inputs are missing
    return margin


def _find_header_rows(rows: Sequence[Row], grid: Grid) -> list[Row]:
    """Return the rows above the first candidate that can hold names, labels or weights."""
    header_rows: list[Row] = []
    for row in rows:
        if header_rows and row.number in grid.keep_rows:
            break
        if _is_header_row(row.cells, header_rows):
            header_rows.append(row)
            continue
        has_count = len(row.cells) > FIRST_CONSTRAINT_COLUMN and is_number(row.cells[2])
        has_values = any(map(is_violation, row.cells[2:]))
        is_below_names = any(_has_standard_shape(other.cells) for other in header_rows)
        if has_count or is_below_names or (header_rows and has_values):
            break
    if not any(_is_labelled(row.cells) or _get_names(row.cells) for row in header_rows):
        raise MissingHeaderError(
            f"{grid.name} has no row of constraint names above its candidates. The columns are "
            "input, candidate, count, and then one for each constraint.",
            location=grid.name,
        )
    return header_rows


def _is_header_row(cells: list[str], rows_above: Sequence[Row]) -> bool:
    labels = [cell for cell in cells[:FIRST_CONSTRAINT_COLUMN] if cell]
    if not any(cells[:2]):
        return True
    if len(labels) == 1 and _WEIGHTS_LABEL.fullmatch(labels[0]):
        return bool(_get_names(cells))
    if any(map(is_number, labels)) or any(_is_labelled(row.cells) for row in rows_above):
        return False
    if _is_labelled(cells):
        return True
    if not rows_above:
        return _has_text_names(cells)
    # A candidate with invalid cells must be reported, and not taken for a second header row.
    is_complete = not any(map(is_missing, cells[1:])) and len(set(cells[2:])) == len(cells[2:])
    return is_complete and _has_text_names(cells)


def _select_name_rows(header_rows: list[Row], body: list[Row], location: str) -> list[Row]:
    """Return the row of constraint names, followed by the rows of text below it."""
    rows = header_rows
    if any(_is_labelled(row.cells) for row in rows):
        rows = [row for row in rows if not _has_unknown_labels(row.cells)]
    text_rows = [row for row in rows if _has_text_names(row.cells)]
    if not text_rows:  # the names are numbers
        return [max(rows, key=lambda row: len(_get_names(row.cells)))]
    standard_rows = [row for row in rows if _has_standard_shape(row.cells)]
    width = max((len(row.cells) for row in (*standard_rows, *body)), default=None)
    name_counts = [len(set(_get_names(row.cells[:width]))) for row in text_rows]
    best_rows = [
        row for row, count in zip(text_rows, name_counts, strict=True) if count == max(name_counts)
    ]
    preferred_rows = [row for row in best_rows if not _has_unknown_labels(row.cells)]
    name_row = preferred_rows[0] if preferred_rows else best_rows[-1]
    if len(preferred_rows) > _MAX_NAME_ROWS:
        raise _create_name_row_error(location, *preferred_rows[:2])
    for row in best_rows:
        if preferred_rows and row < name_row and len(row.cells) == len(name_row.cells):
            raise _create_name_row_error(location, row, name_row)
    return [row for row in text_rows if row >= name_row]


def _create_name_row_error(name: str, first: Row, second: Row) -> InputError:
    location = f"{name}, row {first.number}"
    return InputError(
        f"{location}: both this row and row {second.number} can hold the constraints' names. Pass "
        f"--skip-rows {first.number} or --skip-rows {second.number} (skip_rows= in Python).",
        parameter="skip_rows",
        location=location,
    )


def _select_label_row(header_rows: list[Row], name_row: Row) -> Row:
    for row in header_rows:
        if _is_labelled(row.cells) or (row >= name_row and _has_unknown_labels(row.cells)):
            return row
    return name_row


def _merge_names(labels: list[str], names: list[str]) -> list[str]:
    width = max(len(labels), len(names), FIRST_CONSTRAINT_COLUMN)
    labels, names = ((cells + [""] * width)[:width] for cells in (labels, names))
    return [
        (label or name) if index < FIRST_CONSTRAINT_COLUMN else (name or label)
        for index, (label, name) in enumerate(zip(labels, names, strict=True))
    ]


def _fill_short_names(cells: list[str], names: list[str], roles: Roles) -> list[str]:
    """Return a short name for every column, or nothing if two constraints would share one."""
    cells = cells + [""] * len(names)
    short_names = [cell or name for cell, name in zip(cells, names, strict=False)]
    constraint_names = [
        name for index, name in enumerate(short_names) if name and index not in roles.values()
    ]
    return short_names if len(set(constraint_names)) == len(constraint_names) else []


def _check_candidate_column(names: list[str], body: list[Row], location: str) -> None:
    labelled = find_labelled_columns(names)
    if has_input_and_output(labelled):
        return
    is_shifted = labelled.get("count") == 1 or (names[2] and not names[1])
    second_cells = [cell for row in body for cell in row.cells[1:2] if cell]
    if is_shifted and body and all(map(is_number, second_cells)):
        message = f"{location} has no column of candidates: its second column holds numbers."
        raise InputError(message, location=location)


def _classify_short_rows(grid: Grid, header_end: int, width: int) -> tuple[bool, list[str]]:
    """Return whether absent last cells are zeros, with a note if other rows write theirs out."""
    rows = [row for row in grid.head if row.number > header_end]
    short_rows = [row for row in rows if len(row.cells) < width]
    last_cells = {row.cells[width - 1].strip() for row in rows if len(row.cells) >= width}
    is_tab_separated = grid.dialect.delimiter == "\t"  # editors trim trailing tabs
    if "0" not in last_cells and (is_tab_separated or "" not in last_cells):
        return True, []
    # A row of three cells or fewer is a heading, as in nested hidden structure.
    candidates = [row for row in short_rows if len(row.texts) > FIRST_CONSTRAINT_COLUMN]
    if not is_tab_separated and len(short_rows) <= 1:
        return False, []
    if not candidates:
        return True, []
    return True, [
        f"{grid.name}, row {candidates[0].number}: cells that are absent at the end of this row, "
        "and of any later one, were read as 0."
    ]


def _get_names(cells: list[str]) -> list[str]:
    return [cell for cell in cells[FIRST_CONSTRAINT_COLUMN:] if cell]


def _has_text_names(cells: list[str]) -> bool:
    names = _get_names(cells)
    return 2 * sum(map(is_violation, names)) < len(names)


def _is_weight_row(cells: list[str], name_cells: list[str]) -> bool:
    names = _get_names(cells)
    return bool(names) and names != _get_names(name_cells) and not _has_text_names(cells)


def _is_labelled(cells: list[str]) -> bool:
    return any(cells[:FIRST_CONSTRAINT_COLUMN]) and has_input_and_output(
        find_labelled_columns(cells)
    )


def _has_standard_shape(cells: list[str]) -> bool:
    """Return whether a row is labelled as in maxent.ot, or starts with OTSoft's empty cells."""
    return _is_labelled(cells) or (not any(cells[:2]) and bool(_get_names(cells)))


def _has_unknown_labels(cells: list[str]) -> bool:
    """Such a row is a header in another language, or else a title or a list of something else."""
    return len(cells) > 1 and all(cells[:2]) and not _is_labelled(cells)
