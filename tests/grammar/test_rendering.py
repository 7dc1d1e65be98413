import csv
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_allclose

import leastbias as lb

CONSTRAINTS = ["*VV#", "Max_IO", "50%", "Ident[±hi]", "a&b{c}\\$"]
CANDIDATES = ["[ʃtʰaːp]", "=a", "<b>", "*ŋ|ɔ--"]


def skip_without(program, package):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}, from {package}")


@pytest.fixture(scope="module")
def display():
    violations = [[1, 0, 2, 0, 1], [0, 1, 0, 1, 0], [1, 1, 1, 0, 0], [0, 0, 0, 1, 1]]
    tableaux = lb.grammar.Tableaux.from_arrays(
        violations,
        [3, 1, 0, 1],
        [4],
        constraints=CONSTRAINTS,
        inputs=["/ʃtaːb/"],
        candidates=CANDIDATES,
    )
    weights = dict(zip(CONSTRAINTS, [1, 0.5, 1, 2, 3], strict=True))
    return lb.grammar.Grammar.from_weights(weights).tableau(tableaux)


def test_the_hand_points_at_every_most_probable_candidate(display):
    rows = [line.split() for line in display.render().splitlines()]
    assert [row[1] for row in rows if row[0] == "☞"] == ["=a", "<b>"]
    assert rows[2][-3:] == ["6.00", "0.01", "0.60"]


@skip_without("xelatex", "texlive-xetex")
def test_latex_compiles_with_ipa_and_special_characters(display, tmp_path):
    display.write(tmp_path / "t.tex")
    command = ["xelatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "Missing character" not in (tmp_path / "t.log").read_text(errors="replace")
    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", tmp_path / "t.pdf", "-"]).decode()
        assert all(name in text.replace(" ", "") for name in CONSTRAINTS + CANDIDATES)


def extract_texts(page):
    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    parser.feed(page)
    return set(texts)


def test_names_stay_text_in_html_and_markdown(display):
    from markdown_it import MarkdownIt

    for page in (
        display.render("html"),
        MarkdownIt().enable("table").render(display.render("markdown")),
    ):
        assert extract_texts(page) >= {*CONSTRAINTS, *CANDIDATES}
        assert "<b>" not in page


def test_the_workbook_keeps_names_as_text_and_reads_back(display, tmp_path):
    display.write(path := tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(path).active
    assert (sheet["B4"].value, sheet["B4"].data_type, sheet["I4"].data_type) == ("=a", "s", "f")
    copy = lb.grammar.read(path)
    assert copy.candidates == tuple(CANDIDATES)
    assert np.array_equal(copy.violations, display.tableaux.violations)


@skip_without("ssconvert", "gnumeric")
@pytest.mark.parametrize("name", ["final_devoicing.txt", "hidden_feet.txt"])
def test_the_workbooks_formulas_follow_a_changed_weight(examples, tmp_path, name):
    tableaux = lb.grammar.read(examples / name)
    result = lb.grammar.fit(tableaux, sigma=3, restarts=1)
    result.tableau(temperature=2).write(path := tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(path)
    book.active.cell(2, 4 + bool(tableaux.parses)).value = 0.25
    book.save(path)
    subprocess.run(["ssconvert", "--recalc", path, tmp_path / "t.csv"], check=True)
    totals, *rows = csv.DictReader((tmp_path / "t.csv").read_text("utf-8").splitlines())
    changed = lb.grammar.Grammar.from_weights(result.weights | {tableaux.constraints[0]: 0.25})
    predicted = tableaux.sum_by_form(changed.predict(tableaux, temperature=2))
    assert_allclose([float(row["Predicted"]) for row in rows], predicted)
    assert_allclose([float(row["Observed"]) for row in rows], tableaux.observed_proportions)
    assert float(totals["Log likelihood"]) == pytest.approx(changed.score(tableaux, temperature=2))


def test_entropy_falls_from_its_maximum_as_a_single_weight_increases():
    tableaux = lb.grammar.Tableaux.from_arrays([[0], [1], [2]], [1, 1, 1], [3])
    values, probabilities, entropies = (
        lb.grammar.fit(tableaux).tableau().compute_weight_sweep("C1", point_count=11)
    )
    assert_allclose(values[[0, 2, 4, 8]], [0, 0.5, 1, 2])
    assert_allclose(entropies[[0, 2, 4, 8], 0], [1.585, 1.472, 1.201, 0.636], atol=5e-4)
    assert_allclose(probabilities.sum(axis=1), 1)


def test_entropy_is_over_overt_forms_and_not_parses(examples):
    tableaux = lb.grammar.read(examples / "hidden_feet.txt")
    uniform = lb.grammar.Grammar.from_weights(dict.fromkeys(tableaux.constraints, 0))
    assert_allclose(uniform.tableau(tableaux).entropies, [1.5, 1])
