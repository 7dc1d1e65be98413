"""Matching decimal literals to the values of a finite numeric support."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from leastbias.types import FloatArray

# Round-off is far smaller than the spacing of a support, so a larger distance is intended.
_MAX_RELATIVE_DISTANCE = 1e-3
# Zero has no significant digits to compare, so distance alone must identify it.
_MAX_RELATIVE_DISTANCE_FROM_ZERO = 1e-9
# `arange` accumulates round-off, so only this fraction of a float's digits is compared.
_RELIABLE_DIGIT_FRACTION = 0.75


@dataclass(frozen=True, eq=False)
class SupportValues:
    """The values of a finite numeric variable.

    Those from `linspace` or `arange` differ from their decimal literals by round-off, as
    0.30000000000000004 does from 0.3.

    Attributes
    ----------
    values : ndarray
        Floating-point values in any order.
    """

    values: FloatArray

    @cached_property
    def _padded_values(self) -> FloatArray:
        return np.concatenate([[-np.inf], np.unique(self.values), [np.inf]])

    def snap_numbers(self, numbers: ArrayLike) -> FloatArray:
        """Return `numbers`, with each that equals a value up to round-off replaced by it."""
        snapped = np.array(numbers, dtype=float).ravel()
        padded = self._padded_values
        upper_indices = padded.searchsorted(snapped).clip(1, len(padded) - 1)
        # The padding is infinite, and so may a number be.
        with np.errstate(invalid="ignore", over="ignore"):
            is_lower_nearer = snapped - padded[upper_indices - 1] < padded[upper_indices] - snapped
            indices = np.where(is_lower_nearer, upper_indices - 1, upper_indices)
            indices = indices.clip(1, len(padded) - 2)
            nearest = padded[indices]
            distance = np.abs(nearest - snapped)
            spacings = np.array([nearest - padded[indices - 1], padded[indices + 1] - nearest])
        min_spacing = spacings.min(axis=0)

        # At an end of the support, a tiny value is more likely deliberate than an inexact zero.
        is_interior = spacings.max(axis=0) < np.inf
        is_near_zero = distance < _MAX_RELATIVE_DISTANCE_FROM_ZERO * min_spacing
        is_inexact_zero = (snapped == 0) & is_near_zero & is_interior
        snapped[is_inexact_zero] = nearest[is_inexact_zero]

        digit_count = int(np.finfo(self.values.dtype).precision * _RELIABLE_DIGIT_FRACTION) + 1
        is_near = (distance > 0) & (distance < _MAX_RELATIVE_DISTANCE * min_spacing)
        for index in np.flatnonzero(is_near):
            if float(f"{nearest[index]:.{digit_count}g}") == snapped[index]:
                snapped[index] = nearest[index]
        return snapped.reshape(np.shape(numbers))
