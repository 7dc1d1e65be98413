"""The log partition function of a finite set of rows, in memory or streamed."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.dense import STACKED_ROW_COUNT, DenseFeatures
from leastbias.core.features.sources import BlockSource, InMemorySource
from leastbias.core.objectives.log_sum_exp import (
    compute_log_probabilities,
    compute_logits,
    evaluate_block,
    evaluate_partitions,
)
from leastbias.core.objectives.ratios import RatioBounds, RatioEvaluation, RatioFunction
from leastbias.core.penalty import Penalty
from leastbias.core.problem import MAX_UNCENTERED_OFFSET
from leastbias.core.protocols import (
    DEFAULT_HESSIAN_REFRESH_RATIO,
    CostModel,
    Evaluation,
    RowEvaluation,
    SupportsLinearMinimization,
    SupportsRowAccess,
    SupportsSubsampling,
)
from leastbias.core.scaling import FeatureScaling
from leastbias.core.settings import (
    EPSILON,
    MAX_CHEAP_HESSIAN_ELEMENTS,
    MAX_DENSE_HESSIAN_FEATURES,
    MAX_SMALL_ELEMENTS,
    MIN_SUBSAMPLING_GAIN,
)
from leastbias.types import FloatArray

if TYPE_CHECKING:
    from leastbias.core.features.streaming import StreamedSource

# A subsample estimates the Hessian well with this many rows per feature...
_SUBSAMPLE_ROWS_PER_FEATURE = 64
# ...and at least this many in all, or one row in this many.
_MIN_SUBSAMPLE_ROWS, _MAX_SUBSAMPLE_STRIDE = 2048, 50
# With fewer features, a Hessian costs no more than a gradient.
_MIN_QUASI_NEWTON_FEATURES = 8
# With more features that are not dense, conjugate gradients beat a factorization.
_MIN_MATRIX_FREE_FEATURES = 300
# Up to this many dense features a Hessian costs a few passes, so a BFGS step must gain this much.
_MAX_EAGER_REFRESH_FEATURES, _EAGER_REFRESH_RATIO = 150, 12.0
# Categorical features store few numbers per row, which shows in chunks this much longer.
_SMALL_CHUNK_RATIO = 3


def estimate_costs(block: FeatureBlock) -> CostModel:
    """Return the cost model of log-sum-exp over rows in memory."""
    features, feature_count = block.features, block.feature_count
    element_count = block.row_count * feature_count
    is_small = block.is_single_chunk and (
        element_count <= MAX_SMALL_ELEMENTS
        or _SMALL_CHUNK_RATIO * block.row_count <= features.chunk_row_count
    )
    refresh_ratio = DEFAULT_HESSIAN_REFRESH_RATIO
    if features.is_dense and feature_count <= _MAX_EAGER_REFRESH_FEATURES:
        refresh_ratio = _EAGER_REFRESH_RATIO
    return CostModel(
        is_small=is_small,
        has_costly_hessian=element_count > MAX_CHEAP_HESSIAN_ELEMENTS
        and _MIN_QUASI_NEWTON_FEATURES <= feature_count <= MAX_DENSE_HESSIAN_FEATURES,
        has_cheap_products=feature_count > _MIN_MATRIX_FREE_FEATURES and not features.is_dense,
        hessian_refresh_ratio=refresh_ratio,
    )


class FiniteLogPartition(SupportsRowAccess, SupportsLinearMinimization, SupportsSubsampling):
    """Σ_g N_g ln Σ_i m(i) exp(−λ·f(i)).

    Parameters
    ----------
    source : BlockSource
        The rows, from which `scaling.center` has been subtracted. `from_block` and `from_stream`
        choose the center and compute the scaling.
    scaling : FeatureScaling
    """

    def __init__(self, source: BlockSource, scaling: FeatureScaling) -> None:
        self._source, self._scaling = source, scaling
        self._cost_model = CostModel(needs_exact_hessian=True)
        if source.is_in_memory:
            self._cost_model = estimate_costs(source.local_block)

    @classmethod
    def from_block(
        cls,
        block: FeatureBlock,
        penalty: Penalty,
        moments: tuple[FloatArray, FloatArray],
        epsilon: float = EPSILON,
    ) -> "FiniteLogPartition":
        """Return the objective of rows in memory.

        `moments` are the unweighted means of f and f², and `epsilon` is the precision of f.
        """
        mean, mean_square = moments
        variance = mean_square - mean**2
        has_offset = (MAX_UNCENTERED_OFFSET**2 * variance < mean**2).any()
        if has_offset:
            shifted = FeatureBlock(block.features.shift_columns(mean)[0])
            shifted_mean, mean_square = shifted.compute_moments()
            variance = mean_square - shifted_mean**2
        std = np.sqrt(np.maximum(variance, 0.0))
        source, center = InMemorySource(block), None
        # Centering a large matrix costs a copy on every pass.
        if has_offset or estimate_costs(block).is_small:
            source, center = source.shift_columns(
                _choose_center(penalty, mean, std, block.row_count, block.total_count)
            )
        scaling = FeatureScaling.from_moments(
            mean,
            std,
            block.row_count,
            center=center,
            total_count=block.total_count,
            epsilon=epsilon,
        )
        return cls(source, scaling)

    @classmethod
    def from_stream(cls, source: "StreamedSource", penalty: Penalty) -> "FiniteLogPartition":
        """Return the objective of rows in partitions."""
        mean, std, row_count = source.mean, source.std, source.prior.row_count
        source, center = source.shift_columns(_choose_center(penalty, mean, std, row_count, 1.0))
        return cls(source, FeatureScaling.from_moments(mean, std, row_count, center=center))

    @property
    def source(self) -> BlockSource:
        return self._source

    @property
    def scaling(self) -> FeatureScaling:
        return self._scaling

    @property
    def cost_model(self) -> CostModel:
        return self._cost_model

    @property
    def allows_zero_probability(self) -> bool:
        return True

    @property
    def lower_bound(self) -> float:
        if not self._source.is_in_memory:
            return self._source.prior.log_minimum
        block = self._source.local_block
        return 0.0 if block.log_prior is None else block.total_count * block.log_prior.min()

    def evaluate(self, multipliers: FloatArray) -> RowEvaluation:
        source = self._source
        if source.is_in_memory:
            return evaluate_block(source.local_block, multipliers)
        total = evaluate_partitions(source.map_blocks, multipliers)
        return RatioEvaluation.from_ratios(
            total, self.create_ratio_function(multipliers, total), source
        )

    def replace_source(self, source: BlockSource, scaling: FeatureScaling) -> "FiniteLogPartition":
        return FiniteLogPartition(source, scaling)

    def find_extreme_points(self, direction: FloatArray) -> FloatArray:
        points = self._source.map_blocks(lambda block: block.find_extreme_points(direction))
        if len(points) == 1:
            return points[0]
        return FeatureBlock(DenseFeatures(np.vstack(points))).find_extreme_points(direction)

    def draw_subsample(self) -> "FiniteLogPartition | None":
        block = self._source.local_block
        if not self._source.is_in_memory:
            return FiniteLogPartition(InMemorySource(block), self._scaling)
        is_cheap = self._cost_model.is_small
        if block.features.is_dense:
            is_cheap = block.row_count * block.feature_count <= MAX_CHEAP_HESSIAN_ELEMENTS
        if is_cheap or block.segments or block.feature_count > MAX_DENSE_HESSIAN_FEATURES:
            return None
        row_count = max(
            _SUBSAMPLE_ROWS_PER_FEATURE * block.feature_count,
            _MIN_SUBSAMPLE_ROWS,
            block.row_count // _MAX_SUBSAMPLE_STRIDE // STACKED_ROW_COUNT * STACKED_ROW_COUNT,
        )
        if block.row_count <= MIN_SUBSAMPLING_GAIN * row_count:
            return None
        return FiniteLogPartition(InMemorySource(block.draw_subsample(row_count)), self._scaling)

    def create_row_classifier(
        self, multipliers: FloatArray, evaluation: Evaluation, min_probability: float
    ) -> Callable[[FeatureBlock], FloatArray]:
        log_partition = evaluation.value

        def classify_rows(block: FeatureBlock) -> FloatArray:
            if block.segments is None:
                log_probabilities = compute_logits(block, multipliers) - log_partition
            else:
                log_probabilities = compute_log_probabilities(block, multipliers)
            return 1.0 * (log_probabilities < np.log(min_probability))

        return classify_rows

    def create_ratio_function(
        self, multipliers: FloatArray, evaluation: Evaluation
    ) -> RatioFunction:
        """Return the rule for p / m of ungrouped rows, given the evaluation at `multipliers`."""
        if isinstance(evaluation, RatioEvaluation):
            return evaluation.ratios  # it may use whitened features, which keep more digits
        return RatioFunction(multipliers, evaluation.value, RatioBounds(), 0.0, self._source.view)


def _choose_center(
    penalty: Penalty, mean: FloatArray, std: FloatArray, row_count: int, total_count: float
) -> FloatArray:
    """Return the targets, from which a feature keeps every digit of a small residual.

    A target far outside the feature's range would instead erase the digits, so there the mean
    is used.
    """
    targets = np.minimum(np.maximum(total_count * mean, penalty.lower), penalty.upper) / total_count
    return np.where(np.abs(targets - mean) <= std * row_count**0.5, targets, mean)
