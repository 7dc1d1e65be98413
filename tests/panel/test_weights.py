"""The weights view in a browser."""

import polars as pl
import pytest
from panel.driver import (
    ONE_DECIMAL,
    click_button,
    drop_files,
    get_alert_text,
    get_number,
    open_view,
    parse_displayed_number,
)
from pytest import approx

import leastbias as lb


@pytest.fixture
def sample(examples, tmp_path):
    """A part of the example's sample, under a name that needs quoting in a URL and in a shell."""
    lines = (examples / "weighting/sample.csv").read_text().splitlines(keepends=True)
    path = tmp_path / "my survey (2nd wave, 50%).csv"
    path.write_text("".join(lines[:301]))
    return path


@pytest.fixture
def census(examples):
    return examples / "weighting/census.csv"


def test_dropped_sample_is_weighted_and_exported(page, sample, census, download, run_snippets):
    view = open_view(page, "Weights")
    assert not view.locator("input[type=file][accept]").count(), "formats are detected by content"
    drop_files(page, sample)
    assert "margins" in get_alert_text(page)
    drop_files(page, census)
    expected = lb.reweight(sample, margins=census)
    cell_texts = view.locator("td:not(:last-child)").all_text_contents()
    percentages = [100 * x for row in expected.balance for x in (row.before, row.lower, row.after)]
    assert list(map(parse_displayed_number, cell_texts)) == approx(percentages, abs=ONE_DECIMAL)

    page.get_by_label("Greatest weight").fill("1.01")
    assert get_alert_text(page)
    page.get_by_label("Greatest weight").fill("1,9")
    page.reload()
    bounded = lb.reweight(sample, margins=census, bounds=(None, 1.9))
    assert expected.weights.max() > 1.9
    assert pl.read_csv(download("Download as CSV"))["weight"].to_numpy() == approx(bounded.weights)
    assert download("PDF").read_bytes().startswith(b"%PDF")
    assert download("census.csv").read_bytes() == census.read_bytes()
    _, result = run_snippets()
    assert result.weights == approx(bounded.weights)


def test_larger_of_two_dropped_files_is_the_sample(page, sample, census):
    expected = approx(lb.reweight(sample, margins=census).effective_sample_size, abs=ONE_DECIMAL)
    open_view(page, "Weights")
    drop_files(page, census, sample)
    assert get_number(page, "effectiveSampleSize") == expected

    click_button(page, "A survey and its census")
    drop_files(page, census)
    drop_files(page, sample)
    assert get_number(page, "effectiveSampleSize") == expected
