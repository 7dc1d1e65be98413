"""Output shared by every command: its flags, the result, and progress on standard error."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from leastbias.errors import InputError
from leastbias.io.files import validate_output_path
from leastbias.notes import get_active_notes
from leastbias.plots.figure import check_figure_suffix
from leastbias.report import Report, render_json, render_text
from leastbias.types import PathLike, ProgressCallback

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
plot_option = click.option("--plot", metavar="FILE", help="Draw a figure (.png, .svg or .pdf).")


def validate_outputs(
    inputs: Iterable[PathLike | None], *, plot: str | None = None, output: str | None = None
) -> None:
    """Raise, before any work is done, if an output could not be written."""
    inputs = list(inputs)
    if plot is not None:
        check_figure_suffix(plot)
        validate_output_path(plot, inputs)
    if output is not None:
        validate_output_path(output, inputs)
    if plot and output and os.path.realpath(plot) == os.path.realpath(output):
        raise InputError(f"--plot and -o both name {plot}. Give each its own file.")


def print_report(report: Report) -> None:
    """Print a report without the paragraphs that are notes, which go to standard error."""
    notes = get_active_notes()
    print_text(render_text([part for part in report if part not in notes]))


def print_json(content: Mapping[str, Any]) -> None:
    """Print an object whose key "notes" lists every note of the running command."""
    notes = dict.fromkeys([*get_active_notes(), *content.get("notes", ())])
    print_text(render_json({**content, "notes": list(notes)}))


def print_text(text: str, *, newline: bool = True) -> None:
    try:
        click.echo(text, nl=newline)
    except BrokenPipeError:
        raise  # Click exits quietly, as a pipe into `head` expects.
    except OSError as error:
        # The interpreter would otherwise report the unflushed buffer again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from None


@contextmanager
def show_progress(description: str) -> Iterator[ProgressCallback]:
    """Yield a callback that advances a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda completed, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=None)
        yield lambda completed, total: bar.update(task, completed=completed, total=total)
