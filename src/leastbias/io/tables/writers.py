"""Writing a table, one partition at a time, in the format that the file's suffix names."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from leastbias.errors import InputError
from leastbias.fork import can_use_polars
from leastbias.io.files import atomic_write
from leastbias.io.tables.dataframes import create_table
from leastbias.io.tables.statistical import report_lost_missing_codes, write_statistical
from leastbias.io.tables.table import Table
from leastbias.io.tables.text import FORMULA_CHARACTERS, FORMULA_PATTERN, escape_formula
from leastbias.report import format_list
from leastbias.types import PathLike

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".sav", ".dta")
# Below this many cells, importing Polars takes longer than `csv` takes to write them.
_MIN_POLARS_CELLS = 150_000
# Text is formatted in slices of about 10 MB, which bounds the memory and occupies every thread.
_CSV_SLICE_CELLS = 1 << 20


def check_table_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in TABLE_SUFFIXES:
        message = f"Cannot write {path}: tables end in one of {format_list(TABLE_SUFFIXES)}."
        raise InputError(message, location=str(path))


def write_table(
    partitions: Table | Iterable[Table], path: PathLike, inputs: Iterable[PathLike | None] = ()
) -> None:
    """Write a table atomically. `inputs` are the files that `path` must not replace."""
    check_table_suffix(path)
    suffix = Path(path).suffix.lower()
    tables = iter([partitions] if isinstance(partitions, Table) else partitions)
    with atomic_write(path, inputs) as temporary_path:
        first = next(tables)
        report_lost_missing_codes(first, suffix[1:])
        tables = chain([first], tables)
        del first  # so that a streamed partition is freed once it is written
        if suffix == ".parquet":
            _write_parquet(tables, temporary_path)
        elif suffix == ".xlsx":
            from leastbias.io.tables.xlsx_writer import write_xlsx  # slow to import

            write_xlsx(tables, temporary_path)
        elif suffix in (".sav", ".dta"):
            write_statistical(_concatenate(list(tables)), temporary_path, suffix[1:])
        else:
            _write_delimited(tables, temporary_path)


def format_delimited(rows: Iterable[Sequence[object]], delimiter: str) -> str:
    """Return rows as delimited text, in which no cell is a formula to a spreadsheet."""

    class LineBuffer(list[str]):
        write = list.append

    lines = LineBuffer()
    # With this terminator, `csv` quotes a cell that holds either of its characters.
    csv.writer(lines, delimiter=delimiter, lineterminator="\r\n").writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return "".join([line[:-2] + "\n" for line in lines])


def _write_delimited(tables: Iterator[Table], path: Path) -> None:
    first = next(tables)
    delimiter, has_bom = first.dialect
    decimal_separator = first.output_decimal_separator if delimiter else "."
    if path.suffix.lower() == ".tsv":
        delimiter = "\t"
    elif not delimiter or (path.suffix.lower() == ".csv" and delimiter.isspace()):
        delimiter = "," if decimal_separator == "." else ";"
    with path.open("wb") as file:
        if has_bom:
            file.write(codecs.BOM_UTF8)
        file.write(format_delimited([first.column_names], delimiter).encode())
        tables = chain([first], tables)
        del first
        for table in tables:
            is_small = len(table) * len(table.columns) < _MIN_POLARS_CELLS
            if not can_use_polars() or (is_small and table.columns[0].is_untyped):
                file.write(
                    format_delimited(_iter_rows(table, decimal_separator), delimiter).encode()
                )
            else:
                _write_csv_with_polars(table, file, delimiter, decimal_separator)


def _iter_rows(table: Table, decimal_separator: str) -> Iterator[Sequence[object]]:
    columns = [column.to_list() for column in table.columns]
    if decimal_separator != ".":
        columns = [
            [repr(v).replace(".", decimal_separator) if isinstance(v, float) else v for v in values]
            for values in columns
        ]
    return zip(*columns, strict=True)


def _write_csv_with_polars(
    table: Table, file: io.BufferedWriter, delimiter: str, decimal_separator: str
) -> None:
    import polars as pl

    frame = table.to_polars().with_columns(
        pl.col(pl.Duration).dt.to_string(), pl.col(pl.Categorical, pl.Enum).cast(pl.String)
    )

    def format_rows(rows: pl.DataFrame) -> bytes:
        buffer, has_comma = io.BytesIO(), decimal_separator == ","
        try:
            rows.write_csv(
                buffer, include_header=False, separator=delimiter, decimal_comma=has_comma
            )
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).splitlines()[0]) from None
        return buffer.getvalue()

    for rows in frame.iter_slices(_CSV_SLICE_CELLS // frame.width + 1):
        text = format_rows(rows)
        # Searching the bytes is 20 times as fast as matching each cell.
        if any(character in text for character in FORMULA_CHARACTERS):
            escaped = pl.col(pl.String).str.replace(FORMULA_PATTERN, "'${1}")
            text = format_rows(rows.with_columns(escaped))
        file.write(text)


def _write_parquet(tables: Iterator[Table], path: Path) -> None:
    """Polars cannot append, so several partitions are stored apart and joined as a stream."""
    from tempfile import TemporaryDirectory

    import polars as pl

    frames = (table.to_polars(convert_text=True) for table in tables)
    try:
        first = next(frames)
        if (second := next(frames, None)) is None:
            first.write_parquet(path)
            return
        all_frames = chain([first, second], frames)
        del first, second
        with TemporaryDirectory(prefix=".", dir=path.parent) as directory:
            scans = []
            for index, frame in enumerate(all_frames):
                frame.write_ipc(part_path := Path(directory) / f"{index}.arrow")
                scans.append(pl.scan_ipc(part_path, glob=False))
            pl.concat(scans, how="diagonal_relaxed").sink_parquet(path)
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error).splitlines()[0]) from None


def _concatenate(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    import polars as pl

    return create_table(pl.concat([t.to_polars() for t in tables], how="diagonal_relaxed"))
