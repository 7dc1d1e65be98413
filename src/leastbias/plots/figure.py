"""Creates and saves Matplotlib figures in the style that all plots share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leastbias.errors import InputError
from leastbias.io.files import atomic_write
from leastbias.report import format_list
from leastbias.types import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The hues are from the colour-blind-safe palette of Okabe and Ito.
RESULT_COLOR = "#0072B2"
DATA_COLOR = "#D55E00"
ACCENT_COLOR = "#009E73"
MUTED_COLOR = "#8A8A8A"

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_DOTS_PER_INCH = 150  # Matplotlib's default of 100 is blurry on high-density screens
_RC_PARAMS: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a user's label may contain dollar signs
}


def check_figure_suffix(path: PathLike) -> None:
    """Raise `InputError` unless the suffix of `path` names a supported figure format."""
    if Path(path).suffix.lower() not in _FIGURE_SUFFIXES:
        raise InputError(
            f"Cannot draw to {path}: figures end in one of {format_list(_FIGURE_SUFFIXES)}.",
            location=str(path),
        )


@contextmanager
def create_figure(
    path: PathLike | None, size: tuple[float, float] = (6.4, 4.0)
) -> Iterator["Figure"]:
    """Yield a new figure of `size` inches, and save it to `path`, if given, on exit."""
    import matplotlib
    from matplotlib.figure import Figure

    if path is not None:
        check_figure_suffix(path)
    with matplotlib.rc_context(_RC_PARAMS):
        figure = Figure(figsize=size, layout="constrained")
        yield figure
        _replace_mathtext_formatters(figure)
        if path is not None:
            with atomic_write(path) as temporary_path:
                figure.savefig(temporary_path, dpi=_DOTS_PER_INCH)


def _replace_mathtext_formatters(figure: "Figure") -> None:
    """Logarithmic axes label their ticks in mathtext, which `text.parse_math` has disabled."""
    from matplotlib.ticker import FuncFormatter, LogFormatterMathtext, NullFormatter

    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                axis.set_minor_formatter(NullFormatter())
