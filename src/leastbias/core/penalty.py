"""Constraints on expectations, which the dual expresses as a penalty on the multipliers."""

from typing import NamedTuple

import numpy as np

from leastbias.types import BoolArray, FloatArray, IndexArray

# Stands for infinity in a product with sign(0), which must be 0.
_HUGE = np.array(1e300)


class MultiplierSigns(NamedTuple):
    """The signs that each multiplier may take."""

    may_be_positive: BoolArray
    may_be_negative: BoolArray

    @property
    def is_free(self) -> BoolArray:
        """Whether each multiplier may differ from zero."""
        return self.may_be_positive | self.may_be_negative

    def select_features(self, indices: BoolArray | IndexArray) -> "MultiplierSigns":
        return MultiplierSigns(self.may_be_positive[indices], self.may_be_negative[indices])

    def project_multipliers(self, multipliers: FloatArray) -> FloatArray:
        """Return `multipliers` with 0 in place of each one whose sign is not allowed."""
        is_allowed = np.where(multipliers > 0, self.may_be_positive, self.may_be_negative)
        return np.where(is_allowed, multipliers, 0.0)

    def compute_cone_normals(self, basis: FloatArray) -> FloatArray:
        """Return a row b for each one-signed multiplier, such that basis·z needs b·z ≥ 0."""
        side = 1.0 * self.may_be_positive - self.may_be_negative
        return (basis * side[:, None])[side != 0]


class Penalty(NamedTuple):
    """The term  Σ max(λ·lower, λ·upper) + variance·λ²/2  of the dual.

    It encodes lower ≤ E[f] ≤ upper with Gaussian noise of the given variance. An equality leaves
    λ free, an upper bound alone keeps λ ≥ 0, and without bounds λ stays at 0.

    Attributes
    ----------
    lower, upper : ndarray of shape (features,)
        Bounds on the expectations; infinite where there is none.
    variance : ndarray of shape (features,)
        Zero for a constraint that must hold exactly.
    """

    lower: FloatArray
    upper: FloatArray
    variance: FloatArray

    @classmethod
    def from_targets(cls, targets: FloatArray, variance: FloatArray | float = 0.0) -> "Penalty":
        """Return the penalty of the equalities E[f] = targets."""
        return cls(targets, targets, variance + np.zeros(targets.shape, targets.dtype))

    @classmethod
    def from_regularization(
        cls,
        observed: FloatArray,
        *,
        sigma: FloatArray | float,
        mu: FloatArray | float,
        l1: FloatArray | float,
        negative: bool,
    ) -> "Penalty":
        """Return λ·observed + Σ (λ − mu)²/(2 sigma²) + l1·|λ|, for λ ≥ 0 unless `negative`."""
        variance = np.zeros(len(observed)) + 1 / np.square(sigma, dtype=float)
        center = observed - variance * mu
        lower = center - l1 if negative else np.full(len(observed), -np.inf)
        return cls(lower, center + l1, variance)

    @property
    def is_constrained(self) -> BoolArray:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @property
    def is_exact(self) -> BoolArray:
        """The constraints without noise, which alone can be infeasible."""
        return self.is_constrained & (self.variance == 0)

    @property
    def is_equality(self) -> BoolArray:
        return (self.lower == self.upper) & (self.variance == 0)

    def keep_constraints(self, mask: BoolArray) -> "Penalty":
        """Return the penalty with the bounds outside `mask` removed."""
        lower, upper = np.where(mask, self.lower, -np.inf), np.where(mask, self.upper, np.inf)
        return Penalty(lower, upper, self.variance)

    def select_features(self, indices: BoolArray | IndexArray) -> "Penalty":
        return Penalty(self.lower[indices], self.upper[indices], self.variance[indices])

    def shift_bounds(self, origin: FloatArray) -> "Penalty":
        """Return the penalty for expectations measured from `origin`."""
        return Penalty(self.lower - origin, self.upper - origin, self.variance)

    def relax_bounds(self, relaxation: FloatArray | float) -> "Penalty":
        return Penalty(self.lower - relaxation, self.upper + relaxation, self.variance)

    def list_inequalities(
        self, mask: BoolArray, scale: FloatArray, *, split_equalities: bool
    ) -> tuple[IndexArray, FloatArray, FloatArray]:
        """Return the feature, bound and factor of each inequality (E[f] − bound) × factor ≤ 0.

        An equality is listed by its upper bound alone, unless `split_equalities`.
        """
        upper_indices = np.flatnonzero(mask & np.isfinite(self.upper))
        lower_indices = np.flatnonzero(
            mask & np.isfinite(self.lower) & (split_equalities | ~self.is_equality)
        )
        return (
            np.concatenate([upper_indices, lower_indices]),
            np.concatenate([self.upper[upper_indices], self.lower[lower_indices]]),
            np.concatenate([1 / scale[upper_indices], -1 / scale[lower_indices]]),
        )

    def get_active_bounds(self, multipliers: FloatArray) -> FloatArray:
        """Return the bound that each multiplier's sign makes active, and 0 where it is zero."""
        return np.where(multipliers == 0, 0.0, np.where(multipliers > 0, self.upper, self.lower))

    def project_multipliers(self, multipliers: FloatArray) -> FloatArray:
        """Return `multipliers` with 0 in place of each one that makes the penalty infinite."""
        bounds = np.where(multipliers > 0, self.upper, self.lower)
        return np.where(np.isfinite(bounds), multipliers, 0.0)

    def evaluate(self, multipliers: FloatArray) -> float:
        bounds = self.get_active_bounds(multipliers)
        return float(multipliers @ (bounds + self.variance * multipliers / 2))

    def compute_kkt_residual(
        self, multipliers: FloatArray, gradient: FloatArray, *, is_smooth: bool = False
    ) -> FloatArray:
        """Return the dual's minimum-norm subgradient, which is zero exactly at the optimum.

        `gradient` is that of the log partition function, −E[f]. With `is_smooth` the caller
        guarantees that `lower` equals `upper`.
        """
        slope = gradient + self.variance * multipliers
        if is_smooth:
            return slope + self.lower
        # The upper bound's slope where λ > 0, the lower's where λ < 0, and at 0 the least between.
        return np.minimum(
            slope + self.upper, np.maximum(slope + self.lower, np.sign(multipliers) * _HUGE)
        )

    def find_optimal_signs(
        self, multipliers: FloatArray, gradient: FloatArray, tolerance: FloatArray
    ) -> MultiplierSigns:
        """Return the signs that each multiplier may take without losing optimality."""
        has_no_noise, is_smooth = self.variance == 0, self.lower == self.upper
        is_upper_active = (multipliers > 0) | (gradient + self.upper <= tolerance)
        is_lower_active = (multipliers < 0) | (gradient + self.lower >= -tolerance)
        return MultiplierSigns(
            has_no_noise & (is_smooth | is_upper_active),
            has_no_noise & (is_smooth | is_lower_active),
        )

    def compute_max_noise_cost(self, max_deviation: FloatArray) -> float:
        """Bound the cost of missing the noisy targets, given that |E[f]| ≤ `max_deviation`."""
        is_noisy = self.variance > 0
        max_residual = np.abs(np.clip(0.0, self.lower, self.upper)) + max_deviation
        with np.errstate(over="ignore"):
            return float((max_residual[is_noisy] ** 2 / self.variance[is_noisy]).sum())
