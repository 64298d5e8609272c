"""A tree as it is described: conditions, nodes, and the rows on the two sides of a threshold."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import field
from decimal import Decimal
from typing import Literal, TypeAlias

from conceptleak.findings.codec import Count, Finding, Label
from conceptleak.findings.examples import Example
from conceptleak.findings.versions import demand

# Past this, a probability is too near 0 or 1 to read in full.
_READABLE_LOG_ODDS = 14.0


class HardCondition(Finding):
    """A concept is at one of some levels."""

    kind: Literal["hard"] = "hard"
    concept: str
    levels: list[str]
    text: str


class LeakyCondition(Finding):
    """A score is on one side of a threshold. `text` joins `score_name` and `threshold_text`."""

    kind: Literal["leaky"] = "leaky"
    concept: str
    column: str
    encoder: str
    operator: Literal[">", "<="]
    threshold: float
    text: str
    score_name: str = ""
    threshold_text: str = ""


Condition: TypeAlias = HardCondition | LeakyCondition


def rule_text(conditions: Iterable[Condition | str], empty: str = "all rows") -> str:
    """Conditions, or their texts, as one rule."""
    return (
        " and ".join(part if isinstance(part, str) else part.text for part in conditions) or empty
    )


def inequality_text(score_name: str, is_above: bool, threshold: str) -> str:
    return f"{score_name} {'>' if is_above else '<='} {threshold}"


def threshold_text(value: float, digits: int = 10) -> str:
    """To `digits` significant digits, and without an exponent where few zeros take its place."""
    text = f"{value:z.{digits}g}"
    return f"{Decimal(text):f}" if 1e-6 <= abs(value) < 1e9 else text


def rank_text(is_above: bool, n_rows: float, n_all: float) -> str:
    """Where a threshold lies, for a reader to whom its value means nothing: `top 30%`."""
    return f"{'top' if is_above else 'bottom'} {share_text(n_rows / (n_all or 1))}"


def share_text(share: float) -> str:
    """In whole per cent, but never 0% for some or 100% for nearly all."""
    text = f"{share:z.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(text, text) if 0 < share < 1 else text


def probability_text(log_odds: float) -> str:
    """Three digits, or as many more as tell the probability from 0 and from 1."""
    odds = math.exp(-abs(log_odds))
    distance = odds / (1 + odds)
    if distance == 0:
        return "1" if log_odds > 0 else "0"
    if abs(log_odds) > _READABLE_LOG_ODDS:
        return f"1 - {distance:.2g}" if log_odds > 0 else f"{distance:.2g}"
    digits = max(3, 1 - math.floor(math.log10(distance)))
    return f"{1 - distance if log_odds > 0 else distance:.{digits}f}".rstrip("0")


class Node(Finding):
    """`condition` is on the edge from the parent, and `prediction` is an index into the classes."""

    id: Count
    parent: Count | None
    children: list[Count]
    condition: Condition | None
    kind: Literal["hard", "leaky", "leaf"]
    concept: str | None
    n_rows: Count
    class_counts: list[Count]
    prediction: Count
    gain_bits: float
    path: Count | None


class PathRows(Finding):
    """One path of a hard tree: the `node` where it ends, its rule, and its rows."""

    id: Count
    node: Count
    rule: str
    conditions: list[HardCondition]
    n_rows: Count
    class_counts: list[Count]


class Side(Finding):
    """The rows on one side of a threshold. `example_ids` are the references of `examples`."""

    n_rows: Count
    class_counts: list[Count]
    example_ids: list[Label]
    examples: list[Example] = field(default_factory=list)


class Histogram(Finding):
    """`counts` is (classes, bins), for the classes whose indices are listed."""

    edges: list[float]
    classes: list[Count]
    counts: list[list[Count]]


class SplitRows(Finding):
    """A threshold on one score, and the rows on its two sides."""

    score_name: str
    threshold: float
    above: Side
    below: Side
    histogram: Histogram


class ScoreSplit(SplitRows):
    """The same, with `text` on how the two sides differ."""

    concept: str
    column: str
    text: str


def telling_class(above: Sequence[float], below: Sequence[float]) -> int:
    """The class whose share differs most between two sides, from their class counts.

    Of two classes, which differ equally, it is the rarer: death rather than survival.
    """
    n_above, n_below = sum(above) or 1, sum(below) or 1

    def rank(label: int) -> tuple[float, float]:
        gap = abs(above[label] / n_above - below[label] / n_below)
        return round(gap, 9), -above[label] - below[label]

    present = (label for label in range(len(above)) if above[label] or below[label])
    return max(present, key=rank, default=0)


def check_nodes(nodes: list[Node], n_classes: int) -> None:
    """Stored nodes must form one tree, parents first."""
    fault = "its nodes do not form a tree"
    children: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        demand(node.id == index and node.prediction < n_classes, fault)
        if node.parent is None:
            demand(index == 0, fault)
        else:
            demand(node.parent < index and node.condition is not None, fault)
            children[node.parent].append(index)
    demand(children == [sorted(node.children) for node in nodes], fault)


def check_histogram(histogram: Histogram, n_classes: int) -> None:
    demand(
        len(histogram.classes) == len(histogram.counts)
        and all(label < n_classes for label in histogram.classes)
        and {len(row) for row in histogram.counts} == {len(histogram.edges) - 1} != {0},
        "a histogram does not match its edges or classes",
    )
