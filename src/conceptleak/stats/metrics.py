"""How well scores or predictions match the truth."""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Array, Floats


def mid_ranks(values: Floats) -> Floats:
    """How many values lie below each, with ties (itself among them) as half."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[which])


def auc(scores: Floats, truth: Array) -> float | None:
    """The chance that a positive row outscores a negative one, with ties as half."""
    positives, negatives = np.sort(scores[truth != 0]), np.sort(scores[truth == 0])
    if not (len(positives) and len(negatives)):
        return None
    below = sum(
        int(np.searchsorted(negatives, positives, side).sum()) for side in ("left", "right")
    )
    return below / (2 * len(positives) * len(negatives))
