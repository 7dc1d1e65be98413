"""Inference of which columns of a table of margins hold the levels, and which the targets."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from leastbias.io.tables import Table
from leastbias.io.tables.numbers import is_number
from leastbias.report import format_list
from leastbias.weighting.margins.margin import CROSS_SEPARATORS, make_margin_error
from leastbias.weighting.margins.sample import Sample

VARIABLE_TITLE = re.compile(r"var(iable)?s?|column|margin|question|dimension|attribute|factor")
_LEVEL_TITLE = re.compile(r"levels?|category|label|code|answer|response|class|value")
_TARGET_TITLE = re.compile(
    r"(target|share|prop|perc|per cent|pct|%|count|freq|pop|total|weight|fraction|number).*"
    r"|n|value|persons"
)
_NON_TARGET_TITLE = re.compile(
    r"(.*[ _.])?(code|id|year|date|period|order|rank|index|se|moe|error)|unnamed: 0"
)
_CORNER_SEPARATOR = re.compile(r"[/\\×*]| by ")


class MarginLayout(NamedTuple):
    """The roles of a table's columns, by index.

    Attributes
    ----------
    variable_column, level_column : int or None
        The column that names a variable in each row, and the one that holds its level.
    factor_columns : dict
        The columns that each hold the levels of one variable, and that variable's name.
    target_columns : list of int
    heading_variable : str or None
        In a two-way table, the variable whose levels head the target columns.
    """

    variable_column: int | None
    level_column: int | None
    factor_columns: dict[int, str]
    target_columns: list[int]
    heading_variable: str | None


def infer_margin_layout(table: Table, sample: Sample) -> MarginLayout:
    titles = [name.casefold() for name in table.column_names]
    columns = [i for i, title in enumerate(titles) if title or not _is_row_index(table, i)]
    variable_column = _find_variable_column(table, titles, columns, sample)
    columns = [index for index in columns if index != variable_column]
    level_column = None
    if variable_column is not None and columns:
        level_column = _find_level_column(table, titles, columns, sample)
        columns.remove(level_column)

    factors, heading_variable = _find_factor_columns(
        table, titles, columns, sample, has_level_column=level_column is not None
    )
    others = [index for index in columns if index not in factors]
    numeric = [index for index in others if table.is_numeric(index)]
    targets = [index for index in numeric if not _NON_TARGET_TITLE.fullmatch(titles[index])]
    named_targets = [index for index in targets if titles[index] in ("target", "targets")]
    is_too_narrow = len(numeric) < 2 and len(others) < 3
    if named_targets or is_too_narrow:
        targets, heading_variable = named_targets or targets, None
    elif heading_variable is None and not all(_TARGET_TITLE.fullmatch(titles[i]) for i in others):
        headings = [titles[index] for index in (numeric if len(numeric) > 1 else others)]
        candidates = sample.find_columns(headings, factors.values())
        heading_variable = _select_unique_variable(table, candidates, "headings")

    if heading_variable is not None:
        # A heading such as SE may be a region, and not a standard error.
        targets = [
            i for i in others if i in targets or sample.has_label(heading_variable, titles[i])
        ]
        row_label_column = next((index for index in others if index not in targets), None)
        if not factors and level_column is None and row_label_column is not None:
            candidates = sample.find_columns(table.get_texts(row_label_column), [heading_variable])
            if name := _select_unique_variable(table, candidates, "rows"):
                factors = {row_label_column: name}
    elif len(targets) < 2 and columns and is_number(titles[columns[-1]]):
        message = f"{table.name} needs a header, such as: variable, level, target."
        raise make_margin_error(message, table.name)

    if not targets:  # a column titled as a target is then reported at its first invalid cell
        targets = [i for i in (*others, *factors) if _TARGET_TITLE.fullmatch(titles[i])][:1]
        factors = {index: name for index, name in factors.items() if index not in targets}
    if not targets or (not factors and level_column is None):
        raise make_margin_error(
            f"{table.name} has the columns {format_list(table.column_names)}. Margins need either "
            "variable, level and target, or columns named as in the sample and one named target.",
            table.name,
        )
    return MarginLayout(variable_column, level_column, factors, targets, heading_variable)


def _is_row_index(table: Table, index: int) -> bool:
    """Return whether a column is empty or only numbers the rows."""
    texts = table.get_texts(index)
    return not any(texts) or (index == 0 and all(map(str.isdecimal, texts)))


def _find_variable_column(
    table: Table, titles: Sequence[str], columns: Sequence[int], sample: Sample
) -> int | None:
    for index in columns:
        if VARIABLE_TITLE.fullmatch(titles[index]) and not sample.has_column(titles[index]):
            return index
    for index in columns[:-2]:  # a level and a target must follow
        names = (re.split(f"[{CROSS_SEPARATORS}]", text)[0] for text in table.get_texts(index))
        if any(sample.has_column(name.strip()) for name in names):
            return index
    return None


def _find_level_column(
    table: Table, titles: Sequence[str], columns: Sequence[int], sample: Sample
) -> int:
    if len(columns) <= 2 and not _LEVEL_TITLE.fullmatch(titles[columns[-1]]):
        return columns[0]
    candidates = [index for index in columns if _LEVEL_TITLE.fullmatch(titles[index])]
    level_column = min(candidates, key=lambda i: sample.has_column(titles[i]), default=columns[0])
    other_column = next((index for index in columns if index != level_column), level_column)
    # "value" may title the levels or the targets.
    if titles[level_column] == "value" and not table.is_numeric(other_column):
        return other_column
    return level_column


def _find_factor_columns(
    table: Table,
    titles: Sequence[str],
    columns: Sequence[int],
    sample: Sample,
    *,
    has_level_column: bool,
) -> tuple[dict[int, str], str | None]:
    """Return the columns named as in the sample, and the heading variable that a corner names."""
    factors = {i: table.column_names[i] for i in columns if sample.has_column(titles[i])}
    heading_variable = None
    if columns and columns[0] not in factors:
        corner = [name.strip() for name in _CORNER_SEPARATOR.split(titles[columns[0]])]
        if len(corner) == 2 and all(map(sample.has_column, corner)):
            factors[columns[0]], heading_variable = corner
    if any(table.is_numeric(index) for index in columns if index not in factors):
        # Without a column of levels, the first factor is needed whatever it holds.
        optional = list(factors) if has_level_column else list(factors)[1:]
        for index in optional:
            if _has_target_values(table, index, factors[index], sample):
                del factors[index]
    return factors, heading_variable


def _has_target_values(table: Table, index: int, name: str, sample: Sample) -> bool:
    """Return whether a column holds targets, although the sample has a column of its name."""
    texts = table.get_texts(index)
    is_mostly_distinct = 2 * len(set(texts)) > len(texts)
    if not table.is_numeric(index) or not is_mostly_distinct:
        return False
    return not any(sample.has_label(name, text) for text in texts)


def _select_unique_variable(table: Table, names: Sequence[str], part: str) -> str | None:
    if len(names) > 1:
        raise make_margin_error(
            f"{table.name} is a two-way table whose {part} fit the levels of {format_list(names)} "
            "alike. Name its rows and its headings in the corner cell, as in ROWS/HEADINGS.",
            table.name,
        )
    return names[0] if names else None
