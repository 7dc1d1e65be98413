"""`Deblurred`: the result of `deblur`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leastbias.parallel import limit_blas_threads
from leastbias.reconstruction.default_model import BaseReconstruction, Level
from leastbias.reconstruction.imaging.arguments import validate_alpha
from leastbias.reconstruction.imaging.convolution import convert_to_image
from leastbias.reconstruction.imaging.entropy_fit import create_flat_models, fit_entropy
from leastbias.reconstruction.imaging.problem import ImageFit, ImageProblem
from leastbias.reconstruction.imaging.psf import Psf, format_shape
from leastbias.report import Report, ReportTable
from leastbias.types import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# By the encoding, and by whether it was stated.
_ENCODING_DESCRIPTIONS = {
    ("srgb", True): "sRGB, as stated. The values were decoded to light first",
    ("srgb", False): "sRGB, found in the image. The values were decoded to light first",
    ("linear", True): "linear, as stated",
    ("linear", False): "linear, as no sign of sRGB was found",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Deblurred(BaseReconstruction):
    """A deconvolved image.

    Attributes
    ----------
    estimate : ndarray
        Floats, with the shape and units of `image`.
    alpha : float
        The weight of the entropy. For a source field, where it varies, its mean over the points.
    noise : float or ndarray
        The standard deviation: one, one for each channel, or a map where it varies.
    levels : tuple of Level
        The first and the last fit, each with its default model as `background`.
    notes : tuple of str
    image : ndarray
    psf : Psf
        The normalised `values`, and their `origin`.
    noise_estimated, is_encoding_specified : bool
    """

    image: NDArray[Any] = field(repr=False)
    psf: Psf
    noise_estimated: bool
    is_encoding_specified: bool
    _problem: ImageProblem = field(repr=False)
    _fits: Sequence[ImageFit] = field(repr=False)

    @property
    def chi_squared(self) -> float:
        return self.levels[-1].chi_squared

    @property
    def encoding(self) -> str:
        """What the values were taken to be: "srgb" or "linear"."""
        return "linear" if self._problem.measurement.white_level is None else "srgb"

    @property
    def scene(self) -> str:
        """Which prior was used: "sources" or "photograph"."""
        return "sources" if self._problem.measurement.is_source_field else "photograph"

    @cached_property
    def points(self) -> int:
        """The number of data that were used."""
        measurement = self._problem.measurement
        return sum(int(np.isfinite(measurement.light[i]).sum()) for i in measurement.channels)

    @cached_property
    def residuals(self) -> NDArray[Any]:
        """(image − estimate convolved with the PSF) / noise, and NaN where there is no datum."""
        prediction = self._problem.predict_data(self._fits[-1])
        residuals = prediction.standardize_residual(self._problem.psf_error)
        return convert_to_image(residuals, self.image.shape)

    def at(self, alpha: float | str, level: int | None = -1) -> Level:
        """Return the fit at one α for all pixels. The measurement model is not fitted again.

        Parameters
        ----------
        alpha : float or "classic"
        level : int or None
            The index in `levels` of the default model to use, or None for a flat one.
        """
        problem = self._problem
        if level is None:
            default_models = create_flat_models(problem.tiles)
        else:
            default_models = [fit.default_model for fit in self._fits[level].tile_fits]
        with limit_blas_threads():
            fit = ImageFit("", fit_entropy(problem.tiles, default_models, validate_alpha(alpha)))
            return problem.create_level(fit, problem.predict_data(fit), self.image.shape)

    def plot(self, path: PathLike | None = None, *, upward: bool = False) -> "Figure":
        """Draw the image, the estimate and the residuals. `upward` puts row 0 lowest."""
        from leastbias.plots.images import plot_before_and_after

        return plot_before_and_after(self.image, self.estimate, self.residuals, path, upward)

    def plot_levels(self, path: PathLike | None = None, *, upward: bool = False) -> "Figure":
        """Draw the image, each level, and for a photograph the classic fit against a flat model."""
        from leastbias.plots.images import plot_side_by_side

        images = {"Blurred": self.image}
        if len(self.levels) > 1 and self.scene == "photograph":
            images["Flat default model, classic α"] = self.at("classic", None).estimate
        for fit, level in zip(self._fits, self.levels, strict=True):
            images[f"{fit.name.capitalize()} default model"] = level.estimate
        return plot_side_by_side(images, path, upward)

    def build_report(self) -> Report:
        rows = [
            (fit.name, f"{level.alpha:.3g}", f"{level.chi_squared / max(self.points, 1):.3f}")
            for fit, level in zip(self._fits, self.levels, strict=True)
        ]
        scene = "a photograph"
        if self.scene == "sources":
            scene = "sources on a smooth background"
        return [
            f"Deblurred {format_shape(self.image.shape)} pixels, with a PSF of "
            f"{format_shape(self.psf.values.shape)}. Noise: {self._describe_noise()}.",
            f"Encoding: {_ENCODING_DESCRIPTIONS[self.encoding, self.is_encoding_specified]}. "
            f"Scene: {scene}.",
            ReportTable(("default model", "α", "χ² per pixel"), rows, "lrr"),
            *self.notes,
        ]

    def _describe_noise(self) -> str:
        if self._problem.measurement.is_poisson:
            description = "Poisson counts"
        elif np.ndim(self.noise) > 1:
            description = f"a map with median {np.nanmedian(self.noise):.3g}"
        else:
            description = ", ".join(f"{value:.3g}" for value in np.ravel(self.noise))
        return f"{description}, estimated" if self.noise_estimated else description
