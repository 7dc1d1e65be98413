"""Observed choices among the rows of many groups, such as candidates in tableaux."""

from copy import copy
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.dense import STACKED_ROW_COUNT, TEMPORARY_ELEMENTS, DenseFeatures
from leastbias.core.features.segments import Segments, sum_by_label
from leastbias.core.linear_algebra import ROUNDOFF_MARGIN, is_well_conditioned
from leastbias.core.objectives.log_sum_exp import evaluate_block
from leastbias.core.protocols import RowEvaluation
from leastbias.core.scaling import compute_roundoff
from leastbias.core.settings import MAX_DENSE_HESSIAN_FEATURES, MIN_SUBSAMPLING_GAIN
from leastbias.types import FloatArray, IndexArray

# With fewer groups, looking for identical ones costs more than it saves.
_MIN_DEDUPLICATED_GROUPS = 200
# Deduplication does not repay its copy if a larger fraction of the groups is distinct.
_MAX_DISTINCT_FRACTION = 0.8
# Below this many rows, a plain reduction is faster than one over stacked rows.
_MIN_STACKED_ROWS = 200
# The rows that the quick test of identifiability samples: per feature, and in addition.
_RANK_SAMPLE_ROWS_PER_FEATURE, _RANK_SAMPLE_ROWS = 20, 500
# A subsample has this many groups for each weight, and this many more.
_SUBSAMPLE_GROUPS_PER_FEATURE, _SUBSAMPLE_GROUPS = 20, 200


class ConditionalLogit:
    """The log likelihood Σ count·ln p, with p ∝ exp(−w·f) within each group.

    Identical groups are merged and unobserved groups are dropped. Features are then measured from
    those of their group's most frequent row, which keeps every digit where that row is nearly
    certain.

    Parameters
    ----------
    features : ndarray of shape (rows, features)
        Of any real type.
    counts : ndarray of shape (rows,)
        With a positive sum.
    sizes : ndarray of int
        The number of rows in each group.

    Attributes
    ----------
    block : FeatureBlock
        The rows that remain, with their `values`, `counts` and `segments`.
    observed : ndarray
        Σ count·f.
    scale : ndarray
        The largest magnitude of each feature, or 1.
    """

    def __init__(self, features: NDArray[Any], counts: FloatArray, sizes: IndexArray) -> None:
        merged_indices = None
        if len(sizes) > _MIN_DEDUPLICATED_GROUPS:
            features, sizes, merged_indices = _deduplicate_groups(features, sizes)
        self._features, self._sizes, self._merged_indices = features, sizes, merged_indices
        self._set_counts(counts)

    def replace_counts(self, counts: FloatArray) -> "ConditionalLogit":
        """Return the same rows with other counts, without deduplicating them again."""
        other = self._copy_without_cache()
        other._set_counts(counts)
        return other

    def draw_subsample(self) -> "ConditionalLogit | None":
        """Return evenly spaced groups with the same total count, or None if that saves no time."""
        group_count = _SUBSAMPLE_GROUPS_PER_FEATURE * len(self.scale) + _SUBSAMPLE_GROUPS
        stride = len(self.segments.sizes) // group_count
        if stride < MIN_SUBSAMPLING_GAIN:
            return None
        indices = np.flatnonzero(self.segments.labels % stride == 0)
        other, counts = self._copy_without_cache(), self.counts[indices]
        other._features, other._sizes = self.values[indices], self.segments.sizes[::stride]
        other._merged_indices = None
        other._set_counts(counts * (self.block.total_count / counts.sum()))
        return other

    def _copy_without_cache(self) -> "ConditionalLogit":
        other = copy(self)
        for cached_name in ("roundoff", "is_identified"):
            vars(other).pop(cached_name, None)
        return other

    def _set_counts(self, counts: FloatArray) -> None:
        features, sizes = self._features, self._sizes
        if self._merged_indices is not None:
            counts = sum_by_label(self._merged_indices, counts)
        segments = Segments(sizes, np.add.reduceat(counts, sizes.cumsum() - sizes))
        references, indices = segments.find_argmin(-counts)[segments.labels], None
        if not segments.counts.all():
            indices = segments.counts_by_row.nonzero()[0]
            segments = segments.select_rows(indices)
            counts, references = counts[indices], references[indices]
        values = np.empty((len(counts), features.shape[1]))
        step = STACKED_ROW_COUNT * (TEMPORARY_ELEMENTS // STACKED_ROW_COUNT // values.shape[1] + 1)

        def fill_rows(start: int) -> FloatArray:
            rows = slice(start, start + step)
            raw = features[rows] if indices is None else features.take(indices[rows], 0)
            np.subtract(raw, features.take(references[rows], 0), out=values[rows], dtype=float)
            return _compute_max_abs(values[rows])

        max_abs = reduce(np.maximum, map(fill_rows, range(0, len(counts), step)))
        self.values, self.counts, self.segments = values, counts, segments
        self.block = FeatureBlock(DenseFeatures(values), None, segments)
        self.observed: FloatArray = np.einsum("i,ij", counts, values)
        self.scale: FloatArray = max_abs + (max_abs == 0)

    def evaluate(self, weights: FloatArray) -> RowEvaluation:
        """Evaluate minus the log likelihood."""
        partition = evaluate_block(self.block, weights)
        return RowEvaluation(
            partition.value + float(weights @ self.observed),
            partition.gradient + self.observed,
            partition.compute_hessian,
            partition.compute_probabilities,
            partition.compute_log_probabilities,
        )

    def compute_log_likelihood(self, weights: FloatArray) -> float:
        return 0.0 - self.evaluate(weights).value

    def compute_information(self, weights: FloatArray) -> FloatArray:
        """Return the Hessian of minus the log likelihood as a matrix, however large."""

        def compute_chunk_hessian(chunk: FeatureBlock, _: slice) -> FloatArray:
            return np.asarray(evaluate_block(chunk, weights, matrix_free=False).compute_hessian())

        return reduce(np.add, self.block.map_chunks(compute_chunk_hessian))

    @cached_property
    def roundoff(self) -> FloatArray:
        """The round-off in each feature, as given."""
        return compute_roundoff(_compute_max_abs(self._features), self.scale)

    @cached_property
    def is_identified(self) -> bool:
        """Whether a sample of the observed rows has full rank, so the maximum is finite and unique.

        False does not prove the opposite.
        """
        observed_indices, feature_count = self.counts.nonzero()[0], len(self.scale)
        max_rank = len(observed_indices) - len(self.segments.sizes)
        if max_rank < feature_count or feature_count > MAX_DENSE_HESSIAN_FEATURES:
            return False
        sample_size = _RANK_SAMPLE_ROWS_PER_FEATURE * feature_count + _RANK_SAMPLE_ROWS
        sample = self.values.take(observed_indices[:: len(observed_indices) // sample_size + 1], 0)
        gram = sample.T.dot(sample) / len(sample)
        rms = np.sqrt(gram.diagonal())
        if not rms.all():
            return False
        return is_well_conditioned(gram, ROUNDOFF_MARGIN * (self.roundoff / rms).max())


def _compute_max_abs(values: NDArray[Any]) -> FloatArray:
    if len(values) < _MIN_STACKED_ROWS:
        return np.maximum.reduce(np.abs(values, dtype=float))
    stop = len(values) // STACKED_ROW_COUNT * STACKED_ROW_COUNT
    candidates = np.vstack([*DenseFeatures(values[:stop]).compute_column_ranges(), values[stop:]])
    return np.abs(candidates, dtype=float).max(axis=0)


def _deduplicate_groups(
    features: NDArray[Any], sizes: IndexArray
) -> tuple[NDArray[Any], IndexArray, IndexArray | None]:
    """Return the distinct groups, their sizes, and each row's index among their rows."""
    segments, width = Segments(sizes, np.ones(len(sizes))), features.shape[1]
    offsets = np.arange(len(features)) - segments.starts[segments.labels]
    # Coefficients with no simple relation between them, so that different groups hash apart.
    coefficients = np.sin(np.arange(1.0, width + sizes.max() + 2) ** 2)
    row_hashes = FeatureBlock(DenseFeatures(features)).matvec(coefficients[:width])
    hashes = segments.compute_sums((row_hashes + coefficients[-1]) * coefficients[width:][offsets])
    order = hashes.argsort()
    is_first = np.append(True, np.diff(hashes[order]) != 0)
    if is_first.mean() > _MAX_DISTINCT_FRACTION:
        return features, sizes, None
    classes = np.empty_like(order)
    classes[order] = is_first.cumsum() - 1
    representatives = order[is_first]
    distinct = Segments(sizes[representatives], segments.counts[representatives])
    merged_indices = distinct.starts[classes][segments.labels] + offsets
    displacements = (segments.starts[representatives] - distinct.starts)[distinct.labels]
    merged = features.take(np.arange(len(distinct.labels)) + displacements, 0)
    if (distinct.sizes[classes] != sizes).any() or (
        merged.take(merged_indices, 0) != features
    ).any():
        return features, sizes, None
    return merged, distinct.sizes, merged_indices
