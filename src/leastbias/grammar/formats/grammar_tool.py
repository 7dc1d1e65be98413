"""The output of the MaxEnt Grammar Tool: the tableaux that it echoes, and its weights."""

import re
from dataclasses import replace

from leastbias.grammar.data import TableauData, validate_constraint_names
from leastbias.grammar.formats.tabular import parse_table
from leastbias.io.tables import Grid, clean_label
from leastbias.io.tables.grid import TableLayout

_WEIGHTS_TITLE = "|weights| after optimization:"
_INPUT_PREFIX = "Input: "
# The first line with a tab starts a tableau.
_OPENING = re.compile(rf"(?:[^\t\n]*\n)*?{_INPUT_PREFIX}[^\s][^\t\n]*\t")
_WEIGHT_LINE = re.compile(r"(?m)^(.*) \(mu=\S+, sigma\^2=\S+\)[ \t]+(\S*)")
_ROLES = {"input": 0, "output": 1, "count": 2}


def is_tool_output(text: str) -> bool:
    return bool(_OPENING.match(text)) or (_WEIGHTS_TITLE in text and _INPUT_PREFIX in text)


def find_tool_weights(text: str) -> list[tuple[str, str]]:
    """Return the long name and the text of the weight for each constraint, in column order."""
    return [(clean_label(name), weight) for name, weight in _WEIGHT_LINE.findall(text)]


def parse_tool_output(text: str, name: str) -> TableauData:
    """Read the echoed tableaux, whose columns have short names, and add the long names."""
    listing, _, results = text.partition(_WEIGHTS_TITLE)
    records: list[list[str]] = []
    column_names = list(_ROLES)
    for line in listing.split("\n"):
        cells = line.split("\t")
        if line.startswith(_INPUT_PREFIX):
            if len(column_names) == len(_ROLES):
                column_names += filter(str.strip, cells[1:])
            records.append([cells[0].removeprefix(_INPUT_PREFIX)])
        elif len(column_names) > len(_ROLES) and len(cells) > 1:
            records.append(["", *cells])
        else:
            records.append([])  # a line of the tool's log
    layout = TableLayout(column_names, 1, len(records), {}, allows_short_rows=True)
    table = Grid(name, records).extract_table(layout)
    data = parse_table(table, dict(_ROLES), range(len(_ROLES), len(column_names)))
    long_names = tuple(long_name for long_name, _ in find_tool_weights(results))
    if len(long_names) != len(data.constraints) or set(long_names) == set(data.constraints):
        return data
    validate_constraint_names(long_names, name)
    return replace(data, constraints=long_names, short_names=data.constraints)
