import pytest

from leastbias import NotConverged
from leastbias.core import maximize_multistart


def draw_local_maximum(index, rng):
    return ("high", 2.0) if rng.random() < 0.3 else ("low", 1.0)


def test_the_best_maximum_comes_first_and_every_start_is_counted():
    search = maximize_multistart(draw_local_maximum, 200, seed=1)
    assert [maximum.solution for maximum in search.maxima] == ["high", "low"]
    assert 40 < search.best.agreed < 80
    assert sum(maximum.agreed for maximum in search.maxima) == search.starts == 200
    assert search == maximize_multistart(draw_local_maximum, 200, seed=1)


def test_the_search_stops_at_the_upper_bound():
    search = maximize_multistart(draw_local_maximum, 200, upper_bound=2.0)
    assert search.proven and search.starts < 20 and search.best.agreed == 1


def test_different_solutions_with_equal_values_are_different_maxima():
    search = maximize_multistart(lambda index, rng: (index % 2, 0.0), 6, is_same=int.__eq__)
    assert [maximum.agreed for maximum in search.maxima] == [3, 3]


def test_an_error_is_raised_only_if_every_start_fails():
    def maximize_local(index, rng):
        if index < 3:
            raise NotConverged("stalled")
        return "optimum", 0.0

    assert maximize_multistart(maximize_local, 4).best.agreed == 1
    with pytest.raises(NotConverged):
        maximize_multistart(maximize_local, 3)
