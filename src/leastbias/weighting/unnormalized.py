"""The objective for weights whose sum is free: calibration without an intercept.

    p(i) = m(i) clip(exp(log_factor − λ·h(i)), low, high)

This is the raking distance of Deville and Särndal (1992), J. Amer. Statist. Assoc. 87, 376. A
constraint on a total has h = f. One on a mean is made homogeneous, with h = f − target.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastbias.core import (
    BlockSource,
    CostModel,
    Evaluation,
    FeatureBlock,
    FeatureScaling,
    RatioBounds,
)
from leastbias.types import FloatArray, IndexArray

# With Σ p near 1, a divergence this large needs a sum some 10⁴ times any that the targets suggest.
_MAX_DIVERGENCE = 1e6
# Rows at a bound have no curvature, but the rank of the features is read from the Hessian.
_CLIPPED_CURVATURE = 1e-6
# A diverging step has few exact digits, so rows this close to its hyperplane count as on it.
_FACE_TOLERANCE = 1e-6


class RatioRule(NamedTuple):
    """p / m as a function of the multipliers, for any partition.

    Constraint j has h = f[feature_indices[j]] − offsets[j]. Each of `faces` is a direction, and a
    row along which its product with h exceeds 1 has no weight.
    """

    feature_indices: IndexArray
    offsets: FloatArray
    log_factor: float
    bounds: RatioBounds
    faces: tuple[FloatArray, ...] = ()

    def matvec(self, block: FeatureBlock, multipliers: FloatArray) -> FloatArray:
        summed = np.bincount(self.feature_indices, multipliers, block.feature_count)
        return block.matvec(summed) - self.offsets @ multipliers  # type: ignore[arg-type]

    def compute_ratios(
        self, block: FeatureBlock, multipliers: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the ratios, and by how much clipping reduced their logarithms."""
        unclipped = self.log_factor - self.matvec(block, multipliers)
        log_ratios = self.bounds.clip_logs(unclipped)
        with np.errstate(over="ignore"):  # a trial step may be far too long
            ratios = np.exp(log_ratios)
        for direction in self.faces:
            ratios[self.matvec(block, direction) > 1] = 0.0
        return ratios, unclipped - log_ratios


@dataclass(frozen=True, eq=False)
class UnnormalizedObjective:
    """Σ m ψ(log_factor − λ·h), where ψ is exp, continued linearly past the bounds.

    The prior m is that of `source`, divided by `prior_unit`.
    """

    source: BlockSource
    rule: RatioRule
    prior_unit: float
    scaling: FeatureScaling

    cost_model = CostModel(needs_exact_hessian=True)
    lower_bound = -_MAX_DIVERGENCE

    def evaluate(self, multipliers: FloatArray) -> Evaluation:
        _, value, sums, hessian = self._compute_sums(multipliers)
        return Evaluation(float(value), -sums, lambda: hessian)

    def compute_weight_sum(self, multipliers: FloatArray) -> float:
        """Return Σ p."""
        return float(self._compute_sums(multipliers)[0])

    def restrict_to_face(
        self, multipliers: FloatArray, direction: FloatArray
    ) -> "UnnormalizedObjective | None":
        rule = self.rule
        face = direction / (_FACE_TOLERANCE * np.abs(direction) @ self.scaling.scale)

        def has_vanishing_rows(block: FeatureBlock) -> bool:
            return bool(
                rule.compute_ratios(block, multipliers)[0][rule.matvec(block, face) > 1].any()
            )

        if rule.bounds.low or not any(self.source.map_blocks(has_vanishing_rows)):
            return None
        return replace(self, rule=rule._replace(faces=(*rule.faces, face)))

    def _compute_sums(self, multipliers: FloatArray) -> list[FloatArray]:
        """Return Σ p, the objective, Σ p h and the Hessian."""
        rule, prior_unit = self.rule, self.prior_unit

        @np.errstate(over="ignore", invalid="ignore")  # a trial step may be far too long
        def sum_chunk(chunk: FeatureBlock, _: slice) -> list[FloatArray]:
            ratios, excess = rule.compute_ratios(chunk, multipliers)
            p = ratios / prior_unit
            if chunk.log_prior is not None:
                p *= np.exp(chunk.log_prior)
            curvatures = np.where(excess == 0, p, _CLIPPED_CURVATURE * p)
            mean = chunk.rmatvec(curvatures) / (curvatures.sum() or 1.0)
            indices, total = rule.feature_indices, p.sum()
            gram = chunk.features.compute_gram(curvatures, mean)[np.ix_(indices, indices)]
            shift = mean[indices] - rule.offsets
            sums = chunk.rmatvec(p)[indices] - total * rule.offsets
            return [
                total,
                total + p @ excess,
                sums,
                gram + curvatures.sum() * np.outer(shift, shift),
            ]

        blocks = self.source.map_blocks(lambda block: block.map_chunks(sum_chunk))
        chunks = [chunk for block in blocks for chunk in block]
        with np.errstate(over="ignore", invalid="ignore"):
            return [np.sum(parts, axis=0) for parts in zip(*chunks, strict=True)]
