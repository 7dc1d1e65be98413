"""Starts the panel and drives it in a browser, for the tests, the benchmark and the screenshots."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
SHUTDOWN_TIMEOUT_SECONDS = 20
# The page rounds to this many decimals, so a displayed number is within 0.6 of its last digit.
ONE_DECIMAL, TWO_DECIMALS, THREE_DECIMALS = 6e-2, 6e-3, 6e-4

DROP_SCRIPT = """(view, files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of files) {
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    }
    view.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


@contextmanager
def start_panel(*arguments, port=0, open_browser=False, **popen_options):
    """Yield the process of `leastbias panel`, with the page's address as its `url`."""
    command = [sys.executable, "-m", "leastbias", "panel", *map(str, arguments), f"--port={port}"]
    if not open_browser:
        command.append("--no-browser")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen_options) as process:
        try:
            process.url = re.search(r"http://\S+", process.stdout.readline())[0]
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(SHUTDOWN_TIMEOUT_SECONDS)
            finally:
                process.kill()


@contextmanager
def start_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH)


def wait_until_idle(page):
    """Wait until the visible view has rendered its latest state, and return its locator."""
    view = page.locator("section:not([hidden])")
    view.and_(page.locator("[aria-busy=false]")).wait_for()
    return view


def open_view(page, name):
    page.get_by_role("link", name=name).click()
    page.locator(f"#{name.lower()}").wait_for()
    return wait_until_idle(page)


def click_button(page, name):
    wait_until_idle(page).get_by_role("button", name=name, exact=True).click()
    return wait_until_idle(page)


def type_slider_value(page, label, value):
    field = page.get_by_label(f"{label}, typed", exact=True)
    field.fill(str(value))
    field.press("Enter")
    return wait_until_idle(page)


def drag_slider(page, label, position, steps=8):
    """Drag a slider with the mouse to `position`, a fraction of its length."""
    slider = page.get_by_role("slider", name=label, exact=True)
    slider.hover()
    box = slider.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + position * box["width"], box["y"] + box["height"] / 2, steps=steps)
    page.mouse.up()
    return wait_until_idle(page)


def drop_files(page, *paths):
    """Drop files on the visible view, as from a file manager."""
    files = [[path.name, list(path.read_bytes())] for path in paths]
    wait_until_idle(page).evaluate(DROP_SCRIPT, files)
    return wait_until_idle(page)


def parse_displayed_number(text):
    return float(text.split()[0].replace("−", "-").replace("∞", "inf").rstrip("%"))


def get_number(page, ref):
    """Return the number in the visible view's element with this `data-ref`."""
    return parse_displayed_number(wait_until_idle(page).locator(f"[data-ref={ref}]").text_content())


def get_slider_value(page, label):
    field = wait_until_idle(page).get_by_label(f"{label}, typed", exact=True)
    return parse_displayed_number(field.input_value())


def get_alert_text(page):
    """Return the visible view's error or prompt, or None if it has none."""
    alert = wait_until_idle(page).get_by_role("alert")
    return alert.text_content() if alert.count() else None
