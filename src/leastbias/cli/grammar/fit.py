"""The grammar commands that estimate and compare weights."""

from pathlib import Path
from typing import Any

import click

from leastbias import grammar
from leastbias.cli.command import Command
from leastbias.cli.grammar.options import (
    create_assignment_option,
    create_output_option,
    drop_option,
    file_argument,
    fit_grammar,
    fitting_options,
    get_regularization_options,
    parse_assignments,
    parse_option_number,
    prepare_files,
    prior_options,
    read_tableaux,
    reading_options,
    regularization_options,
    result_options,
    seed_option,
)
from leastbias.cli.output import print_json, print_report, show_progress
from leastbias.errors import InputError
from leastbias.grammar.cross_validation import DEFAULT_SIGMAS, FOLD_UNITS
from leastbias.grammar.formats.writing import list_output_paths, write_tableaux
from leastbias.grammar.online import SCHEDULES
from leastbias.notes import emit_notes
from leastbias.report import format_list

_DEFAULT_LEVEL = 0.95
_MAX_LISTED_CANDIDATES = 40


def _list_praat_paths(output: str | None) -> list[Path]:
    """Return Praat's two files if `output` names them, and nothing for JSON."""
    if output is None or output.lower().endswith(".json"):
        return []
    if not output.lower().endswith(".otgrammar"):
        message = f"Cannot save a grammar as {output}: use .json, or .OTGrammar for Praat."
        raise InputError(message, parameter="output")
    return list_output_paths(output)


def _save_grammar(result: grammar.Grammar, tableaux: grammar.Tableaux, output: str) -> None:
    if _list_praat_paths(output):
        write_tableaux(tableaux, output, tableaux.sources, weights=result.vector.tolist())
    else:
        result.save(output)


def _list_bounded_candidates(tableaux: grammar.Tableaux) -> list[dict[str, Any]]:
    names = tableaux.parses or tableaux.candidates
    return [
        {
            "input": tableaux.inputs[tableaux.groups.labels[row]],
            "candidate": names[row],
            "count": float(tableaux.counts[row]),
        }
        for row in tableaux.harmonically_bounded.nonzero()[0].tolist()
    ]


def _format_bounded_candidates(candidates: list[dict[str, Any]]) -> str:
    texts = [
        f"{item['input']} → {item['candidate']}{' (observed)' if item['count'] else ''}"
        for item in sorted(candidates, key=lambda item: not item["count"])
    ]
    return f"Harmonically bounded: {format_list(texts, _MAX_LISTED_CANDIDATES) or 'none'}."


@click.command(cls=Command)
@file_argument
@fitting_options
@drop_option
@click.option("--intervals", is_flag=True, help="Give an interval for each weight.")
@click.option("--level", type=float, help="Coverage of the intervals.  [default: 0.95]")
@click.option("--bootstrap", type=int, default=0, metavar="N", help="Intervals from N resamples.")
@click.option("--costs", is_flag=True, help="Give the likelihood lost without each constraint.")
@click.option("--bounded", is_flag=True, help="List the harmonically bounded candidates.")
@reading_options
@create_output_option("Save the grammar (.json, or .OTGrammar for Praat).")
@result_options
def fit(file: str, level: float | None, bootstrap: int, **options: Any) -> None:
    """Find the weights that make the counts most likely.

    \b
    Example:
      leastbias grammar fit examples/final_devoicing.txt --intervals -o grammar.json
    """
    (input_file,) = prepare_files([file], options, _list_praat_paths(options["output"]))
    tableaux = read_tableaux(input_file, options)
    result = fit_grammar(tableaux, options)
    emit_notes(result.notes)
    intervals = costs = None
    if options["intervals"] or options["plot"] or bootstrap or level is not None:
        with show_progress("Intervals") as progress:
            intervals = result.intervals(
                _DEFAULT_LEVEL if level is None else level,
                bootstrap=bootstrap,
                seed=options["seed"],
                progress=progress,
            )
    if options["costs"]:
        with show_progress("Dropping each constraint") as progress:
            costs = result.drop_costs(progress=progress)
    bounded = _list_bounded_candidates(tableaux) if options["bounded"] else None
    if options["output"]:
        _save_grammar(result, tableaux, options["output"])
    if options["plot"]:
        result.plot(options["plot"], intervals)
    if options["as_json"]:
        extras = {"intervals": intervals, "drop_costs": costs, "harmonically_bounded": bounded}
        requested = {key: value for key, value in extras.items() if value is not None}
        print_json(result.as_dict() | requested)
        return
    report = list(result.build_report(intervals, costs))
    if bounded is not None:
        report.append(_format_bounded_candidates(bounded))
    print_report(report)


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True)
@click.option(
    "--drop", "drops", multiple=True, metavar="NAMES", help="Add a model without these (A or A,B)."
)
@click.option("--drop-each", is_flag=True, help="Add a model without each constraint in turn.")
@fitting_options
@reading_options
@result_options
def compare(
    files: tuple[str, ...], drops: tuple[str, ...], drop_each: bool, **options: Any
) -> None:
    """Compare constraint sets by AIC, AICc, BIC and likelihood ratios.

    Each of FILES is a model of the same data. --drop makes more from the first.

    \b
    Example:
      leastbias grammar compare examples/final_devoicing.txt --drop "*VoicedCoda"
    """
    fits = {
        file.path: fit_grammar(read_tableaux(file, options), options)
        for file in prepare_files(files, options)
    }
    full_tableaux = fits[files[0]].tableaux
    if drop_each:
        drops += full_tableaux.constraints
    with show_progress("Fitting") as progress:
        for number, text in enumerate(drops, 1):
            names = [text]
            if full_tableaux.constraint_lookup.find_index(text) is None:  # a name may have a comma
                names = [name.strip() for name in text.split(",")]
            fits[f"without {format_list(names)}"] = fit_grammar(full_tableaux, options, names)
            progress(number, len(drops))
    result = grammar.compare(fits, against=files[0] if drop_each else None)
    emit_notes(result.notes)
    _report_result(result, options)


@click.command(cls=Command)
@file_argument
@click.option(
    "--sigma",
    "sigmas",
    multiple=True,
    metavar="S,S,…",
    help="Values to try; inf is no prior.  [default: eight, from 0.1 to 1000]",
)
@click.option("-k", "--folds", type=int, help="Number of folds.  [default: up to 10]")
@click.option("--by", type=click.Choice(FOLD_UNITS), default="token", show_default=True)
@regularization_options
@seed_option
@drop_option
@reading_options
@result_options
def validate(
    file: str, sigmas: tuple[str, ...], folds: int | None, by: str, **options: Any
) -> None:
    """Choose sigma by k-fold cross-validation.

    \b
    Example:
      leastbias grammar validate examples/final_devoicing.txt --sigma 0.3,1,3,10 --folds 5
    """
    (input_file,) = prepare_files([file], options)
    values = [parse_option_number(item, "sigmas") for text in sigmas for item in text.split(",")]
    tableaux = read_tableaux(input_file, options)
    with show_progress("Folds") as progress:
        result = grammar.validate(
            tableaux,
            values or DEFAULT_SIGMAS,
            folds=folds,
            by=by,
            seed=options["seed"],
            progress=progress,
            **get_regularization_options(tableaux, options),
        )
    _report_result(result, options)


@click.command(cls=Command)
@file_argument
@click.option("--tokens", type=int, default=100_000, show_default=True, help="Number of updates.")
@click.option("--plasticity", type=float, default=0.1, show_default=True, help="First step size.")
@click.option("--final-plasticity", type=float, help="Last step size.  [default: a hundredth]")
@click.option("--schedule", type=click.Choice(SCHEDULES), default="geometric", show_default=True)
@click.option("--start", type=float, default=0.0, help="Every initial weight.  [default: 0]")
@create_assignment_option("--start-at", "starts", help="The initial weight of one constraint.")
@click.option("--runs", type=int, default=1, show_default=True, help="Independent learners.")
@prior_options
@seed_option
@drop_option
@reading_options
@create_output_option("Save the final grammar (.json, or .OTGrammar for Praat).")
@result_options
def learn(file: str, start: float, starts: tuple[str, ...], **options: Any) -> None:
    """Learn one token at a time, by stochastic gradient ascent.

    \b
    Example:
      leastbias grammar learn examples/final_devoicing.txt --tokens 20000 --plot curves.png
    """
    (input_file,) = prepare_files([file], options, _list_praat_paths(options["output"]))
    tableaux = read_tableaux(input_file, options)
    initial_weights = dict.fromkeys(tableaux.constraints, start)
    initial_weights |= parse_assignments(starts, tableaux, "starts")
    keys = ("tokens", "plasticity", "final_plasticity", "schedule", "runs", "seed")
    with show_progress("Learning") as progress:
        result = grammar.learn(
            tableaux,
            start=initial_weights,
            progress=progress,
            **{key: options[key] for key in keys},
            **get_regularization_options(tableaux, options),
        )
    if options["output"]:
        _save_grammar(result, tableaux, options["output"])
    _report_result(result, options)


def _report_result(
    result: grammar.Comparison | grammar.Validation | grammar.Learning, options: dict[str, Any]
) -> None:
    if options["plot"]:
        result.plot(options["plot"])
    if options["as_json"]:
        print_json(result.as_dict())
    else:
        print_report(result.build_report())
