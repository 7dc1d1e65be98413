"""Features of categorical variables, held as integer codes and never as indicator columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastbias.core.features.dense import DenseFeatures
from leastbias.core.features.segments import Segments
from leastbias.core.settings import CHUNK_ELEMENTS
from leastbias.types import BoolArray, FloatArray, IndexArray

# Each row also has a logit and a probability, so fewer stored columns count as this many.
_MIN_EFFECTIVE_WIDTH = 4
# Cancellation leaves a level that all rows share this much variance, relative to its square.
_VARIANCE_ROUNDOFF = 1e-13


class _Variable(NamedTuple):
    codes: NDArray[Any]
    contrasts: Any
    columns: slice

    def sum_by_level(self, weights: FloatArray | None) -> Any:
        return np.bincount(self.codes, weights, self.contrasts.shape[0])


@dataclass(frozen=True, eq=False)
class CategoricalFeatures:
    """The columns [numeric, contrasts[0][codes[0]], contrasts[1][codes[1]], …].

    Each of `contrasts` is a NumPy or SciPy sparse matrix of shape (levels, its features).
    """

    numeric: DenseFeatures
    codes: Sequence[NDArray[Any]]
    contrasts: Sequence[Any]

    is_dense = False

    @cached_property
    def _column_stops(self) -> list[int]:
        return list(accumulate(part.shape[1] for part in (self.numeric, *self.contrasts)))

    @cached_property
    def _variables(self) -> list[_Variable]:
        columns = starmap(slice, pairwise(self._column_stops))
        return list(map(_Variable, self.codes, self.contrasts, columns))

    @property
    def shape(self) -> tuple[int, int]:
        return self.numeric.shape[0], self._column_stops[-1]

    @property
    def chunk_row_count(self) -> int:
        width = max(self._column_stops[0] + len(self.codes), _MIN_EFFECTIVE_WIDTH)
        # A chunk is long enough to outweigh its own Gram matrix.
        return max(CHUNK_ELEMENTS // width, self._column_stops[-1] ** 2)

    def select_rows(self, indices: IndexArray | slice) -> "CategoricalFeatures":
        codes = [codes[indices] for codes in self.codes]
        return CategoricalFeatures(self.numeric.select_rows(indices), codes, self.contrasts)

    def select_columns(self, mask: BoolArray) -> "CategoricalFeatures":
        """Return the features in `mask`, which must include all numeric ones."""
        contrasts = [contrasts[:, mask[columns]] for _, contrasts, columns in self._variables]
        return CategoricalFeatures(self.numeric, self.codes, contrasts)

    def shift_columns(self, center: FloatArray) -> tuple["CategoricalFeatures", FloatArray]:
        shift, numeric_count = np.zeros(len(center)), self._column_stops[0]
        if not numeric_count:
            return self, shift
        numeric, shift[:numeric_count] = self.numeric.shift_columns(center[:numeric_count])
        return CategoricalFeatures(numeric, self.codes, self.contrasts), shift

    def materialize(self) -> "CategoricalFeatures":
        codes = [codes.astype(np.intp, copy=False) for codes in self.codes]
        return CategoricalFeatures(self.numeric.materialize(), codes, self.contrasts)

    def to_dense(self) -> FloatArray:
        parts = [_to_array(contrasts[codes]) for codes, contrasts, _ in self._variables]
        return np.hstack([self.numeric.to_dense(), *parts])

    def get_column(self, index: int) -> FloatArray:
        return self.matvec(1.0 * (np.arange(self._column_stops[-1]) == index))

    def matvec(self, multipliers: FloatArray) -> FloatArray:
        numeric_count = self._column_stops[0]
        product = self.numeric.matvec(multipliers[:numeric_count]) if numeric_count else None
        for codes, contrasts, columns in self._variables:
            term = contrasts.dot(multipliers[columns]).take(codes, 0)
            product = term if product is None else np.add(product, term, out=product)
        assert product is not None
        return product

    def rmatvec(self, weights: FloatArray) -> FloatArray:
        sums = [self.numeric.rmatvec(weights)] if self._column_stops[0] else []
        for variable in self._variables:
            sums.append(variable.contrasts.T.dot(variable.sum_by_level(weights)))
        return np.concatenate(sums)

    def compute_square_sums(self, weights: FloatArray | None) -> FloatArray:
        sums = [self.numeric.compute_square_sums(weights)] if self._column_stops[0] else []
        for variable in self._variables:
            sums.append(variable.sum_by_level(weights) @ variable.contrasts**2)
        return np.concatenate(sums)

    def compute_gram(self, weights: FloatArray, mean: FloatArray) -> FloatArray:
        numeric_count = self._column_stops[0]
        numeric_mean = mean[:numeric_count]
        deviations = (self.numeric.values - numeric_mean).T * weights if numeric_count else ()
        upper = np.zeros((len(mean), len(mean)))
        for index, variable in enumerate(self._variables):
            codes, contrasts, columns = variable
            for numeric_index, values in enumerate(deviations):
                upper[numeric_index, columns] = variable.sum_by_level(values) @ contrasts
            weighted = contrasts.T * (variable.sum_by_level(weights) / 2)
            upper[columns, columns] = _to_array(weighted.dot(contrasts))
            for other in self._variables[index + 1 :]:
                shape = contrasts.shape[0], other.contrasts.shape[0]
                cells = np.bincount(codes * shape[1] + other.codes, weights, shape[0] * shape[1])
                products = contrasts.T.dot(cells.reshape(shape)) @ other.contrasts
                upper[columns, other.columns] = products
        gram, level_mean = upper + upper.T, mean.copy()
        level_mean[:numeric_count] = 0.0
        level_sums = np.add.reduce(weights) * level_mean
        gram -= level_sums[:, None] * level_mean
        if (is_constant := gram.diagonal() < _VARIANCE_ROUNDOFF * level_sums * level_mean).any():
            gram[is_constant], gram[:, is_constant] = 0.0, 0.0
        if numeric_count:
            gram[:numeric_count, :numeric_count] = self.numeric.compute_gram(weights, numeric_mean)
        return gram

    def compute_segmented_gram(
        self, segments: Segments, probabilities: FloatArray, weights: FloatArray
    ) -> FloatArray:
        dense = DenseFeatures(self.to_dense())
        return dense.compute_segmented_gram(segments, probabilities, weights)

    def compute_column_ranges(self) -> tuple[FloatArray, FloatArray]:
        minima, maxima = ([values] for values in self.numeric.compute_column_ranges())
        for variable in self._variables:
            present = variable.contrasts[np.flatnonzero(variable.sum_by_level(None))]
            minima.append(_to_array(present.min(axis=0)).ravel())
            maxima.append(_to_array(present.max(axis=0)).ravel())
        return np.concatenate(minima), np.concatenate(maxima)


def _to_array(matrix: Any) -> FloatArray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
