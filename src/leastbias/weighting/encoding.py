"""The encoding of each row's levels of the margins as a few integer codes.

Margins with few levels are packed into one mixed-radix code. The codes of all packs combine into a
cell, and rows in the same cell have the same features.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastbias.core import CategoricalFeatures, DenseFeatures, FeatureBlock
from leastbias.parallel import map_parallel
from leastbias.types import BoolArray, FloatArray
from leastbias.weighting.levels import MissingPolicy, encode_levels
from leastbias.weighting.margins import Margin
from leastbias.weighting.table_view import TableView

Codes = Sequence[NDArray[Any]]

# The Hessian cross-tabulates each pair of packs, and a table of this size squared stays in cache.
_MAX_PACK_SIZE = 256
# The contrast matrix of a margin with more levels is sparse.
_MAX_DENSE_LEVELS = 1000
# Encoding fewer rows ends before a second thread would repay its start.
_MIN_PARALLEL_ROWS = 100_000
# Each sweep of proportional fitting costs less than a Newton step, and the first few gain as much.
_RAKING_SWEEP_COUNT = 4
# Keeps the weight of an empty cell positive, so that it can be divided by.
_MIN_CELL_WEIGHT = 1e-200


class MarginEncoding:
    """The features of margins that hold shares: one for each level.

    A level's feature is 1 in its rows. If missing values are ignored, it is the level's own share
    in a row without a value, which leaves the share of such rows free.

    Attributes
    ----------
    shares : ndarray
        The targets of all levels.
    level_slices : list of slice
        The levels of each margin among all.
    implied_indices : ndarray
        The largest level of each margin, whose share follows from the others.
    code_counts : list of int
        For each margin, its levels and any code for a missing value.
    packs : list of list of int
        The indices of the margins that share each packed code.
    contrasts : list of matrices
        For each pack, the features under each value of its code.
    """

    def __init__(self, margins: Sequence[Margin], missing: MissingPolicy) -> None:
        self.margins, self.missing = margins, missing
        self.column_names = [name for margin in margins for name in margin.column_names]
        self.shares = np.concatenate([np.zeros(0), *(margin.targets for margin in margins)])
        self.has_zero_shares = not self.shares.all()
        self.level_counts = [len(margin.levels) for margin in margins]
        self.level_slices = [slice(*ends) for ends in pairwise([0, *accumulate(self.level_counts)])]
        self.implied_indices = np.array(
            [levels.start + self.shares[levels].argmax() for levels in self.level_slices], np.intp
        )
        self.code_counts = [count + int(missing.is_ignored) for count in self.level_counts]
        self.packs: list[list[int]] = []
        self.pack_sizes: list[int] = []
        for index, code_count in enumerate(self.code_counts):
            if not self.packs or code_count * self.pack_sizes[-1] > _MAX_PACK_SIZE:
                self.packs.append([])
                self.pack_sizes.append(1)
            self.packs[-1].append(index)
            self.pack_sizes[-1] *= code_count
        self.cell_count = math.prod(self.pack_sizes)
        self.contrasts = [self._create_contrasts(pack) for pack in self.packs]

    @property
    def level_names(self) -> list[str]:
        return [name for margin in self.margins for name in margin.level_names]

    def get_codes(self, view: TableView) -> Codes:
        """Return each row's code in each pack."""

        def encode_packs() -> Codes:
            encode, indices = partial(self._encode_margin, view), range(len(self.margins))
            if len(view) > _MIN_PARALLEL_ROWS:
                digits = map_parallel(encode, indices)
            else:
                digits = list(map(encode, indices))
            return [sum((digits[i] for i in pack[1:]), digits[pack[0]]) for pack in self.packs]

        return view.get_cached((self, "codes"), encode_packs)

    def get_cells(self, view: TableView) -> NDArray[np.intp]:
        """Return each row's cell."""

        def combine_packs() -> NDArray[np.intp]:
            first, *others = self.get_codes(view)
            cells = first.astype(np.int32)
            for codes, size in zip(others, self.pack_sizes[1:], strict=True):
                cells *= size
                cells += codes
            return cells.astype(np.intp)

        return view.get_cached((self, "cells"), combine_packs)

    def unpack_codes(self, pack: Sequence[int]) -> Codes:
        """Return, for each margin of a pack, its level under each value of the pack's code."""
        return _unravel_codes(self._get_radices(pack))

    def append_levels(
        self, values: FloatArray, view: TableView
    ) -> DenseFeatures | CategoricalFeatures:
        """Return the features `values` of the view's rows, followed by those of the levels."""
        if not self.margins:
            return DenseFeatures(values)
        return CategoricalFeatures(DenseFeatures(values), self.get_codes(view), self.contrasts)

    def find_supported(self, codes: Codes) -> BoolArray:
        """Return the mask of the rows or cells that are in no level with a share of zero."""
        is_supported = np.ones(len(codes[0]), bool)
        for pack, pack_codes, contrasts in zip(self.packs, codes, self.contrasts, strict=True):
            is_zero = np.concatenate([self.margins[index].targets == 0 for index in pack])
            is_supported &= (contrasts @ is_zero.astype(float) == 0)[pack_codes]
        return is_supported

    def compute_prior(self, view: TableView) -> FloatArray | None:
        """Return the base weights, with zeros in the levels whose share is zero."""
        if not self.has_zero_shares:
            return view.base_weights
        base_weights = 1.0 if view.base_weights is None else view.base_weights
        return np.where(self.find_supported(self.get_codes(view)), base_weights, 0.0)

    @np.errstate(over="ignore", divide="ignore", invalid="ignore")  # the margins may conflict
    def estimate_multipliers(self, block: FeatureBlock) -> FloatArray:
        """Return the multipliers after a few sweeps of iterative proportional fitting."""
        assert isinstance(block.features, CategoricalFeatures)
        codes = block.features.materialize().codes
        weights = np.ones(block.row_count) if block.log_prior is None else np.exp(block.log_prior)
        factors = np.ones(len(self.shares))
        margins_by_pack = [
            [
                (self.margins[index].targets, factors[self.level_slices[index]], levels)
                for index, levels in zip(pack, self.unpack_codes(pack), strict=True)
            ]
            for pack in self.packs
        ]
        for _ in range(_RAKING_SWEEP_COUNT):
            for margins, pack_codes, size in zip(
                margins_by_pack, codes, self.pack_sizes, strict=True
            ):
                sums = initial_sums = np.bincount(pack_codes, weights, size) + _MIN_CELL_WEIGHT
                for shares, margin_factors, levels in margins:
                    ratios = shares / np.bincount(levels, sums)
                    margin_factors *= ratios
                    sums = sums * ratios[levels]
                weights *= (sums / initial_sums)[pack_codes]
        multipliers = np.log(factors[self.implied_indices].repeat(self.level_counts) / factors)
        return np.where(np.isfinite(multipliers), multipliers, 0.0)

    def _get_radices(self, margin_indices: Sequence[int]) -> tuple[int, ...]:
        return tuple(self.code_counts[index] for index in margin_indices)

    def _create_contrasts(self, pack: Sequence[int]) -> Any:
        if not self.missing.is_ignored and self.level_counts[pack[0]] <= _MAX_DENSE_LEVELS:
            return _create_indicators(self._get_radices(pack))
        contrasts = [self._create_margin_contrasts(index) for index in pack]
        if len(pack) == 1:
            return contrasts[0]
        pairs = zip(contrasts, self.unpack_codes(pack), strict=True)
        return np.hstack([matrix[levels] for matrix, levels in pairs])

    def _create_margin_contrasts(self, margin_index: int) -> Any:
        shares = self.margins[margin_index].targets
        missing_rows = [shares[None]] if self.missing.is_ignored else []
        if len(shares) <= _MAX_DENSE_LEVELS:
            return np.vstack([np.eye(len(shares)), *missing_rows])
        from scipy import sparse

        rows = [sparse.eye_array(len(shares)), *map(sparse.csr_array, missing_rows)]
        return sparse.vstack(rows, format="csr")

    def _encode_margin(self, view: TableView, margin_index: int) -> NDArray[Any]:
        """Return each row's level of one margin, times the margin's stride in its pack."""
        margin = self.margins[margin_index]
        pack = next(pack for pack in self.packs if margin_index in pack)
        stride = math.prod(self._get_radices(pack[pack.index(margin_index) + 1 :]))
        dtype: Any = np.int16 if self.code_counts[margin_index] <= _MAX_PACK_SIZE else np.int32
        return encode_levels(view, margin, self.missing, stride, dtype)


@lru_cache(64)
def _unravel_codes(radices: tuple[int, ...]) -> Codes:
    return np.unravel_index(np.arange(math.prod(radices)), radices)


@lru_cache(8)
def _create_indicators(radices: tuple[int, ...]) -> FloatArray:
    pairs = zip(radices, _unravel_codes(radices), strict=True)
    return np.hstack([np.eye(radix)[levels] for radix, levels in pairs])
