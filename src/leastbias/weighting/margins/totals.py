"""Checks of what a published table states twice: its totals, and percentages beside counts."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress

import numpy as np

from leastbias.notes import emit_note
from leastbias.report import format_count, format_list
from leastbias.types import FloatArray
from leastbias.weighting.margins.margin import (
    Level,
    Margin,
    NormalizedLabel,
    format_level,
    make_margin_error,
    normalize_label,
    normalize_level,
)
from leastbias.weighting.margins.shares import MAX_ROUNDING_GAP

TOTAL_LABEL = re.compile(
    r"((sub|grand)[ -]?)?total[es]?\b.*|(all|both)\b.*|sum:?|overall|persons|(ins)?gesamt|ensemble",
    re.IGNORECASE,
)
# A total may always miss its parts by the first fraction, and by up to the second through rounding.
_MIN_TOTAL_TOLERANCE, _MAX_TOTAL_TOLERANCE = 0.005, 0.1
# Counts are taken to be rounded to at most thousands, and to at most a thousandth of their sum.
_MAX_COUNT_UNIT = 1000
_MAX_DECIMAL_COUNT = 8
# The error of a decimal number in binary, relative to its last digit.
_DECIMAL_ROUNDOFF = 1e-6
_ROUNDOFF = 1e-9
_MAX_LISTED_LEVELS = 5

# For each column of a margin, whether an entry is broken down by it and not summed over it.
_Breakdown = tuple[bool, ...]


def remove_totals(
    margin: Margin, get_sample_labels: Callable[[str], Collection[NormalizedLabel]]
) -> list[Margin]:
    """Check and drop totals and subtotals. Subtotals with no finer entries become margins."""
    total_labels = []
    for name, labels in zip(margin.column_names, zip(*margin.levels, strict=True), strict=True):
        candidates = filter(TOTAL_LABEL.fullmatch, set(labels))
        total_labels.append(
            {label for label in candidates if normalize_label(label) not in get_sample_labels(name)}
        )
    if not any(total_labels):
        return [margin]

    entries: dict[_Breakdown, dict[Level, float]] = {}
    skipped_levels: list[Level] = []
    for level, target in zip(margin.levels, margin.targets.tolist(), strict=True):
        breakdown = _find_breakdown(level, total_labels)
        if all(breakdown) or target:
            entries.setdefault(breakdown, {})[level] = target
        else:
            skipped_levels.append(level)
    if not any(map(any, entries)):
        return [margin]

    margins = []
    for breakdown, targets in entries.items():
        finer = [
            other for other in entries if other != breakdown and all(compress(other, breakdown))
        ]
        if finer:
            _check_totals(margin.name, breakdown, targets, entries[max(finer, key=sum)])
            skipped_levels += targets
        else:
            column_names = tuple(compress(margin.column_names, breakdown))
            levels = tuple(tuple(compress(level, breakdown)) for level in targets)
            margins.append(Margin(column_names, levels, np.array(list(targets.values()))))
    if skipped_levels:
        names = [repr(format_level(level)) for level in skipped_levels]
        emit_note(
            f"Skipped {format_count(len(names), 'total')} in the margin {margin.name}: "
            f"{format_list(names, _MAX_LISTED_LEVELS)}."
        )
    return margins


def _find_breakdown(level: Level, total_labels: Sequence[Collection[str]]) -> _Breakdown:
    """Beside a total, an empty label is also summed over. Elsewhere it is the missing level."""
    is_total = [label in labels for label, labels in zip(level, total_labels, strict=True)]
    if not any(is_total):
        return (True,) * len(level)
    return tuple(bool(label) and not flag for label, flag in zip(level, is_total, strict=True))


def _check_totals(
    name: str, breakdown: _Breakdown, totals: Mapping[Level, float], cells: Mapping[Level, float]
) -> None:
    terms_by_total: dict[tuple[NormalizedLabel, ...], list[float]] = {}
    for level, target in cells.items():
        terms_by_total.setdefault(normalize_level(compress(level, breakdown)), []).append(target)
    unit = _find_rounding_unit(np.array(list(cells.values())), _MAX_COUNT_UNIT)
    for level, total in totals.items():
        terms = terms_by_total.get(normalize_level(compress(level, breakdown)), [])
        rounding = min((len(terms) + 1) * unit / 2, _MAX_TOTAL_TOLERANCE * total)
        if abs(sum(terms) - total) > max(rounding, _MIN_TOTAL_TOLERANCE * total):
            raise make_margin_error(
                f"In the margin {name}, {format_level(level)} is {total:,.10g}, but its parts add "
                f"up to {sum(terms):,.10g}, and it is no level of the sample. Look for an omitted "
                "or mistyped level, or remove the total."
            )


def reject_conditional_shares(margin: Margin, units: Collection[int]) -> None:
    """Raise if each row or column of a crossed margin adds up to one of `units`, 1 or 100.

    Such shares would pass for the counts of rows that all have the same size.
    """
    column_count = len(margin.column_names)
    if column_count == 1 or _find_share_unit(margin.targets.sum()):
        return
    for column_index in range(column_count):
        is_column = [index == column_index for index in range(column_count)]
        for breakdown in ([not flag for flag in is_column], is_column):
            sums: dict[Level, float] = {}
            for level, target in zip(margin.levels, margin.targets.tolist(), strict=True):
                key = tuple(compress(level, breakdown))
                sums[key] = sums.get(key, 0) + target
            unit, *other_units = set(map(_find_share_unit, sums.values()))
            if len(sums) > 1 and not other_units and unit in units:
                raise make_margin_error(
                    f"The margin {margin.name} adds up to {unit} within each "
                    f"{' × '.join(compress(margin.column_names, breakdown))}, so it does not say "
                    "how large each is. Give counts or shares of the whole table, or weight each "
                    "group separately with --by."
                )


def select_target_column(margins_by_title: Mapping[str, Margin], location: str) -> Margin:
    """Of columns that agree, return the one of counts, or else the most precise shares."""

    def rank_column(title: str) -> tuple[bool, float]:
        targets = margins_by_title[title].targets
        total = targets.sum()
        return bool(_find_share_unit(total)), _find_rounding_unit(targets, 1) / total

    best_title, *other_titles = sorted(margins_by_title, key=rank_column)
    for title in other_titles:
        if reason := _describe_disagreement(margins_by_title[best_title], margins_by_title[title]):
            raise make_margin_error(
                f"{location}: the columns {best_title!r} and {title!r} could each be the target, "
                f"and they disagree: {reason}. Name the right one 'target'. If this is a two-way "
                "table, spell its headings as the sample spells those levels.",
                location,
            )
    return margins_by_title[best_title]


def _describe_disagreement(best: Margin, other: Margin) -> str | None:
    if other.levels != best.levels:
        return "they do not cover the same levels"
    total, expected, tolerance = best.targets.sum(), best.targets, 0.0
    if share_unit := _find_share_unit(other.targets.sum()):
        if _find_share_unit(total):
            max_unit = total / 100
        else:
            max_unit = min(total / _MAX_COUNT_UNIT, _MAX_COUNT_UNIT)
        best_rounding = _find_rounding_unit(best.targets, max_unit) * share_unit / total
        expected = best.targets * share_unit / total
        tolerance = (_find_rounding_unit(other.targets, share_unit / 100) + best_rounding) / 2
    gaps = np.abs(other.targets - expected)
    index = int(gaps.argmax())
    if gaps[index] <= tolerance + _ROUNDOFF:
        return None
    return (
        f"{best.level_names[index]} is {best.targets[index]:,.10g} of {total:,.10g} in one and "
        f"{other.targets[index]:,.10g} in the other"
    )


def _find_share_unit(total: float) -> int:
    """Return 1 for a sum of shares, 100 for one of percentages, and otherwise 0."""
    for unit in (1, 100):
        if abs(total / unit - 1) <= MAX_ROUNDING_GAP + _ROUNDOFF:
            return unit
    return 0


def _find_rounding_unit(values: FloatArray, max_unit: float) -> float:
    """Return the power of ten, up to about `max_unit`, that `values` are rounded to, or 0."""
    for power in range(round(math.log10(max_unit)), -_MAX_DECIMAL_COUNT - 1, -1):
        scaled = values / 10.0**power
        if np.abs(scaled - scaled.round()).max() < _DECIMAL_ROUNDOFF:
            return float(10.0**power)
    return 0.0
