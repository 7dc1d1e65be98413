"""Time, error and memory of one trial, as measured inside a worker."""

import os
import statistics
import time
import tracemalloc
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

from threadpoolctl import threadpool_info, threadpool_limits

from harness.jobs import Script

MIN_CALL_COUNT = 3  # the smallest sample whose median ignores an outlier
# Slow calls vary less, so they are repeated only for this multiple of the requested time.
MAX_TIME_FACTOR = 4


class Measurement(NamedTuple):
    seconds: float
    error: float | None


class Comparison(NamedTuple):
    library: Measurement
    peak_megabytes: float | None
    peers: dict[str, Measurement]
    peer_failures: dict[str, str]


def time_call(call, min_seconds, min_call_count=MIN_CALL_COUNT):
    """Return the median duration of `call`, which has been warmed up."""
    durations, total = [], 0.0
    while True:
        start = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start)
        total += durations[-1]
        has_enough_calls = len(durations) >= min_call_count
        if total >= (min_seconds if has_enough_calls else MAX_TIME_FACTOR * min_seconds):
            return statistics.median(durations)


def get_thread_count():
    """Return the number of BLAS threads, which is also the number that leastbias uses."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return max((pool["num_threads"] for pool in pools), default=1)


@contextmanager
def limit_threads(thread_count):
    """Limit BLAS and OpenMP in this process and in those that it starts."""
    variables = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(thread_count))
    with threadpool_limits(thread_count), patch.dict(os.environ, variables):
        yield


def measure_error(trial, call):
    """Call once, which also warms up, and return the error of the result."""
    result = call()
    if trial.compute_error is None:
        return None
    return float(trial.compute_error(result))


def is_accurate(error, max_error):
    return error is None or error <= max_error


def verify_accuracy(trial, max_error):
    error = measure_error(trial, trial.call)
    if not is_accurate(error, max_error):
        raise ValueError(f"the error is {error:.3g}, and max_error is {max_error:.3g}")
    return error


def measure_peak_megabytes(call):
    """Return a script's peak resident memory, or the peak that Python and NumPy allocate."""
    if isinstance(call, Script):
        return call.peak_megabytes
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def measure_peer(trial, peer, max_error, min_seconds):
    """Time the cheapest accurate setting of `peer`, or else its last, on its best thread count."""
    for call in peer if isinstance(peer, list) else [peer]:
        error = measure_error(trial, call)
        if is_accurate(error, max_error):
            break
    durations = []
    for thread_count in {1, get_thread_count()}:
        with limit_threads(thread_count):
            durations.append(time_call(call, min_seconds))
    return Measurement(min(durations), error)


def compare_with_peers(job, trial, min_seconds):
    error = verify_accuracy(trial, job.max_error)
    library = Measurement(time_call(trial.call, min_seconds), error)
    peak_megabytes = measure_peak_megabytes(trial.call) if job.reports_memory else None
    peers, peer_failures = {}, {}
    for name, peer in trial.peers.items():
        try:
            peers[name] = measure_peer(trial, peer, job.max_error, min_seconds)
        except Exception as exception:
            peer_failures[name] = format_exception(exception)
    return Comparison(library, peak_megabytes, peers, peer_failures)


def select_fastest_peer(peers, max_error):
    """Return the name of the fastest accurate peer, or of the fastest if none is accurate."""
    accurate_names = [name for name in peers if is_accurate(peers[name].error, max_error)]
    return min(accurate_names or peers, key=lambda name: peers[name].seconds)


def format_exception(exception):
    last_line = str(exception).strip().rpartition("\n")[2]
    return f"{type(exception).__name__}: {last_line}"
