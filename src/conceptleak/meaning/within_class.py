"""Within-class AUC: among rows of one class, does a score rank those with its concept first?"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.findings.meaning import Interval
from conceptleak.meaning.known import KnownConcept

# Rows on the rarer side of their class. With fewer, the normal interval fails. Decides validity.
_FEWEST_CONTRASTS = 10


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs of one class with and without a concept. Adding pools levels or concepts.

    Attributes:
        counts: for each of all rows, the pairs that it is in.
        wins: those of them that the score ranks rightly, with ties as half.
        n_contrasts: the rows that are on the rarer side in their class.
    """

    counts: Floats
    wins: Floats
    n_contrasts: int

    def __add__(self, other: Pairs) -> Pairs:
        n_contrasts = self.n_contrasts + other.n_contrasts
        return Pairs(self.counts + other.counts, self.wins + other.wins, n_contrasts)

    def auc(self) -> Interval | None:
        """The variance is DeLong's, from each row's placement. The interval is on the logit."""
        if self.n_contrasts < _FEWEST_CONTRASTS:
            return None
        n_pairs = self.counts.sum() / 2
        area = float(self.wins.sum() / self.counts.sum())
        if not 0 < area < 1:
            # No pair went the other way: the rule of three bounds how often one would.
            ends = np.clip(area + np.array([-3, 3]) / self.n_contrasts, 0.0, 1.0)
        else:
            error = np.linalg.norm(self.wins - area * self.counts) / n_pairs / (area * (1 - area))
            ends = expit(logit(area) + ndtri([0.025, 0.975]) * error)
        return Interval(estimate=area, low=float(ends[0]), high=float(ends[1]))


def within_class_pairs(known: KnownConcept, n_rows: int) -> Pairs:
    counts, wins = np.zeros((2, n_rows))
    labels, n_contrasts = known.labels, 0
    for scores, is_present in zip(known.logits, known.is_present, strict=True):
        n_present = np.bincount(labels, is_present)
        n_absent = np.bincount(labels) - n_present
        if not (contrasts := int(np.minimum(n_present, n_absent).sum())):
            continue
        n_contrasts += contrasts
        opposed = np.where(is_present, n_absent[labels], n_present[labels])
        below = _opposed_below(scores, is_present, labels)
        counts[known.rows] += opposed
        wins[known.rows] += np.where(is_present, below, opposed - below)
    return Pairs(counts, wins, n_contrasts)


def _opposed_below(scores: Floats, is_present: Bools, labels: Ints) -> Floats:
    """For each row, those of its class on the other side with a lower score, with ties as half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    keys, below = labels * len(scores) + ranks, np.empty(len(scores))
    for side in (is_present, ~is_present):
        others = np.sort(keys[~side])
        ends = [np.searchsorted(others, keys[side], end) for end in ("left", "right")]
        below[side] = np.mean(ends, axis=0) - np.searchsorted(others, (keys - ranks)[side])
    return below
