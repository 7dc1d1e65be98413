"""Delimited text: dialects, encodings, quotes and numbers."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leastbias import InputError
from leastbias.io.tables import ColumnType, read_numeric_table, read_table
from leastbias.io.tables.numbers import parse_number

CLEAN = "id,name,income\n007,Zoé,1234.5\n008,Bo Li,-22000.25\n009,Cy,0.5\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("-", "−"),
        CLEAN.replace("id,name", "ID ,Name"),
        CLEAN.replace("id,", "\uff49\uff44,"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN + ",,\n  \n",
        f"```csv\n{CLEAN}```\n",
        "Incomes, 2020\n\n" + CLEAN,
        "Incomes; by person, year and town\n" + SEMICOLONS.replace(".", ","),
        "# Exported today\n# by hand, twice, again\n" + CLEAN,
        "Who,,Money\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace(".", ",").replace("22000", "22.000"),
        SEMICOLONS.replace(".", ",").replace("22000", "22\u00a0000"),
        CLEAN + "Source: Census\n",
        CLEAN + "\nSource: Statistics Office, 2021",
        CLEAN + ',,\n"Notes: rounded,\nand revised",,\n',
        CLEAN + "Source:,Census,\n",
        CLEAN + "\nNote: a\n" + "1. Another remark\n" * 9,
        CLEAN + "\nAll figures are rounded\n",
        CLEAN + "Total,,-20765.25\n",
    ],
)
def test_a_table_is_the_same_however_it_was_saved(read_content, content):
    table, _ = read_content(content)
    assert table.get_texts("id") == ["007", "008", "009"]
    assert table.get_texts("name") == ["Zoé", "Bo Li", "Cy"]
    assert table.get_numeric("income").tolist() == [1234.5, -22000.25, 0.5]


@pytest.mark.parametrize(
    ("content", "location"),
    [
        ("", "table.csv"),
        (",,\n,,\n", "table.csv"),
        ("id,income\n", "table.csv"),
        ("Title\n\n" + CLEAN.replace("0.5\n", "lots\n"), "row 6, column 'income'"),
        (CLEAN.replace("1234.5", "NaN"), "row 2, column 'income'"),
        (CLEAN.replace("1234.5", "1e999"), "row 2, column 'income'"),
        (CLEAN.replace("1234.5", ""), "row 2, column 'income'"),
        (CLEAN.replace("Cy,", "Cy,Jr,"), "row 4"),
        (CLEAN.replace("Bo Li,", ""), "row 3"),
        ('a,b,income\n1,"x,y",3\n4,5,6\n7,8\n,,\n', "row 4"),
        (CLEAN.replace("income", "incomes"), "table.csv"),
        (CLEAN.replace("name", "income"), "table.csv"),
        ("id\tincome\n1\t1,234\n2\t5\n", "row 2, column 'income'"),
        ("id;income\n1;950\n2;14.250\n", "row 3, column 'income'"),
        ("income\n1,5\n2,25\n3,75\n", "row 2"),
        (b"PK\x03\x04 damaged", "table.csv"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "table.csv"),
    ],
)
def test_an_error_has_its_location(read_content, content, location):
    with pytest.raises(InputError) as error:
        read_content(content)[0].get_numeric("income")
    assert error.value.location.endswith(location)


@pytest.mark.parametrize("content", [b"\x89PNG\r\n\x1a\n\0\0", b"%PDF-1.7\n%\xe2\xe3", b"RDX3\0\0"])
def test_another_binary_file_is_an_unsupported_format(read_content, content):
    with pytest.raises(InputError, match="unsupported format") as error:
        read_content(content)
    assert "UTF-8" not in str(error.value)


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(InputError) as error:
        read_table(tmp_path / "absent.csv")
    assert error.value.location.endswith("absent.csv")


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("cp932", ["東京", "大阪"]),
        ("cp1251", ["Москва", "Тверь"]),
        ("cp1250", ["Łódź", "Kraków"]),
        ("mac-roman", ["Köln", "Zürich"]),
        ("cp1252", ["Liège", "Genève"]),
    ],
)
def test_a_legacy_encoding_is_decoded_and_reported(read_content, encoding, towns):
    content = "town,n\n" + "".join(f"{town},1\n" for town in towns * 3)
    table, notes = read_content(content.encode(encoding))
    assert table.get_levels("town")[0] == towns
    assert len(notes) == 1 and towns[0] in notes[0]


@pytest.mark.parametrize("word", ["Genève", "naïve", "£5", "don’t"])
def test_windows_1252_is_preferred_where_several_encodings_fit(read_content, word):
    table, _ = read_content(f"name,sex\nAl,f\n{word},m\nBo,f\n".encode("cp1252"))
    assert table.get_texts("name")[1] == word


def test_none_is_missing_among_numbers_but_a_label_among_text(read_content):
    table, _ = read_content("pets,age\ncat,31\nNone,None\ndog,Null\n")
    assert table.is_numeric("age")
    np.testing.assert_array_equal(
        table.get_numeric("age", allow_missing=True), [31, np.nan, np.nan]
    )
    assert "None" in table.get_categorical("pets").mask_missing().levels


def test_a_given_encoding_is_applied_strictly(read_content):
    table, notes = read_content("town,n\nİzmir,1\n".encode("cp1254"), encoding="cp1254")
    assert (table.get_texts("town"), notes) == (["İzmir"], [])
    with pytest.raises(InputError) as error:
        read_content("town,n\nKöln,1\n".encode() + b"Gen\xe8ve,2\n", encoding="utf-8")
    assert error.value.parameter == "encoding" and error.value.location.endswith("line 3")
    with pytest.raises(InputError) as error:
        read_content(CLEAN, encoding="rot13")
    assert error.value.parameter == "encoding"


def test_one_column_determines_the_decimal_separator_of_another(read_content):
    assert read_content("a;b\n1.234;0,5\n2;1\n")[0].get_numeric("a").tolist() == [1234, 2]
    assert read_content("a;b\n1.234;0.5\n2;1\n")[0].get_numeric("a").tolist() == [1.234, 2]


def test_one_column_with_decimal_commas_is_not_split(read_content):
    table, _ = read_content("mass\n7,5\n2,25\n3\n")
    assert table.get_numeric("mass").tolist() == [7.5, 2.25, 3]


def test_missing_values_have_one_definition(read_content):
    table, _ = read_content("a,b\n1,x\n,None\nNA,NA\n 2 ,n/a\n.,Na\n")
    expected = [1, np.nan, np.nan, 2, np.nan]
    np.testing.assert_array_equal(table.get_numeric("a", allow_missing=True), expected)
    assert (table.get_dtype("a"), table.get_dtype("b")) == (ColumnType.NUMERIC, ColumnType.TEXT)
    labels = table.get_categorical("b")
    assert list(np.asarray(labels.mask_missing())) == ["x", "None", "", "", "Na"]
    assert list(np.asarray(labels.mask_missing(["NA"]))) == ["x", "None", "NA", "", "Na"]


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize(
    "texts", [['"pa.ta', 'pa."ta', '"ka'], ['"big', "fine", 'a 32"'], ["ok", '"so', 'so"']]
)
def test_quotation_marks_that_are_text_merge_no_rows(read_content, delimiter, texts):
    rows = [["n", "word", "group"], *([str(n), text, "g"] for n, text in enumerate(texts))]
    table, notes = read_content("".join(delimiter.join(row) + "\n" for row in rows))
    assert table.get_texts("word") == texts and len(notes) == 1


def test_a_quoted_line_break_is_part_of_its_cell(read_content):
    table, notes = read_content('n,remark\n1,"yes\nor, no"\n2,"b\n\nSource: c"\n')
    assert (table.get_texts("remark"), notes) == (["yes\nor, no", "b\n\nSource: c"], [])


def test_quotation_marks_with_two_readings_need_a_choice(read_content):
    content = 'name,remark\nAl,"big\nBo,32"\nCy,ok\n'
    with pytest.raises(InputError) as error:
        read_content(content)
    assert error.value.parameter == "keep_rows" and error.value.location.endswith("row 2")
    assert read_content(content, keep_rows=2)[0].get_texts("name") == ["Al", "Cy"]
    assert read_content(content, keep_rows=3)[0].get_texts("name") == ["Al", "Bo", "Cy"]


@pytest.mark.parametrize("last_cell", ["7", "70000", "0.5", "NA", "", "NaN", "007", "many"])
@pytest.mark.parametrize(("delimiter", "decimal_separator"), [(",", "."), (";", ",")])
def test_a_wide_numeric_table_keeps_its_text(read_content, delimiter, decimal_separator, last_cell):
    """Such a table's numbers are parsed with the file, by types inferred from its first rows."""
    rows = [[str(index % 9)] * 18 + ["NA" if index % 5 else "3", "1.50"] for index in range(300)]
    rows[-1][0] = last_cell
    rows = [[cell.replace(".", decimal_separator) for cell in row] for row in rows]
    header = [f"c{index}" for index in range(20)]
    table, _ = read_content("".join(delimiter.join(row) + "\n" for row in [header, *rows]))
    assert [[cell or "" for cell in row] for row in table.to_polars().rows()] == rows
    assert table.get_numeric(19).tolist() == [1.5] * 300
    assert np.nansum(table.get_numeric(18, allow_missing=True)) == 3 * 60
    with pytest.raises(InputError) as error:
        table.get_numeric(18, fill_value=0)
    assert error.value.location.endswith("row 3, column 'c18'")
    if last_cell in ("NA", "NaN", "many"):
        with pytest.raises(InputError) as error:
            table.get_numeric(0, fill_value=0)
        assert error.value.location.endswith("row 301, column 'c0'")
    else:
        assert table.get_numeric(0, fill_value=0)[-1] == float(last_cell or 0)


def test_a_long_file_keeps_the_order_of_its_rows(read_content):
    indices = np.arange(120_000)
    table, _ = read_content("x,g\n" + "".join(f"{index}.5,g{index % 7}\n" for index in indices))
    assert np.array_equal(table.get_numeric("x"), indices + 0.5)
    assert np.array_equal(table.get_levels("g")[1], indices % 7)


def test_cells_are_stored_as_written(read_content):
    table, _ = read_content('a,b\n x,1 \n"",  2\n , \n')
    assert table.to_polars().rows() == [(" x", "1 "), (None, "  2")]
    assert read_content('a, b\nx, "y, z"\n')[0].to_polars().rows() == [("x", "y, z")]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("  0.5   1.5e0\n 2.5 \t -3.5 \n", ("", "")),
        ("# made by a program\n# t  G\n0.5 1.5\n# half way\n2.5 -3.5\n", ("t", "G")),
        ("0.5 1.5 # first\n2.5 -3.5\t#last\n", ("", "")),
        ("A decay at 300 K\nt,G\n0.5,1.5\n2.5,-3.5\n", ("t", "G")),
        ("0,5 1,5\n2,5 -3,5\n", ("", "")),
        ("0,5;1,5\n2,5;-3,5\n", ("", "")),
        ("0.5, 1.5\n2.5, -3.5\n", ("", "")),
        ("time (s)\tsignal\n0.5\t1.5D+00\n2.5\t-3.5\n", ("time (s)", "signal")),
        ("t,G\n0.5,1.5\n2.5,-3.5\nSource: Census\n", ("t", "G")),
        ("t,G\n0.5,1.5\n2.5,-3.5\n\nSource: Statistics Office, 2021", ("t", "G")),
    ],
)
def test_numeric_columns_need_no_header(read_content, content, names):
    table, _ = read_content(content, read_numeric_table)
    assert table.column_names == names
    assert [table.get_numeric(index).tolist() for index in (0, 1)] == [[0.5, 2.5], [1.5, -3.5]]


@pytest.mark.parametrize(
    ("rows", "location"),
    [
        ("0,1,2\n#DIV/0!,3,4\n1,2,3", "row 3, column 't'"),
        ("#N/A,1,2\n1,3,4\n2,2,3", "row 2, column 't'"),
        ("0,lost,lost\n1,3,4\n2,2,3", "row 2, column 'G'"),
        ("0,0.55 V,1 V\n1,0.5 V,1 V", "row 2"),
    ],
)
def test_an_invalid_cell_among_numeric_columns_is_located(read_content, rows, location):
    with pytest.raises(InputError) as error:
        table, _ = read_content(f"t,G,error\n{rows}\n", read_numeric_table)
        table.get_numeric(0), table.get_numeric(1)
    assert error.value.location.endswith(location)


@pytest.mark.parametrize("rows", ["1,,3\n4,5,6\n7,8,9", "1,2,\n4,5,6\n7,8,9", "1,,3\n4,,6"])
def test_numeric_columns_keep_their_names_above_an_empty_cell(read_content, rows):
    table, _ = read_content(f"# u,v,amp\n{rows}\n", read_numeric_table)
    assert table.column_names == ("u", "v", "amp")


@given(st.floats(-1e12, 1e12))
def test_every_notation_of_a_number_has_its_value(value):
    english = f"{value:,.3f}"
    german = english.translate(str.maketrans(",.", ".,"))
    assert parse_number(repr(value)) == value
    assert parse_number(english) == parse_number(german, ",") == float(f"{value:.3f}")
