"""Symbolic analysis of expressions as polynomials of low degree in one variable."""

import math

from leastbias.facts.expressions import Expression, apply_operation, make_constant

_ZERO, _ONE, _TWO = make_constant(0.0), make_constant(1.0), make_constant(2.0)
_ADDITIVE_OPERATIONS = ("+", "-", "negative", "sum")


def compute_degree(expression: Expression, name: str) -> float:
    """Return the degree in the column `name`; infinity for all but sums, products and squares."""
    if name not in expression.column_names:
        return 0
    operation, arguments = expression
    if operation == "column":
        return 1
    if operation in _ADDITIVE_OPERATIONS:
        return max(compute_degree(argument, name) for argument in arguments)
    if operation == "*":
        return sum(compute_degree(argument, name) for argument in arguments)
    if operation == "/" and name not in arguments[1].column_names:
        return compute_degree(arguments[0], name)
    if operation == "**" and arguments[1] == _TWO:
        return 2 * compute_degree(arguments[0], name)
    return math.inf


def is_affine(expression: Expression) -> bool:
    """Return whether `expression` is a constant plus a multiple of each of its columns."""
    return all(
        compute_degree(expression, name) == 1 and not _differentiate(expression, name).column_names
        for name in expression.column_names
    )


def find_linear_root(expression: Expression, name: str) -> Expression:
    """Return the root of an expression of degree 1 in `name`, in terms of its other columns."""
    intercept = expression.substitute_column(name, _ZERO)
    if intercept == _ZERO:
        return _ZERO
    slope = _differentiate(expression, name)
    root = apply_operation("/", apply_operation("negative", intercept), slope)
    return root.substitute_column(name, _ZERO)


def find_turning_points(expression: Expression, name: str) -> list[Expression]:
    """Return candidates for the local extrema in `name`, in terms of the other columns.

    Two close roots have such a point between them, so a search that includes it finds both.
    """
    operation, arguments = expression
    degree = compute_degree(expression, name)
    if degree < 2:
        return []
    if degree == 2:
        return [find_linear_root(_differentiate(expression, name), name)]
    if operation == "**" and compute_degree(arguments[0], name) == 1:
        return [find_linear_root(arguments[0], name)]
    points = []
    for argument in arguments:
        if isinstance(argument, Expression):
            points += find_turning_points(argument, name)
    return list(dict.fromkeys(points))


def _differentiate(polynomial: Expression, name: str) -> Expression:
    """Return the derivative of an expression whose `compute_degree` is finite."""
    if name not in polynomial.column_names:
        return _ZERO
    operation, arguments = polynomial
    if operation == "column":
        return _ONE
    derivatives = [_differentiate(argument, name) for argument in arguments]
    if operation in _ADDITIVE_OPERATIONS:
        return apply_operation(operation, *derivatives)
    if operation == "/":
        return apply_operation("/", derivatives[0], arguments[1])
    if operation == "**":
        return apply_operation("*", apply_operation("*", _TWO, derivatives[0]), arguments[0])
    product_rule_terms = [
        apply_operation("*", derivative, other_factor)
        for derivative, other_factor in zip(derivatives, reversed(arguments), strict=True)
        if derivative != _ZERO
    ]
    return apply_operation("sum", *product_rule_terms, _ZERO)
