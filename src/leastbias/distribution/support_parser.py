"""Supports from the user's input: sequences, intervals, text, or a dict of those."""

import math
import re
from collections.abc import Iterable, Mapping, Sized
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from leastbias.distribution.support import FiniteAxis, Interval, Support
from leastbias.errors import InputError
from leastbias.facts import parse_expression
from leastbias.labels import get_index
from leastbias.report import format_list

AxisLike = Iterable[Any] | Interval | str
SupportLike = Support | AxisLike | Mapping[str, AxisLike]

# Each feature then takes 80 MB.
MAX_OUTCOME_COUNT = 10**7
# The nodes of a product rule grow exponentially with the number of intervals.
MAX_INTERVAL_COUNT = 3
_MAX_EXACT_INTEGER = 2**53  # in float64
_DEFAULT_VARIABLE = "x"

_SYNTAX_HINT = (
    "Write 1..6 or 0..inf for integers, a,e,i for labels, or [0,inf) for a continuous range."
)
_NAMED_AXIS = re.compile(r"\s*([^=,\[(]+?)\s*=(.*)", re.DOTALL)
_GROUPED_NUMBER = r"\s*[-−+]?(\d{1,3}(,\d{3})+(\.\d*)?|[\d.]+|inf|∞)\s*"
# Two ends with thousands separators, or with decimal commas and a space between the ends.
_INTERVAL_WITH_COMMAS = re.compile(
    rf"[\[(]({_GROUPED_NUMBER},{_GROUPED_NUMBER}|[^,]+(,\d+)?,\s[^,]+(,\d+)?)[\])]"
)


def parse_support(value: SupportLike) -> Support:
    """Accept a sequence, an `Interval`, text as for `--over`, or a dict of those by variable."""
    if isinstance(value, Support):
        return value
    if isinstance(value, str):
        value = split_named_axes([value])
    raw_axes = value if isinstance(value, Mapping) else {_DEFAULT_VARIABLE: value}
    if not raw_axes or not all(isinstance(name, str) and name for name in raw_axes):
        raise _create_error("A support needs at least one variable, and text for each name.")
    row_index = get_index(*raw_axes.values()) if len(raw_axes) == 1 else None
    support = Support({name: _parse_axis(name, raw) for name, raw in raw_axes.items()}, row_index)
    _check_size("The support", support.size)
    if len(support.interval_axes) > MAX_INTERVAL_COUNT:
        raise _create_error(
            f"At most {MAX_INTERVAL_COUNT} variables can be continuous or unbounded, not "
            f"{format_list(list(support.interval_axes))}. List the values of the others."
        )
    return support


def split_named_axes(texts: Iterable[str]) -> dict[str, str]:
    """Split each ``name=axis`` in two. An axis with no name is that of x."""
    axes: dict[str, str] = {}
    for text in texts:
        match = _NAMED_AXIS.fullmatch(text)
        name, axis = match.groups() if match else (_DEFAULT_VARIABLE, text)
        name = name.strip("`")
        if name in axes:
            raise _create_error(f"Two ranges are named {name}. Name each, as in y=1..6.", name)
        axes[name] = axis
    return axes


def _create_error(message: str, location: str | None = None) -> InputError:
    return InputError(message, parameter="support", location=location)


def _check_size(name: str, size: int) -> None:
    if not size:
        raise _create_error(f"{name} has no outcomes.")
    if size > MAX_OUTCOME_COUNT:
        raise _create_error(
            f"{name} has {size:,} outcomes, and the limit is {MAX_OUTCOME_COUNT:,}. Use a "
            "continuous range such as [0,1e12], or unbounded integers such as 0..inf."
        )


def _parse_axis(name: str, values: Any) -> FiniteAxis | Interval:
    if isinstance(values, str):
        values = _parse_axis_text(values.strip())
    if isinstance(values, Interval):
        if not (values.integers and values.is_bounded):
            return values
        values = range(int(values.lower), int(values.upper) + 1)
    if isinstance(values, range):
        # `len` overflows on a huge range.
        _check_size(name, max(-((values.start - values.stop) // values.step), 0))
        if max(abs(values.start), abs(values.stop)) > _MAX_EXACT_INTEGER:
            raise _create_error(f"The integers of {name} are too large for float64.", name)
        return np.arange(values.start, values.stop, values.step)
    if not isinstance(values, Iterable):
        message = f"The support of {name} must be a sequence or an Interval, not {values!r}."
        raise _create_error(message, name)
    if isinstance(values, set | frozenset):
        values = sorted(values, key=lambda value: (isinstance(value, str), value))
    elif not hasattr(values, "__array__") and not isinstance(values, list):
        values = list(islice(values, MAX_OUTCOME_COUNT + 1))
    if isinstance(values, Sized):
        _check_size(name, len(values))
    return _create_finite_axis(name, values)


def _create_finite_axis(name: str, values: Any) -> FiniteAxis:
    try:
        axis = np.array(values)
    except ValueError:  # a ragged sequence
        axis = None
    if axis is None or axis.ndim != 1 or axis.dtype.kind == "c":
        raise _create_error(
            f"The outcomes of {name} must be real numbers or labels. For several variables, give "
            "a dict of each one's values.",
            name,
        )
    if axis.dtype.kind not in "biufU":
        is_numeric = all(isinstance(value, Real) for value in axis)
        axis = axis.astype(float if is_numeric else str)
    if axis.dtype.kind == "f" and not np.isfinite(axis).all():
        index = int(np.isfinite(axis).argmin())
        raise _create_error(
            f"Outcome {index + 1} of {name} is {axis[index]}, but outcomes must be finite. "
            "A continuous range is written Interval(a, b), or [a,b] as text.",
            f"{name}[{index}]",
        )
    if axis.dtype.kind == "U":
        labels, counts = np.unique(axis, return_counts=True)
        if counts.max() > 1:
            duplicate = str(labels[counts.argmax()])
            raise _create_error(f"{name} lists the label {duplicate!r} twice.", name)
    axis.flags.writeable = False
    return axis


def _parse_axis_text(text: str) -> Interval | list[Any]:
    is_bracketed = len(text) > 1 and text[0] in "[({" and text[-1] in "])}"
    items = [item.strip() for item in (text[1:-1] if is_bracketed else text).split(",")]
    if is_bracketed and len(items) == 2 and text[0] != "{":
        return Interval(_parse_end(items[0], text), _parse_end(items[1], text))
    _check_commas(text)
    if len(items) == 1 and ".." in text:
        ends = [_parse_end(end, text) for end in re.split(r"\.\.\.?", text, maxsplit=1)]
        if not all(math.isinf(end) or end.is_integer() for end in ends):
            raise _create_error(f"The ends of {text} are not integers. {_SYNTAX_HINT}", text)
        return Interval(ends[0], ends[1], integers=True)
    is_unclosed = not is_bracketed and text.startswith(("[", "("))
    if is_unclosed or len(items) < 2 or not all(items) or any(".." in item for item in items):
        raise _create_error(f"Cannot read the range {text!r}. {_SYNTAX_HINT}", text)
    for parse_number in (int, float, _parse_fraction):
        try:
            return [parse_number(item.replace("−", "-")) for item in items]
        except (ValueError, ZeroDivisionError):
            continue
    return [item[1:-1] if re.fullmatch(r"""(['"]).+\1""", item) else item for item in items]


def _check_commas(text: str) -> None:
    """Raise if a comma in a list of outcomes could instead belong to a number."""
    if not re.search(r"\d,\d", text):
        return
    has_leading_zeros = re.search(r"\d,0\d\d(?!\w)", text)
    has_mixed_spacing = re.search(r",\s", text) and re.search(r"\d,\d{3}(?!\d)", text)
    is_interval = _INTERVAL_WITH_COMMAS.fullmatch(text) or text[0] + text[-1] in ("[)", "(]")
    if has_leading_zeros or has_mixed_spacing or is_interval:
        raise _create_error(
            f"In the range {text!r}, a comma may be a thousands separator or a decimal comma. "
            "Write numbers without commas, as in [0, 10000], or list outcomes as {0, 10, 500}.",
            text,
        )


def _parse_fraction(text: str) -> float:
    if "/" not in text:
        return float(text)
    numerator, denominator = text.split("/")
    return float(numerator) / float(denominator)


def _parse_end(text: str, axis_text: str) -> float:
    if match := re.fullmatch(r"\s*([-−+]?)\s*(inf|infinity|∞)\s*", text, re.IGNORECASE):
        return math.inf if match[1] in ("", "+") else -math.inf
    try:
        return parse_expression(text, {}).arguments[0]
    except InputError:
        message = f"In the range {axis_text}, {text!r} is not a number. {_SYNTAX_HINT}"
        raise _create_error(message, axis_text) from None
