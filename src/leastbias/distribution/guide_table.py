"""Search in a sorted array through a guide table (Chen and Asau 1974, AIIE Trans. 6, 163).

On a million unsorted values it is five to eight times as fast as `numpy.searchsorted`, whose time
would otherwise dominate `rvs`, `pmf`, `cdf` and `ppf`.
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leastbias.types import FloatArray, IndexArray

# The table repays its construction from this many queries, plus this many for each key.
_MIN_QUERY_COUNT, _MIN_QUERIES_PER_KEY = 1000, 0.01
# Temporaries of this length stay in the cache.
BATCH_SIZE = 2**14
_BUCKETS_PER_KEY = 4
# Keeps the scale of the buckets finite if all keys are equal.
_MIN_KEY_RANGE = 1e-200


class GuideTable:
    """A sorted array of `keys` that can be searched for values other than NaN."""

    def __init__(self, keys: NDArray[Any]) -> None:
        self.keys = keys

    def search(self, values: NDArray[Any], side: Literal["left", "right"] = "left") -> IndexArray:
        """Return `numpy.searchsorted(keys, values, side)`."""
        is_short = len(values) < _MIN_QUERY_COUNT + _MIN_QUERIES_PER_KEY * len(self.keys)
        if is_short or self.keys.dtype.kind not in "if":
            return self.keys.searchsorted(values, side)
        starts = range(0, len(values), BATCH_SIZE)
        batches = (values[start : start + BATCH_SIZE] for start in starts)
        return np.concatenate([self._search_batch(batch, side) for batch in batches])

    def _compute_buckets(self, values: NDArray[Any]) -> IndexArray:
        low, high = float(self.keys[0]), float(self.keys[-1])
        scale = _BUCKETS_PER_KEY * len(self.keys) / max(high - low, _MIN_KEY_RANGE)
        # fmax maps NaN to the first bucket.
        clipped = np.minimum(np.fmax(values, low, dtype=float), high)
        return ((clipped - low) * scale).astype(np.intp)

    @cached_property
    def _bucket_starts(self) -> IndexArray:
        """For each bucket, the number of keys before it, or −1 if it holds several."""
        counts = np.bincount(self._compute_buckets(self.keys))
        return np.where(counts > 1, -1, counts.cumsum() - counts)

    def _search_batch(self, values: NDArray[Any], side: Literal["left", "right"]) -> IndexArray:
        indices = self._bucket_starts.take(self._compute_buckets(values), mode="clip")
        collisions, keys = np.flatnonzero(indices < 0), self.keys.take(indices)
        indices += keys < values if side == "left" else keys <= values
        indices[collisions] = self.keys.searchsorted(values[collisions], side)
        return indices


class CategoricalSampler:
    """Draws indices in proportion to `weights`."""

    def __init__(self, weights: FloatArray) -> None:
        cumulative = weights.cumsum()
        self._table = GuideTable(cumulative / cumulative[-1])

    def draw_indices(self, count: int, rng: "np.random.Generator") -> IndexArray:
        return self._table.search(rng.random(count), "right")
