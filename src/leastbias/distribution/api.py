"""`maxent` and `tilt`: from facts to multipliers, and from multipliers to facts."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np

from leastbias.distribution.density_parser import DensityLike, parse_log_density
from leastbias.distribution.diagnostics import check_underflow, create_notes
from leastbias.distribution.domains import create_domain
from leastbias.distribution.model import Tilt
from leastbias.distribution.result import Distribution
from leastbias.distribution.solver import solve_distribution
from leastbias.distribution.support import Support
from leastbias.distribution.support_parser import SupportLike, parse_support
from leastbias.errors import InputError
from leastbias.facts import Fact, VariableTypes, fill_target, parse_expression, parse_fact
from leastbias.facts.expressions import TRUE
from leastbias.facts.statistics import find_affine_form, make_moment
from leastbias.labels import get_labels
from leastbias.notes import collect_notes, emit_notes

if TYPE_CHECKING:
    from scipy import optimize

    from leastbias.distribution.data import DataLike
    from leastbias.distribution.grouped import GroupedDistributions
    from leastbias.io.files import RowNumbers

FactLike: TypeAlias = "str | optimize.LinearConstraint | optimize.NonlinearConstraint"


@overload
def maxent(
    support: SupportLike,
    facts: "FactLike | Iterable[FactLike]" = ...,
    *,
    prior: DensityLike | None = ...,
    data: "DataLike | None" = ...,
    by: None = ...,
    shared: str | Iterable[str] = ...,
    encoding: str | None = ...,
    skip_rows: "RowNumbers | None" = ...,
    keep_rows: "RowNumbers | None" = ...,
) -> Distribution: ...


@overload
def maxent(
    support: SupportLike,
    facts: "FactLike | Iterable[FactLike]" = ...,
    *,
    prior: DensityLike | None = ...,
    data: "DataLike | None" = ...,
    by: str,
    shared: str | Iterable[str] = ...,
    encoding: str | None = ...,
    skip_rows: "RowNumbers | None" = ...,
    keep_rows: "RowNumbers | None" = ...,
) -> "GroupedDistributions": ...


def maxent(
    support: SupportLike,
    facts: "FactLike | Iterable[FactLike]" = (),
    *,
    prior: DensityLike | None = None,
    data: "DataLike | None" = None,
    by: str | None = None,
    shared: str | Iterable[str] = (),
    encoding: str | None = None,
    skip_rows: "RowNumbers | None" = None,
    keep_rows: "RowNumbers | None" = None,
) -> "Distribution | GroupedDistributions":
    """Return the distribution closest to the prior under which the facts hold.

    It is p(x) = m(x) exp(−λ·f(x)) / Z (Jaynes 1957, Phys. Rev. 106, 620).

    Parameters
    ----------
    support : sequence, Interval, str or dict
        The outcomes of a variable named x, or a dict from each variable's name to its outcomes.
        Text is read as by ``--over``, as in ``"1..6"`` or ``"[0,inf)"``.
    facts : str or sequence, optional
        Text such as ``"mean(x) = 4.5"``. On a finite support, a fact may also be SciPy's
        `LinearConstraint` or `NonlinearConstraint` on the probabilities.
    prior : array_like, str, callable, distribution or dict, optional
        m, on any scale: numbers, a formula, a function, a distribution, or a dict of those by
        variable. A Series or a DataFrame is matched to the outcomes by label. Uniform by default.
    data : array_like, dict, data frame or path, optional
        Observations, from which a fact with no right side takes its target.
    by : str, optional
        A column of `data`. Each of its groups gets a distribution, in which `facts` hold.
    shared : str or sequence of str, optional
        Facts that hold over all groups together, with one multiplier.
    encoding, skip_rows, keep_rows : optional
        How to read `data` if it is a path, as in `InputFile`.

    Returns
    -------
    Distribution or GroupedDistributions
        With `by`, a mapping from each group's label to its distribution.

    Raises
    ------
    InputError
        If an argument is invalid.
    Infeasible
        If the facts contradict each other.
    NoMaximum
        If no distribution attains the supremum of the entropy.
    NotConverged
        If no result passes the optimality check.

    Examples
    --------
    >>> maxent(range(1, 7), "mean(x) = 4.5").probabilities.round(3)
    array([0.054, 0.079, 0.114, 0.165, 0.24 , 0.347])
    """
    data = _apply_input_options(data, encoding=encoding, skip_rows=skip_rows, keep_rows=keep_rows)
    fact_list, shared_list = _list_facts("facts", facts), _list_facts("shared", shared)
    if by is None and shared_list:
        raise InputError("`shared` needs groups. Name a column with `by`.", parameter="by")
    result: Distribution | GroupedDistributions
    with collect_notes() as notes:
        support = parse_support(support)
        if by is None:
            result = _solve_ungrouped(support, fact_list, prior, data)
        else:
            from leastbias.distribution.grouped import solve_by_group

            result = solve_by_group(support, fact_list, shared_list, prior, data, by)
        emit_notes(result.notes)
    return replace(result, notes=tuple(notes))


def tilt(
    support: SupportLike, multipliers: Mapping[str, float], *, prior: DensityLike | None = None
) -> Distribution:
    """Return p(x) = m(x) exp(−Σ λ·f(x)) / Z for given multipliers.

    Parameters
    ----------
    support : sequence, Interval, str or dict
        As in `maxent`.
    multipliers : dict or Series
        λ for each feature, such as ``"x**2"``, or linear statistic, such as ``"P(x > 3)"``.
    prior : array_like, str, callable, distribution or dict, optional
        As in `maxent`.

    Returns
    -------
    Distribution

    Raises
    ------
    InputError
        If an argument is invalid.
    NoMaximum
        If Z is infinite.

    Examples
    --------
    >>> tilt("[0,inf)", {"x": 0.5}).family
    'Exponential(scale=2)'
    """
    support = parse_support(support)
    multipliers = _validate_multipliers(multipliers)
    facts = tuple(_parse_feature(text, support.variables) for text in multipliers)
    values = np.array(list(multipliers.values()), dtype=float)
    constraints = [constraint for fact in facts for constraint in fact.to_constraints() or ()]
    factor, fact_indices = Tilt(constraints, values), range(len(facts))
    with collect_notes() as notes:
        domain = create_domain(support, parse_log_density(prior, support))
        model = domain.apply_factor(factor.to_log_density(), factor)
        check_underflow(model, "prior")
        emit_notes(create_notes(model, facts, fact_indices))
    return Distribution(model, facts, values, fact_indices, notes=tuple(notes))


def _list_facts(parameter: str, facts: Any) -> list[Any]:
    if isinstance(facts, Mapping):
        message = f"`{parameter}` must be a list of text, such as ['mean(x) = 4.5'], not a dict."
        raise InputError(message, parameter=parameter)
    if facts is None:
        return []
    if isinstance(facts, str) or not isinstance(facts, Iterable):
        return [facts]
    return list(facts)


def _apply_input_options(data: "DataLike | None", **options: Any) -> "DataLike | None":
    names = [name for name, value in options.items() if value is not None]
    if not names:
        return data
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"`{names[0]}` applies only if `data` is a path.", parameter=names[0])
    from leastbias.io.files import InputFile

    return InputFile(data, **options)


def _solve_ungrouped(
    support: Support, raw_facts: list[Any], raw_prior: DensityLike | None, data: "DataLike | None"
) -> Distribution:
    sample = None
    if data is not None:
        from leastbias.distribution.data import create_observed_sample, load_data_table

        sample = create_observed_sample(load_data_table(data, support), support)
    prior = parse_log_density(raw_prior, support)
    facts: list[Fact] = []
    for raw_fact in raw_facts:
        if hasattr(raw_fact, "fun") or hasattr(raw_fact, "A"):
            from leastbias.distribution.scipy_constraints import convert_scipy_constraint

            facts += convert_scipy_constraint(raw_fact, f"fact {len(facts) + 1}", support, prior)
        else:
            facts.append(fill_target(parse_fact(raw_fact, support.variables), sample))
    return solve_distribution(support, facts, prior, sample)


def _validate_multipliers(multipliers: Mapping[str, float]) -> dict[str, float]:
    labels = get_labels(multipliers)
    if labels is None or not all(isinstance(label, str) for label in labels):
        message = "`multipliers` must be a dict from feature to number, such as {'x': 0.5}."
        raise InputError(message, parameter="multipliers")
    if len(set(labels)) < len(labels):
        raise InputError("`multipliers` names a feature twice.", parameter="multipliers")
    for text, value in multipliers.items():
        if not isinstance(value, Real) or not math.isfinite(value):
            message = f"The multiplier of {text} is {value!r}, but must be a finite number."
            raise InputError(message, parameter="multipliers", location=f"multipliers[{text!r}]")
    return dict(multipliers.items())


def _parse_feature(text: str, variables: VariableTypes) -> Fact:
    """Return the mean of an expression, or a linear statistic, as a fact with no target."""
    try:
        return Fact(text, f"mean({text})", make_moment(TRUE, parse_expression(text, variables)))
    except InputError as expression_error:
        try:
            fact = parse_fact(text, variables)
        except InputError:
            raise expression_error from None
    if fact.has_target or find_affine_form(fact.statistic) is None:
        message = f"{text} cannot have a multiplier. Name a feature, a mean or a probability."
        raise InputError(message, parameter="multipliers", location=f"multipliers[{text!r}]")
    return fact
