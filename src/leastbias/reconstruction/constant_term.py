"""The test for a real constant in Matsubara data, such as the Hartree term of a self-energy.

Weight W at a distant frequency −ω₀ adds nearly the constant W/ω₀, so the two can be distinguished
only by parsimony. The data show a constant if a spectrum within some range fits them together with
a constant, and no spectrum within a clearly wider range fits them without one.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from leastbias.reconstruction.arguments import stack_parts
from leastbias.reconstruction.grids import (
    PILOT_GRID_SIZE,
    compute_resolvable_range,
    create_graded_grid,
)
from leastbias.reconstruction.kernels import Kernel
from leastbias.reconstruction.least_squares import LeastSquaresFit, solve_least_squares
from leastbias.reconstruction.noise_variance import estimate_variance
from leastbias.reconstruction.operators import ResponseReducer
from leastbias.reconstruction.whitening import Whitening
from leastbias.types import FloatArray

_RANGE_STRIDE = 4  # in cells of the grid; successive ranges differ by about a quarter
# How much wider a range must fail without a constant. With less, model spectra whose frequencies
# end inside the band show false constants. A signed spectrum needs less room to imitate one.
_RANGE_MARGIN, _SIGNED_RANGE_MARGIN = 2.5, 1.5
# Five standard deviations, since a false constant would discard information on the tails.
_SIGNIFICANT_CHI_SQUARED = 25.0


class ConstantFit(NamedTuple):
    constant: float  # a first estimate, or 0 if the data show none
    half_width: float  # of the narrowest range around ω = 0 on which a spectrum fits the data


class ConstantDetector:
    """Least-squares fits on a wide grid, with two more columns for a constant of either sign."""

    def __init__(self, kernel: Kernel, points: FloatArray, beta: float, *, signed: bool) -> None:
        limits = compute_resolvable_range(kernel, points, beta)
        grid = create_graded_grid(kernel, limits, beta, PILOT_GRID_SIZE)
        self.unit_constant = stack_parts(np.ones(len(points)))
        self._signed = signed
        self._distances = np.abs(grid)
        self._half_widths = grid[grid > 0][::-_RANGE_STRIDE][::-1]
        # The kernel's largest element, so that the unit of frequency does not matter.
        self._column_scale = 1 / np.abs(points).min()
        matrix = stack_parts(kernel.evaluate(points[:, None], grid, beta))
        constants = np.outer(self.unit_constant, [self._column_scale, -self._column_scale])
        self._reducer = ResponseReducer(np.hstack([matrix, constants]))

    def detect_constant(self, data: FloatArray, whitening: Whitening) -> ConstantFit:
        problem = self._reducer.create_problem(data, whitening, np.empty(0))

        @cache
        def fit_within(half_width: float, *, with_constant: bool) -> LeastSquaresFit:
            is_free = np.append(self._distances <= half_width, [with_constant] * 2)
            prior = is_free.astype(float)
            return solve_least_squares(replace(problem, prior=prior, signed=self._signed))

        best_fit = fit_within(np.inf, with_constant=True)
        is_noise_specified = whitening.specified_noise is not None
        variance = estimate_variance(
            problem, best_fit.weights, best_fit.dof, is_noise_specified=is_noise_specified
        )
        threshold = _SIGNIFICANT_CHI_SQUARED * variance.effective

        def is_sufficient(half_width: float) -> bool:
            return fit_within(half_width, with_constant=True).misfit <= best_fit.misfit + threshold

        half_width = self._half_widths[bisect_left(self._half_widths[:-1], True, key=is_sufficient)]
        fit = fit_within(half_width, with_constant=True)
        margin = _SIGNED_RANGE_MARGIN if self._signed else _RANGE_MARGIN
        wider_fit = fit_within(margin * half_width, with_constant=False)
        if wider_fit.misfit <= fit.misfit + threshold:
            return ConstantFit(0.0, half_width)
        constant = self._column_scale * (fit.weights[-2] - fit.weights[-1])
        return ConstantFit(float(constant), half_width)
