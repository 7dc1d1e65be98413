import copy
import multiprocessing
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import optimize, stats

import leastbias as lb

OBSERVATIONS = {"g": list("aaabbb"), "x": [1, 1, 1, 2, 4, 5]}


def compute_collision_probability(p):
    return p @ p


RESULTS = {
    "die": lambda: lb.maxent("1..6", "mean(x) = 4.5"),
    "a lambda on a list": lambda: lb.maxent("1..6", "mean(x) = 3", prior=lambda x: 1 / x),
    "constraints": lambda: lb.maxent(
        "1..3",
        [
            optimize.NonlinearConstraint(compute_collision_probability, 0, 0.4),
            optimize.LinearConstraint([1, 2, 3], 2.3, 2.3),
        ],
    ),
    "a boundary target": lambda: lb.maxent("(-inf,inf)", ["P(x < 0) = 0", "mean(x) = 2"]),
    "a face": lambda: lb.maxent("[0,3]", ["P(x < 1) = 0.4", "P(x > 2) = 0.6"]),
    "a posterior": lambda: lb.maxent("(-inf,inf)", prior=stats.norm()).update("exp(-abs(x))"),
    "a renamed prior": lambda: lb.maxent("t=0..inf", prior=lb.tilt("0..3", {"x": 1})),
    "a function": lambda: lb.maxent({"x": "[0,1]", "y": "[0,1]"}, prior={"x": np.exp, "y": "y"}),
    "a group": lambda: lb.maxent("1..6", "mean(x)", shared="P(x > 3)", data=OBSERVATIONS, by="g")[
        "b"
    ],
}


@pytest.mark.parametrize("create_result", RESULTS.values(), ids=RESULTS)
def test_result_survives_pickle_and_deepcopy(create_result):
    result = create_result()
    pickled_before_use = pickle.dumps(result)
    text, draws = repr(result), result.rvs(5, random_state=0)
    for duplicate in (
        pickle.loads(pickled_before_use),
        pickle.loads(pickle.dumps(result)),
        copy.deepcopy(result),
    ):
        assert repr(duplicate) == text
        assert_array_equal(duplicate.rvs(5, random_state=0), draws)


def test_results_and_errors_return_from_another_process():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        exponential = pool.apply(lb.maxent, ("[0,inf)", "mean(x) = 1"))
        assert exponential.sf(2) == pytest.approx(np.exp(-2))
        with pytest.raises(lb.NotConverged):
            pool.apply_async(exponential.evaluate, ["mean(exp(0.99 * x))"]).get(30)


@pytest.mark.parametrize("seed", ["a", -1, 0.5])
def test_invalid_seed_is_rejected(seed):
    die = lb.maxent("1..6")
    for source in (die, die.entropic_prior(1)):
        with pytest.raises(lb.InputError) as raised:
            source.rvs(1, random_state=seed)
        assert raised.value.parameter == "random_state"
