"""The `leastbias` command group, which loads a subcommand on demand."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

# Each is the attribute `command` of the module of that name.
COMMANDS = ("solve", "grammar", "weigh", "spectrum", "deblur", "sky", "panel")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"leastbias.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, Click would expand "parts/*.parquet" into several arguments.
        kwargs["windows_expand_args"] = False
        # At exit the collector would traverse every imported module: a tenth of a short command.
        atexit.register(gc.freeze)
        return super().main(*args, **kwargs)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="leastbias")
def main() -> None:
    """State what you measured, and get the distribution that assumes nothing more.

    \b
    Example:
      leastbias solve --over 1..6 "mean(x) = 4.5"
    """
