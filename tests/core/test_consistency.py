"""One problem gets one verdict and one distribution, whichever function is given it."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.legendre import legval
from numpy.testing import assert_allclose
from scipy.special import softmax

import leastbias as lb
from leastbias.core import (
    BoundedLogPartition,
    DenseFeatures,
    FeatureBlock,
    FiniteLogPartition,
    Penalty,
    RatioBounds,
    maximize_entropy,
)

DIE = np.arange(1.0, 7.0)
MOMENTS = np.c_[DIE, DIE**2]


def run_solve(features, targets):
    solution = lb.solve(features, targets)
    return solution.probabilities, solution.multipliers


def run_reweight(features, targets, *, streamed=False, bounds=None):
    table = pd.DataFrame(features).add_prefix("x")
    facts = [f"mean({name}) = {float(b)!r}" for name, b in zip(table, targets, strict=True)]
    try:
        source = dd.from_pandas(table, npartitions=2) if streamed else table
        result = lb.reweight(source, facts, bounds=bounds)
    except lb.Infeasible as error:
        raise lb.Infeasible("", [facts.index(f) for f in error.conflict], error.nearest) from None
    assert result.streamed == streamed
    return np.asarray(result.weights) / len(features), result.multipliers


def run_bounded_objective(features, targets):
    """`reweight` would skip bounds that are slack."""
    block, penalty = FeatureBlock(DenseFeatures(features)), Penalty.from_targets(np.array(targets))
    finite = FiniteLogPartition.from_block(block, penalty, block.compute_moments())
    bounded = BoundedLogPartition(finite.source, finite.scaling, RatioBounds(0, 100))
    solution, probabilities = maximize_entropy(bounded, penalty), np.zeros(len(features))
    indices = solution.objective.source.row_indices
    probabilities[... if indices is None else indices] = solution.evaluation.compute_probabilities()
    return probabilities, solution.multipliers


def run_density_matrix(features, targets):
    state = lb.density_matrix([np.diag(column) for column in features.T], targets)
    return state.matrix.diagonal().real, state.multipliers


SOLVERS = {
    "reweight": run_reweight,
    "streamed": lambda *problem: run_reweight(*problem, streamed=True),
    "slack bounds": lambda *problem: run_reweight(*problem, bounds=(0, 100)),
    "density matrix": run_density_matrix,
}


def create_problem_near_face(seed, distance):
    """Return targets at a signed distance outside a facet that is oblique to every feature."""
    rng = np.random.default_rng(seed)
    features = np.c_[rng.normal(size=(9, 2)), np.r_[np.zeros(4), rng.uniform(1, 2, 5)]]
    targets = rng.dirichlet(np.full(4, 5)) @ features[:4] - [0, 0, distance]
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return features @ rotation + 5, targets @ rotation + 5


# Features, targets, and the verdict: "interior", "boundary" or "infeasible".
PROBLEMS = [
    (DIE[:, None], [6 - 1e-11], "interior"),
    (DIE[:, None], [6.0], "boundary"),
    (DIE[:, None], [6 + 1e-9], "boundary"),
    (DIE[:, None], [6 + 1e-8], "infeasible"),
    (MOMENTS, [3.5, 12.5 + 1e-8], "interior"),
    (MOMENTS, [3.5, 12.5], "boundary"),
    (MOMENTS, [3.5, 12.5 - 1e-8], "boundary"),
    (MOMENTS, [3.5, 12.5 - 1e-7], "infeasible"),
    (np.c_[MOMENTS, 2 * DIE], [4.0, 18.0, 8.0], "interior"),
    (np.c_[MOMENTS, 2 * DIE], [4.0, 18.0, 8.1], "infeasible"),
    *(
        (*create_problem_near_face(seed, distance), verdict)
        for seed in range(2)
        for distance, verdict in [
            (-1e-9, "interior"),
            (0, "boundary"),
            (2e-10, "boundary"),
            (1e-8, "infeasible"),
        ]
    ),
]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("features", "targets", "verdict"), PROBLEMS)
def test_every_entry_point_agrees_with_solve(solver, features, targets, verdict):
    if verdict == "infeasible":
        errors = []
        for run in (run_solve, SOLVERS[solver]):
            with pytest.raises(lb.Infeasible) as error:
                run(features, targets)
            errors.append(error.value)
        assert errors[1].conflict == errors[0].conflict
        assert_allclose(errors[1].nearest, errors[0].nearest, rtol=1e-9)
        return
    expected, expected_multipliers = run_solve(features, targets)
    probabilities, multipliers = SOLVERS[solver](features, targets)
    assert_allclose(probabilities, expected, atol=1e-8)
    for values in (expected_multipliers, multipliers):
        assert np.isinf(values).any() == (verdict == "boundary")
    assert ((probabilities == 0) == (expected == 0)).all()
    assert_allclose(multipliers, expected_multipliers, rtol=1e-3)


@pytest.mark.parametrize(("features", "targets", "verdict"), PROBLEMS)
def test_the_bounded_objective_with_slack_bounds_agrees_with_solve(features, targets, verdict):
    if verdict == "infeasible":
        with pytest.raises(lb.Infeasible):
            run_bounded_objective(features, targets)
        return
    probabilities, _ = run_bounded_objective(features, targets)
    assert_allclose(probabilities, run_solve(features, targets)[0], atol=1e-8)


def create_nearly_collinear():
    """Return features of which one differs from the sum of two others by 1e-9, and weights."""
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 400))
    return np.c_[a, b, a + b + 1e-9 * c], softmax(0.3 * a - 0.2 * b + 0.4 * c)


def create_high_powers():
    x = np.linspace(0, 1, 400)
    coefficients = np.random.default_rng(1).normal(size=13) / 4
    return x[:, None] ** np.arange(1, 13), softmax(legval(2 * x - 1, coefficients))


def create_narrow_distribution():
    x = np.linspace(-200, 200, 4001)
    features = x[:, None] ** np.arange(1, 7)
    return features, softmax(-features @ [0.2, -0.1, 0.03, 0.01, -0.002, 0.004])


@pytest.mark.parametrize("solver", ["solve", "reweight", "streamed"])
@pytest.mark.parametrize(
    "create_problem", [create_nearly_collinear, create_high_powers, create_narrow_distribution]
)
def test_an_ill_conditioned_problem_has_one_solution(solver, create_problem):
    features, expected = create_problem()
    probabilities, _ = SOLVERS.get(solver, run_solve)(features, expected @ features)
    assert_allclose(probabilities, expected, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("create_problem", [create_nearly_collinear, create_high_powers])
def test_an_ill_conditioned_problem_with_active_bounds_has_one_solution(streamed, create_problem):
    # Clipping an exponential family gives the optimum for its own means and these bounds.
    features, unclipped = create_problem()
    expected = unclipped.clip(*np.quantile(unclipped, [0.1, 0.9]))
    expected /= expected.sum()
    bounds = len(expected) * expected.min(), len(expected) * expected.max()
    targets = expected @ features
    probabilities, _ = run_reweight(features, targets, streamed=streamed, bounds=bounds)
    assert_allclose(probabilities, expected, rtol=1e-4)
    assert (np.abs(probabilities @ features - targets) < 1e-9 * features.std(axis=0)).all()
