"""Take the manual's screenshots of the panel. This needs chromium on the PATH."""

import sys
from pathlib import Path

OUTPUT_DIRECTORY = Path(__file__).resolve().parent
sys.path.insert(0, str(OUTPUT_DIRECTORY.parents[1] / "tests"))
from panel import driver  # noqa: E402

with driver.start_panel() as panel, driver.start_chromium() as browser:
    page = browser.new_page(viewport={"width": 1360, "height": 740}, device_scale_factor=1.5)
    page.goto(panel.url)
    driver.wait_until_idle(page)
    driver.type_slider_value(page, "Multiplier of mean(f1)", 0.005)
    page.locator("[data-ref=entropyChart] .line.accent[d^=M]").wait_for()
    page.locator("h1").click()  # removes the focus ring
    page.screenshot(path=OUTPUT_DIRECTORY / "panel.png")

    driver.open_view(page, "Grammar")
    driver.click_button(page, "Fit").get_by_text("at the fit").wait_for()
    page.set_viewport_size({"width": 1360, "height": 880})
    page.emulate_media(color_scheme="dark")
    page.screenshot(path=OUTPUT_DIRECTORY / "panel-grammar.png")
