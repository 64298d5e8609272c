"""A tree's splits as plain data and plain words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Ints
from conceptleak.findings.tree import Condition, HardCondition, LeakyCondition, Node
from conceptleak.trees.tree import NONE, Tree

# Words a leaky split: (score column, threshold, whether above it) -> condition.
LeakyWording: TypeAlias = Callable[[int, float, bool], LeakyCondition]


def edge_conditions(
    tree: Tree, schema: ConceptSchema, word_leaky: LeakyWording | None = None
) -> list[Condition | None]:
    """For each node, the condition on the edge from its parent, less the levels ruled out above."""
    conditions: list[Condition | None] = [None] * len(tree)
    possible: dict[int, dict[int, set[int]]] = {}
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        inherited = possible.pop(node, {})
        branches = tree.branches_of(node).tolist()
        index = int(tree.concept[node])
        for child in set(branches):
            narrowed = inherited
            if tree.is_leaky[node]:
                assert word_leaky is not None
                column, threshold = int(tree.column[node]), float(tree.threshold[node])
                conditions[child] = word_leaky(column, threshold, child == branches[1])
            else:
                levels = {level for level, branch in enumerate(branches) if branch == child}
                narrowed = {**inherited, index: levels & inherited.get(index, levels)}
                conditions[child] = _hard_condition(schema.concepts[index], narrowed[index])
            if not tree.is_leaf[child]:
                possible[child] = narrowed
    return conditions


def _hard_condition(concept: Concept, admitted: set[int]) -> HardCondition:
    levels = sorted(concept.levels[level] for level in admitted)
    others = sorted(set(concept.levels) - set(levels))
    if len(levels) == 1:
        text = f"{concept.name} = {levels[0]}"
    elif len(others) == 1:
        text = f"{concept.name} is not {others[0]}"
    elif len(others) < len(levels):
        text = f"{concept.name} not in {{{', '.join(others)}}}"
    else:
        text = f"{concept.name} in {{{', '.join(levels)}}}"
    return HardCondition(concept=concept.name, levels=levels, text=text)


def deciding_steps(tree: Tree, edges: Sequence[Condition | None], node: int) -> list[int]:
    """The nodes whose edges say all that holds at `node`, from the root down.

    Within a run of hard splits, a later one on a concept takes the place of the one it narrows.
    """
    steps: dict[tuple[int, str | None], int] = {}
    n_leaky = 0
    for step in tree.lineage(node):
        if (condition := edges[step]) is not None:
            is_leaky = condition.kind == "leaky"
            n_leaky += is_leaky
            steps[n_leaky, None if is_leaky else condition.concept] = step
    return list(steps.values())


def describe_nodes(
    tree: Tree,
    schema: ConceptSchema,
    edges: Sequence[Condition | None],
    path_of_node: Ints,
    predictions: Ints,
) -> list[Node]:
    """Every node, parents first."""

    def describe(node: int) -> Node:
        is_leaf = tree.is_leaf[node]
        return Node(
            id=node,
            parent=None if tree.parent[node] == NONE else int(tree.parent[node]),
            children=tree.children(node),
            condition=edges[node],
            kind="leaf" if is_leaf else "leaky" if tree.is_leaky[node] else "hard",
            concept=None if is_leaf else schema.concepts[tree.concept[node]].name,
            n_rows=int(tree.n_rows[node]),
            class_counts=tree.counts[node].tolist(),
            prediction=int(predictions[node]),
            gain_bits=float(tree.gain_bits[node]),
            path=None if path_of_node[node] == NONE else int(path_of_node[node]),
        )

    return [describe(node) for node in range(len(tree))]
