"""A model as the prior of another: on a different support, or given an event or a likelihood."""

import math
from contextlib import suppress

import numpy as np

from leastbias.distribution.densities import LogDensity
from leastbias.distribution.density_parser import create_tabulated_density
from leastbias.distribution.discrete import DiscreteModel
from leastbias.distribution.domains import create_domain
from leastbias.distribution.model import AccurateMeasure, Model, Tilt
from leastbias.distribution.support import Support
from leastbias.errors import InputError, NoMaximum
from leastbias.facts import Expression, Fact
from leastbias.facts.statistics import list_leaves

# A smaller probability lies where the model's own nodes are too sparse, or underflow.
_MIN_SUMMED_PROBABILITY = 1e-8


def convert_to_prior(model: Model, support: Support) -> LogDensity:
    """Return the probability or density of `model` as a prior on `support`."""
    source = model.support
    if source.is_univariate and support.is_univariate and source.axes.keys() != support.axes.keys():
        (old_name,), (new_name,) = source.axes, support.axes
        prior = convert_to_prior(model, Support({old_name: support.axes[new_name]}))
        return prior.rename_variable(old_name, new_name)
    for name in source.axes:
        if name not in support.axes:
            message = f"The prior has a variable {name}, which the support lacks."
            raise InputError(message, parameter="prior", location=name)
        lacks_density = support.is_continuous(name) and not source.is_continuous(name)
        if lacks_density or source.is_numeric(name) != support.is_numeric(name):
            message = f"The prior's values of {name} are not of the support's type."
            raise InputError(message, parameter="prior", location=name)
    if isinstance(model, DiscreteModel) and _has_same_outcomes(source, support):
        # Position distinguishes repeated outcomes, such as the states of one energy.
        return create_tabulated_density(model.outcome_log_probabilities, support, "prior")
    return model.to_log_density()


def _has_same_outcomes(first: Support, second: Support) -> bool:
    if first is second:
        return True
    if not second.is_finite or first.axes.keys() != second.axes.keys():
        return False
    return all(np.array_equal(first.columns[name], second.columns[name]) for name in first.axes)


def compute_posterior(model: Model, likelihood: LogDensity) -> Model:
    """Return `model` times `likelihood`, whose log partition function is the log evidence."""
    support = model.support
    prior = convert_to_prior(model, support)
    if support.is_univariate and not support.is_finite:
        # The posterior's modes can be far from those of both factors.
        likelihood = likelihood.add_breakpoints(prior.multiply(likelihood).find_extrema(support))
    return create_domain(support, prior).apply_factor(likelihood, Tilt())


def compute_log_probability(model: Model, event: Expression) -> float:
    """Return ln P(event), also where the probability underflows."""
    probability = model.compute_expectations([event])[0]
    if probability > _MIN_SUMMED_PROBABILITY:
        return math.log(probability)
    domain = create_domain(model.support, convert_to_prior(model, model.support))
    try:
        return domain.apply_factor(LogDensity.from_expression(event, "event"), Tilt()).log_partition
    except InputError:  # the event is impossible
        return -math.inf


def evaluate_on_null_event(model: Model, fact: Fact) -> float:
    """Evaluate a statistic given a value of a continuous variable, or a tail that underflows."""
    conditions = {leaf.arguments[0] for leaf in list_leaves(fact.statistic)}
    if len(conditions) == 1:
        (condition,), support = conditions, model.support
        axes = dict(support.axes)
        for term in _list_conjuncts(condition):
            match sorted(term.arguments) if term.operation == "==" else ():
                case [("column", (name,)), ("constant", (x,))] if support.is_continuous(name):
                    axes[name] = np.array([x])
        with suppress(InputError, NoMaximum):
            domain = create_domain(Support(axes), convert_to_prior(model, support))
            indicator = LogDensity.from_expression(condition, "condition")
            return fact.evaluate(AccurateMeasure(domain.apply_factor(indicator, Tilt())))
    raise InputError(
        f"{fact.name} has no value: its condition has no probability.",
        parameter="statistic",
        location=repr(fact.name),
    )


def _list_conjuncts(event: Expression) -> list[Expression]:
    if event.operation != "and":
        return [event]
    return [term for operand in event.arguments for term in _list_conjuncts(operand)]
