"""The result of `reweight`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from leastbias.report import Report, Reportable
from leastbias.types import FloatArray, PathLike
from leastbias.weighting.balance import BalanceLine, iter_balance_lines
from leastbias.weighting.degeneracy import iter_degeneracy_notes
from leastbias.weighting.estimates import Estimate, compute_estimate
from leastbias.weighting.export import choose_column_name, create_weighted_frame, write_weighted
from leastbias.weighting.fitting import Fit
from leastbias.weighting.groups import prefix_message
from leastbias.weighting.options import ReweightOptions, as_list
from leastbias.weighting.reporting import build_weighting_report
from leastbias.weighting.sources import RowSource
from leastbias.weighting.summary import WeightSummary, summarize_weights
from leastbias.weighting.table_view import RowFilter, TableView
from leastbias.weighting.variance import SampleDesign

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Reweighting(Reportable):
    """Weights for a table's rows, as `reweight` returns them.

    Treated rows keep their base weights, and enter no summary statistic. For a streamed table,
    each attribute costs a pass when it is first read.

    Attributes
    ----------
    weights : ndarray
    effective_sample_size, design_effect, divergence, residual : float
    balance : tuple of BalanceLine
    multipliers : ndarray
    spread : WeightSummary
    notes : tuple of str
    streamed : bool
    """

    _source: RowSource
    _fits: tuple[Fit, ...]
    _options: ReweightOptions
    _input_paths: tuple[PathLike, ...]
    _fit_notes: tuple[str, ...]

    @cached_property
    def weights(self) -> FloatArray:
        """One for each row of the table, in order. The array is read-only."""
        column_names = self._fits[0].group.rows.filter_column_names
        column_names += {name for fit in self._fits for name in fit.calibrated.column_names}
        parts = self._source.map_partitions(self._weight_function, column_names)
        if self.streamed:
            weights = np.empty(0)
            for part in parts:
                # Growing the array in place needs no second copy of it.
                weights.resize(len(weights) + len(part), refcheck=False)
                weights[len(weights) - len(part) :] = part
        else:
            weights = next(parts)
        weights.flags.writeable = False
        return weights

    @property
    def streamed(self) -> bool:
        """Whether the table is read in partitions, so that the weights are computed on demand."""
        return self._source.is_streamed

    @cached_property
    def spread(self) -> WeightSummary:
        """The number, sum, extremes and quantiles of the weights."""
        return summarize_weights(self._fits, self._options)

    @property
    def effective_sample_size(self) -> float:
        """Kish's (Σ w)² / Σ w²."""
        return self.spread.effective_size

    @property
    def design_effect(self) -> float:
        """The number of rows divided by `effective_sample_size`. It ignores clusters."""
        return self.spread.design_effect

    @property
    def divergence(self) -> float:
        """Σ p ln(p / q) in nats, for final and base weights p and q that each sum to one."""
        return self.spread.divergence

    @property
    def residual(self) -> float:
        """The largest residual of any constraint, in unweighted standard deviations."""
        return max(fit.calibrated.residual for fit in self._fits)

    @cached_property
    def balance(self) -> tuple[BalanceLine, ...]:
        """For each group: the matched terms, the facts, and then the margins' levels."""
        return tuple(line for fit in self._fits for line in iter_balance_lines(fit))

    @property
    def multipliers(self) -> FloatArray:
        """λ for each line of `balance`. A margin's are relative to its largest level."""
        return np.array([line.multiplier for line in self.balance])

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """How the input was read, what was rescaled, and whether the weights are degenerate."""
        notes = list(self._fit_notes)
        for fit in self._fits:
            calibrated, fact_indices = fit.calibrated, fit.solution.fact_indices
            active = np.flatnonzero(fit.solution.multipliers).tolist()
            features = [calibrated.features[index] for index in active]
            texts = [fit.facts[fact_indices[index]].text for index in active]
            for note in iter_degeneracy_notes(
                calibrated, fit.group.size.row_count, features, texts
            ):
                notes.append(prefix_message(fit.group.name, note))
        return tuple(notes)

    def estimate(
        self,
        outcome: str,
        *,
        of: str = "mean",
        clusters: str | None = None,
        strata: str | None = None,
        population: float | str | Mapping[Any, float] | None = None,
        where: str | Sequence[str] | None = None,
        skip_missing: bool = False,
    ) -> Estimate:
        """Estimate a weighted mean, total or difference, with its linearized standard error.

        Parameters
        ----------
        outcome : str
            A column or an expression.
        of : {"mean", "total", "difference"}
            A difference is the mean of the matched or treated rows minus the weighted mean.
        clusters, strata : str, optional
            Columns. Without `clusters`, each row is one.
        population : float, str or mapping, optional
            The number of clusters that the sample was drawn from: in all, or for each stratum
            as a column or a mapping from its label.
        where : str or sequence of str, optional
            Conditions, all of which hold in the subpopulation.
        skip_missing : bool
            Whether to leave out the rows with a missing value, which are otherwise an error.

        Returns
        -------
        Estimate

        Raises
        ------
        InputError
            If a value is missing, the subpopulation is empty, or a stratum has one cluster.
        """
        design = SampleDesign(clusters, strata, population)
        return compute_estimate(
            self._fits, outcome, of, design, as_list(where), skip_missing=skip_missing
        )

    def frame(self, column: str | None = None) -> Any:
        """Return the table with a column of weights.

        Parameters
        ----------
        column : str, optional
            The name of the new column. By default "weight", or "weight_2" if that is taken.

        Returns
        -------
        data frame
            Of the library that the table came from. A file or a dict gives a Polars frame, which
            is lazy if the table is streamed.
        """
        name = choose_column_name(self._source, column)
        return create_weighted_frame(self._source, name, self._weight_function)

    def write(self, path: PathLike, column: str | None = None) -> str:
        """Write the table's rows unchanged, with a column of weights.

        Parameters
        ----------
        path : str or os.PathLike
            Its suffix names the format: .csv, .tsv, .txt, .parquet, .xlsx, .sav or .dta.
        column : str, optional
            As for `frame`.

        Returns
        -------
        str
            The name of the new column.
        """
        name = choose_column_name(self._source, column)
        write_weighted(self._source, path, name, self._weight_function, self._input_paths)
        return name

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the balance before and after weighting, and a histogram of the weights.

        Parameters
        ----------
        path : str or os.PathLike, optional
            Where to save the figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from leastbias.plots.weighting import Imbalance, draw_weighting

        imbalances = [
            Imbalance(
                f"{line.group}, {line.name}" if line.group else line.name,
                line.compute_gap(line.before),
                line.compute_gap(line.after),
            )
            for line in self.balance
        ]
        summary = self.spread
        return draw_weighting(
            imbalances, summary.sample, summary.row_count, summary.effective_size, path
        )

    def build_report(self) -> Report:
        report = build_weighting_report(self._fits, self._options, self.balance, self.spread)
        return [*report, *self.notes]

    def as_dict(self) -> dict[str, Any]:
        """Return the statistics of the report, without the weights."""
        return {
            "rows": self.spread.row_count,
            "total": self.spread.total,
            "effective_sample_size": self.effective_sample_size,
            "design_effect": self.design_effect,
            "divergence": self.divergence,
            "residual": self.residual,
            "notes": self.notes,
            "multipliers": self.multipliers,
            "spread": self.spread.quantiles,
            "balance": [line.as_dict() for line in self.balance],
        }

    @property
    def _weight_function(self) -> Callable[[TableView], FloatArray]:
        """The weights of a whole partition, as a function that can be sent to a worker."""
        groups = [(fit.group.rows.filters, fit.calibrated.weight_function) for fit in self._fits]
        return partial(_compute_partition_weights, groups)


def _compute_partition_weights(
    groups: Sequence[tuple[Sequence[RowFilter], Callable[[TableView], Any]]], partition: TableView
) -> FloatArray:
    filters, compute_weights = groups[0]
    if not filters and len(partition):
        return compute_weights(partition)
    base_weights = partition.base_weights
    weights = np.ones(len(partition)) if base_weights is None else base_weights.copy()
    for filters, compute_weights in groups:
        if (view := partition.apply_filters(filters)) is not None:
            weights[view.row_indices] = compute_weights(view)
    return weights
