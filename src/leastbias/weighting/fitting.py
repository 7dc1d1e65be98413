"""The weights of one group, under its margins, matched terms and facts together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastbias.core import RatioBounds
from leastbias.errors import Infeasible, InputError
from leastbias.facts import (
    Fact,
    FactSolution,
    LinearConstraint,
    solve_facts,
    substitute_fixed_moments,
)
from leastbias.facts.expressions import TRUE, combine_terms
from leastbias.facts.statistics import evaluate_statistics, find_affine_form, make_statistic
from leastbias.report import format_list
from leastbias.types import BoolArray, FloatArray
from leastbias.weighting.calibration import (
    NO_BOUNDS,
    CalibratedRows,
    Calibration,
    TableBackend,
    WarmStartCalibration,
)
from leastbias.weighting.encoding import MarginEncoding
from leastbias.weighting.groups import Group
from leastbias.weighting.infeasibility import (
    add_tolerance_hint,
    check_bounds_by_level,
    check_bounds_scale,
    divide_bounds,
    make_bounds_error,
)
from leastbias.weighting.levels import MissingPolicy
from leastbias.weighting.margins import format_level
from leastbias.weighting.matching import Terms, create_matching_facts
from leastbias.weighting.options import ReweightOptions
from leastbias.weighting.table_view import TableView
from leastbias.weighting.tabulation import Tabulation, tabulate_margins
from leastbias.weighting.templates import FactTemplate, SumDependence


class Fit(NamedTuple):
    """A group with its weights.

    Attributes
    ----------
    facts : sequence of Fact
        The matched terms and then the other facts, without the tolerance or theta.
    is_matched, is_total : sequence of bool
        Whether each fact took its target from the group's match, and is linear in totals.
    is_sum_free : bool
        Whether the facts on totals determined `weight_sum`.
    """

    group: Group
    tabulation: Tabulation
    facts: Sequence[Fact]
    is_matched: Sequence[bool]
    is_total: Sequence[bool]
    solution: FactSolution[CalibratedRows]
    weight_sum: float
    is_sum_free: bool

    @property
    def calibrated(self) -> CalibratedRows:
        return self.solution.distribution

    @property
    def encoding(self) -> MarginEncoding:
        return self.tabulation.encoding

    def expand_mask(self, fact_mask: Sequence[bool]) -> BoolArray:
        """Return a mask over all constraints from one over the facts. Levels are False."""
        mask = np.zeros(len(self.calibrated.multipliers), bool)
        indices = self.solution.fact_indices
        mask[: len(indices)] = [fact_mask[index] for index in indices]
        return mask


def fit_group(
    group: Group, terms: Terms, templates: Sequence[FactTemplate], options: ReweightOptions
) -> Fit:
    term_facts = [] if group.match is None else create_matching_facts(terms, group.match)

    def create_facts(weight_sum: float) -> list[Fact]:
        return [*term_facts, *(template.create_fact(group, weight_sum) for template in templates)]

    facts = create_facts(group.total)
    is_matched = [True] * len(term_facts) + [not t.unit_fact.has_target for t in templates]
    is_total = [False] * len(term_facts) + [t.dependence is SumDependence.LINEAR for t in templates]
    declared_levels = group.rows.source.declared_levels
    missing = MissingPolicy(options.ignore_missing, options.missing_labels, declared_levels)
    encoding = MarginEncoding(group.margins, missing)
    tabulation = tabulate_margins(group.rows, encoding, group.size, can_merge_rows=not facts)

    if group.is_total_fixed or not _is_sum_determined(templates, facts[len(term_facts) :]):
        solution = _solve_with_fixed_sum(group, tabulation, facts, options)
        return Fit(group, tabulation, facts, is_matched, is_total, solution, group.total, False)
    solution = _solve_with_free_sum(group, tabulation, create_facts(1.0), is_total, options)
    weight_sum = solution.distribution.compute_weight_sum()
    facts = create_facts(weight_sum)
    return Fit(group, tabulation, facts, is_matched, is_total, solution, weight_sum, True)


def _is_sum_determined(templates: Sequence[FactTemplate], facts: Sequence[Fact]) -> bool:
    """Return whether a fact on totals has a target other than 0, which holds at any sum."""
    bounds = []
    for template, fact in zip(templates, facts, strict=True):
        if template.dependence is SumDependence.OTHER:
            raise InputError(
                f"{fact.text} is not linear in totals, so it cannot determine the sum of the "
                "weights. Set `total`, or write the fact with totals only.",
                parameter="total",
            )
        if template.dependence is SumDependence.LINEAR:
            (constraint,) = _list_constraints([fact])[0]
            bounds += [constraint.lower, constraint.upper]
    return any(0 < abs(bound) < math.inf for bound in bounds)


def _solve_with_fixed_sum(
    group: Group, tabulation: Tabulation, facts: Sequence[Fact], options: ReweightOptions
) -> FactSolution[CalibratedRows]:
    # Without base weights, the bounds refer to the mean weight.
    mean_ratio = (group.total if options.has_base else group.size.base_sum) / tabulation.prior_sum
    bounds = options.bounds or NO_BOUNDS
    if options.bounds is not None:
        if options.has_base:
            check_bounds_scale(bounds, mean_ratio, None if group.name else tabulation.prior_sum)
        check_bounds_by_level(tabulation, bounds, mean_ratio, options.tolerance)
    backend = Calibration(
        group.rows, tabulation, options.tolerance, group.total, divide_bounds(bounds, mean_ratio)
    )
    facts = _relax_facts(facts, backend, options)
    substituted = substitute_fixed_moments(facts)
    is_linear = all(fact.is_linear for fact in substituted)
    if not is_linear:
        backend = WarmStartCalibration(**vars(backend))
    try:
        if options.bounds is None:
            return _solve_substituted(substituted, facts, backend)
        if is_linear:
            return _solve_within_bounds(substituted, facts, backend, bounds, mean_ratio)
        if backend.encoding.margins:  # so that no fact is blamed if the margins exceed the bounds
            _solve_within_bounds([], [], backend, bounds, mean_ratio)
        try:
            return _solve_substituted(substituted, facts, backend)
        except Infeasible as error:
            message = f"{error} The bounds may be too tight."
            raise Infeasible(message, error.conflict, error.nearest) from None
    except Infeasible as error:
        if not _is_affine(facts):  # the tolerance does not relax other facts
            raise
        problem = backend.create_problem(_list_constraints(facts)[0])
        raise add_tolerance_hint(error, problem, backend.bounds, options.tolerance) from None


def _solve_substituted(
    substituted: Sequence[Fact], facts: Sequence[Fact], backend: Calibration
) -> FactSolution[CalibratedRows]:
    """Solve `substituted`, but report a conflict in terms of the equivalent `facts`."""
    names = backend.encoding.level_names
    if names and not _is_affine(facts):
        # Otherwise a fact would be blamed for a conflict among the margins.
        solve_facts([], replace(backend, bounds=NO_BOUNDS), backend_constraint_names=names)
    try:
        return solve_facts(substituted, backend, backend_constraint_names=names)
    except Infeasible:
        if substituted == facts:
            raise
    return solve_facts(facts, backend, backend_constraint_names=names)


def _solve_within_bounds(
    substituted: Sequence[Fact],
    facts: Sequence[Fact],
    backend: Calibration,
    bounds: RatioBounds,
    mean_ratio: float,
) -> FactSolution[CalibratedRows]:
    """Solve linear facts, and blame the bounds only if the facts can hold without them."""
    unbounded = replace(backend, bounds=NO_BOUNDS)
    if any(fact.conditions for fact in facts):  # an impossible condition is found only there
        _solve_substituted(substituted, facts, unbounded)
    constraints, fact_indices = _list_constraints(substituted)
    try:
        return FactSolution(backend.solve(constraints), constraints, fact_indices)
    except Infeasible as error:
        _solve_substituted(substituted, facts, unbounded)
        names = [facts[index].text for index in fact_indices] + backend.encoding.level_names
        conflict = [names[index] for index in error.conflict]
        problem = backend.create_problem(constraints)
        raise make_bounds_error(problem, conflict, bounds, mean_ratio) from None


def _solve_with_free_sum(
    group: Group,
    tabulation: Tabulation,
    unit_facts: Sequence[Fact],
    is_total: Sequence[bool],
    options: ReweightOptions,
) -> FactSolution[CalibratedRows]:
    from leastbias.weighting.totals import TotalCalibration  # rarely needed, and slow to import

    total_indices = np.flatnonzero(is_total).tolist()
    other_indices = np.flatnonzero(np.logical_not(is_total)).tolist()
    total_facts = [_apply_theta(unit_facts[index], options.theta) for index in total_indices]
    backend = TotalCalibration(
        group.rows,
        tabulation,
        options.tolerance,
        _list_constraints(total_facts)[0],
        options.bounds or NO_BOUNDS,
        group.size.base_sum,
        options.has_base,
    )
    other_facts = _relax_facts([unit_facts[index] for index in other_indices], backend, options)
    other_facts = substitute_fixed_moments(other_facts)
    names = [fact.text for fact in total_facts] + backend.encoding.level_names
    if not all(fact.is_linear for fact in other_facts):
        solution = solve_facts(other_facts, backend, backend_constraint_names=names)
    else:
        constraints, fact_indices = _list_constraints(other_facts)
        try:
            solution = FactSolution(backend.solve(constraints), constraints, fact_indices)
        except Infeasible as error:
            names = [other_facts[index].text for index in fact_indices] + names
            conflict = list(dict.fromkeys(names[index] for index in error.conflict))
            qualifier = " within the bounds" if options.bounds else ""
            message = f"No weights of any sum meet {format_list(conflict)}{qualifier}."
            raise Infeasible(message, conflict) from None
    return replace(
        solution,
        constraints=[*solution.constraints, *backend.totals],
        fact_indices=[other_indices[index] for index in solution.fact_indices] + total_indices,
    )


def _list_constraints(facts: Sequence[Fact]) -> tuple[list[LinearConstraint], list[int]]:
    """Return the constraints of linear facts, and the index of the fact behind each."""
    constraints, fact_indices = [], []
    for index, fact in enumerate(facts):
        for constraint in fact.to_constraints() or ():
            constraints.append(constraint)
            fact_indices.append(index)
    return constraints, fact_indices


def _is_affine(facts: Sequence[Fact]) -> bool:
    return all(find_affine_form(fact.statistic) is not None for fact in facts)


def _apply_theta(fact: Fact, theta: float) -> Fact:
    return replace(fact, noise=fact.noise * math.sqrt(theta)) if fact.noise else fact


def _relax_facts(
    facts: Sequence[Fact], backend: TableBackend, options: ReweightOptions
) -> list[Fact]:
    """Return the facts with theta in their noise, and the tolerance on those affine in means."""
    relaxed = [_apply_theta(fact, options.theta) for fact in facts]
    if not options.tolerance:
        return relaxed
    stds = {}
    for index, fact in enumerate(facts):
        if not fact.noise and (form := find_affine_form(fact.statistic)) is not None:
            stds[index] = make_statistic("sd", TRUE, combine_terms(form.terms))
    encoding = backend.encoding

    def compute_uniform_weights(view: TableView) -> FloatArray | None:
        prior = encoding.compute_prior(view)
        return None if prior is None else np.sign(prior)

    uniform = replace(backend.create_initial_measure(), weight_function=compute_uniform_weights)
    for index, std in zip(stds, evaluate_statistics(list(stds.values()), uniform), strict=True):
        fact, relaxation = facts[index], options.tolerance * float(std)
        relaxed[index] = replace(fact, lower=fact.lower - relaxation, upper=fact.upper + relaxation)
    return relaxed


def iter_fit_notes(fit: Fit) -> Iterator[str]:
    """Yield the notes on a fit that need no pass over its rows."""
    encoding = fit.encoding
    if encoding.missing.is_ignored or encoding.has_zero_shares:
        for margin, counts in zip(encoding.margins, fit.tabulation.level_counts, strict=True):
            row_counts, missing_counts = np.split(counts.row_counts, [len(margin.levels)])
            for index in np.flatnonzero((margin.targets == 0) & (row_counts > 0)):
                yield (
                    f"{margin.name}: {format_level(margin.levels[index])} has a target of 0, so "
                    f"its {row_counts[index]:,.0f} rows get no weight."
                )
            if count := missing_counts.sum():
                yield (
                    f"{margin.name} has no value in {count:,.0f} rows; its shares are of the "
                    "others."
                )
    if fit.solution.local_optimum_gaps:
        yield "The facts are not linear and allow other local optima. These are the best found."
