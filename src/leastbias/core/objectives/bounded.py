"""The log partition function with bounds on each row's ratio to its prior.

    p(i) = m(i) clip(exp(−μ − λ·f(i)), low, high)

The intercept μ makes p sum to one, and takes the place of ln Z. This is the restricted raking of
Deville and Särndal (1992), J. Amer. Statist. Assoc. 87, 376.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.segments import sum_by_label
from leastbias.core.features.sources import BlockSource, InMemorySource, PriorSummary, RowView
from leastbias.core.objectives.clipped_sums import (
    NORMALIZATION_TOLERANCE,
    ClippedSums,
    ClippedWeights,
)
from leastbias.core.objectives.finite import estimate_costs
from leastbias.core.objectives.ratios import RatioBounds, RatioEvaluation, RatioFunction
from leastbias.core.protocols import (
    CostModel,
    Evaluation,
    SupportsLinearMinimization,
    SupportsRowAccess,
    SupportsSubsampling,
)
from leastbias.core.scaling import FeatureScaling
from leastbias.core.settings import MIN_SUBSAMPLING_GAIN, TINY
from leastbias.types import FloatArray

# A subsample also stands for all rows in the search for wider bounds, so it is a large one.
_MIN_SUBSAMPLE_ROWS, _SUBSAMPLE_ROWS_PER_FEATURE = 20_000, 100
# Rows at a bound add no curvature. Without this relative ridge, round-off would drive a step.
_RIDGE = 1e-18
# A row this close to the upper bound, in logarithm, is at it.
_SATURATION_TOLERANCE = 1e-8
# A larger error of the subsample's intercept comes from a rejected step, and would not persist.
_MAX_SAMPLING_ERROR = 1.0
# The histogram that locates a quantile of streamed rows returns 80 kB from each partition.
_MAX_BIN_COUNT = 10_000


class BoundedLogPartition(SupportsRowAccess, SupportsLinearMinimization, SupportsSubsampling):
    """min over μ of  μ − 1 + Σ m ψ(−μ − λ·f),  where ψ is exp, continued linearly past the bounds.

    Parameters
    ----------
    source : BlockSource
        Ungrouped rows, from which `scaling.center` has been subtracted.
    scaling : FeatureScaling
    bounds : RatioBounds
    prior : PriorSummary, optional
        The prior that the bounds refer to, if `source` holds only some of its rows.
    """

    def __init__(
        self,
        source: BlockSource,
        scaling: FeatureScaling,
        bounds: RatioBounds,
        prior: PriorSummary | None = None,
    ) -> None:
        self._source, self._scaling, self.bounds = source, scaling, bounds
        self._prior = prior or source.prior
        # These only start the search for μ: in memory, its tangent at the last evaluation; for
        # streamed rows, by how much it then exceeded that of the subsample.
        self._tangent: tuple[float, FloatArray] = 0.0, np.zeros(len(scaling.scale))
        self._sampling_error = 0.0

    @property
    def source(self) -> BlockSource:
        return self._source

    @property
    def scaling(self) -> FeatureScaling:
        return self._scaling

    @property
    def cost_model(self) -> CostModel:
        source = self._source
        is_small = source.is_in_memory and estimate_costs(source.local_block).is_small
        return CostModel(is_small=is_small, needs_exact_hessian=True, has_many_vertices=True)

    @property
    def allows_zero_probability(self) -> bool:
        return not self.bounds.low

    @property
    def lower_bound(self) -> float:
        """Minus the largest possible divergence from the prior."""
        return -min(np.log(self.bounds.high), self._prior.log_total - self._prior.log_minimum)

    def evaluate(self, multipliers: FloatArray) -> RatioEvaluation:
        source, bounds, log_total = self._source, self.bounds, self._prior.log_total
        if bounds.high * self._prior_fraction < 1 - NORMALIZATION_TOLERANCE:
            # The remaining rows cannot hold all the probability, so μ decreases without bound.
            undefined = np.full((len(multipliers),) * 2, np.nan)
            intercept, evaluation = -np.inf, Evaluation(-np.inf, undefined[0], undefined.copy)
        else:
            intercept, sums = self._normalize(ClippedWeights(multipliers, bounds, log_total))
            evaluation = Evaluation(
                float(sums.value + intercept - 1),
                -sums.feature_sums / sums.total,
                lambda: sums.compute_free_gram() + np.diag(_RIDGE * self._scaling.scale**2),
            )
        ratios = RatioFunction(multipliers, intercept, bounds, log_total, source.view)
        return RatioEvaluation.from_ratios(evaluation, ratios, source)

    def _normalize(self, weights: ClippedWeights) -> tuple[float, ClippedSums]:
        multipliers = weights.multipliers
        if self._source.is_in_memory:
            offset, slope = self._tangent
            intercept, sums = weights.normalize(self._source, offset - float(slope @ multipliers))
            if np.isfinite(offset := intercept + float(sums.free_mean @ multipliers)):
                self._tangent = offset, sums.free_mean
            return intercept, sums
        assert self._subsample is not None
        estimate = self._subsample.evaluate(multipliers).ratios.intercept
        intercept, sums = weights.normalize(self._source, estimate + self._sampling_error)
        if abs(intercept - estimate) < _MAX_SAMPLING_ERROR:
            self._sampling_error = intercept - estimate
        return intercept, sums

    @property
    def _prior_fraction(self) -> float:
        """The part of the prior that the rows of `source` hold."""
        return np.exp(self._source.prior.log_total - self._prior.log_total)

    def find_extreme_points(self, direction: FloatArray) -> FloatArray:
        """Solve the fractional knapsack: the rows of least direction·f get the upper bound."""
        (low, high), log_total = self.bounds, self._prior.log_total
        remainder = 1 - low * self._prior_fraction

        def project_rows(block: FeatureBlock) -> tuple[FloatArray, FloatArray]:
            return block.matvec(direction), np.exp(block.get_log_prior() - log_total)

        saturated_mass = remainder / (high - low) if high > low else 0.0
        threshold, mass_below, tied_mass = _find_quantile(
            self._source, project_rows, saturated_mass
        )
        if mass_below:  # `high` may be infinite
            remainder -= (high - low) * mass_below
        tied_ratio = np.clip(low + remainder / max(tied_mass, TINY), low, high)

        def sum_features(block: FeatureBlock) -> FloatArray:
            projections, masses = project_rows(block)
            ratios = np.where(projections < threshold, high if mass_below else low, low)
            return block.rmatvec(masses * np.where(projections == threshold, tied_ratio, ratios))

        return np.sum(self._source.map_blocks(sum_features), axis=0)[None]

    def replace_source(self, source: BlockSource, scaling: FeatureScaling) -> "BoundedLogPartition":
        return BoundedLogPartition(source, scaling, self.bounds, self._prior)

    def replace_bounds(self, bounds: RatioBounds) -> "BoundedLogPartition":
        return BoundedLogPartition(self._source, self._scaling, bounds, self._prior)

    def draw_subsample(self) -> "BoundedLogPartition | None":
        return self._subsample

    @cached_property
    def _subsample(self) -> "BoundedLogPartition | None":
        block = self._source.local_block
        row_count = max(_MIN_SUBSAMPLE_ROWS, _SUBSAMPLE_ROWS_PER_FEATURE * block.feature_count)
        if block.row_count > MIN_SUBSAMPLING_GAIN * row_count:
            block = block.draw_subsample(row_count)
        elif self._source.is_in_memory:
            return None
        subsample = InMemorySource(block)
        # The subsample holds the same fraction of the prior as the rows that it stands for.
        log_fraction = self._source.prior.log_total - self._prior.log_total
        prior = subsample.prior._replace(log_total=subsample.prior.log_total - log_fraction)
        return BoundedLogPartition(subsample, self._scaling, self.bounds, prior)

    def create_row_classifier(
        self, multipliers: FloatArray, evaluation: Evaluation, min_probability: float
    ) -> Callable[[FeatureBlock], FloatArray]:
        ratios = self.create_ratio_function(multipliers, evaluation)._replace(view=RowView())
        log_max_ratio = np.log(self.bounds.high) - ratios.log_divisor - _SATURATION_TOLERANCE

        def classify_rows(block: FeatureBlock) -> FloatArray:
            log_ratios = ratios.compute_logs(block)
            is_negligible = log_ratios + block.get_log_prior() < np.log(min_probability)
            return np.where(log_ratios >= log_max_ratio, -1.0, is_negligible)

        return classify_rows

    def create_ratio_function(
        self, multipliers: FloatArray, evaluation: Evaluation
    ) -> RatioFunction:
        """Return the rule for p / m, given the evaluation at `multipliers`."""
        assert isinstance(evaluation, RatioEvaluation)
        return evaluation.ratios


def _find_quantile(
    source: BlockSource,
    project_rows: Callable[[FeatureBlock], tuple[FloatArray, FloatArray]],
    mass: float,
) -> tuple[float, float, float]:
    """Return the least projection with over `mass` at or below it, the mass below, and its own.

    `project_rows` returns a block's projections and masses.
    """
    lower, upper, mass_below = -np.inf, np.inf, 0.0
    if not source.is_in_memory:
        # A histogram between the sample's projections leaves few rows to be sorted.
        edges = np.unique(project_rows(source.local_block)[0])
        edges = np.append(edges[:: len(edges) // _MAX_BIN_COUNT + 1], np.inf)

        def compute_histogram(block: FeatureBlock) -> FloatArray:
            projections, masses = project_rows(block)
            return sum_by_label(edges.searchsorted(projections), masses, len(edges))

        histogram = np.sum(source.map_blocks(compute_histogram), axis=0)
        index, mass_below = _locate_mass(histogram, mass)
        lower, upper = edges[index - 1] if index else -np.inf, edges[index]

    def tabulate_bin(block: FeatureBlock) -> tuple[FloatArray, FloatArray]:
        projections, masses = project_rows(block)
        is_inside = (lower < projections) & (projections <= upper)
        return _merge_ties(projections[is_inside], masses[is_inside])

    tables = source.map_blocks(tabulate_bin)
    projections, masses = tables[0]
    if len(tables) > 1:
        projections, masses = _merge_ties(*map(np.concatenate, zip(*tables, strict=True)))
    index, mass_within = _locate_mass(masses, mass - mass_below)
    return projections[index], mass_below + mass_within, masses[index]


def _merge_ties(values: FloatArray, masses: FloatArray) -> tuple[FloatArray, FloatArray]:
    distinct, labels = np.unique(values, return_inverse=True)
    return distinct, sum_by_label(labels, masses)


def _locate_mass(masses: FloatArray, mass: float) -> tuple[int, float]:
    """Return the first index at which the cumulative sum exceeds `mass`, and the sum before it."""
    cumulative = masses.cumsum()
    index = int(min(cumulative.searchsorted(mass, "right"), cumulative.argmax()))
    return index, cumulative[index - 1] if index else 0.0
