"""A model as a formula, as report tables and as JSON data."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastbias.distribution.densities import UNIFORM_PRIOR
from leastbias.distribution.frozen import FrozenDistribution
from leastbias.distribution.model import AccurateMeasure, Model
from leastbias.distribution.support import Interval, select_rows
from leastbias.facts import Expression, Fact
from leastbias.facts.expressions import TRUE, make_column
from leastbias.facts.operations import PRECEDENCE
from leastbias.facts.statistics import evaluate_statistics, make_statistic
from leastbias.report import Report, ReportTable, format_list
from leastbias.types import FloatArray

_NATS_PER_BIT = math.log(2)
_QUANTILE_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
# These fit one terminal screen.
_MAX_LISTED_OUTCOMES, _BIN_COUNT, _BAR_WIDTH = 64, 16, 32
# The histogram's bins cover these quantiles.
_HISTOGRAM_LEVELS = (0.005, 0.995)
# Relative to the values, narrower bins would have equal edges. The absolute limit excludes 0.
_MIN_RELATIVE_BIN_WIDTH, _MIN_BIN_WIDTH = 1e-14, 1e-300
# The fraction of a bin's width by which its edges may be rounded.
_EDGE_TOLERANCE = 1e-9
# Probabilities are printed to five decimals, or in scientific notation where those would be few.
_MIN_PRINTED_TAIL, _MIN_FIXED_POINT_PROBABILITY = 5e-6, 1e-4
_SIGNIFICANT_DIGITS = 6
# A mean or quantile within this many standard deviations of zero is the solver's error.
_ZERO_TOLERANCE = 1e-8
# The formula omits a term that varies by fewer nats than this, over nodes above this probability.
_MIN_TERM_VARIATION, _MIN_NODE_PROBABILITY = 1e-7, 1e-30


class Summary(NamedTuple):
    """What a report shows besides the model."""

    facts: Sequence[Fact]
    values: FloatArray  # of the facts' statistics
    multipliers: FloatArray
    local_optimum_gaps: tuple[float, ...]
    family: str | None
    evidence: float | None
    log_evidence: float | None
    notes: tuple[str, ...]


def build_distribution_report(model: Model, summary: Summary) -> Report:
    support = model.support
    parts: list[str | ReportTable] = []
    if summary.facts or not support.is_finite:
        formula = format_formula(model, is_posterior=summary.evidence is not None)
        parts.append(f"{formula}\nThis is {summary.family}." if summary.family else formula)
    if support.is_finite and support.size <= _MAX_LISTED_OUTCOMES:
        outcomes = zip(*(values.tolist() for values in support.columns.values()), strict=True)
        rows = [list(map(_format_label, outcome)) for outcome in outcomes]
        align = "".join("r" if support.is_numeric(name) else "l" for name in support.axes)
        parts.append(_build_bar_table(list(support.axes), rows, align, model.nodes.probabilities))
    else:
        parts += _describe_marginals(model)
    parts.append(_format_entropy(model, summary))
    if summary.facts:
        parts.append(build_fact_table(summary.facts, summary.values, summary.multipliers))
    return [*parts, *summary.notes]


def build_fact_table(
    facts: Sequence[Fact], values: FloatArray, multipliers: FloatArray
) -> ReportTable:
    rows = []
    for fact, value, multiplier in zip(facts, values, multipliers, strict=True):
        target = fact.format_target() if fact.has_target else ""
        rows.append([fact.name, target, _format_number(value), _format_number(multiplier)])
    return ReportTable(["fact", "target", "reached", "multiplier"], rows, "lrrr")


def format_formula(model: Model, *, is_posterior: bool) -> str:
    factors = []
    if model.prior is not UNIFORM_PRIOR:
        factors.append("prior")
    if is_posterior:
        factors.append("likelihood")
    if exponent := _format_exponent(model):
        factors.append(f"exp({exponent})")
    text = f"p({', '.join(model.support.axes)}) ∝ {' × '.join(factors) or 1}"
    if np.isinf(model.multipliers).any():
        text += " wherever the facts allow"
    intervals = [f"{name} in {axis}" for name, axis in model.support.interval_axes.items()]
    return f"{text}, for {format_list(intervals)}" if intervals else text


def convert_to_dict(model: Model, summary: Summary) -> dict[str, Any]:
    support = model.support
    content: dict[str, Any] = {"variables": list(support.axes)}
    if support.is_finite:
        content |= {"outcomes": support.list_outcomes(), "probabilities": model.nodes.probabilities}
    else:
        content["family"] = summary.family
    means, stds = {}, {}
    for name in filter(support.is_numeric, support.axes):
        means[name], stds[name] = _compute_mean_and_std(model, name)
    if support.is_univariate:
        (name,) = support.axes
        content |= {"mean": means.get(name), "std": stds.get(name)}
        if not support.is_finite:
            quantiles = _compute_quantiles(model, _QUANTILE_LEVELS)
            content["quantiles"] = dict(zip(_QUANTILE_LEVELS, quantiles, strict=True))
    else:
        content |= {"mean": means, "std": stds}
    if summary.evidence is not None:
        content |= {"evidence": summary.evidence, "log_evidence": summary.log_evidence}
    return content | {
        "entropy": model.entropy,
        "entropy_bits": model.entropy / _NATS_PER_BIT,
        "formula": format_formula(model, is_posterior=summary.evidence is not None),
        "maximum_entropy": support.log_volume,
        "divergence": model.divergence,
        "log_partition": model.log_partition,
        "multipliers": summary.multipliers,
        "reached": summary.values,
        "residual": model.tilt.residual,
        "rivals": summary.local_optimum_gaps,
        "facts": [
            {"text": fact.text, "lower": fact.lower, "upper": fact.upper, "noise": fact.noise}
            for fact in summary.facts
        ],
        "notes": list(summary.notes),
    }


def _format_exponent(model: Model) -> str:
    coefficients: dict[Expression, float] = {}
    for multiplier, constraint in zip(model.multipliers, model.tilt.constraints, strict=True):
        if not math.isfinite(multiplier) or not multiplier:
            continue
        for coefficient, term in constraint.terms:
            # The two constraints of a quantile differ on a null set, so they make one term.
            if term.operation == "<" and all(map(model.support.is_continuous, term.column_names)):
                term = term._replace(operation="<=")
            coefficients[term] = coefficients.get(term, 0.0) - multiplier * coefficient
    columns = select_rows(model.nodes.columns, model.nodes.probabilities > _MIN_NODE_PROBABILITY)
    exponent = ""
    for term, coefficient in coefficients.items():
        if abs(coefficient) * np.ptp(term(columns)) <= _MIN_TERM_VARIATION:
            continue
        magnitude, text = f"{abs(coefficient):.6g}", term.format_operand(PRECEDENCE["*"])
        if magnitude != "1":
            text = f"{magnitude} × {text}" if text[0].isdigit() else f"{magnitude} {text}"
        if exponent:
            exponent += f" - {text}" if coefficient < 0 else f" + {text}"
        else:
            exponent = f"-{text}" if coefficient < 0 else text
    return exponent


def _compute_mean_and_std(model: Model, name: str) -> FloatArray:
    statistics = [make_statistic(key, TRUE, make_column(name)) for key in ("mean", "sd")]
    return evaluate_statistics(statistics, AccurateMeasure(model))


def _compute_quantiles(model: Model, levels: Sequence[float]) -> FloatArray:
    return model.invert_tail(np.array(levels), is_upper=False).astype(float)


def _describe_marginals(model: Model) -> list[str | ReportTable]:
    support = model.support
    parts: list[str | ReportTable] = []
    rows = []
    for name in support.axes:
        axis = support.finite_axes.get(name)
        if axis is not None and (len(axis) <= _BIN_COUNT or not support.is_numeric(name)):
            parts += _describe_likeliest_values(model, name)
            continue
        rows.append([name, *_format_moments(model, name)])
        if support.is_univariate:
            parts.append(_build_histogram(model, name))
    if rows:
        header = ["", "mean", "sd"]
        if support.is_univariate:
            header += [f"{level:.0%}" for level in _QUANTILE_LEVELS]
        parts.append(ReportTable(header, rows, "l" + "r" * (len(header) - 1)))
    return parts


def _describe_likeliest_values(model: Model, name: str) -> list[str | ReportTable]:
    values, codes = np.unique(model.nodes.columns[name], return_inverse=True)
    probabilities = np.bincount(codes, model.nodes.probabilities).astype(float)
    indices = np.sort((-probabilities).argsort(kind="stable")[:_BIN_COUNT])
    rows = [[_format_label(value)] for value in values[indices].tolist()]
    table = _build_bar_table([name], rows, "l", probabilities[indices])
    if len(values) <= _BIN_COUNT:
        return [table]
    return [table, f"Those are the likeliest {_BIN_COUNT} of {len(values):,} values of {name}."]


def _format_moments(model: Model, name: str) -> list[str]:
    """Return the mean, the standard deviation and, for a single variable, the quantiles."""
    mean, std = _compute_mean_and_std(model, name)
    values = [mean, std]
    if model.support.is_univariate:
        values += list(_compute_quantiles(model, _QUANTILE_LEVELS))
    if not 0 < std < np.inf:
        return list(map(_format_number, values))
    # Beyond 100 standard deviations from zero, more digits are needed to show the differences.
    digit_count = _SIGNIFICANT_DIGITS + int(np.log10(max(abs(mean) / std / 100, 1)))
    values = [0.0 if abs(value) <= _ZERO_TOLERANCE * std else value for value in values]
    return [_format_number(value, digit_count) for value in values]


def _build_histogram(model: Model, name: str) -> ReportTable:
    """Tabulate bins of round width that hold the central 99%, and what lies beyond them."""
    axis, frozen = model.support.axes[name], FrozenDistribution(model)
    is_integer = axis.integers if isinstance(axis, Interval) else axis.dtype.kind != "f"
    is_continuous = model.support.is_continuous(name)
    low, high = _compute_quantiles(model, _HISTOGRAM_LEVELS)
    resolution = 1.0 if is_integer else _MIN_RELATIVE_BIN_WIDTH * abs(high)
    min_width = max((high - low) / _BIN_COUNT, resolution, _MIN_BIN_WIDTH)
    exponent = math.floor(math.log10(min_width))
    widths = (step * 10.0**exponent for step in (1, 2, 5, 10))
    width = next(width for width in widths if width >= min_width * (1 - _EDGE_TOLERANCE))
    edges = width * np.arange(math.floor(low / width), math.floor(high / width) + 2)
    if is_continuous:
        edges = edges.clip(*frozen.support())
    edges = edges[np.append(True, np.diff(edges) > 0)]
    # A discrete bin includes its lower edge.
    cumulative = frozen.cdf(edges if is_continuous else edges - _EDGE_TOLERANCE * width)
    probabilities = np.diff(cumulative, prepend=0.0, append=1.0)

    labels = ["below"]
    for start, end in pairwise(round(edge, 3 - exponent) + 0.0 for edge in edges.tolist()):
        if is_integer and width == 1:
            labels.append(f"{start:.0f}")
        else:
            labels.append(f"{start:.15g} to {end - 1 if is_integer else end:.15g}")
    labels.append("above")
    is_listed = probabilities > _MIN_PRINTED_TAIL
    is_listed[1:-1] = True
    rows = [[labels[index]] for index in np.flatnonzero(is_listed)]
    return _build_bar_table([name], rows, "r", probabilities[is_listed])


def _build_bar_table(
    header: list[str], rows: list[list[str]], align: str, probabilities: FloatArray
) -> ReportTable:
    body, maximum = [], probabilities.max()
    for row, p in zip(rows, probabilities.tolist(), strict=True):
        cell_count, eighths = divmod(round(8 * _BAR_WIDTH * p / maximum), 8)
        number = f"{p:.5f}" if p >= _MIN_FIXED_POINT_PROBABILITY else f"{p:.2g}"
        body.append([*row, number, "█" * cell_count + " ▏▎▍▌▋▊▉"[eighths]])
    return ReportTable([*header, "probability", ""], body, align + "rl")


def _format_entropy(model: Model, summary: Summary) -> str:
    line = f"Entropy: {model.entropy / _NATS_PER_BIT:.4f} bits ({model.entropy:.6f} nats)"
    if math.isfinite(model.support.log_volume):
        line += f", of at most {model.support.log_volume / _NATS_PER_BIT:.4f} bits"
    if model.prior is not UNIFORM_PRIOR:
        line += f". Divergence from the prior: {model.divergence / _NATS_PER_BIT:.4f} bits"
    if summary.evidence is not None:
        line += f". Evidence: {summary.evidence:.6g} (ln {summary.log_evidence:.6g})"
    return line + "."


def _format_label(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _format_number(value: float, digit_count: int = _SIGNIFICANT_DIGITS) -> str:
    return f"{value:z.{digit_count}g}"
