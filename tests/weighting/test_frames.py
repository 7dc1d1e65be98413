"""Columns of every type, and rows that stay paired with their weights."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import leastbias as lb

HALVES = {"sex": {"f": 0.5, "m": 0.5}}
WEIGHTS = [2 / 3, 2 / 3, 2 / 3, 2]


@pytest.fixture
def four_rows():
    return pd.DataFrame({"sex": list("fffm"), "y": [4.0, 3, 2, 1]})


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_short_decimals_in_single_precision_are_read_as_typed(convert):
    table = convert(pd.DataFrame({"dose": np.float32([0.1, 0.1, 0.1, 0.3])}))
    assert_allclose(lb.reweight(table, margins={"dose": {0.1: 0.5, 0.3: 0.5}}).weights, WEIGHTS)
    assert_allclose(lb.reweight(table, "P(dose <= 0.1) = 0.5").weights, WEIGHTS)


def test_other_single_precision_numbers_are_met_exactly():
    x = np.random.default_rng(0).normal(size=500).astype(np.float32)
    weights = lb.reweight({"x": x}, "mean(x) = 0.3").weights
    assert np.average(x.astype(float), weights=weights) == approx(0.3, abs=1e-10)


def test_truth_values_are_tests_in_a_file_and_among_objects(tmp_path):
    (tmp_path / "votes.csv").write_text("id,voted\n1,TRUE\n2,True\n3,TRUE\n4,FALSE\n")
    objects = pd.DataFrame({"voted": [True, True, True, False]}, dtype=object)
    for table in (tmp_path / "votes.csv", objects):
        assert_allclose(lb.reweight(table, "P(voted) = 0.5").weights, WEIGHTS)


def test_a_date_is_the_same_level_as_its_midnight():
    table = pd.DataFrame({"wave": pd.to_datetime(["2020-01-01"] * 3 + ["2021-06-30"])})
    margins = {"wave": {"2020-01-01": 0.5, "2021-06-30": 0.5}}
    assert_allclose(lb.reweight(table, margins=margins).weights, WEIGHTS)


def test_a_dict_may_hold_the_columns_of_pandas(four_rows):
    for column in (four_rows.sex, four_rows.sex.array, four_rows.sex.astype("category").array):
        assert_allclose(lb.reweight({"sex": column}, margins=HALVES).weights, WEIGHTS)


def test_a_result_outlives_changes_to_its_table(four_rows):
    other = pl.from_pandas(four_rows)
    results = [lb.reweight(table, margins=HALVES) for table in (four_rows, other)]
    four_rows["y"] = [1.0, 2, 3, 4]
    other.replace_column(1, other["y"].sort())
    for result in results:
        assert result.estimate("y").value == approx(2)
        assert list(result.frame()["y"]) == [4, 3, 2, 1]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_base_weights_whose_squares_are_out_of_range_are_rejected(four_rows, scale):
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(four_rows, margins=HALVES, base=four_rows.y * scale)
    assert caught.value.parameter == "base"


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_any_pandas_column_and_a_named_index_are_written(four_rows, tmp_path, suffix):
    table = four_rows.assign(
        mixed=[1, "x", 2.5, "y"],
        band=pd.cut(four_rows.y, [0, 2, 4]),
        month=pd.period_range("2020-01", periods=4, freq="M"),
        day=pd.to_datetime(["2020-01-01"] * 4).as_unit("s"),
        took=pd.to_timedelta(four_rows.y, unit="s"),
    ).set_axis(pd.Index(list("dcba"), name="id"))
    lb.reweight(table, margins=HALVES).write(path := tmp_path / f"out.{suffix}")
    excel = partial(pd.read_excel, engine="calamine")
    written = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": excel}[suffix](path)
    assert list(written) == ["id", *table, "weight"]
    assert list(written.iloc[0][["id", "mixed", "band", "month"]]) == [
        "d",
        "1",
        "(2, 4]",
        "2020-01",
    ]
    assert_allclose(written.weight, WEIGHTS)


@pytest.mark.parametrize("match", ["parts", "parts/*.parquet"])
def test_no_file_of_the_matched_table_is_replaced(four_rows, tmp_path, monkeypatch, match):
    (tmp_path / "parts").mkdir()
    four_rows.to_parquet(part := tmp_path / "parts" / "0.parquet")
    monkeypatch.chdir(tmp_path)
    result = lb.reweight(four_rows, match=match, terms="y")
    monkeypatch.chdir(tmp_path / "parts")
    with pytest.raises(lb.InputError) as caught:
        result.write(part)
    assert caught.value.location == str(part)
    assert pd.read_parquet(part).equals(four_rows)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        lambda t: pl.from_pandas(t).lazy(),
        lambda t: t.to_dict("list"),
        lambda t: t.astype({"sex": "category", "age": "category"}),
        lambda t: t.astype({"sex": object, "age": float, "x": object}),
        lambda t: t.astype({"age": "uint64"}).assign(sex=t.sex.str.upper() + " "),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.convert_dtypes().set_axis(t.index[::-1]),
        lambda t: pl.from_pandas(t).cast({"sex": pl.Categorical, "age": pl.String}),
        lambda t: pa.table(t.astype({"sex": "category"})),
    ],
)
def test_every_kind_of_table_gives_the_same_weights(create_people, margins, convert):
    options = {"facts": "mean(x) = 0.1", "margins": margins}
    expected = lb.reweight(create_people(), **options).weights
    result = lb.reweight(convert(create_people()), **options)
    assert_allclose(result.weights, expected)
    assert_allclose(np.asarray(result.frame()["weight"], float), expected)


@pytest.mark.parametrize("names", ["abcdefghij", "cdefghij", "jihgfedcba", "acegi"])
def test_many_columns_of_pandas_give_the_weights_of_a_dict(names):
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(12_000, 10)), columns=[*"abcdefghij"]
    )
    table.insert(0, "label", "text")
    facts = [f"mean({name}) = {index / 100}" for index, name in enumerate(names)]
    expected = lb.reweight({name: table[name].to_numpy() for name in names}, facts).weights
    assert_allclose(lb.reweight(table, facts).weights, expected, rtol=1e-7)
    for value in (np.nan, np.inf):
        table.loc[4, "g"] = value
        with pytest.raises(lb.InputError) as caught:
            lb.reweight(table, facts)
        assert caught.value.location.endswith("row 5, column 'g'")
