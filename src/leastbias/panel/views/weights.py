"""The weights view: calibrates a sample to its margins, and returns the balance and the weights."""

import math
from typing import Any

import numpy as np

from leastbias.io.tables import Table, read_table
from leastbias.notes import emit_note, emit_notes
from leastbias.panel.request import (
    JsonObject,
    RequestContext,
    cache_with_notes,
    drop_unset,
    parse_number_field,
)
from leastbias.panel.snippets import Snippets, create_snippets, format_call, format_flags
from leastbias.panel.state import WeightsState
from leastbias.panel.uploads import FileHandle, get_stem
from leastbias.validation import check_choice
from leastbias.weighting import Reweighting, reweight

_MAX_BALANCE_ROWS = 200  # a longer table is slow to lay out, and is not read
_HISTOGRAM_BIN_COUNT = 30  # each bar stays several pixels wide
_TABLE_FORMATS = ("csv", "xlsx")

_read_cached_table = cache_with_notes(read_table)


def render(state: WeightsState, context: RequestContext) -> JsonObject:
    result = _compute_weights(state, context)
    emit_notes(result.notes)
    summary = result.spread
    counts, edges = np.histogram(summary.sample, _HISTOGRAM_BIN_COUNT, (0, summary.largest))
    return {
        "columnNames": _load_sample(state, context).column_names,
        "rowCount": summary.row_count,
        "effectiveSampleSize": result.effective_sample_size,
        "designEffect": result.design_effect,
        "minWeight": summary.smallest,
        "maxWeight": summary.largest,
        "balance": _tabulate_balance(result),
        "histogram": {"x": (edges[1:] + edges[:-1]) / 2, "y": counts},
        "snippets": _create_snippets(state),
    }


def export_table(state: WeightsState, context: RequestContext, file_format: str) -> FileHandle:
    check_choice("file_format", file_format, _TABLE_FORMATS)
    result = _compute_weights(state, context)
    return context.uploads.add_output(_format_output_name(state, file_format), result.write)


def export_figure(state: WeightsState, context: RequestContext, file_format: str) -> FileHandle:
    return context.add_figure("weights", file_format, _compute_weights(state, context).plot)


def load_example(state: WeightsState, context: RequestContext, name: str = "") -> WeightsState:
    return {
        "sample": context.add_example("weighting/sample.csv"),
        "margins": context.add_example("weighting/census.csv"),
    }


ACTIONS = {
    "render": render,
    "export_table": export_table,
    "export_figure": export_figure,
    "load_example": load_example,
}


def _load_sample(state: WeightsState, context: RequestContext) -> Table:
    return _read_cached_table(context.uploads.get_path(state["sample"]))


def _compute_weights(state: WeightsState, context: RequestContext) -> Reweighting:
    margins_path = context.uploads.get_path(state["margins"])
    sample = _load_sample(state, context)
    options = _parse_options(state)
    return reweight(sample, margins=margins_path, progress=context.progress, **options)


def _parse_options(state: WeightsState) -> dict[str, Any]:
    options = drop_unset(base=state.get("base", "").strip())
    lower = parse_number_field(state.get("low"), "The lower bound")
    upper = parse_number_field(state.get("high"), "The upper bound")
    if lower is not None or upper is not None:
        options["bounds"] = (lower, upper)
    if state.get("ignoreMissing"):
        options["missing"] = "ignore"
    return options


def _tabulate_balance(result: Reweighting) -> list[JsonObject]:
    """Return the levels in their original order. Of too many, keep the most imbalanced."""
    rows = list(result.balance)
    if len(rows) > _MAX_BALANCE_ROWS:
        emit_note(
            f"The table shows the {_MAX_BALANCE_ROWS} of {len(rows):,} levels that were furthest "
            "from their targets."
        )
        imbalances = np.array([abs(row.compute_gap(row.before)) for row in rows])
        indices = np.argsort(-imbalances, kind="stable")[:_MAX_BALANCE_ROWS]
        rows = [rows[index] for index in sorted(indices)]
    return [
        {
            "variable": row.margin,
            "level": row.name.removeprefix(f"{row.margin}: "),
            "before": row.before,
            "target": row.lower,
            "after": row.after,
        }
        for row in rows
    ]


def _format_output_name(state: WeightsState, file_format: str) -> str:
    return f"{get_stem(state['sample'])}-weighted.{file_format}"


def _create_snippets(state: WeightsState) -> Snippets:
    sample_name, output_name = state["sample"]["name"], _format_output_name(state, "csv")
    options = {"margins": state["margins"]["name"], **_parse_options(state)}
    command_options = options.copy()
    if "bounds" in options:
        lower, upper = options["bounds"]
        command_options["bounds"] = (lower or 0, upper or math.inf)
    return create_snippets(
        ["weigh", sample_name, *format_flags(command_options), "-o", output_name],
        [
            "result = " + format_call("lb.reweight", repr(sample_name), **options),
            "print(result)",
            f"result.write({output_name!r})",
        ],
    )
