import json
import subprocess
import sys
from pathlib import Path

import pytest

from leastbias import InputError
from leastbias.distribution.problem_file import parse_problem

TEST_DIRECTORY = Path(__file__).parent
EXAMPLES = TEST_DIRECTORY.parents[1] / "examples"
DIE = ("solve", "--over", "1..6")


def test_die_as_text_and_json(run):
    text = run(*DIE, "mean(x) = 4.5").stdout
    for part in ("0.05435", "0.34749", "█", "2.3279 bits", "2.5850 bits", "-0.371049"):
        assert part in text
    output = json.loads(run(*DIE, "mean(x) = 4.5", "--json").stdout)
    assert output["multipliers"] == pytest.approx([-0.371048938081], abs=1e-11)
    assert output["entropy"] == pytest.approx(1.613581098154, abs=1e-11)
    assert json.loads(run(*DIE, "mean(x) = 6", "--json").stdout)["probabilities"] == [0] * 5 + [1]


def test_die_does_not_import_scipy_polars_or_matplotlib():
    command = [sys.executable, "-X", "importtime", "-m", "leastbias", *DIE, "mean(x) = 4.5"]
    imports = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr
    assert not [name for name in ("scipy", "polars", "matplotlib") if f" {name}" in imports]


def test_version_1_problem_file_opens(run):
    output = json.loads(run("solve", TEST_DIRECTORY / "problem_version_1.toml", "--json").stdout)
    # Binomial(2, 3/4), and then n > 0.
    assert output["evidence"] == pytest.approx(15 / 16)
    assert output["evaluate"] == {"P(n == 2)": pytest.approx(9 / 15)}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_example_is_solved_and_plotted(run, path, tmp_path):
    result = run("solve", path, "--plot", tmp_path / "figure.svg")
    assert result.exit_code == 0
    assert "ntropy" in result.stdout
    assert "<svg" in (tmp_path / "figure.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("over", "outcomes"),
    [
        (["-1..1"], [-1, 0, 1]),
        (["a, e,i"], ["a", "e", "i"]),
        (["0,0.5,2"], [0, 0.5, 2]),
        (["[1,2,4]"], [1, 2, 4]),
        (["n=0,1", "v = a,b"], [[0, "a"], [0, "b"], [1, "a"], [1, "b"]]),
    ],
)
def test_forms_of_over(run, over, outcomes):
    arguments = [argument for text in over for argument in ("--over", text)]
    assert json.loads(run("solve", *arguments, "--json").stdout)["outcomes"] == outcomes


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_data"),
    [
        ([*DIE, "mean(x) = 6.5"], 3, "between 1 and 6"),
        ([*DIE, "maen(x) = 4"], 2, "mean?"),
        ([*DIE, "__import__('os')"], 2, "__import__"),
        ([*DIE, "mean(x) = 9**9**9"], 2, "9**9**9"),
        ([*DIE, "--over", "1..3"], 2, "named x"),
        ([*DIE, "--plot", "die.doc"], 2, ".png"),
        (["solve", "--over", "1..10^12"], 2, "10,000,000"),
        (["solve", "--over", "6..1"], 2, "from 6.0 to 1.0"),
        (["solve", "--over", "0.5..2"], 2, "0.5..2"),
        (["solve", "--over", "1-6"], 2, "'1-6'"),
        (["solve", "--over", "1,nan"], 2, "Outcome 2"),
        (["solve", "mean(x) = 1"], 2, "--over"),
        (["solve", "missing.toml"], 2, "missing.toml"),
    ],
)
def test_errors_have_an_exit_code_and_name_the_input(run, arguments, exit_code, expected_data):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert expected_data in result.stderr


@pytest.mark.parametrize("content", ["", "over = 1..6", 'over = "1..6"\nfact = []'])
def test_invalid_problem_file_gives_one_line(run, tmp_path, content):
    (tmp_path / "p.toml").write_text(content)
    result = run("solve", tmp_path / "p.toml")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "p.toml" in result.stderr


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ('over = "1..6"\nfact = []', "fact"),
        ('over = "1..6"\nversion = 2', "version"),
        ('over = "1..6"\ntitle = 2', "title"),
        ('[over]\nx = "1..6"\nfacts = ["mean(x) = 2"]', "facts"),
        ('facts = ["mean(x) = 2"]', "over"),
    ],
)
def test_problem_file_error_names_the_key(content, key):
    with pytest.raises(InputError) as raised:
        parse_problem(content, "p.toml")
    assert raised.value.location == f"p.toml, key {key!r}"


def test_grouped_statistics_are_evaluated_for_each_group(run, tmp_path):
    (tmp_path / "d.csv").write_text("g,x\na,1\na,3\nb,4\nb,6\n")
    arguments = [
        *DIE,
        "mean(x)",
        "--data",
        tmp_path / "d.csv",
        "--by",
        "g",
        "--evaluate",
        "mean(2*x)",
    ]
    output = json.loads(run(*arguments, "--json").stdout)
    assert output["evaluate"] == {"mean(2*x)": pytest.approx({"a": 4, "b": 10})}
    assert run(*arguments).stdout.split()[-4:] == ["a", "4", "b", "10"]
    assert run(*arguments, "--trials", 10).exit_code == 2


def test_prior_may_be_fractions(run):
    output = json.loads(run("solve", "--over", "1..3", "--prior", "1/2, 25%, .25", "--json").stdout)
    assert output["probabilities"] == pytest.approx([0.5, 0.25, 0.25])
