"""Running blocks of NumPy work on several threads."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

# The passes are bound by memory bandwidth, which more threads do not add to.
MAX_THREADS = 8


class _BlasLimit:
    """The process-wide limit of one BLAS thread.

    threadpoolctl lets only the thread that set a limit restore it. So the first of several
    concurrent calls owns the limit, and the others neither set nor restore it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._limiters = ExitStack()
        self._is_applied = False
        self._original_thread_count = 1

    @contextmanager
    def apply(self) -> Iterator[int]:
        """Yield the number of threads that BLAS has without the limit."""
        with self._lock:
            if is_owner := not self._is_applied:
                libraries = _find_blas_libraries("scipy.linalg" in sys.modules)
                thread_counts = [library["num_threads"] for library in libraries.info()]
                self._original_thread_count = max(thread_counts, default=os.cpu_count() or 1)
                self._limiters.enter_context(libraries.limit(limits=1))
                self._is_applied = True
        try:
            yield self._original_thread_count
        finally:
            if is_owner:
                with self._lock:
                    self._restore()

    def reset_after_fork(self) -> None:
        """The thread that held the limit or the lock does not exist in a forked child."""
        self._lock = threading.Lock()
        self._restore()

    def _restore(self) -> None:
        self._limiters.close()
        self._is_applied = False


class _Pool(NamedTuple):
    executor: "ThreadPoolExecutor"
    thread_count: int


_blas_limit = _BlasLimit()
_active_pool: ContextVar[_Pool | None] = ContextVar("active_pool", default=None)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.reset_after_fork)


@cache
def _find_blas_libraries(is_scipy_loaded: bool) -> Any:
    """SciPy loads its own BLAS, so the cached search is repeated once it has been imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[int]:
    """Limit BLAS to one thread, and yield the number of threads that `map_parallel` uses instead.

    Otherwise BLAS would split each block again, and its idle threads would spin on our cores.
    Calls to `map_parallel` within the block share one pool.
    """
    if (pool := _active_pool.get()) is not None:
        yield pool.thread_count
        return
    from concurrent.futures import ThreadPoolExecutor  # 7 ms, which a small problem is spared

    with _blas_limit.apply() as blas_thread_count:
        thread_count = min(blas_thread_count, MAX_THREADS)
        executor = ThreadPoolExecutor(max(thread_count - 1, 1))  # the calling thread works too
        token = _active_pool.set(_Pool(executor, thread_count))
        try:
            yield thread_count
        finally:
            _active_pool.reset(token)
            executor.shutdown(cancel_futures=True)


def map_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function` of each item, in order. A nested call runs on the calling thread."""
    if len(items) < 2:  # spares a small job the import and start of the pool
        return [function(item) for item in items]
    with limit_blas_threads() as thread_count:
        pool = _active_pool.get()
        if pool is None or thread_count == 1:
            return [function(item) for item in items]
        return _map_in_pool(function, items, pool)


def _map_in_pool(
    function: Callable[[Item], Result], items: Sequence[Item], pool: _Pool
) -> list[Result]:
    """Each thread, including the caller, takes the next item until none is left or one fails.

    `Executor.map` would wake the caller for every item, and stall it whenever a worker is not
    scheduled.
    """
    indices = count()
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def process_items() -> None:
        _active_pool.set(pool._replace(thread_count=1))
        while not errors and (index := next(indices)) < len(items):
            try:
                results[index] = function(items[index])
            except BaseException as error:
                errors[index] = error

    # The copied context carries NumPy's error state and the collector of notes.
    worker_count = min(pool.thread_count, len(items)) - 1
    futures = [pool.executor.submit(copy_context().run, process_items) for _ in range(worker_count)]
    copy_context().run(process_items)
    for future in futures:
        if not future.cancel():
            future.result()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]
