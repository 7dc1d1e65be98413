"""The operators and functions of the fact language, implemented on arrays."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

# Up to this exponent, repeated squaring is up to 20 times as fast as `np.power`.
_MAX_SQUARING_EXPONENT = 64
# The relative error of exp(ln n!). A count this close to an integer is rounded to it.
_COUNT_ROUNDOFF = 1e-13


class Function(NamedTuple):
    implementation: Callable[..., Any]
    argument_count: int


def _compute_power(base: Any, exponent: Any) -> Any:
    is_integer = isinstance(exponent, float) and exponent.is_integer()
    if not (is_integer and 2 <= exponent <= _MAX_SQUARING_EXPONENT):
        return np.power(base, exponent)
    base = np.asarray(base)
    half_power = base if exponent < 4 else _compute_power(base, exponent // 2)
    if exponent % 2:
        return half_power * half_power * base
    return half_power * half_power


def _compute_absolute_value(value: Any) -> Any:
    # Statistics are differentiated by a complex step, which the modulus would discard.
    if np.iscomplexobj(value):
        return value * np.sign(value.real)
    return np.abs(value)


def _compute_log_gamma(value: Any) -> Any:
    from scipy.special import gammaln

    return gammaln(value)


def _compute_log_factorial(n: Any) -> Any:
    return _compute_log_gamma(np.add(n, 1.0))


def _compute_log_binomial(n: Any, k: Any) -> Any:
    from scipy.special import betaln

    complement = np.subtract(n, k)
    log_count = -np.log1p(n) - betaln(complement + 1, k + 1)
    return np.where(np.minimum(k, complement) < 0, -np.inf, log_count)


def _convert_log_count(log_count: Any) -> Any:
    count = np.exp(log_count)
    rounded = np.round(count)
    return np.where(np.abs(count - rounded) < _COUNT_ROUNDOFF * count, rounded, count)


def _is_member(value: Any, *items: Any) -> Any:
    return reduce(np.logical_or, (value == item for item in items))


def _make_indicator(predicate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: np.asarray(predicate(*values), dtype=float)


COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
BOOLEAN_OPERATIONS = (*COMPARISONS, "in", "and", "or", "not")

# ln f for each function f that overflows long before its logarithm does.
LOG_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "factorial": _compute_log_factorial,
    "choose": _compute_log_binomial,
}

_NUMPY_FUNCTION_NAMES = (
    *("exp", "log", "log2", "log10", "log1p", "sqrt", "sign", "floor", "ceil"),
    *("sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh"),
)
FUNCTIONS = {
    **{name: Function(getattr(np, name), 1) for name in _NUMPY_FUNCTION_NAMES},
    "abs": Function(_compute_absolute_value, 1),
    "lgamma": Function(_compute_log_gamma, 1),
    "factorial": Function(lambda n: _convert_log_count(_compute_log_factorial(n)), 1),
    "choose": Function(lambda n, k: _convert_log_count(_compute_log_binomial(n, k)), 2),
    "min": Function(np.minimum, 2),
    "max": Function(np.maximum, 2),
    "where": Function(np.where, 3),
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "**": _compute_power,
    "negative": np.negative,
    "sum": lambda *values: reduce(np.add, values),
    "and": _make_indicator(np.logical_and),
    "or": _make_indicator(np.logical_or),
    "not": _make_indicator(np.logical_not),
    "in": _make_indicator(_is_member),
    **{name: _make_indicator(comparison) for name, comparison in COMPARISONS.items()},
    **{name: function.implementation for name, function in FUNCTIONS.items()},
}

# A higher precedence binds more tightly.
PRECEDENCE = {
    "or": 1,
    "and": 2,
    "not": 3,
    "in": 4,
    **dict.fromkeys(COMPARISONS, 4),
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "%": 6,
    "negative": 7,
    "**": 8,
}
