"""A response in any storage: its validation, and its reduction by a truncated SVD."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastbias.core import OperatorFeatures, Response
from leastbias.errors import InputError
from leastbias.reconstruction.arguments import as_finite_array, stack_parts
from leastbias.reconstruction.problem import TINY, LinearProblem
from leastbias.reconstruction.whitening import Whitening
from leastbias.types import FloatArray

MAX_RESPONSE_ELEMENTS = 200_000_000  # 1.6 GB, of which the reduction makes a few copies
# Within these sizes a dense matrix is solved faster than a sparse one or an operator.
_MAX_DENSE_ELEMENTS, MAX_DENSE_SIDE = 20_000_000, 600
_MAX_SPARSE_DENSITY = 0.1  # a larger array with fewer nonzeros is solved faster as a sparse one
_MAX_SVD_RANK = 1500  # beyond it, conjugate gradients are faster
_ADJOINT_TOLERANCE = 1e-4  # relative; admits an operator in single precision

# The randomized range finder starts at a rank that suits the kernels, and grows by this factor
# until so many last pivots are round-off.
_INITIAL_RANK, _RANK_GROWTH, _OVERSAMPLING, _PIVOT_ROUNDOFF = 64, 1.5, 6, 1e-13
_MIN_COLUMN_SCALE = 1e-100  # keeps the reciprocal finite for a zero column
_SINGULAR_VALUE_ROUNDOFF = 1e-14  # relative to the largest
# A direction is dropped if all the signal in it is below this fraction of the noise. The noise is
# measured on at least so many other directions, and capped relative to the norm of the data.
_NEGLIGIBLE_SIGNAL, _MIN_NOISE_DOF, _MAX_RELATIVE_NOISE = 1e-4, 8, 1e-2
_MAX_DATA_MAGNITUDE = 1e100  # so that squares and their products stay finite


def validate_response(response: Any, point_count: int, *, is_data_complex: bool) -> Response:
    """Return a real array or operator. For complex data it has the real rows first."""
    if not hasattr(response, "matvec") and not hasattr(response, "tocsr"):
        response = _convert_array(response)
    shape = response.shape
    if len(shape) != 2 or shape[0] != point_count or not shape[1]:
        raise _create_response_error(
            f"has shape {shape}, but needs a row for each of the {point_count:,} data and a column "
            "for each unknown."
        )
    if np.iscomplexobj(response) and not is_data_complex:
        raise _create_response_error("is complex, but the data are real. Give both their parts.")
    if not isinstance(response, np.ndarray):
        response = _convert_operator(response)
    if not is_data_complex:
        return response
    if isinstance(response, np.ndarray):
        return stack_parts(response)
    return OperatorFeatures(
        (2 * point_count, shape[1]),
        lambda weights: stack_parts(response @ weights),
        lambda data: (response.T @ (data[:point_count] - 1j * data[point_count:])).real,
    )


def check_response_size(element_count: int, parameter: str) -> None:
    if element_count > MAX_RESPONSE_ELEMENTS:
        raise InputError(
            f"The response would hold {element_count:,} numbers, and the limit is "
            f"{MAX_RESPONSE_ELEMENTS:,}. Use fewer points or cells, or give a sparse matrix or an "
            "operator to reconstruct.",
            parameter=parameter,
        )


def _create_response_error(reason: str) -> InputError:
    return InputError(f"`response` {reason}", parameter="response")


def _convert_array(response: Any) -> Any:
    """Return a dense or a sparse array. A result reads it later, so it is copied unless huge."""
    check_response_size(getattr(response, "size", 0), "response")
    array = as_finite_array("response", response)
    is_large = array.ndim == 2 and min(array.shape) > MAX_DENSE_SIDE
    if is_large and np.count_nonzero(array) < _MAX_SPARSE_DENSITY * array.size:
        from scipy.sparse import csr_array

        return csr_array(array)
    return array.copy() if array.size <= _MAX_DENSE_ELEMENTS else array


def _convert_operator(response: Any) -> Response:
    """Wrap a sparse matrix or a `LinearOperator`, and make it dense if it is small."""
    if hasattr(response, "tocsr"):
        matrix, transpose = response.tocsr().copy(), response.T.tocsr().copy()
        operator = OperatorFeatures(response.shape, matrix.__matmul__, transpose.__matmul__)
    else:
        # Both products copy, since an operator may return the same buffer from every call.
        operator = OperatorFeatures(
            response.shape,
            lambda weights: np.array(response.matvec(weights)),
            lambda data: np.conj(response.rmatvec(data.conj())),
        )
    _check_adjoint(operator)
    row_count, cell_count = operator.shape
    if min(operator.shape) > MAX_DENSE_SIDE or row_count * cell_count > _MAX_DENSE_ELEMENTS:
        return operator
    if row_count < cell_count:
        return as_finite_array("response", [operator.T @ row for row in np.eye(row_count)])
    return as_finite_array("response", [operator @ column for column in np.eye(cell_count)]).T


def _check_adjoint(operator: OperatorFeatures) -> None:
    """Test  (K x)·y = x·(Kᵀ y)  on random vectors."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=operator.shape[1]), rng.normal(size=operator.shape[0])
    try:
        forward, backward = operator @ x, operator.T @ y
    except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
        reason = f"needs a matvec and an rmatvec that suit its shape: {error}"
        raise _create_response_error(reason) from None
    if not (np.isfinite(forward).all() and np.isfinite(backward).all()):
        raise _create_response_error("holds or returns NaN or infinity.")
    if abs(forward @ y - x @ backward) > _ADJOINT_TOLERANCE * np.linalg.norm(forward):
        raise _create_response_error("has an rmatvec that is not the transpose of its matvec.")


class _LowRankFactors(NamedTuple):
    left: FloatArray
    right: FloatArray | None  # None stands for the identity


class _Svd(NamedTuple):
    data_directions: FloatArray  # rows
    singular_values: FloatArray
    cell_directions: FloatArray  # rows


class ResponseReducer:
    """Creates reduced problems from one response, which is factored once for all data sets."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self._svd_cache: dict[Whitening, _Svd] = {}  # holds the last one only

    def create_problem(
        self, data: FloatArray, whitening: Whitening, prior: FloatArray
    ) -> LinearProblem:
        """Return the problem in the singular space of the whitened response (Bryan 1990)."""
        data = whitening.apply(data)
        data_count = len(data) - int(whitening.nuisance is not None)
        if not 1 / _MAX_DATA_MAGNITUDE < np.abs(data).max() < _MAX_DATA_MAGNITUDE:
            message = "The data are beyond 10^±100 times `noise`. Check the units."
            raise InputError(message, parameter="noise")
        if self._factors is None:
            response, transpose = self.response, self.response.T
            whitened_response = OperatorFeatures(
                response.shape,
                lambda weights: whitening.apply(response @ weights),
                lambda residuals: transpose @ whitening.apply_transpose(residuals),
            )
            return LinearProblem(whitened_response, data, prior, data_count)
        if whitening not in self._svd_cache:
            self._svd_cache = {whitening: _compute_svd(self._factors, whitening)}
        data_directions, singular_values, cell_directions = self._svd_cache[whitening]
        components = data_directions @ data

        def compute_orthogonal_rss(rank: int) -> float:
            return float(np.sum((data - components[:rank] @ data_directions[:rank]) ** 2))

        rank = int((singular_values > _SINGULAR_VALUE_ROUNDOFF * singular_values[0]).sum())
        if data_count - rank >= _MIN_NOISE_DOF:
            noise = np.sqrt(compute_orthogonal_rss(rank) / (data_count - rank))
            cutoff = _NEGLIGIBLE_SIGNAL * min(noise / np.linalg.norm(data), _MAX_RELATIVE_NOISE)
            rank = min(rank, int((singular_values > cutoff * singular_values[0]).sum()))
        reduced_response = singular_values[:rank, None] * cell_directions[:rank]
        orthogonal_rss = compute_orthogonal_rss(rank)
        return LinearProblem(reduced_response, components[:rank], prior, data_count, orthogonal_rss)

    @cached_property
    def _factors(self) -> _LowRankFactors | None:
        """Factors whose product is the response up to round-off, or None if an SVD is too slow.

        The range comes from random combinations of the columns (Halko, Martinsson and Tropp 2011).
        """
        if not isinstance(self.response, np.ndarray):
            return None
        row_scales = np.abs(self.response).max(axis=1, keepdims=True) + TINY
        equilibrated = self.response / row_scales
        column_scales = np.abs(equilibrated).max(axis=0)[:, None] + _MIN_COLUMN_SCALE
        rng, rank = np.random.default_rng(0), _INITIAL_RANK
        while rank <= min(*self.response.shape, _MAX_SVD_RANK) // 2:
            combinations = rng.uniform(-1, 1, (len(column_scales), rank)) / column_scales
            basis, r_factor = np.linalg.qr(equilibrated @ combinations)
            pivots = np.abs(r_factor.diagonal())
            is_significant = pivots > _PIVOT_ROUNDOFF * pivots[0]
            if not is_significant[-_OVERSAMPLING:].any():
                basis = basis[:, : is_significant.sum() + _OVERSAMPLING]
                return _LowRankFactors(basis * row_scales, basis.T @ equilibrated)
            rank = int(rank * _RANK_GROWTH)
        if min(self.response.shape) > _MAX_SVD_RANK:
            return None
        return _LowRankFactors(self.response, None)


def _compute_svd(factors: _LowRankFactors, whitening: Whitening) -> _Svd:
    matrix, basis = whitening.apply(factors.left), None
    if len(matrix) > 2 * matrix.shape[1]:
        basis, matrix = np.linalg.qr(matrix)
    if factors.right is not None:
        matrix = matrix @ factors.right
    cell_vectors, singular_values, data_directions = np.linalg.svd(matrix.T, full_matrices=False)
    if basis is not None:
        data_directions = data_directions @ basis.T
    return _Svd(data_directions, singular_values, cell_vectors.T)
