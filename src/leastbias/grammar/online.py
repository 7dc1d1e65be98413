"""Online learning, by the stochastic gradient ascent of Jäger (2007)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.likelihood import check_has_counts, create_likelihood
from leastbias.grammar.model import Grammar
from leastbias.grammar.regularization import (
    PerConstraint,
    Regularization,
    align_values,
    create_regularization,
)
from leastbias.grammar.rendering.numbers import format_decimal
from leastbias.grammar.tableaux import Tableaux
from leastbias.notes import collect_notes
from leastbias.plots.grammar import draw_learning
from leastbias.report import Report, ReportTable, format_count
from leastbias.types import FloatArray, IndexArray, PathLike, ProgressCallback
from leastbias.validation import check_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each maps the first and last plasticity, and the fraction of learning completed, to a plasticity.
SCHEDULES: dict[str, Callable[[float, float, FloatArray], FloatArray]] = {
    "geometric": lambda first, last, fraction: first * (last / first) ** fraction,
    "linear": lambda first, last, fraction: first + (last - first) * fraction,
    "constant": lambda first, last, fraction: np.full(len(fraction), float(first)),
}
# Larger values would run for days, or fill the memory with curves.
_MAX_TOTAL_TOKENS, _MAX_RUNS = 10**10, 1000
_MAX_PLASTICITY = 1e6
_DEFAULT_PLASTICITY_DECAY = 100
_CHECKPOINT_COUNT = 400
# Random numbers are drawn, and the penalty is applied, for this many tokens at a time.
_BATCH_SIZE = 256
# Keeps the logarithm of an exponential variate finite.
_MIN_VARIATE = 1e-300


@dataclass(frozen=True, eq=False, repr=False)
class Learning(Grammar):
    """The result of `learn`. Its weights are the final ones, averaged over the runs.

    Attributes
    ----------
    tableaux : Tableaux
        The training data.
    tokens : ndarray of int, of shape (checkpoints,)
        The number of updates before each checkpoint.
    curves : ndarray of shape (runs, checkpoints, constraints)
        The weights at each checkpoint.
    notes : tuple of str
    """

    tableaux: Tableaux
    tokens: IndexArray
    curves: FloatArray
    notes: tuple[str, ...]

    @cached_property
    def log_likelihoods(self) -> FloatArray:
        """The log likelihood of all the data, with shape (runs, checkpoints)."""
        likelihood = create_likelihood(self.tableaux)
        return np.apply_along_axis(likelihood.compute_log_likelihood, 2, self.curves)

    @property
    def log_likelihood(self) -> float:
        """The log likelihood at the final weights."""
        return self.score()

    @property
    def average_weights(self) -> dict[str, float]:
        """The mean over the second half of learning, which has less noise than the last update."""
        second_half = self.curves[:, 2 * self.tokens >= self.tokens[-1]]
        return self._label_values(second_half.mean(axis=(0, 1)))

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the weights and the log likelihood against the number of tokens."""
        return draw_learning(path, self.constraints, self.tokens, self.curves, self.log_likelihoods)

    def as_dict(self) -> dict[str, Any]:
        """Return the content of ``leastbias grammar learn --json``."""
        return {
            "weights": self.weights,
            "average_weights": self.average_weights,
            "log_likelihood": self.log_likelihood,
            "tokens": self.tokens,
            "curves": self.curves,
            "log_likelihoods": self.log_likelihoods,
            "notes": self.notes,
        }

    def build_report(self) -> Report:
        averages = np.array(list(self.average_weights.values()))
        columns = {"Final weight": self.vector, "Late average": averages}
        if len(self.curves) > 1:
            columns["SD over runs"] = self.curves[:, -1].std(axis=0, ddof=1)
        rows = [
            [name, *(format_decimal(value, 4) for value in values)]
            for name, *values in zip(self.constraints, *columns.values(), strict=True)
        ]
        run_count, token_count = len(self.curves), int(self.tokens[-1])
        return [
            f"{format_count(run_count, 'run')} of {format_count(token_count, 'token')}",
            ReportTable(["Constraint", *columns], rows, "l" + "r" * len(columns)),
            f"Log likelihood {format_decimal(self.log_likelihood, 6)} at the final weights.",
            *self.notes,
        ]

    def _get_training_data(self) -> Tableaux:
        return self.tableaux


def learn(
    tableaux: Tableaux,
    *,
    tokens: int = 100_000,
    plasticity: float = 0.1,
    final_plasticity: float | None = None,
    schedule: str = "geometric",
    start: PerConstraint = 0.0,
    runs: int = 1,
    seed: int = 0,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Learning:
    """Learn weights from one sampled token at a time.

    For each token the learner samples an output for its input, and adds plasticity × (sampled −
    observed violations) to the weights. With hidden structure it also samples a parse of the
    observed form.

    Parameters
    ----------
    tableaux : Tableaux
    tokens : int
        The number of updates in each run.
    plasticity, final_plasticity : float
        The first and last step size. By default the last is a hundredth of the first.
    schedule : {"geometric", "linear", "constant"}
        How the step size changes between them.
    start : float, sequence or mapping
        The initial weights.
    runs : int
        The number of independent learners.
    seed : int
    progress : callable, optional
        Called with the number of completed updates and their total.
    **options
        The options of `fit` for priors, signs and fixed weights. A prior acts as weight decay.

    Returns
    -------
    Learning
    """
    check_has_counts(tableaux)
    with collect_notes() as notes:
        regularization = create_regularization(tableaux, **options)
    if final_plasticity is None:
        final_plasticity = plasticity / _DEFAULT_PLASTICITY_DECAY
    check_choice("schedule", schedule, SCHEDULES)
    _check_positive("plasticity", plasticity, _MAX_PLASTICITY)
    _check_positive("final_plasticity", final_plasticity, _MAX_PLASTICITY)
    _check_positive("runs", runs, _MAX_RUNS)
    _check_positive("tokens", tokens, _MAX_TOTAL_TOKENS // runs)
    initial = _create_initial_weights(tableaux, start, regularization)

    checkpoints = np.unique(np.linspace(0, tokens, _CHECKPOINT_COUNT + 1).astype(np.intp))
    learner, rng = _Learner(tableaux, regularization), np.random.default_rng(seed)
    curves = np.tile(initial, (runs, len(checkpoints), 1))
    for run in range(runs):
        weights = initial.copy()
        for index in range(1, len(checkpoints)):
            stop = int(checkpoints[index])
            for first in range(checkpoints[index - 1], stop, _BATCH_SIZE):
                fractions = np.arange(first, min(first + _BATCH_SIZE, stop)) / max(tokens - 1, 1)
                plasticities = SCHEDULES[schedule](plasticity, final_plasticity, fractions)
                learner.update_weights(weights, plasticities, rng)
            curves[run, index] = weights
            if progress:
                progress(run * tokens + stop, runs * tokens)
    final_weights = curves[:, -1].mean(axis=0)
    all_notes = (*tableaux.notes, *notes)
    return Learning(tableaux.constraints, final_weights, tableaux, checkpoints, curves, all_notes)


def _check_positive(parameter: str, value: float, maximum: float) -> None:
    if not 0 < value <= maximum:
        message = f"`{parameter}` must be positive and at most {maximum:,.0f}; got {value:g}."
        raise InputError(message, parameter=parameter)


def _create_initial_weights(
    tableaux: Tableaux, start: PerConstraint, regularization: Regularization
) -> FloatArray:
    weights = np.full(len(tableaux.constraints), align_values("start", start, tableaux, 0.0))
    if weights.min() < 0 and not regularization.negative:
        message = "`start` has a negative weight. Allow negative weights, or start from 0 or above."
        raise InputError(message, parameter="start")
    if regularization.fixed is None:
        return weights
    return np.where(np.isnan(regularization.fixed), weights, regularization.fixed)


class _Learner:
    """Samples outputs by the Gumbel-max trick, which needs no exponential and no sum."""

    def __init__(self, tableaux: Tableaux, regularization: Regularization) -> None:
        self._regularization = regularization
        self._free_mask = regularization.get_free_mask(len(tableaux.constraints))
        is_bounded = self._free_mask & (not regularization.negative)
        self._lower_bounds = np.where(is_bounded, 0.0, -np.inf)
        observed_rows = np.flatnonzero(tableaux.counts)
        tableau_indices = tableaux.groups.labels[observed_rows]
        self._cumulative_counts = tableaux.counts[observed_rows].cumsum()
        self._sizes = tableaux.sizes[tableau_indices]
        # For each observed form: its tableau's violations, its row there, and its parses' rows.
        self._examples: list[tuple[FloatArray, int, IndexArray | None]] = []
        forms = tableaux.forms
        for row, index in zip(observed_rows.tolist(), tableau_indices.tolist(), strict=True):
            rows = slice(tableaux.spans[index].start, tableaux.spans[index].stop)
            parse_rows = None if tableaux.parses is None else np.flatnonzero(forms[rows] == row)
            self._examples.append((tableaux.violations[rows], row - rows.start, parse_rows))

    def update_weights(
        self, weights: FloatArray, plasticities: FloatArray, rng: "np.random.Generator"
    ) -> None:
        """Update `weights` in place, with one sampled token for each plasticity."""
        examples, lower_bounds = self._examples, self._lower_bounds
        total_count = self._cumulative_counts[-1]
        indices = self._cumulative_counts.searchsorted(rng.random(len(plasticities)) * total_count)
        noise_stops = self._sizes[indices].cumsum()
        noise = np.log(rng.standard_exponential(noise_stops[-1]) + _MIN_VARIATE)
        step_sizes, noise_start = np.outer(plasticities, self._free_mask), 0
        pairs = zip(indices.tolist(), noise_stops.tolist(), strict=True)
        for step, (index, noise_stop) in enumerate(pairs):
            violations, observed, parse_rows = examples[index]
            harmonies = violations.dot(weights)
            harmonies += noise[noise_start:noise_stop]
            sampled, noise_start = harmonies.argmin(), noise_stop
            if parse_rows is not None:
                observed = parse_rows[harmonies[parse_rows].argmin()]
            if sampled != observed:
                weights += step_sizes[step] * (violations[sampled] - violations[observed])
                np.maximum(weights, lower_bounds, out=weights)
        if self._regularization.has_penalty:
            # Each token bears an equal part of the penalty.
            self._apply_penalty(weights, plasticities.sum() / total_count * self._free_mask)

    def _apply_penalty(self, weights: FloatArray, step_sizes: FloatArray) -> None:
        """Decay exponentially towards mu, and soft-threshold for L1."""
        regularization = self._regularization
        weights += (weights - regularization.mu) * np.expm1(-step_sizes * regularization.precision)
        thresholds = step_sizes * regularization.l1
        weights -= np.clip(weights, -thresholds, thresholds)
        np.maximum(weights, self._lower_bounds, out=weights)
