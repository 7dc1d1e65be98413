"""Harmonic bounding: candidates that no positive weights can make the most probable."""

import numpy as np

from leastbias.core import Segments
from leastbias.errors import NotConverged
from leastbias.types import BoolArray, FloatArray

# This many log-normal weight vectors find most winners, and so spare most linear programs.
_TRIAL_COUNT, _TRIAL_LOG_STD = 32, 2
# A smaller slack is within the feasibility tolerance of `linprog`.
_MIN_SLACK = 1e-7
# Small programs are solved together up to this size, since each call has a fixed cost.
_MAX_PROGRAM_CELLS = 20_000


def find_harmonically_bounded(violations: FloatArray, groups: Segments) -> BoolArray:
    """Find each candidate c for which a mixture of rivals has Σ a·v ≤ v(c), and < somewhere.

    A mixture of one rival is simple bounding, and of several, collective bounding. By Farkas's
    lemma these are the candidates that lose under every choice of strictly positive weights.
    """
    is_bounded, is_decided = _compare_with_winners(violations, groups)
    # Candidates with the same differences from their rivals share one program.
    programs: dict[bytes, tuple[FloatArray, list[int]]] = {}
    for row in np.flatnonzero(~is_decided).tolist():
        start = groups.starts[groups.labels[row]]
        rows = slice(start, start + groups.sizes[groups.labels[row]])
        differences = violations[rows][~is_bounded[rows]] - violations[row]
        if ((differences <= 0).all(axis=1) & differences.any(axis=1)).any():
            is_bounded[row] = True
        elif len(differences) > 2 and not _has_decisive_constraint(differences):
            programs.setdefault(differences.tobytes(), (differences, []))[1].append(row)

    pending = list(programs.values())
    while pending:
        batch = [pending.pop()]
        while pending and len(batch) * batch[0][0].size < _MAX_PROGRAM_CELLS:
            batch.append(pending.pop())
        results = _solve_dominance_programs([differences for differences, _ in batch])
        for (_, program_rows), is_dominated in zip(batch, results, strict=True):
            is_bounded[program_rows] = is_dominated
    return is_bounded


def _compare_with_winners(violations: FloatArray, groups: Segments) -> tuple[BoolArray, BoolArray]:
    """Return the rows that a winner under random weights bounds, and those or its equals."""
    row_count, constraint_count = violations.shape
    is_bounded, is_decided = np.zeros(row_count, bool), np.zeros(row_count, bool)
    rng = np.random.default_rng(0)
    for weights in np.exp(rng.normal(0, _TRIAL_LOG_STD, (_TRIAL_COUNT, constraint_count))):
        winners = groups.find_argmin(violations @ weights)
        rows = np.flatnonzero(~is_decided)
        excess = violations[rows] - violations[winners[groups.labels[rows]]]
        is_weakly_dominated = (excess >= 0).all(axis=1)
        is_bounded[rows[is_weakly_dominated]] = excess[is_weakly_dominated].any(axis=1)
        is_decided[rows[is_weakly_dominated]] = True
    return is_bounded, is_decided


def _has_decisive_constraint(differences: FloatArray) -> bool:
    """Return whether every rival is worse on one constraint, which could then outweigh the rest."""
    return bool((differences[differences.any(axis=1)] > 0).all(axis=0).any())


def _solve_dominance_programs(difference_matrices: list[FloatArray]) -> BoolArray:
    """For each matrix d, test whether Σ a·d + s = 0, Σ a ≤ 1, a, s ≥ 0 allows a slack s > 0."""
    from scipy.optimize import linprog
    from scipy.sparse import block_diag

    nonzero_columns = (matrix[:, matrix.any(axis=0)] for matrix in difference_matrices)
    matrices = [matrix / np.abs(matrix).max(axis=0) for matrix in nonzero_columns]
    costs = np.concatenate([matrix.sum(axis=1) for matrix in matrices])
    result = linprog(
        costs,
        block_diag([np.vstack([matrix.T, np.ones(len(matrix))]) for matrix in matrices]),
        np.concatenate([np.append(np.zeros(matrix.shape[1]), 1.0) for matrix in matrices]),
    )
    if not result.success:
        raise NotConverged(f"The linear program for harmonic bounding failed: {result.message}")
    starts = np.cumsum([0, *map(len, matrices[:-1])])
    return np.add.reduceat(costs * result.x, starts) < -_MIN_SLACK
