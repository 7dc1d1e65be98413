"""The result of `solve`."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastbias.errors import InputError
from leastbias.report import Report, Reportable, ReportTable, format_list
from leastbias.types import BoolArray, FloatArray

_MAX_REPORTED_MULTIPLIERS = 20


def tabulate_multipliers(
    heading: str, expectations: FloatArray, multipliers: FloatArray
) -> list[ReportTable]:
    """Return a table of the first constraints by index, or no table if there is no constraint."""
    rows = [
        [str(index), f"{expectations[index]:.6g}", f"{multipliers[index]:.6g}"]
        for index in range(min(len(multipliers), _MAX_REPORTED_MULTIPLIERS))
    ]
    if len(multipliers) > len(rows):
        rows.append([f"{len(multipliers) - len(rows):,} more", "", ""])
    return [ReportTable([heading, "expectation", "multiplier"], rows, "lrr")] if rows else []


def convert_entropy(nats: float, base: float | None) -> float:
    """Return an entropy in the units of a logarithm to `base`; in nats if that is None."""
    if base is None:
        return nats
    if not 0 < base < math.inf or base == 1:
        message = f"`base` must be a positive number other than 1, not {base}."
        raise InputError(message, parameter="base")
    return nats / math.log(base)


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Reportable):
    """The distribution p(i) = m(i) exp(−λ·f(i)) / Z.

    With groups, the probabilities sum to one within each; `expectations` and `log_partition`
    are totals over all draws, and the entropy and divergence are those of the average draw.

    Attributes
    ----------
    probabilities : ndarray of shape (outcomes,)
    multipliers : ndarray of shape (facts,)
        Of minimum norm; infinite for targets on the boundary of the attainable set.
    expectations : ndarray of shape (facts,)
    residual : float
        The largest residual, in unweighted standard deviations of the feature.
    excluded : ndarray of bool, of shape (outcomes,)
        The outcomes that the prior allows and the facts rule out.
    repeated : tuple of int
        The facts that are linearly dependent.
    accuracy_notes : tuple of str
        Those of `notes` that limit the accuracy of the probabilities.
    """

    probabilities: FloatArray
    multipliers: FloatArray
    expectations: FloatArray
    residual: float
    excluded: BoolArray
    repeated: tuple[int, ...]
    accuracy_notes: tuple[str, ...]
    _log_prior: FloatArray | float  # normalized
    _group_counts: FloatArray | float  # for each outcome
    _exact_log_probabilities: FloatArray | None  # only if some probability underflows

    def __post_init__(self) -> None:
        for array in (self.probabilities, self.multipliers, self.expectations, self.excluded):
            array.flags.writeable = False

    @cached_property
    def log_probabilities(self) -> FloatArray:
        """ln p, exact also where p underflows, and -inf only for impossible outcomes."""
        logs = self._exact_log_probabilities
        if logs is None:
            with np.errstate(divide="ignore"):
                logs = np.log(self.probabilities)
        logs.flags.writeable = False
        return logs

    @property
    def notes(self) -> tuple[str, ...]:
        """Statements that qualify the result."""
        if not self.excluded.any():
            return self.accuracy_notes
        return (
            "The targets are on the boundary of the attainable set, to within round-off: they rule "
            f"out {self.excluded.sum():,} of the outcomes.",
            *self.accuracy_notes,
        )

    def entropy(self, base: float | None = None) -> float:
        """Return −Σ p log p, in nats unless a `base` is given."""
        return convert_entropy(0.0 - self._compute_mean(self.log_probabilities), base)

    @cached_property
    def divergence(self) -> float:
        """Σ p ln(p / m), the Kullback–Leibler divergence from the prior, in nats."""
        log_prior = np.where(self.probabilities > 0, self._log_prior, 0.0)
        return max(self._compute_mean(self.log_probabilities - log_prior), 0.0)

    @property
    def log_partition(self) -> float:
        """ln Z for a prior that sums to one. On the boundary it is undefined, and NaN."""
        if not np.isfinite(self.multipliers).all():
            return math.nan
        total_count = np.sum(self._group_counts * self.probabilities)
        return float(-total_count * self.divergence - self.multipliers @ self.expectations)

    def _compute_mean(self, values: FloatArray) -> float:
        values = np.where(self.probabilities > 0, values, 0.0)
        return float(np.average(values, weights=self._group_counts * self.probabilities))

    def build_report(self) -> Report:
        outcome_count = len(self.probabilities)
        parts: list[str | ReportTable] = [
            f"Outcomes: {outcome_count:,}. Entropy: {self.entropy():.6g} nats. "
            f"Divergence from the prior: {self.divergence:.6g}. Residual: {self.residual:.1g}."
        ]
        parts += tabulate_multipliers("fact", self.expectations, self.multipliers)
        parts += self.notes
        if self.repeated:
            parts.append(
                f"Facts that follow from the others or always hold: {format_list(self.repeated)}. "
                "Their multipliers are those of minimum norm."
            )
        return parts
