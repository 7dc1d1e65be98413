"""Features held in a SciPy sparse array."""

from functools import cached_property
from typing import Any

import numpy as np

from leastbias.core.features.segments import Segments
from leastbias.core.settings import CHUNK_ELEMENTS
from leastbias.types import FloatArray, IndexArray

# Each chunk returns dense results, so a large matrix is cut only as far as threads need.
_CHUNK_COUNT = 4


class SparseFeatures:
    """`values` is a ``scipy.sparse.csr_array`` of floats without duplicate entries."""

    is_dense = False

    def __init__(self, values: Any) -> None:
        self.values = values

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def chunk_row_count(self) -> int:
        row_count = self.values.shape[0]
        if self.values.nnz < CHUNK_ELEMENTS // 2:
            return row_count
        return row_count // _CHUNK_COUNT + 1

    def select_rows(self, indices: IndexArray | slice) -> "SparseFeatures":
        if not isinstance(indices, slice):
            return SparseFeatures(self.values[indices])
        # Slicing the array itself would test the column of every entry.
        start, stop, _ = indices.indices(self.shape[0])
        pointers = self.values.indptr[start : stop + 1]
        entries = slice(pointers[0], pointers[-1])
        arrays = self.values.data[entries], self.values.indices[entries], pointers - pointers[0]
        return SparseFeatures(type(self.values)(arrays, (stop - start, self.shape[1])))

    def shift_columns(self, center: FloatArray) -> tuple["SparseFeatures", FloatArray]:
        # A column that contains a zero has no large offset to lose precision to.
        row_count, feature_count = self.shape
        is_full = np.bincount(self.values.indices, minlength=feature_count) == row_count
        shift = np.where(is_full, center, 0.0)
        if not shift.any():
            return self, shift
        shifted = self._replace_entries(self.values.data - shift[self.values.indices])
        return SparseFeatures(shifted), shift

    def materialize(self) -> "SparseFeatures":
        return self

    def to_dense(self) -> FloatArray:
        return self.values.toarray()

    def get_column(self, index: int) -> FloatArray:
        return self.values[:, [index]].toarray().ravel()

    def matvec(self, multipliers: FloatArray) -> FloatArray:
        return self.values @ multipliers

    def rmatvec(self, weights: FloatArray) -> FloatArray:
        return self._transpose @ weights

    def compute_square_sums(self, weights: FloatArray | None) -> FloatArray:
        return self._squares.rmatvec(np.ones(self.shape[0]) if weights is None else weights)

    def compute_gram(self, weights: FloatArray, mean: FloatArray) -> FloatArray:
        entry_weights = weights.repeat(np.diff(self.values.indptr))
        weighted = self._replace_entries(self.values.data * entry_weights)
        return (self._transpose @ weighted).toarray() - np.outer(weights.sum() * mean, mean)

    def compute_segmented_gram(
        self, segments: Segments, probabilities: FloatArray, weights: FloatArray
    ) -> FloatArray:
        origin = np.zeros(self.shape[1])
        means = SparseFeatures(segments.compute_means(self.values, probabilities))
        return self.compute_gram(weights, origin) - means.compute_gram(segments.counts, origin)

    def compute_column_ranges(self) -> tuple[FloatArray, FloatArray]:
        columns = self.values.tocsc()
        return columns.min(axis=0).toarray().ravel(), columns.max(axis=0).toarray().ravel()

    @cached_property
    def _transpose(self) -> Any:
        return self.values.T

    @cached_property
    def _squares(self) -> "SparseFeatures":
        return SparseFeatures(self._replace_entries(self.values.data**2))

    def _replace_entries(self, entries: FloatArray) -> Any:
        return type(self.values)((entries, self.values.indices, self.values.indptr), self.shape)
