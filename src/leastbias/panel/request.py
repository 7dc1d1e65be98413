"""What an action needs to serve a request: files, progress reports, caching and field parsing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from leastbias.errors import InputError
from leastbias.io.tables.numbers import parse_number
from leastbias.notes import capture_notes, emit_notes
from leastbias.panel.uploads import FileHandle, UploadStore
from leastbias.types import ProgressCallback
from leastbias.validation import check_choice

JsonObject = dict[str, Any]
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_FIGURE_FORMATS = ("png", "svg", "pdf")


@dataclass(frozen=True)
class RequestContext:
    """One instance serves all the requests of a worker, so it can be part of a cache key."""

    uploads: UploadStore
    progress: ProgressCallback

    def get_optional_path(self, handle: FileHandle | None) -> Path | None:
        return self.uploads.get_path(handle) if handle else None

    def add_example(self, relative_path: str) -> FileHandle:
        return self.uploads.add_copy(_find_examples_directory() / relative_path)

    def add_figure(self, stem: str, file_format: str, plot: Callable[[Path], object]) -> FileHandle:
        check_choice("file_format", file_format, _FIGURE_FORMATS)
        return self.uploads.add_output(f"{stem}.{file_format}", plot)


def _find_examples_directory() -> Path:
    """A wheel has the examples inside the package, and a checkout has them at its root."""
    package_directory = Path(__file__).parents[1]
    if (package_directory / "examples").is_dir():
        return package_directory / "examples"
    return package_directory.parents[1] / "examples"


def cache_with_notes(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Cache the last result of `function`, and emit its notes again on every call."""

    @lru_cache(1)
    def compute_with_notes(*arguments: Any, **options: Any) -> tuple[Result, list[str]]:
        with capture_notes() as notes:
            return function(*arguments, **options), notes

    def get_result(*arguments: Any, **options: Any) -> Result:
        result, notes = compute_with_notes(*arguments, **options)
        emit_notes(notes)
        return result

    return get_result


def parse_number_field(text: str | None, label: str) -> float | None:
    """Parse a text field with either decimal separator. Return None if the field is empty."""
    if text is None or not text.strip():
        return None
    with_point, with_comma = parse_number(text, "."), parse_number(text, ",")
    if with_point is None and with_comma is None:
        raise InputError(f"{label} is {text!r}, which is not a number.", location=label)
    if with_point is None:
        return with_comma
    if "," in text and with_comma is not None:
        raise InputError(
            f"{label} is {text!r}. Write {with_point:g} or {with_comma:g}, whichever is meant.",
            location=label,
        )
    return with_point


def drop_unset(**options: Any) -> dict[str, Any]:
    """Return the options that are not None, False or empty text. Zero counts as set."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and value is not False and value != ""
    }
