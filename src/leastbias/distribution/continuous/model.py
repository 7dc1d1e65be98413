"""The model of a support that has intervals: a density, and a grid that integrates it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastbias.distribution.continuous.cdf import TabulatedCdf
from leastbias.distribution.continuous.expectations import DensityIntegrator
from leastbias.distribution.continuous.integrability import (
    create_improper_error,
    find_significant_tails,
    is_tail_divergent,
)
from leastbias.distribution.continuous.quadrature.grid import Grid
from leastbias.distribution.continuous.quadrature.refinement import (
    IntegrandValues,
    extend_grid,
    integrate_adaptively,
)
from leastbias.distribution.continuous.sampling import RejectionSampler
from leastbias.distribution.densities import (
    LOCATION_SCALE_LEVELS,
    UNIFORM_PRIOR,
    LocationScale,
    LogDensity,
    compute_density,
)
from leastbias.distribution.extrema import ColumnFunction
from leastbias.distribution.model import LEVEL_TOLERANCE, Tilt
from leastbias.distribution.support import Interval, Support, select_rows
from leastbias.errors import InputError, NoMaximum, NotConverged
from leastbias.facts import Columns, Expression, WeightedSample
from leastbias.facts.expressions import (
    TRUE,
    apply_operation,
    make_column,
    make_constant,
    subtract_constant,
)
from leastbias.types import FloatArray

# A quantile is found to this fraction of its bracket. `brentq` needs a positive tolerance, and at
# a jump falls back on bisection, for which its default number of iterations is too few.
_QUANTILE_TOLERANCE, _MIN_QUANTILE_TOLERANCE, _MAX_QUANTILE_ITERATIONS = 1e-12, 1e-300, 200


@dataclass(frozen=True, eq=False)
class ContinuousModel:
    """The density prior · factor / Z."""

    grid: Grid
    values: IntegrandValues  # of prior · factor
    prior: LogDensity
    factor: LogDensity
    tilt: Tilt
    roundoff: float = 0.0  # of the log density
    log_offset: float = 0.0  # the constant by which ln `factor` is below −λ·f, to stay in range

    @classmethod
    def from_density(
        cls, grid: Grid, prior: LogDensity, factor: LogDensity, tilt: Tilt
    ) -> "ContinuousModel":
        """Normalize prior · factor by refining `grid`, or raise `NoMaximum` if it is improper."""
        density = prior.multiply(factor)

        def evaluate_integrand(columns: Columns) -> tuple[FloatArray, FloatArray]:
            logs = density.evaluate_checked(columns)
            return logs, np.zeros((0, len(logs)))

        if any(is_tail_divergent(grid, tail, density) for tail in grid.tails):
            evaluate_integrand(grid.nodes.columns)  # an invalid value is the more useful error
            raise create_improper_error(factor)
        while True:
            grid, values, error = integrate_adaptively(grid, evaluate_integrand)
            if not error.is_acceptable:
                raise create_improper_error(factor) if error.is_divergent else error.create_error()
            if values.is_zero:
                message = f"The {factor.role} is zero at every possible point that was tried."
                raise InputError(message, parameter=factor.parameter)
            tails = find_significant_tails(grid, density, values)
            if not tails:
                return cls(grid, values, prior, factor, tilt)
            wider = extend_grid(grid, tails)
            if wider is grid:
                raise create_improper_error(factor)
            grid = wider

    @property
    def support(self) -> Support:
        return self.grid.support

    @property
    def multipliers(self) -> FloatArray:
        return self.tilt.multipliers

    @property
    def underflow_margins(self) -> tuple[ColumnFunction, ...]:
        return self._density.underflow_margins

    @cached_property
    def nodes(self) -> WeightedSample:
        return WeightedSample(self.values.nodes.columns, self.values.probabilities)

    @cached_property
    def _positive_nodes(self) -> WeightedSample:
        """Expressions need be defined only on the nodes with positive probability."""
        is_positive = self.values.probabilities > 0
        if is_positive.all():
            return self.nodes
        columns = select_rows(self.nodes.columns, is_positive)
        return WeightedSample(columns, self.values.probabilities[is_positive])

    @property
    def log_partition(self) -> float:
        if not np.isfinite(self.multipliers).all():
            return math.nan
        return self.values.log_total + self.log_offset

    @cached_property
    def entropy(self) -> float:
        logs = self.values.log_density[self.values.probabilities > 0] - self.values.log_total
        return float(0.0 - self._positive_nodes.probabilities @ logs)

    @cached_property
    def divergence(self) -> float:
        log_ratios = self.factor.evaluate(self._positive_nodes.columns) - self.values.log_total
        return float(self._positive_nodes.probabilities @ log_ratios + self._integrate_log_prior())

    def _integrate_log_prior(self) -> float:
        """Return the logarithm of the prior's integral, or 0 if it has none."""
        if self.prior is UNIFORM_PRIOR:
            bounded = [axis for axis in self.support.interval_axes.values() if axis.is_bounded]
            return math.log(self.support.size) + sum(math.log(a.upper - a.lower) for a in bounded)
        try:
            return _normalize_density(self.support, self.prior).values.log_total
        except (NoMaximum, NotConverged, InputError):
            return 0.0

    @cached_property
    def _density(self) -> LogDensity:
        return self.prior.multiply(self.factor)

    def compute_log_density(self, columns: Columns) -> FloatArray:
        """Return ln p at points of the support."""
        return self._density.evaluate(columns) - self.values.log_total

    def _compute_log_density_anywhere(self, columns: Columns) -> FloatArray:
        is_inside = self.support.contains(columns)
        if is_inside.all():
            logs = self.compute_log_density(columns)
        else:
            logs = np.full(len(is_inside), -np.inf)
            if is_inside.any():
                inside = {name: columns[name][is_inside] for name in self.support.axes}
                logs[is_inside] = self.compute_log_density(inside)
        # Far out, the NaN of inf − inf stands for the leading term, which is negative.
        return np.fmax(logs, -np.inf)

    def to_log_density(self) -> LogDensity:
        return self._normalized_density

    @cached_property
    def _normalized_density(self) -> LogDensity:
        breakpoints, modes, nodes = list(self._density.breakpoints), [], self._positive_nodes
        for name, interval in self.support.interval_axes.items():
            x = make_column(name)
            breakpoints += [subtract_constant(x, end) for end in interval.finite_ends]
            quantiles = (nodes.compute_quantile(x, level, TRUE) for level in LOCATION_SCALE_LEVELS)
            modes.append(LocationScale.from_quantiles(name, *quantiles))
        function = self._compute_log_density_anywhere
        return LogDensity(
            function, "prior", tuple(breakpoints), tuple(modes), self.underflow_margins
        )

    def compute_means(self, expressions: Sequence[Expression]) -> FloatArray:
        """Return sums over the present nodes, which are accurate for the constraints' features."""
        return self._positive_nodes.compute_means(expressions)

    def compute_expectations(self, expressions: Sequence[Expression]) -> FloatArray:
        integrator = DensityIntegrator(
            self.grid, self._density, self.values.log_total, self.roundoff
        )
        return integrator.compute_expectations(expressions)

    def compute_quantile(
        self, expression: Expression, level: float, condition: Expression
    ) -> float:
        if condition == TRUE and self.support.is_univariate:
            (name,) = self.support.axes
            x = make_column(name)
            if expression == x:
                return float(self.invert_tail(np.array([level]), is_upper=False)[0])
            if expression == apply_operation("negative", x) and self.support.is_continuous(name):
                levels = np.array([level * (1 - LEVEL_TOLERANCE)])
                return -float(self.invert_tail(levels, is_upper=True)[0])
        return self._search_quantile(expression, level, condition)

    def _search_quantile(
        self, expression: Expression, level: float, condition: Expression
    ) -> float:
        from scipy.optimize import brentq

        target = level * self.compute_expectations([condition])[0] * (1 - LEVEL_TOLERANCE)

        def compute_residual(value: float) -> float:
            is_below = apply_operation("<=", expression, make_constant(float(value)))
            (probability,) = self.compute_expectations(
                [apply_operation("and", condition, is_below)]
            )
            if not math.isfinite(probability):
                raise NotConverged(f"The integral for a quantile of {expression} did not converge.")
            return probability - target

        low, high = (
            self._positive_nodes.compute_quantile(expression, outer_level, condition)
            for outer_level in (level / 2, (1 + level) / 2)
        )
        if not target or math.isnan(low):
            return math.nan
        step = high - low or abs(high) or 1.0
        while compute_residual(low) >= 0:
            low, step = low - step, 2 * step
        while compute_residual(high) < 0:
            high, step = high + step, 2 * step
        xtol = max(_QUANTILE_TOLERANCE * step, _MIN_QUANTILE_TOLERANCE)
        return float(
            brentq(compute_residual, low, high, xtol=xtol, maxiter=_MAX_QUANTILE_ITERATIONS)
        )

    def compute_marginal(self, name: str, x: FloatArray) -> FloatArray:
        """Return the density of one of several variables at ascending points, for plots."""
        meshes = {key: mesh for key, mesh in self.grid.meshes.items() if key != name}
        nodes = replace(
            self.grid, support=Support({**self.support.axes, name: x}), meshes=meshes
        ).nodes
        masses = compute_density(self.compute_log_density, nodes.columns) * np.exp(
            nodes.log_weights
        )
        return np.bincount(x.searchsorted(nodes.columns[name]), masses, len(x)).astype(float)

    @cached_property
    def _cdf(self) -> TabulatedCdf:
        return TabulatedCdf(self.grid, self.compute_log_density)

    def compute_tail(self, x: FloatArray, is_upper: bool) -> FloatArray:
        return self._cdf.compute_tail(x, is_upper)

    def compute_log_tail(self, x: FloatArray, is_upper: bool) -> FloatArray:
        return self._cdf.compute_log_tail(x, is_upper)

    def invert_tail(self, levels: FloatArray, is_upper: bool) -> FloatArray:
        return self._cdf.invert_tail(levels, is_upper)

    def draw_samples(self, count: int, rng: "np.random.Generator") -> Columns:
        return self._add_ridge_lines(self._sampler.draw_samples(count, rng))

    @cached_property
    def _sampler(self) -> RejectionSampler:
        ridges = self.grid.ridges
        if not ridges:
            return RejectionSampler(self.grid, self.compute_log_density)
        # Boxes would miss a thin ridge, so its variable is drawn as a residual from its line.
        breakpoints = self._normalized_density.breakpoints
        modes = [mode for mode in self._normalized_density.modes if mode.name not in ridges]
        for name in reversed([name for name in self.grid.meshes if name in ridges]):
            variable = apply_operation("+", make_column(name), ridges[name].line)
            breakpoints = tuple(f.substitute_column(name, variable) for f in breakpoints)
            modes.append(LocationScale(name, 0.0, ridges[name].std))
        density = LogDensity(
            self._compute_sheared_log_density, "density", breakpoints, tuple(modes)
        )
        support = Support({**self.support.axes, **dict.fromkeys(ridges, Interval())})
        sheared = _normalize_density(support, density)
        return RejectionSampler(sheared.grid, sheared.compute_log_density)

    def _compute_sheared_log_density(self, columns: Columns) -> FloatArray:
        return self._compute_log_density_anywhere(self._add_ridge_lines(columns))

    def _add_ridge_lines(self, columns: Columns) -> Columns:
        """Convert residuals from the ridges to the variables themselves."""
        columns = dict(columns)
        for name in self.grid.meshes:
            if name in self.grid.ridges:
                columns[name] = columns[name] + self.grid.ridges[name].line.evaluate_unchecked(
                    columns
                )
        return columns


def _normalize_density(support: Support, density: LogDensity) -> ContinuousModel:
    grid = Grid.from_hints(support, density)
    return ContinuousModel.from_density(grid, density, UNIFORM_PRIOR, Tilt())
