"""Notes on results, errors for ill-posed input, and SciPy's conventions."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

import leastbias as lb
from leastbias.notes import Note


def test_remote_mode_that_carries_a_fact_gets_a_note():
    facts = ["mean(x) = 0", "sd(x) = 1", "skewness(x) = 0.2", "kurtosis(x) = 4.5"]
    with pytest.warns(Note):
        result = lb.maxent(lb.Interval(), facts)
    (note,) = result.notes
    assert facts[3] in note
    assert result.evaluate("kurtosis(x | x < 15)") < 3.5
    assert result.as_dict()["notes"] == [note]


def test_single_outcome_that_carries_a_fact_gets_a_note():
    (note,) = lb.maxent([1, 2, 3, 4, 70_000], "mean(x) = 9").notes
    assert "7e+04" in note


@pytest.mark.parametrize(
    "support, facts",
    [
        ("0..inf", "mean(x) = 0.01"),
        ("0..1", "mean(x) = 1e-5"),
        ("[1,inf)", "mean(log(x)) = 3"),
        ("[0,1000]", ["mean(x) = 1", "P(x > 900) = 1e-6"]),
        ("(-inf,inf)", ["mean(x) = 0", "sd(x) = 1", "kurtosis(x) = 1.2"]),
    ],
)
def test_ordinary_tails_get_no_note(support, facts):
    assert lb.maxent(support, facts).notes == ()


def test_python_function_on_an_interval_gets_a_note():
    prior = lb.maxent("[0,1]", prior=np.exp)
    assert len(prior.notes) == len(prior.update(np.cos).notes) == 1
    assert lb.maxent("[0,1]", prior="exp(x)").notes == lb.maxent("0..1", prior=np.exp).notes == ()


def create_power_moments(std, order):
    """Return a discretized normal on 400 points of [0, 1), and its first `order` powers."""
    x = np.arange(400) / 400
    p = special.softmax(-(((x - 0.6) / std) ** 2) / 2)
    return x, p, x[:, None] ** np.arange(1, order + 1)


@pytest.mark.parametrize(("std", "order"), [(0.005, 6), (0.01, 8), (0.1, 8), (0.2, 4), (0.005, 2)])
def test_power_moments_give_accurate_probabilities_or_a_note(std, order):
    x, p, features = create_power_moments(std, order)
    targets = (p @ features).tolist()
    facts = [f"mean(x^{power}) = {target!r}" for power, target in enumerate(targets, 1)]
    solution, result = lb.solve(features, targets), lb.maxent(x, facts)
    is_ill_conditioned = std < 0.05 and order > 2
    assert bool(solution.accuracy_notes) == is_ill_conditioned
    assert bool(result.notes) == is_ill_conditioned
    if not is_ill_conditioned:
        assert_allclose(solution.probabilities, p, atol=1e-8)


def test_target_within_round_off_of_the_boundary_gets_a_note():
    with pytest.warns(Note):
        solution = lb.solve(np.arange(4), [3 - 1e-15])
    assert solution.excluded.tolist() == [True, True, True, False]
    assert len(solution.notes) == 1
    interior = lb.solve(np.arange(4), [3 - 1e-11])
    assert interior.probabilities[2] == pytest.approx(1e-11, rel=1e-3)
    assert interior.notes == ()


def test_target_too_small_to_resolve_gets_a_note():
    assert len(lb.solve(np.arange(4), [1e-60]).accuracy_notes) == 1


def test_boundary_of_very_many_facts_gives_zeros_or_a_note():
    count = 2500
    targets = np.random.default_rng(0).dirichlet(np.full(count, 9))
    solution = lb.solve(sparse.eye_array(count + 1, count), targets)
    assert_allclose(solution.probabilities, [*targets, 0], atol=1e-12)
    assert solution.excluded[-1] or solution.accuracy_notes


def test_grouped_results_and_states_have_notes():
    data = {"g": list("aabb"), "x": [3, 3, 1, 3]}
    grouped = lb.maxent(range(1, 4), "mean(x)", data=data, by="g")
    assert [len(result.notes) for result in (grouped, grouped["a"], grouped["b"])] == [1, 1, 0]
    assert grouped.as_dict()["notes"] == list(grouped.notes)
    assert len(lb.density_matrix(["Z"], [1]).as_dict()["notes"]) == 1
    assert lb.density_matrix(["Z"], [0.5]).notes == ()


def test_command_prints_the_results_notes_on_standard_error(run):
    (note,) = lb.maxent("1..4", "mean(x) = 4").notes
    completed = run("solve", "--over", "1..4", "mean(x) = 4")
    assert note in completed.stderr
    assert note not in completed.stdout
    assert json.loads(run("solve", "--over", "1..4", "mean(x) = 4", "--json").stdout)["notes"] == [
        note
    ]


def test_encoding_applies_to_the_data_file(run, tmp_path):
    (path := tmp_path / "towns.csv").write_bytes("x\nŁódź\nŁódź\nŁódź\nKoło\n".encode("iso8859-2"))
    fact = "P(x == 'Łódź')"
    assert lb.maxent("Łódź,Koło", fact, data=path, encoding="iso8859-2").reached == pytest.approx(
        0.75
    )
    completed = run(
        "solve", "--over", "Łódź,Koło", fact, "--data", path, "--encoding", "iso8859-2", "--json"
    )
    assert json.loads(completed.stdout)["reached"] == pytest.approx([0.75])


def test_skip_rows_applies_and_the_readers_notes_reach_the_result(run, tmp_path):
    (path := tmp_path / "t.csv").write_bytes("durée,x\né,1\né,6\né,2\n".encode("cp1252"))
    result = lb.maxent("1..6", "mean(x)", data=path, skip_rows=3)
    assert result.mean() == pytest.approx(1.5)
    assert any("t.csv" in note for note in result.notes)
    completed = run(
        "solve", "--over", "1..6", "mean(x)", "--data", path, "--skip-rows", 3, "--json"
    )
    assert json.loads(completed.stdout)["mean"] == pytest.approx(1.5)
    assert json.loads(completed.stdout)["notes"] == list(result.notes)


def test_input_options_require_a_path():
    with pytest.raises(lb.InputError) as raised:
        lb.maxent("1..3", "mean(x)", data=[1, 2], skip_rows=1)
    assert raised.value.parameter == "skip_rows"


@pytest.mark.parametrize(
    "support, facts",
    [
        ("[3,inf)", "var(x) = 0.25"),
        ("(-inf,0]", "sd(x) = 40"),
        ("0..inf", "sd(x) = 3"),
        ("[0,inf)", ["sd(x) = 1", "mean(x) >= 2"]),
    ],
)
def test_spread_without_a_location_has_no_maximum_on_a_half_line(support, facts):
    with pytest.raises(lb.NoMaximum):
        lb.maxent(support, facts)


def test_upper_bound_or_prior_determines_the_location():
    assert lb.maxent("[0,inf)", ["sd(x) = 1", "mean(x) <= 2"]).mean() == pytest.approx(2)
    assert lb.maxent("[0,inf)", "sd(x) = 1", prior=stats.expon()).mean() == pytest.approx(1)


@pytest.mark.parametrize(
    "text", ["[1, 25,000]", "[0,2,500]", "[1,500, 2,500]", "[0,5, 1,5]", "[0,1,5)", "5,10,000"]
)
def test_commas_inside_numbers_are_rejected(text):
    with pytest.raises(lb.InputError) as raised:
        lb.maxent(text)
    assert raised.value.parameter == "support"


@pytest.mark.parametrize("text", ["1,2,500", "{1,2,500}", "[1, 2, 500]"])
def test_unambiguous_lists_are_accepted(text):
    assert lb.maxent(text).outcomes == [1, 2, 500]


def test_rvs_follows_the_global_seed_and_rng():
    result, state = lb.maxent("[0,1]", "mean(x) = 0.3"), np.random.get_state()  # noqa: NPY002
    first = result.rvs(5)
    assert not np.array_equal(result.rvs(5), first)
    np.random.set_state(state)  # noqa: NPY002
    assert_array_equal(result.rvs(5), first)
    assert_array_equal(result.rvs(5, rng=4), result.rvs(5, random_state=4))


@pytest.mark.parametrize(
    "support, exact", [("2..9", stats.betabinom(7, 2, 3, 2)), ("0..inf", stats.poisson(4))]
)
def test_discrete_conventions_match_scipy(support, exact):
    result = lb.maxent({"n": support}, prior=exact)
    for method in ("pmf", "logpmf", "cdf", "sf", "logcdf", "logsf"):
        assert_allclose(getattr(result, method)(k=3), getattr(exact, method)(3))
    assert_array_equal(result.ppf([0, 1]), exact.ppf([0, 1]))
    assert_array_equal(result.isf([0, 1]), exact.isf([0, 1]))
    assert result.expect(lb=6, ub=3) == exact.expect(lb=6, ub=3)


@pytest.mark.parametrize("conditional", [False, True])
def test_reversed_bounds_of_an_integral_match_scipy(conditional):
    options = {"lb": 3, "ub": 1, "conditional": conditional}
    expected = stats.expon(scale=2).expect(**options)
    assert lb.maxent("[0,inf)", "mean(x) = 2").expect(**options) == pytest.approx(expected)
