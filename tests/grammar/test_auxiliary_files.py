"""Tables of counts, bias files, and the output of the MaxEnt Grammar Tool."""

import math

import polars as pl
import pytest
from numpy.testing import assert_allclose
from tableau_samples import EXPECTED_FIELDS, OTSOFT, PRAAT, get_fields, get_read_error

import leastbias as lb
from leastbias.grammar import fit, read

COUNTS = "input,output,count\npat,pa,7\npat,pat,3\nʃaːk,ʃaː,0.5\nʃaːk,ʃaːk,2\n"
BIAS = "Max→2→8\n*D→1→8\nId→0→8\n*VoicedCoda→3→8\n"
BIAS_MEANS = [3, 0, 1, 2]
TOOL_OUTPUT = """
Input: kot→*C→Dp
kot→1.0→1.0→0.0→
koti→4.0→0.0→1.0→
feature *C had user-specified MU = 0.0 and SIGMA2 = 5.0.

|weights| after optimization:
*Coda (mu=0.0, sigma^2=5.0)→1.5
Dep-IO (mu=0.0, sigma^2=100000.0)→0.25
Input:→Candidate:→Observed:→Predicted:
kot→kot→1.0→0.2227
kot→koti→4.0→0.7773
"""


@pytest.fixture
def grammar_path(write_file):
    return write_file(PRAAT, "grammar.txt")


@pytest.mark.parametrize(
    ("text", "note_count"),
    [
        (COUNTS, 0),
        (COUNTS.replace("\npat,pat", "\n,pat"), 0),
        (COUNTS.replace("pat,pa,7", "pat,pa,4\npat,pa,3"), 0),
        (COUNTS.replace("count", "Anzahl"), 1),
        ("Corpus counts\n\n" + COUNTS, 1),
        (COUNTS + "Total,,12.5\n", 1),
    ],
)
def test_a_table_of_counts_is_joined_by_name(grammar_path, write_file, text, note_count):
    tableaux = read(grammar_path, counts=write_file(text))
    assert (get_fields(tableaux), len(tableaux.notes)) == (EXPECTED_FIELDS, note_count)


def test_without_a_column_of_counts_each_row_is_one_observation(grammar_path, write_file):
    counts = write_file("language,UR,SR\n1,pat,pa\n2,pat,pat\n2,pat,pat\n")
    assert read(grammar_path, counts=counts, language=2).counts.tolist() == [2, 0, 0, 0]
    for options in ({"counts": counts}, {"counts": counts, "language": 3}, {"language": 1}):
        assert get_read_error(grammar_path, **options)[0].parameter == "language"


def test_two_possible_columns_of_counts_are_an_error(grammar_path, write_file):
    counts = write_file("input,output,adults,children\npat,pa,7,2\npat,pat,3,4\n")
    assert get_read_error(grammar_path, counts=counts)[0].parameter == "counts"


@pytest.mark.parametrize(("convention", "sigma"), [("maxent.ot", 8), ("grammar-tool", 2)])
def test_the_conventions_of_a_bias_file_differ(devoicing, write_file, convention, sigma):
    result = fit(devoicing, bias=write_file(BIAS), convention=convention)
    assert_allclose(result.vector, fit(devoicing, mu=BIAS_MEANS, sigma=sigma).vector)


@pytest.mark.parametrize(
    ("text", "note_count"),
    [
        ("Constraint→Mu→Sigma\n" + BIAS, 0),
        ("Sigma,Note,Mu,Constraint\n8,a,2,Max\n8,,1,*D\n8,,0,Id\n8,,3,*VoicedCoda\n", 0),
        ("Beschränkung,Sigma,Mu\nMax,8,2\n*D,8,1\nId,8,0\n*VoicedCoda,8,3\n", 0),
        ("Priors→from→White\n\nConstraint→Mu→Sigma\n" + BIAS, 1),
        ("Constraint→Mu→Sigma\n" + BIAS + "Dep→0→1\n", 1),
        ("Constraint→Mu→Sigma^2\n" + BIAS.replace("8", "128"), 1),
    ],
)
def test_a_header_settles_columns_and_convention(devoicing, write_file, text, note_count):
    result = fit(devoicing, bias=write_file(text))
    assert_allclose(result.vector, fit(devoicing, mu=BIAS_MEANS, sigma=8).vector)
    assert len(result.notes) == note_count


def test_a_bias_file_may_be_any_table(devoicing, tmp_path):
    frame = pl.DataFrame({"constraint": ["Max"], "mu": [2.0], "sigma": [0.5]})
    frame.write_parquet(path := tmp_path / "bias.parquet")
    expected = fit(devoicing, mu=[0, 0, 0, 2], sigma=[3, 3, 3, 0.5])
    assert_allclose(fit(devoicing, bias=path, sigma=3).vector, expected.vector)


@pytest.mark.parametrize(
    ("text", "parameter", "location"),
    [
        (BIAS, "convention", ""),
        ("Constraint,Mu,Sigma\nMaxx,0,1\n", "bias", "row 2"),
        ("Constraint,Mu,Sigma\nMax,0,1\n", "sigma", ""),
        ("Constraint,Mu,Sigma\nMax,0,0\n", None, "row 2, column 'Sigma'"),
        ("Constraint,Mu,Sigma\nId,0,1\nIdent(voice),0,1\n", None, "row 3"),
        ("Constraint,Mu,Sigma\nMax,,\nId,0,1\n", None, "row 2, column 'Mu'"),
        ("Constraint,Mu,Sigma\nId,0,1\n\nMax\n", None, "row 4, column 'Mu'"),
    ],
)
def test_an_invalid_bias_file_is_an_error(devoicing, write_file, text, parameter, location):
    with pytest.raises(lb.InputError) as raised:
        fit(devoicing, bias=write_file(text))
    assert raised.value.parameter == parameter
    assert raised.value.location.partition(", ")[2] == location


def test_the_grammar_tools_weights_apply_to_its_echo_under_short_names(write_file):
    tableaux = read(path := write_file(TOOL_OUTPUT))
    assert (tableaux.constraints, tableaux.short_names) == (("*Coda", "Dep-IO"), ("*C", "Dp"))
    probability = 1 / (1 + math.exp(1.25))
    assert_allclose(lb.grammar.load(path).predict(tableaux), [probability, 1 - probability])


def test_an_input_may_start_like_the_grammar_tools_output(write_file):
    tableaux = read(write_file(OTSOFT.replace("pat→pat", "Input: pat→pat")))
    assert tableaux.inputs == ("Input: pat", "ʃaːk")
