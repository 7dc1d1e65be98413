"""The storage of one column: the interface, and the forms that need only Python and NumPy."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leastbias.io.tables.categorical import CategoricalColumn
from leastbias.io.tables.numbers import is_number
from leastbias.io.tables.text import MISSING_TEXTS, clean_label, format_label, is_missing_number
from leastbias.types import FloatArray, IndexArray

if TYPE_CHECKING:
    import polars as pl

# The type and the decimal separator of a text column are inferred from this many first cells.
SAMPLE_ROW_COUNT = 200
BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
_PLAIN_NUMBERS = re.compile(r"[-+0-9.,eE |]*")
# Looking up a cell takes a sixth of the time of validating and parsing it. -128 cannot be negated.
_INT8_VALUES = {"": 0} | {str(value): value for value in range(-127, 128)}
_FLOAT32_DIGITS = 7
_MAX_EXACT_POWER_OF_TEN = 22


class ColumnType(Enum):
    NUMERIC = auto()
    BOOLEAN = auto()
    TEXT = auto()
    LABELLED = auto()  # numeric codes with value labels, as in SPSS and Stata


class Column(ABC):
    """The cells of one column. `Table` adds names, locations and the parsing of numbers."""

    # Whether the cells are a file's text, so that their type is inferred and not declared.
    is_untyped = False

    @property
    @abstractmethod
    def dtype(self) -> ColumnType: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self) -> CategoricalColumn:
        """Return the cells as cleaned labels, with an empty label for a null."""

    @abstractmethod
    def select_rows(self, indices: IndexArray) -> "Column": ...

    @abstractmethod
    def to_list(self) -> list[Any]:
        """Return the cells unchanged, with None for a null."""

    def to_polars(self) -> "pl.Series":
        """Return the cells unchanged. Values of mixed types become text."""
        import polars as pl

        values = self.to_list()
        if len(set(map(type, values)) - {type(None)}) == 1:
            try:
                series = pl.Series(values)
            except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
                pass
            else:
                if series.dtype != pl.Object:
                    return series
        return pl.Series([None if v is None else str(v) for v in values], dtype=pl.String)

    def cast_to_float(self) -> FloatArray | None:
        """Return stored numbers, with NaN for a null, or None if the cells must be parsed."""
        return None

    def cast_to_int8(self) -> NDArray[np.int8] | None:
        """Return small integers, with 0 for a null, or None if the cells must be parsed."""
        return None

    def parse_plain_numbers(
        self, decimal_separator: str, null_texts: frozenset[str]
    ) -> FloatArray | None:
        """Parse digits without grouping in one step, or return None if any cell needs more."""
        return None

    def may_contain(self, character: str) -> bool:
        return any(character in level for level in self.encode().levels)

    @cached_property
    def sample_texts(self) -> list[str]:
        """The distinct labels of the first rows, without missing values."""
        first_rows = self.select_rows(np.arange(min(len(self), SAMPLE_ROW_COUNT)))
        levels = first_rows.encode().drop_unused_levels().levels
        return [level for level in levels if level not in MISSING_TEXTS]

    def infer_dtype(self) -> ColumnType:
        """A numeric column may have a minority of other cells, which are reported when parsed."""
        texts: Sequence[str] = self.sample_texts
        if not texts:
            texts = [level for level in self.encode().levels if level not in MISSING_TEXTS]
        if not texts or _is_mostly_numeric(texts[:SAMPLE_ROW_COUNT]):
            return ColumnType.NUMERIC
        if _is_boolean(texts) and _is_boolean(set(self.encode().levels) - MISSING_TEXTS):
            return ColumnType.BOOLEAN
        return ColumnType.TEXT


def _is_mostly_numeric(texts: Sequence[str]) -> bool:
    number_count = 0
    texts = [text for text in texts if not is_missing_number(text)]
    for text in texts:
        number_count += is_number(text)
        if 2 * number_count > len(texts):
            return True
    return False


def _is_boolean(texts: Iterable[str]) -> bool:
    return all(text.casefold() in BOOLEAN_VALUES for text in texts)


class TextColumn(Column):
    """The cells of a text file or a workbook, as written."""

    is_untyped = True

    def __init__(self, cells: Sequence[str]) -> None:
        self._cells = cells

    @cached_property
    def dtype(self) -> ColumnType:
        return self.infer_dtype()

    def __len__(self) -> int:
        return len(self._cells)

    @cached_property
    def sample_texts(self) -> list[str]:
        """The same labels as in any column, without computing each row's code."""
        levels = dict.fromkeys(map(clean_label, dict.fromkeys(self._cells[:SAMPLE_ROW_COUNT])))
        return [level for level in levels if level not in MISSING_TEXTS]

    def encode(self) -> CategoricalColumn:
        column = CategoricalColumn.from_values(self._cells)
        return column.rename_levels(list(map(clean_label, column.levels)))

    def select_rows(self, indices: IndexArray) -> "TextColumn":
        return TextColumn([self._cells[index] for index in indices.tolist()])

    def to_list(self) -> list[Any]:
        return [cell or None for cell in self._cells]

    def cast_to_int8(self) -> NDArray[np.int8] | None:
        try:
            return np.fromiter(map(_INT8_VALUES.__getitem__, self._cells), np.int8, len(self))
        except KeyError:
            return None

    def may_contain(self, character: str) -> bool:
        return character in "".join(self._cells)

    def parse_plain_numbers(
        self, decimal_separator: str, null_texts: frozenset[str]
    ) -> FloatArray | None:
        is_filled = [cell not in null_texts for cell in self._cells]
        if not _PLAIN_NUMBERS.fullmatch(text := "|".join(compress(self._cells, is_filled))):
            return None
        values = np.full(len(self), np.nan)
        try:
            numbers = list(map(float, text.replace(decimal_separator, ".").split("|")))
        except ValueError:
            return None
        if len(numbers) != sum(is_filled):  # a cell holds a bar
            return None
        values[is_filled] = numbers
        return values


class ArrayColumn(Column):
    """A one-dimensional NumPy array of numbers or Booleans, in which NaN is a null."""

    def __init__(self, values: NDArray[Any]) -> None:
        if values.dtype.kind == "f" and values.dtype.itemsize != np.dtype(np.float32).itemsize:
            values = values.astype(float, copy=False)
        self._values = values.astype(values.dtype.newbyteorder("="), copy=False)

    @property
    def dtype(self) -> ColumnType:
        return ColumnType.BOOLEAN if self._values.dtype == bool else ColumnType.NUMERIC

    def __len__(self) -> int:
        return len(self._values)

    def encode(self) -> CategoricalColumn:
        if self._values.dtype == bool:
            return CategoricalColumn(["False", "True"], self._values.view(np.int8))
        if self._values.dtype.kind in "iu":
            column = CategoricalColumn.from_integers(self._values)
            return CategoricalColumn(list(map(str, column.levels)), column.codes)
        levels, codes = np.unique(self._values, return_inverse=True)
        return CategoricalColumn(list(map(format_label, levels)), codes)

    def select_rows(self, indices: IndexArray) -> "ArrayColumn":
        return ArrayColumn(self._values[indices])

    def to_list(self) -> list[Any]:
        values = self.cast_to_float() if self._values.dtype.kind == "f" else self._values
        return [value if value == value else None for value in values.tolist()]

    def to_polars(self) -> "pl.Series":
        import polars as pl

        return pl.Series(self._values, nan_to_null=True)

    def cast_to_float(self) -> FloatArray:
        values = self._values.astype(float, copy=False)
        return restore_short_decimals(values) if self._values.dtype == np.float32 else values


class ObjectColumn(Column):
    """Python objects, in which None and NaN are nulls."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = values

    @cached_property
    def dtype(self) -> ColumnType:
        types = set(map(type, self._values)) - {type(None)}
        if not all(issubclass(kind, Real) or _is_numeric_type(kind) for kind in types):
            return ColumnType.TEXT
        has_booleans = not types.isdisjoint([bool, np.bool_])
        if has_booleans and all(isinstance(v, bool | np.bool_ | None) for v in self.to_list()):
            return ColumnType.BOOLEAN
        return ColumnType.NUMERIC

    def __len__(self) -> int:
        return len(self._values)

    def encode(self) -> CategoricalColumn:
        try:
            column = CategoricalColumn.from_values(self._values)
        except TypeError:  # lists and dicts are not hashable
            return CategoricalColumn.from_values(list(map(format_label, self._values)))
        return column.rename_levels(list(map(format_label, column.levels)))

    def select_rows(self, indices: IndexArray) -> "ObjectColumn":
        return ObjectColumn([self._values[index] for index in indices.tolist()])

    def to_list(self) -> list[Any]:
        values = [v.item() if isinstance(v, np.generic) else v for v in self._values]
        return [None if isinstance(v, float) and v != v else v for v in values]

    def to_polars(self) -> "pl.Series":
        types = set(map(type, self.to_list())) - {type(None)}
        if types == {int, float}:
            return ArrayColumn(np.array(self._values, float)).to_polars()
        return super().to_polars()

    def cast_to_float(self) -> FloatArray | None:
        if self.dtype is ColumnType.TEXT:
            return None
        try:
            return np.array(self._values, float)
        except OverflowError:
            return None


def _is_numeric_type(kind: type) -> bool:
    return kind is np.bool_ or kind.__name__ == "Decimal"


def restore_short_decimals(values: FloatArray) -> FloatArray:
    """Undo single precision in a column of short decimals, so that 0.1 satisfies ``x <= 0.1``."""

    def round_to_float32_digits(numbers: FloatArray) -> tuple[FloatArray, NDArray[np.bool_]]:
        with np.errstate(divide="ignore", invalid="ignore"):
            exponents = _FLOAT32_DIGITS - 1 - np.floor(np.log10(np.abs(numbers)))
            scale = 10 ** np.clip(exponents, 0, _MAX_EXACT_POWER_OF_TEN)
            rounded = np.rint(numbers * scale) / scale
        return rounded, (rounded.astype(np.float32) == numbers) | np.isnan(numbers)

    if not round_to_float32_digits(values[:: len(values) // SAMPLE_ROW_COUNT + 1])[1].all():
        return values
    rounded, is_equivalent = round_to_float32_digits(values)
    return np.where(is_equivalent, rounded, values)
