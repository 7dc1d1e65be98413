"""Priors and likelihoods from the user's input, as log densities."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from leastbias.distribution.alignment import check_weights, parse_outcome_values
from leastbias.distribution.callables import bind_columns
from leastbias.distribution.densities import (
    LOCATION_SCALE_LEVELS,
    LOG_NEAR_UNDERFLOW,
    LOG_UNDERFLOW,
    UNIFORM_PRIOR,
    LocationScale,
    LogDensity,
    broadcast_to_rows,
    evaluate_without_warnings,
)
from leastbias.distribution.extrema import ArrayFunction, ColumnFunction
from leastbias.distribution.support import Support
from leastbias.errors import InputError
from leastbias.facts import Columns, parse_expression
from leastbias.facts.expressions import apply_operation, make_column, subtract_constant
from leastbias.facts.symbolic import find_turning_points
from leastbias.labels import get_index
from leastbias.notes import emit_note
from leastbias.types import FloatArray
from leastbias.validation import suggest_name

_LOG_MIN_NORMAL = math.log(np.finfo(float).tiny)
# Enough draws to locate a multivariate distribution to a tenth of its standard deviation.
_LOCATING_DRAW_COUNT = 200


class SupportsLogPdf(Protocol):
    """A continuous scipy.stats distribution, or a `Distribution`."""

    def logpdf(self, x: Any, /) -> Any: ...


class SupportsLogPmf(Protocol):
    """A discrete scipy.stats distribution."""

    def logpmf(self, k: Any, /) -> Any: ...


DensityLike = (
    ArrayLike | str | Callable[..., ArrayLike] | SupportsLogPdf | SupportsLogPmf | Mapping[Any, Any]
)


def parse_log_density(
    value: Any, support: Support, role: str = "prior", *, is_log: bool = False
) -> LogDensity:
    """Convert a `DensityLike`, or None for the uniform density.

    `role` is the name of the parameter. With `is_log`, numbers and functions give logarithms.
    """
    if value is None:
        return UNIFORM_PRIOR
    if get_index(value) is not None:
        # Checked first, since a Series has an attribute for each of its labels.
        return _parse_numbers(value, support, role, is_log)
    if hasattr(value, "to_log_density"):
        return value.to_log_density(support)._replace(role=role)
    if isinstance(value, str):
        return _parse_formula(value, support, role, is_log)
    if isinstance(value, Mapping):
        return _parse_mapping(value, support, role, is_log)
    if hasattr(value, "logpdf") or hasattr(value, "logpmf"):
        return _convert_scipy_distribution(value, support, role)
    if callable(value):
        return _convert_function(value, support, role, is_log)
    return _parse_numbers(value, support, role, is_log)


def create_tabulated_density(logs: FloatArray, support: Support, role: str) -> LogDensity:
    """Return the density with the logarithms `logs` at the outcomes of a finite support."""
    return LogDensity(partial(_lookup_outcomes, support, logs.ravel()), role)


def _lookup_outcomes(support: Support, values: FloatArray, columns: Columns) -> FloatArray:
    # Position distinguishes repeated outcomes, where their values cannot.
    if all(
        columns[name] is outcomes or np.array_equal(columns[name], outcomes)
        for name, outcomes in support.columns.items()
    ):
        return values
    return values[support.locate_rows(columns)[0]]


def _parse_numbers(values: Any, support: Support, role: str, is_log: bool) -> LogDensity:
    if not support.is_finite:
        message = f"On a range, `{role}` must be a function, a formula or a distribution."
        raise InputError(message, parameter=role)
    array = parse_outcome_values(role, values, support)
    if is_log:
        return create_tabulated_density(array, support, role)
    check_weights(role, array)
    with np.errstate(divide="ignore"):
        logs = np.log(array, out=array)
    return _tabulate_with_margin(logs, support, role)


def _tabulate_with_margin(logs: FloatArray, support: Support, role: str) -> LogDensity:
    """Return the density, with an underflow margin if its zeros appear to be underflow."""
    density = create_tabulated_density(logs, support, role)
    if logs.min() > -np.inf:
        return density
    smallest = np.min(logs, where=logs > -np.inf, initial=np.inf)
    if smallest > LOG_NEAR_UNDERFLOW:
        return density
    margin = partial(_compute_margin, density.function, max(smallest, LOG_UNDERFLOW))
    return density._replace(underflow_margins=(margin,))


def _compute_margin(function: ColumnFunction, log_floor: float, columns: Columns) -> FloatArray:
    return evaluate_without_warnings(function, columns) - log_floor


def _parse_formula(text: str, support: Support, role: str, is_log: bool) -> LogDensity:
    expression = parse_expression(text, support.variables)
    create = LogDensity.from_log_expression if is_log else LogDensity.from_expression
    # A panel edge at each mode of a mixture keeps a remote one from being missed.
    modes = [
        apply_operation("-", make_column(name), point)
        for name in support.interval_axes
        for point in find_turning_points(expression, name)
        if not point.column_names
    ]
    return create(expression, role).add_breakpoints(modes)


def _convert_function(
    function: Callable[..., Any], support: Support, role: str, is_log: bool
) -> LogDensity:
    bound = bind_columns(function, list(support.axes), role)
    if support.is_finite:
        if is_log:
            return create_tabulated_density(
                evaluate_without_warnings(bound, support.columns), support, role
            )
        logs = evaluate_without_warnings(partial(_compute_log, bound), support.columns)
        return _tabulate_with_margin(logs, support, role)
    density = LogDensity(bound, role)
    if not is_log:
        log_function = partial(_compute_log_without_subnormals, bound)
        margin = partial(_compute_margin, log_function, LOG_UNDERFLOW)
        density = LogDensity(log_function, role, underflow_margins=(margin,))
    spacing = "0.14%" if support.is_univariate else "a fraction"
    emit_note(
        f"The {role} is a Python function, so it was sampled at points about {spacing} of their "
        "magnitude apart. The result omits any peak that falls between them. The peaks of a "
        "formula or a scipy.stats distribution are located from its definition."
    )
    return density.add_breakpoints(density.find_extrema(support))


def _compute_log(function: ColumnFunction, columns: Columns) -> FloatArray:
    return np.log(function(columns))


def _compute_log_without_subnormals(function: ColumnFunction, columns: Columns) -> FloatArray:
    # Subnormal values form a staircase, on which quadrature cannot converge.
    logs = _compute_log(function, columns)
    return np.where(logs < _LOG_MIN_NORMAL, -np.inf, logs)


def _parse_mapping(
    mapping: Mapping[Any, Any], support: Support, role: str, is_log: bool
) -> LogDensity:
    """Accept a density for each of some variables, or a number for each outcome."""
    has_numbers = any(isinstance(value, int | float | np.number) for value in mapping.values())
    if mapping and set(mapping) <= set(support.axes) and not has_numbers:
        product = UNIFORM_PRIOR
        for name, value in mapping.items():
            factor = parse_log_density(value, support.select_axis(name), role, is_log=is_log)
            product = product.multiply(factor)
        return product
    if not support.is_finite:
        message = f"On a range, the keys of `{role}` must be variables: {', '.join(support.axes)}."
        raise InputError(message, parameter=role)
    outcomes = support.list_outcomes()
    if unknown_keys := set(mapping) - set(outcomes):
        key = min(unknown_keys, key=str)
        hint = suggest_name(str(key), [*map(str, outcomes), *support.axes])
        message = f"`{role}` names {key!r}, which is not an outcome. {hint}"
        raise InputError(message, parameter=role, location=f"{role}[{key!r}]")
    if omitted := [outcome for outcome in outcomes if outcome not in mapping]:
        message = f"`{role}` omits {omitted[0]!r}. To rule it out, give it 0."
        raise InputError(message, parameter=role, location=f"{role}[{omitted[0]!r}]")
    return _parse_numbers([mapping[outcome] for outcome in outcomes], support, role, is_log)


def _convert_scipy_distribution(distribution: Any, support: Support, role: str) -> LogDensity:
    names = list(support.axes)
    if not all(map(support.is_numeric, names)):
        message = f"A SciPy `{role}` needs numbers as outcomes. Give a dict by variable."
        raise InputError(message, parameter=role)
    # SciPy's newer classes have both logpdf and logpmf, whichever kind they are.
    is_continuous = any("Continuous" in base.__name__ for base in type(distribution).__mro__)
    is_discrete = hasattr(distribution, "logpmf") and not is_continuous
    if is_discrete and any(map(support.is_continuous, names)):
        raise InputError(f"`{role}` is discrete, but the support is continuous.", parameter=role)
    ppf: Any = getattr(distribution, "ppf", None) or getattr(distribution, "icdf", None)
    if (ppf is not None) != support.is_univariate:
        raise InputError(
            f"`{role}` must be a distribution of {', '.join(names)}. For independent ones, give "
            "a dict by variable.",
            parameter=role,
        )
    log_method = distribution.logpmf if is_discrete else distribution.logpdf
    function = partial(_call_on_points, log_method, names)
    if not support.is_univariate:
        draws = distribution.rvs(size=_LOCATING_DRAW_COUNT, random_state=0).T
        pairs = zip(names, draws, strict=False)
        modes = tuple(LocationScale(name, x.mean(), x.std()) for name, x in pairs)
        return LogDensity(function, role, modes=modes)
    mode = LocationScale.from_quantiles(names[0], *map(float, ppf(np.array(LOCATION_SCALE_LEVELS))))
    if math.isnan(mode.location):
        raise InputError(f"The parameters of `{role}` are not valid.", parameter=role)
    ends = [end for end in distribution.support() if np.isfinite(end)]
    breakpoints = tuple(subtract_constant(make_column(names[0]), end) for end in ends)
    return LogDensity(function, role, breakpoints, (mode,))


def _call_on_points(function: ArrayFunction, names: list[str], columns: Columns) -> FloatArray:
    arrays = [np.asarray(columns[name]) for name in names]
    points = np.column_stack(arrays) if len(arrays) > 1 else arrays[0]
    return broadcast_to_rows(function(points), columns)
