"""The input files of a spectrum: measurements, errors, a grid and a prior."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from leastbias.errors import InputError
from leastbias.io.tables import Table, read_numeric_table
from leastbias.notes import emit_note
from leastbias.reconstruction.array_files import is_array_file, read_array_table
from leastbias.reconstruction.column_roles import (
    ERROR_ROLES,
    create_columns_error,
    infer_roles,
    parse_roles,
)
from leastbias.reconstruction.kernels import Kernel, NumericArray, get_kernel, validate_beta
from leastbias.types import FloatArray, PathLike

_MAX_ERROR_COLUMNS = 3  # the point, and the errors of the real and imaginary parts
_POINT_TOLERANCE = 1e-4  # relative; two files may round their points differently


class Measurements(NamedTuple):
    """The content of a data file, in the form that `spectrum` takes.

    Attributes
    ----------
    table : Table
        The file's rows, for locating an error.
    points, values : ndarray
    noise : float, ndarray or None
        Errors or their covariance, or None if the noise is to be estimated.
    description : str
        A sentence that says how the columns were read.
    """

    table: Table
    points: FloatArray
    values: NumericArray
    noise: NumericArray | float | None
    description: str


def read_measurements(
    path: PathLike,
    *,
    kernel: str,
    beta: float | None = None,
    columns: str | None = None,
    errors: PathLike | None = None,
    noise: float | None = None,
) -> Measurements:
    """Read points, values and errors from columns of text, a workbook or a .npy file.

    Parameters
    ----------
    path : path or InputFile
    kernel : str
        The name of the kernel, which decides whether the values are complex.
    beta : float, optional
        The inverse temperature, which gives the points of a one-dimensional .npy array.
    columns : str, optional
        The role of each column, such as ``"t,value,error"``. By default they are inferred.
    errors : path, optional
        A file of errors, of points and errors, or of a covariance matrix.
    noise : float, optional
        One error for every value. It and `errors` override the file's own errors.

    Returns
    -------
    Measurements
    """
    definition = get_kernel(kernel)
    table = _read_columns(path, lambda count: _create_points(path, definition, beta, count))
    roles = parse_roles(table, columns) if columns else infer_roles(table, definition)
    required_role = "imag" if definition.is_complex else "value"
    if required_role not in roles:
        raise create_columns_error(f"must name {required_role} for the {kernel} kernel.")
    parts = {role: table.get_numeric(index) for index, role in enumerate(roles) if role != "skip"}
    points = parts["t"]
    values: NumericArray = parts.get("value", np.zeros(len(points)))
    if "imag" in parts:
        values = values + 1j * parts["imag"]

    clauses = [f"Read {len(table):,} rows of {path} as --columns {','.join(roles)}"]
    specified_noise: NumericArray | float | None = noise
    if errors is not None:
        specified_noise = _read_errors(errors, points, definition)
        clauses.append(f"errors from {errors}")
    elif noise is not None:
        clauses.append(f"an error of {noise:g} on every value")
    elif error_indices := [roles.index(role) for role in ERROR_ROLES if role in roles]:
        specified_noise = _extract_errors(table, error_indices, definition)
    else:
        clauses.append("the noise is estimated")
    if "imag" in parts and not definition.is_complex:
        clauses.append("imag is not fitted")
    if "value" not in parts:
        emit_note(f"{path} has no real part, which was taken as 0, so the spectrum is symmetric.")
    return Measurements(table, points, values, specified_noise, "; ".join(clauses) + ".")


def read_grid(path: PathLike) -> FloatArray:
    """Return the first column of a file, which must be increasing."""
    return _extract_grid(_read_columns(path))


def read_prior(path: PathLike) -> tuple[FloatArray, FloatArray]:
    """Return the first column of a file, which is a grid, and the last, which is a density."""
    table = _read_columns(path)
    last_index = len(table.column_names) - 1
    if last_index == 0:
        message = f"{path} has one column. A prior needs its grid, then its density."
        raise InputError(message, location=table.name)
    grid, density = _extract_grid(table), table.get_numeric(last_index)
    if density.min() < 0:
        raise table.create_error(int(density.argmin()), last_index, "a prior cannot be negative.")
    return grid, density


def _read_columns(
    path: PathLike, create_points: Callable[[int], FloatArray] | None = None
) -> Table:
    if is_array_file(path):
        return read_array_table(path, create_points)
    return read_numeric_table(path)


def _create_points(path: PathLike, kernel: Kernel, beta: float | None, count: int) -> FloatArray:
    """Return the conventional points for an array that holds only values."""
    if kernel.is_decay:
        message = f"{path} holds one column. A decay needs the times, then the values."
        raise InputError(message, location=str(path))
    if beta is None:
        raise InputError(
            f"{path} holds values without their points, which follow from the inverse temperature. "
            "Give `beta`.",
            parameter="beta",
            location=str(path),
        )
    validate_beta(beta)
    if kernel.is_imaginary_time:
        points, description = np.linspace(0, beta, count), "equal steps from τ = 0 to τ = β"
    else:
        points = (2 * np.arange(count) + kernel.matsubara_offset) * np.pi / beta
        description = f"{kernel.matsubara_formula} for n = 0 to {count - 1:,}"
    emit_note(f"{path} holds only values. Their points were taken as {description}.")
    return points


def _read_errors(path: PathLike, points: FloatArray, kernel: Kernel) -> NumericArray:
    """Read errors alone, errors after their points, or a covariance."""
    table = _read_columns(path, lambda count: np.resize(points, count))
    column_count = len(table.column_names)
    if column_count > _MAX_ERROR_COLUMNS and column_count == len(table):
        return np.array([table.get_numeric(index) for index in range(column_count)])
    if len(table) != len(points) or column_count > _MAX_ERROR_COLUMNS:
        raise InputError(
            f"{path} has {len(table):,} rows, but there are {len(points):,} points. It needs a row "
            "for each point: the error, the point and its errors, or a row of the covariance.",
            parameter="errors",
            location=table.name,
        )
    if column_count == 1:
        return _extract_errors(table, [0], kernel)
    is_different = ~np.isclose(table.get_numeric(0), points, rtol=_POINT_TOLERANCE, atol=0)
    are_points_in_file = not (is_array_file(path) and table.column_names[0] == "t")
    if are_points_in_file and is_different.any():
        row = int(is_different.argmax())
        raise table.create_error(row, 0, f"the point should be {points[row]:g}, as in the data.")
    return _extract_errors(table, range(1, column_count), kernel)


def _extract_errors(table: Table, column_indices: Sequence[int], kernel: Kernel) -> NumericArray:
    """Return the errors, as complex numbers if the real and imaginary parts each have their own."""
    parts = []
    for index in column_indices[: kernel.part_count]:
        errors = table.get_numeric(index)
        if errors.min() <= 0:
            row = int((errors <= 0).argmax())
            location = table.format_location(row, index)
            raise InputError(
                f"{location}: the error is {errors[row]:g}, but errors must be positive. If this "
                "column does not hold the errors, name the columns with `columns`.",
                parameter="columns",
                location=location,
            )
        parts.append(errors)
    return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]


def _extract_grid(table: Table) -> FloatArray:
    grid = table.get_numeric(0)
    if (is_decreasing := np.diff(grid) <= 0).any():
        raise table.create_error(int(is_decreasing.argmax()) + 1, 0, "the grid must increase.")
    return grid
