"""The protocols that finite and continuous supports share: a `Domain` is solved for a `Model`."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from leastbias.distribution.densities import LogDensity
from leastbias.distribution.extrema import ColumnFunction
from leastbias.distribution.support import Support
from leastbias.facts import (
    Backend,
    BackendSolution,
    Columns,
    Expression,
    LinearConstraint,
    WeightedSample,
)
from leastbias.facts.expressions import (
    apply_operation,
    combine_terms,
    make_constant,
    subtract_constant,
)
from leastbias.types import FloatArray

# A cumulative probability below a level by less than this fraction has reached it, up to round-off.
LEVEL_TOLERANCE = 1e-12


class Tilt(NamedTuple):
    """The factor exp(−Σ λ·feature), and what the solver reported about it.

    Attributes
    ----------
    constraints : sequence of LinearConstraint
    multipliers : ndarray
        Infinite for targets on the boundary of the attainable set.
    residual : float
        The largest, in standard deviations of the feature.
    redundant_indices : sequence of int
        The constraints that are linearly dependent.
    notes : tuple of str
        The solver's statements about the accuracy of the probabilities.
    """

    constraints: Sequence[LinearConstraint] = ()
    multipliers: FloatArray = np.zeros(0)
    residual: float = 0.0
    redundant_indices: Sequence[int] = ()
    notes: tuple[str, ...] = ()

    def to_log_density(self) -> LogDensity:
        pairs = zip(self.multipliers, self.constraints, strict=True)
        energy = combine_terms(tuple((value, item.feature) for value, item in pairs if value))
        exponent = apply_operation("negative", energy)
        return LogDensity.from_log_expression(exponent, "factor exp(−λ·f)")


class Model(BackendSolution, Protocol):
    """The distribution prior · factor / Z."""

    @property
    def support(self) -> Support: ...

    @property
    def prior(self) -> LogDensity: ...

    @property
    def tilt(self) -> Tilt: ...

    @property
    def nodes(self) -> WeightedSample:
        """All outcomes of the support, or quadrature nodes that represent them."""

    @property
    def entropy(self) -> float: ...

    @property
    def log_partition(self) -> float: ...

    @property
    def underflow_margins(self) -> tuple[ColumnFunction, ...]:
        """Those of the prior and of the factor."""

    def to_log_density(self) -> LogDensity:
        """Return the normalized probability or density, which is zero outside the support."""

    def compute_expectations(self, expressions: Sequence[Expression]) -> FloatArray:
        """Return `compute_means`, but to full accuracy for any expression."""

    def compute_tail(self, x: FloatArray, is_upper: bool) -> FloatArray:
        """Return P(X > x) if `is_upper` and otherwise P(X ≤ x), for a single numeric variable."""

    def compute_log_tail(self, x: FloatArray, is_upper: bool) -> FloatArray:
        """Return the logarithm of `compute_tail`, also where that underflows."""

    def invert_tail(self, levels: FloatArray, is_upper: bool) -> FloatArray:
        """Return the smallest x at which `compute_tail` reaches each level in (0, 1)."""

    def draw_samples(self, count: int, rng: "np.random.Generator") -> Columns: ...


class Domain(Backend[Model], Protocol):
    """A support with its prior."""

    @property
    def columns(self) -> Columns:
        """The outcomes of positive prior, or initial quadrature nodes that represent them."""

    @property
    def log_prior(self) -> FloatArray:
        """The logarithm of the prior's mass at each row of `columns`."""

    def apply_factor(self, factor: LogDensity, tilt: Tilt) -> Model:
        """Return the prior times `factor`, normalized. `tilt` describes the factor."""


class AccurateMeasure(NamedTuple):
    """A model as a `Measure` whose means are accurate for any expression."""

    model: Model

    def compute_means(self, expressions: Sequence[Expression]) -> FloatArray:
        return self.model.compute_expectations(expressions)

    def compute_quantile(
        self, expression: Expression, level: float, condition: Expression
    ) -> float:
        return self.model.compute_quantile(expression, level, condition)


def make_equality(feature: Expression, target: float) -> LinearConstraint:
    return LinearConstraint(((1.0, feature),), target, target)


def make_variance_constraint(x: Expression, mean: float, variance: float) -> LinearConstraint:
    square = apply_operation("**", subtract_constant(x, mean), make_constant(2.0))
    return make_equality(square, variance)
