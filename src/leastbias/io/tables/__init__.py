"""The table layer: one `Table` type, read from any file or data frame and written to any format."""

from leastbias.io.tables.categorical import CategoricalColumn, cross_columns
from leastbias.io.tables.columns import ArrayColumn, ColumnType, TextColumn
from leastbias.io.tables.dataframes import create_table
from leastbias.io.tables.grid import Grid, Row
from leastbias.io.tables.header import Header
from leastbias.io.tables.readers import (
    iter_grids,
    read_grid_table,
    read_numeric_table,
    read_table,
)
from leastbias.io.tables.table import Table, check_cell_count
from leastbias.io.tables.text import clean_label, fold_name, format_label, is_missing

__all__ = [
    "ArrayColumn",
    "CategoricalColumn",
    "ColumnType",
    "Grid",
    "Header",
    "Row",
    "Table",
    "TextColumn",
    "check_cell_count",
    "clean_label",
    "create_table",
    "cross_columns",
    "fold_name",
    "format_label",
    "is_missing",
    "iter_grids",
    "read_grid_table",
    "read_numeric_table",
    "read_table",
]
