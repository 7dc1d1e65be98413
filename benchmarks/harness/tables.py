"""Formats tables as Markdown, and writes them between their markers in the manual."""

import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

START_MARKER, END_MARKER = "<!-- table: {name} -->", "<!-- end of table -->"
# Outside this range, a number is shorter and clearer with an exponent.
MIN_POSITIONAL, MAX_POSITIONAL = 1e-3, 1e7


def format_cell(value):
    if value is None:
        return ""
    if not isinstance(value, float):
        return re.sub(r"([|*])", r"\\\1", str(value))
    if value != 0 and not MIN_POSITIONAL <= abs(value) < MAX_POSITIONAL:
        return f"{value:.0e}"
    return f"{float(f'{value:.3g}'):,.10g}"


def format_table(table):
    """Return Markdown whose columns also align in a terminal."""
    rows = [list(table.header), *([format_cell(value) for value in row] for row in table.rows)]
    columns = []
    for index, cells in enumerate(zip(*rows, strict=True)):
        width = max(3, *map(len, cells))
        if any(isinstance(row[index], int | float) for row in table.rows):
            padded, rule = [cell.rjust(width) for cell in cells], "-" * (width - 1) + ":"
        else:
            padded, rule = [cell.ljust(width) for cell in cells], "-" * width
        columns.append([padded[0], rule, *padded[1:]])
    text = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
    if table.summary:
        return f"{text}\n\n{table.summary}"
    return text


def describe_environment(package_names, thread_count):
    """Return a sentence with the hardware, and the version of each package that is installed."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    versions = [f"Python {platform.python_version()}"]
    for name in package_names:
        try:
            versions.append(f"{name} {version(name)}")
        except PackageNotFoundError:
            continue
    core_count = len(os.sched_getaffinity(0))
    return f"{processor}, {thread_count} of {core_count} cores; {', '.join(versions)}."


def write_table(page_path, name, table, environment):
    """Replace the text between the markers of `name`, and leave the rest of the page unchanged."""
    start_marker = START_MARKER.format(name=name)
    prefix, _, remainder = page_path.read_text("utf-8").partition(start_marker)
    old_table, end_marker, suffix = remainder.partition(END_MARKER)
    if not end_marker or "<!--" in old_table:
        raise ValueError(f"{page_path} has no {start_marker} followed by {END_MARKER}")
    body = f"\n\n{format_table(table)}\n\n<sub>`{name}`: {environment}</sub>\n\n"
    temporary_path = page_path.with_suffix(".tmp")
    temporary_path.write_text(prefix + start_marker + body + END_MARKER + suffix, "utf-8")
    temporary_path.replace(page_path)
