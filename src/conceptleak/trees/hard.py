"""The hard tree: grown on the true concepts, with a path for each leaf."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.findings.tree import Condition, HardCondition, Node, rule_text
from conceptleak.trees import rules
from conceptleak.trees.cart import grow_cart
from conceptleak.trees.chaid import grow_chaid
from conceptleak.trees.routing import levels_of, route
from conceptleak.trees.scan import make_criterion
from conceptleak.trees.tree import NONE, Tree


@dataclass(frozen=True, eq=False)
class HardTree:
    """A tree of hard splits. Its leaves, from left to right, are the paths 0, 1, 2, ..."""

    tree: Tree
    schema: ConceptSchema

    @cached_property
    def path_nodes(self) -> Ints:
        return np.flatnonzero(self.tree.is_leaf)

    @property
    def n_paths(self) -> int:
        return len(self.path_nodes)

    @cached_property
    def path_of_node(self) -> Ints:
        return np.where(self.tree.is_leaf, np.cumsum(self.tree.is_leaf) - 1, NONE)

    @cached_property
    def _edges(self) -> list[Condition | None]:
        return rules.edge_conditions(self.tree, self.schema)

    def apply(self, concepts: Array) -> Ints:
        """The path of each row of (rows, columns) zeros and ones."""
        return self.path_of_node[route(self.tree, levels_of(concepts, self.schema))]

    def concepts_on_paths(self) -> Bools:
        """(paths, concepts): which concepts each path's rule asks about."""
        asked = np.zeros((self.n_paths, len(self.schema.concepts)), dtype=np.bool_)
        paths, nodes = np.arange(self.n_paths), self.tree.parent[self.path_nodes]
        while (below_root := nodes != NONE).any():
            paths, nodes = paths[below_root], nodes[below_root]
            asked[paths, self.tree.concept[nodes]] = True
            nodes = self.tree.parent[nodes]
        return asked

    def conditions(self, path: int) -> list[HardCondition]:
        steps = rules.deciding_steps(self.tree, self._edges, int(self.path_nodes[path]))
        return [edge for step in steps if isinstance(edge := self._edges[step], HardCondition)]

    def rule(self, path: int) -> str:
        return rule_text(self.conditions(path))

    def describe(self) -> list[Node]:
        majorities = self.tree.counts.argmax(axis=1)
        return rules.describe_nodes(
            self.tree, self.schema, self._edges, self.path_of_node, majorities
        )


def grow_hard_tree(
    concepts: Array,
    codes: Ints,
    n_classes: int,
    schema: ConceptSchema,
    *,
    min_samples_leaf: int,
    algorithm: str = "cart",
    criterion: str = "entropy",
    class_weights: Floats | None = None,
    ordinal: Mapping[str, Sequence[str]] | None = None,
) -> HardTree:
    """Grow on (rows, columns) true concepts and each row's class index.

    CHAID's tests need real counts, so it reads neither `criterion` nor `class_weights`.
    """
    concepts = np.ascontiguousarray(concepts, dtype=np.uint8)
    codes = np.ascontiguousarray(codes, dtype=np.intp)
    leaf_size = int(min_samples_leaf)
    if algorithm in ("chaid", "multiway"):
        levels, merges = levels_of(concepts, schema), algorithm == "chaid"
        tree = grow_chaid(levels, codes, n_classes, schema, leaf_size, ordinal or {}, merges)
    else:
        measure = make_criterion(criterion, len(codes), n_classes, class_weights)
        tree = grow_cart(concepts, codes, schema, leaf_size, measure)
    return HardTree(tree, schema)
