"""The table type: named columns, read as labels or as numbers, with the location of every error."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.io.tables.categorical import CategoricalColumn
from leastbias.io.tables.columns import BOOLEAN_VALUES, Column, ColumnType
from leastbias.io.tables.numbers import infer_decimal_separator, is_number, parse_number
from leastbias.io.tables.text import MISSING_TEXTS, clean_label, fold_name, is_missing_number
from leastbias.types import FloatArray, IndexArray
from leastbias.validation import suggest_name

if TYPE_CHECKING:
    import polars as pl

ColumnKey = int | str  # an index from 0, or a name

MAX_CELL_COUNT = 300 * 10**6
MAX_QUOTED_LENGTH = 60  # of a cell in a message


class Dialect(NamedTuple):
    """How a text file was written. `delimiter` is empty for any other source."""

    delimiter: str = ""
    has_bom: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length, from a file or a data frame.

    Attributes
    ----------
    name : str
        How messages refer to the table.
    row_numbers : sequence of int
        The number of each row in its source, as a spreadsheet would show it.
    native_frame : object or None
        A snapshot of the user's data frame, if the table wraps one.
    column_labels : dict
        The variable labels of an SPSS, Stata or SAS file, by column name.
    """

    name: str
    column_names: tuple[str, ...]
    columns: Sequence[Column]
    row_numbers: Sequence[int] | IndexArray
    dialect: Dialect = field(default_factory=Dialect)
    native_frame: Any = None
    column_labels: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def get_column_index(self, key: ColumnKey) -> int:
        """Find a column by its exact name or, failing that, in any letter case."""
        if not isinstance(key, str):
            return key
        if self.column_names.count(key) == 1:
            return self.column_names.index(key)
        for normalize in (clean_label, fold_name):
            names = list(map(normalize, self.column_names))
            if names.count(normalize(key)) > 1:
                message = f"{self.name} has two columns named {key!r}. Rename one."
                raise InputError(message, location=self.name)
            if normalize(key) in names:
                return names.index(normalize(key))
        message = f"{self.name} has no column {key!r}. {suggest_name(key, self.column_names)}"
        raise InputError(message, location=self.name)

    def get_column(self, key: ColumnKey) -> Column:
        return self.columns[self.get_column_index(key)]

    def get_dtype(self, key: ColumnKey) -> ColumnType:
        return self.get_column(key).dtype

    def is_numeric(self, key: ColumnKey) -> bool:
        """Return whether a column holds numbers, and not only missing values."""
        column = self.get_column(key)
        if column.dtype is not ColumnType.NUMERIC:
            return False
        return not column.is_untyped or bool(column.sample_texts)

    def format_location(self, row_index: int, key: ColumnKey | None = None) -> str:
        """Return "FILE, row N, column C" for the row at `row_index`."""
        location = f"{self.name}, row {self.row_numbers[row_index]}"
        if key is None:
            return location
        index = self.get_column_index(key)
        name = self.column_names[index]
        return f"{location}, column {repr(name) if name else index + 1}"

    def create_error(self, row_index: int, key: ColumnKey | None, reason: str) -> InputError:
        location = self.format_location(row_index, key)
        return InputError(f"{location}: {reason}", location=location)

    def select_rows(self, indices: IndexArray) -> "Table":
        columns = [column.select_rows(indices) for column in self.columns]
        row_numbers = np.asarray(self.row_numbers)[indices]
        return replace(self, columns=columns, row_numbers=row_numbers, native_frame=None)

    def append_columns(self, names: Iterable[str], columns: Iterable[Column]) -> "Table":
        return replace(
            self,
            column_names=(*self.column_names, *names),
            columns=[*self.columns, *columns],
            native_frame=None,
        )

    def get_categorical(self, key: ColumnKey) -> CategoricalColumn:
        """Return cleaned labels. NA and the like remain until `mask_missing` is called."""
        return self.get_column(key).encode()

    def get_levels(self, key: ColumnKey) -> tuple[list[str], IndexArray]:
        """Return the distinct labels in order of first appearance, and each row's index in them."""
        column = self.get_categorical(key).to_compact()
        return list(column.levels), column.codes.astype(np.intp, copy=False)

    def get_texts(self, key: ColumnKey) -> list[str]:
        """Return the cleaned text of every cell, with "" for an empty one."""
        return np.asarray(self.get_categorical(key)).tolist()

    def get_numeric(
        self,
        key: ColumnKey,
        *,
        allow_missing: bool = False,
        fill_value: float | None = None,
        rewrite: Callable[[str], str] = str,
    ) -> FloatArray:
        """Return a column as finite numbers, or raise `InputError` at the first other cell.

        Parameters
        ----------
        allow_missing : bool
            Return NaN for a missing value, such as an empty cell or NA.
        fill_value : float, optional
            The value of an empty cell.
        rewrite : callable
            Converts a notation of the caller's own to digits before a cell is parsed.
        """
        index = self.get_column_index(key)
        null_texts = MISSING_TEXTS if allow_missing else frozenset([""])
        values = self.columns[index].cast_to_float()
        if values is None:
            values = self._parse_plain_numbers(index, null_texts)
        if values is None:
            values = self._parse_levels(index, allow_missing, rewrite)
        if np.isfinite(values).all():
            return values
        if (is_infinite := np.isinf(values)).any():
            raise self.create_error(int(is_infinite.argmax()), index, "the value is infinite.")
        if allow_missing:
            return values
        if fill_value is None:
            reason = "the cell is empty, and a number is needed."
            raise self.create_error(int(np.isnan(values).argmax()), index, reason)
        return np.nan_to_num(values, nan=fill_value)

    def _parse_plain_numbers(self, index: int, null_texts: frozenset[str]) -> FloatArray | None:
        """Parse the column in one step, unless a point in it may separate thousands."""
        column = self.columns[index]
        if not column.is_untyped:
            return None
        separator = infer_decimal_separator(column.sample_texts)
        if separator != "." and column.may_contain("."):
            is_point_assumed = self.dialect.delimiter != ";" and self.decimal_separator is None
            if separator == "," or not (is_point_assumed or self.decimal_separator == "."):
                return None
        return column.parse_plain_numbers(separator or ".", null_texts)

    def _parse_levels(
        self, index: int, allow_missing: bool, rewrite: Callable[[str], str]
    ) -> FloatArray:
        levels, codes = self.get_levels(index)
        separator = self._resolve_decimal_separator(index, levels, codes)
        is_boolean = self.get_dtype(index) is ColumnType.BOOLEAN
        values = np.full(len(levels), np.nan)
        for code, text in enumerate(levels):
            if not text or (allow_missing and is_missing_number(text)):
                continue
            if is_boolean:
                value = BOOLEAN_VALUES.get(text.casefold())
            else:
                value = parse_number(rewrite(text), separator)
            if value is None or not math.isfinite(value):
                reason = f"{text[:MAX_QUOTED_LENGTH]!r} is not a finite number."
                if value is None and is_number(text):
                    reason = f"{text!r} lacks the decimal separator {separator!r} of other numbers."
                raise self.create_error(int(np.argmax(codes == code)), index, reason)
            values[code] = value
        return values[codes]

    def _resolve_decimal_separator(self, index: int, levels: list[str], codes: IndexArray) -> str:
        """Use the evidence of the column, then of the table, then of the delimiter."""
        if separator := infer_decimal_separator(levels):
            return separator
        character = "," if any("," in level for level in levels) else "."
        ambiguous = (
            code for code, text in enumerate(levels) if character in text and is_number(text)
        )
        code = next(ambiguous, None)
        delimiter = self.dialect.delimiter
        if code is None or (character == "." and not delimiter):
            return "."
        if self.decimal_separator:
            return self.decimal_separator
        if character == "," and delimiter in (",", ";"):
            return "." if delimiter == "," else ","
        # Semicolons go with decimal commas, but often enough with points that 1.234 is ambiguous.
        if character == "." and delimiter != ";":
            return "."
        name = "comma" if character == "," else "point"
        raise self.create_error(
            int(np.argmax(codes == code)),
            index,
            f"{levels[code]!r} could have a decimal {name} or a thousands {name}. Write thousands "
            "without a separator, or decimals with one more 0.",
        )

    @cached_property
    def decimal_separator(self) -> str | None:
        """The decimal separator of the numbers in the first rows, if any of them is unambiguous."""
        for column in self.columns:
            separator = column.is_untyped and infer_decimal_separator(column.sample_texts)
            if separator and column.dtype is ColumnType.NUMERIC:
                return separator
        return None

    @property
    def output_decimal_separator(self) -> str:
        """The table's decimal separator, or else the one that goes with its delimiter."""
        return self.decimal_separator or ("," if self.dialect.delimiter == ";" else ".")

    @property
    def unique_column_names(self) -> list[str]:
        """The column names, with the column's number appended to each repeated one."""
        names: dict[str, None] = {}
        for number, name in enumerate(self.column_names, 1):
            while name in names:
                name = f"{name}_{number}"
            names[name] = None
        return list(names)

    def to_polars(self, *, convert_text: bool = False) -> "pl.DataFrame":
        """Return the cells unchanged or, with `convert_text`, a file's numbers as numbers."""
        import polars as pl

        series = {}
        for name, column in zip(self.unique_column_names, self.columns, strict=True):
            series[name] = column.to_polars()
            if convert_text and column.is_untyped:
                series[name] = convert_numeric_text(series[name], self.output_decimal_separator)
        return pl.DataFrame(series)


def convert_numeric_text(texts: "pl.Series", decimal_separator: str = ".") -> "pl.Series":
    """Convert a column of text to numbers if that loses nothing, so that 007 stays text."""
    import polars as pl

    digits = texts.str.strip_chars(" ")
    digits = digits.set(digits.is_in(MISSING_TEXTS).fill_null(False), None)
    number_pattern = rf"^-?(0|[1-9][0-9]*)([{decimal_separator}][0-9]+)?([eE][-+][0-9]+)?$"
    if digits.null_count() == len(digits) or not digits.str.contains(number_pattern).all():
        return texts
    if digits.str.contains(r"^-?[0-9]{16,}$").any():  # more digits than a float holds
        return texts
    if (integers := digits.cast(pl.Int64, strict=False)).null_count() == digits.null_count():
        return integers
    numbers = digits.str.replace(decimal_separator, ".", literal=True).cast(pl.Float64)
    # Codes such as 1.1 and 1.10 would merge.
    return numbers if numbers.n_unique() == digits.n_unique() else texts


def check_cell_count(name: str, row_count: int, column_count: int) -> None:
    """Short rows are padded and Parquet is compressed, so the size of a file does not bound it."""
    if row_count * column_count > MAX_CELL_COUNT:
        raise InputError(
            f"{name} has {row_count:,} rows of {column_count:,} columns, which exceeds the limit "
            f"of {MAX_CELL_COUNT:,} cells.",
            location=name,
        )
