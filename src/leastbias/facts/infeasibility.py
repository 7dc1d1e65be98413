"""Translation of a backend's `Infeasible` into the user's facts, with feasible targets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastbias.core import find_irreducible_subset
from leastbias.errors import Infeasible, NoMaximum, NotConverged
from leastbias.facts.backend import Backend
from leastbias.facts.constraints import Fact
from leastbias.facts.presolve import compute_statistic_range
from leastbias.facts.sequential_linearization import solve_nonlinear_facts
from leastbias.facts.statistics import find_affine_form
from leastbias.report import format_list

# Significant digits for targets from the core's projection, and for those from a relaxed solve.
_EXACT_DIGITS, _APPROXIMATE_DIGITS = 10, 4
# Feasible targets are only a hint, so the search for them is kept short.
_MAX_RELAXED_FACTS, _RELAXED_START_COUNT, _QUANTILE_BISECTIONS = 3, 2, 8
# A relaxed solve can evade a conditional fact by making its condition less probable than this.
_MIN_CONDITION_PROBABILITY = 1e-3

# Solves a subset of the facts, or raises.
_Solver = Callable[[Sequence[Fact]], object]


def explain_infeasibility(
    error: Infeasible,
    facts: Sequence[Fact],
    backend: Backend[Any],
    solve_subset: _Solver,
    backend_constraint_names: Sequence[str],
) -> Infeasible:
    """Return an error whose `conflict` holds texts, where that of `error` holds indices."""
    forms = [find_affine_form(fact.statistic) for fact in facts]
    offsets = [form.offset for form in forms if form is not None]
    # Affine facts correspond one to one to constraints, so the core's certificate applies.
    has_certificate = bool(error.nearest) and len(offsets) == len(facts)
    if has_certificate:
        offsets += [0.0] * len(backend_constraint_names)
        indices = list(error.conflict)
        nearest = [float(x + offsets[i]) for i, x in zip(indices, error.nearest, strict=True)]
    else:
        constraint_count = sum(map(_count_constraints, facts))
        indices = _find_conflict(facts, solve_subset)
        indices += [
            i - constraint_count + len(facts) for i in error.conflict if i >= constraint_count
        ]
        nearest = []
    conflicting_facts = [facts[index] for index in indices if index < len(facts)]

    if len(indices) == len(conflicting_facts) == 1:
        range_error = _make_range_error(conflicting_facts[0], backend)
        if range_error is not None:
            return range_error
    if not has_certificate:
        nearest = _find_feasible_targets(conflicting_facts, backend, solve_subset)

    all_texts = [*(fact.text for fact in facts), *backend_constraint_names]
    all_names = [*(fact.name for fact in facts), *backend_constraint_names]
    texts, names = [all_texts[i] for i in indices], [all_names[i] for i in indices]
    message = _describe_conflict(texts, conflicting_facts, has_nearest=bool(nearest))
    if nearest:
        digits = _EXACT_DIGITS if has_certificate else _APPROXIMATE_DIGITS
        targets = [f"{name} = {x:.{digits}g}" for name, x in zip(names, nearest, strict=False)]
        qualifier = "" if has_certificate else "about "
        message += f" The nearest feasible targets are {qualifier}{format_list(targets)}."
    return Infeasible(message, texts, nearest)


def _count_constraints(fact: Fact) -> int:
    """Return the number of constraints by which the backend was given `fact`."""
    if fact.is_noisy_quantile:
        fact = replace(fact, noise=0.0)
    constraints = fact.to_constraints()
    return 1 if constraints is None else len(constraints)


def _find_conflict(facts: Sequence[Fact], solve_subset: _Solver) -> list[int]:
    """Return the indices of an irreducible infeasible subset, preferring the earlier facts."""

    def is_infeasible(indices: list[int]) -> bool:
        try:
            solve_subset([facts[index] for index in sorted(indices)])
        except Infeasible:
            return True
        except (NoMaximum, NotConverged):
            pass
        return False

    return find_irreducible_subset(range(len(facts))[::-1], is_infeasible)


def _make_range_error(fact: Fact, backend: Backend[Any]) -> Infeasible | None:
    """Return an error if the fact's bounds exclude the interior of its statistic's range."""
    statistic_range = compute_statistic_range(fact.statistic, backend)
    if statistic_range is None:
        return None
    minimum, maximum = statistic_range
    if fact.upper > minimum and fact.lower < maximum:
        return None
    limit = minimum if fact.upper <= minimum else maximum
    reason = f"can only lie between {minimum:.{_EXACT_DIGITS}g} and {maximum:.{_EXACT_DIGITS}g}"
    if minimum == maximum:
        reason = f"is always {limit:.{_EXACT_DIGITS}g}"
    elif fact.lower <= limit <= fact.upper:
        reason += " without reaching that limit"
    return Infeasible(f"{fact.text} cannot hold: {fact.name} {reason}.", [fact.text], [limit])


def _describe_conflict(texts: Sequence[str], facts: Sequence[Fact], *, has_nearest: bool) -> str:
    if len(texts) == 1:
        message = f"{texts[0]} cannot hold."
    else:
        message = f"These facts cannot hold together: {format_list(texts)}."
    if not all(fact.is_linear for fact in facts):
        message += " No start of the nonlinear solver reached a feasible distribution."
    conditions = [str(condition) for fact in facts for condition in fact.conditions]
    if conditions and not has_nearest:
        message += (
            f" That leaves no probability for {format_list(list(dict.fromkeys(conditions)))}."
        )
    return message


def _find_feasible_targets(
    facts: Sequence[Fact], backend: Backend[Any], solve_subset: _Solver
) -> list[float]:
    """Return jointly feasible values of the statistics by relaxing one fact, or [] on failure."""
    # The nearest distribution is often a few point masses, which a density approaches only slowly.
    discrete_backend = backend.discretize()
    conditions = [condition for fact in facts for condition in fact.conditions]
    # Relax nonlinear facts before linear ones, and later facts before earlier ones.
    candidates = sorted(range(len(facts)), key=lambda index: (facts[index].is_linear, -index))
    for index in candidates[:_MAX_RELAXED_FACTS]:
        try:
            solution = solve_nonlinear_facts(facts, discrete_backend, _RELAXED_START_COUNT, [index])
        except (Infeasible, NoMaximum, NotConverged):
            continue
        distribution = solution.distribution
        values = [fact.evaluate(distribution) for fact in facts]
        if not np.isfinite(values).all():
            continue
        if (
            conditions
            and distribution.compute_means(conditions).min() <= _MIN_CONDITION_PROBABILITY
        ):
            continue
        if facts[index].statistic.operation == "quantile":
            other_facts = [*facts[:index], *facts[index + 1 :]]
            values[index] = _bisect_quantile(facts[index], values[index], other_facts, solve_subset)
        return values
    return []


def _bisect_quantile(
    fact: Fact, feasible_value: float, other_facts: list[Fact], solve_subset: _Solver
) -> float:
    """Move `feasible_value` towards the target.

    Relaxing a quantile relaxes a probability, which can leave the quantile itself far away.
    """
    infeasible_value = min(max(feasible_value, fact.lower), fact.upper)
    for _ in range(_QUANTILE_BISECTIONS):
        # Rounded as it will be printed, so that the printed target is the one that was tested.
        midpoint = float(f"{(feasible_value + infeasible_value) / 2:.{_APPROXIMATE_DIGITS}g}")
        try:
            solve_subset([*other_facts, fact.with_target(midpoint)])
        except (Infeasible, NotConverged):
            infeasible_value = midpoint
            continue
        except NoMaximum:
            pass
        feasible_value = midpoint
    return feasible_value
