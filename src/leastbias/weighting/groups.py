"""The groups of rows that are weighted separately, and the sum of the weights in each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple

from leastbias.errors import InputError, LeastBiasError
from leastbias.notes import capture_notes, emit_note
from leastbias.weighting.margins import (
    Level,
    Margin,
    convert_to_shares,
    format_level,
    split_by_group,
)
from leastbias.weighting.options import MAX_MAGNITUDE
from leastbias.weighting.sources import RowSet
from leastbias.weighting.statistics import WeightedRows, apply_base_weights
from leastbias.weighting.table_view import RowFilter, Treatment
from leastbias.weighting.tabulation import GroupSize, measure_groups

# More groups suggest that `by` names an identifier.
MAX_GROUP_COUNT = 10_000


class Group(NamedTuple):
    """Rows that are weighted together.

    Attributes
    ----------
    name : str
        Empty if there is no other group.
    total : float
        The sum of the final weights, unless facts on totals change it.
    margins : sequence of Margin
        As shares.
    match : WeightedRows or None
        The rows that set the targets of terms.
    is_total_fixed : bool
        Whether the caller or counts in the margins set `total`.
    has_group_counts : bool
        Whether its own margins set its share of all weights, and not its rows or their match.
    """

    name: str
    rows: RowSet
    size: GroupSize
    total: float
    margins: Sequence[Margin]
    match: WeightedRows | None
    is_total_fixed: bool
    has_group_counts: bool


def create_groups(
    rows: RowSet,
    match: RowSet | None,
    by: tuple[str, ...],
    margins: Sequence[Margin],
    total: float | None,
) -> list[Group]:
    sizes = _measure_valid_groups(rows, by, "to weight")
    # Groups are as large as their matches, or else a difference of means would mix them wrongly.
    match_sizes = sizes if match is None else _measure_valid_groups(match, by, "to match")
    for level in (*sizes, *match_sizes):
        if level not in sizes or level not in match_sizes:
            raise InputError(
                f"The group {_format_group(by, level)} has no rows to "
                f"{'match' if level in sizes else 'weight'}. Merge it with another, or remove it.",
                parameter="by",
            )
    base_sum = sum(size.base_sum for size in sizes.values())
    match_sum = sum(size.base_sum for size in match_sizes.values())

    common_margins, crossed_margins = [], []
    for margin in margins:
        if set(margin.column_names).isdisjoint(by):
            common_margins.append(margin)
        else:
            crossed_margins.append(split_by_group(margin, by, list(sizes)))
    known_sums = [base_sum] if total is None else [base_sum, total]
    common_margins, population = convert_to_shares(common_margins, known_sums)

    groups = []
    for index, (level, size) in enumerate(sizes.items()):
        name, group_margins, count = _format_group(by, level), list[Margin](), None
        if crossed_margins:
            with prefix_messages(name):
                parts = [margin_parts[index] for margin_parts in crossed_margins]
                group_margins, count = convert_to_shares(parts, [size.base_sum])
        share = match_sizes[level].base_sum / match_sum
        group = Group(
            name,
            _select_group(rows, by, level),
            size,
            count or (population or base_sum) * share,
            [*common_margins, *group_margins],
            None if match is None else apply_base_weights(_select_group(match, by, level)),
            is_total_fixed=bool(total or count or population),
            has_group_counts=count is not None,
        )
        groups.append(group)
    if total is None:
        return groups
    factor = total / sum(group.total for group in groups)
    return [group._replace(total=group.total * factor) for group in groups]


def _select_group(rows: RowSet, by: tuple[str, ...], level: Level) -> RowSet:
    return rows.add_filter(RowFilter(by, level)) if by else rows


def _measure_valid_groups(
    rows: RowSet, by: tuple[str, ...], purpose: str
) -> dict[Level, GroupSize]:
    sizes, table_name = measure_groups(rows, by), rows.source.schema.table.name
    if not sizes:
        message = f"There are no rows {purpose} in {table_name}"
        for names, level in rows.filters:
            if isinstance(level, Treatment):
                message += f": none is marked {level.value} in {names[0]!r}"
        raise InputError(f"{message}.", location=table_name)
    if len(sizes) > MAX_GROUP_COUNT:
        message = f"`by` makes {len(sizes):,} groups, and the limit is {MAX_GROUP_COUNT:,}."
        raise InputError(message, parameter="by", location=table_name)
    for level, size in sizes.items():
        if not 1 / MAX_MAGNITUDE < size.base_sum < MAX_MAGNITUDE:
            message = f"The base weights of the rows {purpose} add up to {size.base_sum:g}."
            if size.base_sum:
                message += f" Rescale them to between {1 / MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}."
            message = prefix_message(_format_group(by, level), message)
            raise InputError(message, parameter="base", location=table_name)
    return sizes


def _format_group(by: tuple[str, ...], level: Level) -> str:
    return f"{' × '.join(by)} = {format_level(level)}" if by else ""


def prefix_message(group_name: str, message: str) -> str:
    return f"In the group {group_name}: {message}" if group_name else message


@contextmanager
def prefix_messages(group_name: str) -> Iterator[None]:
    """Name the group in the errors and notes of the block."""
    try:
        with capture_notes() as notes:
            yield
    except LeastBiasError as error:
        prefixed = copy(error)
        prefixed.args = (prefix_message(group_name, str(error)),)
        raise prefixed.with_traceback(error.__traceback__) from None
    for note in notes:
        emit_note(prefix_message(group_name, note))
