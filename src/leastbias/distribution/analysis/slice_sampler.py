"""Slice sampling (Neal 2003, Ann. Statist. 31, 705–767) of the entropic prior, in parallel chains.

Each move shifts probability among a few outcomes, along a line on which the equalities hold.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastbias.types import FloatArray, IndexArray

# The chains have this many moves for each outcome, after which their moments match quadrature.
_SWEEP_COUNT = 60
# Each shrinkage about halves the bracket, so this many exhaust the digits of float64.
_MAX_SHRINKAGE_COUNT = 60
# An exact fact may be violated by these fractions of its feature's range and magnitude.
_RANGE_TOLERANCE, _ROUNDOFF_TOLERANCE = 1e-8, 1e-14
# Relative to the largest, a smaller singular value or component of a direction is round-off.
_RANK_TOLERANCE, _DIRECTION_TOLERANCE = 1e-12, 1e-13
# Keeps the weight of every outcome positive, as `Generator.choice` requires.
_MIN_SELECTION_WEIGHT = 1e-12


@dataclass(frozen=True, eq=False)
class SimplexDensity:
    """The density ∝ exp(αS) / √(Πp), subject to lower ≤ p·features ≤ upper with Gaussian noise."""

    alpha: float
    log_prior: FloatArray
    features: FloatArray  # (outcomes, constraints)
    lower: FloatArray
    upper: FloatArray
    noise: FloatArray

    @cached_property
    def has_only_equalities(self) -> bool:
        return not ((self.lower < self.upper) | (self.noise > 0)).any()

    @cached_property
    def _tolerance(self) -> FloatArray:
        magnitudes = np.abs(self.features).max(axis=0)
        return _RANGE_TOLERANCE * np.ptp(self.features, axis=0) + _ROUNDOFF_TOLERANCE * magnitudes

    def compute_constraint_factor(self, means: FloatArray) -> FloatArray:
        """Return the logarithm of the constraints' factor, given the features' expectations."""
        residuals = np.maximum(np.maximum(self.lower - means, means - self.upper), 0.0)
        is_violated = ((residuals > self._tolerance) & (self.noise == 0)).any(axis=-1)
        standardized = residuals / np.where(self.noise, self.noise, np.inf)
        return np.where(is_violated, -np.inf, -(standardized**2).sum(axis=-1) / 2)

    def compute_invariants(self) -> FloatArray:
        """Return scaled columns whose products with p must not change: ones and the equalities."""
        features, is_exact = self.features, self.noise == 0
        is_equality = (self.lower == self.upper) & is_exact
        # A quantile is two bounds on what may be a single feature.
        has_equal_bounds = (self.lower[:, None] == self.upper) & is_exact
        for first, second in zip(*np.nonzero(has_equal_bounds), strict=True):
            is_equality[first] |= np.array_equal(features[:, first], features[:, second])
        columns = np.column_stack(
            [np.ones(len(features)), (features - features[0])[:, is_equality]]
        )
        columns = columns[:, columns.any(axis=0)]
        return columns / np.abs(columns).max(axis=0)


def draw_probabilities(
    density: SimplexDensity, mode: FloatArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """Return the last states of `count` chains that start at `mode`, in shape (count, outcomes)."""
    outcome_count, invariants = len(mode), density.compute_invariants()
    rank = int(np.linalg.matrix_rank(invariants))
    states = np.tile(mode[:, None], count)
    if rank == outcome_count or not count:
        return states.T
    for move in range(_SWEEP_COUNT * outcome_count):
        # Every other move favours the likely outcomes, so that unlikely ones cannot block it.
        weights = np.sqrt(mode) + _MIN_SELECTION_WEIGHT if move % 2 else np.ones(outcome_count)
        # Every third move takes the fewest outcomes that can move, and the others one or two more.
        extra_count = move % 3 if rank + 3 <= outcome_count else 0
        indices = rng.choice(
            outcome_count, rank + 1 + extra_count, replace=False, p=weights / weights.sum()
        )
        basis = _find_null_space(invariants[indices].T)
        while len(basis) > 1 and move % 3 == 0:
            indices = indices[:-1]
            basis = _find_null_space(invariants[indices].T)
        if len(basis):
            direction = rng.normal(size=len(basis)) @ basis
            is_moving = np.abs(direction) > _DIRECTION_TOLERANCE * np.abs(direction).max()
            indices, direction = indices[is_moving], direction[is_moving]
            steps = _draw_steps(density, states, indices, direction, rng)
            states[indices] += direction[:, None] * steps
    return states.T


# A trial on the boundary of the simplex has no finite log density, and is rejected.
@np.errstate(divide="ignore", invalid="ignore")
def _draw_steps(
    density: SimplexDensity,
    states: FloatArray,
    indices: IndexArray,
    direction: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Return each chain's step along `direction`, which moves the outcomes at `indices`."""
    p, column, chain_count = states[indices], direction[:, None], states.shape[1]
    means = None if density.has_only_equalities else states.T @ density.features
    mean_slopes = direction @ density.features[indices]
    weighted_log_prior = density.alpha * density.log_prior[indices]
    # The chord of the simplex runs from −backward to length − backward.
    backward = (p / column)[direction > 0].min(axis=0)
    length = backward + (p / -column)[direction < 0].min(axis=0)

    def evaluate_trials(chains: IndexArray, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        # A cubic map to the chord that is flat at both ends cancels the poles of 1/√p.
        steps = length[chains] * u * u * (3 - 2 * u) - backward[chains]
        trials = p.take(chains, axis=1) + column * steps
        logs = weighted_log_prior @ trials
        logs -= ((density.alpha * trials + 0.5) * np.log(trials)).sum(axis=0)
        logs += np.log(u * (1 - u))
        if means is not None:
            logs += density.compute_constraint_factor(means[chains] + steps[:, None] * mean_slopes)
        return steps, np.where(logs < np.inf, logs, -np.inf)

    current_u = 0.5 - np.sin(np.arcsin(1 - 2 * backward / length) / 3)  # inverts the cubic
    levels = evaluate_trials(np.arange(chain_count), current_u)[1]
    levels -= rng.exponential(size=chain_count)
    accepted_steps, chains = np.zeros(chain_count), np.flatnonzero(np.isfinite(levels))
    low, high = np.zeros(len(chains)), np.ones(len(chains))
    for _ in range(_MAX_SHRINKAGE_COUNT):
        u = low + (high - low) * rng.random(len(chains))
        steps, logs = evaluate_trials(chains, u)
        is_accepted = logs > levels[chains]
        accepted_steps[chains[is_accepted]] = steps[is_accepted]
        remaining, is_below = np.flatnonzero(~is_accepted), u < current_u[chains]
        low, high = np.where(is_below, u, low)[remaining], np.where(is_below, high, u)[remaining]
        chains = chains[remaining]
        if not len(chains):
            break
    return accepted_steps


def _find_null_space(matrix: FloatArray) -> FloatArray:
    """Return a basis as rows. SciPy's `null_space` takes several times as long on tiny matrices."""
    singular_values, directions = np.linalg.svd(matrix)[1:]
    return directions[(singular_values > _RANK_TOLERANCE * singular_values[0]).sum() :]
