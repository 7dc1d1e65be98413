"""The columns and labels of the table to be weighted, against which margins are interpreted."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from leastbias.weighting.columns import get_value_labels
from leastbias.weighting.margins.margin import (
    Margin,
    NormalizedLabel,
    create_margin,
    normalize_label,
)
from leastbias.weighting.margins.totals import reject_conditional_shares, remove_totals
from leastbias.weighting.sources import RowSet

# A column fits n headings only if it has at most 2 n levels, plus this many.
_EXTRA_LEVEL_COUNT = 5
# Normalization merges at most this many spellings of a label, so more rule out an identifier early.
_MAX_SPELLING_COUNT = 10
_MIN_SHARED_LABELS = 2


class Sample:
    """The rows to be weighted. Their labels are read only if a margin's layout depends on them."""

    def __init__(self, rows: RowSet, by: Sequence[str]) -> None:
        self._rows, self._table = rows, rows.source.schema.table
        self._by = {name.casefold() for name in by}
        self._names = {name.casefold() for name in self._table.column_names}
        self._labels: dict[str, set[NormalizedLabel]] = {}

    def has_column(self, name: object) -> bool:
        return str(name).casefold() in self._names

    def has_label(self, name: str, label: str) -> bool:
        return normalize_label(label) in self.get_labels(name)

    def get_labels(self, name: str) -> Collection[NormalizedLabel]:
        """Return the labels of a column, and its codes if it has value labels."""
        if name not in self._labels:
            parts = self._rows.map_views(
                lambda view: view.get_raw_labels(name).drop_unused_levels().levels, [name]
            )
            labels = set(get_value_labels(self._table, name)).union(*parts)
            self._labels[name] = set(map(normalize_label, labels)) - {""}
        return self._labels[name]

    def find_columns(self, labels: Sequence[str], excluded_names: Iterable[str]) -> list[str]:
        """Return the columns that have the most of `labels` as levels, and few other levels."""
        expected = {normalize_label(label) for label in labels if label}
        has_numbers = not all(isinstance(label, str) for label in expected)
        max_level_count = 2 * len(expected) + _EXTRA_LEVEL_COUNT
        excluded, shared_counts = set(map(str.casefold, excluded_names)), {}
        for index, name in enumerate(self._table.column_names):
            if name.casefold() in excluded or self._table.column_names.count(name) > 1:
                continue
            if self._table.is_numeric(index) and not has_numbers:
                continue
            if self._count_partition_levels(name) > _MAX_SPELLING_COUNT * max_level_count:
                continue
            if len(self.get_labels(name)) <= max_level_count:
                shared_counts[name] = len(expected.intersection(self.get_labels(name)))
        best_count = max(_MIN_SHARED_LABELS, len(expected) // 2, *shared_counts.values())
        return [name for name, count in shared_counts.items() if count == best_count]

    def _count_partition_levels(self, name: str) -> int:
        counts = self._rows.map_views(
            lambda view: len(view.get_raw_labels(name).drop_unused_levels().levels), [name]
        )
        return max(counts, default=0)

    def create_margins(
        self, key: Any, entries: Iterable[tuple[Any, Any]], *, may_be_percentages: bool = False
    ) -> list[Margin]:
        """Return the margins that pairs of a level and a target state, without their totals.

        Unless they `may_be_percentages`, targets that add up to 100 in each row are counts.
        """
        margins = remove_totals(create_margin(key, entries, self._table), self.get_labels)
        for margin in margins:
            if self._by.isdisjoint(map(str.casefold, margin.column_names)):
                reject_conditional_shares(margin, (1, 100) if may_be_percentages else (1,))
        return margins
