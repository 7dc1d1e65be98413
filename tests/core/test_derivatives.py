"""Every objective's gradient and Hessian against central differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.sparse.linalg import aslinearoperator

from leastbias import core

STEP = 1e-5


def create_values(row_count=12):
    rng = np.random.default_rng(0)
    return rng.normal(size=(row_count, 3)) * (rng.random((row_count, 3)) < 0.6)


def create_finite(features, *, grouped=False):
    rng, row_count = np.random.default_rng(1), features.shape[0]
    sizes = np.full(row_count // 3, 3)
    segments = core.Segments(sizes, rng.uniform(1, 2, len(sizes))) if grouped else None
    block = core.FeatureBlock(features, rng.normal(size=row_count), segments)
    penalty = core.Penalty.from_targets(np.full(3, 0.1))
    return core.FiniteLogPartition.from_block(block, penalty, block.compute_moments())


def create_streamed():
    parts = np.split(create_values(60) + 2, 3)
    blocks = [core.FeatureBlock(core.DenseFeatures(part), part[:, 0] / 2) for part in parts]
    source = core.StreamedSource.from_partitions(lambda job: list(map(job, blocks)), 3, 3)
    return core.FiniteLogPartition.from_stream(source, core.Penalty.from_targets(np.full(3, 2.0)))


def create_categorical():
    rng = np.random.default_rng(2)
    numeric, codes = core.DenseFeatures(create_values()[:, :1]), [rng.integers(3, size=12)]
    return create_finite(core.CategoricalFeatures(numeric, codes, [rng.normal(size=(3, 2))]))


def add_bounds(objective):
    return core.BoundedLogPartition(objective.source, objective.scaling, core.RatioBounds(0.8, 1.3))


def create_separable(storage=np.array, **options):
    rng = np.random.default_rng(3)
    return core.SeparableObjective(storage(rng.random((3, 9))), rng.random(9), **options)


def add_counts(objective):
    return core.PoissonObjective(objective, np.array([3.0, 1, 7]), 0.7)


def create_conditional_logit():
    return core.ConditionalLogit(create_values(), np.arange(12.0) % 5, np.array([3, 4, 5]))


def create_matrix_exponential():
    rng = np.random.default_rng(4)
    matrices = rng.normal(size=(3, 4, 4)) + 1j * rng.normal(size=(3, 4, 4))
    observables = [matrix + matrix.conj().T for matrix in matrices]
    return core.MatrixExponentialLogPartition.from_observables(observables, rng.normal(size=4))


FACTORIES = {
    "dense": lambda: create_finite(core.DenseFeatures(create_values())),
    "dense grouped": lambda: create_finite(core.DenseFeatures(create_values()), grouped=True),
    "dense chunks": lambda: create_finite(core.DenseFeatures(create_values(99_000))),
    "grouped chunks": lambda: create_finite(
        core.DenseFeatures(create_values(99_000)), grouped=True
    ),
    "sparse": lambda: create_finite(core.SparseFeatures(csr_array(create_values()))),
    "sparse chunks": lambda: create_finite(core.SparseFeatures(csr_array(create_values(150_000)))),
    "sparse grouped": lambda: create_finite(
        core.SparseFeatures(csr_array(create_values())), grouped=True
    ),
    "categorical": create_categorical,
    "streamed": create_streamed,
    "bounded": lambda: add_bounds(create_finite(core.DenseFeatures(create_values(60)))),
    "bounded streamed": lambda: add_bounds(create_streamed()),
    "separable": create_separable,
    "separable signed": lambda: create_separable(signed=True),
    "separable with total": lambda: create_separable(total=3),
    "separable signed with total": lambda: create_separable(signed=True, total=-1),
    "separable operator": lambda: create_separable(aslinearoperator, total=3),
    "poisson": lambda: add_counts(create_separable()),
    "poisson operator": lambda: add_counts(create_separable(aslinearoperator)),
    "conditional logit": create_conditional_logit,
    "matrix exponential": create_matrix_exponential,
}


def differentiate(objective, point):
    pairs = [
        (objective.evaluate(point + h), objective.evaluate(point - h)) for h in STEP * np.eye(3)
    ]
    gradient = [(after.value - before.value) / (2 * STEP) for after, before in pairs]
    return gradient, [(after.gradient - before.gradient) / (2 * STEP) for after, before in pairs]


@pytest.mark.parametrize("name", FACTORIES)
def test_derivatives_match_finite_differences(name):
    objective, point = FACTORIES[name](), np.array([0.3, -0.2, 0.4])
    evaluation, (gradient, hessian) = objective.evaluate(point), differentiate(objective, point)
    assert_allclose(evaluation.gradient, gradient, rtol=1e-6, atol=1e-7)
    actual = evaluation.compute_hessian()
    if isinstance(actual, core.HessianOperator):
        actual = [actual.matvec(axis) for axis in np.eye(3)]
    assert_allclose(actual, hessian, rtol=1e-5, atol=1e-6)


def test_the_latent_likelihood_has_the_absolute_value_of_its_hessian():
    values, counts = create_values(), np.array([4.0, 0, 0, 2, 0, 0, 3, 0, 0, 1, 0, 0])
    joint = core.ConditionalLogit(values, counts, np.array([6, 6]))
    conditional = core.ConditionalLogit(values, counts, np.full(4, 3))
    objective, point = core.LatentLikelihood(joint, conditional, 0.0), np.array([0.3, -0.2, 0.4])
    evaluation, (gradient, hessian) = objective.evaluate(point), differentiate(objective, point)
    assert_allclose(evaluation.gradient, gradient, rtol=1e-6)
    units = np.outer(joint.scale, joint.scale)
    actual, expected = evaluation.compute_hessian() / units, hessian / units
    assert_allclose(actual @ actual, expected @ expected, atol=1e-8)
    assert np.linalg.eigvalsh(actual).min() > 0
