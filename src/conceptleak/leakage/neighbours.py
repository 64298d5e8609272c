"""Mutual information from the distances to nearest neighbours.

scikit-learn gives the same values, but takes minutes over the pairs of a hundred concepts.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import digamma

from conceptleak.data.compiled import kernel
from conceptleak.data.types import Floats, Ints

NEIGHBOURS = 3


def continuous_information(first: Floats, second: Floats) -> float:
    """In nats, for vectors without ties: Kraskov, Stögbauer and Grassberger's first estimator."""
    order = np.argsort(first)
    first, second = first[order], second[order]
    radii = _radii(first, second)
    information = digamma(len(first)) + digamma(NEIGHBOURS)
    for values in (first, second):
        information -= digamma(_count_nearer(np.sort(values), values, radii)).mean()
    return max(0.0, float(information))


def mixed_information(values: Floats, codes: Ints) -> float:
    """I(values; classes) in nats, as ψ(n) + mean of ψ(k) − ψ(rows of the class) − ψ(m).

    m rows of any class are nearer to a row than the k-th of its own (Ross, "Mutual Information
    between Discrete and Continuous Data Sets", 2014). scikit-learn's version loses the distances
    between near-equal values of a rare class, and then finds information in a constant.
    """
    has_peers = np.bincount(codes)[codes] > 1
    values, codes = values[has_peers], codes[has_peers]
    ordered, terms = np.sort(values), []
    for code in np.unique(codes):
        members = np.sort(values[codes == code])
        k = min(NEIGHBOURS, len(members) - 1)
        around = sliding_window_view(np.pad(members, k, constant_values=np.inf), 2 * k + 1)
        radii = np.sort(np.abs(around - members[:, None]), axis=1)[:, k]
        nearer = _count_nearer(ordered, members, radii)
        terms.append(digamma(k) - digamma(len(members)) - digamma(nearer))
    return max(0.0, float(digamma(len(values)) + np.concatenate(terms).mean())) if terms else 0.0


@kernel
def _count_nearer(ascending: Floats, points: Floats, radii: Floats) -> Ints:
    """How many values are strictly within each point's radius, itself always among them.

    The bisection compares differences, as the radii are: point ± radius would round, and saturated
    probabilities lie close enough together for that to change the estimate.
    """
    counts = np.empty(len(points), dtype=np.int64)
    for index in range(len(points)):
        ends = [0, 0]
        for side in range(2):
            low, high = 0, len(ascending)
            while low < high:
                middle = (low + high) // 2
                gap = ascending[middle] - points[index]
                if gap < radii[index] if side else gap <= -radii[index]:
                    low = middle + 1
                else:
                    high = middle
            ends[side] = low
        counts[index] = max(1, ends[1] - ends[0])
    return counts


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
