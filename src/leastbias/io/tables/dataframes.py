"""Tables from pandas, Polars and Arrow frames, and from dicts of columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from leastbias.errors import InputError
from leastbias.fork import can_use_polars
from leastbias.io.tables.categorical import CategoricalColumn
from leastbias.io.tables.columns import ArrayColumn, Column, ColumnType, ObjectColumn
from leastbias.io.tables.polars_columns import PolarsColumn
from leastbias.io.tables.table import Table
from leastbias.io.tables.text import format_label
from leastbias.types import FloatArray, IndexArray

if TYPE_CHECKING:
    import polars as pl

# A job that has read this many columns of a frame with at most this many cells gets all the others
# in one call.
_MIN_BULK_COLUMNS, _MAX_BULK_CELLS = 8, 3_000_000


def create_table(data: Any, name: str = "the table", first_row_number: int = 1) -> Table:
    """Wrap a snapshot of a data frame or a dict of columns, which later edits do not affect."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        columns = _convert_mapping(data, name)
        row_numbers = range(first_row_number, first_row_number + len(columns[0]))
        return Table(name, tuple(map(str, data)), columns, row_numbers)
    frame, keys = _take_snapshot(data, name)
    if len(set(map(str, keys))) < len(keys):
        raise InputError(f"Two columns of {name} have the same name. Rename one.", location=name)
    return Table(
        name,
        tuple(map(str, keys)),
        _LazyColumns(frame, keys),
        range(first_row_number, first_row_number + len(frame)),
        native_frame=frame,
    )


def prepend_named_index(table: Table) -> Table:
    """Return the table with the named levels of its pandas index, which identify the rows."""
    if _get_library(table.native_frame) != "pandas":
        return table
    index = table.native_frame.index
    levels = {
        str(name): create_column(index.get_level_values(level).to_series())
        for level, name in enumerate(index.names)
        if name is not None and str(name) not in table.column_names
    }
    return replace(
        table,
        column_names=(*levels, *table.column_names),
        columns=[*levels.values(), *table.columns],
        native_frame=None,
    )


def get_float_block(table: Table, indices: Sequence[int]) -> FloatArray | None:
    """Return adjacent float64 columns of a pandas frame as one matrix, or else None.

    pandas usually stores them so, and then nothing is copied. The values are not validated.
    """
    start, stop = indices[0], indices[0] + len(indices)
    if _get_library(table.native_frame) != "pandas" or list(indices) != list(range(start, stop)):
        return None
    frame = table.native_frame.iloc[:, start:stop]
    return frame.to_numpy() if all(dtype == np.float64 for dtype in frame.dtypes.tolist()) else None


def create_column(values: Any) -> Column:
    """Wrap a pandas, Polars or Arrow series, a NumPy array or a sequence, without a copy."""
    library = _get_library(values)
    if library == "pandas":
        return _convert_pandas(values)
    if library == "polars":
        return PolarsColumn(values) if can_use_polars() else ObjectColumn(values.to_list())
    if library == "pyarrow":
        return _convert_arrow(values)
    if isinstance(values, np.ma.MaskedArray):
        return ObjectColumn(values.tolist())
    if not isinstance(values, np.ndarray):
        return ObjectColumn(list(values))
    if values.dtype.kind in "biuf":
        return ArrayColumn(values)
    if values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[us]")  # nanoseconds would become integers
    return ObjectColumn(values.tolist())


class _LazyColumns(Sequence[Column]):
    """Columns that are wrapped on first use, since a job reads few of a wide frame's."""

    def __init__(self, frame: Any, keys: Sequence[Any]) -> None:
        self._frame, self._keys = frame, keys
        self._columns: list[Column | None] = [None] * len(keys)
        self._wrapped_count = 0

    def __len__(self) -> int:
        return len(self._columns)

    @overload
    def __getitem__(self, index: int) -> Column: ...
    @overload
    def __getitem__(self, index: slice) -> list[Column]: ...
    def __getitem__(self, index: int | slice) -> Column | list[Column]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        if (column := self._columns[index]) is None:
            column = self._columns[index] = create_column(self._frame[self._keys[index]])
            self._wrapped_count += 1
            if self._wrapped_count == _MIN_BULK_COLUMNS and _get_library(self._frame) == "pandas":
                self._wrap_float_columns()
        return column

    def _wrap_float_columns(self) -> None:
        """pandas takes longer to return one column than to copy a few thousand values."""
        if self._frame.size > _MAX_BULK_CELLS:
            return
        is_float = [dtype == np.float64 for dtype in self._frame.dtypes.tolist()]
        floats = self._frame if all(is_float) else self._frame.iloc[:, is_float]
        indices = compress(range(len(self)), is_float)
        for index, values in zip(indices, floats.to_numpy(float).T, strict=True):
            self._columns[index] = ArrayColumn(values)

    def __iter__(self) -> Iterator[Column]:
        return iter(self[:])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)


class _FactorizedColumn(Column):
    """A pandas or Arrow series of text, categories or dates, encoded by its own library."""

    dtype = ColumnType.TEXT

    def __init__(self, series: Any) -> None:
        self._series = series
        self._is_arrow = _get_library(series) == "pyarrow"

    def __len__(self) -> int:
        return len(self._series)

    @cached_property
    def _factorized(self) -> CategoricalColumn:
        """The distinct values, of which the last is None."""
        if self._is_arrow:
            encoded = self._series.dictionary_encode().unify_dictionaries().combine_chunks()
            values = encoded.dictionary.to_pylist()
            codes = encoded.indices.cast("int64").fill_null(len(values)).to_numpy()
            return CategoricalColumn([*values, None], codes)
        if self._series.dtype.name == "category":
            codes, uniques = self._series.cat.codes.to_numpy(), self._series.cat.categories
        else:
            codes, uniques = self._series.factorize()
        if codes.min(initial=0) < 0:
            codes = np.where(codes < 0, len(uniques), codes.astype(np.intp))
        return CategoricalColumn([*uniques.tolist(), None], codes)

    def encode(self) -> CategoricalColumn:
        return self._factorized.rename_levels(list(map(format_label, self._factorized.levels)))

    def select_rows(self, indices: IndexArray) -> "_FactorizedColumn":
        return _FactorizedColumn(self._series.take(indices))

    def to_list(self) -> list[Any]:
        return [self._factorized.levels[code] for code in self._factorized.codes.tolist()]

    def to_polars(self) -> "pl.Series":
        import polars as pl

        if self._is_arrow:
            return pl.Series(self._series)
        value_type = getattr(self._series.dtype, "categories", self._series).dtype
        if not str(value_type).startswith(("interval", "period")):  # Polars keeps their integers
            with suppress(ImportError, TypeError, ValueError, pl.exceptions.PolarsError):
                return pl.Series(pl.from_pandas(self._series))
        return super().to_polars()


def _get_library(value: object) -> str:
    """Return the library that defines the type or a base of it, without importing any."""
    for kind in type(value).__mro__:
        if (library := kind.__module__.partition(".")[0]) in ("pandas", "polars", "pyarrow"):
            return library
    return ""


def _take_snapshot(frame: Any, name: str) -> tuple[Any, list[Any]]:
    """Return a frame that in-place edits of the original leave unchanged, and its column keys."""
    library = _get_library(frame)
    if library == "pandas" and frame.ndim == 2:
        import pandas as pd

        has_copy_on_write = not pd.__version__.startswith(("1.", "2."))
        return frame.copy(deep=not has_copy_on_write), frame.columns.tolist()
    if library == "polars" and hasattr(frame, "collect_schema"):
        frame = frame.lazy().collect() if hasattr(frame, "collect") else frame.clone()
        return frame, frame.columns
    import narwhals as nw

    try:
        wrapped = nw.from_native(frame)
    except nw.exceptions.DuplicateError:
        message = f"Two columns of {name} have the same name. Rename one."
        raise InputError(message, location=name) from None
    except TypeError:
        raise InputError(
            "A table is a pandas, Polars, Arrow or Dask frame, a dict of columns or a path; "
            f"{name} is of type {type(frame).__name__}.",
            location=name,
        ) from None
    wrapped = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
    return wrapped.to_arrow(), wrapped.columns


def _convert_pandas(series: Any) -> Column:
    import pandas as pd

    if not isinstance(series, pd.Series):
        series = pd.Series(series)
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if series.dtype.kind in "biuf":
        if isinstance(series.dtype, np.dtype):
            return ArrayColumn(series.to_numpy())
        if series.dtype.kind == "f" or not series.hasnans:
            missing = {"na_value": np.nan} if series.dtype.kind == "f" else {}
            return ArrayColumn(series.to_numpy(series.dtype.numpy_dtype, **missing))
    elif not _holds_python_objects(series):
        return _FactorizedColumn(series)
    return ObjectColumn(series.to_numpy(object, na_value=None).tolist())


def _holds_python_objects(series: Any) -> bool:
    """Return whether the values may be numbers, Booleans or containers, and not only text."""
    import pandas as pd

    if series.dtype == object:
        return bool(pd.api.types.infer_dtype(series) != "string")
    return series.dtype.kind == "O" and isinstance(series.dtype, pd.ArrowDtype)


def _convert_arrow(array: Any) -> Column:
    import pyarrow as pa

    array = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    is_exact = pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)
    if pa.types.is_floating(array.type) or (is_exact and not array.null_count):
        return ArrayColumn(array.to_numpy())
    if is_exact or pa.types.is_decimal(array.type) or pa.types.is_nested(array.type):
        return ObjectColumn(array.to_pylist())
    return _FactorizedColumn(array)


def _convert_mapping(data: Mapping[Any, Any], name: str) -> list[Column]:
    columns = []
    for key, values in _align_series(data, name).items():
        is_sequence = hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping)
        if not is_sequence or getattr(values, "ndim", 1) != 1 or isinstance(values, set):
            message = f"Column {key!r} of {name} must be a one-dimensional sequence of values."
            raise InputError(message, location=f"{name}, column {key!r}")
        columns.append(create_column(values.copy() if hasattr(values, "copy") else values))
    if len(lengths := set(map(len, columns))) != 1:
        message = f"The columns of {name} must have one length; got {sorted(lengths)}."
        raise InputError(message, location=name)
    return columns


def _align_series(data: Mapping[Any, Any], name: str) -> Mapping[Any, Any]:
    """Reorder each pandas Series to the index of the first, as `pandas.DataFrame` pairs them."""
    series = {key: values for key, values in data.items() if hasattr(values, "reindex")}
    aligned = dict(data)
    first_key = next(iter(series), None)
    for key, values in series.items():
        index = series[first_key].index
        if values.index.equals(index):
            continue
        is_permutation = len(values) == len(index) and index.is_unique
        if not (is_permutation and index.isin(values.index).all()) or len(series) < len(data):
            raise InputError(
                f"Columns {first_key!r} and {key!r} of {name} have different indexes, so their "
                "rows cannot be paired. Join them in a DataFrame first.",
                location=f"{name}, column {key!r}",
            )
        aligned[key] = values.reindex(index)
    return aligned
