"""Comparison of grammars fitted to the same data: information criteria and likelihood ratios."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leastbias.core import LOG_LIKELIHOOD_GAP
from leastbias.errors import InputError
from leastbias.grammar.fitting import FittedGrammar
from leastbias.grammar.nesting import AlignedFit, align_rows, classify_nesting
from leastbias.grammar.rendering.numbers import format_decimal
from leastbias.plots.grammar import draw_criteria
from leastbias.report import Report, Reportable, ReportTable
from leastbias.types import PathLike
from leastbias.validation import check_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CRITERION_NAMES = ("AIC", "AICc", "BIC")


class ModelScore(NamedTuple):
    """A model's information criteria, and its Akaike weight under each.

    `aicc` is infinite if there are too few observations.
    """

    name: str
    parameters: int
    log_likelihood: float
    aic: float
    aicc: float
    bic: float
    aic_weight: float
    aicc_weight: float
    bic_weight: float

    @property
    def criteria(self) -> tuple[float, float, float]:
        return self.aic, self.aicc, self.bic

    @property
    def criterion_weights(self) -> tuple[float, float, float]:
        return self.aic_weight, self.aicc_weight, self.bic_weight

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "parameters": self.parameters,
            "log_likelihood": self.log_likelihood,
            "aic": self.aic,
            "aicc": self.aicc,
            "bic": self.bic,
            "aic_weight": self.aic_weight,
            "aicc_weight": self.aicc_weight,
            "bic_weight": self.bic_weight,
        }


class RatioTest(NamedTuple):
    """A likelihood-ratio test of two nested models.

    `statistic` is twice the difference in log likelihood. `at_bound` is whether a weight is tested
    at its bound of zero.
    """

    smaller: str
    larger: str
    statistic: float
    degrees_of_freedom: int
    p_value: float
    at_bound: bool

    def as_dict(self) -> dict[str, Any]:
        return {
            "smaller": self.smaller,
            "larger": self.larger,
            "statistic": self.statistic,
            "degrees_of_freedom": self.degrees_of_freedom,
            "p_value": self.p_value,
            "at_bound": self.at_bound,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reportable):
    """The result of `compare`.

    Attributes
    ----------
    models : tuple of ModelScore
    tests : tuple of RatioTest
    notes : tuple of str
        They include the reason why any pair of models has no test.
    """

    models: tuple[ModelScore, ...]
    tests: tuple[RatioTest, ...]
    notes: tuple[str, ...]

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw each model's difference from the best, by each criterion."""
        values = np.array([model.criteria for model in self.models])
        return draw_criteria(path, [model.name for model in self.models], _CRITERION_NAMES, values)

    def as_dict(self) -> dict[str, Any]:
        """Return the content of ``leastbias grammar compare --json``."""
        return {
            "models": [model.as_dict() for model in self.models],
            "tests": [test.as_dict() for test in self.tests],
            "notes": self.notes,
        }

    def build_report(self) -> Report:
        header = ["Model", "Parameters", "Log likelihood"]
        for name in _CRITERION_NAMES:
            header += [name, "weight"]
        rows = list(map(_format_score, self.models))
        tables = [ReportTable(header, rows, "l" + "r" * (len(header) - 1))]
        if self.tests:
            rows = list(map(_format_test, self.tests))
            tables.append(ReportTable(["Smaller", "Larger", "χ²", "df", "p"], rows, "llrrr"))
        return [*tables, *self.notes]


def _format_score(model: ModelScore) -> list[str]:
    cells = [model.name, str(model.parameters), format_decimal(model.log_likelihood, 3)]
    for criterion, weight in zip(model.criteria, model.criterion_weights, strict=True):
        cells.append(format_decimal(criterion, 2) if math.isfinite(criterion) else "")
        cells.append(format_decimal(weight, 3) if math.isfinite(weight) else "")
    return cells


def _format_test(test: RatioTest) -> list[str]:
    statistic, p_value = format_decimal(test.statistic, 3), f"{test.p_value:.3g}"
    return [test.smaller, test.larger, statistic, str(test.degrees_of_freedom), p_value]


def compare(
    fits: Mapping[str, FittedGrammar] | Sequence[FittedGrammar], *, against: str | None = None
) -> Comparison:
    """Score each fit, and test every pair in which one model is a special case of the other.

    With k parameters and n observations, AIC = 2k − 2LL, AICc = AIC + 2k(k+1)/(n−k−1) and
    BIC = k ln n − 2LL. A model's weight is proportional to exp(−criterion/2).

    Parameters
    ----------
    fits : mapping or sequence of FittedGrammar
        Two or more fits to the same candidates and counts, in any order of rows.
    against : str, optional
        The name of a model. Only the pairs that include it are tested.

    Returns
    -------
    Comparison
    """
    if not isinstance(fits, Mapping):
        fits = {f"model {number}": fit for number, fit in enumerate(fits, 1)}
    if len(fits) < 2:
        message = "A comparison needs two or more models: several files, or --drop."
        raise InputError(message, parameter="fits")
    if against is not None:
        check_choice("against", against, fits)
    aligned_fits = _align_fits(fits)
    tests, skip_notes = [], []
    for first, second in combinations(sorted(fits, key=lambda name: fits[name].parameters), 2):
        if against not in (None, first, second):
            continue
        is_nested, at_bound = classify_nesting(aligned_fits[first], aligned_fits[second])
        # With as many parameters, one model may still reach what the other's signs forbid.
        is_reverse_nested = (
            fits[first].parameters == fits[second].parameters
            and classify_nesting(aligned_fits[second], aligned_fits[first]).is_nested
        )
        if is_nested == is_reverse_nested:
            reason = "they are equivalent" if is_nested else "they are not nested"
            skip_notes.append(f"No test of {second} against {first}: {reason}.")
        else:
            smaller, larger = (first, second) if is_nested else (second, first)
            tests.append(_test_ratio(fits, smaller, larger, at_bound))
    input_notes = dict.fromkeys(note for fit in fits.values() for note in fit.input_notes)
    notes = (*input_notes, *_list_caveats(list(fits.values()), tests), *skip_notes)
    return Comparison(_score_models(fits), tuple(tests), notes)


def _align_fits(fits: Mapping[str, FittedGrammar]) -> dict[str, AlignedFit]:
    reference_name = next(iter(fits))
    aligned_fits = {}
    for name, fit in fits.items():
        rows = align_rows(fits[reference_name].tableaux, fit.tableaux)
        if rows is None:
            raise InputError(
                f"{reference_name} and {name} have different candidates or counts. Likelihoods can "
                "be compared only on the same data.",
                parameter="fits",
            )
        aligned_fits[name] = AlignedFit(fit, rows)
    return aligned_fits


def _score_models(fits: Mapping[str, FittedGrammar]) -> tuple[ModelScore, ...]:
    n = float(next(iter(fits.values())).tableaux.counts.sum())
    criteria = np.empty((len(fits), len(_CRITERION_NAMES)))
    for index, fit in enumerate(fits.values()):
        k, deviance = fit.parameters, -2 * fit.log_likelihood
        correction = 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else math.inf
        criteria[index] = (
            deviance + 2 * k,
            deviance + 2 * k + correction,
            deviance + k * math.log(n),
        )
    with np.errstate(invalid="ignore"):  # AICc may be infinite for every model
        differences = criteria.min(axis=0) - criteria
    likelihoods = np.exp(differences / 2)
    rows = np.hstack([criteria, likelihoods / likelihoods.sum(axis=0)]).tolist()
    return tuple(
        ModelScore(name, fit.parameters, fit.log_likelihood, *row)
        for (name, fit), row in zip(fits.items(), rows, strict=True)
    )


def _test_ratio(
    fits: Mapping[str, FittedGrammar], smaller: str, larger: str, at_bound: bool
) -> RatioTest:
    statistic = max(2 * (fits[larger].log_likelihood - fits[smaller].log_likelihood), 0.0)
    degrees_of_freedom = fits[larger].parameters - fits[smaller].parameters
    if not degrees_of_freedom:  # the models differ only by a sign constraint
        degrees_of_freedom, at_bound = 1, True
    p_value = _compute_p_value(statistic, degrees_of_freedom, at_bound)
    return RatioTest(smaller, larger, statistic, degrees_of_freedom, p_value, at_bound)


def _compute_p_value(statistic: float, degrees_of_freedom: int, at_bound: bool) -> float:
    """At a bound, average the tails of χ²(df − 1) and χ²(df), which is exact for one weight."""
    from scipy.special import chdtrc

    if statistic < LOG_LIKELIHOOD_GAP:
        return 1.0
    tail = float(chdtrc(degrees_of_freedom, statistic))
    if not at_bound:
        return tail
    lower_tail = float(chdtrc(degrees_of_freedom - 1, statistic)) if degrees_of_freedom > 1 else 0.0
    return (tail + lower_tail) / 2


def _list_caveats(fits: list[FittedGrammar], tests: list[RatioTest]) -> list[str]:
    caveats = []
    if any(test.at_bound for test in tests):
        caveats.append(
            "p allows for weights tested at their bound of zero: it is halved for one, and "
            "conservative for more."
        )
    if any(fit.unidentified for fit in fits):
        caveats.append("Unidentified constraints count as fewer parameters.")
    if any(fit.unbounded for fit in fits):
        caveats.append("Some weights are unbounded, so the criteria and tests are approximate.")
    if any(fit.regularization.has_penalty for fit in fits):
        caveats.append("These criteria and tests assume fits with no prior or penalty.")
    if not fits[0].tableaux.has_integer_counts:
        caveats.append("The counts are not integers, so these statistics lack a sample size.")
    return caveats
