"""Features known only by matrix-vector products."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Of shape (data, cells): a NumPy array, or anything else with `@` and `.T`.
Response = Any


@dataclass(frozen=True, eq=False)
class OperatorFeatures:
    """A matrix with `@` and `.T`, without the per-call cost of SciPy's `LinearOperator`."""

    shape: tuple[int, int]
    matvec: Callable[[Any], Any]
    rmatvec: Callable[[Any], Any]

    @property
    def T(self) -> "OperatorFeatures":
        return OperatorFeatures(self.shape[::-1], self.rmatvec, self.matvec)

    def __matmul__(self, vector: Any) -> Any:
        return self.matvec(vector)

    def __truediv__(self, divisor: float) -> "OperatorFeatures":
        return OperatorFeatures(
            self.shape, lambda v: self.matvec(v) / divisor, lambda v: self.rmatvec(v) / divisor
        )
