"""The result of `maxent` and `tilt`: a facade over a `Model` and the modules that analyse it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from leastbias.distribution.conditioning import (
    compute_posterior,
    convert_to_prior,
    evaluate_on_null_event,
)
from leastbias.distribution.densities import LogDensity
from leastbias.distribution.density_parser import DensityLike, parse_log_density
from leastbias.distribution.diagnostics import check_underflow
from leastbias.distribution.discrete import DiscreteModel, require_discrete
from leastbias.distribution.domains import create_domain
from leastbias.distribution.frozen import FrozenDistribution
from leastbias.distribution.model import AccurateMeasure
from leastbias.distribution.reporting import (
    Summary,
    build_distribution_report,
    convert_to_dict,
    format_formula,
)
from leastbias.distribution.support import Support
from leastbias.errors import InputError
from leastbias.facts import Fact, WeightedSample, compute_statistic_range, parse_fact
from leastbias.facts.expressions import apply_operation, subtract_constant
from leastbias.notes import collect_notes
from leastbias.report import Report, Reportable
from leastbias.solution import convert_entropy
from leastbias.types import FloatArray, PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastbias.distribution.analysis.concentration import ConcentrationBand, CountTest
    from leastbias.distribution.analysis.entropic_prior import EntropicPrior


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(FrozenDistribution, Reportable):
    """The distribution p(x) = m(x) exp(−λ·f(x)) / Z, or that times a likelihood.

    It has the methods of a frozen scipy.stats distribution.

    Attributes
    ----------
    facts : sequence of Fact
    multipliers : ndarray of shape (facts,)
        Minus the derivative of the divergence in each target; infinite on the boundary.
    fact_indices : sequence of int
        For each linear constraint of the model, the fact that it expresses.
    rivals : tuple of float
        For each other local maximum that was found, how many nats lower it is.
    log_evidence : float or None
        After `update`, the logarithm of `evidence`.
    data : WeightedSample or None
        The observations from which facts took their targets.
    notes : tuple of str
        How the input was read, and what qualifies the result.
    """

    facts: Sequence[Fact]
    multipliers: FloatArray
    fact_indices: Sequence[int] = ()
    rivals: tuple[float, ...] = ()
    log_evidence: float | None = None
    data: WeightedSample | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.multipliers.flags.writeable = False

    @property
    def probabilities(self) -> FloatArray:
        """On a finite support, one for each of `outcomes`."""
        return require_discrete(self.model, "probabilities").nodes.probabilities

    @property
    def log_probabilities(self) -> FloatArray:
        """The logarithms of `probabilities`, exact also where those underflow."""
        return require_discrete(self.model, "log_probabilities").outcome_log_probabilities

    @property
    def outcomes(self) -> list[Any]:
        """On a finite support, the values, or tuples with the last variable changing fastest."""
        return require_discrete(self.model, "outcomes").support.list_outcomes()

    def entropy(self, base: float | None = None) -> float:
        """Return −Σ p log p, or its integral, in nats unless a `base` is given."""
        return convert_entropy(self.model.entropy, base)

    @property
    def maximum_entropy(self) -> float:
        """The entropy of the uniform distribution on the support, in nats. It may be infinite."""
        return self.model.support.log_volume

    @property
    def divergence(self) -> float:
        """The Kullback–Leibler divergence from the prior, normalized if it can be, in nats."""
        return self.model.divergence

    @property
    def log_partition(self) -> float:
        """ln Z, with the prior as it was given: by default, 1 for each outcome."""
        return self.model.log_partition

    @property
    def residual(self) -> float:
        """The largest residual of a fact, in standard deviations of its feature."""
        return self.model.tilt.residual

    @property
    def evidence(self) -> float | None:
        """After `update`, the probability of the observation under the prior."""
        if self.log_evidence is None:
            return None
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_evidence))

    @cached_property
    def reached(self) -> FloatArray:
        """The value of each fact's statistic."""
        # A fact from a SciPy constraint needs the probabilities themselves.
        model = self.model
        measure = model if isinstance(model, DiscreteModel) else AccurateMeasure(model)
        return np.array([fact.evaluate(measure) for fact in self.facts])

    @cached_property
    def ranges(self) -> list[tuple[float, float] | None]:
        """The values that each fact's statistic could take on its own, or None if not known."""
        domain = create_domain(self.model.support, self.model.prior, self.model.tilt.constraints)
        return [compute_statistic_range(fact.statistic, domain) for fact in self.facts]

    @cached_property
    def covariance(self) -> FloatArray:
        """That of the facts' features, which is minus the Jacobian of `reached` in λ."""
        constraints = dict(zip(self.fact_indices, self.model.tilt.constraints, strict=True))
        features = [constraints[index].feature for index in range(len(self.facts))]
        centered = list(map(subtract_constant, features, self.model.compute_expectations(features)))
        rows, columns = np.triu_indices(len(features))
        pairs = zip(rows, columns, strict=True)
        products = [apply_operation("*", centered[row], centered[column]) for row, column in pairs]
        matrix = np.zeros((len(features), len(features)))
        matrix[rows, columns] = matrix[columns, rows] = self.model.compute_expectations(products)
        return matrix

    @cached_property
    def formula(self) -> str:
        """The unnormalized density as text, such as "p(x) ∝ exp(-0.5 x)"."""
        return format_formula(self.model, is_posterior=self.log_evidence is not None)

    @cached_property
    def family(self) -> str | None:
        """The usual name of a distribution on ranges, such as "Normal(3, 2)", if it has one."""
        if self.model.support.finite_axes:
            return None
        from leastbias.distribution.analysis.families import identify_family

        return identify_family(self.model)

    def evaluate(self, statistic: str) -> float:
        """Return the value of a statistic.

        Parameters
        ----------
        statistic : str
            The left side of a fact, such as ``"P(x > 3 | y == 'a')"``.

        Returns
        -------
        float

        Raises
        ------
        InputError
            If `statistic` is invalid, or its condition is impossible.
        NotConverged
            If an integral converges too slowly for floating point.
        """
        fact = parse_fact(statistic, self.model.support.variables)
        if fact.has_target:
            message = f"`statistic` must have no target, as in {fact.name}."
            raise InputError(message, parameter="statistic")
        if fact.conditions and not self.model.compute_expectations(fact.conditions).all():
            return evaluate_on_null_event(self.model, fact)
        return fact.evaluate(AccurateMeasure(self.model))

    def update(self, likelihood: DensityLike, *, log: bool = False) -> "Distribution":
        """Return the posterior, by Bayes' rule.

        Parameters
        ----------
        likelihood : array_like, str, callable, distribution or dict
            The probability of the observation given each outcome, in any form of a prior.
        log : bool, optional
            Whether `likelihood` gives logarithms.

        Returns
        -------
        Distribution
            With its `evidence`.

        Raises
        ------
        InputError
            If `likelihood` is invalid, or is zero or underflows wherever the posterior would lie.
        NoMaximum
            If the product has no finite integral.
        """
        with collect_notes() as notes:
            factor = parse_log_density(likelihood, self.model.support, "likelihood", is_log=log)
        model = compute_posterior(self.model, factor)
        check_underflow(model, "likelihood" if factor.underflow_margins else "prior")
        log_evidence = model.log_partition
        return Distribution(model, (), np.zeros(0), log_evidence=log_evidence, notes=tuple(notes))

    def to_log_density(self, support: Support) -> LogDensity:
        """Return this distribution as a prior on `support`."""
        return convert_to_prior(self.model, support)

    def concentration(self, trials: int, share: float = 0.95) -> "ConcentrationBand":
        """Apply Jaynes's concentration theorem, on a finite support.

        Parameters
        ----------
        trials : int
            The length of each sequence of outcomes.
        share : float, optional
            The proportion of the sequences that satisfy the facts which the band contains.

        Returns
        -------
        ConcentrationBand
        """
        from leastbias.distribution.analysis.concentration import compute_band

        model = require_discrete(self.model, "concentration")
        return compute_band(model, self.facts, self.multipliers, trials, share)

    def log_ways(self, rival: "ArrayLike | Distribution", trials: int) -> float:
        """Return the log ratio of the multiplicities of these frequencies and of others.

        Parameters
        ----------
        rival : array_like or Distribution
            Frequencies on any scale, one for each outcome.
        trials : int

        Returns
        -------
        float
        """
        from leastbias.distribution.analysis.concentration import compare_multiplicities

        model = require_discrete(self.model, "log_ways")
        if isinstance(rival, Distribution):
            support = model.support
            rival = np.exp(rival.to_log_density(support).evaluate(support.columns))
            if not math.isclose(rival.sum(), 1):
                message = "`rival` has other outcomes than this distribution."
                raise InputError(message, parameter="rival")
        return compare_multiplicities(model, rival, trials)

    def test(self, counts: ArrayLike) -> "CountTest":
        """Run a G-test of whether observed counts need a fact beyond these.

        Parameters
        ----------
        counts : array_like, Series or dict
            One for each outcome. With labels, an omitted outcome has a count of 0.

        Returns
        -------
        CountTest
        """
        from leastbias.distribution.analysis.concentration import run_count_test

        return run_count_test(require_discrete(self.model, "test"), self.facts, counts)

    def entropic_prior(self, alpha: float) -> "EntropicPrior":
        """Return the density ∝ exp(αS) / √(Πp) over all distributions that satisfy the facts.

        Parameters
        ----------
        alpha : float
            The concentration about the maximum; not negative.

        Returns
        -------
        EntropicPrior
        """
        from leastbias.distribution.analysis.entropic_prior import EntropicPrior

        return EntropicPrior(require_discrete(self.model, "entropic_prior"), self.facts, alpha)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the distribution over the histogram of any data, and save it if `path` is given."""
        from leastbias.distribution.plot_data import plot_models

        label = "maximum entropy" if self.log_evidence is None else "posterior"
        return plot_models({label: (self.model, self.data)}, path, family=self.family)

    def build_report(self) -> Report:
        return build_distribution_report(self.model, self._summarize())

    def as_dict(self) -> dict[str, Any]:
        """Return the result as the dict that `--json` prints."""
        return convert_to_dict(self.model, self._summarize())

    def _summarize(self) -> Summary:
        return Summary(
            facts=self.facts,
            values=self.reached,
            multipliers=self.multipliers,
            local_optimum_gaps=self.rivals,
            family=self.family,
            evidence=self.evidence,
            log_evidence=self.log_evidence,
            notes=self.notes,
        )
