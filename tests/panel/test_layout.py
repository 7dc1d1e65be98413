"""Properties that every view of the page must have."""

import pytest
from panel.driver import open_view

UNLABELED_CONTROLS_SCRIPT = """controls => controls
    .filter((control) => !control.ariaLabel && !control.labels.length)
    .filter((control) => !(control.matches("button") && control.textContent))
    .map((control) => control.outerHTML)"""


@pytest.mark.parametrize("width", [340, 1920])
def test_views_fit_the_window_and_label_their_controls(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    assert "maximum entropy" in page.title()
    for name in ("Distribution", "Grammar", "Reconstruction", "Weights"):
        controls = open_view(page, name).locator("input, select, textarea, button, meter")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not controls.evaluate_all(UNLABELED_CONTROLS_SCRIPT)
