"""The options for reading input files, shared by every command that reads tables."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from leastbias.errors import InputError
from leastbias.io.files import InputFile
from leastbias.types import PathLike

Function = TypeVar("Function", bound=Callable[..., Any])

_HELP = {
    "encoding": ("NAME", "The text encoding, such as cp1252. FILE:NAME sets it for another file."),
    "skip_rows": ("ROWS", "Rows to skip, such as 1-3,9. FILE:ROWS sets them for another file."),
    "keep_rows": ("ROWS", "Rows that are data, although they resemble a footnote or a total."),
}


def add_input_options(function: Function) -> Function:
    """Add --encoding, --skip-rows and --keep-rows. Pass their values to `pop_input_files`."""
    for name, (metavar, text) in reversed(_HELP.items()):
        flag = "--" + name.replace("_", "-")
        function = click.option(flag, metavar=metavar, multiple=True, help=text)(function)
    return function


def pop_input_files(
    options: dict[str, Any],
    main_paths: Iterable[PathLike | None],
    other_paths: Iterable[PathLike | None] = (),
) -> dict[Any, Any]:
    """Remove the input options from `options`, and map each path to its `InputFile`.

    A value applies to `main_paths`, or with the prefix ``FILE:`` to that file. None maps to None.
    """
    main_files = [path for path in main_paths if path is not None]
    paths = [*main_files, *(path for path in other_paths if path is not None)]
    values: dict[PathLike, dict[str, list[str]]] = {path: {} for path in paths}
    for name in _HELP:
        for argument in options.pop(name):
            prefix, _, value = argument.rpartition(":")
            targets = [p for p in paths if _is_named(p, prefix)] if prefix else main_files
            if not targets:
                raise InputError(
                    f"`{name}` {argument} applies to no input file of this command.", parameter=name
                )
            for path in dict.fromkeys(targets):
                values[path].setdefault(name, []).append(value)
    return {None: None, **{path: _create_input_file(path, values[path]) for path in paths}}


def _is_named(path: PathLike, name: str) -> bool:
    return name == os.path.basename(path) or os.path.abspath(name) == os.path.abspath(path)


def _create_input_file(path: PathLike, values: dict[str, list[str]]) -> InputFile:
    if len(values.get("encoding", ())) > 1:
        raise InputError(f"`encoding` was given more than once for {path}.", parameter="encoding")
    return InputFile(path, **{name: ",".join(texts) for name, texts in values.items()})
