"""CART on true concepts: histograms of classes by column, with sibling subtraction."""

from __future__ import annotations

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Ints
from conceptleak.trees.scan import TIE, Criterion, impurity
from conceptleak.trees.small import grow_small, is_small
from conceptleak.trees.tree import NONE, Tree, from_pairs


def grow_cart(
    concepts: Array, codes: Ints, schema: ConceptSchema, leaf_size: int, criterion: Criterion
) -> Tree:
    """Split every impure node on its best column that leaves `leaf_size` rows on each side."""
    columns = schema.columns_by_name
    if is_small(concepts, leaf_size, criterion):
        left, feature, _, leaf_of_row = grow_small(
            concepts.T[columns], codes, len(columns), leaf_size
        )
        column = columns[feature]
    else:
        packed = _packed_columns(concepts)
        left, column, leaf_of_row = _grow(concepts, packed, codes, columns, leaf_size, criterion)
    never = np.zeros(len(left), dtype=np.bool_)
    n_classes = len(criterion.class_weights)
    return from_pairs(
        schema, left, column, never, np.zeros(len(left)), leaf_of_row, codes, n_classes
    )


def _packed_columns(concepts: Array) -> Array:
    """Eight rows to a byte: a whole column then fits in the processor's cache while it is split."""
    packed = concepts[::8].copy()
    for bit in range(1, 8):
        packed[: len(concepts[bit::8])] |= concepts[bit::8] * np.uint8(1 << bit)
    return np.ascontiguousarray(packed.T)


@kernel
def _grow(
    concepts: Array, packed: Array, codes: Ints, columns: Ints, leaf_size: int, criterion: Criterion
) -> tuple[Ints, Ints, Ints]:
    n_rows, n_columns = concepts.shape
    n_classes = len(criterion.class_weights)
    left = np.empty(2 * (n_rows // leaf_size) + 1, dtype=np.int64)
    column_of_node = np.empty(len(left), dtype=np.int64)
    leaf_of_row = np.empty(n_rows, dtype=np.int64)
    rows = np.arange(n_rows)
    spare = np.empty(n_rows, dtype=np.int64)

    # The smaller child goes first, so at most log2(rows) larger siblings wait with a histogram.
    # Its last column counts all the rows of a class.
    histograms = np.empty((int(np.log2(n_rows)) + 2, n_classes, n_columns + 1), dtype=np.int32)
    _count(concepts, codes, rows, histograms[0])
    waiting, n_nodes = [(0, 0, n_rows)], 1
    while waiting:
        node, start, stop = waiting.pop()
        top = len(waiting)
        column = NONE
        if stop - start >= 2 * leaf_size:
            column = _best_column(histograms[top], columns, leaf_size, criterion)
        left[node], column_of_node[node] = NONE, column
        if column == NONE:
            for index in range(start, stop):
                leaf_of_row[rows[index]] = node
            continue

        middle = start + _partition(packed[column], rows[start:stop], spare)
        left[node] = n_nodes
        small, large = (n_nodes, start, middle), (n_nodes + 1, middle, stop)
        if middle - start > stop - middle:
            small, large = large, small
        n_nodes += 2
        if large[2] - large[1] >= 2 * leaf_size:
            _count(concepts, codes, rows[small[1] : small[2]], histograms[top + 1])
            histogram = histograms[top]
            histogram -= histograms[top + 1]
        waiting += [large, small]
    return left[:n_nodes], column_of_node[:n_nodes], leaf_of_row


@kernel
def _count(concepts: Array, codes: Ints, rows: Ints, histogram: Ints) -> None:
    n_columns = concepts.shape[1]
    histogram[:] = 0
    for row in rows:
        code = codes[row]
        for column in range(n_columns):
            histogram[code, column] += concepts[row, column]
        histogram[code, n_columns] += 1


@kernel
def _partition(packed_column: Array, rows: Ints, spare: Ints) -> int:
    """Move the rows without the concept to the front, in order, and count them."""
    n_absent = n_present = 0
    for index in range(len(rows)):
        row = rows[index]
        # Writing to both sides spares a branch that could not be predicted.
        rows[n_absent] = spare[n_present] = row
        n_present += (packed_column[row >> 3] >> (row & 7)) & 1
        n_absent = index + 1 - n_present
    for index in range(n_present):
        rows[n_absent + index] = spare[index]
    return n_absent


@kernel
def _best_column(histogram: Ints, columns: Ints, leaf_size: int, criterion: Criterion) -> int:
    terms, term_weights, class_weights, is_gini, is_weighted = criterion
    totals = histogram[:, -1]
    present_classes = np.flatnonzero(totals)
    if len(present_classes) < 2:
        return NONE
    n_rows = totals.sum()
    best, least = NONE, np.inf
    for column in columns:
        n_right = 0
        for code in present_classes:
            n_right += histogram[code, column]
        if n_right < leaf_size or n_rows - n_right < leaf_size:
            continue
        left_sum = right_sum = left_weight = right_weight = 0.0
        for code in present_classes:
            right = histogram[code, column]
            left_sum += term_weights[code] * terms[totals[code] - right]
            right_sum += term_weights[code] * terms[right]
            left_weight += class_weights[code] * (totals[code] - right)
            right_weight += class_weights[code] * right
        remaining = impurity(terms[n_rows - n_right], left_weight, left_sum, is_gini, is_weighted)
        remaining += impurity(terms[n_right], right_weight, right_sum, is_gini, is_weighted)
        if remaining < least - TIE * n_rows:
            best, least = column, remaining
    return best
