"""The false discovery rate."""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Floats


def q_values(p_values: Floats) -> Floats:
    """Benjamini–Hochberg: rejecting where q ≤ α holds the false discovery rate at α."""
    order = np.argsort(p_values)[::-1]
    ranks = np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(p_values[order] * len(order) / ranks)
    return adjusted
