"""The uncertainty of fitted weights: identifiability, standard errors and intervals."""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from leastbias.core import find_unidentified_directions, is_well_conditioned
from leastbias.errors import InputError
from leastbias.grammar.likelihood import Likelihood, get_token_counts
from leastbias.grammar.regularization import Regularization
from leastbias.grammar.tableaux import Tableaux
from leastbias.types import BoolArray, FloatArray, ProgressCallback

_MIN_LEVEL, _MAX_LEVEL = 0.01, 0.999999
# Fewer resamples cannot resolve a 5% tail.
_MIN_RESAMPLES, _MAX_RESAMPLES = 20, 100_000
# Under separation, a larger scaled error comes only from probabilities that tend to zero.
_MAX_SCALED_ERROR = 100
# For a correlation matrix: the round-off of an eigenvalue per dimension, and of an eigenvector.
_NULL_EIGENVALUE, _NULL_COMPONENT = 1e-13, 1e-4
# A drop in log likelihood that is within the error of the fits themselves.
_MIN_SIGNIFICANT_DROP = 1e-4
# A profile that is flat up to this scaled distance, plus a multiple of the total scaled weight,
# stays flat: the other weights can compensate for one over no more than their own magnitudes.
_MAX_SCALED_DISTANCE, _MAX_COMPENSATION = 50, 4
# The bracket of a profile's root grows by this factor, or first to just past the secant's root.
_BRACKET_GROWTH, _SECANT_OVERSHOOT, _DISTANCE_OVERSHOOT = 3.0, 1.03, 1.1
# Relative tolerances of that root, on the root of the deviance and on the distance.
_DEVIANCE_RTOL, _DISTANCE_RTOL = 2e-5, 1e-5


class Optimum(NamedTuple):
    """A likelihood and its regularized maximum."""

    tableaux: Tableaux
    likelihood: Likelihood
    regularization: Regularization
    weights: FloatArray
    log_likelihood: float

    @property
    def free_mask(self) -> BoolArray:
        return self.regularization.get_free_mask(len(self.weights))

    def maximize_profile(self, index: int, value: float) -> tuple[float, float]:
        """Return the maximum log likelihood given one weight, and the same less the penalty."""
        regularization = self.regularization.with_fixed_weight(index, value, len(self.weights))
        return self.likelihood.maximize_profile(regularization, self.weights)


class Identifiability(NamedTuple):
    """The weights in the null space, the groups within which they trade off, and the rank."""

    unidentified_mask: BoolArray
    group_masks: list[BoolArray]
    rank: int


def find_identifiability(optimum: Optimum) -> Identifiability:
    """Group the free constraints whose violations cancel within every observed tableau."""
    null_space = find_unidentified_directions(optimum.likelihood.joint, optimum.free_mask)
    group_masks: list[BoolArray] = []
    for support in null_space.basis.T != 0:
        overlapping = [mask for mask in group_masks if (mask & support).any()]
        group_masks = [mask for mask in group_masks if not (mask & support).any()]
        group_masks.append(np.any([support, *overlapping], axis=0))
    rank = int(optimum.free_mask.sum() - null_space.dimension)
    return Identifiability(null_space.is_involved, sorted(group_masks, key=np.argmax), rank)


def compute_standard_errors(
    optimum: Optimum, unbounded_mask: BoolArray, unidentified_mask: BoolArray
) -> FloatArray:
    """Return √diag(H⁻¹), where H is the information plus the prior's precision.

    Weights that are fixed, or held at zero by their bound or by L1, are taken as known.
    """
    regularization, weights, free_mask = optimum.regularization, optimum.weights, optimum.free_mask
    precision = np.broadcast_to(regularization.precision, weights.shape)
    hessian = optimum.likelihood.compute_information(weights) + np.diag(precision)
    has_curvature = hessian.diagonal() > 0
    is_differentiable = regularization.negative & (np.asarray(regularization.l1) == 0)
    is_interior = free_mask & has_curvature & ((weights != 0) | is_differentiable)
    scale = np.sqrt(hessian.diagonal()[is_interior])
    correlation = hessian[np.ix_(is_interior, is_interior)] / scale / scale[:, None]
    errors = np.full(len(weights), np.nan)
    errors[is_interior] = np.sqrt(_compute_inverse_diagonal(correlation)) / scale
    if unbounded_mask.any():
        errors[errors * optimum.likelihood.joint.scale > _MAX_SCALED_ERROR] = np.inf
    errors[unbounded_mask | (unidentified_mask & (precision == 0))] = np.inf
    errors[free_mask & ~has_curvature] = np.inf
    return errors


def _compute_inverse_diagonal(matrix: FloatArray) -> FloatArray:
    """`matrix` has a unit diagonal. The result is inf for each coordinate in its null space."""
    if is_well_conditioned(matrix):
        return np.asarray(np.linalg.inv(matrix).diagonal(), float)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    is_null = eigenvalues < _NULL_EIGENVALUE * len(eigenvalues)
    variances = eigenvectors[:, ~is_null] ** 2 @ (1 / eigenvalues[~is_null])
    is_infinite = (np.abs(eigenvectors[:, is_null]) > _NULL_COMPONENT).any(axis=1)
    return np.where(is_infinite, np.inf, variances)


def compute_intervals(
    optimum: Optimum,
    errors: FloatArray,
    level: float,
    resample_count: int,
    seed: int,
    progress: ProgressCallback | None,
) -> FloatArray:
    """Return the lower and upper bound of each weight, with shape (constraints, 2)."""
    from statistics import NormalDist

    if not _MIN_LEVEL <= level <= _MAX_LEVEL:
        message = f"`level` must be a probability such as 0.95; got {level:g}."
        raise InputError(message, parameter="level")
    z = NormalDist().inv_cdf((1 + level) / 2)
    if resample_count:
        samples = _fit_resamples(optimum, resample_count, seed, progress)
        quantiles = [(1 - level) / 2, (1 + level) / 2]
        bounds = np.quantile(samples, quantiles, axis=0, method="inverted_cdf").T
        needs_profile = np.isinf(errors)  # no resample contains what was never observed
    else:
        needs_profile = optimum.free_mask
        bounds = optimum.weights[:, None] + np.outer(np.where(needs_profile, errors, 0.0), [-z, z])
        # One weight at its bound, or unbounded, makes the curvature misleading for all others.
        if np.isfinite(bounds).all() and not np.any(optimum.regularization.l1):
            needs_profile &= (bounds[:, 0] < 0) & (not optimum.regularization.negative)
    tasks = list(product(np.flatnonzero(needs_profile).tolist(), enumerate((-1, 1))))
    for number, (index, (side, sign)) in enumerate(tasks, 1):
        bounds[index, side] = _find_profile_bound(optimum, index, sign, z, errors[index])
        if progress:
            progress(number, len(tasks))
    return bounds


def compute_drop_costs(optimum: Optimum, progress: ProgressCallback | None) -> FloatArray:
    """Return the log likelihood lost by fixing each weight at zero."""
    costs = np.zeros(len(optimum.weights))
    for index, weight in enumerate(optimum.weights):
        if weight:
            costs[index] = optimum.log_likelihood - optimum.maximize_profile(index, 0.0)[0]
        if progress:
            progress(index + 1, len(costs))
    # Without a penalty, a negative cost can only be round-off.
    return costs if optimum.regularization.has_penalty else np.maximum(costs, 0.0)


def _find_profile_bound(optimum: Optimum, index: int, sign: int, z: float, error: float) -> float:
    """Return the weight, on the side `sign`, at which the profile has dropped by z²/2."""
    from scipy.optimize import brentq

    weight, scale = optimum.weights[index], optimum.likelihood.joint.scale
    maximum = optimum.log_likelihood - optimum.regularization.compute_penalty(optimum.weights)
    distance_to_bound = math.inf
    if sign < 0 and not optimum.regularization.negative:
        distance_to_bound = max(weight, 0.0)
    compensation = _MAX_COMPENSATION * np.abs(optimum.weights) @ scale
    max_distance = (_MAX_SCALED_DISTANCE + compensation) / scale[index]

    @cache
    def compute_residual(distance: float) -> float:
        """Return the root of the deviance, which is nearly linear in `distance`, less z."""
        if not distance:
            return -z
        drop = maximum - optimum.maximize_profile(index, weight + sign * distance)[1]
        residual = math.sqrt(2 * max(drop, 0.0)) - z
        return residual if abs(residual) > _DEVIANCE_RTOL * z else 0.0  # 0 stops `brentq`

    # A weight with an infinite error usually has no bound either, which one distant fit shows.
    first_distance = 1 / scale[index] if math.isnan(error) else z * error
    lower, upper = 0.0, min(distance_to_bound, _DISTANCE_OVERSHOOT * max_distance, first_distance)
    while compute_residual(upper) < 0:
        if upper >= distance_to_bound:
            return 0.0
        root_deviance = compute_residual(upper) + z
        # A concave profile that has begun to drop continues to. Any other can level off.
        has_dropped = root_deviance > math.sqrt(2 * _MIN_SIGNIFICANT_DROP)
        if upper > max_distance and not (has_dropped and optimum.likelihood.is_concave):
            return sign * math.inf
        growth = _BRACKET_GROWTH
        if not lower:
            growth = _SECANT_OVERSHOOT * z / max(root_deviance, z / _BRACKET_GROWTH)
        lower, upper = upper, min(upper * growth, distance_to_bound)
    distance = brentq(compute_residual, lower, upper, xtol=_DISTANCE_RTOL * upper)
    return float(weight + sign * distance)


def _fit_resamples(
    optimum: Optimum, resample_count: int, seed: int, progress: ProgressCallback | None
) -> FloatArray:
    """Refit to tokens drawn with replacement. A weight that is unbounded in a refit is infinite."""
    if not _MIN_RESAMPLES <= resample_count <= _MAX_RESAMPLES:
        raise InputError(
            f"`bootstrap` must be from {_MIN_RESAMPLES} to {_MAX_RESAMPLES:,}; got "
            f"{resample_count:,}.",
            parameter="bootstrap",
        )
    counts = get_token_counts(optimum.tableaux, "bootstrap", "The bootstrap")
    observed_rows, total = np.flatnonzero(counts), int(counts.sum())
    rng = np.random.default_rng(seed)
    samples = np.empty((resample_count, len(optimum.weights)))
    for index in range(resample_count):
        resampled_counts = np.zeros(len(counts))
        resampled_counts[observed_rows] = rng.multinomial(total, counts[observed_rows] / total)
        likelihood = optimum.likelihood.replace_counts(resampled_counts)
        weights, _, is_unbounded = likelihood.maximize(optimum.regularization, optimum.weights)
        samples[index] = np.where(is_unbounded, np.copysign(np.inf, weights), weights)
        if progress:
            progress(index + 1, resample_count)
    return samples
