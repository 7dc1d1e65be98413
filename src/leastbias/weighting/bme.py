"""A simulation's frames and the measurements to fit them to, in the files of the BME program."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from leastbias.errors import InputError
from leastbias.facts import Fact
from leastbias.facts.expressions import TRUE, apply_operation, make_column, make_constant
from leastbias.facts.statistics import make_moment
from leastbias.io.files import InputFile, read_text
from leastbias.io.tables import Table, read_numeric_table
from leastbias.io.tables.numbers import parse_number
from leastbias.notes import emit_note
from leastbias.types import PathLike

_DATA_TYPES = ("JCOUPLINGS", "CS", "SAXS", "RDC", "NOE")
_OPTION = re.compile(r"(?<![^\s,;])(DATA|BOUND|POWER)\s*=\s*([^\s,;]+)")
# The nuclear Overhauser effect falls with this power of the distance.
_DEFAULT_NOE_POWER = "6"


class _Options(NamedTuple):
    bound: str | None  # "UPPER" or "LOWER"
    noe_power: float | None  # None if the measurements are averaged linearly


def read_ensemble(calculated: PathLike, measured: PathLike) -> tuple[Table, list[Fact]]:
    """Read the files of the BME program as a table and facts for `reweight`.

    NOE distances r are averaged as r⁻⁶. No scale or offset is fitted to SAXS or RDC data.

    Parameters
    ----------
    calculated : str or os.PathLike
        A line for each frame: its label, then a number for each measurement.
    measured : str or os.PathLike
        Lines of label, value and sigma. The first line may hold options, as in
        ``# DATA=NOE BOUND=UPPER``. Anywhere else, ``#`` starts a comment.

    Returns
    -------
    table : Table
        The column "frame", and one named for each measurement.
    facts : list of Fact

    Raises
    ------
    InputError
        If a line is invalid, or the files have different numbers of measurements.
    """
    facts = _read_measurements(InputFile(measured))
    table = read_numeric_table(calculated)
    if len(table.column_names) != len(facts) + 1:
        raise InputError(
            f"{calculated} has {len(table.column_names)} columns, but needs a frame's label and "
            f"then one for each of the {len(facts)} measurements in {measured}.",
            location=str(calculated),
        )
    return replace(table, column_names=("frame", *(fact.text for fact in facts))), facts


def _read_measurements(file: InputFile) -> list[Fact]:
    lines = {
        number: line.strip()
        for number, line in enumerate(read_text(file).split("\n"), 1)
        if line.strip() and number not in file.skip_rows
    }
    raw_options = _find_options(next(iter(lines.values()), ""))
    options = _parse_options(raw_options, file)
    facts: dict[str, Fact] = {}
    for number, line in lines.items():
        location = f"{file}, line {number}"
        if line.startswith("#"):
            if _find_options(line) and not raw_options:
                emit_note(f"{location} was ignored: BME reads options only from line 1.")
            continue
        label = line.split()[0]  # may hold a #, as the pseudoatom HB# does
        numbers = [parse_number(text) for text in line[len(label) :].partition("#")[0].split()]
        value, sigma = numbers if len(numbers) == 2 else (None, None)
        if value is None or sigma is None or sigma < 0 or (options.noe_power and value <= 0):
            raise InputError(
                f"{location}: expected a label, a value and a sigma.", location=location
            )
        name = f"{label}_{number}" if label in facts else label
        facts[name] = _create_fact(name, value, sigma, options)
    return list(facts.values())


def _find_options(line: str) -> dict[str, str]:
    """Return the options in a line such as ``# DATA=NOE BOUND=UPPER # comment``."""
    if not line.startswith("#"):
        return {}
    return dict(_OPTION.findall(line.lstrip("#").partition("#")[0].upper()))


def _parse_options(options: dict[str, str], file: InputFile) -> _Options:
    data_type, bound = options.get("DATA", "CS"), options.get("BOUND")
    power = parse_number(options.get("POWER", _DEFAULT_NOE_POWER))
    if data_type not in _DATA_TYPES or bound not in (None, "UPPER", "LOWER") or not power:
        raise InputError(
            f"{file}: DATA must be one of {', '.join(_DATA_TYPES)}, BOUND must be UPPER or LOWER, "
            "and POWER must be a number.",
            location=str(file),
        )
    return _Options(bound, power if data_type == "NOE" else None)


def _create_fact(name: str, value: float, sigma: float, options: _Options) -> Fact:
    term, term_name, is_upper_bound = make_column(name), name, options.bound == "UPPER"
    if power := options.noe_power:
        term = apply_operation("**", term, make_constant(-power))
        term_name, is_upper_bound = str(term), not is_upper_bound
        value, sigma = value**-power, power * sigma * value ** (-power - 1)
    lower = upper = value
    if options.bound:
        lower, upper = (-math.inf, value) if is_upper_bound else (value, math.inf)
    return Fact(name, term_name, make_moment(TRUE, term), lower, upper, sigma)
