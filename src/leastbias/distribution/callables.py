"""The user's Python functions of the variables, as functions of columns."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from leastbias.distribution.densities import broadcast_to_rows
from leastbias.distribution.extrema import ColumnFunction
from leastbias.errors import InputError
from leastbias.facts import Columns
from leastbias.facts.expressions import format_value
from leastbias.types import FloatArray
from leastbias.validation import as_real_array


def bind_columns(function: Callable[..., Any], names: list[str], parameter: str) -> ColumnFunction:
    """Pass columns to `function` by name if its parameters are among `names`, or else in order."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions have none
        return partial(_call_on_columns, function, names, parameter)
    required = [name for name, item in signature.parameters.items() if item.default is item.empty]
    if required and set(required) <= set(names):
        names = required
    try:
        signature.bind(*names)
    except TypeError:
        message = f"`{parameter}` must be a function of {', '.join(names)}."
        raise InputError(message, parameter=parameter) from None
    return partial(_call_on_columns, function, names, parameter)


def _call_on_columns(
    function: Callable[..., Any], names: list[str], parameter: str, columns: Columns
) -> FloatArray:
    arrays = [np.asarray(columns[name]) for name in names]
    # Integer arrays would overflow silently. A function that needs integers gets them row by row.
    floats = [array.astype(float) if array.dtype.kind in "iu" else array for array in arrays]
    try:
        return broadcast_to_rows(function(*floats), columns)
    except (TypeError, ValueError, IndexError):
        rows = zip(*(array.tolist() for array in arrays), strict=True)
        values = [_call_on_row(function, row, parameter) for row in rows]
        return as_real_array(parameter, values).astype(float)


def _call_on_row(function: Callable[..., Any], row: tuple[Any, ...], parameter: str) -> Any:
    try:
        return function(*row)
    except (OverflowError, ZeroDivisionError):
        return np.nan
    except (TypeError, ValueError) as error:
        # Unbounded integers are probed far beyond where math.factorial would ever return.
        location = ", ".join(map(format_value, row))
        raise InputError(
            f"`{parameter}` fails at {location}: {error}. A formula, such as '1 / factorial(x)', "
            "takes any number.",
            parameter=parameter,
            location=location,
        ) from error
