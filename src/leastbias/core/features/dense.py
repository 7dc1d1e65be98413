"""Features held in a NumPy array."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.core.features.segments import Segments
from leastbias.core.settings import CHUNK_ELEMENTS
from leastbias.types import FloatArray, IndexArray

# NumPy is slow along short rows, so reductions view this many rows as one.
STACKED_ROW_COUNT = 16
# For the same reason, a copy with at most this many columns is made in column-major order.
_MAX_COLUMN_MAJOR_FEATURES = 16
# Below this many rows, stacking costs more than it saves.
_MIN_STACKED_ROWS = 256
# Each row also has a logit and a probability, so a narrower matrix counts as this wide.
_MIN_EFFECTIVE_WIDTH = 8
# Elements in a temporary array that the allocator reuses. Fresh pages cost more than arithmetic.
TEMPORARY_ELEMENTS = 1 << 15


class DenseFeatures:
    """values[row_indices] − shift, computed one chunk at a time so that no full copy is made."""

    is_dense = True

    def __init__(
        self,
        values: NDArray[Any],
        row_indices: IndexArray | None = None,
        shift: FloatArray | None = None,
    ) -> None:
        self.values, self.row_indices, self.shift = values, row_indices, shift

    @property
    def shape(self) -> tuple[int, int]:
        rows = self.values if self.row_indices is None else self.row_indices
        return len(rows), self.values.shape[1]

    @property
    def chunk_row_count(self) -> int:
        width = self.values.shape[1]
        stack_count = CHUNK_ELEMENTS // STACKED_ROW_COUNT // max(width, _MIN_EFFECTIVE_WIDTH)
        # A chunk of wide features is long enough to outweigh its own Gram matrix.
        return STACKED_ROW_COUNT * max(stack_count, width // 2)

    def select_rows(self, indices: IndexArray | slice) -> "DenseFeatures":
        if self.row_indices is not None:
            return DenseFeatures(self.values, self.row_indices[indices], self.shift)
        if isinstance(indices, slice):
            return DenseFeatures(self.values[indices], None, self.shift)
        return DenseFeatures(self.values, indices, self.shift)

    def shift_columns(self, center: FloatArray) -> tuple["DenseFeatures", FloatArray]:
        shift = center if self.shift is None else self.shift + center
        return DenseFeatures(self.values, self.row_indices, shift), center

    def materialize(self) -> "DenseFeatures":
        return DenseFeatures(self.to_dense())

    def to_dense(self) -> FloatArray:
        values = self.values
        if self.row_indices is not None:
            # `take` is faster, but first copies an array that is not C-contiguous.
            if values.flags.c_contiguous:
                values = values.take(self.row_indices, 0)
            else:
                values = values[self.row_indices]
        if self.shift is None:
            return np.asarray(values, dtype=float)
        is_narrow = len(self.shift) <= _MAX_COLUMN_MAJOR_FEATURES
        return np.subtract(values, self.shift, order="F" if is_narrow else "K")

    def get_column(self, index: int) -> FloatArray:
        return self.values[:, index]

    # `dot` releases the GIL, which `@` does not here, but it copies a strided array.
    def matvec(self, multipliers: FloatArray) -> FloatArray:
        values = self.values
        return values.dot(multipliers) if values.flags.forc else values @ multipliers

    def rmatvec(self, weights: FloatArray) -> FloatArray:
        return weights.dot(self.values) if self.values.flags.forc else weights @ self.values

    def compute_square_sums(self, weights: FloatArray | None) -> FloatArray:
        if weights is not None:
            return np.einsum("i,ij,ij->j", weights, self.values, self.values)
        if len(self.values) < _MIN_STACKED_ROWS:
            return np.vecdot(self.values.T, self.values.T)
        stacked, shape = self._stack_rows()
        return np.einsum("ij,ij->j", stacked, stacked).reshape(shape).sum(axis=0)

    def compute_gram(self, weights: FloatArray, mean: FloatArray) -> FloatArray:
        row_count, width = self.values.shape
        step = max(TEMPORARY_ELEMENTS // (width + 1), STACKED_ROW_COUNT * width)
        if row_count <= 2 * step:
            return _compute_gram(self.values, weights, mean)
        means, gram = np.broadcast_to(mean, self.values.shape), np.zeros((width, width))
        for start in range(0, row_count, step):
            rows = slice(start, start + step)
            gram += _compute_gram(self.values[rows], weights[rows], means[rows])
        return gram

    def compute_segmented_gram(
        self, segments: Segments, probabilities: FloatArray, weights: FloatArray
    ) -> FloatArray:
        means = segments.compute_means(self.values, probabilities)
        return self.compute_gram(weights, means.take(segments.labels, 0))

    def compute_column_ranges(self) -> tuple[FloatArray, FloatArray]:
        stacked, shape = self._stack_rows()
        minimum = stacked.min(axis=0).reshape(shape).min(axis=0)
        return minimum, stacked.max(axis=0).reshape(shape).max(axis=0)

    def _stack_rows(self) -> tuple[FloatArray, tuple[int, int]]:
        """Return a view with several rows side by side, and the shape of one such row."""
        row_count, width = self.values.shape
        depth = math.gcd(row_count, STACKED_ROW_COUNT) if self.values.flags.c_contiguous else 1
        return self.values.reshape(row_count // depth, depth * width), (depth, width)


def _compute_gram(values: FloatArray, weights: FloatArray, mean: FloatArray) -> FloatArray:
    scaled = values - mean
    scaled *= np.sqrt(weights)[:, None]
    return scaled.T.dot(scaled)
