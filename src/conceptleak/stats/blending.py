"""Stacking (Wolpert; Breiman): how much of each model's held-out logits to add up."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.stats.softmax import minimise, normalise, softmax

_TOLERANCE_NATS = 0.005
# The weights are few, so on large problems some of the rows are enough to set them.
_MOST_CELLS, _FEWEST_ROWS = 500_000, 2000


def blend(members: Sequence[Floats], weights: Floats, offset: Floats) -> Floats:
    """`offset` plus the weighted members, all of them (classes, rows) logits."""
    logits = offset.copy()
    for member, weight in zip(members, weights, strict=True):
        if weight:
            logits += np.float32(weight) * member
    return logits


def blend_weights(members: Sequence[Floats], offset: Floats, labels: Ints) -> Floats:
    """The weights, none negative, whose `blend` has the least log-loss.

    A member that does not help gets exactly 0. A standard normal prior keeps a weight finite where
    its member separates the classes.
    """
    if not members:
        return np.zeros(0)
    rows = slice(None, None, -(-len(labels) // max(_FEWEST_ROWS, _MOST_CELLS // len(offset))))
    terms = np.array([member[:, rows] for member in members], dtype=np.float32)
    offset, labels = np.ascontiguousarray(offset[:, rows], dtype=np.float32), labels[rows]
    # Centring changes no probability, and makes a member's square its curvature.
    initial = softmax(offset)
    terms -= np.einsum("mkn,kn->mn", terms, initial)[:, None]
    observed = terms[:, labels, np.arange(len(labels))].sum(axis=1, dtype=np.float64)
    flat = terms.reshape(len(terms), -1)

    def objective(weights: Floats) -> tuple[float, Floats]:
        logits = offset + (weights.astype(np.float32) @ flat).reshape(offset.shape)
        loss = normalise(logits).sum(dtype=np.float64) + (weights / 2 - observed) @ weights
        return float(loss), flat @ logits.ravel() - observed + weights

    def curvature() -> Floats:
        return np.asarray(np.square(flat) @ initial.ravel() + 1)

    return minimise(objective, np.zeros(len(terms)), curvature, _TOLERANCE_NATS, only_up=True)
