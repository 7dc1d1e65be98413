"""Gauss and Lobatto rules for one panel, on the reals and on the integers."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from leastbias.types import FloatArray

# A rule that includes the ends stays this far inside, so as to see the correct side of a jump.
END_MARGIN = 1e-12
# A panel with at most this many integers is summed exactly.
_MAX_ENUMERATED_INTEGERS = 256
# On just over that many integers, the nodes of a higher order would round to the same integer.
_MAX_OPEN_INTEGER_ORDER, _MAX_CLOSED_INTEGER_ORDER = 16, 24


class Rule(NamedTuple):
    """`order` points on [0, 1]: Gauss's, or if `is_closed`, Lobatto's, which include the ends."""

    order: int
    is_closed: bool = False


@cache
def compute_rule(rule: Rule, point_count: float = math.inf) -> tuple[FloatArray, FloatArray]:
    """Return nodes and weights on [0, 1] (Golub and Welsch 1969, Math. Comp. 23, 221).

    With a `point_count`, the rule is for the mean over so many evenly spaced points.
    """
    k = np.arange(1.0, rule.order)
    recurrence = k**2 * (1 - (k / point_count) ** 2) / (4 * k**2 - 1)
    if rule.is_closed and point_count == math.inf:
        recurrence[-1] = k[-1] / (2 * k[-1] - 1)
    roots, vectors = np.linalg.eigh(np.diag(np.sqrt(recurrence), -1))
    return np.clip((roots + 1) / 2, END_MARGIN, 1 - END_MARGIN), vectors[0] ** 2


@cache
def compute_integer_rule(rule: Rule, integer_count: int) -> tuple[FloatArray, FloatArray]:
    """Return offsets from a panel's edge, all at integers, and weights that sum over the panel."""
    if integer_count <= _MAX_ENUMERATED_INTEGERS:
        return np.arange(0.5, integer_count, dtype=np.float64), np.ones(integer_count)
    max_order = _MAX_CLOSED_INTEGER_ORDER if rule.is_closed else _MAX_OPEN_INTEGER_ORDER
    rule = rule._replace(order=min(rule.order, max_order))
    nodes, weights = compute_rule(rule, integer_count)
    # Features such as x % 2 mean nothing between integers, so the nodes move on to them.
    # A closed rule includes the first and the last integer, where a peak at an edge shows.
    positions = compute_rule(rule)[0] if rule.is_closed else nodes
    offsets: FloatArray = np.floor(positions * integer_count) + 0.5
    moved_basis, exact_basis = (
        np.polynomial.legendre.legvander(2 * u - 1, rule.order - 1)
        for u in (offsets / integer_count, nodes)
    )
    moved_weights = np.linalg.solve(moved_basis.T, weights @ exact_basis).astype(float)
    return offsets, integer_count * moved_weights
