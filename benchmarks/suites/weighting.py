"""`lb.reweight` from a data frame to the weights, and from files larger than memory."""

import os
import signal
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import leastbias as lb
from harness.jobs import Job, Script, Study, Table, Trial, create_command
from inputs.features import MAX_RESIDUAL, compute_residual
from inputs.surveys import compute_margin_residual, create_survey, draw_correlated_normals
from peers import finite

PACKAGES = ["pandas", "polars", "rimpy", "scipy-maxentropy", "entropy-pooling"]
PARQUET_MEANS = {f"x{index}": round(0.05 * (index - 4), 2) for index in range(10)}
PARQUET_FACTS = [f"mean({name}) = {mean}" for name, mean in PARQUET_MEANS.items()]
ROW_GROUP_SIZE = 2**20
POOLING_OPTIONS = [{}, {"ftol": 0, "gtol": 1e-5}, {"ftol": 0, "gtol": 1e-6}]


def create_raking_trial(row_count, variant, directory):
    """The peer always receives integer codes, in the same kind of frame."""
    library_name, label_type = variant.split()
    convert_frame = pl.from_pandas if library_name == "Polars" else pd.DataFrame
    survey, margins = create_survey(row_count, has_text_labels=label_type == "text")
    coded_survey, coded_margins = create_survey(row_count, has_text_labels=False)
    frame = convert_frame(survey)
    return Trial(
        lambda: lb.reweight(frame, margins=margins).weights,
        {"rimpy": partial(finite.run_rimpy, convert_frame(coded_survey), coded_margins)},
        partial(compute_margin_residual, coded_survey, coded_margins),
    )


def create_bounded_trial(row_count, variant, directory):
    survey, margins = create_survey(row_count, has_text_labels=False)
    return Trial(
        lambda: lb.reweight(survey, margins=margins, bounds=(0.4, 2.5)).weights,
        compute_error=partial(compute_margin_residual, survey, margins),
    )


def create_balancing_trial(shape, variant, directory):
    row_count, term_count = shape
    rng = np.random.default_rng(0)
    terms = [f"x{index}" for index in range(term_count)]
    controls = pd.DataFrame(draw_correlated_normals(rng, row_count, term_count), columns=terms)
    treated_scores = draw_correlated_normals(rng, min(row_count // 10, 10_000), term_count)
    treated = pd.DataFrame(treated_scores + 0.3, columns=terms)

    def run_peer(solve):
        return solve(controls.to_numpy(), treated.to_numpy().mean(axis=0))

    peers = {
        "L-BFGS-B": partial(run_peer, finite.solve_whitened_lbfgsb),
        "scipy-maxentropy": partial(run_peer, finite.solve_scipy_maxentropy),
    }
    targets = treated.mean().to_numpy()
    return Trial(
        lambda: lb.reweight(controls, match=treated, terms=terms).weights,
        peers,
        partial(compute_residual, controls.to_numpy(), targets, targets),
    )


def linearize_mean_views(frame):
    return [(frame[name], 0.01 * index) for index, name in enumerate(frame)], []


def linearize_moment_views(frame):
    equalities = [(frame[name], 0.05) for name in "abcd"]
    equalities += [((frame[name] - 0.05) ** 2, 0.11**2) for name in "abc"]
    equalities += [(frame.e, 0.03), ((frame.a - 0.05) * (frame.b - 0.05), 0.4 * 0.11**2)]
    z = (frame.c - 0.05) / 0.11
    return equalities, [((frame.d - 0.05) ** 2, 0.1**2), (z * z * z, -0.5), (-((z * z) ** 2), -4)]


# The facts, and a function that returns the same views as the peer's equalities and upper bounds.
VIEWS = {
    "10 means": (
        [f"mean({name}) = {0.01 * index}" for index, name in enumerate("abcdefghij")],
        linearize_mean_views,
    ),
    "12 views, up to kurtosis": (
        [
            *(f"mean({name}) = 0.05" for name in "abcd"),
            *(f"sd({name}) = 0.11" for name in "abc"),
            *("mean(e) = 0.03", "corr(a, b) = 0.4", "sd(d) <= 0.1"),
            *("skewness(c) <= -0.5", "kurtosis(c) >= 4"),
        ],
        linearize_moment_views,
    ),
}


def create_pooling_trial(scenario_count, variant, directory):
    rng = np.random.default_rng(0)
    shocks = draw_correlated_normals(rng, scenario_count, 10)
    shocks *= np.sqrt(10 / rng.chisquare(12, (scenario_count, 1)))
    frame = pd.DataFrame(0.05 + 0.1 * shocks, columns=list("abcdefghij"))
    facts, linearize_views = VIEWS[variant]

    def run_peer(method, options):
        return finite.solve_entropy_pooling(*linearize_views(frame), method, options)

    peers = {
        f"entropy-pooling, {method}": [
            partial(run_peer, method, options) for options in POOLING_OPTIONS
        ]
        for method in ("TNC", "L-BFGS-B")
    }
    equalities, inequalities = linearize_views(frame)
    features, upper = map(np.array, zip(*equalities, *inequalities, strict=True))
    lower = np.where(np.arange(len(upper)) < len(equalities), upper, -np.inf)
    return Trial(
        lambda: lb.reweight(frame, facts).weights,
        peers,
        partial(compute_residual, features.T, lower, upper),
    )


def write_parquet_file(path, row_count):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    schema = pa.schema(dict.fromkeys(PARQUET_MEANS, pa.float64()))
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for start in range(0, row_count, ROW_GROUP_SIZE):
            group_size = min(ROW_GROUP_SIZE, row_count - start)
            values = draw_correlated_normals(rng, group_size, len(PARQUET_MEANS))
            writer.write_table(pa.table(list(values.T), schema=schema))
    return path


def create_streaming_trial(row_count, variant, directory):
    path = write_parquet_file(directory / "rows.parquet", row_count)
    if variant == "lb.reweight":
        source = "import leastbias as lb; lb.reweight(sys.argv[1], sys.argv[2:])"
        return Trial(Script(source, path, *PARQUET_FACTS))
    output_path = directory / "weighted.parquet"

    def compute_output_residual(standard_output):
        means = (pl.col(list(PARQUET_MEANS)) * pl.col("weight")).sum() / pl.col("weight").sum()
        row = pl.scan_parquet(output_path).select(means).collect(engine="streaming").row(0)
        return np.abs(np.array(row) - list(PARQUET_MEANS.values())).max()

    command = create_command("weigh", path, *PARQUET_FACTS, "-o", output_path)
    return Trial(command, compute_error=compute_output_residual)


def count_loopback_bytes():
    import psutil

    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def measure_cluster_run(client, path, expected_weights, failing_pass):
    """Weight on the cluster, and kill one of its workers during pass number `failing_pass`."""
    byte_counts = [count_loopback_bytes()]

    def record_progress(completed, total):
        if completed == total:
            byte_counts.append(count_loopback_bytes())
        elif len(byte_counts) == failing_pass and completed == 1:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    start = time.perf_counter()
    result = lb.reweight(path, PARQUET_FACTS, scheduler=client, progress=record_progress)
    seconds = time.perf_counter() - start
    kilobytes = ", ".join(f"{count / 1e3:.0f}" for count in np.diff(byte_counts))
    return [seconds, kilobytes, np.abs(result.weights / expected_weights - 1).max()]


def measure_cluster(row_counts):
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    rows = []
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        Client(cluster) as client,
    ):
        for row_count in row_counts:
            path = write_parquet_file(Path(directory, f"{row_count}.parquet"), row_count)
            expected_weights = lb.reweight(path, PARQUET_FACTS).weights
            lb.reweight(path, PARQUET_FACTS[:1], scheduler=client)  # the workers import leastbias
            for name, failing_pass in ("two workers", None), ("one killed in pass 3", 3):
                cells = measure_cluster_run(client, path, expected_weights, failing_pass)
                rows.append([name, f"{row_count:,}", *cells])
    return Table(["Run", "Rows", "Seconds", "kB sent in each pass", "Difference in weights"], rows)


create_job = partial(Job, max_error=MAX_RESIDUAL)
JOBS = [
    create_job(
        "raking",
        create_raking_trial,
        "Rows",
        [2000, 1_000_000],
        ["pandas integers", "pandas text", "Polars integers", "Polars text"],
    ),
    create_job("raking-bounded", create_bounded_trial, "Rows", [2000, 500_000]),
    create_job(
        "balancing",
        create_balancing_trial,
        "Rows × terms",
        [(1000, 12), (100_000, 100), (1_000_000, 20)],
        reports_memory=True,
    ),
    create_job("pooling", create_pooling_trial, "Scenarios", [2000, 100_000], list(VIEWS)),
    create_job(
        "streaming",
        create_streaming_trial,
        "Rows",
        [500_000, 50_000_000],
        ["lb.reweight", "leastbias weigh -o"],
        reports_memory=True,
        is_slow=True,
    ),
    Study("cluster", measure_cluster, [3_000_000, 10_000_000], is_slow=True),
]
