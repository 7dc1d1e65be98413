"""The grouping of a table's rows into tableaux, and the rows that are not candidates."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from leastbias.errors import InputError
from leastbias.grammar.formats.cells import find_filled_cells, find_last_true, read_labels
from leastbias.grammar.formats.roles import Roles
from leastbias.io.tables import CategoricalColumn, Row, Table, cross_columns
from leastbias.io.tables.footer import SUM_TOLERANCE, SUMMARY_LABEL
from leastbias.io.tables.grid import create_ambiguous_row_error
from leastbias.io.tables.numbers import is_number
from leastbias.notes import emit_note
from leastbias.report import format_count, format_list
from leastbias.types import BoolArray, FloatArray, IndexArray

_MAX_LISTED_ROWS = 5
_LEADING_DIGIT = re.compile(r"\d.*")


@dataclass(frozen=True, eq=False)
class RowLabels:
    """The columns of labels for some rows of a table. An empty input continues a tableau."""

    table: Table
    indices: IndexArray  # of the rows, in `table`
    inputs: CategoricalColumn
    outputs: CategoricalColumn
    parses: CategoricalColumn | None
    trials: CategoricalColumn | None

    @classmethod
    def from_table(cls, table: Table, roles: Roles) -> "RowLabels":
        inputs, outputs = (read_labels(table, roles[role]) for role in ("input", "output"))
        parses, trials = (
            read_labels(table, roles[role]) if role in roles else None
            for role in ("hidden", "tableau")
        )
        inputs = _clear_missing_inputs(inputs, table.name)
        labels = cls(table, np.arange(len(table)), inputs, outputs, parses, trials)
        if not labels.has_output.any():
            message = f"{table.name} has no candidates: column {roles['output'] + 1} is empty."
            raise InputError(message, location=table.name)
        return labels

    def select_rows(self, mask: BoolArray) -> "RowLabels":
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        columns = {name: getattr(self, name) for name in ("inputs", "outputs", "parses", "trials")}
        selected = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, indices=self.indices[rows], **selected)

    @cached_property
    def has_input(self) -> BoolArray:
        return find_filled_cells(self.inputs)

    @cached_property
    def has_output(self) -> BoolArray:
        return find_filled_cells(self.outputs)

    @cached_property
    def filled_inputs(self) -> CategoricalColumn:
        """The input of each row, repeated down its tableau."""
        return self.inputs[find_last_true(self.has_input)]

    @cached_property
    def repeats_input(self) -> BoolArray:
        """Which rows continue a tableau by writing out the input of the row above.

        Where other rows continue by an empty input, a repeated one starts another trial, unless
        that would split a tableau into single candidates.
        """
        is_repeat = self.has_input & (np.diff(self.inputs.codes, prepend=-1) == 0)
        if self.has_input.all():
            return is_repeat
        is_last = np.append(self.has_input[1:], True)
        names = self.outputs if self.parses is None else self.parses
        is_other_candidate = np.diff(names.codes, prepend=-1) != 0
        return is_repeat & (is_repeat & is_last & is_other_candidate).any()

    @cached_property
    def tableau_ids(self) -> IndexArray:
        """The number of each row's tableau, from 1 in order of first appearance."""
        if self.trials is not None:
            trials = self.trials[find_last_true(find_filled_cells(self.trials))]
            return cross_columns([trials, self.filled_inputs]).to_compact().codes + 1
        is_start = self.has_input & ~self.repeats_input
        is_start[0] = True
        return is_start.cumsum()

    @cached_property
    def output_names(self) -> NDArray[np.object_]:
        return np.asarray(self.outputs)

    def find_outputs(self, rows: IndexArray, regex: re.Pattern[str]) -> list[int]:
        """Return those of `rows` whose candidate matches `regex`."""
        return list(compress(rows.tolist(), map(regex.fullmatch, self.output_names[rows].tolist())))

    def get_input(self, row: int) -> str:
        return self.filled_inputs.levels[self.filled_inputs.codes[row]]

    def get_output(self, row: int) -> str:
        return self.outputs.levels[self.outputs.codes[row]]

    def get_row_number(self, row: int) -> int:
        return int(self.table.row_numbers[self.indices[row]])

    def format_location(self, row: int) -> str:
        return self.table.format_location(int(self.indices[row]))

    def format_row_numbers(self, rows: list[int]) -> str:
        numbers = format_list(list(map(self.get_row_number, rows)), _MAX_LISTED_ROWS)
        return f"row {numbers}" if len(rows) == 1 else f"rows {numbers}"

    def create_ambiguity_error(self, row: int, alternative: str) -> InputError:
        cells = [self.get_output(row), self.get_input(row), "(empty)"]
        return create_ambiguous_row_error(
            self.table.name, Row(self.get_row_number(row), cells), alternative
        )


def _clear_missing_inputs(inputs: CategoricalColumn, table_name: str) -> CategoricalColumn:
    """R writes NA for the empty input of a continuation row. Otherwise NA is a label."""
    if "NA" not in inputs.levels[1:] or "" in inputs.levels:
        return inputs
    is_missing = inputs.codes == inputs.levels.index("NA")
    if ((np.diff(inputs.codes) == 0) & ~is_missing[1:]).any():
        return inputs
    emit_note(f"The input NA in {table_name} was read as empty, so that it continues a tableau.")
    return inputs.rename_levels(["" if level == "NA" else level for level in inputs.levels])


def check_shifted_rows(labels: RowLabels, roles: Roles, keep_rows: frozenset[int]) -> None:
    """Raise if rows lack their empty input cell, so that a count stands as their candidate."""
    table = labels.table
    if (roles["input"], roles["output"]) != (0, 1) or is_number(labels.get_output(0)):
        return
    starts = np.flatnonzero(labels.has_input & ~labels.repeats_input & labels.has_output)
    rows = labels.find_outputs(starts, _LEADING_DIGIT)
    rows = [
        row
        for row in rows
        if is_number(labels.get_output(row)) and labels.get_row_number(row) not in keep_rows
    ]
    if not rows:
        return
    last_column = max(index for index, name in enumerate(table.column_names) if name)
    last_cells = table.select_rows(np.array(rows)).get_texts(last_column)
    if any(last_cells):
        return
    location = labels.format_location(rows[0])
    raise InputError(
        f"{location}: the candidate {labels.get_output(rows[0])!r} is a number and the last cell "
        f"is absent, in {labels.format_row_numbers(rows)}. Start each continuation row with an "
        "empty cell for the input or, if these are candidates, name the rows in --keep-rows "
        "(keep_rows= in Python).",
        parameter="keep_rows",
        location=location,
    )


def find_summary_rows(
    labels: RowLabels, counts: FloatArray, violations: FloatArray, keep_rows: frozenset[int]
) -> list[int]:
    """Return the rows of totals, and raise for a row that can be a total or a candidate."""
    ids = labels.tableau_ids
    ends = np.flatnonzero(np.diff(ids, append=0))
    rows = labels.find_outputs(ends, SUMMARY_LABEL)
    is_unnamed = ~labels.has_output[ends] & (counts[ends] > 0)
    if labels.parses is not None:
        is_unnamed &= ~find_filled_cells(labels.parses)[ends]
    rows += ends[is_unnamed].tolist()
    # "Total" as an input, with any text as its candidate, is a tableau of one row.
    is_single = np.diff(ends, prepend=-1) == 1
    rows += [row for row in ends[is_single].tolist() if _has_summary_input(labels, row)]
    rows = [row for row in sorted(set(rows)) if counts[row] or violations[row].any()]
    if not rows:
        return []
    is_body = np.ones(len(ids), bool)
    is_body[rows] = False
    body_sums = np.append(counts[is_body].sum(), violations.sum(0, float, where=is_body[:, None]))
    summary_rows, candidate_rows = [], []
    for row in rows:
        is_faithful = labels.get_output(row) == labels.get_input(row)
        if is_faithful or labels.get_row_number(row) in keep_rows:
            continue
        values = np.append(counts[row], violations[row])
        start = ends[ends.searchsorted(row) - 1] + 1 if row > ends[0] else 0
        tableau_sums = np.append(counts[start:row].sum(), violations[start:row].sum(0, float))
        # A summary may leave cells empty, but a word in lower case with violations is more likely
        # a candidate, so its zeros must match too.
        is_word = labels.get_output(row).islower() and bool(violations[row].any())
        mask = (values != 0) | is_word
        is_aggregate = _is_aggregate(values[mask], body_sums[mask], int(is_body.sum()))
        is_aggregate |= _is_aggregate(values[mask], tableau_sums[mask], row - start)
        is_labelled_total = _has_summary_input(labels, row) and not labels.has_output[row]
        if is_aggregate and is_labelled_total:
            summary_rows.append(row)
        elif is_aggregate or is_labelled_total:
            raise labels.create_ambiguity_error(row, "a summary of the other rows")
        elif labels.has_output[row]:
            candidate_rows.append(row)
    if candidate_rows:
        emit_note(
            f"{labels.table.name} has a label such as 'Total' in "
            f"{labels.format_row_numbers(candidate_rows)}, which was read as a candidate."
        )
    if summary_rows:
        emit_note(
            f"Skipped {format_count(len(summary_rows), 'summary row')} of {labels.table.name}: "
            f"{labels.format_row_numbers(summary_rows)}."
        )
    return summary_rows


def _has_summary_input(labels: RowLabels, row: int) -> bool:
    return bool(labels.has_input[row] and SUMMARY_LABEL.fullmatch(labels.get_input(row)))


def _is_aggregate(values: FloatArray, sums: FloatArray, row_count: int) -> bool:
    """Return whether `values` are the sums, or the means, of several rows."""
    return row_count > 1 and any(
        np.allclose(values, expected, rtol=SUM_TOLERANCE, atol=0)
        for expected in (sums, sums / row_count)
    )


def check_single_rows(labels: RowLabels) -> None:
    """Report a candidate that a misspelt input, or the order of rows, cut off from its tableau."""
    if labels.trials is not None:
        return
    if not labels.has_input.all():
        is_repeat = labels.has_input & (np.diff(labels.inputs.codes, prepend=-1) == 0)
        if is_repeat.any():
            reading = "part of the same" if labels.repeats_input.any() else "the start of another"
            emit_note(
                f"{labels.format_location(int(is_repeat.argmax()))}: a row that repeats the input "
                f"of the row above was read as {reading} tableau."
            )
        return
    starts = np.flatnonzero(~labels.repeats_input)
    single_indices = np.flatnonzero(np.diff(starts, append=len(labels.indices)) == 1).tolist()
    if not single_indices:
        return
    inputs = np.asarray(labels.inputs[starts]).tolist()
    input_counts = Counter(inputs)
    if detached := [index for index in single_indices if input_counts[inputs[index]] > 1]:
        location = labels.format_location(starts[detached[0]])
        message = (
            f"{location}: the input {inputs[detached[0]]!r} has one candidate here, and more "
            "elsewhere. Only adjacent rows form a tableau, so sort the rows by input."
        )
        if 2 * len(detached) > len(inputs):
            raise InputError(message, location=location)
        emit_note(message)
    if len(single_indices) == len(inputs):
        return
    # Letter case is distinctive in transcriptions, so similar inputs cannot simply be merged.
    for index in single_indices:
        for neighbour in inputs[max(index - 1, 0) : index] + inputs[index + 1 : index + 2]:
            if _normalize_input(neighbour) == _normalize_input(inputs[index]):
                location = labels.format_location(starts[index])
                raise InputError(
                    f"{location}: the input {inputs[index]!r} has one candidate, and is nearly the "
                    f"same as its neighbour {neighbour!r}. Spell them alike or, if they differ, "
                    "write each input only on the first row of its tableau.",
                    location=location,
                )


def _normalize_input(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def report_repeated_candidates(labels: RowLabels, rows: IndexArray) -> None:
    ids = labels.tableau_ids[rows]
    keys = ids * len(labels.outputs.levels) + labels.outputs.codes[rows]
    order = np.argsort(keys, kind="stable")
    repeats = order[1:][np.diff(keys[order]) == 0]
    if not len(repeats):
        return
    row = int(rows[repeats].min())
    emit_note(
        f"{labels.format_location(row)}: {labels.get_output(row)!r} is listed twice in one "
        f"tableau (tableaux with repeats: {len(np.unique(ids[repeats])):,}). Each row counts as a "
        "candidate. To separate trials, write the input only on the first row of each."
    )
