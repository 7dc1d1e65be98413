"""The grammar view in a browser."""

from urllib.parse import urlsplit

import numpy as np
import openpyxl
from panel.driver import (
    THREE_DECIMALS,
    TWO_DECIMALS,
    click_button,
    drag_slider,
    drop_files,
    get_alert_text,
    get_number,
    get_slider_value,
    open_view,
    parse_displayed_number,
    start_panel,
    wait_until_idle,
)
from pytest import approx

import leastbias as lb

PASTED_CELLS = (
    "\t\t\tNoCoda\tMax\n\t\t\tNC\tM\n"
    "pat\t<script>alert(1)</script>\t0\t1\t\n\tpa\t10\t\t1\n"
    "<img src=x>\tta\t5\t\t\n\tt\t0\t\t1\n"
)


def get_column(page, class_name):
    texts = wait_until_idle(page).locator(f"td.{class_name}").all_text_contents()
    return list(map(parse_displayed_number, texts))


def fit_weights(page):
    click_button(page, "Fit").get_by_text("at the fit").wait_for()
    return wait_until_idle(page)


def assert_displays_log_likelihood(page, expected):
    assert get_number(page, "logLikelihood") == approx(expected, abs=THREE_DECIMALS)


def test_dragged_weight_updates_the_tableaux(page, examples, download, run_snippets):
    open_view(page, "Grammar")
    tableaux = lb.grammar.read(examples / "final_devoicing.txt")
    drag_slider(page, "Weight of *VoicedCoda", 0.3)
    weights = {name: get_slider_value(page, f"Weight of {name}") for name in tableaux.constraints}
    assert weights["*VoicedCoda"] > 2
    grammar = lb.grammar.Grammar.from_weights(weights)
    probabilities = grammar.predict(tableaux)
    harmonies = tableaux.violations @ list(weights.values())
    assert get_column(page, "harmony") == approx(harmonies, abs=TWO_DECIMALS)
    assert get_column(page, "predicted") == approx(probabilities, abs=THREE_DECIMALS)
    assert_displays_log_likelihood(page, grammar.score(tableaux))
    mean_entropy = -probabilities @ np.log2(probabilities) / len(tableaux)
    assert get_number(page, "entropy") == approx(mean_entropy, abs=THREE_DECIMALS)
    download("final_devoicing.txt")
    _, result = run_snippets()
    assert result.weights == weights


def test_edited_tableaux_are_fitted_and_exported(page, examples, download, run_snippets):
    view = open_view(page, "Grammar")
    page.get_by_label("Count, /bad/ → bad", exact=True).focus()
    for key in ["ArrowDown", "Enter", *["ArrowRight"] * 4, "*", "*"]:
        page.keyboard.press(key)
    page.get_by_label("Count, /bad/ → bat", exact=True).fill("many")
    assert "/bad/ → bat" in get_alert_text(page)
    page.get_by_label("Count, /bad/ → bat", exact=True).fill("60")
    page.reload()
    original = lb.grammar.read(examples / "final_devoicing.txt")
    violations, counts = original.violations.copy(), original.counts.copy()
    violations[2, 3], counts[1] = 2, 60
    edited = lb.grammar.Tableaux.from_arrays(
        violations, counts, original.sizes, constraints=original.constraints
    )

    fit_weights(page)
    expected = lb.grammar.fit(edited)
    assert_displays_log_likelihood(page, expected.log_likelihood)
    for name, (lower, upper) in expected.intervals().items():
        weight = get_slider_value(page, f"Weight of {name}")
        assert weight == approx(expected.weights[name], abs=THREE_DECIMALS)
        assert f"95%: {lower:.2f} to {upper:.2f}" in view.text_content()
    saved_grammar = lb.grammar.load(download("Download the grammar"))
    assert saved_grammar.weights == approx(expected.weights)
    assert openpyxl.load_workbook(download("Download the workbook")).active.max_row > 15
    assert download("SVG").read_text().startswith("<?xml")
    saved_tableaux = lb.grammar.read(download("Download the edited tableaux"))
    _, result = run_snippets()
    assert result.weights == approx(expected.weights)
    click_button(page, "Copy LaTeX").locator("button.copied").wait_for()
    latex = page.evaluate("navigator.clipboard.readText()")
    assert latex == saved_grammar.tableau(saved_tableaux).render("latex")

    page.get_by_label("Prior σ").fill("1")
    assert "95%" not in wait_until_idle(page).text_content()
    fit_weights(page)
    assert_displays_log_likelihood(page, lb.grammar.fit(edited, sigma=1).log_likelihood)


def test_pasted_markup_stays_text_and_unbounded_weights_are_flagged(page, tmp_path):
    open_view(page, "Grammar")
    page.evaluate("text => navigator.clipboard.writeText(text)", PASTED_CELLS)
    page.keyboard.press("Control+V")
    view = wait_until_idle(page)
    assert view.locator("tbody .candidate").first.text_content() == "<script>alert(1)</script>"
    assert not view.locator("script, img").count()
    assert "NoCoda and Max" in fit_weights(page).locator(".notes").text_content()
    assert view.locator(".flagged", has_text="to ∞, unbounded").count() == 2

    invalid_path = tmp_path / "letter.txt"
    invalid_path.write_text("Dear colleague,\n")
    drop_files(page, invalid_path)
    assert get_alert_text(page).startswith("letter.txt")
    assert "at the fit" in view.text_content()

    view.get_by_text("Paste cells from a spreadsheet").click()
    view.get_by_label("Pasted cells").fill(PASTED_CELLS.replace("pa\t10", "pa\t12"))
    assert "17 observations" in click_button(page, "Use these cells").text_content()


def test_large_file_is_paginated(page, corpus):
    path = corpus / "grammar" / "finnish_compounds.csv"
    open_view(page, "Grammar")
    page.get_by_label("Open tableaux").set_input_files(path)
    view = fit_weights(page)
    assert "14,326 tableaux" in view.text_content()
    tableaux = lb.grammar.read(path)
    expected = lb.grammar.fit(tableaux)
    assert_displays_log_likelihood(page, expected.log_likelihood)
    start = len(get_column(page, "predicted"))
    click_button(page, "Next page")
    second_page = get_column(page, "predicted")
    expected_page = expected.predict()[start : start + len(second_page)]
    assert second_page == approx(expected_page, abs=THREE_DECIMALS)
    view.get_by_label("Find an input").fill(tableaux.inputs[-1])
    assert tableaux.inputs[-1] in wait_until_idle(page).locator("table").text_content()
    assert page.locator("#grammar *").count() < 2000


def test_long_fit_reports_progress_does_not_block_sliders_and_can_be_cancelled(page, tmp_path):
    rng = np.random.default_rng(0)
    violations, counts = rng.poisson(0.2, (6000, 150)), rng.poisson(0.5, 6000)
    path = tmp_path / "large.txt"
    lb.grammar.Tableaux.from_arrays(violations, counts, [10] * 600).write(path)
    view = open_view(page, "Grammar")
    page.get_by_label("Open tableaux").set_input_files(path)
    initial_log_likelihood = get_number(page, "logLikelihood")
    click_button(page, "Fit")
    page.get_by_label("Fitting").and_(page.locator("[value]")).wait_for()
    drag_slider(page, "Weight of C1", 0.2, steps=2)
    assert get_number(page, "logLikelihood") < initial_log_likelihood
    page.locator(".task", has_text="Fitting").get_by_role("button", name="Cancel").click()
    view.get_by_text("Cancelled.").wait_for()
    assert "not fitted yet" in view.text_content()
    click_button(page, "Final devoicing")
    fit_weights(page)
    assert get_number(page, "fittedLogLikelihood") == -176.116


def test_file_argument_opens_and_edits_survive_a_reload_and_a_restart(page, examples):
    with start_panel(examples / "hidden_feet.txt") as first_panel:
        page.goto(first_panel.url)
        assert "6 parses" in wait_until_idle(page).text_content()
        drag_slider(page, "Weight of Trochee", 0.5)
        log_likelihood = get_number(page, "logLikelihood")
        page.reload()
        assert get_number(page, "logLikelihood") == log_likelihood
    with start_panel(port=urlsplit(first_panel.url).port) as second_panel:
        assert second_panel.url != first_panel.url
        page.goto(second_panel.url + "#grammar")
        assert get_number(page, "logLikelihood") == log_likelihood
        assert get_slider_value(page, "Weight of Trochee") == approx(5, abs=0.2)
