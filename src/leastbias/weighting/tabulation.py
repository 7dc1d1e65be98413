"""Counts of rows and sums of base weights, by group, by level of each margin, and by cell."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastbias.errors import Infeasible
from leastbias.report import format_list
from leastbias.types import FloatArray, IndexArray
from leastbias.weighting.encoding import MarginEncoding
from leastbias.weighting.margins import Level, Margin, format_level
from leastbias.weighting.sources import RowSet
from leastbias.weighting.table_view import TableView

# Rows are merged only if counting all possible cells costs about a pass, and at most 32 MB.
_MAX_CELLS_PER_ROW, _MAX_CELL_COUNT = 4, 1 << 22
# Labels of digits are padded to this width, so that they sort as numbers.
_MAX_INTEGER_DIGITS = 20


class GroupSize(NamedTuple):
    row_count: int
    base_sum: float


class Counts(NamedTuple):
    """For each value of a code, the number of rows and the sum of their base weights."""

    row_counts: NDArray[Any]
    base_sums: NDArray[Any]


class Cells(NamedTuple):
    """The cells that can receive weight."""

    indices: IndexArray
    counts: Counts


class Tabulation(NamedTuple):
    """A group's rows, counted by the levels of its margins.

    Attributes
    ----------
    level_counts : list of Counts
        For each margin. The rows with an ignored missing value come last.
    prior_sum : float
        The sum of the base weights outside the levels whose share is zero.
    cells : Cells or None
        Present if the rows were merged into cells.
    """

    encoding: MarginEncoding
    row_count: int
    level_counts: list[Counts]
    prior_sum: float
    cells: Cells | None = None


def measure_groups(rows: RowSet, by: tuple[str, ...]) -> dict[Level, GroupSize]:
    """Return the size of each group, in the order of the labels. Without `by`, the label is ()."""

    def measure_view(view: TableView) -> GroupSize:
        base_sum = len(view) if view.base_weights is None else view.base_weights.sum()
        return GroupSize(len(view), float(base_sum))

    def measure_partition(partition: TableView) -> dict[Level, GroupSize]:
        views = partition.split_by_level(by) if by else {(): partition}
        return {level: measure_view(view) for level, view in views.items()}

    sizes: dict[Level, GroupSize] = {}
    for partition_sizes in rows.map_views(measure_partition, by):
        for level, size in partition_sizes.items():
            row_count, base_sum = sizes.get(level, (0, 0.0))
            sizes[level] = GroupSize(row_count + size.row_count, base_sum + size.base_sum)
    return {level: sizes[level] for level in sorted(sizes, key=_pad_integers)}


def _pad_integers(level: Level) -> list[str]:
    return [label.rjust(_MAX_INTEGER_DIGITS) if label.isdigit() else label for label in level]


def tabulate_margins(
    rows: RowSet, encoding: MarginEncoding, size: GroupSize, *, can_merge_rows: bool
) -> Tabulation:
    """Count the rows by level, and raise `Infeasible` if a level with a share has none."""
    if not encoding.margins:
        return Tabulation(encoding, size.row_count, [], size.base_sum)
    max_cell_count = min(_MAX_CELLS_PER_ROW * size.row_count, _MAX_CELL_COUNT)
    if can_merge_rows and encoding.cell_count <= max_cell_count:
        tabulation = _tabulate_cells(rows, encoding, size.row_count)
    else:
        tabulation = _tabulate_rows(rows, encoding, size.row_count)
    for margin, counts in zip(encoding.margins, tabulation.level_counts, strict=True):
        _reject_empty_levels(margin, counts)
    if not tabulation.prior_sum:
        raise Infeasible("Every row is in a level with a target of 0. Give one of them a share.")
    return tabulation


def _tabulate_cells(rows: RowSet, encoding: MarginEncoding, row_count: int) -> Tabulation:
    def count_cells(
        cells: IndexArray, row_counts: FloatArray | None, base_sums: FloatArray | None
    ) -> tuple[IndexArray, FloatArray, FloatArray]:
        counts = _count_codes(cells, row_counts, base_sums, encoding.cell_count)
        indices = np.flatnonzero(counts.row_counts)
        return indices, counts.row_counts[indices], counts.base_sums[indices]

    parts = rows.map_views(
        lambda view: count_cells(encoding.get_cells(view), None, view.base_weights),
        encoding.column_names,
    )
    if len(parts) > 1:
        parts = [count_cells(*map(np.concatenate, zip(*parts, strict=True)))]
    indices, row_counts, base_sums = parts[0]
    codes = np.unravel_index(indices, encoding.pack_sizes)
    pack_counts = [
        _count_codes(pack_codes, row_counts, base_sums, size)
        for pack_codes, size in zip(codes, encoding.pack_sizes, strict=True)
    ]
    is_supported = base_sums > 0
    if encoding.has_zero_shares:
        is_supported &= encoding.find_supported(codes)
    cells = Cells(indices[is_supported], Counts(row_counts[is_supported], base_sums[is_supported]))
    prior_sum = float(cells.counts.base_sums.sum())
    return Tabulation(encoding, row_count, _unpack_counts(encoding, pack_counts), prior_sum, cells)


def _tabulate_rows(rows: RowSet, encoding: MarginEncoding, row_count: int) -> Tabulation:
    def count_partition(view: TableView) -> tuple[float, list[Counts]]:
        packs = zip(encoding.get_codes(view), encoding.pack_sizes, strict=True)
        counts = [_count_codes(codes, None, view.base_weights, size) for codes, size in packs]
        prior = encoding.compute_prior(view)
        return len(view) if prior is None else prior.sum(), counts

    prior_sums, counts = zip(*rows.map_views(count_partition, encoding.column_names), strict=True)
    pack_counts = counts[0]
    if len(counts) > 1:
        pack_counts = [Counts(*np.sum(parts, axis=0)) for parts in zip(*counts, strict=True)]
    return Tabulation(
        encoding, row_count, _unpack_counts(encoding, pack_counts), float(sum(prior_sums))
    )


def _count_codes(
    codes: NDArray[Any], row_counts: FloatArray | None, base_sums: FloatArray | None, size: int
) -> Counts:
    """None stands for ones in `row_counts`, and for the row counts in `base_sums`."""
    counts = np.bincount(codes, row_counts, size)
    return Counts(counts, counts if base_sums is None else np.bincount(codes, base_sums, size))


def _unpack_counts(encoding: MarginEncoding, pack_counts: Sequence[Counts]) -> list[Counts]:
    return [
        _count_codes(levels, *counts, encoding.code_counts[index])
        for pack, counts in zip(encoding.packs, pack_counts, strict=True)
        for index, levels in zip(pack, encoding.unpack_codes(pack), strict=True)
    ]


def _reject_empty_levels(margin: Margin, counts: Counts) -> None:
    if counts.base_sums.all():
        return
    empty = np.flatnonzero((counts.base_sums[: len(margin.levels)] == 0) & (margin.targets > 0))
    if not empty.size:
        return
    levels = format_list([repr(format_level(margin.levels[index])) for index in empty])
    subject = "row with a positive base weight" if counts.row_counts[empty].any() else "row"
    raise Infeasible(
        f"The margin {margin.name} gives {100 * margin.targets[empty].sum():.3g}% to {levels}, "
        f"but no {subject} is there. Merge each such level with another, in the sample and in the "
        "margin, or set its target to 0.",
        [margin.level_names[empty[0]]],
        [0.0],
    )
