"""Rows in partitions, on disk or on other machines, that are never in memory together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastbias.core.features.blocks import FeatureBlock, Result
from leastbias.core.features.dense import DenseFeatures
from leastbias.core.features.sources import PartitionMapper, PriorSummary, RowPredicate, RowView
from leastbias.types import BoolArray, FloatArray

# The size of the sample that stands for streamed rows (4 MB)...
_SAMPLE_ELEMENTS = 500_000
# ...which has at least this many rows for each feature, and counts as at least this wide.
_MIN_SAMPLE_FACTOR = 10


class _PartitionSummary(NamedTuple):
    mean: FloatArray
    variance: FloatArray
    prior: PriorSummary
    sample: FloatArray
    sample_log_prior: FloatArray  # raised so that the sample stands for the whole partition
    is_shiftable: BoolArray


@dataclass(frozen=True, eq=False)
class StreamedSource:
    """A `BlockSource` of ungrouped rows.

    `mean` and `std` are the unweighted moments from which `from_stream` derives the scaling.
    """

    map_partitions: PartitionMapper
    view: RowView
    sample_rows_per_partition: int
    max_block_row_count: int
    local_block: FeatureBlock
    prior: PriorSummary
    mean: FloatArray
    std: FloatArray
    is_shiftable: BoolArray

    is_in_memory = False

    @classmethod
    def from_partitions(
        cls, map_partitions: PartitionMapper, partition_count: int, feature_count: int
    ) -> "StreamedSource":
        """Summarize and sample the partitions, in one pass."""
        sample_row_count = max(
            _SAMPLE_ELEMENTS // max(feature_count, _MIN_SAMPLE_FACTOR),
            _MIN_SAMPLE_FACTOR * feature_count,
        )
        source = cls._summarize(map_partitions, RowView(), sample_row_count // partition_count + 1)
        assert source is not None
        return source

    @classmethod
    def _summarize(
        cls, map_partitions: PartitionMapper, view: RowView, sample_rows: int
    ) -> "StreamedSource | None":
        parts = map_partitions(view.wrap_function(lambda b: _summarize_partition(b, sample_rows)))
        if not parts:
            return None
        means, variances, priors, samples, log_priors, is_shiftable = zip(*parts, strict=True)
        row_counts, log_totals, log_minima = zip(*priors, strict=True)
        mean = np.average(means, 0, row_counts)
        std = np.sqrt(np.average(variances + (means - mean) ** 2, 0, row_counts))
        prior = PriorSummary(sum(row_counts), np.logaddexp.reduce(log_totals), min(log_minima))
        sample = FeatureBlock(DenseFeatures(np.vstack(samples)), np.concatenate(log_priors))
        return cls(
            map_partitions,
            view,
            sample_rows,
            max(row_counts),
            sample,
            prior,
            mean,
            std,
            is_shiftable[0],
        )

    def map_blocks(self, function: Callable[[FeatureBlock], Result]) -> Sequence[Result]:
        return self.map_partitions(self.view.wrap_function(function))

    def filter_rows(self, predicate: RowPredicate) -> "StreamedSource | None":
        view = self.view._replace(predicates=(*self.view.predicates, predicate))
        return self._summarize(self.map_partitions, view, self.sample_rows_per_partition)

    def shift_columns(self, center: FloatArray) -> tuple["StreamedSource", FloatArray]:
        assert self.view.shift is None and not self.view.predicates
        shift = center * self.is_shiftable
        view = RowView(shift)
        sample = view.shift_block(self.local_block)
        return replace(self, view=view, local_block=sample, mean=self.mean - shift), shift

    def transform_columns(self, matrix: FloatArray) -> "StreamedSource":
        view = self.view._replace(transform=matrix)
        return replace(self, view=view, local_block=view.transform_block(self.local_block))

    def compute_column_ranges(self) -> tuple[FloatArray, FloatArray]:
        ranges = np.array(self.map_blocks(FeatureBlock.compute_column_ranges))
        return ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)


def _summarize_partition(block: FeatureBlock, max_sample_rows: int) -> _PartitionSummary:
    sample = block if block.row_count <= max_sample_rows else block.draw_subsample(max_sample_rows)
    sample_rows = sample.features.to_dense()
    # Squares about a nearby point keep the digits of a small variance beside a large mean.
    shifted, shift = block.features.shift_columns(sample_rows[0])
    mean, mean_square = FeatureBlock(shifted).compute_moments()
    return _PartitionSummary(
        mean + shift,
        np.maximum(mean_square - mean**2, 0.0),
        PriorSummary.from_block(block),
        sample_rows,
        sample.get_log_prior() + np.log(block.row_count / sample.row_count),
        sample.features.shift_columns(np.ones(block.feature_count))[1] != 0,
    )
