"""Unnormalized densities, such as priors and likelihoods, held as logarithms."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastbias.distribution.extrema import ColumnFunction, scan_for_breakpoints
from leastbias.distribution.support import Support
from leastbias.errors import InputError
from leastbias.facts import Columns, Expression
from leastbias.facts.expressions import count_rows, format_row, make_column, subtract_constant
from leastbias.facts.operations import LOG_FUNCTIONS
from leastbias.types import FloatArray

# Values below this are about to lose digits to underflow.
LOG_UNDERFLOW = math.log(1e-300)
# Values that fall below this and then to 0 are taken to have underflowed.
LOG_NEAR_UNDERFLOW = math.log(1e-200)
# For a normal distribution, these quantiles are the mean and one standard deviation on each side.
LOCATION_SCALE_LEVELS = (0.16, 0.5, 0.84)


class LocationScale(NamedTuple):
    """An estimate of where a variable's probability lies, around which quadrature starts."""

    name: str
    location: float
    scale: float

    @classmethod
    def from_quantiles(cls, name: str, low: float, median: float, high: float) -> "LocationScale":
        """Return the estimate from the quantiles at `LOCATION_SCALE_LEVELS`."""
        return cls(name, median, (high - low) / 2 or 1.0)


class LogDensity(NamedTuple):
    """The logarithm of a nonnegative function of the outcomes.

    Attributes
    ----------
    function : callable
        Results hold their densities and must pickle, so it is a `partial` and never a closure.
    role : str
        What the density is, such as "prior", for messages.
    breakpoints : tuple of Expression
        Quadrature panels end at the roots of these: where the density has a jump, a kink or a mode.
    modes : tuple of LocationScale
    underflow_margins : tuple of callable
        For each factor that was not given as logarithms, how many nats it lies above underflow.
    """

    function: ColumnFunction
    role: str = "prior"
    breakpoints: tuple[Expression, ...] = ()
    modes: tuple[LocationScale, ...] = ()
    underflow_margins: tuple[ColumnFunction, ...] = ()

    def __reduce__(self) -> Any:
        # A string makes pickle refer to the module's global, which is compared by identity.
        return "UNIFORM_PRIOR" if self is UNIFORM_PRIOR else (LogDensity, tuple(self))

    @classmethod
    def from_expression(cls, expression: Expression, role: str) -> "LogDensity":
        """Return the density whose value is `expression`."""
        breakpoints = tuple(expression.breakpoint_functions)
        return cls(partial(_compute_logarithm, expression), role, breakpoints)

    @classmethod
    def from_log_expression(
        cls, expression: Expression, role: str, breakpoints: tuple[Expression, ...] | None = None
    ) -> "LogDensity":
        """Return the density whose logarithm is `expression`, by default with its breakpoints."""
        if breakpoints is None:
            breakpoints = tuple(expression.breakpoint_functions)
        return cls(partial(_evaluate_in_rows, expression), role, breakpoints)

    def evaluate(self, columns: Columns) -> FloatArray:
        """Return the logarithm in each row: NaN where the density is negative or undefined."""
        return evaluate_without_warnings(self.function, columns)

    def evaluate_checked(self, columns: Columns) -> FloatArray:
        """Return `evaluate`, or raise `InputError` if a value is NaN or +inf."""
        logs = self.evaluate(columns)
        self.check_logs(logs, columns)
        return logs

    def check_logs(self, logs: FloatArray, columns: Columns) -> None:
        if not logs.max(initial=0.0) < np.inf:
            location = format_row(columns, list(columns), int((logs < np.inf).argmin()))
            message = f"The {self.role} is negative or not finite where {location}."
            raise InputError(message, parameter=self.parameter, location=location)

    @property
    def parameter(self) -> str | None:
        """The argument that supplied the density, if one did."""
        return self.role if self.role in ("prior", "likelihood") else None

    def rename_variable(self, old_name: str, new_name: str) -> "LogDensity":
        """Return a density of one variable as a density of another."""

        def rename(function: ColumnFunction) -> ColumnFunction:
            return partial(_evaluate_renamed, function, old_name, new_name)

        column = make_column(new_name)
        return LogDensity(
            rename(self.function),
            self.role,
            tuple(function.substitute_column(old_name, column) for function in self.breakpoints),
            tuple(mode._replace(name=new_name) for mode in self.modes),
            tuple(map(rename, self.underflow_margins)),
        )

    def add_breakpoints(self, breakpoints: list[Expression]) -> "LogDensity":
        return self._replace(breakpoints=(*self.breakpoints, *breakpoints))

    def find_extrema(self, support: Support) -> list[Expression]:
        """Return a breakpoint for each local extremum that a scan of `support` finds."""
        return [
            subtract_constant(make_column(name), x)
            for name in support.interval_axes
            for x in scan_for_breakpoints(self.evaluate, support, name)
        ]

    def multiply(self, other: "LogDensity") -> "LogDensity":
        if other is UNIFORM_PRIOR:
            return self
        if self is UNIFORM_PRIOR:
            return other
        return LogDensity(
            partial(_add_logarithms, self.function, other.function),
            other.role,
            self.breakpoints + other.breakpoints,
            self.modes + other.modes,
            self.underflow_margins + other.underflow_margins,
        )


def _create_zeros(columns: Columns) -> FloatArray:
    return np.zeros(count_rows(columns))


UNIFORM_PRIOR = LogDensity(_create_zeros)


# Quadrature probes zeros, poles and far tails, and callers handle the infinities and NaN there.
@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def evaluate_without_warnings(function: ColumnFunction, columns: Columns) -> FloatArray:
    return function(columns)


def compute_density(log_density: ColumnFunction, columns: Columns) -> FloatArray:
    """Return the exponential of `log_density`, with 0 at a pole or where it is undefined."""
    logs = log_density(columns)
    with np.errstate(over="ignore"):
        density = np.exp(logs)
    density[~(density < np.inf)] = 0.0
    return density


def normalize_logs(logs: FloatArray) -> tuple[FloatArray, float]:
    """Return the softmax and the log-sum-exp of `logs`, without the import time of SciPy's."""
    maximum = logs.max()
    weights = logs - maximum
    total = np.exp(weights, out=weights).sum()
    weights /= total
    return weights, float(maximum + np.log(total))


def broadcast_to_rows(values: Any, columns: Columns) -> FloatArray:
    array, row_count = np.asarray(values, dtype=float), count_rows(columns)
    return array if array.shape == (row_count,) else np.broadcast_to(array, row_count)


def _evaluate_renamed(
    function: ColumnFunction, old_name: str, new_name: str, columns: Columns
) -> FloatArray:
    return function({old_name: columns[new_name]})


def _add_logarithms(first: ColumnFunction, second: ColumnFunction, columns: Columns) -> FloatArray:
    # Where the first factor is zero, the second need not be defined.
    logs = first(columns)
    return np.where(logs == -np.inf, logs, logs + second(columns))


def _evaluate_in_rows(expression: Expression, columns: Columns) -> FloatArray:
    return broadcast_to_rows(expression.evaluate_unchecked(columns), columns)


def _compute_logarithm(expression: Expression, columns: Columns) -> FloatArray:
    """Take the logarithm term by term, so that a sharp likelihood does not underflow."""
    operation, arguments = expression
    if operation == "exp":
        return _evaluate_in_rows(arguments[0], columns)
    if operation in LOG_FUNCTIONS:
        values = (argument.evaluate_unchecked(columns) for argument in arguments)
        return broadcast_to_rows(LOG_FUNCTIONS[operation](*values), columns)

    def compute_log(index: int) -> FloatArray:
        return _compute_logarithm(arguments[index], columns)

    direct = np.log(_evaluate_in_rows(expression, columns))
    if operation == "*":
        termwise = compute_log(0) + compute_log(1)
    elif operation == "/":
        termwise = compute_log(0) - compute_log(1)
    elif operation == "+":
        termwise = np.logaddexp(compute_log(0), compute_log(1))
    elif operation == "-":
        minuend, subtrahend = compute_log(0), compute_log(1)
        # Logarithms lose digits to cancellation, so they replace only a difference that underflows.
        difference = minuend + np.log1p(-np.exp(subtrahend - minuend))
        termwise = np.where(minuend < LOG_UNDERFLOW, difference, direct)
    elif operation == "sqrt":
        termwise = compute_log(0) / 2
    elif operation == "where":
        condition = np.asarray(arguments[0].evaluate_unchecked(columns))
        termwise = np.where(condition, compute_log(1), compute_log(2))
    elif operation in ("min", "max"):
        select = np.minimum if operation == "min" else np.maximum
        termwise = select.reduce([compute_log(index) for index in range(len(arguments))])
    elif operation == "**":
        termwise = np.asarray(arguments[1].evaluate_unchecked(columns)) * compute_log(0)
    else:
        return direct
    # A term may be negative although the total is not.
    return np.where(np.isnan(termwise), direct, termwise)
