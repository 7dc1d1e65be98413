"""The protocol of a stored feature matrix, of shape (rows, features)."""

from typing import Protocol

from leastbias.core.features.segments import Segments
from leastbias.types import FloatArray, IndexArray


class StoredFeatures(Protocol):
    """A feature matrix. The products and reductions apply to the result of `materialize`."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def chunk_row_count(self) -> int:
        """The number of rows to process at a time."""

    @property
    def is_dense(self) -> bool:
        """Whether a product costs in proportion to rows × features."""

    def select_rows(self, indices: IndexArray | slice) -> "StoredFeatures": ...

    def shift_columns(self, center: FloatArray) -> tuple["StoredFeatures", FloatArray]:
        """Return f − shift and the shift: `center`, or 0 where that would destroy sparsity."""

    def materialize(self) -> "StoredFeatures":
        """Return the same features with pending selections, shifts and conversions applied."""

    def to_dense(self) -> FloatArray: ...

    def get_column(self, index: int) -> FloatArray: ...

    def matvec(self, multipliers: FloatArray) -> FloatArray:
        """Return λ·f for each row. `multipliers` may have a column for each of several λ."""

    def rmatvec(self, weights: FloatArray) -> FloatArray:
        """Return Σ w f."""

    def compute_square_sums(self, weights: FloatArray | None) -> FloatArray:
        """Return Σ w f², where None stands for unit weights."""

    def compute_gram(self, weights: FloatArray, mean: FloatArray) -> FloatArray:
        """Return Σ w (f − mean)(f − mean)ᵀ, where `mean` is that of f under the weights."""

    def compute_segmented_gram(
        self, segments: Segments, probabilities: FloatArray, weights: FloatArray
    ) -> FloatArray:
        """Return the same about each group's mean, where `weights` are count × probability."""

    def compute_column_ranges(self) -> tuple[FloatArray, FloatArray]:
        """Return each feature's minimum and maximum."""
