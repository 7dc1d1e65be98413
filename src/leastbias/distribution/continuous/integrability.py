"""Tests of the tails beyond a grid's window, and the `NoMaximum` errors that they lead to."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastbias.distribution.continuous.quadrature.grid import MAX_NODE_COUNT, Grid, Tail
from leastbias.distribution.continuous.quadrature.mesh import RIGHT
from leastbias.distribution.continuous.quadrature.refinement import (
    REMOTE_SCALES,
    ErrorEstimate,
    Integrand,
    IntegrandValues,
)
from leastbias.distribution.densities import LogDensity
from leastbias.distribution.support import Support
from leastbias.errors import NoMaximum
from leastbias.facts import LinearConstraint
from leastbias.facts.expressions import make_column, make_constant
from leastbias.types import FloatArray

# A tail diverges if x·p(x), in this many last e-folds of x, is within so many nats of its peak.
_OUTER_LOG_DISTANCE, _DIVERGENCE_NATS = 2, 1
# Probes give a mass only roughly, so it counts from this multiple of the grid's tolerance.
_PROBE_MASS_MARGIN = 1e4
# A tail must fall by this many nats more than 1/x does, which exceeds the round-off of its log.
_DECAY_MARGIN = 1e-6
# Less probability than this is within the quadrature's error, so it cannot be followed further.
_MIN_RECEDING_PROBABILITY = 1e-11
# With several variables the nodes run out early. The distribution is taken to spread without limit
# if by then the outermost panel, this many scales out, still holds this much of it.
_MAX_SPREADING_NODES, _MIN_SPREADING_SCALES, _MIN_SPREADING_PROBABILITY = (
    MAX_NODE_COUNT / 6,
    200,
    0.1,
)


def is_tail_divergent(grid: Grid, tail: Tail, density: LogDensity) -> bool:
    """Return whether `density` has no finite integral over `tail`."""
    log_masses, log_distances = _probe_tail(grid, tail, density)
    if not len(log_masses):
        return False
    is_outer = log_distances >= log_distances.max() - _OUTER_LOG_DISTANCE
    return bool(log_masses[is_outer].max() >= log_masses.max() - _DIVERGENCE_NATS > -np.inf)


def find_significant_tails(grid: Grid, density: LogDensity, values: IntegrandValues) -> list[Tail]:
    """Return the tails that have probability anywhere beyond the window, even after a gap."""
    log_mode, tails = values.log_density[values.probabilities.argmax()], []
    for tail in grid.tails:
        log_total = log_mode + math.log(grid.meshes[tail[0]].scale)
        threshold = log_total + math.log(_PROBE_MASS_MARGIN * grid.tolerance)
        if (_probe_tail(grid, tail, density)[0] > threshold).any():
            tails.append(tail)
    return tails


def _probe_tail(grid: Grid, tail: Tail, density: LogDensity) -> tuple[FloatArray, FloatArray]:
    """Return ln(distance · density) and ln(distance) at the probes where the density is defined."""
    columns, log_distances = grid.create_probes(tail)
    logs = density.evaluate(columns)
    is_defined = (logs < np.inf) & (log_distances < np.inf)
    return logs[is_defined] + log_distances[is_defined], log_distances[is_defined]


def is_tail_decaying(values: IntegrandValues, tail: Tail, integrand: Integrand) -> bool:
    """Return whether one function times the density falls faster than 1/x at the window's edge."""
    (name, side), columns = tail, values.nodes.columns
    panels, x = values.nodes.panel_indices[name], np.asarray(columns[name])
    outermost = np.flatnonzero(panels == (panels.max() if side == RIGHT else 0))
    mode, edge = x[values.probabilities.argmax()], x.max() if side == RIGHT else x.min()
    # The function may be zero or infinite there, and the comparison is then false.
    with np.errstate(divide="ignore", invalid="ignore"):
        row = outermost[(np.abs(values.functions[0]) * values.probabilities)[outermost].argmax()]
        points = {key: np.asarray(column)[[row, row]] for key, column in columns.items()}
        logs, functions = integrand(points | {name: np.array([mode + (edge - mode) / 2, edge])})
        log_halfway, log_edge = logs + np.log(np.abs(functions[0]))
    return bool(log_edge < log_halfway - math.log(2) - _DECAY_MARGIN)


class TailState(NamedTuple):
    """What the latest solution on a finite window showed of its tails."""

    divergent: Sequence[Tail] = ()  # where its density has no finite integral
    spreading: Sequence[Tail] = ()  # where the outermost panel last held much of the probability

    @classmethod
    def from_error(cls, grid: Grid, error: ErrorEstimate, density: LogDensity) -> "TailState":
        probabilities = error.outer_probabilities.items()
        return cls(
            [tail for tail in error.tail_errors if is_tail_divergent(grid, tail, density)],
            [tail for tail, p in probabilities if p > _MIN_SPREADING_PROBABILITY],
        )


def check_maximum_exists(
    state: TailState,
    grid: Grid,
    next_grid: Grid,
    error: ErrorEstimate,
    constraints: Sequence[LinearConstraint],
) -> None:
    """Raise `NoMaximum` if a vanishing probability recedes, or all of it keeps spreading."""

    def measure_extent(tail: Tail) -> float:
        return grid.meshes[tail[0]].get_extent(tail[1]) / grid.meshes[tail[0]].scale

    for tail in state.divergent:
        if error.outer_probabilities[tail] < _MIN_RECEDING_PROBABILITY:
            raise create_receding_error(grid.support, tail[0], constraints)
    for tail in state.divergent:
        if next_grid is grid or measure_extent(tail) > REMOTE_SCALES:
            raise create_spreading_error(grid.support, tail[0])
    for tail in state.spreading:
        if next_grid.size > _MAX_SPREADING_NODES and measure_extent(tail) > _MIN_SPREADING_SCALES:
            raise create_spreading_error(grid.support, tail[0])


def create_spreading_error(support: Support, name: str) -> NoMaximum:
    x, interval = make_column(name), support.interval_axes[name]
    if interval.finite_ends:
        hint = f"a fact about its size, such as mean({x})"
    else:
        hint = f"a fact about its spread, such as sd({x}) or mean(abs({x}))"
    return NoMaximum(
        f"No distribution on {interval} has the greatest entropy: nothing stops {x} from spreading "
        f"out for ever. Add {hint}, or bound the range."
    )


def create_receding_error(
    support: Support, name: str, constraints: Sequence[LinearConstraint]
) -> NoMaximum:
    if not constraints:
        return create_spreading_error(support, name)
    x, nodes = make_column(name), (node for item in constraints for node in item.feature.walk())
    if any(node.operation == "**" and node.arguments[1] == make_constant(4.0) for node in nodes):
        hint = f"a fact about a still higher even power of {x}"
    else:
        hint = f"a fact about a higher even power, such as kurtosis({x}) or mean({x}**4)"
    return NoMaximum(
        f"The entropy on {support.interval_axes[name]} keeps rising as an ever smaller probability "
        f"moves to ever larger |{x}|. Either there is no maximum, or it depends on a remote mode "
        f"with a probability below {_MIN_RECEDING_PROBABILITY:g}, which cannot be resolved. "
        f"Add {hint}, or bound the range."
    )


def create_improper_error(factor: LogDensity) -> NoMaximum:
    return NoMaximum(
        f"The prior times the {factor.role} has no finite integral, so it cannot be normalized. "
        "Make it fall faster, or bound the range."
    )
