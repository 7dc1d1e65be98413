"""The `Margin` type, and how its levels are matched to the labels of a table."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from leastbias.errors import Infeasible, InputError
from leastbias.io.tables import Table, format_label
from leastbias.io.tables.numbers import parse_number
from leastbias.types import FloatArray
from leastbias.weighting.columns import get_value_labels

# One label for each column of a margin. The empty label stands for a missing value.
Level = tuple[str, ...]
NormalizedLabel = str | float

# They join the columns of a crossed margin, as in "sex/age", and the parts of its levels.
CROSS_SEPARATORS = "/*×:|"
_MISSING_LEVEL = "(missing)"
_SYNONYMS: dict[str, NormalizedLabel] = {_MISSING_LEVEL: "", "true": 1, "false": 0}


class Margin(NamedTuple):
    """A target for each level of one column, or of several crossed."""

    column_names: tuple[str, ...]
    levels: tuple[Level, ...]
    targets: FloatArray

    @property
    def name(self) -> str:
        return " × ".join(self.column_names)

    @property
    def level_names(self) -> list[str]:
        name = self.name
        return [f"{name}: {format_level(level)}" for level in self.levels]

    def get_column_labels(self, column_index: int) -> set[NormalizedLabel]:
        return {normalize_label(level[column_index]) for level in self.levels}

    def find_exact_indices(self, labels: Sequence[Level]) -> list[int]:
        """Return the index of each label among the levels as they are spelled, or -1."""
        indices = {level: index for index, level in enumerate(self.levels)}
        return [indices.get(label, -1) for label in labels]

    def find_level_indices(self, labels: Sequence[Level]) -> list[int]:
        """Return the index of each label among the levels, or -1.

        Letter case and the spelling of a number matter only if they tell two levels apart.
        """
        indices = self.find_exact_indices(labels)
        if -1 not in indices:
            return indices
        normalized_indices: dict[tuple[NormalizedLabel, ...], int] = {}
        for index, level in enumerate(self.levels):
            key = normalize_level(level)
            normalized_indices[key] = -1 if key in normalized_indices else index
        return [
            index if index >= 0 else normalized_indices.get(normalize_level(label), -1)
            for index, label in zip(indices, labels, strict=True)
        ]


def format_level(level: Level) -> str:
    return " × ".join(level if all(level) else [label or _MISSING_LEVEL for label in level])


def normalize_label(label: str) -> NormalizedLabel:
    """Return a key that ignores letter case, spacing and the spelling of a number."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().replace("–", "-").split())
    number = parse_number(text)
    return _SYNONYMS.get(text, text) if number is None else number


def normalize_level(level: Iterable[str]) -> tuple[NormalizedLabel, ...]:
    return tuple(map(normalize_label, level))


def make_margin_error(message: str, location: str | None = None) -> InputError:
    return InputError(message, parameter="margins", location=location)


def create_margin(key: Any, entries: Iterable[tuple[Any, Any]], table: Table) -> Margin:
    """Validate pairs of a level and its target, for the columns of `table` that `key` names.

    A crossed margin has tuples for its key and levels, or else text such as "a/b" and "x/y".
    """
    names = [str(name) for name in key] if isinstance(key, tuple) else [str(key)]
    separators = [_find_separator(name, table) for name in names]
    column_names = tuple(
        table.column_names[table.get_column_index(name.strip())]
        for name in _split_parts(names, separators)
    )
    title = " × ".join(column_names)

    is_joined = any(separators)
    targets: dict[Level, float] = {}
    for raw_level, raw_target in entries:
        parts = raw_level if isinstance(raw_level, tuple) else (raw_level,)
        if is_joined and len(parts) == len(separators):
            parts = _split_parts(parts, separators)
        level = tuple(map(format_label, parts))
        if len(level) != len(column_names):
            raise make_margin_error(
                f"In the margin {title}, the level {raw_level!r} needs one part for each column."
            )
        if level in targets:
            raise make_margin_error(
                f"The margin {title} gives the level {format_level(level)} twice. Keep one."
            )
        targets[level] = _parse_target(raw_target, title, level)
    if not any(targets.values()):
        raise make_margin_error(f"The margin {title} has no level with a positive target.")

    levels = tuple(targets)
    if any(get_value_labels(table, name) for name in column_names):
        columns = zip(column_names, zip(*levels, strict=True), strict=True)
        labels = [_replace_codes(parts, table, name) for name, parts in columns]
        levels = tuple(zip(*labels, strict=True))
        if len(set(levels)) < len(levels):
            raise make_margin_error(f"The margin {title} gives a level by both code and label.")
    return Margin(column_names, levels, np.array(list(targets.values())))


def _find_separator(name: str, table: Table) -> str:
    """Return the character that joins column names in `name`, or "" if it is one name."""
    separator = next((character for character in CROSS_SEPARATORS if character in name), "")
    if separator and name.casefold() in map(str.casefold, table.column_names):
        return ""
    return separator


def _split_parts(values: Sequence[Any], separators: Sequence[str]) -> tuple[Any, ...]:
    parts: list[Any] = []
    for value, separator in zip(values, separators, strict=True):
        parts += str(value).split(separator) if separator else [value]
    return tuple(parts)


def _parse_target(raw_target: Any, title: str, level: Level) -> float:
    try:
        target = float(raw_target)
    except (TypeError, ValueError):
        target = math.nan
    if not 0 <= target < math.inf:
        raise make_margin_error(
            f"In the margin {title}, the target of {format_level(level)} is {raw_target}. It must "
            "be a share, a percentage or a count, and not negative."
        )
    return target


def _replace_codes(parts: Sequence[str], table: Table, name: str) -> Sequence[str]:
    """Replace the codes of an SPSS or Stata column by their value labels.

    A label may itself be a number, so the reading that fits more of the levels takes precedence.
    """
    if not (value_labels := get_value_labels(table, name)):
        return parts
    labels_by_code = {normalize_label(code): label for code, label in value_labels.items()}
    labels, keys = set(normalize_level(value_labels.values())), normalize_level(parts)
    codes_first, labels_first = [], []
    for part, key in zip(parts, keys, strict=True):
        codes_first.append(labels_by_code.get(key, part))
        labels_first.append(part if key in labels else codes_first[-1])
    code_count, label_count = len(labels_by_code.keys() & keys), len(labels.intersection(keys))
    if code_count == label_count and normalize_level(codes_first) != normalize_level(labels_first):
        raise make_margin_error(
            f"The levels of the margin {name} can be its codes or its value labels, which differ. "
            "Recode the column, or change its labels."
        )
    return codes_first if code_count > label_count else labels_first


def split_by_group(margin: Margin, by: tuple[str, ...], groups: Sequence[Level]) -> list[Margin]:
    """Return each group's part of a margin that is crossed with some of the columns `by`."""
    outer = [index for index, name in enumerate(margin.column_names) if name in by]
    inner = [index for index, name in enumerate(margin.column_names) if name not in by]
    if not inner:
        raise make_margin_error(
            f"The rows are weighted within each {margin.name}, so it cannot be a margin alone. To "
            "set the groups' sizes, cross it with another margin and give counts."
        )
    level_indices: dict[Level, list[int]] = {}
    for index, level in enumerate(margin.levels):
        level_indices.setdefault(_select_parts(level, outer), []).append(index)
    parts = [
        Margin(
            _select_parts(margin.column_names, inner),
            tuple(_select_parts(margin.levels[index], inner) for index in indices),
            margin.targets[indices],
        )
        for indices in level_indices.values()
    ]
    part_sums = np.array([part.targets.sum() for part in parts])
    outer_margin = Margin(_select_parts(margin.column_names, outer), (*level_indices,), part_sums)

    positions = [by.index(name) for name in outer_margin.column_names]
    labels = [_select_parts(group, positions) for group in groups]
    part_indices = outer_margin.find_level_indices(labels)
    for label, index in zip(labels, part_indices, strict=True):
        if index < 0 or not part_sums[index]:
            raise make_margin_error(
                f"The margin {margin.name} has no targets for {outer_margin.name} = "
                f"{format_level(label)}. Add them, or remove that group's rows."
            )
    if unused := set(np.flatnonzero(part_sums).tolist()).difference(part_indices):
        name = outer_margin.level_names[min(unused)]
        raise Infeasible(
            f"The margin {margin.name} has targets for {name}, but no row is in that group. "
            "Remove its targets.",
            [name],
        )
    return [parts[index] for index in part_indices]


def _select_parts(parts: Level, indices: Sequence[int]) -> Level:
    return tuple(parts[index] for index in indices)
