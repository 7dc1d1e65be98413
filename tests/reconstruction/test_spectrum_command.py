"""`leastbias spectrum`: column roles, input and output files, and errors."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reconstruction.models import create_case

import leastbias as lb
from leastbias.io.tables import read_numeric_table
from leastbias.reconstruction.column_files import read_measurements

TIME, FREQUENCY = create_case("two peaks", 1e-4, 2), create_case("two peaks", 1e-4, 1)
IN_TIME = ("--kernel", "fermion-time", "--beta", 15, "--grid", "-10:10:501")
IN_FREQUENCY = ("--kernel", "fermion-frequency", "--grid", "-9:9")
T, G, E = TIME.points, TIME.values, np.linspace(1e-4, 1.2e-4, 121)
W, RE, IM = FREQUENCY.points, FREQUENCY.values.real, FREQUENCY.values.imag
S = np.linspace(1e-4, 1.2e-4, 80)


@pytest.fixture
def save_columns(tmp_path):
    def write_file(*columns, name="data.dat", **options):
        np.savetxt(tmp_path / name, np.transpose(columns), **options)
        return tmp_path / name

    return write_file


def assert_matches_library(process, case, noise):
    expected = case.compute_spectrum(noise=noise)
    assert_allclose(json.loads(process.stdout)["estimate"], expected.estimate, atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "header", "roles", "noise"),
    [
        ((T, G), "", "t,value;", None),
        ((T, -G, E), "", "t,value,error.", E),
        ((T, G, E - 1.1e-4), "", "t,value,imag;", None),
        ((T, G, E - 1.1e-4, E), "", "t,value,imag,error", E),
        ((np.arange(121), T, G, E), "", "skip,t,value,error", E),
        ((E, G, T), "Error G Tau", "error,value,t", E),
    ],
)
def test_columns_in_time_are_identified(run, save_columns, columns, header, roles, noise):
    process = run("spectrum", save_columns(*columns, header=header), *IN_TIME, "--json")
    assert_matches_library(process, TIME, noise)
    assert f"--columns {roles}" in process.stderr


@pytest.mark.parametrize(
    ("columns", "arguments", "noise"),
    [
        ((W, RE, IM), (), None),
        ((W, RE, IM), ("--noise", 1e-4), 1e-4),
        ((W, RE, IM, S), (), S),
        ((W, RE, IM, S, S[::-1]), (), S + 1j * S[::-1]),
        ((W, RE, S, IM, S[::-1]), (), S + 1j * S[::-1]),
        ((IM, S, W, RE), ("--columns", "imag, Error,t,value"), S),
    ],
)
def test_columns_in_frequency_are_identified(run, save_columns, columns, arguments, noise):
    process = run("spectrum", save_columns(*columns), *IN_FREQUENCY, *arguments, "--json")
    assert_matches_library(process, FREQUENCY, noise)


@pytest.mark.parametrize("columns", [(E,), (T, E), np.diag(E**2)])
def test_errors_may_be_in_a_second_file(run, save_columns, columns):
    errors = save_columns(*columns, name="errors.dat")
    process = run("spectrum", save_columns(T, G), *IN_TIME, "--errors", errors, "--json")
    assert_matches_library(process, TIME, E)


@pytest.mark.parametrize("suffix", [".dat", ".csv", ".xlsx"])
def test_several_files_go_to_one_table_and_one_figure(run, save_columns, tmp_path, suffix):
    files = save_columns(T, G, E), save_columns(T, 2 * G, 2 * E, name="twice.dat")
    output, figure = tmp_path / f"out{suffix}", tmp_path / "out.svg"
    process = run("spectrum", *files, *IN_TIME, "-o", output, "--plot", figure, "--window", "-9:0")
    table = read_numeric_table(output)
    assert_allclose(table.get_numeric("estimate_2"), 2 * table.get_numeric("estimate_1"), atol=1e-6)
    assert "twice.dat" in figure.read_text()
    assert re.search(r"-9 +0 +0\.70\d* ± .*-9 +0 +1\.40\d* ±", process.stdout, re.DOTALL)


def test_a_column_of_remarks_is_skipped(run, tmp_path):
    rows = (f"{t};{g};fine\n".replace(".", ",") for t, g in zip(T, G, strict=True))
    (tmp_path / "data.csv").write_text("tau;G;remark\n" + "".join(rows))
    process = run("spectrum", tmp_path / "data.csv", *IN_TIME, "--json")
    assert_matches_library(process, TIME, None)


def test_a_prior_file_also_gives_the_grid(run, save_columns):
    grid = np.linspace(-6, 6, 100)
    prior = save_columns(grid, np.exp(-(grid**2)), name="prior.dat")
    process = run(
        "spectrum", save_columns(T, G, E), *IN_TIME[:4], "--prior", prior, "--alpha", 1e20, "--json"
    )
    assert_allclose(json.loads(process.stdout)["estimate"], np.exp(-(grid**2)), rtol=1e-6)


@pytest.mark.parametrize(
    ("columns", "arguments", "expected_details"),
    [
        ((T, G, E * (T != 1)), (), ["row 9, column 3", "--columns"]),
        ((T, G, -E), ("--columns", "t,value,error"), ["row 1, column 3"]),
        ((T, np.where(T == 1, np.nan, G)), (), ["row 9, column 2"]),
        ((2 * T, G), (), ["data.dat, row 62", "15.25"]),
        ((T, G, E, E), (), ["data.dat", "--columns"]),
        ((T, G, G + 0.3), (), ["column 3", "--columns"]),
        ((T,), (), ["data.dat"]),
        ((T, G), ("--columns", "t,value,error"), ["--columns", "data.dat"]),
        ((T, G), ("--columns", "t,worth"), ["--columns", "'worth'"]),
        ((T, G), ("--grid", "3:1"), ["--grid", "'3:1'"]),
        ((T, G), ("--grid", "1:3:1e12"), ["--grid", "100,000"]),
        ((T, G), ("--window", "1"), ["--window"]),
        ((T, G), ("--alpha", "best"), ["--alpha", "'best'", "classic"]),
        ((T, G), ("--errors", "absent.dat"), ["absent.dat"]),
        ((T, G), ("-o", "data.dat"), ["data.dat"]),
        ((T, G), ("-o", "out.doc"), ["out.doc", ".csv"]),
    ],
)
def test_an_error_names_its_option_or_location(
    run, save_columns, monkeypatch, tmp_path, columns, arguments, expected_details
):
    monkeypatch.chdir(tmp_path)
    defaults = IN_TIME[:-2] if "--grid" in arguments else IN_TIME
    process = run("spectrum", save_columns(*columns), *defaults, *arguments)
    assert (process.exit_code, process.stdout) == (2, "")
    assert all(detail in process.stderr.splitlines()[-1] for detail in expected_details)


@pytest.mark.parametrize("template", ["({:.6f})", "{:.6f}-", "{:.6f}V", "n/a"])
def test_errors_are_not_read_in_place_of_unreadable_values(tmp_path, template):
    rows = [f"{t},{template.format(abs(g))},{e}" for t, g, e in zip(T, G, E, strict=True)]
    (path := tmp_path / "g.csv").write_text("\n".join(["tau,G,error", *rows]))
    with pytest.raises(lb.InputError) as raised:
        read_measurements(path, kernel="fermion-time")
    assert raised.value.location == (
        str(path) if template == "n/a" else f"{path}, row 2, column 'G'"
    )


def test_files_at_different_nanoseconds_are_not_solved_as_one(run, save_columns):
    steps = np.arange(30)
    files = [
        save_columns(steps * dt, np.exp(-steps / 8), name=f"{dt}.dat") for dt in (1e-10, 2e-10)
    ]
    process = run("spectrum", *files, "--kernel", "laplace")
    assert process.exit_code == 2
    assert all(path.name in process.stderr.splitlines()[-1] for path in files)


def test_skipped_rows_are_left_out_of_the_fit(run, save_columns):
    path = save_columns(T, np.where(T == 1, 99, G), E)
    process = run("spectrum", path, *IN_TIME, "--skip-rows", 9, "--json")
    record = json.loads(process.stdout)
    assert len(record["residuals"]) == len(T) - 1
    assert record["total"] == pytest.approx(1, abs=1e-3)
