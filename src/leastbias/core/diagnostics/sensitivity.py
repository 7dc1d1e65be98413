"""How far the round-off of the targets leaves the probabilities undetermined."""

import numpy as np

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.settings import EPSILON
from leastbias.types import BoolArray, FloatArray

# A row with less probability changes no expectation in its last digit.
_MIN_PROBABILITY = 1e-32
# A direction that varies by fewer times its round-off is an exact linear dependence.
_ROUNDOFF_MARGIN = 30
# The decomposition of a larger matrix would take longer than the solution.
_MAX_ELEMENTS, _MAX_FEATURES = 20_000_000, 200


def estimate_probability_error(
    block: FeatureBlock,
    probabilities: FloatArray,
    expectations: FloatArray,
    is_active: BoolArray,
    epsilon: float = EPSILON,
) -> float:
    """Return the largest first-order change of a probability as the active targets are rounded.

    It is δp = p·(f − E[f])·Cov[f]⁻¹·δb. `epsilon` is the precision of the features. The result is
    0 for grouped rows, and for a matrix that is too large to decompose.
    """
    rows = np.flatnonzero(probabilities > _MIN_PROBABILITY)
    is_large = len(rows) * block.feature_count > _MAX_ELEMENTS or is_active.sum() > _MAX_FEATURES
    if is_large or block.segments is not None:
        return 0.0
    p, features = probabilities[rows], block.get_dense_rows(rows)[:, is_active]
    weighted = (features - p @ features) * np.sqrt(p)[:, None]
    std = np.linalg.norm(weighted, axis=0)
    magnitudes = np.abs(expectations[is_active]) + std
    is_varying = std > _ROUNDOFF_MARGIN * epsilon * magnitudes
    if not is_varying.any():
        return 0.0
    relative_magnitudes = magnitudes[is_varying] / std[is_varying]
    standardized = weighted[:, is_varying] / std[is_varying]
    left, singular_values, right = np.linalg.svd(standardized, full_matrices=False)
    roundoff = np.abs(right) @ relative_magnitudes
    is_resolved = singular_values > _ROUNDOFF_MARGIN * epsilon * roundoff
    changes = EPSILON * roundoff[is_resolved] / singular_values[is_resolved]
    return float((np.sqrt(p) * (np.abs(left[:, is_resolved]) @ changes)).max())
