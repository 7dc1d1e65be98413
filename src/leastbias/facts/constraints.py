"""Facts, and the linear constraints that express them for the core."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastbias.errors import Infeasible, InputError
from leastbias.facts.expressions import (
    STATISTIC_LEAVES,
    TRUE,
    Columns,
    Expression,
    Terms,
    apply_operation,
    combine_terms,
    count_rows,
    make_constant,
    mask_expression,
    subtract_constant,
)
from leastbias.facts.statistics import (
    Measure,
    MomentValues,
    evaluate_statistics,
    find_affine_form,
    is_mean,
    linearize_statistic,
    list_leaves,
)
from leastbias.types import FloatArray

# The temporaries of an expression on this many rows stay in the cache.
_CHUNK_ROW_COUNT = 1 << 15

# The statistic of a fact that depends on every probability, and their key in `MomentValues`.
# Such a fact overrides `linearize` and `evaluate`, and needs measures that are `WeightedSample`s.
PROBABILITY_VECTOR = apply_operation("probability_vector")


class LinearConstraint(NamedTuple):
    """The constraint  lower ≤ E[feature] ≤ upper:  one column of the core's feature matrix.

    Attributes
    ----------
    terms : tuple of (float, Expression)
        The feature, as a linear combination.
    lower, upper : float
        Bounds on the expectation; infinite where there is none.
    noise : float
        The standard deviation of the bounds, or 0 if they are exact.
    """

    terms: Terms
    lower: float
    upper: float
    noise: float = 0.0

    @property
    def feature(self) -> Expression:
        return combine_terms(self.terms)

    @property
    def target(self) -> float:
        """The upper bound if it is finite, and otherwise the lower."""
        return self.upper if math.isfinite(self.upper) else self.lower


def compute_feature_matrix(constraints: Sequence[LinearConstraint], columns: Columns) -> FloatArray:
    """Return the features of `constraints` on `columns`, of shape (rows, constraints)."""
    matrix = np.empty((len(constraints), count_rows(columns)))
    for values, constraint in zip(matrix, constraints, strict=True):
        for start in range(0, len(values), _CHUNK_ROW_COUNT):
            rows = slice(start, start + _CHUNK_ROW_COUNT)
            values[rows] = constraint.feature({name: x[rows] for name, x in columns.items()})
    return matrix.T


def stack_bounds(constraints: Sequence[LinearConstraint]) -> FloatArray:
    """Return the arrays `lower`, `upper` and `noise`, stacked in shape (3, constraints)."""
    bounds = [(constraint.lower, constraint.upper, constraint.noise) for constraint in constraints]
    return np.array(bounds, dtype=float).reshape(-1, 3).T


@dataclass(frozen=True)
class Fact:
    """The statement  lower ≤ statistic ≤ upper.

    Attributes
    ----------
    text : str
        The source text, such as ``"mean(x) = 4.5"``.
    name : str
        The source text of the statistic alone, such as ``"mean(x)"``.
    statistic : Expression
        A function of moments, or a quantile.
    lower, upper : float
        The bounds. Both are infinite in a fact that has no target yet.
    noise : float
        The standard deviation of the bounds, or 0 if they are exact.
    """

    text: str
    name: str
    statistic: Expression
    lower: float = -math.inf
    upper: float = math.inf
    noise: float = 0.0

    @property
    def has_target(self) -> bool:
        return self.lower > -math.inf or self.upper < math.inf

    @property
    def is_exact_equality(self) -> bool:
        return self.lower == self.upper and not self.noise

    @property
    def is_linear(self) -> bool:
        """Whether linear constraints express the fact exactly."""
        return self.to_constraints() is not None

    @property
    def is_noisy_quantile(self) -> bool:
        return self.noise > 0 and self.statistic.operation == "quantile"

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.statistic.column_names

    @property
    def conditions(self) -> list[Expression]:
        """The events on which the statistic is conditional."""
        leaves = list_leaves(self.statistic)
        return [leaf.arguments[0] for leaf in leaves if leaf.arguments[0] != TRUE]

    def format_target(self) -> str:
        """Return the bounds and the noise as text, such as ``"≤ 3 ± 0.1"``."""
        if self.lower == self.upper:
            text = f"{self.lower:.6g}"
        elif math.isinf(self.lower):
            text = f"≤ {self.upper:.6g}"
        elif math.isinf(self.upper):
            text = f"≥ {self.lower:.6g}"
        else:
            text = f"{self.lower:.6g} to {self.upper:.6g}"
        return f"{text} ± {self.noise:.6g}" if self.noise else text

    def with_target(self, value: float) -> "Fact":
        """Return the fact that the statistic equals `value`, with the same noise."""
        return replace(self, text=f"{self.name} = {value:.6g}", lower=value, upper=value)

    def with_condition(self, condition: Expression) -> "Fact":
        """Return the same fact about the outcomes that also satisfy `condition`."""
        return replace(
            self,
            text=f"{self.text} given {condition}",
            name=f"{self.name} given {condition}",
            statistic=_add_condition(self.statistic, condition),
        )

    def to_constraints(self) -> list[LinearConstraint] | None:
        """Return linear constraints equivalent to the fact, or None if it is nonlinear."""
        form = find_affine_form(self.statistic)
        if form is not None:
            lower, upper = self.lower - form.offset, self.upper - form.offset
            return [LinearConstraint(form.terms, lower, upper, self.noise)]
        if self.noise:
            return None
        if is_mean(self.statistic):
            return self._convert_conditional_mean()
        if self.statistic.operation == "quantile":
            return self._convert_quantile()
        return None

    def _convert_conditional_mean(self) -> list[LinearConstraint]:
        condition, expression = self.statistic.arguments
        if self.lower == self.upper:
            return [_compare_mean(condition, expression, "==", self.lower)]
        constraints = []
        if math.isfinite(self.lower):
            constraints.append(_compare_mean(condition, expression, ">=", self.lower))
        if math.isfinite(self.upper):
            constraints.append(_compare_mean(condition, expression, "<=", self.upper))
        return constraints

    def _convert_quantile(self) -> list[LinearConstraint]:
        """Return  P(e < lower) ≤ level  and  P(e ≤ upper) ≥ level."""
        condition, expression, level = self.statistic.arguments
        constraints = []
        if math.isfinite(self.lower):
            event = apply_operation("<", expression, make_constant(self.lower))
            constraints.append(_compare_mean(condition, event, "<=", level.arguments[0]))
        if math.isfinite(self.upper):
            event = apply_operation("<=", expression, make_constant(self.upper))
            constraints.append(_compare_mean(condition, event, ">=", level.arguments[0]))
        return constraints

    def linearize(self, values: MomentValues) -> LinearConstraint:
        """Return the constraint that agrees with the fact to first order about `values`."""
        terms, offset = linearize_statistic(self.statistic, values)
        return LinearConstraint(terms, self.lower - offset, self.upper - offset, self.noise)

    def evaluate(self, measure: Measure) -> float:
        """Return the statistic's value under `measure`.

        A quantile that falls in a gap of the support is an interval. Its point nearest to the
        target is returned.
        """
        value = float(evaluate_statistics([self.statistic], measure)[0])
        if self.statistic.operation != "quantile" or not value < self.lower:
            return value
        condition, expression, level = self.statistic.arguments
        negated = apply_operation("negative", expression)
        upper_quantile = -measure.compute_quantile(negated, 1 - level.arguments[0], condition)
        return min(self.lower, max(upper_quantile, value))

    def compute_violation(self, value: float) -> float:
        """Return the distance of the statistic's `value` from the bounds."""
        return max(self.lower - value, value - self.upper, 0.0)


def fill_target(fact: Fact, data: Measure | None) -> Fact:
    """Return `fact`, with the statistic's value under `data` as its target if it has none.

    Raises
    ------
    InputError
        If `data` is needed and is None, or the statistic is undefined on it.
    """
    if fact.has_target:
        return fact
    if data is None:
        raise InputError(
            f"{fact.text} has no target. Add one, as in {fact.name} = 1, or give data.",
            location=repr(fact.text),
        )
    value = fact.evaluate(data)
    if not math.isfinite(value):
        raise InputError(
            f"{fact.name} is undefined on the data: too few rows, or none that differ.",
            location=repr(fact.text),
        )
    return validate_fact(fact.with_target(value))


def validate_fact(fact: Fact) -> Fact:
    """Return `fact` in the form that the solver needs, or raise if it has none."""
    if fact.lower > fact.upper:
        message = f"{fact.text} cannot hold: its lower bound exceeds its upper bound."
        raise Infeasible(message, [fact.text], [fact.upper])
    if fact.statistic.operation == "sqrt" and fact.upper == 0 and not fact.noise:
        # The square root is not differentiable at zero, and its argument has the same root.
        return replace(fact, statistic=fact.statistic.arguments[0])
    has_quantile = any(leaf.operation == "quantile" for leaf in list_leaves(fact.statistic))
    if has_quantile and fact.has_target and fact.statistic.operation != "quantile":
        raise InputError(
            f"In {fact.text}, a quantile is an operand of arithmetic. It can only be compared "
            "with a number or an interval.",
            location=repr(fact.text),
        )
    return fact


def _compare_mean(
    condition: Expression, expression: Expression, comparison: str, bound: float
) -> LinearConstraint:
    """Return the constraint  E[expression | condition] <comparison> bound."""
    if condition != TRUE:
        # Multiplying by P(condition) makes it linear: E[(expression − bound)·condition] against 0.
        expression = mask_expression(condition, subtract_constant(expression, bound))
        bound = 0.0
    lower = -math.inf if comparison == "<=" else bound
    upper = math.inf if comparison == ">=" else bound
    return LinearConstraint(((1.0, expression),), lower, upper)


def _add_condition(statistic: Expression, condition: Expression) -> Expression:
    operation, arguments = statistic
    if operation == "constant":
        return statistic
    if operation not in STATISTIC_LEAVES:
        children = [_add_condition(argument, condition) for argument in arguments]
        return apply_operation(operation, *children)
    if arguments[0] != TRUE:
        condition = apply_operation("and", arguments[0], condition)
    return apply_operation(operation, condition, *arguments[1:])
