"""Headers, footnotes and totals: a row is skipped with a note, read as data, or rejected."""

import json

import pytest

from leastbias import InputError

PEOPLE = "remark,sex,age\nhappy,f,31\nbusy,m,47\ntired,f,25\n"
SHOPS = "shop,town,sales\nAldi,Ely,3\nLidl,Ely,4\n"


@pytest.mark.parametrize(
    ("content", "names", "row_count"),
    [
        (",a,b\n0,x,y\n1,z,w\n", ",a,b", 2),
        (",,sex\n0,1,f\n0,2,m\n1,1,f\n", ",,sex", 3),
        ("A survey\n,,sex\nn,a,f\nn,b,m\ns,a,f\n", ",,sex", 3),
        (",0,1\n0,.5,.1\n1,.7,.2\n", ",0,1", 2),
        ('"sex"\n"1","f"\n"2","m"\n"3","m"\n', ",sex", 3),
        ("mpg,cyl,hp\nFiat,32,4,66\nVolvo,21,4,109\n", ",mpg,cyl,hp", 2),
        ('"sex" "age"\n"1" "f" 30\n"2" "m" 41\n', ",sex,age", 2),
        ("id,sex,\n1,f,x\n2,m,y\n", "id,sex,", 2),
        ("#,sex\n#1,f\n#2,m\n#3,f\n", "#,sex", 3),
        ("# Made today\n#,sex\n#a,f\n#b,m\n#c,f\n#d,f\n", "#,sex", 4),
        ("#,sex\n1,f\n2,m\n3,f\n", "#,sex", 3),
        ("Report\n\nwait\n1.5\n2.25\n", "wait", 2),
        ("wait\nlong\n1.5\n2.25\n", "wait", 3),
        ("band\nage 18\nage 25\n", "band", 2),
        (",Money,Time\nid,income,hours\n1,2,3\n2,3,4\n", "id,income,hours", 2),
        (",,Answers\nname,town,sex\nAl,Ely,m\nBo,Ely,f\n", "name,town,sex", 2),
        ("Incomes, by year\nname,2019,2020\nAl,5,6\nBo,7,8\n", "name,2019,2020", 2),
        ("Date:,2020-05-01\nname,age\nAl,5\nBo,7\n", "name,age", 2),
        ('"","sex","age"\n"1","f","85+"\n"2","m","47"\n"3","f","25"\n', ",sex,age", 3),
        ("id,sex,age\n\n1,f,refused\n2,m,47\n3,f,25\n", "id,sex,age", 3),
        (",a,b,c\nAl,,,\nBo,1,2,3\nCy,4,5,6\nDi,7,8,9\n", ",a,b,c", 4),
        ("Author,Al\nDate,1 May\n\nsex,age\nf,31\nm,47\n", "sex,age", 2),
        ("Author,Al,\nRows,2,\n,,\nname,2019,2020\nAl,5,6\nBo,7,8\n", "name,2019,2020", 2),
        ("Table 1\nSales\nKent\nMay\nPounds\n" + SHOPS, "shop,town,sales", 2),
        ("Table 1\nSales\nKent\nMay\n" + SHOPS.replace(",", ";"), "shop,town,sales", 2),
        ("Poll,2024,,,\nid,a,b,c,d\n1,x,,,\n2,x,,,\n3,,,,z\n", "id,a,b,c,d", 3),
        ("id,age,,\n1,31,,\n2,47,,check\n3,22,,\n", "id,age,,", 3),
        ("Source: Census\n\ncity, land\nOslo, Norway\n\nNew York, USA\n", "city,land", 2),
    ],
)
def test_the_header_is_distinguished_from_titles_and_data(read_content, content, names, row_count):
    table, _ = read_content(content)
    assert (",".join(table.column_names), len(table)) == (names, row_count)


@pytest.mark.parametrize(
    ("content", "row_count"),
    [
        ("name,n\nAl,1\nBo Li,\n", 2),
        (PEOPLE + "Note: late,m,52\n", 4),
        (PEOPLE.replace(",", ", ") + "Note: late, m, 52\n", 4),
        (PEOPLE + "rather a long answer than a short one,,\n", 4),
        ("id,sex\nP one,f\nP two,m\n\nP three,\nP four,\n", 4),
        (PEOPLE.replace(",", ", ") + "\nno idea, f, NA\n", 4),
        (SHOPS + "Total,Ely,7\n", 3),
        (SHOPS + "All Saints,,9\n", 3),
        (SHOPS + "Max,,4\n", 3),
        (SHOPS + "\x1a", 2),
        ("id,sex,age\n1,f,31\n2,m,47\n3,would not say,\n", 3),
        ("name,age,pay\nAl,refused,refused\nBo,47,5\nCy,31,6\n", 3),
        ("shop,sales\nTotal,3\nLidl,4\nAldi,1\nTotal,8\n", 4),
        ("shop,sales\nAldi,3\nLidl,4\nTotal,5\n", 3),
    ],
)
def test_a_row_that_is_data_is_read(read_content, content, row_count):
    assert len(read_content(content)[0]) == row_count


@pytest.mark.parametrize(
    ("content", "row_count", "skipped"),
    [
        ("Wave 2\nSpring\n" + PEOPLE, 3, "rows 1 and 2"),
        (PEOPLE + "Note: weighted\n", 3, "row 5"),
        (PEOPLE + ",,\nNote: weighted,,\nSee the annex,,\n", 3, "rows 6 and 7"),
        ("id,age\n1,30\n2,50\nNote: in years,\n", 2, "row 4"),
        (SHOPS + "Total,,7\n", 2, "row 4"),
        ("id,age,pay\n1,20,5\n2,40,6\nTotal,30,11\nMean,30,5.5\n", 2, "rows 4 and 5"),
        ("id,age,pay\nTotal,60,11\n1,20,5\n2,40,6\n", 2, "row 2"),
        ("shop,sales\na,3\nb,4\nc,5\nd,6\nTotal,18\n", 4, "row 6"),
        (PEOPLE + ",,\nbored,m,19\n", 4, "row 5"),
        ("town,men,women\nEly,2,3\nYork,4,5\nAll towns,6,8\n", 2, "row 4"),
        ("town,men,women\nEly,2,3\nYork,4,5\n,6,8\n", 2, "row 4"),
        ("id,sex,age\n1,f,20\n2,m,40\nMean,,30\nSD,,14.1\n", 2, "rows 4 and 5"),
        (SHOPS + "\nFootnotes:\n1,Sales are rounded.\n\nHow to cite\n", 2, "rows 5, 6 and 8"),
        (SHOPS + ",,\nExported by:,Al,\nRows:,2,\n", 2, "rows 5 and 6"),
        (SHOPS + "__________\n© The shops\n", 2, "rows 4 and 5"),
        ("name,height,mass\n-,cm,kg\nAl,170,60\nBo,180,80\n", 2, "row 2"),
        ("name,height\n[-],[furlongs]\nAl,1\nBo,2\n", 2, "row 2"),
        ("V1,Q1\nResponseID,Your age?\nR_a,31\nR_b,40\n", 2, "row 2"),
        ("ResponseId,Q1\nResponse ID,Your age?\nR_a,31\nR_b,40\n", 2, "row 2"),
        ('id,Q1\nId,Age?\n"{""ImportId"":""a""}","{""ImportId"":""b""}"\nR,3\n', 1, "rows 2 and 3"),
    ],
)
def test_a_row_that_cannot_be_data_is_skipped_with_a_note(
    read_content, content, row_count, skipped
):
    table, notes = read_content(content)
    assert len(table) == row_count
    assert len(notes) == 1 and f": {skipped}" in notes[0]


@pytest.mark.parametrize(
    ("content", "row_number"),
    [
        (PEOPLE + "Note: declined,,\n", 5),
        (PEOPLE + "no idea\n", 5),
        ("age,sex\n30,f\n41,m\nwould not say,\n", 4),
        ("shop,sales\nAldi,3\nLidl,4\nTotal,7\n", 4),
        (SHOPS + "Total,,9\n", 4),
    ],
)
def test_an_ambiguous_row_is_rejected_until_it_is_skipped_or_kept(
    read_content, content, row_number
):
    with pytest.raises(InputError, match=r"--skip-rows.*--keep-rows") as error:
        read_content(content)
    assert error.value.location.endswith(f"row {row_number}")
    assert len(read_content(content, skip_rows=[row_number])[0]) == row_number - 2
    assert len(read_content(content, keep_rows=[row_number])[0]) == row_number - 1


def test_a_possible_second_header_is_rejected_until_it_is_skipped_or_kept(read_content):
    content = "id,sex,age\n,Response,Open answer\n1,f,31\n2,m,47\n"
    with pytest.raises(InputError) as error:
        read_content(content)
    assert error.value.location.endswith("row 2")
    assert read_content(content, skip_rows=2)[0].get_texts("sex") == ["f", "m"]
    assert read_content(content, keep_rows=2)[0].get_texts("sex") == ["Response", "f", "m"]


def test_skip_rows_applies_before_the_header_is_inferred(read_content):
    table, notes = read_content(
        "a;b;c;d\ne;f;g;h\n" + PEOPLE + "x,y,z,w\nz,f,1\n", skip_rows="1-2,7"
    )
    assert (table.get_texts("age"), notes) == (["31", "47", "25", "1"], [])
    assert table.format_location(3).endswith("row 8")


@pytest.mark.parametrize("rows", ["0", "two", "5-3", "1-99999999", [1.5], 40])
def test_invalid_row_numbers_are_rejected(read_content, rows):
    with pytest.raises(InputError) as error:
        read_content(PEOPLE, skip_rows=rows)
    assert error.value.parameter == "skip_rows"


def test_the_command_takes_the_options_and_prints_the_same_notes_as_json(run, tmp_path):
    (path := tmp_path / "ages.csv").write_text("Wave 2\n" + PEOPLE + "Note: declined,,\n")
    arguments = ["solve", "--over", "age=0..99", "--data", path, "mean(age)", "--json"]
    assert run(*arguments).exit_code == 2
    result = run(*arguments, "--skip-rows", "ages.csv:6")
    (note,) = json.loads(result.stdout)["notes"]
    assert "row 1" in note and result.stderr == f"Note: {note}\n"
