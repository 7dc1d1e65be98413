"""Expectations of any expression, on a grid that is refined for it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from leastbias.distribution.continuous.integrability import is_tail_decaying, is_tail_divergent
from leastbias.distribution.continuous.quadrature.grid import Grid
from leastbias.distribution.continuous.quadrature.refinement import (
    Integral,
    Integrand,
    extend_grid,
    integrate_adaptively,
)
from leastbias.distribution.densities import LOG_UNDERFLOW, LogDensity
from leastbias.distribution.extrema import find_extrema
from leastbias.distribution.support import select_rows
from leastbias.errors import InputError
from leastbias.facts import Columns, Expression
from leastbias.facts.expressions import count_rows
from leastbias.types import FloatArray

# Near the mode, this puts the points of a scan about 5e-4 standard deviations apart.
_SCAN_POINT_COUNT = 2**16
# A light tail underflows within this many more panels. A heavy one is in the window already.
_MAX_EXTENSION_COUNT = 8
# A divergent integral has a sign if its net is this fraction of the integral of its magnitude.
_MIN_NET_FRACTION = 0.9


class DensityIntegrator(NamedTuple):
    """An unnormalized density, with a grid on which its integral is accurate."""

    grid: Grid
    density: LogDensity
    log_total: float
    roundoff: float  # of the log density

    def compute_expectations(self, expressions: Sequence[Expression]) -> FloatArray:
        """Return the means: ±inf where one diverges, or NaN if it does so in both directions."""
        if not expressions:
            return np.zeros(0)
        grid = self.grid.insert_breakpoints(f for e in expressions for f in e.breakpoint_functions)
        for expression in expressions:
            for node in expression.walk():
                if node.operation == "call":
                    grid = self._adapt_to_function(grid, node)
        integrand = partial(self._evaluate_integrand, expressions)
        logs, functions = integrand(grid.nodes.columns)
        for index in np.flatnonzero(np.isnan(functions).any(axis=1)).tolist():
            # Raises the InputError that names the point.
            expressions[index](select_rows(grid.nodes.columns, logs > -np.inf))
        integral = integrate_adaptively(grid, integrand, self.roundoff)
        if integral.error.is_acceptable:
            with np.errstate(invalid="ignore"):  # a function may overflow where p underflows
                means = integral.values.functions @ integral.values.probabilities
            return np.where(
                [self._is_exponentially_divergent(e) for e in expressions], np.inf, means
            )
        if len(expressions) > 1:
            return np.concatenate([self.compute_expectations([e]) for e in expressions])
        return np.array([_evaluate_divergent_integral(integral, integrand)])

    def _evaluate_integrand(
        self, expressions: Sequence[Expression], columns: Columns
    ) -> tuple[FloatArray, FloatArray]:
        logs = np.fmax(self.density.evaluate(columns), -np.inf)  # fmax turns NaN into -inf
        functions = np.empty((len(expressions), len(logs)))
        for index, expression in enumerate(expressions):
            functions[index] = expression.evaluate_without_warnings(columns)
        functions[:, logs == -np.inf] = 0.0
        return logs, functions

    def _is_exponentially_divergent(self, expression: Expression) -> bool:
        """Return whether an exponential overtakes the density, even if beyond the window."""
        if expression.operation != "exp":
            return False
        product = self.density.multiply(LogDensity.from_expression(expression, "function"))
        return any(is_tail_divergent(self.grid, tail, product) for tail in self.grid.tails)

    def _adapt_to_function(self, grid: Grid, call: Expression) -> Grid:
        """Cover the tails in which a Python function matters, and cut at its extrema."""
        points_per_panel = _SCAN_POINT_COUNT // max(map(len, grid.meshes.values())) + 2
        # A function need not be defined where the probability is negligible.
        with suppress(InputError, ArithmeticError, LookupError):
            grid = self._extend_to_function(grid, call)
        if not grid.support.is_univariate:
            return grid
        ((name, mesh),) = grid.meshes.items()

        def evaluate(x: FloatArray) -> FloatArray:
            return call.evaluate_without_warnings({name: x})

        points = np.linspace(mesh.edges[:-1], mesh.edges[1:], points_per_panel).ravel()
        extrema = find_extrema(evaluate, points, mesh.interval)
        return grid.with_meshes({name: mesh.insert_breakpoints(extrema)})

    def _extend_to_function(self, grid: Grid, call: Expression) -> Grid:
        """A function such as x > 12 can be zero in the window, and so show no sign of its tail."""

        def compute_log_magnitudes(columns: Columns) -> FloatArray:
            logs = self.density.evaluate(columns) - self.log_total
            rows = np.flatnonzero((logs > LOG_UNDERFLOW) & (logs < np.inf))
            magnitudes = np.full(count_rows(columns), -np.inf)
            if len(rows):
                values = call.evaluate_without_warnings(select_rows(columns, rows))
                with np.errstate(divide="ignore"):
                    magnitudes[rows] = logs[rows] + np.log(np.abs(values))
            return magnitudes

        if not grid.tails:
            return grid
        log_terms = compute_log_magnitudes(grid.nodes.columns) + grid.nodes.log_weights
        threshold, extents = log_terms.max() + math.log(grid.tolerance), {}
        for tail in grid.tails:
            columns, log_distances = grid.create_probes(tail)
            is_significant = compute_log_magnitudes(columns) + log_distances > threshold
            extents[tail] = np.exp(log_distances[is_significant]).max(initial=0.0)
        for _ in range(_MAX_EXTENSION_COUNT):
            tails = [t for t, x in extents.items() if grid.meshes[t[0]].get_extent(t[1]) < x]
            wider = extend_grid(grid, tails)
            if wider is grid or wider.is_too_large:
                break
            grid = wider
        return grid


def _evaluate_divergent_integral(integral: Integral, integrand: Integrand) -> float:
    """Return ±inf or NaN, or raise `NotConverged` if the integral only converges too slowly."""
    _, values, error = integral
    if error.tail_errors:
        is_divergent = not all(is_tail_decaying(values, t, integrand) for t in error.tail_errors)
    else:
        is_divergent = error.is_divergent
    if not is_divergent:
        raise error.create_error()
    with np.errstate(over="ignore", invalid="ignore"):  # infinite terms leave no sign
        terms = values.functions[0] * values.probabilities
        net_fraction = terms.sum() / np.abs(terms).sum()
    return (
        math.copysign(math.inf, net_fraction) if abs(net_fraction) > _MIN_NET_FRACTION else math.nan
    )
