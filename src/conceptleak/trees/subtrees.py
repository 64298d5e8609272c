"""The sub-tree below each path: CART on presorted scores, beside the true concepts."""

from __future__ import annotations

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.trees.scan import TIE, Criterion, best_cut, threshold_between
from conceptleak.trees.small import grow_small, is_small
from conceptleak.trees.sorting import sort_order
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
    allowed = np.ascontiguousarray(allowed[:, schema.concept_of_column[columns]])
    if is_small(concepts, leaf_size, criterion):
        values = np.vstack([concepts.T[columns], scores.T[first_column + columns]])
        allowed = np.hstack([np.ones_like(allowed), allowed])
        left, feature, threshold, leaf_of_row = grow_small(
            values, codes, path_of_row, allowed, len(columns), leaf_size
        )
        column = np.append(columns, first_column + columns)[feature]
        is_leaky = feature >= len(columns)
    else:
        left, column, is_leaky, threshold, leaf_of_row = _grow_all(
            scores,
            concepts,
            codes,
            path_of_row,
            columns,
            allowed,
            first_column,
            leaf_size,
            criterion,
        )
    n_classes = len(criterion.class_weights)
    return from_pairs(schema, left, column, is_leaky, threshold, leaf_of_row, codes, n_classes)


@kernel
def _grow_all(
    scores: Floats,
    concepts: Array,
    codes: Ints,
    path_of_row: Ints,
    columns: Ints,
    allowed: Bools,
    first_column: int,
    leaf_size: int,
    criterion: Criterion,
) -> tuple[Ints, Ints, Bools, Floats, Ints]:
    n_paths = len(allowed)
    rows_by_path, bounds = _rows_by_path(path_of_row, n_paths)
    most_nodes = n_paths + 2 * (len(codes) // leaf_size)
    left = np.full(most_nodes, NONE)
    column = np.zeros(most_nodes, dtype=np.int64)
    is_leaky = np.zeros(most_nodes, dtype=np.bool_)
    threshold = np.zeros(most_nodes)
    leaf_of_row = path_of_row.copy()
    n_nodes = n_paths

    for path in range(n_paths):
        rows = rows_by_path[bounds[path] : bounds[path + 1]]
        if len(rows) < 2 * leaf_size or _is_pure(codes, rows):
            continue
        # True concepts come first, and so win a tie with a score that divides the rows alike.
        features = np.empty(2 * len(columns), dtype=np.int64)
        n_hard = n_features = _list_divisive(concepts, rows, columns, leaf_size, features)
        for index in range(len(columns)):
            if allowed[path, index]:
                features[n_features] = first_column + columns[index]
                n_features += 1
        values = np.empty((n_features, len(rows)))
        path_codes = np.empty(len(rows), dtype=np.int64)
        for index, row in enumerate(rows):
            path_codes[index] = codes[row]
            for feature in range(n_hard):
                values[feature, index] = concepts[row, features[feature]]
            for feature in range(n_hard, n_features):
                values[feature, index] = scores[row, features[feature]]
        if n_features == n_hard:
            continue
        order = np.empty(values.shape, dtype=np.int64)
        for feature in range(n_features):
            sort_order(values[feature], order[feature])

        waiting = [(path, 0, len(rows))]
        while waiting:
            node, start, stop = waiting.pop()
            feature, size = _best_split(
                values, order, start, stop, path_codes, leaf_size, criterion
            )
            if size == 0 or (node == path and feature < n_hard):
                for index in range(start, stop):
                    leaf_of_row[rows[order[0, index]]] = node
                continue
            middle = start + size
            low = values[feature, order[feature, middle - 1]]
            left[node], column[node], is_leaky[node] = n_nodes, features[feature], feature >= n_hard
            if is_leaky[node]:
                threshold[node] = threshold_between(low, values[feature, order[feature, middle]])
            # Children too small to split need only know their rows, which any one order gives.
            n_needed = n_features if max(size, stop - middle) >= 2 * leaf_size else 1
            _partition(order[:n_needed], start, stop, values[feature], low)
            waiting.append((n_nodes, start, middle))
            waiting.append((n_nodes + 1, middle, stop))
            n_nodes += 2
    return left[:n_nodes], column[:n_nodes], is_leaky[:n_nodes], threshold[:n_nodes], leaf_of_row


@kernel
def _rows_by_path(path_of_row: Ints, n_paths: int) -> tuple[Ints, Ints]:
    """A counting sort: the rows of path p are rows[bounds[p]:bounds[p + 1]]."""
    bounds = np.zeros(n_paths + 2, dtype=np.int64)
    for path in path_of_row:
        bounds[path + 2] += 1
    for path in range(2, n_paths + 2):
        bounds[path] += bounds[path - 1]
    rows = np.empty(len(path_of_row), dtype=np.int64)
    for row, path in enumerate(path_of_row):
        rows[bounds[path + 1]] = row
        bounds[path + 1] += 1
    return rows, bounds


@kernel
def _is_pure(codes: Ints, rows: Ints) -> bool:
    index = 1
    while index < len(rows) and codes[rows[index]] == codes[rows[0]]:
        index += 1
    return index == len(rows)


@kernel
def _list_divisive(concepts: Array, rows: Ints, columns: Ints, leaf_size: int, out: Ints) -> int:
    """List in `out` the true columns with `leaf_size` rows on each side, and count them."""
    n_present = np.zeros(concepts.shape[1], dtype=np.int32)
    for row in rows:
        for column in range(len(n_present)):
            n_present[column] += concepts[row, column]
    n_listed = 0
    for column in columns:
        if leaf_size <= n_present[column] <= len(rows) - leaf_size:
            out[n_listed] = column
            n_listed += 1
    return n_listed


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
