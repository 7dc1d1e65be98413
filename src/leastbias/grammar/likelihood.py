"""The likelihood of the counts in tableaux: its protocol, and the fully observed case."""

from typing import Protocol

import numpy as np

from leastbias.core import (
    ConditionalLogit,
    LikelihoodEstimate,
    MultistartResult,
    compute_likelihood_supremum,
    maximize_likelihood,
)
from leastbias.errors import InputError
from leastbias.grammar.latent import MarginalLikelihood
from leastbias.grammar.regularization import Regularization
from leastbias.grammar.tableaux import Tableaux, validate_tableaux
from leastbias.types import FloatArray, IndexArray, ProgressCallback

# NumPy's multivariate hypergeometric sampler needs a smaller total.
_MAX_SAMPLED_TOKENS = 10**9


class Likelihood(Protocol):
    """What fitting, intervals and cross-validation need of a likelihood.

    Attributes
    ----------
    joint : ConditionalLogit
        The choice of a row within each tableau.
    is_concave : bool
        Whether every local maximum is a global one.
    """

    joint: ConditionalLogit
    is_concave: bool

    def replace_counts(self, counts: FloatArray) -> "Likelihood": ...

    def compute_log_likelihood(self, weights: FloatArray) -> float: ...

    def compute_information(self, weights: FloatArray) -> FloatArray:
        """Return the Hessian of minus the log likelihood."""

    def search_starts(
        self,
        regularization: Regularization,
        restarts: int | None = None,
        seed: int = 0,
        progress: ProgressCallback | None = None,
    ) -> MultistartResult[FloatArray] | None:
        """Return the local maxima from several starts, or None if the likelihood is concave."""

    def maximize(
        self, regularization: Regularization, initial: FloatArray | None = None
    ) -> LikelihoodEstimate:
        """Fit the weights. Unless the likelihood is concave, `initial` selects the maximum."""

    def maximize_profile(
        self, regularization: Regularization, initial: FloatArray
    ) -> tuple[float, float]:
        """Return the maximum log likelihood, and the same less the penalty.

        `initial` is the optimum from before one more weight was fixed.
        """


class ObservedLikelihood:
    """The likelihood of tableaux without hidden structure."""

    is_concave = True

    def __init__(self, joint: ConditionalLogit) -> None:
        self.joint = joint

    def replace_counts(self, counts: FloatArray) -> "ObservedLikelihood":
        return ObservedLikelihood(self.joint.replace_counts(counts))

    def compute_log_likelihood(self, weights: FloatArray) -> float:
        return self.joint.compute_log_likelihood(weights)

    def compute_information(self, weights: FloatArray) -> FloatArray:
        return self.joint.compute_information(weights)

    def search_starts(
        self,
        regularization: Regularization,
        restarts: int | None = None,
        seed: int = 0,
        progress: ProgressCallback | None = None,
    ) -> None:
        return None

    def maximize(
        self, regularization: Regularization, initial: FloatArray | None = None
    ) -> LikelihoodEstimate:
        return maximize_likelihood(self.joint, regularization, initial)

    def maximize_profile(
        self, regularization: Regularization, initial: FloatArray
    ) -> tuple[float, float]:
        if not regularization.has_penalty:  # the supremum costs less than weights that approach it
            supremum = compute_likelihood_supremum(self.joint, regularization, initial)
            return supremum, supremum
        weights, log_likelihood, _ = self.maximize(regularization, initial)
        return log_likelihood, log_likelihood - regularization.compute_penalty(weights)


def create_likelihood(tableaux: Tableaux) -> Likelihood:
    check_has_counts(tableaux)
    joint = ConditionalLogit(tableaux.violations, tableaux.counts, tableaux.sizes)
    if tableaux.parses is None:
        return ObservedLikelihood(joint)
    return MarginalLikelihood(tableaux, joint)


def check_has_counts(tableaux: Tableaux) -> None:
    if not np.count_nonzero(validate_tableaux(tableaux).counts):
        raise InputError(
            "Every count is 0 or missing, so no weights can be estimated. Put counts in the third "
            "column, named Frequency, or in a file given as `counts`.",
            parameter="counts",
        )


def get_token_counts(tableaux: Tableaux, parameter: str, method: str) -> IndexArray:
    """Return the counts as integers, for a `method` that samples single tokens."""
    if not tableaux.has_integer_counts or tableaux.counts.sum() >= _MAX_SAMPLED_TOKENS:
        message = f"{method} needs integer counts that add up to less than {_MAX_SAMPLED_TOKENS:,}."
        raise InputError(message, parameter=parameter)
    return tableaux.counts.astype(np.intp)
