"""The public entry point for reading tableaux."""

import os
from typing import Any

from leastbias.errors import InputError
from leastbias.grammar.formats.detect import apply_count_file, read_tableau_file
from leastbias.grammar.formats.tabular import parse_frame
from leastbias.grammar.tableaux import Tableaux
from leastbias.io.files import InputFile, RowNumbers
from leastbias.io.tables import create_table
from leastbias.notes import collect_notes
from leastbias.types import PathLike


def read(
    path: PathLike | Any,
    *,
    counts: PathLike | None = None,
    language: str | int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    skip_rows: RowNumbers | None = None,
    keep_rows: RowNumbers | None = None,
) -> Tableaux:
    """Read tableaux from a file, whose format is detected from its content, or a data frame.

    Parameters
    ----------
    path : path or data frame
        OTSoft, maxent.ot, HGR, GLaPL, Praat or the MaxEnt Grammar Tool's output, in any kind of
        file that holds a table. Either of Praat's two files finds the other if their names differ
        only in the suffix.
    counts : path, optional
        A PairDistribution, or a table of input, output and optionally count. It replaces the
        counts in `path`.
    language : str or int, optional
        Selects the rows of `counts` by their column "language".
    sheet : str, optional
        The sheet of a workbook. By default, the first that has a header of tableaux.
    encoding : str, optional
        The text encoding of `path`. By default it is detected.
    skip_rows, keep_rows : int, str or iterable of int, optional
        Rows of `path` to skip, and rows to read as candidates, numbered from 1.

    Returns
    -------
    Tableaux
        Its `notes` list every row and column that was left out.

    Raises
    ------
    InputError
        If the file is invalid, or can be read in more than one way.

    Examples
    --------
    >>> read("examples/final_devoicing.txt")
    6 tableaux, 15 candidates, 4 constraints, 395 observations
    """
    options: dict[str, Any] = {
        "sheet": sheet,
        "encoding": encoding,
        "skip_rows": skip_rows,
        "keep_rows": keep_rows,
    }
    with collect_notes() as notes:
        if isinstance(path, str | os.PathLike):
            data, sources, counts = read_tableau_file(InputFile(path, **options), counts)
        else:
            for name, value in options.items():
                if value is not None:
                    message = f"`{name}` applies to a file, and not to a data frame."
                    raise InputError(message, parameter=name)
            data, sources = parse_frame(create_table(path), {}), []
        if counts is not None:
            data = apply_count_file(data, counts, language)
            sources.append(counts)
        elif language is not None:
            message = "`language` selects rows from a table of counts, and none was given."
            raise InputError(message, parameter="language")
    source_paths = tuple(dict.fromkeys(map(os.path.abspath, sources)))
    return Tableaux.from_data(data, sources=source_paths, notes=tuple(notes))
