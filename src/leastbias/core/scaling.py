"""The origin, units and round-off of the features."""

from typing import NamedTuple

import numpy as np

from leastbias.core.settings import EPSILON
from leastbias.types import FloatArray, IndexArray

# The round-off that a QR or Cholesky factorization adds to a feature, in standard deviations.
_FACTORIZATION_ROUNDOFF = 200 * EPSILON
# A target is often a sum over the rows. Pairwise summation keeps its error below this many ulps.
_MAX_SUMMATION_ULPS = 64


def compute_roundoff(mean: FloatArray, std: FloatArray, epsilon: float = EPSILON) -> FloatArray:
    """Bound the round-off in one feature value, from the input and from a factorization."""
    return 2 * epsilon * (np.abs(mean) + std) + _FACTORIZATION_ROUNDOFF * std


class FeatureScaling(NamedTuple):
    """Statistics of the features under the uniform distribution, for one draw.

    Attributes
    ----------
    center : ndarray
        The objective evaluates f − center. Penalties and solutions refer to f itself.
    mean, std : ndarray
        Unweighted moments of f. `std` is 0 for a constant feature.
    scale : ndarray
        The unit of residuals: `std`, or the magnitude of a constant.
    roundoff : ndarray
        The round-off in one value.
    target_precision : float
        The relative round-off in a target.
    outcome_count : float
        No outcome lies more than its square root in standard deviations from the mean.
    total_count : float
        The number of draws, by which the objective and the targets are multiplied.
    """

    center: FloatArray
    mean: FloatArray
    std: FloatArray
    scale: FloatArray
    roundoff: FloatArray
    target_precision: float
    outcome_count: float
    total_count: float

    @classmethod
    def from_moments(
        cls,
        mean: FloatArray,
        std: FloatArray,
        outcome_count: float,
        *,
        center: FloatArray | None = None,
        total_count: float = 1.0,
        epsilon: float = EPSILON,
    ) -> "FeatureScaling":
        """Return the scaling of features that were given with relative precision `epsilon`."""
        if center is None:
            center = np.zeros(len(mean))
        roundoff, scale = compute_roundoff(mean, std, epsilon), std
        if (is_constant := std <= roundoff).any():
            scale = np.where(is_constant, np.where(mean, np.abs(mean), 1.0), std)
            std = np.where(is_constant, 0.0, std)
            # Subtracting the center rounds a constant at its distance from there.
            roundoff = roundoff + is_constant * compute_roundoff(0 * mean, np.abs(mean - center))
        precision = 2 * epsilon + EPSILON * min(2 + outcome_count**0.5, _MAX_SUMMATION_ULPS)
        return cls(center, mean, std, scale, roundoff, precision, outcome_count, total_count)

    @property
    def total_scale(self) -> FloatArray:
        """The unit of a residual that is summed over all draws."""
        return self.total_count * self.scale

    def select_features(self, indices: IndexArray) -> "FeatureScaling":
        return self._replace(
            center=self.center[indices],
            mean=self.mean[indices],
            std=self.std[indices],
            scale=self.scale[indices],
            roundoff=self.roundoff[indices],
        )
