"""The validated options of `reweight` that apply to every group."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from leastbias.core import RatioBounds
from leastbias.errors import InputError
from leastbias.io.tables import format_label
from leastbias.validation import check_choice
from leastbias.weighting.margins import normalize_label

# The square of a larger number, or of a smaller sum of weights, could leave the range of a float.
MAX_MAGNITUDE = 1e100


@dataclass(frozen=True)
class ReweightOptions:
    """See `reweight`. `missing_labels` are normalized."""

    bounds: RatioBounds | None
    tolerance: float
    theta: float
    total: float | None
    ignore_missing: bool
    missing_labels: frozenset[Any]
    has_base: bool


def parse_options(
    *,
    bounds: Any,
    tolerance: Any,
    theta: Any,
    total: Any,
    missing: Any,
    missing_labels: Any,
    has_base: bool,
) -> ReweightOptions:
    check_choice("missing", missing, ("refuse", "ignore"))
    return ReweightOptions(
        _parse_bounds(bounds),
        _parse_number("tolerance", tolerance, allow_zero=True),
        _parse_number("theta", theta),
        None if total is None else _parse_number("total", total),
        missing == "ignore",
        frozenset(normalize_label(format_label(label)) for label in as_list(missing_labels)),
        has_base,
    )


def as_list(items: Any) -> list[Any]:
    """Return an argument that may be None, one item or an iterable, as a list."""
    if items is None:
        return []
    if isinstance(items, str) or not isinstance(items, Iterable):
        return [items]
    return list(items)


def _parse_number(name: str, value: Any, *, allow_zero: bool = False) -> float:
    is_in_range = isinstance(value, Real) and 0 <= float(value) < MAX_MAGNITUDE
    if not is_in_range or (value == 0 and not allow_zero):
        expected = "a number that is not negative" if allow_zero else "a positive number"
        raise InputError(f"`{name}` must be {expected}; got {value!r}.", parameter=name)
    return float(value)


def _parse_bounds(bounds: Any) -> RatioBounds | None:
    if bounds is None:
        return None
    try:
        low, high = bounds
        low = 0.0 if low is None else float(low)
        high = math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 <= low < high:
        raise InputError(
            "`bounds` must be (low, high) on weight / base weight, with 0 ≤ low < high; got "
            f"{bounds!r}.",
            parameter="bounds",
        )
    return None if (low, high) == RatioBounds() else RatioBounds(low, high)
