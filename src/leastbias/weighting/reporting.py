"""The report that describes a weighting."""

import math
from collections.abc import Sequence

from leastbias.facts import Fact
from leastbias.facts.expressions import TRUE
from leastbias.report import Report, ReportTable, format_count, format_list
from leastbias.weighting.balance import BalanceLine
from leastbias.weighting.fitting import Fit
from leastbias.weighting.options import ReweightOptions
from leastbias.weighting.summary import WeightSummary

_MAX_TABLE_ROWS = 200
_COSTLIEST_COUNT = 3
# A smaller cost is printed as 0.0000.
_MIN_LISTED_COST = 5e-5
# In standard deviations. Such a residual is round-off, which would show beside a target of zero.
_MAX_HIDDEN_RESIDUAL = 1e-8


def build_weighting_report(
    fits: Sequence[Fit],
    options: ReweightOptions,
    lines: Sequence[BalanceLine],
    summary: WeightSummary,
) -> Report:
    parts: list[str | ReportTable] = [_describe_method(fits, options, summary)]
    if lines:
        parts.append(_tabulate_balance(lines))
    parts.append(_describe_efficiency(summary, lines))
    quantiles = summary.quantiles
    cells = ["weight", *(f"{value:.4g}" for value in quantiles.values())]
    parts.append(_create_table(["", *quantiles], [cells], label_count=1))
    if len(fits) > 1:
        parts.append(_tabulate_groups(fits, summary))
    if remarks := _list_remarks(options, lines, summary):
        parts.append("\n".join(remarks))
    return parts


def _describe_method(fits: Sequence[Fit], options: ReweightOptions, summary: WeightSummary) -> str:
    first = fits[0]
    counts = {
        "margin": len(first.encoding.margins),
        "matched term": sum(first.is_matched),
        "fact": len(first.facts) - sum(first.is_matched),
    }
    targets = format_list([format_count(count, noun) for noun, count in counts.items() if count])
    groups = f" within each of {len(fits):,} groups" if len(fits) > 1 else ""
    lines = [
        f"{summary.row_count:,} rows were weighted to {targets or 'no facts'}{groups}, by "
        "minimising the Kullback–Leibler divergence",
        f"from {'their base' if options.has_base else 'equal'} weights. The weights sum to "
        f"{summary.total:,.8g}.",
    ]
    if options.bounds:
        unit, (low, high) = "base" if options.has_base else "mean", options.bounds
        lines.append(f"Each was held between {low:g} and {high:g} times the {unit} weight.")
    if options.tolerance:
        lines.append(f"Means and shares could miss by {options.tolerance:g} standard deviations.")
    if any(fact.noise for fact in first.facts):
        lines.append(
            f"Noisy targets were weighed against the divergence with θ = {options.theta:g}."
        )
    return "\n".join(lines)


def _describe_efficiency(summary: WeightSummary, lines: Sequence[BalanceLine]) -> str:
    text = (
        f"Effective sample size: {summary.effective_size:,.1f} of {summary.row_count:,}. "
        f"Design effect (Kish): {summary.design_effect:.4g}. "
        f"Coefficient of variation: {math.sqrt(max(summary.design_effect - 1, 0)):.3g}.\n"
        f"Divergence from the base weights: {summary.divergence:.4g} nats, "
        f"so exp(−divergence) = {math.exp(-summary.divergence):.4g}."
    )
    if noisy := [line for line in lines if line.noise]:
        before = sum((x.compute_residual(x.before) / x.noise) ** 2 for x in noisy) / len(noisy)
        after = sum((x.compute_residual(x.after) / x.noise) ** 2 for x in noisy) / len(noisy)
        text += f"\nReduced χ² of the noisy targets: {before:.4g} before, {after:.4g} after."
    return text


def _tabulate_balance(lines: Sequence[BalanceLine]) -> ReportTable:
    has_groups = bool(lines[0].group)
    rows, previous_margin = [], ("", "")
    for line in lines:
        # A margin has one cost, which stands beside its first level.
        is_later_level = bool(line.margin) and (line.group, line.margin) == previous_margin
        cost = "" if is_later_level or math.isnan(line.cost) else f"{line.cost:.4f}"
        labels = [line.group, line.name] if has_groups else [line.name]
        rows.append([*labels, *_format_values(line), cost])
        previous_margin = line.group, line.margin
    titles = ["group", "fact"] if has_groups else ["fact"]
    return _create_table([*titles, "before", "target", "after", "cost"], rows, len(titles))


def _format_values(line: BalanceLine) -> list[str]:
    """Return the value before, the target, and the value after."""
    if line.margin:
        return [f"{100 * share:.2f}%" for share in (line.before, line.lower, line.after)]
    after = line.after
    nearest_bound = min(line.lower, line.upper, key=lambda bound: abs(bound - line.after))
    if abs(after - nearest_bound) <= _MAX_HIDDEN_RESIDUAL * line.spread:
        after = nearest_bound
    target = Fact("", "", TRUE, line.lower, line.upper, line.noise).format_target()
    return [f"{line.before:.6g}", target, f"{after:.6g}"]


def _tabulate_groups(fits: Sequence[Fit], summary: WeightSummary) -> ReportTable:
    rows = [
        [fit.group.name, f"{fit.group.size.row_count:,}", f"{fit.weight_sum:,.8g}", f"{size:,.1f}"]
        for fit, size in zip(fits, summary.group_effective_sizes, strict=True)
    ]
    return _create_table(["group", "rows", "sum of weights", "effective size"], rows, label_count=1)


def _create_table(header: list[str], rows: list[list[str]], label_count: int) -> ReportTable:
    """The first `label_count` columns are aligned left, and the others right."""
    if len(rows) > _MAX_TABLE_ROWS:
        last_row = [f"{len(rows) - _MAX_TABLE_ROWS:,} more"] + [""] * (len(header) - 1)
        rows = [*rows[:_MAX_TABLE_ROWS], last_row]
    return ReportTable(header, rows, ("l" * label_count).ljust(len(header), "r"))


def _list_remarks(
    options: ReweightOptions, lines: Sequence[BalanceLine], summary: WeightSummary
) -> list[str]:
    remarks, costs = [], {}
    for line in lines:
        if line.cost >= _MIN_LISTED_COST:
            name = line.margin or line.name
            costs[f"{name} in {line.group}" if line.group else name] = line.cost
    if costs:
        costliest = sorted(costs, key=lambda name: -costs[name])[:_COSTLIEST_COUNT]
        remarks.append(f"Costliest: {format_list(costliest)}.")
        remarks.append("A cost is about how many nats it would save to drop that fact alone.")
    if options.bounds:
        lower_count, upper_count = summary.bound_counts
        remarks.append(
            f"Rows at the lower bound: {lower_count:,}. At the upper bound: {upper_count:,}."
        )
    if names := [line.name for line in lines if math.isinf(line.multiplier) and line.upper]:
        remarks.append(f"On the boundary of the feasible set: {format_list(names)}.")
    if summary.zeroed_count:
        remarks.append(f"Rows left with no weight: {summary.zeroed_count:,}.")
    return remarks
