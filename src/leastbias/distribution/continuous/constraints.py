"""Linear constraints as functions on quadrature nodes, with the region that they rule out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np

from leastbias.arrays import solve
from leastbias.core import EPSILON, NodeSolution, Penalty, maximize_entropy_on_nodes
from leastbias.distribution.continuous.central_moments import standardize_moments
from leastbias.distribution.continuous.quadrature.refinement import IntegrandValues
from leastbias.distribution.densities import UNIFORM_PRIOR, LogDensity
from leastbias.distribution.support import select_rows
from leastbias.errors import LeastBiasError
from leastbias.facts import Columns, Expression, LinearConstraint, stack_bounds
from leastbias.facts.expressions import (
    apply_operation,
    combine_terms,
    count_rows,
    subtract_constant,
)
from leastbias.facts.operations import BOOLEAN_OPERATIONS
from leastbias.notes import capture_notes
from leastbias.types import FloatArray

# The round-off of a feature less its target, relative to the target.
_RELATIVE_ROUNDOFF = 4 * EPSILON
# The square of a larger feature would overflow in the Hessian.
_MAX_FEATURE_VALUE = 1e140
# A direction along which the scaled features on a face vary by less than this is normal to it,
_NORMAL_TOLERANCE = 1e-12
# and a point lies on the face if its relative distance is below this.
_FACE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class NodeProblem:
    """The dual problem in terms of features that are measured from their targets.

    Attributes
    ----------
    original_constraints, constraints : sequence of LinearConstraint
        As they were given, and with power moments standardized.
    transform : ndarray
        Maps the multipliers of `constraints` to those of `original_constraints`.
    restriction : LogDensity
        The indicator of the region that targets on the boundary leave possible.
    infinite_multipliers : ndarray
        ±inf for those targets, and 0 for the others.
    is_on_face : bool
        Whether `restrict_to_face` has been applied.
    """

    prior: LogDensity
    original_constraints: Sequence[LinearConstraint]
    constraints: Sequence[LinearConstraint]
    transform: FloatArray
    features: Sequence[Expression]
    targets: FloatArray
    penalty: Penalty
    restriction: LogDensity
    infinite_multipliers: FloatArray
    is_on_face: bool = False

    @classmethod
    def from_constraints(
        cls, prior: LogDensity, original_constraints: Sequence[LinearConstraint]
    ) -> "NodeProblem":
        constraints, transform = standardize_moments(original_constraints)
        lower, upper, noise = stack_bounds(constraints)
        targets = np.array([constraint.target for constraint in constraints])
        return cls(
            prior=prior,
            original_constraints=original_constraints,
            constraints=constraints,
            transform=transform,
            features=[subtract_constant(item.feature, item.target) for item in constraints],
            targets=targets,
            penalty=Penalty(lower - targets, upper - targets, noise**2),
            restriction=UNIFORM_PRIOR,
            infinite_multipliers=np.zeros(len(constraints)),
        )

    @cached_property
    def feature_roundoff(self) -> FloatArray:
        return _RELATIVE_ROUNDOFF * np.abs(self.targets)

    @cached_property
    def restricted_prior(self) -> LogDensity:
        return self.prior.multiply(self.restriction)

    @cached_property
    def _breakpoints(self) -> tuple[Expression, ...]:
        return tuple(f for feature in self.features for f in feature.breakpoint_functions)

    def evaluate_features(self, columns: Columns) -> FloatArray:
        """Return the features in shape (constraints, rows). They need not be finite."""
        return _evaluate_features(self.features, columns)

    def evaluate_prior(self, columns: Columns) -> tuple[FloatArray, FloatArray]:
        """The `Integrand` of the restricted prior and the features, which must be finite on it."""
        logs, values = (
            self.restricted_prior.evaluate_checked(columns),
            self.evaluate_features(columns),
        )
        if not np.isfinite(values).all():
            values[:, logs == -np.inf] = 0.0
            for index in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
                # Raises the InputError that names the point.
                self.constraints[index].feature(select_rows(columns, logs > -np.inf))
        return logs, values

    def evaluate_tilted(
        self, multipliers: FloatArray, columns: Columns
    ) -> tuple[FloatArray, FloatArray]:
        """The `Integrand` of the unnormalized solution and the features."""
        logs, values = self.evaluate_prior(columns)
        return logs - multipliers @ values, values

    def is_representable(self, columns: Columns) -> bool:
        return not (np.abs(self.evaluate_features(columns)) > _MAX_FEATURE_VALUE).any()

    def create_factor(self, multipliers: FloatArray) -> LogDensity:
        """Return the restriction times exp(−λ·features)."""
        pairs = zip(multipliers, self.features, strict=True)
        exponent = combine_terms(tuple((-value, feature) for value, feature in pairs if value))
        factor = LogDensity.from_log_expression(exponent, "density", self._breakpoints)
        return self.restriction.multiply(factor)

    def create_density(self, multipliers: FloatArray) -> LogDensity:
        return self.prior.multiply(self.create_factor(multipliers))

    def solve_on_nodes(
        self, prior_values: IntegrandValues, penalty: Penalty, initial: FloatArray
    ) -> NodeSolution:
        logs, features = prior_values.log_masses, prior_values.functions
        if logs.min() == -np.inf:
            logs, features = logs[logs > -np.inf], features[:, logs > -np.inf]
        return maximize_entropy_on_nodes(features, logs, penalty, initial, self.feature_roundoff)

    def restrict_to_certain_events(self, columns: Columns) -> "NodeProblem":
        """Rule out what a probability of 0 or 1 excludes, before a far tail can hide there."""
        problem = self
        for index, constraint in enumerate(self.constraints):
            is_exact_probability = (
                constraint.feature.operation in BOOLEAN_OPERATIONS and not constraint.noise
            )
            if is_exact_probability and constraint.upper == 0:
                event, multiplier = apply_operation("not", constraint.feature), np.inf
            elif is_exact_probability and constraint.lower == 1:
                event, multiplier = constraint.feature, -np.inf
            else:
                continue
            is_possible = self.prior.evaluate(columns) > -np.inf
            if not np.all(event.evaluate_without_warnings(columns), where=is_possible):
                multipliers = np.zeros(len(self.constraints))
                multipliers[index] = multiplier
                problem = problem._restrict(LogDensity.from_expression(event, "prior"), multipliers)
        return problem

    def restrict_to_face(self, prior_values: IntegrandValues) -> "NodeProblem | None":
        """Return the problem without the region that the facts rule out, or None if there is none.

        What remains is a face of the attainable set, so it is where the features lie in the affine
        hull of those of the remaining nodes.
        """
        if self.is_on_face:
            return None
        (lower, upper, variance), features = self.penalty, prior_values.functions
        noise, log_prior = np.sqrt(variance), prior_values.log_masses
        try:
            with capture_notes():
                limit = solve(
                    features.T, lower=lower, upper=upper, noise=noise, log_prior=log_prior
                )
        except LeastBiasError:
            return None
        if not limit.excluded.any():
            return None
        is_active = np.isinf(limit.multipliers)
        scale = np.abs(features[is_active]).max(axis=1)[:, None]
        is_remaining = ~limit.excluded & (prior_values.log_density > -np.inf)
        points = features[is_active][:, is_remaining] / scale
        origin, (dimension, point_count) = points[:, :1], points.shape
        # The zeros give the factor all its rows even if few points remain.
        differences = np.hstack([points - origin, np.zeros((dimension, dimension))])
        singular_values, directions = np.linalg.svd(np.linalg.qr(differences.T, mode="r"))[1:]
        normals = directions[singular_values < _NORMAL_TOLERANCE * np.sqrt(point_count)]
        normals *= np.abs(normals) > _FACE_TOLERANCE
        active_features = list(compress(self.features, is_active))
        face = LogDensity(partial(_compute_log_indicator, active_features, scale, origin, normals))
        restricted = self._restrict(face, np.where(is_active, limit.multipliers, 0.0))
        return replace(restricted, is_on_face=True)

    def _restrict(self, indicator: LogDensity, multipliers: FloatArray) -> "NodeProblem":
        previous = self.infinite_multipliers
        return replace(
            self,
            restriction=self.restriction.multiply(indicator),
            infinite_multipliers=np.where(previous, previous, multipliers),
        )


def apply_multipliers(prior_values: IntegrandValues, multipliers: FloatArray) -> IntegrandValues:
    logs = prior_values.log_density - multipliers @ prior_values.functions
    return IntegrandValues.from_logs(prior_values.nodes, logs, prior_values.functions)


def _evaluate_features(features: Sequence[Expression], columns: Columns) -> FloatArray:
    values = np.empty((len(features), count_rows(columns)))
    for index, feature in enumerate(features):
        values[index] = feature.evaluate_without_warnings(columns)
    return values


def _compute_log_indicator(
    features: Sequence[Expression],
    scale: FloatArray,
    origin: FloatArray,
    normals: FloatArray,
    columns: Columns,
) -> FloatArray:
    """Return 0 where the scaled features lie in the affine subspace, and −inf elsewhere."""
    points = _evaluate_features(features, columns) / scale
    tolerance = _FACE_TOLERANCE * np.abs(normals) @ (np.abs(points) + np.abs(origin))
    return np.where((np.abs(normals @ (points - origin)) <= tolerance).all(axis=0), 0.0, -np.inf)
