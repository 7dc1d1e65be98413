"""Parquet files and datasets, read the same way whether whole or one partition at a time."""

import glob
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from leastbias.errors import InputError
from leastbias.io.tables.dataframes import create_table
from leastbias.io.tables.table import Table, check_cell_count, convert_numeric_text

PARQUET_SIGNATURE = b"PAR1"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# These formats keep deleted and superseded files, which only their logs identify.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


class ParquetPartition(NamedTuple):
    """A range of rows of one file. `keys` holds the values of the file's Hive directories."""

    path: str
    first_row: int
    row_count: int
    keys: dict[str, Any]

    def read_frame(self, schema: dict[str, Any]) -> Any:
        """Return the columns of `schema` with its types. A column absent from the file is null."""
        import polars as pl

        with _translate_errors(self.path):
            scan = _scan_file(self.path).slice(self.first_row, self.row_count)
            stored_names = scan.collect_schema()
            constants = {
                name: pl.lit(self.keys.get(name), dtype)
                for name, dtype in schema.items()
                if name not in stored_names
            }
            columns = [pl.col(name).cast(dtype) for name, dtype in schema.items()]
            return scan.with_columns(**constants).select(columns).collect()


class ParquetDataset(NamedTuple):
    """The files of a dataset, and the one schema that holds the columns of all of them."""

    name: str
    files: list[ParquetPartition]
    schema: dict[str, Any]

    @property
    def row_count(self) -> int:
        return sum(file.row_count for file in self.files)

    def read_table(self) -> Table:
        import polars as pl

        frames = [file.read_frame(self.schema) for file in self.files]
        return create_table(pl.concat(frames), self.name)

    def split_partitions(self, max_row_count: int) -> list[ParquetPartition]:
        return [
            file._replace(first_row=start, row_count=min(max_row_count, file.row_count - start))
            for file in self.files
            for start in range(0, file.row_count, max_row_count)
        ]


def parse_parquet(data: bytes, name: str) -> Table:
    import polars as pl

    with _translate_errors(name):
        scan = pl.scan_parquet(io.BytesIO(data))
        check_cell_count(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return create_table(scan.collect(), name)


def open_parquet_dataset(path: str) -> ParquetDataset | None:
    """Open a Parquet file, directory or glob pattern. Return None for any other path."""
    root, paths = _list_files(path)
    if not paths:
        return None
    import polars as pl

    keys = _parse_hive_keys(root, paths)
    files, empty_frames = [], []
    for index, file_path in enumerate(paths):
        with _translate_errors(file_path):
            scan = _scan_file(file_path)
            row_count = scan.select(pl.len()).collect().item()
            empty_frames.append(pl.DataFrame(schema=scan.collect_schema()))
        file_keys = {name: series[index] for name, series in keys.items()}
        files.append(ParquetPartition(os.path.abspath(file_path), 0, row_count, file_keys))
    with _translate_errors(path):
        schema = dict(pl.concat(empty_frames, how="diagonal_relaxed").schema)
    schema |= {name: series.dtype for name, series in keys.items() if name not in schema}
    return ParquetDataset(path, files, schema)


def _list_files(path: str) -> tuple[Path, list[str]]:
    """Return the dataset's directory and its files, with part.2 before part.10."""
    if os.path.isfile(path):
        return Path(path).parent, [path] if _has_parquet_signature(path) else []
    if os.path.isdir(path):
        root = Path(path)
        # Spark and Hive keep their own records under names that begin with . or _.
        paths = [
            str(file)
            for file in root.rglob("*")
            if file.is_file() and all(part[0] not in "._" for part in file.relative_to(root).parts)
        ]
        if not paths:
            raise InputError(f"The directory {path} holds no Parquet files.", location=path)
    else:
        root = Path(*takewhile(lambda part: not re.search(r"[*?[]", part), Path(path).parts))
        paths = glob.glob(path, recursive=True)
    for pattern, format_name in _TABLE_LOGS.items():
        if paths and any(root.glob(pattern)):
            raise InputError(
                f"{root} is a table in {format_name} format, whose Parquet files include deleted "
                "rows. Export its current version to plain Parquet, or pass it as a data frame.",
                location=path,
            )
    return root, sorted(paths, key=_split_digits)


def _has_parquet_signature(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(PARQUET_SIGNATURE)) == PARQUET_SIGNATURE
    except OSError:
        return False  # the general reader reports it


def _split_digits(text: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]


def _parse_hive_keys(root: Path, paths: Sequence[str]) -> dict[str, Any]:
    """Return a series for each key of the directories key=value that lie inside `root`."""
    import polars as pl

    keys_by_file = []
    for path in paths:
        pairs = (part.partition("=") for part in Path(path).parent.relative_to(root).parts)
        keys_by_file.append({unquote(key): unquote(value) for key, sign, value in pairs if sign})
    keys = {}
    for name in dict.fromkeys(name for file_keys in keys_by_file for name in file_keys):
        texts = [file_keys.get(name, _HIVE_NULL) for file_keys in keys_by_file]
        series = pl.Series(
            [None if text == _HIVE_NULL else text for text in texts], dtype=pl.String
        )
        keys[name] = convert_numeric_text(series)
    return keys


def _scan_file(path: str) -> Any:
    import polars as pl

    return pl.scan_parquet(path, hive_partitioning=False, glob=False)


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    import polars as pl

    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        message = f"{name} cannot be read as Parquet: {str(error).splitlines()[0]}"
        raise InputError(message, location=name) from None
