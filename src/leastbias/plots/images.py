"""Figures of images: before and after, level by level, and an interferometer's sky."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leastbias.plots.figure import DATA_COLOR, MUTED_COLOR, RESULT_COLOR, create_figure
from leastbias.types import FloatArray, PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

PANEL_WIDTH, TITLE_HEIGHT, COLOUR_BAR_WIDTH = 3.4, 0.3, 0.6  # inches
ASPECT_RATIO_RANGE = (0.3, 2.0)
MAX_RESIDUAL = 4  # standard deviations, at which the colour scale ends

BLACK_QUANTILE, BODY_QUANTILE, WHITE_QUANTILE = 0.001, 0.9, 0.9999
MAX_STRETCHED_BODY = 0.2  # the scale is stretched if most pixels lie in this part of the range
MIN_KNEE, LINEAR_KNEE = 1e-4, 1e3  # of the arcsinh stretch, relative to the range
MAX_AXIS_VALUE = 2000  # beyond it, the sky is labelled in the next larger unit


class Greyscale:
    """One mapping to brightness, for images that are to be compared.

    Where a few pixels are far brighter than the rest, as stars are, an arcsinh stretch shows the
    faint ones.
    """

    def __init__(self, image: NDArray[Any]) -> None:
        quantiles = [BLACK_QUANTILE, 0.5, BODY_QUANTILE, WHITE_QUANTILE]
        black, median, body, white = np.nanquantile(_replace_infinities(image), quantiles)
        self._black, self._range = black, (white - black) or 1.0
        self._knee = LINEAR_KNEE
        if 0 < body - black < MAX_STRETCHED_BODY * self._range:
            self._knee = max(2 * (median - black) / self._range, MIN_KNEE)

    def __call__(self, image: NDArray[Any]) -> FloatArray:
        """Return grey or RGB values from 0 to 1."""
        values = np.arcsinh((_replace_infinities(image) - self._black) / (self._range * self._knee))
        values = np.clip(values / np.arcsinh(1 / self._knee), 0, 1)
        return values if values.shape[2:] in ((), (3,)) else values.mean(axis=2)


def _replace_infinities(image: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isfinite(image), image, np.nan)


def _compute_figure_size(panel_count: int, image: NDArray[Any]) -> tuple[float, float]:
    aspect_ratio = float(np.clip(image.shape[0] / image.shape[1], *ASPECT_RATIO_RANGE))
    return PANEL_WIDTH * panel_count, PANEL_WIDTH * aspect_ratio + TITLE_HEIGHT


def _draw_panel(
    axes: "Axes", title: str, image: NDArray[Any], upward: bool, **options: Any
) -> "AxesImage":
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()
    options = {"cmap": "gray", "vmin": 0, "vmax": 1, **options}
    return axes.imshow(image, origin="lower" if upward else "upper", **options)


def plot_before_and_after(
    image: NDArray[Any],
    estimate: NDArray[Any],
    residuals: NDArray[Any],
    path: PathLike | None,
    upward: bool,
) -> "Figure":
    greyscale, (width, height) = Greyscale(image), _compute_figure_size(3, image)
    if residuals.ndim == 3:
        residuals = residuals.sum(axis=2) / np.sqrt(residuals.shape[2])
    with create_figure(path, (width + COLOUR_BAR_WIDTH, height)) as figure:
        image_axes, estimate_axes, residual_axes = figure.subplots(1, 3)
        _draw_panel(image_axes, "Blurred", greyscale(image), upward)
        _draw_panel(estimate_axes, "Deblurred", greyscale(estimate), upward)
        colours = {"cmap": "RdBu_r", "vmin": -MAX_RESIDUAL, "vmax": MAX_RESIDUAL}
        mappable = _draw_panel(residual_axes, "Residuals / noise", residuals, upward, **colours)
        figure.colorbar(mappable, shrink=0.9)
    return figure


def plot_side_by_side(
    images: Mapping[str, NDArray[Any]], path: PathLike | None, upward: bool
) -> "Figure":
    """Draw titled images in a row, all on the scale of the first."""
    first_image = next(iter(images.values()))
    greyscale = Greyscale(first_image)
    with create_figure(path, _compute_figure_size(len(images), first_image)) as figure:
        for number, (title, image) in enumerate(images.items(), 1):
            _draw_panel(figure.add_subplot(1, len(images), number), title, greyscale(image), upward)
    return figure


def plot_sky(
    estimate: FloatArray,
    microarcseconds: float,
    baseline_lengths: FloatArray,
    values: NDArray[Any],
    predicted: NDArray[Any],
    noise: FloatArray,
    path: PathLike | None,
) -> "Figure":
    """Draw a sky that is `microarcseconds` wide, its visibility amplitudes and its residuals."""
    half_width, unit = microarcseconds / 2, "µas"
    for larger_unit in ("mas", "arcsec"):
        if half_width > MAX_AXIS_VALUE:
            half_width, unit = half_width / 1000, larger_unit
    style: dict[str, Any] = {"linestyle": "", "marker": ".", "markersize": 1.5, "rasterized": True}
    with create_figure(path, (9.5, 4.2)) as figure:
        axes = figure.subplot_mosaic([["sky", "fit"], ["sky", "residuals"]], height_ratios=[2, 1])
        extent = half_width, -half_width, -half_width, half_width
        mappable = axes["sky"].imshow(estimate, "afmhot", extent=extent, vmin=0)
        axes["sky"].set(xlabel=f"East ({unit})", ylabel=f"North ({unit})")
        figure.colorbar(mappable, ax=axes["sky"], label="Flux in each pixel")
        axes["fit"].plot(
            baseline_lengths, np.abs(values), color=DATA_COLOR, label="Measured", **style
        )
        axes["fit"].plot(
            baseline_lengths, np.abs(predicted), color=RESULT_COLOR, label="From this sky", **style
        )
        axes["fit"].set(ylabel="Amplitude")
        axes["fit"].legend(markerscale=6)
        residuals = (values - predicted) / noise
        parts = np.column_stack([residuals.real, residuals.imag])
        axes["residuals"].plot(baseline_lengths, parts, color=MUTED_COLOR, **style)
        axes["residuals"].set(xlabel="Baseline (wavelengths)", ylabel="Residuals / noise")
    return figure
