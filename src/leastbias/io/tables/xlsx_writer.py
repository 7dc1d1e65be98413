"""Writing XLSX workbooks in which every value keeps its meaning."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from leastbias.io.tables.table import Table

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS, MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767
_MAX_EXACT_INTEGER = 10**15  # a spreadsheet keeps 15 digits
_FIRST_EXACT_DATE = (1900, 3, 1)  # earlier serial numbers assume a 29 February 1900
_NUMBER_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


@contextmanager
def open_workbook(path: Path) -> Iterator[Any]:
    """Yield an XlsxWriter workbook, whose temporary files are removed however the block exits.

    A failure to write is raised as `OSError`.
    """
    from tempfile import TemporaryDirectory

    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import XlsxFileError

    # XlsxWriter leaves its archive open after a failed write, so the archive is built in memory.
    buffer = io.BytesIO()
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        options = {"constant_memory": True, "tmpdir": directory, "remove_timezone": True}
        workbook = Workbook(buffer, options | {"nan_inf_to_errors": True})
        yield workbook
        try:
            workbook.close()
        except XlsxFileError as error:
            raise OSError(str(error)) from None
    path.write_bytes(buffer.getbuffer())


def write_xlsx(tables: Iterator[Table], path: Path) -> None:
    partitions, row_count = [], 1
    for table in tables:
        row_count += len(table)
        if row_count > MAX_SHEET_ROWS or len(table.columns) > MAX_SHEET_COLUMNS:
            raise OSError(
                f"a sheet holds {MAX_SHEET_ROWS - 1:,} rows and {MAX_SHEET_COLUMNS:,} columns. "
                "Write CSV or Parquet"
            )
        partitions.append(table)
    with open_workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        formats = {
            kind: workbook.add_format({"num_format": code})
            for kind, code in _NUMBER_FORMATS.items()
        }
        bold = workbook.add_format({"bold": True})
        for column_index, name in enumerate(partitions[0].column_names):
            sheet.write_string(0, column_index, name, bold)
        sheet.freeze_panes(1, 0)
        rows = (row for t in partitions for row in t.to_polars(convert_text=True).iter_rows())
        for row_index, row in enumerate(rows, 1):
            for column_index, value in enumerate(row):
                if value is not None:
                    _write_cell(sheet, row_index, column_index, value, formats)


def _write_cell(sheet: Any, row: int, column: int, value: Any, formats: dict[type, Any]) -> None:
    """Write `value` in its own type if a spreadsheet holds it exactly, and otherwise as text."""
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, float) and not math.isinf(value):
        if not math.isnan(value):
            sheet.write_number(row, column, value)
    elif isinstance(value, int | Decimal) and abs(int(value)) < _MAX_EXACT_INTEGER:
        sheet.write_number(row, column, value)
    elif isinstance(value, timedelta) and value >= timedelta(0):
        sheet.write_number(row, column, value / timedelta(days=1), formats[timedelta])
    elif isinstance(value, time) or (
        isinstance(value, date)
        and (value.year, value.month, value.day) >= _FIRST_EXACT_DATE
        and getattr(value, "tzinfo", None) is None
    ):
        sheet.write_datetime(row, column, value, formats[type(value)])
    elif len(text := str(value)) > MAX_CELL_LENGTH:
        raise OSError(
            f"row {row + 1}, column {column + 1} has {len(text):,} characters, and a cell holds "
            f"{MAX_CELL_LENGTH:,}. Write CSV or Parquet"
        )
    else:
        sheet.write_string(row, column, text)
