import re
import shlex
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_vowel_example_gives_the_documented_std(run, corpus, tmp_path, monkeypatch):
    page = (DOCS / "distributions.md").read_text(encoding="utf-8")
    std, command = re.search(r"of (\S+) Hz:\s+```sh\nleastbias (.*?)```", page, re.DOTALL).groups()
    monkeypatch.chdir(tmp_path)
    arguments = shlex.split(command.replace("\\\n", ""))
    arguments = [
        corpus / "grammar" / argument if argument.endswith(".csv") else argument
        for argument in arguments
    ]
    assert run(*arguments).stdout.count(f", {std})") == 10


def test_every_form_of_fact_is_solved(run):
    forms = (DOCS / "facts.md").read_text(encoding="utf-8").split("## ")[1]
    facts = re.findall(r"`([^`]*[=<>] [^`]*)`", forms)
    assert len(facts) == 7
    for fact in facts:
        assert run("solve", "--over", "1..6", fact).exit_code == 0
