"""Conversions between problems and the distribution view's state, and the multiplier's slider."""

import pytest
from pytest import approx

from leastbias.distribution.problem_file import Problem, parse_problem
from leastbias.panel.views.distribution import render
from leastbias.panel.views.problems import (
    create_problem,
    create_problem_snippets,
    create_state,
    format_toml,
)


def compute_probabilities(problem):
    result, posterior = problem.solve()
    return (posterior or result).probabilities


@pytest.mark.parametrize(
    "problem",
    [
        Problem([1, 2, 4.5], ["mean(x) = 2"], prior=[1, 2, 3]),
        Problem({"word": ["a, b", "1", 'say "c"']}, ["P(word == '1') = 0.2"]),
        Problem({"x": ["1", "2"], "y": [True, False]}, ["P(y) = 0.3"]),
        Problem("a,b,c", prior={"a": 1, "b": 2, "c": 5}, likelihood=[0.1, 0.2, 0.9]),
        Problem("1..3", prior="1/2, 1/4, 1/4", likelihood={"1": 0.1, "2": 0.5, "3": 0.2}),
        Problem({"x": "1..2", "y": "a,b"}, prior={"x": {"1": 1, "2": 3}, "y": "2, 1"}),
        Problem("1..6", multipliers={"x": 0.3, "P(x > 4)": -1}),
        Problem("1..6", ["mean(x)", "P(x == 1) <= 0.1"], data=[1, 2, 2, 5]),
    ],
)
def test_page_saved_file_and_program_reproduce_the_problem(problem, run_program):
    expected = approx(compute_probabilities(problem))
    page_problem = create_problem(create_state(problem))
    assert compute_probabilities(page_problem) == expected
    assert compute_probabilities(parse_problem(format_toml(page_problem), "saved")) == expected
    assert run_program(create_problem_snippets(page_problem)["python"]).probabilities == expected


@pytest.mark.parametrize(
    "over, texts, multiplier",
    [
        ("1..6", ["mean(x) = 4", "P(x == 2) = 0.2"], 0.5),
        ("1..6", ["mean(x) <= 3"], -0.4),
        ("1..6", ["2 <= mean(x) <= 3"], 0.9),
        ("1..6", ["mean(x) = 3 +- 0.5"], -0.7),
        ("1..6", ["mean(x | x > 2) = 4"], 0.1),
        ("[0, inf)", ["mean(x) = 2"], 4),
        ("(-inf, inf)", ["mean(x) = 0", "mean(x^2) = 1"], 0.8),
        ("[1e6, 1000001]", ["mean(x) = 1000000.5"], 3),
    ],
)
def test_setting_a_multiplier_rewrites_only_its_fact(over, texts, multiplier):
    facts = [{"text": text} for text in texts]
    facts[0]["multiplier"] = multiplier
    first, *others = render({"over": over, "facts": facts}, None)["facts"]
    assert first["multiplier"] == approx(multiplier, rel=1e-4)
    assert [status["text"] for status in others] == texts[1:]
