"""`leastbias grammar`: the group of commands for MaxEnt grammars."""

import click

from leastbias.cli.command import Group
from leastbias.cli.grammar.fit import compare, fit, learn, validate
from leastbias.cli.grammar.tableaux import convert, predict, simulate, tableau


@click.group(
    cls=Group, commands=[fit, compare, validate, learn, predict, simulate, tableau, convert]
)
def command() -> None:
    """Fit, test and typeset MaxEnt grammars.

    FILE holds tableaux: OTSoft, CSV, HGR, Praat or a workbook.

    \b
    Example:
      leastbias grammar fit examples/final_devoicing.txt --sigma 10
    """
