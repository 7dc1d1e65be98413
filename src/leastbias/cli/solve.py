"""`leastbias solve`: from facts to a distribution."""

import os
from typing import Any

import click

from leastbias.cli.command import Command
from leastbias.cli.input_options import add_input_options, pop_input_files
from leastbias.cli.output import (
    json_option,
    plot_option,
    print_json,
    print_report,
    validate_outputs,
)
from leastbias.distribution.problem_file import Problem, read_problem
from leastbias.distribution.support_parser import split_named_axes
from leastbias.errors import InputError
from leastbias.report import Reportable, ReportTable


@click.command("solve", cls=Command)
@click.argument("arguments", metavar="[FILE.toml] [FACT]...", nargs=-1)
@click.option(
    "--over",
    metavar="RANGE",
    multiple=True,
    help="The outcomes: 1..6, 0..inf, a,e,i or [0,inf). Repeat with NAME= for a product.",
)
@click.option("--prior", metavar="WEIGHTS", help="Numbers such as 1,2,1, or a formula such as 1/x.")
@click.option("--data", metavar="FILE", help="A table that gives targets to facts with none.")
@click.option("--by", metavar="COLUMN", help="One distribution for each group in the data.")
@click.option("--shared", metavar="FACT", multiple=True, help="One multiplier for all groups.")
@click.option(
    "--likelihood", metavar="WEIGHTS", help="Update the answer by an observation, by Bayes' rule."
)
@click.option("--evaluate", metavar="STATISTIC", multiple=True, help="Also print, say, P(x > 3).")
@click.option("--trials", metavar="N", type=int, help="Say how close N trials stay to the maximum.")
@add_input_options
@json_option
@plot_option
def command(
    arguments: tuple[str, ...], trials: int | None, as_json: bool, plot: str | None, **options: Any
) -> None:
    """Find the distribution of greatest entropy that fits the facts.

    Facts and options add to those of a problem file. Put -- before a fact that begins with -.

    \b
    Examples:
      leastbias solve --over 1..6 "mean(x) = 4.5"
      leastbias solve --over "[0,inf)" "mean(x) = 2" "P(x > 5) <= 0.05"
      leastbias solve --over "f1=[200,900]" --data vowels.csv "mean(f1)" "sd(f1)"
      leastbias solve problem.toml
    """
    paths = [argument for argument in arguments if _is_path(argument)]
    facts = [argument for argument in arguments if argument not in paths]
    input_options = {name: options.pop(name) for name in ("encoding", "skip_rows", "keep_rows")}
    problem = _create_problem(paths, facts, options)
    data_path = problem.data if isinstance(problem.data, str | os.PathLike) else None
    validate_outputs([*paths, data_path], plot=plot)
    if (input_file := pop_input_files(input_options, [data_path])[data_path]) is not None:
        problem = problem._replace(data=input_file)
    if problem.by is None:
        _run_ungrouped(problem, trials, as_json, plot)
    elif trials is None:
        _run_grouped(problem, as_json, plot)
    else:
        raise InputError("`trials` cannot be combined with `by`.", parameter="trials")


def _run_ungrouped(problem: Problem, trials: int | None, as_json: bool, plot: str | None) -> None:
    solution, posterior = problem.solve()
    result = posterior or solution
    values = {text: result.evaluate(text) for text in problem.evaluate}
    band = None if trials is None else solution.concentration(trials)
    if plot is not None:
        from leastbias.distribution.plot_data import plot_models

        if posterior is None:
            solution.plot(plot)
        else:
            plot_models(
                {"posterior": (posterior.model, None), "prior": (solution.model, solution.data)},
                plot,
            )
    if as_json:
        content = result.as_dict()
        if values:
            content["evaluate"] = values
        if posterior is not None:
            content["prior"] = solution.as_dict()
        if band is not None:
            content["concentration"] = band.as_dict()
        print_json(content)
        return
    report = _start_report(problem, solution)
    if band is not None:
        report += band.build_report()
    if posterior is not None:
        report += ["After the observation:", *posterior.build_report()]
    if values:
        rows = [[text, f"{value:.6g}"] for text, value in values.items()]
        report.append(ReportTable(["statistic", "value"], rows, "lr"))
    print_report(report)


def _run_grouped(problem: Problem, as_json: bool, plot: str | None) -> None:
    groups = problem.solve_by_group()
    values = {text: groups.evaluate(text) for text in problem.evaluate}
    if plot is not None:
        groups.plot(plot)
    if as_json:
        print_json(groups.as_dict() | ({"evaluate": values} if values else {}))
        return
    report = _start_report(problem, groups)
    if values:
        rows = [[label, *(f"{v[label]:.6g}" for v in values.values())] for label in groups]
        report.append(ReportTable(["", *values], rows, "l" + "r" * len(values)))
    print_report(report)


def _start_report(problem: Problem, result: Reportable) -> list[str | ReportTable]:
    if problem.title:
        return [problem.title, *result.build_report()]
    return list(result.build_report())


def _is_path(argument: str) -> bool:
    return argument.lower().endswith(".toml") or ("(" not in argument and os.path.exists(argument))


def _create_problem(paths: list[str], facts: list[str], options: dict[str, Any]) -> Problem:
    """The names of `options` are fields of `Problem`."""
    if len(paths) > 1:
        raise InputError(f"Give one problem file, not {len(paths)}.")
    if paths and paths[0].lower().endswith((".csv", ".tsv", ".xlsx", ".parquet")):
        message = f"{paths[0]} is not a problem file. Give a table as --data {paths[0]}."
        raise InputError(message, parameter="data", location=paths[0])
    if not paths and not options["over"]:
        message = "Give the possible outcomes, as in --over 1..6, or a problem file."
        raise InputError(message, parameter="over")
    problem = read_problem(paths[0]) if paths else Problem(None)
    overrides: dict[str, Any] = options | {
        "over": split_named_axes(options["over"]) or None,
        "facts": [*problem.facts, *facts],
        "shared": [*problem.shared, *options["shared"]],
        "evaluate": [*problem.evaluate, *options["evaluate"]],
    }
    return problem._replace(**{key: value for key, value in overrides.items() if value is not None})
