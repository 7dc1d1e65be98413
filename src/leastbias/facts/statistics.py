"""Statistics as functions of moments: their definitions, values and linearisations.

The leaf ``moment(condition, e)`` is E[e | condition]. With several factors it is the central
moment E[Π (e − E[e | condition]) | condition]. Centring keeps a standard deviation of 1e-3
accurate beside a mean of 1e6.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from leastbias.facts.expressions import (
    STATISTIC_LEAVES,
    TRUE,
    Expression,
    Terms,
    apply_operation,
    make_constant,
    mask_expression,
    subtract_constant,
)
from leastbias.facts.operations import Function
from leastbias.types import FloatArray

# The value of each leaf of some statistics.
MomentValues = dict[Expression, Any]

# Relative to the moment. A complex step has no cancellation, so it can be far below round-off.
_COMPLEX_STEP = 1e-20


class Measure(Protocol):
    """A probability measure: a distribution, or a table with weights."""

    def compute_means(self, expressions: Sequence[Expression]) -> FloatArray:
        """Return the expectation of each expression."""

    def compute_quantile(
        self, expression: Expression, level: float, condition: Expression
    ) -> float:
        """Return the smallest q with P(expression ≤ q | condition) ≥ level."""


class AffineForm(NamedTuple):
    """The statistic  offset + Σ coefficient · E[expression],  over the pairs in `terms`."""

    terms: Terms
    offset: float

    def scale_by(self, factor: float) -> "AffineForm":
        terms = tuple((factor * coefficient, term) for coefficient, term in self.terms)
        return AffineForm(terms, factor * self.offset)


def make_moment(condition: Expression, *factors: Expression) -> Expression:
    """Return the leaf for the mean of one factor, or for the central moment of several."""
    return apply_operation("moment", condition, *factors)


def _make_variance(condition: Expression, x: Expression) -> Expression:
    return make_moment(condition, x, x)


def _make_standard_deviation(condition: Expression, x: Expression) -> Expression:
    return apply_operation("sqrt", _make_variance(condition, x))


def _divide_by_power(numerator: Expression, base: Expression, exponent: float) -> Expression:
    return apply_operation("/", numerator, apply_operation("**", base, make_constant(exponent)))


def _make_correlation(condition: Expression, x: Expression, y: Expression) -> Expression:
    product = apply_operation("*", _make_variance(condition, x), _make_variance(condition, y))
    return _divide_by_power(make_moment(condition, x, y), product, 0.5)


def _make_standardized_moment(order: int, condition: Expression, x: Expression) -> Expression:
    central_moment = make_moment(condition, *[x] * order)
    return _divide_by_power(central_moment, _make_variance(condition, x), order / 2)


def _make_excess_kurtosis(condition: Expression, x: Expression) -> Expression:
    return subtract_constant(_make_standardized_moment(4, condition, x), 3.0)


def _make_median(condition: Expression, x: Expression) -> Expression:
    return apply_operation("quantile", condition, x, make_constant(0.5))


# Each implementation takes the condition, followed by `argument_count` expressions.
STATISTICS = {
    "mean": Function(make_moment, 1),
    "P": Function(make_moment, 1),
    "total": Function(make_moment, 1),
    "var": Function(_make_variance, 1),
    "sd": Function(_make_standard_deviation, 1),
    "cov": Function(make_moment, 2),
    "corr": Function(_make_correlation, 2),
    "skewness": Function(partial(_make_standardized_moment, 3), 1),
    "kurtosis": Function(partial(_make_standardized_moment, 4), 1),
    "excess_kurtosis": Function(_make_excess_kurtosis, 1),
    "quantile": Function(partial(apply_operation, "quantile"), 2),
    "median": Function(_make_median, 1),
}


def make_statistic(name: str, condition: Expression, *arguments: Expression) -> Expression:
    """Return the tree of the statistic `name`, a key of `STATISTICS`, given `condition`."""
    return STATISTICS[name].implementation(condition, *arguments)


def is_mean(statistic: Expression) -> bool:
    """Return whether `statistic` is a single mean or probability, conditional or not."""
    return statistic.operation == "moment" and len(statistic.arguments) == 2


def list_leaves(statistic: Expression) -> list[Expression]:
    """Return the moments and quantiles in `statistic` from left to right, with repetitions."""
    if statistic.operation in STATISTIC_LEAVES:
        return [statistic]
    if statistic.operation == "constant":
        return []
    return [leaf for argument in statistic.arguments for leaf in list_leaves(argument)]


def list_moments(statistics: Iterable[Expression]) -> list[Expression]:
    """Return the moments that `statistics` depend on, each after its own dependencies."""
    moments: dict[Expression, None] = {}

    def add_moment(moment: Expression) -> None:
        if moment in moments:
            return
        condition, *factors = moment.arguments
        if condition != TRUE:
            add_moment(make_moment(TRUE, condition))
        if len(factors) > 1:
            for index, factor in enumerate(factors):
                add_moment(make_moment(condition, factor))
                add_moment(make_moment(condition, *factors[:index], *factors[index + 1 :]))
        moments[moment] = None

    for statistic in statistics:
        for leaf in list_leaves(statistic):
            if leaf.operation == "moment":
                add_moment(leaf)
    return list(moments)


def measure_moments(statistics: Iterable[Expression], measure: Measure) -> MomentValues:
    """Return the value under `measure` of each moment that `statistics` depend on.

    It takes one pass for the means and one for the central moments. A moment whose condition has
    probability zero is NaN.
    """
    moments = list_moments(statistics)
    values: MomentValues = {}

    def add_values(batch: Sequence[Expression]) -> None:
        if not batch:
            return
        integrands = [
            mask_expression(moment.arguments[0], _make_integrand(moment, values))
            for moment in batch
        ]
        for moment, integral in zip(batch, measure.compute_means(integrands), strict=True):
            condition = moment.arguments[0]
            probability = 1.0 if condition == TRUE else values[make_moment(TRUE, condition)]
            values[moment] = float(integral) / probability if probability else math.nan

    add_values([moment for moment in moments if is_mean(moment)])
    central_moments = []
    for moment in moments:
        if is_mean(moment):
            continue
        condition, *factors = moment.arguments
        means = [values[make_moment(condition, factor)] for factor in factors]
        if all(map(math.isfinite, means)):
            central_moments.append(moment)
        elif moment == _make_variance(condition, factors[0]):
            # An infinite mean implies an infinite variance.
            values[moment] = abs(means[0])
        else:
            values[moment] = math.nan
    add_values(central_moments)
    return values


def evaluate_statistics(statistics: Sequence[Expression], measure: Measure) -> FloatArray:
    """Return each statistic's value under `measure`; NaN if its condition has probability zero."""
    values = measure_moments(statistics, measure)
    for statistic in statistics:
        for leaf in list_leaves(statistic):
            if leaf.operation == "quantile":
                condition, expression, level = leaf.arguments
                values[leaf] = measure.compute_quantile(expression, level.arguments[0], condition)
    results = [statistic.evaluate_without_warnings(values) for statistic in statistics]
    return np.array(results, dtype=float)


def differentiate_statistic(
    statistic: Expression, values: MomentValues
) -> tuple[float, MomentValues]:
    """Return the statistic's value and its derivative in each moment, by the complex step."""
    moments = list(dict.fromkeys(list_leaves(statistic)))
    point = np.array([values[moment] for moment in moments])
    steps = _COMPLEX_STEP * np.where(point == 0, _COMPLEX_STEP, np.abs(point))
    # The point may be a pole of the statistic. Callers reject results that are not finite.
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        perturbed = dict(zip(moments, point[:, None] + 1j * np.diag(steps), strict=True))
        derivatives = statistic.evaluate_unchecked(perturbed).imag / steps
        value = float(statistic.evaluate_unchecked(values))
    return value, dict(zip(moments, derivatives, strict=True))


def linearize_statistic(statistic: Expression, values: MomentValues) -> AffineForm:
    """Return the first-order expansion in the probabilities, about the moments `values`."""
    offset, derivatives = differentiate_statistic(statistic, values)
    coefficients: dict[Expression, float] = {}
    for moment, derivative in derivatives.items():
        condition, *factors = moment.arguments
        terms = [(1.0, _make_integrand(moment, values))]
        # A central moment also depends on the means; for two factors that derivative is zero.
        if len(factors) > 2:
            for index, factor in enumerate(factors):
                cofactor = values[make_moment(condition, *factors[:index], *factors[index + 1 :])]
                mean = values[make_moment(condition, factor)]
                terms.append((-cofactor, subtract_constant(factor, mean)))
        if condition == TRUE:
            offset -= float(derivative) * float(values[moment])
        else:
            terms[0] = (1.0, subtract_constant(terms[0][1], values[moment]))
            probability = values[make_moment(TRUE, condition)]
            terms = [
                (coefficient / probability, mask_expression(condition, term))
                for coefficient, term in terms
            ]
        for coefficient, term in terms:
            coefficients[term] = coefficients.get(term, 0.0) + float(derivative * coefficient)
    merged_terms = tuple((coefficient, term) for term, coefficient in coefficients.items())
    return AffineForm(merged_terms, float(offset))


def find_affine_form(statistic: Expression) -> AffineForm | None:
    """Return `statistic` as an affine function of unconditional means, or None if it is not one."""
    operation, arguments = statistic
    if operation == "constant":
        return AffineForm((), arguments[0])
    if is_mean(statistic) and arguments[0] == TRUE:
        return AffineForm(((1.0, arguments[1]),), 0.0)
    if operation not in ("+", "-", "negative", "*", "/"):
        return None
    left = AffineForm((), 0.0) if operation == "negative" else find_affine_form(arguments[0])
    right = find_affine_form(arguments[-1])
    if left is None or right is None:
        return None
    if operation == "*" and not left.terms:
        return right.scale_by(left.offset)
    if operation in ("*", "/"):
        if right.terms:
            return None
        return left.scale_by(right.offset if operation == "*" else 1 / right.offset)
    if operation != "+":
        right = right.scale_by(-1.0)
    return AffineForm(left.terms + right.terms, left.offset + right.offset)


def _make_integrand(moment: Expression, values: MomentValues) -> Expression:
    """Return the expression whose conditional mean is `moment`, centred on the means `values`."""
    condition, *factors = moment.arguments
    if len(factors) == 1:
        return factors[0]
    powers = []
    for factor, exponent in Counter(factors).items():
        centered = subtract_constant(factor, values[make_moment(condition, factor)])
        if exponent == 1:
            powers.append(centered)
        else:
            powers.append(apply_operation("**", centered, make_constant(float(exponent))))
    return reduce(partial(apply_operation, "*"), powers)
