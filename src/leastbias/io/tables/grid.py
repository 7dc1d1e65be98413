"""A file as a grid of text cells, before its header or footer is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import compress, islice, zip_longest
from typing import NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.io.tables.columns import Column, TextColumn
from leastbias.io.tables.table import Dialect, Table, check_cell_count
from leastbias.io.tables.text import clean_label
from leastbias.report import format_count
from leastbias.types import IndexArray

# The header lies within this many first non-empty rows, and the footer within as many last ones.
EDGE_ROW_COUNT = 200


class Row(NamedTuple):
    """A record of the file. `number` counts from 1, as a spreadsheet would show it."""

    number: int
    cells: list[str]

    @property
    def texts(self) -> list[str]:
        """The stripped cells, without the empty ones at the end."""
        texts = list(map(str.strip, self.cells))
        while texts and not texts[-1]:
            texts.pop()
        return texts


class RowKind(Enum):
    """The reason for skipping a row. The value is the noun used in notes."""

    TITLE = "title row"
    EXTRA_HEADER = "extra header row"
    FOOTNOTE = "footnote row"
    SUMMARY = "summary row"


class TableLayout(NamedTuple):
    """Where a table lies in a grid: rows `first_row` to `last_row`, less the `skipped_rows`."""

    column_names: Sequence[str]
    first_row: int
    last_row: int
    skipped_rows: Mapping[int, RowKind]
    allows_short_rows: bool = False


@dataclass(frozen=True, eq=False)
class Grid:
    """The records of a text file or of one sheet.

    The rows in `skip_rows` do not exist for any inference. Those in `keep_rows` are not skipped.
    `comments` holds the first comment lines of a numeric file, whose records are left empty.
    """

    name: str
    records: Sequence[list[str]]
    dialect: Dialect = field(default_factory=Dialect)
    skip_rows: frozenset[int] = frozenset()
    keep_rows: frozenset[int] = frozenset()
    comments: Sequence[Row] = ()

    @cached_property
    def head(self) -> list[Row]:
        """The first non-empty rows."""
        return self._take_rows(range(1, len(self.records) + 1), EDGE_ROW_COUNT)

    def get_tail(self, first_row: int) -> list[Row]:
        """Return the last non-empty rows, starting no earlier than `first_row`."""
        return [row for row in self._tail if row.number >= first_row]

    @cached_property
    def _tail(self) -> list[Row]:
        return self._take_rows(range(self._max_filled_row, 0, -1), EDGE_ROW_COUNT)[::-1]

    @property
    def _max_filled_row(self) -> int:
        """A row number below which every row is empty."""
        return len(self.records)

    def get_rows(self) -> list[Row]:
        """Return every non-empty row."""
        return self._take_rows(range(1, len(self.records) + 1), None)

    def is_empty_row(self, number: int) -> bool:
        return number not in self.skip_rows and not "".join(self.records[number - 1]).strip()

    def _take_rows(self, numbers: range, max_count: int | None) -> list[Row]:
        rows: list[Row] = []
        for start in range(0, len(numbers), EDGE_ROW_COUNT):  # a large file splits rows on demand
            batch = numbers[start : start + EDGE_ROW_COUNT]
            records = self.records[min(batch) - 1 : max(batch)][:: batch.step]
            rows += [
                Row(number, cells)
                for number, cells in zip(batch, records, strict=True)
                if number not in self.skip_rows and "".join(cells).strip()
            ]
            if max_count is not None and len(rows) >= max_count:
                break
        return rows[:max_count]

    def extract_table(self, layout: TableLayout) -> Table:
        """Return the non-empty rows of the layout, or raise if one has a wrong number of cells."""
        width = len(layout.column_names)
        check_cell_count(self.name, layout.last_row - layout.first_row + 1, width)
        columns, row_numbers = self._extract_columns(layout)
        if not len(row_numbers):
            raise InputError(f"{self.name} has a header but no rows below it.", location=self.name)
        names = list(map(clean_label, layout.column_names))
        if not self.dialect.delimiter:  # a sheet's table may start to the right of column A
            while len(names) > 1 and not names[0] and not any(columns[0].to_list()):
                del names[0], columns[0]
        return Table(self.name, tuple(names), columns, row_numbers, self.dialect)

    def _extract_columns(self, layout: TableLayout) -> tuple[list[Column], IndexArray]:
        width = len(layout.column_names)
        records = self.records[layout.first_row - 1 : layout.last_row]
        row_numbers = np.arange(layout.first_row, layout.first_row + len(records))
        is_included = ~np.isin(row_numbers, [*self.skip_rows, *layout.skipped_rows])
        # Only a row of another width, or with an empty first cell, can be irregular or empty.
        for index in [i for i, c in enumerate(records) if len(c) != width or not c[0].strip()]:
            number, cells = layout.first_row + index, records[index]
            is_kept = number in self.keep_rows
            if not (is_included[index] and (is_kept or "".join(cells).strip())):
                is_included[index] = False
            elif "".join(cells[width:]).strip() or (
                len(cells) < width and not (layout.allows_short_rows or is_kept)
            ):
                raise self._create_width_error(Row(number, cells), width)
        records = list(compress(records, is_included.tolist()))
        cells_by_column = list(islice(zip_longest(*records, fillvalue=""), width))
        cells_by_column += [("",) * len(records)] * (width - len(cells_by_column))
        return list(map(TextColumn, cells_by_column)), row_numbers[is_included]

    def _create_width_error(self, row: Row, width: int) -> InputError:
        location = f"{self.name}, row {row.number}"
        return InputError(
            f"{location}: {format_count(len(row.cells), 'cell')} in a table of "
            f"{format_count(width, 'column')}. Look for a missing or extra delimiter, or pass "
            f"--skip-rows {row.number} (skip_rows= in Python; FILE:{row.number} for a file other "
            "than the command's main input).",
            parameter="skip_rows",
            location=location,
        )


def create_ambiguous_row_error(name: str, row: Row, alternative: str) -> InputError:
    """Return the error for a row that can be data and can also be `alternative`."""
    location = f"{name}, row {row.number}"
    text = next(filter(None, row.texts))
    return InputError(
        f"{location} ({text[:40]!r}) can be data or {alternative}. Pass --skip-rows {row.number} "
        f"to skip it, or --keep-rows {row.number} to read it as data (skip_rows= and keep_rows= "
        f"in Python; FILE:{row.number} for a file other than the command's main input).",
        parameter="keep_rows",
        location=location,
    )
