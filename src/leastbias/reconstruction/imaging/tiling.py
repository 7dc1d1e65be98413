"""An image cut into overlapping tiles, each on a padded grid that fits the processor's cache."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len

from leastbias.reconstruction.imaging.convolution import Convolution, Planes
from leastbias.reconstruction.imaging.estimation.normalization import Observation
from leastbias.reconstruction.imaging.psf import Psf
from leastbias.types import FloatArray

MAX_TILE_SIDE = 768
MIN_OVERLAP = 32  # pixels, beyond twice the size of the PSF
BLEND_EXPONENT = 6.0  # a tile has almost no weight near its own edge, where it lacks data


class GridLayout(NamedTuple):
    """What a solver needs of the padded grid."""

    gap: int = 0  # pixels between opposite edges, beyond the size of the PSF
    multiple: int = 1  # each side is a multiple of this


@dataclass(frozen=True, eq=False)
class Tile:
    """Part of an `Observation`, with a margin in which light enters from outside.

    The margin is wide enough that the periodic convolution wraps no light into the data.
    """

    observation: Observation
    region: tuple[slice, ...]  # in the image, without the channel axis
    interior: tuple[slice, ...]  # the same pixels on the grid, with the channel axis
    blend_profiles: tuple[FloatArray, ...]  # along each axis; overlapping tiles' sum to 1
    psf: Psf
    convolution: Convolution

    @cached_property
    def data(self) -> Planes:
        return self.extract_planes(self.observation.data, "symmetric")

    @cached_property
    def weights(self) -> Planes:
        weights = self.extract_planes(self.observation.weights, "constant")
        for plane in weights:
            if not plane.any():  # inside a gap larger than the tile, fit the inpainted values
                plane[self.interior[1:]] = 1
        return weights

    @cached_property
    def censoring(self) -> Planes | None:
        censoring = self.extract_planes(self.observation.censoring, "constant")
        return censoring if censoring.any() else None

    @property
    def is_valid(self) -> NDArray[np.bool_]:
        return self.weights > 0

    @property
    def blend_weights(self) -> FloatArray:
        return reduce(np.multiply.outer, self.blend_profiles)

    def extract_planes(self, planes: Planes, mode: str) -> Planes:
        """Return the tile's part of the observation's `planes`, padded to the grid."""
        return self.pad_to_grid(planes[(slice(None), *self.region)], mode)

    def pad_to_grid(self, planes: Planes, mode: str) -> Planes:
        spans = zip(self.interior[1:], self.convolution.shape, strict=True)
        widths = [(0, 0), *((span.start, side - span.stop) for span, side in spans)]
        return np.pad(planes, widths, mode)  # type: ignore[call-overload]

    def compute_residual(self, predicted: Planes) -> Planes:
        """Return data − `predicted`, or 0 where the prediction passes a censored datum."""
        residual = self.data - predicted
        if self.censoring is not None:
            residual *= self.censoring * residual >= 0
        return residual


class TileFit(NamedTuple):
    """A maximum-entropy fit on the grid of one tile, in its units except for `alpha`."""

    default_model: Planes
    scene: Planes
    alpha: float


def cut_tiles(
    observation: Observation, psf: Psf, layout: GridLayout, max_side: int = MAX_TILE_SIDE
) -> Iterator[Tile]:
    spans, shape, interior = [], [], [slice(None)]
    for side, size, origin in zip(
        observation.data.shape[1:], psf.values.shape, psf.origin, strict=True
    ):
        spans.append(_divide_axis(side, 2 * size + MIN_OVERLAP, max_side))
        length = len(spans[-1][0][1])
        block_count = math.ceil((length + size - 1 + layout.gap) / layout.multiple)
        shape.append(layout.multiple * next_fast_len(block_count, real=layout.multiple == 1))
        start = size - 1 - origin + (shape[-1] - length - size + 1) // 2
        interior.append(slice(start, start + length))
    convolution = psf.create_convolution(tuple(shape))
    for tile_spans in product(*spans):
        region, profiles = zip(*tile_spans, strict=True)
        yield Tile(observation, region, tuple(interior), profiles, psf, convolution)


def _divide_axis(side: int, overlap: int, max_side: int) -> list[tuple[slice, FloatArray]]:
    """Return spans of equal length that cover an axis, each with its blend weights."""
    count = max(1, math.ceil((side - overlap) / max(max_side - overlap, 3 * overlap)))
    length = math.ceil((side + (count - 1) * overlap) / count)
    starts = np.linspace(0, side - length, count).astype(int).tolist()
    spans = [slice(start, start + length) for start in starts]
    profile = np.minimum(np.arange(length, 0, -1), np.arange(length) + 1) ** BLEND_EXPONENT
    total = np.zeros(side)
    for span in spans:
        total[span] += profile
    return [(span, profile / total[span]) for span in spans]


def blend_tiles(tiles: Sequence[Tile], scenes: Sequence[Planes], light: Planes) -> Planes:
    """Return an array like `light` that holds the tiles' `scenes`, in units of light.

    A channel that no tile covers is constant, and keeps its value.
    """
    blended = np.zeros_like(light)
    for index in set(range(len(light))).difference(*(tile.observation.channels for tile in tiles)):
        blended[index] = np.nanmax(light[index])
    for tile, scene in zip(tiles, scenes, strict=True):
        observation = tile.observation
        values = scene[tile.interior] * np.float64(observation.unit) + observation.floors
        for index, plane in zip(observation.channels, values * tile.blend_weights, strict=True):
            blended[index][tile.region] += plane
    return blended
