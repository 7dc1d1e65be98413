"""Reading a table from a file, whose format is detected from its content."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastbias.errors import InputError
from leastbias.io.files import InputFile, read_bytes
from leastbias.io.tables.delimited import COMMENT_PATTERN, MIN_POLARS_BYTES, parse_delimited
from leastbias.io.tables.grid import Grid, Row, RowKind, TableLayout
from leastbias.io.tables.header import Header, infer_numeric_header
from leastbias.io.tables.layout import infer_layout
from leastbias.io.tables.parquet import PARQUET_SIGNATURE, parse_parquet
from leastbias.io.tables.statistical import detect_statistical_format, parse_statistical
from leastbias.io.tables.table import Table
from leastbias.io.tables.workbooks import is_workbook, iter_sheets
from leastbias.notes import emit_note
from leastbias.report import format_count, format_list
from leastbias.types import PathLike

_MAX_LISTED_ROWS = 5
_MAX_QUOTED_LENGTH = 40


def read_table(
    path: PathLike,
    *,
    rows_need_number: bool = False,
    has_summary_rows: bool = True,
    min_polars_bytes: int = MIN_POLARS_BYTES,
) -> Table:
    """Read delimited text, a workbook, Parquet, or an SPSS, Stata or SAS file.

    Skipped rows and a detected encoding are reported as notes.

    Parameters
    ----------
    path : path or InputFile
        An `InputFile` carries the encoding, the sheet and the rows to skip or keep.
    rows_need_number, has_summary_rows : bool
        See `infer_layout`.
    min_polars_bytes : int
        The size from which text is split by Polars. The result does not depend on it.
    """
    return parse_table_bytes(
        read_bytes(path),
        InputFile(path),
        rows_need_number=rows_need_number,
        has_summary_rows=has_summary_rows,
        min_polars_bytes=min_polars_bytes,
    )


def parse_table_bytes(
    data: bytes,
    file: InputFile,
    *,
    rows_need_number: bool = False,
    has_summary_rows: bool = True,
    min_polars_bytes: int = MIN_POLARS_BYTES,
) -> Table:
    """Like `read_table`, for content that has been read. A pipe cannot be read twice."""
    if (table := parse_typed_table(data, file)) is not None:
        return table
    grid = _select_grid(iter_grids(data, file, min_polars_bytes=min_polars_bytes))
    return read_grid_table(
        grid, rows_need_number=rows_need_number, has_summary_rows=has_summary_rows
    )


def read_numeric_table(path: PathLike, *, min_polars_bytes: int = MIN_POLARS_BYTES) -> Table:
    """Read columns that are mostly numbers, delimited by anything, blanks included.

    # starts a comment. The last line above the numbers names the columns if it has one name for
    each; otherwise every name is "".
    """
    return parse_numeric_table_bytes(read_bytes(path), InputFile(path), min_polars_bytes)


def parse_numeric_table_bytes(
    data: bytes, file: InputFile, min_polars_bytes: int = MIN_POLARS_BYTES
) -> Table:
    """Like `read_numeric_table`, for content that has been read."""
    if (table := parse_typed_table(data, file)) is not None:
        return table
    grid = _select_grid(iter_grids(data, file, is_numeric=True, min_polars_bytes=min_polars_bytes))
    return read_grid_table(grid, infer_numeric_header(grid), rows_need_number=True)


def parse_typed_table(data: bytes, file: InputFile) -> Table | None:
    """Parse a format that declares its columns, or return None for text and workbooks."""
    if data.startswith(PARQUET_SIGNATURE) and data.endswith(PARQUET_SIGNATURE):
        table = parse_parquet(data, file.path)
    elif file_format := detect_statistical_format(data):
        table = parse_statistical(data, file, file_format)
    else:
        return None
    _check_options(file, len(table))
    if not file.skip_rows:
        return table
    return table.select_rows(np.flatnonzero(~np.isin(table.row_numbers, list(file.skip_rows))))


def iter_grids(
    data: bytes,
    path: PathLike,
    *,
    is_numeric: bool = False,
    min_polars_bytes: int = MIN_POLARS_BYTES,
) -> Iterator[Grid]:
    """Yield the grid of a text file, or of each visible sheet of a workbook that is not empty."""
    file = InputFile(path)
    grids: Iterator[Grid]
    if is_workbook(data):
        grids = (
            Grid(name, records, skip_rows=file.skip_rows, keep_rows=file.keep_rows)
            for name, records in iter_sheets(data, file)
        )
        grids = map(_remove_comment_rows, grids) if is_numeric else grids
    else:
        grid = parse_delimited(data, file, is_numeric=is_numeric, min_polars_bytes=min_polars_bytes)
        _check_options(file, len(grid.records))
        grids = iter([grid])
    grids = (grid for grid in grids if grid.head)
    if (first := next(grids, None)) is None:
        raise InputError(f"{file} is empty.", location=file.path)
    yield first
    yield from grids


def read_grid_table(
    grid: Grid,
    header: Header | None = None,
    *,
    rows_need_number: bool = False,
    has_summary_rows: bool = True,
) -> Table:
    """Infer the layout of a grid, extract its table, and report every skipped row as a note."""
    layout = infer_layout(
        grid, header, rows_need_number=rows_need_number, has_summary_rows=has_summary_rows
    )
    table = grid.extract_table(layout)
    for kind in RowKind:
        if numbers := sorted(n for n, other in layout.skipped_rows.items() if other is kind):
            text = next(filter(None, Row(numbers[0], grid.records[numbers[0] - 1]).texts))
            example = f", starting with {text[:_MAX_QUOTED_LENGTH]!r}"
            emit_note(_describe_skipped_rows(grid.name, kind.value, numbers, example))
    if not rows_need_number and (numbers := _find_empty_rows(grid, layout, table)):
        emit_note(_describe_skipped_rows(grid.name, "empty row", numbers, ""))
    return table


def _find_empty_rows(grid: Grid, layout: TableLayout, table: Table) -> list[int]:
    if len(table) == layout.last_row - layout.first_row + 1:
        return []
    accounted_for = np.append(table.row_numbers, [0, *layout.skipped_rows, *grid.skip_rows])
    numbers = np.arange(layout.first_row, layout.last_row + 1)
    return numbers[~np.isin(numbers, accounted_for)].tolist()


def _describe_skipped_rows(name: str, noun: str, numbers: list[int], example: str) -> str:
    rows = f"{'row' if len(numbers) == 1 else 'rows'} {format_list(numbers, _MAX_LISTED_ROWS)}"
    return f"Skipped {format_count(len(numbers), noun)} of {name}: {rows}{example}."


def _check_options(file: InputFile, row_count: int) -> None:
    if file.sheet is not None:
        raise InputError(f"{file} is not a workbook, so it has no `sheet`.", parameter="sheet")
    for parameter in ("skip_rows", "keep_rows"):
        if (first := min(getattr(file, parameter), default=0)) > row_count:
            message = f"`{parameter}` names row {first}, but {file} has {row_count:,} rows."
            raise InputError(message, parameter=parameter, location=file.path)


def _remove_comment_rows(grid: Grid) -> Grid:
    comments = [row for row in grid.get_rows() if re.match(COMMENT_PATTERN, row.cells[0])]
    skip_rows = grid.skip_rows.union(row.number for row in comments)
    return replace(grid, skip_rows=skip_rows, comments=comments)


def _select_grid(grids: Iterator[Grid]) -> Grid:
    """Pass over a workbook's sheets of notes, which have one column or one row."""

    def has_table(grid: Grid) -> bool:
        return sum(sum(map(bool, row.texts)) > 1 for row in grid.head[:50]) > 1

    first = next(grids)
    return first if has_table(first) else next(filter(has_table, grids), first)
