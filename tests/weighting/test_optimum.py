"""The weights are the optimum, according to another solver or a closed form."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import sparse

import leastbias as lb
from leastbias.core import CategoricalFeatures, DenseFeatures


def compute_ipf_weights(table, margins, base=None):
    """Iterative proportional fitting."""
    weights = np.ones(len(table)) if base is None else table[base].to_numpy().copy()
    columns = [(table[c].factorize()[0], table[c].map(s).to_numpy()) for c, s in margins.items()]
    for _ in range(100):
        for codes, shares in columns:
            weights *= shares * weights.sum() / np.bincount(codes, weights)[codes]
    return weights


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_categorical_features_behave_as_their_dense_matrix(storage):
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(50, 2)), [rng.integers(4, size=50), rng.integers(3, size=50)]
    contrasts = [rng.normal(size=(5, 3)), rng.normal(size=(3, 2))]
    features = CategoricalFeatures(DenseFeatures(numbers), codes, list(map(storage, contrasts)))
    matrix = np.hstack([numbers, contrasts[0][codes[0]], contrasts[1][codes[1]]])
    p, multipliers = rng.dirichlet(np.ones(50)), rng.normal(size=(7, 2))
    assert_allclose(features.select_rows(np.array([4, 2])).to_dense(), matrix[[4, 2]])
    assert_allclose(features.matvec(multipliers), matrix @ multipliers)
    assert_allclose(features.get_column(5), matrix[:, 5])
    assert_allclose(features.rmatvec(p), p @ matrix)
    assert_allclose(features.compute_square_sums(p), p @ matrix**2)
    assert_allclose(features.compute_gram(p, p @ matrix), np.cov(matrix.T, aweights=p, ddof=0))
    assert_allclose(features.compute_column_ranges(), [matrix.min(axis=0), matrix.max(axis=0)])


@pytest.mark.parametrize("levels", [(2, 3), (3,) * 9, (1200, 2), (2500, 3)])
def test_margins_give_the_weights_of_proportional_fitting(levels):
    rng = np.random.default_rng(1)
    rows = max(20 * levels[0], 2000)
    table = pd.DataFrame({f"v{j}": rng.permutation(rows) % n for j, n in enumerate(levels)})
    margins = {f"v{j}": dict(enumerate(rng.dirichlet([30] * n))) for j, n in enumerate(levels)}
    result = lb.reweight(table, margins=margins)
    assert_allclose(result.weights, compute_ipf_weights(table, margins), rtol=1e-7)
    assert result.residual <= 1e-9


@pytest.mark.parametrize("bounds", [None, (0.55, 1.7), (0, 1.6)])
@pytest.mark.parametrize("tolerance", [0, 0.02])
def test_a_mixed_problem_has_the_optimum_of_cvxpy(create_people, margins, bounds, tolerance):
    table, other = create_people(150), create_people(80, seed=5)
    facts = ["P(x > 1) <= 0.2", "mean(x * y) = 20 +- 5"]
    result = lb.reweight(
        table, facts, margins=margins, match=other, terms=["y"], base="base", bounds=bounds,
        tolerance=tolerance, theta=3,
    )  # fmt: skip
    q, p = (table.base / table.base.sum()).to_numpy(), cp.Variable(len(table))
    means = [(table.y - other.y.mean(), 0)]
    means += [
        (table[c] == level, s) for c, shares in margins.items() for level, s in shares.items()
    ]
    constraints = [cp.abs(p @ np.array(f, float) - b) <= tolerance * np.std(f) for f, b in means]
    constraints += [
        cp.sum(p) == 1,
        p @ np.array(table.x > 1, float) <= 0.2 + tolerance * np.std(table.x > 1),
    ]
    if bounds:
        constraints += [p >= bounds[0] * q, p <= bounds[1] * q]
    misfit = cp.square((p @ (table.x * table.y).to_numpy() - 20) / 5) / 2
    cp.Problem(cp.Minimize(misfit + 3 * cp.sum(cp.rel_entr(p, q))), constraints).solve(cp.CLARABEL)
    assert_allclose(result.weights, p.value * table.base.sum(), rtol=1e-3)
    assert not bounds or sum(result.spread.bound_counts) > 0


@pytest.mark.parametrize("has_redundant_fact", [False, True])
@pytest.mark.parametrize("base", [None, "base"])
def test_a_tall_table_has_the_weights_of_solve(create_people, has_redundant_fact, base):
    table = create_people(80_000)
    facts = ["mean(x) = 0.3", "mean(y) >= 101", "mean(x**2) <= 5"]
    if has_redundant_fact:
        facts.append("mean(2*x) = 0.6")
    features = np.column_stack([table.x, table.y, table.x**2, 2 * table.x])[:, : len(facts)]
    lower, upper = [0.3, 101, np.nan, 0.6][: len(facts)], [0.3, np.nan, 5, 0.6][: len(facts)]
    expected = lb.solve(features, lower=lower, upper=upper, prior=base and table.base)
    result = lb.reweight(table, facts, base=base, total=1)
    assert_allclose(result.weights, expected.probabilities, rtol=1e-7)
    assert_allclose(result.multipliers, expected.multipliers, atol=1e-7)


@pytest.mark.parametrize("view", ["sd(x) = 1.2", "sd(x) >= 1.6", "var(x) <= 1", "corr(x, y) = 0.3"])
def test_a_view_beside_its_mean_agrees_with_the_nonlinear_solver(create_people, view):
    table, others = create_people(), ["mean(y) = 100", "sd(y) = 3"]
    if view.startswith("corr"):
        others.append("sd(x) = 1.3")
    direct = lb.reweight(table, [view, "mean(x) = 0.2", *others])
    disguised = lb.reweight(table, [view, "mean(2 * x) = 0.4", *others])
    assert_allclose(direct.weights, disguised.weights, rtol=1e-5)
    assert direct.multipliers[0] == approx(disguised.multipliers[0], rel=1e-5)


def test_a_target_on_the_boundary_gives_exact_zeros(create_people):
    table = create_people()
    result = lb.reweight(table, ["P(sex == 'f') = 1", "mean(x) = 0.5"])
    assert ((result.weights == 0) == (table.sex == "m")).all()
    assert result.spread.zeroed_count == (table.sex == "m").sum()
    assert str(result.spread.zeroed_count) in repr(result).splitlines()[-1]


@pytest.mark.parametrize("facts", [[], ["mean(x) = 0"]])
def test_a_result_can_be_sent_to_another_process(create_people, margins, facts):
    result = lb.reweight(create_people(), facts, margins=margins)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_groups_are_weighted_apart_and_keep_their_totals(create_people, margins):
    table = create_people()
    result = lb.reweight(table, margins=margins, by="region", base="base")
    for _, part in table.groupby("region"):
        assert_allclose(
            result.weights[part.index], compute_ipf_weights(part, margins, "base"), rtol=1e-8
        )
    assert "region = north" in repr(result)


def test_groups_can_have_their_own_counts(create_people):
    table = create_people()
    counts = {("north", "f"): 600, ("north", "m"): 400, ("south", "f"): 90, ("south", "m"): 210}
    result = lb.reweight(table, margins={("region", "sex"): counts}, by="region")
    assert result.frame().groupby(["region", "sex"]).weight.sum().to_dict() == approx(counts)


def test_the_treated_keep_their_weights_and_set_each_groups_share(create_people):
    table = create_people(600).assign(
        t=lambda t: (t.x + (t.region == "north") > 1.2) & (t.index % 2 == 0)
    )
    result = lb.reweight(table, treated="t", terms=["y", "sex"], squares=True, by="region")
    names = [line.name for line in result.balance if line.group == "region = north"]
    assert names == ["y", "sex: f", "sex: m", "y**2"]
    assert (result.weights[table.t] == 1).all()
    for term in (table.y**2, table.region == "north", table.y * (table.region == "north")):
        controls = np.average(term[~table.t], weights=result.weights[~table.t])
        assert controls == approx(term[table.t].mean())


def test_interactions_are_the_products_of_the_terms(create_people):
    table, other = create_people(), create_people(seed=3)
    result = lb.reweight(table, match=other, terms=["x", "y", "age"], interactions=True)
    explicit = lb.reweight(table, match=other, terms=["x", "y", "age", "x*y", "x*age", "y*age"])
    assert_allclose(result.weights, explicit.weights)


def test_a_cost_is_what_dropping_the_fact_saves(create_people, margins):
    table, facts = create_people(3000), ["mean(x) = 0.25"]
    result = lb.reweight(table, facts, margins=margins)
    costs = {line.margin: line.cost for line in result.balance}
    rest = {"": ([], margins), "age": (facts, {"sex": margins["sex"]})}
    for dropped, (remaining_facts, others) in rest.items():
        saved = result.divergence - lb.reweight(table, remaining_facts, margins=others).divergence
        assert costs[dropped] == approx(saved, rel=0.1)


def test_the_summary_has_the_quantiles_of_the_weights(create_people):
    result = lb.reweight(create_people(), "mean(x) = 0.4")
    expected = np.quantile(result.weights, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])
    assert list(result.spread.quantiles.values()) == approx(expected, rel=1e-12)
