"""The benchmark harness, on toy jobs. No test depends on a measured time."""

import os
import re

import pytest

from harness import runner
from harness.jobs import ROOT, Table
from harness.measurement import Measurement, select_fastest_peer
from harness.tables import format_cell, write_table

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc"), reason="the harness needs Linux")

# A worker imports a job's function by name, so the toy suite is a module of its own.
TOY_SUITE = """
import os
from harness.jobs import Job, Trial

def import_absent_peer():
    import no_such_peer

def create_trial(size, variant, directory):
    import leastbias

    if variant == "crash":
        os._exit(3)
    if variant == "new":
        leastbias.solve
    call = (lambda: 0) if variant == "wrong" else (lambda: sum(range(size)))
    peers = {
        "absent": import_absent_peer,
        "inaccurate": lambda: 1,
        "formula": [lambda: size**2 // 2, lambda: size * (size - 1) // 2],
    }
    return Trial(call, peers, lambda total: abs(total - 499_500))

def create_job(*variants):
    return Job("sum", create_trial, "Terms", [1000], variants, max_error=0)
"""
PAGE = "Before\n<!-- table: sum -->\nstale\n<!-- end of table -->\nAfter\n"
OTHER_TABLE = "<!-- table: other -->\nunchanged\n<!-- end of table -->\n"
QUICK = runner.Settings(min_seconds=0, is_quick=True)


@pytest.fixture
def create_job(tmp_path, monkeypatch):
    (tmp_path / "toy_suite.py").write_text(TOY_SUITE)
    monkeypatch.syspath_prepend(tmp_path)
    import toy_suite

    return toy_suite.create_job


def parse_table(text):
    lines = [line for line in text.splitlines() if line.startswith("|")]
    header, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_table_is_written_despite_failing_rows_and_an_absent_peer(create_job, tmp_path):
    outcome = runner.run_job(create_job("crash", "wrong", "right"), QUICK)
    (page_path := tmp_path / "page.md").write_text(PAGE + OTHER_TABLE)
    write_table(page_path, "sum", outcome.table, "A processor.")

    text = page_path.read_text("utf-8")
    assert text.startswith("Before\n") and text.endswith("\nAfter\n" + OTHER_TABLE)
    assert "stale" not in text and "A processor." in text
    crash_row, wrong_row, right_row = parse_table(text)
    assert crash_row["leastbias, ms"] == wrong_row["leastbias, ms"] == "failed"
    assert len(outcome.failures) == 2
    expected = {"Terms": "1,000", "Fastest peer": "formula", "Peer's error": "0"}
    assert expected.items() <= right_row.items()
    assert right_row["Peers not run"] == "absent"

    write_table(page_path, "sum", outcome.table, "A processor.")
    assert page_path.read_text("utf-8") == text


def test_baseline_imports_its_own_source(create_job, tmp_path):
    (package := tmp_path / "baseline" / "src" / "leastbias").mkdir(parents=True)
    (package / "__init__.py").touch()
    outcome = runner.compare_with_baseline(create_job("new", "right"), tmp_path / "baseline", QUICK)
    new_row, right_row = (
        dict(zip(outcome.table.header, r, strict=True)) for r in outcome.table.rows
    )
    assert new_row["Baseline, ms"] == "cannot run"
    assert isinstance(right_row["Current / baseline"], float)


def test_fastest_peer_is_chosen_among_the_accurate_ones():
    peers = {"loose": Measurement(1, 0.5), "slow": Measurement(3, 0), "fast": Measurement(2, 0.01)}
    assert select_fastest_peer(peers, max_error=0.1) == "fast"
    assert select_fastest_peer(peers, max_error=-1) == "loose"


@pytest.mark.parametrize("text", ["No markers\n", "<!-- table: sum -->\nProse\n" + OTHER_TABLE])
def test_page_without_both_markers_is_unchanged(tmp_path, text):
    (page_path := tmp_path / "page.md").write_text(text)
    with pytest.raises(ValueError):
        write_table(page_path, "sum", Table(["A"], [[1]]), "")
    assert page_path.read_text() == text


@pytest.mark.parametrize(
    ("value", "expected"),
    [(12345.6, "12,300"), (0.012345, "0.0123"), (3.2e-9, "3e-09"), (0.0, "0"), ("a|b", r"a\|b")],
)
def test_cell_format(value, expected):
    assert format_cell(value) == expected


def test_each_job_has_one_table_in_the_manual():
    import run

    modules, failures = run.import_suites()
    assert not failures
    for suite_name, module in modules.items():
        text = (ROOT / "docs" / "benchmarks" / f"{suite_name}.md").read_text("utf-8")
        names = re.findall(r"<!-- table: (\S+) -->", text)
        assert sorted(names) == sorted(job.name for job in module.JOBS)
