"""The sub-tree below each path: CART on presorted scores, beside the true concepts."""

from __future__ import annotations

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.trees.scan import TIE, Criterion, best_cut, threshold_between
from conceptleak.trees.small import grow_small, is_small
from conceptleak.trees.tree import NONE, Tree, from_pairs


def grow_subtrees(
    scores: Floats,
    concepts: Array,
    codes: Ints,
    path_of_row: Ints,
    allowed: Bools,
    schema: ConceptSchema,
    leaf_size: int,
    criterion: Criterion,
    first_column: int = 0,
) -> Tree:
    """A forest with one tree for each path; a lone leaf unless the best first split is leaky.

    `allowed` is (paths, concepts): whose scores a path's sub-tree may read. Those scores start at
    `first_column` of `scores`.
    """
    columns = schema.columns_by_name
    allowed = allowed[:, schema.concept_of_column[columns]]
    is_quick, n_nodes = is_small(concepts, leaf_size, criterion), len(allowed)
    left = np.full(n_nodes + 2 * (len(codes) // leaf_size), NONE)
    column, threshold = np.zeros_like(left), np.zeros(len(left))
    is_leaky, leaf_of_row = np.zeros(len(left), dtype=np.bool_), path_of_row.copy()
    # NumPy sorts narrow integers by their digits.
    by_path = path_of_row.astype(np.min_scalar_type(n_nodes)).argsort(kind="stable")
    bounds = np.append(0, np.bincount(path_of_row, minlength=n_nodes).cumsum())

    for path in np.flatnonzero((np.diff(bounds) >= 2 * leaf_size) & allowed.any(axis=1)).tolist():
        rows = by_path[bounds[path] : bounds[path + 1]]
        if ((own := codes[rows]) == own[0]).all():
            continue
        truth = concepts.take(rows, axis=0)
        n_present = truth.sum(axis=0, dtype=np.int32)[columns]
        hard = columns[np.minimum(n_present, len(rows) - n_present) >= leaf_size]
        # True concepts come first, and so win a tie with a score that divides the rows alike.
        features = np.concatenate([hard, first_column + columns[allowed[path]]])
        values = np.empty((len(features), len(rows)))
        values[: len(hard)] = truth.T[hard]
        values[len(hard) :] = scores.take(rows, axis=0).T[features[len(hard) :]]
        child, feature, cut, leaves = (
            grow_small(values, own, len(hard), leaf_size)
            if is_quick
            else _grow(values, values.argsort(axis=1), own, len(hard), leaf_size, criterion)
        )
        # The roots come first in the forest, and then the other nodes of each sub-tree.
        nodes = np.arange(n_nodes - 1, n_nodes - 1 + len(child))
        nodes[0], n_nodes = path, n_nodes + len(child) - 1
        left[nodes] = np.where(child == NONE, NONE, nodes[child])
        column[nodes], threshold[nodes] = features[feature], cut
        is_leaky[nodes], leaf_of_row[rows] = feature >= len(hard), nodes[leaves]
    pairs = left[:n_nodes], column[:n_nodes], is_leaky[:n_nodes], threshold[:n_nodes]
    return from_pairs(schema, *pairs, leaf_of_row, codes, len(criterion.class_weights))


@kernel
def _grow(
    values: Floats, order: Ints, codes: Ints, n_hard: int, leaf_size: int, criterion: Criterion
) -> tuple[Ints, Ints, Floats, Ints]:
    """As `grow_small`. `order` sorts each feature's rows, and is used up."""
    left = np.full(2 * (len(codes) // leaf_size), NONE)
    feature_of_node = np.zeros(len(left), dtype=np.int64)
    threshold = np.zeros(len(left))
    leaf_of_row = np.empty(len(codes), dtype=np.int64)
    waiting, n_nodes = [(0, 0, len(codes))], 1
    while waiting:
        node, start, stop = waiting.pop()
        feature, size = _best_split(values, order, start, stop, codes, leaf_size, criterion)
        if size == 0 or (node == 0 and feature < n_hard):
            for index in range(start, stop):
                leaf_of_row[order[0, index]] = node
            continue
        middle = start + size
        low = values[feature, order[feature, middle - 1]]
        left[node], feature_of_node[node] = n_nodes, feature
        if feature >= n_hard:
            threshold[node] = threshold_between(low, values[feature, order[feature, middle]])
        # Children too small to split need only know their rows, which any one order gives.
        n_needed = len(values) if max(size, stop - middle) >= 2 * leaf_size else 1
        _partition(order[:n_needed], start, stop, values[feature], low)
        waiting.append((n_nodes, start, middle))
        waiting.append((n_nodes + 1, middle, stop))
        n_nodes += 2
    return left[:n_nodes], feature_of_node[:n_nodes], threshold[:n_nodes], leaf_of_row


@kernel
def _best_split(
    values: Floats,
    order: Ints,
    start: int,
    stop: int,
    codes: Ints,
    leaf_size: int,
    criterion: Criterion,
) -> tuple[int, int]:
    best_gain, best_feature, best_size = 0.0, 0, 0
    if stop - start < 2 * leaf_size:
        return best_feature, best_size
    counts = np.zeros(len(criterion.class_weights), dtype=np.int64)
    for index in range(start, stop):
        counts[codes[order[0, index]]] += 1
    if counts[codes[order[0, start]]] == stop - start:
        return best_feature, best_size
    for feature in range(len(values)):
        node_order = order[feature, start:stop]
        gain, size = best_cut(node_order, values[feature], codes, counts, leaf_size, criterion)
        if gain > best_gain + TIE * (stop - start):
            best_gain, best_feature, best_size = gain, feature, size
    return best_feature, best_size


@kernel
def _partition(order: Ints, start: int, stop: int, values: Floats, low: float) -> None:
    """In every column's order, move the rows with `values` up to `low` to the front."""
    spare = np.empty(stop - start, dtype=np.int64)
    for feature in range(len(order)):
        middle, n_above = start, 0
        for index in range(start, stop):
            row = order[feature, index]
            order[feature, middle] = spare[n_above] = row
            n_above += values[row] > low
            middle = index + 1 - n_above
        for index in range(n_above):
            order[feature, middle + index] = spare[index]
