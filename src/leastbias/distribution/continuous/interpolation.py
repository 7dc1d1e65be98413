"""A costly function at very many points, from piecewise polynomials that are checked against it.

It makes `cdf` and `ppf` on a million points over ten times as fast. SciPy's interpolants have no
such check, so they would need far more nodes to keep twelve digits near a kink or in a tail.
"""

import numpy as np

from leastbias.distribution.extrema import ArrayFunction
from leastbias.distribution.guide_table import BATCH_SIZE
from leastbias.types import FloatArray

_CELL_COUNT, _DEGREE = 256, 7
# Chebyshev's extrema include the ends, so a kink anywhere in a cell shows at the check points.
_FIT_POINTS = -np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE) / 2
_CHECK_POINTS = np.array([-0.2, 0.39])
_CELL_POINTS = np.append(_FIT_POINTS, _CHECK_POINTS)
# Half of the promised accuracy, since the error between the check points may be larger.
_RELATIVE_TOLERANCE = 5e-13
# A table pays once it replaces three times as many evaluations as it takes.
_MIN_POINT_COUNT = 3 * _CELL_COUNT * len(_CELL_POINTS)
# The table spans a subsample of this size without its extremes, so outliers do not widen cells.
_SUBSAMPLE_SIZE = 2000
# On a narrower span, relative or absolute, the points of a cell are not distinct enough to fit.
_MIN_RELATIVE_SPAN, _MIN_SPAN = 1e-6, 1e-300


def interpolate_monotone(function: ArrayFunction, x: FloatArray) -> FloatArray:
    """Return the values of a monotone function to a relative 1e-12, calling it on few points."""
    if len(x) < _MIN_POINT_COUNT:
        return function(x)
    low, high = np.sort(x[:: len(x) // _SUBSAMPLE_SIZE])[[1, -2]].tolist()
    if not _MIN_RELATIVE_SPAN * abs(low) + _MIN_SPAN < high - low < np.inf:
        distinct, inverse = np.unique(x, return_inverse=True)
        return function(distinct)[inverse]
    table, width = _fit_cells(function, low, high), (high - low) / _CELL_COUNT
    values = np.empty(len(x))
    for start in range(0, len(x), BATCH_SIZE):
        t = (x[start : start + BATCH_SIZE].clip(low - width / 2, high + width / 2) - low) / width
        cells = (t + 1).astype(np.intp)
        t -= cells - 0.5
        total = table[0].take(cells)
        for coefficients in table[1:]:
            total *= t
            total += coefficients.take(cells)
        values[start : start + BATCH_SIZE] = total
    remaining = np.flatnonzero(np.isnan(values))
    for indices in np.array_split(remaining[x[remaining].argsort()], 2):
        values[indices] = interpolate_monotone(function, x[indices])
    return values


def _fit_cells(function: ArrayFunction, low: float, high: float) -> FloatArray:
    """Return coefficients by cell: NaN where the check fails, and in one more cell at each end."""
    width = (high - low) / _CELL_COUNT
    points = (low + width * (np.arange(_CELL_COUNT) + 0.5 + _CELL_POINTS[:, None])).clip(low, high)
    values = function(points.ravel()).reshape(points.shape)
    fit_values, check_values = np.split(values, [len(_FIT_POINTS)])
    with np.errstate(over="ignore", invalid="ignore"):  # a cell with a huge value fails the check
        coefficients = np.linalg.inv(np.vander(_FIT_POINTS)) @ (fit_values - values[0])
        coefficients[-1] += values[0]
        errors = np.abs(np.vander(_CHECK_POINTS, _DEGREE + 1) @ coefficients - check_values)
    is_accurate = (errors <= _RELATIVE_TOLERANCE * np.abs(values).min(axis=0)).all(axis=0)
    table = np.full((_DEGREE + 1, _CELL_COUNT + 2), np.nan)
    table[:, 1:-1] = np.where(is_accurate, coefficients, np.nan)
    return table
