"""The threshold, or the set of levels, that best divides what the concepts leave of the labels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Bools, Floats

# Decides validity: with fewer rows on a side, the held-out statistic is far from Student's t.
FEWEST_PER_SIDE = 5
# Of the thresholds with this share of the best gain, the one with the fewest digits is taken.
# It decides only power.
_NEARLY_BEST = 0.995


@dataclass(frozen=True, eq=False)
class Cut:
    """A value passes if it is above `threshold`, or if there are `levels`, among them.

    Attributes:
        gain: the sum of squares that it explains.
        shift: for each class, how much commoner it is where the value passes.
        if_blank: whether a blank (NaN) passes. It goes with the side whose labels are more alike.
    """

    threshold: float
    gain: float
    shift: Floats
    if_blank: bool = False
    levels: tuple[int, ...] = ()

    def passes(self, values: Floats) -> Bools:
        known = np.isin(values, self.levels) if self.levels else values > self.threshold
        return np.where(np.isnan(values), self.if_blank, known)


def best_threshold(values: Floats, residuals: Floats) -> Cut | None:
    """With r the (rows, classes) residuals of one-hot labels, a cut after i of n sorted rows
    explains |r₁ + … + rᵢ|² · n ÷ (i (n − i)) of their sum of squares. Blanks are left out."""
    order, n_known = np.argsort(values, kind="stable"), int((~np.isnan(values)).sum())
    ordered, (known, blank) = values[order[:n_known]], np.split(residuals[order], [n_known])
    below = 1 + np.flatnonzero(ordered[:-1] < ordered[1:])
    below = below[np.minimum(below, n_known - below) >= FEWEST_PER_SIDE]
    if not len(below):
        return None
    sums = np.cumsum(known - known.mean(axis=0), axis=0, dtype=np.float64)[below - 1]
    gains = (sums**2).sum(axis=1) * n_known / (below * (n_known - below))
    top = int(gains.argmax())
    if gains[top] <= 1e-6:
        return None
    worse = np.flatnonzero(gains < _NEARLY_BEST * gains[top])
    first = worse[worse < top].max(initial=-1) + 1
    last = worse[worse > top].min(initial=len(gains)) - 1
    threshold = round_between(ordered[below[first] - 1], ordered[below[last]])
    lower, upper = np.split(known, [below[top]])
    if_blank = len(upper) > len(lower)
    if len(blank):
        apart = [np.linalg.norm(side.mean(axis=0) - blank.mean(axis=0)) for side in (lower, upper)]
        if_blank = bool(apart[1] < apart[0])
    return Cut(threshold, float(gains[top]), -sums[top], if_blank)


def best_levels(codes: Floats, residuals: Floats) -> Cut | None:
    """Levels are ordered along the first principal component of their mean residuals, and cut.

    The side with fewer levels passes, or else that of the first level.
    """
    known = ~np.isnan(codes)
    levels, index, counts = np.unique(codes[known], return_inverse=True, return_counts=True)
    if len(levels) < 2:
        return None
    sums = np.array([np.bincount(index, column) for column in residuals[known].T]).T
    direction = np.linalg.svd(sums / np.sqrt(counts)[:, None], full_matrices=False)[2][0]
    places, values = sums @ direction / counts, np.full(len(codes), np.nan)
    values[known] = places[index]
    if (cut := best_threshold(values, residuals)) is None:
        return None
    is_above = places > cut.threshold
    is_turned = (is_above.sum(), ~is_above[0]) > ((~is_above).sum(), is_above[0])
    # Any order of so many levels would explain this much by chance.
    gain = cut.gain - (len(levels) - 2) * float(residuals.var(axis=0).sum())
    chosen = tuple(levels[is_above != is_turned].astype(int).tolist())
    return Cut(0.5, gain, -cut.shift if is_turned else cut.shift, cut.if_blank != is_turned, chosen)


def round_between(low: float, high: float) -> float:
    """The number with the fewest digits in [low, high), above `low` where that can be."""
    if low < 0 < high:
        return 0.0
    middle = low / 2 + high / 2
    for digits in range(1, 18):
        if low < (rounded := float(f"{middle:.{digits}g}")) < high:
            return rounded
    return float(low)
