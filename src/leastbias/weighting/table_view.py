"""Rows of one partition, with validated and cached columns."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leastbias.errors import InputError
from leastbias.facts import ValueLabels
from leastbias.io.tables import ArrayColumn, CategoricalColumn, ColumnType, Table, cross_columns
from leastbias.report import format_count
from leastbias.types import BoolArray, FloatArray, IndexArray
from leastbias.weighting.columns import (
    DeclaredLevels,
    LabelledValues,
    get_value_labels,
    mask_missing,
)

Value = TypeVar("Value")

MISSING_VALUE_HINT = "Fill in the values, or remove those rows."


class Treatment(Enum):
    TREATED = "treated"
    CONTROL = "control"


_TREATMENT_BY_LABEL = {
    **dict.fromkeys(
        ["1", "1.0", "true", "t", "yes", "y", "treated", "treatment"], Treatment.TREATED
    ),
    **dict.fromkeys(
        ["0", "0.0", "false", "f", "no", "n", "control", "untreated"], Treatment.CONTROL
    ),
}


class RowFilter(NamedTuple):
    """Selects the rows with these labels in these columns, or this treatment in one column."""

    column_names: tuple[str, ...]
    level: tuple[str, ...] | Treatment


@dataclass(frozen=True, eq=False)
class TableView:
    """A table in memory, or some of its rows.

    Attributes
    ----------
    table : Table
    base : str, ndarray or None
        The column of base weights, or one for each row of `table`.
    declared_levels : DeclaredLevels
    is_partition : bool
        Whether `table` is one of several partitions, so that counts and levels are incomplete.
    row_indices : ndarray or None
        The selected rows of `table`; None for all.
    root : TableView or None
        For a selection, the view of all rows, whose parsed columns it shares.
    """

    table: Table
    base: str | FloatArray | None
    declared_levels: DeclaredLevels
    is_partition: bool
    row_indices: IndexArray | None = None
    root: "TableView | None" = None
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.table if self.row_indices is None else self.row_indices)

    def get_cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def get_dtype(self, name: str) -> ColumnType:
        if (dtype := self._cache.get(name)) is None:
            dtype = self._cache[name] = self.table.get_dtype(name)
        return dtype

    def is_text(self, name: str) -> bool:
        return self.get_dtype(name) is ColumnType.TEXT

    def get_numeric(
        self, name: str, *, allow_missing: bool = False, hint: str = MISSING_VALUE_HINT
    ) -> FloatArray:
        """Return finite numbers, or with `allow_missing` also NaN."""

        def read_values() -> FloatArray:
            if self.root is None:
                return self.table.get_numeric(name, allow_missing=True)
            return self.root.get_numeric(name, allow_missing=True)[self.row_indices]

        values = self.get_cached(("numeric", name), read_values)
        if not allow_missing and self.get_cached(("has_nan", name), lambda: np.isnan(values).any()):
            self.raise_if_any(np.isnan(values), name, "no value", hint)
        return values

    def get_raw_labels(self, name: str) -> CategoricalColumn:
        """Return the labels as written, NA included."""
        if self.root is None or self.row_indices is None:
            return self.get_cached(("labels", name), lambda: self.table.get_categorical(name))
        return self.root.get_raw_labels(name)[self.row_indices]

    def get_labels(
        self, name: str, *, allow_missing: bool = False, hint: str = MISSING_VALUE_HINT
    ) -> CategoricalColumn:
        """Return the labels. With `allow_missing`, a missing value has the empty level."""
        labels = mask_missing(self.get_raw_labels(name), name, self.declared_levels)
        if not allow_missing and "" in labels.levels:
            is_missing = labels == ""
            hint += self.describe_declaration(name, is_missing)
            self.raise_if_any(is_missing, name, "no value", hint)
        return labels

    def get_columns(
        self, names: Iterable[str], *, allow_missing: bool = False, hint: str = MISSING_VALUE_HINT
    ) -> dict[Any, Any]:
        """Return columns on which expressions can be evaluated."""
        columns: dict[Any, Any] = {}
        for name in names:
            dtype = self.get_dtype(name)
            if dtype is ColumnType.TEXT:
                columns[name] = self.get_labels(name, allow_missing=allow_missing, hint=hint)
                continue
            columns[name] = self.get_numeric(name, allow_missing=allow_missing, hint=hint)
            if dtype is ColumnType.LABELLED:
                labels = self.get_labels(name, allow_missing=True)
                columns[name] = LabelledValues(columns[name], labels)
        # A constant expression takes its length from any column.
        return columns or {None: np.broadcast_to(0.0, len(self))}

    @cached_property
    def base_weights(self) -> FloatArray | None:
        """The base weights, or None if they are all one."""
        if isinstance(self.base, str):
            weights = self.get_numeric(self.base)
            hint = "Set it to 0 to give the row no weight."
            self.raise_if_any(weights < 0, self.base, "a negative base weight", hint)
            return weights
        if self.base is None or self.row_indices is None:
            return self.base
        return self.base[self.row_indices]

    def format_location(self, row_index: int) -> str:
        if self.row_indices is not None:
            row_index = int(self.row_indices[row_index])
        return self.table.format_location(row_index)

    def raise_if_any(self, is_invalid: BoolArray, name: str, reason: str, hint: str) -> None:
        """Raise an `InputError` that counts the invalid rows of a column and locates the first."""
        if not is_invalid.any():
            return
        count = format_count(int(is_invalid.sum()), "row")
        if self.is_partition:
            count = f"at least {count}"
        location = self.format_location(int(is_invalid.argmax()))
        raise InputError(
            f"Column {name!r} has {reason} in {count}, first at {location}. {hint}",
            location=f"{location}, column {name!r}",
        )

    def describe_declaration(self, name: str, is_missing: BoolArray) -> str:
        """Return how to declare a text such as NA as a level, if one of these rows holds it."""
        raw_labels = self.get_raw_labels(name)
        masked_levels = mask_missing(raw_labels, name, self.declared_levels).levels
        for code in np.unique(raw_labels.codes[is_missing]):
            if (text := raw_labels.levels[code]) and not masked_levels[code]:
                column = name if name.isidentifier() else f"`{name}`"
                return (
                    f" {text!r} is read as a missing value. If it is a level, give it a target in "
                    "a margin, or quote it in a fact, term or condition. The fact "
                    f'"P({column} == {text!r}) >= 0" does so and constrains nothing.'
                )
        return ""

    def apply_filters(self, filters: Sequence[RowFilter]) -> "TableView | None":
        """Return the rows that pass all `filters`, or None if there are none."""
        if not len(self):
            return None
        if not filters:
            return self
        names, level = filters[0]
        if isinstance(level, Treatment):
            views = self.get_cached(("treatment", names), lambda: self._split_treatment(names[0]))
        else:
            views = self.split_by_level(names)
        return views[level].apply_filters(filters[1:]) if level in views else None

    def split_by_level(self, names: tuple[str, ...]) -> dict[Any, "TableView"]:
        """Return the rows of each combination of labels that occurs."""

        def split_rows() -> dict[Any, TableView]:
            return self._split_rows(cross_columns([self.get_labels(name) for name in names]))

        return self.get_cached(("levels", names), split_rows)

    def _split_treatment(self, name: str) -> dict[Any, "TableView"]:
        labels = self.get_labels(name).drop_unused_levels()
        is_recognized = all(label.casefold() in _TREATMENT_BY_LABEL for label in labels.levels)
        if not is_recognized and self.table.get_dtype(name) is ColumnType.LABELLED:
            labels = ArrayColumn(self.get_numeric(name)).encode()
        for label in labels.levels:
            if label.casefold() not in _TREATMENT_BY_LABEL:
                hint = "It must be 1, true or yes for the treated, and 0, false or no for the rest."
                self.raise_if_any(labels == label, name, repr(label), hint)
        treatments = [_TREATMENT_BY_LABEL[label.casefold()] for label in labels.levels]
        return self._split_rows(CategoricalColumn(treatments, labels.codes))

    def _split_rows(self, labels: CategoricalColumn) -> dict[Any, "TableView"]:
        labels = labels.drop_unused_levels()
        # NumPy sorts narrow integers by radix, in linear time.
        codes = labels.codes.astype(np.min_scalar_type(len(labels.levels)))
        order = codes.argsort(kind="stable")
        if self.row_indices is not None:
            order = self.row_indices[order]
        index_groups = np.split(order, np.bincount(codes).cumsum()[:-1])
        root = self if self.root is None else self.root
        return {
            level: replace(root, row_indices=indices, root=root)
            for level, indices in zip(labels.levels, index_groups, strict=True)
        }


class ColumnTypes(Mapping[str, Any]):
    """A view's columns as the parser's `VariableTypes`, in any letter case and read on demand."""

    def __init__(self, view: TableView) -> None:
        self._view, self._names = view, view.table.column_names

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names or str(name).casefold() in map(str.casefold, self._names)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        view = self._view
        dtype = view.get_dtype(name)
        if dtype is ColumnType.LABELLED:
            return ValueLabels(get_value_labels(view.table, name).values())
        if dtype is ColumnType.TEXT:
            return str if view.is_partition else view.get_raw_labels(name).levels
        return bool if dtype is ColumnType.BOOLEAN else float
