"""Run the benchmarks, and print a table for each. docs/benchmarks/README.md gives the method."""

import argparse
import pkgutil
import sys
import time
from importlib import import_module
from pathlib import Path

import suites
from harness import runner
from harness.jobs import CORPUS, ROOT, Job
from harness.measurement import format_exception, get_thread_count
from harness.tables import describe_environment, format_table, write_table

PAGE_DIRECTORY = ROOT / "docs" / "benchmarks"
SUITE_NAMES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def create_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"a job, or a suite: {', '.join(SUITE_NAMES)}")
    add("--list", action="store_true", help="list the jobs, and run none")
    add("--slow", action="store_true", help="include the large inputs and the accuracy studies")
    add("--quick", action="store_true", help="only check that each job runs, at its smallest size")
    add("--write", action="store_true", help="rewrite the tables in docs/benchmarks")
    add("--baseline", type=Path, metavar="DIRECTORY", help="time against this checkout's src")
    add(
        "--seconds",
        type=float,
        default=runner.Settings.min_seconds,
        help="repeat each call for at least this long (default: %(default)s)",
    )
    return parser


def import_suites():
    """Return the suites that import, by name, and a message for each that does not."""
    sys.path.insert(0, str(runner.SOURCE_DIRECTORY))
    modules, failures = {}, {}
    for name in SUITE_NAMES:
        try:
            modules[name] = import_module(f"suites.{name}")
        except Exception as exception:
            failures[name] = f"{name}: cannot import the suite: {format_exception(exception)}"
    return modules, failures


def select_jobs(modules, names, includes_slow):
    """Yield each suite's name with its selected jobs. A slow job also runs if it is named."""
    for suite_name, module in modules.items():
        is_suite_selected = not names or suite_name in names
        for job in module.JOBS:
            if job.name in names or (is_suite_selected and (includes_slow or not job.is_slow)):
                yield suite_name, job


def run_benchmark(job, options):
    settings = runner.Settings(0.0 if options.quick else options.seconds, options.quick)
    if job.needs_corpus and not CORPUS.is_dir():
        return runner.Outcome(None, [], [f"{job.name}: needs the corpus in {CORPUS}"])
    if options.baseline:
        return runner.compare_with_baseline(job, options.baseline.resolve(), settings)
    if isinstance(job, Job):
        return runner.run_job(job, settings)
    return runner.run_study(job, settings)


def main():
    parser = create_parser()
    options = parser.parse_args()
    if options.write and (options.quick or options.baseline):
        parser.error("--write cannot be combined with --quick or --baseline")
    if options.baseline and not (options.baseline / "src" / "leastbias").is_dir():
        parser.error(f"--baseline: {options.baseline} has no src/leastbias")
    modules, import_failures = import_suites()
    job_names = [job.name for module in modules.values() for job in module.JOBS]
    if unknown_names := sorted(set(options.names) - {*SUITE_NAMES, *job_names}):
        parser.error(f"no suite or job is named {unknown_names[0]!r}; see --list")
    selected_suites = options.names or SUITE_NAMES
    failures = [import_failures[name] for name in selected_suites if name in import_failures]
    notices = []
    for suite_name, job in select_jobs(modules, options.names, options.slow or options.list):
        if options.list:
            print(f"{suite_name:14}{job.name}{' (slow)' if job.is_slow else ''}")
            continue
        if options.baseline and not isinstance(job, Job):
            notices.append(f"{job.name}: a study is not compared with the baseline")
            continue
        start = time.perf_counter()
        outcome = run_benchmark(job, options)
        failures += outcome.failures
        notices += outcome.notices
        if outcome.table is None:
            continue
        print(f"## {job.name} ({time.perf_counter() - start:.0f} s)\n")
        print(format_table(outcome.table), end="\n\n", flush=True)
        if options.write:
            packages = ["numpy", "scipy", *modules[suite_name].PACKAGES]
            environment = describe_environment(packages, get_thread_count())
            page_path = PAGE_DIRECTORY / f"{suite_name}.md"
            try:
                write_table(page_path, job.name, outcome.table, environment)
            except (OSError, ValueError) as error:
                failures.append(f"{job.name}: {error}")
    for notice in dict.fromkeys(notices):
        print(f"Not measured: {notice}")
    for failure in failures:
        print(f"Failed: {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
