"""The options that the grammar commands share, and their translation to library calls."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click

from leastbias import grammar
from leastbias.cli.input_options import add_input_options, pop_input_files
from leastbias.cli.output import json_option, plot_option, show_progress, validate_outputs
from leastbias.errors import InputError
from leastbias.grammar.formats.bias import CONVENTIONS
from leastbias.grammar.formats.detect import find_companion
from leastbias.io.files import InputFile
from leastbias.io.tables.numbers import parse_number
from leastbias.notes import emit_notes
from leastbias.report import format_list
from leastbias.types import PathLike

Options = dict[str, Any]
Decorator = Callable[[Any], Any]

_REGULARIZATION_KEYS = ("sigma", "mu", "l1", "negative", "fixed", "bias", "convention")
_OTHER_FILE_KEYS = ("counts", "bias", "grammar_path")
# A smaller fit without hidden structure ends before a progress bar could be imported.
_MIN_PROGRESS_CELLS = 10**6


def combine_options(*decorators: Decorator) -> Decorator:
    def apply_decorators(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def parse_option_number(text: str, parameter: str) -> float:
    value = math.inf if text.strip().lower() in ("inf", "none") else parse_number(text)
    if value is None:
        raise InputError(f"`{parameter}`: {text!r} is not a number.", parameter=parameter)
    return value


def create_assignment_option(*flags: str, help: str) -> Decorator:
    """Return a repeatable option NAME=W, whose value is a list of the texts given."""
    return click.option(*flags, multiple=True, metavar="NAME=W", help=help)


def parse_assignments(
    texts: Iterable[str], tableaux: grammar.Tableaux, parameter: str
) -> dict[str, float]:
    """Map each constraint's long name to its value. A constraint may be named only once."""
    values: dict[str, float] = {}
    for text in texts:
        name, separator, value = text.rpartition("=")
        if not separator:
            raise InputError(f"`{parameter}` takes NAME=VALUE; got {text!r}.", parameter=parameter)
        index = tableaux.constraint_lookup.get_index(name.strip(), parameter=parameter)
        if (name := tableaux.constraints[index]) in values:
            raise InputError(f"`{parameter}` was given twice for {name!r}.", parameter=parameter)
        values[name] = parse_option_number(value, parameter)
    return values


def create_output_option(help: str, required: bool = False) -> Decorator:
    return click.option("-o", "--output", metavar="FILE", help=help, required=required)


file_argument = click.argument("file")
reading_options = combine_options(
    click.option("--counts", metavar="FILE", help="Take counts from a PairDistribution or table."),
    click.option("--language", metavar="NAME", help="Select one language of a table of counts."),
    click.option("--sheet", metavar="NAME", help="Read this sheet of a workbook."),
    add_input_options,
)
drop_option = click.option("--drop", multiple=True, metavar="NAME", help="Leave a constraint out.")
seed_option = click.option("--seed", type=click.IntRange(0), default=0, help="Random seed.")
regularization_options = combine_options(
    click.option("--mu", type=float, default=0.0, help="Mean of the prior.  [default: 0]"),
    click.option("--l1", type=float, default=0.0, help="Penalty on the weights' absolute values."),
    click.option("--negative", is_flag=True, help="Allow negative weights."),
    create_assignment_option("--fix", "fixed", help="Fix a weight at a value."),
)
prior_options = combine_options(
    click.option("--sigma", type=float, help="SD of a Gaussian prior.  [default: no prior]"),
    regularization_options,
    click.option("--bias", metavar="FILE", help="A mu and a spread for each constraint, by name."),
    click.option("--convention", type=click.Choice(CONVENTIONS), help="Format of the bias file."),
)
fitting_options = combine_options(
    prior_options,
    click.option("--restarts", type=int, help="Starts, with hidden structure.  [default: ≤ 100]"),
    seed_option,
)
weight_options = combine_options(
    click.option("-g", "--grammar", "grammar_path", metavar="FILE", help="A saved grammar."),
    create_assignment_option("-w", "--weight", help="One weight; it overrides a saved one."),
    click.option("--weights", metavar="W,W,…", help="All weights, in the order of the columns."),
    click.option("--temperature", type=float, default=1.0, help="Divide harmonies by this."),
    fitting_options,
)
result_options = combine_options(json_option, plot_option)


def prepare_files(
    paths: Sequence[str], options: Options, output_paths: Iterable[PathLike] = ()
) -> list[InputFile]:
    """Attach the input options to every file, and check that no output would replace an input.

    Returns the files for `paths`, and replaces the other paths in `options`.
    """
    other_paths = {key: options[key] for key in _OTHER_FILE_KEYS if key in options}
    files = pop_input_files(options, paths, other_paths.values())
    options.update({key: files[path] for key, path in other_paths.items()})
    inputs = [*files, *map(find_companion, paths)]
    for output_path in (options.get("output"), *map(str, output_paths)):
        validate_outputs(inputs, plot=options.get("plot"), output=output_path)
    return [files[path] for path in paths]


def read_tableaux(file: InputFile, options: Options) -> grammar.Tableaux:
    tableaux = grammar.read(file, **{key: options[key] for key in ("counts", "language", "sheet")})
    return tableaux.without(*options["drop"]) if options.get("drop") else tableaux


def get_regularization_options(tableaux: grammar.Tableaux, options: Options) -> Options:
    selected = {key: options[key] for key in _REGULARIZATION_KEYS if key in options}
    return selected | {"fixed": parse_assignments(options["fixed"], tableaux, "fixed")}


def fit_grammar(
    tableaux: grammar.Tableaux, options: Options, dropped_names: Iterable[str] = ()
) -> grammar.FittedGrammar:
    """Fit with the command's options, and with the weights of `dropped_names` fixed at zero."""
    keywords = get_regularization_options(tableaux, options)
    for name in dropped_names:
        keywords["fixed"][tableaux.constraints[tableaux.constraint_lookup.get_index(name)]] = 0.0
    if tableaux.parses is None and tableaux.violations.size < _MIN_PROGRESS_CELLS:
        return grammar.fit(tableaux, **keywords)
    keywords |= {key: options[key] for key in ("restarts", "seed")}
    with show_progress("Fitting") as progress:
        return grammar.fit(tableaux, **keywords, progress=progress)


def resolve_grammar(tableaux: grammar.Tableaux, options: Options) -> grammar.Grammar:
    """Return the weights that the options give, or else fit them."""
    path, assignments, weight_list = options["grammar_path"], options["weight"], options["weights"]
    if not (path or assignments or weight_list):
        fitted = fit_grammar(tableaux, options)
        emit_notes(fitted.notes)
        return fitted
    if (path and weight_list) or any(options[key] for key in _REGULARIZATION_KEYS):
        raise InputError(
            "Give weights in one way: --grammar, --weights, or options of a fit such as --sigma."
        )
    weights: Mapping[str, float] = {}
    if path:
        weights = grammar.load(path).weights
    elif weight_list:
        weights = _parse_weight_list(weight_list, tableaux.constraints)
    overrides = parse_assignments(assignments, tableaux, "weight")
    overridden_indices = set(map(tableaux.constraint_lookup.get_index, overrides))
    other_weights = {
        name: weight
        for name, weight in weights.items()
        if tableaux.constraint_lookup.find_index(name) not in overridden_indices
    }
    vector = grammar.Grammar.from_weights(other_weights | overrides).align_weights(tableaux)
    return grammar.Grammar(tableaux.constraints, vector)


def _parse_weight_list(text: str, constraints: Sequence[str]) -> dict[str, float]:
    values = [parse_option_number(item, "weights") for item in text.replace(",", " ").split()]
    if len(values) != len(constraints):
        raise InputError(
            f"`weights` has {len(values)} weights for the {len(constraints)} constraints "
            f"{format_list(constraints)}.",
            parameter="weights",
        )
    return dict(zip(constraints, values, strict=True))
