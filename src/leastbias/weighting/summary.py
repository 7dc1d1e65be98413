"""Summary statistics of the weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastbias.types import FloatArray
from leastbias.weighting.calibration import compute_divergence
from leastbias.weighting.fitting import Fit
from leastbias.weighting.options import ReweightOptions
from leastbias.weighting.table_view import TableView

# This many streamed weights give their quantiles to about a tenth of a percentile.
_MAX_SAMPLE_SIZE = 200_000
# A ratio within the solver's tolerance of a bound is at that bound.
_BOUND_TOLERANCE = 1e-9
_QUANTILE_LEVELS = {"5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95}


class WeightSummary(NamedTuple):
    """The distribution of the weights, without those of any treated rows.

    Attributes
    ----------
    row_count : int
    total : float
    effective_size : float
        Kish's (Σ w)² / Σ w².
    divergence : float
        From the base weights, in nats.
    smallest, largest : float
    zeroed_count : int
        The rows that have a base weight but no final one.
    bound_counts : (int, int)
        The rows at the lower bound and at the upper bound.
    group_effective_sizes : list of float
    sample : ndarray
        All the weights, or a random sample of them if the table is streamed.
    """

    row_count: int
    total: float
    effective_size: float
    divergence: float
    smallest: float
    largest: float
    zeroed_count: int
    bound_counts: tuple[int, int]
    group_effective_sizes: list[float]
    sample: FloatArray

    @property
    def design_effect(self) -> float:
        return self.row_count / self.effective_size

    @property
    def quantiles(self) -> dict[str, float]:
        """The extremes and five quantiles, in ascending order."""
        # As `np.quantile`, whose import of numpy.ma would take a tenth of a small command's time.
        positions = np.multiply(list(_QUANTILE_LEVELS.values()), len(self.sample) - 1)
        values = np.interp(positions, np.arange(len(self.sample)), np.sort(self.sample)).tolist()
        quantiles = dict(zip(_QUANTILE_LEVELS, values, strict=True))
        return {"smallest": self.smallest, **quantiles, "largest": self.largest}


class _Sums(NamedTuple):
    weights: float
    squares: float
    log_ratios: float  # Σ w ln(w / base)
    zeroed_count: float
    lower_bound_count: float
    upper_bound_count: float


class _PartitionSummary(NamedTuple):
    sums: _Sums
    minimum: float
    maximum: float
    sample: FloatArray


def summarize_weights(fits: Sequence[Fit], options: ReweightOptions) -> WeightSummary:
    row_count = sum(fit.group.size.row_count for fit in fits)
    fraction = _MAX_SAMPLE_SIZE / row_count if fits[0].group.rows.source.is_streamed else 1.0
    parts_by_group = [_summarize_partitions(fit, options, fraction) for fit in fits]
    parts = [part for group_parts in parts_by_group for part in group_parts]
    group_sums = [_add_sums([part.sums for part in group_parts]) for group_parts in parts_by_group]
    sums = _add_sums(group_sums)
    base_sum = sum(fit.group.size.base_sum for fit in fits)
    return WeightSummary(
        row_count,
        sums.weights,
        sums.weights**2 / sums.squares,
        compute_divergence(sums.weights, base_sum, sums.log_ratios),
        float(min(part.minimum for part in parts)),
        float(max(part.maximum for part in parts)),
        int(sums.zeroed_count),
        (int(sums.lower_bound_count), int(sums.upper_bound_count)),
        [group.weights**2 / group.squares for group in group_sums],
        np.concatenate([part.sample for part in parts]),
    )


def _add_sums(parts: Sequence[_Sums]) -> _Sums:
    return _Sums(*np.sum(parts, axis=0).tolist())


def _summarize_partitions(
    fit: Fit, options: ReweightOptions, sample_fraction: float
) -> list[_PartitionSummary]:
    unit = 1.0 if options.has_base else fit.weight_sum / fit.group.size.base_sum
    low, high = options.bounds or (0.0, math.inf)

    def count_ratios(ratios: FloatArray, bound: float) -> float:
        if not 0 < bound < math.inf:
            return 0
        return np.isclose(ratios, unit * bound, rtol=_BOUND_TOLERANCE, atol=0).sum()

    def summarize_view(view: TableView, weights: FloatArray) -> _PartitionSummary:
        is_positive, base = weights > 0, view.base_weights
        positive_weights = weights[is_positive]
        ratios = positive_weights if base is None else positive_weights / base[is_positive]
        sums = _Sums(
            weights.sum(),
            float(weights @ weights),
            float(positive_weights @ np.log(ratios)),
            (len(view) if base is None else int(np.count_nonzero(base))) - len(ratios),
            count_ratios(ratios, low),
            count_ratios(ratios, high),
        )
        sample = weights
        if sample_fraction < 1:
            size = math.ceil(sample_fraction * len(view))
            sample = weights[np.random.default_rng(0).integers(len(view), size=size)]
        return _PartitionSummary(sums, weights.min(), weights.max(), sample)

    return fit.calibrated.map_views(summarize_view)
