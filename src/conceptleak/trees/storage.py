"""Checks every index of a stored tree: kernels trust what they are given."""

from __future__ import annotations

import numpy as np

from conceptleak.data.schema import ConceptSchema
from conceptleak.findings.versions import demand
from conceptleak.trees.tree import NONE, Tree, in_order, sum_upwards


def check_tree(tree: Tree, schema: ConceptSchema, n_classes: int, n_encoders: int) -> None:
    """`n_encoders` says how many sets of score columns its leaky splits may read."""
    per_node = (tree.parent, tree.concept, tree.column, tree.threshold, tree.n_branches)
    demand(
        len(tree)
        and {part.shape for part in per_node} == {(len(tree),)}
        and tree.branches.shape == (tree.n_branches.sum(),)
        and tree.counts.shape == (len(tree), n_classes),
        "a tree's arrays differ in length",
    )
    _check_splits(tree, schema, n_encoders)
    _check_links(tree)
    at_leaves = np.where(tree.is_leaf[:, None], tree.counts, 0)
    adds_up = np.array_equal(sum_upwards(tree.parent, at_leaves), tree.counts)
    # No row need reach a path by its predicted concepts.
    has_rows = (tree.n_rows > 0) | ((tree.parent == NONE) & (n_encoders > 0))
    demand(adds_up and (tree.counts >= 0).all() and has_rows.all(), "counts do not add up")


def _check_splits(tree: Tree, schema: ConceptSchema, n_encoders: int) -> None:
    width = len(schema.names)
    known = (tree.concept >= NONE) & (tree.concept < len(schema.concepts))
    known &= (tree.column >= NONE) & (tree.column < n_encoders * width)
    demand(known.all(), "a split is on no known concept")
    owners = schema.concept_of_column[tree.column[tree.is_leaky] % width]
    demand(np.array_equal(owners, tree.concept[tree.is_leaky]), "a split is on another's score")
    n_levels = np.array([len(concept.levels) for concept in schema.concepts])
    expected = np.where(tree.is_leaky, 2, n_levels[tree.concept]) * ~tree.is_leaf
    demand(np.array_equal(tree.n_branches, expected), "a split has the wrong number of branches")


def _check_links(tree: Tree) -> None:
    nodes = np.arange(len(tree))
    demand(((tree.parent >= NONE) & (tree.parent < nodes)).all(), "a node precedes its parent")
    children = np.flatnonzero(tree.parent != NONE)
    demand(np.array_equal(np.unique(tree.branches), children), "a branch leads nowhere")
    linked = np.array_equal(tree.parent[tree.branches], np.repeat(nodes, tree.n_branches))
    demand(linked and np.array_equal(in_order(tree).parent, tree.parent), "nodes are out of order")
