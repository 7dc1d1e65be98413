"""A grammar: a weight for each constraint, and the probabilities that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastbias.errors import InputError
from leastbias.grammar.data import MAX_MAGNITUDE
from leastbias.grammar.formats.saved_grammar import read_saved_weights, write_saved_grammar
from leastbias.grammar.names import NameLookup
from leastbias.grammar.rendering.numbers import format_decimal
from leastbias.grammar.rendering.view import Display
from leastbias.grammar.tableaux import Tableaux, validate_tableaux
from leastbias.notes import emit_note
from leastbias.report import Report, Reportable, ReportTable, format_list
from leastbias.types import FloatArray, PathLike

# Counts up to this are exact in float64.
_MAX_SIMULATED_TOKENS = 10**15


@dataclass(frozen=True, eq=False, repr=False)
class Grammar(Reportable):
    """The model p(candidate) ∝ exp(−Σ weight·violations / temperature) within each tableau.

    Its methods match the weights to the columns of `tableaux` by name. For a fitted or learnt
    grammar, `tableaux` defaults to the training data.

    Attributes
    ----------
    constraints : tuple of str
    vector : ndarray
        The weights, in the order of `constraints`.
    """

    constraints: tuple[str, ...]
    vector: FloatArray

    @classmethod
    def from_weights(cls, weights: Mapping[str, float]) -> "Grammar":
        """Create a grammar from a mapping of constraint names to weights."""
        if not hasattr(weights, "items"):
            message = '`weights` must map names to numbers, as in {"Max": 2.5}.'
            raise InputError(message, parameter="weights")
        weights = dict(weights.items())
        for name, weight in weights.items():
            is_number = isinstance(weight, int | float | np.number) and not isinstance(weight, bool)
            if not (is_number and abs(weight) < MAX_MAGNITUDE):
                message = f"The weight of {name!r} must be a finite number; got {weight!r:.60}."
                raise InputError(message, parameter="weights")
        return Grammar(tuple(weights), np.array(list(weights.values()), float))

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each constraint, by name."""
        return self._label_values(self.vector)

    def align_weights(self, tableaux: Tableaux) -> FloatArray:
        """Return the weights in the order of the columns of `tableaux`."""
        if tableaux.constraints == self.constraints:
            return self.vector
        aligned = np.full(len(tableaux.constraints), np.nan)
        unknown_names = []
        for name, weight in self.weights.items():
            index = tableaux.constraint_lookup.find_index(name)
            if index is None:
                unknown_names.append(name)
            elif np.isnan(aligned[index]):
                aligned[index] = weight
            else:
                raise InputError(
                    f"The grammar has two weights for {tableaux.constraints[index]!r}."
                )
        if missing_names := [tableaux.constraints[i] for i in np.flatnonzero(np.isnan(aligned))]:
            if unknown_names:  # a misspelling, for which the lookup suggests the intended name
                NameLookup("constraint", missing_names).get_index(unknown_names[0])
            raise InputError(f"The grammar has no weight for {format_list(missing_names)}.")
        if unknown_names:
            emit_note(
                f"The tableaux have no column for {format_list(unknown_names)}, so no candidate "
                "violates them."
            )
        return aligned

    def compute_harmonies(self, tableaux: Tableaux | None = None) -> FloatArray:
        """Return Σ weight·violations for each candidate. The lowest is the most probable."""
        tableaux = self._resolve_tableaux(tableaux)
        return tableaux.compute_harmonies(self.align_weights(tableaux))

    def predict(self, tableaux: Tableaux | None = None, *, temperature: float = 1.0) -> FloatArray:
        """Compute the probability of each candidate within its tableau.

        Parameters
        ----------
        tableaux : Tableaux, optional
        temperature : float
            Divides every harmony.

        Returns
        -------
        ndarray
            One probability for each row. With hidden structure, that is for each parse.
        """
        tableaux = self._resolve_tableaux(tableaux)
        harmonies = self.compute_harmonies(tableaux)
        return np.exp(tableaux.compute_log_probabilities(harmonies, temperature))

    def score(self, tableaux: Tableaux | None = None, *, temperature: float = 1.0) -> float:
        """Return the log likelihood of the counts in `tableaux`. See `predict`."""
        tableaux = self._resolve_tableaux(tableaux)
        harmonies = self.compute_harmonies(tableaux)
        log_probabilities = tableaux.compute_log_probabilities(harmonies, temperature)
        if tableaux.parses is not None:
            form_log_probabilities = np.full(len(harmonies), -np.inf)
            np.logaddexp.at(form_log_probabilities, tableaux.forms, log_probabilities)
            log_probabilities = form_log_probabilities
        observed_rows = np.flatnonzero(tableaux.counts)
        return float(tableaux.counts[observed_rows] @ log_probabilities[observed_rows])

    def simulate(
        self,
        tableaux: Tableaux | None = None,
        *,
        tokens: int | None = None,
        temperature: float = 1.0,
        seed: int = 0,
    ) -> Tableaux:
        """Draw counts from the grammar.

        Parameters
        ----------
        tableaux : Tableaux, optional
        tokens : int, optional
            The number of draws for each tableau. By default, its observed count.
        temperature : float
            Divides every harmony.
        seed : int

        Returns
        -------
        Tableaux
            The same candidates with the simulated counts.
        """
        tableaux = self._resolve_tableaux(tableaux)
        groups = tableaux.groups
        if tokens is None and not (tableaux.has_integer_counts and groups.counts.any()):
            message = "The tableaux have no integer counts, so `tokens` must be given."
            raise InputError(message, parameter="tokens")
        draw_counts = groups.counts if tokens is None else np.full(len(tableaux), float(tokens))
        if not 0 < draw_counts.max() <= _MAX_SIMULATED_TOKENS or (draw_counts % 1).any():
            message = f"`tokens` must be an integer from 1 to {_MAX_SIMULATED_TOKENS:.0e}."
            raise InputError(message, parameter="tokens")
        rng, counts = np.random.default_rng(seed), np.zeros(len(tableaux.counts))
        probabilities = self.predict(tableaux, temperature=temperature)
        for size in np.unique(tableaux.sizes):
            has_size = tableaux.sizes == size
            rows = groups.starts[has_size, None] + np.arange(size)
            normalized = probabilities[rows] / probabilities[rows].sum(axis=1, keepdims=True)
            counts[rows] = rng.multinomial(draw_counts[has_size].astype(np.int64), normalized)
        return tableaux.replace_counts(counts)

    def tableau(
        self,
        tableaux: Tableaux | None = None,
        *,
        temperature: float = 1.0,
        digits: int = 2,
        compact: bool = False,
        short_names: bool = False,
    ) -> Display:
        """Lay tableaux out with their predictions. `Display` documents the options."""
        tableaux = self._resolve_tableaux(tableaux)
        weights = self.align_weights(tableaux)
        return Display(tableaux, weights, temperature, digits, compact, short_names)

    def save(self, path: PathLike) -> None:
        """Write the grammar to a .json file, which `load` reads."""
        training_data = self._get_training_data()
        sources = () if training_data is None else training_data.sources
        write_saved_grammar({"weights": self.weights, **self._get_metadata()}, path, sources)

    def build_report(self) -> Report:
        rows = [(name, format_decimal(weight, 4)) for name, weight in self.weights.items()]
        return [ReportTable(("Constraint", "Weight"), rows, "lr")]

    def _get_metadata(self) -> dict[str, Any]:
        """Return what a saved file records beside the weights."""
        return {}

    def _get_training_data(self) -> Tableaux | None:
        return None

    def _resolve_tableaux(self, tableaux: Tableaux | None) -> Tableaux:
        return validate_tableaux(self._get_training_data() if tableaux is None else tableaux)

    def _label_values(self, values: FloatArray) -> dict[str, Any]:
        return dict(zip(self.constraints, values.tolist(), strict=True))


def load(path: PathLike) -> Grammar:
    """Read a grammar.

    Parameters
    ----------
    path : path
        A file written by `Grammar.save`, or the output of the MaxEnt Grammar Tool.

    Returns
    -------
    Grammar
    """
    weights = read_saved_weights(path)
    try:
        return Grammar.from_weights(weights)
    except InputError as error:
        raise InputError(f"{path}: {error}", location=str(path)) from None
