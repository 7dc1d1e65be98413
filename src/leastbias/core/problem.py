"""An objective and a penalty, with the tolerances by which a solution is judged."""

from typing import NamedTuple

import numpy as np

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.sources import BlockSource, InMemorySource
from leastbias.core.penalty import MultiplierSigns, Penalty
from leastbias.core.protocols import Evaluation, LogPartition, SupportsRowAccess
from leastbias.core.scaling import FeatureScaling, compute_roundoff
from leastbias.core.settings import DEFAULT_SETTINGS, SolverSettings
from leastbias.types import FloatArray, IndexArray

# The dual must fall this far below its lower bound, in nats per draw, to count as unbounded.
LOWER_BOUND_MARGIN = 0.1
# A feature that is not centered has its mean within this many standard deviations of zero.
MAX_UNCENTERED_OFFSET = 100
# Feasibility is judged relative to a small target, down to this fraction of the scale.
_MIN_RELATIVE_TARGET = 1e-3
# A bound is active within this fraction of the feasibility tolerance.
_ACTIVITY_FRACTION = 0.1
# On a face, a feature this much smaller than its scale is judged by its own magnitude...
_MAX_REFINED_RATIO = 1e-3
# ...unless all other values are this much larger, which makes it the round-off of a zero.
_ROUNDED_ZERO_RATIO = 1e6


class DualProblem(NamedTuple):
    """Minimize objective + penalty. The bounds of `penalty` are measured from `origin`.

    `scaling` starts as the objective's, and a driver may refine it. `target_roundoff` bounds the
    absolute error with which each target was given.
    """

    objective: LogPartition
    penalty: Penalty
    scaling: FeatureScaling
    target_roundoff: FloatArray
    settings: SolverSettings

    @classmethod
    def from_objective(
        cls, objective: LogPartition, penalty: Penalty, settings: SolverSettings = DEFAULT_SETTINGS
    ) -> "DualProblem":
        scaling = objective.scaling
        targets = np.minimum(
            np.maximum(scaling.total_count * scaling.mean, penalty.lower), penalty.upper
        )
        centered = penalty.shift_bounds(scaling.total_count * scaling.center)
        target_roundoff = scaling.target_precision * np.abs(targets)
        return cls(objective, centered, scaling, target_roundoff, settings)

    @property
    def feature_count(self) -> int:
        return len(self.target_roundoff)

    @property
    def origin(self) -> FloatArray:
        return self.scaling.total_count * self.scaling.center

    @property
    def source(self) -> BlockSource | None:
        """The objective's rows, if they can be enumerated."""
        return self.objective.source if isinstance(self.objective, SupportsRowAccess) else None

    @property
    def block(self) -> FeatureBlock | None:
        """The objective's rows, if all are in memory."""
        source = self.source
        return source.local_block if source is not None and source.is_in_memory else None

    @property
    def feasibility_tolerance(self) -> FloatArray:
        """How far outside the attainable set a target may lie and count as on its boundary."""
        return self._compute_target_tolerance(self.settings.tolerance)

    @property
    def activity_tolerance(self) -> FloatArray:
        """How far from a bound an expectation may lie and count as on it."""
        return self._compute_target_tolerance(_ACTIVITY_FRACTION * self.settings.tolerance)

    def _compute_target_tolerance(self, relative_tolerance: float) -> FloatArray:
        scale = self.scaling.total_scale
        magnitude = np.abs(self.origin + np.clip(0.0, self.penalty.lower, self.penalty.upper))
        magnitude = np.clip(magnitude, _MIN_RELATIVE_TARGET * scale, scale)
        return relative_tolerance * magnitude + self.target_roundoff

    def compute_lower_bound(self) -> float:
        """Return the dual value below which the constraints are proved infeasible."""
        scaling = self.scaling
        bound = self.objective.lower_bound - LOWER_BOUND_MARGIN * scaling.total_count
        if self.penalty.variance.any():
            max_std_count = 2 * scaling.outcome_count**0.5 + MAX_UNCENTERED_OFFSET
            bound -= self.penalty.compute_max_noise_cost(max_std_count * scaling.total_scale)
        return bound

    def compute_residuals(self, multipliers: FloatArray, evaluation: Evaluation) -> FloatArray:
        return np.abs(self.penalty.compute_kkt_residual(multipliers, evaluation.gradient))

    def compute_max_residual(self, multipliers: FloatArray, evaluation: Evaluation) -> float:
        """Return the largest residual, in units of its feature's scale."""
        residuals = self.compute_residuals(multipliers, evaluation)
        return float((residuals / self.scaling.total_scale).max(initial=0))

    def find_optimal_signs(
        self, multipliers: FloatArray, evaluation: Evaluation
    ) -> MultiplierSigns:
        tolerance = self.activity_tolerance
        return self.penalty.find_optimal_signs(multipliers, evaluation.gradient, tolerance)

    def replace_scale(self, scale: FloatArray) -> "DualProblem":
        """Return the problem with its residuals and steps measured in other units."""
        return self._replace(scaling=self.scaling._replace(scale=scale))

    def restrict_to_rows(self, subset: BlockSource) -> "DualProblem":
        """Return the problem on a subset of its rows, in their own units where those are finer."""
        objective = self.objective
        assert isinstance(objective, SupportsRowAccess)
        scale, roundoff = self.scaling.scale.copy(), self.scaling.roundoff.copy()
        minimum, maximum = subset.compute_column_ranges()
        max_abs = np.maximum(-minimum, maximum)
        is_small = (maximum > minimum) & (max_abs < _MAX_REFINED_RATIO * scale)
        for index in np.flatnonzero(is_small).tolist():
            if not _is_rounded_zero(objective.source, index, max_abs[index]):
                scale[index] = max_abs[index]
                roundoff[index] = compute_roundoff(self.scaling.center[index], max_abs[index])
        scaling = self.scaling._replace(scale=scale, roundoff=roundoff)
        return self._replace(objective=objective.replace_source(subset, scaling), scaling=scaling)

    def select_features(self, indices: IndexArray) -> "DualProblem":
        """Return an in-memory problem on a dense copy of some of its features."""
        objective = self.objective
        assert isinstance(objective, SupportsRowAccess)
        block = objective.source.local_block
        selector = 1.0 * np.equal.outer(np.arange(self.feature_count), indices)
        source = InMemorySource(block.transform_columns(selector))
        scaling = self.scaling.select_features(indices)
        return DualProblem(
            objective.replace_source(source, scaling),
            self.penalty.select_features(indices),
            scaling,
            self.target_roundoff[indices],
            self.settings,
        )


def _is_rounded_zero(source: BlockSource, feature_index: int, magnitude: float) -> bool:
    def has_intermediate_values(block: FeatureBlock) -> bool:
        values = np.abs(block.get_column(feature_index))
        return bool(((values > 2 * magnitude) & (values < _ROUNDED_ZERO_RATIO * magnitude)).any())

    return not any(source.map_blocks(has_intermediate_values))
