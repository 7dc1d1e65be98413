"""Tableaux with their predictions, laid out once for every output format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.data import iter_formatted_rows
from leastbias.grammar.rendering.markup import (
    POINTING_HAND,
    CandidateView,
    TableauView,
    render_html,
    render_latex,
    render_markdown,
)
from leastbias.grammar.rendering.spreadsheet import TIE_RATIO, write_solver_sheet
from leastbias.grammar.tableaux import Tableaux
from leastbias.io.files import atomic_write, validate_output_path
from leastbias.plots.grammar import Agreement, draw_agreement, draw_probabilities, draw_weight_sweep
from leastbias.report import Report, Reportable, ReportTable, format_list, render_text
from leastbias.types import BoolArray, FloatArray, PathLike
from leastbias.validation import check_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEXT_FORMATS_BY_SUFFIX = {".txt": "text", ".tex": "latex", ".html": "html", ".md": "markdown"}
_FORMATS_BY_SUFFIX = {**_TEXT_FORMATS_BY_SUFFIX, ".xlsx": "workbook"}
TEXT_FORMATS = tuple(_TEXT_FORMATS_BY_SUFFIX.values())
_MAX_PLOTTED_CANDIDATES = 40
# A sweep runs past the largest weight by this factor, and on until the odds have changed by e⁵.
_SWEEP_OVERSHOOT, _SWEEP_LOG_ODDS = 1.5, 5
# Keeps 0 · log 0 at 0.
_MIN_PROBABILITY = 1e-300


@dataclass(frozen=True, eq=False, repr=False)
class Display(Reportable):
    """Tableaux under given weights, for a terminal, a notebook or a file. See `Grammar.tableau`.

    Attributes
    ----------
    tableaux : Tableaux
    weights : ndarray
        In the order of the columns of `tableaux`.
    temperature : float
        Divides every harmony.
    digits : int
        The number of decimals.
    compact : bool
        Whether each tableau omits the constraints that none of its candidates violates.
    short_names : bool
        Whether constraints are shown by their short names.
    """

    tableaux: Tableaux
    weights: FloatArray
    temperature: float = 1.0
    digits: int = 2
    compact: bool = False
    short_names: bool = False

    @cached_property
    def harmonies(self) -> FloatArray:
        """Σ weight·violations for each row."""
        return self.tableaux.compute_harmonies(self.weights)

    @cached_property
    def probabilities(self) -> FloatArray:
        """The probability of each row. With hidden structure, that is of each parse."""
        return self._compute_probabilities(self.harmonies)

    @cached_property
    def winners(self) -> BoolArray:
        """The most probable overt forms of each tableau, each at its most probable parses."""
        groups, forms = self.tableaux.groups, self.tableaux.forms
        form_probabilities = self.tableaux.sum_by_form(self.probabilities)
        tableau_maxima = np.maximum.reduceat(form_probabilities, groups.starts)[groups.labels]
        form_maxima = np.zeros(len(forms))
        np.maximum.at(form_maxima, forms, self.probabilities)
        is_best_parse = self.probabilities >= TIE_RATIO * form_maxima[forms]
        return is_best_parse & (form_probabilities >= TIE_RATIO * tableau_maxima)

    @cached_property
    def entropies(self) -> FloatArray:
        """Each tableau's entropy over its overt forms, in bits."""
        return self._compute_entropies(self.probabilities)

    def compute_agreement(self) -> Agreement:
        """Return the predicted and observed proportion of each overt form in observed tableaux."""
        tableaux = self.tableaux
        totals = tableaux.groups.counts_by_row
        mask = (totals > 0) & (tableaux.forms == np.arange(len(totals)))
        predicted = tableaux.sum_by_form(self.probabilities)
        return Agreement(predicted[mask], tableaux.observed_proportions[mask], totals[mask])

    def compute_weight_sweep(
        self, constraint: str, point_count: int = 200
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Increase one weight from zero, with the others fixed.

        Returns
        -------
        values : ndarray of shape (point_count,)
        probabilities : ndarray of shape (point_count, candidates)
        entropies : ndarray of shape (point_count, tableaux)
        """
        index = self.tableaux.constraint_lookup.get_index(constraint)
        violations, weight = self.tableaux.violations[:, index], self.weights[index]
        starts = self.tableaux.groups.starts
        ranges = np.maximum.reduceat(violations, starts) - np.minimum.reduceat(violations, starts)
        max_value = _SWEEP_OVERSHOOT * np.abs(self.weights).max()
        max_value += _SWEEP_LOG_ODDS * self.temperature / (ranges.max() or 1.0)
        values = np.linspace(min(0.0, _SWEEP_OVERSHOOT * weight), max_value, point_count)
        harmonies = (self.harmonies + (value - weight) * violations for value in values)
        probabilities = np.array(list(map(self._compute_probabilities, harmonies)))
        return values, probabilities, np.array(list(map(self._compute_entropies, probabilities)))

    def plot(self, path: PathLike | None = None, *, vary: str | None = None) -> "Figure":
        """Draw observed against predicted proportions, or without counts, the predictions.

        Parameters
        ----------
        path : path, optional
            Where to save the figure.
        vary : str, optional
            A constraint. Draw instead the first tableau that it affects, as its weight increases.
        """
        tableaux = self.tableaux
        if vary is not None:
            return self._plot_weight_sweep(path, vary)
        if tableaux.counts.any():
            return draw_agreement(path, self.compute_agreement())
        probabilities = self.probabilities[:_MAX_PLOTTED_CANDIDATES]
        labels = [
            f"{tableaux.inputs[tableaux.groups.labels[row]]} → {tableaux.candidates[row]}"
            for row in range(len(probabilities))
        ]
        return draw_probabilities(path, labels, probabilities)

    def render(self, format_name: str = "text", *, fragment: bool = False) -> str:
        """Return the tableaux as text or markup.

        Parameters
        ----------
        format_name : {"text", "latex", "html", "markdown"}
            LaTeX is for XeLaTeX or LuaLaTeX.
        fragment : bool
            For LaTeX and HTML, return only the tables and not a whole document.
        """
        check_choice("format_name", format_name, TEXT_FORMATS)
        if format_name == "latex":
            return render_latex(self._iter_views(), fragment=fragment)
        if format_name == "html":
            return render_html(self._iter_views(), fragment=fragment)
        if format_name == "markdown":
            return render_markdown(self._iter_views())
        return render_text(self.build_report()) + "\n"

    def write(self, path: PathLike, *, fragment: bool = False) -> None:
        """Write .tex, .html, .md or .txt as `render` does, or .xlsx with live formulas."""
        validate_output_path(path, self.tableaux.sources)
        format_name = get_format_name(path)
        if format_name == "workbook":
            write_solver_sheet(self.tableaux, self.weights, self.temperature, path)
            return
        with atomic_write(path) as temporary_path:
            temporary_path.write_text(self.render(format_name, fragment=fragment), "utf-8")

    def build_report(self) -> Report:
        return list(map(_build_table, self._iter_views()))

    def _repr_html_(self) -> str:
        return self.render("html", fragment=True)

    def _compute_probabilities(self, harmonies: FloatArray) -> FloatArray:
        return np.exp(self.tableaux.compute_log_probabilities(harmonies, self.temperature))

    def _compute_entropies(self, probabilities: FloatArray) -> FloatArray:
        form_probabilities = np.maximum(self.tableaux.sum_by_form(probabilities), _MIN_PROBABILITY)
        terms = -probabilities * np.log2(form_probabilities)
        return np.maximum(self.tableaux.groups.compute_sums(terms), 0.0)

    def _plot_weight_sweep(self, path: PathLike | None, constraint: str) -> "Figure":
        index = self.tableaux.constraint_lookup.get_index(constraint, parameter="vary")
        violations, groups = self.tableaux.violations[:, index], self.tableaux.groups
        is_different = violations != violations[groups.starts][groups.labels]
        tableau = self.tableaux.take(int(groups.labels[is_different.argmax()]))
        display = Display(tableau, self.weights, self.temperature)
        values, probabilities, entropies = display.compute_weight_sweep(constraint)
        return draw_weight_sweep(
            path,
            title=tableau.inputs[0],
            constraint=tableau.constraints[index],
            weight=self.weights[index],
            values=values,
            candidates=tableau.parses or tableau.candidates,
            probabilities=probabilities,
            entropies=entropies[:, 0],
        )

    def _iter_views(self) -> Iterator[TableauView]:
        tableaux, forms = self.tableaux, self.tableaux.forms
        names = (self.short_names and tableaux.short_names) or tableaux.constraints
        labels = [name.lstrip(f"{POINTING_HAND} ") for name in tableaux.candidates]
        statistics = {"H": self.harmonies}
        if tableaux.parses is not None:
            labels = list(map("{}  {}".format, labels, tableaux.parses))
            statistics["Parse"] = self.probabilities
        is_first_parse = forms == np.arange(len(forms))
        predicted = tableaux.sum_by_form(self.probabilities)
        statistics["Predicted"] = np.where(is_first_parse, predicted, np.nan)
        statistics["Observed"] = np.where(is_first_parse, tableaux.observed_proportions, np.nan)
        order = np.argsort(forms, kind="stable")  # the parses of one form become adjacent
        rows = map(
            CandidateView,
            self.winners[order].tolist(),
            [labels[row] for row in order.tolist()],
            iter_formatted_rows(tableaux.violations[order], _format_violation),
            iter_formatted_rows(
                np.column_stack(list(statistics.values()))[order], self._format_statistic
            ),
        )
        weights = list(map(self._format_statistic, self.weights.tolist()))
        groups = tableaux.groups
        for name, size, total in zip(tableaux.inputs, groups.sizes, groups.counts, strict=True):
            view = TableauView(name, names, weights, list(statistics), list(islice(rows, size)))
            if not total:
                view = view.drop_last_statistic()
            yield view.drop_unviolated_constraints() if self.compact else view

    def _format_statistic(self, value: float) -> str:
        return "" if math.isnan(value) else f"{value:z.{self.digits}f}"


def _format_violation(count: float) -> str:
    return f"{count:g}" if count else ""


def _build_table(view: TableauView) -> ReportTable:
    header = ["", view.input, *view.constraints, *view.statistic_names]
    rows = [["", "", *view.weight_row]]
    rows += [[row.hand, row.candidate, *row.violations, *row.statistics] for row in view.rows]
    return ReportTable(header, rows, "ll" + "r" * (len(header) - 2))


def get_format_name(path: PathLike) -> str:
    """Return the format that `Display.write` uses for the suffix of `path`."""
    format_name = _FORMATS_BY_SUFFIX.get(Path(path).suffix.lower())
    if format_name is None:
        suffixes = format_list(list(_FORMATS_BY_SUFFIX))
        raise InputError(f"Cannot typeset to {path}: use one of {suffixes}.", location=str(path))
    return format_name
