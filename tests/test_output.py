"""Output that all commands share: help texts, escaping in reports, JSON and atomic writes."""

import json

import numpy as np
import pytest

from leastbias.cli.main import COMMANDS
from leastbias.errors import InputError
from leastbias.io.files import atomic_write
from leastbias.report import ReportTable, render_html, render_json, render_text


@pytest.mark.parametrize("command", COMMANDS)
def test_help_includes_an_example(run, command):
    assert f"  leastbias {command}" in run(command, "--help").stdout


def test_markup_and_terminal_codes_in_labels_are_escaped():
    report = ["<i>", ReportTable(["name"], [["<b>\x1b[2J"]], "l")]
    assert "<b>" not in render_html(report) and "<i>" not in render_html(report)
    assert render_text(report).endswith(r"<b>\x1b[2J")


def test_combining_characters_do_not_count_toward_column_width():
    table = ReportTable(["form", "n"], [["a\u0303", "1"], ["abc", "2"]], "lr")
    assert render_text([table]).splitlines()[1:] == ["a\u0303     1", "abc   2"]


def test_interrupted_write_leaves_only_the_original_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_input_is_not_overwritten_through_a_hard_link(tmp_path):
    source, link = tmp_path / "in.csv", tmp_path / "link.csv"
    source.write_text("data")
    link.hardlink_to(source)
    with pytest.raises(InputError) as error, atomic_write(link, [source]) as temporary_path:
        temporary_path.write_text("output")
    assert error.value.location == str(link)
    assert link.read_text() == "data"


def test_json_is_strict_for_arrays_of_any_layout():
    table = np.array([[0.1, np.nan], [np.inf, -2.0]])
    content = {"columns": table.T, 3: table.astype(">f4")[1], "name": "a\udcff", "count": 10**30}
    assert json.loads(render_json(content), parse_constant=pytest.fail) == {
        "columns": [[0.1, None], [None, -2.0]],
        "3": [None, -2.0],
        "name": "a\\udcff",
        "count": 1e30,
    }
