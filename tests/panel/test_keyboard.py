"""Each view can be operated with the keyboard alone."""

import numpy as np
from panel.driver import ONE_DECIMAL, THREE_DECIMALS, get_number, get_slider_value, wait_until_idle
from pytest import approx

import leastbias as lb

MAX_TAB_PRESSES = 100  # more than any view has controls
FOCUSED_NAME_SCRIPT = """() => {
    const element = document.activeElement;
    return (element.ariaLabel ?? element.labels?.[0]?.textContent ?? element.textContent).trim();
}"""


def send_keys(page, control_name, *keys):
    """Press Tab until the named control has the focus, and then press `keys`."""
    for _ in range(MAX_TAB_PRESSES):
        page.keyboard.press("Tab")
        if page.evaluate(FOCUSED_NAME_SCRIPT) == control_name:
            break
    else:
        raise AssertionError(f"Tab does not reach {control_name}")
    for key in keys:
        page.keyboard.press(key)
    return wait_until_idle(page)


def open_view_by_keyboard(page, name):
    send_keys(page, name, "Enter")
    page.locator(f"#{name.lower()}").wait_for()
    return wait_until_idle(page)


def test_facts_can_be_adjusted_added_disabled_and_removed(page):
    send_keys(page, "Multiplier of mean(f1)", *["ArrowRight"] * 5)
    expected = lb.tilt({"f1": lb.Interval(200, 900)}, {"f1": 0.002})
    assert get_number(page, "entropy") == approx(expected.entropy(2), abs=THREE_DECIMALS)

    send_keys(page, "Jaynes's die", "Enter")
    send_keys(page, "Add a fact", "Enter", *"P(x==1)=0.2")
    expected = lb.maxent(range(1, 7), ["mean(x) = 4.5", "P(x == 1) = 0.2"])
    assert get_number(page, "entropy") == approx(expected.entropy(2), abs=THREE_DECIMALS)
    send_keys(page, "Remove fact 3", "Enter")
    assert page.evaluate(FOCUSED_NAME_SCRIPT) == "Add a fact"
    send_keys(page, "Use fact 1", "Space")
    assert get_number(page, "entropy") == approx(np.log2(6), abs=THREE_DECIMALS)


def test_grammar_can_be_opened_fitted_and_saved(page, examples):
    path = examples / "hidden_feet.txt"
    open_view_by_keyboard(page, "Grammar")
    with page.expect_file_chooser() as chooser:
        send_keys(page, "Open tableaux", "Space")
    chooser.value.set_files(path)
    page.get_by_text("Trochee").first.wait_for()
    send_keys(page, "Prior σ", "3")
    send_keys(page, "Fit", "Enter").get_by_text("at the fit").wait_for()
    with page.expect_download() as event:
        send_keys(page, "Download the grammar", "Enter")
    expected = lb.grammar.fit(lb.grammar.read(path), sigma=3)
    assert lb.grammar.load(event.value.path()).weights == approx(expected.weights)


def test_alpha_can_be_set_by_rule_level_and_slider(page):
    open_view_by_keyboard(page, "Reconstruction")
    automatic_alpha = get_slider_value(page, "Alpha")
    automatic_chi_squared = get_number(page, "chiSquared")
    send_keys(page, "classic", "Enter")
    assert get_slider_value(page, "Alpha") < automatic_alpha
    assert page.evaluate(FOCUSED_NAME_SCRIPT) == "classic"
    send_keys(page, "Level 1", "Enter")
    assert get_number(page, "level") == 1
    send_keys(page, "Alpha", "Home")
    assert get_number(page, "chiSquared") > 10 * automatic_chi_squared


def test_weights_can_be_bounded(page, examples):
    open_view_by_keyboard(page, "Weights")
    send_keys(page, "Greatest weight ÷ base", *"1.9")
    sample, census = examples / "weighting/sample.csv", examples / "weighting/census.csv"
    expected = lb.reweight(sample, margins=census, bounds=(None, 1.9)).effective_sample_size
    assert get_number(page, "effectiveSampleSize") == approx(expected, abs=ONE_DECIMAL)
