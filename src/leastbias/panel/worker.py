"""The entry point of a worker subprocess, which runs one view's actions.

Actions run outside the server, so that killing the process cancels one at any point and a long one
never blocks a slider. Each message is one line of JSON:

    request    {"action": name, "state": {...}, "arguments": {...}}
    progress   {"progress": [completed, total]}, any number of times
    response   {"result": ..., "notes": [...]} or {"error": message, "errorType": class name}
"""

import json
import os
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from leastbias.errors import InputError, LeastBiasError
from leastbias.notes import capture_notes, emit_note
from leastbias.panel.request import JsonObject, RequestContext
from leastbias.panel.uploads import UploadStore
from leastbias.report import render_json
from leastbias.types import ProgressCallback
from leastbias.validation import check_choice

_MIN_PROGRESS_INTERVAL_SECONDS = 0.1  # often enough for a progress bar to look continuous
# The readers' errors suggest these options, for which the page has no controls.
_ROW_HINT = "On this page, delete or correct that row in the file and open it again."
_HINTS_BY_PARAMETER = {
    "skip_rows": f"Those options belong to the command line. {_ROW_HINT}",
    "keep_rows": f"Those options belong to the command line. {_ROW_HINT}",
    "encoding": "This page has no such option: convert the file, or use the command line.",
}


def handle_request(view_name: str, request_line: bytes, context: RequestContext) -> JsonObject:
    """Run the requested action, and return the response. An exception becomes an error response."""
    actions = import_module(f"leastbias.panel.views.{view_name}").ACTIONS
    strip_directories = context.uploads.strip_directories
    try:
        request = json.loads(request_line)
        check_choice("action", request["action"], actions)
        action = actions[request["action"]]
        with capture_notes() as notes, warnings.catch_warnings():
            # As on the command line, a warning from another library becomes a note.
            warnings.showwarning = lambda message, *_, **__: emit_note(str(message))
            result = action(request["state"], context, **request.get("arguments", {}))
        return {"result": result, "notes": [strip_directories(note) for note in notes]}
    except Exception as error:
        if not isinstance(error, LeastBiasError):
            traceback.print_exc()
        return {"error": strip_directories(_format_error(error)), "errorType": type(error).__name__}


def _format_error(error: Exception) -> str:
    if not isinstance(error, LeastBiasError):
        return f"The panel failed with an internal error: {error!r}"
    if isinstance(error, InputError) and error.parameter in _HINTS_BY_PARAMETER:
        return f"{error}\n{_HINTS_BY_PARAMETER[error.parameter]}"
    return str(error)


def _create_progress_callback(send: Callable[[JsonObject], None]) -> ProgressCallback:
    last_report_time = 0.0

    def report_progress(completed: int, total: int | None) -> None:
        nonlocal last_report_time
        if time.monotonic() - last_report_time > _MIN_PROGRESS_INTERVAL_SECONDS:
            last_report_time = time.monotonic()
            send({"progress": [completed, total]})

    return report_progress


def main(view_name: str, upload_directory: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server stops its workers itself
    # Standard output is redirected to standard error, so that a print cannot corrupt a response.
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(message: JsonObject) -> None:
        pipe.write(render_json(message).encode(errors="replace") + b"\n")
        pipe.flush()

    context = RequestContext(UploadStore(Path(upload_directory)), _create_progress_callback(send))
    for request_line in sys.stdin.buffer:
        send(handle_request(view_name, request_line, context))


if __name__ == "__main__":
    main(*sys.argv[1:])
