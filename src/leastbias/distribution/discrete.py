"""The domain and the model of a finite support."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastbias.arrays import solve
from leastbias.distribution.densities import UNIFORM_PRIOR, LogDensity, normalize_logs
from leastbias.distribution.extrema import ColumnFunction
from leastbias.distribution.guide_table import CategoricalSampler, GuideTable
from leastbias.distribution.model import LEVEL_TOLERANCE, Model, Tilt
from leastbias.distribution.support import Support, select_rows
from leastbias.errors import InputError
from leastbias.facts import (
    Columns,
    Expression,
    LinearConstraint,
    WeightedSample,
    compute_feature_matrix,
    stack_bounds,
)
from leastbias.notes import capture_notes
from leastbias.types import FloatArray, IndexArray

# The dense feature matrix then takes 4 GB.
_MAX_FEATURE_ELEMENTS = 5 * 10**8
# A smaller probability is subnormal, so its logarithm must come from the solver.
_MIN_NORMAL = float(np.finfo(float).tiny)


class DiscreteDomain:
    """Features are evaluated only where the prior is positive, so it can exclude log(0)."""

    continuous_variables: tuple[str, ...] = ()

    def __init__(self, support: Support, prior: LogDensity) -> None:
        self.support, self.prior = support, prior
        self.allowed_rows: IndexArray | slice = slice(None)
        self.columns = support.columns
        if prior is UNIFORM_PRIOR:
            self.log_prior: FloatArray = np.zeros(support.size)
            return
        self.log_prior = prior.evaluate_checked(support.columns)
        if self.log_prior.min() == -np.inf:
            self.allowed_rows = np.flatnonzero(self.log_prior > -np.inf)
            self.columns = select_rows(self.columns, self.allowed_rows)
            self.log_prior = self.log_prior[self.allowed_rows]
        if not len(self.log_prior):
            message = "The prior is zero everywhere. Give some outcome a positive weight."
            raise InputError(message, parameter="prior")

    @cached_property
    def log_prior_total(self) -> float:
        return normalize_logs(self.log_prior)[1]

    def solve(self, constraints: Sequence[LinearConstraint]) -> "DiscreteModel":
        if len(constraints) * len(self.log_prior) > _MAX_FEATURE_ELEMENTS:
            raise InputError(
                f"{len(constraints):,} constraints times {len(self.log_prior):,} outcomes exceed "
                f"the limit of {_MAX_FEATURE_ELEMENTS:,}.",
                parameter="facts",
            )
        lower, upper, noise = stack_bounds(constraints)
        features = compute_feature_matrix(constraints, self.columns)
        log_prior = None if self.prior is UNIFORM_PRIOR else self.log_prior
        # Nonlinear facts take many trial solutions, and only the last one's notes apply.
        with capture_notes():
            solution = solve(features, lower=lower, upper=upper, noise=noise, log_prior=log_prior)
        tilt = Tilt(
            constraints,
            solution.multipliers,
            solution.residual,
            solution.repeated,
            solution.accuracy_notes,
        )
        p, margins = solution.probabilities, self.prior.underflow_margins
        logs = solution.log_probabilities if p.min() < _MIN_NORMAL else None
        log_partition = math.nan
        if np.isfinite(solution.multipliers).all():
            # p = m exp(−λ·f) / Z holds in every row, so one row gives Z.
            row = p.argmax()
            energy = features[row] @ solution.multipliers
            log_partition = float(self.log_prior[row] - energy - math.log(p[row]))
        return DiscreteModel(self.columns, p, logs, self, tilt, log_partition, margins)

    def apply_factor(self, factor: LogDensity, tilt: Tilt) -> "DiscreteModel":
        logs = factor.evaluate(self.support.columns)[self.allowed_rows]
        factor.check_logs(logs, self.columns)
        if self.prior is not UNIFORM_PRIOR:
            logs = logs + self.log_prior
        if logs.max() == -np.inf:
            message = f"The {factor.role} is zero wherever the prior is not."
            raise InputError(message, parameter=factor.parameter)
        probabilities, log_partition = normalize_logs(logs)
        logs, margins = (
            logs - log_partition,
            self.prior.underflow_margins + factor.underflow_margins,
        )
        return DiscreteModel(self.columns, probabilities, logs, self, tilt, log_partition, margins)

    def create_initial_measure(self) -> WeightedSample:
        return WeightedSample(self.columns, normalize_logs(self.log_prior)[0])

    def compute_range(self, expression: Expression) -> tuple[float, float]:
        values = expression(self.columns)
        return float(values.min()), float(values.max())

    def discretize(self) -> "DiscreteDomain":
        return self

    def scatter_to_outcomes(self, values: FloatArray, fill_value: float) -> FloatArray:
        """Return a read-only array over all outcomes, from `values` on those of positive prior."""
        if isinstance(self.allowed_rows, slice):
            scattered = values.view()
        else:
            scattered = np.full(self.support.size, fill_value)
            scattered[self.allowed_rows] = values
        scattered.flags.writeable = False
        return scattered


class _Tails(NamedTuple):
    """The probability before each sorted value and after the last, and its complement."""

    lower: FloatArray
    upper: FloatArray


@dataclass(frozen=True, eq=False)
class DiscreteModel(WeightedSample):
    """`probabilities` are those of the outcomes of positive prior."""

    exact_log_probabilities: FloatArray | None  # needed only if a probability underflows
    domain: DiscreteDomain
    tilt: Tilt
    log_partition: float
    underflow_margins: tuple[ColumnFunction, ...]

    @property
    def support(self) -> Support:
        return self.domain.support

    @property
    def prior(self) -> LogDensity:
        return self.domain.prior

    @property
    def multipliers(self) -> FloatArray:
        return self.tilt.multipliers

    @cached_property
    def log_probabilities(self) -> FloatArray:
        if self.exact_log_probabilities is None:
            return np.log(self.probabilities)
        return self.exact_log_probabilities

    @cached_property
    def nodes(self) -> WeightedSample:
        probabilities = self.domain.scatter_to_outcomes(self.probabilities, 0.0)
        return WeightedSample(self.support.columns, probabilities)

    @cached_property
    def outcome_log_probabilities(self) -> FloatArray:
        """ln p for every outcome of the support."""
        return self.domain.scatter_to_outcomes(self.log_probabilities, -np.inf)

    @cached_property
    def entropy(self) -> float:
        logs = np.where(self.probabilities > 0, self.log_probabilities, 0.0)
        return float(0.0 - self.probabilities @ logs)

    @property
    def divergence(self) -> float:
        cross_entropy = self.probabilities @ (self.domain.log_prior_total - self.domain.log_prior)
        return max(float(cross_entropy) - self.entropy, 0.0)

    def compute_expectations(self, expressions: Sequence[Expression]) -> FloatArray:
        is_positive = self.probabilities > 0
        if is_positive.all():
            return self.compute_means(expressions)
        columns = select_rows(self.columns, is_positive)
        return WeightedSample(columns, self.probabilities[is_positive]).compute_means(expressions)

    def to_log_density(self) -> LogDensity:
        return LogDensity(self._lookup_log_probabilities)

    def _lookup_log_probabilities(self, columns: Columns) -> FloatArray:
        indices, has_match = self.support.locate_rows(columns)
        return np.where(has_match, self._merged_log_probabilities.take(indices), -np.inf)

    @cached_property
    def _merged_log_probabilities(self) -> FloatArray:
        """ln p, with the probability of a repeated outcome summed at its first index."""
        merged = np.full(self.support.size, -np.inf)
        indices = self.support.locate_rows(self.support.columns)[0]
        np.logaddexp.at(merged, indices, self.outcome_log_probabilities)
        return merged

    @cached_property
    def _order(self) -> IndexArray:
        (values,) = self.columns.values()
        return values.argsort(kind="stable")

    @cached_property
    def _sorted_values(self) -> GuideTable:
        (values,) = self.columns.values()
        return GuideTable(values[self._order])

    @cached_property
    def _tails(self) -> _Tails:
        p = self.probabilities[self._order]
        lower, upper = np.append(0.0, p.cumsum()), np.append(p[::-1].cumsum()[::-1], 0.0)
        return _Tails(lower / lower[-1], upper / upper[0])

    @cached_property
    def _log_tails(self) -> _Tails:
        logs = self.log_probabilities[self._order]
        lower = np.append(-np.inf, np.logaddexp.accumulate(logs))
        upper = np.append(np.logaddexp.accumulate(logs[::-1])[::-1], -np.inf)
        return _Tails(lower, upper)

    def compute_tail(self, x: FloatArray, is_upper: bool) -> FloatArray:
        tails = self._tails.upper if is_upper else self._tails.lower
        return tails[self._sorted_values.search(x, "right")]

    def compute_log_tail(self, x: FloatArray, is_upper: bool) -> FloatArray:
        logs = self._log_tails.upper if is_upper else self._log_tails.lower
        return logs[self._sorted_values.search(x, "right")]

    def invert_tail(self, levels: FloatArray, is_upper: bool) -> FloatArray:
        if is_upper:
            ranks = GuideTable(-self._tails.upper[1:]).search(-levels * (1 + LEVEL_TOLERANCE))
        else:
            ranks = GuideTable(self._tails.lower[1:]).search(levels * (1 - LEVEL_TOLERANCE))
        return self._sorted_values.keys[ranks]

    @cached_property
    def _sampler(self) -> CategoricalSampler:
        return CategoricalSampler(self.probabilities)

    def draw_samples(self, count: int, rng: "np.random.Generator") -> Columns:
        return select_rows(self.columns, self._sampler.draw_indices(count, rng))


class NotDiscreteError(InputError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` distinguishes finite supports from others."""


def require_discrete(model: Model, attribute: str) -> DiscreteModel:
    """Return `model`, or raise an error that says that `attribute` needs a finite support."""
    if not isinstance(model, DiscreteModel):
        message = f"`{attribute}` needs a finite support. Use pdf, pmf or evaluate."
        raise NotDiscreteError(message, parameter="support")
    return model
