"""Maximum entropy on intervals: the grid and the multipliers are improved in turn."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from leastbias.core import EPSILON, TOLERANCE, NodeSolution, NodeStatus, make_convergence_error
from leastbias.distribution.continuous.constraints import NodeProblem, apply_multipliers
from leastbias.distribution.continuous.integrability import (
    TailState,
    check_maximum_exists,
    create_receding_error,
    find_significant_tails,
    is_tail_divergent,
)
from leastbias.distribution.continuous.model import ContinuousModel
from leastbias.distribution.continuous.quadrature.grid import Grid
from leastbias.distribution.continuous.quadrature.refinement import (
    MAX_REFINEMENTS,
    SUM_ROUNDOFF,
    TINY,
    ErrorEstimate,
    IntegrandValues,
    check_grid_size,
    estimate_error,
    evaluate_on_grid,
    extend_grid,
)
from leastbias.distribution.densities import UNIFORM_PRIOR, LogDensity
from leastbias.distribution.model import Tilt
from leastbias.distribution.support import Support
from leastbias.errors import Infeasible, InputError, LeastBiasError, NoMaximum
from leastbias.facts import Columns, LinearConstraint
from leastbias.facts.expressions import count_rows
from leastbias.types import FloatArray

# With more nats of round-off in the log density, the targets do not determine a density.
_MAX_LOG_DENSITY_ROUNDOFF = 0.05
# That round-off may add to the residual, but only up to this.
_MAX_ROUNDOFF_RESIDUAL = 1e-7
# A multiplier that changes the log density by fewer nats than this may be a rounded zero.
_MIN_MULTIPLIER_EFFECT = 1e-7
# A certificate fails where its margin falls by this factor below the least on the first nodes.
_MARGIN_REDUCTION = 3
# The search for such a point needs only this relative accuracy, on panels of at least this many
# scales, and allows this much relative round-off in the margin.
_SEARCH_TOLERANCE, _MIN_SEARCH_WIDTH, _MARGIN_ROUNDOFF = 1e-3, 1e-40, 100 * EPSILON

_INFEASIBLE_MESSAGE = "No density satisfies the facts."


def solve_constraints(
    support: Support, prior: LogDensity, constraints: Sequence[LinearConstraint]
) -> ContinuousModel:
    """Return the solution, on a grid that integrates it and its features accurately."""
    problem = NodeProblem.from_constraints(prior, constraints)
    grid = Grid.from_hints(support, prior, problem.constraints)
    problem = problem.restrict_to_certain_events(grid.nodes.columns)
    multipliers = zeros = np.zeros(len(constraints))
    tail_state = TailState()
    for _ in range(MAX_REFINEMENTS):
        grid, prior_values = evaluate_on_grid(grid, problem.evaluate_prior)
        if prior_values.is_zero:
            if problem.restriction is not UNIFORM_PRIOR:
                raise Infeasible(_INFEASIBLE_MESSAGE)
            raise create_zero_prior_error()
        solution = problem.solve_on_nodes(prior_values, problem.penalty, multipliers)
        multipliers = solution.multipliers
        if solution.status is NodeStatus.INFEASIBLE:
            grid, multipliers = _refine_against_certificate(problem, grid, multipliers), zeros
            continue
        if solution.status is NodeStatus.BOUNDARY:
            restricted = problem.restrict_to_face(prior_values)
            if restricted is not None:
                problem, multipliers = restricted, zeros
                continue

        values = apply_multipliers(prior_values, multipliers)
        magnitudes = np.abs(values.functions) @ values.probabilities + np.abs(problem.targets)
        roundoff = SUM_ROUNDOFF * float(np.abs(multipliers) @ magnitudes)
        error = estimate_error(
            grid, values, partial(problem.evaluate_tilted, multipliers), roundoff
        )
        next_grid = extend_grid(error.refined_grid, error.tail_errors, problem.is_representable)
        if solution.is_solved:
            if error.tail_errors:
                tail_state = TailState.from_error(grid, error, problem.create_density(multipliers))
            else:
                tail_state = tail_state._replace(divergent=())
            check_maximum_exists(tail_state, grid, next_grid, error, constraints)
        elif tail_state.divergent:
            raise create_receding_error(support, tail_state.divergent[0][0], constraints)
        if next_grid is not grid:
            check_grid_size(next_grid)
            grid = next_grid
            continue

        _check_converged(problem, solution, error, roundoff)
        multipliers = _select_multipliers(problem, grid, prior_values, solution)
        values = apply_multipliers(prior_values, multipliers)
        next_grid = _extend_to_remote_modes(problem, grid, values, multipliers)
        if next_grid is grid:
            return _create_model(
                problem, grid, values, solution._replace(multipliers=multipliers), roundoff
            )
        grid, multipliers = next_grid, solution.multipliers
    raise make_convergence_error(math.inf)


def create_zero_prior_error() -> InputError:
    return InputError("The prior is zero at every point that was tried.", parameter="prior")


def _check_converged(
    problem: NodeProblem, solution: NodeSolution, error: ErrorEstimate, roundoff: float
) -> None:
    """Raise unless the solution on a grid that cannot be improved is usable."""
    if not solution.is_solved:
        raise make_convergence_error(solution.residual)
    if not error.is_acceptable:
        raise _create_integration_error(problem, error)
    if roundoff > _MAX_LOG_DENSITY_ROUNDOFF:
        raise NoMaximum(
            "To within their round-off the facts leave no spread, so no density satisfies them. "
            "State a narrow spread directly, with sd."
        )


def _create_integration_error(problem: NodeProblem, error: ErrorEstimate) -> LeastBiasError:
    if problem.prior is UNIFORM_PRIOR or error.tail_errors or not error.is_divergent:
        return error.create_error()
    return NoMaximum(
        "The prior has a pole with no finite integral, as 1/x has at 0, and no fact keeps the "
        "probability out of it. End the range short of the pole, or add a fact such as "
        "mean(log(x))."
    )


def _select_multipliers(
    problem: NodeProblem, grid: Grid, prior_values: IntegrandValues, solution: NodeSolution
) -> FloatArray:
    """Return the multipliers of minimum norm, with exact zeros where a tail depends on them."""
    multipliers, null_basis = solution.multipliers, solution.null_basis
    if null_basis.size:
        multipliers = multipliers - null_basis @ np.linalg.lstsq(null_basis, multipliers)[0]
    if not grid.tails:
        return multipliers
    values = apply_multipliers(prior_values, multipliers)
    scale = _compute_feature_scale(values)
    is_needed = np.abs(multipliers) * scale > _MIN_MULTIPLIER_EFFECT
    if is_needed.all() or not find_significant_tails(
        grid, problem.create_density(multipliers), values
    ):
        return multipliers
    # A multiplier that should be zero may have been rounded to the side on which a tail diverges.
    penalty = problem.penalty.keep_constraints(is_needed)
    reduced = problem.solve_on_nodes(prior_values, penalty, multipliers * is_needed).multipliers
    residuals = _compute_residuals(problem, apply_multipliers(prior_values, reduced), reduced)
    is_optimal = (residuals <= TOLERANCE * scale + problem.feature_roundoff).all()
    return reduced if is_optimal else multipliers


def _extend_to_remote_modes(
    problem: NodeProblem, grid: Grid, values: IntegrandValues, multipliers: FloatArray
) -> Grid:
    """Return a wider grid if the density rises again beyond the window, and otherwise `grid`."""
    if not grid.tails:
        return grid
    density = problem.create_density(multipliers)
    tails = find_significant_tails(grid, density, values)
    if not tails:
        return grid
    wider = extend_grid(grid, tails, problem.is_representable)
    if wider is grid or any(is_tail_divergent(grid, tail, density) for tail in tails):
        raise create_receding_error(grid.support, tails[0][0], problem.original_constraints)
    return wider


def _create_model(
    problem: NodeProblem,
    grid: Grid,
    values: IntegrandValues,
    solution: NodeSolution,
    roundoff: float,
) -> ContinuousModel:
    """Verify the solution, and express it in terms of the original constraints."""
    excess = _compute_residuals(problem, values, solution.multipliers) - problem.feature_roundoff
    residual = float((np.maximum(excess, 0.0) / _compute_feature_scale(values)).max(initial=0.0))
    if not residual <= TOLERANCE + min(roundoff, _MAX_ROUNDOFF_RESIDUAL):
        raise make_convergence_error(residual)
    constraints, infinite = problem.original_constraints, problem.infinite_multipliers
    redundant_indices = np.flatnonzero(solution.null_basis.any(axis=1) & (infinite == 0)).tolist()
    multipliers = problem.transform @ solution.multipliers
    log_offset = -float(multipliers @ [constraint.target for constraint in constraints])
    tilt = Tilt(constraints, multipliers + infinite, residual, redundant_indices)
    factor = problem.create_factor(solution.multipliers)
    return ContinuousModel(grid, values, problem.prior, factor, tilt, roundoff, log_offset)


def _compute_feature_scale(values: IntegrandValues) -> FloatArray:
    """Return each root mean square. One that overflowed would make any residual look small."""
    weighted = values.functions * np.sqrt(values.probabilities)
    max_abs = np.abs(weighted).max(axis=1) + TINY
    weighted /= max_abs[:, None]
    return max_abs * np.sqrt(np.einsum("ij,ij->i", weighted, weighted)) + TINY


def _compute_residuals(
    problem: NodeProblem, values: IntegrandValues, multipliers: FloatArray
) -> FloatArray:
    gradient = -values.functions @ values.probabilities
    return np.abs(problem.penalty.compute_kkt_residual(multipliers, gradient))


def _refine_against_certificate(problem: NodeProblem, grid: Grid, multipliers: FloatArray) -> Grid:
    """Return a grid with nodes that violate the certificate, or raise `Infeasible` if none do.

    Multipliers that diverged have λ·(f − b) > 0 on every node. If that holds between the nodes
    and beyond them too, it proves that no distribution has E[f] = b.
    """
    direction = multipliers * (problem.penalty.variance == 0)
    offset = problem.penalty.evaluate(direction)

    def compute_margins(columns: Columns) -> FloatArray:
        with np.errstate(over="ignore", invalid="ignore"):  # features overflow at far probes
            margins = direction @ problem.evaluate_features(columns) - offset
        is_possible = problem.restricted_prior.evaluate(columns) > -np.inf
        return np.where(is_possible & ~np.isnan(margins), margins, np.inf)

    min_margin = compute_margins(grid.nodes.columns).min()
    if not min_margin > 0:
        raise make_convergence_error(math.inf)
    threshold = min_margin / _MARGIN_REDUCTION

    # Refining the integral of this density concentrates nodes where the margin is least.
    def evaluate_integrand(columns: Columns) -> tuple[FloatArray, FloatArray]:
        return -compute_margins(columns) / threshold, np.zeros((0, count_rows(columns)))

    while compute_margins(grid.nodes.columns).min() > threshold:
        tails = [
            t for t in grid.tails if compute_margins(grid.create_probes(t)[0]).min() < threshold
        ]
        refined = extend_grid(grid, tails, problem.is_representable)
        if refined is grid:
            values = IntegrandValues.from_logs(grid.nodes, *evaluate_integrand(grid.nodes.columns))
            min_width = _MIN_SEARCH_WIDTH * min(mesh.scale for mesh in grid.meshes.values())
            features = np.abs(problem.evaluate_features(grid.nodes.columns))
            with np.errstate(invalid="ignore"):  # a feature may be infinite where the prior is 0
                magnitudes = features @ values.probabilities + np.abs(problem.targets)
            roundoff = (
                _SEARCH_TOLERANCE + _MARGIN_ROUNDOFF * np.abs(direction) @ magnitudes / min_margin
            )
            refined = estimate_error(
                grid, values, evaluate_integrand, roundoff, min_width
            ).refined_grid
        if refined is grid:
            raise Infeasible(_INFEASIBLE_MESSAGE)
        check_grid_size(refined)
        grid = refined
    return grid
