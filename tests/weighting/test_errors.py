"""Invalid input and infeasible targets, and the options that the errors suggest."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog

import leastbias as lb
from leastbias.weighting import Unbalanced

SEX = {"f": 0.5, "m": 0.5}


@pytest.mark.parametrize(
    ("margins", "expected_data"),
    [
        ({"sex": {"f": 500, "m": 500}, "region": {"north": 500, "south": 530}}, ["1,000", "1,030"]),
        ({"sex": {"f": 50, "m": 40}}, ["sex", "90"]),
        ({"sex": {"f": 0.5, "m": 0.4}}, ["sex", "0.9"]),
        ({"sex": {"f": 1.2, "m": -0.2}}, ["sex", "-0.2"]),
        ({"age": {1: 0.5, "1": 0.5}}, ["age", "level 1"]),
        ({("sex", "age"): SEX}, ["sex × age", "'f'"]),
    ],
)
def test_invalid_margins_are_quoted(create_people, margins, expected_data):
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(create_people(), margins=margins)
    assert caught.value.parameter == "margins"
    assert [item for item in expected_data if item not in str(caught.value)] == []


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"margins": {"sex": SEX}, "by": "sex"}, "margins"),
        ({"facts": "mean(x) = 0", "base": [1, 2]}, "base"),
        ({"facts": "mean(x) = 0", "bounds": (2, 1)}, "bounds"),
        ({"facts": "mean(x) = 0", "tolerance": -1}, "tolerance"),
        ({"facts": "mean(x) = 0", "missing": "drop"}, "missing"),
        ({"match": {"x": [0.0, 1.0]}}, "terms"),
        ({"match": {"x": ["a"]}, "terms": ["x"]}, "match"),
    ],
)
def test_an_invalid_argument_is_named(create_people, options, parameter):
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(create_people(), **options)
    assert caught.value.parameter == parameter


@pytest.mark.parametrize(
    ("options", "column", "expected_data"),
    [
        ({"margins": {"age": {1: 0.5, 2: 0.5}}}, "age", "'3'"),
        ({"margins": {"region": {"north": 0.5, "soutth": 0.5}}}, "region", "'soutth'"),
        ({"facts": "mean(x) = 0", "base": "x"}, "x", "negative"),
        ({"treated": "age", "terms": ["x"]}, "age", "'2'"),
    ],
)
def test_an_invalid_value_is_located(create_people, options, column, expected_data):
    with pytest.raises(lb.InputError, match=expected_data) as caught:
        lb.reweight(create_people(), **options)
    assert caught.value.location.endswith(f"column {column!r}")


def test_a_misspelled_column_gets_a_suggestion(create_people):
    with pytest.raises(lb.InputError, match=r"'sx'.*'sex'"):
        lb.reweight(create_people(), margins={"sx": SEX})


@pytest.mark.parametrize(
    ("options", "conflict"),
    [
        ({"margins": {"sex": {"f": 0.5, "m": 0.4, "x": 0.1}}}, "sex: x"),
        (
            {"margins": {"sex": {"f": 5000, "m": 5000}}, "base": "base", "bounds": (0.5, 2)},
            "bounds",
        ),
        ({"facts": "mean(x) = 90"}, "mean(x) = 90"),
        ({"facts": "mean(x) = 90", "bounds": (0.5, 2)}, "mean(x) = 90"),
        ({"facts": ["mean(x) = 0", "sd(x) = 90"]}, "sd(x) = 90"),
    ],
)
def test_an_infeasible_target_is_named(create_people, options, conflict):
    with pytest.raises(lb.Infeasible) as caught:
        lb.reweight(create_people(), **options)
    assert caught.value.conflict == (conflict,)


def test_bounds_too_tight_for_one_level_are_widened_to_its_ratio(create_people):
    table = create_people()
    with pytest.raises(Unbalanced) as caught:
        lb.reweight(table, margins={"sex": {"f": 0.9, "m": 0.1}}, bounds=(0.1, 1.5))
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.conflict == ("sex: f",)
    assert error.bounds == approx((0.1, 0.9 / (table.sex == "f").mean()), abs=0.01)


@pytest.mark.parametrize("fact", ["mean(x) = 0", "P(x > 0) = 0.5"])
def test_a_missing_number_is_located(create_people, fact):
    table = create_people()
    table.loc[[6, 9], "x"] = np.nan
    with pytest.raises(lb.InputError, match="2 rows") as caught:
        lb.reweight(table, fact)
    assert caught.value.location.endswith("row 7, column 'x'")


def test_no_tolerance_is_offered_for_a_level_that_only_the_match_has(create_people):
    table = create_people().assign(age=lambda t: t.age.map("class {}".format))
    with pytest.raises(lb.Infeasible) as caught:
        lb.reweight(table[table.age != "class 3"], match=table, terms=["age"])
    assert (caught.value.conflict, caught.value.nearest) == (("age: class 3",), (0,))
    assert not isinstance(caught.value, Unbalanced)


def test_a_fact_is_not_blamed_for_the_margins_own_conflict(create_people):
    table = create_people().assign(old=lambda t: t.age == 3)
    margins = {"age": {1: 0.2, 2: 0.3, 3: 0.5}, "old": {True: 0.4, False: 0.6}}
    with pytest.raises(lb.Infeasible) as caught:
        lb.reweight(table, "sd(x) = 1", margins=margins)
    assert {name.split(":")[0] for name in caught.value.conflict} == {"age", "old"}


def test_the_bounds_that_an_error_suggests_work(create_people):
    table = create_people()
    options = {"facts": ["mean(y) = 101"], "margins": {"sex": {"f": 0.35, "m": 0.65}}}
    with pytest.raises(Unbalanced) as caught:
        lb.reweight(table, **options, bounds=(0.7, 1.45))
    low, high = caught.value.bounds
    weights = lb.reweight(table, **options, bounds=(low, high)).weights
    assert [weights.min(), weights.max()] == approx([low, high])
    with pytest.raises(lb.Infeasible):
        lb.reweight(table, **options, bounds=(low + 0.03, high - 0.03))


@pytest.mark.parametrize("square", [1.5, 0.1])  # the second is impossible even without bounds
@pytest.mark.parametrize("initial_tolerance", [0, 0.01])
def test_the_tolerance_is_the_smallest_that_works_within_the_bounds(
    create_people, square, initial_tolerance
):
    table = create_people()
    options = {"margins": {"sex": {"f": 0.35, "m": 0.65}}, "bounds": (0.5, 2), "base": "base"}
    facts = ["mean(x) = 0.8", f"mean(x**2) = {square}"]
    with pytest.raises(lb.Infeasible) as caught:
        lb.reweight(table, facts, **options, tolerance=initial_tolerance)
    features = np.array([table.x - 0.8, table.x**2 - square, (table.sex == "f") - 0.35])
    residuals = features / features.std(axis=1, keepdims=True)
    min_tolerance = linprog(
        [1] + [0] * 300,
        A_ub=np.column_stack([-np.ones(6), np.vstack([residuals, -residuals])]),
        b_ub=np.zeros(6),
        A_eq=[[0] + [1] * 300],
        b_eq=[1],
        bounds=[(0, None), *np.outer(table.base / table.base.sum(), [0.5, 2])],
    ).fun
    assert min_tolerance < caught.value.tolerance < 1.02 * min_tolerance
    assert lb.reweight(table, facts, **options, tolerance=caught.value.tolerance).residual < 1e-9


def test_options_found_on_a_subsample_work_on_all_rows(create_people):
    table, facts = create_people(81_000), ["mean(x) = 0.8", "mean(y) = 100"]
    with pytest.raises(Unbalanced) as caught:
        lb.reweight(table, facts, bounds=(0.6, 1.5))
    for setting in (
        {"bounds": caught.value.bounds},
        {"bounds": (0.6, 1.5), "tolerance": caught.value.tolerance},
    ):
        assert lb.reweight(table, facts, **setting).residual < 1e-9


@pytest.mark.parametrize("by", [None, "region"])
def test_margins_that_contradict_each_other_get_the_smallest_tolerance(create_people, by):
    table = create_people().assign(old=lambda t: t.age == 3)
    margins = {"age": {1: 0.2, 2: 0.3, 3: 0.5}, "old": {True: 0.4, False: 0.6}}
    with pytest.raises(Unbalanced) as caught:
        lb.reweight(table, margins=margins, by=by)
    stds = table.groupby(by).old.std(ddof=0) if by else table.old.std(ddof=0)
    assert caught.value.tolerance == approx(np.max(0.05 / stds), abs=1e-3)
    assert (
        lb.reweight(table, margins=margins, by=by, tolerance=caught.value.tolerance).residual < 1e-9
    )
