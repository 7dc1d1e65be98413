"""The error that JPEG compression left in an image.

JPEG rounds the DCT of each block of 8 × 8 pixels to multiples of a step, and drops the finest
detail with its noise. The power spectrum therefore shows too little noise.
"""

import math

import numpy as np

from leastbias.reconstruction.imaging.convolution import Planes, inpaint_gaps
from leastbias.types import FloatArray

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])  # of red, green and blue, as in JPEG
LOW_FREQUENCY_COUNT = 5  # along each axis of a block; the higher ones are mostly rounded to zero
STEP_COUNT = 8  # the error is set by this many of the smallest steps
ERROR_PER_STEP = 0.35  # rounding leaves 1/√12, and the steps grow toward the restored frequencies
BASE_ERROR = 0.8  # 8-bit codes; fine steps let the sensor's own noise through

BLOCK_SIZE, MIN_BLOCK_COUNT = 8, 6  # along each axis; fewer boundaries could be edges of the scene
# Differences of these orders measure the steps between blocks. A step raises both alike, and a
# blurred edge, as in a test chart, mostly the first.
STEP_ORDERS, MIN_STEP_SHARPNESS = (3, 7), 0.4
BOUNDARY_QUANTILE = 0.7  # larger steps count as this one, since a straight edge may lie on one
MIN_BOUNDARY_RATIO = 3.0  # of the power inside the blocks; a quality of 95 gives about 2
MIN_STEP_POWER, MAX_STEP_POWER = 0.03, 40.0  # codes²; beyond what any quality leaves
ERROR_PER_BOUNDARY_STEP = 2.0
MIN_DETECTED_ERROR = 2.0  # codes; featureless blocks show only a part of their error as steps


def compute_luma(planes: Planes) -> FloatArray:
    if len(planes) < 3:
        return planes[0].astype(float)
    return np.tensordot(LUMA_WEIGHTS, planes[:3], 1)


def compute_jpeg_noise(table: FloatArray) -> float:
    """Return the standard deviation that an 8 × 8 luminance quantization table leaves."""
    steps = table[:LOW_FREQUENCY_COUNT, :LOW_FREQUENCY_COUNT].ravel()[1:]
    return BASE_ERROR + ERROR_PER_STEP * float(np.sort(steps)[:STEP_COUNT].mean())


def _measure_boundary_power(luma: FloatArray, order: int) -> tuple[float, float]:
    """Return the power of the differences between rows: at block boundaries, and inside blocks."""
    squares = np.square(np.diff(luma, order, axis=0)).mean(axis=1) / math.comb(2 * order, order)
    start, block_count = -((order + 1) // 2) % BLOCK_SIZE, len(squares) // BLOCK_SIZE - 1
    blocks = squares[start : start + BLOCK_SIZE * block_count].reshape(-1, BLOCK_SIZE)
    powers = np.minimum(blocks, np.quantile(blocks, BOUNDARY_QUANTILE, axis=0)).mean(axis=0)
    return float(powers[0]), float(np.median(powers[2:-1]))


def detect_jpeg_noise(planes: Planes) -> float:
    """Return the standard deviation that the steps between blocks of 8-bit `planes` imply, or 0."""
    luma = compute_luma(inpaint_gaps(planes, np.isfinite(planes)))
    if min(luma.shape) < MIN_BLOCK_COUNT * BLOCK_SIZE:
        return 0.0
    powers = [[_measure_boundary_power(rows, n) for rows in (luma, luma.T)] for n in STEP_ORDERS]
    boundary, interior = np.moveaxis(np.array(powers), -1, 0)  # each by order and axis
    step_power, sharp_power = np.maximum(boundary - interior, 0).mean(axis=1)
    is_blocky = (boundary[0] > MIN_BOUNDARY_RATIO * interior[0]).any()
    is_sharp = sharp_power > MIN_STEP_SHARPNESS * step_power
    if not (is_blocky and is_sharp and MIN_STEP_POWER < step_power < MAX_STEP_POWER):
        return 0.0
    return max(ERROR_PER_BOUNDARY_STEP * math.sqrt(step_power), MIN_DETECTED_ERROR)
