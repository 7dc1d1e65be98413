"""Random problems that are feasible by construction, and random text that need not be valid."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import leastbias as lb
from leastbias.distribution.problem_file import parse_problem

# Each feature as text, and as a function that shares no code with the parser.
FEATURES = {
    "x": lambda x: x,
    "(x - 1)^2": lambda x: (x - 1) ** 2,
    "abs(x - 2)": lambda x: np.abs(x - 2),
    "log(x + 1)": np.log1p,
    "exp(-x)": lambda x: np.exp(-x),
    "sin(2 * x)": lambda x: np.sin(2 * x),
    "x > 3": lambda x: 1.0 * (x > 3),
    "max(x, 1)": lambda x: np.maximum(x, 1),
}
MULTIPLIERS = st.dictionaries(
    st.sampled_from(list(FEATURES)), st.floats(-1, 1), min_size=1, max_size=3
)


def sample_tokens(text):
    return st.sampled_from(text.split())


def create_facts(multipliers, x, weights):
    """Return the masses at `x` of an exponential family, and the facts that determine it."""
    features = np.array([FEATURES[text](x) for text in multipliers])
    p = special.softmax(np.log(weights) - list(multipliers.values()) @ features)
    means = (features @ p).tolist()
    return p, [f"mean({text}) = {mean!r}" for text, mean in zip(multipliers, means, strict=True)]


@given(MULTIPLIERS, st.lists(st.floats(0.1, 10), min_size=9, max_size=9))
def test_exponential_family_is_recovered_on_a_finite_support(multipliers, prior):
    x = np.arange(9) / 2
    expected, facts = create_facts(multipliers, x, prior)
    assert_allclose(lb.maxent(x, facts, prior=prior).probabilities, expected, atol=1e-8)


@settings(max_examples=30)
@given(MULTIPLIERS)
def test_exponential_family_is_recovered_on_an_interval(multipliers):
    # The features' breakpoints are integers, so a Gauss rule on each unit interval is exact.
    nodes, weights = np.polynomial.legendre.leggauss(30)
    x, weights = np.add.outer(np.arange(4), (nodes + 1) / 2).ravel(), np.tile(weights / 2, 4)
    expected, facts = create_facts(multipliers, x, weights)
    result = lb.maxent("[0,4]", facts)
    assert_allclose(result.pdf(x) * weights, expected, atol=1e-8)
    assert result.cdf(2) == pytest.approx(expected[x < 2].sum(), abs=1e-8)


@given(st.integers(-50, 50), st.integers(1, 20), sample_tokens("{}..{} n={}..{} [{},{}] ({},{}]"))
def test_range_text_gives_the_uniform_distribution(lower, width, template):
    result = lb.maxent(template.format(lower, lower + width))
    assert result.support() == (lower, lower + width)
    assert result.entropy() == pytest.approx(
        np.log(width + 1 if ".." in template else width), abs=1e-12
    )


@given(*[st.lists(st.integers(1, 9), min_size=3, max_size=3)] * 2)
def test_problem_file_applies_bayes_rule(prior, likelihood):
    text = f'over = "1..3"\nprior = {prior}\nlikelihood = "{str(likelihood)[1:-1]}"'
    _, posterior = parse_problem(text, "problem.toml").solve()
    joint = np.multiply(prior, likelihood)
    assert posterior.entropy() == pytest.approx(stats.entropy(joint))
    assert posterior.evidence == pytest.approx(joint.sum() / sum(prior))


def run_allowing_library_errors(solve):
    """Any exception but the library's own fails the test, as does a floating-point warning."""
    with suppress(lb.LeastBiasError):
        result = solve()
        str(result), result.as_dict()


EXPRESSIONS = st.recursive(
    sample_tokens("x x x g 0 1 -1 .5 1e308 1e-320 'a' 30%"),
    lambda inner: (
        st.builds("({} {} {})".format, inner, sample_tokens("+ - * / % ^ == < and"), inner)
        | st.builds("{}({})".format, sample_tokens("abs log exp sqrt floor not"), inner)
    ),
    max_leaves=4,
)
TOML_VALUES = st.recursive(
    sample_tokens("1 0 -1 nan true 1979-05-27 '' 'x' 'a' '1,x' '1..3' 'mean(x)' 'mean(x)=2' 1e308"),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{','.join(items)}]")
        | st.builds("{{{} = {}}}".format, sample_tokens("x g 1"), inner)
    ),
    max_leaves=4,
)
TOML_KEYS = sample_tokens("version title over facts multipliers prior likelihood data by shared")
RANGE_TOKENS = sample_tokens("1 6 0 .. , [ ] ( ) inf - nan 1e308 1e30 a = pi ^ ² ' /")


@given(
    sample_tokens("mean P sd median"),
    EXPRESSIONS,
    sample_tokens("= <= >="),
    sample_tokens("0 .5 1 1e308 1+-.1"),
)
def test_arbitrary_fact_raises_only_library_errors(statistic, expression, comparison, target):
    fact = f"{statistic}({expression}) {comparison} {target}"
    run_allowing_library_errors(lambda: lb.maxent({"x": [0, 0.5, 2], "g": ["a", "b"]}, fact))


@given(st.lists(RANGE_TOKENS, max_size=6))
def test_arbitrary_range_raises_only_library_errors(tokens):
    run_allowing_library_errors(lambda: lb.maxent("".join(tokens)))


@given(st.dictionaries(TOML_KEYS, TOML_VALUES, max_size=3))
@example({"over": "1" * 5000})
@example({"over": "[" * 5000})
def test_arbitrary_problem_file_raises_only_library_errors(content):
    def solve():
        lines = [f"{key} = {value}" for key, value in ({"over": "'1..3'"} | content).items()]
        problem = parse_problem("\n".join(lines), "problem.toml")
        return problem.solve()[0] if problem.by is None else problem.solve_by_group()

    run_allowing_library_errors(solve)
