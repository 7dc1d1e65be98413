"""The multipliers of minimum norm among those that give the same probabilities."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastbias.core.diagnostics.rank import NullSpace
from leastbias.core.linear_algebra import orthonormalize
from leastbias.core.optimize.newton import minimize_newton
from leastbias.core.penalty import MultiplierSigns, Penalty
from leastbias.core.protocols import Evaluation
from leastbias.core.settings import TOLERANCE
from leastbias.types import FloatArray

_MAX_OUTER_ITERATIONS = 50
# The penalty parameter of the subspace: its first value, growth factor and limit.
_INITIAL_PARAMETER, _PARAMETER_GROWTH, _MAX_PARAMETER = 1e6, 100, 1e11
# It grows after an iteration that fails to divide the distance from the subspace by this...
_MIN_DISTANCE_REDUCTION = 10
# ...but only once the inequality is violated by less than this.
_MAX_VIOLATION_FOR_GROWTH = 1e-3
# The inequality's parameter grows by this factor while it is violated by more than this.
_INEQUALITY_GROWTH, _SMALL_VIOLATION = 30, 1e-7
# Convergence: the relative distance from the subspace, and the violation of the inequality.
_SUBSPACE_TOLERANCE, _VIOLATION_TOLERANCE = 1e-13, 1e-8
# The inner minimization: its tolerance relative to the penalty parameter, and its last step.
_INNER_TOLERANCE, _INNER_STEP_TOLERANCE = 1e-10, 1e-7


def minimize_norm(
    null_space: NullSpace, multipliers: FloatArray, signs: MultiplierSigns, scale: FloatArray
) -> FloatArray:
    """Return the equivalent multipliers of minimum norm that have the allowed signs."""
    if not null_space.dimension:
        return multipliers
    is_involved = null_space.is_involved
    basis, origin = orthonormalize(null_space.basis[is_involved]), multipliers[is_involved]
    signs = signs.select_features(is_involved)
    minimum = origin - basis @ (basis.T @ origin)
    if (signs.project_multipliers(minimum) != minimum).any():
        norm = np.linalg.norm(origin)
        constrained = norm * minimize_norm_on_subspace(basis, origin / norm, signs)
        minimum = origin + basis @ (basis.T @ (constrained - origin))
    projected = signs.project_multipliers(minimum)
    # Features of very different scales can defeat the search; the given multipliers stay optimal.
    if np.abs((projected - minimum) * scale[is_involved]).max() < TOLERANCE:
        multipliers = multipliers.copy()
        multipliers[is_involved] = projected
    return multipliers


@dataclass(eq=False, repr=False)
class _LagrangianEvaluation(Evaluation):
    inequality_multiplier: float


def minimize_norm_on_subspace(
    basis: FloatArray,
    origin: FloatArray,
    signs: MultiplierSigns,
    inequality: Callable[[FloatArray], Evaluation] | None = None,
    max_slope: float = 1.0,
) -> FloatArray:
    """Return the minimum-norm λ = origin + basis·z of allowed signs with inequality(λ) ≤ 0.

    An augmented Lagrangian enforces the subspace and the convex `inequality`, whose slope is at
    most about `max_slope`. The signs then remain simple bounds, which Newton's method keeps.
    """
    size = len(origin)
    projector = basis @ basis.T
    complement = np.eye(size) - projector
    norm_penalty = Penalty(
        np.where(signs.may_be_negative, 0.0, -np.inf),
        np.where(signs.may_be_positive, 0.0, np.inf),
        np.ones(size),
    )
    parameter, scaled_multipliers = _INITIAL_PARAMETER, np.zeros(size)
    inequality_parameter, inequality_multiplier = 1 / max_slope**2, 0.0

    def evaluate_lagrangian(point: FloatArray) -> _LagrangianEvaluation:
        # Projecting twice keeps the round-off of the large gradient out of the subspace.
        offset = complement @ (point - origin)
        gradient = parameter * (complement @ (offset + scaled_multipliers))
        value = float(gradient @ gradient) / parameter / 2
        constraint = inequality(point - offset) if inequality else None
        updated = 0.0
        if constraint is not None:
            updated = inequality_multiplier + inequality_parameter * constraint.value
        if constraint is None or updated <= 0:
            return _LagrangianEvaluation(value, gradient, lambda: parameter * complement, 0.0)
        normal = projector @ constraint.gradient

        def compute_hessian() -> FloatArray:
            curvature = projector @ np.asarray(constraint.compute_hessian()) @ projector
            outer_product = inequality_parameter * normal[:, None] * normal
            return parameter * complement + updated * curvature + outer_product

        value += updated**2 / inequality_parameter / 2
        return _LagrangianEvaluation(value, gradient + updated * normal, compute_hessian, updated)

    point, previous_distance = signs.project_multipliers(origin), np.inf
    for _ in range(_MAX_OUTER_ITERATIONS):
        magnitude = 1 + np.abs(point).max()
        result = minimize_newton(
            evaluate_lagrangian,
            norm_penalty,
            point,
            scale=1 / magnitude,
            total_count=magnitude**2,
            tolerance=_INNER_TOLERANCE * parameter,
            step_tolerance=_INNER_STEP_TOLERANCE,
        )
        point, updated = result.multipliers, result.evaluation.inequality_multiplier
        violation = abs(updated - inequality_multiplier) / inequality_parameter
        offset, inequality_multiplier = complement @ (point - origin), updated
        scaled_multipliers += offset
        distance, tolerance = np.abs(offset).max(), _SUBSPACE_TOLERANCE * magnitude
        if distance <= tolerance and violation < _VIOLATION_TOLERANCE:
            break
        is_slow = distance > max(previous_distance / _MIN_DISTANCE_REDUCTION, tolerance)
        if is_slow and violation < _MAX_VIOLATION_FOR_GROWTH and parameter < _MAX_PARAMETER:
            parameter *= _PARAMETER_GROWTH
            scaled_multipliers /= _PARAMETER_GROWTH
        if violation > _SMALL_VIOLATION:
            inequality_parameter *= _INEQUALITY_GROWTH
        previous_distance = distance
    return point
