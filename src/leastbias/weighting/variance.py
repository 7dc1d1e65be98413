"""The design-based variance of a sum of influence values, under stratified cluster sampling.

Each row's influence z is summed within its cluster. A stratum with k of K clusters then adds
(1 − k/K) k/(k − 1) Σ (Z − mean Z)² to the variance.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastbias.core import FeatureBlock, sum_by_label
from leastbias.errors import InputError
from leastbias.facts import Expression
from leastbias.io.tables import CategoricalColumn
from leastbias.types import FloatArray
from leastbias.weighting.columns import list_column_names
from leastbias.weighting.encoding import MarginEncoding
from leastbias.weighting.features import create_features
from leastbias.weighting.statistics import WeightedRows
from leastbias.weighting.table_view import TableView

# A key holds the code of a stratum above that of a cluster, which has this many bits.
_CLUSTER_BITS = 32
# The round-off in the sampling fraction of a stratum that was enumerated completely.
_FRACTION_ROUNDOFF = 1e-12


class SampleDesign(NamedTuple):
    """The columns of clusters and strata, and the number of clusters in the population.

    `population` is a number, the name of a column, or a mapping from each stratum's label.
    """

    clusters: str | None
    strata: str | None
    population: float | str | Mapping[str, float] | None


class LinearForm(NamedTuple):
    """[expressions, levels]·coefficients + offset."""

    expressions: Sequence[Expression]
    encoding: MarginEncoding
    coefficients: FloatArray
    offset: float


class Influence(NamedTuple):
    """z = weight × form, on the weighted rows or on their match."""

    rows: WeightedRows
    form: LinearForm
    is_match: bool


class _ClusterSums(NamedTuple):
    """One entry for each cluster of each stratum. Without clusters, one for each stratum."""

    keys: NDArray[np.int64]
    row_counts: FloatArray
    sums: FloatArray
    square_sums: FloatArray
    min_populations: FloatArray
    max_populations: FloatArray


def compute_variance(influences: Sequence[Influence], design: SampleDesign) -> float:
    stratum_codes: dict[tuple[str, bool], int] = {}
    cluster_codes: dict[str, int] = {}
    parts = []
    for influence in influences:
        names = list_column_names(influence.form.expressions)
        names += [name for name in design if isinstance(name, str)]
        # Without clusters, the matched rows are strata of their own.
        is_separate = influence.is_match and not design.clusters
        sum_view = partial(_sum_influence, influence.form, influence.rows.allow_missing, design)
        for strata, clusters, sums in influence.rows.map_views(sum_view, names):
            strata = strata.rename_levels([(label, is_separate) for label in strata.levels])
            keys = _combine_codes(
                _convert_codes(strata, stratum_codes), _convert_codes(clusters, cluster_codes)
            )
            parts.append(sums._replace(keys=keys))
    merged = _merge_clusters(_ClusterSums(*map(np.concatenate, zip(*parts, strict=True))))
    unit_count = len(merged.keys) if design.clusters else merged.row_counts.sum()
    codes, starts = np.unique(merged.keys >> _CLUSTER_BITS, return_index=True)
    labels, variance = [label for label, _ in stratum_codes], 0.0
    for code, start, stop in zip(codes, starts, [*starts[1:], None], strict=True):
        stratum = _ClusterSums._make(values[start:stop] for values in merged)
        variance += _compute_stratum_variance(labels[code], stratum, design, unit_count)
    return variance


def _sum_influence(
    form: LinearForm,
    allow_missing: bool,
    design: SampleDesign,
    view: TableView,
    weights: FloatArray | None,
) -> tuple[CategoricalColumn, CategoricalColumn, _ClusterSums]:
    """Return a partition's sums, with the stratum and the cluster of each."""
    features = create_features(view, form.expressions, form.encoding, allow_missing=allow_missing)
    z = FeatureBlock(features).matvec(form.coefficients) + form.offset
    if weights is not None:
        z *= weights
    one_level, ones = CategoricalColumn([""], np.zeros(len(view), np.intp)), np.ones(len(view))
    strata = view.get_labels(design.strata) if design.strata else one_level
    clusters = view.get_labels(design.clusters) if design.clusters else one_level
    populations = (
        view.get_numeric(design.population) if isinstance(design.population, str) else ones
    )
    keys = _combine_codes(strata.codes, clusters.codes)
    sums = _merge_clusters(_ClusterSums(keys, ones, z, z * z, populations, populations))
    stratum_codes, cluster_codes = np.divmod(sums.keys, 1 << _CLUSTER_BITS)
    return (
        CategoricalColumn(strata.levels, stratum_codes).drop_unused_levels(),
        CategoricalColumn(clusters.levels, cluster_codes).drop_unused_levels(),
        sums,
    )


def _combine_codes(strata: NDArray[Any], clusters: NDArray[Any]) -> NDArray[np.int64]:
    return strata.astype(np.int64) << _CLUSTER_BITS | clusters.astype(np.int64)


def _convert_codes(labels: CategoricalColumn, codes: dict[Any, int]) -> NDArray[Any]:
    """Return the labels as `codes` that all partitions share, to which new labels are added."""
    return np.array([codes.setdefault(level, len(codes)) for level in labels.levels])[labels.codes]


def _merge_clusters(entries: _ClusterSums) -> _ClusterSums:
    """Return one entry for each key, in ascending order."""
    keys, indices = np.unique(entries.keys, return_inverse=True)
    minima, maxima = np.full(len(keys), np.inf), np.full(len(keys), -np.inf)
    np.minimum.at(minima, indices, entries.min_populations)
    np.maximum.at(maxima, indices, entries.max_populations)
    row_counts, sums, square_sums = (
        sum_by_label(indices, values, len(keys))
        for values in (entries.row_counts, entries.sums, entries.square_sums)
    )
    return _ClusterSums(keys, row_counts, sums, square_sums, minima, maxima)


def _compute_stratum_variance(
    label: str, stratum: _ClusterSums, design: SampleDesign, unit_count: float
) -> float:
    """`unit_count` is the number of clusters, or else of rows, in all strata."""
    if design.clusters:
        unit, count, square_sum = "cluster", len(stratum.sums), stratum.sums @ stratum.sums
    else:
        unit, count, square_sum = "row", stratum.row_counts.sum(), stratum.square_sums.sum()
    subject = f"The stratum {design.strata} = {label}" if design.strata else "The sample"

    population: Any = design.population
    if population is None:
        population = math.inf
    elif isinstance(population, str):
        if stratum.min_populations.min() != stratum.max_populations.max():
            message = f"{subject} has more than one value of {population!r}."
            raise InputError(message, parameter="population")
        population = stratum.min_populations[0]
    elif isinstance(population, Mapping):
        population = population.get(label)
    elif isinstance(population, Real):
        population = float(population) * (count / unit_count)
    if not isinstance(population, Real) or not count <= float(population) * (
        1 + _FRACTION_ROUNDOFF
    ):
        raise InputError(
            f"{subject} has {count:,.0f} {unit}s, so `population` must give the number of {unit}s "
            "that they were drawn from, which is at least that.",
            parameter="population",
        )
    fraction = count / float(population)
    if fraction >= 1 - _FRACTION_ROUNDOFF:
        return 0.0
    if count < 2:
        message = f"{subject} has only one {unit}, which gives no standard error."
        if design.strata:
            raise InputError(f"{message} Merge it with another.", parameter="strata")
        raise InputError(message, parameter="clusters" if design.clusters else None)
    squared_deviations = max(square_sum - stratum.sums.sum() ** 2 / count, 0.0)
    return float((1 - fraction) * count / (count - 1) * squared_deviations)
