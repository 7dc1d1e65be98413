"""Convolution by FFT on a periodic grid, and the local filters that the package shares."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfftn, rfftn
from scipy.ndimage import uniform_filter

# Of shape (channels, *grid), usually float32. A map that all channels share has one channel.
Planes = NDArray[Any]
Spectra = NDArray[Any]  # their real-input FFTs

# Added to a denominator that may be zero. Its square still does not overflow when inverted.
TINY = 1e-18


@dataclass(frozen=True, eq=False)
class Convolution:
    """A periodic convolution over the last axes of an array, in that array's precision."""

    shape: tuple[int, ...]
    transfer64: Spectra  # H, the transfer function

    @cached_property
    def transfer(self) -> Spectra:
        return self.transfer64.astype(np.complex64)

    @cached_property
    def transfer_power(self) -> NDArray[np.float32]:
        """|H|²."""
        return np.abs(self.transfer) ** 2

    @cached_property
    def adjoint(self) -> "Convolution":
        return Convolution(self.shape, self.transfer64.conj())

    def transform(self, planes: Planes) -> Spectra:
        return rfftn(planes, axes=range(-len(self.shape), 0))

    def invert_transform(self, spectra: Spectra) -> Planes:
        return irfftn(spectra, self.shape)

    def apply(self, planes: Planes) -> Planes:
        spectra = self.transform(planes)
        spectra *= self.transfer if planes.dtype == np.float32 else self.transfer64
        return irfftn(spectra, self.shape, overwrite_x=True)


def convert_to_planes(image: NDArray[Any]) -> Planes:
    """Return (channels, rows, columns) for an image of (rows, columns[, channels])."""
    return np.moveaxis(np.atleast_3d(image), -1, 0)


def convert_to_image(planes: Planes, shape: tuple[int, ...]) -> NDArray[Any]:
    return np.moveaxis(planes, 0, -1).reshape(shape)


def compute_local_mean(planes: Planes, size: int, mode: str = "wrap") -> Planes:
    return uniform_filter(planes, size, mode=mode, axes=range(1, planes.ndim))


def estimate_ramp(plane: NDArray[Any], shape: tuple[int, ...] | None = None) -> NDArray[Any]:
    """Return a linear function on a grid of `shape`, from the rise between opposite edges."""
    rises = [np.median(plane.take(-1, axis) - plane.take(0, axis)) for axis in range(plane.ndim)]
    ramps = (
        np.arange(length, dtype=plane.dtype) * (rise / (side - 1))
        for rise, side, length in zip(rises, plane.shape, shape or plane.shape, strict=True)
    )
    return reduce(np.add.outer, ramps)


def inpaint_gaps(planes: Planes, is_valid: NDArray[np.bool_]) -> Planes:
    """Return `planes` with each invalid pixel interpolated smoothly from the valid ones."""
    if is_valid.all():
        return planes
    weights = np.broadcast_to(is_valid, planes.shape).astype(np.float32)
    return _inpaint_from_coarser_grid(np.where(is_valid, planes, np.float32(0)), weights)


def _inpaint_from_coarser_grid(sums: Planes, weights: Planes) -> Planes:
    means = sums / np.maximum(weights, TINY)
    if max(sums.shape[1:]) == 1:
        return means
    coarse = _inpaint_from_coarser_grid(_sum_pairs(sums), _sum_pairs(weights))
    for axis in range(1, sums.ndim):
        coarse = coarse.take(np.arange(sums.shape[axis]) // 2, axis)
        coarse = (np.roll(coarse, 1, axis) + np.roll(coarse, -1, axis) + 2 * coarse) / 4
    return np.where(weights > 0, means, coarse)


def _sum_pairs(planes: Planes) -> Planes:
    for axis in range(1, planes.ndim):
        planes = np.add.reduceat(planes, np.arange(0, planes.shape[axis], 2), axis)
    return planes


def compute_block_means(plane: NDArray[Any], size: int) -> NDArray[Any]:
    """Return the mean of each whole block of `size` pixels along every axis."""
    for axis, length in enumerate(plane.shape):
        blocks = np.moveaxis(plane, axis, 0)[: length // size * size]
        plane = np.moveaxis(blocks.reshape(-1, size, *blocks.shape[1:]).mean(axis=1), 0, axis)
    return plane
