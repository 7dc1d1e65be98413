"""Rows that are in memory together, processed in cache-sized chunks on several threads."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leastbias.core.features.base import StoredFeatures
from leastbias.core.features.dense import DenseFeatures
from leastbias.core.features.segments import Segments
from leastbias.parallel import limit_blas_threads, map_parallel
from leastbias.types import FloatArray, IndexArray

Result = TypeVar("Result")

# Vertices fetched beyond twice the dimension, so that low dimensions also need few passes.
_EXTRA_VERTEX_COUNT = 20


def get_working_set_size(dimension: int) -> int:
    """Return how many vertices to fetch at a time: about twice what a mixture needs."""
    return 2 * dimension + _EXTRA_VERTEX_COUNT


class Chunk(NamedTuple):
    """Consecutive rows of a block, not yet converted to float64 or shifted."""

    rows: slice
    features: StoredFeatures
    log_prior: FloatArray | None
    segments: Segments | None

    def materialize(self) -> "FeatureBlock":
        return FeatureBlock(self.features, self.log_prior, self.segments, single_chunk=True)


class FeatureBlock:
    """Rows of features with their prior.

    Parameters
    ----------
    features : StoredFeatures
    log_prior : ndarray, optional
        Finite: rows of zero prior are left out. By default the prior is 1.
    segments : Segments, optional
        By default the rows form one group with one draw.
    single_chunk : bool
        Whether to process all rows at once, however many there are.
    """

    def __init__(
        self,
        features: StoredFeatures,
        log_prior: FloatArray | None = None,
        segments: Segments | None = None,
        *,
        single_chunk: bool = False,
    ) -> None:
        self.row_count, self.feature_count = features.shape
        self.is_single_chunk = single_chunk or self.row_count <= features.chunk_row_count
        self.features = features.materialize() if self.is_single_chunk else features
        self.log_prior, self.segments = log_prior, segments
        self.total_count = 1.0 if segments is None else float(segments.counts.sum())

    @cached_property
    def chunks(self) -> list[Chunk]:
        """The division of the rows, which splits no group."""
        cuts = np.arange(0, self.row_count, self.features.chunk_row_count)
        parts: list[tuple[slice, Segments | None]]
        if (segments := self.segments) is None:
            parts = [(slice(*ends), None) for ends in pairwise([*cuts, self.row_count])]
        else:
            first_groups = [*np.unique(segments.labels[cuts]), len(segments.sizes)]
            starts = np.append(segments.starts, self.row_count)
            parts = [
                (slice(starts[a], starts[b]), Segments(segments.sizes[a:b], segments.counts[a:b]))
                for a, b in pairwise(first_groups)
            ]
        return [
            Chunk(rows, self.features.select_rows(rows), self._select_log_prior(rows), part)
            for rows, part in parts
        ]

    def _select_log_prior(self, indices: IndexArray | slice) -> FloatArray | None:
        return None if self.log_prior is None else self.log_prior[indices]

    def share_thread_pool(self) -> AbstractContextManager[Any]:
        """Return a context in which consecutive passes use one pool."""
        return nullcontext() if self.is_single_chunk else limit_blas_threads()

    def map_chunks(self, function: Callable[["FeatureBlock", slice], Result]) -> list[Result]:
        """Return `function(chunk, its rows)` for each chunk, in order."""
        if self.is_single_chunk:
            return [function(self, slice(None))]
        return map_parallel(lambda chunk: function(chunk.materialize(), chunk.rows), self.chunks)

    def matvec(self, multipliers: FloatArray) -> FloatArray:
        """Return λ·f for each row. `multipliers` may have a column for each of several λ."""
        return np.concatenate(self.map_chunks(lambda chunk, _: chunk.features.matvec(multipliers)))

    def rmatvec(self, weights: FloatArray) -> FloatArray:
        return np.sum(self.map_chunks(lambda chunk, rows: chunk.features.rmatvec(weights[rows])), 0)

    def compute_square_sums(self, weights: FloatArray) -> FloatArray:
        sums = self.map_chunks(lambda c, rows: c.features.compute_square_sums(weights[rows]))
        return np.sum(sums, axis=0)

    def compute_expected_counts(self, probabilities: FloatArray) -> FloatArray:
        if self.segments is None:
            return probabilities
        return probabilities * self.segments.counts_by_row

    def compute_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the unweighted mean of each feature and of its square."""

        def compute_sums(chunk: FeatureBlock, _: slice) -> tuple[FloatArray, FloatArray]:
            features = chunk.features
            return features.rmatvec(np.ones(chunk.row_count)), features.compute_square_sums(None)

        means = np.add.reduce(self.map_chunks(compute_sums)) / self.row_count
        return means[0], means[1]

    def compute_column_ranges(self) -> tuple[FloatArray, FloatArray]:
        ranges = np.array(self.map_chunks(lambda chunk, _: chunk.features.compute_column_ranges()))
        return ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)

    def get_column(self, index: int) -> FloatArray:
        return np.concatenate(self.map_chunks(lambda chunk, _: chunk.features.get_column(index)))

    def get_dense_rows(self, indices: IndexArray) -> FloatArray:
        return self.features.select_rows(indices).to_dense()

    def get_log_prior(self, indices: IndexArray | slice = slice(None)) -> FloatArray:
        """Return ln m for some rows, as an array even if the prior is uniform."""
        log_prior = (
            np.broadcast_to(0.0, self.row_count) if self.log_prior is None else self.log_prior
        )
        return log_prior[indices]

    def select_rows(self, indices: IndexArray) -> "FeatureBlock":
        segments = None if self.segments is None else self.segments.select_rows(indices)
        features = self.features.select_rows(indices)
        return FeatureBlock(features, self._select_log_prior(indices), segments)

    def replace_features(self, features: StoredFeatures) -> "FeatureBlock":
        return FeatureBlock(features, self.log_prior, self.segments)

    def transform_columns(self, matrix: FloatArray) -> "FeatureBlock":
        """Return the same rows with the features f·matrix, as a dense copy."""
        return self.replace_features(DenseFeatures(self.matvec(matrix)))

    def remove_weights(self) -> "FeatureBlock":
        """Return the same rows, each with an expected count of one at λ = 0."""
        segments = self.segments
        if segments is not None:
            segments = Segments(segments.sizes, segments.sizes.astype(float))
        return FeatureBlock(self.features, None, segments, single_chunk=self.is_single_chunk)

    def draw_subsample(self, row_count: int) -> "FeatureBlock":
        """Return a stratified sample of ungrouped rows, the same on every call."""
        stride = self.row_count // row_count
        offsets = np.random.default_rng(0).integers(stride, size=row_count)
        indices = np.arange(row_count) * stride + offsets
        features = self.features.select_rows(indices)
        return FeatureBlock(features, self._select_log_prior(indices), single_chunk=True)

    def subtract_means(self, values: FloatArray, probabilities: FloatArray) -> FloatArray:
        """Return `values` less their group's mean under `probabilities`."""
        if self.segments is None:
            return values - probabilities @ values
        return values - self.segments.compute_sums(probabilities * values)[self.segments.labels]

    def subtract_minima(self, values: FloatArray) -> FloatArray:
        """Return `values` less their group's minimum."""
        if self.segments is None:
            return values - values.min()
        return values - np.minimum.reduceat(values, self.segments.starts)[self.segments.labels]

    def find_extreme_points(self, direction: FloatArray) -> FloatArray:
        """Return attainable expectations, including one that minimizes direction·E[f]."""
        projections = self.matvec(direction)
        if self.segments is not None:
            lowest_rows = self.features.select_rows(self.segments.find_argmin(projections))
            return lowest_rows.materialize().rmatvec(self.segments.counts)[None]
        count = get_working_set_size(self.feature_count)
        return self.get_dense_rows(projections.argpartition(min(count, self.row_count - 1))[:count])
