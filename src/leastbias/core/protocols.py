"""What an objective provides to the drivers.

`LogPartition` is required. Each capability protocol is optional, and its docstring states the
consequence of leaving it out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, runtime_checkable

from leastbias.core.features.blocks import FeatureBlock
from leastbias.core.features.sources import BlockSource
from leastbias.core.scaling import FeatureScaling
from leastbias.types import FloatArray

# Without other information, a quasi-Newton step must divide the residual by this.
DEFAULT_HESSIAN_REFRESH_RATIO = 1.5


class HessianOperator(NamedTuple):
    """A Hessian too large to form: its product with a vector, and its approximate diagonal."""

    matvec: Callable[[FloatArray], FloatArray]
    diagonal: FloatArray


Hessian = FloatArray | HessianOperator


@dataclass(eq=False, repr=False)
class Evaluation:
    """A smooth convex function at one point.

    Attributes
    ----------
    value : float
        ln Z. It is not finite outside the function's domain.
    gradient : ndarray
        −E[f].
    compute_hessian : callable
        Returns Cov[f]. It is called only when a step needs it.
    """

    value: float
    gradient: FloatArray
    compute_hessian: Callable[[], Hessian]


@dataclass(eq=False, repr=False)
class RowEvaluation(Evaluation):
    """The evaluation of an objective over rows, which also gives each row's probability."""

    compute_probabilities: Callable[[], FloatArray]
    compute_log_probabilities: Callable[[], FloatArray]


class CostModel(NamedTuple):
    """The relative costs from which the driver chooses its Hessian strategy.

    Attributes
    ----------
    is_small : bool
        The diagnostics cost as much as a minimization, so one is first tried without them.
    has_costly_hessian : bool
        BFGS updates replace most Hessians.
    has_cheap_products : bool
        Dozens of Hessian-vector products cost less than a factorization.
    needs_exact_hessian : bool
        Every step uses the exact Hessian, even after a warm start has estimated it.
    has_many_vertices : bool
        A projection on the attainable set needs too many extreme points, or a subsample's are not
        attainable. Conflicts are then found by minimizing the dual.
    hessian_refresh_ratio : float
        The Hessian is recomputed when a BFGS step fails to divide the residual by this.
    """

    is_small: bool = False
    has_costly_hessian: bool = False
    has_cheap_products: bool = False
    needs_exact_hessian: bool = False
    has_many_vertices: bool = False
    hessian_refresh_ratio: float = DEFAULT_HESSIAN_REFRESH_RATIO


class LogPartition(Protocol):
    """The function  ln Z(λ) = ln Σ m exp(−λ·(f − center))  of some model."""

    @property
    def scaling(self) -> FeatureScaling: ...

    @property
    def cost_model(self) -> CostModel: ...

    @property
    def lower_bound(self) -> float:
        """A value that the dual does not go below if the constraints are feasible; may be -inf."""

    def evaluate(self, multipliers: FloatArray) -> Evaluation: ...


@runtime_checkable
class SupportsLinearMinimization(Protocol):
    """Without it, infeasibility is proved by `lower_bound`, and no nearest targets are given."""

    def find_extreme_points(self, direction: FloatArray) -> FloatArray:
        """Return attainable E[f] − center as rows, including one that minimizes direction·E[f]."""


@runtime_checkable
class SupportsFacialReduction(Protocol):
    """Without it or `SupportsRowAccess`, boundary targets give tiny probabilities, not zeros."""

    def restrict_to_face(
        self, multipliers: FloatArray, direction: FloatArray
    ) -> LogPartition | None:
        """Return the objective on the support that remains along multipliers + t·direction, t → ∞.

        `multipliers` are already far along that ray. Return None if no outcome vanishes.
        """


@runtime_checkable
class SupportsSubsampling(Protocol):
    """Without it, there is no warm start."""

    def draw_subsample(self) -> LogPartition | None:
        """Return the objective on a subset of the outcomes, or None if that saves no time."""


@runtime_checkable
class SupportsRowAccess(LogPartition, Protocol):
    """An objective whose outcomes can be enumerated. It returns a `RowEvaluation`.

    For streamed rows that is a `RatioEvaluation`. Without this capability there is no whitening,
    and collinearity is detected from the Hessian, to half as many digits.
    """

    @property
    def source(self) -> BlockSource: ...

    @property
    def allows_zero_probability(self) -> bool: ...

    def replace_source(self, source: BlockSource, scaling: FeatureScaling) -> Self:
        """Return the same kind of objective on a subset of the rows, or on other columns."""

    def create_row_classifier(
        self, multipliers: FloatArray, evaluation: Evaluation, min_probability: float
    ) -> Callable[[FeatureBlock], FloatArray]:
        """Return a function that labels each row: 1 negligible, −1 at its upper bound, else 0."""
