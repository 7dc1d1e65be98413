"""Complete and quasi-complete separation: data for which the likelihood has no finite maximum."""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastbias.core.diagnostics.minimum_norm import minimize_norm_on_subspace
from leastbias.core.diagnostics.polytope import (
    MIN_SINGULAR_VALUE,
    find_minimum_norm_direction,
    find_separable_rows,
    remove_roundoff,
)
from leastbias.core.diagnostics.rank import NullSpace, find_block_null_space
from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.dense import DenseFeatures
from leastbias.core.linear_algebra import orthonormalize
from leastbias.core.objectives.conditional_logit import ConditionalLogit
from leastbias.core.objectives.log_sum_exp import evaluate_block
from leastbias.core.penalty import MultiplierSigns
from leastbias.core.settings import COLLINEARITY_TOLERANCE
from leastbias.types import BoolArray, FloatArray

# How far below its supremum the log likelihood of the reported weights lies.
LOG_LIKELIHOOD_GAP = 1e-6
# An expected count this small can be traded against that gap.
_NEGLIGIBLE_COUNT = 100 * LOG_LIKELIHOOD_GAP
# The search aims this fraction inside the gap, to cover its own error.
_GAP_MARGIN = 1e-5
# A projection this small relative to its terms is cancellation.
_CANCELLATION_TOLERANCE = 1e-12
# The rows that are tried first: this many for each feature, and this many more.
_SUBSAMPLE_ROWS_PER_FEATURE, _SUBSAMPLE_ROWS = 50, 1000


class Separation(NamedTuple):
    is_vanishing: BoolArray  # the rows whose probability goes to zero
    basis: FloatArray  # orthonormal directions that change no other probability
    projections: FloatArray  # the vanishing rows in that basis
    cone_normals: FloatArray  # the sign constraints in that basis

    def find_unbounded_weights(self) -> BoolArray:
        """Return the weights that diverge as the gap ε to the supremum goes to zero.

        The minimum-norm weights grow as ln(1/ε) along the shortest direction that raises every
        vanishing row's λ·f by one. Rows on its margin that are not support vectors add a
        direction that grows as ln ln(1/ε), and so on (Soudry et al. 2018, JMLR 19(70)).
        """
        _, basis, projections, normals = self
        is_unbounded = np.zeros(len(basis), bool)
        while len(projections):
            direction = find_minimum_norm_direction(projections, normals)
            is_unbounded |= remove_roundoff(basis @ direction) != 0
            projections = projections[projections @ direction < 1 + MIN_SINGULAR_VALUE]
            direction /= np.linalg.norm(direction)
            normals = normals[normals @ direction < COLLINEARITY_TOLERANCE]
            vectors, row_count = np.vstack([projections, normals, -direction]), len(projections)
            is_separable, subspace = find_separable_rows(vectors)
            if is_separable[-1]:
                break
            projections = projections[is_separable[:row_count]] @ subspace
            normals, basis = normals[is_separable[row_count:-1]] @ subspace, basis @ subspace
        return is_unbounded


def find_unidentified_directions(
    model: ConditionalLogit, mask: BoolArray, row_mask: BoolArray | None = None
) -> NullSpace:
    """Return how the weights in `mask` can move without changing the odds between rows.

    `row_mask` selects the rows, all by default, and must include the observed ones.
    """
    if model.is_identified:
        return NullSpace.create_empty(len(mask))
    block = model.block if row_mask is None else model.block.select_rows(row_mask.nonzero()[0])
    return find_block_null_space(block, mask, model.roundoff)


def find_separation(model: ConditionalLogit, signs: MultiplierSigns) -> Separation | None:
    """Return the rows that weights of the allowed signs can drive to zero at no cost, if any."""
    block, scale, is_unobserved = model.block, model.scale[:, None], model.counts == 0
    if not is_unobserved.any() or model.is_identified:
        return None
    null_space = find_unidentified_directions(model, signs.is_free, ~is_unobserved)
    basis, indices = orthonormalize(null_space.basis * scale), np.flatnonzero(is_unobserved)
    # Directions that a subsample rules out are ruled out, which leaves few to try on all rows.
    stride = len(indices) // (_SUBSAMPLE_ROWS_PER_FEATURE * block.feature_count + _SUBSAMPLE_ROWS)
    for rows in (indices[::stride], indices) if stride > 1 else (indices,):
        if not basis.size:
            return None
        projections = FeatureBlock(block.features.select_rows(rows)).matvec(basis / scale)
        vectors = np.vstack([projections, signs.compute_cone_normals(basis)])
        is_separable, subspace = find_separable_rows(vectors)
        basis = basis @ subspace
    is_vanishing = np.zeros(block.row_count, bool)
    is_vanishing[indices] = is_separable[: len(indices)]
    if not is_vanishing.any():
        return None
    basis = orthonormalize(remove_roundoff(basis) / scale)
    normals = signs.compute_cone_normals(basis)
    projections = model.values[is_vanishing] @ basis
    return Separation(is_vanishing, basis, projections, normals[normals.any(axis=1)])


def approach_supremum(
    model: ConditionalLogit,
    expected_counts: FloatArray,
    weights: FloatArray,
    signs: MultiplierSigns,
) -> FloatArray:
    """Return the minimum-norm weights that come within `LOG_LIKELIHOOD_GAP` of the supremum.

    `expected_counts` are those at the supremum. `weights` fit the rows where they are not
    negligible, and may move in any way that keeps that fit. The loss is then the rise in the
    expected count of the negligible rows.
    """
    segments = model.segments
    threshold = _NEGLIGIBLE_COUNT * np.minimum(segments.counts_by_row, 1.0)
    is_negligible = (expected_counts < threshold) & (model.counts == 0)
    null_space = find_unidentified_directions(model, signs.is_free, ~is_negligible)
    is_moving = null_space.is_involved
    basis = orthonormalize(null_space.basis[is_moving])
    logits = np.where(is_negligible, -np.inf, model.block.matvec(-weights))
    log_factors = np.log(segments.counts) - segments.compute_softmax(logits)[0]

    indices = np.flatnonzero(is_negligible)
    values = model.values[np.ix_(indices, is_moving)]
    cancellation = _CANCELLATION_TOLERANCE * np.abs(values) @ np.abs(basis)
    indices = indices[(np.abs(values @ basis) > cancellation).any(axis=1)]
    values, log_prior = model.values[indices], log_factors[segments.labels[indices]]
    current_count = np.exp((log_prior - values @ weights)[expected_counts[indices] > 0]).sum()
    max_count = LOG_LIKELIHOOD_GAP * (1 - _GAP_MARGIN) + current_count
    log_prior -= values @ (weights * ~is_moving) + np.log(max_count)
    negligible_rows = FeatureBlock(DenseFeatures(values[:, is_moving]), log_prior)
    weights = weights.copy()
    weights[is_moving] = minimize_norm_on_subspace(
        basis,
        weights[is_moving],
        signs.select_features(is_moving),
        partial(evaluate_block, negligible_rows),
        model.scale[is_moving].max(),
    )
    return weights
