"""Raw power moments restated as standardized central moments, in exact arithmetic.

Twelve raw moments of a narrow density need multipliers of 1e12 that all but cancel, and no
digit would be left of the density. The same facts about (x − mean) / sd have small multipliers.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from leastbias.distribution.model import make_equality
from leastbias.facts import Expression, LinearConstraint
from leastbias.facts.expressions import apply_operation, make_constant, subtract_constant
from leastbias.types import FloatArray

# So few moments are well conditioned as they are, unless mean² is this fraction of E[x²].
_MAX_RAW_ORDER, _MAX_RAW_MEAN_FRACTION = 4, 0.99
# With a larger coefficient, the multipliers of the raw moments would overflow.
_MAX_COEFFICIENT = 1e200


def standardize_moments(
    constraints: Sequence[LinearConstraint],
) -> tuple[list[LinearConstraint], FloatArray]:
    """Return equivalent constraints, and the matrix from their multipliers to the original ones."""
    standardized, transform = list(constraints), np.eye(len(constraints))
    for base, indices in _find_consecutive_powers(constraints).items():
        moments = [1.0, *(constraints[index].lower for index in indices)]
        if len(indices) <= _MAX_RAW_ORDER and moments[1] ** 2 < _MAX_RAW_MEAN_FRACTION * moments[2]:
            continue
        exact_moments, mean = list(map(Fraction, moments)), Fraction(moments[1])
        # Division by a power of two is exact.
        scale = 2.0 ** (math.frexp(abs(exact_moments[2] - mean**2) or 1)[1] // 2)
        z = apply_operation("/", subtract_constant(base, moments[1]), make_constant(scale))
        for order, index in enumerate(indices[1:], 2):
            coefficients = [
                math.comb(order, power) * (-mean) ** (order - power) / Fraction(scale) ** order
                for power in range(order + 1)
            ]
            if max(map(abs, coefficients)) > _MAX_COEFFICIENT:
                return list(constraints), np.eye(len(constraints))
            target = sum(c * moment for c, moment in zip(coefficients, exact_moments, strict=False))
            feature = apply_operation("**", z, make_constant(float(order)))
            standardized[index] = make_equality(feature, float(target))
            transform[indices[:order], index] = list(map(float, coefficients[1:]))
    return standardized, transform


def _find_consecutive_powers(
    constraints: Sequence[LinearConstraint],
) -> dict[Expression, list[int]]:
    """Return the indices of the equalities on e, e², e³ and so on, for each e with at least two."""
    indices_by_power: dict[Expression, dict[float, int]] = {}
    for index, (terms, lower, upper, noise) in enumerate(constraints):
        if lower == upper and not noise and len(terms) == 1 and terms[0][0] == 1:
            base, power = terms[0][1], 1
            if base.operation == "**" and base.arguments[1].is_constant:
                base, power = base.arguments[0], base.arguments[1].arguments[0]
            indices_by_power.setdefault(base, {})[power] = index
    consecutive = {}
    for base, powers in indices_by_power.items():
        indices: list[int] = []
        while len(indices) + 1 in powers:
            indices.append(powers[len(indices) + 1])
        if len(indices) >= 2:
            consecutive[base] = indices
    return consecutive
