"""Validation of arguments, shared by every package."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.errors import InputError
from leastbias.report import format_list
from leastbias.types import BoolArray

_MIN_NAME_SIMILARITY = 0.7  # difflib's ratio; lower values suggest unrelated short names


def as_real_array(name: str, values: Any) -> NDArray[Any]:
    """Return `values` as an array of real numbers, without a copy if it already is one."""
    try:
        if hasattr(values, "filled"):
            values = values.astype(float).filled(np.nan)
        array = np.asarray(values)
        if array.dtype.kind in "OUS":
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        message = f"{name} must be a regular array of numbers: {error}"
        raise InputError(message, parameter=name) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.", parameter=name)
    return array


def check_elements(name: str, values: NDArray[Any], invalid: BoolArray, reason: str) -> None:
    """Raise an `InputError` that names the first element where `invalid` is true."""
    if invalid.any():
        index = np.unravel_index(invalid.argmax(), invalid.shape)
        location = f"{name}[{', '.join(map(str, index))}]"
        message = f"{location} is {values[index]}, but {reason}."
        raise InputError(message, parameter=name, location=location)


def check_finite(name: str, values: NDArray[Any]) -> None:
    check_elements(name, values, ~np.isfinite(values), "must be finite")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"`{name}` must be one of {listed}; got {value!r}.", parameter=name)


def suggest_name(
    name: str, known_names: Iterable[str], *, format_name: Callable[[str], str] = repr
) -> str:
    """Return a sentence that offers the closest of `known_names` in any case, or lists them."""
    from difflib import get_close_matches

    candidates = list(known_names)
    by_casefold = {candidate.casefold(): candidate for candidate in candidates}
    if matches := get_close_matches(name.casefold(), by_casefold, 1, _MIN_NAME_SIMILARITY):
        return f"Did you mean {format_name(by_casefold[matches[0]])}?"
    return f"Choose from {format_list(candidates)}."
