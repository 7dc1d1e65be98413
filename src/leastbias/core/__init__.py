"""The convex core: arrays in, a verified solution or a proof of infeasibility out.

An application supplies an objective (a `LogPartition`) and a `Penalty` to a driver:
`maximize_entropy`, `maximize_entropy_on_nodes`, `maximize_likelihood`,
`maximize_latent_likelihood`, `solve_regularized` or `solve_regularized_primal`. Other packages
import only this module, and importing it does not import SciPy.
"""

# ruff: noqa: F401  (the imports under TYPE_CHECKING repeat `_EXPORTS` for static tools)

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leastbias.core.diagnostics.infeasibility import check_feasibility, find_irreducible_subset
    from leastbias.core.diagnostics.relaxation import compute_minimum_relaxation
    from leastbias.core.diagnostics.sensitivity import estimate_probability_error
    from leastbias.core.diagnostics.separation import (
        LOG_LIKELIHOOD_GAP,
        find_unidentified_directions,
    )
    from leastbias.core.drivers.entropy import (
        DualSolution,
        find_feasible_multipliers,
        maximize_entropy,
    )
    from leastbias.core.drivers.latent import LatentLikelihood, maximize_latent_likelihood
    from leastbias.core.drivers.likelihood import (
        LikelihoodEstimate,
        Regularization,
        compute_likelihood_supremum,
        maximize_likelihood,
    )
    from leastbias.core.drivers.quadrature import (
        NodeSolution,
        NodeStatus,
        maximize_entropy_on_nodes,
    )
    from leastbias.core.drivers.regularized import solve_regularized
    from leastbias.core.features.base import StoredFeatures
    from leastbias.core.features.blocks import FeatureBlock
    from leastbias.core.features.categorical import CategoricalFeatures
    from leastbias.core.features.dense import DenseFeatures
    from leastbias.core.features.operator import OperatorFeatures, Response
    from leastbias.core.features.segments import Segments, sum_by_label
    from leastbias.core.features.sources import (
        BlockSource,
        InMemorySource,
        PartitionMapper,
    )
    from leastbias.core.features.sparse import SparseFeatures
    from leastbias.core.features.streaming import StreamedSource
    from leastbias.core.linear_algebra import is_well_conditioned
    from leastbias.core.objectives.bounded import BoundedLogPartition
    from leastbias.core.objectives.conditional_logit import ConditionalLogit
    from leastbias.core.objectives.finite import FiniteLogPartition
    from leastbias.core.objectives.log_sum_exp import compute_weighted_moments
    from leastbias.core.objectives.matrix_exponential import (
        MatrixExponentialLogPartition,
        StateEvaluation,
        create_mixture,
    )
    from leastbias.core.objectives.poisson import PoissonObjective
    from leastbias.core.objectives.ratios import RatioBounds, RatioFunction
    from leastbias.core.objectives.separable import SeparableObjective, SeparableWeights
    from leastbias.core.optimize.fixed_point import AndersonAccelerator
    from leastbias.core.optimize.multiplicative import (
        PrimalIterate,
        PrimalProblem,
        iterate_primal,
        solve_regularized_primal,
    )
    from leastbias.core.optimize.multistart import MultistartResult, maximize_multistart
    from leastbias.core.optimize.newton import make_convergence_error
    from leastbias.core.penalty import Penalty
    from leastbias.core.protocols import (
        CostModel,
        Evaluation,
        Hessian,
        HessianOperator,
        LogPartition,
        RowEvaluation,
        SupportsFacialReduction,
        SupportsLinearMinimization,
        SupportsRowAccess,
        SupportsSubsampling,
    )
    from leastbias.core.scaling import FeatureScaling
    from leastbias.core.settings import (
        EPSILON,
        MAX_DENSE_HESSIAN_FEATURES,
        MAX_SERIAL_ELEMENTS,
        MAX_SMALL_ELEMENTS,
        OBJECTIVE_ROUNDOFF,
        TOLERANCE,
        SolverSettings,
    )

# Modules load on first use, so that a small problem does not pay for the other objectives.
_EXPORTS = {
    "diagnostics.infeasibility": ["check_feasibility", "find_irreducible_subset"],
    "diagnostics.relaxation": ["compute_minimum_relaxation"],
    "diagnostics.sensitivity": ["estimate_probability_error"],
    "diagnostics.separation": ["LOG_LIKELIHOOD_GAP", "find_unidentified_directions"],
    "drivers.entropy": [
        "DualSolution",
        "find_feasible_multipliers",
        "maximize_entropy",
    ],
    "drivers.latent": ["LatentLikelihood", "maximize_latent_likelihood"],
    "drivers.likelihood": [
        "LikelihoodEstimate",
        "Regularization",
        "compute_likelihood_supremum",
        "maximize_likelihood",
    ],
    "drivers.quadrature": ["NodeSolution", "NodeStatus", "maximize_entropy_on_nodes"],
    "drivers.regularized": ["solve_regularized"],
    "features.base": ["StoredFeatures"],
    "features.blocks": ["FeatureBlock"],
    "features.categorical": ["CategoricalFeatures"],
    "features.dense": ["DenseFeatures"],
    "features.operator": ["OperatorFeatures", "Response"],
    "features.segments": ["Segments", "sum_by_label"],
    "features.sources": ["BlockSource", "InMemorySource", "PartitionMapper"],
    "features.sparse": ["SparseFeatures"],
    "features.streaming": ["StreamedSource"],
    "linear_algebra": ["is_well_conditioned"],
    "objectives.bounded": ["BoundedLogPartition"],
    "objectives.conditional_logit": ["ConditionalLogit"],
    "objectives.finite": ["FiniteLogPartition"],
    "objectives.log_sum_exp": ["compute_weighted_moments"],
    "objectives.matrix_exponential": [
        "MatrixExponentialLogPartition",
        "StateEvaluation",
        "create_mixture",
    ],
    "objectives.poisson": ["PoissonObjective"],
    "objectives.ratios": ["RatioBounds", "RatioFunction"],
    "objectives.separable": ["SeparableObjective", "SeparableWeights"],
    "optimize.fixed_point": ["AndersonAccelerator"],
    "optimize.multiplicative": [
        "PrimalIterate",
        "PrimalProblem",
        "iterate_primal",
        "solve_regularized_primal",
    ],
    "optimize.multistart": ["MultistartResult", "maximize_multistart"],
    "optimize.newton": ["make_convergence_error"],
    "penalty": ["Penalty"],
    "protocols": [
        "CostModel",
        "Evaluation",
        "Hessian",
        "HessianOperator",
        "LogPartition",
        "RowEvaluation",
        "SupportsFacialReduction",
        "SupportsLinearMinimization",
        "SupportsRowAccess",
        "SupportsSubsampling",
    ],
    "scaling": ["FeatureScaling"],
    "settings": [
        "EPSILON",
        "MAX_DENSE_HESSIAN_FEATURES",
        "MAX_SERIAL_ELEMENTS",
        "MAX_SMALL_ELEMENTS",
        "OBJECTIVE_ROUNDOFF",
        "TOLERANCE",
        "SolverSettings",
    ],
}


def __getattr__(name: str) -> Any:
    for module_name, names in _EXPORTS.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module_name}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
