"""Inference of the footnotes and summary rows that end a table.

Each test counts independent signs that a row is not data. With two signs the row is skipped. With
none it is data. With one it is ambiguous, and the file is rejected with the row's number.
"""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

import numpy as np

from leastbias.errors import InputError
from leastbias.io.tables.grid import Grid, Row, TableLayout, create_ambiguous_row_error
from leastbias.io.tables.header import is_split_sentence
from leastbias.io.tables.numbers import is_number, parse_number
from leastbias.io.tables.table import Table
from leastbias.io.tables.text import is_missing

_FOOTNOTE_WORDS = r"(data )?sources?|(foot)?notes?|n\.?b\.?|quellen?|fuentes?|fonte|bron|notas?"
FOOTNOTE_OPENING = re.compile(rf'"?(({_FOOTNOTE_WORDS})(\(s\))? ?:|[©*†#] )', re.IGNORECASE)
SUMMARY_LABEL = re.compile(
    r"(grand )?(totals?|sum|summe|(ins)?gesamt|totale?|totaal|mean|average):?", re.IGNORECASE
)
# These are ordinary labels too, so their row is a summary only if it holds the columns' sums.
_POSSIBLE_SUMMARY_LABEL = re.compile(r"|(totals?|all|overall)\b.*|.* totals?", re.IGNORECASE)
_STATISTIC_LABEL = re.compile(
    r"(median|count|n|min(imum)?|max(imum)?|s\.?d\.?|std?\.? ?(dev\w*)?|variance):?", re.IGNORECASE
)
_RULE = re.compile(r"[-_=]{5,}")
_MIN_SENTENCE_WORDS = 4
SUM_TOLERANCE = 5e-3  # relative; published totals are rounded
# A row of data is unlikely to equal the sum of this many non-zero values by chance.
_MIN_CONVINCING_TERMS = 4


def find_footnotes(grid: Grid, layout: TableLayout, *, rows_need_number: bool) -> list[int]:
    """Return the numbers of the rows of prose that end the grid."""
    tail = grid.get_tail(layout.first_row)
    width = len(layout.column_names)
    prose_rows: list[Row] = []
    pending_rows: list[Row] = []
    for row in reversed(tail):
        is_prose = _is_prose(row, tail, width)
        if not (is_prose or _is_key_and_text(row, width)):
            break
        # Respondents also give two answers, so such rows count only below an empty row.
        pending_rows.insert(0, row)
        is_first_of_block = row.number > 1 and grid.is_empty_row(row.number - 1)
        if is_first_of_block or (is_prose and len(pending_rows) == 1):
            prose_rows, pending_rows = pending_rows + prose_rows, []
    if not prose_rows:
        return []
    first_rows = [row for row in grid.head if row.number >= layout.first_row]
    # In a table of one column of text, every row looks like prose.
    body = [row for row in first_rows if row.number < prose_rows[0].number] or first_rows[:1]
    is_separated = False
    for index, row in enumerate(prose_rows):
        if row.number <= body[0].number or row.number in grid.keep_rows:
            continue
        is_separated |= grid.is_empty_row(row.number - 1)
        column_index, text = next(pair for pair in enumerate(row.texts) if pair[1])
        column = _get_values(body, column_index)
        has_keyword = bool(
            FOOTNOTE_OPENING.match(text)
            or re.fullmatch(_FOOTNOTE_WORDS, text, re.I)
            or _RULE.fullmatch(text)
            or (is_separated and text.endswith(":"))
        )
        is_among_numbers = _is_numeric(column) and (has_keyword or " " in text)
        is_short = len(row.cells) < width <= min(len(other.cells) for other in body)
        is_misfit = is_short or len(row.texts) > width
        max_word_count = max((len(value.split()) for value in column), default=0)
        word_count = len(" ".join(row.texts).split())
        is_sentence = word_count >= max(_MIN_SENTENCE_WORDS, 2 * max_word_count + 1)
        # Respondents also follow empty rows and write long answers, so these signs only confirm.
        weak_count = is_separated + is_sentence + rows_need_number
        strong_count = has_keyword + is_among_numbers + is_misfit
        is_footnote = strong_count >= 2 or (strong_count and is_separated) or weak_count >= 2
        if is_footnote or (strong_count and rows_need_number):
            return [
                other.number for other in prose_rows[index:] if other.number not in grid.keep_rows
            ]
        if has_keyword or is_among_numbers or (is_short and not layout.allows_short_rows):
            raise create_ambiguous_row_error(grid.name, row, "a footnote")
    return []


def _is_prose(row: Row, table_rows: Sequence[Row], width: int) -> bool:
    first, *others = filter(None, row.texts)
    if is_number(first) or is_missing(first):
        return False
    if not others:
        return True
    if keyword := FOOTNOTE_OPENING.match(first):
        is_keyword_cell = keyword.end() == len(first) and not any(map(is_number, others))
        return is_keyword_cell or len(row.cells) != width or is_split_sentence(row, table_rows)
    return len(row.cells) != width and is_split_sentence(row, table_rows)


def _is_key_and_text(row: Row, width: int) -> bool:
    """Return whether the row can be a numbered footnote or a detail such as "Date:,2024-01-02"."""
    texts = row.texts
    return len(texts) == 2 < width and (texts[0].endswith(":") or not is_number(texts[1]))


def find_summary_rows(grid: Grid, layout: TableLayout) -> list[int]:
    """Return the numbers of the rows of totals or means at the end or the start of the table."""

    def is_in_table(row: Row) -> bool:
        is_within = layout.first_row <= row.number <= layout.last_row
        return is_within and row.number not in layout.skipped_rows

    def has_summary_label(row: Row) -> bool:
        if row.number in grid.keep_rows:
            return False
        if SUMMARY_LABEL.fullmatch(_get_label(row)):
            return True
        label = row.texts[0]
        is_repeated = any(o.cells[0].strip() == label for o in first_rows if o.number != row.number)
        return bool(_POSSIBLE_SUMMARY_LABEL.fullmatch(label)) and not is_repeated

    def is_statistic(row: Row) -> bool:
        is_kept = row.number in grid.keep_rows
        return not is_kept and bool(_STATISTIC_LABEL.fullmatch(_get_label(row)))

    first_rows = list(filter(is_in_table, grid.head))
    tail = filter(is_in_table, reversed(grid.get_tail(layout.first_row)))
    last_rows = list(takewhile(lambda row: has_summary_label(row) or is_statistic(row), tail))
    # Max is also a name, so a statistic counts only below a total or a mean.
    candidates = {row.number: row for row in dropwhile(is_statistic, reversed(last_rows))}
    candidates |= {row.number: row for row in first_rows[:1] if has_summary_label(row)}
    if not candidates or len(first_rows) < len(candidates) + 2:
        return []
    table = grid.extract_table(layout)
    is_candidate = np.isin(table.row_numbers, list(candidates))
    body = table.select_rows(np.flatnonzero(~is_candidate))
    numbers: list[int] = []
    for index in np.flatnonzero(is_candidate).tolist():
        row = candidates[int(table.row_numbers[index])]
        summary = table.select_rows(np.array([index]))
        texts = [summary.get_texts(column)[0] for column in range(len(table.columns))]
        if is_statistic(row):
            sign_count = 2 if row.number - 1 in numbers else 0
        else:
            sign_count = _count_summary_signs(texts, body)
        if sign_count == 1:
            raise create_ambiguous_row_error(grid.name, row, "a summary of the other rows")
        if sign_count > 1:
            numbers.append(row.number)
    return numbers


def _get_label(row: Row) -> str:
    return next(filter(None, row.texts))


def _count_summary_signs(texts: list[str], body: Table) -> int:
    label_index = next(index for index, text in enumerate(texts) if text)
    if needs_sums := not SUMMARY_LABEL.fullmatch(texts[label_index]):
        label_index = 0
    is_among_numbers = body.is_numeric(label_index) and not needs_sums
    if not is_among_numbers and texts[label_index] in body.get_categorical(label_index).levels:
        return 0  # Total is also a brand
    has_empty_label, matches = False, []
    for index, text in enumerate(texts):
        if index == label_index:
            continue
        if not body.is_numeric(index):
            column = body.get_categorical(index).drop_unused_levels().mask_missing()
            if not is_missing(text) and text in column.levels:
                return int(is_among_numbers)
            has_empty_label |= not text and "" not in column.levels
        elif is_number(text):
            matches.append(_count_summed_terms(text, body, index))
    match_count = sum(term_count > (1 if needs_sums else 0) for term_count in matches)
    is_aggregate = 2 * match_count > len(matches)
    if needs_sums and not is_aggregate:
        return 0
    is_convincing = is_aggregate and (match_count > 1 or max(matches) >= _MIN_CONVINCING_TERMS)
    return is_among_numbers + has_empty_label + is_aggregate + is_convincing


def _count_summed_terms(text: str, body: Table, index: int) -> int:
    """Return the number of non-zero values if `text` is their sum, 1 if their mean, or else 0."""
    try:
        values = body.get_numeric(index, allow_missing=True)
    except InputError:
        return 0
    values = values[~np.isnan(values)]
    readings = [value for separator in ".," if (value := parse_number(text, separator))]
    if np.isclose(readings, values.sum(), rtol=SUM_TOLERANCE, atol=0).any():
        return int(np.count_nonzero(values))
    is_mean = np.isclose(readings, values.mean(), rtol=SUM_TOLERANCE, atol=0).any()
    return int(is_mean and np.ptp(values) > 0)


def _get_values(rows: Sequence[Row], column_index: int) -> list[str]:
    cells = (row.cells[column_index] for row in rows if column_index < len(row.cells))
    return [cell.strip() for cell in cells if not is_missing(cell)]


def _is_numeric(values: Sequence[str]) -> bool:
    return bool(values) and all(map(is_number, values))
