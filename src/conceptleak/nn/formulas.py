"""Logic formulas over concept columns: what a tree or an Entropy-Net says about each class."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from conceptleak.data.types import Bools, Floats
from conceptleak.findings.tree import inequality_text, rule_text, threshold_text


class Literal(NamedTuple):
    """A column is above a threshold, or is not."""

    column: int
    above: bool
    threshold: float = 0.5


Conjunction: TypeAlias = frozenset[Literal]
# An OR of conjunctions. Without any it never fires; an empty conjunction always does.
Formula: TypeAlias = tuple[Conjunction, ...]


def holds(conjunction: Iterable[Literal], values: Floats) -> Bools:
    result = np.ones(len(values), dtype=bool)
    for column, above, threshold in conjunction:
        # A tree's threshold lies between two float32 values, so it must not be rounded to one.
        result &= (values[:, column] > np.float64(threshold)) == above
    return result


def fires(formula: Formula, values: Floats) -> Bools:
    result = np.zeros(len(values), dtype=bool)
    for conjunction in formula:
        result |= holds(conjunction, values)
    return result


def two_sided_f1(fired: Bools, wanted: Bools) -> float:
    """The mean of the F1 scores of the positive and the negative side."""
    hits = np.count_nonzero(fired & wanted)
    errors = np.count_nonzero(fired ^ wanted)
    sides = (hits, len(fired) - hits - errors)
    return float(np.mean([2 * side / (2 * side + errors) for side in sides if side or errors]))


def simplify(formula: Formula) -> Formula:
    """An equivalent formula, shortened by absorption and by merging pairs that differ in a sign.

    Exact minimisation would take time exponential in the number of concepts.
    """
    terms = list(dict.fromkeys(formula))
    while True:
        terms = [term for term in terms if not any(other < term for other in terms)]
        shorter = (
            term - {literal}
            for term in terms
            for literal in sorted(term)
            if any(other <= _flipped(term, literal) for other in terms)
        )
        merged = next(shorter, None)
        if merged is None:
            return tuple(terms)
        terms.append(merged)


def _flipped(term: Conjunction, literal: Literal) -> Conjunction:
    return term - {literal} | {literal._replace(above=not literal.above)}


def tree_formulas(tree: Any, n_classes: int) -> list[Formula]:
    """For each class, the rules of the leaves that predict it, from a scikit-learn tree."""
    nodes = tree.tree_
    terms: list[list[Conjunction]] = [[] for _ in range(n_classes)]
    waiting: list[tuple[int, dict[tuple[int, bool], float]]] = [(0, {})]
    while waiting:
        node, bounds = waiting.pop()
        if nodes.children_left[node] < 0:
            rule = frozenset(Literal(*key, threshold) for key, threshold in bounds.items())
            terms[tree.classes_[nodes.value[node, 0].argmax()]].append(rule)
            continue
        column, threshold = int(nodes.feature[node]), float(nodes.threshold[node])
        # A later bound on the same side of a column is always the tighter one.
        waiting.append((nodes.children_right[node], bounds | {(column, True): threshold}))
        waiting.append((nodes.children_left[node], bounds | {(column, False): threshold}))
    return [tuple(rules) for rules in terms]


def spell(formula: Formula, names: Sequence[str]) -> str:
    """`(a and not b) or c > 0.8`: a bare name means that its value is above one half."""

    def literal(column: int, above: bool, threshold: float) -> str:
        if threshold == 0.5:
            return names[column] if above else f"not {names[column]}"
        return inequality_text(names[column], above, threshold_text(threshold, digits=6))

    def conjunction(term: Conjunction) -> str:
        text = rule_text((literal(*part) for part in sorted(term)), empty="always")
        return f"({text})" if len(term) > 1 and len(formula) > 1 else text

    return " or ".join(map(conjunction, formula)) or "never"
