"""Helpers that send a small table along the code paths of a large one."""

from leastbias.io.tables.delimited import MIN_POLARS_BYTES
from leastbias.io.tables.parquet import open_parquet_dataset
from leastbias.io.tables.sources import ParquetSource


def pad_to_large_file(text):
    """Append blank lines until the text is split by Polars."""
    return text + "\n" + (" " * (MIN_POLARS_BYTES // 40) + "\n") * 40


def stream_parquet(path, max_partition_cells, **options):
    return ParquetSource(open_parquet_dataset(str(path)), max_partition_cells, **options)
