"""Thin straight ridges of probability, which a product of meshes alone would not resolve."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastbias.facts import Columns, Expression
from leastbias.facts.expressions import (
    apply_operation,
    combine_terms,
    make_column,
    subtract_constant,
)
from leastbias.types import FloatArray

# Cuts on each side of a ridge, in standard deviations: for a normal, and for heavier tails.
_NORMAL_OFFSETS, _HEAVY_TAIL_OFFSETS = (0, 4, 9), (0, 4, 9, 25, 70)
# Nodes with less than this fraction of the largest probability do not affect the regression.
_MIN_RELATIVE_PROBABILITY = 1e-12
# The product rule resolves a larger relative residual, which is a correlation below 0.989.
_MAX_RELATIVE_RESIDUAL = 0.15
# Nodes that have yet to resolve the ridge may all lie on one line.
_MIN_RELATIVE_RESIDUAL = 1e-9
# Existing cuts still fit a ridge that has moved by fewer standard deviations than this, and
# whose width has changed by a factor in this range.
_MAX_SHIFT, _MIN_WIDTH_RATIO, _MAX_WIDTH_RATIO = 0.5, 0.7, 1.15


class Ridge(NamedTuple):
    """A variable has the standard deviation `std` about a `line` in the variables before it."""

    line: Expression
    std: float
    offsets: tuple[int, ...] = _NORMAL_OFFSETS

    def create_cuts(self, name: str) -> list[Expression]:
        offsets = sorted({sign * offset for offset in self.offsets for sign in (-1, 1)})
        residual = apply_operation("-", make_column(name), self.line)
        return [subtract_constant(residual, offset * self.std) for offset in offsets]

    def add_tail_cuts(self) -> "Ridge":
        return self._replace(offsets=_HEAVY_TAIL_OFFSETS)

    def is_close(self, other: "Ridge", columns: Columns, p: FloatArray) -> bool:
        difference = apply_operation("-", other.line, self.line).evaluate_without_warnings(columns)
        shift = p @ np.abs(np.asarray(difference))
        is_similar = _MIN_WIDTH_RATIO < other.std / self.std < _MAX_WIDTH_RATIO
        return bool(shift < _MAX_SHIFT * self.std and is_similar)


def fit_ridge(
    columns: Columns, p: FloatArray, name: str, predictors: Sequence[str]
) -> Ridge | None:
    """Regress a variable on `predictors`, and return the line if it explains nearly all."""
    is_likely = p > _MIN_RELATIVE_PROBABILITY * p.max()
    p = p[is_likely]
    points = np.array([np.asarray(columns[key])[is_likely] for key in (*predictors, name)])
    means = points @ p / p.sum()
    points = (points - means[:, None]) * np.sqrt(p)
    stds = np.linalg.norm(points, axis=1)
    if not (stds > 0).all():
        return None
    points /= stds[:, None]
    slopes = np.linalg.lstsq(points[:-1].T, points[-1])[0]
    residual = max(float(np.linalg.norm(points[-1] - slopes @ points[:-1])), _MIN_RELATIVE_RESIDUAL)
    if residual > _MAX_RELATIVE_RESIDUAL:
        return None
    centered = map(subtract_constant, map(make_column, predictors), means)
    line = combine_terms(tuple(zip(slopes * stds[-1] / stds[:-1], centered, strict=True)))
    return Ridge(subtract_constant(line, -means[-1]), residual * stds[-1])
