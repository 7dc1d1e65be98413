import json
import re
import shlex
import shutil

import pytest

import leastbias as lb
from leastbias.cli.grammar import command

FILE = "examples/final_devoicing.txt"
COMPUTING_COMMANDS = [
    ["fit", "--costs", "--bounded"],
    ["compare", "--drop", "Max,Id"],
    ["validate", "--sigma", "1,inf"],
    ["learn", "--tokens", "500", "--runs", "2"],
    ["predict"],
    ["simulate"],
    ["tableau", "--vary", "Max"],
]


@pytest.fixture(autouse=True)
def working_directory(examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_json(run):
    def run_and_parse(*arguments):
        process = run("grammar", *arguments, "--json")
        assert process.exit_code == 0, process.stderr
        content = json.loads(process.stdout, parse_constant=pytest.fail)
        assert process.stderr.splitlines() == [f"Note: {note}" for note in content["notes"]]
        return content

    return run_and_parse


@pytest.mark.parametrize("name", command.commands)
def test_the_example_in_each_help_runs(run, name):
    (example,) = re.findall(r"(?m)^ +leastbias (grammar .*)", run("grammar", name, "-h").stdout)
    assert run(*shlex.split(example)).exit_code == 0


@pytest.mark.parametrize("arguments", COMPUTING_COMMANDS)
def test_every_command_gives_json_notes_and_a_figure(run_json, write_file, tmp_path, arguments):
    text = "Devoicing\n" + (tmp_path / FILE).read_text("utf-8") + "→damaged→many\n"
    name, *options = arguments
    options += ["--skip-rows", text.count("\n"), "--encoding", "utf-16-le", "--plot", "figure.png"]
    content = run_json(name, write_file(text, encoding="utf-16-le"), *options)
    assert "'Devoicing'" in content["notes"][0]
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_input_options_reach_the_counts_and_the_bias_file(run_json, write_file, devoicing):
    counts = write_file("input,output,count\n/bad/,bat,9\n/bad/,bad,1\n/x/,y,5\n", "counts.csv")
    bias = write_file("Constraint,Mu,Sigma\nMax,2,1\nMax,3,1\n", "bias.csv")
    options = ["--skip-rows", "counts.csv:4", "--skip-rows", "bias.csv:3", "--sigma", 5]
    content = run_json("fit", FILE, "--counts", counts, "--bias", bias, *options)
    tableaux = lb.grammar.Tableaux.from_arrays(devoicing.violations[:3], [1, 9, 0], [3])
    expected = lb.grammar.fit(tableaux, mu=[0, 0, 0, 2], sigma=[5, 5, 5, 1])
    assert list(content["weights"].values()) == pytest.approx(expected.vector)


def test_json_has_the_names_and_values_of_the_attributes(run_json, devoicing):
    content = run_json("fit", FILE, "--sigma", 2, "--mu", 1, "--fix", "Id=2")
    expected = lb.grammar.fit(devoicing, sigma=2, mu=1, fixed={"Id": 2})
    assert content["weights"] == expected.weights
    assert content["log_likelihood"] == expected.log_likelihood
    assert content["unbounded"] == content["unidentified"] == content["notes"] == []
    assert content["standard_errors"]["Ident(voice)"] is None


@pytest.mark.parametrize("name", ["fit", "predict"])
def test_a_fits_diagnostics_are_the_same_notes_as_in_python(run_json, write_file, name):
    path = write_file("Title\n→→→A\ni→a→5→0\n→b→0→1\n")
    expected = lb.grammar.fit(lb.grammar.read(path)).notes
    assert len(expected) == 2
    assert run_json(name, path)["notes"] == list(expected)


def test_saved_typed_and_fitted_weights_predict_the_same(run_json):
    weights = run_json("fit", FILE, "-o", "g.json")["weights"]
    expected = run_json("predict", FILE)["probabilities"]
    assignments = [f"--weight={name}={weight}" for name, weight in reversed(weights.items())]
    weight_list = ["--weights", ",".join(map(str, weights.values()))]
    for options in (["-g", "g.json"], assignments, weight_list):
        assert run_json("predict", FILE, *options)["probabilities"] == pytest.approx(expected)


def test_a_typed_weight_overrides_a_saved_one_under_its_short_name(run_json):
    weights = run_json("fit", FILE, "-o", "g.json")["weights"]
    content = run_json("predict", FILE, "-g", "g.json", "-w", "Id=7")
    assert content["weights"] == weights | {"Ident(voice)": 7}


def test_an_input_selected_twice_is_scored_once(run_json):
    expected = run_json("predict", FILE, "--input", "/bad/")
    assert run_json("predict", FILE, "--input", "/bad/", "--input", "/bad/") == expected


@pytest.mark.parametrize("name", ["out.csv", "out.txt", "out.xlsx"])
@pytest.mark.parametrize("path", [FILE, "examples/hidden_feet.txt"])
def test_predictions_read_back_as_the_same_tableaux(run_json, path, name):
    run_json("predict", path, "--weights", "1,2,0.5,3", "--temperature", 2, "-o", name)
    expected = run_json("fit", path, "--sigma", 1, "--restarts", 1)["weights"]
    assert run_json("fit", name, "--sigma", 1, "--restarts", 1)["weights"] == expected


@pytest.mark.parametrize(
    ("arguments", "subject"),
    [
        (["fit", "absent.txt"], "absent.txt"),
        (["fit", "examples/final_devoicing_wugs.csv"], "--counts"),
        (["fit", FILE, "--sigma", "nan"], "--sigma"),
        (["fit", FILE, "--drop", "Mxa"], "'Mxa'"),
        (["fit", FILE, "--level", "95"], "--level"),
        (["fit", FILE, "-o", "g.doc"], "g.doc"),
        (["fit", FILE, "--fix", "Id=1", "--fix", "ident(voice)=2"], "--fix"),
        (["fit", FILE, "--language", "1"], "--language"),
        (["compare", FILE], "--drop"),
        (["learn", FILE, "--tokens", 10**15], "--tokens"),
        (["learn", FILE, "--start-at", "Max=1", "--start-at", "Max=2"], "--start-at"),
        (["predict", FILE, "--weights", "1,2"], "--weights"),
        (["predict", FILE, "-w", "Max=1"], "*VoicedCoda"),
        (["predict", FILE, "-w", "Max=1", "-w", "Max=1"], "--weight"),
        (["predict", FILE, "--temperature", 0], "--temperature"),
        (["predict", FILE, "--weights", "1,2,3,4", "--sigma", 1], "--sigma"),
        (["simulate", FILE, "-o", FILE], FILE),
        (["tableau", FILE, "--input", "/bat/"], "'/bad/'"),
    ],
)
def test_invalid_input_gives_one_line_that_names_its_subject(run, arguments, subject):
    process = run("grammar", *arguments)
    assert (process.exit_code, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert subject in process.stderr


@pytest.mark.parametrize("name", command.commands)
def test_a_repeated_single_valued_option_is_an_error(run, name):
    process = run("grammar", name, FILE, "--counts", "a.csv", "--counts", "b.csv")
    assert process.exit_code == 2
    assert "--counts" in process.stderr


def test_praats_second_file_never_replaces_an_input(run, tmp_path):
    run("grammar", "convert", FILE, "-o", "a.OTGrammar")
    original = (tmp_path / "a.PairDistribution").read_bytes()
    options = ["--counts", "a.PairDistribution", "-o", "a.OTGrammar"]
    assert run("grammar", "simulate", FILE, *options).exit_code == 2
    assert (tmp_path / "a.PairDistribution").read_bytes() == original
