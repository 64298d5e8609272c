"""CHAID (Kass, 1980): merge the levels that do not differ, then split on the best concept."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.trees.chisquare import log_bonferroni, pearson
from conceptleak.trees.tree import NONE, Tree, in_order

# Kass's level for merging and splitting. It shapes the tree; no finding's validity rests on it.
ALPHA = 0.05
_TIE = 1e-9


def grow_chaid(
    levels: Array,
    codes: Ints,
    n_classes: int,
    schema: ConceptSchema,
    leaf_size: int,
    ordinal: Mapping[str, Sequence[str]],
    merges: bool,
) -> Tree:
    """Grow on `levels` (rows, concepts). `ordinal` gives the order of some concepts' levels.

    A level that a node's rows lack goes with the node's largest child. Without `merges`, a node
    splits into all the levels of its best concept, or not at all if one has too few rows.
    """
    n_levels = np.array([len(concept.levels) for concept in schema.concepts])
    ranks, is_ordinal = _rank_levels(schema, ordinal)
    by_name = np.array(sorted(range(len(n_levels)), key=lambda index: schema.concepts[index].name))

    parents, concepts, counts, n_branches = [NONE], [], [], []
    branches: list[int] = []
    waiting: list[Ints | None] = [np.arange(len(codes))]
    for node, rows in enumerate(waiting):
        assert rows is not None
        waiting[node] = None
        counts.append(np.bincount(codes[rows], minlength=n_classes))
        concept, group_of_rank = _best_split(
            levels, codes, rows, n_classes, by_name, n_levels, ranks, is_ordinal, leaf_size, merges
        )
        concepts.append(concept)
        n_branches.append(0 if concept == NONE else n_levels[concept])
        if concept == NONE:
            continue
        group_of_level = group_of_rank[ranks[concept, : n_levels[concept]]]
        group_of_row = group_of_level[levels[rows, concept]]
        sizes = np.bincount(group_of_row)
        if sizes.min() < leaf_size:
            concepts[-1], n_branches[-1] = NONE, 0
            continue
        group_of_level[group_of_level == NONE] = sizes.argmax()
        branches.extend(len(waiting) + group_of_level)
        parents += [node] * len(sizes)
        waiting.extend(rows[group_of_row == group] for group in range(len(sizes)))

    return in_order(
        Tree(
            parent=np.array(parents),
            concept=np.array(concepts),
            column=np.full(len(parents), NONE),
            threshold=np.zeros(len(parents)),
            n_branches=np.array(n_branches),
            branches=np.array(branches, dtype=np.intp),
            counts=np.array(counts),
        )
    )


def _rank_levels(schema: ConceptSchema, ordinal: Mapping[str, Sequence[str]]) -> tuple[Ints, Bools]:
    """Each level's place: in the user's order, or by name so that column order never matters."""
    widest = max(len(concept.levels) for concept in schema.concepts)
    ranks = np.zeros((len(schema.concepts), widest), dtype=np.intp)
    is_ordinal = np.zeros(len(schema.concepts), dtype=np.bool_)
    is_ordinal[[schema.index(name) for name in ordinal]] = True
    for index, concept in enumerate(schema.concepts):
        order = [str(level) for level in ordinal.get(concept.name, sorted(concept.levels))]
        if sorted(order) != sorted(concept.levels):
            raise InputError(
                f'The order given for "{concept.name}" is {quoted(order)}.\n'
                f"List each of its levels once: {quoted(concept.levels)}."
            )
        ranks[index, : len(order)] = [order.index(level) for level in concept.levels]
    return ranks, is_ordinal


@kernel
def _best_split(
    levels: Array,
    codes: Ints,
    rows: Ints,
    n_classes: int,
    concepts: Ints,
    n_levels: Ints,
    ranks: Ints,
    is_ordinal: Bools,
    leaf_size: int,
    merges: bool,
) -> tuple[int, Ints]:
    best = NONE
    best_groups: Ints = np.empty(0, dtype=np.int64)
    if len(rows) < 2 * leaf_size:
        return best, best_groups
    first_rank = np.cumsum(n_levels) - n_levels
    tables = np.zeros((n_levels.sum(), n_classes))
    for row in rows:
        for concept in range(len(n_levels)):
            tables[first_rank[concept] + ranks[concept, levels[row, concept]], codes[row]] += 1

    best_log_p, best_statistic = np.inf, 0.0
    for concept in concepts:
        table = tables[first_rank[concept] : first_rank[concept] + n_levels[concept]]
        groups, statistic, log_p = merge_levels(table, is_ordinal[concept], leaf_size, merges)
        tied = log_p <= best_log_p + _TIE
        better = log_p < best_log_p - _TIE or (tied and statistic > best_statistic + _TIE)
        if better and log_p <= math.log(ALPHA):
            best, best_groups, best_log_p, best_statistic = concept, groups, log_p, statistic
    return best, best_groups


@kernel
def merge_levels(
    table: Floats, is_ordinal: bool, leaf_size: int, merges: bool = True
) -> tuple[Ints, float, float]:
    """Merge the rows of a table of levels by classes, in place.

    Gives each level's group (NONE for an empty level), X², and the adjusted log p.
    """
    sizes, group = np.array([row.sum() for row in table]), np.arange(len(table))
    n_groups = n_present = int(np.count_nonzero(sizes))
    while merges and n_groups > 1:
        first, second, log_p = NONE, NONE, -np.inf
        if n_groups > 2:
            first, second, log_p = _most_alike(table, sizes, is_ordinal, NONE)
        if log_p <= math.log(ALPHA):
            smallest, least = NONE, float(leaf_size)
            for level, size in enumerate(sizes):
                if 0 < size < least:
                    smallest, least = level, size
            if smallest == NONE:
                break
            first, second, log_p = _most_alike(table, sizes, is_ordinal, smallest)
        table[first] += table[second]
        sizes[first] += sizes[second]
        table[second] = sizes[second] = 0
        group[group == second] = first
        n_groups -= 1

    # A group's rows are all at its first level, whose order so numbers the groups.
    for level, home in enumerate(group):
        group[level] = np.count_nonzero(sizes[:home]) if sizes[home] else NONE
    if n_groups < 2:
        return group, 0.0, 0.0
    statistic, log_p = pearson(table)
    return group, statistic, log_p + log_bonferroni(n_present, n_groups, is_ordinal)


@kernel
def _most_alike(
    table: Floats, sizes: Floats, is_ordinal: bool, including: int
) -> tuple[int, int, float]:
    """The permitted pair of rows with the largest p, one of them `including` unless it is NONE."""
    best_first, best_second, best_log_p = NONE, NONE, -np.inf
    pair = np.empty((2, table.shape[1]))
    present = np.flatnonzero(sizes)
    for place, first in enumerate(present):
        for second in present[place + 1 : place + 2 if is_ordinal else len(present)]:
            if including in (NONE, first, second):
                for code in range(table.shape[1]):
                    pair[0, code], pair[1, code] = table[first, code], table[second, code]
                log_p = pearson(pair)[1]
                if log_p > best_log_p + _TIE:
                    best_first, best_second, best_log_p = int(first), int(second), log_p
    return best_first, best_second, best_log_p
