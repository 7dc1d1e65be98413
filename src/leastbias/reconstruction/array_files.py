"""NumPy's .npy files, read as tables of numeric columns."""

from collections.abc import Callable
from io import BytesIO
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.errors import InputError
from leastbias.io.files import InputFile, read_bytes
from leastbias.io.tables import ArrayColumn, Table
from leastbias.types import FloatArray, PathLike


def is_array_file(path: PathLike) -> bool:
    return str(path).lower().endswith((".npy", ".npy.gz"))


def read_array_table(
    path: PathLike, create_points: Callable[[int], FloatArray] | None = None
) -> Table:
    """Read an array of one or two dimensions, with its longer axis as the rows.

    A complex column becomes two. `create_points` maps the length of a one-dimensional array to
    the points that it lacks, which become the first column.
    """
    file = InputFile(path)
    array = _load_array(file)
    names: list[str] = []
    columns: list[NDArray[Any]] = []
    if array.ndim == 1 and create_points is not None:
        names.append("t")
        columns.append(create_points(len(array)))
    if array.ndim == 2 and array.shape[0] >= array.shape[1]:
        array = array.T
    for column in np.atleast_2d(array):
        names.append("")
        columns.append(column.real)
        if column.imag.any():
            names.append("" if "imag" in names else "imag")
            columns.append(column.imag)
    row_numbers = np.arange(1, len(columns[0]) + 1)
    table = Table(file.path, tuple(names), [ArrayColumn(c) for c in columns], row_numbers)
    selected_rows = np.flatnonzero(~np.isin(row_numbers, list(file.skip_rows)))
    if not selected_rows.size:
        raise InputError(f"`skip_rows` leaves no row of {file}.", parameter="skip_rows")
    return table.select_rows(selected_rows)


def _load_array(file: InputFile) -> NDArray[Any]:
    data = read_bytes(file)
    try:
        array = np.lib.format.read_array(BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, TokenError, MemoryError) as error:
        message = f"{file} is not a readable .npy file: {str(error).rstrip('.')}."
        raise InputError(message, location=file.path) from None
    if array.dtype.kind not in "iufc" or array.squeeze().ndim not in (1, 2) or not array.size:
        raise InputError(
            f"{file} holds an array of shape {array.shape} and type {array.dtype}, but must hold "
            "real or complex numbers in one or two dimensions.",
            location=file.path,
        )
    return array.squeeze().astype(complex)
