import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from leastbias import InputError
from leastbias.facts import SupportValues, ValueLabels, parse_expression
from leastbias.facts.expressions import make_constant
from leastbias.facts.symbolic import (
    compute_degree,
    find_linear_root,
    find_turning_points,
    is_affine,
)

VARIABLES = {"x": float, "y": float, "Corp HY": float, "sch.wide": ["No", "Yes"], "class": str}
RNG = np.random.default_rng(0)
COLUMNS = {
    "x": RNG.gamma(2, size=200),
    "y": RNG.integers(1, 7, 200),
    "Corp HY": RNG.normal(size=200),
    "sch.wide": RNG.choice(["No", "Yes"], 200),
    "class": RNG.choice(["a", "b|c", "="], 200).astype(object),
}
x, y = COLUMNS["x"], COLUMNS["y"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2 + 2**-y", -(x**2) + 2.0**-y),
        ("2^3^y / 8^y", 2.0 ** (3.0**y) / 8.0**y),
        ("x - y - 1", x - y - 1),
        ("x - (y - 1)", x - y + 1),
        ("(-2)^y", (-2.0) ** y),
        ("x² − 3 × y", x**2 - 3 * y),
        ("(x+-1) * `Corp HY`", (x - 1) * COLUMNS["Corp HY"]),
        ("y**30", y.astype(float) ** 30),
        ("50% * x + 7 % y", x / 2 + 7 % y),
        ("(x > 1) + (y > 2)", (x > 1).astype(int) + (y > 2)),
        ("1 < x ≤ 3 or not y = 2 and y % 2 == 0", (x > 1) & (x <= 3) | (y != 2) & (y % 2 == 0)),
        ("y not in [1, 6]", (y > 1) & (y < 6)),
        ("sch.wide == “Yes”", COLUMNS["sch.wide"] == "Yes"),
        ("class in ('b|c', '=')", COLUMNS["class"] != "a"),
        ("where(y > 1, ln(y - 1), pi)", np.where(y > 1, np.log(np.maximum(y - 1, 1)), np.pi)),
        ("choose(4, y)", [math.comb(4, k) for k in y]),
        ("log(factorial(100 * y))", [math.lgamma(100 * k + 1) for k in y]),
        ("2", np.full(200, 2)),
    ],
)
def test_expression_matches_numpy_and_survives_round_trips(text, expected):
    expression = parse_expression(text, VARIABLES)
    assert_allclose(expression(COLUMNS), expected, rtol=1e-13)
    assert pickle.loads(pickle.dumps(expression)) == expression
    assert_allclose(parse_expression(str(expression), VARIABLES)(COLUMNS), expected, rtol=1e-9)


def test_nonfinite_value_has_its_row_as_location():
    with pytest.raises(InputError) as error:
        parse_expression("log(y - 1)", VARIABLES)(COLUMNS)
    assert error.value.location == "y = 1"


def test_column_names_are_distinct_and_ordered():
    assert parse_expression("y * x + log(y)", VARIABLES).column_names == ("y", "x")


def test_substitution_folds_constants_and_selects_branches():
    expression = parse_expression("where(y > 1, x * (y + 1), log(x))", VARIABLES)
    assert expression.substitute_column("y", make_constant(2.0)) == parse_expression(
        "x * 3", VARIABLES
    )


@pytest.mark.parametrize(
    ("text", "breakpoint"), [("abs(x - 2)", 2), ("max(x, 3)", 3), ("x > 5", 5), ("x % 4", 8)]
)
def test_breakpoint_function_is_zero_at_the_breakpoint(text, breakpoint):
    (function,) = parse_expression(text, VARIABLES).breakpoint_functions
    values = function({"x": np.array([breakpoint, breakpoint + 0.5])})
    assert values[0] == pytest.approx(0, abs=1e-12)
    assert abs(values[1]) > 0.1


@pytest.mark.parametrize(
    ("text", "degree", "expected_affine"),
    [
        ("2 * x - y / 3 + 1", 1, True),
        ("x * y", 1, False),
        ("(x - 1)^2 * x", 3, False),
        ("exp(y)", 0, False),
        ("y / x", math.inf, False),
    ],
)
def test_degree(text, degree, expected_affine):
    expression = parse_expression(text, VARIABLES)
    assert compute_degree(expression, "x") == degree
    assert is_affine(expression) == expected_affine


def test_root_and_turning_point_match_closed_forms():
    root = find_linear_root(parse_expression("y * x - 3 + x / 2", VARIABLES), "x")
    assert_allclose(root(COLUMNS), 3 / (y + 0.5))
    (vertex,) = find_turning_points(parse_expression("exp(3 * x^2 - x * y)", VARIABLES), "x")
    assert_allclose(vertex(COLUMNS), y / 6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decimal_literals_snap_to_inexact_support_values(dtype):
    values = np.linspace(0, 1, 11, dtype=dtype)
    literals = [index / 10 for index in range(11)]
    assert_array_equal(SupportValues(values).snap_numbers(literals), values)


def test_zero_snaps_only_to_an_interior_value():
    values = np.arange(-1, 1, 0.1)
    assert values[10] != 0
    assert SupportValues(values).snap_numbers(0) == values[10]
    assert SupportValues(np.array([1e-20, 1.0])).snap_numbers(0) == 0


def test_other_numbers_do_not_snap():
    numbers = [0.30001, 0.35, 7.0, -np.inf, np.inf, np.nan]
    assert_array_equal(SupportValues(np.linspace(0, 1, 11)).snap_numbers(numbers), numbers)


def test_comparison_includes_the_snapped_value():
    values = np.linspace(0, 1, 11)
    assert parse_expression("x <= 0.3", {"x": SupportValues(values)})({"x": values}).sum() == 4


def test_variable_with_value_labels_compares_with_numbers_and_its_labels():
    variables = {"sex": ValueLabels(["f", "m"])}
    expression = parse_expression("sex in ('f', 2)", variables)
    assert [item.arguments[0] for item in expression.arguments] == ["sex", "f", 2]
    with pytest.raises(InputError) as error:
        parse_expression("sex == 'x'", variables)
    assert error.value.location.endswith("characters 8-10")
