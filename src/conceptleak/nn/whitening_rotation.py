"""A step among orthogonal matrices, along the Cayley curve of Wen and Yin (2013)."""

from __future__ import annotations

import math

import torch
from torch import Tensor

_ENOUGH_GAIN = 1e-4
_ENOUGH_FLATTENING = 0.9
_MOST_TRIES = 60
_AT_REST = 1e-7


def rotate_towards(rotation: Tensor, directions: Tensor) -> Tensor:
    """An orthogonal matrix with a larger ⟨directions, rotation⟩, or `rotation` if none is found.

    The step's length meets both Wolfe conditions. Both matrices are float64.
    """
    size = directions.norm()
    if size == 0:
        return rotation
    directions = directions / size
    skew = directions @ rotation.T - rotation @ directions.T
    if skew.norm() < _AT_REST:
        return rotation
    identity = torch.eye(len(rotation), dtype=rotation.dtype)
    start, start_slope = (directions * rotation).sum(), skew.square().sum() / 2

    length, too_short, too_long = 1.0, 0.0, math.inf
    for _ in range(_MOST_TRIES):
        half_step = length / 2 * skew
        moved: Tensor = torch.linalg.solve(identity - half_step, (identity + half_step) @ rotation)
        velocity = torch.linalg.solve(identity - half_step, skew @ (rotation + moved) / 2)
        if (directions * moved).sum() < start + _ENOUGH_GAIN * length * start_slope:
            too_long = length
        elif (directions * velocity).sum() > _ENOUGH_FLATTENING * start_slope:
            too_short = length
        else:
            return moved
        length = 2 * length if math.isinf(too_long) else (too_short + too_long) / 2
    return rotation
