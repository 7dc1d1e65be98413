"""What `solve_facts` needs from a support or a table, and its simplest implementation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from leastbias.arrays import solve
from leastbias.facts.constraints import LinearConstraint, compute_feature_matrix, stack_bounds
from leastbias.facts.expressions import Columns, Expression, mask_expression
from leastbias.facts.statistics import Measure
from leastbias.notes import capture_notes
from leastbias.types import FloatArray

# The solver's tolerance: a cumulative probability this close below a level has reached it.
_LEVEL_TOLERANCE = 1e-9


class BackendSolution(Measure, Protocol):
    """The distribution of maximum entropy under some linear constraints."""

    @property
    def multipliers(self) -> FloatArray:
        """One for each constraint that was passed, followed by any that the backend added."""

    @property
    def divergence(self) -> float:
        """The Kullback–Leibler divergence from the prior, in nats."""


SolutionT = TypeVar("SolutionT", bound=BackendSolution)
SolutionT_co = TypeVar("SolutionT_co", bound=BackendSolution, covariant=True)


class Backend(Protocol[SolutionT_co]):
    """A set of outcomes with a prior, on which linear constraints can be solved."""

    @property
    def continuous_variables(self) -> Collection[str]:
        """The variables that have a density, and so cannot be concentrated on a point."""

    def solve(self, constraints: Sequence[LinearConstraint]) -> SolutionT_co:
        """Maximise the entropy under `constraints` and under any that the backend adds.

        Raises
        ------
        Infeasible
            Its `conflict` holds indices, in which the backend's constraints follow `constraints`.
        """

    def create_initial_measure(self) -> Measure:
        """Return the prior or, if that is improper, any distribution of about the right scale."""

    def compute_range(self, expression: Expression) -> tuple[float, float]:
        """Return the infimum and supremum of `expression` where the prior is positive."""

    def discretize(self) -> "Backend[Any]":
        """Return an approximation with finitely many outcomes; itself if it has only those."""


@dataclass(frozen=True, eq=False)
class FactSolution(Generic[SolutionT]):
    """The result of `solve_facts`.

    Attributes
    ----------
    distribution : BackendSolution
        The backend's solution of `constraints`.
    constraints : sequence of LinearConstraint
        The facts, with the nonlinear ones linearised at `distribution`.
    fact_indices : sequence of int
        For each constraint, the index of the fact that it expresses.
    local_optimum_gaps : tuple of float
        For each other local maximum that was found, how many nats lower it is.
    """

    distribution: SolutionT
    constraints: Sequence[LinearConstraint]
    fact_indices: Sequence[int]
    local_optimum_gaps: tuple[float, ...] = ()

    @property
    def multipliers(self) -> FloatArray:
        """One for each of `constraints`."""
        return self.distribution.multipliers[: len(self.constraints)]

    @property
    def cost(self) -> float:
        """The divergence, plus (residual / noise)² / 2 for each noisy constraint, in nats."""
        # At the optimum, residual = multiplier · noise².
        pairs = zip(self.multipliers, self.constraints, strict=True)
        squares = [(multiplier * c.noise) ** 2 for multiplier, c in pairs if c.noise]
        return self.distribution.divergence + sum(squares) / 2

    def is_active(self, fact_index: int) -> bool:
        """Return whether any constraint of a fact has a nonzero multiplier."""
        pairs = zip(self.multipliers, self.fact_indices, strict=True)
        return any(multiplier for multiplier, index in pairs if index == fact_index)


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """Rows in memory with probabilities: a `Measure`, and a `Backend` with them as its prior.

    Attributes
    ----------
    columns : mapping of str to array
        The value of each variable in each row.
    probabilities : ndarray
        One for each row. They sum to 1.
    """

    columns: Columns
    probabilities: FloatArray

    @property
    def continuous_variables(self) -> Collection[str]:
        return ()

    def compute_means(self, expressions: Sequence[Expression]) -> FloatArray:
        means = [self.probabilities @ expression(self.columns) for expression in expressions]
        return np.array(means)

    def compute_quantile(
        self, expression: Expression, level: float, condition: Expression
    ) -> float:
        values = mask_expression(condition, expression)(self.columns)
        order = values.argsort()
        cumulative = np.cumsum((self.probabilities * condition(self.columns))[order])
        if not cumulative[-1]:
            return np.nan
        rank = cumulative.searchsorted(level * (1 - _LEVEL_TOLERANCE) * cumulative[-1])
        return float(values[order[rank]])

    def solve(self, constraints: Sequence[LinearConstraint]) -> "TiltedSample":
        lower, upper, noise = stack_bounds(constraints)
        features = compute_feature_matrix(constraints, self.columns)
        with capture_notes():  # a search solves many such trials
            solution = solve(
                features, lower=lower, upper=upper, noise=noise, prior=self.probabilities
            )
        return TiltedSample(
            self.columns, solution.probabilities, solution.multipliers, solution.divergence
        )

    def create_initial_measure(self) -> "WeightedSample":
        return self

    def compute_range(self, expression: Expression) -> tuple[float, float]:
        values = expression(self.columns)[self.probabilities > 0]
        return float(values.min()), float(values.max())

    def discretize(self) -> "WeightedSample":
        return self


@dataclass(frozen=True, eq=False)
class TiltedSample(WeightedSample):
    """The `BackendSolution` of a `WeightedSample`."""

    multipliers: FloatArray
    divergence: float
