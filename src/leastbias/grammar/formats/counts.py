"""Counts that are stored apart from their tableaux, and are joined to them by name."""

import math
from dataclasses import replace

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.data import TableauData
from leastbias.grammar.formats.cells import (
    find_filled_cells,
    find_last_true,
    read_counts,
    read_labels,
)
from leastbias.grammar.formats.praat import Pair
from leastbias.grammar.formats.roles import find_labelled_columns, has_input_and_output
from leastbias.grammar.names import NameLookup
from leastbias.io.tables import Table, fold_name
from leastbias.io.tables.footer import SUM_TOLERANCE, SUMMARY_LABEL
from leastbias.notes import emit_note
from leastbias.report import format_list
from leastbias.types import IndexArray


def parse_count_table(table: Table, language: str | int | None) -> list[Pair]:
    """Read the columns input, output and, optionally, count and language."""
    roles = find_labelled_columns(table.column_names)
    if not has_input_and_output(roles):
        message = f"{table.name} needs the columns input, output and, optionally, count."
        raise InputError(message, parameter="counts", location=table.name)
    inputs = read_labels(table, roles["input"])
    inputs = inputs[find_last_true(find_filled_cells(inputs))]
    if language is not None or "language" in map(fold_name, table.column_names):
        rows = _select_language(table, language)
        table, inputs = table.select_rows(rows), inputs[rows]
    count_index = roles["count"] if "count" in roles else _infer_count_column(table, roles)
    counts = np.ones(len(table)) if count_index is None else read_counts(table, count_index)
    outputs = table.get_texts(roles["output"])
    locations = map(table.format_location, range(len(table)))
    return list(map(Pair, np.asarray(inputs).tolist(), outputs, counts.tolist(), locations))


def _select_language(table: Table, language: str | int | None) -> IndexArray:
    languages, codes = table.get_levels("language")
    if language is None and len(languages) > 1:
        message = f"{table.name} holds {len(languages)} languages. Select one with `language`."
        raise InputError(message, parameter="language", location=table.name)
    if language is None:
        return np.arange(len(table))
    code = NameLookup("language", languages).get_index(str(language), parameter="language")
    return np.flatnonzero(codes == code)


def _infer_count_column(table: Table, roles: dict[str, int]) -> int | None:
    """Return the only other named column of numbers. With none, each row is one observation."""
    indices = [
        index
        for index, name in enumerate(table.column_names)
        if index not in roles.values() and fold_name(name) not in ("", "language")
        if table.is_numeric(index)
    ]
    if not indices:
        return None
    names = [repr(table.column_names[index]) for index in indices]
    if len(indices) > 1 or indices[0] < roles["output"]:
        raise InputError(
            f"{table.name} has no column named count, and the counts could be in "
            f"{format_list(names)}. Rename the column of counts or, if each row is one "
            "observation, delete the columns of numbers.",
            parameter="counts",
            location=table.name,
        )
    emit_note(f"{table.name}: column {names[0]} was read as the counts.")
    return indices[0]


def join_counts(data: TableauData, pairs: list[Pair]) -> TableauData:
    """Replace the counts by those of `pairs`. Repeated pairs add up."""
    rows_by_pair: dict[tuple[str, str], list[int]] = {}
    forms = data.forms.tolist()
    for input_name, span in zip(data.inputs, data.spans, strict=True):
        for row in span:
            if forms[row] == row:
                rows_by_pair.setdefault((input_name, data.candidates[row]), []).append(row)
    counts = np.zeros(len(data.counts))
    total = sum(pair.frequency for pair in pairs)
    for pair in pairs:
        rows = rows_by_pair.get((pair.input, pair.output), [])
        if len(rows) == 1:
            counts[rows[0]] += pair.frequency
        elif not rows and _is_total(pair, total - pair.frequency):
            emit_note(f"Skipped the summary in {pair.location}.")
        elif pair.frequency:
            raise InputError(
                f"{pair.location}: the tableaux have {'more than one' if rows else 'no'} candidate "
                f"{pair.output!r} for the input {pair.input!r}.",
                parameter="counts",
                location=pair.location,
            )
    return replace(data, counts=counts)


def _is_total(pair: Pair, other_total: float) -> bool:
    is_labelled = any(map(SUMMARY_LABEL.fullmatch, (pair.input, pair.output)))
    return is_labelled and math.isclose(pair.frequency, other_total, rel_tol=SUM_TOLERANCE)
