"""Small files that stand for vast tables are rejected before they are unpacked."""

import re
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from leastbias import InputError
from leastbias.io.files import MAX_FILE_BYTES
from leastbias.io.tables import read_numeric_table, read_table


def create_workbook(path, add_cells):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, cells in enumerate([["a", "b"], [1, 2], [3, 4]]):
            sheet.write_row(index, 0, cells)
        add_cells(sheet, book.add_format({"bold": True}))
    return path


def create_ods(path, row_count, column_count):
    def format_rows(cell, count):
        return f'<table:table-row table:number-rows-repeated="{count}">{cell}</table:table-row>'

    cell = '<table:table-cell table:number-columns-repeated="{}" {}/>'
    value = 'office:value-type="float" office:value="1"'
    rows = format_rows(cell.format(column_count, value), row_count)
    rows += format_rows(cell.format(16_000, ""), 10**6)  # as LibreOffice ends a styled sheet
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    return path


def test_a_distant_cell_counts_only_if_it_has_a_value(tmp_path):
    path = create_workbook(tmp_path / "value.xlsx", lambda sheet, _: sheet.write(10**6, 90, 1))
    with pytest.raises(InputError, match="row 1,000,001 and column 91"):
        read_table(path)
    path = create_workbook(tmp_path / "bold.xlsx", lambda s, bold: s.write(10**6, 90, "", bold))
    assert len(read_table(path)) == 2


@pytest.mark.parametrize(("row", "column"), [(10**6, 25), (10**5, 600), (5000, 16_000)])
def test_the_declared_range_of_a_sheet_is_not_relied_on(tmp_path, monkeypatch, row, column):
    path = create_workbook(tmp_path / "wide.xlsx", lambda sheet, _: sheet.write(row, column, 1))
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as edited:
        for part in source.namelist():
            edited.writestr(part, re.sub(rb'ref="A1:\w+"', b'ref="A1:B3"', source.read(part)))
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)  # it must not be reached
    with pytest.raises(InputError, match=f"row {row + 1:,} and column {column + 1:,}"):
        read_table(tmp_path / "a.xlsx")


def test_repeat_counts_in_an_open_document_are_applied(tmp_path):
    with pytest.raises(InputError, match="row 1,000,000 and column 90"):
        read_table(create_ods(tmp_path / "vast.ods", 10**6, 90))
    assert len(read_numeric_table(create_ods(tmp_path / "small.ods", 3, 2))) == 3


def test_merged_cells_in_an_open_document_are_filled(tmp_path):
    path = create_ods(tmp_path / "a.ods", 1, 2)
    cell = '<table:table-cell {} office:value-type="float" office:value="{}"/>'
    rows = [
        cell.format('table:number-rows-spanned="2"', 7) + cell.format("", 1),
        "<table:covered-table-cell/>" + cell.format("", 2),
    ]
    xml = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "b.ods", "w") as edited:
        for part in ("mimetype", "META-INF/manifest.xml"):
            edited.writestr(part, source.read(part))
        edited.writestr("content.xml", f'<table:table table:name="a">{xml}</table:table>')
    assert read_numeric_table(tmp_path / "b.ods").get_numeric(0).tolist() == [7, 7]


def test_a_shared_string_counts_for_each_use(tmp_path):
    texts = ["1" * 30_000, *["1"] * 17_000]
    path = create_workbook(tmp_path / "a.xlsx", lambda sheet, _: sheet.write_column(3, 0, texts))
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as edited:
        for part in source.namelist():  # point every short text at the long one
            edited.writestr(part, source.read(part).replace(b't="s"><v>3<', b't="s"><v>2<'))
    with pytest.raises(InputError, match="500 MB"):
        read_table(tmp_path / "b.xlsx")


def test_short_rows_count_as_full_rows(tmp_path):
    header = "\t".join(f"c{index}" for index in range(20_000))
    (tmp_path / "a.txt").write_text(f"{header}\n" + "1\t2\n" * 16_000)
    with pytest.raises(InputError, match="16,000 rows of 20,000 columns"):
        read_table(tmp_path / "a.txt")


def test_compressed_parquet_counts_by_its_cells(tmp_path):
    zeros = pl.Series(np.zeros(10**6, bool))
    pl.DataFrame({f"c{index}": zeros for index in range(301)}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="1,000,000 rows of 301 columns"):
        read_table(tmp_path / "a.parquet")


def test_a_long_file_is_rejected_unread(tmp_path):
    with (tmp_path / "long.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="2 GB"):
        read_table(tmp_path / "long.csv")
