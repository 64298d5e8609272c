"""How well scores or predictions match the truth."""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Array, Floats, Ints


def dense_ranks(values: Floats) -> Ints:
    """How many distinct values lie below each."""
    return np.unique(values, return_inverse=True)[1]


def weight_below(ranks: Ints, weights: Array | None = None) -> Floats:
    """The count or the weight of the rows of lower rank, with ties (itself among them) as half."""
    counts = np.bincount(ranks, weights)
    return np.asarray((np.cumsum(counts) - counts / 2)[ranks])


def mid_ranks(values: Floats, weights: Array | None = None) -> Floats:
    return weight_below(dense_ranks(values), weights)


def auc(scores: Floats, positive: Array, negative: Array | None = None) -> float | None:
    """The chance that a positive outscores a negative, with ties as half; None without both.

    This is the Mann-Whitney U over the number of pairs.

    Args:
        positive: Whether each row is a positive; with `negative`, how many it stands for.
        negative: How many negatives each row stands for.
    """
    if negative is None:
        # Without weights no order need be kept, and sorting alone is several times as fast.
        positives, negatives = np.sort(scores[positive != 0]), np.sort(scores[positive == 0])
        n_pairs = len(positives) * len(negatives)
        wins = sum(np.searchsorted(negatives, positives, s).sum() for s in ("left", "right")) / 2
    else:
        n_pairs = positive.sum() * negative.sum()
        wins = positive @ mid_ranks(scores, negative)
    return float(wins / n_pairs) if n_pairs else None


def balanced_accuracy(n_right: Array, class_counts: Array) -> float:
    """The mean recall over the classes that have rows, from each class's counts."""
    present = class_counts > 0
    return float(np.mean(n_right[present] / class_counts[present]))
