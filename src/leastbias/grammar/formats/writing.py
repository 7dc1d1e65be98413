"""Writing tableaux in the formats that other programs read."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.data import TableauData, iter_formatted_rows
from leastbias.grammar.formats.praat import format_praat_files
from leastbias.io.files import atomic_write, validate_output_path
from leastbias.io.tables.writers import format_delimited
from leastbias.io.tables.xlsx_writer import MAX_CELL_LENGTH, MAX_SHEET_ROWS, open_workbook
from leastbias.types import FloatArray, PathLike

Cell = str | float
_DELIMITERS = {".txt": "\t", ".tsv": "\t", ".csv": ","}
TABLE_SUFFIXES = (*_DELIMITERS, ".xlsx")
_PRAAT_SUFFIXES = (".OTGrammar", ".PairDistribution")
HEADER_ROW_COUNT = 2
_LABEL_COLUMN_WIDTH = 16


def list_output_paths(path: PathLike) -> list[Path]:
    """Return the file that `write_tableaux` creates for `path`, or Praat's two files."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return [path]
    if suffix not in map(str.lower, _PRAAT_SUFFIXES):
        message = f"Cannot write tableaux to {path}: use .txt (OTSoft), .csv, .xlsx or .OTGrammar."
        raise InputError(message, location=str(path))
    return [
        path if other.lower() == suffix else path.with_suffix(other) for other in _PRAAT_SUFFIXES
    ]


def write_tableaux(
    data: TableauData,
    path: PathLike,
    sources: Sequence[PathLike],
    *,
    weights: Sequence[float] | None = None,
    computed_columns: Mapping[str, FloatArray] | None = None,
) -> None:
    """Write the format that the suffix names, without replacing any of the `sources`.

    An OTGrammar takes the `weights`, and a table takes the `computed_columns`.
    """
    paths, suffix = list_output_paths(path), Path(path).suffix.lower()
    for output_path in paths:
        validate_output_path(output_path, sources)
    if suffix not in TABLE_SUFFIXES:
        texts = format_praat_files(data, weights)
        with atomic_write(paths[0]) as grammar_path, atomic_write(paths[1]) as pairs_path:
            for temporary_path, text in zip((grammar_path, pairs_path), texts, strict=True):
                # Praat recognises UTF-16 by its byte-order mark, whatever its preferences are.
                temporary_path.write_text(text, "ascii" if text.isascii() else "utf-16")
        return
    if data.violations.max(initial=0) <= 0 and data.violations.any():
        raise InputError(
            "No violation is positive, so the file would be read with the opposite sign. Negate "
            "the violations, and fit with negative weights allowed."
        )
    rows = iter_table_rows(
        data,
        float if suffix == ".xlsx" else _format_number,
        is_otsoft=suffix != ".csv",
        computed_columns=computed_columns or {},
    )
    if suffix == ".xlsx":
        with open_tableau_sheet(data, path) as (_, sheet):
            for row_index, cells in enumerate(rows):
                write_sheet_row(sheet, row_index, cells)
        return
    text = format_delimited(rows, _DELIMITERS[suffix])
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(text.encode("utf-8-sig" if data.has_bom else "utf-8"))


def iter_table_rows(
    data: TableauData,
    format_number: Callable[[float], Cell],
    *,
    is_otsoft: bool,
    computed_columns: Mapping[str, FloatArray],
) -> Iterator[list[Cell]]:
    """Yield the header and the candidates as OTSoft or maxent.ot has them, or with parses, HGR."""
    names: list[Cell] = [*data.constraints, *computed_columns]
    label_columns = [_create_input_column(data), data.candidates]
    if data.parses is not None:
        label_columns.append(data.parses)
        yield ["input", "output", "hidden", "probability", *names]
    elif is_otsoft:
        yield ["", "", "", *names]
        yield ["", "", "", *(data.short_names or data.constraints), *computed_columns]
    else:
        yield ["Input", "Output", "Frequency", *names]
    computed_values = np.reshape(
        list(computed_columns.values()), (len(computed_columns), len(data.counts))
    )
    for labels, count, violations, values in zip(
        zip(*label_columns, strict=True),
        iter_formatted_rows(data.sum_by_form(data.counts)[:, None], format_number),
        iter_formatted_rows(data.violations, format_number),
        computed_values.T.tolist(),
        strict=True,
    ):
        computed_cells = ["" if math.isnan(value) else format_number(value) for value in values]
        yield [*labels, *count, *violations, *computed_cells]


def _create_input_column(data: TableauData) -> list[str]:
    """Write an input on its tableau's first row. HGR needs it on every row."""
    is_repeated = [first == second for first, second in pairwise(data.inputs)]
    is_single = data.sizes == 1
    names = data.parses or data.candidates
    for index in np.flatnonzero(
        np.array(is_repeated, bool) & is_single[:-1] & is_single[1:]
    ).tolist():
        row = data.spans[index].start
        if names[row] != names[row + 1] or is_single.all():
            raise InputError(
                f"The input {data.inputs[index]!r} has adjacent tableaux of one candidate, which "
                "would be read back as one tableau. Remove them: they do not affect the weights."
            )
    if data.parses is not None and not any(is_repeated):
        return np.array(data.inputs, object).repeat(data.sizes).tolist()
    cells = np.full(len(data.counts), "", object)
    cells[data.sizes.cumsum() - data.sizes] = list(data.inputs)
    return cells.tolist()


def _format_number(number: float) -> str:
    return repr(number).removesuffix(".0")


@contextmanager
def open_tableau_sheet(data: TableauData, path: PathLike) -> Iterator[tuple[Any, Any]]:
    """Yield an XlsxWriter workbook and its sheet, which are saved atomically at `path`."""
    labels = (*data.inputs, *data.candidates, *data.constraints, *(data.parses or ()))
    max_row_count = MAX_SHEET_ROWS - HEADER_ROW_COUNT
    if len(data.counts) > max_row_count or max(map(len, labels)) > MAX_CELL_LENGTH:
        raise InputError(
            f"Cannot write {path}: a workbook holds at most {max_row_count:,} candidates, and "
            f"{MAX_CELL_LENGTH:,} characters in a cell. Write text instead.",
            location=str(path),
        )
    with atomic_write(path) as temporary_path, open_workbook(temporary_path) as workbook:
        sheet = workbook.add_worksheet("Tableaux")
        sheet.set_column(0, 1, _LABEL_COLUMN_WIDTH)
        sheet.freeze_panes(HEADER_ROW_COUNT, 2)
        yield workbook, sheet


def write_sheet_row(sheet: Any, row_index: int, cells: Iterable[Cell], style: Any = None) -> None:
    """Write text as text, even if it starts like a formula."""
    for column_index, cell in enumerate(cells):
        if not isinstance(cell, str):
            sheet.write_number(row_index, column_index, cell, style)
        elif cell:
            sheet.write_string(row_index, column_index, cell, style)
