"""Large delimited files in standard form, which are split by Polars.

A file that is irregular in any way goes to the `csv` module instead, so both give the same table.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise, zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastbias.io.tables.categorical import CategoricalColumn
from leastbias.io.tables.columns import Column, ColumnType, TextColumn
from leastbias.io.tables.grid import Grid, TableLayout
from leastbias.io.tables.numbers import infer_decimal_separator
from leastbias.io.tables.polars_columns import PolarsColumn, PolarsTextColumn
from leastbias.io.tables.record_index import IndexedRecords
from leastbias.io.tables.text import ESCAPED_FORMULA_PATTERN, MISSING_TEXTS
from leastbias.types import BoolArray, FloatArray, IndexArray

if TYPE_CHECKING:
    import polars as pl

# With fewer numeric columns, it is faster to keep them as text and parse those that are used.
_MIN_PARSED_COLUMNS = 12
_MAX_INT16_DIGITS = 2  # in the first rows; violation counts then take a quarter of the memory


class _Schema(NamedTuple):
    """The types in which Polars is to parse the columns, and each one's text for a null."""

    dtypes: list[Any]
    null_texts: dict[int, str]
    decimal_separator: str = "."


class _ParsedNumberColumn(Column):
    """A text column whose numbers were parsed with the file. Its text is read again on demand."""

    is_untyped = True
    dtype = ColumnType.NUMERIC

    def __init__(
        self,
        numbers: "pl.Series",
        first_cells: list[str],
        null_text: str,
        decimal_separator: str,
        read_text: Callable[[], Column],
    ) -> None:
        self._numbers, self._null_text, self._read_text = numbers, null_text, read_text
        self._decimal_separator = decimal_separator if numbers.dtype.is_float() else None
        self.sample_texts = TextColumn(first_cells).sample_texts

    def __len__(self) -> int:
        return len(self._numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        return PolarsTextColumn, (self.to_polars(),)

    def encode(self) -> CategoricalColumn:
        return self._read_text().encode()

    def select_rows(self, indices: IndexArray) -> Column:
        return self._read_text().select_rows(indices)

    def to_list(self) -> list[Any]:
        return self._read_text().to_list()

    def to_polars(self) -> "pl.Series":
        return self._read_text().to_polars()

    def may_contain(self, character: str) -> bool:
        return character == self._decimal_separator

    def cast_to_int8(self) -> NDArray[np.int8] | None:
        return None if self._null_text else PolarsColumn(self._numbers).cast_to_int8()

    def parse_plain_numbers(
        self, decimal_separator: str, null_texts: frozenset[str]
    ) -> FloatArray | None:
        if self._decimal_separator not in (None, decimal_separator):
            return None
        # Polars also parses the text "NaN", in any letter case, which is not a null here.
        has_nan_text = self._numbers.dtype.is_float() and self._numbers.is_nan().any()
        if has_nan_text or self._null_text not in null_texts:
            return None
        return self._numbers.to_numpy().astype(float, copy=False)


@dataclass(frozen=True, eq=False)
class LargeGrid(Grid):
    records: IndexedRecords

    @cached_property
    def _max_filled_row(self) -> int:
        if not self.is_empty_row(len(self.records)):
            return len(self.records)
        # A spreadsheet may save a million rows of bare delimiters below the table.
        content = self.records.content.rstrip(f"{self.dialect.delimiter} \r\n".encode())
        return int(self.records.find_row_numbers(len(content))[0])

    def is_empty_row(self, number: int) -> bool:
        record = self.records.get_bytes(number - 1, number)
        if not record.strip(f"{self.dialect.delimiter}\r\n".encode()):
            return number not in self.skip_rows
        return super().is_empty_row(number)

    def _extract_columns(self, layout: TableLayout) -> tuple[list[Column], IndexArray]:
        excluded_rows = self.skip_rows.union(layout.skipped_rows)
        first_rows = [
            row.cells
            for row in self.head
            if layout.first_row <= row.number <= layout.last_row and row.number not in excluded_rows
        ]
        width = len(layout.column_names)
        first_columns = list(map(list, zip_longest(*first_rows, fillvalue="")))
        first_columns += [[]] * (width - len(first_columns))
        for schema in self._propose_schemas(first_columns) if first_rows else ():
            frame = self._read_frame(layout, schema)
            if frame is not None:
                break
        else:
            return super()._extract_columns(layout)  # which locates the irregular row
        is_included = self._select_data_rows(frame, layout, excluded_rows)
        if is_included is None:
            return super()._extract_columns(layout)
        frame = _filter_rows(frame, is_included)
        text_frames: list[Any] = []

        def read_text(index: int) -> Column:
            if not text_frames:
                text_frame = self._read_frame(layout, self._propose_schemas(first_columns)[-1])
                text_frames.append(_filter_rows(text_frame, is_included))
            return PolarsTextColumn(text_frames[0].to_series(index))

        columns: list[Column] = []
        for index, series in enumerate(frame.get_columns()[:width]):
            if series.dtype.is_numeric():
                null_text = schema.null_texts.get(index, "")
                options = null_text, schema.decimal_separator, partial(read_text, index)
                columns.append(_ParsedNumberColumn(series, first_columns[index], *options))
            else:
                columns.append(PolarsTextColumn(series))
        return columns, layout.first_row + np.flatnonzero(is_included)

    def _propose_schemas(self, first_columns: list[list[str]]) -> list[_Schema]:
        """Return the narrowest types that the first rows allow, then floats, then text."""
        import polars as pl

        text_schema = _Schema([pl.String] * len(first_columns), {})
        if len(first_columns) < _MIN_PARSED_COLUMNS:
            return [text_schema]
        separator = infer_decimal_separator(chain.from_iterable(first_columns)) or "."
        # With a decimal comma, Polars would read the thousands point in 1.234 as a decimal point.
        if separator == "," and (self.dialect.delimiter == "," or b"." in self.records.content):
            return [text_schema]
        schema = _Schema(text_schema.dtypes.copy(), {}, separator)
        float_pattern = re.compile(rf"-?\d+(\{separator}\d+)?([eE][-+]?\d+)?", re.ASCII)
        for index, cells in enumerate(first_columns):
            values, null_texts = set(cells) - MISSING_TEXTS, set(cells) & MISSING_TEXTS - {""}
            if not values or len(null_texts) > 1 or not all(map(float_pattern.fullmatch, values)):
                continue
            if null_texts:
                (schema.null_texts[index],) = null_texts
            if not all(value.lstrip("-").isdecimal() for value in values):
                schema.dtypes[index] = pl.Float64
            else:
                is_small = max(map(len, values)) <= _MAX_INT16_DIGITS
                schema.dtypes[index] = pl.Int16 if is_small else pl.Int64
        if sum(dtype.is_numeric() for dtype in schema.dtypes) < _MIN_PARSED_COLUMNS:
            return [text_schema]
        float_dtypes = [pl.Float64 if dtype.is_integer() else dtype for dtype in schema.dtypes]
        schemas = [schema, schema._replace(dtypes=float_dtypes), text_schema]
        return [schemas[0], *(new for old, new in pairwise(schemas) if new != old)]

    def _read_frame(self, layout: TableLayout, schema: _Schema) -> Any:
        """Return the body, or None if a cell is not of its type or a row is too wide."""
        import polars as pl

        names = [f"column_{index + 1}" for index in range(len(schema.dtypes))]
        try:
            frame = pl.read_csv(
                self.records.get_bytes(0, layout.last_row),  # not a copy, if there is no footer
                skip_lines=self.records.get_bytes(0, layout.first_row - 1).count(b"\n"),
                has_header=False,
                separator=self.dialect.delimiter,
                quote_char='"' if self.records.has_quotes else None,
                null_values={names[i]: text for i, text in schema.null_texts.items()} or None,
                decimal_comma=schema.decimal_separator == ",",
                schema=dict(zip(names, schema.dtypes, strict=True)),
            )
        except pl.exceptions.PolarsError:
            return None
        if len(frame) != layout.last_row - layout.first_row + 1:
            return None
        if b"'" in self.records.content:
            return frame.with_columns(
                pl.col(pl.String).str.replace(ESCAPED_FORMULA_PATTERN, "${1}")
            )
        return frame

    def _select_data_rows(
        self, frame: Any, layout: TableLayout, excluded_rows: frozenset[int]
    ) -> BoolArray | None:
        """Return the rows that are neither excluded nor empty, or None if one is irregular."""
        import polars as pl

        def create_mask(row_numbers: Iterable[int]) -> BoolArray:
            mask = np.zeros(len(frame), bool)
            indices = [number - layout.first_row for number in row_numbers]
            mask[[index for index in indices if 0 <= index < len(mask)]] = True
            return mask

        def find_null_rows(columns: Any) -> BoolArray:
            is_blank_text = pl.col(pl.String).str.strip_chars().fill_null("") == ""
            is_null = pl.all_horizontal(is_blank_text, pl.exclude(pl.String).is_null())
            return columns.select(is_null).to_series().to_numpy()

        width = len(layout.column_names)
        is_included, is_kept = ~create_mask(excluded_rows), create_mask(self.keep_rows)
        if frame.width > width and not find_null_rows(frame[:, width:])[is_included].all():
            return None
        # A short or empty row ends in a null or a blank, and a blank sorts before "!".
        last_column = frame.to_series(width - 1)
        is_suspect = last_column < "!" if last_column.dtype == pl.String else last_column.is_null()
        suspects = np.flatnonzero(is_suspect.fill_null(True).to_numpy() & ~is_kept)
        if not len(suspects):
            return is_included
        # One column at a time, since in a sparse table most rows end in an empty cell.
        for column_index in range(frame.width):
            if len(suspects):
                suspects = suspects[find_null_rows(frame[:, [column_index]][suspects])]
        for index in suspects.tolist():
            is_included[index] &= not self.is_empty_row(layout.first_row + index)
        # Polars pads a short row silently. Since no row is too wide, the total can rule one out.
        if layout.allows_short_rows:
            return is_included
        delimiter_count = self.records.count_delimiters(layout.first_row - 1, layout.last_row)
        if delimiter_count == len(frame) * (frame.width - 1):
            return is_included
        cell_counts = self.records.count_cells()[layout.first_row - 1 : layout.last_row]
        return None if (cell_counts[is_included & ~is_kept] < width).any() else is_included


def _filter_rows(frame: Any, is_included: BoolArray) -> Any:
    return frame if is_included.all() else frame.filter(is_included)
