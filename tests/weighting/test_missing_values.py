"""One definition of a missing value, for every use of a column and every kind of storage."""

import json

import dask.dataframe as dd
import pandas as pd
import pytest
from pytest import approx
from table_helpers import stream_parquet

import leastbias as lb

ROWS = pd.DataFrame(
    {
        "zone": ["NA", "EU", "NA", "EU", "AS", "AS", "NA", "EU"],
        "sex": list("ffmmfmff"),
        "y": [1.0, 2, 3, 4, 5, 6, 8, 9],
    }
)
HALVES = {"sex": {"f": 0.5, "m": 0.5}}
DECLARATION = "P(zone == 'NA') >= 0"


@pytest.fixture(params=["frame", "csv", "streamed", "dask"])
def store_table(request, tmp_path):
    def store(frame):
        if request.param == "csv":
            frame.to_csv(tmp_path / "rows.csv", index=False)
            return tmp_path / "rows.csv"
        if request.param == "streamed":
            frame.to_parquet(tmp_path / "rows.parquet")
            return stream_parquet(tmp_path / "rows.parquet", 12)
        return dd.from_pandas(frame, npartitions=2) if request.param == "dask" else frame

    return store


@pytest.mark.parametrize(
    "options",
    [
        {"margins": {"zone": {"EU": 0.5, "AS": 0.5}}},
        {"facts": "P(zone == 'EU') = 0.5"},
        {"match": ROWS.replace("NA", "EU"), "terms": "zone"},
        {"margins": HALVES, "by": "zone"},
    ],
)
def test_weighting_rejects_na_and_says_how_to_declare_it(store_table, options):
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(store_table(ROWS), **options)
    assert "column 'zone'" in caught.value.location
    assert DECLARATION in str(caught.value)


def test_estimates_reject_na_until_it_is_declared(store_table):
    table = store_table(ROWS)
    undeclared = lb.reweight(table, margins=HALVES)
    declared = lb.reweight(table, DECLARATION, margins=HALVES)
    renamed = lb.reweight(ROWS.replace("NA", "AM"), margins=HALVES)
    for options in (
        {"outcome": "zone == 'EU'"},
        {"outcome": "y", "where": "zone != 'EU'"},
        {"outcome": "y", "strata": "zone"},
        {"outcome": "y", "clusters": "zone"},
    ):
        with pytest.raises(lb.InputError) as caught:
            undeclared.estimate(**options)
        assert "column 'zone'" in caught.value.location
        expected = renamed.estimate(**options).standard_error
        assert declared.estimate(**options).standard_error == approx(expected)


def test_a_quoted_label_is_a_level(store_table):
    table = store_table(ROWS)
    result = lb.reweight(table, margins=HALVES)
    estimate = result.estimate("y", where="zone == 'NA'", skip_missing=True)
    assert estimate.value == approx((0.8 * 9 + 4 / 3 * 3) / (1.6 + 4 / 3))
    assert estimate.skipped_row_count == 0
    by_zone = lb.reweight(table, DECLARATION, margins=HALVES, by="zone")
    assert by_zone.weights == approx([0.75, 0.75, 1.5, 1.5, 1, 1, 0.75, 0.75])


def test_a_level_of_a_margin_is_distinct_from_an_empty_cell(store_table):
    table = store_table(ROWS.replace("AS", None))
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(table, margins={"zone": {"NA": 30, "EU": 70}})
    assert "column 'zone'" in caught.value.location
    for missing_level in (None, "(missing)", pd.NA):
        result = lb.reweight(table, margins={"zone": {"NA": 3, "EU": 6, missing_level: 8}})
        assert result.weights == approx([1, 2, 1, 2, 4, 4, 1, 2])


def test_the_missing_level_includes_na(store_table):
    result = lb.reweight(store_table(ROWS), margins={"zone": {None: 3, "EU": 6, "AS": 8}})
    assert result.weights == approx([1, 2, 1, 2, 4, 4, 1, 2])


def test_skipped_rows_are_counted_within_the_condition(store_table):
    result = lb.reweight(store_table(ROWS), margins=HALVES)
    estimate = result.estimate("zone == 'EU'", where="sex == 'f'", skip_missing=True)
    assert (estimate.value, estimate.skipped_row_count) == (approx(2 / 3), 2)


def test_the_command_reports_skipped_rows(run, tmp_path):
    ROWS.to_csv(path := tmp_path / "rows.csv", index=False)
    arguments = ["weigh", path, "mean(y) >= 0", "--estimate", "zone == 'EU'", "--skip-missing"]
    (estimate,) = json.loads(run(*arguments, "--json").stdout)["estimates"]
    assert (estimate["value"], estimate["skipped_row_count"]) == (approx(0.6), 3)
    assert "3 rows" in run(*arguments).stdout
