"""Margins laid out as statistics offices publish them."""

import openpyxl
import pandas as pd
import pytest
from pytest import approx
from table_helpers import stream_parquet

import leastbias as lb
from leastbias.weighting import Note

# With one row in each cell, the weights are the targets.
SAMPLE = {
    "id": [1, 2, 3, 4],
    "sex": ["f", "M", "F", "m"],
    "age": ["young", "young", "old", "old"],
    "zone": ["NW", "SE", "NW", "SE"],
    "wave": [2020, 2021, 2020, 2021],
}
CELLS = [1010, 2020, 3030, 4140]
LONG = "sex,age,count\nf,young,1010\nm,young,2020\nf,old,3030\nm,old,4140\n"
WIDE = "Age,F,M,Total\nyoung,1010,2020,3030\nold,3030,4140,7170\n"


@pytest.fixture
def compute_weights(tmp_path):
    def compute(text, sample=SAMPLE):
        (tmp_path / "margins.csv").write_text(text)
        return lb.reweight(sample, margins=tmp_path / "margins.csv").weights

    return compute


@pytest.mark.parametrize(
    "text",
    [
        "Age,F,M\nyoung,1010,2020\nold,3030,4140\n",
        WIDE,
        WIDE + "Total,4040,6160,10200\n\nSource: Statistics Office, 2021\n",
        WIDE.replace("Age", ""),
        WIDE.replace("Age", "Age group"),
        WIDE.replace("F,M", "NW,SE"),
        WIDE.replace("F,M,Total", "2020,2021,All"),
        "Age,Persons,M,F\nAll ages,10200,6160,4040\nold,7170,4140,3030\nyoung,3030,2020,1010\n",
        "Code,Age,F,M\n7,young,1010,2020\n9,old,3030,4140\n",
        "variable,level,f,m\nage,young,1010,2020\nage,old,3030,4140\n",
        LONG + "f,Total,4040\nm,Total,6160\nTotal,Total,10200\n",
        LONG + "Both sexes,young,3030\nBoth sexes,old,7170\n",
        "sex,age,%,n\nf,young,9.9,1010\nm,young,19.8,2020\nf,old,29.7,3030\nm,old,40.6,4140\n",
        "sex,age,n,target\nf,young,1,1010\nm,young,1,2020\nf,old,1,3030\nm,old,1,4140\n",
    ],
)
def test_each_layout_gives_the_cells(compute_weights, text):
    assert compute_weights(text) == approx(CELLS)


@pytest.mark.parametrize(
    ("text", "expected_data"),
    [
        (WIDE.replace("7170", "7970"), ["old × Total", "7,970", "7,170"]),
        (LONG + "f,Total,5000\nm,Total,6160\n", ["f × Total", "5,000", "4,040"]),
        (WIDE.replace("F,M", "Women,Men"), ["'Total'", "'Men'"]),
        ("Age,F,M,Total\nyoung,40,60,100\nold,55,45,100\n", ["100", "each age"]),
        ("age,sex,%\nyoung,f,40\nyoung,m,60\nold,f,55\nold,m,45\n", ["100", "each age"]),
        ("age,sex,n\nyoung,f,.4\nyoung,m,.6\nold,f,.55\nold,m,.45\n", [" 1 ", "each age"]),
        ("Age,F,M\nyoung,0.4,0.3\nold,0.6,0.7\n", [" 1 ", "each sex"]),
        ("age,Number,Percent\nyoung,3030,29.9\nold,7170,70.1\n", ["'Number'", "'Percent'"]),
        ("age,Count,Count\nyoung,3030,303\nold,7170,717\n", ["'column 2'", "'column 3'"]),
        ("age,2011,2021\nyoung,3030,3130\nold,7170,7270\n", ["'2011'", "'2021'"]),
    ],
)
def test_an_inconsistent_table_is_rejected_with_its_values(compute_weights, text, expected_data):
    with pytest.raises(lb.InputError) as caught:
        compute_weights(text)
    assert caught.value.parameter == "margins"
    assert [item for item in expected_data if item not in str(caught.value)] == []


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ("Age,F,M,Total\nyoung,1*,2*,3\nold,3*,4*,7\n", "row 2, column 'F'"),
        (WIDE.replace("4140", ""), "row 3, column 'M'"),
    ],
)
def test_an_invalid_target_is_located(compute_weights, text, location):
    with pytest.raises(lb.InputError) as caught:
        compute_weights(text)
    assert caught.value.location.endswith(location)


def test_the_corner_resolves_headings_that_fit_two_columns(compute_weights):
    sample = {**SAMPLE, "partner": list("mfmf")}
    with pytest.raises(lb.InputError, match="sex and partner"):
        compute_weights(WIDE, sample)
    weights = compute_weights(WIDE.replace("Age", "Age/Partner"), sample)
    assert weights == approx([2020, 1010, 4140, 3030])


def test_a_heading_may_be_the_name_of_a_column_in_the_sample(compute_weights):
    assert compute_weights(WIDE, {**SAMPLE, "f": [1, 0, 1, 0], "total": [5, 6, 7, 8]}) == approx(
        CELLS
    )


def test_a_level_of_the_sample_is_no_total(compute_weights):
    sample = {"paid": ["none of it", "some", "all"]}
    assert compute_weights("paid,n\nnone of it,200\nsome,300\nall,500\n", sample) == approx(
        [200, 300, 500]
    )


def test_subtotals_with_no_cells_are_separate_margins(compute_weights):
    text = "sex,age,n\nf,Total,400\nm,Total,600\nTotal,young,300\nTotal,old,700\nTotal,Total,1000\n"
    assert compute_weights(text) == approx([120, 180, 280, 420])


def test_a_two_way_table_for_streamed_rows(compute_weights, tmp_path):
    pd.DataFrame(SAMPLE).to_parquet(tmp_path / "sample.parquet")
    assert compute_weights(WIDE, stream_parquet(tmp_path / "sample.parquet", 5)) == approx(CELLS)


def test_a_workbook_of_titled_tables_with_sources(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Table 1"], [], *(line.split(",") for line in WIDE.split()), [], ["Source: A"]]:
        book.active.append(row)
    other = book.create_sheet("other")
    for row in [["Tenure", "Homes"], ["own", 5], ["rent", 6]]:
        other.append(row)
    book.save(tmp_path / "census.xlsx")
    with pytest.warns(Note, match="'other'"):
        assert lb.reweight(SAMPLE, margins=tmp_path / "census.xlsx").weights == approx(CELLS)


def test_pandas_pivots_and_crosstabs():
    long = pd.DataFrame({"Sex": list("fmfm"), "Age": SAMPLE["age"], "n": CELLS})
    pivot = long.pivot(index="Age", columns="Sex", values="n")
    bare = pivot.rename_axis(index=None, columns=None)
    for margins in (
        pivot,
        pivot.T,
        bare,
        pivot.reset_index(),
        long.pivot(index="Age", columns="Sex"),
        long.set_index(["Sex", "Age"]).n,
        pd.crosstab(long.Age, long.Sex, long.n, aggfunc="sum", margins=True),
        {("age", "sex"): pivot},
        {("sex", "age"): pivot},
        {("age", "sex"): bare},
    ):
        assert lb.reweight(SAMPLE, margins=margins).weights == approx(CELLS)
    with pytest.raises(lb.InputError, match="each age"):
        lb.reweight(SAMPLE, margins=pivot.div(pivot.sum(axis=1), axis=0))


def test_bounds_on_another_scale_are_rejected_with_bounds_and_a_total_that_work(create_people):
    table, counts = create_people(), {"sex": {"f": 520_000, "m": 480_000}}
    with pytest.raises(lb.Infeasible) as caught:
        lb.reweight(table, margins=counts, base="base", bounds=(0.5, 2.5))
    (low, high), total = caught.value.bounds, caught.value.total
    assert (low, high) == approx((0.5e6 / table.base.sum(), 2.5e6 / table.base.sum()), rel=1e-5)
    scaled = lb.reweight(table, margins=counts, base="base", bounds=(low, high))
    unscaled = lb.reweight(table, margins=counts, base="base", bounds=(0.5, 2.5), total=total)
    assert scaled.weights == approx(unscaled.weights * 1e6 / table.base.sum())


def test_a_label_without_a_target_can_be_made_missing(run, tmp_path):
    (tmp_path / "s.csv").write_text("sex,y\nf,1\nm,\nm,3\nRefused,4\n")
    (tmp_path / "m.csv").write_text("sex,share\nf,0.5\nm,0.5\n")
    arguments = ["weigh", tmp_path / "s.csv", "--margins", tmp_path / "m.csv"]
    flags = "--missing-label Refused --missing ignore"
    assert flags in run(*arguments).stderr
    assert run(*arguments, *flags.split()).exit_code == 0
    assert "--skip-missing" in run(*arguments, *flags.split(), "--estimate", "y").stderr
    options = {"margins": tmp_path / "m.csv", "missing": "ignore"}
    with_none = lb.reweight({"sex": ["f", "m", "m", None]}, **options)
    with_label = lb.reweight(tmp_path / "s.csv", missing_labels=["refused", "m"], **options)
    assert with_label.weights == approx(with_none.weights)
