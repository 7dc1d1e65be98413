"""The methods of a frozen scipy.stats distribution, on a `Model`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastbias.distribution.callables import bind_columns
from leastbias.distribution.conditioning import compute_log_probability
from leastbias.distribution.model import AccurateMeasure, Model
from leastbias.distribution.points import RandomState, create_generator, parse_points
from leastbias.errors import InputError
from leastbias.facts import Columns, Expression
from leastbias.facts.expressions import (
    TRUE,
    apply_operation,
    make_column,
    make_constant,
    mask_expression,
)
from leastbias.facts.statistics import evaluate_statistics, make_moment, make_statistic
from leastbias.types import FloatArray
from leastbias.validation import as_real_array

# A number for a single point or variable, and otherwise an array.
Values = FloatArray | float

_STATISTIC_NAMES = {"m": "mean", "v": "var", "s": "skewness", "k": "excess_kurtosis"}


@dataclass(frozen=True, eq=False, repr=False)
class FrozenDistribution:
    """A model with the interface of a frozen scipy.stats distribution.

    With several variables, a point is a value or an array for each, by position or by name, or
    one array whose last axis holds the variables. Moments are then arrays in the support's order.
    """

    model: Model

    def logpdf(self, *point: ArrayLike, **named: ArrayLike) -> Values:
        """Return the logarithm of the density or probability, also where that underflows."""
        columns, shape = parse_points(self.model.support, point, named)
        logs = self.model.to_log_density().evaluate(columns)
        for values in columns.values():
            is_nan = values != values  # unlike isnan, this accepts labels
            if is_nan.any():
                logs = np.where(is_nan, np.nan, logs)
        return logs.reshape(shape)[()]

    def pdf(self, *point: ArrayLike, **named: ArrayLike) -> Values:
        """Return the density, or the probability if no variable is continuous."""
        return np.exp(self.logpdf(*point, **named))

    pmf, logpmf = pdf, logpdf

    def cdf(self, *point: ArrayLike, **named: ArrayLike) -> Values:
        """Return P(X ≤ x); with several variables, that all are at most their values."""
        if self.model.support.is_univariate:
            return self._compute_tail(self._parse_scalar_points(point, named), is_upper=False)
        columns, shape = parse_points(self.model.support, point, named)
        events = self._list_orthants(columns)
        return np.reshape([self.model.compute_expectations([e])[0] for e in events], shape)[()]

    def sf(self, *point: ArrayLike, **named: ArrayLike) -> Values:
        """Return P(X > x) for a single variable."""
        return self._compute_tail(self._parse_scalar_points(point, named), is_upper=True)

    def logcdf(self, *point: ArrayLike, **named: ArrayLike) -> Values:
        """Return ln `cdf`, also where `cdf` underflows to 0 or rounds to 1."""
        if self.model.support.is_univariate:
            return self._compute_log_tail(self._parse_scalar_points(point, named), is_upper=False)
        columns, shape = parse_points(self.model.support, point, named)
        events = self._list_orthants(columns)
        return np.reshape([compute_log_probability(self.model, e) for e in events], shape)[()]

    def logsf(self, *point: ArrayLike, **named: ArrayLike) -> Values:
        """Return ln `sf`, also where `sf` underflows to 0 or rounds to 1."""
        return self._compute_log_tail(self._parse_scalar_points(point, named), is_upper=True)

    def ppf(self, q: ArrayLike) -> Values:
        """Return the smallest x at which `cdf` is at least `q`; NaN for `q` outside [0, 1]."""
        return self._invert_tail(q, is_upper=False)

    def isf(self, q: ArrayLike) -> Values:
        """Return the smallest x at which `sf` is at most `q`; NaN for `q` outside [0, 1]."""
        return self._invert_tail(q, is_upper=True)

    def interval(self, confidence: ArrayLike) -> tuple[Values, Values]:
        """Return the ends of the central interval that has the probability `confidence`."""
        levels = as_real_array("confidence", confidence)
        if ((levels < 0) | (levels > 1)).any():
            raise InputError("`confidence` must lie between 0 and 1.", parameter="confidence")
        return self.ppf((1 - levels) / 2), self.isf((1 - levels) / 2)

    def support(self) -> tuple[float, float]:
        """Return the smallest and the largest outcome."""
        name, support = self._get_variable_name(), self.model.support
        if support.is_finite:
            return support.finite_axes[name].min().item(), support.finite_axes[name].max().item()
        return support.interval_axes[name].lower, support.interval_axes[name].upper

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: RandomState = None,
        *,
        rng: RandomState = None,
    ) -> NDArray[Any] | float | str:
        """Draw outcomes.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the sample. By default one outcome is drawn.
        random_state, rng : int, Generator or RandomState, optional
            SciPy's older and newer names for the seed. By default it follows `np.random.seed`.

        Returns
        -------
        ndarray or scalar
            Several variables make a last axis, whose dtype is object if one has labels.
        """
        if rng is not None and random_state is not None:
            raise InputError("Give `rng` or `random_state`, not both.", parameter="rng")
        shape = () if size is None else tuple(np.atleast_1d(size).tolist())
        if not all(isinstance(length, int) and length >= 0 for length in shape):
            message = f"`size` must be a count, or a tuple of counts, not {size!r}."
            raise InputError(message, parameter="size")
        generator = create_generator(random_state if rng is None else rng)
        columns, support = self.model.draw_samples(math.prod(shape), generator), self.model.support
        arrays = [columns[name].reshape(shape) for name in support.axes]
        if support.is_univariate:
            return arrays[0][()]
        if not all(map(support.is_numeric, support.axes)):
            arrays = [array.astype(object) for array in arrays]
        return np.stack(arrays, axis=-1)

    def mean(self) -> Values:
        """Return the mean: infinite if it diverges, or NaN if it diverges in both directions."""
        return self._evaluate_by_variable("mean")

    def var(self) -> Values:
        """Return the variance."""
        return self._evaluate_by_variable("var")

    def std(self) -> Values:
        """Return the standard deviation."""
        return self._evaluate_by_variable("sd")

    def median(self) -> Values:
        """Return the median."""
        return self._evaluate_by_variable("median")

    def moment(self, order: int) -> float:
        """Return E[X ** order] for a single variable."""
        x = make_column(self._get_variable_name())
        power = apply_operation("**", x, make_constant(float(order)))
        return float(self.model.compute_expectations([power])[0])

    def stats(self, moments: str = "mv") -> Values | tuple[Values, ...]:
        """Return the mean, variance, skewness or excess kurtosis, for the letters of "mvsk"."""
        names = [name for letter, name in _STATISTIC_NAMES.items() if letter in moments]
        values = tuple(map(self._evaluate_by_variable, names))
        return values[0] if len(values) == 1 else values

    def expect(
        self,
        func: Callable[..., ArrayLike] | None = None,
        lb: float | None = None,
        ub: float | None = None,
        conditional: bool = False,
    ) -> float:
        """Return the expectation of a function of the variables.

        Parameters
        ----------
        func : callable, optional
            By default, the identity of a single variable.
        lb, ub : float, optional
            The limits of the sum or integral, for a single variable.
        conditional : bool, optional
            Whether to divide by the probability between the limits.

        Returns
        -------
        float
        """
        names = list(self.model.support.axes)
        is_continuous = all(map(self.model.support.is_continuous, names))
        if lb is not None and ub is not None and lb > ub and is_continuous:
            # As in SciPy, reversed limits negate an integral, and leave a sum empty.
            integral = self.expect(func, ub, lb, conditional)
            return integral if conditional else -integral
        if func is None:
            integrand = make_column(self._get_variable_name())
        else:
            function = bind_columns(func, names, "func")
            integrand = Expression("call", (function, *map(make_column, names)))
        event = TRUE
        for comparison, limit in ((">=", lb), ("<=", ub)):
            if limit is not None:
                event = _add_comparison(event, self._get_variable_name(), comparison, limit)
        if conditional:
            mean = make_moment(event, integrand)
        else:
            mean = make_moment(TRUE, mask_expression(event, integrand))
        return float(evaluate_statistics([mean], AccurateMeasure(self.model))[0])

    def _evaluate_by_variable(self, statistic: str) -> Values:
        columns = map(make_column, self._list_numeric_variables())
        statistics = [make_statistic(statistic, TRUE, column) for column in columns]
        values = evaluate_statistics(statistics, AccurateMeasure(self.model))
        return values[0] if len(values) == 1 else values

    def _list_numeric_variables(self) -> list[str]:
        support = self.model.support
        for name in support.axes:
            if not support.is_numeric(name):
                message = f"{name} has labels, which have no order or mean. Use evaluate."
                raise InputError(message, parameter="support", location=name)
        return list(support.axes)

    def _get_variable_name(self) -> str:
        if not self.model.support.is_univariate:
            message = "This method needs a single variable. With several, use evaluate."
            raise InputError(message, parameter="support")
        return self._list_numeric_variables()[0]

    def _parse_scalar_points(self, point: Sequence[Any], named: Mapping[str, Any]) -> FloatArray:
        name = self._get_variable_name()
        columns, shape = parse_points(self.model.support, point, named)
        return columns[name].reshape(shape)

    def _list_orthants(self, columns: Columns) -> list[Expression]:
        """Return for each point the event that no variable exceeds its coordinate."""
        names, events = self._list_numeric_variables(), []
        for coordinates in zip(*columns.values(), strict=True):
            event = TRUE
            for name, coordinate in zip(names, coordinates, strict=True):
                event = _add_comparison(event, name, "<=", coordinate)
            events.append(event)
        return events

    def _compute_tail(self, x: FloatArray, *, is_upper: bool) -> Values:
        is_number = ~np.isnan(x)
        if is_number.all():
            return self.model.compute_tail(x.ravel(), is_upper).reshape(x.shape)[()]
        tails = np.full(x.shape, np.nan)
        tails[is_number] = self.model.compute_tail(x[is_number], is_upper)
        return tails[()]

    def _compute_log_tail(self, x: FloatArray, *, is_upper: bool) -> Values:
        logs, is_number = np.full(x.shape, np.nan), ~np.isnan(x)
        tails = self.model.compute_log_tail(x[is_number], is_upper)
        # Near 1, the complement holds the digits.
        is_large = tails > -math.log(2)
        complements = self.model.compute_log_tail(x[is_number][is_large], not is_upper)
        tails[is_large] = np.log1p(-np.exp(complements)) + 0.0
        logs[is_number] = tails
        return logs[()]

    def _invert_tail(self, q: ArrayLike, *, is_upper: bool) -> Values:
        lower, upper = self.support()
        if not self.model.support.is_continuous(self._get_variable_name()):
            lower -= 1  # SciPy's convention for a discrete ppf(0)
        levels = as_real_array("q", q).astype(float, copy=False)
        is_interior = (levels > 0) & (levels < 1)
        if is_interior.all():
            x = self.model.invert_tail(levels.ravel(), is_upper)
            return x.astype(float).reshape(levels.shape)[()]
        first, last = (upper, lower) if is_upper else (lower, upper)
        x = np.where(levels == 0, first, np.where(levels == 1, last, np.nan))
        x[is_interior] = self.model.invert_tail(levels[is_interior], is_upper)
        return x[()]


def _add_comparison(event: Expression, name: str, comparison: str, limit: float) -> Expression:
    term = apply_operation(comparison, make_column(name), make_constant(float(limit)))
    return apply_operation("and", event, term)
