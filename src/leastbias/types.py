"""Type aliases shared by every package."""

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]
PathLike = str | os.PathLike[str]
# Called with the number of completed steps and their total, which is None while it is unknown.
ProgressCallback = Callable[[int, int | None], None]
