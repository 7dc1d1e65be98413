"""Assignment of each row to a level of a margin."""

import shlex
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from leastbias.io.tables import CategoricalColumn, cross_columns
from leastbias.io.tables.text import MISSING_TEXTS
from leastbias.report import format_list
from leastbias.types import BoolArray
from leastbias.validation import suggest_name
from leastbias.weighting.columns import DeclaredLevels, get_value_labels, mask_missing
from leastbias.weighting.margins import Level, Margin, format_level, normalize_label
from leastbias.weighting.table_view import TableView

_MAX_LISTED_LEVELS = 5


class MissingPolicy(NamedTuple):
    """Which labels of the margins' columns are missing, and how such rows are treated."""

    is_ignored: bool = False  # whether the shares are of the rows that have a value
    labels: frozenset[Any] = frozenset()  # normalized; missing where they have no target
    declared_levels: DeclaredLevels = frozenset()


def encode_levels(
    view: TableView, margin: Margin, missing: MissingPolicy, stride: int, dtype: DTypeLike
) -> NDArray[Any]:
    """Return `stride` times the index of each row's level. An ignored missing value comes last."""
    column_indices = range(len(margin.column_names))
    labels = cross_columns([_read_labels(view, margin, i, missing) for i in column_indices])

    def assign_codes(indices: list[int]) -> tuple[NDArray[Any], bool]:
        """Return the codes, and whether every row has a level. A label may have no rows."""
        codes = np.array([i * stride if i >= 0 else -1 for i in indices], dtype).take(labels.codes)
        return codes, -1 not in indices or codes.min() >= 0

    codes, is_complete = assign_codes(margin.find_exact_indices(labels.levels))
    if is_complete:
        return codes
    indices = margin.find_level_indices(labels.levels)
    if missing.is_ignored:
        indices = [
            len(margin.levels) if index < 0 and _has_missing_label(level) else index
            for index, level in zip(indices, labels.levels, strict=True)
        ]
    codes, is_complete = assign_codes(indices)
    if not is_complete:
        _reject_unknown_levels(view, margin, labels, codes < 0)
        _reject_missing_values(view, margin, codes < 0)
    return codes


def _read_labels(
    view: TableView, margin: Margin, column_index: int, missing: MissingPolicy
) -> CategoricalColumn:
    # An estimate may declare further levels on the view, which must not change the weights.
    name = margin.column_names[column_index]
    labels = mask_missing(view.get_raw_labels(name), name, missing.declared_levels)
    if not missing.labels:
        return labels
    missing_labels = set(missing.labels)
    for code, label in get_value_labels(view.table, name).items():
        if normalize_label(code) in missing.labels:
            missing_labels.add(normalize_label(label))
    missing_labels -= margin.get_column_labels(column_index)
    return labels.rename_levels(
        ["" if normalize_label(label) in missing_labels else label for label in labels.levels]
    )


def _has_missing_label(level: Level) -> bool:
    return "" in map(normalize_label, level)


def _reject_unknown_levels(
    view: TableView, margin: Margin, labels: CategoricalColumn, is_unmatched: BoolArray
) -> None:
    unmatched_levels = labels[np.flatnonzero(is_unmatched)].drop_unused_levels().levels
    unknown_levels = [level for level in unmatched_levels if not _has_missing_label(level)]
    if not unknown_levels:
        return
    hint = "Give each level a target (0 leaves its rows no weight), or merge it with another."
    used_indices = set(margin.find_level_indices(labels.drop_unused_levels().levels))
    unused = [format_level(x) for i, x in enumerate(margin.levels) if i not in used_indices]
    if unused:
        suggestion = suggest_name(format_level(unknown_levels[0]), unused)
        hint = f"The margin has levels with no rows. {suggestion} {hint}"
    for index, label in enumerate(unknown_levels[0]):
        if normalize_label(label) not in margin.get_column_labels(index):
            hint += (
                f" If it stands for no answer, use --missing-label {shlex.quote(label)} --missing "
                f"ignore, or in Python missing_labels=[{label!r}], missing='ignore'."
            )
            break
    names = format_list([repr(format_level(x)) for x in unknown_levels], _MAX_LISTED_LEVELS)
    unknown = set(unknown_levels)
    is_unknown = np.array([level in unknown for level in labels.levels])[labels.codes]
    view.raise_if_any(is_unknown, margin.name, f"a level with no target, {names},", hint)


def _reject_missing_values(view: TableView, margin: Margin, is_missing: BoolArray) -> None:
    hint = (
        "Give the level '(missing)' a target (0 leaves those rows no weight), or apply the shares "
        "to the rows that have a value: missing='ignore', or --missing ignore."
    )
    declarations = (view.describe_declaration(name, is_missing) for name in margin.column_names)
    hint += next(filter(None, declarations), "")
    labels = (label for level in margin.levels for label in level)
    if declared := next((label for label in labels if label and label in MISSING_TEXTS), None):
        hint += (
            f" An empty cell is not the level {declared!r}; pandas.read_csv empties such cells "
            "unless keep_default_na=False."
        )
    view.raise_if_any(is_missing, margin.name, "missing values", hint)
