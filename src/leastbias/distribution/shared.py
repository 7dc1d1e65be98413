"""Multipliers that all groups share.

Sharing is maximum entropy on the product of groups and outcomes, with each group's probability
fixed. That makes it a MaxEnt grammar whose candidates may be a continuum. Exact linear facts are
solved without forming the product, at a cost proportional to the number of groups.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastbias.arrays import solve
from leastbias.core import (
    TOLERANCE,
    FeatureBlock,
    FeatureScaling,
    FiniteLogPartition,
    InMemorySource,
    Penalty,
    Segments,
    SolverSettings,
    SparseFeatures,
    make_convergence_error,
    maximize_entropy,
)
from leastbias.distribution.densities import LogDensity
from leastbias.distribution.diagnostics import check_underflow, create_notes
from leastbias.distribution.domains import create_domain
from leastbias.distribution.model import (
    AccurateMeasure,
    Domain,
    Model,
    Tilt,
    make_equality,
    make_variance_constraint,
)
from leastbias.distribution.result import Distribution
from leastbias.distribution.solver import solve_distribution
from leastbias.distribution.support import Support, select_rows
from leastbias.errors import InputError, LeastBiasError
from leastbias.facts import (
    Columns,
    Fact,
    LinearConstraint,
    WeightedSample,
    compute_feature_matrix,
    fill_target,
)
from leastbias.facts.expressions import (
    TRUE,
    apply_operation,
    count_rows,
    make_column,
    make_constant,
)
from leastbias.facts.statistics import find_affine_form, make_moment
from leastbias.notes import capture_notes
from leastbias.types import FloatArray, IndexArray

# On the product, the cost grows with the cube of the number of groups.
_MAX_FINITE_PRODUCT_GROUPS, _MAX_CONTINUOUS_PRODUCT_GROUPS = 200, 30
# Quadrature and multipliers usually agree after two or three rounds.
_MAX_ROUNDS = 8
# Each round leaves most of the tolerance to the error of the next integration.
_SETTINGS = SolverSettings(tolerance=TOLERANCE / 10)
# A node with less probability cannot affect the correction that one round makes.
_MIN_NODE_PROBABILITY = 1e-40
# Keeps the scale of a feature that is identically zero positive.
_TINY = 1e-300


class Group(NamedTuple):
    label: str
    data: WeightedSample
    facts: Sequence[Fact]  # those that are not shared


class SharedProblem(NamedTuple):
    support: Support
    product: Support  # of the labels and `support`
    prior: LogDensity
    by: str
    groups: Sequence[Group]
    shared_facts: Sequence[Fact]
    pooled_data: WeightedSample

    @property
    def proportions(self) -> FloatArray:
        counts = np.array([len(group.data.probabilities) for group in self.groups], dtype=float)
        return counts / counts.sum()

    def list_group_facts(self, group: Group) -> tuple[Fact, ...]:
        """Return a group's facts, followed by the shared statistics, which have no target in it."""
        label = make_constant(group.label)
        shared = [
            Fact(fact.name, fact.name, fact.statistic.substitute_column(self.by, label))
            for fact in self.shared_facts
        ]
        return (*group.facts, *shared)

    def restrict_to_group(self, constraint: LinearConstraint, group: Group) -> LinearConstraint:
        label = make_constant(group.label)
        terms = tuple((c, term.substitute_column(self.by, label)) for c, term in constraint.terms)
        return constraint._replace(terms=terms)


class SharedSolution(NamedTuple):
    groups: dict[str, Distribution]
    multipliers: FloatArray  # of the shared facts
    values: FloatArray  # of their statistics
    notes: tuple[str, ...] = ()  # on the joint distribution, if it was formed


def solve_shared(problem: SharedProblem) -> SharedSolution:
    facts = [*problem.shared_facts, *(fact for group in problem.groups for fact in group.facts)]
    if all(fact.is_exact_equality and find_affine_form(fact.statistic) for fact in facts):
        # A boundary target or a missing maximum fails here, and is diagnosed on the product.
        with suppress(LeastBiasError):
            return _solve_in_segments(problem)
    is_finite = problem.support.is_finite
    max_count = _MAX_FINITE_PRODUCT_GROUPS if is_finite else _MAX_CONTINUOUS_PRODUCT_GROUPS
    if len(problem.groups) > max_count:
        raise InputError(
            f"{problem.by} has {len(problem.groups):,} groups. Past {max_count}, `shared` needs "
            "all facts to be exact means or probabilities, with targets off the boundary.",
            parameter="shared",
        )
    return _solve_on_product(problem)


def _solve_on_product(problem: SharedProblem) -> SharedSolution:
    shared_count = len(problem.shared_facts)
    conditional_facts, probability_facts = [], []
    for group in problem.groups:
        event = apply_operation("==", make_column(problem.by), make_constant(group.label))
        conditional_facts += [fact.with_condition(event) for fact in group.facts]
        probability = Fact("", f"P({event})", make_moment(TRUE, event))
        probability_facts.append(fill_target(probability, problem.pooled_data))
    all_facts = [*problem.shared_facts, *conditional_facts, *probability_facts]
    joint = solve_distribution(problem.product, all_facts, problem.prior)

    results, start = {}, shared_count
    for group, proportion in zip(problem.groups, problem.proportions, strict=True):
        joint_indices = [*range(start, start + len(group.facts)), *range(shared_count)]
        start += len(group.facts)
        model, fact_indices = _condition_on_group(problem, joint, group, joint_indices)
        multipliers = joint.multipliers[joint_indices]
        multipliers[: len(group.facts)] /= proportion
        facts = problem.list_group_facts(group)
        notes = create_notes(model, facts, fact_indices, joint.rivals)
        results[group.label] = Distribution(
            model, facts, multipliers, fact_indices, data=group.data, notes=notes
        )
    values = np.array(
        [fact.evaluate(AccurateMeasure(joint.model)) for fact in problem.shared_facts]
    )
    return SharedSolution(results, joint.multipliers[:shared_count], values, joint.notes)


def _condition_on_group(
    problem: SharedProblem, joint: Distribution, group: Group, joint_indices: list[int]
) -> tuple[Model, list[int]]:
    """Return the group's model, which only the facts at `joint_indices` shape, and its facts."""
    model = joint.model
    selected = [index for index, fact in enumerate(joint.fact_indices) if fact in joint_indices]
    constraints = [problem.restrict_to_group(model.tilt.constraints[i], group) for i in selected]
    tilt = Tilt(constraints, model.multipliers[selected], model.tilt.residual)
    if np.isfinite(model.multipliers).all():
        factor = tilt.to_log_density()
    else:
        ratio = partial(
            _divide_by_prior, model.to_log_density(), model.prior, problem.by, group.label
        )
        breakpoints = tuple(f for item in constraints for f in item.feature.breakpoint_functions)
        factor = LogDensity(ratio, breakpoints=breakpoints)
    fact_indices = [joint_indices.index(joint.fact_indices[index]) for index in selected]
    return create_domain(problem.support, model.prior).apply_factor(factor, tilt), fact_indices


def _divide_by_prior(
    joint: LogDensity, prior: LogDensity, by: str, label: str, columns: Columns
) -> FloatArray:
    labelled = {**columns, by: np.full(count_rows(columns), label)}
    return joint.evaluate(labelled) - prior.evaluate(columns)


def _solve_in_segments(problem: SharedProblem) -> SharedSolution:
    results = {}
    for group, model in zip(problem.groups, _solve_models(problem), strict=True):
        check_underflow(model, "prior")
        facts = problem.list_group_facts(group)
        indices = range(len(facts))
        notes = create_notes(model, facts, indices)
        results[group.label] = Distribution(
            model, facts, model.multipliers, indices, data=group.data, notes=notes
        )
    shared = slice(len(problem.groups[0].facts), None)
    values = problem.proportions @ [result.reached[shared] for result in results.values()]
    return SharedSolution(results, results[problem.groups[0].label].multipliers[shared], values)


def _solve_models(problem: SharedProblem) -> list[Model]:
    """Solve on all groups' nodes with sparse features, and integrate anew, until the facts hold."""
    constraints = [
        [
            problem.restrict_to_group(constraint, group)
            for fact in (*group.facts, *problem.shared_facts)
            for constraint in fact.to_constraints() or ()
        ]
        for group in problem.groups
    ]
    indices, proportions = _index_multipliers(problem), problem.proportions
    domains = _create_group_domains(problem)
    nodes = [(domain.columns, domain.log_prior) for domain in domains]
    matrix, log_prior, sizes = _stack_nodes(nodes, constraints, indices)
    zeros, codes = np.zeros(matrix.shape[1]), np.arange(len(sizes)).repeat(sizes)
    with capture_notes():  # this solution is only a start
        start = solve(matrix, zeros, log_prior=log_prior, groups=codes, counts=proportions)
    multipliers, residual = start.multipliers, np.inf

    for _ in range(_MAX_ROUNDS):
        if not np.isfinite(multipliers).all():
            break
        tilts = [Tilt(*pair) for pair in zip(constraints, multipliers[indices], strict=True)]
        models: list[Any] = [
            domain.apply_factor(tilt.to_log_density(), tilt)
            for domain, tilt in zip(domains, tilts, strict=True)
        ]
        nodes = [_select_likely_nodes(model.nodes) for model in models]
        matrix, log_prior, sizes = _stack_nodes(nodes, constraints, indices)
        # The unweighted standard deviation would be too lenient, as nodes lie far in the tails.
        p = np.exp(log_prior) * proportions.repeat(sizes)
        std = (np.sqrt(p @ matrix**2) + _TINY) * np.sqrt(p @ (matrix != 0)) + _TINY
        residual = float(np.abs(p @ matrix / std).max())
        if residual <= TOLERANCE:
            return [replace(model, tilt=model.tilt._replace(residual=residual)) for model in models]
        block = FeatureBlock(SparseFeatures(matrix), log_prior, Segments(sizes, proportions))
        scaling = FeatureScaling.from_moments(zeros, std, len(log_prior))
        objective = FiniteLogPartition(InMemorySource(block), scaling)
        correction = maximize_entropy(objective, Penalty.from_targets(zeros), settings=_SETTINGS)
        multipliers = multipliers + correction.multipliers
    raise make_convergence_error(residual)


def _index_multipliers(problem: SharedProblem) -> IndexArray:
    """Return for each group and each of its facts the index among all multipliers."""
    group_count, fact_count = len(problem.groups), len(problem.groups[0].facts)
    unshared = np.arange(group_count * fact_count).reshape(group_count, fact_count)
    shared = unshared.size + np.arange(len(problem.shared_facts))
    return np.hstack([unshared, np.tile(shared, (group_count, 1))])


def _create_group_domains(problem: SharedProblem) -> list[Domain]:
    """Put each group's nodes around its data, over at least the pooled variance."""
    hints: list[list[LinearConstraint]] = [[] for _ in problem.groups]
    for name in problem.support.interval_axes:
        x, samples = make_column(name), [group.data.columns[name] for group in problem.groups]
        pooled_variance = problem.proportions @ [values.var() for values in samples]
        for group_hints, values in zip(hints, samples, strict=True):
            mean, variance = values.mean(), max(values.var(), pooled_variance)
            group_hints += [make_equality(x, mean), make_variance_constraint(x, mean, variance)]
    return [create_domain(problem.support, problem.prior, group_hints) for group_hints in hints]


def _stack_nodes(
    nodes: Sequence[tuple[Columns, FloatArray]],
    constraints: Sequence[Sequence[LinearConstraint]],
    indices: IndexArray,
) -> tuple[Any, FloatArray, IndexArray]:
    """Return the sparse features less their targets, the log weights, and each group's size."""
    from scipy import sparse

    sizes = np.array([len(logs) for _, logs in nodes])
    values = np.concatenate(
        [
            compute_feature_matrix(items, columns) - [item.target for item in items]
            for items, (columns, _) in zip(constraints, nodes, strict=True)
        ]
    )
    row_starts = np.arange(0, values.size + 1, values.shape[1])
    matrix = sparse.csr_array((values.ravel(), indices.repeat(sizes, axis=0).ravel(), row_starts))
    return matrix, np.concatenate([logs for _, logs in nodes]), sizes


def _select_likely_nodes(nodes: WeightedSample) -> tuple[Columns, FloatArray]:
    is_likely = nodes.probabilities > _MIN_NODE_PROBABILITY
    return select_rows(nodes.columns, is_likely), np.log(nodes.probabilities[is_likely])
