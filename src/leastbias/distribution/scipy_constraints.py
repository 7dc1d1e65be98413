"""Facts about the vector of probabilities, given as SciPy's constraint objects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastbias.distribution.alignment import parse_outcome_values
from leastbias.distribution.densities import LogDensity
from leastbias.distribution.density_parser import create_tabulated_density
from leastbias.distribution.support import Support
from leastbias.errors import InputError
from leastbias.facts import (
    PROBABILITY_VECTOR,
    Columns,
    Expression,
    Fact,
    LinearConstraint,
    Measure,
    WeightedSample,
)
from leastbias.facts.expressions import TRUE
from leastbias.facts.statistics import MomentValues, make_moment
from leastbias.types import FloatArray
from leastbias.validation import as_real_array

# Each Jacobian by finite differences calls the function twice for each outcome.
_MAX_DIFFERENCED_OUTCOMES = 5000
# Near the cube root of the machine epsilon, which is best for a second-order difference.
_RELATIVE_STEP = 2e-5
# A smaller probability, relative to the uniform one, gets the step of this one.
_MIN_RELATIVE_PROBABILITY = 1e-2


class _ConstraintFunction:
    """A `NonlinearConstraint` as a function of the probabilities of positive prior."""

    def __init__(self, constraint: Any, name: str, support: Support, prior: LogDensity) -> None:
        self.constraint, self.name, self.support = constraint, name, support
        self.is_allowed = prior.evaluate_checked(support.columns) > -np.inf
        # Each component of the constraint asks for the same Jacobian in turn.
        self._jacobian_cache: dict[bytes, FloatArray] = {}

    def evaluate(self, p: FloatArray) -> FloatArray:
        values = as_real_array(self.name, self.constraint.fun(self._scatter_to_outcomes(p)))
        return values.astype(float).ravel()

    def compute_jacobian(self, p: FloatArray) -> FloatArray:
        """Return the derivatives, of shape (components, outcomes)."""
        key = p.tobytes()
        if key not in self._jacobian_cache:
            if callable(self.constraint.jac):
                jacobian = _as_matrix(self.name, self.constraint.jac(self._scatter_to_outcomes(p)))
            else:
                rows = _approximate_jacobian(self.evaluate, p)
                jacobian = np.array([self._scatter_to_outcomes(row) for row in rows])
            self._jacobian_cache = {key: jacobian}
        return self._jacobian_cache[key]

    def _scatter_to_outcomes(self, values: FloatArray) -> FloatArray:
        if len(values) == len(self.is_allowed):
            return values.copy()
        scattered = np.zeros(len(self.is_allowed))
        scattered[self.is_allowed] = values
        return scattered


class _TabulatedFeature:
    """A function of the outcomes that is given by its values. Formulas show its `__name__`."""

    __name__ = "gradient"

    def __init__(self, values: FloatArray, name: str, support: Support) -> None:
        role = f"gradient of {name}"
        values = parse_outcome_values(role, values, support)
        self._lookup = create_tabulated_density(values, support, role).function

    def __call__(self, columns: Columns) -> FloatArray:
        return self._lookup(columns)


@dataclass(frozen=True, kw_only=True)
class FunctionFact(Fact):
    """Bounds on one component of a `NonlinearConstraint`."""

    function: _ConstraintFunction
    component: int

    def linearize(self, values: MomentValues) -> LinearConstraint:
        p, function = values[PROBABILITY_VECTOR] / values[PROBABILITY_VECTOR].sum(), self.function
        gradient = function.compute_jacobian(p)[self.component]
        feature = _make_feature(gradient, function.name, function.support)
        offset = float(function.evaluate(p)[self.component] - gradient[function.is_allowed] @ p)
        return LinearConstraint(((1.0, feature),), self.lower - offset, self.upper - offset)

    def evaluate(self, measure: Measure) -> float:
        assert isinstance(measure, WeightedSample)
        return float(self.function.evaluate(measure.probabilities)[self.component])


def convert_scipy_constraint(
    constraint: Any, name: str, support: Support, prior: LogDensity
) -> list[Fact]:
    """Return a fact for each bounded component of a `NonlinearConstraint` or `LinearConstraint`."""
    if not support.is_finite:
        raise _create_error(name, "is a SciPy constraint, which needs a finite support")
    facts: list[Fact] = []
    if hasattr(constraint, "A"):
        matrix = _as_matrix(name, constraint.A)
        for row, bounds in zip(matrix, _list_bounds(constraint, name, len(matrix)), strict=True):
            label, lower, upper = bounds
            statistic = make_moment(TRUE, _make_feature(row, name, support))
            facts.append(Fact(label, label, statistic, lower, upper))
    else:
        function = _ConstraintFunction(constraint, name, support, prior)
        size = function.is_allowed.sum()
        if not callable(constraint.jac) and size > _MAX_DIFFERENCED_OUTCOMES:
            raise _create_error(name, f"needs jac beyond {_MAX_DIFFERENCED_OUTCOMES:,} outcomes")
        count = len(function.evaluate(np.full(size, 1 / size)))
        for index, (label, lower, upper) in enumerate(_list_bounds(constraint, name, count)):
            arguments = label, label, PROBABILITY_VECTOR, lower, upper
            facts.append(FunctionFact(*arguments, function=function, component=index))
    return [fact for fact in facts if fact.has_target]


def _list_bounds(constraint: Any, name: str, count: int) -> list[tuple[str, float, float]]:
    """Return the label, the lower bound and the upper bound of each of `count` components."""
    try:
        lower, upper = (np.broadcast_to(b, count).tolist() for b in (constraint.lb, constraint.ub))
    except ValueError:
        raise _create_error(name, f"has {count} values, but another number of bounds") from None
    labels = [name] if count == 1 else [f"{name}[{index}]" for index in range(count)]
    bounds = list(zip(labels, lower, upper, strict=True))
    for label, low, high in bounds:
        if not low <= high:
            raise _create_error(label, "has a lower bound above its upper bound")
    return bounds


def _create_error(name: str, reason: str) -> InputError:
    return InputError(f"{name} {reason}.", parameter="facts", location=name)


def _make_feature(values: FloatArray, name: str, support: Support) -> Expression:
    return Expression("call", (_TabulatedFeature(values, name, support),))


def _as_matrix(name: str, values: Any) -> FloatArray:
    dense = values.toarray() if hasattr(values, "toarray") else values
    return np.atleast_2d(as_real_array(f"The matrix of {name}", dense))


def _approximate_jacobian(
    function: Callable[[FloatArray], FloatArray], p: FloatArray
) -> FloatArray:
    """Return the Jacobian to second order, with no step that takes a probability below zero."""
    value, trial, columns = function(p), p.copy(), []

    def evaluate_shifted(index: int, step: float) -> FloatArray:
        trial[index] = p[index] + step
        shifted_value = function(trial)
        trial[index] = p[index]
        return shifted_value

    steps = _RELATIVE_STEP * np.maximum(p, _MIN_RELATIVE_PROBABILITY / len(p))
    for index, step in enumerate(steps.tolist()):
        forward = evaluate_shifted(index, step)
        if p[index] > step:
            difference = forward - evaluate_shifted(index, -step)
        else:
            difference = 4 * forward - evaluate_shifted(index, 2 * step) - 3 * value
        columns.append(difference / (2 * step))
    return np.transpose(columns)
