"""The balance table: each fact and level before and after weighting, and what it cost."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from leastbias.facts import Fact, compute_fact_multipliers
from leastbias.facts.statistics import evaluate_statistics, is_mean, make_statistic
from leastbias.types import FloatArray, IndexArray
from leastbias.weighting.features import MAX_COVARIANCE_FEATURES, create_features
from leastbias.weighting.fitting import Fit
from leastbias.weighting.statistics import WeightedRows, apply_base_weights
from leastbias.weighting.table_view import TableView

# A feature whose weighted standard deviation is below this fraction of its unweighted one is
# constant on the rows that have weight.
MIN_RELATIVE_STD = 1e-8
# Lets the correlation matrix of collinear features be inverted; such a feature then costs nothing.
_RIDGE = 1e-11


class BalanceLine(NamedTuple):
    """A fact, or a level of a margin.

    Attributes
    ----------
    group : str
        Empty without `by`.
    name : str
    margin : str
        The name of the level's margin; empty for a fact.
    before, after : float
        The value under the base weights and under the final ones.
    lower, upper, noise : float
        The target. One number is both `lower` and `upper`.
    spread : float
        The unweighted standard deviation.
    multiplier : float
    cost : float
        About how many nats it would save to drop this fact, or this whole margin.
    """

    group: str
    name: str
    margin: str
    before: float
    after: float
    lower: float
    upper: float
    noise: float
    spread: float
    multiplier: float
    cost: float

    def compute_residual(self, value: float) -> float:
        """Return the signed distance of `value` from the target."""
        return value - min(max(value, self.lower), self.upper)

    def compute_gap(self, value: float) -> float:
        """Return the signed distance of `value` from the target, in standard deviations."""
        return self.compute_residual(value) / (self.spread or math.inf)

    def as_dict(self) -> dict[str, Any]:
        return {
            "group": self.group,
            "name": self.name,
            "margin": self.margin,
            "before": self.before,
            "after": self.after,
            "lower": self.lower,
            "upper": self.upper,
            "noise": self.noise,
            "spread": self.spread,
            "multiplier": self.multiplier,
            "cost": self.cost,
        }


def iter_balance_lines(fit: Fit) -> Iterator[BalanceLine]:
    calibrated, fact_indices = fit.calibrated, np.array(fit.solution.fact_indices, np.intp)
    level_indices = np.arange(len(calibrated.features), len(calibrated.multipliers))
    indices_by_fact = [np.flatnonzero(fact_indices == index) for index in range(len(fit.facts))]
    indices_by_margin = [level_indices[levels] for levels in fit.encoding.level_slices]
    if 0 < len(calibrated.multipliers) <= MAX_COVARIANCE_FEATURES:
        means, covariance = calibrated.compute_moments(calibrated.features, fit.encoding)
        costs = _estimate_costs(fit, covariance, [*indices_by_fact, *indices_by_margin])
    else:
        means = np.append(np.zeros(len(calibrated.features)), _compute_shares(fit))
        costs = [math.nan] * (len(indices_by_fact) + len(indices_by_margin))
    yield from _iter_fact_lines(fit, indices_by_fact, costs)
    yield from _iter_level_lines(fit, indices_by_margin, means, costs[len(fit.facts) :])


def _iter_fact_lines(
    fit: Fit, indices_by_fact: Sequence[IndexArray], costs: Sequence[float]
) -> Iterator[BalanceLine]:
    base = apply_base_weights(fit.group.rows)
    before, after = (_evaluate_facts(fit.facts, weighted) for weighted in (base, fit.calibrated))
    multipliers = compute_fact_multipliers(fit.facts, fit.solution).tolist()
    for index, fact in enumerate(fit.facts):
        if fit.is_sum_free and fit.is_total[index]:
            before[index] *= fit.group.size.base_sum / fit.weight_sum
        std = _compute_variable_std(fact, base) or fit.calibrated.std[indices_by_fact[index][0]]
        yield BalanceLine(
            fit.group.name,
            fact.name,
            "",
            before[index],
            after[index],
            fact.lower,
            fact.upper,
            fact.noise,
            float(std),
            multipliers[index],
            costs[index],
        )


def _iter_level_lines(
    fit: Fit, indices_by_margin: Sequence[IndexArray], means: FloatArray, costs: Sequence[float]
) -> Iterator[BalanceLine]:
    calibrated = fit.calibrated
    for margin, counts, indices, cost in zip(
        fit.encoding.margins, fit.tabulation.level_counts, indices_by_margin, costs, strict=True
    ):
        base_sums = counts.base_sums[: len(indices)]
        is_excluded = (margin.targets == 0) & (base_sums > 0)
        columns = (
            base_sums / base_sums.sum(),
            means[indices],
            margin.targets,
            margin.targets,
            np.zeros(len(indices)),
            calibrated.std[indices],
            np.where(is_excluded, math.inf, calibrated.multipliers[indices]),
            np.full(len(indices), cost),
        )
        for name, values in zip(margin.level_names, np.transpose(columns).tolist(), strict=True):
            yield BalanceLine(fit.group.name, name, margin.name, *values)


def _estimate_costs(
    fit: Fit, covariance: FloatArray, index_sets: Sequence[IndexArray]
) -> list[float]:
    """To second order, zeroing some multipliers and refitting the rest saves λ·(H⁻¹)⁻¹·λ / 2.

    The inner inverse is that of the whole Hessian, and the outer that of its block on those.
    """
    calibrated = fit.calibrated
    multipliers, hessian = calibrated.multipliers, covariance + np.diag(calibrated.penalty.variance)
    std = np.sqrt(hessian.diagonal().clip(0))
    is_finite = np.isfinite(multipliers)
    is_used = calibrated.is_active & is_finite & (std > MIN_RELATIVE_STD * calibrated.std)
    correlation = hessian[np.ix_(is_used, is_used)] / np.outer(std[is_used], std[is_used])
    inverse = np.linalg.inv(correlation + _RIDGE * np.eye(len(correlation)))
    positions, costs = is_used.cumsum() - 1, []
    for indices in index_sets:
        used = indices[is_used[indices]]
        block, steps = (
            inverse[np.ix_(positions[used], positions[used])],
            multipliers[used] * std[used],
        )
        cost = float(steps @ np.linalg.solve(block, steps)) / 2
        costs.append(cost if is_finite[indices].all() else math.nan)
    return costs


def _compute_shares(fit: Fit) -> FloatArray:
    """Return the levels' means without their covariance."""
    encoding = fit.encoding

    def compute_sums(view: TableView, weights: FloatArray) -> FloatArray:
        return create_features(view, (), encoding).rmatvec(weights)

    return np.sum(fit.calibrated.map_views(compute_sums), axis=0) / fit.weight_sum


def _evaluate_facts(facts: Sequence[Fact], weighted: WeightedRows) -> list[float]:
    """All moments are measured together, in one or two passes."""
    statistics = [fact.statistic for fact in facts if fact.statistic.operation != "quantile"]
    values = dict(zip(statistics, evaluate_statistics(statistics, weighted).tolist(), strict=True))
    return [values[f.statistic] if f.statistic in values else f.evaluate(weighted) for f in facts]


def _compute_variable_std(fact: Fact, weighted: WeightedRows) -> float | None:
    """A quantile or a conditional mean is measured against the spread of its own variable."""
    statistic = fact.statistic
    if statistic.operation != "quantile" and not (fact.conditions and is_mean(statistic)):
        return None
    return float(evaluate_statistics([make_statistic("sd", *statistic.arguments[:2])], weighted)[0])
