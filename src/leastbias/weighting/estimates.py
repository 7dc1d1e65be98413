"""Weighted means, totals and differences, with their standard errors."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from leastbias.errors import InputError
from leastbias.facts import Expression
from leastbias.facts.expressions import (
    TRUE,
    apply_operation,
    make_column,
    make_constant,
    mask_expression,
    subtract_constant,
)
from leastbias.io.tables import format_label
from leastbias.notes import collect_notes, emit_note
from leastbias.report import Report, Reportable, format_count
from leastbias.validation import check_choice
from leastbias.weighting.columns import (
    find_declared_levels,
    get_value_labels,
    iter_column_uses,
    list_column_names,
)
from leastbias.weighting.fitting import Fit
from leastbias.weighting.linearization import linearize_estimate
from leastbias.weighting.matching import check_same_coding, parse_term
from leastbias.weighting.statistics import WeightedRows
from leastbias.weighting.table_view import ColumnTypes, TableView
from leastbias.weighting.variance import Influence, SampleDesign, compute_variance

_ESTIMANDS = ("mean", "total", "difference")
_SKIP_MISSING_HINT = (
    "To estimate for the rows that have one, use --skip-missing, or in Python skip_missing=True."
)
_ZERO = make_constant(0.0)


@dataclass(frozen=True, repr=False)
class Estimate(Reportable):
    """The result of `Reweighting.estimate`.

    Attributes
    ----------
    name : str
        The outcome.
    of : {"mean", "total", "difference"}
    value, standard_error : float
    where : str or None
        The condition that defines the subpopulation.
    skipped_row_count : int
        The rows that `skip_missing` left out, not counting those outside the subpopulation.
    notes : tuple of str
    """

    name: str
    of: str
    value: float
    standard_error: float
    where: str | None = None
    skipped_row_count: int = 0
    notes: tuple[str, ...] = ()

    def build_report(self) -> Report:
        title = "Treated minus control in" if self.of == "difference" else f"Weighted {self.of} of"
        condition = f" where {self.where}" if self.where else ""
        text = (
            f"{title} {self.name}{condition}: {self.value:.8g}, "
            f"standard error {self.standard_error:.6g}."
        )
        if self.skipped_row_count:
            text += f" Skipped {format_count(self.skipped_row_count, 'row')} with a missing value."
        return [text, *self.notes]

    def as_dict(self) -> dict[str, Any]:
        """Return the attributes, as the command prints them in JSON."""
        return {
            "name": self.name,
            "of": self.of,
            "value": self.value,
            "standard_error": self.standard_error,
            "where": self.where,
            "skipped_row_count": self.skipped_row_count,
            "notes": self.notes,
        }


def compute_estimate(
    fits: Sequence[Fit],
    outcome_text: str,
    estimand: str,
    design: SampleDesign,
    conditions: Sequence[str],
    *,
    skip_missing: bool,
) -> Estimate:
    check_choice("of", estimand, _ESTIMANDS)
    schema = fits[0].group.rows.source.schema
    outcome = parse_term(outcome_text, schema)
    tests = [apply_operation("!=", parse_term(text, schema), _ZERO) for text in conditions]
    declared_levels = find_declared_levels(iter_column_uses([outcome, *tests]))

    def prepare_rows(weighted: WeightedRows) -> WeightedRows:
        rows = weighted.rows.declare_levels(declared_levels)
        return replace(
            weighted, rows=rows, allow_missing=skip_missing, missing_hint=_SKIP_MISSING_HINT
        )

    rows = [prepare_rows(fit.calibrated) for fit in fits]
    matches = [prepare_rows(fit.group.match) for fit in fits if fit.group.match is not None]
    outcome_rows = rows
    if estimand == "difference":
        if not matches:
            message = "A difference needs a table to match, or a column that marks the treated."
            raise InputError(message, parameter="of")
        check_same_coding([outcome, *tests], rows[0].rows, matches[0].rows)
        outcome_rows = [*rows, *matches]
    domain, skipped_row_count = _combine_tests(tests), 0
    if skip_missing:
        domain, skipped_row_count = _exclude_missing(outcome, tests, outcome_rows)

    weight_sums = [fit.weight_sum for fit in fits]
    is_total = estimand == "total"
    value, variable = _estimate_mean(outcome, domain, rows, weight_sums, is_total=is_total)
    match_variable = _ZERO
    if estimand == "difference":
        match_value, match_variable = _estimate_mean(outcome, domain, matches, weight_sums)
        value, variable = match_value - value, apply_operation("negative", variable)
    influences = linearize_estimate(fits, rows, variable, matches, match_variable)

    design = _label_strata(design, schema)
    is_one_table = not matches or matches[0].rows.source.tables is rows[0].rows.source.tables
    with collect_notes() as notes:
        if is_one_table or estimand == "difference":
            variance = compute_variance(influences, design)
        else:
            variance = compute_variance(influences[: len(rows)], design)
            variance += _compute_match_variance(influences[len(rows) :], design)
    where = _format_conditions(conditions)
    return Estimate(
        outcome_text, estimand, value, math.sqrt(variance), where, skipped_row_count, tuple(notes)
    )


def _estimate_mean(
    outcome: Expression,
    domain: Expression,
    groups: Sequence[WeightedRows],
    weight_sums: Sequence[float],
    *,
    is_total: bool = False,
) -> tuple[float, Expression]:
    """Return the mean or total in a domain, and a variable whose mean has the same variance."""
    masked_outcome = mask_expression(domain, outcome)
    group_means = [group.compute_means([domain, masked_outcome]) for group in groups]
    domain_share, mean = np.average(group_means, axis=0, weights=weight_sums).tolist()
    if is_total:
        weight_sum = sum(weight_sums)
        return weight_sum * mean, apply_operation("*", make_constant(weight_sum), masked_outcome)
    if not domain_share:
        message = f"No row with any weight is left to give a mean of {outcome}."
        raise InputError(message, parameter="where")
    centered = mask_expression(domain, subtract_constant(outcome, mean / domain_share))
    return mean / domain_share, apply_operation("/", centered, make_constant(domain_share))


def _combine_tests(tests: Sequence[Expression]) -> Expression:
    return reduce(partial(apply_operation, "and"), tests) if tests else TRUE


def _exclude_missing(
    outcome: Expression, tests: Sequence[Expression], groups: Sequence[WeightedRows]
) -> tuple[Expression, int]:
    """Return the domain without missing values, and how many rows that removes from it."""

    def make_presence_test(name: str) -> Expression:
        # The test must suit both tables, of which one may hold text and the other value labels.
        if any(group.rows.source.schema.is_text(name) for group in (groups[0], groups[-1])):
            return apply_operation("!=", make_column(name), make_constant(""))
        return apply_operation("==", make_column(name), make_column(name))  # false only for NaN

    domain = _combine_tests(tests)
    is_decidable = _combine_tests([make_presence_test(name) for name in list_column_names(tests)])
    is_complete = _combine_tests([is_decidable, *map(make_presence_test, outcome.column_names)])
    may_be_in_domain = apply_operation("or", domain, apply_operation("not", is_decidable))
    is_skipped = apply_operation("and", may_be_in_domain, apply_operation("not", is_complete))
    names = is_skipped.column_names

    def count_skipped(view: TableView) -> int:
        return int(is_skipped(view.get_columns(names, allow_missing=True)).sum())

    count = sum(sum(group.rows.map_views(count_skipped, names)) for group in groups)
    return _combine_tests([domain, is_complete]), count


def _label_strata(design: SampleDesign, schema: TableView) -> SampleDesign:
    """Key a mapping of population sizes by the strata's labels, which it may give as codes."""
    if not isinstance(design.population, Mapping):
        return design
    sizes = {format_label(key): size for key, size in design.population.items()}
    value_labels = get_value_labels(schema.table, design.strata) if design.strata else {}
    sizes_by_label = {value_labels.get(key, key): size for key, size in sizes.items()}
    return design._replace(population=sizes_by_label | sizes)


def _compute_match_variance(influences: Sequence[Influence], design: SampleDesign) -> float:
    """A separate table to match is an independent sample, from a population of unknown size."""
    schema = influences[0].rows.rows.source.schema
    if len(influences) == 1 and sum(influences[0].rows.rows.map_views(len, ())) == 1:
        emit_note(f"The targets count as known, since there is one row in {schema.table.name}.")
        return 0.0

    def find_column(name: str | None) -> str | None:
        if not name or name in ColumnTypes(schema):
            return name
        emit_note(
            f"There is no column {name!r} in {schema.table.name}, so the standard error ignores it "
            "for those rows."
        )
        return None

    match_design = SampleDesign(find_column(design.clusters), find_column(design.strata), None)
    return compute_variance(influences, match_design)


def _format_conditions(conditions: Sequence[str]) -> str | None:
    if len(conditions) > 1:
        conditions = [f"({text})" if re.search(r"\bor\b", text) else text for text in conditions]
    return " and ".join(conditions) or None
