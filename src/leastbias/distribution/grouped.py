"""One distribution for each group in the data: the arguments `by` and `shared`."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from leastbias.distribution.data import DataLike, create_observed_sample, load_data_table
from leastbias.distribution.density_parser import DensityLike, parse_log_density
from leastbias.distribution.reporting import build_fact_table
from leastbias.distribution.result import Distribution
from leastbias.distribution.shared import Group, SharedProblem, solve_shared
from leastbias.distribution.solver import solve_distribution
from leastbias.distribution.support import Support, select_rows
from leastbias.distribution.support_parser import parse_support
from leastbias.errors import InputError, LeastBiasError
from leastbias.facts import Fact, WeightedSample, fill_target, parse_fact
from leastbias.io.tables import Table, is_missing
from leastbias.report import Report, Reportable, ReportTable, format_list
from leastbias.types import FloatArray, IndexArray, PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More levels than this suggest a column of identifiers or measurements.
_MAX_GROUP_COUNT = 1000


@dataclass(frozen=True, eq=False, repr=False)
class GroupedDistributions(Reportable, Mapping[str, Distribution]):
    """A mapping from each group's label, as text, to its distribution.

    Attributes
    ----------
    by : str
        The column that defines the groups.
    groups : mapping of str to Distribution
        The facts of each are its own, followed by the shared ones.
    facts : sequence of Fact
        The shared facts.
    multipliers, reached : ndarray of shape (shared facts,)
        Their multipliers, and the values of their statistics over all groups.
    notes : tuple of str
    """

    by: str
    groups: Mapping[str, Distribution]
    facts: Sequence[Fact]
    multipliers: FloatArray
    reached: FloatArray
    notes: tuple[str, ...] = ()

    def __getitem__(self, label: object) -> Distribution:
        return self.groups[str(label)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def log_likelihood(self) -> float:
        """That of the data given their groups, in nats."""
        logs = (group.logpdf(*_get_data(group).columns.values()) for group in self.values())
        return sum(float(np.sum(values)) for values in logs)

    def evaluate(self, statistic: str) -> dict[str, float]:
        """Return `Distribution.evaluate` of each group, by label."""
        return {label: group.evaluate(statistic) for label, group in self.items()}

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw each group over the histogram of its data, and save it if `path` is given."""
        from leastbias.distribution.plot_data import plot_models

        series = {f"{self.by} = {label}": (d.model, d.data) for label, d in self.items()}
        return plot_models(series, path)

    def build_report(self) -> Report:
        facts = next(iter(self.values())).facts
        unshared_count = len(facts) - len(self.facts)
        header = [self.by, "rows"]
        for fact in facts[:unshared_count]:
            header += [fact.name, "λ"]
        header += ["bits", ""]
        rows = []
        for label, group in self.items():
            row = [label, f"{len(_get_data(group).probabilities):,}"]
            for index in range(unshared_count):
                row += [f"{group.reached[index]:.6g}", f"{group.multipliers[index]:.6g}"]
            rows.append([*row, f"{group.entropy(2):.4f}", group.family or ""])
        align = "l" + "r" * (len(header) - 2) + "l"
        parts: list[str | ReportTable] = [ReportTable(header, rows, align)]
        if self.facts:
            parts.append("Shared by all groups:")
            parts.append(build_fact_table(self.facts, self.reached, self.multipliers))
        parts.append(f"Entropy is in bits. Log likelihood: {self.log_likelihood:.4f}.")
        return [*parts, *self.notes]

    def as_dict(self) -> dict[str, Any]:
        """Return the result as the dict that `--json` prints."""
        return {
            "by": self.by,
            "groups": {label: group.as_dict() for label, group in self.items()},
            "shared": [fact.text for fact in self.facts],
            "multipliers": self.multipliers,
            "reached": self.reached,
            "log_likelihood": self.log_likelihood,
            "notes": list(self.notes),
        }


def solve_by_group(
    support: Support,
    fact_texts: Sequence[str],
    shared_texts: Sequence[str],
    raw_prior: DensityLike | None,
    data: DataLike | None,
    by: str,
) -> GroupedDistributions:
    if data is None or by in support.axes:
        message = f"`by` is {by!r}, which must be a column of `data` and not in the support."
        raise InputError(message, parameter="by")
    table = load_data_table(data, support)
    labels, codes = _get_group_levels(table, by)
    observed, prior = create_observed_sample(table, support), parse_log_density(raw_prior, support)
    templates = [parse_fact(text, support.variables) for text in fact_texts]
    groups, results = [], {}
    row_indices = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    for label, rows in zip(labels, row_indices, strict=True):
        weights = np.full(len(rows), 1 / len(rows))
        sample = WeightedSample(select_rows(observed.columns, rows), weights)
        try:
            facts = [fill_target(fact, sample) for fact in templates]
            if not shared_texts:
                results[label] = solve_distribution(support, facts, prior, sample)
        except LeastBiasError as error:
            raise _add_prefix(error, f"For {by} = {label}: ") from None
        groups.append(Group(label, sample, facts))
    if not shared_texts:
        empty = np.zeros(0)
        return GroupedDistributions(by, results, (), empty, empty, _merge_notes(by, results))

    product = parse_support({by: labels, **support.axes})
    pooled_columns = {by: np.array(labels)[codes], **observed.columns}
    pooled = WeightedSample(pooled_columns, observed.probabilities)
    shared = [fill_target(parse_fact(text, product.variables), pooled) for text in shared_texts]
    solution = solve_shared(SharedProblem(support, product, prior, by, groups, shared, pooled))
    results = solution.groups
    notes = solution.notes or _merge_notes(by, results)
    return GroupedDistributions(by, results, shared, solution.multipliers, solution.values, notes)


def _get_group_levels(table: Table, by: str) -> tuple[Sequence[str], IndexArray]:
    labels, codes = table.get_levels(by)
    for code, label in enumerate(labels):
        if is_missing(label):
            reason = f"the group is missing ({label!r}). Leave the row out, or give it a label."
            raise table.create_error(int((codes == code).argmax()), by, reason)
    if len(labels) > _MAX_GROUP_COUNT:
        message = f"{by} has {len(labels):,} groups, and the limit is {_MAX_GROUP_COUNT:,}."
        raise InputError(message, parameter="by")
    return labels, codes


def _add_prefix(error: LeastBiasError, prefix: str) -> LeastBiasError:
    """Return an error of the same type and with the same fields, whose message has a prefix."""
    prefixed = copy(error)
    prefixed.args = (f"{prefix}{error}",)
    return prefixed


def _get_data(group: Distribution) -> WeightedSample:
    assert group.data is not None
    return group.data


def _merge_notes(by: str, groups: Mapping[str, Distribution]) -> tuple[str, ...]:
    """Return each distinct note once, with the groups that it is about."""
    labels_by_note: dict[str, list[str]] = {}
    for label, group in groups.items():
        for note in group.notes:
            labels_by_note.setdefault(note, []).append(label)
    return tuple(
        f"For {by} = {format_list(labels)}: {note}" for note, labels in labels_by_note.items()
    )
