"""Facts before the sum of the weights is known, on which a fact about totals depends."""

import math
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from leastbias.facts import Fact, fill_target, parse_fact
from leastbias.facts.statistics import find_affine_form, list_moments
from leastbias.weighting.groups import Group
from leastbias.weighting.matching import check_same_coding
from leastbias.weighting.table_view import ColumnTypes, TableView


class SumDependence(Enum):
    """How a statistic changes when all weights are multiplied by one factor."""

    NONE = auto()  # means, and ratios of totals
    LINEAR = auto()  # linear combinations of totals
    OTHER = auto()


class FactTemplate(NamedTuple):
    """A fact for weights that sum to 1."""

    unit_fact: Fact
    dependence: SumDependence = SumDependence.NONE

    def scale_fact(self, schema: TableView, weight_sum: float) -> Fact:
        """Return the fact for weights that sum to `weight_sum`."""
        if self.dependence is SumDependence.NONE:
            return self.unit_fact
        return parse_fact(self.unit_fact.text, ColumnTypes(schema), total=weight_sum)

    def create_fact(self, group: Group, weight_sum: float) -> Fact:
        """Return `scale_fact`, with the value in the group's match if it has no target."""
        schema, match = group.rows.source.schema, group.match
        fact = self.scale_fact(schema, weight_sum)
        if fact.has_target or match is None:
            return fill_target(fact, None)
        check_same_coding([fact.statistic], group.rows, match.rows)
        if self.dependence is SumDependence.NONE:
            return fill_target(fact, match)
        matched_fact = fill_target(self.scale_fact(schema, match.compute_weight_sum()), match)
        return replace(matched_fact, statistic=fact.statistic)


def parse_template(text: str | Fact, schema: TableView) -> FactTemplate:
    if isinstance(text, Fact):
        return FactTemplate(text)
    column_types = ColumnTypes(schema)
    unit_fact = parse_fact(text, column_types, total=1.0)
    if "total" not in text:
        return FactTemplate(unit_fact)
    doubled_fact = parse_fact(text, column_types, total=2.0)
    return FactTemplate(unit_fact, _find_dependence(unit_fact, doubled_fact))


def _find_dependence(unit_fact: Fact, doubled_fact: Fact) -> SumDependence:
    """Compare the statistic for sums of 1 and 2, at generic values of its moments."""
    if unit_fact.statistic == doubled_fact.statistic:
        return SumDependence.NONE
    moments = list_moments([unit_fact.statistic])
    values = dict(zip(moments, np.random.default_rng(0).uniform(1, 2, len(moments)), strict=True))
    unit, doubled = (
        float(fact.statistic.evaluate_without_warnings(values))
        for fact in (unit_fact, doubled_fact)
    )
    form = find_affine_form(unit_fact.statistic)
    if form is not None and math.isclose(2 * (unit - form.offset), doubled - form.offset):
        return SumDependence.LINEAR
    return SumDependence.NONE if math.isclose(unit, doubled) else SumDependence.OTHER
