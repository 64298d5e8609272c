"""A tree as JSON values, and back with every index checked: kernels trust what they are given."""

from __future__ import annotations

from dataclasses import fields

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Json
from conceptleak.trees.tree import NONE, Tree, in_order, sum_upwards


def demand(holds: object, fault: str) -> None:
    if not holds:
        raise InputError(fault)


def read_array(stored: Json, key: str, kind: type, shape: tuple[int, ...]) -> Array:
    """A field's finite numbers, all whole if `kind` is int."""
    values = np.asarray(stored[key])
    is_numeric = values.size == 0 or values.dtype.kind in ("i" if kind is int else "if")
    demand(is_numeric and values.shape == shape, f'"{key}" has the wrong type or length')
    demand(np.isfinite(values).all(), f'"{key}" is not finite')
    return values.astype(np.intp if kind is int else np.float64)


def store_tree(tree: Tree) -> Json:
    return {part.name: getattr(tree, part.name).tolist() for part in fields(tree)}


def restore_tree(stored: Json, schema: ConceptSchema, n_classes: int, n_encoders: int) -> Tree:
    """`n_encoders` says how many sets of score columns its leaky splits may read."""
    n_nodes = len(stored["parent"])
    demand(n_nodes, "a tree has no nodes")
    per_node = {
        key: read_array(stored, key, int, (n_nodes,))
        for key in ("parent", "concept", "column", "n_branches")
    }
    tree = Tree(
        **per_node,
        threshold=read_array(stored, "threshold", float, (n_nodes,)),
        branches=read_array(stored, "branches", int, (int(per_node["n_branches"].sum()),)),
        counts=read_array(stored, "counts", int, (n_nodes, n_classes)),
    )
    _check_splits(tree, schema, n_encoders)
    _check_links(tree)
    at_leaves = np.where(tree.is_leaf[:, None], tree.counts, 0)
    adds_up = np.array_equal(sum_upwards(tree.parent, at_leaves), tree.counts)
    demand(adds_up and (tree.counts >= 0).all() and (tree.n_rows > 0).all(), "counts do not add up")
    return tree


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
