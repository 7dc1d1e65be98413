"""Output keeps its meaning, and a failure to write leaves one message and no file."""

import codecs
import os
import signal
import subprocess
import sys
import time
from datetime import date, datetime, timedelta

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import leastbias as lb
from leastbias.io.tables import create_table, read_table
from leastbias.io.tables.writers import TABLE_SUFFIXES, write_table
from leastbias.notes import capture_notes

COMMAND = [sys.executable, "-m", "leastbias"]
posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux devices and signals")


@pytest.mark.parametrize(("encoding", "has_bom"), [("utf-8", False), ("utf-8-sig", True)])
def test_a_byte_order_mark_is_preserved(tmp_path, encoding, has_bom):
    (tmp_path / "input.csv").write_text("name,n\nZoé,1\n", encoding)
    write_table(read_table(tmp_path / "input.csv"), tmp_path / "output.csv")
    expected = (codecs.BOM_UTF8 if has_bom else b"") + "name,n\nZoé,1\n".encode()
    assert (tmp_path / "output.csv").read_bytes() == expected


def test_a_workbook_holds_durations_and_early_dates(tmp_path):
    columns = {
        "duration": [timedelta(hours=30), timedelta(hours=-1)],
        "day": [date(1850, 5, 4), date(2020, 1, 2)],
        "text": ["=1+1", "{=A1}"],
    }
    write_table(create_table(columns), tmp_path / "output.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "output.xlsx").active
    assert list(sheet.values)[1:] == [
        (timedelta(hours=30), "1850-05-04", "=1+1"),
        ("-1 day, 23:00:00", datetime(2020, 1, 2), "{=A1}"),
    ]
    assert sheet["C2"].data_type == "s"


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        (".sav", ["unnamed", "a_b_2", "a_b", "x.y", "X.Y_2", "v_2020", "v_with", "in", "é" * 32]),
        (".dta", ["unnamed", "a_b_2", "a_b", "x_y", "X_Y", "v_2020", "v_with", "v_in", "é" * 16]),
    ],
)
def test_a_forbidden_variable_name_is_changed_and_kept_as_the_label(tmp_path, suffix, expected):
    names = ["", "a b", "a_b", "x.y", "X.Y", "2020", "with", "in", "é" * 40]
    with capture_notes() as notes:
        columns = {name: [index] for index, name in enumerate(names)}
        write_table(create_table(columns), tmp_path / f"output{suffix}")
    table = read_table(tmp_path / f"output{suffix}")
    assert [table.get_numeric(name)[0] for name in expected] == list(range(len(names)))
    assert (table.column_labels["a_b_2"], len(notes)) == ("a b", 1)


def test_stata_holds_long_text_beside_a_missing_value(tmp_path):
    write_table(create_table({"text": ["x" * 3000, None]}), tmp_path / "output.dta")
    assert list(pd.read_stata(tmp_path / "output.dta").text) == ["x" * 3000, ""]


@pytest.mark.parametrize("suffix", [".xlsx", ".sav"])
def test_a_time_zone_and_an_infinity_are_preserved(tmp_path, suffix):
    frame = pd.DataFrame({"time": [pd.Timestamp("2020-01-01 10:00", tz="Asia/Tokyo")], "x": np.inf})
    write_table(create_table(frame), tmp_path / f"output{suffix}")
    table = read_table(tmp_path / f"output{suffix}")
    assert table.get_texts("time") + table.get_texts("x") == ["2020-01-01 10:00:00+09:00", "inf"]


def test_an_ambiguous_thousands_point_stays_text(tmp_path):
    (tmp_path / "input.csv").write_text("town;people\nUlm;126.329\nHof;45.173\n")
    write_table(read_table(tmp_path / "input.csv"), tmp_path / "output.parquet")
    assert list(pd.read_parquet(tmp_path / "output.parquet").people) == ["126.329", "45.173"]


def test_a_cell_too_long_for_a_workbook_is_rejected(tmp_path):
    frame = pd.DataFrame({"text": pd.Categorical(["x" * 33_000, "y"])})
    with pytest.raises(lb.InputError, match="33,000"):
        write_table(create_table(frame), tmp_path / "output.xlsx")
    assert not list(tmp_path.iterdir())


def test_dask_partitions_of_different_types_are_written_with_their_index(tmp_path):
    def create_partition(values):
        return pd.DataFrame({"x": values}, pd.Index([f"r{v}" for v in values], name="id"))

    frame = dd.from_map(create_partition, [[1, 2], [2.5, 4]], enforce_metadata=False)
    (directory := tmp_path / "run[1]").mkdir()
    lb.reweight(frame, "mean(x) = 3").write(directory / "output.parquet")
    output = pl.read_parquet(directory / "output.parquet", glob=False)
    assert output["id"].to_list() == ["r1", "r2", "r2.5", "r4"]
    assert np.average(output["x"], weights=output["weight"]) == pytest.approx(3)


@posix_only
@pytest.mark.parametrize("name", ["x" * 300 + ".csv", "loop.csv", "read_only.csv", "file/a.csv"])
def test_an_unwritable_path_is_an_input_error(tmp_path, name):
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    (tmp_path / "file").touch()
    (tmp_path / "read_only.csv").touch(0o444)
    with pytest.raises(lb.InputError) as error:
        write_table(create_table({"x": [1]}), tmp_path / name)
    assert error.value.location == str(tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 3 and not (tmp_path / "read_only.csv").read_bytes()


@posix_only
@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_running_out_of_space_is_an_input_error(tmp_path, suffix):
    import resource

    table = create_table({"x": np.random.default_rng(0).normal(size=3000)})
    write_table(table, tmp_path / f"complete{suffix}")  # imports precede the limit
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(lb.InputError):
            write_table(table, tmp_path / f"output{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == [f"complete{suffix}"]


@posix_only
def test_full_standard_output_gives_one_line():
    with open("/dev/full", "w") as full_device:
        arguments = [*COMMAND, "solve", "--over", "1..6", "mean(x) = 4"]
        result = subprocess.run(arguments, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


@posix_only
def test_sigterm_leaves_no_temporary_file(tmp_path):
    pl.DataFrame({"x": np.arange(500_000) % 7}).write_parquet(tmp_path / "input.parquet")
    (directory := tmp_path / "output").mkdir()
    arguments = ["weigh", tmp_path / "input.parquet", "mean(x) = 4", "-o", directory / "a.xlsx"]
    process = subprocess.Popen([*COMMAND, *arguments], env=os.environ | {"TMPDIR": str(directory)})
    while len(list(directory.rglob("*"))) < 3 and process.poll() is None:
        time.sleep(0.01)
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert not list(directory.iterdir())
