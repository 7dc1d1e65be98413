"""A column of labels, stored as its levels and an integer code for each row."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.io.tables.text import MISSING_TEXTS
from leastbias.types import IndexArray

# Small non-negative integers serve as their own codes, without a pass to find which occur.
_MAX_DIRECT_CODE = 127
# Beyond this range of values, sorting costs less than counting.
_MAX_COUNTED_RANGE = 1 << 20


@dataclass(frozen=True, eq=False)
class CategoricalColumn:
    """Labels as `levels` and `codes`, where row i has the label ``levels[codes[i]]``.

    A level may be unused or repeated unless `is_compact`, in which case the levels are also in
    order of first appearance. The empty level stands for a missing value.
    """

    levels: Sequence[Any]
    codes: NDArray[Any]
    is_compact: bool = False

    @classmethod
    def from_values(cls, values: Sequence[Hashable]) -> "CategoricalColumn":
        level_codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(level_codes.__getitem__, values), np.intp, len(values))
        return cls(list(level_codes), codes, is_compact=True)

    @classmethod
    def from_integers(cls, values: NDArray[Any]) -> "CategoricalColumn":
        low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
        if low >= 0 and high <= _MAX_DIRECT_CODE:
            codes = values.view(np.int64) if values.dtype == np.uint64 else values
            return cls(range(high + 1), codes)
        if high - low > _MAX_COUNTED_RANGE or high > np.iinfo(np.intp).max:
            levels, codes = np.unique(values, return_inverse=True)
            return cls(levels.tolist(), codes)
        offsets = values.astype(np.intp, copy=False) - low
        is_used = np.bincount(offsets) > 0
        return cls((np.flatnonzero(is_used) + low).tolist(), (is_used.cumsum() - 1)[offsets])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, indices: IndexArray | slice) -> "CategoricalColumn":
        return CategoricalColumn(self.levels, self.codes[indices])

    def __array__(self, *_: Any, **__: Any) -> NDArray[Any]:
        return np.array(self.levels, object)[self.codes]

    def __eq__(self, other: object) -> Any:
        if isinstance(other, CategoricalColumn):
            return np.asarray(self) == np.asarray(other)
        return np.array([level == other for level in self.levels], bool)[self.codes]

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def rename_levels(self, levels: Sequence[Any]) -> "CategoricalColumn":
        if levels == self.levels:
            return self
        return CategoricalColumn(levels, self.codes)

    def mask_missing(self, declared_levels: Collection[str] = ()) -> "CategoricalColumn":
        """Return the column with each missing value, such as NA, replaced by the empty level.

        A label in `declared_levels` stays a level: NA may be North America.
        """
        if MISSING_TEXTS.isdisjoint(self.levels):
            return self
        missing_texts = MISSING_TEXTS.difference(declared_levels)
        return self.rename_levels(["" if text in missing_texts else text for text in self.levels])

    def drop_unused_levels(self) -> "CategoricalColumn":
        """Return the same labels with only the levels that occur, each once."""
        if self.is_compact:
            return self
        return self._select_levels(np.flatnonzero(np.bincount(self.codes)), is_compact=False)

    def to_compact(self) -> "CategoricalColumn":
        """Like `drop_unused_levels`, with the levels in order of first appearance."""
        if self.is_compact:
            return self
        first_rows = np.full(len(self.levels), len(self))
        np.minimum.at(first_rows, self.codes, np.arange(len(self)))
        order = np.argsort(first_rows)
        return self._select_levels(order[first_rows[order] < len(self)], is_compact=True)

    def _select_levels(self, old_codes: IndexArray, is_compact: bool) -> "CategoricalColumn":
        merged = CategoricalColumn.from_values([self.levels[code] for code in old_codes.tolist()])
        new_codes = np.zeros(len(self.levels), np.intp)
        new_codes[old_codes] = merged.codes
        return CategoricalColumn(merged.levels, new_codes[self.codes], is_compact)


def cross_columns(columns: Sequence[CategoricalColumn]) -> CategoricalColumn:
    """Return a column whose levels are tuples with one label from each of `columns`."""
    joint = CategoricalColumn([(level,) for level in columns[0].levels], columns[0].codes)
    for column in columns[1:]:
        level_count = len(column.levels)
        pair_codes = joint.codes.astype(np.intp) * level_count + column.codes
        pairs = CategoricalColumn.from_integers(pair_codes)
        levels = [
            (*joint.levels[pair // level_count], column.levels[pair % level_count])
            for pair in pairs.levels
        ]
        joint = CategoricalColumn(levels, pairs.codes)
    return joint
