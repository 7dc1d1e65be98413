"""The cell positions in an OpenDocument sheet, for what calamine does not report."""

import re
from collections.abc import Iterator
from typing import NamedTuple

CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0


class CellRun(NamedTuple):
    """A cell with a value, stored once for `row_count` × `column_count` equal cells."""

    sheet_index: int
    row_index: int
    column_index: int
    row_count: int
    column_count: int
    tag: bytes
    text_size: int


def iter_cell_runs(xml: bytes) -> Iterator[CellRun]:
    sheet_index, row_index, row_count, column_index = -1, 0, 0, 0
    for element in xml.split(b"<table:"):
        tag = element.partition(b">")[0]
        count = _parse_count(tag, b"-repeated")
        if tag.startswith(b"table "):
            sheet_index, row_index, row_count = sheet_index + 1, 0, 0
        elif re.match(rb"table-row(?![-s])", tag):
            row_index, row_count, column_index = row_index + row_count, count, 0
        elif tag.startswith((b"table-cell", b"covered-table-cell")):
            if b"value-type" in tag:
                size = len(element) - len(tag)
                yield CellRun(sheet_index, row_index, column_index, row_count, count, tag, size)
            column_index += count


def find_merged_ranges(xml: bytes, sheet_index: int) -> list[CellRange]:
    ranges = []
    for run in iter_cell_runs(xml) if b"-spanned" in xml else ():
        if run.sheet_index == sheet_index and b"-spanned" in run.tag:
            last_row = run.row_index + _parse_count(run.tag, b"rows-spanned") - 1
            last_column = run.column_index + _parse_count(run.tag, b"columns-spanned") - 1
            ranges.append(((run.row_index, run.column_index), (last_row, last_column)))
    return ranges


def _parse_count(tag: bytes, attribute_suffix: bytes) -> int:
    match = re.search(attribute_suffix + rb'="(\d+)"', tag)
    return int(match[1]) if match else 1
