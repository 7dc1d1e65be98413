"""What can be decided about facts without solving them: their ranges, and exact linear forms."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from leastbias.facts.backend import Backend
from leastbias.facts.constraints import Fact
from leastbias.facts.expressions import (
    STATISTIC_LEAVES,
    TRUE,
    Expression,
    apply_operation,
    combine_terms,
    make_column,
    make_constant,
    mask_expression,
    subtract_constant,
)
from leastbias.facts.statistics import (
    MomentValues,
    find_affine_form,
    list_leaves,
    make_moment,
    make_statistic,
)

# A bound that exceeds a computed limit by less than this fraction may differ only by round-off.
_RANGE_TOLERANCE = 1e-9


def compute_statistic_range(
    statistic: Expression, backend: Backend[Any]
) -> tuple[float, float] | None:
    """Return bounds on `statistic` over all distributions on the outcomes of `backend`.

    Parameters
    ----------
    statistic : Expression
        The statistic of a `Fact`.
    backend : Backend

    Returns
    -------
    (float, float) or None
        The infimum and supremum, or None if they have no closed form.
    """
    form = find_affine_form(statistic)
    if form is not None:
        minimum, maximum = backend.compute_range(combine_terms(form.terms))
        return minimum + form.offset, maximum + form.offset
    operation, arguments = statistic
    if operation == "sqrt" and arguments[0].operation == "moment":
        variance_range = compute_statistic_range(arguments[0], backend)
        return None if variance_range is None else (0.0, math.sqrt(variance_range[1]))
    if operation == "/" and arguments[0].operation == "moment":
        condition, *factors = arguments[0].arguments
        if statistic == make_statistic("corr", condition, factors[0], factors[-1]):
            return -1.0, 1.0
        if statistic == make_statistic("kurtosis", condition, factors[0]):
            return 1.0, math.inf
    if operation not in STATISTIC_LEAVES:
        return None
    condition, expression, *other_factors = arguments
    minimum, maximum = _compute_conditional_range(expression, condition, backend)
    if operation == "quantile" or not other_factors:
        return minimum, maximum
    if other_factors == [expression]:
        # Popoviciu's inequality on variances.
        width = maximum - minimum
        return 0.0, width * width / 4  # ** would raise on overflow
    return None


def _compute_conditional_range(
    expression: Expression, condition: Expression, backend: Backend[Any]
) -> tuple[float, float]:
    if condition == TRUE:
        return backend.compute_range(expression)
    measure = backend.create_initial_measure()
    probability, integral = measure.compute_means(
        [condition, mask_expression(condition, expression)]
    )
    if not probability:
        return -math.inf, math.inf
    # The conditional mean is within the range, so it is a neutral value outside the condition.
    mean = make_constant(float(integral / probability))
    return backend.compute_range(apply_operation("where", condition, expression, mean))


def has_unattainable_target(facts: Sequence[Fact], backend: Backend[Any]) -> bool:
    """Return whether a closed-form bound proves the exact nonlinear facts infeasible.

    Sequential linearisation would find that out only after many starts.
    """
    exact_facts = [fact for fact in facts if not fact.noise and not fact.is_linear]
    if _violates_cauchy_schwarz(exact_facts):
        return True
    return any(_is_out_of_range(fact, backend) for fact in exact_facts)


def _is_out_of_range(fact: Fact, backend: Backend[Any]) -> bool:
    statistic_range = compute_statistic_range(fact.statistic, backend)
    if statistic_range is None:
        return False
    minimum, maximum = statistic_range
    factors = {factor for moment in list_leaves(fact.statistic) for factor in moment.arguments[1:]}
    if factors <= {make_column(name) for name in backend.continuous_variables}:
        # Only point masses attain a limit, such as a variance of 0 or a correlation of 1.
        return fact.lower >= maximum or fact.upper <= minimum
    return fact.lower > maximum + _RANGE_TOLERANCE * abs(maximum) or fact.upper < minimum


def _violates_cauchy_schwarz(facts: Sequence[Fact]) -> bool:
    """Return whether a covariance must exceed the product of the standard deviations."""
    upper_bounds = {fact.statistic: fact.upper for fact in facts}

    def get_max_std(condition: Expression, factor: Expression) -> float:
        max_variance = upper_bounds.get(make_statistic("var", condition, factor), math.inf)
        max_std = upper_bounds.get(make_statistic("sd", condition, factor), math.inf)
        return min(abs(max_variance) ** 0.5, max_std)

    for fact in facts:
        operation, arguments = fact.statistic
        if operation == "moment" and len(arguments) == 3:
            condition, x, y = arguments
            max_covariance = get_max_std(condition, x) * get_max_std(condition, y)
            if max(fact.lower, -fact.upper) > max_covariance * (1 + _RANGE_TOLERANCE):
                return True
    return False


def substitute_fixed_moments(facts: Sequence[Fact]) -> list[Fact]:
    """Return equivalent facts, made linear where other facts fix the moments that they use.

    Given mean(x) = m, the variance is the mean of (x − m)², so one linear solve replaces
    sequential linearisation and its restarts.

    Parameters
    ----------
    facts : sequence of Fact

    Returns
    -------
    list of Fact
        One for each of `facts`, with the same text, bounds and multiplier.
    """
    fixed_values: MomentValues = {}
    for fact in facts:
        radicand, has_root = _strip_square_root(fact.statistic)
        if radicand.operation == "moment" and fact.is_exact_equality:
            fixed_values[radicand] = fact.lower * fact.lower if has_root else fact.lower
    return [fact if fact.is_linear else _rewrite_as_linear(fact, fixed_values) for fact in facts]


def _strip_square_root(statistic: Expression) -> tuple[Expression, bool]:
    if statistic.operation == "sqrt":
        return statistic.arguments[0], True
    return statistic, False


def _rewrite_as_linear(fact: Fact, fixed_values: MomentValues) -> Fact:
    """Return `fact` with an affine statistic if substitution gives one, and else unchanged."""
    radicand, has_root = _strip_square_root(fact.statistic)
    # Substituting a fact into itself would leave a constant.
    other_values = {moment: value for moment, value in fixed_values.items() if moment != radicand}
    radicand = _substitute_moments(radicand, other_values)
    form = find_affine_form(radicand)
    if form is None or not form.terms:
        return fact
    if not has_root:
        return replace(fact, statistic=radicand)
    finite_bounds = {bound for bound in (fact.lower, fact.upper) if math.isfinite(bound)}
    if fact.noise or len(finite_bounds) != 1 or min(finite_bounds) <= 0:
        return fact
    # The tangent of the square root at the bound preserves both the bound and the multiplier.
    (bound,) = finite_bounds
    numerator = subtract_constant(radicand, -bound * bound)
    return replace(fact, statistic=apply_operation("/", numerator, make_constant(2 * bound)))


def _substitute_moments(statistic: Expression, fixed_values: MomentValues) -> Expression:
    """Substitute all values but zero, which could become a divisor."""
    if fixed_values.get(statistic):
        return make_constant(fixed_values[statistic])
    operation, arguments = statistic
    if operation in ("constant", "quantile"):
        return statistic
    if operation == "moment":
        condition, *factors = arguments
        has_fixed_means = all(make_moment(TRUE, factor) in fixed_values for factor in factors)
        if condition != TRUE or len(factors) == 1 or not has_fixed_means:
            return statistic
        centered = [
            subtract_constant(factor, fixed_values[make_moment(TRUE, factor)]) for factor in factors
        ]
        return make_moment(TRUE, reduce(partial(apply_operation, "*"), centered))
    children = [_substitute_moments(argument, fixed_values) for argument in arguments]
    substituted = apply_operation(operation, *children)
    if not all(child.is_constant for child in children):
        return substituted
    value = float(substituted.evaluate_without_warnings({}))
    return make_constant(value) if value and math.isfinite(value) else statistic
