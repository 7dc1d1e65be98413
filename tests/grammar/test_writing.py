import codecs
import tempfile

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from tableau_samples import CSV, EXPECTED_FIELDS, OTSOFT, get_fields

import leastbias as lb
from leastbias.grammar import Tableaux, read
from leastbias.io.tables import clean_label

NAMES = st.text("ab ʃː̃*#,;\"'=<|!\\%017.", min_size=1, max_size=5).map(str.strip).filter(bool)


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".xlsx", ".OTGrammar"])
@given(
    names=st.lists(NAMES, min_size=9, max_size=9, unique_by=clean_label),
    violations=st.lists(st.integers(0, 3), min_size=12, max_size=12),
    counts=st.lists(st.floats(0, 1e6).map(lambda x: round(x, 3)), min_size=4, max_size=4),
)
def test_any_names_are_written_and_read_back(tmp_path_factory, suffix, names, violations, counts):
    tableaux = Tableaux.from_arrays(
        np.reshape(violations, (4, 3)),
        counts,
        [2, 2],
        constraints=names[:3],
        inputs=names[3:5],
        candidates=names[5:],
    )
    tableaux.write(path := tmp_path_factory.getbasetemp() / f"any{suffix}")
    assert get_fields(read(path)) == get_fields(tableaux)


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".xlsx"])
@pytest.mark.parametrize("indices", [[0, 1], [0, 0, 1]])
def test_hidden_structure_is_written_and_read_back(examples, tmp_path, suffix, indices):
    tableaux = read(examples / "hidden_feet.txt").take(indices)
    tableaux.write(path := tmp_path / f"copy{suffix}")
    assert get_fields(read(path)) == get_fields(tableaux)


def test_tableaux_that_would_merge_are_not_written(tmp_path):
    tableaux = Tableaux.from_arrays([[0], [1]], [1, 1], [1, 1], inputs="ii", candidates="ab")
    with pytest.raises(lb.InputError):
        tableaux.write(tmp_path / "t.txt")


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
def test_a_label_is_not_written_as_a_formula(tmp_path, suffix):
    tableaux = Tableaux.from_arrays([[0], [1]], [1, 1], [2], candidates=["=ni", "-a(b)"])
    tableaux.write(path := tmp_path / f"t{suffix}")
    assert "'=ni" in path.read_text() and "'-a(b)" in path.read_text()
    assert read(path).candidates == ("=ni", "-a(b)")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_output_has_a_byte_order_mark_if_the_input_had_one(write_file, tmp_path, encoding):
    read(write_file(CSV, encoding=encoding)).take([0, 1]).write(path := tmp_path / "copy.csv")
    assert path.read_bytes().startswith(codecs.BOM_UTF8) == (encoding != "utf-8")
    assert get_fields(read(path)) == EXPECTED_FIELDS


def test_the_file_that_was_read_is_never_replaced(write_file):
    tableaux = read(path := write_file(OTSOFT))
    result, original = lb.grammar.fit(tableaux.without("Max")), path.read_bytes()
    for write in (result.tableau().write, result.simulate(tokens=3).write, result.save):
        with pytest.raises(lb.InputError):
            write(path)
    assert path.read_bytes() == original


def test_a_failed_workbook_leaves_no_file(devoicing, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise xlsxwriter.exceptions.FileCreateError("No space left on device")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(xlsxwriter.Workbook, "close", raise_disk_full)
    for write in (devoicing.write, lb.grammar.fit(devoicing).tableau().write):
        with pytest.raises(lb.InputError) as raised:
            write(path := tmp_path / "t.xlsx")
        assert raised.value.location == str(path)
        assert not list(tmp_path.iterdir())
