"""Sending rows down a tree."""

from __future__ import annotations

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.trees.tree import NONE, Tree

# Up to this many rows, a hard tree needs no kernel. Decides only speed.
_FEW_ROWS = 50_000


def levels_of(concepts: Array, schema: ConceptSchema, scores: Floats | None = None) -> Array:
    """(rows, concepts) level indices, from (rows, columns) zeros and ones.

    With `scores`, a categorical concept is at its highest one. A tie goes to the first by name.
    """
    concepts = np.ascontiguousarray(concepts, dtype=np.uint8)
    if not schema.categorical:
        return concepts
    firsts = [concept.columns[0] for concept in schema.concepts]
    narrowest = np.min_scalar_type(max(len(concept.levels) for concept in schema.concepts))
    levels = concepts.take(firsts, axis=1).astype(narrowest)
    for concept in schema.categorical:
        columns = columns_by_name(concept, schema)
        winners = (concepts if scores is None else scores).take(columns, axis=1).argmax(axis=1)
        levels[:, schema.concept_of_column[columns[0]]] = schema.level_of_column[columns][winners]
    return levels


def columns_by_name(concept: Concept, schema: ConceptSchema) -> Ints:
    return np.array(sorted(concept.columns, key=schema.names.__getitem__))


def route(
    tree: Tree,
    levels: Array,
    scores: Floats | None = None,
    corrected: Bools | None = None,
    starts: Ints | None = None,
) -> Ints:
    """The node where each row stops: a leaf, or a leaky split on a concept that is `corrected`.

    `scores` are needed if the tree has leaky splits. `starts` gives each row's root in a forest.
    """
    nodes = np.zeros(len(levels), dtype=np.intp) if starts is None else starts.astype(np.intp)
    if scores is None and len(levels) <= _FEW_ROWS:
        while len(rows := np.flatnonzero(~tree.is_leaf[nodes])):
            at = nodes[rows]
            nodes[rows] = tree.branches[tree.first_branch[at] + levels[rows, tree.concept[at]]]
        return nodes
    _descend(
        tree.concept,
        tree.column,
        tree.threshold,
        tree.first_branch,
        tree.branches,
        levels,
        np.empty((0, 0)) if scores is None else scores,
        np.empty((0, 0), dtype=np.bool_) if corrected is None else corrected,
        nodes,
    )
    return nodes


@kernel
def _descend(
    concept: Ints,
    column: Ints,
    threshold: Floats,
    first_branch: Ints,
    branches: Ints,
    levels: Array,
    scores: Floats,
    corrected: Bools,
    nodes: Ints,
) -> None:
    for row in range(len(nodes)):
        node = nodes[row]
        while concept[node] != NONE:
            if column[node] == NONE:
                branch = np.int64(levels[row, concept[node]])
            elif len(corrected) > 0 and corrected[row, concept[node]]:
                break
            else:
                branch = np.int64(scores[row, column[node]] > threshold[node])
            node = branches[first_branch[node] + branch]
        nodes[row] = node
