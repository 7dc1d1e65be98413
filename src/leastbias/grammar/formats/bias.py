"""Bias files: the mean and the spread of a Gaussian prior for each constraint."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.names import NameLookup
from leastbias.io.files import InputFile, read_bytes
from leastbias.io.tables import Grid, Header, Row, Table, iter_grids, read_grid_table
from leastbias.io.tables.numbers import is_number
from leastbias.io.tables.readers import parse_typed_table
from leastbias.notes import emit_note
from leastbias.report import format_list
from leastbias.types import FloatArray, PathLike
from leastbias.validation import check_choice

CONVENTIONS = ("maxent.ot", "grammar-tool")
# Within these limits, sigma⁻² · mu² stays finite.
MIN_SIGMA, MAX_MU = 1e-50, 1e50
_COLUMN_LABELS = (r"constraint|name", r"mu\b|μ|µ|mean", r"sigma|σ|var|sd\b")
_VARIANCE_LABEL = re.compile(r"2|²|sq|var")
_SIGMA_LABELS = ("sigma", "σ", "sd")
_COLUMN_COUNT = len(_COLUMN_LABELS)


def read_bias_file(
    path: PathLike, constraints: NameLookup, constraint_count: int, convention: str | None
) -> tuple[FloatArray, FloatArray]:
    """Return mu and sigma for each constraint, with NaN where the file has no row."""
    if convention is not None:
        check_choice("convention", convention, CONVENTIONS)
    table = _read_table(InputFile(path), constraints)
    name_index, mu_index, spread_index = _assign_columns(table)
    convention = convention or _infer_convention(table, spread_index)
    means, spreads = table.get_numeric(mu_index), table.get_numeric(spread_index)
    if spreads.min() < MIN_SIGMA:
        raise table.create_error(
            int(spreads.argmin()), spread_index, "the spread must be positive."
        )
    if np.abs(means).max() > MAX_MU:
        raise table.create_error(int(np.abs(means).argmax()), mu_index, f"mu exceeds {MAX_MU:g}.")
    if convention == "grammar-tool":
        if means.min() < 0:
            emit_note(f"The absolute value of each mu in {path} was taken as the preferred weight.")
        means, spreads = np.abs(means), np.sqrt(spreads / 2)

    mu, sigma = np.full((2, constraint_count), np.nan)
    names = table.get_texts(name_index)
    unknown_rows = []
    for row, name in enumerate(names):
        index = constraints.find_index(name)
        if index is None:
            unknown_rows.append(row)
        elif np.isnan(mu[index]):
            mu[index], sigma[index] = means[row], spreads[row]
        else:
            raise table.create_error(row, None, f"this is a second row for {name!r}.")
    if unknown_rows:
        if np.isnan(mu).any():  # the name may be a misspelling of a constraint that has no row
            location = table.format_location(unknown_rows[0])
            constraints.get_index(names[unknown_rows[0]], parameter="bias", location=location)
        unknown_names = format_list([repr(names[row]) for row in unknown_rows])
        emit_note(f"Skipped the rows of {path} that name no constraint: {unknown_names}.")
    return mu, sigma


def _read_table(file: InputFile, constraints: NameLookup) -> Table:
    content = read_bytes(file)
    if (table := parse_typed_table(content, file)) is not None:
        return table
    grid = next(iter_grids(content, file))

    def has_constraint_name(row: Row) -> bool:
        return any(constraints.find_index(text) is not None for text in row.texts)

    first_row = next(
        (
            row
            for row in grid.head
            if sum(map(is_number, row.texts)) >= _COLUMN_COUNT - 1
            or (has_constraint_name(row) and None in _find_labels(row.texts))
            or row.number in grid.keep_rows
        ),
        None,
    )
    if first_row is None:
        raise _create_columns_error(grid.name)
    header = _infer_header(grid, first_row)
    # A last row that only names a constraint lacks its numbers, and is not a footnote.
    data_rows = [row.number for row in grid.get_tail(first_row.number) if has_constraint_name(row)]
    grid = replace(grid, keep_rows=grid.keep_rows.union(data_rows))
    table = read_grid_table(grid, header, rows_need_number=True, has_summary_rows=False)
    for row in grid.head:
        if header.first_row < row.number <= header.last_row:
            emit_note(f"Skipped row {row.number} of {grid.name}, which is part of its header.")
    return table


def _infer_header(grid: Grid, first_row: Row) -> Header:
    """The header is the row above the data with the most labels. Any other row is a title."""
    rows = [row for row in grid.head if row < first_row and len(row.texts) >= _COLUMN_COUNT]
    labelled_rows = [row for row in rows if _find_labels(row.texts).count(None) < _COLUMN_COUNT]
    if not labelled_rows:
        width = max(len(first_row.texts), _COLUMN_COUNT)
        return Header([""] * width, first_row.number, first_row.number - 1)
    row = min(reversed(labelled_rows), key=lambda row: _find_labels(row.texts).count(None))
    return Header(row.texts, row.number, first_row.number - 1)


def _find_labels(names: Sequence[str]) -> list[int | None]:
    """Return the index of the column labelled as the constraint, as mu and as the spread."""
    return [
        next((i for i, name in enumerate(names) if re.match(label, name, re.IGNORECASE)), None)
        for label in _COLUMN_LABELS
    ]


def _assign_columns(table: Table) -> list[int]:
    """Use the labels, and assign the remaining columns in order."""
    if len(table.columns) < _COLUMN_COUNT or not len(table):
        raise _create_columns_error(table.name)
    indices = _find_labels(table.column_names)
    other_indices = (index for index in range(len(table.columns)) if index not in indices)
    return [next(other_indices) if index is None else index for index in indices]


def _infer_convention(table: Table, spread_index: int) -> str:
    label = table.column_names[spread_index].lower()
    if label in _SIGMA_LABELS:
        return "maxent.ot"
    if _VARIANCE_LABEL.search(label):
        emit_note(
            f"The column {label!r} of {table.name} was read in the convention grammar-tool, with "
            "the penalty (w − mu)²/sigma²."
        )
        return "grammar-tool"
    raise InputError(
        f"{table.name} does not say whether its spread is sigma or sigma². Set `convention` to "
        "maxent.ot for the penalty (w − mu)²/(2 sigma²), or to grammar-tool for the MaxEnt Grammar "
        "Tool's (w − mu)²/sigma².",
        parameter="convention",
        location=table.name,
    )


def _create_columns_error(name: str) -> InputError:
    message = f"{name} needs rows with three columns: constraint, mu and sigma."
    return InputError(message, parameter="bias", location=name)
