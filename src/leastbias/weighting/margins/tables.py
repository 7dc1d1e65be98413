"""Extraction of margins from a table whose layout has been inferred."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from leastbias.io.tables import Table, fold_name
from leastbias.notes import emit_note
from leastbias.weighting.margins.layout import MarginLayout, infer_margin_layout
from leastbias.weighting.margins.margin import Level, Margin, make_margin_error
from leastbias.weighting.margins.sample import Sample
from leastbias.weighting.margins.totals import TOTAL_LABEL, select_target_column

_PERCENTAGE_TITLE = re.compile(r"share|prop|per ?cent|pct|%")

# The level in each of a margin's rows, by row index.
_MarginRows = dict[int, Level]


def extract_margins(table: Table, sample: Sample) -> Iterator[Margin]:
    layout = infer_margin_layout(table, sample)
    targets = {
        column: table.get_numeric(column, allow_missing=True).tolist()
        for column in layout.target_columns
    }

    def list_entries(rows: _MarginRows, column: int, *heading: str) -> list[tuple[Level, float]]:
        for row in rows:
            if math.isnan(targets[column][row]):
                location = table.format_location(row, column)
                raise make_margin_error(f"{location}: the target is missing.", location)
        return [((*level, *heading), targets[column][row]) for row, level in rows.items()]

    rows_by_margin = _group_rows(table, layout, targets)
    for names, rows in rows_by_margin.items():
        if len(rows_by_margin) > 1 and _is_grand_total(names, rows, sample):
            emit_note(f"Skipped 1 total of the margins: {table.format_location(min(rows))}.")
        elif layout.heading_variable is not None:
            entries = [
                entry
                for column in targets
                for entry in list_entries(rows, column, table.column_names[column])
            ]
            key = (*names, layout.heading_variable)
            yield from sample.create_margins(key, entries, may_be_percentages=True)
        else:
            columns = [c for c in targets if not all(math.isnan(targets[c][row]) for row in rows)]
            columns = columns or layout.target_columns
            titles = _list_unique_titles(table, columns)
            has_shares = all(_PERCENTAGE_TITLE.search(title.casefold()) for title in titles)
            margins_by_column = [
                sample.create_margins(names, list_entries(rows, c), may_be_percentages=has_shares)
                for c in columns
            ]
            for margins in zip(*margins_by_column, strict=True):
                yield select_target_column(dict(zip(titles, margins, strict=True)), table.name)


def _list_unique_titles(table: Table, columns: Sequence[int]) -> list[str]:
    titles = [table.column_names[column] for column in columns]
    return [
        title if title and titles.count(title) == 1 else f"column {column + 1}"
        for column, title in zip(columns, titles, strict=True)
    ]


def _is_grand_total(names: Sequence[str], rows: _MarginRows, sample: Sample) -> bool:
    if len(rows) > 1:
        return False
    (level,) = rows.values()
    for name, label in zip(names, level, strict=True):
        if not sample.has_column(name):
            is_total = bool(TOTAL_LABEL.fullmatch(label or name))
        else:
            is_total = bool(TOTAL_LABEL.fullmatch(label)) and not sample.has_label(name, label)
        if not is_total:
            return False
    return True


def _group_rows(
    table: Table, layout: MarginLayout, targets: Mapping[int, Sequence[float]]
) -> dict[tuple[str, ...], _MarginRows]:
    """Return the rows of each margin, under the names of its variables."""
    variable_column, level_column = layout.variable_column, layout.level_column
    columns = (variable_column, level_column, *layout.factor_columns)
    texts = {column: table.get_texts(column) for column in columns if column is not None}
    rows_by_margin: dict[tuple[str, ...], _MarginRows] = {}
    first_spellings: dict[tuple[str, ...], tuple[str, ...]] = {}
    variable = ""
    for row in range(len(table)):
        # An empty cell of a frequency table means that the row is not about that variable.
        labels = {name: texts[c][row] for c, name in layout.factor_columns.items() if texts[c][row]}
        if variable_column is not None and level_column is not None:
            variable = texts[variable_column][row] or variable  # may be only on its first row
            label = texts[level_column][row]
            if not label and all(math.isnan(values[row]) for values in targets.values()):
                continue
            labels[variable] = label
        if not labels or "" in labels:
            location = table.format_location(row)
            raise make_margin_error(f"{location}: a target with no variable or level.", location)
        names = first_spellings.setdefault(tuple(map(fold_name, labels)), tuple(labels))
        rows_by_margin.setdefault(names, {})[row] = tuple(labels.values())
    return rows_by_margin
