import numpy as np
import pytest
from scipy.optimize import linprog

import leastbias as lb
from leastbias.grammar import Tableaux


@pytest.mark.parametrize(
    ("arrays", "parameter", "location"),
    [
        (([[1], [np.nan]], [1, 1], [2]), "violations", "violations[1, 0]"),
        (([[1], [0]], [1, -1], [2]), "counts", "counts[1]"),
        (([[1], [0, 1]], [1, 1], [2]), "violations", None),
        (([[1], [0]], [1, 1], [3]), "sizes", None),
        (([[1], [0]], [1, 1], [2, 0]), "sizes", "sizes[1]"),
        (([1, 0], [1, 1], [2]), "violations", None),
    ],
)
def test_an_invalid_array_is_named(arrays, parameter, location):
    with pytest.raises(lb.InputError) as raised:
        Tableaux.from_arrays(*arrays)
    assert (raised.value.parameter, raised.value.location) == (parameter, location)


def test_tableaux_are_selected_by_index_or_input(devoicing):
    selection = devoicing.take(["/bad/", -1])
    assert selection.inputs == ("/bad/", devoicing.inputs[-1])
    assert selection.counts.tolist() == [14, 83, 3, 58, 2]
    with pytest.raises(lb.InputError):
        devoicing.take(6)


def test_constraints_are_removed_by_long_or_short_name(devoicing):
    assert devoicing.without("Id", "max").constraints == ("*VoicedCoda", "*VoicedObs")
    with pytest.raises(lb.InputError):
        devoicing.without(*devoicing.constraints)


def test_harmonic_bounding_is_simple_or_collective():
    tableaux = Tableaux.from_arrays([[0, 3], [3, 0], [2, 2], [1, 4], [0, 3]], [1] * 5, [5])
    assert tableaux.harmonically_bounded.tolist() == [False, False, True, True, False]


def test_a_candidate_is_bounded_if_and_only_if_no_positive_weights_make_it_optimal():
    violations = np.random.default_rng(0).integers(0, 5, (25, 8, 3))
    tableaux = Tableaux.from_arrays(violations.reshape(-1, 3), np.ones(200), [8] * 25)
    can_win = [
        linprog(np.ones(3), candidate - tableau, np.zeros(8), bounds=(1, None)).success
        for tableau in violations
        for candidate in tableau
    ]
    assert (~tableaux.harmonically_bounded).tolist() == can_win
