"""A scene as a sum of hidden images: one of points, and cubic B-splines at spacings 2, 4, 8, ..."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[np.float32]

MAX_COARSEST_SIDE = 7  # knots; so few vary only across the whole tile
MAX_DENSE_SIDE = 160  # up to here BLAS is faster than a sparse product
SUBDIVISION_WEIGHTS = np.array([6, 4, 1, 0], np.float32) / 8  # by distance from the knot


def _count_knots(side: int) -> int:
    """Return how many splines at twice the spacing overlap `side` samples."""
    return (side + 5) // 2


@lru_cache(64)
def _create_subdivision(side: int) -> tuple[Any, Any]:
    """Return the matrix that halves the spacing of knots, and its transpose scaled to a mean."""
    distances = np.abs(np.arange(side)[:, None] + 2 - 2 * np.arange(_count_knots(side)))
    matrix = SUBDIVISION_WEIGHTS[np.minimum(distances, 3)]
    if side > MAX_DENSE_SIDE:
        return csr_array(matrix), csr_array(matrix.T / 2)
    return matrix, np.ascontiguousarray(matrix.T / 2)


def _multiply_along_axis(matrix: Any, array: Array, axis: int) -> Array:
    swapped = array.swapaxes(0, axis)
    product = matrix @ swapped.reshape(len(swapped), -1)
    return product.reshape(-1, *swapped.shape[1:]).swapaxes(0, axis)


class Pyramid:
    """The hidden images of one grid, concatenated into a vector of surface brightnesses."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shapes = [shape]
        while max(self.shapes[-1]) > MAX_COARSEST_SIDE:
            self.shapes.append(tuple(map(_count_knots, self.shapes[-1])))
        self.sizes = [int(np.prod(shape)) for shape in self.shapes]
        ends = np.cumsum(self.sizes).tolist()
        self.spans = [slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]
        # In pixels, of the basis function of each entry.
        self.areas = self.repeat_by_scale(2.0 ** (len(shape) * np.arange(len(self.shapes))))

    def split_scales(self, hidden: Array) -> list[Array]:
        """Return a view of each hidden image, from the finest."""
        pairs = zip(self.spans, self.shapes, strict=True)
        return [hidden[span].reshape(shape) for span, shape in pairs]

    def repeat_by_scale(self, values: NDArray[Any]) -> Array:
        return np.repeat(values.astype(np.float32), self.sizes)

    def upsample(self, image: Array, shape: tuple[int, ...]) -> Array:
        # The first axis comes last, so that the largest product needs no transposition.
        for axis in reversed(range(len(shape))):
            image = _multiply_along_axis(_create_subdivision(shape[axis])[0], image, axis)
        return image

    def synthesize(self, hidden: Array) -> Array:
        """Return the scene: the sum of all the hidden images on the finest grid."""
        *finer_images, scene = self.split_scales(hidden)
        for image in reversed(finer_images):
            scene = self.upsample(scene, image.shape)
            scene += image
        return scene

    def analyze(self, image: Array) -> Array:
        """Return the mean of `image` under each basis function.

        This is the adjoint of `synthesize`, divided by the functions' areas.
        """
        means = np.empty(self.spans[-1].stop, np.float32)
        finest, *coarser_views = self.split_scales(means)
        finest[...] = image
        for view in coarser_views:
            for axis, side in enumerate(image.shape):
                image = _multiply_along_axis(_create_subdivision(side)[1], image, axis)
            view[...] = image
        return means
