"""Continuation, root finding and the iteration of default models, on problems with known roots."""

import math
from typing import NamedTuple

import pytest

import leastbias as lb
from leastbias.reconstruction.default_model import refine_default_model
from leastbias.reconstruction.regularization_path import (
    RegularizationPath,
    descend_to_alpha,
    descend_to_classic_alpha,
)


class Fit(NamedTuple):
    alpha: float


class Problem(NamedTuple):
    """Converges only above `min_alpha`, and from a start within `max_ratio`."""

    min_alpha: float = 0.0
    max_ratio: float = 10.001

    def solve(self, alpha, initial, accuracy=0.0):
        if alpha < self.min_alpha or (initial and initial.alpha / alpha > self.max_ratio):
            raise lb.NotConverged("The step is too long.")
        return Fit(alpha)


def compute_log_ratio(fit):
    """Increases with α, nonlinearly in ln α, and is 0 at α = 3."""
    return math.log((fit.alpha + 1) / 4)


@pytest.mark.parametrize("max_ratio", [10.001, 4])
def test_the_path_finds_a_root_even_if_whole_steps_fail(max_ratio):
    path = RegularizationPath(Problem(max_ratio=max_ratio), [Fit(1e6)])
    assert path.find_root(compute_log_ratio, 1e-7).alpha == pytest.approx(3, rel=1e-6)


def test_the_path_ends_at_the_last_converged_fit():
    path = RegularizationPath(Problem(min_alpha=50), [Fit(1e6)])
    assert path.find_root(compute_log_ratio, 1e-7).alpha == pytest.approx(100)
    with pytest.raises(lb.NotConverged):
        path.solve_at(3)


def test_a_descent_reaches_a_given_alpha_or_the_root():
    solve = Problem().solve
    assert descend_to_alpha(solve, 1e6, 3).alpha == 3
    alpha, fit = descend_to_classic_alpha(solve, lambda _, fit: compute_log_ratio(fit), 1e6, 1e-6)
    assert alpha == fit.alpha == pytest.approx(3, rel=1e-5)


def test_a_failed_descent_raises_only_if_the_root_is_required():
    arguments = Problem(min_alpha=50).solve, lambda _, fit: compute_log_ratio(fit), 1e6, 1e-6
    assert descend_to_classic_alpha(*arguments, require_root=False)[0] == pytest.approx(100)
    with pytest.raises(lb.NotConverged):
        descend_to_classic_alpha(*arguments)


@pytest.mark.parametrize(
    ("create_default_model", "options", "expected"),
    [
        (lambda fit: fit, {"max_levels": 3}, [1, 2, 3]),
        (lambda fit: None, {"max_levels": 3}, [1]),
        (lambda fit: fit, {"max_levels": 9, "is_improvement": lambda fit, _: fit < 3}, [1, 2]),
    ],
)
def test_each_stopping_condition_ends_the_levels(create_default_model, options, expected):
    fits = refine_default_model(0, lambda model: model + 1, create_default_model, **options)
    assert fits == expected
