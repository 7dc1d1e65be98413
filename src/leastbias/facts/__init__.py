"""The language of facts, for distributions and tables alike.

`parse_fact` turns text into a `Fact` about named variables. `solve_facts` solves any facts on a
`Backend`, which need only solve `LinearConstraint`s; `compute_feature_matrix` and `stack_bounds`
turn those into the core's arrays. To build or analyse syntax trees directly, import from the
modules `expressions`, `operations`, `statistics` and `symbolic`.
"""

from leastbias.facts.backend import Backend, BackendSolution, FactSolution, WeightedSample
from leastbias.facts.constraints import (
    PROBABILITY_VECTOR,
    Fact,
    LinearConstraint,
    compute_feature_matrix,
    fill_target,
    stack_bounds,
)
from leastbias.facts.expression_parser import ValueLabels, VariableTypes
from leastbias.facts.expressions import Columns, Expression
from leastbias.facts.parser import parse_expression, parse_fact
from leastbias.facts.presolve import compute_statistic_range, substitute_fixed_moments
from leastbias.facts.snapping import SupportValues
from leastbias.facts.solver import DEFAULT_START_COUNT, compute_fact_multipliers, solve_facts
from leastbias.facts.statistics import Measure

__all__ = [
    "DEFAULT_START_COUNT",
    "PROBABILITY_VECTOR",
    "Backend",
    "BackendSolution",
    "Columns",
    "Expression",
    "Fact",
    "FactSolution",
    "LinearConstraint",
    "Measure",
    "SupportValues",
    "ValueLabels",
    "VariableTypes",
    "WeightedSample",
    "compute_fact_multipliers",
    "compute_feature_matrix",
    "compute_statistic_range",
    "fill_target",
    "parse_expression",
    "parse_fact",
    "solve_facts",
    "stack_bounds",
    "substitute_fixed_moments",
]
