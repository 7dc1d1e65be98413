import pytest
from tableau_samples import EXPECTED_FIELDS, PAIRS, PRAAT, get_fields, get_read_error

import leastbias as lb
from leastbias.grammar import read

TABLEAUX = """2 tableaus
input [1]: "pat" 2
  candidate [1]: "pat" 2 0
  candidate [2]: "pa" 0 1
input [2]: "ʃaːk" 2
  candidate [1]: "ʃaːk" 1 0
  candidate [2]: "ʃaː" 0 1
"""
CONSTRAINTS = '2 constraints\nconstraint [1]: "NoCoda" 5 5 No Coda 2\nconstraint [2]: "Max" 5 5\n'
PAIR_LINES = PAIRS.splitlines()[1:]


def test_counts_are_joined_by_name(write_file):
    grammar = write_file(PRAAT, "a.OTGrammar")
    assert not read(grammar).counts.any()
    assert get_fields(read(grammar, counts=write_file(PAIRS))) == EXPECTED_FIELDS
    assert get_fields(read(write_file(PAIRS, "a.PairDistribution"))) == EXPECTED_FIELDS
    assert get_fields(read(grammar)) == EXPECTED_FIELDS
    error, location = get_read_error(grammar, counts=write_file(PAIRS.replace('"pa"', '"po"')))
    assert (error.parameter, location) == ("counts", "line 3")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CONSTRAINTS + TABLEAUX,
        CONSTRAINTS + "1 fixed rankings\n1 2\n" + TABLEAUX,
        'File type = "ooTextFile"\nObject class = "OTGrammar"\n'
        + CONSTRAINTS.replace("No Coda", "! No Coda")
        + "0 fixed rankings\n"
        + TABLEAUX,
    ],
)
def test_dialects_of_the_grammar_are_read(write_file, text, encoding):
    grammar = write_file(text, "grammar.txt", encoding)
    assert get_fields(read(grammar, counts=write_file(PAIRS))) == EXPECTED_FIELDS


@pytest.mark.parametrize(
    ("text", "note_count"),
    [
        ("4 pairs\n" + "\n".join(PAIR_LINES), 0),
        (PAIRS.replace("0.5", "1/2").replace(" 7", " 21/3"), 0),
        ('"ooTextFile"\nPairDistribution\n4 pairs\n' + "→2→r1→s1\n".join([*PAIR_LINES, ""]), 1),
    ],
)
def test_dialects_of_the_distribution_are_read(write_file, text, note_count):
    tableaux = read(write_file(PRAAT, "grammar.txt"), counts=write_file(text))
    assert (get_fields(tableaux), len(tableaux.notes)) == (EXPECTED_FIELDS, note_count)


@pytest.mark.parametrize(
    ("text", "expected_location"),
    [
        (PRAAT.replace('"pa" 0 1', '"pa" 0'), "line 4"),
        (PRAAT.replace("2 tableaus", "99999999999 tableaus"), "line 4"),
        (PRAAT.replace("2 tableaus", "1 tableau"), "line 4"),
        (PRAAT.replace("2 tableaus", "2.5 tableaus"), "line 3"),
        (PAIRS, ""),
    ],
)
def test_an_invalid_grammar_has_its_location(write_file, text, expected_location):
    assert get_read_error(write_file(text))[1] == expected_location


@pytest.mark.parametrize(("weight", "line"), [("1 200", 3), ("7/0", 3), ("7,5", 3), ("-7", 3)])
def test_an_invalid_weight_has_its_location(write_file, weight, line):
    counts = write_file(PAIRS.replace(" 7", f" {weight}"))
    assert get_read_error(write_file(PRAAT, "g.txt"), counts=counts)[1] == f"line {line}"


@pytest.mark.parametrize(
    ("violation", "inputs"), [(32_768, "ab"), (-40_000, "ab"), (0.5, "ab"), (1, "aa")]
)
def test_what_praat_cannot_hold_is_not_written(tmp_path, violation, inputs):
    tableaux = lb.grammar.Tableaux.from_arrays(
        [[violation], [1], [0], [1]], [1, 1, 1, 1], [2, 2], inputs=inputs
    )
    with pytest.raises(lb.InputError):
        tableaux.write(tmp_path / "a.OTGrammar")
    assert not list(tmp_path.iterdir())
