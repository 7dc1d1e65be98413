"""Runs of adjacent rows, each with its own normalizing constant."""

from functools import cached_property
from typing import Any

import numpy as np

from leastbias.types import FloatArray, IndexArray

# With this many segments, finding each maximum costs more than ruling out overflow.
_MIN_UNSHIFTED_SEGMENTS = 200
# exp() of a smaller magnitude neither overflows nor underflows, even when summed.
_MAX_SAFE_LOGIT = 300.0
# `reduceat` is faster than `bincount` on segments that average more rows than this.
_MIN_REDUCEAT_LENGTH = 8
# Below this many elements a sparse product does not repay its construction.
_MIN_SPARSE_PRODUCT_ELEMENTS = 50_000


def sum_by_label(labels: IndexArray, values: FloatArray, length: int = 0) -> FloatArray:
    """Return the sum of the `values` that have each label."""
    sums: Any = np.bincount(labels, values, length)
    return sums


class Segments:
    """A division of the rows into groups.

    Parameters
    ----------
    sizes : ndarray of int
        The number of rows in each group; none is zero.
    counts : ndarray
        The number of draws from each group.
    """

    def __init__(self, sizes: IndexArray, counts: FloatArray) -> None:
        self.sizes, self.counts = sizes, counts
        self.starts: IndexArray = sizes.cumsum() - sizes
        self.labels: IndexArray = np.arange(len(sizes)).repeat(sizes)

    @cached_property
    def counts_by_row(self) -> FloatArray:
        return self.counts[self.labels]

    def compute_sums(self, values: FloatArray) -> FloatArray:
        if len(values) > _MIN_REDUCEAT_LENGTH * len(self.sizes):
            return np.add.reduceat(values, self.starts, dtype=float)
        return sum_by_label(self.labels, values)

    def compute_softmax(self, logits: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return ln Z for each group, and each row's probability within its group."""
        maxima = None
        if (
            len(self.sizes) < _MIN_UNSHIFTED_SEGMENTS
            or not -_MAX_SAFE_LOGIT < logits.min() <= logits.max() < _MAX_SAFE_LOGIT
        ):
            maxima = np.maximum.reduceat(logits, self.starts)
            logits = logits - maxima.repeat(self.sizes)
        weights = np.exp(logits)
        totals = self.compute_sums(weights)
        weights /= totals.repeat(self.sizes)
        return np.log(totals) if maxima is None else maxima + np.log(totals), weights

    def compute_log_softmax(self, logits: FloatArray) -> FloatArray:
        shifted = logits - np.maximum.reduceat(logits, self.starts)[self.labels]
        return shifted - self.compute_softmax(shifted)[0][self.labels]

    def find_argmin(self, values: FloatArray) -> IndexArray:
        """Return the index of the first row of minimum value in each group."""
        ties = (values == np.minimum.reduceat(values, self.starts)[self.labels]).nonzero()[0]
        return ties[ties.searchsorted(self.starts)]

    def select_rows(self, indices: IndexArray) -> "Segments":
        """Return the groups of the rows at the sorted `indices`, without those left empty."""
        sizes = np.bincount(self.labels[indices], minlength=len(self.sizes))
        return Segments(sizes[sizes > 0], self.counts[sizes > 0])

    def compute_means(self, values: Any, probabilities: FloatArray) -> Any:
        """Return each group's mean of the rows of a dense or sparse matrix."""
        if isinstance(values, np.ndarray) and values.size < _MIN_SPARSE_PRODUCT_ELEMENTS:
            return np.add.reduceat(values * probabilities[:, None], self.starts)
        from scipy.sparse import csr_array

        row_count = len(probabilities)
        entries = probabilities, np.arange(row_count), np.append(self.starts, row_count)
        return csr_array(entries, (len(self.sizes), row_count)) @ values
