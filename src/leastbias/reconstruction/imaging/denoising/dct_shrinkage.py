"""Edge-preserving denoising by shrinkage of the DCT coefficients of overlapping blocks.

A block with an edge or a texture has a few large coefficients, and noise has many small ones.
Each pixel is a mean over blocks of several sizes and offsets, weighted against the noise that
remains in each. After Guleryuz (2007), IEEE Trans. Image Process. 16, 3020-3034.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from scipy.fft import dct, fft

from leastbias.parallel import map_parallel
from leastbias.reconstruction.imaging.convolution import Planes, compute_local_mean
from leastbias.reconstruction.imaging.denoising.parameters import (
    DenoiserParameters,
    evaluate_linear,
)

BLOCK_SIZES = (4, 8, 16, 32)
OFFSET_COUNT = 3  # block grids of each size, shifted along the diagonal
# The grids move by these fractions of a block for each iteration and each octave of block size.
# They are near-irrational, so that no grid repeats another.
ROW_OFFSET_STEPS, COLUMN_OFFSET_STEPS = (0.206, 0.2), (0.382, 0.3)
PERIODIC_PADDING = 48  # pixels by which the last blocks may extend beyond a plane
MIN_PIXELS_FOR_THREADS = 120_000
BLAS_ROW_LENGTH = 16  # a matrix product is faster on rows of 16 than on four times as many of 4
MIN_RELATIVE_VARIANCE = 1e-7  # float32 round-off


@cache
def _create_dct_matrix(size: int) -> Planes:
    """Return the orthonormal DCT, with one frequency in each row."""
    return dct(np.eye(size), norm="ortho", axis=0).astype(np.float32)


@cache
def _compute_frequency_responses(size: int, period: int) -> Planes:
    return (np.abs(fft(_create_dct_matrix(size), period)) ** 2 / period).astype(np.float32)


def _compute_coefficient_variances(size: int, noise_power: Planes, shape: Sequence[int]) -> Planes:
    """Return the variance of each DCT coefficient, given the half spectrum of the noise."""
    column_responses = 2 * _compute_frequency_responses(size, shape[1])[:, : shape[1] // 2 + 1]
    column_responses[:, [0, -1]] /= 2
    variances = _compute_frequency_responses(size, shape[0]) @ noise_power @ column_responses.T
    return variances + MIN_RELATIVE_VARIANCE * variances.max()


class _SeparableTransform:
    """matrix · block · matrixᵀ for each block of an array of (block rows, size, columns)."""

    def __init__(self, matrix: Planes) -> None:
        self._left = np.ascontiguousarray(matrix, np.float32)
        repeat_count = max(1, BLAS_ROW_LENGTH // len(matrix))
        self._right = np.kron(np.eye(repeat_count, dtype=np.float32), self._left.T)

    def apply(self, blocks: Planes) -> Planes:
        rows = (self._left @ blocks).reshape(-1, len(self._right))
        return (rows @ self._right).reshape(blocks.shape)


class BlockShrinker:
    """Shrinkage in blocks of one size.

    A coefficient is kept if its square, with its neighbours', exceeds its threshold times its
    noise variance. `variance_map` scales that variance from block to block.
    """

    def __init__(
        self, thresholds: Planes, variance_map: Planes | None, parameters: DenoiserParameters
    ) -> None:
        self._size = size = len(thresholds)
        self._octave = math.log2(size / 8)
        self._thresholds = thresholds.astype(np.float32)
        self._parameters = parameters
        self._variance_map = None
        if variance_map is not None:
            self._variance_map = _pad_periodically(compute_local_mean(variance_map, size)[0])
        window = np.sqrt(np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size))
        neighbours = np.eye(size, k=1) + np.eye(size, k=-1)
        neighbours *= evaluate_linear(parameters.neighbour_weight, self._octave)
        self._window = np.outer(window, window)
        self._forward = _SeparableTransform(_create_dct_matrix(size))
        self._neighbour_sum = _SeparableTransform(np.eye(size) + neighbours)
        self._windowed_inverse = _SeparableTransform((_create_dct_matrix(size) * window).T)

    def accumulate_estimate(
        self, padded: Planes, noise_power: Planes, weight: float, iteration: int, totals: Planes
    ) -> None:
        """Add the blocks' weighted estimates to `totals[0]`, and their weights to `totals[1]`."""
        size, parameters = self._size, self._parameters
        shape = [side - PERIODIC_PADDING for side in padded.shape]
        variances = _compute_coefficient_variances(size, noise_power, shape)
        row_shares, column_shares = (variances.sum(axis) / variances.sum() for axis in (1, 0))
        rows, columns = (side + -side % size for side in shape)
        scales = np.tile(1 / (self._thresholds * variances), columns // size)
        scales[0, ::size] = 0
        windows = np.tile(self._window, columns // size)
        phases = np.array([ROW_OFFSET_STEPS, COLUMN_OFFSET_STEPS]) @ [iteration, self._octave]
        phases[1] += iteration // 2 / 4

        for offset_index in range(OFFSET_COUNT):
            top, left = ((phases + offset_index / OFFSET_COUNT) % 1 * size).astype(int)
            region = np.s_[top : top + rows, left : left + columns]
            coefficients = self._forward.apply(padded[region].reshape(-1, size, columns))
            ratios = np.square(coefficients)
            ratios *= scales
            if self._variance_map is not None:
                centres = self._variance_map[region][size // 2 :: size, size // 2 :: size]
                ratios /= centres.repeat(size, axis=1)[:, None]
            gains = _convert_to_gains(self._neighbour_sum.apply(ratios))
            gains[:, 0, ::size] = 1
            remaining_variance = (row_shares @ gains).reshape(-1, size) @ column_shares
            remaining_variance += parameters.min_block_variance
            weights = weight * remaining_variance**-parameters.block_weight_exponent
            weights = weights.repeat(size).reshape(-1, 1, columns)
            coefficients *= gains
            coefficients *= weights
            totals[0][region] += self._windowed_inverse.apply(coefficients).reshape(rows, columns)
            totals[1][region] += np.multiply(weights, windows, out=gains).reshape(rows, columns)


def _convert_to_gains(ratios: Planes) -> Planes:
    """Overwrite each ratio r with r⁴ / (1 + r⁴). An overflow gives the right limit, 1."""
    with np.errstate(over="ignore"):
        np.square(np.square(ratios, out=ratios), out=ratios)
    ratios += 1
    return np.subtract(1, np.reciprocal(ratios, out=ratios), out=ratios)


def _pad_periodically(plane: Planes) -> Planes:
    return np.pad(plane, (0, PERIODIC_PADDING), "wrap")


def denoise_planes(
    planes: Planes, noise_power: Planes, weights: Mapping[BlockShrinker, float], iteration: int = 0
) -> Planes:
    """Return `planes` without noise of this half spectrum. `weights` is for each block size."""
    # Channels are correlated, so their differences hold little but noise.
    rotation = _create_dct_matrix(len(planes))
    denoised = [
        _aggregate_blocks(plane, noise_power, weights, iteration)
        for plane in np.tensordot(rotation, planes, 1)
    ]
    return np.tensordot(rotation.T, denoised, 1)


def _aggregate_blocks(
    plane: Planes, noise_power: Planes, weights: Mapping[BlockShrinker, float], iteration: int
) -> Planes:
    padded = _pad_periodically(plane)

    def accumulate_group(shrinkers: Sequence[BlockShrinker]) -> Planes:
        totals = np.zeros((2, *padded.shape), np.float32)
        for shrinker in shrinkers:
            shrinker.accumulate_estimate(padded, noise_power, weights[shrinker], iteration, totals)
        return totals

    shrinkers = list(weights)
    groups = [shrinkers]
    if plane.size > MIN_PIXELS_FOR_THREADS:
        groups = [shrinkers[::2], shrinkers[1::2]]
    totals, *other_totals = map_parallel(accumulate_group, groups)
    for other in other_totals:
        totals += other
    # The padding wraps around, so its sums belong to the first rows and columns.
    rows, columns = plane.shape
    for top in range(rows, totals.shape[1], rows):
        totals[:, : min(rows, totals.shape[1] - top)] += totals[:, top : top + rows]
    for left in range(columns, totals.shape[2], columns):
        totals[..., : min(columns, totals.shape[2] - left)] += totals[..., left : left + columns]
    return totals[0, :rows, :columns] / totals[1, :rows, :columns]
