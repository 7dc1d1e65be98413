"""The bit-mask index of a large file, against the `csv` module."""

import csv
import io
import random

import pytest

from leastbias.io.tables.record_index import IndexedRecords


@pytest.mark.parametrize("seed", range(20))
def test_records_and_cell_counts_match_the_csv_module(seed):
    rng = random.Random(seed)
    rows = [
        [
            "x" + "".join(rng.choices('ab,"\n', k=rng.randint(0, 30)))
            for _ in range(rng.randint(1, 4))
        ]
        for _ in range(40)
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator=rng.choice(["\n", "\r\n"])).writerows(rows)
    content = text.getvalue().encode()
    records = IndexedRecords(content.rstrip(b"\r\n") if seed % 2 else content, ",")
    assert records.is_standard
    assert [records[index] for index in range(len(records))] == rows
    assert records.count_cells().tolist() == list(map(len, rows))
    assert records.count_delimiters(3, 30) == sum(len(row) - 1 for row in rows[3:30])
    assert records.find_multiline_rows() == [n for n, r in enumerate(rows, 1) if "\n" in "".join(r)]


@pytest.mark.parametrize("padding", range(56, 68))
@pytest.mark.parametrize("record", [b'a"b",c\n', b'"a"b,c\n', b'"a,c\n', b"a\rb\n"])
def test_irregular_text_is_detected_at_any_bit_position(padding, record):
    prefix = b"x" * padding + b"\n"
    assert IndexedRecords(prefix + b'"a""b","c"', ",").is_standard
    assert not IndexedRecords(prefix + record, ",").is_standard
