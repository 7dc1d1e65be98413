"""`leastbias weigh` and its files."""

import json
import shutil

import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from table_helpers import pad_to_large_file

import leastbias as lb

SHARES = {"sex": {"f": 51, "m": 49}, "age": {"18-34": 29, "35-54": 33, "55+": 38}}
UNUSUAL_TEXTS = ["007", "=1+1", "{=A1}", ' a, "b" ', "1e5", "NA", "12345678901234567890", ""]


@pytest.mark.parametrize(
    "text",
    [
        "variable,level,target\nsex,f,51\nsex,m,49\nage,18-34,29\nage,35-54,33\nage,55+,38\n",
        "Census\n\nQuestion;Answer;Share\nSex;F;0,51\n;M;0,49\nAge;18–34;0,29\n;35–54;0,33\n;55+;0,38",
        "var,value,pct,source\nsex,f,51%,a\nsex,m,49%,a\nsex,Total,100%,\n"
        "age,55+,38%,b\nage,18-34,29%,b\nage,35-54,33%,b\n",
        "a,b,c\nsex,f,51\nsex,m,49\nage,18-34,29\nage,35-54,33\nage,55+,38\n",
        "level,target,variable\nf,51,sex\nm,49,sex\n18-34,29,age\n35-54,33,age\n55+,38,age\n",
        "sex,age,Freq\nf,,204\nm,,196\n,18-34,116\n,35-54,132\n,55+,152\n",
    ],
)
def test_margin_files_in_common_layouts(examples, tmp_path, text):
    (tmp_path / "margins.csv").write_text(text, encoding="utf-8")
    weights = lb.reweight(examples / "sample.csv", margins=tmp_path / "margins.csv").weights
    assert_allclose(weights, lb.reweight(examples / "sample.csv", margins=SHARES).weights)


def test_a_workbook_may_hold_a_margin_on_each_sheet(examples, tmp_path):
    with pd.ExcelWriter(tmp_path / "margins.xlsx") as book:
        pd.DataFrame({"note": ["From the census"]}).to_excel(book, sheet_name="notes", index=False)
        for name, shares in SHARES.items():
            pd.Series(shares, name="%").rename_axis(name).to_excel(book, sheet_name=name)
    weights = lb.reweight(examples / "sample.csv", margins=tmp_path / "margins.xlsx").weights
    assert_allclose(weights, lb.reweight(examples / "sample.csv", margins=SHARES).weights)


@pytest.mark.parametrize(
    "text",
    [
        "variable,level,target\ns/r,f/n,1\ns/r,f/s,2\ns/r,m/n,3\ns/r,m/s,4\n",
        "s,r,count\nf,n,1\nf,s,2\nm,n,3\nm,s,4\n",
        "r,variable,level,target\nn,s,f,1\ns,s,f,2\nn,s,m,3\ns,s,m,4\n",
    ],
)
def test_crossed_margins_in_a_file(tmp_path, text):
    (tmp_path / "margins.csv").write_text(text)
    table = {"s": list("ffmmm"), "r": list("nsnss")}
    assert lb.reweight(table, margins=tmp_path / "margins.csv").weights == approx([1, 2, 3, 2, 2])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("is_large", [False, True])
def test_the_rows_are_written_in_order_with_their_text(run, tmp_path, suffix, is_large):
    table = pd.DataFrame({"id": UNUSUAL_TEXTS, "zip": ["01", "2"] * 4, "weight": range(8)})
    text = table.to_csv(index=False)
    (source := tmp_path / "in.csv").write_text(pad_to_large_file(text) if is_large else text)
    run_result = run("weigh", source, "mean(weight) = 4", "-o", output := tmp_path / f"out{suffix}")
    assert run_result.exit_code == 0
    if suffix == ".xlsx":
        rows = list(openpyxl.load_workbook(output).active)
        assert all(cell.data_type != "f" for row in rows for cell in row)
    options = {"dtype": str, "keep_default_na": False}
    written = {
        ".parquet": lambda: pd.read_parquet(output).fillna("").astype(str),
        ".xlsx": lambda: pd.read_excel(output, engine="openpyxl", **options),
    }.get(suffix, lambda: pd.read_csv(output, sep="," if suffix == ".csv" else "\t", **options))()
    escaped = {"=1+1": "'=1+1"} if suffix in (".csv", ".tsv") else {}
    assert written.drop(columns="weight_2").equals(table.astype(str).replace(escaped))
    assert written.weight_2.astype(float) @ table.weight == approx(32)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_file_with_decimal_commas_keeps_them(run, tmp_path, is_large):
    text = "id;x\n007;0,50\n008;1,5\n"
    (tmp_path / "in.csv").write_text(pad_to_large_file(text) if is_large else text)
    run("weigh", tmp_path / "in.csv", "mean(x) = 1.25", "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("id;x;weight\n007;0,50;0,")
    written = pl.read_csv(tmp_path / "out.csv", separator=";", decimal_comma=True)
    assert written["weight"].to_list() == approx([0.5, 1.5])


def test_json_holds_the_values_of_the_result(run, examples):
    files = examples / "sample.csv", examples / "census.csv"
    run_result = run("weigh", files[0], "--margins", files[1], "--estimate", "hours", "--json")
    content, result = json.loads(run_result.stdout), lb.reweight(files[0], margins=files[1])
    assert content["weights"] == result.weights.tolist()
    assert content["effective_sample_size"] == result.effective_sample_size
    assert content["estimates"][0]["standard_error"] == result.estimate("hours").standard_error
    assert content["balance"][0]["after"] == approx(0.51)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["mean(hours) = 99", "-o", "out.csv", "--plot", "out.png"], 3),
        (["mean(hours) = 3", "--estimate", "nothing", "-o", "out.csv"], 2),
        (["mean(hours) = 3", "--column", "id", "-o", "out.csv", "--plot", "out.png"], 2),
        (["mean(hours) = 3", "-o", "sample.csv"], 2),
        (["mean(hours) = 3", "-o", "out.doc"], 2),
        (["-o", "out.csv"], 2),
    ],
)
def test_a_failed_run_writes_nothing(run, examples, tmp_path, monkeypatch, arguments, code):
    shutil.copy(examples / "sample.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    run_result = run("weigh", "sample.csv", *arguments)
    assert (run_result.exit_code, run_result.stdout) == (code, "")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [
        (examples / "sample.csv").read_bytes()
    ]


def test_no_input_is_overwritten(examples, tmp_path):
    files = [shutil.copy(examples / name, tmp_path) for name in ("sample.csv", "census.csv")]
    result = lb.reweight(files[0], margins=files[1])
    for file in files:
        with pytest.raises(lb.InputError) as caught:
            result.write(file)
        assert caught.value.location == str(file)


def test_noe_distances_are_averaged_as_inverse_sixth_powers(run, tmp_path):
    (tmp_path / "calc.dat").write_text("0 3.0\n1 6.0\n")
    for limit, bound, share in (
        (3.2, "UPPER", (3.2**-6 - 6**-6) / (3**-6 - 6**-6)),
        (3.2, "LOWER", 0.5),
    ):
        (tmp_path / "exp.dat").write_text(f"# DATA=NOE BOUND={bound}\nH1-H2 {limit} 0\n")
        run_result = run(
            "weigh", tmp_path / "calc.dat", "--measured", tmp_path / "exp.dat", "--json"
        )
        assert json.loads(run_result.stdout)["weights"][0] == approx(2 * share)


def test_the_plot_shows_each_fact_before_and_after(create_people, margins):
    table = create_people()
    balance, histogram = lb.reweight(table, margins=margins).plot().axes
    before, after = balance.lines[-2:]
    women = table.sex == "f"
    assert before.get_xdata()[0] == approx((women.mean() - 0.52) / women.std(ddof=0))
    assert after.get_xdata() == approx([0] * 5, abs=1e-8)
    assert histogram.patches[0].get_data().values.sum() == 300
