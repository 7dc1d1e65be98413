"""Creates the view state for a file that is named on the command line."""

import secrets
from pathlib import Path
from typing import TypedDict

from leastbias.notes import capture_notes
from leastbias.panel.state import DistributionState, GrammarState
from leastbias.panel.uploads import UploadStore


class InitialState(TypedDict):
    view: str
    state: DistributionState | GrammarState
    runId: str  # the page applies the state once for each id, so that a reload keeps later edits


def create_initial_state(path: Path, uploads: UploadStore) -> InitialState:
    """Read `path` now, so that an error in it is reported in the terminal."""
    run_id = secrets.token_hex(8)
    if path.suffix.lower() == ".toml":
        return {"view": "distribution", "state": _read_problem_state(path), "runId": run_id}
    return {"view": "grammar", "state": _read_grammar_state(path, uploads), "runId": run_id}


def _read_problem_state(path: Path) -> DistributionState:
    # Imported here, like the grammar package below, to keep the server's start-up short.
    from leastbias.distribution.problem_file import read_problem
    from leastbias.panel.views.problems import create_state

    with capture_notes() as notes:
        problem = read_problem(path)
    return create_state(problem, notes)


def _read_grammar_state(path: Path, uploads: UploadStore) -> GrammarState:
    from leastbias.grammar import read
    from leastbias.grammar.formats.detect import find_companion

    state: GrammarState = {"file": uploads.add_copy(path)}
    if (companion_path := find_companion(path)) is not None:
        # Praat keeps the tableaux and their counts in two files, and either may be named.
        if path.suffix.lower() == ".pairdistribution":
            state = {"file": uploads.add_copy(companion_path), "counts": state["file"]}
        else:
            state["counts"] = uploads.add_copy(companion_path)
    with capture_notes():  # the view reads the file again, and displays the notes then
        read(path)
    return state
