"""The distribution view: solves the facts, and returns multipliers, charts and the entropy."""

import math
import time
from contextlib import suppress
from functools import lru_cache

import numpy as np

from leastbias.distribution import Distribution
from leastbias.distribution.densities import UNIFORM_PRIOR
from leastbias.distribution.domains import create_domain
from leastbias.distribution.plot_data import plot_models
from leastbias.distribution.problem_file import Problem, parse_problem
from leastbias.distribution.support import Support
from leastbias.distribution.support_parser import parse_support
from leastbias.errors import Infeasible, InputError, LeastBiasError
from leastbias.facts import compute_statistic_range, parse_fact
from leastbias.io.files import read_text
from leastbias.notes import capture_notes, emit_notes
from leastbias.panel.request import JsonObject, RequestContext
from leastbias.panel.sliders import FactSliders
from leastbias.panel.state import DistributionState
from leastbias.panel.uploads import FileHandle
from leastbias.panel.views.distribution_charts import create_charts
from leastbias.panel.views.problems import (
    PROBLEM_FILE_NAME,
    create_problem,
    create_problem_snippets,
    create_state,
    format_toml,
    is_active,
    parse_support_field,
)

_NATS_PER_BIT = math.log(2)
_TRACE_INTERVAL_COUNT = 64  # a power of two, so that each pass halves the spacing
_TRACE_TIMEOUT_SECONDS = 1.5  # a coarse curve now is more useful than a fine one later


def render(state: DistributionState, context: RequestContext) -> JsonObject:
    """Rewrite the facts whose sliders moved, and solve.

    An error from the facts is part of the result, since the page must still update their sliders.
    """
    _parse_support(state["over"])  # an invalid support is one error, not one for each fact
    emit_notes(state.get("inputNotes", []))
    with capture_notes():  # the notes of a slider's trial solutions do not apply to the result
        state, statuses = _apply_slider_moves(state)
    active_statuses = [
        status for status, fact in zip(statuses, state["facts"], strict=True) if is_active(fact)
    ]
    problem = create_problem(state)
    content: JsonObject = {"facts": statuses}
    try:
        content["snippets"] = create_problem_snippets(problem)
        for status in active_statuses:
            if "error" in status:
                return content | {"error": status["error"]}
        result, posterior = problem.solve()
    except LeastBiasError as error:
        conflict = error.conflict if isinstance(error, Infeasible) else ()
        for status in active_statuses:
            status["isInConflict"] = status["text"] in conflict
        return content | {"error": str(error)}

    multipliers = np.nan_to_num(result.multipliers, nan=math.nan)  # JSON has no infinity
    for status, value, multiplier in zip(active_statuses, result.reached, multipliers, strict=True):
        status |= {"attainedValue": value, "multiplier": multiplier}
    if posterior is not None:
        return content | _describe_result(posterior, result, "before the observation", problem)
    unconstrained = _solve_unconstrained(state["over"], state.get("prior", ""))
    return content | _describe_result(result, unconstrained, "with no facts", problem)


def trace_entropy(
    state: DistributionState, context: RequestContext, index: int, limits: tuple[float, float]
) -> JsonObject:
    """Return the entropy as a function of the target of fact `index`, between `limits`."""
    sliders = _create_sliders(state, state["facts"][index]["text"])
    remainder = _create_problem_without(state, index)
    lower, upper = limits
    deadline = time.monotonic() + _TRACE_TIMEOUT_SECONDS
    entropies: dict[float, float] = {}
    # From coarse to fine, so that the points cover the whole range at a timeout.
    count = _TRACE_INTERVAL_COUNT
    for step in sorted(range(1, count), key=lambda step: -math.gcd(step, count)):
        # Chebyshev nodes are denser near the limits, where the entropy falls fastest.
        target = lower + (upper - lower) * math.sin(math.pi * step / (2 * count)) ** 2
        with suppress(LeastBiasError):
            facts = [*remainder.facts, sliders.format_with_target(target)]
            result, posterior = remainder._replace(facts=facts).solve()
            entropies[target] = (posterior or result).entropy(2)
        if time.monotonic() > deadline:
            break
    targets = sorted(entropies)
    return {"x": targets, "y": [entropies[target] for target in targets]}


def export_figure(
    state: DistributionState, context: RequestContext, file_format: str
) -> FileHandle:
    result, posterior = create_problem(state).solve()
    if posterior is None:
        return context.add_figure("distribution", file_format, result.plot)
    series = {"posterior": (posterior.model, None), "prior": (result.model, None)}
    return context.add_figure("distribution", file_format, lambda path: plot_models(series, path))


def export_problem(state: DistributionState, context: RequestContext) -> FileHandle:
    text = format_toml(create_problem(state))
    return context.uploads.add_output(
        PROBLEM_FILE_NAME, lambda path: path.write_text(text, "utf-8")
    )


def import_problem(
    state: DistributionState, context: RequestContext, file: FileHandle
) -> DistributionState:
    path = context.uploads.get_path(file)
    if path.suffix.lower() != ".toml":
        raise InputError(
            f"{path.name} is not a problem file (.toml). Drop tableaux on the Grammar view, "
            "measurements or an image on Reconstruction, and a sample on Weights.",
            location=path.name,
        )
    with capture_notes() as notes:
        problem = parse_problem(read_text(path), path.name)
    if isinstance(problem.data, str):
        raise InputError(
            f"{path.name} takes its targets from another file, which a page may not name. "
            f"Open it with: leastbias panel {path.name}",
            parameter="data",
            location=path.name,
        )
    return create_state(problem, map(context.uploads.strip_directories, notes))


ACTIONS = {
    "render": render,
    "trace_entropy": trace_entropy,
    "export_figure": export_figure,
    "export_problem": export_problem,
    "import_problem": import_problem,
}


def _apply_slider_moves(state: DistributionState) -> tuple[DistributionState, list[JsonObject]]:
    """Return the state with the facts rewritten, and the status of each fact."""
    facts = list(state["facts"])
    state = state | {"facts": facts}
    statuses = []
    for index, fact in enumerate(facts):
        status = _compute_fact_status(state, index)
        facts[index] = fact | {"text": status["text"]}
        statuses.append(status)
    return state, statuses


def _compute_fact_status(state: DistributionState, index: int) -> JsonObject:
    """Return a fact's text after any slider move, its sliders' ranges, and its error if any."""
    fact = state["facts"][index]
    status: JsonObject = {"text": fact["text"].strip()}
    if not status["text"]:
        return status
    try:
        sliders = _create_sliders(state, status["text"])
        status |= {
            "name": sliders.fact.name,
            "target": sliders.target,
            "attainableRange": sliders.attainable_range,
            "valueRange": sliders.value_range,
            "multiplierLimit": sliders.multiplier_limit,
        }
        if fact.get("value") is not None:
            status["text"] = sliders.format_with_target(fact["value"])
        elif fact.get("multiplier") is not None:
            remainder = _create_problem_without(state | {"likelihood": ""}, index)
            status["text"] = sliders.format_with_multiplier(fact["multiplier"], remainder)
        status["target"] = _create_sliders(state, status["text"]).target
    except LeastBiasError as error:
        status["error"] = str(error)
    return status


def _create_problem_without(state: DistributionState, index: int) -> Problem:
    facts = state["facts"]
    return create_problem(state | {"facts": facts[:index] + facts[index + 1 :]})


def _create_sliders(state: DistributionState, text: str) -> FactSliders:
    fact = parse_fact(text, _parse_support(state["over"]).variables)
    if not fact.has_target:
        raise InputError(f"{fact.text} has no target. Add one, as in {fact.name} = 1.")
    attainable_range = _compute_attainable_range(state["over"], state.get("prior", ""), fact.name)
    return FactSliders(fact, attainable_range)


@lru_cache(4)
def _parse_support(over: str) -> Support:
    return parse_support(parse_support_field(over))


@lru_cache(4)
def _solve_unconstrained(over: str, prior: str) -> Distribution | None:
    """Return the normalized prior, or None if it is improper or invalid."""
    with suppress(LeastBiasError), capture_notes():
        result, _ = create_problem({"over": over, "prior": prior}).solve()
        return result
    return None


@lru_cache(256)
def _compute_attainable_range(over: str, prior: str, statistic: str) -> tuple[float, float]:
    support, unconstrained = _parse_support(over), _solve_unconstrained(over, prior)
    domain = create_domain(
        support, UNIFORM_PRIOR if unconstrained is None else unconstrained.model.prior
    )
    fact = parse_fact(statistic, support.variables)
    return compute_statistic_range(fact.statistic, domain) or (-math.inf, math.inf)


def _describe_result(
    result: Distribution, reference: Distribution | None, reference_label: str, problem: Problem
) -> JsonObject:
    return {
        "charts": create_charts(result, reference),
        "referenceLabel": reference_label,
        "formula": result.formula,
        "entropy": result.entropy(2),
        "maxEntropy": result.maximum_entropy / _NATS_PER_BIT,
        "divergence": None
        if result.model.prior is UNIFORM_PRIOR
        else result.divergence / _NATS_PER_BIT,
        "evidence": result.evidence,
        "statistics": [_evaluate_statistic(result, text) for text in problem.evaluate],
    }


def _evaluate_statistic(result: Distribution, text: str) -> JsonObject:
    try:
        return {"text": text, "value": result.evaluate(text)}
    except LeastBiasError as error:
        return {"text": text, "error": str(error)}
