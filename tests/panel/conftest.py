import ast
import shlex
from pathlib import Path

import pytest
from panel.driver import CHROMIUM_PATH, start_chromium, start_panel, wait_until_idle

import leastbias as lb


@pytest.fixture(scope="package")
def examples():
    return Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="package")
def panel():
    with start_panel() as process:
        yield process


@pytest.fixture(scope="package")
def browser():
    if CHROMIUM_PATH is None:
        pytest.skip("needs chromium on the PATH")
    with start_chromium() as instance:
        yield instance


@pytest.fixture
def page(browser, panel):
    """A page with empty storage. A console error or a request to another host fails the test."""
    errors = []

    def check_message(message):
        if message.type == "error":
            errors.append(message.text)

    def check_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            errors.append(request.url)

    with browser.new_context(
        viewport={"width": 1440, "height": 1000}, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        page = context.new_page()
        page.on("console", check_message)
        page.on("pageerror", errors.append)
        page.on("request", check_request)
        page.goto(panel.url)
        wait_until_idle(page)
        yield page
    assert not errors


@pytest.fixture
def download(page, tmp_path):
    """A function that clicks a button of the visible view, and returns the downloaded file."""

    def download_file(button_name):
        with page.expect_download() as event:
            wait_until_idle(page).get_by_role("button", name=button_name, exact=True).click()
        path = tmp_path / event.value.suggested_filename
        event.value.save_as(path)
        return path

    return download_file


@pytest.fixture
def run_program(tmp_path, monkeypatch):
    """A function that runs a "Do it again" program among the downloads, and returns its `result`.

    It also asserts that the program uses only the public names of leastbias.
    """

    def run_source(source):
        nodes = list(ast.walk(ast.parse(source)))
        imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        assert list(map(ast.unparse, imports)) == ["import leastbias as lb"]
        public_names = {"lb": lb.__all__, "lb.grammar": lb.grammar.__all__}
        for node in nodes:
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) in public_names:
                assert node.attr in public_names[ast.unparse(node.value)]
        monkeypatch.chdir(tmp_path)
        namespace = {}
        exec(source, namespace)
        return namespace["result"]

    return run_source


@pytest.fixture
def run_snippets(page, run, run_program):
    """A function that runs the visible view's program and command; returns (stdout, `result`)."""

    def run_both():
        command, program = wait_until_idle(page).locator(".snippet pre").all_text_contents()
        result = run_program(program)
        executable, *arguments = shlex.split(command)
        outcome = run(*arguments)
        assert (executable, outcome.exit_code) == ("leastbias", 0), outcome.stderr
        return outcome.stdout, result

    return run_both
