"""The marginal likelihood with hidden structure, which sums over each overt form's parses."""

from functools import cached_property

import numpy as np

from leastbias.core import (
    LOG_LIKELIHOOD_GAP,
    MAX_DENSE_HESSIAN_FEATURES,
    OBJECTIVE_ROUNDOFF,
    TOLERANCE,
    ConditionalLogit,
    LatentLikelihood,
    LikelihoodEstimate,
    MultistartResult,
    maximize_latent_likelihood,
    maximize_likelihood,
    maximize_multistart,
)
from leastbias.errors import InputError
from leastbias.grammar.regularization import Regularization
from leastbias.grammar.tableaux import Tableaux
from leastbias.types import FloatArray, ProgressCallback

_DEFAULT_START_COUNT = 100
_MAX_START_COUNT = 100_000
# A random start's mean weight, times the constraint's range of violations.
_MEAN_SCALED_START = 20.0
# Starts agree if their log likelihoods differ by less than this, clipped to a range per token.
_SEARCH_TOLERANCE = 1e-2
_SEARCH_TOLERANCE_RANGE = (1e-10, 1e-3)
# A start stops when a step gains less than the search tolerance divided by this.
_STEPS_PER_TOLERANCE = 30
# Beyond this scaled weight the likelihood is too flat for a start to leave its ridge.
_MAX_SCALED_RESTART = 5.0
# A parse this far above the best harmony of its tableau has under 1e-9 of its probability.
_NEGLIGIBLE_HARMONY_GAP = 21.0
# Rows this close to mattering join the working set too, which saves refits.
_WORKING_SET_MARGIN = 5.0
# Relative to a form's best parse: the odds of a tie, and of a parse whose limit is zero.
_MIN_TIED_ODDS, _MIN_NONZERO_ODDS = 0.5, 1e-7
# An EM step that loses more than this moved to another optimum, and is discarded.
_MAX_EM_LOSS = 10 * LOG_LIKELIHOOD_GAP


class MarginalLikelihood:
    """The log likelihood Σ count·ln Σ_parses p, as a `Likelihood`.

    With each count put on one parse, it is the log likelihood of choosing that parse among all
    rows (`joint`), less that of choosing it among the parses of its form (`conditional`).
    """

    is_concave = False

    def __init__(self, tableaux: Tableaux, joint: ConditionalLogit) -> None:
        if len(tableaux.constraints) > MAX_DENSE_HESSIAN_FEATURES:
            raise InputError(
                f"Hidden structure takes at most {MAX_DENSE_HESSIAN_FEATURES:,} constraints.",
                parameter="tableaux",
            )
        self.tableaux, self.joint = tableaux, joint
        forms, counts = tableaux.forms, tableaux.counts
        rows = np.flatnonzero(counts[forms])
        self._observed_rows = rows[np.argsort(forms[rows], kind="stable")]
        self.conditional = ConditionalLogit(
            tableaux.violations[self._observed_rows],
            counts[self._observed_rows],
            np.unique(forms[rows], return_counts=True)[1],
        )
        self._total_count = float(counts.sum())
        lower, upper = np.multiply(_SEARCH_TOLERANCE_RANGE, self._total_count)
        self._search_tolerance = float(np.clip(_SEARCH_TOLERANCE, lower, upper))

    @cached_property
    def upper_bound(self) -> float:
        """The log likelihood of predicting every observed proportion exactly."""
        counts, proportions = self.tableaux.counts, self.tableaux.observed_proportions
        return float(counts[counts > 0] @ np.log(proportions[counts > 0]))

    def replace_counts(self, counts: FloatArray) -> "MarginalLikelihood":
        tableaux = self.tableaux.replace_counts(counts)
        return MarginalLikelihood(tableaux, self.joint.replace_counts(counts))

    def compute_log_likelihood(self, weights: FloatArray) -> float:
        joint_value = self.joint.compute_log_likelihood(weights)
        return min(joint_value - self.conditional.compute_log_likelihood(weights), 0.0)

    def compute_information(self, weights: FloatArray) -> FloatArray:
        joint_information = self.joint.compute_information(weights)
        return joint_information - self.conditional.compute_information(weights)

    def search_starts(
        self,
        regularization: Regularization,
        restarts: int | None = None,
        seed: int = 0,
        progress: ProgressCallback | None = None,
    ) -> MultistartResult[FloatArray]:
        """Start from zero, then from random weights; by default, until the upper bound is met."""
        if restarts is not None and not 1 <= restarts <= _MAX_START_COUNT:
            message = f"`restarts` must be from 1 to {_MAX_START_COUNT:,}; got {restarts:,}."
            raise InputError(message, parameter="restarts")
        scale = self.joint.scale
        min_increase = self._search_tolerance / self._total_count / _STEPS_PER_TOLERANCE

        def run_start(index: int, rng: np.random.Generator) -> tuple[FloatArray, float]:
            initial = rng.exponential(1.0, len(scale))
            if regularization.negative:
                initial *= rng.choice([-1, 1], len(scale))
            if index == 0:
                initial[:] = 0.0
            initial = initial * _MEAN_SCALED_START / scale
            return self._run_start(regularization, initial, min_increase)

        return maximize_multistart(
            run_start,
            restarts or _DEFAULT_START_COUNT,
            seed=seed,
            tolerance=self._search_tolerance,
            upper_bound=np.inf if restarts else self.upper_bound,
            progress=progress,
        )

    def maximize(
        self, regularization: Regularization, initial: FloatArray | None = None
    ) -> LikelihoodEstimate:
        """Converge on a local maximum, and finish with one step of EM.

        That step selects the weights of minimum norm, and finds the unbounded ones.
        """
        if initial is None:
            initial = self.search_starts(regularization).best.solution
        is_near_bound = (
            self.compute_log_likelihood(initial) > self.upper_bound - self._search_tolerance
        )
        if is_near_bound and not regularization.has_penalty:
            # If the best parses alone explain the data exactly, no iteration is needed.
            estimate = self._run_em_step(regularization, initial, _MIN_TIED_ODDS)
            if estimate.log_likelihood > self.upper_bound - 2 * LOG_LIKELIHOOD_GAP:
                return estimate._replace(log_likelihood=self.upper_bound)
        weights = self._maximize_local(regularization, initial, OBJECTIVE_ROUNDOFF)
        log_likelihood = self.compute_log_likelihood(weights)
        if np.all(regularization.precision):
            return LikelihoodEstimate(weights, log_likelihood, np.zeros(len(weights), bool))
        # A parse whose probability tends to zero must get no count, or no weight would diverge.
        estimate = self._run_em_step(regularization, weights, _MIN_NONZERO_ODDS)
        loss = log_likelihood - estimate.log_likelihood
        loss += regularization.compute_penalty(estimate.multipliers)
        if loss - regularization.compute_penalty(weights) > _MAX_EM_LOSS:
            return LikelihoodEstimate(weights, log_likelihood, estimate.unbounded)
        if regularization.has_penalty:
            return estimate
        return estimate._replace(log_likelihood=max(estimate.log_likelihood, log_likelihood))

    def maximize_profile(
        self, regularization: Regularization, initial: FloatArray
    ) -> tuple[float, float]:
        """Start from `initial`, from shrunk and shifted copies of it, and from zero."""
        max_scaled_weight = np.abs(initial * self.joint.scale).max(initial=1.0)
        fixed = regularization.fixed
        starts = [
            initial,
            initial * min(1.0, _MAX_SCALED_RESTART / max_scaled_weight),
            initial + (0.0 if fixed is None else np.abs(np.nan_to_num(fixed)).max()),
            np.zeros(len(initial)),
        ]

        def run_start(index: int, _: np.random.Generator) -> tuple[FloatArray, float]:
            return self._run_start(regularization, starts[index], TOLERANCE)

        best = maximize_multistart(run_start, len(starts), upper_bound=self.upper_bound).best
        return self.compute_log_likelihood(best.solution), best.value

    def _run_start(
        self, regularization: Regularization, initial: FloatArray, min_increase: float
    ) -> tuple[FloatArray, float]:
        weights = self._maximize_local(regularization, initial, min_increase)
        penalty = regularization.compute_penalty(weights)
        return weights, self.compute_log_likelihood(weights) - penalty

    def _maximize_local(
        self, regularization: Regularization, initial: FloatArray, min_increase: float
    ) -> FloatArray:
        likelihood = LatentLikelihood(self.joint, self.conditional, self.upper_bound)
        return maximize_latent_likelihood(likelihood, regularization, initial, min_increase)

    def _run_em_step(
        self, regularization: Regularization, weights: FloatArray, min_odds: float
    ) -> LikelihoodEstimate:
        """Fit to the expected counts of the parses, on a working set of the probable rows."""
        violations, groups = self.tableaux.violations, self.tableaux.groups
        counts = self._compute_expected_counts(weights, min_odds)
        working_set = counts > 0
        estimate: LikelihoodEstimate | None = None
        while True:
            harmonies = violations @ weights
            margins = harmonies - harmonies[groups.find_argmin(harmonies)][groups.labels]
            margins -= _NEGLIGIBLE_HARMONY_GAP + np.log1p(self._total_count)
            if estimate is not None and (margins[~working_set] > 0).all():
                return estimate._replace(log_likelihood=self.compute_log_likelihood(weights))
            working_set |= margins < _WORKING_SET_MARGIN
            rows = np.flatnonzero(working_set)
            model = ConditionalLogit(violations[rows], counts[rows], groups.select_rows(rows).sizes)
            estimate = maximize_likelihood(model, regularization)
            weights = estimate.multipliers

    def _compute_expected_counts(self, weights: FloatArray, min_odds: float) -> FloatArray:
        """Divide each form's count among its parses with at least `min_odds` against the best."""
        forms = self.conditional.segments
        harmonies = self.tableaux.violations[self._observed_rows] @ weights
        odds = np.exp(harmonies[forms.find_argmin(harmonies)][forms.labels] - harmonies)
        odds[odds < min_odds] = 0.0
        counts = np.zeros(len(self.tableaux.counts))
        counts[self._observed_rows] = odds * (forms.counts / forms.compute_sums(odds))[forms.labels]
        return counts
