"""Tableaux: for each input its candidates, their violations, and how often each was observed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastbias.core import DenseFeatures, FeatureBlock, Segments
from leastbias.errors import InputError
from leastbias.grammar.data import MAX_COPIED_CELLS, TableauData
from leastbias.grammar.formats.arrays import parse_arrays
from leastbias.grammar.formats.tabular import parse_frame
from leastbias.grammar.formats.writing import write_tableaux
from leastbias.grammar.harmonic_bounding import find_harmonically_bounded
from leastbias.grammar.names import NameLookup
from leastbias.io.tables import create_table
from leastbias.notes import collect_notes
from leastbias.report import Report, Reportable, format_count
from leastbias.types import BoolArray, FloatArray, PathLike

# Harmonies divided by a smaller temperature could overflow.
_MIN_TEMPERATURE = 1e-50


@dataclass(frozen=True, eq=False, repr=False)
class Tableaux(TableauData, Reportable):
    """Candidates in rows, of which each tableau is a run. Create one with `read`.

    Attributes
    ----------
    violations : ndarray of shape (candidates, constraints)
    counts : ndarray of shape (candidates,)
    sizes : ndarray of int, of shape (tableaux,)
        The number of rows in each tableau.
    constraints, short_names : tuple of str
        `short_names` is empty unless the file has them.
    inputs : sequence of str
        One for each tableau.
    candidates : sequence of str
        One for each row.
    parses : sequence of str or None
        With hidden structure, each row is a parse. The rows of a tableau that share a name in
        `candidates` are then one overt form, whose count is on the first of them.
    has_bom : bool
        Whether the file had a byte-order mark, which delimited output then keeps.
    sources : tuple of str
        The files that were read, which no output may replace.
    notes : tuple of str
        What was inferred or left out in reading them.
    """

    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for values in (self.violations, self.counts, self.sizes):
            values.flags.writeable = False

    @classmethod
    def from_arrays(
        cls,
        violations: ArrayLike,
        counts: ArrayLike,
        sizes: ArrayLike,
        *,
        constraints: Sequence[str] | None = None,
        inputs: Sequence[str] | None = None,
        candidates: Sequence[str] | None = None,
        parses: Sequence[str] | None = None,
    ) -> "Tableaux":
        """Validate arrays and wrap them.

        Parameters
        ----------
        violations : array_like of shape (candidates, constraints)
            Beyond ten million cells it is not copied, and must not be changed afterwards.
        counts : array_like of shape (candidates,)
            With `parses`, an overt form's count is the sum over its rows.
        sizes : array_like of int
            The number of candidates in each tableau.
        constraints, inputs, candidates : sequence of str, optional
            By default "C1", "input1", "candidate1" and so on.
        parses : sequence of str, optional
            The hidden structure of each row.

        Returns
        -------
        Tableaux
        """
        data = parse_arrays(violations, counts, sizes, constraints, inputs, candidates, parses)
        tableaux = cls.from_data(data)
        return tableaux if parses is None else tableaux.replace_counts(tableaux.counts)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        input: str | None = None,
        output: str | None = None,
        count: str | None = None,
        hidden: str | None = None,
        tableau: str | None = None,
        constraints: Sequence[str] | None = None,
    ) -> "Tableaux":
        """Read a data frame, naming the columns whose roles their names and positions do not show.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table
            With a row for each candidate, or in long form.
        input, output, count, hidden : str, optional
            The columns of inputs, candidates, counts and parses.
        tableau : str, optional
            A column that identifies each trial. With it, the rows may be in any order.
        constraints : sequence of str, optional
            The columns of violations. By default, all other columns of numbers.

        Returns
        -------
        Tableaux
        """
        roles = {
            "input": input,
            "output": output,
            "count": count,
            "hidden": hidden,
            "tableau": tableau,
        }
        role_names = {role: name for role, name in roles.items() if name is not None}
        with collect_notes() as notes:
            data = parse_frame(create_table(frame), role_names, constraints)
        return cls.from_data(data, notes=tuple(notes))

    @classmethod
    def from_data(
        cls, data: TableauData, *, sources: tuple[str, ...] = (), notes: tuple[str, ...] = ()
    ) -> "Tableaux":
        """Wrap the output of a reader in `leastbias.grammar.formats`."""
        values = {field.name: getattr(data, field.name) for field in fields(TableauData)}
        # Readers return int8, so that the file has been freed before the larger matrix exists.
        if data.violations.dtype == np.int8:
            dtype = np.float32 if data.violations.size > MAX_COPIED_CELLS else np.float64
            values["violations"] = data.violations.astype(dtype)
        return cls(**values, sources=sources, notes=notes)

    @cached_property
    def groups(self) -> Segments:
        """The rows of each tableau, and its total count."""
        return Segments(self.sizes, np.add.reduceat(self.counts, self.sizes.cumsum() - self.sizes))

    @cached_property
    def observed_proportions(self) -> FloatArray:
        """Each overt form's proportion of its tableau's count, or NaN if that count is 0."""
        totals = self.groups.counts_by_row
        proportions = self.sum_by_form(self.counts) / np.where(totals > 0, totals, np.nan)
        proportions.flags.writeable = False
        return proportions

    @property
    def has_integer_counts(self) -> bool:
        return not (self.counts % 1).any()

    @cached_property
    def harmonically_bounded(self) -> BoolArray:
        """Which candidates win under no positive weights, because of one rival or of several."""
        return find_harmonically_bounded(self.violations, self.groups)

    @cached_property
    def constraint_lookup(self) -> NameLookup:
        """Finds a constraint's column by its long or short name."""
        return NameLookup("constraint", self.constraints, self.short_names)

    def compute_harmonies(self, weights: FloatArray) -> FloatArray:
        """Return Σ weight·violations for each row."""
        return FeatureBlock(DenseFeatures(self.violations)).matvec(weights)

    def compute_log_probabilities(self, harmonies: FloatArray, temperature: float) -> FloatArray:
        """Normalize −harmonies / temperature within each tableau."""
        if not _MIN_TEMPERATURE < temperature < math.inf:
            message = f"`temperature` must be positive and finite; got {temperature:g}."
            raise InputError(message, parameter="temperature")
        return self.groups.compute_log_softmax(-harmonies / temperature)

    def replace_counts(self, counts: FloatArray) -> "Tableaux":
        """Return the same candidates with other counts, which are summed over parses."""
        other = replace(self, counts=self._sum_onto_first_parses(counts))
        if self.parses is not None:  # resampling would otherwise recompute this for every sample
            vars(other)["first_occurrences"] = self.first_occurrences
        return other

    def without(self, *constraints: str) -> "Tableaux":
        """Return the tableaux without these constraints, given by long or short name."""
        dropped = set(map(self.constraint_lookup.get_index, constraints))
        indices = [index for index in range(len(self.constraints)) if index not in dropped]
        if not indices:
            raise InputError("At least one constraint must remain.", parameter="constraints")
        return replace(
            self,
            violations=self.violations[:, indices],
            constraints=_select_names(self.constraints, indices),
            short_names=_select_names(self.short_names, indices) if self.short_names else (),
        )

    def take(self, tableaux: int | str | Iterable[int | str]) -> "Tableaux":
        """Select tableaux.

        Parameters
        ----------
        tableaux : int, str or iterable of them
            An index selects one tableau, and an input all its tableaux.

        Returns
        -------
        Tableaux
        """
        keys = [tableaux] if isinstance(tableaux, int | str) else tableaux
        indices = [index for key in keys for index in self._find_tableaux(key)]
        if not indices:
            raise InputError("`tableaux` must select at least one tableau.", parameter="tableaux")
        rows = [row for index in indices for row in self.spans[index]]
        return replace(
            self,
            violations=self.violations[rows],
            counts=self.counts[rows],
            sizes=self.sizes[indices],
            inputs=_select_names(self.inputs, indices),
            candidates=_select_names(self.candidates, rows),
            parses=None if self.parses is None else _select_names(self.parses, rows),
        )

    def _find_tableaux(self, key: int | str) -> list[int]:
        if isinstance(key, str):
            if key not in self._indices_by_input:
                key = self.inputs[NameLookup("input", self.inputs).get_index(key)]
            return self._indices_by_input[key]
        if not -len(self) <= key < len(self):
            message = f"There is no tableau {key}: the indices are 0 to {len(self) - 1}."
            raise InputError(message, parameter="tableaux")
        return [key]

    @cached_property
    def _indices_by_input(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.inputs):
            indices.setdefault(name, []).append(index)
        return indices

    def write(self, path: PathLike) -> None:
        """Write OTSoft (.txt), CSV, a workbook (.xlsx) or Praat's pair of files (.OTGrammar)."""
        write_tableaux(self, path, self.sources)

    def build_report(self) -> Report:
        total = float(self.counts.sum())
        parts = [
            "1 tableau" if len(self) == 1 else f"{len(self):,} tableaux",
            format_count(len(self.counts), "candidate" if self.parses is None else "parse"),
            format_count(len(self.constraints), "constraint"),
            "1 observation" if total == 1 else f"{total:,.12g} observations",
        ]
        return [", ".join(parts)]


def validate_tableaux(tableaux: object) -> Tableaux:
    if not isinstance(tableaux, Tableaux):
        message = f"`tableaux` must come from lb.grammar.read; got {type(tableaux).__name__}."
        raise InputError(message, parameter="tableaux")
    return tableaux


def _select_names(names: Sequence[str], indices: list[int]) -> tuple[str, ...]:
    return tuple(names[index] for index in indices)
