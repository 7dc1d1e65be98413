"""Converts a `Problem` to and from the distribution view's text fields, and to TOML and code."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from leastbias.distribution.problem_file import VERSION, Problem, parse_weights
from leastbias.distribution.support_parser import parse_support, split_named_axes
from leastbias.errors import InputError
from leastbias.notes import capture_notes
from leastbias.panel.request import drop_unset
from leastbias.panel.snippets import Snippets, create_snippets, format_call, format_flags
from leastbias.panel.state import DistributionState, FactState

PROBLEM_FILE_NAME = "problem.toml"
_UNSIGNED_NUMBER_PATTERN = re.compile(r"[\d.]+(e-?\d+|/\d+)?")
_JSON_PREFIXES = ('{"', "[[")  # a single bracket opens an interval


def create_problem(state: DistributionState) -> Problem:
    return Problem(
        parse_support_field(state["over"]),
        [fact["text"] for fact in state.get("facts", []) if is_active(fact)],
        prior=_parse_weights_field(state.get("prior", "")),
        likelihood=_parse_weights_field(state.get("likelihood", "")),
        evaluate=_split_lines(state.get("evaluate", "")),
        title=state.get("title", ""),
    )


def parse_support_field(text: str) -> Any:
    """Return the `over` of a `Problem`, from a line for each variable or from JSON."""
    over = _parse_field(text)
    if not over:
        raise InputError("Enter a support, such as x = 1..6 or f1 = [200, 900].", parameter="over")
    if isinstance(over, str):
        return {name: axis.strip() for name, axis in split_named_axes(_split_lines(over)).items()}
    return over


def is_active(fact: FactState) -> bool:
    return fact.get("on", True) and bool(fact["text"].strip())


def create_state(problem: Problem, input_notes: Iterable[str] = ()) -> DistributionState:
    """Return the view's state. Targets implied by data or multipliers become explicit facts."""
    if problem.by is not None:
        raise InputError(
            "The panel shows one distribution. For groups, use leastbias solve.", parameter="by"
        )
    texts = list(problem.facts)
    with capture_notes() as data_notes:
        if problem.multipliers or problem.data is not None:
            result, _ = problem.solve()
            texts = [
                fact.text if fact.text in problem.facts else f"{fact.name} = {value:.12g}"
                for fact, value in zip(result.facts, result.reached, strict=True)
            ]
    return {
        "title": problem.title,
        "over": _format_support_field(problem.over),
        "facts": [{"text": str(text), "on": True} for text in texts],
        "prior": _format_field(problem.prior),
        "likelihood": _format_field(problem.likelihood),
        "evaluate": "\n".join(problem.evaluate),
        "inputNotes": [*input_notes, *data_notes],
    }


def format_toml(problem: Problem) -> str:
    """Return a problem file with the keys that the view can set."""
    entries = {
        "version": VERSION,
        "over": problem.over,
        "facts": problem.facts,
        "prior": problem.prior,
        "likelihood": problem.likelihood,
        "evaluate": problem.evaluate,
        "title": problem.title,
    }
    return "".join(
        f"{key} = {_format_toml_value(value)}\n" for key, value in entries.items() if value
    )


def _format_toml_value(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_format_toml_value(key)} = {_format_toml_value(value[key])}" for key in value)
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)


def create_problem_snippets(problem: Problem) -> Snippets:
    return create_snippets(["solve", *_format_arguments(problem)], _format_statements(problem))


def _format_arguments(problem: Problem) -> list[str]:
    weights = drop_unset(prior=problem.prior, likelihood=problem.likelihood)
    if not isinstance(problem.over, Mapping) or not all(
        isinstance(value, str) for value in (*problem.over.values(), *weights.values())
    ):
        return [PROBLEM_FILE_NAME]  # the command's options take only text
    arguments = []
    for name, axis in problem.over.items():
        arguments += ["--over", f"{name}={axis}"]
    arguments += format_flags(weights)
    for statistic in problem.evaluate:
        arguments += ["--evaluate", statistic]
    if any(fact.startswith("-") for fact in problem.facts):
        arguments.append("--")
    return [*arguments, *problem.facts]


def _format_statements(problem: Problem) -> list[str]:
    support = parse_support(problem.over)
    options = drop_unset(prior=parse_weights(problem.prior, support))
    call = format_call("lb.maxent", repr(problem.over), repr(list(problem.facts)), **options)
    statements = [f"result = {call}"]
    if problem.likelihood is not None:
        statements.append(f"result = result.update({parse_weights(problem.likelihood, support)!r})")
    statements.append("print(result)")
    statements += [f"print(result.evaluate({statistic!r}))" for statistic in problem.evaluate]
    return statements


def _split_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _parse_weights_field(text: str) -> Any:
    """Also accept numbers separated only by whitespace, as in a row pasted from a spreadsheet."""
    tokens = text.split()
    if all(map(_UNSIGNED_NUMBER_PATTERN.fullmatch, tokens)):
        text = ", ".join(tokens)
    return _parse_field(text)


def _parse_field(text: str) -> Any:
    """A field holds either the text of a command-line option, or a table in JSON."""
    text = text.strip()
    if not text.startswith(_JSON_PREFIXES):
        return text or None
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"Cannot read the table {text!r:.60}: {error}.") from None


def _format_field(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and not any(isinstance(item, list) for item in value):
        return ", ".join(map(str, value))
    return json.dumps(value, ensure_ascii=False)


def _format_support_field(over: Any) -> str:
    """Use a line for each variable, unless that would be parsed as other outcomes."""
    if isinstance(over, str):
        return over
    axes = over if isinstance(over, Mapping) else {"x": over}
    text = "\n".join(f"{name} = {_format_field(axis).strip()}" for name, axis in axes.items())
    try:
        is_lossless = _list_axes(split_named_axes(_split_lines(text))) == _list_axes(axes)
    except InputError:
        is_lossless = False
    return text if is_lossless else _format_field(axes)


def _list_axes(over: Any) -> list[tuple[str, object]]:
    """Return the axes in a form that == can compare."""
    axes = parse_support(over).axes.items()
    return [(name, axis.tolist() if hasattr(axis, "tolist") else axis) for name, axis in axes]
