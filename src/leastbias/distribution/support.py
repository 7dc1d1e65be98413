"""The sample space: finite sets of outcomes, intervals, and products of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.distribution.guide_table import GuideTable
from leastbias.errors import InputError
from leastbias.facts import Columns, SupportValues, VariableTypes
from leastbias.types import BoolArray, IndexArray

# The squares of larger values, and their multipliers, would leave the range of float64.
_MAX_END = 1e100
_MAX_FLOAT = np.finfo(float).max

FiniteAxis = NDArray[Any]  # numbers or labels


@dataclass(frozen=True)
class Interval:
    """The real numbers or the integers between two ends.

    Parameters
    ----------
    lower, upper : float, optional
        The ends, which may be infinite and by default are.
    integers : bool, optional
        Whether only the integers belong to the interval.

    Examples
    --------
    >>> print(Interval(0), Interval(1, 6, integers=True))
    [0, inf) 1..6
    """

    lower: float = -math.inf
    upper: float = math.inf
    integers: bool = False

    def __post_init__(self) -> None:
        try:
            lower, upper = float(self.lower), float(self.upper)
        except (TypeError, ValueError, OverflowError):
            message = "The ends of an Interval must be numbers, or -inf and inf."
            raise InputError(message, parameter="support") from None
        if self.integers:
            lower, upper = float(np.ceil(lower)), float(np.floor(upper))
        is_single_integer = self.integers and lower == upper and math.isfinite(lower)
        if not (lower < upper or is_single_integer):
            message = f"The range from {self.lower} to {self.upper} is empty."
            raise InputError(message, parameter="support")
        if any(_MAX_END < abs(end) < math.inf for end in (lower, upper)):
            message = f"The ends of a range must be infinite, or at most {_MAX_END:g} in magnitude."
            raise InputError(message, parameter="support")
        # Adding 0.0 turns -0.0 into 0.0.
        object.__setattr__(self, "lower", lower + 0.0)
        object.__setattr__(self, "upper", upper + 0.0)

    @property
    def is_bounded(self) -> bool:
        """Whether both ends are finite."""
        return math.isfinite(self.upper - self.lower)

    @property
    def finite_ends(self) -> list[float]:
        """The ends that are finite, in ascending order."""
        return [end for end in (self.lower, self.upper) if math.isfinite(end)]

    def __str__(self) -> str:
        if self.integers:
            return f"{self.lower:.0f}..{self.upper:.0f}"
        opening = "(" if math.isinf(self.lower) else "["
        closing = ")" if math.isinf(self.upper) else "]"
        return f"{opening}{self.lower:.10g}, {self.upper:.10g}{closing}"


@dataclass(frozen=True, eq=False)
class Support:
    """A product of named axes. Outcomes are ordered with the last variable changing fastest."""

    axes: Mapping[str, FiniteAxis | Interval]
    row_index: Any = None  # the pandas index, if the one variable's values were a Series

    @cached_property
    def interval_axes(self) -> dict[str, Interval]:
        """The variables that need quadrature: continuous ones and unbounded integers."""
        return {name: axis for name, axis in self.axes.items() if isinstance(axis, Interval)}

    @cached_property
    def finite_axes(self) -> dict[str, FiniteAxis]:
        return {name: axis for name, axis in self.axes.items() if not isinstance(axis, Interval)}

    @property
    def is_finite(self) -> bool:
        return not self.interval_axes

    @property
    def is_univariate(self) -> bool:
        return len(self.axes) == 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the finite axes."""
        return tuple(map(len, self.finite_axes.values()))

    @cached_property
    def size(self) -> int:
        """The number of combinations of the finite axes."""
        return math.prod(self.shape)

    @property
    def log_volume(self) -> float:
        """The entropy of the uniform distribution, in nats. It may be infinite."""
        widths = (axis.upper - axis.lower for axis in self.interval_axes.values())
        return math.log(self.size) + sum(map(math.log, widths))

    @cached_property
    def variables(self) -> VariableTypes:
        """What the fact parser needs to know of each variable."""
        return {name: _get_variable_type(axis) for name, axis in self.axes.items()}

    @cached_property
    def columns(self) -> Columns:
        """Every combination of the finite axes."""
        if len(self.finite_axes) == 1:
            return self.finite_axes
        grids = np.meshgrid(*self.finite_axes.values(), indexing="ij", copy=False)
        if len({grid.dtype for grid in grids}) == 1:
            # One large matrix takes fewer page faults to fill than as many separate columns.
            matrix = np.concatenate(grids, axis=None).reshape(len(grids), self.size)
            return dict(zip(self.finite_axes, matrix, strict=True))
        return {name: grid.ravel() for name, grid in zip(self.finite_axes, grids, strict=True)}

    def list_outcomes(self, indices: list[int] | slice = slice(None)) -> list[Any]:
        """Return the outcomes at `indices`, as tuples if there are several variables."""
        columns = [values[indices].tolist() for values in self.columns.values()]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    def select_axis(self, name: str) -> "Support":
        return Support({name: self.axes[name]})

    def snap_numbers(self, name: str, numbers: NDArray[Any]) -> NDArray[Any]:
        """Return `numbers`, with each that equals an outcome up to round-off replaced by it."""
        variable_type = self.variables[name]
        if isinstance(variable_type, SupportValues):
            return variable_type.snap_numbers(numbers)
        return numbers

    def is_numeric(self, name: str) -> bool:
        return name in self.interval_axes or self.finite_axes[name].dtype.kind != "U"

    def is_continuous(self, name: str) -> bool:
        return name in self.interval_axes and not self.interval_axes[name].integers

    @cached_property
    def _sorted_axes(self) -> dict[str, tuple[IndexArray, GuideTable]]:
        sorted_axes = {}
        for name, axis in self.finite_axes.items():
            order = axis.argsort(kind="stable")
            sorted_axes[name] = order, GuideTable(axis[order])
        return sorted_axes

    def locate_rows(self, columns: Columns) -> tuple[IndexArray, BoolArray]:
        """Return the index of each row's first match on the finite axes, and whether it has one."""
        indices: Any = 0
        has_match: Any = True
        for name, (order, table) in self._sorted_axes.items():
            values = np.asarray(columns[name])
            ranks = table.search(values)
            indices = indices * len(order) + order.take(ranks, mode="clip")
            has_match = has_match & (table.keys.take(ranks, mode="clip") == values)
        return indices, has_match

    def contains(self, columns: Columns) -> BoolArray:
        """Return for each row whether it is an outcome."""
        is_outcome = self.locate_rows(columns)[1]
        for name, axis in self.interval_axes.items():
            x = np.asarray(columns[name])
            lower, upper = max(axis.lower, -_MAX_FLOAT), min(axis.upper, _MAX_FLOAT)
            is_outcome = is_outcome & (x >= lower) & (x <= upper)
            if axis.integers:
                is_outcome &= x == np.round(x)
        return is_outcome


def select_rows(columns: Columns, rows: BoolArray | IndexArray | slice) -> dict[str, Any]:
    return {name: values[rows] for name, values in columns.items()}


def _get_variable_type(axis: FiniteAxis | Interval) -> Any:
    if isinstance(axis, Interval) or axis.dtype.kind in "iu":
        return float
    if axis.dtype.kind == "U":
        return dict.fromkeys(axis.tolist())
    return bool if axis.dtype.kind == "b" else SupportValues(axis)
