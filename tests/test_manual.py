"""The examples in the README and the manual print what is documented, and their links resolve."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
README = (ROOT / "README.md").read_text("utf-8")
PAGE_TEXTS = {
    path.name: path.read_text("utf-8").replace("\\\n", "")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
# A command after a prompt is followed by its output. One without a prompt may name the reader's
# own files, so it is run only if it names an example or needs no file.
COMMAND_PATTERN = re.compile(
    r"(?m)^\$ leastbias (.*)\n((?:(?!\$ |```).*\n)*)"
    r"|^leastbias (.* examples/.*|solve (?!.*--data).*)"
)
PYTHON_PATTERN = re.compile(r"(?s)```python\n(.*?)```")
LINK_PATTERN = re.compile(r"\]\(([\w./-]+)[)#]")
PAGES_WITH_EXAMPLES = [
    name
    for name, text in PAGE_TEXTS.items()
    if COMMAND_PATTERN.search(text) or PYTHON_PATTERN.search(text)
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """A temporary directory with a copy of the examples, to which commands may write."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def check_commands(text, run):
    for prompted_command, expected_output, unprompted_command in COMMAND_PATTERN.findall(text):
        command = prompted_command or unprompted_command
        outcome = run(*shlex.split(command))
        assert outcome.exit_code == 0 or expected_output.startswith("Error"), command
        expected_lines = set(expected_output.splitlines()) - {"…"}
        assert expected_lines <= set((outcome.stdout + outcome.stderr).splitlines()), command


def check_python_blocks(text, page_name):
    """Run the blocks in one namespace. A block that begins with a prompt is a doctest."""
    namespace = {}
    for block in PYTHON_PATTERN.findall(text):
        if not block.startswith(">>>"):
            exec(block, namespace)
            continue
        test = doctest.DocTestParser().get_doctest(block, namespace, page_name, page_name, 0)
        runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
        assert not runner.run(test, clear_globs=False).failed
        namespace = test.globs


@pytest.mark.parametrize("page_name", PAGES_WITH_EXAMPLES)
def test_examples_print_the_documented_output(run, monkeypatch, page_name):
    if page_name == "weighting.md":
        monkeypatch.chdir("examples/weighting")
    check_commands(PAGE_TEXTS[page_name], run)
    check_python_blocks(PAGE_TEXTS[page_name], page_name)


def test_first_readme_command_prints_exactly_the_documented_output(run):
    arguments = shlex.split(re.search(r"\.venv/bin/leastbias (.*)", README)[1])
    assert f"```text\n{run(*arguments).stdout}```" in README


def test_ci_runs_the_test_command_of_the_readme():
    assert re.search(r"(?m)^.*\.venv/bin/pytest$", README)[0] in (ROOT / ".ci/run").read_text()


def test_relative_links_resolve():
    broken_links = [
        (path.name, link)
        for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
        for link in LINK_PATTERN.findall(path.read_text("utf-8"))
        if not (path.parent / link).exists()
    ]
    assert not broken_links
