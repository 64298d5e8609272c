"""CART in NumPy, for problems that are over sooner than a kernel compiles. The trees are equal."""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Array, Floats, Ints
from conceptleak.trees.repeated_scan import every_gain, prepare_scan
from conceptleak.trees.scan import TIE, Criterion, threshold_between
from conceptleak.trees.tree import NONE, uncompiled

# These decide only speed.
_MOST_CELLS, _MOST_LEAVES = 250_000, 100


def is_small(concepts: Array, leaf_size: int, criterion: Criterion) -> bool:
    is_plain = not (criterion.is_gini or criterion.is_weighted)
    return is_plain and concepts.size <= _MOST_CELLS and len(concepts) <= _MOST_LEAVES * leaf_size


def grow_small(
    values: Array, codes: Ints, n_hard: int, leaf_size: int
) -> tuple[Ints, Ints, Floats, Ints]:
    """Each node's left child, feature and threshold, and each row's leaf.

    `values` are (features, rows), with `n_hard` true columns first. Where scores follow, a split
    must gain, and the root's must be on a score.
    """
    nodes, leaf_of_row = [(NONE, 0, 0.0)], np.zeros_like(codes)
    for node, _ in enumerate(nodes):
        rows = np.flatnonzero(leaf_of_row == node)
        if len(rows) < 2 * leaf_size or (codes[rows] == codes[rows[0]]).all():
            continue
        here = values[:, rows]
        features = np.flatnonzero(here.min(axis=1) < here.max(axis=1))
        scan = prepare_scan(here[features], codes[rows], leaf_size)
        gains, tie = every_gain(scan, codes[rows]), TIE * len(rows)
        best = gains.max(initial=-np.inf)
        if best == -np.inf:
            continue
        index, last = divmod(int(np.argmax(gains >= best - tie)), len(rows))
        feature = int(features[index])
        if n_hard < len(values) and (best <= tie or (node == 0 and feature < n_hard)):
            continue
        low, high = here[feature, scan.order[index, last : last + 2]].tolist()
        threshold = uncompiled(threshold_between)(low, high) if feature >= n_hard else 0.0
        nodes[node] = (len(nodes), feature, threshold)
        leaf_of_row[rows] = len(nodes) + (here[feature] > low)
        nodes += [(NONE, 0, 0.0)] * 2
    left, feature_of_node, thresholds = map(np.array, zip(*nodes, strict=True))
    return left, feature_of_node, thresholds, leaf_of_row
