"""The reconstruction view: a spectrum or an image, at one α or one level of the hierarchy."""

from importlib import import_module
from pathlib import Path
from typing import Protocol, TypeVar

from leastbias.notes import capture_notes, emit_notes
from leastbias.panel.request import JsonObject, RequestContext
from leastbias.panel.state import IMAGE_KIND, ReconstructionState
from leastbias.panel.uploads import FileHandle
from leastbias.reconstruction import Reconstruction
from leastbias.reconstruction.default_model import Level

Result = TypeVar("Result", bound=Reconstruction)


class _Backend(Protocol[Result]):
    """The functions of the modules `spectra` and `images`."""

    def read_input(self, state: ReconstructionState, context: RequestContext) -> object:
        """Read the data file, and emit the reader's notes even if it is cached."""

    def compute_result(self, state: ReconstructionState, context: RequestContext) -> Result: ...

    def describe_result(
        self, result: Result, level: Level, state: ReconstructionState, context: RequestContext
    ) -> JsonObject: ...

    def plot_result(
        self, state: ReconstructionState, context: RequestContext, path: Path
    ) -> None: ...

    def export_estimate(
        self, state: ReconstructionState, context: RequestContext
    ) -> FileHandle: ...


def render(state: ReconstructionState, context: RequestContext) -> JsonObject:
    backend = _import_backend(state)
    backend.read_input(state, context)
    with capture_notes():  # the fits behind the slider's markers have notes of their own
        automatic_result = backend.compute_result(state | {"alpha": "auto"}, context)
        result = backend.compute_result(state, context)
        level_number = min(state.get("level") or len(result.levels), len(result.levels))
        level = result.levels[level_number - 1]
        content = backend.describe_result(result, level, state, context)
    emit_notes(result.notes)
    return content | {
        "level": level_number,
        "levelCount": len(automatic_result.levels),
        "chiSquared": level.chi_squared,
    }


def export_estimate(state: ReconstructionState, context: RequestContext) -> FileHandle:
    return _import_backend(state).export_estimate(state, context)


def export_figure(
    state: ReconstructionState, context: RequestContext, file_format: str
) -> FileHandle:
    backend = _import_backend(state)
    return context.add_figure(
        "reconstruction", file_format, lambda path: backend.plot_result(state, context, path)
    )


def load_example(
    state: ReconstructionState, context: RequestContext, name: str = ""
) -> ReconstructionState:
    if name == "image":
        file = context.add_example("images/blurred.png")
        return {"kind": IMAGE_KIND, "blur": "disk:3", "file": file}
    if name == "decay":
        return {"kind": "laplace", "file": context.add_example("decay.csv")}
    return {"kind": "fermion-time", "beta": "20", "file": context.add_example("green.dat")}


ACTIONS = {
    "render": render,
    "export_estimate": export_estimate,
    "export_figure": export_figure,
    "load_example": load_example,
}


def _import_backend(state: ReconstructionState) -> _Backend[Reconstruction]:
    """Import on demand, so that a spectrum does not wait for the imaging libraries."""
    module_name = "images" if state["kind"] == IMAGE_KIND else "spectra"
    return import_module(f"{__package__}.{module_name}")
