"""Point-spread functions: the named ones, and the pedestal and origin of a measured one."""

import math
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.fft import rfftn

from leastbias.errors import InputError
from leastbias.io.images import read_psf
from leastbias.notes import emit_note
from leastbias.reconstruction.imaging.convolution import Convolution
from leastbias.types import FloatArray, PathLike
from leastbias.validation import as_real_array, check_finite

FORMS = "gaussian:SIGMA, disk:RADIUS or motion:LENGTH,DEGREES"

SUBPIXEL_COUNT = 8  # samples per pixel and axis, when a named PSF is drawn
MAX_NAMED_SIZE = 2000  # pixels; drawing a larger PSF would exhaust memory
MIN_NET_FLUX = 0.05  # sum over absolute sum; below it the normalisation would amplify noise
MAD_TO_STD = 1.4826  # for Gaussian noise

# A pedestal is the level of the corners, where the profile has stopped falling.
MIN_PEDESTAL_SIDE = 7  # a smaller array has no pixels that are clear of the core
INNER_SHELL_RADIUS = 0.75  # relative to the inscribed ellipse, which bounds the inner shell
MAX_PEDESTAL_DECLINE = 0.5  # between the shells; even wings that fall as r⁻² decline by 0.65
MAX_SHELL_CONTRAST = 0.1  # the inner shell's height over the outer, relative to the peak's
MIN_PEDESTAL_FLUX = 0.005  # a smaller fraction of the flux does no harm
MIN_PEDESTAL_SIGNIFICANCE = 3.0  # standard errors

# A neighbour is an island above one of these fractions of the peak, beside a round main source.
ISLAND_THRESHOLDS = (0.03, 0.1, 0.3)
MIN_MAIN_SOURCE_FLUX = 0.6  # of the islands' total; equal islands are a double exposure
MIN_AXIS_RATIO = 0.6  # the islands of camera shake are elongated

WING_SMOOTHING_WIDTHS = (0.7, 1.5, 3.0)  # pixels
WING_SIGNIFICANCE = 3.0  # standard deviations


class Psf(NamedTuple):
    """The image of a point source. It sums to 1, and the source is at the index `origin`."""

    values: FloatArray
    origin: tuple[int, ...]

    @property
    def effective_width(self) -> float:
        """The side of a box with the same Σ values²: 1.5 times the FWHM of a Gaussian."""
        return float(np.vdot(self.values, self.values) ** (-1 / self.values.ndim))

    def create_convolution(self, shape: tuple[int, ...]) -> Convolution:
        indices = [
            (np.arange(size) - origin) % period
            for size, origin, period in zip(self.values.shape, self.origin, shape, strict=True)
        ]
        kernel = np.zeros(shape)
        np.add.at(kernel, np.ix_(*indices), self.values)
        return Convolution(shape, rfftn(kernel))


def load_psf(psf: ArrayLike | PathLike, origin: ArrayLike | None, shape: tuple[int, ...]) -> Psf:
    """Return the normalised PSF of an array, file or name, for an image of `shape` pixels."""
    values = _read_values(psf, max(shape))
    if values.ndim != len(shape) or not values.size:
        message = f"`psf` has shape {values.shape}, but must be a {len(shape)}-D array."
        raise InputError(message, parameter="psf")
    check_finite("psf", values)
    if not values.any():
        raise InputError("`psf` is all zero. Give the image of a point source.", parameter="psf")
    specified_origin = None if origin is None else _validate_origin(origin, values.shape)

    support = ndimage.find_objects((values != 0).astype(np.int8))[0]
    start = np.array([span.start for span in support])
    values = _subtract_pedestal(values[support])
    values = values / np.abs(values).max()
    if values.sum() <= MIN_NET_FLUX * np.abs(values).sum():
        message = "The values of `psf` cancel, or sum to less than zero. Check its sign."
        raise InputError(message, parameter="psf")
    index = _find_origin(values) if specified_origin is None else specified_origin - start
    padding = np.maximum([-index, index + 1 - values.shape], 0)
    values = np.pad(values / values.sum(), padding.T)
    if np.greater(values.shape, shape).any():
        raise InputError(
            f"`psf` is {format_shape(values.shape)} pixels, larger than the image of "
            f"{format_shape(shape)}. Crop it, or check that the two were not swapped.",
            parameter="psf",
        )
    return Psf(values, tuple((index + padding[0]).tolist()))


def format_shape(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def smooth_noisy_wings(psf: Psf) -> Psf:
    """Return a non-negative PSF, each pixel smoothed just enough to stand above the PSF's noise.

    The negative values measure that noise. Clipping them alone would leave a pedestal.
    """
    negative_values = psf.values[psf.values < 0]
    if not negative_values.size:
        return psf
    threshold = WING_SIGNIFICANCE * np.sqrt(np.mean(negative_values**2))
    values = np.where(psf.values > threshold, psf.values, 0)
    for width in WING_SMOOTHING_WIDTHS:
        is_wing = (values == 0).astype(float)
        coverage = ndimage.gaussian_filter(is_wing, width, mode="constant")
        flux = ndimage.gaussian_filter(psf.values * is_wing, width, mode="constant")
        noise_gain = (2 * math.sqrt(math.pi) * width) ** (-values.ndim / 2)
        is_significant = (values == 0) & (flux > threshold * noise_gain)
        values[is_significant] = flux[is_significant] / coverage[is_significant]
    if not values.any():
        raise InputError("No pixel of `psf` stands above its noise.", parameter="psf")
    return Psf(values / values.sum(), psf.origin)


def _read_values(psf: ArrayLike | PathLike, max_size: int) -> FloatArray:
    if isinstance(psf, str) and psf.partition(":")[0].strip().lower() in _NAMED_PSFS:
        return _draw_named_psf(psf, max_size)
    if isinstance(psf, str | os.PathLike):
        if not os.path.exists(psf):
            message = f"`psf` {str(psf)!r} is neither a file nor one of {FORMS}."
            raise InputError(message, parameter="psf")
        psf = read_psf(psf)
    return as_real_array("psf", psf).astype(float)


def _validate_origin(origin: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    index = as_real_array("origin", origin)
    is_integer = index.shape == (len(shape),) and (index == np.round(index)).all()
    if not (is_integer and (index >= 0).all() and (index < shape).all()):
        raise InputError(
            f"`origin` is {origin!r}, but must be the row and column, from 0, of one of the PSF's "
            f"{format_shape(shape)} pixels.",
            parameter="origin",
        )
    return index.astype(int)


def _subtract_pedestal(values: FloatArray) -> FloatArray:
    if min(values.shape) < MIN_PEDESTAL_SIDE:
        return values
    radii = np.sqrt(sum(np.ix_(*(np.linspace(-1, 1, size) ** 2 for size in values.shape))))
    corners = values[radii > 1]
    pedestal = np.median(corners)
    inner_level = np.median(values[(radii > INNER_SHELL_RADIUS) & (radii <= 1)])
    scatter = MAD_TO_STD * np.median(np.abs(corners - pedestal))
    uncertainty = MIN_PEDESTAL_SIGNIFICANCE * scatter / math.sqrt(corners.size)
    decline = abs(inner_level - pedestal)
    is_flat = decline < MAX_PEDESTAL_DECLINE * abs(pedestal)
    has_core = max(decline, scatter) < MAX_SHELL_CONTRAST * (values.max() - pedestal)
    is_significant = abs(pedestal) > max(uncertainty, MIN_PEDESTAL_FLUX * abs(values.mean()))
    if not (is_flat and has_core and is_significant):
        return values
    emit_note(f"A pedestal of {pedestal:.4g} was subtracted from the PSF.")
    return values - pedestal


def _find_origin(values: FloatArray) -> np.ndarray:
    """Return the rounded centroid of the PSF, or of its main source if it has a neighbour."""
    index = _round_centroid(values)
    for threshold in ISLAND_THRESHOLDS:
        labels, count = ndimage.label(values > threshold, np.ones((3,) * values.ndim))
        fluxes = ndimage.sum_labels(values, labels, range(1, count + 1))
        if count < 2 or fluxes.max() < MIN_MAIN_SOURCE_FLUX * fluxes.sum():
            continue
        main_source = np.where(labels == fluxes.argmax() + 1, values, 0)
        if _compute_axis_ratio(main_source) > MIN_AXIS_RATIO:
            main_index = _round_centroid(main_source)
            if (main_index != index).any():
                emit_note("The PSF holds a fainter second source. Its origin is the brighter one.")
            return main_index
    return index


def _round_centroid(values: FloatArray) -> np.ndarray:
    # Rounding to 6 decimals first sends a tie upward, as shape // 2 does, despite round-off.
    index = np.floor(np.round(ndimage.center_of_mass(values), 6) + 0.5).astype(int)
    return np.clip(index, 0, np.subtract(values.shape, 1))


def _compute_axis_ratio(values: FloatArray) -> float:
    """Return minor over major axis, in the last two dimensions."""
    coordinates = np.indices(values.shape)[-2:].reshape(2, -1)
    pixel_variance = np.eye(2) / 12
    covariance = np.cov(coordinates, aweights=values.ravel(), ddof=0) + pixel_variance
    minor, major = np.linalg.eigvalsh(covariance)
    return math.sqrt(minor / major)


def _draw_named_psf(text: str, max_size: int) -> FloatArray:
    name, _, arguments = text.partition(":")
    draw, max_argument_count = _NAMED_PSFS[name.strip().lower()]
    try:
        numbers = [float(argument) for argument in arguments.split(",")]
    except ValueError:
        numbers = [math.nan]
    if len(numbers) > max_argument_count or not (numbers[0] > 0 and np.isfinite(numbers).all()):
        message = f"Cannot read `psf` {text!r}. Write {FORMS}, with a positive size in pixels."
        raise InputError(message, parameter="psf")
    if numbers[0] > min(max_size, MAX_NAMED_SIZE):
        message = f"`psf` {text} is larger than the image. Its size is in pixels."
        raise InputError(message, parameter="psf")
    return draw(max(numbers[0], 1 / SUBPIXEL_COUNT**2), *numbers[1:])


def _draw_gaussian(sigma: float) -> FloatArray:
    radius = math.ceil(4 * sigma)
    profile = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.outer(profile, profile)


def _draw_disk(radius: float) -> FloatArray:
    """Return the number of each pixel's samples that the disk covers."""
    coordinates = np.arange(-math.ceil(radius), math.ceil(radius) + 1)
    offsets = (np.arange(SUBPIXEL_COUNT) + 0.5) / SUBPIXEL_COUNT - 0.5
    coverage = np.zeros((len(coordinates), len(coordinates)))
    for row_offset in offsets:
        for column_offset in offsets:
            distances = np.hypot(coordinates[:, None] + row_offset, coordinates + column_offset)
            coverage += distances <= max(radius, 0.5)
    return coverage


def _draw_motion(length: float, degrees: float = 0.0) -> FloatArray:
    """Return a line that rises to the right at this angle, with row 0 on top."""
    radius = math.ceil(length / 2)
    sample_count = math.ceil(SUBPIXEL_COUNT * length)
    path = ((np.arange(sample_count) + 0.5) / sample_count - 0.5) * length
    coordinates, angle = np.arange(-radius, radius + 1)[:, None], math.radians(degrees)
    # Each sample adds to the pixel that contains it, and is divided where it lies on a boundary.
    rows, columns = (
        np.clip(0.5 + (0.5 - np.abs(coordinates - path * slope)) * SUBPIXEL_COUNT, 0, 1)
        for slope in (-math.sin(angle), math.cos(angle))
    )
    return rows @ columns.T


# Each name's function, and the greatest number of its arguments.
_NAMED_PSFS: dict[str, tuple[Callable[..., FloatArray], int]] = {
    "gaussian": (_draw_gaussian, 1),
    "disk": (_draw_disk, 1),
    "motion": (_draw_motion, 2),
}
