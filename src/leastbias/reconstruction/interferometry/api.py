"""`sky`: an image from calibrated visibilities."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from leastbias.errors import InputError
from leastbias.notes import collect_notes, emit_note
from leastbias.parallel import limit_blas_threads
from leastbias.reconstruction.default_model import Level
from leastbias.reconstruction.interferometry.fitting import SkyFit, fit_levels
from leastbias.reconstruction.interferometry.fourier import ComplexArray, FourierProblem
from leastbias.report import Report, Reportable, ReportTable
from leastbias.types import FloatArray, PathLike, ProgressCallback
from leastbias.validation import as_real_array, check_elements, check_finite

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MICROARCSECOND = math.pi / 180 / 3600e6
MIN_PIXELS, MAX_PIXELS = 16, 1024
# Lengths on the sky, in fringe spacings of the longest baseline.
_DEFAULT_FIELDS = (5, 12)  # tried in this order
_SMOOTHING_SIGMA = 0.1
_MIN_DEFAULT_PIXELS_PER_FRINGE = 3  # a margin above the Nyquist rate of 2
# Noise alone gives a reduced χ² of 1. Above the first value the fit gets a note, and above the
# second no positive image in the field explains the data.
_NOTABLE_REDUCED_CHI_SQUARED = 1.5
_MAX_REDUCED_CHI_SQUARED = 4.0
# A total flux above this multiple of the largest amplitude is more than its noise could explain.
_NOTABLE_FLUX_RATIO = 1.1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sky(Reportable):
    """An image of the sky, with north at the top, east at the left and phase 0 at the centre.

    Attributes
    ----------
    estimate : ndarray of shape (pixels, pixels)
        The flux in each pixel, in the units of `values`.
    alpha : float
        The weight of the entropy at the last level.
    levels : tuple of Level
        The default model, estimate, α and χ² at each level.
    field_of_view : float
        The width of the image, in radians.
    u, v, values, noise : ndarray
        The data.
    predicted : ndarray
        The visibilities of `estimate`.
    notes : tuple of str
    """

    estimate: FloatArray
    alpha: float
    levels: tuple[Level, ...]
    field_of_view: float
    u: FloatArray
    v: FloatArray
    values: ComplexArray
    noise: FloatArray
    predicted: ComplexArray
    notes: tuple[str, ...]

    @property
    def chi_squared(self) -> float:
        return self.levels[-1].chi_squared

    @property
    def flux(self) -> float:
        return float(self.estimate.sum())

    @property
    def east(self) -> FloatArray:
        """The offset of each column in radians. The rows' offsets to the north are the same."""
        size = len(self.estimate)
        return ((size - 1) / 2 - np.arange(size)) * self.field_of_view / size

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the image, the amplitudes with their fit, and the residuals."""
        from leastbias.plots.images import plot_sky

        lengths, field = np.hypot(self.u, self.v), self.field_of_view / MICROARCSECOND
        return plot_sky(
            self.estimate, field, lengths, self.values, self.predicted, self.noise, path
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "alpha": self.alpha,
            "chi_squared": self.chi_squared,
            "flux": self.flux,
            "field_of_view": self.field_of_view,
            "notes": self.notes,
            "estimate": self.estimate,
        }

    def build_report(self) -> Report:
        size, data_count = len(self.estimate), 2 * len(self.values)
        rows = [
            (str(number), f"{level.alpha:.3g}", f"{level.chi_squared / data_count:.3f}")
            for number, level in enumerate(self.levels, 1)
        ]
        return [
            f"A sky of {size} × {size} pixels, {self.field_of_view / MICROARCSECOND:.4g} µas "
            f"across, from {len(self.values):,} visibilities. Total flux: {self.flux:.4g}.",
            ReportTable(("level", "α", "χ² per datum"), rows, "lrr"),
            *self.notes,
        ]


def sky(
    u: ArrayLike,
    v: ArrayLike,
    values: ArrayLike,
    noise: ArrayLike,
    *,
    pixels: int = 128,
    field_of_view: float | None = None,
    alpha: float | str = "auto",
    progress: ProgressCallback | None = None,
) -> Sky:
    """Return the f with  values ≈ Σ f exp(2πi (u·east + v·north))  that maximises  αS − χ²/2.

    Parameters
    ----------
    u, v : array_like
        The baselines, in wavelengths.
    values : array_like
        The calibrated complex visibilities.
    noise : float or array_like
        The standard deviation of the real part and of the imaginary part of each visibility.
    pixels : int
        The width and height of the image.
    field_of_view : float, optional
        The width in radians. By default five fringe spacings of the longest baseline, or twelve
        if the source does not fit in five.
    alpha : {"auto", "classic"} or float
        With "auto" there are four levels, and each result, smoothed, is the next default model.
        Otherwise there is one, with a flat default model.
    progress : callable, optional
        Called with the number of completed levels and their total.

    Returns
    -------
    Sky

    Raises
    ------
    InputError
        If an argument is invalid, or no positive image in the field fits the data.
    NotConverged
        If the solver fails at the requested α.
    """
    alpha = _parse_alpha(alpha)
    u, v, values, noise = _validate_data(u, v, values, noise)
    if not (isinstance(pixels, int | np.integer) and MIN_PIXELS <= pixels <= MAX_PIXELS):
        raise InputError(
            f"`pixels` must be an integer from {MIN_PIXELS} to {MAX_PIXELS}; got {pixels}.",
            parameter="pixels",
        )
    fringe_spacing = 1 / np.hypot(u, v).max()
    with collect_notes() as notes, limit_blas_threads():
        for field in _list_fields_of_view(field_of_view, pixels, fringe_spacing):
            pixel_size = field / pixels
            problem = FourierProblem(u * pixel_size, v * pixel_size, values, noise, pixels)
            smoothing_pixels = _SMOOTHING_SIGMA * fringe_spacing / pixel_size
            if fits := _fit_field(problem, alpha, smoothing_pixels, progress):
                break
        else:
            raise InputError(
                f"No image within {field / MICROARCSECOND:.3g} µas fits these visibilities to "
                "within their noise. The phases may not be calibrated, the noise may be "
                "understated, or the source may need a larger `field_of_view`.",
                parameter="field_of_view",
            )
        reduced_chi_squared = fits[-1].chi_squared / (2 * len(u))
        if reduced_chi_squared >= _NOTABLE_REDUCED_CHI_SQUARED:
            emit_note(
                f"The residuals are {math.sqrt(reduced_chi_squared):.2g} times the noise. The "
                "calibration may be wrong, the noise understated, or α too large."
            )
        _note_unconstrained_flux(fits[-1].image, problem, np.hypot(u, v).min() * field)
    shape = pixels, pixels
    levels = tuple(
        Level(
            fit.default_model.reshape(shape), fit.image.reshape(shape), fit.alpha, fit.chi_squared
        )
        for fit in fits
    )
    return Sky(
        estimate=levels[-1].estimate,
        alpha=levels[-1].alpha,
        levels=levels,
        field_of_view=field,
        u=u,
        v=v,
        values=values,
        noise=noise,
        predicted=problem.predict_visibilities(levels[-1].estimate),
        notes=tuple(notes),
    )


def _fit_field(
    problem: FourierProblem,
    alpha: float | str,
    smoothing_pixels: float,
    progress: ProgressCallback | None,
) -> list[SkyFit] | None:
    """Return the fit at each level, or None if no image in this field explains the data."""
    data_count = 2 * len(problem.noise)
    orthogonal_dof = max(data_count - len(problem.data), 1)
    if problem.orthogonal_chi_squared > _MAX_REDUCED_CHI_SQUARED * orthogonal_dof:
        return None
    fits = fit_levels(problem, alpha, smoothing_pixels, progress)
    # With a numeric α, a poor fit is the caller's choice.
    if isinstance(alpha, str) and fits[-1].chi_squared >= _MAX_REDUCED_CHI_SQUARED * data_count:
        return None
    return fits


def _note_unconstrained_flux(
    image: FloatArray, problem: FourierProblem, min_fringes: float
) -> None:
    """`min_fringes` counts the fringes of the shortest baseline across the field.

    With one or more, emission that fills the field cancels on every baseline.
    """
    flux, max_amplitude = image.sum(), np.abs(problem.predict_visibilities(image)).max()
    if min_fringes >= 1 and flux > _NOTABLE_FLUX_RATIO * max_amplitude:
        emit_note(
            f"The data do not constrain the total flux of {flux:.3g}: no baseline measures more "
            f"than {max_amplitude:.3g}, and the rest may be diffuse flux from the default model. "
            f"The shortest baseline constrains a field at most {1 / min_fringes:.0%} as wide."
        )


def _parse_alpha(alpha: float | str) -> float | str:
    text = str(alpha).strip().lower()
    if text in ("auto", "classic"):
        return text
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        message = f'`alpha` must be "auto", "classic" or a positive number; got {alpha!r}.'
        raise InputError(message, parameter="alpha")
    return value


def _validate_data(
    u: ArrayLike, v: ArrayLike, values: Any, noise: ArrayLike
) -> tuple[FloatArray, FloatArray, ComplexArray, FloatArray]:
    arguments = {"u": u, "v": v, "values": np.real(values), "noise": noise}
    u, v, real, noise = (as_real_array(name, raw).astype(float) for name, raw in arguments.items())
    if u.ndim != 1 or not u.shape == v.shape == real.shape or noise.shape not in ((), u.shape):
        raise InputError(
            f"u, v, values and noise have shapes {u.shape}, {v.shape}, {real.shape} and "
            f"{noise.shape}, but need one element for each visibility.",
            parameter="values",
        )
    values = real + 1j * np.asarray(np.imag(values))
    noise = np.full(u.shape, noise)
    for name, array in zip(arguments, (u, v, values, noise), strict=True):
        check_finite(name, array)
    check_elements("noise", noise, noise <= 0, "must be positive")
    if not (np.hypot(u, v).any() and values.any()):
        raise InputError("Every baseline or every visibility is zero.", parameter="values")
    return u, v, values, noise


def _list_fields_of_view(
    field_of_view: float | None, pixels: int, fringe_spacing: float
) -> list[float]:
    if field_of_view is None:
        max_fringes = pixels / _MIN_DEFAULT_PIXELS_PER_FRINGE
        return [count * fringe_spacing for count in _DEFAULT_FIELDS if count <= max_fringes]
    nyquist_field = pixels * fringe_spacing / 2
    if not 0 < field_of_view <= nyquist_field:
        raise InputError(
            f"`field_of_view` is {field_of_view / MICROARCSECOND:.4g} µas ({field_of_view:.3g} "
            f"radians), but with these baselines {pixels} pixels span at most "
            f"{nyquist_field / MICROARCSECOND:.4g} µas. Change it or the number of pixels.",
            parameter="field_of_view",
        )
    return [field_of_view]
