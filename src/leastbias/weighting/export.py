"""The table's own rows, in order and unchanged, with a column of weights."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from leastbias.errors import InputError
from leastbias.io.tables import ArrayColumn, Table, create_table
from leastbias.io.tables.dataframes import prepend_named_index
from leastbias.io.tables.sources import DaskSource
from leastbias.io.tables.writers import write_table
from leastbias.types import FloatArray, PathLike
from leastbias.weighting.sources import RowSource
from leastbias.weighting.table_view import TableView

_TableWeights = Callable[[TableView], FloatArray]


def choose_column_name(source: RowSource, requested_name: str | None) -> str:
    """Return a name for the weights that no column has, so that none is replaced."""
    existing_names = {name.casefold() for name in source.schema.table.column_names}
    if requested_name is None:
        names = (f"weight_{number}" if number > 1 else "weight" for number in count(1))
        return next(name for name in names if name not in existing_names)
    if requested_name.casefold() in existing_names:
        message = f"The table already has a column {requested_name!r}. Choose another `column`."
        raise InputError(message, parameter="column")
    return requested_name


def create_weighted_frame(source: RowSource, name: str, compute_weights: _TableWeights) -> Any:
    """Return the user's kind of frame. A file gives a Polars frame, which is lazy if streamed."""
    if isinstance(source.tables, DaskSource):
        frame, compute_table_weights = source.tables.frame, source.wrap_function(compute_weights)

        def append_weights(partition: Any) -> Any:
            weights = compute_table_weights(create_table(partition, "a partition"))
            return partition.assign(**{name: weights})

        return frame.map_partitions(append_weights, meta=append_weights(frame._meta))
    if source.is_streamed:
        return _create_lazy_frame(source, name, compute_weights)
    if (native_frame := source.schema.table.native_frame) is None:
        return next(_iter_weighted(source, name, compute_weights)).to_polars(convert_text=True)
    import narwhals as nw

    wrapped = nw.from_native(native_frame, eager_only=True)
    weights = compute_weights(source.schema).copy()
    return wrapped.with_columns(
        nw.new_series(name, weights, backend=wrapped.implementation)
    ).to_native()


def write_weighted(
    source: RowSource,
    path: PathLike,
    name: str,
    compute_weights: _TableWeights,
    inputs: Sequence[PathLike],
) -> None:
    write_table(_iter_weighted(source, name, compute_weights), path, inputs)


def _iter_weighted(source: RowSource, name: str, compute_weights: _TableWeights) -> Iterator[Table]:
    for table in source.tables.iter_partitions():
        if source.is_streamed:
            weights = source.wrap_function(compute_weights)(table)
        else:
            weights = compute_weights(source.schema)
        yield prepend_named_index(table).append_columns([name], [ArrayColumn(weights)])


def _create_lazy_frame(source: RowSource, name: str, compute_weights: _TableWeights) -> Any:
    import polars as pl
    from polars.io.plugins import register_io_source

    def iter_frames(columns: Any, predicate: Any, max_row_count: int | None, _: Any) -> Any:
        for table in _iter_weighted(source, name, compute_weights):
            frame = table.to_polars()
            if max_row_count is not None:
                if max_row_count <= 0:
                    return
                frame, max_row_count = frame.head(max_row_count), max_row_count - len(frame)
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame if columns is None else frame.select(columns)

    schema = {**source.schema.table.native_frame.schema, name: pl.Float64}
    return register_io_source(iter_frames, schema=schema)
