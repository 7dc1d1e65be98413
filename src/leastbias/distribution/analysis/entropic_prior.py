"""The entropic prior: a distribution over the distributions that satisfy the facts.

Its density is ∝ exp(αS) / √(Πp), where S is minus the divergence from the prior (Skilling 1989,
in Maximum Entropy and Bayesian Methods, 45–52).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from leastbias.distribution.analysis.slice_sampler import SimplexDensity, draw_probabilities
from leastbias.distribution.discrete import DiscreteModel
from leastbias.distribution.points import RandomState, create_generator
from leastbias.errors import InputError
from leastbias.facts import Fact, compute_feature_matrix, stack_bounds
from leastbias.labels import align_by_label, get_labels
from leastbias.report import Report, Reportable, ReportTable
from leastbias.types import FloatArray, IndexArray
from leastbias.validation import as_real_array

# The number of moves, and the cost of each, grow with the number of outcomes.
_MAX_SAMPLED_OUTCOMES = 200
# An outcome with less probability at the maximum is treated as impossible.
_NEGLIGIBLE_PROBABILITY = 1e-250
# A vector of probabilities may differ from a sum of 1 by this much.
_SUM_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class EntropicPrior(Reportable):
    """The density ∝ exp(αS) / √(Πp) over vectors of probabilities.

    Exact facts hold in every sample. A noisy one weights it by exp(−residual² / 2σ²).

    Attributes
    ----------
    model : DiscreteModel
        The distribution of maximum entropy.
    facts : sequence of Fact
        They must be linear in p.
    alpha : float
    """

    model: DiscreteModel
    facts: Sequence[Fact]
    alpha: float

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, int | float | np.number) and 0 <= self.alpha < math.inf):
            message = f"`alpha` must be finite and not negative, not {self.alpha!r}."
            raise InputError(message, parameter="alpha")
        for fact in self.facts:
            if not fact.is_linear:
                message = f"The entropic prior needs facts linear in p, unlike {fact.text}."
                raise InputError(message, parameter="facts", location=repr(fact.text))

    @cached_property
    def _possible_indices(self) -> IndexArray:
        return np.flatnonzero(self.model.nodes.probabilities > _NEGLIGIBLE_PROBABILITY)

    @cached_property
    def _density(self) -> SimplexDensity:
        model, constraints = self.model, self.model.tilt.constraints
        is_possible = model.probabilities > _NEGLIGIBLE_PROBABILITY
        log_prior = (model.domain.log_prior - model.domain.log_prior_total)[is_possible]
        features = compute_feature_matrix(constraints, model.columns)[is_possible]
        return SimplexDensity(self.alpha, log_prior, features, *stack_bounds(constraints))

    def logpdf(self, probabilities: ArrayLike) -> FloatArray | float:
        """Return αS − Σ ln p / 2, which is not normalized.

        Parameters
        ----------
        probabilities : array_like of shape (..., outcomes)
            A Series, or the columns of a DataFrame, are matched to the outcomes by label.

        Returns
        -------
        ndarray or float
            −inf where the vector is not a distribution, or violates an exact fact.
        """
        support, density = self.model.support, self._density
        if get_labels(probabilities) is not None:
            by_outcome, outcomes = (
                getattr(probabilities, "T", probabilities),
                support.list_outcomes(),
            )
            probabilities = align_by_label("probabilities", by_outcome, outcomes, "outcomes").T
        vectors = as_real_array("probabilities", probabilities)
        if vectors.shape[-1:] != (support.size,):
            message = f"The last axis of `probabilities` must have length {support.size:,}."
            raise InputError(message, parameter="probabilities")
        p = vectors[..., self._possible_indices]
        is_valid = (vectors >= 0).all(axis=-1)
        for values in (vectors, p):
            is_valid &= np.abs(values.sum(axis=-1) - 1) < _SUM_TOLERANCE
        log_factor = density.compute_constraint_factor(p @ density.features)
        # The density has a pole at p = 0, and negative entries are masked.
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = self.alpha * (p * density.log_prior - xlogy(p, p)) - np.log(p) / 2
            logs = terms.sum(axis=-1) + log_factor
        return np.where(is_valid & (log_factor > -np.inf), logs, -np.inf)[()]

    def rvs(self, size: int = 2000, random_state: RandomState = 0) -> FloatArray:
        """Draw vectors of probabilities, each the last state of its own Markov chain.

        Parameters
        ----------
        size : int, optional
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        ndarray of shape (size, outcomes)
        """
        indices, mode = self._possible_indices, self.model.nodes.probabilities
        if not (isinstance(size, int | np.integer) and size >= 0):
            raise InputError(f"`size` must be a count, not {size!r}.", parameter="size")
        if len(indices) > _MAX_SAMPLED_OUTCOMES:
            message = (
                f"Sampling takes at most {_MAX_SAMPLED_OUTCOMES} outcomes, not {len(indices):,}."
            )
            raise InputError(message, parameter="support")
        samples, rng = np.zeros((size, len(mode))), create_generator(random_state)
        samples[:, indices] = draw_probabilities(self._density, mode[indices], size, rng)
        return samples

    @cached_property
    def _default_samples(self) -> FloatArray:
        return self.rvs()

    def mean(self) -> FloatArray:
        """Return the mean of each probability, from 2,000 seeded samples."""
        return self._default_samples.mean(axis=0)

    def std(self) -> FloatArray:
        """Return the standard deviation of each probability, from 2,000 seeded samples."""
        return self._default_samples.std(axis=0)

    def interval(self, confidence: float = 0.95) -> FloatArray:
        """Return the ends of a central interval for each probability, in shape (2, outcomes)."""
        if not 0 < confidence < 1:
            raise InputError("`confidence` must lie between 0 and 1.", parameter="confidence")
        levels = [(1 - confidence) / 2, (1 + confidence) / 2]
        return np.quantile(self._default_samples, levels, axis=0)

    def build_report(self) -> Report:
        columns = self.model.nodes.probabilities, self.mean(), self.std(), *self.interval()
        rows = [
            [str(outcome), *(f"{value:.4f}" for value in values)]
            for outcome, *values in zip(self.model.support.list_outcomes(), *columns, strict=True)
        ]
        header = ["outcome", "maximum", "mean", "sd", "2.5%", "97.5%"]
        return [f"The entropic prior with α = {self.alpha:g}:", ReportTable(header, rows, "lrrrrr")]
