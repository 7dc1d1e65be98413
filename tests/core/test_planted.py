"""Problems built backwards from a known answer, in the forms that defeat other solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array, random_array
from scipy.special import softmax

import leastbias as lb

SEEDS = range(12)


def create_random_features(rng):
    """Return features of one of four kinds, and multipliers of a fitting size."""
    row_count = int(rng.choice([4, 8, 30, 200, 2000]))
    shape = row_count, int(rng.integers(1, min(row_count - 1, 12) + 1))
    kinds = [
        rng.normal(size=shape),
        rng.integers(0, 4, shape) * 1.0,
        rng.lognormal(size=shape),
        (rng.random(shape) < 0.3) * 1.0,
    ]
    features = kinds[rng.integers(4)]
    return features, rng.normal(size=shape[1]) / (features.std(axis=0) + 0.1) / 2


def create_features_with_face(rng):
    """Return features whose last column is zero on a face and positive off it."""
    features, multipliers = create_random_features(rng)
    is_on_face = rng.random(len(features)) < 0.5
    is_on_face[:2] = True, False
    return (
        np.c_[features, ~is_on_face * rng.uniform(0.2, 3, len(is_on_face))],
        np.r_[multipliers, 0],
        is_on_face,
    )


def create_badly_scaled(rng):
    features, multipliers = create_random_features(rng)
    p = softmax(-features @ multipliers)
    return features * 10.0 ** rng.integers(-8, 9, len(multipliers)), p, {}


def create_collinear_and_constant(rng):
    features, p, _ = create_badly_scaled(rng)
    mixture = features @ (rng.normal(size=features.shape[1]) / (features.std(axis=0) + 1e-30))
    return np.c_[features, 7 * features[:, 0], mixture * 1e-3, p * 0 + 3.3, p * 0], p, {}


def create_collinear_with_offset(rng):
    features, multipliers = create_random_features(rng)
    return np.c_[features[:, 0] + 1e9, features], softmax(-features @ multipliers), {}


def create_opposing_prior(rng):
    features, multipliers = create_random_features(rng)
    slope = features @ rng.normal(size=len(multipliers))
    log_noise = rng.normal(size=len(features))
    prior = np.exp(log_noise - 690 * (slope - slope.min()) / (np.ptp(slope) + 1e-9))
    return features, softmax(log_noise - features @ multipliers), {"prior": prior}


def create_extreme_prior(rng):
    features, multipliers = create_random_features(rng)
    prior = 10 ** rng.uniform(-300, 0, len(features))
    return features, softmax(np.log(prior) - 30 * features @ multipliers), {"prior": prior}


def create_near_boundary(rng):
    features, multipliers, is_on_face = create_features_with_face(rng)
    while (p := softmax(-features @ multipliers))[~is_on_face].sum() > 2e-9:
        multipliers[-1] += 0.25
    return features @ rng.normal(size=(len(multipliers),) * 2), p, {}


def create_high_powers(rng):
    x = np.linspace(0, 1, 200)
    p = softmax(np.polynomial.legendre.legval(2 * x - 1, rng.normal(size=11) / 2))
    return x[:, None] ** np.arange(1, 11), p, {}


def create_narrow_distribution(rng):
    x = np.linspace(-200, 200, 4001)
    features = x[:, None] ** np.arange(1, 7)
    multipliers = rng.normal(size=6) * 0.3 / 3.0 ** np.arange(6)
    multipliers[-1] = abs(multipliers[-1]) + 0.003
    return features, softmax(-features @ multipliers), {}


@pytest.mark.parametrize(
    "create_problem",
    [
        create_badly_scaled,
        create_collinear_and_constant,
        create_collinear_with_offset,
        create_opposing_prior,
        create_extreme_prior,
        create_near_boundary,
        create_high_powers,
        create_narrow_distribution,
    ],
)
def test_a_planted_distribution_is_found(create_problem):
    for seed in SEEDS:
        features, p, options = create_problem(np.random.default_rng(seed))
        matrix = csr_array(features) if seed % 3 == 0 else features
        solution = lb.solve(matrix, p @ features, **options)
        assert_allclose(solution.probabilities, p, atol=1e-7, err_msg=f"seed {seed}")
        assert p[solution.excluded].sum() < 1e-11


@pytest.mark.parametrize("seed", SEEDS)
def test_an_offset_costs_only_its_roundoff(seed):
    features, multipliers = create_random_features(np.random.default_rng(seed))
    features = features + 1e9 - 1e9
    p = softmax(-features @ multipliers)
    solution = lb.solve(features + 1e9, p @ features + 1e9)
    assert_allclose(solution.probabilities @ features, p @ features, atol=2e-7)
    assert_allclose(solution.probabilities, p, atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("bound", [False, True])
def test_targets_on_an_oblique_face_give_exact_zeros(seed, bound):
    rng = np.random.default_rng(seed)
    features, multipliers, is_on_face = create_features_with_face(rng)
    p = softmax(np.where(is_on_face, -features @ multipliers, -np.inf))
    if bound:
        features[:, -1] += features[:, 0]
        last = np.arange(len(multipliers)) == len(multipliers) - 1
        expectations = p @ features
        solution = lb.solve(
            features,
            np.where(last, np.nan, expectations),
            upper=np.where(last, expectations, np.nan),
        )
    else:
        features = features @ rng.normal(size=(len(multipliers),) * 2) + 2
        solution = lb.solve(features, p @ features)
    assert_allclose(solution.probabilities, p, atol=1e-8)
    assert not solution.probabilities[~is_on_face].any()
    assert (solution.excluded == ~is_on_face).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_targets_just_outside_the_hull_are_infeasible(seed):
    features, direction = create_random_features(np.random.default_rng(seed))
    vertex = features[(features @ direction).argmin()]
    with pytest.raises(lb.Infeasible):
        lb.solve(features, vertex - 1e-7 * direction / np.linalg.norm(direction))


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_share_multipliers_and_may_lie_on_the_boundary(seed):
    rng = np.random.default_rng(seed)
    features, labels = rng.normal(size=(90, 3)), rng.permutation(90) % 9
    levels = (np.argsort(np.argsort(labels, kind="stable")) % 10 > 6) * (seed % 2)
    weights = np.exp(-features @ rng.normal(size=3)) * (levels == 0)
    p, counts = weights / np.bincount(labels, weights)[labels], rng.uniform(1, 100, 9)
    features = np.c_[features, features[:, 0] + levels]
    solution = lb.solve(features, (p * counts[labels]) @ features, groups=labels, counts=counts)
    assert_allclose(solution.probabilities, p, atol=1e-8)
    assert (solution.excluded == (p == 0)).all()


@pytest.mark.parametrize("seed", range(60))
def test_a_face_is_reached_when_the_facts_fix_every_probability(seed):
    rng = np.random.default_rng(seed)
    features, labels, counts = rng.lognormal(size=(8, 8)), np.arange(8) // 6, np.array([70.0, 10])
    features[:, 0] = np.arange(8) % 3 > 0
    p = np.array([0.6, 0, 0, 0.4, 0, 0, 1, 0])
    features[:, 0] += features[:, 1]
    solution = lb.solve(features, (p * counts[labels]) @ features, groups=labels, counts=counts)
    assert_allclose(solution.probabilities, p, atol=1e-8)
    assert (solution.excluded == (p == 0)).all()


@pytest.mark.parametrize(
    "form", ["plain", "fortran", "float32", "zeros", "offset", "dummies", "rare"]
)
def test_tall_features_in_blocks_match_the_planted_answer(form):
    rng = np.random.default_rng(1)
    features = rng.lognormal(size=(120_000, 6)).astype(np.float32).astype(float)
    prior = (rng.random(120_000) > 0.3) * 2.0 if form == "zeros" else np.ones(120_000)
    if form == "dummies":
        features[:, :3] = np.eye(3)[rng.integers(3, size=120_000)]
    if form == "rare":
        features[:, 0] = np.arange(120_000) % 50_000 == 7
    p = prior * softmax(-features @ rng.uniform(0, 0.3, 6))
    p /= p.sum()
    offset = 1e5 * (form == "offset")
    matrix = np.asfortranarray(features) if form == "fortran" else features + offset
    matrix = matrix.astype(np.float32) if form == "float32" else matrix
    solution = lb.solve(matrix, p @ features + offset, prior=prior)
    assert_allclose(solution.probabilities, p, rtol=1e-5)
    assert solution.residual < 1e-9


def test_a_numerically_singular_basis_of_smooth_features_is_solved():
    rng = np.random.default_rng(5)
    points = rng.uniform(-2, 2, (1500, 2))
    features = np.tanh((points @ rng.normal(size=(2, 160)) + rng.normal(size=160)) / 3)
    p = softmax(np.sin(points[:, 0]) / 2 - points[:, 1] ** 2 / 4)
    assert_allclose(lb.solve(features, p @ features).probabilities, p, rtol=1e-3)


def test_thousands_of_sparse_features_with_a_duplicate_and_an_empty_category():
    rng = np.random.default_rng(2)
    features = random_array((30_000, 2100), density=0.002, rng=rng, format="lil")
    features[:, [1]] = features[:, [0]]
    features = features.tocsr()
    multipliers = np.r_[0.4, 0.4, rng.normal(size=2098)]
    p = softmax(np.where(features[:, [5]].toarray().ravel() > 0, -np.inf, -features @ multipliers))
    solution = lb.solve(features, p @ features)
    assert_allclose(solution.probabilities, p, rtol=1e-5)
    assert_allclose(solution.multipliers[[0, 1, 5]], [0.4, 0.4, np.inf], atol=1e-5)
