import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastbias as lb
from leastbias.grammar import Tableaux, fit, learn


def test_an_update_is_the_plasticity_times_the_difference_in_violations():
    tableaux = Tableaux.from_arrays([[2, 0, 0], [0, 1, 0]], [0, 1], [2])
    constant = learn(tableaux, tokens=3, plasticity=0.5, schedule="constant", start=[0, 50, 1])
    assert_allclose(constant.curves[0], [[0, 50, 1], [1, 49.5, 1], [2, 49, 1], [3, 48.5, 1]])
    geometric = learn(tableaux, tokens=3, plasticity=1, final_plasticity=0.25, start=[0, 50, 1])
    assert_allclose(np.diff(geometric.curves[0, :, 1]), [-1, -0.5, -0.25])


@pytest.mark.parametrize(
    "options", [{}, {"sigma": 0.1, "mu": 1}, {"l1": 30}, {"fixed": {"C1": 2}}, {"negative": True}]
)
def test_learning_approaches_the_batch_fit(simulate_tableaux, options):
    tableaux = simulate_tableaux([1, -0.5, 1.5])
    result = learn(tableaux, tokens=60_000, plasticity=0.03, **options)
    assert result.average_weights == pytest.approx(fit(tableaux, **options).weights, abs=0.08)


def test_learning_depends_only_on_the_seed(devoicing):
    first, second, third = (learn(devoicing, tokens=99, seed=seed).weights for seed in (1, 1, 2))
    assert first == second != third


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("tokens", 0), ("runs", 0), ("plasticity", -1), ("schedule", "cosine"), ("start", -1)],
)
def test_an_invalid_option_is_named(devoicing, parameter, value):
    with pytest.raises(lb.InputError) as raised:
        learn(devoicing, **{parameter: value})
    assert raised.value.parameter == parameter
