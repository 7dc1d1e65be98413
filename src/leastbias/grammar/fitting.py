"""Maximum-likelihood fitting of a grammar, and its result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from leastbias.core import LOG_LIKELIHOOD_GAP, MultistartResult
from leastbias.grammar.likelihood import Likelihood, create_likelihood
from leastbias.grammar.model import Grammar
from leastbias.grammar.regularization import (
    PerConstraint,
    Regularization,
    ScalarOrVector,
    create_regularization,
)
from leastbias.grammar.rendering.numbers import format_decimal
from leastbias.grammar.tableaux import Tableaux
from leastbias.grammar.uncertainty import (
    Identifiability,
    Optimum,
    compute_drop_costs,
    compute_intervals,
    compute_standard_errors,
    find_identifiability,
)
from leastbias.notes import collect_notes
from leastbias.plots.grammar import draw_fit
from leastbias.report import Report, ReportTable, format_count, format_list
from leastbias.types import BoolArray, FloatArray, PathLike, ProgressCallback

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Intervals = dict[str, tuple[float, float]]


def fit(
    tableaux: Tableaux,
    *,
    sigma: PerConstraint | None = None,
    mu: PerConstraint = 0.0,
    l1: PerConstraint = 0.0,
    negative: bool = False,
    fixed: Mapping[str, float] | None = None,
    bias: PathLike | None = None,
    convention: str | None = None,
    restarts: int | None = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> "FittedGrammar":
    """Maximize Σ count·ln p − Σ (w − mu)² / (2 sigma²) − Σ l1·|w|, where p ∝ exp(−w·violations).

    Of several maximizers, that of minimum norm is returned.

    Parameters
    ----------
    tableaux : Tableaux
    sigma, mu : float, sequence or mapping, optional
        A Gaussian prior: one value, one for each constraint, or values by name. By default there
        is none.
    l1 : float, sequence or mapping
        The penalty on absolute values, which sets weights to exactly zero.
    negative : bool
        Whether weights may be negative.
    fixed : mapping, optional
        Weights that are not fitted, by name.
    bias : path, optional
        A file with mu and a spread for each constraint.
    convention : {"maxent.ot", "grammar-tool"}, optional
        The meaning of that spread, if the file's header does not state it.
    restarts : int, optional
        With hidden structure, the number of starts. By default the search stops at an exact fit,
        or after 100.
    seed : int
        The seed of those starts.
    progress : callable, optional
        Called with the number of completed starts and their total.

    Returns
    -------
    FittedGrammar

    Examples
    --------
    >>> fit(Tableaux.from_arrays([[0], [1]], counts=[70, 30], sizes=[2])).vector.round(4)
    array([0.8473])
    """
    likelihood = create_likelihood(tableaux)
    with collect_notes() as notes:
        regularization = create_regularization(
            tableaux,
            sigma=sigma,
            mu=mu,
            l1=l1,
            negative=negative,
            fixed=fixed,
            bias=bias,
            convention=convention,
        )
    search = likelihood.search_starts(regularization, restarts, seed, progress)
    estimate = likelihood.maximize(regularization, None if search is None else search.best.solution)
    estimate.multipliers.flags.writeable = False
    return FittedGrammar(
        constraints=tableaux.constraints,
        vector=estimate.multipliers,
        log_likelihood=estimate.log_likelihood,
        tableaux=tableaux,
        regularization=regularization,
        likelihood=likelihood,
        unbounded_mask=estimate.unbounded,
        search=search,
        input_notes=(*tableaux.notes, *notes),
    )


@dataclass(frozen=True, eq=False, repr=False)
class FittedGrammar(Grammar):
    """The result of `fit`. Diagnostics are computed when they are first requested.

    Attributes
    ----------
    log_likelihood : float
        The natural logarithm, without the penalty. It is the supremum if there is no maximum.
    tableaux : Tableaux
        The training data.
    regularization : Regularization
        `sigma`, `mu`, `l1`, `negative` and `fixed`, in the order of `constraints`.
    search : MultistartResult or None
        With hidden structure, the local maxima and the number of starts that reached each.
    """

    log_likelihood: float
    tableaux: Tableaux
    regularization: Regularization
    likelihood: Likelihood
    unbounded_mask: BoolArray
    search: MultistartResult[FloatArray] | None
    input_notes: tuple[str, ...]

    @property
    def unbounded(self) -> tuple[str, ...]:
        """The constraints whose weights diverge, because the likelihood has no maximum."""
        return self._select_names(self.unbounded_mask)

    @property
    def unidentified(self) -> tuple[str, ...]:
        """The constraints whose weights can change with no effect on the observed tableaux."""
        return self._select_names(self._identifiability.unidentified_mask)

    @property
    def confounded(self) -> tuple[tuple[str, ...], ...]:
        """The unidentified constraints, in the groups within which they trade off."""
        return tuple(map(self._select_names, self._identifiability.group_masks))

    @property
    def parameters(self) -> int:
        """The number of free weights, or combinations of them, that the data identify."""
        return self._identifiability.rank

    @property
    def standard_errors(self) -> dict[str, float]:
        """From the Hessian: NaN if a weight is fixed or held at 0, and inf if it has no limit."""
        return self._label_values(self._errors)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """The notes on the input files, followed by those that qualify the weights."""
        notes = list(self.input_notes)
        if self.unbounded:
            notes.append(
                f"Unbounded: {format_list(self.unbounded)}. The likelihood keeps increasing "
                f"with these weights, so those of minimum norm within {LOG_LIKELIHOOD_GAP:g} of "
                "its supremum are shown. A sigma bounds them."
            )
        if constant_names := [group[0] for group in self.confounded if len(group) == 1]:
            notes.append(
                f"Unidentified: {format_list(constant_names)}. No observed tableau has candidates "
                "that differ in these violations, so the data do not determine the weight."
            )
        if groups := [format_list(group) for group in self.confounded if len(group) > 1]:
            selection = "those of minimum norm are shown"
            if self.regularization.has_penalty:
                selection = "the prior or penalty selects among them"
            notes.append(
                f"Unidentified: {'; '.join(groups)}. Other weights for these constraints give the "
                f"same predictions, and {selection}."
            )
        if not self.tableaux.has_integer_counts:
            notes.append("The counts are not integers, so errors and intervals lack a sample size.")
        if self.search is not None:
            status = "It is the global one" if self.search.proven else "A higher one may exist"
            notes.append(
                f"Hidden structure: {self.search.best.agreed} of "
                f"{format_count(self.search.starts, 'start')} reached this maximum. {status}."
            )
        return tuple(notes)

    def intervals(
        self,
        level: float = 0.95,
        *,
        bootstrap: int = 0,
        seed: int = 0,
        progress: ProgressCallback | None = None,
    ) -> Intervals:
        """Compute a confidence interval for each weight.

        It is weight ± z·SE where all weights are interior, and otherwise from the profile
        likelihood.

        Parameters
        ----------
        level : float
            The coverage.
        bootstrap : int
            If positive, use the percentiles of this many refits to resampled tokens.
        seed : int
            The seed of the bootstrap.
        progress : callable, optional
            Called with the number of completed steps and their total.

        Returns
        -------
        dict
            The lower and upper bound, by constraint name.
        """
        bounds = compute_intervals(self._optimum, self._errors, level, bootstrap, seed, progress)
        return {name: (lower, upper) for name, (lower, upper) in self._label_values(bounds).items()}

    def drop_costs(self, *, progress: ProgressCallback | None = None) -> dict[str, float]:
        """Return the log likelihood lost by leaving each constraint out and refitting the rest."""
        return self._label_values(compute_drop_costs(self._optimum, progress))

    def plot(self, path: PathLike | None = None, intervals: Intervals | None = None) -> "Figure":
        """Draw the weights with their intervals, and observed against predicted proportions."""
        bounds = np.array(list((intervals or self.intervals()).values()))
        agreement = self.tableau().compute_agreement()
        return draw_fit(path, self.constraints, self.vector, bounds, agreement)

    def as_dict(self) -> dict[str, Any]:
        """Return the content of ``leastbias grammar fit --json``."""
        content: dict[str, Any] = {
            "weights": self.weights,
            "log_likelihood": self.log_likelihood,
            "standard_errors": self.standard_errors,
            "unbounded": self.unbounded,
            "unidentified": self.unidentified,
            "confounded": self.confounded,
        }
        if self.search is not None:
            content["restarts"] = {
                "starts": self.search.starts,
                "agreed": self.search.best.agreed,
                "proven": self.search.proven,
            }
        return content | {"notes": self.notes}

    def build_report(
        self, intervals: Intervals | None = None, costs: Mapping[str, float] | None = None
    ) -> Report:
        columns = {
            "Constraint": list(self.constraints),
            "Weight": [format_decimal(weight, 4) for weight in self.vector],
            "SE": [format_decimal(error, 4) if error < math.inf else "" for error in self._errors],
        }
        if intervals:
            columns["From"] = [format_decimal(lower, 3) for lower, _ in intervals.values()]
            columns["To"] = [format_decimal(upper, 3) for _, upper in intervals.values()]
        if costs:
            columns["Cost to drop"] = [format_decimal(cost, 3) for cost in costs.values()]
        flag_masks = {
            "fixed": ~self._optimum.free_mask,
            "unbounded": self.unbounded_mask,
            "unidentified": self._identifiability.unidentified_mask,
        }
        columns[""] = [
            ", ".join(flag for flag, mask in flag_masks.items() if mask[index])
            for index in range(len(self.vector))
        ]
        rows = list(zip(*columns.values(), strict=True))
        table = ReportTable(list(columns), rows, "l" + "r" * (len(columns) - 2) + "l")
        log_likelihood = format_decimal(self.log_likelihood, 6)
        summary = f"Log likelihood {log_likelihood}, with {self._describe_penalty()}."
        return [*self.tableaux.build_report(), table, summary, *self.notes]

    @cached_property
    def _optimum(self) -> Optimum:
        return Optimum(
            self.tableaux, self.likelihood, self.regularization, self.vector, self.log_likelihood
        )

    @cached_property
    def _identifiability(self) -> Identifiability:
        return find_identifiability(self._optimum)

    @cached_property
    def _errors(self) -> FloatArray:
        unidentified_mask = self._identifiability.unidentified_mask
        return compute_standard_errors(self._optimum, self.unbounded_mask, unidentified_mask)

    def _select_names(self, mask: BoolArray) -> tuple[str, ...]:
        return tuple(self.constraints[index] for index in np.flatnonzero(mask))

    def _describe_penalty(self) -> str:
        parameters: dict[str, ScalarOrVector] = {}
        if np.any(self.regularization.precision):
            parameters |= {"mu": self.regularization.mu, "sigma": self.regularization.sigma}
        if np.any(self.regularization.l1):
            parameters["l1"] = self.regularization.l1
        descriptions = []
        for name, values in parameters.items():
            first, *others = np.unique(values)
            descriptions.append(f"{name} by constraint" if others else f"{name} {first:g}")
        return format_list(descriptions) or "no prior"

    def _get_metadata(self) -> dict[str, Any]:
        def to_json_value(values: ScalarOrVector) -> Any:
            if isinstance(values, np.ndarray):
                items = self._label_values(values).items()
                return {name: to_json_value(value) for name, value in items}
            return values if values < math.inf else None

        return {
            "log_likelihood": self.log_likelihood,
            "observations": float(self.tableaux.counts.sum()),
            "unbounded": self.unbounded,
            "unidentified": self.unidentified,
            "fixed": self._select_names(~self._optimum.free_mask),
            "negative": self.regularization.negative,
            "mu": to_json_value(self.regularization.mu),
            "sigma": to_json_value(self.regularization.sigma),
            "l1": to_json_value(self.regularization.l1),
        }

    def _get_training_data(self) -> Tableaux:
        return self.tableaux
