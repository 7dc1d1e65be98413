"""The base class of every subcommand: it displays notes and maps errors to exit codes."""

import io
import signal
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from leastbias.errors import InputError, LeastBiasError
from leastbias.notes import capture_notes, emit_note
from leastbias.report import escape_controls


class Command(click.Command):
    """Pass it as `cls` to `click.command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Reject a repeated single-valued option, of which Click would keep only the last."""
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                message = f"{option.opts[-1]} takes one value, but was given {count} times."
                raise click.UsageError(message, ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            # On Windows, redirected output would otherwise be unable to hold IPA.
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            with _exit_on_sigterm(), _print_notes():
                return super().invoke(ctx)
        except LeastBiasError as error:
            _print_message("Error", self._format_error(error))
            ctx.exit(error.exit_code)
        except MemoryError:
            _print_message("Error", "This machine has too little free memory for the job.")
            ctx.exit(LeastBiasError.exit_code)

    def _format_error(self, error: LeastBiasError) -> str:
        """Return the message with the error's parameter written as this command's flag."""
        parameter = error.parameter if isinstance(error, InputError) else None
        for option in self.params:
            if isinstance(option, click.Option) and option.name == parameter:
                return str(error).replace(f"`{parameter}`", option.opts[-1])
        return str(error)


class Group(click.Group):
    command_class = Command


@contextmanager
def _print_notes() -> Iterator[None]:
    with capture_notes() as notes, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: emit_note(str(message))
        try:
            yield
        finally:
            for note in notes:
                _print_message("Note", note)


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into `SystemExit`, so that temporary files are removed during unwinding."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _print_message(prefix: str, message: str) -> None:
    click.echo(f"{prefix}: {escape_controls(message)}", err=True)
