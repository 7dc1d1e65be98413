"""Anderson acceleration (1965, J. ACM 12, 547) of a fixed-point iteration."""

import numpy as np

from leastbias.types import FloatArray

_MEMORY = 12
# Consecutive residuals with a larger cosine point steadily in one direction.
_STEADY_COSINE = 0.9
# A reversed residual that keeps this fraction of its squared norm is an oscillation.
_OSCILLATION_RATIO = 0.8
_RELAXATION_GROWTH = 1.5
# Above this squared residual the map is too nonlinear for old differences to help.
_LOCAL_REGIME = 1e-3
# Relative singular values below which differences are dependent: for the depth, and the fit.
_RANK_TOLERANCE, _FIT_TOLERANCE = 1e-7, 1e-8


class AndersonAccelerator:
    """Proposes the next iterate of x ↦ g(x) from the recent ones, with adaptive relaxation."""

    def __init__(self) -> None:
        self._points: list[FloatArray] = []
        self._residuals: list[FloatArray] = []
        self._relaxation = 1.0

    def propose_point(self, point: FloatArray, image: FloatArray, scale: FloatArray) -> FloatArray:
        """Record that g(point) = image, and return the next point. `scale` gives the units."""
        points, residuals = self._points, self._residuals
        residual, is_steady = image - point, False
        scaled = residual / scale
        if residuals:
            previous = residuals[-1] / scale
            product, square = scaled @ previous, scaled @ scaled
            previous_square = previous @ previous
            is_steady = bool(product > _STEADY_COSINE * np.sqrt(square) * np.sqrt(previous_square))
            if product < 0 and square > _OSCILLATION_RATIO * previous_square:
                self._relaxation /= 2
            elif product > 0:
                self._relaxation = min(_RELAXATION_GROWTH * self._relaxation, 1.0)
            if self._relaxation == 1 and _LOCAL_REGIME < square < previous_square / 4:
                del points[:], residuals[:]
        points.append(point)
        residuals.append(residual)

        # More differences than independent directions would bring in outdated slopes.
        recent = np.diff(residuals[-_MEMORY - 1 :], axis=0) / scale
        singular_values = np.linalg.svd(recent, compute_uv=False)
        depth = 1 + int((singular_values > _RANK_TOLERANCE * singular_values.max(initial=0)).sum())
        point_changes = np.diff(points[-depth:], axis=0)
        residual_changes = np.diff(residuals[-depth:], axis=0)
        weights = np.linalg.lstsq((residual_changes / scale).T, scaled, rcond=_FIT_TOLERANCE)[0]
        relaxation = self._relaxation
        step = relaxation * residual - weights @ (point_changes + relaxation * residual_changes)
        # A step against the residual heads for a saddle point.
        if (step / scale) @ scaled <= 0:
            del points[:-1], residuals[:-1]
            step = (2 if is_steady else 1) * relaxation * residual
        return point + step / max(1.0, np.abs(step / scale).max() / max(1.0, np.abs(scaled).max()))
