"""Features that are collinear to within their round-off, and their null space."""

from typing import NamedTuple

import numpy as np

from leastbias.core.diagnostics.matrix_free import probe_full_rank
from leastbias.core.features.blocks import FeatureBlock, get_working_set_size
from leastbias.core.features.dense import DenseFeatures
from leastbias.core.features.sources import BlockSource
from leastbias.core.linear_algebra import (
    COVARIANCE_RESOLUTION,
    ROUNDOFF_MARGIN,
    compute_r_factor,
    is_well_conditioned,
)
from leastbias.core.objectives.finite import estimate_costs
from leastbias.core.objectives.log_sum_exp import evaluate_block
from leastbias.core.problem import DualProblem
from leastbias.core.settings import (
    CHUNK_ELEMENTS,
    MAX_DENSE_HESSIAN_FEATURES,
    MIN_SUBSAMPLING_GAIN,
    TINY,
)
from leastbias.types import BoolArray, FloatArray, IndexArray

# In rows × features²: a smaller QR is cheaper than trying Cholesky first, a larger one too slow.
_MIN_QR_COST, _MAX_QR_COST = 1e6, 1e10
# Cholesky's null vectors can pass the check on the rows only below this relative round-off.
_MAX_CHOLESKY_ROUNDOFF = 1e-11
# The subsample that is tried first has this many rows for each feature, and this many more.
_SUBSAMPLE_ROWS_PER_FEATURE, _SUBSAMPLE_ROWS = 10, 500


class NullSpace(NamedTuple):
    """The directions in which the multipliers can move without changing any probability.

    Column j of `basis` is 1 at feature `redundant_indices[j]` and 0 at the other redundant
    features. The remaining features are independent, and are the more precise ones.
    """

    redundant_indices: IndexArray
    basis: FloatArray

    @classmethod
    def create_empty(cls, feature_count: int) -> "NullSpace":
        return cls(np.zeros(0, np.intp), np.zeros((feature_count, 0)))

    @property
    def dimension(self) -> int:
        return len(self.redundant_indices)

    @property
    def is_involved(self) -> BoolArray:
        return np.count_nonzero(self.basis, axis=1) > 0

    @property
    def is_constant(self) -> BoolArray:
        return self.basis[:, np.count_nonzero(self.basis, axis=0) == 1].sum(axis=1) != 0

    def project_rows(self, block: FeatureBlock, roundoff: FloatArray) -> FloatArray:
        """Return each row along a random null vector, in units of round-off: ideally constant."""
        weights = np.random.default_rng(0).uniform(1, 2, self.dimension)
        return block.matvec(self.basis @ (weights / (roundoff @ np.abs(self.basis) + TINY**0.5)))


def find_null_space(problem: DualProblem, mask: BoolArray) -> NullSpace:
    """Return the combinations of the features in `mask` that are constant in every group."""
    if not mask.any() or problem.feature_count > MAX_DENSE_HESSIAN_FEATURES:
        return NullSpace.create_empty(problem.feature_count)
    scaling, source = problem.scaling, problem.source
    if source is not None:
        return _find_source_null_space(source, mask, scaling.roundoff)
    hessian = problem.objective.evaluate(np.zeros(problem.feature_count)).compute_hessian()
    if not isinstance(hessian, np.ndarray):
        return NullSpace.create_empty(problem.feature_count)
    covariance = hessian / scaling.total_count
    resolution = np.maximum(scaling.roundoff, COVARIANCE_RESOLUTION * scaling.scale)
    varying = np.flatnonzero(mask & (covariance.diagonal() > resolution**2))
    covariance, resolution = covariance[np.ix_(varying, varying)], resolution[varying]
    if is_well_conditioned(covariance):
        return _create_null_space(mask, varying)
    return _create_null_space(mask, varying, _factorize_covariance(covariance, resolution))


def _find_source_null_space(
    source: BlockSource, mask: BoolArray, roundoff: FloatArray
) -> NullSpace:
    null_space = find_block_null_space(source.local_block, mask, roundoff)
    if source.is_in_memory or not null_space.dimension:
        return null_space
    rows = np.vstack(source.map_blocks(lambda block: _find_spanning_rows(block, mask, roundoff)))
    return find_block_null_space(FeatureBlock(DenseFeatures(rows)), mask, roundoff)


def _find_spanning_rows(block: FeatureBlock, mask: BoolArray, roundoff: FloatArray) -> FloatArray:
    """Return a few rows that have the same null space as all rows of the block."""
    count, previous_dimension = get_working_set_size(block.feature_count), np.inf
    rows = block.get_dense_rows(np.arange(0, block.row_count, block.row_count // count + 1))
    while True:
        null_space = find_block_null_space(FeatureBlock(DenseFeatures(rows)), mask, roundoff)
        if not 0 < null_space.dimension < previous_dimension:
            return rows
        previous_dimension = null_space.dimension
        distinct = np.unique(null_space.project_rows(block, roundoff).round(), return_index=True)[1]
        rows = np.vstack([rows, block.get_dense_rows(distinct[:: len(distinct) // count + 1])])


def find_block_null_space(block: FeatureBlock, mask: BoolArray, roundoff: FloatArray) -> NullSpace:
    """Return the null space of rows in memory, trying the cheapest sufficient test first."""
    feature_count = block.feature_count
    if (
        not mask.any()
        or feature_count > MAX_DENSE_HESSIAN_FEATURES
        or (estimate_costs(block).has_cheap_products and probe_full_rank(block, mask, roundoff))
    ):
        return NullSpace.create_empty(feature_count)
    subsample_size = _SUBSAMPLE_ROWS_PER_FEATURE * feature_count + _SUBSAMPLE_ROWS
    if block.segments is None and block.row_count > MIN_SUBSAMPLING_GAIN * subsample_size:
        null_space = find_block_null_space(block.draw_subsample(subsample_size), mask, roundoff)
        if not null_space.dimension or _holds_on_all_rows(null_space, block, roundoff):
            return null_space

    unweighted = block.remove_weights()
    uniform = evaluate_block(unweighted, np.zeros(feature_count))
    covariance = np.asarray(uniform.compute_hessian()) / unweighted.total_count
    std = np.sqrt(np.abs(covariance.diagonal()))
    varying = np.flatnonzero(mask & (std > roundoff))
    covariance = covariance[np.ix_(varying, varying)]
    relative_roundoff = (roundoff[varying] / std[varying]).max(initial=0.0)
    if is_well_conditioned(covariance, ROUNDOFF_MARGIN * relative_roundoff):
        return _create_null_space(mask, varying)

    qr_cost = block.row_count * len(varying) ** 2
    is_qr_too_slow = qr_cost > _MAX_QR_COST
    if is_qr_too_slow or (qr_cost > _MIN_QR_COST and relative_roundoff < _MAX_CHOLESKY_ROUNDOFF):
        resolution = np.maximum(roundoff, COVARIANCE_RESOLUTION * std)[varying]
        null_space = _create_null_space(
            mask, varying, _factorize_covariance(covariance, resolution)
        )
        if is_qr_too_slow or _holds_on_all_rows(null_space, unweighted, roundoff):
            return null_space
    probabilities = uniform.compute_probabilities()
    factor = compute_covariance_factor(unweighted, probabilities, varying, -uniform.gradient)
    return _create_null_space(mask, varying, _factorize_factor(factor, roundoff[varying]))


def compute_covariance_factor(
    block: FeatureBlock, probabilities: FloatArray, columns: IndexArray, mean: FloatArray
) -> FloatArray:
    """Return R with RᵀR the covariance of `columns`, to twice the digits of the Hessian.

    Ungrouped rows may be one block of several, and are measured from `mean`, which is that of all.
    """
    weights = block.compute_expected_counts(probabilities) / block.total_count
    if (segments := block.segments) is None:
        means = mean[columns]
    else:
        means = segments.compute_means(block.features.to_dense()[:, columns], probabilities)
    factor = np.zeros((0, len(columns)))
    # Each step factorizes the previous R again, so it adds several times as many new rows.
    step = max(CHUNK_ELEMENTS // block.feature_count, 4 * len(columns))
    for start in range(0, block.row_count, step):
        rows = slice(start, start + step)
        center = means if segments is None else means[segments.labels[rows]]
        deviations = block.features.select_rows(rows).to_dense()[:, columns] - center
        factor = compute_r_factor(np.vstack([factor, deviations * np.sqrt(weights[rows, None])]))
    return factor


class _PivotedFactor(NamedTuple):
    upper: FloatArray  # the rows of R that exceed the resolution, in its units
    order: IndexArray
    resolution: FloatArray


def _factorize_factor(factor: FloatArray, resolution: FloatArray) -> _PivotedFactor:
    from scipy.linalg import qr

    # In units of its own round-off, the more precise of two equal columns is longer, and is kept.
    upper, order = qr(factor / resolution, mode="r", pivoting=True)
    return _PivotedFactor(upper[: (np.abs(upper.diagonal()) > 1).sum()], order, resolution)


def _factorize_covariance(covariance: FloatArray, resolution: FloatArray) -> _PivotedFactor:
    from scipy.linalg.lapack import dpstrf

    upper, order, rank, _ = dpstrf(covariance / resolution / resolution[:, None], tol=1.0)
    return _PivotedFactor(np.triu(upper[:rank]), order - 1, resolution)


def _create_null_space(
    mask: BoolArray, varying: IndexArray, factor: _PivotedFactor | None = None
) -> NullSpace:
    """Features in `mask` but not `varying` are constant. `factor` relates the varying ones."""
    independent, dependent, coefficients = varying, varying[:0], np.zeros((len(varying), 0))
    if factor is not None:
        from scipy.linalg.lapack import dtrtri

        upper, order, resolution = factor
        rank = len(upper)
        inverse = dtrtri(upper[:, :rank])[0] if rank else upper[:, :0]
        coefficients = inverse @ upper[:, rank:]
        # A coefficient below the error that round-off gives it is zero.
        coefficients[np.abs(coefficients) < np.linalg.norm(inverse, axis=1)[:, None] / 2] = 0.0
        coefficients = coefficients * resolution[order[rank:]] / resolution[order[:rank], None]
        independent, dependent = varying[order[:rank]], varying[order[rank:]]
    is_redundant = mask.copy()
    is_redundant[independent] = False
    basis, columns = np.zeros((len(mask), is_redundant.sum())), is_redundant.cumsum() - 1
    basis[is_redundant, columns[is_redundant]] = 1.0
    basis[np.ix_(independent, columns[dependent])] = -coefficients
    return NullSpace(np.flatnonzero(is_redundant), basis)


def _holds_on_all_rows(null_space: NullSpace, block: FeatureBlock, roundoff: FloatArray) -> bool:
    values, segments = null_space.project_rows(block, roundoff), block.segments
    if segments is not None:
        values = block.subtract_means(values, 1 / segments.sizes[segments.labels])
    with np.errstate(over="ignore"):
        return bool(values.std() <= 2 * np.sqrt(null_space.dimension))
