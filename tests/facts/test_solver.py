from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import xlogy

from leastbias import Infeasible
from leastbias.facts import (
    WeightedSample,
    compute_fact_multipliers,
    compute_statistic_range,
    parse_fact,
    solve_facts,
    substitute_fixed_moments,
)

x = np.arange(1.0, 7)
DIE = WeightedSample({"x": x}, np.full(6, 1 / 6))


@dataclass(frozen=True, eq=False)
class RecordingBackend(WeightedSample):
    calls: list = field(default_factory=list)

    def solve(self, constraints):
        self.calls.append(constraints)
        return super().solve(constraints)


class ContinuousBackend(RecordingBackend):
    continuous_variables = ("x",)


def parse_facts(*texts):
    return [parse_fact(text, {"x": float}) for text in texts]


def solve_on_die(*texts):
    return solve_facts(parse_facts(*texts), DIE)


def compute_moment(p, order):
    return p @ (x - p @ x) ** order


@pytest.mark.parametrize(
    ("text", "compute_residual"),
    [
        ("sd(x) = 1", lambda p: compute_moment(p, 2) - 1),
        ("var(x) = 5", lambda p: compute_moment(p, 2) - 5),
        ("skewness(x) = 1", lambda p: compute_moment(p, 3) - compute_moment(p, 2) ** 1.5),
        ("kurtosis(x) = 4", lambda p: compute_moment(p, 4) - 4 * compute_moment(p, 2) ** 2),
        ("sd(x) / mean(x) = 0.5", lambda p: compute_moment(p, 2) - (p @ x) ** 2 / 4),
        ("mean(x) * mean(x^2) = 30", lambda p: (p @ x) * (p @ x**2) - 30),
        ("mean(x^2) / mean(x) = 5", lambda p: p @ x**2 - 5 * p @ x),
        ("P(x > 4 | x > 2) = 0.9", lambda p: p[4:].sum() - 0.9 * p[2:].sum()),
        ("0.6 <= P(x > 4 | x > 2) <= 0.7", lambda p: p[4:].sum() - 0.6 * p[2:].sum()),
        ("mean(x | x > 2) - mean(x) = 2", lambda p: p[2:] @ x[2:] / p[2:].sum() - p @ x - 2),
        ("median(x) = 5", lambda p: p[:4].sum() - 0.5),
    ],
)
def test_entropy_matches_primal_slsqp(text, compute_residual):
    constraints = [{"type": "eq", "fun": f} for f in (compute_residual, lambda p: p.sum() - 1)]
    options = {"bounds": [(1e-9, 1)] * 6, "constraints": constraints, "tol": 1e-12}
    starts = np.random.default_rng(0).dirichlet(np.full(6, 3.0), 6)
    results = [minimize(lambda p: xlogy(p, p).sum(), start, **options) for start in starts]
    expected = min(result.fun for result in results if result.success)
    p = solve_on_die(text).distribution.probabilities
    assert compute_residual(p) == pytest.approx(0, abs=1e-7)
    assert xlogy(p, p).sum() == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("statistic", "target"), [("2 * mean(x) + 1", 10), ("sd(x)", 1), ("P(x > 4 | x > 2)", 0.8)]
)
def test_multiplier_is_minus_the_derivative_of_the_divergence(statistic, target):
    step = 1e-4
    forward = solve_on_die(f"{statistic} = {target + step}").distribution.divergence
    backward = solve_on_die(f"{statistic} = {target - step}").distribution.divergence
    facts = parse_facts(f"{statistic} = {target}")
    (multiplier,) = compute_fact_multipliers(facts, solve_facts(facts, DIE))
    assert multiplier == pytest.approx(-(forward - backward) / (2 * step), rel=1e-4)


def test_residual_of_noisy_nonlinear_fact_is_variance_times_multiplier():
    facts = parse_facts("sd(x) = 1 +- 0.3")
    solution = solve_facts(facts, DIE)
    residual = compute_moment(solution.distribution.probabilities, 2) ** 0.5 - 1
    (multiplier,) = compute_fact_multipliers(facts, solution)
    assert residual == pytest.approx(0.3**2 * multiplier, rel=1e-6)
    expected_cost = solution.distribution.divergence + (residual / 0.3) ** 2 / 2
    assert solution.cost == pytest.approx(expected_cost, rel=1e-6)


@pytest.mark.parametrize("texts", [("mean(x) = 3", "sd(x) = 1"), ("sd(x) <= 2",)])
def test_provably_convex_problem_takes_one_linear_solve(texts):
    backend = RecordingBackend(DIE.columns, DIE.probabilities)
    solution = solve_facts(parse_facts(*texts), backend)
    assert len(backend.calls) == 1
    assert solution.local_optimum_gaps == ()


def test_mirror_images_are_reported_as_tied_maxima():
    assert min(solve_on_die("kurtosis(x) = 4").local_optimum_gaps) < 1e-8
    assert solve_on_die("sd(x) = 2").local_optimum_gaps == ()


def test_zero_variance_gives_a_point_mass():
    assert_allclose(solve_on_die("mean(x) = 3", "sd(x) = 0").distribution.probabilities, x == 3)


def test_zero_variance_of_continuous_variable_is_rejected_without_solving():
    backend = ContinuousBackend(DIE.columns, DIE.probabilities)
    with pytest.raises(Infeasible) as error:
        solve_facts(parse_facts("sd(x) = 0"), backend)
    assert error.value.conflict == ("sd(x) = 0",)
    assert backend.calls == []


@pytest.mark.parametrize(
    ("texts", "conflict_indices", "nearest"),
    [
        (["mean(x) + 1 = 7.5"], [0], [7]),
        (["mean(x) = 3", "sd(x) = 3"], [1], [2.5]),
        (["P(x > 4 | x > 2) = 1.5"], [0], [1]),
        # With a mean of 1.5, the variance is at most (1.5 − 1)·(6 − 1.5).
        (["mean(x) = 1.5", "sd(x) = 2.4"], [0, 1], [1.5, 1.5]),
        (["P(x > 4 | x > 2) = 0.5", "mean(x) <= 5", "P(x > 2) = 0"], [0, 2], []),
    ],
)
def test_infeasible_has_conflict_and_nearest_targets(texts, conflict_indices, nearest):
    with pytest.raises(Infeasible) as error:
        solve_on_die(*texts)
    assert error.value.conflict == tuple(texts[index] for index in conflict_indices)
    assert error.value.nearest == pytest.approx(nearest, rel=1e-4)


@pytest.mark.parametrize(
    "texts",
    [
        ("2 * mean(x) - 1 = 9", "P(x == 4) <= 0.5", "P(x < 3) = 0.9"),
        ("mean(x) = 1.5", "P(x == 4) <= 0.5", "sd(x) = 2.4"),
        ("mean(x) = 1.5", "P(x == 4) <= 0.5", "median(x) = 5"),
    ],
)
def test_conflict_is_irreducible_and_its_nearest_targets_are_feasible(texts):
    with pytest.raises(Infeasible) as error:
        solve_on_die(*texts)
    assert error.value.conflict == (texts[0], texts[2])
    pairs = zip(parse_facts(*error.value.conflict), error.value.nearest, strict=True)
    facts = [fact.with_target(value) for fact, value in pairs]
    distribution = solve_facts(facts, DIE).distribution
    assert_allclose([fact.evaluate(distribution) for fact in facts], error.value.nearest, rtol=1e-7)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-mean(x)", (-6, -1)),
        ("mean(x | x > 2)", (3, 6)),
        ("median(x)", (1, 6)),
        ("var(x)", (0, 6.25)),
        ("kurtosis(x)", (1, np.inf)),
        ("corr(x, x^2)", (-1, 1)),
        ("skewness(x)", None),
    ],
)
def test_statistic_range(text, expected):
    (fact,) = parse_facts(text)
    assert compute_statistic_range(fact.statistic, DIE) == expected


@pytest.mark.parametrize(
    "texts",
    [
        ("mean(x) = 3", "sd(x) <= 1"),
        ("mean(x) = 3", "var(x) = 2 +- 0.1"),
        ("mean(x) = 3", "sd(x) = 1.2", "skewness(x) = 0.5"),
    ],
)
def test_substituted_facts_are_linear_and_have_the_same_solution(texts):
    facts = parse_facts(*texts)
    substituted = substitute_fixed_moments(facts)
    assert all(fact.is_linear for fact in substituted)
    actual, expected = solve_facts(substituted, DIE), solve_facts(facts, DIE)
    assert_allclose(
        actual.distribution.probabilities, expected.distribution.probabilities, rtol=1e-6
    )


def test_substitution_keeps_a_fact_whose_mean_is_free():
    facts = parse_facts("mean(x) >= 3", "sd(x) = 1")
    assert substitute_fixed_moments(facts) == facts
