"""Columns stored in Polars: typed ones from frames and Parquet, and the text of large files."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leastbias.io.tables.categorical import CategoricalColumn
from leastbias.io.tables.columns import ArrayColumn, Column, ColumnType
from leastbias.io.tables.text import clean_label, format_label
from leastbias.types import FloatArray, IndexArray

if TYPE_CHECKING:
    import polars as pl

# A sample of this many rows usually holds every level, which saves a pass over the column.
_LEVEL_SAMPLE_ROW_COUNT = 5000
_MAX_SAMPLED_LEVELS = 500
_MIN_PARALLEL_ROW_COUNT = 100_000  # below this, planning a query takes longer than it saves
_NEEDS_CLEANING = "^ | $|[^ -~]"


class PolarsColumn(Column):
    """A typed Polars series."""

    def __init__(self, series: "pl.Series") -> None:
        self._series = series

    @cached_property
    def dtype(self) -> ColumnType:
        import polars as pl

        if self._series.dtype == pl.Boolean:
            return ColumnType.BOOLEAN
        if self._series.dtype.is_numeric() or self._series.dtype == pl.Null:
            return ColumnType.NUMERIC
        return ColumnType.TEXT

    def __len__(self) -> int:
        return len(self._series)

    def encode(self) -> CategoricalColumn:
        import polars as pl

        series = self._series
        if series.dtype == pl.String:
            return _encode_strings(series)
        if series.dtype.is_float() or (self._is_numpy_integer and not series.has_nulls()):
            return ArrayColumn(series.to_numpy()).encode()
        if series.dtype.is_nested() or series.dtype in (pl.Null, pl.Object):
            return CategoricalColumn.from_values(list(map(format_label, series.to_list())))
        # Categorical, temporal and Boolean values are integers underneath.
        physical = series.to_physical()
        if physical.has_nulls() or not (physical.dtype.is_integer() and series.dtype != pl.Decimal):
            physical = physical.rank("dense").fill_null(0)
        column = CategoricalColumn.from_integers(physical.to_numpy())
        example_rows = np.zeros(len(column.levels), np.intp)
        example_rows[column.codes] = np.arange(len(series))
        examples = series.gather(example_rows).to_list() if len(series) else [None]
        return CategoricalColumn(list(map(format_label, examples)), column.codes)

    def select_rows(self, indices: IndexArray) -> "PolarsColumn":
        return type(self)(self._series.gather(indices))

    def to_list(self) -> list[Any]:
        return self._series.to_list()

    def to_polars(self) -> "pl.Series":
        return self._series

    def cast_to_float(self) -> FloatArray | None:
        import polars as pl

        if self._series.dtype == pl.Float32:
            return ArrayColumn(self._series.to_numpy()).cast_to_float()
        if self.is_untyped or self.dtype is ColumnType.TEXT:
            return None
        return self._series.cast(pl.Float64).to_numpy()

    def cast_to_int8(self) -> NDArray[np.int8] | None:
        if not self._is_numpy_integer:
            return None
        series = self._series.fill_null(0) if self._series.has_nulls() else self._series
        values = series.to_numpy()
        return values.astype(np.int8) if -128 < values.min() <= values.max() < 128 else None

    @property
    def _is_numpy_integer(self) -> bool:
        return self._series.dtype.is_integer() and not str(self._series.dtype).endswith("128")


class PolarsTextColumn(PolarsColumn):
    """The cells of a large text file, as written, with a null for an empty one."""

    is_untyped = True

    @cached_property
    def dtype(self) -> ColumnType:
        return self.infer_dtype()

    def to_list(self) -> list[Any]:
        return [cell or None for cell in self._series.to_list()]

    def to_polars(self) -> "pl.Series":
        return self._series.replace("", None) if (self._series == "").any() else self._series

    def may_contain(self, character: str) -> bool:
        return bool(self._series.str.contains(character, literal=True).any())

    def parse_plain_numbers(
        self, decimal_separator: str, null_texts: frozenset[str]
    ) -> FloatArray | None:
        import polars as pl

        texts = self._series
        if decimal_separator != ".":
            texts = texts.str.replace(decimal_separator, ".", literal=True)
        numbers = _cast_leniently(texts, pl.Float64).to_numpy()
        if not len(null_indices := np.flatnonzero(np.isnan(numbers))):
            return numbers
        # The cast fails on padded numbers too.
        stripped = texts.gather(null_indices).fill_null("").str.strip_chars()
        numbers = numbers.copy()
        numbers[null_indices] = stripped.cast(pl.Float64, strict=False).to_numpy()
        unparsed = self._series.gather(np.flatnonzero(np.isnan(numbers))).unique().to_list()
        return numbers if null_texts.issuperset((t or "").strip() for t in unparsed) else None


def _cast_leniently(series: "pl.Series", dtype: Any) -> "pl.Series":
    """Cast, with a null for each failure. Only a streaming query does so on every core."""
    import polars as pl

    if len(series) < _MIN_PARALLEL_ROW_COUNT:
        return series.cast(dtype, strict=False)
    query = series.to_frame().lazy().select(pl.all().cast(dtype, strict=False))
    return query.collect(engine="streaming").to_series()


def _encode_strings(series: "pl.Series") -> CategoricalColumn:
    import polars as pl

    texts = series.fill_null("") if series.has_nulls() else series
    levels = texts[:_LEVEL_SAMPLE_ROW_COUNT].unique(maintain_order=True)
    codes = None
    if len(levels) < _MAX_SAMPLED_LEVELS:
        codes = _cast_leniently(texts, pl.Enum(levels)).to_physical()
    if codes is None or codes.has_nulls():
        levels = texts.unique(maintain_order=True)
        if len(levels) == len(texts):
            codes = pl.Series(np.arange(len(texts)))
        else:
            codes = texts.cast(pl.Enum(levels)).to_physical()
    column = CategoricalColumn(levels.to_list(), codes.to_numpy(), is_compact=True)
    if len(levels) < _MAX_SAMPLED_LEVELS:  # cleaning so few takes less time than a query
        return column.rename_levels(list(map(clean_label, column.levels)))
    cleaned_levels = list(column.levels)
    for index in levels.str.contains(_NEEDS_CLEANING).arg_true().to_list():
        cleaned_levels[index] = clean_label(cleaned_levels[index])
    return column.rename_levels(cleaned_levels)
