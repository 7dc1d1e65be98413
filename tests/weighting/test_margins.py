"""Margins that are rounded, have targets of zero, or meet missing values."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import leastbias as lb
from leastbias.weighting import Note


def test_a_margin_may_have_one_level(create_people):
    table = create_people().assign(all="yes")
    assert_allclose(lb.reweight(table, margins={"all": {"yes": 1}}).weights, 1)


@pytest.mark.parametrize(
    ("sex", "total", "note"),
    [({"f": 52, "m": 47.9}, 300, "99.9"), ({"f": 5200, "m": 4799}, 9999, "9,999")],
)
def test_rounding_is_rescaled_with_a_note(create_people, sex, total, note):
    table, half = create_people(), round(sum(sex.values()), -2) / 2
    margins = {"sex": sex, "region": {"north": half, "south": half}}
    with pytest.warns(Note, match=note):
        result = lb.reweight(table, margins=margins)
    assert result.weights.sum() == approx(total)
    assert np.average(table.sex == "f", weights=result.weights) == approx(
        sex["f"] / sum(sex.values())
    )
    assert note in repr(result)


@pytest.mark.parametrize("facts", [[], ["mean(x) = 0"]])
def test_a_target_of_zero_leaves_rows_no_weight_and_counts_them(create_people, facts):
    table = create_people()
    with pytest.warns(Note, match=f"age: 3 .* its {(table.age == 3).sum()} rows"):
        result = lb.reweight(table, facts, margins={"age": {1: 0.5, 2: 0.5, 3: 0, 4: 0}})
    assert ((result.weights == 0) == (table.age == 3)).all()
    assert result.weights.sum() == approx(300)
    assert [line.after for line in result.balance][-4:] == approx([0.5, 0.5, 0, 0])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("column", ["sex", "age"])
def test_missing_values_in_a_margin_are_a_level_or_ignored(create_people, margins, convert, column):
    table = create_people()
    table[column] = table[column].where(table.index % 10 > 0)
    is_missing, shares = table[column].isna(), margins[column]
    with pytest.raises(lb.InputError, match="30 rows") as caught:
        lb.reweight(convert(table), margins=margins)
    assert caught.value.location.endswith(f"row 1, column {column!r}")

    with_missing = {**{level: 0.8 * share for level, share in shares.items()}, None: 0.2}
    weights = lb.reweight(convert(table), margins={**margins, column: with_missing}).weights
    assert weights[is_missing].sum() == approx(60)

    with pytest.warns(Note, match="30 rows"):
        weights = lb.reweight(convert(table), margins=margins, missing="ignore").weights
    terms = [
        (table[name] == level) - share * table[name].notna()
        for name, levels in margins.items()
        for level, share in levels.items()
    ]
    assert_allclose(weights / 300, lb.solve(np.transpose(terms), [0] * 5).probabilities, rtol=1e-8)
