"""Mutual information between two scores, by Kraskov, Stögbauer and Grassberger's first estimator.

scikit-learn gives the same values, but takes minutes over the pairs of a hundred concepts.
"""

from __future__ import annotations

import numpy as np
from scipy.special import digamma

from conceptleak.data.compiled import kernel
from conceptleak.data.types import Floats

NEIGHBOURS = 3


def continuous_information(first: Floats, second: Floats) -> float:
    """In nats, for two vectors without repeated values."""
    order = np.argsort(first)
    first, second = first[order], second[order]
    # Just inside the radius, so that rounding does not count the neighbour that set it.
    radii = _radii(first, second) * (1 - 1e-4)
    information = digamma(len(first)) + digamma(NEIGHBOURS)
    for values in (first, second):
        ordered = np.sort(values)
        upper = np.searchsorted(ordered, values + radii, "right")
        information -= digamma(upper - np.searchsorted(ordered, values - radii)).mean()
    return max(0.0, float(information))


@kernel
def _radii(ascending: Floats, other: Floats) -> Floats:
    """Each point's distance to its k-th nearest neighbour, in the maximum norm."""
    radii = np.empty(len(ascending))
    for point in range(len(ascending)):
        nearest = np.full(NEIGHBOURS, np.inf)
        for offset in range(1, len(ascending)):
            within_reach = False
            for rival in (point - offset, point + offset):
                if 0 <= rival < len(ascending):
                    gap = abs(ascending[rival] - ascending[point])
                    within_reach |= gap < nearest[-1]
                    distance = max(gap, abs(other[rival] - other[point]))
                    if distance < nearest[-1]:
                        place = NEIGHBOURS - 1
                        while place and distance < nearest[place - 1]:
                            nearest[place] = nearest[place - 1]
                            place -= 1
                        nearest[place] = distance
            if not within_reach:
                break
        radii[point] = nearest[-1]
    return radii
