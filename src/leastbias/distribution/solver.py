"""From parsed facts to a checked `Distribution`."""

from collections.abc import Sequence

from leastbias.distribution.densities import UNIFORM_PRIOR, LogDensity
from leastbias.distribution.diagnostics import (
    check_location_determined,
    check_underflow,
    create_notes,
    has_underflow,
)
from leastbias.distribution.domains import create_domain
from leastbias.distribution.model import Model, make_variance_constraint
from leastbias.distribution.result import Distribution
from leastbias.distribution.support import Support
from leastbias.errors import Infeasible, InputError, LeastBiasError
from leastbias.facts import (
    DEFAULT_START_COUNT,
    Expression,
    Fact,
    FactSolution,
    LinearConstraint,
    WeightedSample,
    compute_fact_multipliers,
    solve_facts,
)
from leastbias.facts.expressions import TRUE, make_column
from leastbias.facts.operations import COMPARISONS

# With so few outcomes there are more local maxima and starts are cheap, so they are doubled.
_MAX_SMALL_SUPPORT_SIZE = 1000
# The square of a larger standard deviation would overflow in the solver.
_MAX_HINTED_DISPERSION = 1e100


def solve_distribution(
    support: Support, facts: Sequence[Fact], prior: LogDensity, data: WeightedSample | None = None
) -> Distribution:
    try:
        solution = _solve_on_support(support, facts, prior)
    except Infeasible as error:
        if has_underflow(prior, support) and _is_feasible_without_prior(support, facts):
            raise InputError(
                "The values of `prior` underflow to 0, and the facts cannot hold where they are "
                f"positive. ({error}) Give a formula or a scipy.stats distribution, whose "
                "logarithm does not underflow.",
                parameter="prior",
            ) from None
        raise
    model, gaps = solution.distribution, solution.local_optimum_gaps
    multipliers = compute_fact_multipliers(facts, solution)
    check_underflow(model, "prior")
    check_location_determined(model, facts)
    notes = create_notes(model, facts, solution.fact_indices, gaps)
    return Distribution(
        model, tuple(facts), multipliers, solution.fact_indices, gaps, data=data, notes=notes
    )


def _solve_on_support(
    support: Support, facts: Sequence[Fact], prior: LogDensity
) -> FactSolution[Model]:
    hints = () if support.is_finite else _create_hints(facts, support, prior)
    start_count = DEFAULT_START_COUNT
    if support.is_finite and support.size <= _MAX_SMALL_SUPPORT_SIZE:
        start_count *= 2
    return solve_facts(facts, create_domain(support, prior, hints), start_count=start_count)


def _is_feasible_without_prior(support: Support, facts: Sequence[Fact]) -> bool:
    try:
        _solve_on_support(support, facts, UNIFORM_PRIOR)
    except LeastBiasError as error:
        return not isinstance(error, Infeasible)
    return True


def _create_hints(
    facts: Sequence[Fact], support: Support, prior: LogDensity
) -> list[LinearConstraint]:
    """Return the linear constraints, and each variance as a constraint about a likely mean."""
    hints = [constraint for fact in facts for constraint in fact.to_constraints() or ()]
    comparisons = [hint.feature for hint in hints if hint.feature.operation in COMPARISONS]
    means = {x: bound.arguments[0] for _, (x, bound) in comparisons if bound.is_constant}
    means |= {hint.feature: hint.target for hint in hints}
    if prior is UNIFORM_PRIOR:
        # Under a uniform prior, one location is about as good as another.
        for name, interval in support.interval_axes.items():
            ends = interval.finite_ends or [0.0]
            means.setdefault(make_column(name), sum(ends) / len(ends))
    for fact in facts:
        is_std = fact.statistic.operation == "sqrt"
        x = _get_variance_operand(fact.statistic.arguments[0] if is_std else fact.statistic)
        if x is not None and x in means and 0 < fact.upper < _MAX_HINTED_DISPERSION:
            variance = fact.upper**2 if is_std else fact.upper
            hints.append(make_variance_constraint(x, means[x], variance))
    return hints


def _get_variance_operand(statistic: Expression) -> Expression | None:
    """Return x if `statistic` is the unconditional variance of x."""
    if statistic.operation != "moment" or len(statistic.arguments) != 3:
        return None
    condition, first, second = statistic.arguments
    return first if condition == TRUE and first == second else None
