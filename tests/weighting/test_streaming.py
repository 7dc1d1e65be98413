"""A streamed table, or on a cluster, gets the weights that it would in memory."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pytest import approx
from table_helpers import stream_parquet

import leastbias as lb

PARTITION_CELLS = 10_000

FACTS = ["mean(x) = 0.2", "mean(y) >= 100.5"]


@pytest.fixture(scope="module")
def table(create_people):
    # Sorted, so that no partition is like the table.
    rows = create_people(6000).sort_values(["region", "x"], ignore_index=True)
    return rows.assign(t=(rows.index % 7 == 0) & (rows.y > 98))


@pytest.fixture
def path(table, tmp_path):
    table.to_parquet(tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


@pytest.mark.parametrize(
    ("raking", "options"),
    [
        (True, {"base": "base", "bounds": (0.6, 1.6)}),
        (True, {"facts": FACTS, "base": "base", "bounds": (0.5, 1.8)}),
        (True, {"facts": FACTS, "by": "region", "tolerance": 0.01}),
        (False, {"facts": ["mean(x) = 0.2", "sd(x) = 1.2", "median(y) = 101"]}),
        (False, {"treated": "t", "terms": ["x", "y", "sex"]}),
    ],
)
def test_streaming_gives_the_same_result(table, path, margins, raking, options):
    options = {**options, "margins": margins if raking else None}
    streamed, in_memory = (
        lb.reweight(stream_parquet(path, PARTITION_CELLS), **options),
        lb.reweight(table, **options),
    )
    assert streamed.streamed
    assert_allclose(streamed.weights, in_memory.weights, rtol=1e-7)
    assert streamed.divergence == approx(in_memory.divergence)
    for actual, expected in zip(streamed.balance, in_memory.balance, strict=True):
        assert actual[3:9] == approx(expected[3:9], rel=1e-6, abs=1e-8)
    actual, expected = (
        result.estimate("x * y", clusters="age") for result in (streamed, in_memory)
    )
    assert (actual.value, actual.standard_error) == approx(
        (expected.value, expected.standard_error)
    )


@pytest.mark.parametrize("bounds", [None, (0.9, 1.1)])
def test_streaming_gives_the_same_error(table, path, bounds):
    facts = ["mean(y) = 100", "mean(x) = 2", "mean(x**2) = 3"] if bounds is None else FACTS
    errors = []
    for source in (stream_parquet(path, PARTITION_CELLS), table):
        with pytest.raises(lb.Infeasible) as caught:
            lb.reweight(source, facts, bounds=bounds)
        errors.append((caught.value.conflict, getattr(caught.value, "tolerance", None)))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("bounds", [None, (0, 6)])
@pytest.mark.parametrize(
    "boundary_facts",
    [["P(sex == 'f') = 1"], ["mean(age) <= 1"], ["P(sex == 'f') = P(sex == 'f' and x > 0)"]],
)
def test_a_boundary_target_gives_exact_zeros_streamed_and_bounded(
    table, path, boundary_facts, bounds
):
    facts = [*boundary_facts, "mean(y) = 100.8"]
    unbounded = lb.reweight(table, facts)
    bounds = bounds and (0, 0.8 * unbounded.weights.max())
    streamed, in_memory = (
        lb.reweight(source, facts, bounds=bounds)
        for source in (stream_parquet(path, PARTITION_CELLS), table)
    )
    for result in (streamed, in_memory):
        assert ((result.weights == 0) == (unbounded.weights == 0)).all()
        assert result.spread.zeroed_count > 0
        assert result.multipliers[0] == unbounded.multipliers[0] in (np.inf, -np.inf)
    assert_allclose(streamed.weights, in_memory.weights, rtol=1e-7)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_largest_mean_within_bounds_zeroes_the_other_rows(table, path, streamed):
    upper = table.x > table.x.median()
    fact = f"mean(x) = {table.x[upper].mean():.17g}"
    weights = lb.reweight(
        stream_parquet(path, PARTITION_CELLS) if streamed else table, fact, bounds=(0, 2)
    ).weights
    assert_allclose(weights, 2 * upper, rtol=1e-5)


@pytest.mark.parametrize("bounds", [None, (0.6, 1.5)])
def test_redundant_facts_share_their_multiplier(table, path, bounds):
    single = lb.reweight(table, "mean(x) = 0.3", bounds=bounds).multipliers[0]
    for source in (stream_parquet(path, PARTITION_CELLS), table):
        result = lb.reweight(source, ["mean(x) = 0.3", "mean(2 * x) = 0.6"], bounds=bounds)
        assert_allclose(result.multipliers, [single / 5, 2 * single / 5])


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_directory_is_written_back_in_order(table, path, tmp_path, suffix):
    for number in range(12):
        rows = table[500 * number : 500 * (number + 1)]
        (directory := tmp_path / "set" / "year=2020").mkdir(parents=True, exist_ok=True)
        rows.to_parquet(directory / f"part.{number}.parquet", index=False)
    result = lb.reweight(stream_parquet(tmp_path / "set", PARTITION_CELLS), FACTS)
    result.write(output := tmp_path / f"weighted{suffix}")
    written = (pl.read_csv if suffix == ".csv" else pl.read_parquet)(output)
    assert written["x"].to_list() == table.x.tolist()
    assert (written["year"] == 2020).all()
    assert_allclose(written["weight"], lb.reweight(table, FACTS).weights, rtol=1e-8)
    assert result.frame().tail(3).collect().equals(written.tail(3))


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".xlsx"])
def test_an_interrupted_run_leaves_the_old_output(path, tmp_path, suffix):
    is_interruptible = []

    def report_progress(completed, _):
        if is_interruptible and completed == 3:
            raise KeyboardInterrupt

    result = lb.reweight(stream_parquet(path, PARTITION_CELLS, progress=report_progress), FACTS)
    (output := tmp_path / f"weighted{suffix}").write_text("old")
    is_interruptible.append(True)
    with pytest.raises(KeyboardInterrupt):
        result.write(output)
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [path, output]


def test_a_dask_frame_gets_a_dask_frame_back(table, margins):
    frame = dd.from_pandas(table, npartitions=4).query("x > -1")
    result = lb.reweight(frame, "mean(y) = 101", margins=margins)
    expected = lb.reweight(table.query("x > -1"), "mean(y) = 101", margins=margins).weights
    assert_allclose(result.weights, expected, rtol=1e-8)
    assert_allclose(result.frame().compute().weight, expected, rtol=1e-8)


def test_two_workers_agree_even_when_one_is_ended(path, run, tmp_path):
    single = lb.reweight(path, FACTS).weights
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        Client(cluster) as client,
    ):
        output = tmp_path / "weighted.parquet"
        run_result = run(
            "weigh", path, *FACTS, "--scheduler", cluster.scheduler_address, "-o", output
        )
        assert run_result.exit_code == 0
        assert_allclose(pl.read_parquet(output)["weight"], single, rtol=1e-9)

        weights = lb.reweight(path, "mean(age) = 1", scheduler=client).weights
        assert ((weights == 0) == (pl.read_parquet(path)["age"] > 1).to_numpy()).all()

        workers, passes = list(client.run(os.getpid).values()), []

        def report_progress(completed, _):
            if completed == 1:
                passes.append(completed)
                if len(passes) == 3:
                    os.kill(workers.pop(), signal.SIGTERM)

        result = lb.reweight(
            stream_parquet(path, PARTITION_CELLS, scheduler=client, progress=report_progress), FACTS
        )
        assert len(workers) == 1
        assert_allclose(result.weights, single, rtol=1e-9)
