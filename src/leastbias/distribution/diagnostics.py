"""Checks of a solved distribution: errors where it is not the answer, notes where it misleads."""

import math
from collections.abc import Sequence

import numpy as np

from leastbias.distribution.densities import LOG_NEAR_UNDERFLOW, LOG_UNDERFLOW, LogDensity
from leastbias.distribution.extrema import create_profile
from leastbias.distribution.model import Model
from leastbias.distribution.support import Support, select_rows
from leastbias.errors import InputError, NoMaximum
from leastbias.facts import Fact, WeightedSample
from leastbias.facts.operations import BOOLEAN_OPERATIONS
from leastbias.report import format_list
from leastbias.types import BoolArray, FloatArray

# Facts hold to about this, so less probability than this cannot change a result.
_NEGLIGIBLE_PROBABILITY = 1e-9
# Local maxima that differ by fewer nats than this are reported as equal.
_TIE_TOLERANCE = 1e-6
# A remote mode is too rare to see in a plot, far from the main one, and separated from it by a dip.
_MAX_REMOTE_PROBABILITY = 1e-3
_MIN_REMOTE_DISTANCE = 10  # standard deviations of the remainder
_MAX_DIP_RATIO = 0.1
_MIN_REMOTE_VALUE_COUNT = 3  # the remainder needs two values to have a standard deviation
# Those limits keep the mean absolute deviation below this fraction of the largest deviation.
_MAX_DEVIATION_RATIO = 1 / _MIN_REMOTE_DISTANCE + 3 * _MAX_REMOTE_PROBABILITY
# Distances are binned by the exponent and the first two mantissa bits: four bins to an octave.
_IGNORED_MANTISSA_BITS = 50
# The part of a feature's mean absolute deviation above which a remote mode is said to carry it.
_MIN_CARRIED_PROPORTION = 0.1
# A translation by this many standard deviations violates any fact that fixes the location.
_TRANSLATION_DISTANCE = 100
# Relative to its change under an irregular reweighting, a statistic that changes less is invariant.
_INVARIANCE_TOLERANCE = 1e-6
_ROUNDOFF = 1e-14  # relative, in a sum over the nodes


def check_underflow(model: Model, parameter: str) -> None:
    """Raise if the result lies where a factor that was not given as logarithms underflows."""
    for compute_margin in model.underflow_margins:
        is_underflowing = compute_margin(model.nodes.columns) <= 0
        if model.nodes.probabilities @ is_underflowing > _NEGLIGIBLE_PROBABILITY:
            raise InputError(
                f"The result lies where the values of `{parameter}` underflow to 0, so it cannot "
                "be computed from them. Give a formula or a scipy.stats distribution, whose "
                "logarithm is known, or pass logarithms to update(..., log=True).",
                parameter=parameter,
            )


def has_underflow(density: LogDensity, support: Support) -> bool:
    """Return whether a factor that was not given as logarithms decays to 0 through tiny values."""
    for compute_margin in density.underflow_margins:
        scans = [create_profile(compute_margin, support, name) for name in support.interval_axes]
        profiles = [compute_profile(points) for compute_profile, points in scans]
        for margins in profiles or [compute_margin(support.columns)]:
            is_tiny = np.isfinite(margins) & (margins < LOG_NEAR_UNDERFLOW - LOG_UNDERFLOW)
            if is_tiny.any() and (margins == -np.inf).any():
                return True
    return False


def check_location_determined(model: Model, facts: Sequence[Fact]) -> None:
    """Raise `NoMaximum` if the result can be translated away from the end of a half-line.

    The translate has the same entropy and leaves a gap, so spreading into the gap gains entropy.
    The supremum is then approached only at infinity, although the gain soon falls below round-off.
    """
    support = model.support
    directions = {
        name: 1 if math.isinf(axis.upper) else -1
        for name, axis in support.interval_axes.items()
        if len(axis.finite_ends) == 1
    }
    if not directions or all(fact.is_linear for fact in facts):
        return
    is_positive = model.nodes.probabilities > 0
    columns = {name: np.asarray(x)[is_positive] for name, x in model.nodes.columns.items()}
    p = model.nodes.probabilities[is_positive]
    for names in dict.fromkeys([*((name,) for name in directions), tuple(directions)]):
        std = max(_compute_mean_and_std(columns[name], p)[1] for name in names)
        distance = _TRANSLATION_DISTANCE * std
        if not all(map(support.is_continuous, names)):
            distance = math.ceil(distance)
        moved = {name: columns[name] + directions[name] * distance for name in names}
        original, translated = WeightedSample(columns, p), WeightedSample(columns | moved, p)
        if _is_no_worse(translated, original, model.prior, facts):
            raise NoMaximum(
                f"No distribution on {support.interval_axes[names[0]]} has the greatest entropy: "
                f"it keeps rising as {format_list(names)} moves away from the finite end. Add a "
                f"fact about the location, such as mean({names[0]}), or bound the range."
            )


def _is_no_worse(
    translated: WeightedSample, original: WeightedSample, prior: LogDensity, facts: Sequence[Fact]
) -> bool:
    p = original.probabilities
    # Irregular factors, without the import time of numpy.random.
    weights = p * np.exp(2 * np.sin(np.arange(len(p)) ** 2))
    samples = original, translated, WeightedSample(original.columns, weights / weights.sum())
    for fact in facts:
        try:
            before, after, perturbed = map(fact.evaluate, samples)
        except InputError:  # the statistic is undefined after the translation
            return False
        tolerance = _INVARIANCE_TOLERANCE * abs(perturbed - before) + _ROUNDOFF * abs(before)
        if not min(fact.lower, before) - tolerance <= after <= max(fact.upper, before) + tolerance:
            return False
    change = p @ (prior.evaluate(translated.columns) - prior.evaluate(original.columns))
    return bool(change >= -_ROUNDOFF)


def create_notes(
    model: Model,
    facts: Sequence[Fact],
    fact_indices: Sequence[int],
    optimum_gaps: Sequence[float] = (),
) -> tuple[str, ...]:
    """Return the notes on a solution. `fact_indices` gives the fact of each of its constraints."""

    def get_texts(indices: Sequence[int]) -> list[str]:
        return list(dict.fromkeys(facts[fact_indices[index]].text for index in indices))

    notes = list(model.tilt.notes)
    if boundary := get_texts([i for i, value in enumerate(model.multipliers) if math.isinf(value)]):
        notes.append(
            f"On the boundary of the attainable set, to within round-off: {format_list(boundary)}. "
            "Some outcomes get probability 0, which takes an infinite multiplier."
        )
    if len(redundant := get_texts(model.tilt.redundant_indices)) > 1:
        notes.append(
            f"These facts are linearly dependent: {format_list(redundant)}. Their multipliers are "
            "those of minimum norm."
        )
    if optimum_gaps:
        notes.append(_format_local_maxima(min(optimum_gaps)))
    p = model.nodes.probabilities
    if not facts or p.min() > _MAX_REMOTE_PROBABILITY:
        return tuple(notes)
    for name in filter(model.support.is_numeric, model.support.axes):
        axis = model.support.finite_axes.get(name)
        if axis is not None and len(axis) < _MIN_REMOTE_VALUE_COUNT:
            continue
        values = np.asarray(model.nodes.columns[name], dtype=float)
        is_remote = _find_remote_mode(values, p)
        if is_remote is not None and (carried := get_texts(_find_carried(model, is_remote))):
            index = np.flatnonzero(is_remote)[p[is_remote].argmax()]
            notes.append(
                f"A remote mode near {name} = {values[index]:.3g}, with probability "
                f"{p[is_remote].sum():.1g}, carries much of {format_list(carried)}. Plots and "
                "samples will not show it, and the rest of the distribution alone does not satisfy "
                "the facts. If such values cannot occur, narrow the support."
            )
    return tuple(notes)


def _format_local_maxima(gap: float) -> str:
    if gap < _TIE_TOLERANCE:
        return (
            "There is more than one maximum, all equally good, and this is one of them. "
            "A further fact, such as a mean, would choose between them."
        )
    return (
        "There is more than one local maximum. This is the best that was found; the next has "
        f"{gap / math.log(2):.3g} bits less entropy."
    )


def _find_remote_mode(values: FloatArray, p: FloatArray) -> BoolArray | None:
    """Return the mask of the outcomes beyond a dip in the histogram of log distances, or None."""
    # `@` would start BLAS threads, which stall on a busy machine.
    distances = values - np.einsum("i,i", p, values)
    np.abs(distances, out=distances)
    if np.einsum("i,i", p, distances) > _MAX_DEVIATION_RATIO * distances.max():
        return None
    bins = distances.view(np.int64)
    bins >>= _IGNORED_MANTISSA_BITS
    bins -= bins.min()
    masses = np.bincount(bins, p)
    outer_peak = np.maximum.accumulate(masses[::-1])[::-1]
    outer_mass = masses[::-1].cumsum()[::-1]
    is_dip = (masses < _MAX_DIP_RATIO * outer_peak) & (outer_mass < _MAX_REMOTE_PROBABILITY)
    # Between discrete outcomes bins are empty, so the first dip need not be the remote one.
    for dip in np.flatnonzero(is_dip[1:] & ~is_dip[:-1]) + 1:
        is_remote = (bins > dip) & (p > 0)
        mean, std = _compute_mean_and_std(values, np.where(is_remote, 0.0, p))
        if 0 < _MIN_REMOTE_DISTANCE * std < abs(values[(p * is_remote).argmax()] - mean):
            return is_remote
    return None


def _find_carried(model: Model, is_remote: BoolArray) -> list[int]:
    """Return the indices of the constraints whose features vary mostly in the remote mode."""
    is_positive = model.nodes.probabilities > 0
    columns = select_rows(model.nodes.columns, is_positive)
    p, indices = model.nodes.probabilities[is_positive], []
    for index, constraint in enumerate(model.tilt.constraints):
        # A fact about a rare event is meant to be carried by that event.
        has_event = any(node.operation in BOOLEAN_OPERATIONS for node in constraint.feature.walk())
        if model.multipliers[index] and not has_event:
            feature = constraint.feature(columns)
            deviations = p * np.abs(feature - p @ feature)
            if deviations @ is_remote[is_positive] > _MIN_CARRIED_PROPORTION * deviations.sum():
                indices.append(index)
    return indices


def _compute_mean_and_std(values: FloatArray, weights: FloatArray) -> tuple[float, float]:
    values, weights = values[weights > 0], weights[weights > 0]
    total = weights.sum()
    mean = weights @ values / total
    with np.errstate(over="ignore"):  # a heavy tail has nodes beyond 1e154
        return float(mean), math.sqrt(weights @ (values - mean) ** 2 / total)
