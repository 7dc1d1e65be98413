"""Random tables of free text are read back cell for cell, or rejected."""

import csv
import io
import random

import pytest

from leastbias import InputError
from leastbias.io.tables import create_table, read_table
from leastbias.io.tables.writers import write_table

FRAGMENTS = [
    *["Note:", "Source: census", "Total", "NA", "sum", "# x", "fine", "no idea", "é", "3", "4.5"],
    *['"', '""', '55"', "'", "\n", "\r\n", ",", ";", "\t", "|", " ", ", ", "-", ""],
]
FORMULAS = ["=1+1", "'=2", "+cmd|x", "-A1!", "@SUM(1)", "-5", "+44 20", "'quoted'", "a=b", "''=3"]


def create_random_rows(rng):
    """Return a header, and rows of which each has a value."""
    width = rng.randint(2, 5)
    kinds = [rng.choice(["id", "number", "label", "text", "text"]) for _ in range(width)]

    def create_cell(kind, row_index):
        if kind == "text":
            return "".join(rng.choices(FRAGMENTS, k=rng.randint(0, 4)))
        if rng.random() < 0.1:
            return rng.choice(["", "NA"])
        values = {"id": row_index, "number": rng.randint(0, 99) / 4, "label": rng.choice("fm")}
        return str(values[kind])

    rows = [[create_cell(kind, index) for kind in kinds] for index in range(rng.randint(2, 12))]
    return [[f"q{index}" for index in range(width)], *(r for r in rows if "".join(r).strip())]


@pytest.mark.parametrize("seed", range(4))
def test_every_cell_is_read_back_or_the_file_is_rejected(read_content, seed):
    rng, read_count, table_count = random.Random(seed), 0, 150
    for _ in range(table_count):
        header, *rows = create_random_rows(rng)
        text = io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        options = {"delimiter": rng.choice(",;\t|"), "lineterminator": rng.choice(["\n", "\r\n"])}
        csv.writer(text, quoting=quoting, **options).writerows([header, *rows])
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        try:
            table, _ = read_content(
                text.getvalue().encode(encoding),
                encoding="cp1252" if encoding == "cp1252" else None,
            )
        except InputError as error:
            assert error.location
            continue
        cells = zip(*(column.to_list() for column in table.columns), strict=True)
        assert list(table.column_names) == header, text.getvalue()
        assert [[cell or "" for cell in row] for row in cells] == rows, text.getvalue()
        read_count += 1
    assert read_count > 0.9 * table_count


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize("min_polars_bytes", [0, 10**9])
def test_formulas_are_escaped_in_the_file_and_restored_by_the_reader(
    tmp_path, suffix, min_polars_bytes
):
    first_path, second_path = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    write_table(create_table({"n": range(len(FORMULAS)), "=name": FORMULAS}), first_path)
    table = read_table(first_path, min_polars_bytes=min_polars_bytes)
    assert table.get_texts("=name") == FORMULAS
    write_table(table, second_path)
    assert second_path.read_bytes() == first_path.read_bytes()
    with first_path.open(newline="") as file:
        cells = [row[1] for row in csv.reader(file, delimiter="," if suffix == ".csv" else "\t")]
    assert cells == ["'=name", *("'" + text for text in FORMULAS[:5]), *FORMULAS[5:9], "'''=3"]
