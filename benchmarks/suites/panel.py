"""The panel's latency in Chromium, against a server that the job starts on 127.0.0.1."""

import statistics
import time
from contextlib import contextmanager

from panel import driver

from harness.jobs import CORPUS, Study, Table

PACKAGES = ["playwright"]
FRAME_MILLISECONDS = 1000 / 60
BACKGROUND_WORK_MILLISECONDS = 1500  # for any work that follows the first render of a view
# The view, the example's button or the corpus file, and the index of the slider.
SLIDERS = {
    "Formant, λ": ("Distribution", None, 0),
    "Formant, mean": ("Distribution", None, 1),
    "Jaynes's die, λ": ("Distribution", "Jaynes's die", 0),
    "An observation, λ": ("Distribution", "An observation", 0),
    "Green's function, α": ("Reconstruction", None, 0),
    "Finnish genitives, a weight": ("Grammar", "finnish_genitive.txt", 8),
    "Finnish compounds, a weight": ("Grammar", "finnish_compounds.csv", 0),
}

# A browser delivers an input event at the start of a frame. A message posted from a frame's
# callback arrives after that frame has been laid out and painted.
MOVE_SLIDER_SCRIPT = """async (slider) => {
    const warmUpCount = 10, moveCount = 100;
    const waitForFrame = () => new Promise(requestAnimationFrame);
    const waitForPaint = () => waitForFrame().then(() => new Promise((resolve) => {
        const {port1, port2} = new MessageChannel();
        port1.onmessage = resolve;
        port2.postMessage(0);
    }));
    const latencies = [];
    for (let move = 0; move < warmUpCount + moveCount; move++) {
        await waitForFrame();
        const start = performance.now(), fraction = 0.5 + 0.3 * Math.sin(move / 5);
        const rendered = new Promise((resolve) => {
            addEventListener("rendered", resolve, {once: true});
        });
        slider.value = +slider.min + fraction * (slider.max - slider.min);
        slider.dispatchEvent(new Event("input", {bubbles: true}));
        await rendered;
        const renderLatency = performance.now() - start;
        await waitForPaint();
        latencies.push([renderLatency, performance.now() - start]);
    }
    return latencies.slice(warmUpCount);
}"""
RECORD_FRAMES_SCRIPT = """() => {
    window.frameIntervals = [];
    const recordFrame = (previous) => requestAnimationFrame((now) => {
        frameIntervals.push(now - previous);
        recordFrame(now);
    });
    recordFrame(performance.now());
}"""


@contextmanager
def open_page():
    if driver.CHROMIUM_PATH is None:
        raise FileNotFoundError("chromium is not on the PATH")
    with driver.start_panel() as server, driver.start_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(server.url)
        driver.wait_until_idle(page)
        yield page


def open_tableaux(page, file_name):
    page.get_by_label("Open tableaux").set_input_files(CORPUS / "grammar" / file_name)
    page.get_by_role("button", name=file_name).wait_for()
    return driver.wait_until_idle(page)


def measure_slider(page, view_name, example, slider_index):
    view = driver.open_view(page, view_name)
    if view_name == "Grammar":
        view = open_tableaux(page, example)
    elif example is not None:
        view = driver.click_button(page, example)
    page.wait_for_timeout(BACKGROUND_WORK_MILLISECONDS)
    latencies = view.get_by_role("slider").nth(slider_index).evaluate(MOVE_SLIDER_SCRIPT)
    if view.get_by_role("alert").is_visible():
        raise RuntimeError(view.get_by_role("alert").text_content())
    rendered, painted = zip(*latencies, strict=True)
    median, percentile_95 = statistics.median(painted), statistics.quantiles(painted, n=20)[-1]
    return [statistics.median(rendered), median, percentile_95, median / FRAME_MILLISECONDS]


def measure_sliders(names):
    with open_page() as page:
        rows = [[name, *map(float, measure_slider(page, *SLIDERS[name]))] for name in names]
        summary = f"The browser is Chromium {page.context.browser.version}."
    header = ["Slider", "Rendered, ms", "Painted, ms", "95th percentile, ms", "Frames"]
    return Table(header, rows, summary)


def measure_opening(file_names):
    rows = []
    for file_name in file_names:
        with open_page() as page:
            driver.open_view(page, "Grammar")
            page.evaluate(RECORD_FRAMES_SCRIPT)
            start = time.perf_counter()
            open_tableaux(page, file_name)
            seconds = time.perf_counter() - start
            page.wait_for_timeout(200)  # includes the frames that paint the result
            rows.append([file_name, seconds, float(max(page.evaluate("frameIntervals")))])
    return Table(["File", "Seconds", "Longest interval between frames, ms"], rows)


JOBS = [
    Study("panel-sliders", measure_sliders, list(SLIDERS), needs_corpus=True),
    Study("panel-open", measure_opening, ["finnish_compounds.csv"], needs_corpus=True),
]
