"""Coordinates held as a base plus an offset, so that their distance from a nearby number is exact.

With them, 1 − x is correct at 1e-100 from 1, and x − 1e6 keeps every digit of a scale of 1e-3.
"""

from collections.abc import Callable
from operator import getitem
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from leastbias.types import FloatArray

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


class CompensatedArray(NDArrayOperatorsMixin):
    """Sums and differences keep the two terms separate. Any other operation sees their sum."""

    def __init__(
        self, base: FloatArray, offset: FloatArray, rounded: FloatArray | None = None
    ) -> None:
        self.base, self.offset = base, offset
        self.rounded = base + offset if rounded is None else rounded

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        return self.rounded

    def __len__(self) -> int:
        return len(self.base)

    def map_terms(self, function: Callable[..., FloatArray], *arguments: Any) -> "CompensatedArray":
        """Apply a function that only rearranges elements."""
        terms = np.broadcast_arrays(self.base, self.offset, self.rounded)
        return CompensatedArray(*(function(term, *arguments) for term in terms))

    def __getitem__(self, index: Any) -> "CompensatedArray":
        return self.map_terms(getitem, index)

    # These two have the names of ndarray's methods, so that callers need not know the type.
    def ravel(self) -> "CompensatedArray":
        return self.map_terms(np.ravel)

    def repeat(self, counts: Any) -> "CompensatedArray":
        return self.map_terms(np.repeat, counts)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _COMPARISONS:
            return ufunc(np.asarray(np.subtract(*inputs)), 0.0)
        if ufunc not in (np.add, np.subtract, np.negative):
            return getattr(ufunc, method)(*map(np.asarray, inputs), **options)
        pairs = [
            (x.base, x.offset) if isinstance(x, CompensatedArray) else (x, 0.0) for x in inputs
        ]
        bases, offsets = zip(*pairs, strict=True)
        return CompensatedArray(ufunc(*bases), ufunc(*offsets))


def repeat_array(values: Any, count: int) -> Any:
    """Return `numpy.tile` of an ndarray or a `CompensatedArray`."""
    if isinstance(values, CompensatedArray):
        return values.map_terms(np.tile, count)
    return np.tile(values, count)
