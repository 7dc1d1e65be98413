"""Censored pixels: those at a limit of the sensor, which give only a bound on the light."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, minimum_filter

from leastbias.errors import InputError
from leastbias.reconstruction.imaging.convolution import Planes
from leastbias.reconstruction.imaging.estimation.power_spectrum import create_taper

MIN_CENSORED_PIXELS = 8  # fewer can share an extreme value by chance
WINDOW_EROSION, WINDOW_SMOOTHING = 11, 1.8  # pixels; the window is zero on a censored area's rim
MIN_WINDOW_AREA = 300  # pixels; a smaller area gives no useful power spectrum


def find_censored_pixels(
    plane: NDArray[Any], saturation: float | None, *, is_poisson: bool
) -> NDArray[np.int8]:
    """Return 1 where the light was at least the pixel's value, −1 where at most, and else 0."""
    values = plane[np.isfinite(plane)]
    censoring = np.zeros(plane.shape, np.int8)
    if saturation is not None:
        if saturation <= values.min():
            message = f"`saturation` is {saturation:g}, and no pixel of the image is below it."
            raise InputError(message, parameter="saturation")
        censoring[plane >= saturation] = 1
    elif _is_clipping_level(values, values.max()):
        censoring[plane == values.max()] = 1
    if not is_poisson and _is_clipping_level(values, values.min()):
        censoring[plane == values.min()] = -1
    return censoring


def _is_clipping_level(values: NDArray[Any], level: Any) -> bool:
    """Return whether more values equal the extreme `level` than equal the nearest other value."""
    other_values = values[values != level]
    count = values.size - other_values.size
    if count < MIN_CENSORED_PIXELS:
        return False
    nearest = other_values.min() if other_values[0] > level else other_values.max()
    return bool(count > np.count_nonzero(other_values == nearest))


def find_censored_areas(censoring: NDArray[np.int8]) -> NDArray[np.bool_]:
    """Return the censored pixels whose neighbours are all censored. They hold no noise."""
    is_censored = censoring != 0
    return minimum_filter(is_censored, 3) if is_censored.any() else is_censored


def create_uncensored_window(censored_areas: NDArray[np.bool_]) -> Planes | None:
    """Return a window that excludes censored areas, whose rims are sharper than the PSF allows.

    The result is None if there are no such areas, or if too little else would remain.
    """
    if not censored_areas.any():
        return None
    window = minimum_filter(~censored_areas, WINDOW_EROSION).astype(np.float32)
    window = gaussian_filter(window, WINDOW_SMOOTHING, truncate=3)
    area = np.sum((window * create_taper(window.shape)) ** 2)
    return window if area > MIN_WINDOW_AREA else None
