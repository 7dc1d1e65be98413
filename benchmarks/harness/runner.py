"""Runs one job or study in workers, and returns its table."""

import statistics
import time
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from harness.jobs import ROOT, Table
from harness.measurement import is_accurate, select_fastest_peer
from harness.worker import Worker, WorkerError

SOURCE_DIRECTORY = ROOT / "src"
TIMEOUT_SECONDS, SLOW_TIMEOUT_SECONDS = 120, 3600  # of one request, several times its usual length
MAX_SLOWDOWN = 1.1  # a time above this multiple of the baseline's counts as a regression
# The two checkouts alternate in short rounds, so that a drift in machine speed affects both alike.
ROUND_SECONDS, MIN_ROUND_COUNT = 0.03, 3
BASELINE_TIME_FACTOR = 3  # both checkouts share this time, and a 10% difference needs more samples


@dataclass(frozen=True)
class Settings:
    min_seconds: float = 0.2
    is_quick: bool = False


class Outcome(NamedTuple):
    """`failures` make the run fail. `notices` name an absent peer or a row without a baseline."""

    table: Table | None
    failures: list[str]
    notices: list[str]


def get_timeout(job):
    return SLOW_TIMEOUT_SECONDS if job.is_slow else TIMEOUT_SECONDS


def iter_cases(job, settings):
    """Yield each size and variant, with the cells that identify its row."""
    sizes = job.sizes[:1] if settings.is_quick else job.sizes
    for variant, size in product(job.variants, sizes):
        yield size, variant, {"Case": variant or None, job.size_header: format_size(size)}


def format_size(size):
    if size is None:
        return None
    dimensions = size if isinstance(size, tuple) else (size,)
    return " × ".join(f"{dimension:,}" for dimension in dimensions)


def format_message(job, row_key, message):
    return ", ".join([job.name, *filter(None, row_key.values())]) + f": {message}"


def create_table(records, summary=""):
    """Return the table of these dictionaries, without the columns that are empty throughout."""
    names = dict.fromkeys(name for record in sorted(records, key=len)[::-1] for name in record)
    header = [name for name in names if any(record.get(name) is not None for record in records)]
    return Table(header, [[record.get(name) for name in header] for record in records], summary)


def tabulate_comparison(comparison, max_error):
    library = comparison.library
    cells = {"leastbias, ms": 1e3 * library.seconds, "Error": library.error}
    cells["Peak MB"] = comparison.peak_megabytes
    if comparison.peers:
        name = select_fastest_peer(comparison.peers, max_error)
        peer = comparison.peers[name]
        cells["Fastest peer"] = name if is_accurate(peer.error, max_error) else f"{name} †"
        cells["Peer, ms"] = 1e3 * peer.seconds
        cells["Peer's error"] = peer.error
        cells["Times as fast"] = peer.seconds / library.seconds
    cells["Peers not run"] = ", ".join(comparison.peer_failures) or None
    return cells


def run_job(job, settings):
    records, failures, notices = [], [], []
    with Worker(SOURCE_DIRECTORY, get_timeout(job)) as worker:
        for size, variant, row_key in iter_cases(job, settings):
            try:
                worker.call("load_trial", job, size, variant)
                comparison = worker.call("compare_with_peers", settings.min_seconds)
            except WorkerError as error:
                failures.append(format_message(job, row_key, error))
                records.append(row_key | {"leastbias, ms": "failed"})
                continue
            records.append(row_key | tabulate_comparison(comparison, job.max_error))
            for name, message in comparison.peer_failures.items():
                notices.append(f"{job.name}: {name} did not run: {message}")
    summary = ""
    ratios = [record["Times as fast"] for record in records if "Times as fast" in record]
    if job.reports_mean_ratio and ratios:
        mean_ratio = statistics.geometric_mean(ratios)
        summary = f"The geometric mean of the {len(ratios)} ratios is {mean_ratio:.3g}."
    return Outcome(create_table(records, summary), failures, notices)


def run_study(study, settings):
    cases = study.cases[:1] if settings.is_quick else study.cases
    with Worker(SOURCE_DIRECTORY, get_timeout(study)) as worker:
        try:
            return Outcome(worker.call("run_study", study, cases), [], [])
        except WorkerError as error:
            return Outcome(None, [f"{study.name}: {error}"], [])


def call_workers(workers, method_name, *arguments):
    """Send an untimed request to all `workers` at once, and return each one's error or None."""
    for worker in workers:
        worker.send(method_name, *arguments)
    errors = []
    for worker in workers:
        try:
            worker.receive()
        except WorkerError as error:
            errors.append(error)
        else:
            errors.append(None)
    return errors


def time_alternately(current, baseline, settings):
    """Return each worker's median time, and the median of the rounds' ratios."""
    min_round_count = 1 if settings.is_quick else MIN_ROUND_COUNT
    deadline = time.perf_counter() + BASELINE_TIME_FACTOR * settings.min_seconds
    durations = {current: [], baseline: []}
    order = [current, baseline]
    while len(durations[current]) < min_round_count or time.perf_counter() < deadline:
        for worker in order:
            durations[worker].append(worker.call("time_call", ROUND_SECONDS))
        order.reverse()
    ratios = [new / old for new, old in zip(*durations.values(), strict=True)]
    return [statistics.median(values) for values in (*durations.values(), ratios)]


def compare_with_baseline(job, baseline_directory, settings):
    records, failures, notices = [], [], []
    with (
        Worker(SOURCE_DIRECTORY, get_timeout(job)) as current,
        Worker(baseline_directory / "src", get_timeout(job)) as baseline,
    ):
        for size, variant, row_key in iter_cases(job, settings):
            errors = call_workers([current, baseline], "load_trial", job, size, variant)
            if not any(errors):
                errors = call_workers([current, baseline], "verify_accuracy")
            error, baseline_error = errors
            if not any(errors):
                try:
                    seconds, baseline_seconds, ratio = time_alternately(current, baseline, settings)
                except WorkerError as timing_error:
                    error = timing_error
            if error:
                failures.append(format_message(job, row_key, error))
                records.append(row_key | {"Current, ms": "failed"})
            elif baseline_error:
                message = f"the baseline cannot run it: {baseline_error}"
                notices.append(format_message(job, row_key, message))
                records.append(row_key | {"Baseline, ms": "cannot run"})
            else:
                cells = {"Current, ms": 1e3 * seconds, "Baseline, ms": 1e3 * baseline_seconds}
                records.append(row_key | cells | {"Current / baseline": ratio})
                if ratio > MAX_SLOWDOWN and not settings.is_quick:
                    message = f"{ratio:.2f} times the baseline's time"
                    failures.append(format_message(job, row_key, message))
    return Outcome(create_table(records), failures, notices)
