"""Split criteria, and the scan of one sorted column for its best cut."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.types import Floats, Ints

# Gains this close, for each row, are tied: rounding must not choose between equal splits.
TIE = 1e-10
_ONE = np.uint64(1)


class Criterion(NamedTuple):
    """Impurity as a sum of one looked-up term for each class, so that a row moves in O(1)."""

    terms: Floats
    term_weights: Floats
    class_weights: Floats
    is_gini: bool
    is_weighted: bool


def make_criterion(
    name: str, n_rows: int, n_classes: int, class_weights: Floats | None = None
) -> Criterion:
    """`entropy` or `gini`, for nodes of up to `n_rows` rows."""
    weights = np.ones(n_classes) if class_weights is None else class_weights / class_weights.max()
    sizes = np.arange(n_rows + 1, dtype=np.float64)
    if name == "gini":
        return Criterion(sizes**2, weights**2, weights, True, class_weights is not None)
    terms = sizes * np.log2(np.maximum(sizes, 1))
    return Criterion(terms, weights, weights, False, class_weights is not None)


@kernel
def impurity(
    plain_term: float, weight: float, term_sum: float, is_gini: bool, is_weighted: bool
) -> float:
    """A node's impurity times its weight. `plain_term` is the term of its number of rows.

    Weighted entropy also has a part that is linear in the counts. It cancels in every gain.
    """
    if is_gini:
        return weight - term_sum / weight
    return (weight * math.log2(weight) if is_weighted else plain_term) - term_sum


@kernel
def best_cut(
    order: Ints, values: Floats, codes: Ints, counts: Ints, leaf_size: int, criterion: Criterion
) -> tuple[float, int]:
    """The best cut of rows that `order` sorts by `values`, with `counts` rows of each class.

    Gives the gain times the node's weight, and how many rows go left: 0 if no cut gains.
    """
    terms, term_weights, class_weights, is_gini, is_weighted = criterion
    n_rows = len(order)
    left = np.zeros(len(counts), dtype=np.int64)
    left_sum = right_sum = left_weight = weight = 0.0
    for code in range(len(counts)):
        right_sum += term_weights[code] * terms[counts[code]]
        weight += class_weights[code] * counts[code]
    whole = impurity(terms[n_rows], weight, right_sum, is_gini, is_weighted)

    best_gain, best_size = 0.0, 0
    tie = TIE * n_rows
    for size in range(1, n_rows - leaf_size + 1):
        # Unsigned indices spare the check for a negative one.
        row = np.uint64(order[size - 1])
        label = np.uint64(codes[row])
        moved = np.uint64(left[label])
        staying = np.uint64(counts[label] - left[label])
        left[label] += 1
        left_sum += term_weights[label] * (terms[moved + _ONE] - terms[moved])
        right_sum += term_weights[label] * (terms[staying - _ONE] - terms[staying])
        left_weight += class_weights[label]
        if size < leaf_size:
            continue
        gain = (
            whole
            - impurity(terms[size], left_weight, left_sum, is_gini, is_weighted)
            - impurity(terms[n_rows - size], weight - left_weight, right_sum, is_gini, is_weighted)
        )
        if gain > best_gain + tie and values[row] != values[order[size]]:
            best_gain, best_size = gain, size
    return best_gain, best_size


@kernel
def threshold_between(low: float, high: float) -> float:
    """A finite t with low <= t < high: the midpoint, wherever there is one."""
    if math.isinf(low):
        return 0.0 if math.isinf(high) else high - max(1.0, abs(high))
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low
