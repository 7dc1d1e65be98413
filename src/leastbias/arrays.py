"""`solve`: the maximum-entropy problem stated in arrays."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastbias.core import (
    EPSILON,
    MAX_SMALL_ELEMENTS,
    DenseFeatures,
    DualSolution,
    FeatureBlock,
    FiniteLogPartition,
    InMemorySource,
    Penalty,
    RowEvaluation,
    Segments,
    SparseFeatures,
    StoredFeatures,
    estimate_probability_error,
    maximize_entropy,
)
from leastbias.errors import InputError
from leastbias.labels import align_arguments, align_by_label, get_index
from leastbias.notes import emit_notes
from leastbias.parallel import limit_blas_threads
from leastbias.solution import Solution
from leastbias.types import FloatArray, IndexArray
from leastbias.validation import as_real_array, check_elements

# Squares of features and of their multipliers must stay within the range of float64.
_MAX_MAGNITUDE = 1e100
# Below this a probability is subnormal, and its logarithm must be computed from the multipliers.
_MIN_NORMAL = float(np.finfo(float).tiny)
# A smaller error in a probability is within what the solver's tolerance allows anyway.
_MAX_UNREPORTED_ERROR = 1e-8
# When diverging multipliers pass the optimality check, the vanishing outcomes have less than this.
_MAX_VANISHING_PROBABILITY = 1e-12
# Newton's method stops at a decrease of this order, so it cannot follow a smaller relative target.
_MIN_RESOLVED_TARGET = 1e-27


def solve(
    features: Any,
    targets: ArrayLike | None = None,
    *,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    noise: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    log_prior: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    start: ArrayLike | None = None,
) -> Solution:
    """Return the distribution closest to the prior under which the facts hold.

    It is p(i) = m(i) exp(−λ·f(i)) / Z (Jaynes 1957, Phys. Rev. 106, 620).

    A Series or a dict is matched by label: to the index or the columns of `features` if that is a
    DataFrame, and for `counts`, to the labels in `groups`.

    Parameters
    ----------
    features : array_like or sparse array of shape (outcomes, facts)
    targets, lower, upper : array_like of shape (facts,), optional
        E[f] = target, or lower ≤ E[f] ≤ upper. NaN stands for none.
    noise : array_like of shape (facts,), optional
        A fact with noise σ may be missed, at a cost of (residual / σ)² / 2 nats.
    prior, log_prior : array_like of shape (outcomes,), optional
        m, on any scale and with zeros allowed, or its logarithm. It is uniform by default.
    groups : array_like of shape (outcomes,), optional
        A label for each outcome. Each group gets its own distribution, and the facts refer to
        Σ N·E[f].
    counts : array_like, optional
        N for each label in sorted order; 1 by default.
    start : array_like of shape (facts,), optional
        Multipliers to start from.

    Returns
    -------
    Solution

    Raises
    ------
    InputError
        If an argument is invalid.
    Infeasible
        If the facts contradict each other.
    NotConverged
        If no result passes the optimality check.

    Examples
    --------
    >>> solve([1, 2, 3, 4, 5, 6], [4.5]).multipliers.round(3)
    array([-0.371])
    """
    prior, log_prior, groups = align_arguments(
        get_index(features), "rows of features", prior=prior, log_prior=log_prior, groups=groups
    )
    targets, lower, upper, noise, start = align_arguments(
        getattr(features, "columns", None),
        "columns of features",
        targets=targets,
        lower=lower,
        upper=upper,
        noise=noise,
        start=start,
    )
    matrix, epsilon = _parse_features(features)
    row_count, feature_count = matrix.shape
    penalty = _parse_constraints(feature_count, targets, lower, upper, noise)
    initial = None
    if start is not None:
        initial = _parse_vector("start", start, feature_count, "fact")
        initial = np.where(np.isfinite(initial), initial, 0.0)
    log_weights = _parse_log_prior(row_count, prior, log_prior)
    indices = None
    if log_weights is not None and log_weights.min() == -np.inf:
        indices = np.flatnonzero(log_weights > -np.inf)
    indices, segments = _parse_groups(row_count, indices, groups, counts)

    normalized_log_prior: FloatArray | float = -np.log(row_count)
    group_counts: FloatArray | float = 1.0
    if segments is not None:
        assert indices is not None
        logs = np.zeros(len(indices)) if log_weights is None else log_weights[indices]
        log_weights = _scatter(segments.compute_log_softmax(logs), indices, row_count, -np.inf)
        normalized_log_prior = log_weights
        group_counts = _scatter(segments.counts_by_row, indices, row_count, 0.0)
    elif log_weights is not None:
        log_weights = log_weights - log_weights.max()
        normalized_log_prior = log_weights - np.log(np.exp(log_weights).sum())

    is_serial = matrix.is_dense and row_count <= matrix.chunk_row_count
    with nullcontext() if is_serial else limit_blas_threads():
        if indices is None:
            block = FeatureBlock(matrix, log_weights)
        else:
            _compute_valid_moments(FeatureBlock(matrix))
            selected_log_weights = None if log_weights is None else log_weights[indices]
            block = FeatureBlock(matrix.select_rows(indices), selected_log_weights, segments)
        moments = _compute_valid_moments(block)
        objective = FiniteLogPartition.from_block(block, penalty, moments, epsilon)
        dual = maximize_entropy(objective, penalty, initial=initial)
        notes = _describe_accuracy(dual, penalty, epsilon)
        solution = _create_solution(
            dual, indices, row_count, normalized_log_prior, group_counts, notes
        )
    emit_notes(solution.notes)
    return solution


def _describe_accuracy(dual: DualSolution, penalty: Penalty, epsilon: float) -> tuple[str, ...]:
    """Return notes if the facts hold, and yet do not determine the probabilities to tolerance."""
    if dual.is_resolved:
        return ()
    objective, evaluation = dual.objective, dual.evaluation
    assert isinstance(objective, FiniteLogPartition) and isinstance(evaluation, RowEvaluation)
    block, probabilities = objective.source.local_block, evaluation.compute_probabilities()
    is_active = penalty.is_equality | (penalty.is_exact & (dual.multipliers != 0))
    error = estimate_probability_error(block, probabilities, dual.expectations, is_active, epsilon)
    if error > _MAX_UNREPORTED_ERROR:
        return (
            "The facts are nearly collinear where the probability lies. They hold, but the "
            f"round-off of their targets leaves the probabilities uncertain by about {error:.0e}.",
        )
    targets = np.abs(penalty.get_active_bounds(dual.multipliers))
    is_tiny = (targets > 0) & (targets < _MIN_RESOLVED_TARGET * objective.scaling.total_scale)
    is_diverging = is_tiny.any() or not dual.step_converged
    if is_diverging and probabilities.min() < _MAX_VANISHING_PROBABILITY:
        return (
            "The targets are on the boundary of the attainable set, or too near it to resolve. "
            f"A probability below {_MAX_VANISHING_PROBABILITY:g} may stand for a far smaller one "
            "or for 0, and the largest multipliers for infinite ones.",
        )
    return ()


def _create_solution(
    dual: DualSolution,
    indices: IndexArray | None,
    row_count: int,
    log_prior: FloatArray | float,
    group_counts: FloatArray | float,
    accuracy_notes: tuple[str, ...],
) -> Solution:
    """`indices` locate the rows of the dual problem among all outcomes."""
    objective, evaluation = dual.objective, dual.evaluation
    assert isinstance(evaluation, RowEvaluation)
    source = getattr(objective, "source", None)
    assert isinstance(source, InMemorySource)
    probabilities, log_probabilities = evaluation.compute_probabilities(), None
    if probabilities.min() < _MIN_NORMAL:
        log_probabilities = evaluation.compute_log_probabilities()
    is_excluded = np.zeros(row_count, bool)
    if source.row_indices is not None:
        is_excluded[slice(None) if indices is None else indices] = True
        indices = source.row_indices if indices is None else indices[source.row_indices]
        is_excluded[indices] = False
    if indices is not None:
        probabilities = _scatter(probabilities, indices, row_count, 0.0)
        if log_probabilities is not None:
            log_probabilities = _scatter(log_probabilities, indices, row_count, -np.inf)
    return Solution(
        probabilities,
        dual.multipliers,
        dual.expectations,
        dual.residual,
        is_excluded,
        tuple(dual.is_redundant.nonzero()[0].tolist()),
        accuracy_notes,
        log_prior,
        group_counts,
        log_probabilities,
    )


def _scatter(values: FloatArray, indices: IndexArray, length: int, fill_value: float) -> FloatArray:
    scattered = np.full(length, fill_value)
    scattered[indices] = values
    return scattered


def _parse_features(features: Any) -> tuple[StoredFeatures, float]:
    """Return the matrix, and the relative precision in which it was given."""
    is_sparse = hasattr(features, "tocsr")
    values = features if is_sparse else as_real_array("features", features)
    if values.ndim == 1:
        values = values.reshape((values.shape[0], 1))
    if values.ndim != 2 or not values.shape[0]:
        raise InputError(
            f"`features` has shape {values.shape}. It needs a row for each outcome, at least one, "
            "and a column for each fact.",
            parameter="features",
        )
    epsilon = float(np.finfo(np.float32).eps) if values.dtype == np.float32 else EPSILON
    if not is_sparse:
        return DenseFeatures(values), epsilon
    from scipy.sparse import csr_array

    values = csr_array(values)
    as_real_array("features", values.data)
    if not values.has_canonical_format or values.dtype != float:
        values = values.astype(float, copy=True)
        values.sum_duplicates()
    if values.shape[0] * values.shape[1] <= MAX_SMALL_ELEMENTS // 2:
        return DenseFeatures(values.toarray()), epsilon
    return SparseFeatures(values), epsilon


def _compute_valid_moments(block: FeatureBlock) -> tuple[FloatArray, FloatArray]:
    """Return the means of f and f², which also reveal any value that cannot be used."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean, mean_square = block.compute_moments()
    if ((mean_square < _MAX_MAGNITUDE**2) & (mean_square > _MAX_MAGNITUDE**-2)).all():
        return mean, mean_square
    minimum, maximum = block.compute_column_ranges()
    max_abs = np.maximum(-minimum, maximum)
    is_valid = (max_abs == 0) | ((max_abs >= 1 / _MAX_MAGNITUDE) & (max_abs <= _MAX_MAGNITUDE))
    if not is_valid.all():
        column_index = int(is_valid.argmin())
        column = block.get_column(column_index)
        row_index = np.abs(column).argmax()
        location = f"features[{row_index}, {column_index}]"
        raise InputError(
            f"{location} is {column[row_index]}. Features must be finite, and the largest of each "
            f"column between {1 / _MAX_MAGNITUDE:g} and {_MAX_MAGNITUDE:g} in magnitude.",
            parameter="features",
            location=location,
        )
    return mean, mean_square


def _parse_vector(name: str, values: ArrayLike | None, length: int, item: str) -> FloatArray:
    if values is None:
        return np.full(length, np.nan)
    array = as_real_array(name, values).astype(float)
    if array.ndim == 0 and (length == 1 or name != "targets"):
        return np.full(length, array)
    if array.shape != (length,):
        raise InputError(
            f"`{name}` has shape {array.shape}, but needs one number for each {item}: {length:,}. "
            "The features have a row for each outcome and a column for each fact.",
            parameter=name,
        )
    return array


def _parse_constraints(
    feature_count: int,
    raw_targets: ArrayLike | None,
    raw_lower: ArrayLike | None,
    raw_upper: ArrayLike | None,
    raw_noise: ArrayLike | None,
) -> Penalty:
    targets = _parse_vector("targets", raw_targets, feature_count, "fact")
    if raw_lower is None and raw_upper is None and raw_noise is None and np.isfinite(targets).all():
        return Penalty.from_targets(targets)
    lower = np.fmax(_parse_vector("lower", raw_lower, feature_count, "fact"), -np.inf)
    upper = np.fmin(_parse_vector("upper", raw_upper, feature_count, "fact"), np.inf)
    noise = _parse_vector("noise", raw_noise, feature_count, "fact")
    has_target, has_bound = ~np.isnan(targets), (lower > -np.inf) | (upper < np.inf)
    check_elements("targets", targets, np.isinf(targets), "must be finite, or NaN for none")
    reason = "that fact also has a bound. Give one or the other"
    check_elements("targets", targets, has_target & has_bound, reason)
    reason = "must be below the upper bound"
    check_elements("lower", lower, (lower > upper) | (lower == np.inf), reason)
    check_elements("upper", upper, upper == -np.inf, "must be above the lower bound")
    reason = "must be finite and not negative"
    check_elements("noise", noise, (noise < 0) | (noise > _MAX_MAGNITUDE), reason)
    lower, upper = np.where(has_target, targets, lower), np.where(has_target, targets, upper)
    return Penalty(lower, upper, np.fmax(noise, 0.0) ** 2)


def _parse_log_prior(
    row_count: int, prior: ArrayLike | None, log_prior: ArrayLike | None
) -> FloatArray | None:
    if prior is not None and log_prior is not None:
        raise InputError("Give `prior` or `log_prior`, not both.", parameter="log_prior")
    if prior is not None:
        weights = _parse_vector("prior", prior, row_count, "outcome")
        is_valid = (weights >= 0) & (weights < np.inf)
        check_elements("prior", weights, ~is_valid, "must be finite and not negative")
        with np.errstate(divide="ignore"):
            logs = np.log(weights, out=weights)
    elif log_prior is not None:
        logs = _parse_vector("log_prior", log_prior, row_count, "outcome")
        check_elements("log_prior", logs, ~(logs < np.inf), "must be finite or -inf")
    else:
        return None
    if logs.max() == -np.inf:
        raise InputError(
            "The prior is zero everywhere. Give some outcome a positive weight.",
            parameter="log_prior" if prior is None else "prior",
        )
    return logs


def _parse_groups(
    row_count: int, indices: IndexArray | None, groups: ArrayLike | None, counts: ArrayLike | None
) -> tuple[IndexArray | None, Segments | None]:
    """Return the `indices` of positive prior in the order of their groups, and the groups."""
    if groups is None:
        if counts is not None:
            message = "`counts` gives the draws from each group, so it needs `groups`."
            raise InputError(message, parameter="counts")
        return indices, None
    raw_labels = np.asarray(groups)
    if raw_labels.shape != (row_count,):
        message = f"`groups` has shape {raw_labels.shape}, but needs a label for each outcome."
        raise InputError(message, parameter="groups")
    check_elements("groups", raw_labels, raw_labels != raw_labels, "every outcome needs a label")
    try:
        names, labels = np.unique(raw_labels, return_inverse=True)
    except TypeError:
        message = "`groups` must be all numbers or all text, with none missing."
        raise InputError(message, parameter="groups") from None
    counts = align_by_label("counts", counts, names.tolist(), "groups")
    group_counts = _parse_vector("counts", 1.0 if counts is None else counts, len(names), "group")
    is_valid = (group_counts > 0) & (group_counts < np.inf)
    check_elements("counts", group_counts, ~is_valid, "must be positive and finite")
    indices = np.arange(row_count) if indices is None else indices
    sizes = np.bincount(labels[indices], minlength=len(names))
    if not sizes.all():
        location = f"group {names[sizes.argmin()]}"
        message = f"The prior is zero throughout {location}."
        raise InputError(message, parameter="prior", location=location)
    return indices[labels[indices].argsort(kind="stable")], Segments(sizes, group_counts)
