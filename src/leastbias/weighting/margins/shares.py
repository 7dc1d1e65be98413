"""Deciding whether a margin holds shares, percentages or counts, and converting it to shares."""

import math
from collections.abc import Sequence

import numpy as np

from leastbias.notes import emit_note
from leastbias.report import format_list
from leastbias.types import FloatArray
from leastbias.weighting.margins.margin import Margin, format_level, make_margin_error

# Published shares miss their sum by this much, or by half a point for each whole percentage...
_MAX_SHARE_GAP, _PERCENTAGE_ROUNDING = 0.01, 0.005
# ...but in practice by no more than this, since rounding errors cancel.
MAX_ROUNDING_GAP = 0.03
# A sum this close to 100 may be percentages with a level omitted.
_MAX_OMISSION_GAP = 0.15
# A sum below this cannot be a count of a population.
_MIN_COUNT = 2
# Two sums confirm each other as counts if they agree to this relative difference.
_CONFIRMATION_TOLERANCE = 1e-6
# Counts may always differ by the first fraction, and by up to the second if rounding explains it.
_MIN_COUNT_TOLERANCE, _MAX_COUNT_TOLERANCE = 0.0005, 0.005
# Counts are published rounded to at most millions.
_MAX_ROUNDING_POWER = 6
# A relative difference below this is round-off, and gets no note.
_ROUNDOFF = 1e-9


def convert_to_shares(
    margins: Sequence[Margin], known_sums: Sequence[float]
) -> tuple[list[Margin], float | None]:
    """Return margins that sum to one, and the population size if any of them held counts.

    A sum near 100 is read as a count only if another margin or one of `known_sums` confirms it.
    """
    sums = [float(margin.targets.sum()) for margin in margins]
    counts: list[tuple[Margin, float]] = []
    for index, (margin, total) in enumerate(zip(margins, sums, strict=True)):
        unit = 1.0 if total < _MIN_COUNT else 100.0
        gap = abs(total / unit - 1)
        if gap <= _compute_max_gap(margin.targets * (100 / unit)) + _ROUNDOFF:
            if gap > _ROUNDOFF:
                emit_note(f"The margin {margin.name} adds up to {total:.8g}, and was rescaled.")
            continue
        other_sums = [*sums[:index], *sums[index + 1 :], *known_sums]
        is_confirmed = any(
            math.isclose(total, other, rel_tol=_CONFIRMATION_TOLERANCE) for other in other_sums
        )
        if unit == 1 or (gap <= _MAX_OMISSION_GAP and not is_confirmed):
            levels = format_list([format_level(level) for level in margin.levels])
            raise make_margin_error(
                f"The margin {margin.name} adds up to {total:.8g}, which is further from {unit:g} "
                f"than rounding explains. Its levels are {levels}: is one omitted or mistyped? If "
                "these are counts, give their sum as the total."
            )
        counts.append((margin, total))
    if 0 < len(counts) < len(margins):
        names = format_list([margin.name for margin, _ in counts])
        emit_note(f"{names} was read as counts, and the other margins as shares of them.")
    shares = [
        Margin(margin.column_names, margin.levels, margin.targets / total)
        for margin, total in zip(margins, sums, strict=True)
    ]
    return shares, _resolve_population(counts) if counts else None


def _compute_max_gap(percentages: FloatArray) -> float:
    """Return how far from 1 rounding may have taken the sum of the shares."""
    if np.abs(percentages - percentages.round()).max() > _ROUNDOFF:
        return _MAX_SHARE_GAP
    return max(_MAX_SHARE_GAP, min(_PERCENTAGE_ROUNDING * len(percentages), MAX_ROUNDING_GAP))


def _resolve_population(counts: Sequence[tuple[Margin, float]]) -> float:
    """Return the sum of the first margin, if those of the others agree with it."""
    first, population = counts[0]
    for margin, total in counts[1:]:
        gap = abs(total - population) / population
        rounding = (_compute_max_rounding(first) + _compute_max_rounding(margin)) / population
        if gap > max(min(rounding, _MAX_COUNT_TOLERANCE), _MIN_COUNT_TOLERANCE):
            raise make_margin_error(
                f"The margins' totals disagree: {first.name} adds up to {population:,.10g} and "
                f"{margin.name} to {total:,.10g}. Look for an omitted or mistyped level, or give "
                "one of them as shares."
            )
        if gap > _ROUNDOFF:
            emit_note(
                f"The margin {margin.name} adds up to {total:,.10g}, and was rescaled to the "
                f"{population:,.10g} of {first.name}."
            )
    return population


def _compute_max_rounding(margin: Margin) -> float:
    """Return by how much rounding to units, tens or more can have changed the sum."""
    units = (10**power for power in range(_MAX_ROUNDING_POWER, 0, -1))
    unit = next((unit for unit in units if not (margin.targets % unit).any()), 1)
    return len(margin.targets) * unit / 2
