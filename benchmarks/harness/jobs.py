"""What a suite declares: a `Job` for speed against peers, or a `Study` for any other table."""

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ROOT.parent / "shared" / "corpus"

# The peak that the kernel reports for a child includes its parent's, so the child prints its own.
PEAK_MEMORY_PROLOGUE = """import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
"""
LEASTBIAS_SCRIPT = "import runpy; runpy.run_module('leastbias', run_name='__main__')"


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    summary: str = ""


@dataclass(frozen=True)
class Trial:
    """The calls to time on one input.

    A peer is a callable, or a list of them from its cheapest setting to its most accurate, of which
    the first accurate one is timed. `compute_error` receives the return value of `call` and of each
    peer, and is not timed.
    """

    call: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any] | list[Callable[[], Any]]] = field(default_factory=dict)
    compute_error: Callable[[Any], float] | None = None


@dataclass(frozen=True)
class Job:
    """A timed job, with one row for each variant and size.

    `create_trial(size, variant, directory)` must be a module-level function. It draws its input
    without the library, so that a baseline receives the same one. `sizes` begins with the smallest.
    An error above `max_error` fails the library's call, and ranks a peer after the accurate ones.
    """

    name: str
    create_trial: Callable[[Any, str, Path], Trial]
    size_header: str
    sizes: Sequence[Any]
    variants: Sequence[str] = ("",)
    max_error: float = float("inf")
    reports_memory: bool = False
    reports_mean_ratio: bool = False
    needs_corpus: bool = False
    is_slow: bool = False


@dataclass(frozen=True)
class Study:
    """A table of accuracy or latency. A quick run passes only the first of `cases`."""

    name: str
    create_table: Callable[[Sequence[Any]], Table]
    cases: Sequence[Any]
    needs_corpus: bool = False
    is_slow: bool = False


class Script:
    """A call that runs Python source in a new process, and returns its standard output."""

    def __init__(self, source, *arguments):
        self.command = [sys.executable, "-c", PEAK_MEMORY_PROLOGUE + source, *map(str, arguments)]
        self.peak_megabytes = None

    def __call__(self):
        process = subprocess.run(self.command, capture_output=True, text=True)
        messages, _, status = process.stderr.rpartition("Name:")
        if process.returncode != 0:
            raise RuntimeError(f"exit code {process.returncode}: {messages or status}")
        kibibytes = int(status.partition("VmHWM:")[2].split()[0])
        self.peak_megabytes = kibibytes * 1024 / 1e6
        return process.stdout


def create_command(*arguments):
    """Return a call that runs `leastbias ARGUMENTS`, from start to exit."""
    return Script(LEASTBIAS_SCRIPT, *arguments)
