"""Workbooks, statistical files, Parquet datasets and data frames."""

import multiprocessing
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from table_helpers import stream_parquet

import leastbias as lb
from leastbias.io.tables import ColumnType, create_table, read_table
from leastbias.io.tables.sources import open_table_source
from leastbias.io.tables.writers import write_table
from leastbias.notes import capture_notes

POLL = pd.DataFrame({"region": [1.0, 2, 2, 1], "age": [30.0, 99, 41, 52], "name": list("abcd")})
VALUE_LABELS = {"region": {1: "north", 2: "south"}, "age": {99: "refused"}}


def test_a_workbook_is_read_past_its_notes_and_keeps_its_error_values(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["About", "these data"])
        sheet = book.add_worksheet("Data")
        for index, cells in enumerate([["id", "n"], ["007", 1.5], ["008", 2]]):
            sheet.write_row(index + 1, 1, cells)
        sheet.write_formula(3, 2, "=1/0", None, "#DIV/0!")
    table = read_table(tmp_path / "book.xlsx")
    assert (table.column_names, table.get_texts("id")) == (("id", "n"), ["007", "008"])
    with pytest.raises(lb.InputError) as error:
        table.get_numeric("n", fill_value=0)
    assert error.value.location.endswith("sheet 'Data', row 4, column 'n'")


def test_merged_cells_are_filled_but_a_merged_title_stays_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:C1", "Census")
        sheet.write_row("A2", ["town", "sex", "n"])
        sheet.merge_range("A3:A4", "Ely")
        sheet.write_column("B3", ["f", "m"])
        sheet.merge_range("C3:C4", 5)
    table = read_table(tmp_path / "book.xlsx")
    assert table.to_polars().rows() == [("Ely", "f", "5"), ("Ely", "m", "5")]


def test_a_formula_without_a_stored_value_is_rejected(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2], [3, "=A3*2"]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(lb.InputError) as error:
        read_table(tmp_path / "book.xlsx")
    assert error.value.location.endswith("cell B3")


def test_an_archive_that_is_no_workbook_is_an_unsupported_format(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data.csv", "a\n1\n")
    with pytest.raises(lb.InputError, match="unsupported format"):
        read_table(tmp_path / "data.zip")


@pytest.fixture
def spss_path(tmp_path):
    options = {"missing_ranges": {"age": [99]}, "column_labels": {"age": "Age in years"}}
    pyreadstat.write_sav(POLL, tmp_path / "poll", variable_value_labels=VALUE_LABELS, **options)
    return tmp_path / "poll"


@pytest.fixture
def stata_path(tmp_path):
    labels = {**VALUE_LABELS, "age": {"a": "refused"}}
    frame = POLL.assign(age=[30.0, "a", 41.0, 52.0])
    options = {"missing_user_values": {"age": ["a"]}, "column_labels": {"age": "Age in years"}}
    pyreadstat.write_dta(frame, tmp_path / "poll", variable_value_labels=labels, **options)
    return tmp_path / "poll"


@pytest.mark.parametrize("source", ["spss_path", "stata_path"])
@pytest.mark.parametrize("suffix", [None, ".sav", ".dta"])
def test_labels_and_missing_codes_are_read_and_written(request, tmp_path, source, suffix):
    table = read_table(request.getfixturevalue(source))
    if suffix is not None:
        with capture_notes() as notes:
            write_table(table, tmp_path / f"output{suffix}")
        is_same_format = (source, suffix) in [("spss_path", ".sav"), ("stata_path", ".dta")]
        assert len(notes) == (0 if is_same_format else 1)
        table = read_table(tmp_path / f"output{suffix}")
        assert table.get_column("age").to_list()[1] is None
        assert getattr(table.get_column("age"), "declared_missing_count", 0) == is_same_format
    assert table.get_dtype("region") is ColumnType.LABELLED
    assert table.get_texts("region") == ["north", "south", "south", "north"]
    assert_array_equal(table.get_numeric("region"), POLL.region)
    assert_array_equal(table.get_numeric("age", allow_missing=True), [30, np.nan, 41, 52])
    assert (table.get_texts("name"), table.column_labels) == (list("abcd"), {"age": "Age in years"})


def test_a_stata_file_is_readable_by_pandas(spss_path, tmp_path):
    write_table(read_table(spss_path), tmp_path / "output.dta")
    assert list(pd.read_stata(tmp_path / "output.dta").region) == [
        "north",
        "south",
        "south",
        "north",
    ]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_each_stata_version_is_detected(tmp_path, version):
    POLL.to_stata(tmp_path / "poll", version=version, write_index=False)
    assert_array_equal(read_table(tmp_path / "poll").get_numeric("age"), POLL.age)


def test_sas_transport_is_read(tmp_path):
    pyreadstat.write_xport(POLL, tmp_path / "poll")
    assert_array_equal(read_table(tmp_path / "poll").get_numeric("age"), POLL.age)


def test_a_truncated_statistical_file_is_rejected(spss_path):
    spss_path.write_bytes(spss_path.read_bytes()[:-20])
    with pytest.raises(lb.InputError) as error:
        read_table(spss_path)
    assert error.value.location == str(spss_path)


def write_dataset(root, frames_by_directory):
    for directory, columns in frames_by_directory.items():
        (root / directory).mkdir(parents=True)
        pl.DataFrame(columns).write_parquet(root / directory / "0.parquet")
    return root


def read_dataset(path, is_streamed):
    source = stream_parquet(path, 1) if is_streamed else open_table_source(path)
    return pl.concat([table.to_polars() for table in source.iter_partitions()]).to_dict(
        as_series=False
    )


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("pattern", ["", "*/*/*/*.parquet"])
def test_a_dataset_keeps_every_column_and_key(tmp_path, is_streamed, pattern):
    files = {
        "zip=01/code=1.1/year=2020": {"age": [30, 40]},
        "zip=02/code=1.10/year=2021": {"age": [50.5], "remark": ["late"]},
    }
    root = write_dataset(tmp_path / "age=18" / "wave=3", files)
    assert read_dataset(root / pattern, is_streamed) == {
        "age": [30, 40, 50.5],
        "remark": [None, None, "late"],
        "zip": ["01", "01", "02"],
        "code": ["1.1", "1.1", "1.10"],
        "year": [2020, 2020, 2021],
    }


def test_a_delta_table_is_rejected(tmp_path):
    root = write_dataset(tmp_path, {"part": {"x": [1]}, "_delta_log": {"x": [1]}})
    with pytest.raises(lb.InputError, match="Delta"):
        open_table_source(root)


@pytest.mark.parametrize(
    "column",
    [
        np.array([1, 2, 3], ">i4"),
        np.array([1, 2, 3], ">f8"),
        np.array([1, 2, 3], np.longdouble),
        np.array([1, 2, 3], np.float16),
        pd.arrays.SparseArray([1.0, 2, 3]),
        pd.array([1, 2, 3], "Int8"),
        pd.array([1, 2, 3], "float64[pyarrow]"),
        np.array([1, 2.0, Decimal(3)], object),
    ],
)
@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_any_numeric_storage_gives_numbers(container, column):
    table = create_table(container({"x": column}))
    assert table.get_dtype("x") is ColumnType.NUMERIC
    assert (table.get_numeric("x").tolist(), table.get_texts("x")) == ([1, 2, 3], ["1", "2", "3"])
    assert table.to_polars()["x"].cast(float).to_list() == [1, 2, 3]


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_every_kind_of_frame_gives_the_same_table(container):
    columns = {"s": ["b", None, " a"], "n": [1, None, 3], "x": [0.5, 2.0, None]}
    table = create_table(container(columns | {"t": [True, None, False]}))
    assert [table.get_dtype(name).name for name in "snxt"] == [
        "TEXT",
        "NUMERIC",
        "NUMERIC",
        "BOOLEAN",
    ]
    assert [table.get_texts(name) for name in "snxt"] == [
        ["b", "", "a"],
        ["1", "", "3"],
        ["0.5", "2", ""],
        ["True", "", "False"],
    ]
    assert_array_equal(table.get_numeric("t", allow_missing=True), [1, np.nan, 0])


def test_a_table_is_unaffected_by_later_edits():
    values = np.array([1.0, 2.0])
    frame = pd.DataFrame({"x": values})
    tables = [create_table(frame), create_table({"x": values})]
    frame.loc[0, "x"] = values[0] = 9
    assert [table.get_numeric("x").tolist() for table in tables] == [[1, 2], [1, 2]]


def test_a_dict_of_series_is_aligned_by_index():
    first = pd.Series([1, 2, 3], list("abc"))
    table = create_table({"x": first, "y": (10 * first).sort_values(ascending=False)})
    assert table.get_numeric("y").tolist() == [10, 20, 30]
    with pytest.raises(lb.InputError) as error:
        create_table({"x": first, "y": first.set_axis(list("abd"))})
    assert error.value.location.endswith("'y'")


def compute_weights(arguments):
    table, output_path = arguments
    result = lb.reweight(table, margins={"s": {"f": 0.5, "m": 0.5}})
    result.write(output_path)
    return result.weights.tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="needs the fork start method")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_an_in_memory_job_completes_in_a_forked_process(tmp_path, container):
    arguments = container({"s": list("fffm") * 50}), tmp_path / "output.csv"
    expected = compute_weights(arguments)
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    process = context.Process(target=lambda: queue.put(compute_weights(arguments)), daemon=True)
    process.start()
    assert queue.get(timeout=60) == expected


def test_a_formula_whose_stored_result_is_empty_text_is_an_empty_cell(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "flags.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "flag"])
        for row, flag in enumerate(["", "high"], 1):
            sheet.write_number(row, 0, row)
            sheet.write_formula(row, 1, f'=IF(A{row + 1}>1,"high","")', None, flag)
    assert read_table(path).get_texts("flag") == ["", "high"]
