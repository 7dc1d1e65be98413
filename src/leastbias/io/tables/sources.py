"""Where a table's rows are: in memory, in Parquet files too large for it, or on Dask workers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from leastbias.errors import InputError, require_extra
from leastbias.io.files import InputFile
from leastbias.io.tables.dataframes import create_table
from leastbias.io.tables.parquet import ParquetDataset, ParquetPartition, open_parquet_dataset
from leastbias.io.tables.readers import read_table
from leastbias.io.tables.table import Table
from leastbias.notes import emit_note
from leastbias.types import ProgressCallback

Result = TypeVar("Result")

# A Parquet dataset with more cells than this is streamed, in partitions of at most half as many.
MAX_IN_MEMORY_CELLS = 1 << 25
# A multiple of the row groups that Arrow and Polars write, so that none is decoded twice.
_MAX_PARTITION_ROWS = 1 << 20
_CONNECT_TIMEOUT_SECONDS = 5


class TableSource(ABC):
    """A table as a sequence of partitions.

    Attributes
    ----------
    schema : Table
        The whole table if it is in memory, and otherwise its columns without rows.
    paths : sequence of str
        The files that hold the table, which no output may replace.
    """

    schema: Table
    paths: Sequence[str] = ()
    partition_count = 1
    is_streamed = True

    @abstractmethod
    def map_partitions(
        self, function: Callable[[Table], Result], column_names: Iterable[str]
    ) -> Iterator[Result]:
        """Yield `function` of each partition, in order. It may read only `column_names`."""

    @abstractmethod
    def iter_partitions(self) -> Iterator[Table]:
        """Yield each partition with all its columns, one at a time, in this process."""


class InMemorySource(TableSource):
    is_streamed = False

    def __init__(self, table: Table, paths: Sequence[str] = ()) -> None:
        self.schema, self.paths = table, paths

    def map_partitions(
        self, function: Callable[[Table], Result], column_names: Iterable[str]
    ) -> Iterator[Result]:
        yield function(self.schema)

    def iter_partitions(self) -> Iterator[Table]:
        yield self.schema


class _StreamedSource(TableSource):
    def __init__(self, schema: Table, scheduler: Any, progress: ProgressCallback | None) -> None:
        self.schema, self._progress = schema, progress
        self._client = _connect(scheduler) if isinstance(scheduler, str) else scheduler

    def _resolve_names(self, column_names: Iterable[str]) -> list[str]:
        """Return the names as the source spells them, and at least one, which gives the length."""
        indices = sorted(set(map(self.schema.get_column_index, column_names))) or [0]
        return [self.schema.column_names[index] for index in indices]

    def _report_progress(self, completed_count: int) -> None:
        if self._progress is not None:
            self._progress(completed_count, self.partition_count)

    def _track_progress(self, results: Iterable[Result]) -> Iterator[Result]:
        self._report_progress(0)
        for completed_count, result in enumerate(results, 1):
            yield result
            self._report_progress(completed_count)

    def _compute_tasks(self, tasks: list[Any]) -> Iterator[Any]:
        self._report_progress(0)
        if self._client is None:
            from dask.base import compute

            yield from compute(*tasks)
        else:
            from distributed import as_completed

            futures = self._client.compute(tasks)
            for completed_count, _ in enumerate(as_completed(futures, loop=self._client.loop)):
                self._report_progress(completed_count)
            yield from self._client.gather(futures)
        self._report_progress(self.partition_count)


class ParquetSource(_StreamedSource):
    """A Parquet dataset that is read in partitions, here or by the workers of `scheduler`."""

    def __init__(
        self,
        dataset: ParquetDataset,
        max_partition_cells: int = MAX_IN_MEMORY_CELLS // 2,
        scheduler: Any = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        import polars as pl

        schema = create_table(pl.DataFrame(schema=dataset.schema), dataset.name)
        super().__init__(schema, scheduler, progress)
        max_row_count = _MAX_PARTITION_ROWS
        while max_row_count > 1 and max_row_count * len(dataset.schema) > max_partition_cells:
            max_row_count //= 2
        self._dtypes, self._partitions = dataset.schema, dataset.split_partitions(max_row_count)
        self.paths = [file.path for file in dataset.files]
        self.partition_count = len(self._partitions)

    def map_partitions(
        self, function: Callable[[Table], Result], column_names: Iterable[str]
    ) -> Iterator[Result]:
        dtypes = {name: self._dtypes[name] for name in self._resolve_names(column_names)}
        calls = [partial(_apply_to_parquet, function, part, dtypes) for part in self._partitions]
        if self._client is None:
            return self._track_progress(call() for call in calls)
        from dask.delayed import delayed

        return self._compute_tasks([delayed(call)() for call in calls])

    def iter_partitions(self) -> Iterator[Table]:
        return self._track_progress(_read_parquet(part, self._dtypes) for part in self._partitions)


class DaskSource(_StreamedSource):
    """The partitions of a Dask data frame."""

    def __init__(
        self, frame: Any, name: str, scheduler: Any = None, progress: ProgressCallback | None = None
    ) -> None:
        super().__init__(create_table(frame._meta, name), scheduler, progress)
        self.frame, self.partition_count = frame, frame.npartitions

    def map_partitions(
        self, function: Callable[[Table], Result], column_names: Iterable[str]
    ) -> Iterator[Result]:
        from dask.delayed import delayed

        names = self._resolve_names(column_names)
        partitions = self.frame[[key for key in self.frame.columns if str(key) in names]]
        return self._compute_tasks(
            [
                delayed(partial(_apply_to_frame, function, index))(partition)
                for index, partition in enumerate(partitions.to_delayed())
            ]
        )

    def iter_partitions(self) -> Iterator[Table]:
        return self._track_progress(
            create_table(partition.compute(scheduler=self._client), f"partition {index}")
            for index, partition in enumerate(self.frame.to_delayed())
        )


def _read_parquet(partition: ParquetPartition, dtypes: dict[str, Any]) -> Table:
    return create_table(partition.read_frame(dtypes), partition.path, partition.first_row + 1)


def _apply_to_parquet(
    function: Callable[[Table], Result], partition: ParquetPartition, dtypes: dict[str, Any]
) -> Result:
    return function(_read_parquet(partition, dtypes))


def _apply_to_frame(function: Callable[[Table], Result], index: int, frame: Any) -> Result:
    return function(create_table(frame, f"partition {index}"))


def open_table_source(
    data: Any,
    name: str = "the table",
    *,
    scheduler: Any = None,
    progress: ProgressCallback | None = None,
) -> TableSource:
    """Open a path, a data frame, a dict of columns or a `Table`.

    `scheduler` is a Dask client or address. `progress` is called during each streamed pass.
    """
    if isinstance(data, TableSource):
        return data
    if hasattr(type(data), "npartitions"):
        return DaskSource(data, name, scheduler, progress)
    if not isinstance(data, str | os.PathLike):
        source = InMemorySource(create_table(data, name))
    elif (dataset := _open_dataset(InputFile(data))) is None:
        source = InMemorySource(read_table(data), [os.fspath(data)])
    elif dataset.row_count * len(dataset.schema) > (0 if scheduler else MAX_IN_MEMORY_CELLS):
        return ParquetSource(dataset, scheduler=scheduler, progress=progress)
    else:
        source = InMemorySource(dataset.read_table(), [file.path for file in dataset.files])
    if scheduler is not None:
        emit_note("The scheduler was not used: only Parquet and Dask frames go to a cluster.")
    return source


def _open_dataset(file: InputFile) -> ParquetDataset | None:
    if file.sheet is None and not file.skip_rows:
        return open_parquet_dataset(file.path)
    if os.path.isdir(file.path):
        parameter = "skip_rows" if file.skip_rows else "sheet"
        message = f"`{parameter}` applies to one file, but {file} is a directory."
        raise InputError(message, parameter=parameter, location=file.path)
    return None


def _connect(address: str) -> Any:
    distributed = require_extra("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        message = f"Cannot reach a Dask scheduler at {address}: {error}"
        raise InputError(message, parameter="scheduler") from None
    if not client.nthreads():
        emit_note(f"The cluster at {address} had no workers when the job started.")
    return client
