"""A tree, or a forest, as frozen flat arrays."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.special import xlogy

from conceptleak.data.compiled import kernel
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Bools, Floats, Ints

NONE = -1
# Up to this many nodes, a loop over them is over sooner than its kernel loads. Decides only speed.
_FEW_NODES = 300

_Kernel = TypeVar("_Kernel")


def uncompiled(compiled: _Kernel, n_nodes: int = 0) -> _Kernel:
    """A kernel as plain Python, unless it is to run over many nodes."""
    return compiled if n_nodes > _FEW_NODES else compiled.__wrapped__  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in depth-first order, so that each node's descendants follow it in one block.

    A hard split has one branch for each level of its concept, and levels may share a child.
    A leaky split has two: a score at most its threshold, then a score above it.

    Attributes:
        parent: (nodes,), NONE for a root.
        concept: (nodes,), the concept that the node splits on, NONE for a leaf.
        column: (nodes,), the score column of a leaky split, NONE for any other node.
        threshold: (nodes,), the threshold of a leaky split, 0 for any other node.
        n_branches: (nodes,), 0 for a leaf.
        branches: every node's branches in turn, each the index of a child.
        counts: (nodes, classes), the training rows of each class.
    """

    parent: Ints
    concept: Ints
    column: Ints
    threshold: Floats
    n_branches: Ints
    branches: Ints
    counts: Ints

    def __len__(self) -> int:
        return len(self.parent)

    @cached_property
    def first_branch(self) -> Ints:
        return np.cumsum(self.n_branches) - self.n_branches

    @cached_property
    def n_rows(self) -> Ints:
        n_rows: Ints = self.counts.sum(axis=1)
        return n_rows

    @cached_property
    def roots(self) -> Ints:
        return np.flatnonzero(self.parent == NONE)

    @cached_property
    def is_leaf(self) -> Bools:
        return np.equal(self.concept, NONE)

    @cached_property
    def is_leaky(self) -> Bools:
        return np.not_equal(self.column, NONE)

    @cached_property
    def end(self) -> Ints:
        """For each node, one past its last descendant."""
        sizes = sum_upwards(self.parent, np.ones((len(self), 1), dtype=np.int64))
        return np.arange(len(self)) + sizes[:, 0]

    @cached_property
    def root_index(self) -> Ints:
        """For each node, which tree of the forest it is in."""
        index: Ints = np.cumsum(self.parent == NONE) - 1
        return index

    @cached_property
    def gain_bits(self) -> Floats:
        """The information gain of each leaky split within its own node (Eq. 5); 0 elsewhere."""
        total_bits = xlogy(self.n_rows, self.n_rows) - xlogy(self.counts, self.counts).sum(axis=1)
        total_bits /= np.log(2)
        gains = (total_bits - self.sum_of_children(total_bits)) / np.maximum(self.n_rows, 1)
        return np.where(self.is_leaky, np.maximum(gains, 0.0), 0.0)

    def sum_of_children(self, values: Floats) -> Floats:
        below = self.parent != NONE
        return np.bincount(self.parent[below], values[below], len(self)).astype(np.float64)

    def branches_of(self, node: int) -> Ints:
        first = self.first_branch[node]
        return self.branches[first : first + self.n_branches[node]]

    def children(self, node: int) -> list[int]:
        return sorted(set(self.branches_of(node).tolist()))

    def lineage(self, node: int) -> list[int]:
        """The nodes from the root down to `node`."""
        nodes = [node]
        while self.parent[nodes[-1]] != NONE:
            nodes.append(int(self.parent[nodes[-1]]))
        return nodes[::-1]

    def cut(self, keep: Bools) -> Tree:
        """Make a leaf of every node outside `keep`, and drop what lay below it."""
        return _arranged(self, self.first_branch, keep, np.ones(len(self), dtype=np.bool_))[0]


def in_order(unordered: Tree) -> Tree:
    """Renumber, depth first, a tree whose parents come first and whose siblings are in order."""
    return unordered.cut(~unordered.is_leaf)


def from_pairs(
    schema: ConceptSchema,
    left: Ints,
    column: Ints,
    is_leaky: Bools,
    threshold: Floats,
    leaf_of_row: Ints,
    codes: Ints,
    n_classes: int,
) -> Tree:
    """A tree from two-way splits, each with the children `left` and `left + 1`.

    A hard split sends right the rows where `column` is 1. Score columns past the schema's own
    belong to further encoders, and repeat its concepts.
    """
    n_nodes = len(left)
    splits = np.flatnonzero(left != NONE)
    parent = np.full(n_nodes, NONE)
    parent[left[splits]] = parent[left[splits] + 1] = splits

    n_levels = np.array([len(concept.levels) for concept in schema.concepts])
    concept_column = column[splits] % len(schema.names)
    concept = np.full(n_nodes, NONE)
    concept[splits] = schema.concept_of_column[concept_column]
    n_branches = np.zeros(n_nodes, dtype=np.intp)
    n_branches[splits] = np.where(is_leaky[splits], 2, n_levels[concept[splits]])
    branches = np.repeat(left, n_branches)
    first_branch = np.cumsum(n_branches) - n_branches
    rightward = np.where(is_leaky[splits], 1, schema.level_of_column[concept_column])
    branches[first_branch[splits] + rightward] += 1

    at_leaves = np.bincount(leaf_of_row * n_classes + codes, minlength=n_nodes * n_classes)
    counts = sum_upwards(parent, at_leaves.reshape(n_nodes, n_classes))
    column = np.where(is_leaky, column, NONE)
    return in_order(Tree(parent, concept, column, threshold, n_branches, branches, counts))


def concatenate(first: Tree, second: Tree) -> Tree:
    """One forest with the trees of both."""
    parent = np.where(second.parent == NONE, NONE, second.parent + len(first))
    moved = replace(second, parent=parent, branches=second.branches + len(first))
    pairs = ((getattr(first, part.name), getattr(moved, part.name)) for part in fields(Tree))
    return Tree(*map(np.concatenate, pairs))


def graft(stock: Tree, leaves: Ints, forest: Tree, roots: Ints) -> tuple[Tree, Ints]:
    """Put the forest's `roots` in place of `leaves`. Also gives the stock's nodes' new indices.

    A root brings its own counts, which may be of other rows than the leaf's.
    """
    both = concatenate(stock, forest)
    source = np.arange(len(both))
    source[leaves] = roots + len(stock)
    heir = np.arange(len(both))
    heir[roots + len(stock)] = leaves
    grafted = replace(
        both,
        parent=np.where(both.parent == NONE, NONE, heir[both.parent]),
        concept=both.concept[source],
        column=both.column[source],
        threshold=both.threshold[source],
        n_branches=both.n_branches[source],
        counts=both.counts[source],
    )
    alive = np.ones(len(both), dtype=np.bool_)
    alive[forest.roots + len(stock)] = False
    tree, position = _arranged(grafted, both.first_branch[source], ~grafted.is_leaf, alive)
    counts = sum_upwards(tree.parent, tree.counts * tree.is_leaf[:, None])
    return replace(tree, counts=counts), position[: len(stock)]


def _arranged(tree: Tree, first_branch: Ints, keep: Bools, alive: Bools) -> tuple[Tree, Ints]:
    position = uncompiled(_depth_first_positions, len(tree))(tree.parent, keep, alive)
    old = np.empty(position.max() + 1, dtype=np.intp)
    old[position[position != NONE]] = np.flatnonzero(position != NONE)
    splits = keep[old]
    n_branches = np.where(splits, tree.n_branches[old], 0)
    shift = first_branch[old] - (np.cumsum(n_branches) - n_branches)
    old_branches = tree.branches[np.repeat(shift, n_branches) + np.arange(n_branches.sum())]
    arranged = Tree(
        parent=np.where(tree.parent[old] == NONE, NONE, position[tree.parent[old]]),
        concept=np.where(splits, tree.concept[old], NONE),
        column=np.where(splits, tree.column[old], NONE),
        threshold=np.where(splits, tree.threshold[old], 0.0),
        n_branches=n_branches,
        branches=position[old_branches],
        counts=tree.counts[old],
    )
    return arranged, position


@kernel
def _depth_first_positions(parent: Ints, keep: Bools, alive: Bools) -> Ints:
    """Each node's new index, or NONE if it is not `alive` or lies below a dropped split."""
    n_nodes = len(parent)
    size = np.zeros(n_nodes, dtype=np.int64)
    for node in range(n_nodes):
        above = parent[node]
        if alive[node] and (above == NONE or (size[above] > 0 and keep[above])):
            size[node] = 1
    for node in range(n_nodes - 1, -1, -1):
        if parent[node] != NONE:
            size[parent[node]] += size[node]

    position = np.empty(n_nodes, dtype=np.int64)
    # The last slot, which a root's parent index reaches, counts the places given to whole trees.
    next_free = np.zeros(n_nodes + 1, dtype=np.int64)
    for node in range(n_nodes):
        position[node] = next_free[parent[node]] if size[node] > 0 else NONE
        next_free[parent[node]] += size[node]
        next_free[node] = position[node] + 1
    return position


def sum_upwards(parent: Ints, values: Ints) -> Ints:
    """Add each node's row of `values` to all its ancestors' rows, in place."""
    uncompiled(_sum_upwards, len(parent))(parent, values)
    return values


@kernel
def _sum_upwards(parent: Ints, values: Ints) -> None:
    for node in range(len(parent) - 1, -1, -1):
        if parent[node] != NONE:
            above = values[parent[node]]
            above += values[node]
