"""Solver settings, and the tolerances and size thresholds that several modules share.

A constant that only one module needs is defined at the top of that module.
"""

from typing import NamedTuple

import numpy as np

EPSILON = float(np.finfo(float).eps)
# The largest residual of a verified solution, in standard deviations of the feature.
TOLERANCE = 1e-9
# A decrease below this fraction of the total count is lost in the objective's round-off.
OBJECTIVE_ROUNDOFF = 1e-13
# Unit vectors that differ by less than this are treated as equal.
COLLINEARITY_TOLERANCE = 1e-9
# Keeps a divisor positive without changing any other value.
TINY = 1e-300
# An unbounded dual falls below its bound within this many iterations, unless barely infeasible.
PROBE_MAX_ITERATIONS = 150

# With more features, no features-by-features matrix is formed.
MAX_DENSE_HESSIAN_FEATURES = 2000
# Elements in a chunk of rows that stays in the cache between `matvec` and `rmatvec`.
CHUNK_ELEMENTS = 1 << 19
# A pass over at most this many elements ends before a second thread would repay its start.
MAX_SERIAL_ELEMENTS = 2_000_000
# Up to this many elements, NumPy's call overhead exceeds the cost of a pass or a copy.
MAX_SMALL_ELEMENTS = 200_000
# Up to this many elements, an exact Hessian costs no more than a quasi-Newton iteration.
MAX_CHEAP_HESSIAN_ELEMENTS = 50_000
# A subsample pays only if the rows outnumber it by this factor.
MIN_SUBSAMPLING_GAIN = 4
# The largest dense copy of the features that a restart may make (1.6 GB).
MAX_COPIED_ELEMENTS = 200_000_000


class SolverSettings(NamedTuple):
    """Options of `maximize_entropy`.

    Attributes
    ----------
    tolerance : float
        The largest accepted residual, in units of each feature's scale.
    max_iterations : int
        The limit on Newton iterations in one minimization.
    allow_float32_copy : bool
        Whether a float32 copy of tall dense features may be made to speed up the first steps.
    """

    tolerance: float = TOLERANCE
    max_iterations: int = 2000
    allow_float32_copy: bool = False


DEFAULT_SETTINGS = SolverSettings()
