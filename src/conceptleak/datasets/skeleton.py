"""The distance map and medial axis of a binary image."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import ndimage

from conceptleak.data.compiled import kernel
from conceptleak.data.types import Bools, Ints


def medial_axis(mask: Bools, ties: Ints) -> tuple[Bools, Ints]:
    """The skeleton of `mask`, and each pixel's squared distance to the background.

    Pixels are peeled off from the outside in, corners last, unless that would cut the shape
    or shorten a line. `ties` gives each pixel a distinct rank below `mask.size`, which orders
    those that are otherwise alike.
    """
    squared = _squared_distances(mask)
    shape = np.pad(mask, 1).view(np.uint8)
    rows, columns = np.nonzero(mask)
    by_threes = shape[:-2] + shape[1:-1] + shape[2:]
    empty_neighbours = 9 - sum(by_threes[rows, columns + across] for across in range(3))
    depth = squared[rows, columns] * 10 + empty_neighbours
    order = np.argsort(depth * mask.size + ties[rows, columns])
    _peel(shape, rows[order], columns[order], _kept_patterns())
    return shape[1:-1, 1:-1].view(np.bool_), squared


@cache
def _kept_patterns() -> Bools:
    """For each 3×3 neighbourhood, as nine bits, whether its centre has to stay."""
    kept = np.zeros(512, dtype=np.bool_)
    for pattern in range(512):
        pixels = (pattern >> np.arange(9) & 1).reshape(3, 3)
        pixels[1, 1] = 0
        n_pieces = ndimage.label(pixels, np.ones((3, 3)))[1]
        kept[pattern] = pixels.sum() < 2 or n_pieces != 1
    return kept


@kernel
def _peel(padded: Ints, rows: Ints, columns: Ints, kept: Bools) -> None:
    for pixel in range(len(rows)):
        row, column, pattern = rows[pixel], columns[pixel], 0
        for down in range(3):
            for across in range(3):
                pattern |= padded[row + down, column + across] << (3 * down + across)
        padded[row + 1, column + 1] = kept[pattern]


@kernel
def _squared_distances(mask: Bools) -> Ints:
    """Exact: first along each column, then outwards along the row while that can still help."""
    height, width = mask.shape
    vertical = np.empty((height, width), dtype=np.int64)
    for row in range(height):
        for column in range(width):
            above = vertical[row - 1, column] if row else height + width
            vertical[row, column] = above + 1 if mask[row, column] else 0
    for row in range(height - 2, -1, -1):
        for column in range(width):
            vertical[row, column] = min(vertical[row, column], vertical[row + 1, column] + 1)

    squared = np.empty((height, width), dtype=np.int64)
    for row in range(height):
        for column in range(width):
            best = vertical[row, column] ** 2
            step = 1
            while step * step < best:
                if column >= step:
                    best = min(best, step * step + vertical[row, column - step] ** 2)
                if column + step < width:
                    best = min(best, step * step + vertical[row, column + step] ** 2)
                step += 1
            squared[row, column] = best
    return squared
