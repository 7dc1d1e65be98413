"""`leastbias spectrum`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from leastbias.cli.command import Command
from leastbias.cli.input_options import add_input_options, pop_input_files
from leastbias.cli.output import (
    json_option,
    plot_option,
    print_json,
    print_report,
    print_text,
    show_progress,
    validate_outputs,
)
from leastbias.errors import InputError
from leastbias.io.files import atomic_write
from leastbias.io.tables import create_table
from leastbias.io.tables.numbers import parse_number
from leastbias.io.tables.writers import TABLE_SUFFIXES, write_table
from leastbias.notes import capture_notes, emit_note, get_active_notes
from leastbias.report import ReportTable, escape_controls, format_list, render_json
from leastbias.types import PathLike

if TYPE_CHECKING:
    from leastbias.reconstruction import Spectrum
    from leastbias.reconstruction.column_files import Measurements

_KERNEL_HELP = "fermion-time, fermion-frequency, boson-time, boson-frequency or laplace."
_OUTPUT_SUFFIXES = (".dat", ".json", *TABLE_SUFFIXES)

Window = list[float]  # low and high


@click.command("spectrum", cls=Command)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--kernel", required=True, metavar="NAME", help=_KERNEL_HELP)
@click.option("--beta", type=float, help="The inverse temperature; needed for imaginary time.")
@click.option(
    "--columns", metavar="ROLES", help="In order: t, value, imag, error, imag-error, skip."
)
@click.option("--errors", metavar="FILE", help="The errors or their covariance, in a second file.")
@click.option("--noise", type=float, help="One error for every value.")
@click.option("--grid", metavar="LOW:HIGH[:N]|FILE", help="By default, where the weight is found.")
@click.option("--prior", metavar="FILE", help="A grid in the first column, a density in the last.")
@click.option(
    "--alpha",
    default="auto",
    metavar="RULE",
    help="auto, historic, classic, bryan, kink or a number.",
)
@click.option("--total", type=float, help="The spectrum's area, if it is known.")
@click.option("--signed", is_flag=True, help="Allow the spectrum to be negative.")
@click.option("--window", multiple=True, metavar="LOW:HIGH", help="Report its weight.")
@click.option(
    "-o", "--output", metavar="FILE", help="Write the spectrum (.dat, .csv, .xlsx, .json, ...)."
)
@add_input_options
@json_option
@plot_option
def command(
    files: tuple[str, ...],
    kernel: str,
    beta: float | None,
    columns: str | None,
    errors: str | None,
    noise: float | None,
    grid: str | None,
    prior: str | None,
    alpha: str,
    window: tuple[str, ...],
    output: str | None,
    as_json: bool,
    plot: str | None,
    **options: Any,
) -> None:
    """Recover a spectrum from a Green's function or a decay.

    FILE has columns: the time or frequency, the value, and perhaps an imaginary part and errors.
    A .npy file may hold the values alone. Several files at the same points are solved on one grid.

    \b
    Example:
      leastbias spectrum examples/green.dat --kernel fermion-time --beta 20 --plot green.png
    """
    from leastbias.reconstruction.column_files import read_measurements

    kernel, input_paths = kernel.lower(), [*files, errors, grid, prior]
    inputs = pop_input_files(options, files, [errors, grid, prior])
    validate_outputs(input_paths, plot=plot, output=output)
    if output and Path(output).suffix.lower() not in _OUTPUT_SUFFIXES:
        message = f"Cannot write {output}: the suffixes are {format_list(_OUTPUT_SUFFIXES)}."
        raise InputError(message, parameter="output")
    if errors is not None and noise is not None:
        raise InputError("Give --errors or --noise, not both.", parameter="noise")
    windows = [_parse_range("window", text, "LOW:HIGH") for text in window]
    alpha_value = parse_number(alpha)
    options |= _read_grid_and_prior(kernel, inputs[grid], inputs[prior])
    options |= {"kernel": kernel, "beta": beta}
    options["alpha"] = alpha.lower() if alpha_value is None else alpha_value
    measurements = [
        read_measurements(
            inputs[path],
            kernel=kernel,
            beta=beta,
            columns=columns,
            errors=inputs[errors],
            noise=noise,
        )
        for path in files
    ]
    for measurement in measurements:
        click.echo(escape_controls(measurement.description), err=True)

    input_notes = get_active_notes()
    results = _compute_spectra(measurements, options)
    for path, result in zip(files, results, strict=True):
        for note in result.notes:
            emit_note(f"{path}: {note}" if len(files) > 1 else note)
    records = []
    if as_json or (output and Path(output).suffix.lower() == ".json"):
        records = [_create_record(result, windows, input_notes) for result in results]
    if plot:
        _plot_spectra(results, files, plot)
    if output:
        _write_spectra(results, records, output, input_paths)
    if not as_json:
        _print_reports(results, files, windows)
    elif len(files) == 1:
        print_json(records[0])
    else:
        print_text(render_json(records))


def _parse_range(parameter: str, text: str, form: str) -> list[float]:
    parsed = [parse_number(field) for field in text.split(":")]
    numbers = [number for number in parsed if number is not None]
    if (
        numbers != parsed
        or not 2 <= len(numbers) <= form.count(":") + 1
        or numbers[0] >= numbers[1]
    ):
        message = f"`{parameter}` must be {form}, with LOW below HIGH; got {text!r}."
        raise InputError(message, parameter=parameter)
    return numbers


def _read_grid_and_prior(
    kernel: str, grid: PathLike | None, prior: PathLike | None
) -> dict[str, Any]:
    """Return the arguments `grid` and `prior` of `spectrum`. `grid` may be a range or a file."""
    import numpy as np

    from leastbias.reconstruction.column_files import read_grid, read_prior
    from leastbias.reconstruction.grids import create_uniform_grid
    from leastbias.reconstruction.kernels import get_kernel

    arguments: dict[str, Any] = {}
    if prior is not None:
        prior_grid, density = read_prior(prior)
        arguments["grid"] = prior_grid
        arguments["prior"] = lambda positions: np.interp(positions, prior_grid, density)
    if grid is not None and ":" in str(grid) and not os.path.exists(grid):
        grid_range = _parse_range("grid", str(grid), "LOW:HIGH[:N]")
        arguments["grid"] = create_uniform_grid(get_kernel(kernel), *grid_range)
    elif grid is not None:
        arguments["grid"] = read_grid(grid)
    return arguments


def _compute_spectra(
    measurements: list["Measurements"], options: dict[str, Any]
) -> list["Spectrum"]:
    import numpy as np

    from leastbias.reconstruction import spectrum

    first = measurements[0]
    for other in measurements[1:]:
        if (
            len(other.points) != len(first.points)
            or not np.allclose(other.points, first.points, atol=0)
            or np.shape(other.noise) != np.shape(first.noise)  # type: ignore[arg-type]
        ):
            raise InputError(
                f"{other.table.name} and {first.table.name} differ in their points or in having "
                "errors. Run each on its own.",
                location=other.table.name,
            )
    values = np.array([measurement.values for measurement in measurements])
    noise: Any = first.noise
    if np.ndim(noise) == 1:
        noise = [measurement.noise for measurement in measurements]
    # Each result holds its own notes, which the caller attributes to their files.
    with capture_notes(), show_progress("Fitting") as progress:
        try:
            results = spectrum(first.points, values, noise=noise, progress=progress, **options)
        except InputError as error:
            if error.parameter != "points" or error.location is None:
                raise
            row_index = int(error.location.removeprefix("points").strip("[]"))
            location = first.table.format_location(row_index)
            message = str(error).replace(error.location, f"{location}: the point")
            raise InputError(message, location=location) from None
    assert isinstance(results, list)
    return results


def _create_record(result: "Spectrum", windows: list[Window], notes: list[str]) -> dict[str, Any]:
    window_records = []
    for low, high in windows:
        value, standard_error = result.window(low, high)
        window_records.append(
            {"low": low, "high": high, "value": value, "standard_error": standard_error}
        )
    return result.as_dict() | {"windows": window_records, "notes": [*notes, *result.notes]}


def _print_reports(results: list["Spectrum"], paths: Sequence[str], windows: list[Window]) -> None:
    for path, result in zip(paths, results, strict=True):
        report = [part for part in result.build_report() if part not in result.notes]
        if len(paths) > 1:
            report.insert(0, f"\n{path}")
        if windows:
            rows = [
                [f"{low:g}", f"{high:g}", "{:.4g} ± {:.2g}".format(*result.window(low, high))]
                for low, high in windows
            ]
            report.append(ReportTable(("window from", "to", "weight"), rows, "rrr"))
        print_report(report)


def _plot_spectra(results: list["Spectrum"], labels: Sequence[str], path: str) -> None:
    from leastbias.plots.spectrum import plot_spectra

    if len(results) == 1:
        results[0].plot(path)
    else:
        plot_spectra(results, labels, results[0].axes, path)


def _write_spectra(
    results: list["Spectrum"], records: list[dict[str, Any]], path: str, inputs: list[str | None]
) -> None:
    import numpy as np

    columns = {"grid": results[0].grid}
    for number, result in enumerate(results, 1):
        suffix = f"_{number}" if len(results) > 1 else ""
        columns |= {f"estimate{suffix}": result.estimate, f"band{suffix}": result.band}
    file_suffix = Path(path).suffix.lower()
    if file_suffix in TABLE_SUFFIXES:
        write_table(create_table(columns), path, inputs)
        return
    with atomic_write(path, inputs) as temporary_path:
        if file_suffix == ".json":
            text = render_json(records if len(records) > 1 else records[0])
            temporary_path.write_text(text + "\n", encoding="utf-8")
        else:
            matrix = np.column_stack(list(columns.values()))
            np.savetxt(temporary_path, matrix, "%.12e", header=" ".join(columns))
