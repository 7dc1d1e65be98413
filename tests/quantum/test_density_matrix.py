import csv
from functools import reduce

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import leastbias as lb

X, Y, Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def draw_hermitian(rng, count, size):
    matrices = rng.normal(size=(count, size, size)) + 1j * rng.normal(size=(count, size, size))
    return (matrices + matrices.conj().transpose(0, 2, 1)) / np.sqrt(8 * size)


def test_diagonal_observables_give_the_classical_answer():
    result = lb.density_matrix([np.diag(np.arange(1, 7))], [4.5])
    assert_allclose(
        result.matrix, np.diag(lb.maxent(range(1, 7), "mean(x) = 4.5").probabilities), atol=1e-10
    )
    assert result.multipliers[0] == pytest.approx(-0.371048938081)


@pytest.mark.parametrize("bloch", [(0.3, -0.4, 0.5), (0.6, 0, 0.8), (0, 0, 0), (0, 1 - 1e-7, 0)])
def test_one_qubit(bloch):
    result = lb.density_matrix([X, Y, Z], bloch)
    assert_allclose(result.matrix, (np.eye(2) + np.tensordot(bloch, [X, Y, Z], 1)) / 2, atol=1e-9)
    assert np.isinf(result.multipliers).any() == (np.linalg.norm(bloch) == 1)


def test_bell_state_is_on_the_boundary():
    result = lb.density_matrix(["XX", np.kron(Z, Z)], [1, 1])
    assert_allclose(result.matrix, np.outer([1, 0, 0, 1], [1, 0, 0, 1]) / 2, atol=1e-14)
    assert result.entropy() == 0
    assert len(result.notes) == 1


@pytest.mark.parametrize("size", [4, 40])
def test_known_state_is_recovered_from_a_prior(size):
    rng = np.random.default_rng(size)
    log_prior, *observables = draw_hermitian(rng, 9, size)
    multipliers = 2 * rng.normal(size=8)
    state = linalg.expm(log_prior - np.tensordot(multipliers, observables, 1))
    state /= state.trace()
    means = np.einsum("kij,ji->k", observables, state)
    result = lb.density_matrix(observables, means, prior=linalg.expm(log_prior))
    assert_allclose(result.matrix, state, atol=1e-8)
    assert_allclose(result.multipliers, multipliers, atol=1e-5)


def test_noise_agrees_with_a_conic_solver():
    observables, means = (
        draw_hermitian(np.random.default_rng(0), 3, 3).real,
        np.array([0.9, -0.5, 0.2]),
    )
    rho = cp.Variable((3, 3), PSD=True)
    residuals = cp.hstack([cp.trace(a @ rho) for a in observables]) - means
    objective = cp.von_neumann_entr(rho) - cp.sum_squares(residuals / 0.4) / 2
    cp.Problem(cp.Maximize(objective), [cp.trace(rho) == 1]).solve(cp.CLARABEL)
    assert_allclose(lb.density_matrix(observables, means, noise=0.4).matrix, rho.value, atol=1e-4)


def test_singular_prior_excludes_its_null_space():
    result = lb.density_matrix([np.diag([0, 1, 2])], [0.25], prior=np.diag([1, 1, 0]))
    assert_allclose(result.matrix, np.diag([0.75, 0.25, 0]), atol=1e-10)


def test_repeated_observables_share_their_multiplier():
    result = lb.density_matrix([Z, Z, np.eye(2)], [0.5, 0.5, 1])
    assert_allclose(result.multipliers, [-np.arctanh(0.5) / 2] * 2 + [0], atol=1e-8)


def test_conflict_is_irreducible():
    with pytest.raises(lb.Infeasible) as raised:
        lb.density_matrix([X, Y, Z], [0.9, 0.1, 0.9])
    assert raised.value.conflict == (0, 2)
    assert_allclose(raised.value.nearest, np.sqrt(0.5), atol=1e-3)


@pytest.mark.parametrize(
    ("observables", "expectations", "options", "parameter"),
    [
        ([[[0, 1], [0, 0]]], [0], {}, "observables"),
        (["X", "XX"], [0, 0], {}, "observables"),
        (["Q"], [0], {}, "observables"),
        (["X"], [0, 1], {}, "expectations"),
        (["X"], [np.nan], {}, "expectations"),
        (["X"], [0], {"noise": -1}, "noise"),
        (["X"], [0], {"prior": Z}, "prior"),
    ],
)
def test_invalid_input_is_rejected(observables, expectations, options, parameter):
    with pytest.raises(lb.InputError) as raised:
        lb.density_matrix(observables, expectations, **options)
    assert raised.value.parameter == parameter


def test_photon_counts_give_a_valid_state(corpus):
    kets = {"H": [1, 0], "V": [0, 1], "D": [1, 1], "R": [1, -1j], "L": [1, 1j]}
    with open(corpus / "reconstruction" / "bell_james2001.csv") as file:
        _, *rows = csv.reader(file)
    pairs = [np.kron(kets[a], kets[b]) for a, b, _ in rows]
    projectors = [np.outer(pair, pair.conj()) / np.vdot(pair, pair) for pair in pairs]
    counts = np.array([float(row[2]) for row in rows])
    total = counts[:4].sum()
    with pytest.raises(lb.Infeasible):
        lb.density_matrix(projectors, counts / total)
    rho = lb.density_matrix(projectors, counts / total, noise=np.sqrt(counts) / total).matrix
    assert rho.trace() == pytest.approx(1) and np.linalg.eigvalsh(rho).min() > -1e-14
    # Poisson maximum likelihood gives a fidelity of 0.960 with the Bell state.
    assert rho[np.ix_([0, 3], [0, 3])].sum().real / 2 == pytest.approx(0.960, abs=0.01)


def test_no_observables_give_the_prior():
    prior = np.array([[0.7, 0.2j], [-0.2j, 0.3]])
    assert_allclose(lb.density_matrix([], [], prior=prior).matrix, prior)


@pytest.mark.parametrize("pauli_string", ["Y", "XY", "YZY", "ZIYXY", "YYXIY"])
def test_pauli_string_is_the_kronecker_product(pauli_string):
    letters = {"X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}
    product = reduce(np.kron, [np.array(letters.get(letter, np.eye(2))) for letter in pauli_string])
    expected = (np.eye(len(product)) + 0.4 * product) / len(product)
    assert_allclose(lb.density_matrix(pauli_string, 0.4).matrix, expected, atol=1e-9)
