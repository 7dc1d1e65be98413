"""The entry point that solves any facts on a backend."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from leastbias.errors import Infeasible
from leastbias.facts.backend import Backend, FactSolution, SolutionT
from leastbias.facts.constraints import Fact, LinearConstraint
from leastbias.types import FloatArray

# Finds a maximum that attracts half of the starts with probability over 99%.
DEFAULT_START_COUNT = 8


def solve_facts(
    facts: Sequence[Fact],
    backend: Backend[SolutionT],
    *,
    start_count: int = DEFAULT_START_COUNT,
    backend_constraint_names: Sequence[str] = (),
) -> FactSolution[SolutionT]:
    """Find the distribution closest to the prior under which `facts` hold.

    Parameters
    ----------
    facts : sequence of Fact
        Linear or not. Each must have a target.
    backend : Backend
        The outcomes and their prior.
    start_count : int, optional
        The number of seeded starts for a problem that may not be convex.
    backend_constraint_names : sequence of str, optional
        Names for the constraints that `backend` adds, such as the levels of a table's margins.

    Returns
    -------
    FactSolution

    Raises
    ------
    Infeasible
        Its `conflict` holds the texts of an irreducible infeasible subset.
    NoMaximum
        If the entropy is unbounded, or its supremum is not attained.
    NotConverged
        If no result passes the optimality check.
    """
    solve_subset = partial(_dispatch_facts, backend=backend, start_count=start_count)
    try:
        return solve_subset(facts)
    except Infeasible as error:
        from leastbias.facts.infeasibility import explain_infeasibility

        raise explain_infeasibility(
            error, facts, backend, solve_subset, backend_constraint_names
        ) from None


def _dispatch_facts(
    facts: Sequence[Fact], backend: Backend[SolutionT], start_count: int
) -> FactSolution[SolutionT]:
    """Solve by the method that `facts` need. An `Infeasible` refers to constraints by index."""
    # Most facts are linear, and start-up should not wait for the other methods' modules.
    if any(fact.is_noisy_quantile for fact in facts):
        from leastbias.facts.soft_quantiles import solve_soft_quantiles

        solve_exact = partial(_dispatch_facts, backend=backend, start_count=start_count)
        return solve_soft_quantiles(facts, solve_exact)

    solution = _solve_if_linear(facts, backend)
    if solution is None:
        from leastbias.facts.presolve import has_unattainable_target
        from leastbias.facts.sequential_linearization import solve_nonlinear_facts

        if has_unattainable_target(facts, backend):
            raise Infeasible("A target is outside the range of its statistic.")
        solution = solve_nonlinear_facts(facts, backend, start_count)

    # The constraints of a conditional fact hold vacuously if its condition is impossible.
    conditions = [condition for fact in facts for condition in fact.conditions]
    if conditions and not solution.distribution.compute_means(conditions).all():
        raise Infeasible("A condition has probability zero.")
    return solution


def _solve_if_linear(
    facts: Sequence[Fact], backend: Backend[SolutionT]
) -> FactSolution[SolutionT] | None:
    constraints: list[LinearConstraint] = []
    fact_indices: list[int] = []
    for index, fact in enumerate(facts):
        fact_constraints = fact.to_constraints()
        if fact_constraints is None:
            return None
        constraints += fact_constraints
        fact_indices += [index] * len(fact_constraints)
    return FactSolution(backend.solve(constraints), constraints, fact_indices)


def compute_fact_multipliers(facts: Sequence[Fact], solution: FactSolution[Any]) -> FloatArray:
    """Return each fact's multiplier: minus the derivative of the divergence in its target.

    Parameters
    ----------
    facts : sequence of Fact
    solution : FactSolution
        The result of `solve_facts` for `facts`.

    Returns
    -------
    ndarray of shape (facts,)
        For a quantile, the multiplier is that of the probability below it.
    """
    multipliers = np.zeros(len(facts))
    # The two constraints of a fact can have opposite infinite multipliers.
    with np.errstate(invalid="ignore"):
        np.add.at(multipliers, list(solution.fact_indices), solution.multipliers)
    for index, fact in enumerate(facts):
        # The constraints of such a fact were multiplied by the probability of its condition.
        if fact.conditions and (fact.is_noisy_quantile or fact.is_linear):
            multipliers[index] *= solution.distribution.compute_means(fact.conditions)[0]
    return multipliers
