"""The grammar commands whose result is tableaux."""

import math
import sys
from pathlib import Path
from typing import Any

import click

from leastbias import grammar
from leastbias.cli.command import Command
from leastbias.cli.grammar.options import (
    create_output_option,
    drop_option,
    file_argument,
    prepare_files,
    read_tableaux,
    reading_options,
    resolve_grammar,
    result_options,
    weight_options,
)
from leastbias.cli.output import print_json, print_report, print_text
from leastbias.errors import InputError
from leastbias.grammar.formats.writing import TABLE_SUFFIXES, list_output_paths, write_tableaux
from leastbias.grammar.rendering.numbers import format_decimal
from leastbias.grammar.rendering.view import TEXT_FORMATS, get_format_name
from leastbias.report import ReportTable, format_list

_MAX_TERMINAL_TABLEAUX = 50
_OUTPUT_FORMATS = ".txt (OTSoft), .csv, .xlsx or .OTGrammar"
_inputs_option = click.option(
    "--input", "inputs", multiple=True, metavar="NAME", help="Only the tableaux of this input."
)


def _select_inputs(tableaux: grammar.Tableaux, inputs: tuple[str, ...]) -> grammar.Tableaux:
    return tableaux.take(dict.fromkeys(inputs)) if inputs else tableaux


def _get_label_columns(tableaux: grammar.Tableaux) -> dict[str, list[str]]:
    columns = {
        "inputs": [tableaux.inputs[index] for index in tableaux.groups.labels.tolist()],
        "candidates": list(tableaux.candidates),
    }
    if tableaux.parses is not None:
        columns["parses"] = list(tableaux.parses)
    return columns


def _build_table(tableaux: grammar.Tableaux, numeric_columns: dict[str, list[str]]) -> ReportTable:
    label_columns = _get_label_columns(tableaux)
    header = [*(key.removesuffix("s").title() for key in label_columns), *numeric_columns]
    rows = list(zip(*label_columns.values(), *numeric_columns.values(), strict=True))
    return ReportTable(header, rows, "l" * len(label_columns) + "r" * len(numeric_columns))


def _build_json(model: grammar.Grammar, display: grammar.Display) -> dict[str, Any]:
    tableaux = display.tableaux
    return {
        "weights": model.weights,
        "log_likelihood": model.score(tableaux, temperature=display.temperature),
        **_get_label_columns(tableaux),
        "counts": tableaux.counts,
        "harmonies": display.harmonies,
        "probabilities": display.probabilities,
        "observed": tableaux.observed_proportions,
        "winners": display.winners,
    }


@click.command(cls=Command)
@file_argument
@weight_options
@_inputs_option
@drop_option
@reading_options
@create_output_option("Write the tableaux with their predictions (.csv, .txt or .xlsx).")
@result_options
def predict(file: str, inputs: tuple[str, ...], temperature: float, **options: Any) -> None:
    """Give each candidate's probability under saved, typed or fitted weights.

    \b
    Example:
      leastbias grammar predict examples/final_devoicing_wugs.csv --weights 2,3,0.5,4
    """
    output = options["output"]
    if output and Path(output).suffix.lower() not in TABLE_SUFFIXES:
        message = f"Cannot write predictions to {output}: use .csv, .txt or .xlsx."
        raise InputError(message, parameter="output")
    (input_file,) = prepare_files([file], options)
    tableaux = read_tableaux(input_file, options)
    model = resolve_grammar(tableaux, options)
    tableaux = _select_inputs(tableaux, inputs)
    display = model.tableau(tableaux, temperature=temperature)
    columns = {"Harmony": display.harmonies, "Predicted": display.probabilities}
    if tableaux.parses is not None:
        columns["Predicted (overt form)"] = tableaux.sum_by_form(display.probabilities)
    if tableaux.counts.any():
        columns["Observed"] = tableaux.observed_proportions
    if output:
        write_tableaux(tableaux, output, tableaux.sources, computed_columns=columns)
    if options["plot"]:
        display.plot(options["plot"])
    if options["as_json"]:
        print_json(_build_json(model, display))
        return
    report: list[str | ReportTable] = []
    if output:
        report.append(f"Wrote {output}: {tableaux}.")
    else:
        texts = {
            name: [
                "" if math.isnan(value) else format_decimal(value, 4) for value in values.tolist()
            ]
            for name, values in columns.items()
        }
        report.append(_build_table(tableaux, texts))
    if tableaux.counts.any():
        log_likelihood = model.score(tableaux, temperature=temperature)
        report.append(f"Log likelihood {format_decimal(log_likelihood, 6)}.")
    print_report(report)


@click.command(cls=Command)
@file_argument
@click.option("--tokens", type=int, help="Draws for each tableau.  [default: as many as observed]")
@weight_options
@drop_option
@reading_options
@create_output_option(f"Write the tableaux with their new counts: {_OUTPUT_FORMATS}.")
@result_options
def simulate(file: str, tokens: int | None, temperature: float, **options: Any) -> None:
    """Draw counts from saved, typed or fitted weights.

    \b
    Example:
      leastbias grammar simulate examples/final_devoicing.txt --tokens 50 --seed 1 -o drawn.txt
    """
    output = options["output"]
    (input_file,) = prepare_files([file], options, list_output_paths(output) if output else [])
    tableaux = read_tableaux(input_file, options)
    model = resolve_grammar(tableaux, options)
    sample = model.simulate(tableaux, tokens=tokens, temperature=temperature, seed=options["seed"])
    display = model.tableau(sample, temperature=temperature)
    if output:
        write_tableaux(sample, output, sample.sources, weights=model.vector.tolist())
    if options["plot"]:
        display.plot(options["plot"])
    if options["as_json"]:
        print_json(_build_json(model, display))
    elif output:
        print_report([f"Wrote {output}: {sample}."])
    else:
        print_report([_build_table(sample, {"Count": [f"{n:.0f}" for n in sample.counts]})])


@click.command(cls=Command)
@file_argument
@click.option(
    "--format",
    "format_name",
    type=click.Choice(TEXT_FORMATS),
    help="What to print.  [default: text]",
)
@create_output_option("Write .tex, .html, .md, .txt, or .xlsx with live formulas.")
@click.option("--fragment", is_flag=True, help="LaTeX or HTML: only the tables, not a document.")
@_inputs_option
@click.option("--compact", is_flag=True, help="Hide constraints that a tableau never violates.")
@click.option("--short-names", is_flag=True, help="Use OTSoft's second row of names.")
@click.option("--digits", type=click.IntRange(0, 12), default=2, show_default=True)
@click.option("--vary", metavar="NAME", help="With --plot, increase this weight from zero.")
@weight_options
@drop_option
@reading_options
@result_options
def tableau(
    file: str, format_name: str | None, fragment: bool, inputs: tuple[str, ...], **options: Any
) -> None:
    """Show or typeset tableaux, fitting first if no weights are given.

    \b
    Example:
      leastbias grammar tableau examples/final_devoicing.txt --input /bad/ -o tableau.tex
    """
    output = options["output"]
    if output and format_name not in (None, output_format := get_format_name(output)):
        message = f"{output} would be written as {output_format}, not as {format_name}."
        raise InputError(message, parameter="format_name")
    if options["vary"] and not options["plot"]:
        raise InputError("`vary` draws a figure. Name its file with --plot.", parameter="vary")
    (input_file,) = prepare_files([file], options)
    tableaux = read_tableaux(input_file, options)
    model = resolve_grammar(tableaux, options)
    tableaux = _select_inputs(tableaux, inputs)
    style = {key: options[key] for key in ("temperature", "digits", "compact", "short_names")}
    display = model.tableau(tableaux, **style)
    if options["plot"]:
        display.plot(options["plot"], vary=options["vary"])
    if output:
        display.write(output, fragment=fragment)
    if options["as_json"]:
        print_json(_build_json(model, display) | {"violations": tableaux.violations})
    elif output:
        print_report([f"Wrote {output}: {tableaux}."])
    elif format_name is None and sys.stdout.isatty() and len(tableaux) > _MAX_TERMINAL_TABLEAUX:
        first_tableaux = tableaux.take(range(_MAX_TERMINAL_TABLEAUX))
        print_text(model.tableau(first_tableaux, **style).render())
        print_text(f"… of {len(tableaux):,} tableaux. Select with --input, or write all with -o.")
    else:
        print_text(display.render(format_name or "text", fragment=fragment), newline=False)


@click.command(cls=Command)
@file_argument
@create_output_option(f"The file to write: {_OUTPUT_FORMATS}.", required=True)
@_inputs_option
@drop_option
@reading_options
def convert(file: str, inputs: tuple[str, ...], **options: Any) -> None:
    """Write tableaux in another program's format.

    \b
    Example:
      leastbias grammar convert examples/final_devoicing.txt -o devoicing.OTGrammar
    """
    output_paths = list_output_paths(options["output"])
    (input_file,) = prepare_files([file], options, output_paths)
    tableaux = _select_inputs(read_tableaux(input_file, options), inputs)
    tableaux.write(options["output"])
    print_report([f"Wrote {format_list(output_paths)}: {tableaux}."])
