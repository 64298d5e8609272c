"""The mixed tree written the slow and obvious way, for binary concepts."""

from collections import Counter
from dataclasses import dataclass
from math import log2

import numpy as np


@dataclass
class Node:
    rows: np.ndarray
    column: int | None = None
    threshold: float | None = None  # None for a hard split
    gain: float = 0.0
    low: "Node | None" = None
    high: "Node | None" = None

    def splits(self):
        return [] if self.column is None else [self, *self.low.splits(), *self.high.splits()]


def entropy(labels):
    return -sum(n / len(labels) * log2(n / len(labels)) for n in Counter(labels.tolist()).values())


def gain(labels, high):
    return entropy(labels) - sum(side.mean() * entropy(labels[side]) for side in (high, ~high))


def grow(scores, concepts, labels, leaf_size):
    def best(rows, options, least):
        chosen = None
        for column, threshold, high in options:
            if min(high.sum(), (~high).sum()) >= leaf_size:
                bits = gain(labels[rows], high)
                if bits > least + 1e-10:
                    chosen, least = (column, threshold, bits, high), bits
        return chosen

    def split(rows, chosen, deeper):
        column, threshold, bits, high = chosen
        return Node(rows, column, threshold, bits, deeper(rows[~high]), deeper(rows[high]))

    def hard(rows, asked):
        options = [(j, None, concepts[rows, j] == 1) for j in range(concepts.shape[1])]
        chosen = best(rows, options, -1) if len(set(labels[rows])) > 1 else None
        if chosen is None:
            return leaky(rows, sorted(asked))
        return split(rows, chosen, lambda own: hard(own, asked | {chosen[0]}))

    def leaky(rows, asked):
        options = []
        for column in asked:
            values = np.unique(scores[rows, column])
            cuts = values[:-1] / 2 + values[1:] / 2
            options += [(column, cut, scores[rows, column] > cut) for cut in cuts]
        chosen = best(rows, options, 0)
        return Node(rows) if chosen is None else split(rows, chosen, lambda own: leaky(own, asked))

    return hard(np.arange(len(labels)), set())


def leaf_of(node, probabilities):
    while node.column is not None:
        threshold = 0.5 if node.threshold is None else node.threshold
        node = node.high if probabilities[node.column] > threshold else node.low
    return node
