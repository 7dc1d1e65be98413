"""Progress of a reconstruction, counted in fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from leastbias.types import ProgressCallback

# About how many fits a result takes, and how many are assumed to remain once it has taken more.
_TYPICAL_FIT_COUNT, _REMAINING_FIT_COUNT = 40, 10

# Not a field of the problem, since a result keeps its problem and solves it again later.
_fit_callback: ContextVar[Callable[[], None] | None] = ContextVar("fit_callback", default=None)


@contextmanager
def track_fit_progress(progress: ProgressCallback | None, result_count: int = 1) -> Iterator[None]:
    """Call `progress` before each fit in the block, with an estimated total that may grow."""
    if progress is None:
        yield
        return
    fit_count = 0

    def advance_progress() -> None:
        nonlocal fit_count
        lower_bound = fit_count + result_count * _REMAINING_FIT_COUNT
        progress(fit_count, max(result_count * _TYPICAL_FIT_COUNT, lower_bound))
        fit_count += 1

    token = _fit_callback.set(advance_progress)
    try:
        yield
    finally:
        _fit_callback.reset(token)
    progress(fit_count, fit_count)


def report_fit_start() -> None:
    if (callback := _fit_callback.get()) is not None:
        callback()
