"""The eight EXIF orientations, which say how stored pixels are displayed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ORIENTATION_TAG = 274  # in EXIF and in TIFF
TOP_DOWN, BOTTOM_UP = 1, 4
# For each code: whether to transpose, and then the axes to reverse.
_TRANSFORMS: dict[int, tuple[bool, tuple[int, ...]]] = {
    1: (False, ()),
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}


def parse_orientation(tag_value: Any) -> int:
    """Return the code. Viewers treat a missing or invalid one as 1."""
    return int(tag_value) if tag_value in _TRANSFORMS else TOP_DOWN


def is_transposed(orientation: int) -> bool:
    return _TRANSFORMS[orientation][0]


def reorient_pixels(pixels: NDArray[Any], source: int, target: int) -> NDArray[Any]:
    """Return a view that displays under orientation `target` as `pixels` does under `source`."""
    if is_transposed(source):
        pixels = pixels.swapaxes(0, 1)
    pixels = np.flip(np.flip(pixels, _TRANSFORMS[source][1]), _TRANSFORMS[target][1])
    return pixels.swapaxes(0, 1) if is_transposed(target) else pixels


def reorient_index(
    index: tuple[int, int], shape: tuple[int, ...], source: int, target: int
) -> tuple[int, int]:
    """Return the row and column to which `reorient_pixels` moves the pixel at `index`."""
    indicator = np.zeros(shape[:2], bool)
    indicator[index] = True
    row, column = np.argwhere(reorient_pixels(indicator, source, target))[0]
    return int(row), int(column)
