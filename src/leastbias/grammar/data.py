"""The arrays and names that describe tableaux, as file formats read and write them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from leastbias.errors import InputError
from leastbias.types import FloatArray, IndexArray

MAX_CONSTRAINTS = 5000
# Squares of sums of such numbers must stay finite.
MAX_MAGNITUDE = 1e100
# Beyond this many cells, violations are not copied, and small integers are stored as float32.
MAX_COPIED_CELLS = 10**7
_FORMAT_BLOCK_CELLS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class TableauData:
    """The fields of `Tableaux`, which documents them, and their grouping into overt forms."""

    violations: FloatArray
    counts: FloatArray
    sizes: IndexArray
    constraints: tuple[str, ...]
    inputs: Sequence[str]
    candidates: Sequence[str]
    short_names: tuple[str, ...] = ()
    parses: Sequence[str] | None = None
    has_bom: bool = False

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def spans(self) -> list[range]:
        """The rows of each tableau."""
        return [range(*bounds) for bounds in pairwise([0, *self.sizes.cumsum().tolist()])]

    @cached_property
    def first_occurrences(self) -> IndexArray:
        """For each row, the first row of its tableau with the same candidate name."""
        first_rows: dict[tuple[int, str], int] = {}
        tableau_indices = np.arange(len(self)).repeat(self.sizes).tolist()
        keys = zip(tableau_indices, self.candidates, strict=True)
        return np.fromiter(map(first_rows.setdefault, keys, range(len(self.counts))), np.intp)

    @property
    def forms(self) -> IndexArray:
        """For each row, the row that holds the count of its overt form."""
        if self.parses is None:
            return np.arange(len(self.counts))
        return self.first_occurrences

    def sum_by_form(self, values: FloatArray) -> FloatArray:
        """Sum `values` over the parses of each overt form, and repeat the sum on each parse."""
        if self.parses is None:
            return values
        return self._sum_onto_first_parses(values)[self.forms]

    def _sum_onto_first_parses(self, values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(self.forms, values, len(self.counts)), float)


def validate_constraint_names(names: Sequence[str], location: str) -> None:
    """Raise `InputError` if there are no constraints or too many, or if a name is repeated."""
    if not 0 < len(names) <= MAX_CONSTRAINTS:
        raise InputError(
            f"{location} has {len(names):,} constraints; from 1 to {MAX_CONSTRAINTS:,} are "
            "allowed.",
            location=location,
        )
    if len(set(names)) < len(names):
        duplicate = Counter(names).most_common(1)[0][0]
        message = f"{location} has two constraints named {duplicate!r}. Rename one."
        raise InputError(message, location=location)


def iter_formatted_rows(
    values: FloatArray, format_number: Callable[[float], Any]
) -> Iterator[list[Any]]:
    """Yield the rows of a matrix, calling `format_number` once for each distinct value."""
    block_row_count = _FORMAT_BLOCK_CELLS // values.shape[1] + 1
    for start in range(0, len(values), block_row_count):
        block = values[start : start + block_row_count] + 0.0  # turns −0 into 0
        distinct_values = np.unique(block)
        cells = np.array(list(map(format_number, distinct_values.tolist())), object)
        yield from cells[distinct_values.searchsorted(block)].tolist()
