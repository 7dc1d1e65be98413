"""Inference of the row that names a table's columns."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from typing import NamedTuple

from leastbias.errors import InputError
from leastbias.io.tables.grid import Grid, Row, create_ambiguous_row_error
from leastbias.io.tables.numbers import is_number
from leastbias.io.tables.table import MAX_QUOTED_LENGTH
from leastbias.io.tables.text import is_missing

_EVIDENCE_ROW_COUNT = 50
_MAX_DETAIL_ROWS = 20  # an empty row further down lies among the data
_MIN_UNIT_TABLE_ROWS = 3  # the units, and two rows to show which columns hold numbers
_BRACKETS_OR_DASHES = re.compile(r"\(.*\)|\[.*\]|:?[-=]{2,}:?")
_UNIT = re.compile(
    r"([kcmµn]?([mgsVAWJlL]|Hz|Pa|mol)|[hKN%$€£]|°[CF]?|min|sec|in|ft|lbs?|ppm|a\.u\.|USD|EUR|GBP"
    r"|(year|month|week|day|hour|minute|second)s?)(\^?[23²³])?(/\w+)?"
)
_QUALTRICS_NAMES = ("responseid", "startdate")


class Header(NamedTuple):
    """The names of the columns, which stand in rows `first_row` to `last_row`.

    A table without a header has `first_row` = `last_row` + 1, its first row of data.
    """

    column_names: Sequence[str]
    first_row: int
    last_row: int
    allows_short_rows: bool = False


def is_split_sentence(row: Row, table_rows: Sequence[Row]) -> bool:
    """Return whether the row is prose that its own commas split, leaving a blank after each."""

    def is_padded(cells: list[str]) -> bool:
        later_cells = [cell for cell in cells[1:] if cell.strip()]
        return bool(later_cells) and all(cell.startswith(" ") for cell in later_cells)

    if not is_padded(row.cells):
        return False
    return 2 * sum(is_padded(other.cells) for other in table_rows) < len(table_rows)


def infer_header(grid: Grid) -> Header:
    """Return the first row that is not a title, a comment or a row of group names."""
    head = grid.head
    texts = [row.texts for row in head]
    typical_count = _compute_cell_median([len(cells) - cells.count("") for cells in texts])
    width = _compute_cell_median(list(map(len, texts)))
    for index, row in enumerate(head):
        below = head[index + 1 : index + 2 + _EVIDENCE_ROW_COUNT]
        names = texts[index]
        if not below or row.number in grid.keep_rows:
            break
        if len(names) - names.count("") >= typical_count and len(names) >= width:
            if not _is_title(grid, row, below):
                break
        elif names := _infer_partial_names(grid, row, below, width):
            break
    # A spreadsheet pads the header above remarks that stand beside the table.
    extents = [
        len(cells)
        for other, cells in zip(head[index:], texts[index:], strict=True)
        if len(other.cells) == len(row.cells)
    ]
    names = names + [""] * (max(extents) - len(names))
    allows_short_rows = grid.dialect.delimiter == "\t"  # editors trim trailing tabs
    return Header(names, row.number, row.number, allows_short_rows)


def _is_title(grid: Grid, row: Row, below: Sequence[Row]) -> bool:
    """Judge a row that has as many filled cells as the rows of the table."""
    is_separated = grid.is_empty_row(below[0].number - 1)
    if is_split_sentence(row, below):
        if is_separated or not any(map(is_number, below[0].texts)):
            return True
    elif not re.match(r"#\s|\w.*:$", row.texts[0]):
        # The details of an export end at an empty row, and none of them fits the table.
        gaps = (i for i, other in enumerate(below) if grid.is_empty_row(other.number - 1))
        if (start := next(gaps, _MAX_DETAIL_ROWS)) >= _MAX_DETAIL_ROWS:
            return False
        details, below = below[:start], below[start:]
        if len(below[0].texts) < len(row.texts) or any(
            _compare_with_columns(other, [*details[index + 1 :], *below[1:]]).has_data
            for index, other in enumerate(details)
        ):
            return False
    evidence = _compare_with_columns(below[0], below[1:])
    return bool(evidence.name_count) and not evidence.has_data


def _infer_partial_names(grid: Grid, row: Row, below: Sequence[Row], width: int) -> list[str]:
    """Return the names if the row is a header that leaves some columns unnamed."""
    names = row.texts
    name_count = sum(map(bool, names))
    is_lone_title = name_count == 1 and bool(names[0]) and len(row.cells) >= width
    if is_lone_title or names[0].startswith("# ") or is_split_sentence(row, below):
        return []
    # This row is a title if the first row that spans the table can be the header.
    start = next((index for index, other in enumerate(below) if len(other.texts) >= width), 0)
    evidence = _compare_with_columns(below[start], below[start + 1 :])
    if len(names) >= width:  # pandas leaves its index unnamed
        is_plausible = 2 * name_count >= width and not evidence.name_count
        return names if evidence.has_data or is_plausible else []
    if grid.is_empty_row(below[start].number - 1) and not evidence.has_label:
        return []
    is_data = evidence.has_label or evidence.number_count > evidence.name_count
    if len(row.cells) >= width:  # a spreadsheet's author leaves any column unnamed
        is_data = evidence.has_label or (is_data and not evidence.name_count)
        return names + [""] * (width - len(names)) if is_data else []
    # R writes no cell at all above its row names.
    row_names = [other.texts[0] for other in below]
    if name_count != width - 1 or len(set(row_names)) < len(row_names):
        return []
    is_evident = (is_data and name_count > 1) or (name_count > 2 and not evidence.name_count)
    return ["", *names] if is_evident or is_number(row_names[0]) else []


class _Evidence(NamedTuple):
    """How the cells of a row compare with the columns below them."""

    name_count: int  # texts above numbers
    number_count: int  # numbers above numbers
    has_label: bool  # a text that recurs in its column

    @property
    def has_data(self) -> bool:
        return self.has_label or self.number_count > 0


def _compare_with_columns(row: Row, below: Sequence[Row]) -> _Evidence:
    name_count, number_count, has_label = 0, 0, False
    for first, *others in zip_longest(*(other.texts for other in (row, *below)), fillvalue=""):
        values = [text for text in others if not is_missing(text)]
        if is_missing(first) or not values:
            continue
        is_numeric = 2 * sum(map(is_number, values)) > len(values)
        if is_numeric and is_number(first):
            number_count += 1
        elif first in values:
            has_label = True
        elif is_numeric:
            name_count += 1
    return _Evidence(name_count, number_count, has_label)


def find_qualtrics_rows(grid: Grid, header: Header) -> list[int]:
    """Return the numbers of the rows of question texts and import ids below the names."""
    rows = [row for row in grid.head if row.number > header.last_row][:2]
    for index, row in enumerate(rows):
        if row.texts[0].startswith('{"ImportId"'):
            return [other.number for other in rows[: index + 1]]
    first_texts = rows[0].texts if rows else []
    has_questions = any(text.replace(" ", "").lower() in _QUALTRICS_NAMES for text in first_texts)
    return [rows[0].number] if has_questions else []


def find_unit_rows(grid: Grid, header: Header) -> list[int]:
    """Return the number of a row of units or dashes below the names, if there is one.

    Any other row there that has only text above the columns of numbers is ambiguous.
    """
    rows = [row for row in grid.head if row.number > header.last_row][:_EVIDENCE_ROW_COUNT]
    if len(rows) < _MIN_UNIT_TABLE_ROWS or rows[0].number in grid.keep_rows:
        return []
    row, texts = rows[0], list(filter(None, rows[0].texts))
    if any(map(is_number, texts)):
        return []
    evidence = _compare_with_columns(row, rows[1:])
    if evidence.has_data or not evidence.name_count:
        return []
    if all(map(_BRACKETS_OR_DASHES.fullmatch, texts)):
        return [row.number]
    if row.texts[0] and evidence.name_count == 1:  # a respondent's answer, such as "85+"
        return []
    units = [text for text in texts if text != "-"]  # a column without a unit
    if len(units) <= evidence.name_count and all(map(_UNIT.fullmatch, units)):
        return [row.number]
    if row.texts[0] and len(set(texts[1:])) == 1:  # the same answer to each question
        return []
    raise create_ambiguous_row_error(grid.name, row, "a second row of the header")


def infer_numeric_header(grid: Grid) -> Header:
    """Find where the rows of numbers start. The line above them may name the columns."""
    head = grid.head
    numeric_widths = list(map(_measure_numeric_width, head))
    if not any(numeric_widths):
        raise _create_no_numbers_error(grid)
    typical_width = _compute_median(list(filter(None, numeric_widths)))
    start = next(
        index
        for index, row in enumerate(head)
        if numeric_widths[index] >= typical_width or row.number in grid.keep_rows
    )
    while start and _is_damaged_data_row(head[start - 1], head[start]):
        start -= 1
    first = head[start]
    filled_indices = [index for index, text in enumerate(first.texts) if text]
    rows_above = sorted(row for row in (*head[:start], *grid.comments) if row < first)
    for row in reversed(rows_above[-2:]):
        names = [name for cell in row.cells if (name := cell.strip().lstrip("#").strip())]
        # The first row of numbers may have an empty cell under a name.
        indices = filled_indices if len(names) == len(filled_indices) else range(len(first.cells))
        if len(names) == len(indices) and all(any(map(str.isalpha, name)) for name in names):
            names_by_index = dict(zip(indices, names, strict=True))
            all_names = [names_by_index.get(index, "") for index in range(indices[-1] + 1)]
            return Header(all_names, row.number, first.number - 1)
    width = max(len(first.texts), _compute_median([len(row.texts) for row in head[start:]]))
    return Header([""] * width, first.number, first.number - 1)


def _measure_numeric_width(row: Row) -> int:
    """Return the number of filled cells if at least half of them are numbers, and otherwise 0."""
    texts = list(filter(None, row.texts))
    number_count = sum(is_number(text) or text.lower() in ("nan", "inf") for text in texts)
    return len(texts) if 2 * number_count >= len(texts) else 0


def _is_damaged_data_row(row: Row, next_row: Row) -> bool:
    """Such a row is read as data, so that its invalid or absent cell is reported."""
    if len(row.cells) == 1:  # a count of the rows, as some programs write
        return False
    starts_like_data = len(row.cells) == len(next_row.cells) and is_number(row.texts[0])
    return starts_like_data or all(is_number(text) or is_missing(text) for text in row.texts)


def _create_no_numbers_error(grid: Grid) -> InputError:
    for row in grid.head[1:]:
        for text in row.texts:
            if text and not is_number(text):
                return InputError(
                    f"{grid.name} has no rows of numbers. In row {row.number}, "
                    f"{text[:MAX_QUOTED_LENGTH]!r} is not one.",
                    location=f"{grid.name}, row {row.number}",
                )
    return InputError(f"{grid.name} has no rows of numbers.", location=grid.name)


def _compute_median(counts: Sequence[int]) -> int:
    return sorted(counts)[len(counts) // 2]  # `statistics` is slow to import


def _compute_cell_median(counts: Sequence[int]) -> int:
    """Return the median over cells and not rows, since titles may outnumber a table's rows."""
    ordered = sorted(counts)
    return ordered[bisect_left(list(accumulate(ordered)), sum(ordered) / 2)]
