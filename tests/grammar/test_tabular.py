import gzip
import io
import math

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from table_helpers import pad_to_large_file
from tableau_samples import CSV, EXPECTED_FIELDS, OTSOFT, get_fields, get_read_error

import leastbias as lb
from leastbias.grammar import Tableaux, read
from leastbias.notes import Note

HEADER, *CSV_ROWS = CSV.splitlines(keepends=True)
CONTINUED_CSV = CSV.replace("\npat,pa,", "\n,pa,").replace("\nʃaːk,ʃaː,", "\n,ʃaː,")


def map_rows(text, transform, delimiter=","):
    return "\n".join(delimiter.join(transform(line.split(delimiter))) for line in text.splitlines())


def insert_column(text, index, *cells):
    remaining = iter(cells)
    return map_rows(text, lambda row: [*row[:index], str(next(remaining)), *row[index:]])


def append_column(text, *cells):
    return insert_column(text, 99, *cells)


def write_workbook(path, rows, first_row=0, first_column=0):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write(0, 0, "Notes")
        sheet = book.add_worksheet()
        for index, cells in enumerate(rows, first_row):
            sheet.write_row(index, first_column, cells)
    return path


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        OTSOFT,
        OTSOFT.replace("→→→NC→Mx\n", ""),
        OTSOFT.replace("→", ",").replace("2,1\n", "2,1,\n"),
        OTSOFT.replace("\n→pa", "\n\n →pa").replace("\n", "→→\n"),
        OTSOFT.replace("3→2→", "3→**!→").replace("7→→1", "7→→*"),
        OTSOFT.replace("pat→pat", "pat\n→pat"),
        OTSOFT.replace("0.5", "0,5"),
        OTSOFT.replace("→→→NC→Mx", "Input→Output→Count→NC→Mx"),
        CSV,
        CONTINUED_CSV,
        CSV.replace(",0\n", "\n"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").replace("Frequency", "probability"),
        map_rows(CSV, lambda cells: ["", *cells]),
        map_rows(CSV, lambda cells: [cells[2], cells[1], cells[0], *cells[3:]]),
    ],
)
def test_layouts_with_one_reading_need_no_note(write_file, text, is_large):
    tableaux = read(write_file(pad_to_large_file(text) if is_large else text))
    assert (get_fields(tableaux), tableaux.notes) == (EXPECTED_FIELDS, ())


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("My data\n\n" + OTSOFT, "My data"),
        ("Forms,,Numbers,,\n" + CSV, "Forms"),
        ("From Ito, Mester, Kager, Smith, and Pater\n" + CSV, "From Ito"),
        ("pl→sg→s1→s2→s3→s4→s5\n" + OTSOFT, "'pl'"),
        ("pl→sg→s1→s2\n" + OTSOFT, "'pl'"),
        (CSV.replace("Max\n", "Max\n,,-,-,-\n"), "row 2"),
        (CSV.replace("Max\n", "Max\nweights,,,1.5,2\n"), "row 2"),
        (CSV.replace("0,1\nʃaːk", "0,1\nLoanwords,,,,\nʃaːk"), "Loanwords"),
        (CSV + "Total,,12.5,3,2\n", "row 6"),
        (CSV + "\nSource: a wug test\n", "row 7"),
        (CSV.replace("Input,Output,Frequency", "a,b,Anzahl"), "'Anzahl'"),
        (CSV.replace(",2,0", ",-2,0").replace(",1,0", ",-1,0").replace(",1\n", ",−1\n"), "negat"),
        (CSV.replace("\nʃaːk,ʃaː,", "\n,ʃaː,"), "row 3"),
        (CONTINUED_CSV.replace("\n,", "\nNA,"), "NA"),
        (CSV.replace(",2,0", ",2").replace(",", "→"), "row 2"),
        (append_column(CSV, "gloss", "dog", "dog", "cat", ""), "'gloss'"),
        (append_column(CSV, "class", "A", "A", "B", "B"), "'class'"),
        (append_column(CSV, "lexeme", "A", "B", "A", "B"), "'lexeme'"),
        (insert_column(CSV, 1, "stem", "A", "B", "A", "B"), "'stem'"),
        (insert_column(CSV, 0, "", 1, 2, 3, 4), "first column"),
        (append_column(CSV, "Observed", 0.3, 0.7, 0.8, 0.2), "'Observed'"),
        (append_column(CSV, "%", 30, 70, 80, 20), "'%'"),
        (append_column(append_column(CSV, "H", 2, 1, 1, 1), "P", 0.27, 0.73, 0.5, 0.5), "'H'"),
        (map_rows(CSV, reversed), "right to left"),
        (map_rows(OTSOFT.replace("2→1\n", "2→1→\n"), reversed, "→"), "right to left"),
    ],
)
def test_whatever_is_inferred_or_left_out_is_noted(write_file, text, subject, is_large):
    with pytest.warns(Note) as warnings:
        tableaux = read(write_file(pad_to_large_file(text) if is_large else text))
    assert get_fields(tableaux) == EXPECTED_FIELDS
    assert any(subject in note for note in tableaux.notes)
    assert tableaux.notes == tuple(str(warning.message) for warning in warnings)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("text", "expected_location"),
    [
        ("", ""),
        (CSV.replace(",7,", ",NaN,"), "row 3, column 'Frequency'"),
        (CSV.replace(",7,", ",-7,"), "row 3, column 'Frequency'"),
        (CSV.replace("7,0,1", "7,0,l"), "row 3, column 'Max'"),
        (CSV.replace("7,0,1", "7,0,inf"), "row 3, column 'Max'"),
        (CSV.replace("7,0,1", "7,0,1e200"), "row 3, column 'Max'"),
        (CSV.replace("3,2,0", "many,x,y"), "row 2, column 'Frequency'"),
        (append_column(CSV, "Dep", "", "x", "xx", ""), "row 3, column 'Dep'"),
        (CSV.replace("7,0,1", "7,0,1,1"), "row 3"),
        (CSV.replace("7,0,1", "7,1"), "row 3"),
        (CSV.replace("Max", "NoCoda"), ""),
        (CSV.replace("NoCoda", ""), "row 2, column 4"),
        (CSV.replace("pat,pat", ",pat"), "row 2, column 'Input'"),
        (CSV.replace("pat,pat", "Pat,pat"), "row 2"),
        (CSV.replace("Input,Output", "Output,Word"), ""),
        ("".join(CSV_ROWS), ""),
        (map_rows(CSV, lambda cells: [cells[0], *cells[2:]]), ""),
        ("/pat/→→NoCoda→Max\npat→3→1→\npa→7→→1\n", ""),
        (HEADER + "".join(CSV_ROWS[index] for index in (0, 2, 1, 3)), "row 2"),
        (CONTINUED_CSV.replace("\n,", "\n"), "row 3"),
        (OTSOFT.replace("\n→pa", "\npa").replace("\n→ʃ", "\nʃ"), "row 4"),
        ("UR,SR,p,HR,A\nLL\n,L1L,0\n,LL1,1\n,,,(LL1),1\n", "row 3"),
    ],
)
def test_an_error_has_its_location(write_file, text, expected_location, is_large):
    path = write_file(pad_to_large_file(text) if is_large else text)
    assert get_read_error(path)[1] == expected_location


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (CONTINUED_CSV + ",Total,12.5,3,2\n", 6),
        (CONTINUED_CSV + ",,12.5,,\n", 6),
        (CONTINUED_CSV + "Total,,99,,\n", 6),
        (CONTINUED_CSV + ",,0,0,0\n", 6),
        (CONTINUED_CSV + "weights,,,1.5,2\n", 6),
        (CONTINUED_CSV.replace("\nʃaːk", "\n,Sum,10,,\nʃaːk"), 4),
    ],
)
def test_a_row_with_two_readings_is_settled_by_an_option(write_file, text, number):
    error, location = get_read_error(path := write_file(text))
    assert (error.parameter, location) == ("keep_rows", f"row {number}")
    assert get_fields(read(path, skip_rows=number)) == EXPECTED_FIELDS
    assert len(read(path, keep_rows=number).candidates) == 5


def test_two_possible_rows_of_names_are_settled_by_skipping_one(write_file):
    path = write_file("pl→sg→s1→s2→s3\n" + OTSOFT.replace("→→→NC→Mx\n", ""))
    error, location = get_read_error(path)
    assert (error.parameter, location) == ("skip_rows", "row 1")
    assert get_fields(read(path, skip_rows=1)) == EXPECTED_FIELDS
    assert read(path, skip_rows=2).constraints == ("s2", "s3")


@pytest.mark.parametrize(
    ("last_rows", "expected"),
    [
        ("total,tota,0,0,1\n,total,12.5,3,\n", ("tota", "total")),
        ("/sum/,su,0,0,1\n,sum,12.5,3,0\n", ("su", "sum")),
        ("miːn,miː,1,0,1\n,mean,2,1,0\n", ("miː", "mean")),
        ("who,who,1,1,0\n\n,who did you say left\n", ("who", "who did you say left")),
        ("ta,ta,1,1,0\n,* ta\n", ("ta", "* ta")),
    ],
)
def test_a_candidate_may_resemble_a_total_or_a_footnote(write_file, last_rows, expected):
    assert read(write_file(CONTINUED_CSV + last_rows)).candidates[4:] == expected


def test_stress_marks_are_not_quotation_marks(write_file):
    tableaux = read(write_file('→→→A→B\nkato→"kato→6→1→\n→kato"→2→→1\n'))
    assert (tableaux.candidates, tableaux.counts.tolist()) == (('"kato', 'kato"'), [6, 2])


@pytest.mark.parametrize(
    "names",
    [
        ("Max", "Harmony"),
        ("H", "P"),
        ("H", "Z"),
        ("N", "P"),
        ("ObsVoi", "Parse"),
        ("SR", "UR"),
        ("1", "2"),
    ],
)
def test_a_constraint_may_have_the_name_of_another_kind_of_column(write_file, names):
    for text in (CSV, OTSOFT.replace("NC→Mx", "NoCoda→Max")):
        tableaux = read(write_file(text.replace("Max", names[1]).replace("NoCoda", names[0])))
        assert tableaux.constraints == names
        assert tableaux.violations.tolist() == EXPECTED_FIELDS["violations"]


def test_unverified_harmonies_stay_a_constraint_with_a_note(write_file):
    tableaux = read(write_file(append_column(CSV, "Harmony", 0.4, 1.5, 0.2, 1.5)))
    assert tableaux.constraints == ("NoCoda", "Max", "Harmony")
    assert "'Harmony'" in tableaux.notes[0]


@pytest.mark.parametrize(
    "header", ["Input,Output,NoCoda,B", "Input,Output,*Coda,B", "UR,SR,Max-IO,B", ",,A,B"]
)
def test_a_file_with_no_counts_keeps_its_first_constraint(write_file, header):
    tableaux = read(write_file(f"{header}\npat,pat,1,0\npat,pa,0,1\n"))
    assert tableaux.violations.tolist() == [[1, 0], [0, 1]]
    assert not tableaux.counts.any()


def test_probabilities_are_multiplied_by_their_tableaus_frequency(write_file):
    text = "input→candidate→obs.prob→tab.prob→A\ni→a→0.93→100→0\ni→b→0.07→100→1\n"
    tableaux = read(write_file(text + "j→a→3→20→0\nj→b→1→→1\n"))
    assert (tableaux.constraints, tableaux.counts.tolist()) == (("A",), [93, 7, 15, 5])
    assert lb.grammar.fit(tableaux).weights["A"] == pytest.approx(math.log(108 / 12))
    path = write_file(text.replace("0.07→100", "0.07→50"))
    assert get_read_error(path)[1] == "row 3, column 'tab.prob'"


def test_candidates_beside_surface_forms_are_parses(write_file):
    text = "input,candidate,surface,obs.prob,A\nLLL,(10)0,100,1,0\nLLL,(1)00,100,1,1\n"
    tableaux = read(write_file(text + "LLL,0(10),010,0,1\n"))
    assert tableaux.parses == ("(10)0", "(1)00", "0(10)")
    assert tableaux.counts.tolist() == [1, 0, 0]


def test_repeated_trials_stay_separate(write_file):
    assert len(read(write_file("→→→A→B\n" + "pat→pat→1→1\n→pa→0→→1\n" * 3))) == 3
    assert read(write_file(CSV + CSV_ROWS[0] + CSV_ROWS[1])).inputs == ("pat", "ʃaːk", "pat")
    trials = read(write_file("→→→A\npat→pat→1→1\npat→pat→1→1\n→pa→0→0\n"))
    assert trials.sizes.tolist() == [1, 2]
    numbered = "Input,Output,Count,Trial,A\ni,a,1,1,0\ni,b,0,1,1\ni,a,0,2,0\ni,b,1,2,1\nj,a,1,2,0\n"
    assert read(write_file(numbered)).sizes.tolist() == [2, 2, 1]


@pytest.mark.parametrize(("row", "sizes"), [(CSV_ROWS[2], [2, 3]), ("pat,pata,1,0,0", [2, 2, 1])])
def test_a_repeated_or_detached_candidate_is_noted(write_file, row, sizes):
    tableaux = read(write_file(CSV + row))
    assert tableaux.sizes.tolist() == sizes
    assert "row 6" in tableaux.notes[0]


@pytest.mark.parametrize("header_order", [1, -1])
@pytest.mark.parametrize("title", ["Harmony", "weighted sum"])
def test_a_solver_sheet_loses_its_weights_and_computed_columns(tmp_path, title, header_order):
    header = [["", "", "", "NoCoda", "Max", title, "exp"], ["", "", "", 2, 0.5, "", "", "LL", -3]]
    rows = header[::header_order]
    for cells in (line.split(",") for line in CSV_ROWS):
        count, no_coda, deletions = map(float, cells[2:])
        harmony = -2 * no_coda - 0.5 * deletions
        rows.append([*cells[:2], count, no_coda, deletions, harmony, math.exp(harmony)])
    tableaux = read(write_workbook(tmp_path / "solver.xlsx", rows, 1, 1))
    assert get_fields(tableaux) == EXPECTED_FIELDS
    assert repr(title) in tableaux.notes[-1]


def test_a_merged_violation_counts_in_every_row(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "merged.xlsx") as book:
        sheet = book.add_worksheet()
        for index, cells in enumerate(
            [["", "", "", "A"], ["", "a", 1], ["", "b", 2], ["", "c", 3]]
        ):
            sheet.write_row(index, 0, cells)
        sheet.merge_range("A2:A4", "i")
        sheet.merge_range("D3:D4", 2)
    tableaux = read(path)
    assert (tableaux.sizes.tolist(), tableaux.violations.tolist()) == ([3], [[0], [2], [2]])


def test_a_formula_with_no_stored_value_is_an_error(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    for cells in (["Input", "Output", "Count", "A"], ["i", "a", 1, 0], ["", "b", 2, "=1+1"]):
        book.active.append(cells)
    book.save(path := tmp_path / "formula.xlsx")
    assert get_read_error(path)[1] == "cell D3"


def test_compressed_and_binary_tables_are_read(tmp_path):
    frame = pd.read_csv(io.StringIO(CSV))
    (tmp_path / "t.gz").write_bytes(gzip.compress(CSV.encode()))
    pl.from_pandas(frame).write_parquet(tmp_path / "t.parquet")
    pyreadstat.write_sav(frame, tmp_path / "t.sav")
    pyreadstat.write_dta(frame, tmp_path / "t.dta")
    for name in ("t.gz", "t.parquet", "t.sav", "t.dta"):
        assert get_fields(read(tmp_path / name)) == EXPECTED_FIELDS


def test_the_encoding_can_be_given(write_file):
    path = write_file("→→→A\nżaba→żaba→1→1\n→żab→2→0\n", encoding="iso8859-2")
    assert read(path, encoding="iso8859-2").inputs == ("żaba",)
    assert get_read_error(path, encoding="utf-8")[0].parameter == "encoding"


def test_frames_are_read_in_wide_or_long_form(write_file):
    wide = pd.read_csv(io.StringIO(CSV))
    long = wide.melt(list(wide.columns[:3]), var_name="constraint", value_name="violations")
    for source in (wide, pl.from_pandas(wide), long, write_file(long.to_csv(index=False))):
        assert get_fields(read(source)) == EXPECTED_FIELDS
    shuffled = wide.assign(subject=1).iloc[[0, 2, 1, 3], ::-1].rename(columns={"Frequency": "y"})
    tableaux = Tableaux.from_frame(
        shuffled, count="y", tableau="subject", constraints=["NoCoda", "Max"]
    )
    assert get_fields(tableaux) == EXPECTED_FIELDS
    assert get_read_error(wide, skip_rows=2)[0].parameter == "skip_rows"


def test_a_misspelt_label_in_long_form_does_not_split_a_candidate(write_file):
    rows = [f"i,{form},3,{name},{int(form == name)}\n" for form in "abcd" for name in "abc"]
    text = "input,output,count,constraint,violations\n" + "".join(rows)
    assert read(write_file(text)).candidates == tuple("abcd")
    assert get_read_error(write_file(text.replace("i,a,3,b", "i,A,3,b")))[1] == "row 3"


def test_an_overt_forms_count_is_taken_once(examples, write_file):
    text = (examples / "hidden_feet.txt").read_text("utf-8")
    assert read(write_file(text)).counts.tolist() == [1, 0, 0, 0, 1, 0]
    path = write_file(text.replace("\t1\t1\t0\t0\t1", "\t2\t1\t0\t0\t1"))
    assert get_read_error(path)[1] == "row 3"


def test_nested_rows_give_inputs_forms_and_parses(write_file):
    text = "UR,SR,p,HR,A,B\nLL\n,L1L,3\n,,,(L1L),1,0\n,,,(L1)L,0,1\n,LL1,1\n,,,(LL1),0,0\n"
    tableaux = read(write_file(text))
    assert (tableaux.candidates, tableaux.notes) == (("L1L", "L1L", "LL1"), ())
    assert np.array_equal(tableaux.counts, [3, 0, 1])
