"""The grammar view: one page of tableaux under the sliders' weights, and the fit."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from leastbias import grammar
from leastbias.errors import InputError
from leastbias.grammar import FittedGrammar, Grammar, Tableaux
from leastbias.grammar.data import MAX_MAGNITUDE
from leastbias.notes import emit_notes
from leastbias.panel.request import (
    JsonObject,
    RequestContext,
    cache_with_notes,
    drop_unset,
    parse_number_field,
)
from leastbias.panel.snippets import Snippets, create_snippets, format_call, format_flags
from leastbias.panel.state import GrammarState
from leastbias.panel.uploads import FileHandle, get_stem
from leastbias.types import IndexArray

# These limits keep a slider's move within about one frame in the browser.
_MAX_CONSTRAINTS = 300
_MAX_CELLS_PER_PAGE = 600
_MAX_SCATTER_POINTS = 1500
_SCATTER_DECIMALS = 4  # finer than a pixel
_MIN_ROWS_PER_PAGE = 8  # a typical tableau, however many constraints it has
_MAX_ROWS_PER_PAGE = 40  # about one screen
_COUNT_COLUMN = "count"


def render(state: GrammarState, context: RequestContext) -> JsonObject:
    tableaux = _load_tableaux(state, context)
    model = _create_grammar(state, tableaux)
    display = model.tableau(tableaux)
    # Edits do not change the pagination, so it is cached for the unedited tableaux.
    pages = _paginate(_load_unedited_tableaux(state, context), _get_search_text(state))
    page_index = min(max(state.get("page", 0), 0), len(pages) - 1)
    rows = pages[page_index]
    tableau_indices = tableaux.groups.labels[rows]
    predicted, observed, _ = display.compute_agreement()
    stride = len(predicted) // _MAX_SCATTER_POINTS + 1
    return {
        "summary": repr(tableaux),
        "constraints": tableaux.constraints,
        "weights": model.vector,
        "logLikelihood": model.score(tableaux),
        "meanEntropy": display.entropies.mean(),
        "agreement": {
            "x": predicted[::stride].round(_SCATTER_DECIMALS),
            "y": observed[::stride].round(_SCATTER_DECIMALS),
        },
        "pageIndex": page_index,
        "pageCount": len(pages),
        "rows": {
            "indices": rows,
            "tableauIndices": tableau_indices,
            "inputs": [tableaux.inputs[index] for index in tableau_indices],
            "candidates": [tableaux.candidates[row] for row in rows],
            "parses": [tableaux.parses[row] for row in rows] if tableaux.parses else None,
            "hasCount": tableaux.forms[rows] == rows,  # the parses of one form share a count
            "counts": tableaux.counts[rows],
            "violations": tableaux.violations[rows],
            "observed": tableaux.observed_proportions[rows],
            "harmonies": display.harmonies[rows],
            "probabilities": display.probabilities[rows],
            "isWinner": display.winners[rows],
            "entropies": display.entropies[tableau_indices],
        },
        "snippets": _create_snippets(state, model),
    }


def fit_weights(state: GrammarState, context: RequestContext) -> JsonObject:
    """Return a `GrammarFit`, to which the page adds the notes."""
    result = _fit_grammar(state, context)
    intervals = result.intervals(progress=context.progress)
    emit_notes(result.notes)
    return {
        "weights": result.vector,
        "intervals": list(intervals.values()),
        "unbounded": [name in result.unbounded for name in result.constraints],
        "unidentified": [name in result.unidentified for name in result.constraints],
        "likelihood": result.log_likelihood,
    }


def format_latex(state: GrammarState, context: RequestContext) -> str:
    """Typeset the tableaux that match the search text."""
    tableaux = _load_tableaux(state, context)
    matches = tableaux.take(_search_inputs(tableaux, _get_search_text(state)))
    return _create_grammar(state, tableaux).tableau(matches).render("latex")


def export_tableaux(state: GrammarState, context: RequestContext) -> FileHandle:
    tableaux = _load_tableaux(state, context)
    return context.uploads.add_output(_format_edited_name(state), tableaux.write)


def export_grammar(state: GrammarState, context: RequestContext) -> FileHandle:
    model = _create_exported_grammar(state, context)
    return context.uploads.add_output(f"{get_stem(state['file'])}-grammar.json", model.save)


def export_workbook(state: GrammarState, context: RequestContext) -> FileHandle:
    display = _create_exported_grammar(state, context).tableau(_load_tableaux(state, context))
    return context.uploads.add_output(f"{get_stem(state['file'])}-tableaux.xlsx", display.write)


def export_figure(state: GrammarState, context: RequestContext, file_format: str) -> FileHandle:
    if _has_fitted_weights(state):
        result = _fit_grammar(state, context)
        intervals = result.intervals(progress=context.progress)
        return context.add_figure("grammar", file_format, lambda path: result.plot(path, intervals))
    tableaux = _load_tableaux(state, context)
    display = _create_grammar(state, tableaux).tableau(tableaux)
    return context.add_figure("grammar", file_format, display.plot)


def load_example(state: GrammarState, context: RequestContext, name: str = "") -> GrammarState:
    return {"file": context.add_example("final_devoicing.txt")}


ACTIONS = {
    "render": render,
    "fit_weights": fit_weights,
    "format_latex": format_latex,
    "export_tableaux": export_tableaux,
    "export_grammar": export_grammar,
    "export_workbook": export_workbook,
    "export_figure": export_figure,
    "load_example": load_example,
}


def _load_tableaux(state: GrammarState, context: RequestContext) -> Tableaux:
    tableaux = _load_unedited_tableaux(state, context)
    if edits := state.get("edits"):
        return _apply_edits(tableaux, tuple(edits.items()))
    return tableaux


def _load_unedited_tableaux(state: GrammarState, context: RequestContext) -> Tableaux:
    counts_path = context.get_optional_path(state.get("counts"))
    return _read_tableaux(context.uploads.get_path(state["file"]), counts_path)


@cache_with_notes
def _read_tableaux(path: Path, counts_path: Path | None) -> Tableaux:
    tableaux = grammar.read(path, counts=counts_path)
    if len(tableaux.constraints) > _MAX_CONSTRAINTS:
        raise InputError(
            f"{path} has {len(tableaux.constraints):,} constraints, and the panel has sliders for "
            f"{_MAX_CONSTRAINTS}. Use leastbias grammar.",
            location=str(path),
        )
    return tableaux


@lru_cache(1)
def _apply_edits(tableaux: Tableaux, edits: tuple[tuple[str, str], ...]) -> Tableaux:
    violations, counts = tableaux.violations.astype(float), tableaux.counts.copy()
    for cell_key, text in edits:
        row_text, column = cell_key.split()
        row = int(row_text)
        mapping = f"{tableaux.inputs[tableaux.groups.labels[row]]} → {tableaux.candidates[row]}"
        if column == _COUNT_COLUMN:
            counts[row] = _parse_cell(text, f"The count for {mapping}", minimum=0)
        elif set(text.strip()) <= set("*!"):
            violations[row, int(column)] = text.count("*")
        else:
            location = f"{tableaux.constraints[int(column)]} for {mapping}"
            violations[row, int(column)] = _parse_cell(text, location)
    return replace(tableaux, violations=violations, counts=counts)


def _parse_cell(text: str, location: str, minimum: float = -np.inf) -> float:
    value = parse_number_field(text, location) or 0.0
    if not abs(value) < MAX_MAGNITUDE or value < minimum:
        raise InputError(f"{location} cannot be {text}.", location=location)
    return value


def _create_grammar(state: GrammarState, tableaux: Tableaux) -> Grammar:
    weights = state.get("weights") or [0.0] * len(tableaux.constraints)
    return Grammar.from_weights(dict(zip(tableaux.constraints, weights, strict=True)))


def _create_exported_grammar(state: GrammarState, context: RequestContext) -> Grammar:
    """Repeat a fit, since the state holds only its weights and a file also records its settings."""
    if _has_fitted_weights(state):
        return _fit_grammar(state, context)
    return _create_grammar(state, _load_tableaux(state, context))


def _fit_grammar(state: GrammarState, context: RequestContext) -> FittedGrammar:
    tableaux = _load_tableaux(state, context)
    return grammar.fit(tableaux, **_parse_fit_options(state), progress=context.progress)


def _parse_fit_options(state: GrammarState) -> dict[str, Any]:
    sigma = parse_number_field(state.get("sigma"), "σ")
    return drop_unset(sigma=sigma, negative=state.get("negative"))


def _has_fitted_weights(state: GrammarState) -> bool:
    fit = state.get("fit")
    return fit is not None and fit["weights"] == state.get("weights")


def _get_search_text(state: GrammarState) -> str:
    return state.get("find", "").strip()


def _search_inputs(tableaux: Tableaux, text: str) -> list[int]:
    text = text.casefold()
    return [index for index, name in enumerate(tableaux.inputs) if text in name.casefold()]


@lru_cache(1)
def _paginate(tableaux: Tableaux, search_text: str) -> list[IndexArray]:
    """Return each page's row indices. A tableau is split only if it is longer than a page."""
    page_size = _MAX_CELLS_PER_PAGE // len(tableaux.constraints)
    page_size = min(max(page_size, _MIN_ROWS_PER_PAGE), _MAX_ROWS_PER_PAGE)
    pages: list[list[int]] = [[]]
    for tableau_index in _search_inputs(tableaux, search_text):
        tableau_rows = tableaux.spans[tableau_index]
        for start in range(0, len(tableau_rows), page_size):
            rows = tableau_rows[start : start + page_size]
            if len(pages[-1]) + len(rows) > page_size:
                pages.append([])
            pages[-1] += rows
    return [np.array(rows, np.intp) for rows in pages]


def _format_edited_name(state: GrammarState) -> str:
    return f"{get_stem(state['file'])}-edited.txt"


def _create_snippets(state: GrammarState, model: Grammar) -> Snippets:
    name = state["file"]["name"]
    read_options = {}
    if state.get("edits"):
        name = _format_edited_name(state)  # this file includes the counts
    elif counts := state.get("counts"):
        read_options["counts"] = counts["name"]
    statements = ["tableaux = " + format_call("lb.grammar.read", repr(name), **read_options)]
    if _has_fitted_weights(state):
        fit_options = _parse_fit_options(state)
        arguments = ["fit", name, *format_flags(read_options | fit_options), "--intervals"]
        statements += [
            "result = " + format_call("lb.grammar.fit", "tableaux", **fit_options),
            "print(result, result.intervals())",
        ]
    else:
        weights = ",".join(f"{weight:.12g}" for weight in model.vector)
        arguments = ["tableau", name, *format_flags(read_options), f"--weights={weights}"]
        statements += [
            "result = " + format_call("lb.grammar.Grammar.from_weights", repr(model.weights)),
            "print(result.tableau(tableaux), result.score(tableaux))",
        ]
    return create_snippets(["grammar", *arguments], statements)
