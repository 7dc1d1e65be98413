"""Selection of sigma by k-fold cross-validation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.likelihood import create_likelihood, get_token_counts
from leastbias.grammar.regularization import create_regularization
from leastbias.grammar.rendering.numbers import format_decimal
from leastbias.grammar.tableaux import Tableaux
from leastbias.notes import collect_notes
from leastbias.plots.grammar import draw_validation
from leastbias.report import Report, Reportable, ReportTable
from leastbias.types import FloatArray, IndexArray, PathLike, ProgressCallback
from leastbias.validation import check_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_SIGMAS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)
FOLD_UNITS = ("token", "tableau")
_MIN_FOLDS, _DEFAULT_FOLDS, _MAX_FOLDS = 2, 10, 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Reportable):
    """The result of `validate`.

    Attributes
    ----------
    sigmas : tuple of float
        In increasing order.
    held_out : ndarray of shape (sigmas, folds)
        Each fold's log likelihood under the fit to the other folds.
    training : ndarray of shape (sigmas, folds)
        That fit's log likelihood on its training data.
    by : {"token", "tableau"}
    notes : tuple of str
    """

    sigmas: tuple[float, ...]
    held_out: FloatArray
    training: FloatArray
    by: str
    notes: tuple[str, ...]

    @property
    def log_likelihoods(self) -> FloatArray:
        """For each sigma, the held-out log likelihood of all the data."""
        return self.held_out.sum(axis=1)

    @property
    def best_sigma(self) -> float:
        """The sigma with the highest held-out log likelihood."""
        return self.sigmas[int(self.log_likelihoods.argmax())]

    @property
    def standard_errors(self) -> FloatArray:
        """The error of each sigma's difference from the best, from its variance between folds."""
        differences = self.held_out - self.held_out[self.log_likelihoods.argmax()]
        return differences.std(axis=1, ddof=1) * math.sqrt(differences.shape[1])

    @property
    def _training_log_likelihoods(self) -> FloatArray:
        """Scaled to the size of all the data, each part of which is in all folds but one."""
        return self.training.sum(axis=1) / (self.training.shape[1] - 1)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the training and held-out log likelihoods against sigma."""
        training = self._training_log_likelihoods
        return draw_validation(path, self.sigmas, self.log_likelihoods, training)

    def as_dict(self) -> dict[str, Any]:
        """Return the content of ``leastbias grammar validate --json``."""
        return {
            "sigmas": self.sigmas,
            "log_likelihoods": self.log_likelihoods,
            "standard_errors": self.standard_errors,
            "best_sigma": self.best_sigma,
            "held_out": self.held_out,
            "training": self.training,
            "notes": self.notes,
        }

    def build_report(self) -> Report:
        columns = {
            "Training": self._training_log_likelihoods,
            "Held out": self.log_likelihoods,
            "Behind best": self.log_likelihoods.max() - self.log_likelihoods,
            "SE": self.standard_errors,
        }
        rows = [
            [f"{sigma:g}", *(format_decimal(value, 3) for value in values)]
            for sigma, *values in zip(self.sigmas, *columns.values(), strict=True)
        ]
        summary = f"Best: sigma {self.best_sigma:g}."
        if len(rows) > 1 and self.best_sigma in {self.sigmas[0], self.sigmas[-1]} - {math.inf}:
            summary += " It is at the end of the range tried, so a better one may lie beyond."
        return [
            f"Log likelihood over {self.held_out.shape[1]} folds, by {self.by}",
            ReportTable(["Sigma", *columns], rows, "rrrrr"),
            summary,
            *self.notes,
        ]


def validate(
    tableaux: Tableaux,
    sigmas: Sequence[float] = DEFAULT_SIGMAS,
    *,
    folds: int | None = None,
    by: str = "token",
    seed: int = 0,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Validation:
    """Split the data into folds, and score each fold under a fit to the others.

    Parameters
    ----------
    tableaux : Tableaux
    sigmas : sequence of float
        The values to try. ``inf`` means no prior.
    folds : int, optional
        By default 10, or the number of tokens or tableaux if that is smaller.
    by : {"token", "tableau"}
        Whether single observations or whole tableaux are held out.
    seed : int
    progress : callable, optional
        Called with the number of completed folds and their total.
    **options
        `mu`, `l1`, `negative` and `fixed`, as in `fit`.

    Returns
    -------
    Validation
    """
    likelihood = create_likelihood(tableaux)
    sorted_sigmas = tuple(sorted(set(map(float, np.atleast_1d(sigmas)))))
    if not sorted_sigmas:
        raise InputError("`sigmas` must hold at least one value.", parameter="sigmas")
    with collect_notes() as notes:
        regularizations = [
            create_regularization(tableaux, sigma=sigma, **options) for sigma in sorted_sigmas
        ]
    fold_count = _resolve_fold_count(tableaux, folds, by)
    held_out, training = np.empty((2, len(sorted_sigmas), fold_count))
    for fold, counts in enumerate(iter_folds(tableaux, fold_count, by, seed)):
        test_likelihood = likelihood.replace_counts(counts)
        training_likelihood = likelihood.replace_counts(tableaux.counts - counts)
        initial = None
        for index, regularization in enumerate(regularizations):
            estimate = training_likelihood.maximize(regularization, initial)
            held_out[index, fold] = test_likelihood.compute_log_likelihood(estimate.multipliers)
            training[index, fold] = estimate.log_likelihood
            if likelihood.is_concave:  # otherwise each sigma needs its own search
                initial = estimate.multipliers
        if progress:
            progress(fold + 1, fold_count)
    return Validation(sorted_sigmas, held_out, training, by, (*tableaux.notes, *notes))


def iter_folds(tableaux: Tableaux, fold_count: int, by: str, seed: int) -> Iterator[FloatArray]:
    """Yield the counts of each fold. Folds differ in size by at most one token or tableau."""
    rng = np.random.default_rng(seed)
    remaining_units = _count_units(tableaux, by)
    for remaining_folds in range(fold_count, 0, -1):
        fold_size = int(remaining_units.sum()) // remaining_folds
        units = rng.multivariate_hypergeometric(remaining_units, fold_size)
        remaining_units = remaining_units - units
        if by == "token":
            yield units.astype(float)
        else:
            yield tableaux.counts * units[tableaux.groups.labels]


def _count_units(tableaux: Tableaux, by: str) -> IndexArray:
    """Return the number of tokens in each row, or 1 for each observed tableau."""
    check_choice("by", by, FOLD_UNITS)
    if by == "token":
        return get_token_counts(tableaux, "by", "Validation by token, unlike that by tableau,")
    return (tableaux.groups.counts > 0).astype(np.intp)


def _resolve_fold_count(tableaux: Tableaux, folds: int | None, by: str) -> int:
    unit_count = int(_count_units(tableaux, by).sum())
    if folds is None:
        folds = max(_MIN_FOLDS, min(unit_count, _DEFAULT_FOLDS))
    if not _MIN_FOLDS <= folds <= min(unit_count, _MAX_FOLDS):
        raise InputError(
            f"`folds` is {folds:,}, but must be from {_MIN_FOLDS} to {_MAX_FOLDS:,}, with at most "
            f"one for each observed {by}, of which there are {unit_count:,}.",
            parameter="folds",
        )
    return folds
