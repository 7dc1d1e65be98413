"""Observations, from which facts take their targets."""

import os
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from leastbias.distribution.support import Support
from leastbias.errors import InputError
from leastbias.facts import WeightedSample
from leastbias.facts.expressions import format_value
from leastbias.io.files import InputFile, read_bytes
from leastbias.io.tables import (
    Header,
    Table,
    create_table,
    iter_grids,
    read_grid_table,
)
from leastbias.io.tables.numbers import is_number
from leastbias.io.tables.readers import parse_numeric_table_bytes, parse_table_bytes
from leastbias.notes import capture_notes, emit_notes
from leastbias.types import PathLike
from leastbias.validation import as_real_array

# A data frame is an `ArrayLike`.
DataLike = ArrayLike | Mapping[str, ArrayLike] | PathLike


def load_data_table(data: DataLike, support: Support) -> Table:
    """Accept a path, a frame, a dict of columns, or values with a column for each variable."""
    if isinstance(data, str | os.PathLike):
        return _read_data_file(InputFile(data), support)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        return create_table(data, "data")
    is_numeric = all(map(support.is_numeric, support.axes))
    values = as_real_array("data", data) if is_numeric else np.array(data, dtype=object)
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2 or values.shape[1] != len(support.axes):
        message = f"`data` needs a column for each variable: {', '.join(support.axes)}."
        raise InputError(message, parameter="data")
    return create_table(dict(zip(support.axes, values.T, strict=True)), "data")


def _read_data_file(file: InputFile, support: Support) -> Table:
    """A file whose first row is an observation has no header."""
    content = read_bytes(file)
    with capture_notes() as notes:
        table = parse_table_bytes(content, file)
    names, is_text_file = table.column_names, table.columns[0].is_untyped
    if is_text_file and all(map(is_number, names)):
        return parse_numeric_table_bytes(content, file)
    if is_text_file and len(names) == 1 and support.is_univariate:
        (variable,) = support.axes
        if not support.is_numeric(variable) and support.contains({variable: np.array(names)}).all():
            grid = next(iter_grids(content, file))
            first_row = grid.head[0].number
            return read_grid_table(grid, Header([""], first_row, first_row - 1))
    emit_notes(notes)
    return table


def create_observed_sample(table: Table, support: Support) -> WeightedSample:
    """Return the support's variables in `table`. Every row must be one of its outcomes."""
    if not len(table):
        raise InputError(f"{table.name} has no rows.", parameter="data", location=table.name)
    is_single_column = len(table.columns) == 1 and support.is_univariate
    columns = {}
    for name in support.axes:
        column_index = 0 if is_single_column else table.get_column_index(name)
        if support.is_numeric(name):
            columns[name] = support.snap_numbers(name, table.get_numeric(column_index))
        else:
            levels, codes = table.get_levels(column_index)
            columns[name] = np.array(levels)[codes]
        is_outcome = support.select_axis(name).contains(columns)
        if not is_outcome.all():
            row_index, other_count = int(is_outcome.argmin()), int((~is_outcome).sum()) - 1
            others = f" (nor are {other_count:,} more)" if other_count else ""
            raise table.create_error(
                row_index,
                column_index,
                f"{format_value(columns[name][row_index])} is not among the outcomes of "
                f"{name}{others}. Widen the support, or leave such rows out.",
            )
    return WeightedSample(columns, np.full(len(table), 1 / len(table)))
