"""Tableaux from a table: OTSoft, maxent.ot, HGR, GLaPL, workbooks and data frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.data import TableauData, validate_constraint_names
from leastbias.grammar.formats.cells import (
    find_filled_cells,
    find_filled_values,
    find_last_true,
    read_counts,
    read_labels,
    read_violations,
)
from leastbias.grammar.formats.columns import select_constraint_columns
from leastbias.grammar.formats.layout import (
    MissingHeaderError,
    TableauLayout,
    add_candidates_to_keep_rows,
    infer_tableau_layout,
    is_right_to_left,
    reverse_columns,
)
from leastbias.grammar.formats.long_form import is_long_form, reshape_to_wide_form
from leastbias.grammar.formats.roles import (
    FIRST_CONSTRAINT_COLUMN,
    Roles,
    find_labelled_columns,
    has_input_and_output,
    infer_roles,
)
from leastbias.grammar.formats.rows import (
    RowLabels,
    check_shifted_rows,
    check_single_rows,
    find_summary_rows,
    report_repeated_candidates,
)
from leastbias.io.tables import CategoricalColumn, Grid, Table, read_grid_table
from leastbias.notes import emit_note, emit_notes
from leastbias.report import format_count
from leastbias.types import BoolArray, FloatArray, IndexArray

# Probabilities that add up to 1 within this tolerance were rounded, and are not normalized.
_PROBABILITY_SUM_TOLERANCE = 0.03
# A probability times a count, such as 0.07 × 100, is an integer up to this relative round-off.
_INTEGER_TOLERANCE = 1e-12


def parse_grids(grids: Iterable[Grid]) -> TableauData:
    """Read the first grid that has a header of tableaux."""
    errors = []
    for grid in grids:
        is_reversed = is_right_to_left(grid)
        if is_reversed:
            grid = reverse_columns(grid)
        try:
            layout = infer_tableau_layout(grid)
        except MissingHeaderError as error:
            errors.append(error)
            continue
        if is_reversed:
            emit_note(f"The columns of {grid.name} were read from right to left.")
        return _parse_grid(grid, layout)
    raise errors[0]


def _parse_grid(grid: Grid, layout: TableauLayout) -> TableauData:
    names = layout.header.column_names
    table = read_grid_table(
        add_candidates_to_keep_rows(grid, layout),
        layout.header,
        rows_need_number=True,
        has_summary_rows=False,  # `find_summary_rows` decides, since "sum" may be a candidate
    )
    table = _remove_margin(table, len(table.columns) - len(names) + layout.margin)
    emit_notes(layout.notes)
    if is_long_form(names):
        return parse_table(*reshape_to_wide_form(table, layout.roles))
    return parse_table(
        table,
        layout.roles,
        short_names=layout.short_names,
        weights=layout.weights,
        keep_rows=grid.keep_rows,
    )


def _remove_margin(table: Table, margin: int) -> Table:
    for index in range(margin):
        if (is_filled := find_filled_cells(read_labels(table, index))).any():
            reason = "this cell is to the left of the table."
            raise table.create_error(int(is_filled.argmax()), index, reason)
    return replace(table, column_names=table.column_names[margin:], columns=table.columns[margin:])


def parse_frame(
    table: Table,
    role_names: Mapping[str, str],
    constraint_names: Sequence[str] | None = None,
) -> TableauData:
    """Read a table whose source declares its header, with any roles that the caller names."""
    if len(table.columns) < FIRST_CONSTRAINT_COLUMN or not len(table):
        message = f"{table.name} needs rows of input, candidate, count and violations."
        raise InputError(message, location=table.name)
    explicit_roles = {role: table.get_column_index(name) for role, name in role_names.items()}
    constraint_indices = list(map(table.get_column_index, constraint_names or ()))
    reserved_indices = {*explicit_roles.values(), *constraint_indices}
    names = ["" if i in reserved_indices else name for i, name in enumerate(table.column_names)]
    roles = find_labelled_columns(names) | explicit_roles
    if not (reserved_indices and has_input_and_output(roles)):
        inferred_roles, notes = infer_roles(table.column_names, table.name)
        roles = {role: i for role, i in inferred_roles.items() if i not in reserved_indices}
        roles |= explicit_roles
        if "count" not in explicit_roles:
            emit_notes(notes)
    if not has_input_and_output(roles):
        message = f"Name the columns of {table.name} that hold the `input` and the `output`."
        raise InputError(message, parameter="output" if "input" in roles else "input")
    if is_long_form(table.column_names):
        return parse_table(*reshape_to_wide_form(table, roles))
    return parse_table(table, roles, constraint_indices or None)


def parse_table(
    table: Table,
    roles: Roles,
    constraint_indices: Sequence[int] | None = None,
    *,
    short_names: Sequence[str] = (),
    weights: Sequence[str] = (),
    keep_rows: frozenset[int] = frozenset(),
) -> TableauData:
    """Build tableaux from one row for each candidate, or from rows nested as input, form, parse."""
    labels = RowLabels.from_table(table, roles)
    check_shifted_rows(labels, roles, keep_rows)
    if constraint_indices is None:
        is_candidate = labels.has_output | (labels.parses is not None)
        constraint_indices = select_constraint_columns(
            table, roles, labels.tableau_ids * is_candidate, weights
        )
    constraints = tuple(table.column_names[index] for index in constraint_indices)
    validate_constraint_names(constraints, table.name)
    counts = read_counts(table, roles["count"]) if "count" in roles else np.zeros(len(table))
    violations = read_violations(table, constraint_indices)

    is_heading = _find_headings(labels, counts, violations)
    if labels.parses is None:
        value_indices = [*constraint_indices, *([roles["count"]] if "count" in roles else [])]
        _check_unnamed_candidates(labels, is_heading, value_indices, keep_rows)
    is_included = ~_find_unused_headings(labels, is_heading)
    is_included[find_summary_rows(labels, counts, violations, keep_rows)] = False
    labels = labels.select_rows(is_included)
    if not labels.has_input[0]:
        raise table.create_error(
            labels.indices[0], roles["input"], "the first candidate has no input."
        )
    check_single_rows(labels)

    # `rows` indexes `labels`, and `table_rows` the table.
    rows = np.flatnonzero(~is_heading[labels.indices])
    rows = rows[np.argsort(labels.tableau_ids[rows], kind="stable")]
    table_rows = labels.indices[rows]
    starts = np.flatnonzero(np.diff(labels.tableau_ids[rows], prepend=0))
    form_rows = rows
    if labels.parses is None:
        report_repeated_candidates(labels, rows)
        _report_unnamed_candidates(labels, rows, keep_rows)
    else:
        form_rows = find_last_true(labels.has_output | labels.has_input)[rows]
    is_complete = np.array_equal(table_rows, np.arange(len(table)))
    data = TableauData(
        violations if is_complete else violations[table_rows],
        counts[table_rows],
        np.diff(starts, append=len(rows)),
        constraints,
        _to_tuple(labels.filled_inputs[rows[starts]]),
        tuple(labels.output_names[form_rows].tolist()),
        tuple(short_names[index] for index in constraint_indices) if short_names else (),
        None if labels.parses is None else _to_tuple(labels.parses[rows]),
        table.dialect.has_bom,
    )
    if labels.parses is not None:
        if table.is_numeric(roles["hidden"]):
            name = table.column_names[roles["hidden"]]
            emit_note(f"The numbers in the column {name!r} of {table.name} were read as parses.")
        data = _count_forms_once(data, counts[labels.indices[form_rows]], table, table_rows)
    if "tableau_count" in roles:
        data = _apply_tableau_counts(data, labels, rows, roles["tableau_count"])
    return data


def _find_headings(labels: RowLabels, counts: FloatArray, violations: FloatArray) -> BoolArray:
    """Return which rows only state an input, or an overt form, for the rows below them."""
    is_heading = ~labels.has_output & (counts == 0)
    if labels.parses is not None:
        has_parse = find_filled_cells(labels.parses)
        is_nested_parse = has_parse & ~labels.has_output & ~labels.has_input
        is_form = labels.has_output & ~has_parse
        is_above_parse = np.append(is_nested_parse[1:], False)
        is_heading = (is_heading & ~has_parse) | (is_form & is_above_parse)
        if (is_form & is_above_parse).any() and not labels.has_output[has_parse].any():
            for row in np.flatnonzero(is_form & ~is_above_parse)[:1].tolist():
                reason = f"the overt form {labels.get_output(row)!r} has no parses below it."
                raise labels.table.create_error(row, None, reason)
    is_heading[is_heading] = ~violations[is_heading].any(axis=1)
    return is_heading


def _check_unnamed_candidates(
    labels: RowLabels, is_heading: BoolArray, value_indices: list[int], keep_rows: frozenset[int]
) -> None:
    """A row of zeros with no name is a heading or a null candidate. A kept one is a candidate."""
    rows = np.flatnonzero(is_heading)
    if not len(rows):
        return
    is_in_keep_rows = np.isin(np.asarray(labels.table.row_numbers)[rows], list(keep_rows))
    is_heading[rows[is_in_keep_rows]] = False
    for index in value_indices:
        is_ambiguous = find_filled_values(labels.table, index)[rows] & ~is_in_keep_rows
        if is_ambiguous.any():
            raise labels.create_ambiguity_error(int(rows[is_ambiguous.argmax()]), "an empty row")


def _find_unused_headings(labels: RowLabels, is_heading: BoolArray) -> BoolArray:
    """Return the headings with no candidate of their own, such as the title of a section."""
    is_before_input = np.append(labels.has_input[1:], True)
    is_unused = is_heading & ~labels.has_output & (is_before_input | ~labels.has_input)
    if rows := np.flatnonzero(is_unused & labels.has_input).tolist():
        emit_note(
            f"Skipped {format_count(len(rows), 'row')} of {labels.table.name} with no candidate: "
            f"{labels.format_row_numbers(rows)}, starting with {labels.get_input(rows[0])[:40]!r}."
        )
    return is_unused


def _report_unnamed_candidates(
    labels: RowLabels, rows: IndexArray, keep_rows: frozenset[int]
) -> None:
    if unnamed_rows := rows[~labels.has_output[rows]].tolist():
        sizes = np.bincount(labels.tableau_ids[rows])
        for row in unnamed_rows:
            if sizes[labels.tableau_ids[row]] == 1 and labels.get_row_number(row) not in keep_rows:
                raise labels.create_ambiguity_error(row, "a row that lacks its candidate")
        emit_note(
            f"{labels.table.name} has a candidate with no name in "
            f"{labels.format_row_numbers(unnamed_rows)}."
        )


def _count_forms_once(
    data: TableauData, form_counts: FloatArray, table: Table, table_rows: IndexArray
) -> TableauData:
    """Files state an overt form's count above its parses, on one of them, or on each."""
    counts = np.zeros(len(data.counts))
    np.maximum.at(counts, data.forms, np.maximum(data.counts, form_counts))
    for row_counts in (data.counts, form_counts):
        is_different = (row_counts > 0) & (row_counts != counts[data.forms])
        if is_different.any():
            row = int(is_different.argmax())
            raise table.create_error(
                table_rows[row],
                None,
                f"the parses of {data.candidates[row]!r} have different counts. Give each the "
                "count of the overt form.",
            )
    return replace(data, counts=counts)


def _apply_tableau_counts(
    data: TableauData, labels: RowLabels, rows: IndexArray, index: int
) -> TableauData:
    """Multiply each candidate's probability by the frequency of its tableau, as GLaPL does."""
    table, ids = labels.table, labels.tableau_ids
    row_counts = read_counts(table, index)[labels.indices]
    tableau_counts = np.zeros(ids.max() + 1)
    np.maximum.at(tableau_counts, ids, row_counts)
    is_different = (row_counts > 0) & (row_counts != tableau_counts[ids])
    if is_different.any():
        reason = "the rows of one tableau must agree on its frequency."
        raise table.create_error(labels.indices[is_different.argmax()], index, reason)
    totals = np.bincount(ids[rows], data.counts)[ids[rows]]
    is_normalized = (totals == 0) | (np.abs(totals - 1) <= _PROBABILITY_SUM_TOLERANCE)
    counts = data.counts / np.where(is_normalized, 1.0, totals) * tableau_counts[ids[rows]]
    is_integer = np.isclose(counts, counts.round(), rtol=_INTEGER_TOLERANCE, atol=0)
    emit_note(
        f"Each count in {table.name} is the candidate's observed proportion times "
        f"{table.column_names[index]!r}."
    )
    return replace(data, counts=np.where(is_integer, counts.round(), counts))


def _to_tuple(column: CategoricalColumn) -> tuple[str, ...]:
    return tuple(np.asarray(column).tolist())
