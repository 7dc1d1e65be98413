"""Work that the first release saved in the browser opens with all its settings."""

import hashlib
import json

import numpy as np
import pytest
from panel.driver import (
    ONE_DECIMAL,
    THREE_DECIMALS,
    drop_files,
    get_number,
    get_slider_value,
    open_view,
)
from PIL import Image
from pytest import approx
from scipy.ndimage import gaussian_filter

import leastbias as lb

STORE_SCRIPT = """async ([viewName, storedText, files]) => {
    localStorage.setItem(`leastbias ${viewName}`, storedText);
    const cache = await caches.open(viewName);
    for (const [id, bytes] of files) {
        await cache.put(`/files/${id}`, new Response(new Uint8Array(bytes)));
    }
}"""


def restore_view(page, view_name, state, **paths):
    """Store a state and its files in format version 1, and reload. The server has no such files."""
    files = []
    for key, path in paths.items():
        content = path.read_bytes()
        file_id = hashlib.sha256(f"{path.name}/".encode() + content).hexdigest()[:32]
        state = state | {key: {"id": file_id, "name": path.name, "size": len(content)}}
        files.append([file_id, list(content)])
    page.evaluate(STORE_SCRIPT, [view_name, json.dumps({"version": 1, "state": state}), files])
    page.reload()
    return open_view(page, view_name.capitalize())


@pytest.fixture
def survey(tmp_path):
    sample, margins = tmp_path / "saved sample.csv", tmp_path / "saved margins.csv"
    rows = [f"{'ab'[index % 3 > 0]},{1 + index % 4}" for index in range(30)]
    sample.write_text("\n".join(["group,w", *rows, ",1"]))
    margins.write_text("variable,level,share\ngroup,a,0.45\ngroup,b,0.55\n")
    return sample, margins


def test_distribution_state_is_restored(page):
    state = {
        "name": "",
        "title": "My die",
        "over": "x = 1..6",
        # The page was closed before the move of the first fact's slider had been applied.
        "facts": [
            {"text": "mean(x) = 4", "on": True, "value": 3},
            {"text": "sd(x) = 9", "on": False},
        ],
        "prior": "1/x",
        "likelihood": "x",
        "evaluate": "P(x > 3)",
        "focus": 0,
    }
    view = restore_view(page, "distribution", state)
    expected = lb.maxent(range(1, 7), "mean(x) = 3", prior="1/x").update("x")
    assert get_number(page, "entropy") == approx(expected.entropy(2), abs=THREE_DECIMALS)
    assert float(view.locator("dd").last.text_content()) == approx(expected.sf(3), abs=1e-4)
    assert view.get_by_text("My die").is_visible()
    assert view.get_by_label("Fact 2", exact=True).input_value() == "sd(x) = 9"


def test_grammar_state_is_restored(page, tmp_path):
    path = tmp_path / "saved.csv"
    path.write_text("input,candidate,count,A,B\nfirst,x,3,1,0\nfirst,y,7,0,1\nlast,z,1,0,0\n")
    fit = {
        "weights": [1.5, -0.5],
        "intervals": [[1.25, 1.75], [None, 0.5]],
        "unbounded": [False, True],
        "unidentified": [False, False],
        "likelihood": -12.345,
        "notes": ["A saved note."],
    }
    state = {"sigma": "2", "negative": True, "find": "fir", "page": 0, "pasted": "a\tb"}
    state |= {"edits": {"0 count": "5", "1 1": "**"}, "fit": fit, "weights": fit["weights"]}
    view = restore_view(page, "grammar", state, file=path)
    harmonies = np.array([1.5, -1.0])
    expected = -np.array([5, 7]) @ (harmonies + np.log(np.exp(-harmonies).sum()))
    assert get_number(page, "logLikelihood") == approx(expected, abs=THREE_DECIMALS)
    assert get_number(page, "fittedLogLikelihood") == -12.345
    assert view.locator("tbody .candidate").all_text_contents() == ["x", "y"]
    for text in (
        "1.25 to 1.75",
        "−∞ to 0.50, unbounded",
        "A saved note.",
        "--sigma 2.0 --negative",
    ):
        assert text in view.text_content()
    assert view.get_by_label("Pasted cells").input_value() == "a\tb"


def test_image_state_is_restored(page, tmp_path):
    scene = np.pad(np.full((16, 16), 150.0), 16, constant_values=100)
    pixels = np.random.default_rng(0).normal(gaussian_filter(scene, 1), 2).astype(np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "saved.png")
    state = {"own": True, "kind": "picture", "blur": "gaussian:1", "noise": "2", "alpha": 50}
    view = restore_view(page, "reconstruction", state | {"level": None, "psf": None}, file=path)
    expected = lb.deblur(pixels, "gaussian:1", noise=2, alpha=50)
    assert get_slider_value(page, "Alpha") == 50
    assert get_number(page, "chiSquared") == approx(expected.chi_squared, rel=1e-3)
    assert view.get_by_alt_text("The restored picture").is_visible()


def test_spectrum_state_is_restored(page, examples, tmp_path):
    points, values, noise = np.loadtxt(examples / "green.dat").T
    np.savetxt(path := tmp_path / "saved.dat", np.column_stack([noise, values, points]))
    state = {"own": True, "kind": "fermion-time", "beta": "20", "columns": "error,value,t"}
    restore_view(page, "reconstruction", state | {"alpha": "auto", "level": 1}, file=path)
    expected = lb.spectrum(points, values, kernel="fermion-time", beta=20, noise=noise).levels[0]
    assert get_number(page, "chiSquared") == approx(expected.chi_squared, abs=ONE_DECIMAL)


def test_weights_state_is_restored(page, survey):
    sample, margins = survey
    state = {"own": True, "base": "w", "low": "0.2", "high": "3", "ignoreMissing": True}
    view = restore_view(page, "weights", state, sample=sample, margins=margins)
    expected = lb.reweight(sample, margins=margins, base="w", bounds=(0.2, 3), missing="ignore")
    effective_size = get_number(page, "effectiveSampleSize")
    assert effective_size == approx(expected.effective_sample_size, abs=ONE_DECIMAL)
    assert "--bounds 0.2 3.0 --missing ignore" in view.text_content()


def test_provisional_sample_is_restored(page, survey):
    sample, margins = survey
    restore_view(page, "weights", {"own": True, "loose": True}, sample=margins)
    file_names = drop_files(page, sample).locator(".file-name").all_text_contents()
    assert file_names == [sample.name, margins.name]
