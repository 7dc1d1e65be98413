"""`leastbias sky`: an image from an interferometer's visibilities."""

import math
from typing import TYPE_CHECKING, Any

import click

from leastbias.cli.command import Command
from leastbias.cli.input_options import add_input_options, pop_input_files
from leastbias.cli.output import (
    json_option,
    plot_option,
    print_json,
    print_report,
    show_progress,
    validate_outputs,
)

if TYPE_CHECKING:
    from leastbias.io.images import ImageFile
    from leastbias.reconstruction.interferometry import Sky


@click.command("sky", cls=Command)
@click.argument("visibilities")
@click.option("-o", "--output", metavar="FILE", help="Write FITS or TIFF, or an 8-bit PNG or JPEG.")
@click.option("--pixels", default=128, show_default=True, help="The image's width and height.")
@click.option(
    "--field",
    "field_of_view",
    type=float,
    metavar="µAS",
    help="Its width on the sky. [from the data]",
)
@click.option("--alpha", default="auto", metavar="RULE", help="auto, classic or a number. [auto]")
@add_input_options
@plot_option
@json_option
def command(
    visibilities: str,
    output: str | None,
    pixels: int,
    field_of_view: float | None,
    alpha: str,
    plot: str | None,
    as_json: bool,
    **input_options: Any,
) -> None:
    """Make an image of the sky from calibrated visibilities.

    The table's columns are u, v, sigma, and either amplitude and phase or real and imaginary.
    They are in wavelengths, Jy and degrees, unless a heading has a unit, as in sigma(mJy).

    \b
    Example:
      leastbias sky examples/images/ring.csv -o ring.fits --plot ring.png
    """
    from leastbias.io.images import get_output_format, write_image
    from leastbias.reconstruction.interferometry import MICROARCSECOND, read_visibilities, sky

    input_file = pop_input_files(input_options, [visibilities])[visibilities]
    validate_outputs([visibilities], plot=plot, output=output)
    output_format = get_output_format(output) if output else None
    with show_progress("Imaging") as report_progress:
        result = sky(
            *read_visibilities(input_file),
            pixels=pixels,
            field_of_view=None if field_of_view is None else field_of_view * MICROARCSECOND,
            alpha=alpha,
            progress=report_progress,
        )
    if plot:
        result.plot(plot)
    if output:
        is_calibrated = output_format in ("FITS", "TIFF")
        image = _create_calibrated_image(result) if is_calibrated else _create_preview(result)
        write_image(output, image.pixels, image, [visibilities])
    if as_json:
        print_json(result.as_dict())
    else:
        print_report(result.build_report())


def _create_preview(result: "Sky") -> "ImageFile":
    from leastbias.io.images import ImageFile

    codes = 255 * result.estimate / result.estimate.max()
    return ImageFile(codes.round().astype("uint8"), "PNG")


def _create_calibrated_image(result: "Sky") -> "ImageFile":
    """Return the flux in each pixel, with coordinates that are offsets from the phase centre."""
    from leastbias.io.images import BOTTOM_UP, ImageFile, PixelSize

    size = len(result.estimate)
    degrees = math.degrees(result.field_of_view / size)
    header: dict[str, object] = {"BUNIT": "Jy/pixel"}
    for axis, axis_type, step in ((1, "RA---SIN", -degrees), (2, "DEC--SIN", degrees)):
        header |= {
            f"CTYPE{axis}": axis_type,
            f"CUNIT{axis}": "deg",
            f"CDELT{axis}": step,
            f"CRPIX{axis}": (size + 1) / 2,
            f"CRVAL{axis}": 0.0,
        }
    return ImageFile(
        result.estimate[::-1],
        "FITS",
        orientation=BOTTOM_UP,
        pixel_size=PixelSize(3600 * degrees, 3600 * degrees, "arcsec"),
        format_metadata=header,
    )
