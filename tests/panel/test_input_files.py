"""The formats that the views accept, and the readers' notes and errors."""

import gzip
import math

import pandas as pd
import pyreadstat
import pytest
from panel.client import run_action, send_request, upload_file
from pytest import approx

MARGINS = "variable,level,share\nregion,north,0.5\nregion,south,0.5\n"
REGIONS = ["north"] * 10 + ["south"] * 30
FOOTNOTE = "Source: enquête menée à Besançon"


def write_sample(path):
    if path.suffix == ".gz":
        uncompressed_path = write_sample(path.with_suffix(""))
        path.write_bytes(gzip.compress(uncompressed_path.read_bytes()))
    elif path.suffix == ".csv":
        pd.DataFrame({"region": REGIONS}).to_csv(path, index=False)
    else:
        write = {".sav": pyreadstat.write_sav, ".dta": pyreadstat.write_dta}[path.suffix]
        codes = pd.DataFrame({"region": [1 if name == "north" else 2 for name in REGIONS]})
        write(codes, str(path), variable_value_labels={"region": {1: "north", 2: "south"}})
    return path


@pytest.mark.parametrize("name", ["poll.sav", "poll.dta", "poll.csv.gz", "poll.sav.gz"])
def test_weights_view_reads_spss_stata_and_gzip(panel, tmp_path, name):
    state = {
        "sample": upload_file(panel, name, write_sample(tmp_path / name).read_bytes()),
        "margins": upload_file(panel, "margins.csv.gz", gzip.compress(MARGINS.encode())),
    }
    result = run_action(panel, "weights", "render", state)["result"]
    # Ten weights of 2 and thirty of 2/3 give (Σw)² / Σw² = 30.
    assert result["effectiveSampleSize"] == approx(30)
    assert [row["level"] for row in result["balance"]] == ["north", "south"]
    handle = run_action(panel, "weights", "export_table", state, file_format="csv")["result"]
    assert handle["name"] == "poll-weighted.csv"
    exported = pd.read_csv(send_request(panel, f"/files/{handle['id']}"))
    assert exported["weight"].tolist() == approx([2] * 10 + [2 / 3] * 30)


def test_weights_notes_match_the_command_also_from_the_cache(panel, run, tmp_path, monkeypatch):
    rows = "Côte Méridionale,1\nÎle Désirée,2\nÎle Désirée,3\n" * 9
    texts = {
        "sample": f"région,n\n{rows}\n{FOOTNOTE}\n",
        "margins": "variable,level,share\nrégion,Côte Méridionale,0.5\nrégion,Île Désirée,0.5\n",
    }
    state = {}
    for key, text in texts.items():
        (tmp_path / f"{key}.csv").write_bytes(text.encode("cp1252"))
        state[key] = upload_file(panel, f"{key}.csv", text.encode("cp1252"))
    monkeypatch.chdir(tmp_path)
    stderr = run("weigh", "sample.csv", "--margins", "margins.csv").stderr
    expected = sorted(line.removeprefix("Note: ") for line in stderr.splitlines())
    assert_reports_encoding_and_footnote(expected, "sample.csv")
    for _ in range(2):
        assert sorted(run_action(panel, "weights", "render", state)["notes"]) == expected


def test_grammar_notes_persist_while_a_weight_changes(panel):
    text = f"input,candidate,count,NoCoda,Max\npâté,pâté,3,1,0\npâté,pâ,7,0,1\n\n{FOOTNOTE}\n"
    handle = upload_file(panel, "codas.csv", text.encode("cp1252"))
    for weights in (None, [1, 0]):
        response = run_action(panel, "grammar", "render", {"file": handle, "weights": weights})
        assert_reports_encoding_and_footnote(response["notes"], "codas.csv")


def test_spectrum_notes_persist_while_alpha_changes(panel):
    rows = "".join(f"{t / 10},{math.exp(-t / 10) + 0.01 * math.sin(t**2)}\n" for t in range(1, 40))
    handle = upload_file(panel, "decay.csv", f"t,value\n{rows}\n{FOOTNOTE}\n".encode("cp1252"))
    for alpha in ("auto", "auto", 2.0):
        state = {"kind": "laplace", "file": handle, "noise": "0.01", "alpha": alpha}
        response = run_action(panel, "reconstruction", "render", state)
        assert_reports_encoding_and_footnote(response["notes"], "decay.csv")


def test_problem_file_encoding_is_noted(panel):
    text = f"title = '{FOOTNOTE}'\nover = '1..6'\n"
    handle = upload_file(panel, "die.toml", text.encode("cp1252"))
    state = run_action(panel, "distribution", "import_problem", {}, file=handle)["result"]
    (note,) = run_action(panel, "distribution", "render", state)["notes"]
    assert note.startswith("die.toml") and "UTF-8" in note


def test_ambiguous_row_is_located_with_advice_for_the_page(panel):
    sample = "region,sex\nnorth,f\nsouth,m\nsouth,f\nTotal,\n"
    state = {
        "sample": upload_file(panel, "poll.csv", sample),
        "margins": upload_file(panel, "margins.csv", MARGINS),
    }
    response = run_action(panel, "weights", "render", state)
    assert response["errorType"] == "InputError"
    reader_message, advice = response["error"].splitlines()
    assert reader_message.startswith("poll.csv, row 5")
    assert "--" not in advice


def assert_reports_encoding_and_footnote(notes, file_name):
    file_notes = [note for note in notes if file_name in note]
    assert any("UTF-8" in note for note in file_notes), notes
    assert any("Source:" in note for note in file_notes), notes
    assert not any("/" in note for note in file_notes), "a note shows the upload's directory"
