"""Reading the cells of a table as violations, counts and labels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.grammar.data import MAX_MAGNITUDE
from leastbias.io.tables import CategoricalColumn, Table
from leastbias.io.tables.numbers import is_number
from leastbias.notes import emit_note
from leastbias.types import BoolArray, FloatArray, IndexArray

_ASTERISKS = re.compile(r"[*! ]+")
# Not a power of two, at which the columns of a block would compete for one cache line.
_TRANSPOSE_BLOCK_ROWS = 5000
_MIN_INT8 = -128  # which cannot be negated


def is_violation(text: str) -> bool:
    """Return whether `text` is a number or asterisks, with or without the "!" of a fatal one."""
    return bool(_ASTERISKS.fullmatch(text)) or is_number(text.removesuffix("!"))


def read_counts(table: Table, index: int) -> FloatArray:
    counts = table.get_numeric(index, fill_value=0.0)
    _check_magnitude(table, index, counts)
    if counts.min() < 0:
        row = int(np.argmax(counts < 0))
        raise table.create_error(row, index, f"the count {counts[row]:g} is negative.")
    return counts


def read_violation_column(table: Table, index: int) -> NDArray[Any]:
    """Return small integers as int8, so that a large file is never in memory twice."""
    if (integers := table.get_column(index).cast_to_int8()) is not None:
        return integers
    values = table.get_numeric(index, fill_value=0.0, rewrite=_count_asterisks)
    with np.errstate(invalid="ignore"):  # a value that does not fit fails the comparison below
        integers = values.astype(np.int8)
    if np.array_equal(integers, values) and integers.min() > _MIN_INT8:
        return integers
    _check_magnitude(table, index, values)
    return values


def read_violations(table: Table, indices: Sequence[int]) -> NDArray[Any]:
    """Return the matrix with one column for each of `indices`, as int8 if all values fit."""
    columns = [read_violation_column(table, index) for index in indices]
    dtype = np.int8 if all(column.dtype == np.int8 for column in columns) else np.float64
    violations = np.empty((len(table), len(columns)), dtype)
    for start in range(0, len(table), _TRANSPOSE_BLOCK_ROWS):
        rows = slice(start, start + _TRANSPOSE_BLOCK_ROWS)
        violations[rows] = np.array([column[rows] for column in columns]).T
    if all(column.max() <= 0 for column in columns) and violations.any():
        emit_note(f"{table.name} writes violations as negative numbers. They were negated.")
        np.abs(violations, out=violations)
    return violations


def read_labels(table: Table, index: int) -> CategoricalColumn:
    """Return a column whose levels are distinct, so that equal codes mean equal labels."""
    levels, codes = table.get_levels(index)
    return CategoricalColumn(levels, codes, is_compact=True)


def find_filled_cells(labels: CategoricalColumn) -> BoolArray:
    """Return which cells of a result of `read_labels` are not empty."""
    try:
        return labels.codes != labels.levels.index("")
    except ValueError:
        return np.ones(len(labels), bool)


def find_filled_values(table: Table, index: int) -> BoolArray:
    """Return which cells of a column of counts or violations are not empty."""
    return ~np.isnan(table.get_numeric(index, allow_missing=True, rewrite=_count_asterisks))


def find_last_true(mask: BoolArray) -> IndexArray:
    """For each index, return the last index up to it at which `mask` is true, or else 0."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), 0))


def _count_asterisks(text: str) -> str:
    return str(text.count("*")) if _ASTERISKS.fullmatch(text) else text.removesuffix("!")


def _check_magnitude(table: Table, index: int, values: FloatArray) -> None:
    if max(values.max(), -values.min()) >= MAX_MAGNITUDE:
        row = int(np.abs(values).argmax())
        raise table.create_error(row, index, f"{values[row]:g} exceeds {MAX_MAGNITUDE:g}.")
