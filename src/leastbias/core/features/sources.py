"""All rows of a problem: the protocol, and its implementation by one block in memory."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from leastbias.core.features.blocks import FeatureBlock
from leastbias.types import BoolArray, FloatArray, IndexArray

Result = TypeVar("Result")
RowPredicate = Callable[[FeatureBlock], BoolArray]
# Runs a function on each partition, wherever it is, and returns the results that are not None.
PartitionMapper = Callable[[Callable[[FeatureBlock], Any]], Sequence[Any]]


class PriorSummary(NamedTuple):
    row_count: int
    log_total: float  # ln Σ m
    log_minimum: float

    @classmethod
    def from_block(cls, block: FeatureBlock) -> "PriorSummary":
        if (log_prior := block.log_prior) is None:
            return cls(block.row_count, np.log(block.row_count), 0.0)
        maximum = log_prior.max()
        log_total = maximum + np.log(np.exp(log_prior - maximum).sum())
        return cls(block.row_count, log_total, log_prior.min())


class RowView(NamedTuple):
    """The shift, filters and linear map that are applied, in that order, to a partition."""

    shift: FloatArray | None = None
    predicates: tuple[RowPredicate, ...] = ()
    transform: FloatArray | None = None

    def shift_block(self, block: FeatureBlock) -> FeatureBlock:
        if self.shift is None:
            return block
        return block.replace_features(block.features.shift_columns(self.shift)[0])

    def compute_mask(self, shifted_block: FeatureBlock) -> BoolArray:
        mask = np.ones(shifted_block.row_count, bool)
        for predicate in self.predicates:
            mask &= predicate(shifted_block)
        return mask

    def transform_block(self, shifted_block: FeatureBlock) -> FeatureBlock:
        if self.transform is None:
            return shifted_block
        return shifted_block.transform_columns(self.transform)

    def wrap_function(
        self, function: Callable[[FeatureBlock], Result]
    ) -> Callable[[FeatureBlock], Result | None]:
        def apply_to_view(block: FeatureBlock) -> Result | None:
            block = self.shift_block(block)
            if self.predicates:
                indices = np.flatnonzero(self.compute_mask(block))
                if not indices.size:
                    return None
                block = block.select_rows(indices)
            return function(self.transform_block(block))

        return apply_to_view


class BlockSource(Protocol):
    """Rows that are visited one block at a time. Only sums and a few rows return from a block."""

    @property
    def is_in_memory(self) -> bool: ...

    @property
    def local_block(self) -> FeatureBlock:
        """All rows if they are in memory, and otherwise a sample of them."""

    @property
    def max_block_row_count(self) -> int: ...

    @property
    def prior(self) -> PriorSummary: ...

    @property
    def view(self) -> RowView:
        """How the blocks derive from those that were read. In memory it has only the transform."""

    def map_blocks(self, function: Callable[[FeatureBlock], Result]) -> Sequence[Result]: ...

    def filter_rows(self, predicate: RowPredicate) -> "BlockSource | None":
        """Return the rows that satisfy `predicate`, or None if there are none."""

    def shift_columns(self, center: FloatArray) -> tuple["BlockSource", FloatArray]:
        """Return the rows less a shift, and that shift; see `StoredFeatures.shift_columns`."""

    def transform_columns(self, matrix: FloatArray) -> "BlockSource":
        """Return the rows with the features f·matrix, which cannot be filtered or shifted again."""

    def compute_column_ranges(self) -> tuple[FloatArray, FloatArray]: ...


class InMemorySource:
    """One block. After `filter_rows`, `row_indices` locates its rows in the original block.

    `transform` is the matrix that `transform_columns` has already applied.
    """

    is_in_memory = True

    def __init__(
        self,
        local_block: FeatureBlock,
        row_indices: IndexArray | None = None,
        transform: FloatArray | None = None,
    ) -> None:
        self.local_block, self.row_indices = local_block, row_indices
        self.view = RowView(transform=transform)

    @property
    def max_block_row_count(self) -> int:
        return self.local_block.row_count

    @cached_property
    def prior(self) -> PriorSummary:
        return PriorSummary.from_block(self.local_block)

    def map_blocks(self, function: Callable[[FeatureBlock], Result]) -> list[Result]:
        return [function(self.local_block)]

    def filter_rows(self, predicate: RowPredicate) -> "InMemorySource | None":
        indices = np.flatnonzero(predicate(self.local_block))
        if not indices.size:
            return None
        original_indices = indices if self.row_indices is None else self.row_indices[indices]
        return InMemorySource(self.local_block.select_rows(indices), original_indices)

    def shift_columns(self, center: FloatArray) -> tuple["InMemorySource", FloatArray]:
        features, shift = self.local_block.features.shift_columns(center)
        return InMemorySource(self.local_block.replace_features(features), self.row_indices), shift

    def transform_columns(self, matrix: FloatArray) -> "InMemorySource":
        return InMemorySource(self.local_block.transform_columns(matrix), self.row_indices, matrix)

    def compute_column_ranges(self) -> tuple[FloatArray, FloatArray]:
        return self.local_block.compute_column_ranges()
