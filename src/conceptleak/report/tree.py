"""An audit's tree or a model's, with what every view of it needs to know about each node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import repeat
from operator import mul
from typing import Any

from conceptleak.data.errors import InputError
from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.model import ModelPath, ModelRecord
from conceptleak.findings.tree import LeakyCondition, Node, rank_text, rule_text
from conceptleak.report import audit_text, words
from conceptleak.report.splits import SplitView

# A search for a class finds where it has this share of the rows, or this share of its own rows.
_NOTABLE_SHARE = 0.1


@dataclass(eq=False)
class NodeView:
    """One node. Where a flagged path ends, `bits` is its leakage or tree gain per row."""

    finding: Node
    parent: NodeView | None
    text: str
    is_leaky: bool  # whether a score, not a concept, leads here
    rank: str = ""  # where a leaky node's scores lie among its parent's: `top 30%`
    depth: int = 0
    children: list[NodeView] = field(default_factory=list)
    path: int | None = None  # only on the node where a path ends and its sub-tree begins
    carriers: Sequence[str] = ()
    bits: float = 0.0

    def __post_init__(self) -> None:
        if self.parent:
            self.depth = self.parent.depth + 1
            self.parent.children.append(self)

    @property
    def is_end(self) -> bool:
        return self.path is not None

    def walk(self) -> Iterator[NodeView]:
        """This node and all below it, in reading order."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children)


@dataclass(frozen=True)
class TreeView:
    """`measure` names what `bits` are, and `answer` gives the class to show for a node."""

    root: NodeView
    ends: dict[int, NodeView]
    classes: Sequence[Any]
    measure: str
    answer_title: str
    answer: Callable[[Node], str]

    @classmethod
    def of(cls, result: AuditRecord | ModelRecord) -> TreeView:
        if isinstance(result, AuditRecord):
            nodes = _linked(result.tree.nodes)
            for path in result.paths:
                end = nodes[path.node]
                end.bits, end.carriers = (path.bits or 0.0) * path.detected, path.carriers
                if path.split:
                    _add_split(
                        end, SplitView.of_audit(path.split, result), len(nodes) + 2 * path.id
                    )
            measure, title = "Leakage", audit_text.class_title(result)
            answer: Callable[[Node], str] = partial(audit_text.class_summary, result)
        else:
            nodes = _linked(result.nodes)
            for fitted in result.paths:
                nodes[fitted.node].bits = fitted.tree_gain_bits
            measure, title, answer = "Tree gain", "Prediction", partial(_decider, result)
        ends = {path.id: nodes[path.node] for path in result.paths}
        for path_id, end in ends.items():
            end.path = path_id
        return cls(nodes[0], ends, result.classes, measure, title, answer)

    @cached_property
    def largest(self) -> float:
        """The most bits on a path, for shading."""
        return max(end.bits for end in self.ends.values())

    @property
    def key(self) -> str:
        leaky = f" Dashed ones split on a score, and paths are shaded by {self.measure.lower()}."
        return "Solid boxes split on a concept." + leaky * bool(self.largest)

    def alone(self, path: int | None) -> list[NodeView]:
        """The nodes that lead to a path and those of its sub-tree; all nodes for None."""
        if path is None:
            return list(self.root.walk())
        if path not in self.ends:
            raise InputError(f"There is no path {path}. Use one from 0 to {len(self.ends) - 1}.")
        nodes = list(self.ends[path].walk())
        while nodes[0].parent:
            nodes.insert(0, nodes[0].parent)
        return nodes

    def lines(self) -> Iterator[str]:
        """As text, a node on each line."""
        for node in self.root.walk():
            text = "│ " * node.depth + node.text + f" [leaky] [{node.rank}]" * node.is_leaky
            text += f" [path {node.path}]" * node.is_end
            answer = f" → {self.answer(node.finding)}, {words.counted(node.finding.n_rows, 'row')}"
            yield text if node.children else text + answer

    def search_terms(self, view: NodeView) -> str:
        """What finds a node on the page, parted by bars."""
        terms, node = [f"Path {view.path}"] * view.is_end, view.finding
        terms += [view.text] * bool(view.parent)
        if node.condition and node.condition.concept not in view.text:
            terms.append(node.condition.concept)
        terms += view.carriers
        if view.is_end or not view.children:
            shares = words.shares(node.class_counts)
            terms += [
                f"{words.class_name(self.classes[label])} ({words.share(shares[label])})"
                for label, n_rows in enumerate(node.class_counts)
                if shares[label] >= _NOTABLE_SHARE
                or (label == node.prediction and n_rows)
                or (view.is_end and n_rows >= self._notable_counts[label])
            ]
        return "|".join(term.replace("|", "\N{DIVIDES}") for term in terms)

    @cached_property
    def _notable_counts(self) -> list[float]:
        """For each class, the rows that make a path one of its homes. Every class has one."""
        by_class = zip(*(end.finding.class_counts for end in self.ends.values()), strict=True)
        return [max(1, min(max(counts), _NOTABLE_SHARE * sum(counts))) for counts in by_class]


def _decider(model: ModelRecord, node: Node) -> str:
    is_admitted = node.path is not None and model.paths[node.path].use == "head"
    return f"{'your head; rule: ' * is_admitted}{prediction(model, node)}"


def prediction(model: ModelRecord, rows: Node | ModelPath) -> str:
    """With its observed share, and the weighted share that chose it if classes have weights."""
    counts, label = rows.class_counts, rows.prediction
    notes = [words.percent(words.shares(counts)[label], 0)]
    weighted = list(map(mul, counts, model.class_weights or repeat(1)))
    if model.class_weights:
        notes.append(f"{words.percent(words.shares(weighted)[label], 0)} weighted")
    if weighted.count(max(weighted)) > 1:
        notes.append("a tie")
    return f"{model.classes[label]} ({'; '.join(notes)})"


def _linked(nodes: Sequence[Node]) -> list[NodeView]:
    """Nodes come in reading order, so each parent is there before its children."""
    views = [NodeView(nodes[0], None, rule_text([]), False)]
    for node in nodes[1:]:
        assert node.parent is not None and node.condition
        parent, rank = views[node.parent], ""
        if isinstance(node.condition, LeakyCondition):
            rank = rank_text(node.condition.operator == ">", node.n_rows, parent.finding.n_rows)
        views.append(NodeView(node, parent, node.condition.text, bool(rank), rank))
    return views


def _add_split(end: NodeView, split: SplitView, first_id: int) -> None:
    """The threshold that shows an audited path's leak is drawn as its sub-tree."""
    for at, side in enumerate(split.sides, start=first_id):
        rows = replace(end.finding, id=at, n_rows=side.n_rows, class_counts=side.class_counts)
        NodeView(replace(rows, condition=None), end, side.condition, True, side.rank)
