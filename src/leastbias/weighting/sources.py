"""The rows to be weighted, wherever they are stored, with their base weights."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leastbias.errors import InputError
from leastbias.io.tables import Table
from leastbias.io.tables.sources import TableSource, open_table_source
from leastbias.labels import get_index
from leastbias.types import FloatArray, ProgressCallback
from leastbias.validation import as_real_array, check_elements
from leastbias.weighting.columns import DeclaredLevels
from leastbias.weighting.table_view import RowFilter, TableView

Result = TypeVar("Result")


class RowSource:
    """A `TableSource` whose partitions are visited as `TableView`s.

    Attributes
    ----------
    schema : TableView
        The whole table if it is in memory, and otherwise its columns without rows.
    """

    def __init__(
        self,
        tables: TableSource,
        base: str | FloatArray | None,
        declared_levels: DeclaredLevels = frozenset(),
    ) -> None:
        self.tables, self.base, self.declared_levels = tables, base, declared_levels
        self.is_streamed = tables.is_streamed
        self.schema = TableView(tables.schema, base, declared_levels, self.is_streamed)

    def declare_levels(self, levels: DeclaredLevels) -> "RowSource":
        """Return the same rows with these texts, such as NA, also read as levels."""
        if levels <= self.declared_levels:
            return self
        return RowSource(self.tables, self.base, self.declared_levels | levels)

    def map_partitions(
        self, function: Callable[[TableView], Result], column_names: Iterable[str]
    ) -> Iterator[Result]:
        """Yield `function` of each partition, in order. It may read only `column_names`."""
        if not self.is_streamed:
            return iter([function(self.schema)])
        if isinstance(self.base, str):
            column_names = [*column_names, self.base]
        return self.tables.map_partitions(self.wrap_function(function), column_names)

    def wrap_function(self, function: Callable[[TableView], Result]) -> Callable[[Table], Result]:
        """Return a function of a streamed partition, which can be sent to a worker."""
        return partial(_apply_to_partition, function, self.base, self.declared_levels)


def _apply_to_partition(
    function: Callable[[TableView], Result],
    base: str | FloatArray | None,
    declared_levels: DeclaredLevels,
    table: Table,
) -> Result:
    return function(TableView(table, base, declared_levels, is_partition=True))


class RowSet(NamedTuple):
    """The rows of a source that pass some filters."""

    source: RowSource
    filters: tuple[RowFilter, ...] = ()

    @property
    def filter_column_names(self) -> list[str]:
        return [name for row_filter in self.filters for name in row_filter.column_names]

    def map_views(
        self, function: Callable[[TableView], Result | None], column_names: Iterable[str]
    ) -> list[Result]:
        """Return `function` of these rows' part of each partition, without results of None."""
        filters = self.filters

        def apply_to_selection(partition: TableView) -> Result | None:
            view = partition.apply_filters(filters)
            return None if view is None else function(view)

        names = [*column_names, *self.filter_column_names]
        results = self.source.map_partitions(apply_to_selection, names)
        return [result for result in results if result is not None]

    def add_filter(self, row_filter: RowFilter) -> "RowSet":
        return RowSet(self.source, (*self.filters, row_filter))

    def declare_levels(self, levels: DeclaredLevels) -> "RowSet":
        return RowSet(self.source.declare_levels(levels), self.filters)


def open_row_source(
    table: Any,
    name: str,
    *,
    base: Any,
    base_parameter: str,
    scheduler: Any = None,
    progress: ProgressCallback | None = None,
) -> RowSource:
    """Open a data frame, a dict of columns, a `Table` or a path, and validate its base weights."""
    tables = open_table_source(table, name, scheduler=scheduler, progress=progress)
    if base is None or isinstance(base, str):
        return RowSource(tables, base)
    if tables.is_streamed:
        message = f"`{base_parameter}` must be a column name, since {name} is streamed."
        raise InputError(message, parameter=base_parameter)
    values = as_real_array(base_parameter, _align_base(base_parameter, base, table)).astype(float)
    row_count = len(tables.schema)
    if values.shape != (row_count,):
        message = f"`{base_parameter}` has shape {values.shape}, but {name} has {row_count:,} rows."
        raise InputError(message, parameter=base_parameter)
    is_valid = (values >= 0) & (values < np.inf)
    check_elements(base_parameter, values, ~is_valid, "must be finite and not negative")
    return RowSource(tables, values)


def _align_base(parameter: str, base: Any, table: Any) -> Any:
    """Return a pandas Series in the order of the table's index, and any other `base` unchanged."""
    if (base_index := get_index(base)) is None:
        return base
    labelled_parts = table.values() if isinstance(table, Mapping) else [table]
    indexes = (index for index in map(get_index, labelled_parts) if index is not None)
    if (index := next(indexes, None)) is None:
        # Row positions in another order may be meant as labels, or be left over from sorting.
        is_shuffled = base_index.dtype.kind in "iu" and not base_index.is_monotonic_increasing
        if not (is_shuffled and base_index.isin(range(len(base))).all()):
            return base
        reason = "has a shuffled index, but the table has no index to match it to"
    elif base_index.equals(index):
        return base
    elif not (base_index.is_unique and index.is_unique):
        reason = "cannot be matched to the table's index, since labels repeat"
    elif len(differing := index.symmetric_difference(base_index, sort=False)):
        reason = f"and the table have different index labels, such as {differing.tolist()[0]!r}"
    else:
        return base.reindex(index)
    message = f"`{parameter}` {reason}. To match by position, pass {parameter}.to_numpy()."
    raise InputError(message, parameter=parameter)
