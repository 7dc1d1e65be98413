"""Peers for grammars, on arrays of violations, counts and the size of each tableau."""

import csv
from pathlib import Path

import numpy as np
from scipy.optimize import minimize


def create_objective(violations, counts, sizes, sigma):
    """Return the penalized negative log likelihood and its gradient, as a function of weights."""
    starts, tableau_indices = sizes.cumsum() - sizes, np.repeat(np.arange(len(sizes)), sizes)
    totals, observed = np.add.reduceat(counts, starts), counts @ violations

    def evaluate_objective(weights):
        logits = violations @ -weights
        max_logits = np.maximum.reduceat(logits, starts)
        odds = np.exp(logits - max_logits[tableau_indices])
        sums = np.add.reduceat(odds, starts)
        value = totals @ (max_logits + np.log(sums)) + weights @ (observed + weights / sigma**2 / 2)
        expected = (odds * (totals / sums)[tableau_indices]) @ violations
        return value, observed - expected + weights / sigma**2

    return evaluate_objective


def fit_lbfgsb(violations, counts, sizes, sigma, gradient_tolerance):
    start = np.zeros(violations.shape[1])
    return minimize(
        create_objective(violations, counts, sizes, sigma),
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * len(start),
        options={"gtol": gradient_tolerance, "ftol": 0},
    ).x


def learn_in_numpy_loop(violations, counts, sizes, token_count, plasticity):
    """Make the online learner's update for each token, with random numbers drawn beforehand."""
    rng = np.random.default_rng(0)
    tableaux = np.split(violations, sizes.cumsum()[:-1])
    rows = rng.choice(len(counts), token_count, p=counts / counts.sum())
    tableau_indices = np.repeat(np.arange(len(sizes)), sizes)[rows]
    weights = np.zeros(violations.shape[1])
    for row, index, uniform in zip(rows, tableau_indices, rng.random(token_count), strict=True):
        harmonies = tableaux[index] @ weights
        cumulative = np.exp(harmonies.min() - harmonies).cumsum()
        sampled = tableaux[index][cumulative.searchsorted(uniform * cumulative[-1])]
        weights = np.maximum(weights + plasticity * (sampled - violations[row]), 0)
    return weights


def read_tableaux(path):
    """Return the arrays of a table of input, output, count and violations, with no validation."""
    if Path(path).suffix == ".xlsx":
        from python_calamine import CalamineWorkbook

        rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()[1:]
    else:
        with open(path, encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file))[1:]
    numbers = np.array([row[2:] for row in rows], float)
    inputs = np.array([row[0] for row in rows])
    starts = np.flatnonzero(np.r_[True, inputs[1:] != inputs[:-1]])
    return numbers[:, 1:], numbers[:, 0], np.diff(starts, append=len(rows))
