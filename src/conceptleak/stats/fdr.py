"""Corrections for many tests.

`scipy.stats` has the first, but importing it takes longer than a small audit does.
"""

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


def holm(p_values: Floats) -> Floats:
    """Holm's adjustment: rejecting where it is at most α makes any false rejection that rare."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted.round(12), 1.0)
