import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leastbias import Infeasible, InputError
from leastbias.facts import parse_fact

VARIABLES = {"x": float, "y": float, "Corp HY": float, "sch.wide": ["No", "Yes"], "class": str}


def catch_input_error(text):
    with pytest.raises(InputError) as error:
        parse_fact(text, VARIABLES)
    return error.value


def get_span(text, error):
    first, last = error.location.rpartition("characters ")[2].split("-")
    return text[int(first) - 1 : int(last)]


@pytest.mark.parametrize(
    ("text", "name", "lower", "upper", "noise"),
    [
        ("mean(x)", "mean(x)", -math.inf, math.inf, 0),
        ("mean(x) = 1/4", "mean(x)", 0.25, 0.25, 0),
        ("3 >= mean(x)", "mean(x)", -math.inf, 3, 0),
        ("3 > mean(x) > 2", "mean(x)", 2, 3, 0),
        ("2 ≤ sd(x) < 3", "sd(x)", 2, 3, 0),
        ("mean(x) >= mean(y)", "mean(x) - mean(y)", 0, math.inf, 0),
        ("mean(x) < mean(y) + 1", "mean(x) - (mean(y) + 1)", -math.inf, 0, 0),
        ("mean(x) == -1 +- 0.1", "mean(x)", -1, -1, 0.1),
        ("P(x > 1) = 30% ± 2%", "P(x > 1)", 0.3, 0.3, 0.02),
    ],
)
def test_fact_has_the_written_bounds(text, name, lower, upper, noise):
    fact = parse_fact(text, VARIABLES)
    assert (fact.name, fact.lower, fact.upper, fact.noise) == (name, lower, upper, noise)


@pytest.mark.parametrize(
    ("text", "expected_span"),
    [
        ("2 <= maen(x)", "maen"),
        ("P(y == '1') = 1", "'1'"),
        ("mean(class) = 1", "class"),
        ("P(x) = 1", "x"),
        ("P((x > 1) | (y > 1)) = 0.5", "|"),
        ("P((x > 1) & (y > 1)) = 0.5", "&"),
        ("x = 1", "x"),
        ("mean = 1", "mean"),
        ("cov(x) = 1", "cov"),
        ("floor(mean(x)) = 1", "mean"),
        ("mean(x) = 4,5", ","),
        ("mean(x) = nan", "nan"),
        ("mean(x) = 1e999", "1e999"),
        ("mean(x) = 9**9**9", "9**9**9"),
        ("mean(x) / 0 = 1", "0"),
        ("mean(x) = 10 +- 5%", "+-"),
        ("mean(x) = 1 +- -1", "+-"),
        ("mean(x) = 1 +- sd(x)", "sd"),
        ("mean(x) != 1", "!="),
        ("1 <= mean(x) >= 0", "1"),
        ("mean(x - E(x)) = 1", "E"),
        ("P(x in 3) = 1", "3"),
        ("P(class == 'a) = 1", "'"),
        ("total(x) = 1", "total"),
        ("quantile(x, 90) = 1", "90"),
        ("__import__('os')", "__import__"),
        ("mean(x.real) = 1", "x.real"),
        ("2 = 1", "2"),
        ("mean(x = 1", ""),
        ("", ""),
        pytest.param("mean(" + "(" * 5000 + "x", "(", id="too deeply nested"),
        pytest.param("mean(" + "x+" * 5000 + "x) = 1", "+", id="too many operations"),
        pytest.param("mean(x)".ljust(20_000) + "= 1", "= 1", id="too long"),
    ],
)
def test_syntax_error_has_its_span_as_location(text, expected_span):
    assert get_span(text, catch_input_error(text)) == expected_span


def test_message_underlines_the_span():
    _, excerpt, underline = str(catch_input_error("2 <= maen(x)")).split("\n")
    assert excerpt[underline.index("^") : len(underline)] == "maen"


@pytest.mark.parametrize(
    ("text", "correction"),
    [
        ("maen(x) = 1", "mean"),
        ("mean(X) = 1", "x"),
        ("mean(`corp hy`) = 1", "`Corp HY`"),
        ("P(sch.wide == 'yes') = 1", "'Yes'"),
        ("P(sch.wide == Yes) = 1", "'Yes'"),
    ],
)
def test_misspelling_gets_a_suggestion_that_parses(text, correction):
    error = catch_input_error(text)
    assert f" {correction}?" in str(error)
    assert parse_fact(text.replace(get_span(text, error), correction), VARIABLES).has_target


def test_quantile_in_arithmetic_is_rejected():
    text = "median(x) - mean(x) = 1"
    assert catch_input_error(text).location == repr(text)


def test_empty_interval_is_infeasible():
    with pytest.raises(Infeasible) as error:
        parse_fact("3 <= mean(x) <= 2", VARIABLES)
    assert error.value.conflict == ("3 <= mean(x) <= 2",)


TOKENS = (
    "mean( P( sd( quantile( log( ) ) , x y class 'a' 0 1 2.5 = <= +- + - * / ^ % | not in and ("
)


@given(st.lists(st.sampled_from(TOKENS.split()), max_size=9))
def test_any_token_sequence_parses_or_raises_with_a_location(tokens):
    text = " ".join(tokens)
    try:
        fact = parse_fact(text, VARIABLES)
    except InputError as error:
        assert error.location.startswith(repr(text[:60]))
    except Infeasible as error:
        assert error.conflict == (text,)
    else:
        assert fact.lower <= fact.upper
