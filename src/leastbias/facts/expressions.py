"""The syntax tree of the fact language, and its evaluation on columns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.facts.operations import COMPARISONS, LOG_FUNCTIONS, OPERATIONS, PRECEDENCE
from leastbias.types import FloatArray

# Columns of equal length, by name. A text column need only support `==` and `!=`.
Columns = Mapping[Any, Any]

# The leaves of a statistic. The first argument of each is its condition.
STATISTIC_LEAVES = ("moment", "quantile")


class Expression(NamedTuple):
    """A node of a syntax tree. Trees compare by value, and can be hashed and pickled.

    Attributes
    ----------
    operation : str
        A key of `OPERATIONS`, or a leaf: "constant" (a number or a label), "column" (a name) or
        "call" (a function of the columns). The leaves of a statistic are "moment" and "quantile",
        whose values are looked up under the leaf itself.
    arguments : tuple
        The child nodes, or the value of a leaf.
    """

    operation: str
    arguments: tuple[Any, ...]

    def __call__(self, columns: Columns) -> FloatArray:
        """Return the value in each row of `columns`.

        Raises
        ------
        InputError
            If a value is not finite. Its `location` gives the row's values.
        """
        values = np.asarray(self.evaluate_without_warnings(columns), dtype=float)
        if not values.ndim:
            values = np.full(count_rows(columns), values)
        is_finite = np.isfinite(values)
        if not is_finite.all():
            location = format_row(columns, self.column_names, int(is_finite.argmin()))
            raise InputError(
                f"{self} is not a finite number where {location or 'it is evaluated'}. "
                "Exclude such values, or change the expression.",
                location=location or None,
            )
        return values

    def evaluate_unchecked(self, columns: Columns) -> Any:
        """Return the value on `columns`, which may be a scalar and need not be finite."""
        operation, arguments = self
        if operation == "constant":
            return arguments[0]
        if operation == "column":
            values = columns[arguments[0]]
            if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
                return values.astype(float, copy=False)
            return values
        if operation in STATISTIC_LEAVES:
            return columns[self]
        if operation == "call":
            return arguments[0](columns)
        function = OPERATIONS[operation]
        if operation == "log" and arguments[0].operation in LOG_FUNCTIONS:
            function = LOG_FUNCTIONS[arguments[0].operation]
            arguments = arguments[0].arguments
        return function(*[argument.evaluate_unchecked(columns) for argument in arguments])

    def evaluate_without_warnings(self, columns: Columns) -> Any:
        """Return `evaluate_unchecked`, for a caller that handles infinities and NaN itself."""
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            return self.evaluate_unchecked(columns)

    def substitute_column(self, name: str, replacement: "Expression") -> "Expression":
        """Return the tree with `replacement` for the column `name`, and constants folded."""
        if self.operation == "column":
            return replacement if self.arguments[0] == name else self
        arguments = tuple(
            child.substitute_column(name, replacement) if isinstance(child, Expression) else child
            for child in self.arguments
        )
        if self.operation == "where" and arguments[0].is_constant:
            condition, if_true, if_false = arguments
            return if_true if condition.arguments[0] else if_false
        substituted = Expression(self.operation, arguments)
        if self.operation in OPERATIONS and all(child.is_constant for child in arguments):
            return make_constant(float(substituted.evaluate_without_warnings({})))
        return substituted

    def walk(self) -> Iterator["Expression"]:
        """Yield every node of the tree in pre-order."""
        yield self
        for argument in self.arguments:
            if isinstance(argument, Expression):
                yield from argument.walk()

    @property
    def is_constant(self) -> bool:
        return self.operation == "constant"

    @property
    def column_names(self) -> tuple[str, ...]:
        """The distinct columns that the tree reads, in order of appearance."""
        if self.operation == "column":
            return self.arguments
        names: tuple[str, ...] = ()
        for argument in self.arguments:
            if isinstance(argument, Expression):
                names += argument.column_names
        return tuple(dict.fromkeys(names)) if len(names) > 1 else names

    @property
    def breakpoint_functions(self) -> list["Expression"]:
        """Expressions whose roots include every point at which this one is not smooth."""
        functions = []
        for operation, arguments in self.walk():
            if operation in (*COMPARISONS, "min", "max", "in"):
                functions += [apply_operation("-", arguments[0], other) for other in arguments[1:]]
            elif operation in ("abs", "sign", "sqrt", "log", "log2", "log10"):
                functions.append(arguments[0])
            elif operation in ("floor", "ceil", "%"):
                # These jump where `ratio` is an integer, and so where sin(π·ratio) is zero.
                ratio = apply_operation("/", *arguments) if operation == "%" else arguments[0]
                angle = apply_operation("*", make_constant(np.pi), ratio)
                functions.append(apply_operation("sin", angle))
        return functions

    def __str__(self) -> str:
        operation, arguments = self
        if operation == "constant":
            return format_value(arguments[0])
        if operation == "column":
            return arguments[0] if arguments[0].isidentifier() else f"`{arguments[0]}`"
        if operation == "call":
            return getattr(arguments[0], "__name__", "function")
        if operation == "in":
            return f"{arguments[0]} in ({', '.join(map(str, arguments[1:]))})"
        if operation not in PRECEDENCE:
            return f"{operation}({', '.join(map(str, arguments))})"
        precedence = PRECEDENCE[operation]
        if len(arguments) == 1:
            prefix = "-" if operation == "negative" else "not "
            return prefix + arguments[0].format_operand(precedence)
        left = arguments[0].format_operand(precedence + 1 if operation == "**" else precedence)
        right = arguments[1].format_operand(precedence + 1)
        if operation in ("**", "*", "/"):
            return f"{left}{operation}{right}"
        return f"{left} {operation} {right}"

    def format_operand(self, min_precedence: int) -> str:
        """Return the text, in parentheses if its precedence is below `min_precedence`."""
        text = str(self)
        operation = "negative" if self.is_constant and text.startswith("-") else self.operation
        if operation in PRECEDENCE and PRECEDENCE[operation] < min_precedence:
            return f"({text})"
        return text


# The pairs (coefficient, expression) of a linear combination.
Terms = tuple[tuple[float, Expression], ...]


def make_constant(value: float | str) -> Expression:
    """Return the leaf for a number or a label."""
    return Expression("constant", (value,))


def make_column(name: str) -> Expression:
    """Return the leaf that reads the column `name`."""
    return Expression("column", (name,))


def apply_operation(operation: str, *arguments: Expression) -> Expression:
    """Return the node for `operation`, a key of `OPERATIONS`, on `arguments`."""
    return Expression(operation, arguments)


# The condition of an unconditional statistic.
TRUE = make_constant(1.0)


def subtract_constant(expression: Expression, value: float) -> Expression:
    """Return `expression` − `value`, in a form that prints without a double sign."""
    if value == 0:
        return expression
    operation = "-" if value > 0 else "+"
    return apply_operation(operation, expression, make_constant(abs(float(value))))


def combine_terms(terms: Terms) -> Expression:
    """Return Σ coefficient · expression."""
    products = []
    for coefficient, expression in terms:
        if coefficient == 1:
            products.append(expression)
        else:
            products.append(apply_operation("*", make_constant(float(coefficient)), expression))
    if not products:
        return make_constant(0.0)
    if len(products) == 1:
        return products[0]
    return apply_operation("sum", *products)


def mask_expression(condition: Expression, expression: Expression) -> Expression:
    """Return the expression that equals `expression` where `condition` holds, and else 0."""
    if condition == TRUE:
        return expression
    # A product would propagate the values that are undefined outside the condition.
    return apply_operation("where", condition, expression, make_constant(0.0))


def count_rows(columns: Columns) -> int:
    """Return the common length of `columns`."""
    return len(next(iter(columns.values())))


def format_row(columns: Columns, names: Iterable[str], row_index: int) -> str:
    """Return the values of the columns `names` in one row, as in ``x = 1, eyes = 'blue'``."""
    return ", ".join(
        f"{name} = {format_value(np.asarray(columns[name])[row_index])}" for name in names
    )


def format_value(value: object) -> str:
    """Return a number or a label as the language writes it."""
    return repr(str(value)) if isinstance(value, str) else f"{value:.10g}"
