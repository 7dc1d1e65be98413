"""Formats the command and the Python program that reproduce a view ("Do it again").

A program may use only documented names, all of which it reaches through ``lb``.
"""

import shlex
from collections.abc import Iterable, Mapping
from typing import TypedDict

_MAX_CALL_WIDTH = 80  # a longer call would wrap on the page
_SPECIAL_IN_DOUBLE_QUOTES = frozenset('"$`\\!')


class Snippets(TypedDict):
    command: str
    python: str


def create_snippets(arguments: Iterable[str], statements: Iterable[str]) -> Snippets:
    """Join the `arguments` of the ``leastbias`` command, and the `statements` of the program."""
    return {
        "command": " ".join(["leastbias", *map(_quote_argument, arguments)]),
        "python": "\n".join(["import leastbias as lb", "", *statements]),
    }


def format_flags(options: Mapping[str, object]) -> list[str]:
    """Convert keyword arguments to command-line arguments."""
    arguments = []
    for name, value in options.items():
        arguments.append(f"--{name}")
        if isinstance(value, tuple):
            arguments.extend(map(str, value))
        elif value is not True:
            arguments.append(str(value))
    return arguments


def format_call(function: str, *sources: str, **options: object) -> str:
    """Format a Python call. `sources` are positional arguments that are already source code."""
    arguments = [*sources, *(f"{name}={value!r}" for name, value in options.items())]
    single_line = f"{function}({', '.join(arguments)})"
    if len(single_line) <= _MAX_CALL_WIDTH:
        return single_line
    return "\n".join([f"{function}(", *(f"    {argument}," for argument in arguments), ")"])


def _quote_argument(argument: str) -> str:
    """Prefer double quotes, inside which the single-quoted labels of a fact stay readable."""
    quoted = shlex.quote(argument)
    if quoted != argument and _SPECIAL_IN_DOUBLE_QUOTES.isdisjoint(argument):
        return f'"{argument}"'
    return quoted
