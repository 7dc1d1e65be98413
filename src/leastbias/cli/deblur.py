"""`leastbias deblur`: deconvolve an image whose point-spread function is known."""

import os
from typing import TYPE_CHECKING, Any

import click

from leastbias.cli.command import Command
from leastbias.cli.output import (
    json_option,
    plot_option,
    print_json,
    print_report,
    show_progress,
    validate_outputs,
)
from leastbias.errors import InputError

if TYPE_CHECKING:
    from leastbias.reconstruction.imaging import Deblurred


@click.command("deblur", cls=Command)
@click.argument("image_path", metavar="IMAGE")
@click.option(
    "--psf",
    required=True,
    metavar="PSF",
    help="An image of a point source, gaussian:SIGMA, disk:RADIUS or motion:LENGTH,DEGREES.",
)
@click.option("-o", "--output", metavar="FILE", help="Write a PNG, JPEG, TIFF or FITS image.")
@click.option(
    "--noise",
    metavar="NOISE",
    help="A standard deviation, a file of them, or poisson. [from the file, or estimated]",
)
@click.option("--alpha", default="auto", metavar="RULE", help="auto, classic or a number. [auto]")
@click.option("--origin", metavar="ROW,COLUMN", help="The PSF's centre, from 0. [from the PSF]")
@click.option(
    "--encoding",
    default="auto",
    metavar="NAME",
    help="The transfer function: srgb, as from a camera, or linear. [auto]",
)
@click.option(
    "--saturation", type=float, metavar="VALUE", help="The sensor's limit. [from the file]"
)
@click.option("--no-data", type=float, metavar="VALUE", help="Mask the pixels of this value.")
@click.option("--levels", metavar="FILE", help="Draw the classic fit and each level side by side.")
@plot_option
@json_option
def command(
    image_path: str,
    psf: str,
    output: str | None,
    noise: str | None,
    alpha: str,
    origin: str | None,
    encoding: str,
    saturation: float | None,
    no_data: float | None,
    levels: str | None,
    plot: str | None,
    as_json: bool,
) -> None:
    """Deconvolve an image whose point-spread function is known.

    For the image, --psf and --noise, name.fits[EXT] selects a FITS extension by name or number.

    \b
    Example:
      leastbias deblur examples/images/blurred.png --psf disk:3 -o sharp.png --plot check.png
    """
    from leastbias.io.images import read_image, split_extension, validate_output_format, write_image
    from leastbias.reconstruction.imaging.files import deblur_file

    inputs = [split_extension(path)[0] for path in (image_path, psf, noise) if path]
    validate_outputs(inputs, plot=plot, output=output)
    validate_outputs(inputs, plot=levels)
    other_outputs = [os.path.realpath(path) for path in (plot, output) if path]
    if levels and os.path.realpath(levels) in other_outputs:
        message = f"`levels` and another option both name {levels}. Give each its own file."
        raise InputError(message, parameter="levels")
    image = read_image(image_path, no_data=no_data)
    if output:
        validate_output_format(output, image)
    with show_progress("Deblurring") as report_progress:
        result = deblur_file(
            image,
            psf,
            noise=_parse_noise(noise),
            alpha=alpha,
            origin=_parse_origin(origin),
            encoding=encoding,
            saturation=saturation,
            progress=report_progress,
        )
        if plot:
            result.plot(plot, upward=image.format == "FITS")
        if levels:
            result.plot_levels(levels, upward=image.format == "FITS")
    if output:
        write_image(output, result.estimate, image, inputs)
    if as_json:
        print_json(_build_summary(result, include_estimate=not output))
    else:
        print_report(result.build_report())


def _build_summary(result: "Deblurred", *, include_estimate: bool) -> dict[str, Any]:
    import numpy as np

    summary = {
        "shape": result.estimate.shape,
        "alpha": result.alpha,
        "noise": np.nanmedian(result.noise) if np.ndim(result.noise) > 1 else result.noise,
        "encoding": result.encoding,
        "chi_squared": result.chi_squared,
        "points": result.points,
        "levels": [
            {"alpha": level.alpha, "chi_squared": level.chi_squared} for level in result.levels
        ],
        "notes": result.notes,
    }
    if include_estimate:
        summary["estimate"] = result.estimate
    return summary


def _parse_noise(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _parse_origin(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    try:
        row, column = map(int, text.split(","))
    except ValueError:
        message = f"`origin` must be a row and a column, such as 24,24; got {text!r}."
        raise InputError(message, parameter="origin") from None
    return row, column
