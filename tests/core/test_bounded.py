"""Bounded weights against linear and quadratic programs, in memory and streamed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize

import leastbias as lb
from leastbias import core


class Partitions:
    """Four blocks that count the passes made over them."""

    def __init__(self, features, prior):
        parts = zip(np.array_split(features, 4), np.array_split(np.log(prior), 4), strict=True)
        self.blocks = [core.FeatureBlock(core.DenseFeatures(f), logs) for f, logs in parts]
        self.pass_count = 0

    def map_partitions(self, function):
        self.pass_count += 1
        return [result for result in map(function, self.blocks) if result is not None]


def create_objective(features, prior, bounds, penalty, partitions=None):
    if partitions is None:
        block = core.FeatureBlock(core.DenseFeatures(features), np.log(prior))
        finite = core.FiniteLogPartition.from_block(block, penalty, block.compute_moments())
    else:
        mapper, feature_count = partitions.map_partitions, features.shape[1]
        source = core.StreamedSource.from_partitions(mapper, 4, feature_count)
        finite = core.FiniteLogPartition.from_stream(source, penalty)
    return core.BoundedLogPartition(finite.source, finite.scaling, core.RatioBounds(*bounds))


def create_rows(row_count, *, has_ties=False):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(row_count, 3))
    return features.round() if has_ties else features, rng.uniform(0.5, 2, row_count)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("bounds", [(0.5, 2), (0, 1.01), (0.3, np.inf), (1, 1), (0, 1e6)])
def test_the_extreme_point_solves_the_linear_program(streamed, has_ties, bounds):
    features, prior = create_rows(200, has_ties=has_ties)
    penalty, direction = core.Penalty.from_targets(np.zeros(3)), np.array([1.0, -2.0, 0.0])
    partitions = Partitions(features, prior) if streamed else None
    objective = create_objective(features, prior, bounds, penalty, partitions)
    limits = np.outer(prior / prior.sum(), bounds)
    program = linprog(features @ direction, A_eq=np.ones((1, 200)), b_eq=[1], bounds=limits)
    assert_allclose(objective.find_extreme_points(direction) @ direction, [program.fun], rtol=1e-9)


def test_the_extreme_point_of_many_streamed_rows_equals_that_in_memory():
    features, prior = create_rows(120_000)
    problem = features, prior, (0.5, 3), core.Penalty.from_targets(np.zeros(3))
    direction = np.array([1.0, -2.0, 0.5])
    expected = create_objective(*problem).find_extreme_points(direction)
    streamed = create_objective(*problem, Partitions(features, prior))
    assert_allclose(streamed.find_extreme_points(direction), expected, rtol=1e-10)


def test_bounds_that_are_too_tight_give_the_conflict_and_the_nearest_targets():
    features, prior = create_rows(40)
    features = features[:, :2]
    bounds, center = (0.4, 2), core.Penalty.from_targets(np.zeros(2))
    # Each target is within its own range, but not both at once.
    extremes = create_objective(features, prior, bounds, center).find_extreme_points
    targets = 0.95 * np.array([extremes(-axis)[0] @ axis for axis in np.eye(2)])
    penalty = core.Penalty.from_targets(targets)
    with pytest.raises(lb.Infeasible) as error:
        core.maximize_entropy(create_objective(features, prior, bounds, penalty), penalty)
    assert error.value.conflict == (0, 1)
    deviations = (features - targets) / features.std(axis=0)
    program = minimize(
        lambda p: np.sum((p @ deviations) ** 2),
        prior / prior.sum(),
        jac=lambda p: 2 * deviations @ (p @ deviations),
        bounds=np.outer(prior / prior.sum(), bounds),
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-15,
    )
    assert_allclose(error.value.nearest, program.x @ features, rtol=1e-6)


def test_each_iteration_reads_streamed_rows_once():
    features, prior = create_rows(120_000)
    partitions, penalty = Partitions(features, prior), core.Penalty.from_targets(np.full(3, 0.15))
    problem = features, prior, (0.6, 1.6), penalty
    solution = core.maximize_entropy(create_objective(*problem, partitions), penalty)
    assert partitions.pass_count == 2 + solution.iteration_count  # with the summary and the start
    expected = core.maximize_entropy(create_objective(*problem), penalty)
    assert_allclose(solution.multipliers, expected.multipliers, rtol=1e-8)


def test_a_subsample_spares_passes_in_proving_infeasibility():
    features, prior = create_rows(120_000)
    partitions = Partitions(features, prior)
    penalty = core.Penalty.from_targets(np.array([0.0, 0.1, 0.0]))
    objective = create_objective(features, prior, (0.95, 1.05), penalty, partitions)
    with pytest.raises(lb.Infeasible) as error:
        core.maximize_entropy(objective, penalty)
    assert error.value.conflict == (1,)
    assert partitions.pass_count <= 4
