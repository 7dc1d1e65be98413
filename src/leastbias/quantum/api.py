"""`density_matrix`: the quantum state of maximum von Neumann entropy."""

import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from leastbias.core import (
    EPSILON,
    DualSolution,
    MatrixExponentialLogPartition,
    Penalty,
    StateEvaluation,
    create_mixture,
    maximize_entropy,
)
from leastbias.errors import Infeasible, InputError
from leastbias.labels import align_arguments, get_labels
from leastbias.notes import collect_notes, emit_note
from leastbias.parallel import limit_blas_threads
from leastbias.quantum.observables import Matrix, Observable, StoredMatrix, parse_hermitian
from leastbias.quantum.result import State
from leastbias.report import format_list
from leastbias.types import FloatArray
from leastbias.validation import as_real_array, check_elements, check_finite

# An imaginary part of up to this many machine epsilons is the round-off of a computed trace.
_MAX_IMAGINARY_EPSILONS = 1e6
# The square of a larger noise would overflow in the solver.
_MAX_NOISE = 1e100
# A negative eigenvalue of the prior is round-off up to this fraction of the largest.
_NEGATIVE_EIGENVALUE_TOLERANCE = 1e-10
# `eigh` resolves eigenvalues down to about this fraction of the largest, times the dimension.
_EIGENVALUE_RESOLUTION = 4 * EPSILON
# In these dimensions BLAS starts threads that gain little, and that stall on a busy machine.
_SERIAL_DIMENSIONS = range(33, 257)


def density_matrix(
    observables: "Sequence[Observable] | Mapping[Hashable, Observable] | Observable",
    expectations: ArrayLike,
    *,
    noise: ArrayLike | None = None,
    prior: "State | Observable | None" = None,
) -> State:
    """Return the state closest to the prior with Tr(ρ·A) = b (Jaynes 1957, Phys. Rev. 108, 171).

    A Series or a dict of `expectations` or `noise` is matched by label: to the Pauli strings, or
    to the labels of `observables` if it has any.

    Parameters
    ----------
    observables : sequence or dict of matrices
        Hermitian matrices, dense or sparse, or Pauli strings such as "XXI". They need not commute.
    expectations : array_like of shape (observables,)
        The target b of each observable.
    noise : array_like of shape (observables,), optional
        The standard deviation of each target. By default they are exact.
    prior : State or matrix, optional
        A positive semidefinite matrix on any scale. By default it is completely mixed.

    Returns
    -------
    State

    Raises
    ------
    InputError
        If an argument is invalid.
    Infeasible
        If no state has the expectations. Its `conflict` holds indices of `observables`.
    NotConverged
        If no result passes the optimality check.

    Examples
    --------
    >>> density_matrix(["Z"], [0.5]).eigenvalues.round(2)
    array([0.75, 0.25])
    """
    values, labels = _list_observables(observables, expectations)
    with collect_notes() as notes:
        expectations, noise = align_arguments(
            labels, "observables", expectations=expectations, noise=noise
        )
        matrices = [
            parse_hermitian(value, "observables", f"observables[{index}]")
            for index, value in enumerate(values)
        ]
        if prior is not None:
            prior = parse_hermitian(getattr(prior, "matrix", prior), "prior", "prior")
        dimension = _find_dimension(matrices if prior is None else [*matrices, prior])
        penalty = _parse_targets(expectations, noise, len(matrices))
        state = _solve_state(matrices, penalty, prior, dimension)
        if np.isinf(state.multipliers).any():
            emit_note(
                "The expectations are on the boundary of the attainable set, to within round-off: "
                "they rule some states out."
            )
    return replace(state, notes=tuple(notes))


def _list_observables(
    observables: "Sequence[Observable] | Mapping[Hashable, Observable] | Observable",
    expectations: ArrayLike,
) -> tuple[list[Observable], list[Hashable] | None]:
    """Return the observables, and the labels to which `expectations` are matched."""
    is_single = isinstance(observables, str) or getattr(observables, "ndim", None) == 2
    items: Any = [observables] if is_single else observables
    labels = get_labels(items)
    values = list(items.values() if isinstance(items, Mapping) else items)
    if all(isinstance(value, str) for value in values):
        is_keyed_by_string = set(get_labels(expectations) or ()) == set(values)
        if labels is None or is_keyed_by_string:
            labels = list(values)
    return values, labels


def _find_dimension(matrices: Sequence[StoredMatrix]) -> int:
    dimensions = {matrix.shape[0] for matrix in matrices}
    if len(dimensions) != 1:
        message = "`observables` and `prior` must hold at least one matrix, all of the same size."
        raise InputError(message, parameter="observables")
    return dimensions.pop()


def _parse_targets(expectations: ArrayLike, noise: ArrayLike | None, count: int) -> Penalty:
    real_expectations = np.atleast_1d(np.real_if_close(expectations, _MAX_IMAGINARY_EPSILONS))
    targets = _parse_vector("expectations", real_expectations, count)
    check_finite("expectations", targets)
    std = _parse_vector("noise", 0.0 if noise is None else noise, count)
    std[np.isnan(std)] = 0.0
    check_elements("noise", std, (std < 0) | (std > _MAX_NOISE), "must be finite and not negative")
    return Penalty.from_targets(targets, std**2)


def _parse_vector(name: str, values: ArrayLike, count: int) -> FloatArray:
    array = as_real_array(name, values)
    if array.shape not in ((), (count,)):
        message = f"`{name}` needs one number for each of the {count} observables."
        raise InputError(message, parameter=name)
    return np.full(count, array, dtype=float)


def _diagonalize_prior(prior: StoredMatrix) -> tuple[FloatArray, Matrix]:
    """Return the logarithms of the positive eigenvalues, normalized, and their eigenvectors."""
    dense = prior if isinstance(prior, np.ndarray) else sparse.csr_array(prior).toarray()
    eigenvalues, eigenvectors = np.linalg.eigh(dense)
    largest = eigenvalues[-1]
    if not largest > 0 or eigenvalues[0] < -_NEGATIVE_EIGENVALUE_TOLERANCE * largest:
        message = "`prior` must be a state: not zero, and with no negative eigenvalue."
        raise InputError(message, parameter="prior")
    is_positive = eigenvalues > _EIGENVALUE_RESOLUTION * len(eigenvalues) * largest
    positive = eigenvalues[is_positive]
    return np.log(positive / positive.sum()), eigenvectors[:, is_positive]


def _solve_state(
    observables: list[StoredMatrix], penalty: Penalty, prior: "StoredMatrix | None", dimension: int
) -> State:
    log_prior, basis = np.full(dimension, -math.log(dimension)), None
    if prior is not None:
        # In the prior's eigenbasis its logarithm is diagonal, and its null space can be omitted.
        log_prior, basis = _diagonalize_prior(prior)
        observables = [basis.conj().T @ (matrix @ basis) for matrix in observables]
    with limit_blas_threads() if dimension in _SERIAL_DIMENSIONS else nullcontext():
        objective = MatrixExponentialLogPartition.from_observables(observables, log_prior)
        try:
            solution = maximize_entropy(objective, penalty)
        except Infeasible as error:
            raise _describe_conflict(error) from None
        return _create_state(solution, log_prior, basis)


def _describe_conflict(error: Infeasible) -> Infeasible:
    message = f"No state has the expectations given for observables {format_list(error.conflict)}."
    if error.nearest:
        nearest = format_list([f"{value:.6g}" for value in error.nearest])
        message += f" The nearest that can hold: about {nearest}."
    message += " If they were measured, give their `noise`."
    return Infeasible(message, error.conflict, error.nearest, error.certificate)


def _create_state(
    solution: DualSolution, log_prior: FloatArray, prior_basis: Matrix | None
) -> State:
    face, evaluation = solution.objective, solution.evaluation
    assert isinstance(face, MatrixExponentialLogPartition)
    assert isinstance(evaluation, StateEvaluation)
    probabilities, vectors = np.exp(evaluation.log_probabilities), evaluation.eigenvectors
    if face.basis is not None:
        vectors = face.basis @ vectors
    expected_log_prior = log_prior @ np.abs(vectors) ** 2
    divergence = float(probabilities @ (evaluation.log_probabilities - expected_log_prior))
    if prior_basis is not None:
        vectors = prior_basis @ vectors
    matrix = create_mixture(probabilities, vectors)
    return State(
        matrix=(matrix + matrix.conj().T) / 2,
        eigenvalues=np.append(probabilities[::-1], np.zeros(len(matrix) - len(probabilities))),
        multipliers=solution.multipliers,
        expectations=solution.expectations,
        residual=solution.residual,
        divergence=max(divergence, 0.0),
    )
