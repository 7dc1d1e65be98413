"""Σ_g N_g ln Σ_i m(i) exp(−λ·f(i)) over a block, with gradient −E[f] and Hessian Cov[f]."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from leastbias.core.features.blocks import Chunk, FeatureBlock
from leastbias.core.features.sources import PartitionMapper
from leastbias.core.protocols import Evaluation, Hessian, HessianOperator, RowEvaluation
from leastbias.core.settings import MAX_DENSE_HESSIAN_FEATURES
from leastbias.parallel import map_parallel
from leastbias.types import FloatArray


def evaluate_block(
    block: FeatureBlock, multipliers: FloatArray, *, matrix_free: bool | None = None
) -> RowEvaluation:
    """Evaluate ln Z. By default the Hessian is matrix-free only if the features are many."""
    if matrix_free is None:
        matrix_free = block.feature_count > MAX_DENSE_HESSIAN_FEATURES
    compute_logs = partial(compute_log_probabilities, block, multipliers)
    if block.is_single_chunk:
        value, mean, probabilities = _compute_softmax(block, multipliers)
        compute_hessian = partial(_compute_hessian, block, probabilities, mean, matrix_free)
        return RowEvaluation(value, -mean, compute_hessian, lambda: probabilities, compute_logs)

    def evaluate_chunk(chunk: Chunk) -> tuple[Evaluation, FloatArray]:
        value, mean, probabilities = _compute_softmax(chunk.materialize(), multipliers)

        # Materializing again keeps converted copies of all chunks from being alive at once.
        def compute_hessian() -> Hessian:
            return _compute_hessian(chunk.materialize(), probabilities, mean, matrix_free)

        return Evaluation(value, -mean, compute_hessian), probabilities

    evaluations, parts = zip(*map_parallel(evaluate_chunk, block.chunks), strict=True)
    total, weights = combine_evaluations(evaluations, is_additive=block.segments is not None)

    def compute_probabilities() -> FloatArray:
        probabilities = np.empty(block.row_count)
        for chunk, part, weight in zip(block.chunks, parts, weights, strict=True):
            np.multiply(part, weight, out=probabilities[chunk.rows])
        return probabilities

    return RowEvaluation(
        total.value, total.gradient, total.compute_hessian, compute_probabilities, compute_logs
    )


def compute_logits(block: FeatureBlock, multipliers: FloatArray) -> FloatArray:
    """Return ln m − λ·f for each row."""
    logits = block.matvec(-multipliers)
    if block.log_prior is not None:
        logits += block.log_prior
    return logits


def compute_log_probabilities(block: FeatureBlock, multipliers: FloatArray) -> FloatArray:
    """Return ln p for each row, exact also where p underflows."""
    logits = compute_logits(block, multipliers)
    if block.segments is not None:
        return block.segments.compute_log_softmax(logits)
    logits -= logits.max()
    return logits - np.log(np.exp(logits).sum())


def _compute_softmax(
    chunk: FeatureBlock, multipliers: FloatArray
) -> tuple[float, FloatArray, FloatArray]:
    features, segments = chunk.features, chunk.segments
    logits = features.matvec(-multipliers)
    if chunk.log_prior is not None:
        logits += chunk.log_prior
    if segments is not None:
        log_totals, probabilities = segments.compute_softmax(logits)
        mean = features.rmatvec(probabilities * segments.counts_by_row)
        return float(segments.counts.dot(log_totals)), mean, probabilities
    maximum = np.maximum.reduce(logits)
    logits -= maximum
    probabilities = np.exp(logits, out=logits)
    total = np.add.reduce(probabilities)
    probabilities *= 1 / total
    return float(maximum + np.log(total)), features.rmatvec(probabilities), probabilities


def _compute_hessian(
    chunk: FeatureBlock, probabilities: FloatArray, mean: FloatArray, matrix_free: bool
) -> Hessian:
    features, weights = chunk.features, chunk.compute_expected_counts(probabilities)
    if matrix_free:

        def matvec(vector: FloatArray) -> FloatArray:
            deviations = chunk.subtract_means(features.matvec(vector), probabilities)
            return features.rmatvec(weights * deviations)

        diagonal = features.compute_square_sums(weights) - mean**2 / chunk.total_count
        return HessianOperator(matvec, diagonal)
    if chunk.segments is None:
        return features.compute_gram(probabilities, mean)
    return features.compute_segmented_gram(chunk.segments, probabilities, weights)


def combine_evaluations(
    evaluations: Sequence[Evaluation], *, is_additive: bool = False
) -> tuple[Evaluation, FloatArray]:
    """Return ln Z of all rows from that of disjoint parts, and the weight of each part.

    Parts that hold whole groups are additive. Parts of one group mix in proportion to their Z.
    """
    values = np.array([evaluation.value for evaluation in evaluations])
    gradients = np.array([evaluation.gradient for evaluation in evaluations])
    if is_additive:
        value, weights = values.sum(), np.ones(len(values))
    else:
        value, weights = np.logaddexp.reduce(values), np.exp(values - values.max())
        weights /= weights.sum()
    gradient = weights @ gradients

    def compute_hessian() -> Hessian:
        # The law of total covariance: within the parts, plus between their means.
        between = (gradients - gradient) * np.sqrt(0.0 if is_additive else weights[:, None])
        within: list[Any] = map_parallel(lambda part: part.compute_hessian(), evaluations)
        pairs = list(zip(weights, within, strict=True))
        if not isinstance(within[0], HessianOperator):
            return sum((weight * part for weight, part in pairs), between.T @ between)

        def matvec(vector: FloatArray) -> FloatArray:
            products = map_parallel(lambda part: part.matvec(vector), within)
            return weights @ products + between @ vector @ between

        diagonal = sum((weight * part.diagonal for weight, part in pairs), (between**2).sum(axis=0))
        return HessianOperator(matvec, diagonal)

    return Evaluation(float(value), gradient, compute_hessian), weights


def evaluate_partitions(
    map_partitions: PartitionMapper, multipliers: FloatArray | None
) -> Evaluation:
    """Evaluate ln Z and its Hessian in one pass over ungrouped rows. None stands for λ = 0."""

    def evaluate_partition(block: FeatureBlock) -> tuple[float, FloatArray, Hessian]:
        point = np.zeros(block.feature_count) if multipliers is None else multipliers
        with np.errstate(over="ignore", invalid="ignore"):  # a trial step may be far too long
            evaluation = evaluate_block(block, point, matrix_free=False)
            return evaluation.value, evaluation.gradient, evaluation.compute_hessian()

    evaluations = [
        Evaluation(value, gradient, partial(np.asarray, hessian))
        for value, gradient, hessian in map_partitions(evaluate_partition)
    ]
    return combine_evaluations(evaluations)[0]


def compute_weighted_moments(map_partitions: PartitionMapper) -> tuple[FloatArray, FloatArray]:
    """Return the mean and covariance of the features under the prior, in one pass."""
    evaluation = evaluate_partitions(map_partitions, None)
    return -evaluation.gradient, np.asarray(evaluation.compute_hessian())


def create_float32_function(block: FeatureBlock) -> Callable[[FloatArray], Evaluation]:
    """Return ln Z of ungrouped rows at a third of the cost, from a copy of half the size."""

    def convert_chunk(chunk: FeatureBlock, _: slice) -> tuple[Any, FloatArray | None]:
        return chunk.features.to_dense().T.astype(np.float32, order="C"), chunk.log_prior

    chunks = block.map_chunks(convert_chunk)

    def evaluate_chunk(multipliers: FloatArray, chunk: tuple[Any, FloatArray | None]) -> Evaluation:
        columns, log_prior = chunk
        logits = (-multipliers).astype(np.float32).dot(columns)
        if log_prior is not None:
            logits += log_prior
        logits -= (maximum := logits.max())
        weights = np.exp(logits, out=logits)
        total = float(weights.sum())
        mean = columns.dot(weights).astype(float) / total

        def compute_hessian() -> FloatArray:
            scaled = columns * np.sqrt(weights)
            return scaled.dot(scaled.T).astype(float) / total - np.outer(mean, mean)

        return Evaluation(float(maximum) + np.log(total), -mean, compute_hessian)

    def evaluate(multipliers: FloatArray) -> Evaluation:
        if len(chunks) == 1:
            return evaluate_chunk(multipliers, chunks[0])
        return combine_evaluations(map_parallel(partial(evaluate_chunk, multipliers), chunks))[0]

    return evaluate
