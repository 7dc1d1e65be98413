"""The multiplicity of frequencies: the concentration theorem and the G-test.

After Jaynes (1982), Proc. IEEE 70, 939–952.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, chdtri, gammaln, xlogy

from leastbias.distribution.alignment import check_weights, parse_outcome_values
from leastbias.distribution.densities import UNIFORM_PRIOR
from leastbias.distribution.discrete import DiscreteModel
from leastbias.errors import InputError
from leastbias.facts import Fact, WeightedSample, compute_feature_matrix, solve_facts
from leastbias.report import Report, Reportable
from leastbias.types import FloatArray

# The usual rule: with a smaller expected count, the chi-squared approximation is rough.
_MIN_EXPECTED_COUNT = 5
_ROUGH_TEXT = f" This is rough, since some outcomes are expected under {_MIN_EXPECTED_COUNT} times."
# The conventional level. It chooses only the wording of the report.
_SIGNIFICANCE_LEVEL = 0.05
# Keeps the Pearson residual of an impossible outcome finite.
_TINY = 1e-300


@dataclass(frozen=True, repr=False)
class ConcentrationBand(Reportable):
    """The entropies of most sequences of trials whose frequencies satisfy the facts.

    With a prior, sequences are weighted by it, and the entropy is minus the divergence from it.

    Attributes
    ----------
    trials : int
    share : float
        The proportion of the sequences that lie in the band.
    width, lower, upper : float
        The band, in nats. `upper` is the maximum.
    degrees_of_freedom : int
    rough : bool
        Whether some expected count is too small for the chi-squared approximation.
    """

    trials: int
    share: float
    width: float
    lower: float
    upper: float
    degrees_of_freedom: int
    rough: bool

    def build_report(self) -> Report:
        text = (
            f"Of all runs of {self.trials:,} trials that fit the facts, {100 * self.share:g}% have "
            f"an entropy within {self.width:.3g} nats of the maximum."
        )
        return [text + _ROUGH_TEXT if self.rough else text]

    def as_dict(self) -> dict[str, Any]:
        """Return the result as the dict that `--json` prints."""
        return {
            "trials": self.trials,
            "share": self.share,
            "width": self.width,
            "lower": self.lower,
            "upper": self.upper,
            "degrees_of_freedom": self.degrees_of_freedom,
            "rough": self.rough,
        }


@dataclass(frozen=True, repr=False)
class CountTest(Reportable):
    """A G-test of counts against the best fit of the same statistics.

    Attributes
    ----------
    statistic : float
        G, which is 2N times the entropy that the counts lack.
    degrees_of_freedom : int
    p_value : float
    surprise : number, str or tuple
        The outcome with the largest Pearson residual.
    rough : bool
        Whether some expected count is too small for the chi-squared approximation.
    """

    statistic: float
    degrees_of_freedom: int
    p_value: float
    surprise: float | str | tuple[float | str, ...]
    rough: bool

    def build_report(self) -> Report:
        text = (
            f"2N·ΔH = {self.statistic:.4g} on {self.degrees_of_freedom} degrees of freedom, "
            f"p = {self.p_value:.2g}. "
        )
        if self.p_value < _SIGNIFICANCE_LEVEL:
            text += f"The counts need a further fact. They depart most at {self.surprise!r}."
        else:
            text += "The facts are enough to explain the counts."
        return [text + _ROUGH_TEXT if self.rough else text]


def compute_band(
    model: DiscreteModel, facts: Sequence[Fact], multipliers: FloatArray, trials: int, share: float
) -> ConcentrationBand:
    """2N·ΔH has the chi-squared distribution as N grows."""
    _check_trials(trials)
    if not 0 < share < 1:
        raise InputError(f"`share` must lie between 0 and 1, not {share}.", parameter="share")
    for fact, multiplier in zip(facts, multipliers, strict=True):
        is_active_inequality = multiplier and fact.has_target and fact.lower < fact.upper
        if fact.noise or is_active_inequality:
            message = f"The concentration theorem needs exact facts, unlike {fact.text}."
            raise InputError(message, parameter="facts", location=repr(fact.text))
    dof = _count_degrees_of_freedom(model)
    width = float(chdtri(dof, 1 - share)) / (2 * trials) if dof else 0.0
    upper = model.entropy if model.prior is UNIFORM_PRIOR else 0.0 - model.divergence
    is_rough = _has_small_expected_count(model, trials)
    return ConcentrationBand(trials, share, width, upper - width, upper, dof, is_rough)


def compare_multiplicities(model: DiscreteModel, rival: ArrayLike, trials: int) -> float:
    """Return ln W(p) − ln W(rival), with W(f) = N! Π m^(N·f) / Π (N·f)!."""
    _check_trials(trials)
    rival_frequencies = _parse_counts("rival", rival, model)
    log_prior = model.prior.evaluate_checked(model.support.columns)

    def compute_log_multiplicity(frequencies: FloatArray) -> float:
        counts = trials * frequencies / frequencies.sum()
        return float(counts[counts > 0] @ log_prior[counts > 0] - gammaln(counts + 1).sum())

    log_multiplicity = compute_log_multiplicity(model.nodes.probabilities)
    return log_multiplicity - compute_log_multiplicity(rival_frequencies)


def run_count_test(model: DiscreteModel, facts: Sequence[Fact], raw_counts: ArrayLike) -> CountTest:
    """Refit the statistics of `facts` to the counts, and test whether entropy is still missing."""
    counts, domain = _parse_counts("counts", raw_counts, model), model.domain
    impossible_counts = counts.copy()
    impossible_counts[domain.allowed_rows] = 0
    if impossible_counts.any():
        (outcome,) = model.support.list_outcomes([int(impossible_counts.argmax())])
        return CountTest(math.inf, 0, 0.0, outcome, False)
    total = counts.sum()
    sample = WeightedSample(domain.columns, counts[domain.allowed_rows] / total)
    refitted_facts = [fact.with_target(fact.evaluate(sample)) for fact in facts]
    for fact in refitted_facts:
        if not math.isfinite(fact.lower):
            raise InputError(f"{fact.name} is undefined for `counts`.", parameter="counts")
    fit = solve_facts(refitted_facts, domain).distribution
    log_expected = math.log(total) + fit.outcome_log_probabilities[counts > 0]
    statistic = max(2 * float(xlogy(counts, counts).sum() - counts[counts > 0] @ log_expected), 0.0)
    dof = _count_degrees_of_freedom(fit)
    p_value = float(chdtrc(dof, statistic)) if dof else 1.0
    expected = total * fit.nodes.probabilities
    residuals = np.abs(counts - expected) / np.sqrt(expected + _TINY)
    (outcome,) = model.support.list_outcomes([int(residuals.argmax())])
    return CountTest(statistic, dof, p_value, outcome, _has_small_expected_count(fit, total))


def _count_degrees_of_freedom(model: DiscreteModel) -> int:
    """Return the number of directions in which frequencies can move while the facts hold."""
    active = [
        constraint
        for constraint, multiplier in zip(model.tilt.constraints, model.multipliers, strict=True)
        # The constraints of `tilt` have no bounds.
        if multiplier or constraint.lower == constraint.upper or math.isinf(constraint.target)
    ]
    features = compute_feature_matrix(active, model.columns)[model.log_probabilities > -np.inf]
    differences = features - features[0]
    scale = np.abs(differences).max(axis=0)
    rank = 0
    if scale.any():
        rank = int(np.linalg.matrix_rank(differences[:, scale > 0] / scale[scale > 0]))
    return len(features) - 1 - rank


def _has_small_expected_count(model: DiscreteModel, trials: float) -> bool:
    min_probability = model.probabilities[model.log_probabilities > -np.inf].min()
    return bool(trials * min_probability < _MIN_EXPECTED_COUNT)


def _check_trials(trials: int) -> None:
    if not (isinstance(trials, int | float | np.number) and 1 <= trials < math.inf):
        raise InputError(f"`trials` must be at least 1, not {trials!r}.", parameter="trials")


def _parse_counts(name: str, values: ArrayLike, model: DiscreteModel) -> FloatArray:
    counts = parse_outcome_values(name, values, model.support, fill_value=0)
    check_weights(name, counts)
    if not counts.any():
        raise InputError(f"`{name}` is zero for every outcome.", parameter=name)
    return counts.ravel()
