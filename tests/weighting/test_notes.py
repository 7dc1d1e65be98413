"""Notes reach Python, `--json` and standard error, and the options for reading files apply."""

import gzip
import json
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pytest import approx
from table_helpers import stream_parquet

import leastbias as lb
from leastbias.io.files import InputFile
from leastbias.weighting import Note, read_ensemble

SAMPLE = {"brand": ["Esso", "Total", "Esso", "Aral"], "sex": list("fmmf")}
MARGIN = pd.DataFrame({"sex": ["f", "m"], "count": [6.0, 14.0]})
WEIGHTS = [3, 7, 7, 3]


def test_every_interface_shows_the_same_notes(run, tmp_path):
    (sample := tmp_path / "s.csv").write_bytes(
        "Umfrage\n\nname,sex\nJürgen,m\nZoë,f\n".encode("cp1252")
    )
    (margins := tmp_path / "m.csv").write_text("sex,n\nf,300\nm,400\nTotal,700\n")
    with pytest.warns(Note) as caught:
        result = lb.reweight(sample, margins=margins)
    assert [str(warning.message) for warning in caught] == list(result.notes)
    assert len(result.notes) == 3  # the encoding, the title and the total
    as_text, as_json = (run("weigh", sample, "--margins", margins, *f) for f in ([], ["--json"]))
    assert json.loads(as_json.stdout)["notes"] == list(result.notes)
    for note in result.notes:
        assert note in as_text.stderr and note in as_json.stderr and note in repr(result)
        assert note not in as_text.stdout


def test_file_options_apply_to_the_table_and_to_margins(run, tmp_path):
    text = "place,x\nŁódź,1\nNysa,2\nwrong,7\nNote: none,\n"
    (sample := tmp_path / "s.csv").write_bytes(text.encode("iso8859-2"))
    (margins := tmp_path / "m.csv").write_text(
        "place,n\nŁódź,3\nNysa,4\nNysa,9\nNote: none,5\n", "utf-8"
    )
    options = {"encoding": "iso8859-2", "skip_rows": 4, "keep_rows": [5]}
    result = lb.reweight(sample, margins=InputFile(margins, skip_rows=4), **options)
    assert result.weights == approx([3, 4, 5])
    flags = [
        "--encoding",
        "iso8859-2",
        "--skip-rows",
        "4",
        "--keep-rows",
        "5",
        "--skip-rows",
        "m.csv:4",
        "--json",
    ]
    output = run("weigh", sample, "--margins", margins, *flags).stdout
    assert json.loads(output)["weights"] == approx([3, 4, 5])
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(SAMPLE, margins=MARGIN, skip_rows=1)
    assert caught.value.parameter == "skip_rows"


def test_margins_are_read_from_every_format(tmp_path):
    (tmp_path / "m.csv.gz").write_bytes(gzip.compress(MARGIN.to_csv(index=False).encode()))
    pyreadstat.write_dta(MARGIN, str(tmp_path / "m.dta"))
    labels = {"sex": {1: "f", 2: "m"}}
    coded = MARGIN.assign(sex=[1, 2])
    pyreadstat.write_sav(coded, str(tmp_path / "m.sav"), variable_value_labels=labels)
    for name in ("m.csv.gz", "m.dta", "m.sav"):
        assert lb.reweight(SAMPLE, margins=tmp_path / name).weights == approx(WEIGHTS)


def test_sheets_are_chosen_by_name(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        MARGIN.assign(count=[1, 2]).to_excel(book, sheet_name="2011", index=False)
        MARGIN.to_excel(book, sheet_name="2021", index=False)
        pd.DataFrame(SAMPLE).to_excel(book, sheet_name="sample", index=False)
    result = lb.reweight(path, sheet="sample", margins=InputFile(path, sheet="2021"))
    assert result.weights == approx(WEIGHTS)


def test_merged_cells_of_a_multiindex_are_filled(tmp_path):
    cells = pd.DataFrame({"a": list("xxyy"), "b": list("pqpq"), "n": [2, 3, 5, 7]})
    cells.set_index(["a", "b"]).to_excel(tmp_path / "m.xlsx")
    assert lb.reweight(cells[["a", "b"]], margins=tmp_path / "m.xlsx").weights == approx(cells.n)


@pytest.mark.parametrize(
    ("text", "total_count"),
    [
        ("brand,n\nEsso,200\nAral,300\nTotal,500\n", 0),
        ("brand,n\nEsso,200\nAral,300\nTotal,500\nAll,1000\n", 1),
        ("variable,level,n\nbrand,Esso,200\nbrand,Aral,300\nbrand,Total,500\nTotal,,1000\n", 1),
    ],
)
def test_only_totals_that_are_not_levels_are_skipped(tmp_path, text, total_count):
    (tmp_path / "m.csv").write_text(text)
    result = lb.reweight(SAMPLE, margins=tmp_path / "m.csv")
    assert result.weights == approx([100, 500, 100, 300])
    assert len(result.notes) == total_count


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("row_count", [50, 20_000])
def test_a_row_that_carries_a_fact_is_named(tmp_path, row_count, is_streamed):
    x = np.random.default_rng(0).normal(size=row_count)
    x[17] = 1e7
    pd.DataFrame({"x": x}).to_parquet(path := tmp_path / "rows.parquet")
    table = stream_parquet(path, row_count // 2) if is_streamed else path
    with nullcontext() if is_streamed else pytest.warns(Note):
        (note,) = lb.reweight(table, "mean(x) = 3").notes
    assert "row 18" in note and "mean(x) = 3" in note


def test_only_a_tiny_effective_sample_size_gets_a_note():
    table = {"x": np.linspace(0, 1, 5000)}
    assert lb.reweight(table, "mean(x) = 0.9").notes == ()
    with pytest.warns(Note):
        result = lb.reweight(table, "mean(x) = 0.9997")
    assert f"{result.effective_sample_size:.3g} of 5,000" in result.notes[0]


def test_conditions_accumulate_and_are_printed(run, tmp_path):
    (path := tmp_path / "s.csv").write_text("a,b,y\n1,1,2\n1,1,4\n1,0,9\n0,1,20\n0,0,50\n")
    conditions = ["--where", "a == 1", "--where", "b == 1 or y > 30"]
    output = run("weigh", path, "mean(y) >= 0", "--estimate", "y", *conditions).stdout
    assert "y where a == 1 and (b == 1 or y > 30): 3, " in output
    assert run("weigh", path, "mean(y) >= 0", "--strata", "a", "--strata", "b").exit_code == 2


@pytest.mark.parametrize(
    "text",
    [
        "# DATA=NOE\n# DATA=CS BOUND=UPPER was the old header\nHB# 2.5 0.1\n",
        "# DATA=NOE # not BOUND=UPPER\nHB# 2.5 0.1 # weak\n",
    ],
)
def test_bme_options_come_from_the_first_line_only(tmp_path, text):
    (calculated := tmp_path / "calc.dat").write_text("a 2.0 # first\nb 3.0\nc 4.0\n")
    (measured := tmp_path / "exp.dat").write_text(text)
    table, (fact,) = read_ensemble(calculated, measured)
    assert len(table) == 3
    assert (fact.text, fact.lower, fact.upper) == ("HB#", approx(2.5**-6), approx(2.5**-6))
