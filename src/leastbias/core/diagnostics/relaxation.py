"""The least relaxation of all constraints, in standard deviations, that makes them feasible."""

import numpy as np

from leastbias.core.diagnostics.infeasibility import list_oracles
from leastbias.core.features.segments import sum_by_label
from leastbias.core.penalty import Penalty
from leastbias.core.problem import DualProblem
from leastbias.core.protocols import LogPartition
from leastbias.core.settings import TOLERANCE

# The tightest tolerances that HiGHS accepts.
_LINPROG_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
# A vertex joins the working set if it narrows the gap by more than the program's own error.
_RELATIVE_IMPROVEMENT, _ABSOLUTE_IMPROVEMENT = 1e-7, 1e-12


def compute_minimum_relaxation(objective: LogPartition, penalty: Penalty) -> float:
    """Return the least t such that some distribution misses no exact target by over t × std.

    It is the widest gap that a hyperplane can open between the targets and the attainable set:
    a linear program, solved by column generation. The result is NaN if no t suffices, as for a
    constant feature. `objective` must support linear minimization.
    """
    from scipy.optimize import linprog

    problem, oracles = DualProblem.from_objective(objective, penalty), list_oracles(objective)
    penalty, std = problem.penalty, problem.scaling.std
    vertices = oracles[0](1 / problem.scaling.total_scale)
    distances = np.maximum(penalty.lower - vertices[0], vertices[0] - penalty.upper)
    if (penalty.is_exact & (std == 0) & (distances > problem.feasibility_tolerance)).any():
        return np.nan
    indices, bounds, factors = penalty.list_inequalities(
        penalty.is_exact & (std > 0), std, split_equalities=True
    )
    while len(indices):
        # Maximize z subject to z ≤ violations·u on every vertex, where u ≥ 0 sums to one.
        violations = (vertices[:, indices] - bounds) * factors
        program = linprog(
            np.append(-1.0, np.zeros(len(indices))),
            A_ub=np.column_stack([np.ones(len(vertices)), -violations]),
            b_ub=np.zeros(len(vertices)),
            A_eq=np.append(0.0, np.ones(len(indices)))[None],
            b_eq=[1.0],
            bounds=[(None, None)] + [(0, None)] * len(indices),
            options=_LINPROG_OPTIONS,
        )
        if not program.success:
            return np.nan
        normal = program.x[1:]
        gap = float((violations @ normal).min())
        if gap <= TOLERANCE:
            break
        threshold = gap * (1 - _RELATIVE_IMPROVEMENT) - _ABSOLUTE_IMPROVEMENT
        for oracle in oracles:
            points = oracle(sum_by_label(indices, normal * factors, len(std)))
            new_vertices = points[(points[:, indices] - bounds) * factors @ normal < threshold]
            if len(new_vertices):
                break
        else:
            return gap
        vertices = np.vstack([vertices, new_vertices])
    return 0.0
