"""Inference of a text file's delimiter, and of whether its quotation marks are quoting."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from leastbias.errors import InputError
from leastbias.io.tables.footer import FOOTNOTE_OPENING
from leastbias.io.tables.grid import Row
from leastbias.io.tables.numbers import is_number, parse_number
from leastbias.io.tables.text import is_missing

WHITESPACE = " "
# In order of priority. A comma is last, since it also separates decimals and clauses.
_DELIMITERS = "\t;|,"
_NUMBERS_BETWEEN_BLANKS = re.compile(r"\s*([^\s;]*[\d.]\s+)+[^\s;]*[\d.]\s*")
_MIN_TABLE_LINES = 3


def infer_delimiter(lines: Sequence[str], name: str, *, is_numeric: bool) -> str:
    """Return the delimiter that splits the most of these first lines into equally many cells."""
    # Footnotes may outnumber the rows of a short table.
    for index in range(_MIN_TABLE_LINES, len(lines)):
        if FOOTNOTE_OPENING.match(lines[index]) and all(
            re.search(r"[\t,;|]\W*\d", line) for line in lines[index - 2 : index]
        ):
            lines = lines[:index]
            break
    scores, text = {}, "".join(lines)
    for delimiter in _DELIMITERS:
        if delimiter not in text:
            continue
        widths = _count_cells(lines, delimiter)
        split_widths = [width for width in widths if width > 1]
        # Titles may outnumber the rows too. Commas prove little, since free text has them.
        ends_in_table = (
            delimiter != ","
            and len(split_widths) >= _MIN_TABLE_LINES
            and len(set(widths[-len(split_widths) :])) == 1 < widths[-1]
        )
        if split_widths and (2 * len(split_widths) >= len(widths) or ends_in_table):
            is_uniform = len(set(widths)) == 1
            # Editors trim trailing tabs, so unequal rows do not count against a tab.
            score = len(split_widths) if delimiter == "\t" else max(Counter(split_widths).values())
            scores[delimiter] = (is_uniform, score)
    if not scores:
        if is_numeric or _is_aligned_by_blanks(lines):
            return WHITESPACE
        return next((char for char in "\t;," if lines and char in lines[0]), ",")
    delimiter = max(scores, key=scores.__getitem__)
    if is_numeric:
        has_blank_in_name = "\t" in lines[0] and re.search(r"[^\W\d] \S", lines[0])
        has_empty_cell = any(re.search(r"\S\t\t+\S", line) for line in lines)
        if delimiter == "\t":
            is_tabular = has_empty_cell and scores[delimiter][0]
            return delimiter if has_blank_in_name or is_tabular else WHITESPACE
        # In "1,5  2,5" the commas are decimal separators.
        return WHITESPACE if _NUMBERS_BETWEEN_BLANKS.fullmatch(lines[-1]) else delimiter
    return "\t" if delimiter == "," and _is_decimal_comma_column(lines, name) else delimiter


def _count_cells(lines: Sequence[str], delimiter: str) -> list[int]:
    try:
        return list(map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    except csv.Error:
        return [line.count(delimiter) + 1 for line in lines]


def _is_aligned_by_blanks(lines: Sequence[str]) -> bool:
    """One column of labels such as "age 18" is not two: a header must be split likewise."""
    if not lines or not re.search(r"\s[-+.]?\d", lines[-1]):
        return False
    rows = [line.split() for line in lines]
    table = [cells for cells in rows if len(cells) == len(rows[-1])]
    has_header = not any(map(is_number, table[0])) and 2 * len(table) > len(rows)
    return len(table) == len(rows) or has_header or all(line.startswith('"') for line in lines)


def _is_decimal_comma_column(lines: Sequence[str], name: str) -> bool:
    """Return whether the lines are one column, such as "x", "1,5", "3,25"."""
    header, *body = (line.strip() for line in lines)
    if "," in header or not all(is_missing(x) or parse_number(x, ",") is not None for x in body):
        return False
    if len(body) > 1 and all(x.startswith(f"{number},") for number, x in enumerate(body, 1)):
        location = f"{name}, row 2"
        raise InputError(
            f"{location}: {body[0]!r} can be a number with a decimal comma, or a row name and a "
            "value. Write decimal points, or give each column a name.",
            location=location,
        )
    return True


def has_literal_quotes(
    quoted_rows: Iterable[tuple[Row, list[str]]],
    width: int,
    delimiter: str,
    name: str,
    keep_rows: frozenset[int],
) -> bool:
    """Return whether quotation marks that pair up are text, like inches or stress in X-SAMPA.

    Two such marks enclose delimiters and line ends, and merge rows. `quoted_rows` holds each
    record that has a mark, parsed with quoting, and the physical lines that it spans.
    """
    is_literal, ambiguous_row = False, None
    for row, lines in quoted_rows:
        literal_rows = [line.split(delimiter) for line in lines]
        if len(lines) == 1 and len(literal_rows[0]) == len(row.cells):
            continue
        min_width = width // 2 + 1 if delimiter == "\t" else width
        if not all(min_width <= len(cells) <= width for cells in literal_rows):
            return False
        if len(lines) == 1:
            is_literal |= delimiter == "\t" and len(literal_rows[0]) == width
            continue
        enclosed_count = sum(cell.count(delimiter) for cell in row.cells)
        if row.number in keep_rows or (not enclosed_count and len(row.cells) == width > 1):
            return False
        # The lines are rows of their own if they have numbers where the first line has them.
        numeric_columns = [
            column for column in zip(*literal_rows, strict=False) if is_number(column[0])
        ]
        is_confirmed = any(all(map(is_number, column)) for column in numeric_columns)
        is_contradicted = any(
            not (is_number(cell) or is_missing(cell.strip('"')))
            for column in numeric_columns
            for cell in column
        )
        if is_contradicted and not is_confirmed:
            return False
        # A line of prose with one delimiter would be confirmed too easily.
        if (is_confirmed and enclosed_count >= 2 * (len(lines) - 1)) or row.number + 1 in keep_rows:
            is_literal = True
        else:
            ambiguous_row = ambiguous_row or row
    if ambiguous_row is not None and not is_literal:
        number = ambiguous_row.number
        location = f"{name}, row {number}"
        raise InputError(
            f"{location}: its quotation marks enclose lines that can also be rows of their own. "
            f"Pass --keep-rows {number} if it is one row, or --keep-rows {number + 1} if the marks "
            "are text (keep_rows= in Python).",
            parameter="keep_rows",
            location=location,
        )
    return is_literal
