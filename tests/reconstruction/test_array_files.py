"""Measurements in .npy files."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reconstruction.models import create_case

import leastbias as lb
from leastbias.io.files import InputFile
from leastbias.notes import capture_notes
from leastbias.reconstruction.column_files import read_measurements

CASE = create_case("two peaks", 1e-4, 1)
ERRORS = np.linspace(1e-4, 1.2e-4, len(CASE.points))
REAL_COLUMNS = np.column_stack([CASE.points, CASE.values.real, CASE.values.imag, ERRORS])


@pytest.fixture
def save_array(tmp_path):
    def save(array, name="data.npy"):
        np.save(tmp_path / name, array)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "array",
    [
        REAL_COLUMNS,
        REAL_COLUMNS.T,
        REAL_COLUMNS.astype(">f8"),
        np.column_stack([CASE.points, CASE.values, ERRORS]),
    ],
)
def test_a_matrix_is_read_as_columns(save_array, array):
    data = read_measurements(save_array(array), kernel="fermion-frequency")
    assert_allclose([data.points, data.values, data.noise], [CASE.points, CASE.values, ERRORS])


@pytest.mark.parametrize(
    ("kernel", "expected_points"),
    [
        ("fermion-frequency", np.pi / 4 * np.array([1, 3, 5, 7, 9])),
        ("boson-frequency", np.pi / 4 * np.array([0, 2, 4, 6, 8])),
        ("fermion-time", [0, 1, 2, 3, 4]),
    ],
)
def test_values_alone_get_their_points_from_beta(save_array, kernel, expected_points):
    path = save_array(np.array([5.0, 3, 2, 3, 5]) * (1 - 0.1j))
    with capture_notes() as notes:
        data = read_measurements(path, kernel=kernel, beta=4)
    assert_allclose(data.points, expected_points)
    assert len(notes) == 1
    data = read_measurements(InputFile(path, skip_rows=1), kernel=kernel, beta=4)
    assert_allclose(data.points, expected_points[1:])
    with pytest.raises(lb.InputError) as raised:
        read_measurements(path, kernel=kernel)
    assert raised.value.parameter == "beta"


@pytest.mark.parametrize("errors", [ERRORS, ERRORS * (1 + 2j), np.diag(ERRORS**2)])
def test_errors_are_read_from_a_second_array(save_array, errors):
    paths = save_array(CASE.values), save_array(errors, "errors.npy")
    data = read_measurements(paths[0], kernel="fermion-frequency", beta=25, errors=paths[1])
    assert_allclose(data.noise, errors)


@pytest.mark.parametrize(
    "array",
    [np.ones((4, 4, 4)), np.array(["a", "b"]), np.array([{}, {}]), np.ones(0), np.float64(1)],
)
def test_an_unusable_array_is_rejected(save_array, array):
    with pytest.raises(lb.InputError) as raised:
        read_measurements(path := save_array(array), kernel="fermion-time", beta=4)
    assert raised.value.location == str(path)


@pytest.mark.parametrize("length", [3, 40, 200])
def test_a_truncated_file_is_rejected(save_array, length):
    path = save_array(REAL_COLUMNS)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(lb.InputError) as raised:
        read_measurements(path, kernel="fermion-frequency")
    assert raised.value.location == str(path)


def test_the_command_reports_the_constant_and_the_notes(run, save_array):
    arguments = ["--kernel", "fermion-frequency", "--beta", 25, "--json"]
    process = run("spectrum", save_array(CASE.values + 0.7), *arguments)
    record = json.loads(process.stdout)
    assert record["constant"] == pytest.approx(0.7, abs=1e-3)
    assert len(record["notes"]) == 2
    assert all(f"Note: {note}" in process.stderr for note in record["notes"])
