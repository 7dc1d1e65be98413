import math

import numpy as np
import pytest
from scipy.stats import chi2

import leastbias as lb
from leastbias.grammar import Tableaux, compare, fit


def fit_columns(tableaux, *columns):
    return fit(Tableaux.from_arrays(np.column_stack(columns), tableaux.counts, tableaux.sizes))


def test_criteria_and_their_weights_follow_the_formulas(devoicing):
    full, reduced = fit(devoicing), fit(devoicing.without("*D"))
    models = compare({"full": full, "reduced": reduced}).models
    deviance = -2 * full.log_likelihood
    expected = deviance + 8, deviance + 8 + 40 / 390, deviance + 4 * math.log(395)
    assert models[0].criteria == pytest.approx(expected)
    expected_ratio = math.exp(full.log_likelihood - reduced.log_likelihood - 1)
    assert models[0].aic_weight / models[1].aic_weight == pytest.approx(expected_ratio)


@pytest.mark.parametrize("negative", [False, True])
def test_p_is_halved_only_for_a_weight_at_its_bound(devoicing, negative):
    fits = [fit(tableaux, negative=negative) for tableaux in (devoicing, devoicing.without("*D"))]
    (test,) = compare(fits).tests
    assert test.at_bound != negative
    assert test.p_value == pytest.approx(chi2.sf(test.statistic, 1) / (1 if negative else 2))


def test_a_test_at_the_bound_has_its_nominal_size(simulate_tableaux):
    p_values = []
    for seed in range(500):
        tableaux = simulate_tableaux([1, 0], seed=seed)
        p_values.append(compare([fit(tableaux), fit(tableaux.without("C2"))]).tests[0].p_value)
    assert 0.03 < np.mean(np.array(p_values) < 0.05) < 0.07


def test_nesting_depends_on_violations_and_not_on_names(simulate_tableaux):
    tableaux = simulate_tableaux([1, 0.5, 2])
    a, b, c = tableaux.violations.T
    full = fit(tableaux)
    for nested in (fit_columns(tableaux, a + b, c), fit(tableaux, fixed={"C1": 1.0})):
        (test,) = compare([full, nested]).tests
        assert (test.degrees_of_freedom, test.at_bound) == (1, False)
    for columns in [(a, b * c), (a, -b)]:
        comparison = compare({"full": full, "other": fit_columns(tableaux, *columns)})
        assert not comparison.tests
        assert "other" in comparison.notes[-1]


@pytest.mark.parametrize("order", [1, -1])
def test_a_dropped_constraint_is_tested_even_if_no_parameter_is_lost(order):
    # Each candidate violates its own constraint, so only differences of weights are identified.
    tableaux = Tableaux.from_arrays(np.eye(3), [12, 85, 3], [3])
    fits = {"full": fit(tableaux), "reduced": fit(tableaux.without("C3"))}
    (test,) = compare(dict(list(fits.items())[::order])).tests
    assert (test.smaller, test.larger) == ("reduced", "full")
    expected = 2 * (85 * math.log(85) + 3 * math.log(3) - 88 * math.log(44))
    assert test.statistic == pytest.approx(expected)
    assert not compare([fits["full"], fit(tableaux)]).tests


def test_models_need_the_same_data_in_any_order(devoicing):
    full, reduced = fit(devoicing), devoicing.without("Max")
    (test,) = compare([full, fit(reduced.take(range(5, -1, -1)))]).tests
    assert test.statistic == pytest.approx(2 * full.drop_costs()["Max"])
    with pytest.raises(lb.InputError) as raised:
        compare([full, fit(reduced.take(range(5)))])
    assert raised.value.parameter == "fits"
