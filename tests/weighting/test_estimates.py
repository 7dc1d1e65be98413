"""Standard errors against the textbook and against the jackknife, which weights anew each time."""

import numpy as np
import pytest
from pytest import approx

import leastbias as lb


def compute_jackknife_error(table, units, statistic):
    values = [statistic(table[units != unit]) for unit in units.unique()]
    return np.std(values) * np.sqrt(len(values) - 1)


def test_a_stratified_mean_has_the_textbook_error(create_people):
    sizes = {"north": 1000, "south": 400}
    table = create_people().assign(size=lambda t: t.region.map(sizes))
    result = lb.reweight(table, margins={"region": sizes})
    strata = table.groupby("region").agg(n=("y", "size"), v=("y", "var"), N=("size", "max"))
    variance = (strata.N**2 * (1 - strata.n / strata.N) * strata.v / strata.n).sum()
    for population in ("size", sizes):
        total = result.estimate("y", of="total", strata="region", population=population)
        assert total.standard_error == approx(variance**0.5)
    assert total.value == approx((table.groupby("region").y.mean() * strata.N).sum())


@pytest.mark.parametrize("options", [{}, {"where": "x > 0"}])
def test_a_calibrated_mean_varies_as_the_jackknife_says(create_people, margins, options):
    table = create_people(4000).assign(town=lambda t: t.index % 50)

    def compute_estimate(rows):
        result = lb.reweight(rows, "mean(x) = 0.1", margins=margins, base="base")
        return result.estimate("y", clusters="town", **options)

    expected = compute_jackknife_error(table, table.town, lambda rows: compute_estimate(rows).value)
    assert compute_estimate(table).standard_error == approx(expected, rel=0.03)


@pytest.mark.parametrize("by", [None, "region"])
def test_a_difference_allows_for_the_targets_being_estimated(create_people, by):
    table = create_people(4000).assign(town=lambda t: t.index % 40)
    table["t"] = table.x + 3 * np.random.default_rng(1).normal(size=4000) > 1.5
    north = table.region == "north"
    table["y"] += 6 * north + table.t * (2 * table.x + 4 * north)

    def compute_estimate(rows):
        result = lb.reweight(rows, treated="t", terms=["x", "sex"], by=by)
        return result.estimate("y", of="difference", clusters="town")

    expected = compute_jackknife_error(table, table.town, lambda rows: compute_estimate(rows).value)
    assert compute_estimate(table).standard_error == approx(expected, rel=0.03)


def test_a_missing_outcome_is_rejected_unless_it_is_skipped(create_people, margins):
    table = create_people()
    table.loc[:9, "y"] = np.nan
    result = lb.reweight(table, margins=margins)
    with pytest.raises(lb.InputError, match="10 rows") as caught:
        result.estimate("y")
    assert caught.value.location.endswith("row 1, column 'y'")
    skipped = result.estimate("y", skip_missing=True)
    assert skipped.value == approx(np.average(table.y[10:], weights=result.weights[10:]))
    assert skipped.skipped_row_count == 10
    assert 0 < skipped.standard_error < 1


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"of": "median"}, "of"),
        ({"of": "difference"}, "of"),
        ({"clusters": "region", "strata": "region"}, "strata"),
        ({"clusters": "age", "population": 2}, "population"),
        ({"population": "base"}, "population"),
        ({"strata": "region", "population": {"north": 1000}}, "population"),
        ({"where": "x > 99"}, "where"),
    ],
)
def test_an_impossible_estimate_names_the_parameter(create_people, margins, options, parameter):
    with pytest.raises(lb.InputError) as caught:
        lb.reweight(create_people(), margins=margins).estimate("y", **options)
    assert caught.value.parameter == parameter
