"""The six shape measures of "Morpho-MNIST" (Castro, Tan, Kainz, Konukoglu and Glocker)."""

from __future__ import annotations

import math
import warnings
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage
from threadpoolctl import threadpool_limits

from conceptleak.data.arrays import to_numpy
from conceptleak.data.compiled import kernel
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.data.progress import track
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.datasets.skeleton import medial_axis

MEASURES = ("area", "length", "thickness", "slant", "width", "height")
SCALE = 4
_TRIMMED_INK = 0.01
_MNIST_SIDE = 28


def morphometrics(images: Any) -> pd.DataFrame:
    """Measure shapes drawn in bright ink on black.

    Args:
        images: (rows, height, width), or with one channel, or a single image, or MNIST's rows
            of 784. Values are 0 to 255, or floats from 0 to 1.

    Returns:
        A row per image: area (px²); length and thickness of the stroke, and width and height
        of the bounding parallelogram (px); slant (radians, positive for "/").

    Examples:
        >>> import numpy as np, conceptleak as cl
        >>> bar = np.zeros((28, 28), dtype=np.uint8)
        >>> bar[4:24, 12:16] = 255
        >>> round(cl.datasets.morphometrics(bar)["height"][0])
        20
    """
    stack = _as_stack(images)
    measures = np.empty((len(stack), len(MEASURES)))
    # The products are too small to gain from threads, and slow down badly on a busy machine.
    with threadpool_limits(1, user_api="blas"):
        for row, image in enumerate(track(stack, "Measuring images")):
            grey = enlarge(image)
            if grey.min() == grey.max():
                raise InputError(
                    f"images, index {row}: the image is blank, so it has no shape.\n"
                    "Drop it, or check that ink reaches towards 255 (or 1.0, for floats)."
                )
            measures[row] = _measure(grey)
    return pd.DataFrame(measures, columns=list(MEASURES))


def _as_stack(images: Any) -> Array:
    try:
        stack = to_numpy(images)
    except ValueError as error:
        raise InputError("The images differ in size. Measure each size by itself.") from error
    shape = stack.shape
    if stack.ndim == 2:
        flattened = shape[1] == _MNIST_SIDE**2
        stack = stack.reshape(-1, _MNIST_SIDE, _MNIST_SIDE) if flattened else stack[None]
    elif stack.ndim == 4 and 1 in (shape[1], shape[3]):
        stack = stack[:, 0] if shape[1] == 1 else stack[..., 0]
    if stack.ndim != 3 or min(stack.shape[1:]) < 4 or stack.dtype.kind not in "biuf":
        raise InputError(
            f"images has shape {shape} and type {stack.dtype}. "
            "Pass grey images as numbers, shaped (rows, height, width)."
        )
    if not len(stack):
        return stack
    low, high = stack.min(), stack.max()
    if not 0 <= low <= high <= 255:
        raise InputError(
            f"images has values from {low:g} to {high:g}. Pass 0 to 255, or floats from 0 to 1; "
            "undo any normalisation first."
        )
    if stack[:, [0, -1]].mean(dtype=np.float64) > (float(low) + float(high)) / 2:
        warnings.warn(
            "The images have bright borders, but ink is taken to be bright on black. "
            "If the ink is dark, invert them.",
            ConceptLeakWarning,
            stacklevel=3,
        )
    return stack.astype(np.float64) * 255 if high <= 1 else stack


@cache
def _operators(side: int) -> tuple[Floats, Floats]:
    """Cubic enlargement and blur along one axis, as matrices: far quicker than filtering."""
    units = np.eye(side)
    zoom = [ndimage.zoom(unit, SCALE, order=3, mode="mirror", grid_mode=True) for unit in units]
    blur = ndimage.gaussian_filter1d(np.eye(side * SCALE), SCALE / 3, axis=0, mode="reflect")
    return np.column_stack(zoom), blur


def enlarge(image: Array) -> Floats:
    """The working image: enlarged, blurred, and cut to whole grey levels."""
    (zoom_rows, blur_rows), (zoom_columns, blur_columns) = map(_operators, image.shape)
    large = np.clip(zoom_rows @ image @ zoom_columns.T, image.min(), image.max())
    # The allowance keeps a flat 255 from becoming 254 by rounding, which differs by machine.
    grey: Floats = np.floor(blur_rows @ large @ blur_columns.T + 1e-6)
    return grey


@cache
def _ties(shape: tuple[int, int]) -> Ints:
    # NumPy keeps the stream of RandomState fixed, so the measures never change with it.
    return np.random.RandomState(0).permutation(math.prod(shape)).reshape(shape)


def _measure(grey: Floats) -> tuple[float, ...]:
    mask = grey >= (grey.min() + grey.max()) / 2
    skeleton, squared_distances = medial_axis(mask, _ties(mask.shape))
    shear, ink_by_row, ink_by_column = _upright_profiles(grey)
    return (
        int(np.count_nonzero(mask)) / SCALE**2,
        _stroke_length(skeleton) / SCALE,
        2 * np.sqrt(squared_distances[skeleton]).mean() / SCALE,
        math.atan(-shear),
        _extent(ink_by_column) / SCALE,
        _extent(ink_by_row) / SCALE,
    )


def _stroke_length(skeleton: Bools) -> float:
    upper, lower = skeleton[:-1], skeleton[1:]
    count = np.count_nonzero
    straight = count(upper & lower) + count(skeleton[:, :-1] & skeleton[:, 1:])
    diagonal = count(upper[:, :-1] & lower[:, 1:]) + count(upper[:, 1:] & lower[:, :-1])
    return float(straight + math.sqrt(2) * diagonal)


@kernel
def _upright_profiles(grey: Floats) -> tuple[float, Floats, Floats]:
    """The shear, and the ink in each row and in each column once the shear is undone."""
    height, width = grey.shape
    by_row = np.zeros(height)
    ink = sum_x = sum_y = sum_xy = sum_yy = 0.0
    for y in range(height):
        moment = 0.0
        for x in range(width):
            by_row[y] += grey[y, x]
            moment += grey[y, x] * x
        ink += by_row[y]
        sum_x += moment
        sum_xy += moment * y
        sum_y += by_row[y] * y
        sum_yy += by_row[y] * y * y
    mean_y = sum_y / ink
    spread = sum_yy - sum_y * mean_y
    shear = (sum_xy - sum_x * mean_y) / spread if spread > 0 else 0.0

    # Undoing the shear can carry ink beyond the frame, so there is room on both sides.
    margin = int(abs(shear) * height) + 1
    by_column = np.zeros(width + 2 * margin)
    for y in range(height):
        shift = margin + math.floor(0.5 - shear * (y - mean_y))
        for x in range(width):
            by_column[x + shift] += grey[y, x]
    return shear, by_row, by_column


def _extent(ink: Floats) -> float:
    """The span that holds all the ink but a little at each end."""
    below = np.concatenate([[0], np.cumsum(ink)]) / ink.sum()
    start, end = np.interp([_TRIMMED_INK, 1 - _TRIMMED_INK], below, np.arange(len(below)))
    return float(end - start)
