"""Finds the threshold that best divides a path's labels, and tests it on other rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.stats.residuals import residualise

# Decides validity: with fewer rows on a side, the held-out statistic is far from Student's t.
_FEWEST_PER_SIDE = 5
# Of the thresholds with this share of the best gain, the one with the fewest digits is taken.
# It decides only power.
_NEARLY_BEST = 0.995


@dataclass(frozen=True, eq=False)
class Cut:
    """A threshold on a column.

    Attributes:
        gain: The sum of squares that it explains.
        class_shift: For each class, how much commoner it is above the threshold than below.
        blank_is_above: The side of a blank (NaN): the one whose labels the blanks' are more like.
    """

    column: int
    threshold: float
    gain: float
    class_shift: Floats
    blank_is_above: bool = False

    def is_above(self, values: Array) -> Bools:
        return np.where(
            np.isnan(values), self.blank_is_above, values.astype(float) > self.threshold
        )


def best_cut(values: Array, concepts: Array, codes: Ints, n_classes: int) -> Cut | None:
    """The cut of (rows, columns) `values` that best explains what `concepts` leave of the labels.

    With r the residuals of the one-hot labels, a cut after i of n sorted rows explains
    |r_1 + ... + r_i|² · n / (i (n − i)) of their sum of squares.
    A feature that only restates a known concept explains nothing here. Blanks are left out.
    """
    n_rows, present = len(codes), np.unique(codes)
    if len(present) < 2 or n_rows < 2 * _FEWEST_PER_SIDE:
        return None
    residuals = residualise(codes[:, None] == present, concepts).astype(np.float64)
    residuals -= residuals.mean(axis=0)

    best = None
    for column in range(values.shape[1]):
        order = np.argsort(values[:, column], kind="stable")
        n_known = n_rows - int(np.isnan(values[:, column]).sum())
        if n_known < 2 * _FEWEST_PER_SIDE:
            continue
        known, blank = residuals[order[:n_known]], residuals[order[n_known:]]
        centre = known.mean(axis=0) if len(blank) else 0.0
        ordered = values[order[:n_known], column].astype(np.float64)
        sums = np.cumsum(known - centre, axis=0)[:-1]
        below = np.arange(1, n_known)
        weights = n_known / (below * (n_known - below))
        weights[np.minimum(below, n_known - below) < _FEWEST_PER_SIDE] = 0.0
        places = np.flatnonzero(ordered[:-1] < ordered[1:])
        gains = (sums[places] ** 2).sum(axis=1) * weights[places]
        if not len(gains) or gains.max() <= (best.gain * (1 + 1e-9) if best else 1e-6):
            continue
        top = int(gains.argmax())
        worse = np.flatnonzero(gains < _NEARLY_BEST * gains[top])
        first = worse[worse < top].max(initial=-1) + 1
        last = worse[worse > top].min(initial=len(gains)) - 1
        threshold = round_between(ordered[places[first]], ordered[places[last] + 1])
        class_shift = np.zeros(n_classes)
        class_shift[present] = -sums[places[top]]
        lower, upper = np.split(known, [places[top] + 1])
        blank_is_above = len(upper) > len(lower)
        if len(blank):
            to_lower, to_upper = (
                np.linalg.norm(side.mean(0) - blank.mean(0)) for side in (lower, upper)
            )
            blank_is_above = bool(to_upper < to_lower)
        best = Cut(column, threshold, float(gains[top]), class_shift, blank_is_above)
    return best


def round_between(low: float, high: float) -> float:
    """The number with the fewest digits in [low, high), above `low` where that can be."""
    if low < 0 < high:
        return 0.0
    middle = low / 2 + high / 2
    for digits in range(1, 18):
        if low < (rounded := float(f"{middle:.{digits}g}")) < high:
            return rounded
    return float(low)


def held_out_p_value(cut: Cut, above: Bools, concepts: Array, codes: Ints) -> float:
    """Whether new, independent rows differ as the cut says, given their true concepts.

    This is the generalised covariance test of Shah and Peters, one-sided.
    """
    if min(above.sum(), (~above).sum()) < _FEWEST_PER_SIDE:
        return 1.0
    residuals = residualise(np.column_stack([above, cut.class_shift[codes]]), concepts)
    products = residuals.prod(axis=1, dtype=np.float64)
    # Uncentred, so that the statistic is at most √rows, and a few rows cannot prove much.
    spread = np.sqrt(products @ products)
    return float(stdtr(len(codes) - 1, -products.sum() / spread)) if spread > 0 else 1.0
