"""Sums over rows with p = m clip(exp(−μ − λ·f)), and the intercept μ that makes Σ p = 1."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.dense import DenseFeatures
from leastbias.core.features.sources import BlockSource
from leastbias.core.objectives.ratios import RatioBounds
from leastbias.parallel import map_parallel
from leastbias.types import FloatArray

# How closely Σ p must equal one: the round-off of the sum, with room for that of the bounds.
NORMALIZATION_TOLERANCE = 2e-12
# Enough to bracket any intercept and then bisect to the last digit.
_MAX_INTERCEPT_ITERATIONS = 200
# A longer shift of μ is evaluated afresh, since the old sums may have underflowed.
_MAX_EXACT_SHIFT = 1.0


class ClippedSums(NamedTuple):
    total: float  # Σ p
    free: float  # Σ p over the rows strictly within the bounds
    value: float
    feature_sums: FloatArray
    free_mean: FloatArray
    compute_free_gram: Callable[[], FloatArray]
    distance_to_bound: float  # the least over the rows, in logarithm

    def allows_shift(self, shift: float) -> bool:
        """Return whether `shift_intercept` is exact, because no row crosses a bound."""
        return abs(shift) <= min(self.distance_to_bound, _MAX_EXACT_SHIFT)

    def shift_intercept(self, shift: float) -> "ClippedSums":
        """Return the sums at μ + shift."""
        factor = np.exp(-shift)
        change = (factor - 1) * self.free
        return ClippedSums(
            self.total + change,
            self.free + change,
            self.value + change - shift * (self.total - self.free),
            self.feature_sums + change * self.free_mean,
            self.free_mean,
            lambda: factor * self.compute_free_gram(),
            self.distance_to_bound - abs(shift),
        )


class ClippedWeights(NamedTuple):
    """The weights at one λ, as a function of μ. The prior is divided by exp(`log_total`)."""

    multipliers: FloatArray
    bounds: RatioBounds
    log_total: float

    def normalize(self, source: BlockSource, intercept: float) -> tuple[float, ClippedSums]:
        """Return the μ at which Σ p = 1 and the sums there, starting from `intercept`."""
        if source.is_in_memory:
            return _find_intercept(partial(self.sum_block, source.local_block), intercept)
        return _find_intercept(_StreamedSums(source, self).compute_sums, intercept)

    def sum_block(self, block: FeatureBlock, intercept: float) -> ClippedSums:
        return _add_sums(block.map_chunks(lambda chunk, _: self._sum_chunk(chunk, intercept)))

    @np.errstate(over="ignore", invalid="ignore")  # a trial step may be far too long
    def _sum_chunk(self, chunk: FeatureBlock, intercept: float) -> ClippedSums:
        features, log_total = chunk.features, self.log_total
        log_prior = -log_total if chunk.log_prior is None else chunk.log_prior - log_total
        unclipped = features.matvec(-self.multipliers) - intercept
        log_ratios = self.bounds.clip_logs(unclipped)
        probabilities = np.exp(log_ratios + log_prior)
        free_probabilities = probabilities * (log_ratios == unclipped)
        total, free = probabilities.sum(), free_probabilities.sum()
        free_mean = features.rmatvec(free_probabilities) / (free or 1.0)
        return ClippedSums(
            total,
            free,
            total + probabilities @ (unclipped - log_ratios),
            features.rmatvec(probabilities),
            free_mean,
            partial(features.compute_gram, free_probabilities, free_mean),
            self.compute_distances(unclipped).min(),
        )

    def compute_distances(self, unclipped: FloatArray) -> FloatArray:
        """Return the distance from each log ratio to the nearer bound."""
        log_low, log_high = self.bounds.log_limits
        return np.minimum(np.abs(unclipped - log_low), np.abs(unclipped - log_high))


class _StreamedSums:
    """The sums of streamed rows at several μ, usually from one pass.

    The pass returns the rows nearest a bound, and the sums of the others. Those sums can be shifted
    exactly to any μ at which none of their rows crosses a bound.
    """

    def __init__(self, source: BlockSource, weights: ClippedWeights) -> None:
        self._source, self._weights = source, weights
        self._last_pass: tuple[float, ClippedSums, FeatureBlock] | None = None

    def compute_sums(self, intercept: float) -> ClippedSums:
        last_pass = self._last_pass
        if last_pass is None or not last_pass[1].allows_shift(intercept - last_pass[0]):
            last_pass = self._last_pass = intercept, *self._read_partitions(intercept)
        origin, distant_sums, near_rows = last_pass
        near_sums = self._weights.sum_block(near_rows, intercept)
        return _add_sums([distant_sums.shift_intercept(intercept - origin), near_sums])

    def _read_partitions(self, intercept: float) -> tuple[ClippedSums, FeatureBlock]:
        # As many rows return as the source's sample has.
        fraction = self._source.local_block.row_count / self._source.prior.row_count
        parts = self._source.map_blocks(
            partial(_split_partition, self._weights, intercept, fraction)
        )
        sums, rows, log_priors = zip(*parts, strict=True)
        near_rows = FeatureBlock(DenseFeatures(np.vstack(rows)), np.concatenate(log_priors))
        return _add_sums(sums), near_rows


@np.errstate(over="ignore", invalid="ignore")  # a trial step may be far too long
def _split_partition(
    weights: ClippedWeights, intercept: float, fraction: float, block: FeatureBlock
) -> tuple[ClippedSums, FloatArray, FloatArray]:
    """Return the sums without the `fraction` of rows nearest a bound, and those rows with ln m."""
    distances = weights.compute_distances(block.matvec(-weights.multipliers) - intercept)
    count = min(int(fraction * block.row_count) + 1, block.row_count)
    order = distances.argpartition(min(count, block.row_count - 1))
    near_indices, log_prior = order[:count], block.get_log_prior().copy()
    log_prior[near_indices] = -np.inf
    sums = weights.sum_block(FeatureBlock(block.features, log_prior), intercept)
    sums = sums._replace(
        compute_free_gram=sums.compute_free_gram().copy,  # the partition is not read again for it
        distance_to_bound=distances[order[count]] if count < block.row_count else np.inf,
    )
    return sums, block.get_dense_rows(near_indices), block.get_log_prior(near_indices)


def _find_intercept(
    compute_sums: Callable[[float], ClippedSums], intercept: float
) -> tuple[float, ClippedSums]:
    """Solve Σ p = 1. A step is exact unless a row crosses a bound; a bracket safeguards it."""
    lower, upper, stride = -np.inf, np.inf, 1.0
    sums, previous_error = compute_sums(intercept), np.inf
    for _ in range(_MAX_INTERCEPT_ITERATIONS):
        if not (error := abs(sums.total - 1)) > NORMALIZATION_TOLERANCE:
            break
        if sums.total > 1:
            lower = intercept
        else:
            upper = intercept
        candidate = np.nan
        required = 1 - sums.total + sums.free
        # Where the logits are far apart, each step would only move a few rows to their bound.
        if error < previous_error / 2 and 0 < sums.free < np.inf and required > 0:
            candidate = intercept + np.log(sums.free) - np.log(required)
        if sums.allows_shift(shift := candidate - intercept):
            return candidate, sums.shift_intercept(shift)
        if not lower < candidate < upper:
            if np.isfinite(upper - lower):
                candidate = (lower + upper) / 2
            else:
                candidate = intercept + np.copysign(stride + abs(intercept), sums.total - 1)
                stride *= 4
        if not lower < candidate < upper:
            break
        intercept, sums, previous_error = candidate, compute_sums(candidate), error
    return intercept, sums


def _add_sums(parts: Sequence[ClippedSums]) -> ClippedSums:
    if len(parts) == 1:
        return parts[0]
    totals, frees, values, feature_sums, means, _, distances = zip(*parts, strict=True)

    def compute_free_gram() -> FloatArray:
        between = (means - mean) * np.sqrt(frees)[:, None]
        return sum(map_parallel(lambda part: part.compute_free_gram(), parts), between.T @ between)

    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.array(frees) @ means / (sum(frees) or 1.0)
        feature_sum = np.sum(feature_sums, axis=0)
        return ClippedSums(
            sum(totals),
            sum(frees),
            sum(values),
            feature_sum,
            mean,
            compute_free_gram,
            min(distances),
        )
