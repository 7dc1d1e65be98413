"""The distribution view in a browser."""

import math

from panel.driver import (
    THREE_DECIMALS,
    click_button,
    drag_slider,
    drop_files,
    get_alert_text,
    get_number,
    get_slider_value,
    parse_displayed_number,
    type_slider_value,
    wait_until_idle,
)
from pytest import approx

import leastbias as lb

FORMANT_SUPPORT = {"f1": lb.Interval(200, 900)}


def get_fact_field(page, number):
    return page.get_by_label(f"Fact {number}", exact=True)


def assert_displays_entropy(page, expected_distribution):
    assert get_number(page, "entropy") == approx(
        expected_distribution.entropy(2), abs=THREE_DECIMALS
    )


def test_multiplier_and_value_sliders_update_each_other(page, download, run_snippets):
    view = wait_until_idle(page)
    assert get_number(page, "entropy") == approx(math.log2(700), abs=THREE_DECIMALS)
    assert get_slider_value(page, "Multiplier of mean(f1)") == 0
    assert "200possible range900" in view.locator(".fact").first.text_content()
    uniform_path = view.locator(".plot .line.primary").get_attribute("d")

    drag_slider(page, "Multiplier of mean(f1)", 0.7)
    tilted = lb.tilt(FORMANT_SUPPORT, {"f1": get_slider_value(page, "Multiplier of mean(f1)")})
    assert get_slider_value(page, "Value of mean(f1)") == approx(tilted.mean(), abs=1e-3)
    assert_displays_entropy(page, tilted)
    assert tilted.mean() < 400
    assert view.locator(".plot .line.primary").get_attribute("d") != uniform_path
    assert view.locator("[data-ref=maxEntropy]").text_content().endswith(f"{math.log2(700):.3f}")
    view.locator("[data-ref=entropyChart] .line.accent[d^=M]").wait_for()

    drag_slider(page, "Value of mean(f1)", 0.8)
    target = get_slider_value(page, "Value of mean(f1)")
    expected = lb.maxent(FORMANT_SUPPORT, [f"mean(f1) = {target}"])
    multiplier = get_slider_value(page, "Multiplier of mean(f1)")
    assert multiplier == approx(expected.multipliers[0], rel=1e-3)
    assert multiplier < 0

    stdout, result = run_snippets()
    assert f"{expected.entropy(2):.4f} bits" in stdout
    assert result.entropy() == approx(expected.entropy())
    assert download("PNG").read_bytes().startswith(b"\x89PNG")


def test_snippets_reproduce_every_example(page, run_snippets):
    names = page.locator("#distribution [data-example]").all_text_contents()
    assert len(names) == 6
    for name in names:
        click_button(page, name)
        stdout, result = run_snippets()
        assert_displays_entropy(page, result)
        assert f"{result.entropy(2):.4f} bits" in stdout


def test_examples_match_their_published_solutions(page):
    both_traits = click_button(page, "Kangaroos").locator("dd").text_content()
    assert parse_displayed_number(both_traits) == approx(1 / 9, abs=1e-4)
    click_button(page, "Jaynes's die")
    assert get_slider_value(page, "Multiplier of mean(x)") == approx(-0.371, abs=1e-3)


def test_facts_can_be_added_edited_disabled_and_removed(page, download, run):
    click_button(page, "Jaynes's die")
    view = click_button(page, "Add a fact")
    page.keyboard.type("P(x >= 4) = 0.1")
    assert "P(x >= 4) = 0.1" in get_alert_text(page)
    validity = [get_fact_field(page, number).get_attribute("aria-invalid") for number in (1, 2, 3)]
    assert validity == ["true", "false", "true"]
    assert not view.locator("[data-ref=entropy]").is_visible()

    get_fact_field(page, 3).fill("P(height >= 4) = 0.7")
    assert "height" in wait_until_idle(page).locator(".invalid .fact-message").text_content()
    get_fact_field(page, 3).fill("P(x >= 4) = 0.7")
    page.get_by_label("Use fact 2").check()
    page.get_by_label("Support").fill("x = 1..7")
    page.get_by_label("Prior", exact=True).fill("1/x")
    facts = ["mean(x) = 4.5", "P(x == 6) <= 0.25", "P(x >= 4) = 0.7"]
    with_all_facts = lb.maxent(range(1, 8), facts, prior="1/x")
    assert_displays_entropy(page, with_all_facts)

    page.reload()
    assert_displays_entropy(page, with_all_facts)
    saved_path = download("Save the problem")
    assert f"{with_all_facts.entropy(2):.4f} bits" in run("solve", saved_path).stdout

    page.get_by_label("Use fact 1").uncheck()
    click_button(page, "Remove fact 2")
    with_last_fact = lb.maxent(range(1, 8), facts[2:], prior="1/x")
    assert_displays_entropy(page, with_last_fact)
    drop_files(page, saved_path)
    assert_displays_entropy(page, with_all_facts)
    click_button(page, "Back to the last one")
    assert_displays_entropy(page, with_last_fact)


def test_prior_accepts_a_pasted_row(page):
    click_button(page, "Jaynes's die").get_by_role("textbox", name="Prior").fill("1 2 3\t3 2 1/2")
    expected = lb.maxent(range(1, 7), ["mean(x) = 4.5"], prior=[1, 2, 3, 3, 2, 0.5])
    assert_displays_entropy(page, expected)


def test_file_for_another_view_is_rejected_and_keeps_the_state(page, examples):
    drop_files(page, examples / "final_devoicing.txt")
    assert get_alert_text(page).startswith("final_devoicing.txt")
    assert get_fact_field(page, 1).input_value() == "mean(f1) = 550"


def test_fast_drag_neither_queues_requests_nor_renders_a_stale_result(page):
    url_pattern = "**/actions/distribution/interactive"
    blocked_routes = []
    page.route(url_pattern, lambda route: blocked_routes.append(route))
    page.evaluate("window.renderCount = 0; addEventListener('rendered', () => renderCount++)")
    slider = page.get_by_role("slider", name="Value of mean(f1)")
    for value in range(300, 320):
        slider.fill(str(value))
    page.wait_for_timeout(300)  # makes the first response too old to be an intermediate result
    assert len(blocked_routes) == 1
    with page.expect_request(url_pattern):
        blocked_routes[0].continue_()
    page.wait_for_timeout(50)
    assert page.evaluate("renderCount") == 0
    blocked_routes[1].continue_()
    assert_displays_entropy(page, lb.maxent(FORMANT_SUPPORT, ["mean(f1) = 319"]))
    assert (len(blocked_routes), page.evaluate("renderCount")) == (2, 1)


def test_multiplier_of_a_nonlinear_fact_can_be_set(page):
    page.get_by_label("Use fact 2").check()
    wait_until_idle(page)
    type_slider_value(page, "Multiplier of sd(f1)", 0.02)
    assert get_fact_field(page, 1).input_value() == "mean(f1) = 550"
    # For a normal distribution, the derivative of the entropy with respect to σ is 1/σ.
    assert get_slider_value(page, "Value of sd(f1)") == approx(50, abs=1e-3)
