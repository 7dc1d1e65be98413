"""The domain of a support that has intervals."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leastbias.distribution.continuous.expression_range import find_expression_range
from leastbias.distribution.continuous.integrability import create_spreading_error
from leastbias.distribution.continuous.model import ContinuousModel
from leastbias.distribution.continuous.quadrature.grid import Grid
from leastbias.distribution.continuous.quadrature.mesh import FIRST_PANEL_SCALES, GROWTH_FACTOR
from leastbias.distribution.continuous.quadrature.modes import scan_for_mode
from leastbias.distribution.continuous.quadrature.refinement import (
    IntegrandValues,
    evaluate_on_grid,
)
from leastbias.distribution.continuous.solver import create_zero_prior_error, solve_constraints
from leastbias.distribution.densities import UNIFORM_PRIOR, LogDensity, normalize_logs
from leastbias.distribution.model import Tilt
from leastbias.distribution.support import Support, select_rows
from leastbias.facts import Columns, Expression, LinearConstraint, WeightedSample
from leastbias.types import FloatArray

# A first window extends this many scales from a mode.
_WINDOW_SCALES = FIRST_PANEL_SCALES * GROWTH_FACTOR
# A bounded interval is tapered too if the expected scale is below this fraction of its width.
_MAX_TAPERED_FRACTION = 1e-4


class ContinuousDomain:
    """`hints` are constraints that indicate where the distribution will lie."""

    def __init__(
        self, support: Support, prior: LogDensity, hints: Sequence[LinearConstraint] = ()
    ) -> None:
        self.support, self.prior, self.hints = support, prior, hints
        self.continuous_variables = list(filter(support.is_continuous, support.axes))

    def solve(self, constraints: Sequence[LinearConstraint]) -> ContinuousModel:
        if self.prior is UNIFORM_PRIOR:
            constrained = {name for item in constraints for name in item.feature.column_names}
            for name, interval in self.support.interval_axes.items():
                if not interval.is_bounded and name not in constrained:
                    raise create_spreading_error(self.support, name)
        return solve_constraints(self.support, self.prior, constraints)

    def apply_factor(self, factor: LogDensity, tilt: Tilt) -> ContinuousModel:
        product = self.prior.multiply(factor)
        product = product._replace(modes=product.modes + scan_for_mode(self.support, product))
        grid = Grid.from_hints(self.support, product)
        return ContinuousModel.from_density(grid, self.prior, factor, tilt)

    @cached_property
    def _initial_grid(self) -> Grid:
        return Grid.from_hints(self.support, self.prior, self.hints)

    @cached_property
    def _prior_on_grid(self) -> tuple[Grid, IntegrandValues]:
        grid, values = evaluate_on_grid(
            self._initial_grid, lambda columns: (self.prior.evaluate_checked(columns), np.zeros(0))
        )
        if values.is_zero:
            raise create_zero_prior_error()
        return grid, values

    @property
    def columns(self) -> Columns:
        _, values = self._prior_on_grid
        return select_rows(values.nodes.columns, values.log_density > -np.inf)

    @property
    def log_prior(self) -> FloatArray:
        _, values = self._prior_on_grid
        return values.log_masses[values.log_density > -np.inf]

    def create_initial_measure(self) -> WeightedSample:
        """Return the prior, times a normal on wide intervals so that its moments are moderate."""
        grid, values = self._prior_on_grid
        columns, logs = values.nodes.columns, values.log_density
        for name, mesh in grid.meshes.items():
            if not mesh.interval.is_bounded:
                mean = mesh.middle_anchor
                std = max(map(mesh.get_extent, mesh.open_sides)) / _WINDOW_SCALES
            elif mesh.scale < _MAX_TAPERED_FRACTION * (mesh.interval.upper - mesh.interval.lower):
                mean, std = mesh.location, mesh.scale
            else:
                continue
            with np.errstate(over="ignore"):  # an end may be 1e200 standard deviations away
                logs = logs - (np.asarray(columns[name] - mean) / std) ** 2 / 2
        return WeightedSample(columns, normalize_logs(logs + values.nodes.log_weights)[0])

    def discretize(self) -> WeightedSample:
        return self.create_initial_measure()

    def compute_range(self, expression: Expression) -> tuple[float, float]:
        return find_expression_range(self._initial_grid, self.prior, expression)
