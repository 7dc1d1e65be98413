"""The one channel for notes: statements about how an input was read or a result qualified.

Library code calls `emit_note`. A public function wraps its work in `collect_notes` and stores the
notes on its result. An interface wraps the call in `capture_notes` and displays them. In Python,
where no interface captures them, they are issued as `Note` warnings.
"""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_active_notes: ContextVar[list[str] | None] = ContextVar("active_notes", default=None)
_PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep


class Note(UserWarning):
    """The warning category of a note. A result's ``notes`` attribute holds the same text."""


def emit_note(text: str) -> None:
    """Add `text` to the innermost collector, or issue it as a warning if there is none."""
    notes = _active_notes.get()
    if notes is None:
        warnings.warn(text, Note, stacklevel=_count_library_frames())
    elif text not in notes:
        notes.append(text)


def emit_notes(texts: Iterable[str]) -> None:
    for text in texts:
        emit_note(text)


@contextmanager
def capture_notes() -> Iterator[list[str]]:
    """Yield the list that receives the block's notes, which are not propagated."""
    notes: list[str] = []
    token = _active_notes.set(notes)
    try:
        yield notes
    finally:
        _active_notes.reset(token)


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Yield the list that receives the block's notes, and emit them again when the block exits."""
    notes: list[str] = []
    try:
        with capture_notes() as notes:
            yield notes
    finally:
        emit_notes(notes)


def get_active_notes() -> list[str]:
    """Return the notes that the innermost collector has received so far."""
    return list(_active_notes.get() or ())


def _count_library_frames() -> int:
    """Return the `stacklevel` that attributes a warning to the user's code."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_PACKAGE_DIRECTORY)
        or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame, level = frame.f_back, level + 1
    return level
