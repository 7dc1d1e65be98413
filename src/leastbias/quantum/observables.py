"""Hermitian matrices from the user's input, including products of Pauli matrices."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from leastbias.errors import InputError

Matrix = NDArray[Any]  # real or complex
Observable: TypeAlias = "ArrayLike | sparse.sparray | sparse.spmatrix | str"
StoredMatrix: TypeAlias = "Matrix | sparse.csr_array"

# Each iteration diagonalizes a dense matrix, which takes minutes beyond this size.
_MAX_QUBIT_COUNT = 12
MAX_DIMENSION = 2**_MAX_QUBIT_COUNT
# Sparse storage pays from this dimension, and below this fraction of nonzero entries.
_MIN_SPARSE_DIMENSION, _MAX_SPARSE_DENSITY = 32, 1 / 16
# Asymmetry below this fraction of the largest entry is round-off.
_HERMITIAN_TOLERANCE = 1e-10


def parse_hermitian(value: Observable, parameter: str, location: str) -> StoredMatrix:
    """Return a Hermitian matrix, in sparse form if it is mostly zeros.

    Text is a product of Pauli matrices. `parameter` and `location` name `value` in errors.
    """

    def create_error(reason: str) -> InputError:
        return InputError(f"{location} {reason}.", parameter=parameter, location=location)

    if isinstance(value, str):
        if not 0 < len(value) <= _MAX_QUBIT_COUNT or set(value.upper()) - set("IXYZ"):
            raise create_error(
                f"is {value!r:.40}. Use up to {_MAX_QUBIT_COUNT} of the letters I, X, Y and Z"
            )
        return _create_pauli_product(value.upper())
    try:
        matrix = sparse.csr_array(value) if sparse.issparse(value) else np.asarray(value)
        matrix = matrix.astype(complex if matrix.dtype.kind in "cO" else float, copy=False)
    except (TypeError, ValueError):
        raise create_error("must be a square matrix of numbers") from None
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1] <= MAX_DIMENSION:
        raise create_error(
            f"has shape {matrix.shape}, but must be square, with at most {MAX_DIMENSION} rows"
        )
    if isinstance(matrix, np.ndarray):
        matrix = _convert_if_sparse(matrix)
    entries: Any = matrix.data if sparse.issparse(matrix) else matrix
    if not np.isfinite(entries).all():
        raise create_error("has an entry that is not finite")
    asymmetry = abs(matrix - matrix.conj().T).max()
    if asymmetry > _HERMITIAN_TOLERANCE * np.abs(entries).max(initial=0.0):
        raise create_error("is not Hermitian: it must equal its conjugate transpose")
    matrix = (matrix + matrix.conj().T) / 2
    return matrix if entries.imag.any() else matrix.real


def _convert_if_sparse(matrix: Matrix) -> StoredMatrix:
    if len(matrix) < _MIN_SPARSE_DIMENSION:
        return matrix
    is_nonzero = matrix != 0
    if is_nonzero.sum() >= _MAX_SPARSE_DENSITY * matrix.size:
        return matrix
    indices = np.divmod(np.flatnonzero(is_nonzero), len(matrix))
    return sparse.csr_array((matrix[indices], indices), matrix.shape)


def _create_pauli_product(letters: str) -> StoredMatrix:
    """X and Y flip a bit of the row index to give the column, and Y and Z give the entry's sign."""
    rows = np.arange(2 ** len(letters))
    phase = (1.0, -1j, -1.0, 1j)[letters.count("Y") % 4]
    entries, flipped_bits = np.full(len(rows), phase), 0
    for bit, letter in enumerate(reversed(letters)):
        if letter in "XY":
            flipped_bits |= 1 << bit
        if letter in "YZ":
            entries *= 1 - 2 * ((rows >> bit) & 1)
    columns = rows ^ flipped_bits
    if len(rows) < _MIN_SPARSE_DIMENSION:
        return np.diag(entries)[:, columns]
    return sparse.csr_array((entries, columns, np.arange(len(rows) + 1)))
