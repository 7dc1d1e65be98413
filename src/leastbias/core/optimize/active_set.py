"""The Newton step that takes no multiplier across a nonsmooth point of its penalty."""

import numpy as np

from leastbias.core.optimize.hessian import NewtonSystem
from leastbias.types import BoolArray, FloatArray


def compute_newton_step(
    system: NewtonSystem,
    subgradient: FloatArray,
    multipliers: FloatArray,
    nonsmooth_mask: BoolArray | None,
) -> FloatArray:
    """Return a step d that lowers  subgradient·d + d·system·d / 2.

    A multiplier in `nonsmooth_mask` may reach zero but not cross it. All that would cross are
    fixed at zero at once. If that is not a descent, they are fixed one at a time in the order in
    which they arrive, which always is (the inner loop of Lawson and Hanson's method for
    non-negative least squares).
    """
    descent = -subgradient
    if nonsmooth_mask is None:
        return system.solve(descent)
    # The sign that each has or is drawn to; 0 if it stays at zero or is unconstrained.
    signs = np.sign(np.where(multipliers, multipliers, descent)) * nonsmooth_mask
    is_movable = signs.astype(bool) == nonsmooth_mask
    step = system.solve(descent, is_movable)
    is_crossing = (multipliers + step) * signs < 0
    if not is_crossing.any():
        return step

    def solve_with_zeros(is_free: BoolArray) -> FloatArray:
        removed = multipliers * ~is_free
        return system.solve(system.matvec(removed) + descent, is_free) - removed

    is_free, candidate, is_violated = is_movable, step, is_crossing
    while is_violated.any():
        is_free = is_free ^ is_violated
        candidate = solve_with_zeros(is_free)
        is_violated = (multipliers + candidate) * signs < 0
    if candidate.dot(subgradient + system.matvec(candidate) / 2) < 0:
        return candidate

    is_free, feasible_step = is_movable, np.zeros_like(step)
    while is_crossing.any():
        distances = (multipliers + feasible_step)[is_crossing]
        step_sizes = np.fmax(distances / (feasible_step - step)[is_crossing], 0.0)
        feasible_step += step_sizes.min() * (step - feasible_step)
        is_free[np.flatnonzero(is_crossing)[step_sizes == step_sizes.min()]] = False
        step = solve_with_zeros(is_free)
        is_crossing = (multipliers + step) * signs < 0
    return step
