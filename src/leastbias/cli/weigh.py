"""`leastbias weigh`: weights for the rows of a table."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import product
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
    show_progress,
    validate_outputs,
)
from leastbias.errors import InputError
from leastbias.io.files import InputFile
from leastbias.io.tables.numbers import parse_number
from leastbias.io.tables.writers import check_table_suffix
from leastbias.notes import emit_note, emit_notes
from leastbias.report import format_list
from leastbias.types import ProgressCallback

if TYPE_CHECKING:
    from leastbias.weighting import Reweighting

_QUOTED_TEXT_OR_CHARACTER = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|.""", re.DOTALL)


@click.command("weigh", cls=Command)
@click.argument("table")
@click.argument("facts", nargs=-1)
@click.option("--margins", multiple=True, metavar="FILE", help="Census tables, or other targets.")
@click.option("--match", metavar="FILE", help="A table whose means to reach, on --terms.")
@click.option("--match-base", metavar="COLUMN", help="The weights of the rows of --match.")
@click.option("--treated", metavar="COLUMN", help="Weight the rows with 0 to match those with 1.")
@click.option("--terms", multiple=True, metavar="A,B", help="Columns or expressions to match.")
@click.option("--squares", is_flag=True, help="Also match the terms' squares.")
@click.option("--interactions", is_flag=True, help="Also match their products in pairs.")
@click.option("--measured", metavar="FILE", help="Measurements, with TABLE, in BME's format.")
@click.option("--theta", default=1.0, help="Confidence in the base weights against noisy targets.")
@click.option("--base", metavar="COLUMN", help="Base weights.")
@click.option("--bounds", nargs=2, type=float, metavar="LOW HIGH", help="On weight / base weight.")
@click.option("--tolerance", default=0.0, help="How far means may miss, in standard deviations.")
@click.option("--by", multiple=True, metavar="COLUMN", help="Weight each group on its own.")
@click.option("--total", type=float, help="What the weights should sum to.")
@click.option(
    "--missing",
    type=click.Choice(["refuse", "ignore"]),
    default="refuse",
    help="With ignore, margins are shares of the rows that have a value.",
)
@click.option(
    "--missing-label",
    "missing_labels",
    multiple=True,
    metavar="LABEL",
    help="A label, such as Refused, that stands for no value in the margins' columns.",
)
@click.option("--estimate", multiple=True, metavar="COLUMN", help="An outcome to estimate.")
@click.option(
    "--of",
    type=click.Choice(["mean", "total", "difference"]),
    help="What to estimate: by default the difference when matching, else the mean.",
)
@click.option("--clusters", metavar="COLUMN", help="For standard errors: each row's cluster.")
@click.option("--strata", metavar="COLUMN", help="For standard errors: each row's stratum.")
@click.option("--population", metavar="N|COLUMN", help="How many clusters there were to draw from.")
@click.option(
    "--where", multiple=True, metavar="CONDITION", help="Estimate for the rows that meet every one."
)
@click.option("--skip-missing", is_flag=True, help="Estimate for the rows that have the outcome.")
@click.option("--sheet", metavar="NAME", help="The sheet of TABLE, if it is a workbook.")
@add_input_options
@click.option("--scheduler", metavar="ADDRESS", help="A Dask cluster to read Parquet on.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="The rows and weights (.csv, .tsv, .parquet, .xlsx, .sav, .dta).",
)
@click.option("--column", metavar="NAME", help="The name of the new column.  [default: weight]")
@json_option
@plot_option
def command(table: str, facts: tuple[str, ...], **options: Any) -> None:
    """Weight the rows of TABLE as evenly as can be, so that margins, means and FACTS hold.

    TABLE is delimited text (which may be gzipped), a workbook, an SPSS, Stata or SAS file, or a
    file, directory or pattern of Parquet.

    \b
    Examples:
      leastbias weigh sample.csv --margins census.csv -o weighted.csv
      leastbias weigh study.csv --treated trained --terms age,earnings --estimate outcome
      leastbias weigh scenarios.csv "mean(equity) = 0.04" "sd(bonds) >= 0.05"
      leastbias weigh frames.dat --measured couplings.dat --theta 2
    """
    as_json, plot, output, column = map(options.pop, ("as_json", "plot", "output", "column"))
    outcomes = options.pop("estimate")
    estimate_options = _pop_estimate_options(options, has_outcomes=bool(outcomes))
    if not (facts or any(options[name] for name in ("margins", "match", "treated", "measured"))):
        raise InputError("Say what the weights must meet: facts, --margins, --match or --treated.")
    other_paths = [*options["margins"], options["match"], options["measured"]]
    _validate_paths([table, *other_paths], plot=plot, output=output)
    files = pop_input_files(options, [table], other_paths)

    with show_progress("Reading the rows") as progress:
        result = _compute_weights(table, facts, options, files, progress)
        emit_notes(result.notes)
        estimates = [result.estimate(outcome, **estimate_options) for outcome in outcomes]
        if as_json:
            content = {**result.as_dict(), "estimates": [item.as_dict() for item in estimates]}
            if not result.streamed:  # otherwise they belong in a file
                content["weights"] = result.weights
        else:
            report = [part for item in (result, *estimates) for part in item.build_report()]
        column_name = None if output is None else result.write(output, column)
        if plot is not None:
            result.plot(plot)
    if as_json:
        print_json(content)
    else:
        print_report(report)
    if output is not None:
        click.echo(f"Wrote {output}, with the weights in the column {column_name!r}.", err=True)


def _validate_paths(inputs: Sequence[str | None], *, plot: str | None, output: str | None) -> None:
    validate_outputs(inputs, plot=plot, output=output)
    if output is not None:
        check_table_suffix(output)
    for path, source in product(filter(None, (output, plot)), filter(None, inputs)):
        if os.path.isdir(source) and Path(path).resolve().is_relative_to(Path(source).resolve()):
            message = f"{path} would become part of the dataset {source}. Write it elsewhere."
            raise InputError(message, location=path)


def _compute_weights(
    path: str,
    facts: Sequence[Any],
    options: dict[str, Any],
    files: Mapping[Any, Any],
    progress: ProgressCallback,
) -> "Reweighting":
    from leastbias.weighting import read_ensemble, reweight

    table: Any = InputFile(files[path], sheet=options.pop("sheet"))
    if (measured := options.pop("measured")) is not None:
        table, measurements = read_ensemble(table, files[measured])
        facts = [*measurements, *facts]
    options["margins"] = [files[margins] for margins in options["margins"]]
    options["match"] = files[options["match"]]
    options["terms"] = [term for text in options["terms"] for term in _split_terms(text)] or None
    return reweight(table, facts, progress=progress, **options)


def _pop_estimate_options(options: dict[str, Any], *, has_outcomes: bool) -> dict[str, Any]:
    names = ("of", "clusters", "strata", "population", "where", "skip_missing")
    values = {name: options.pop(name) for name in names}
    flags = ["--" + name.replace("_", "-") for name in names if values[name]]
    if flags and not has_outcomes:
        emit_note(f"There is no --estimate, so {format_list(flags)} had no effect.")
    if values["of"] is None:
        values["of"] = "difference" if options["match"] or options["treated"] else "mean"
    if (number := parse_number(values["population"] or "")) is not None:
        values["population"] = number
    return values


def _split_terms(text: str) -> list[str]:
    """Split at the commas outside brackets, backticks and quotation marks."""
    terms, depth = [""], 0
    for token in _QUOTED_TEXT_OR_CHARACTER.findall(text):
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth -= 1
        if token == "," and depth == 0:
            terms.append("")
        else:
            terms[-1] += token
    return [term.strip() for term in terms if term.strip()]
