"""The reconstruction view in a browser."""

import numpy as np
from panel.driver import (
    ONE_DECIMAL,
    click_button,
    drag_slider,
    drop_files,
    get_alert_text,
    get_number,
    get_slider_value,
    open_view,
    wait_until_idle,
)
from PIL import Image
from pytest import approx
from scipy.ndimage import gaussian_filter

import leastbias as lb

THREE_DIGITS = 5e-3  # the relative error of α as the page displays it


def write_blurred_tiles(path, tile_count, tile_size, sigma, noise):
    rng = np.random.default_rng(0)
    scene = np.kron(rng.uniform(40, 200, (tile_count, tile_count)), np.ones((tile_size, tile_size)))
    pixels = rng.normal(gaussian_filter(scene, sigma), noise).round().astype(np.uint8)
    Image.fromarray(pixels).save(path)
    return pixels


def test_spectrum_follows_rules_levels_and_alpha(page, examples, download, run_snippets):
    view = open_view(page, "Reconstruction")
    points, values, noise = np.loadtxt(examples / "green.dat").T
    automatic = lb.spectrum(points, values, kernel="fermion-time", beta=20, noise=noise)
    assert get_number(page, "chiSquared") == approx(automatic.chi_squared, abs=ONE_DECIMAL)
    markers, alphas = view.locator(".marker"), automatic.choices
    assert markers.all_text_contents() == sorted(alphas, key=alphas.get, reverse=True)

    click_button(page, "classic")
    assert get_slider_value(page, "Alpha") == approx(alphas["classic"], rel=THREE_DIGITS)
    slider = view.get_by_role("slider")
    track = slider.bounding_box()
    thumb_x = track["x"] + float(slider.input_value()) * track["width"]
    assert markers.filter(has_text="classic").bounding_box()["x"] == approx(thumb_x, abs=10)
    for number, level in enumerate(automatic.levels, 1):
        click_button(page, f"Level {number}")
        assert get_number(page, "chiSquared") == approx(level.chi_squared, abs=ONE_DECIMAL)

    drag_slider(page, "Alpha", 0.4)
    expected = automatic.at(get_slider_value(page, "Alpha"))
    assert get_number(page, "chiSquared") == approx(expected.chi_squared, rel=1e-4)
    assert expected.chi_squared > 10 * automatic.chi_squared
    exported = np.loadtxt(download("Download the estimate"), delimiter=",", skiprows=1)
    assert exported[:, 1] == approx(expected.estimate, rel=1e-4, abs=1e-9)
    assert download("PNG").stat().st_size > 10_000
    download("green.dat")
    _, result = run_snippets()
    assert result.chi_squared == approx(expected.chi_squared, rel=1e-4)


def test_dropped_file_does_not_inherit_the_settings_of_an_example(page, examples):
    open_view(page, "Reconstruction")
    drop_files(page, examples / "decay.csv")
    assert "Measured" in get_alert_text(page)
    page.get_by_label("Measured").select_option("boson-time")
    assert "β" in get_alert_text(page)
    assert page.get_by_label("Inverse temperature").is_visible()
    page.get_by_label("Measured").select_option("laplace")
    assert get_alert_text(page) is None
    assert not page.get_by_label("Inverse temperature").is_visible()
    page.reload()
    points, values = np.loadtxt(examples / "decay.csv", delimiter=",", skiprows=2).T
    expected = lb.spectrum(points, values, kernel="laplace")
    assert get_slider_value(page, "Alpha") == approx(expected.alpha, rel=THREE_DIGITS)


def test_dropped_image_is_deblurred(page, tmp_path, download, run_snippets):
    path = tmp_path / "tiles.png"
    pixels = write_blurred_tiles(path, tile_count=6, tile_size=8, sigma=1.5, noise=2)
    view = open_view(page, "Reconstruction")
    drop_files(page, path)
    page.get_by_label("Blur", exact=True).fill(str(path))
    assert "gaussian:SIGMA" in get_alert_text(page), "a path must not be accepted as a PSF"
    page.get_by_label("Blur", exact=True).fill("gaussian:1.5")
    expected = lb.deblur(pixels, "gaussian:1.5")
    assert get_number(page, "chiSquared") == approx(expected.chi_squared, rel=1e-3)
    exported = np.asarray(Image.open(download("Download the estimate")))
    assert exported == approx(expected.estimate, abs=0.6)
    estimate_image = view.get_by_alt_text("The restored picture")
    last_level_source = estimate_image.get_attribute("src")
    click_button(page, "Level 1")
    assert get_number(page, "chiSquared") == approx(expected.levels[0].chi_squared, rel=1e-3)
    assert estimate_image.get_attribute("src") != last_level_source

    drag_slider(page, "Alpha", 0.3, steps=2)
    _, result = run_snippets()
    assert get_number(page, "chiSquared") == approx(result.chi_squared, rel=1e-3)
    assert download("PNG").stat().st_size > 10_000
    assert "blurred.png" in click_button(page, "Blurred picture").text_content()
    assert get_alert_text(page) is None


def test_classic_rule_runs_only_on_request_for_a_large_image(page, tmp_path):
    path = tmp_path / "tiles.png"
    write_blurred_tiles(path, tile_count=13, tile_size=16, sigma=1, noise=4)
    open_view(page, "Reconstruction")
    drop_files(page, path).get_by_label("Blur", exact=True).fill("gaussian:1")
    markers = wait_until_idle(page).locator(".marker")
    assert markers.all_text_contents() == ["auto"]
    click_button(page, "classic")
    assert set(markers.all_text_contents()) == {"auto", "classic"}
