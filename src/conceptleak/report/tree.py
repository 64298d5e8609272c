"""An audit's tree or a model's, with what every view of it needs to know about each node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json
from conceptleak.report import audit_text, words
from conceptleak.report.splits import Split

# A search for a class finds the leaves where it has at least this share of the rows.
_NOTABLE_SHARE = 0.1


@dataclass(eq=False)
class Node:
    """One node. `bits` is leakage or tree gain per row, in the node and below it."""

    plain: Json
    parent: Node | None
    depth: int
    children: list[Node]
    path: Json | None = None  # only on the node where a path ends and its sub-tree begins
    bits: float = 0.0
    flagged: bool = False
    n_paths: int = 0

    @property
    def n_rows(self) -> int:
        return int(self.plain["n_rows"])

    @property
    def text(self) -> str:
        condition = self.plain["condition"]
        return str(condition["text"]) if condition else "all rows"

    @property
    def is_leaky(self) -> bool:
        """Whether a score, not a concept, leads here."""
        return self.parent is not None and self.parent.plain["kind"] == "leaky"

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in reading order."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children)

    def ancestors(self) -> list[Node]:
        """From the root down to the parent."""
        chain, node = [], self.parent
        while node is not None:
            chain.append(node)
            node = node.parent
        return chain[::-1]


@dataclass(frozen=True)
class Tree:
    """`measure` names what `bits` are; `largest` is the most on a flagged path, for shading."""

    root: Node
    ends: dict[int, Node]
    classes: Sequence[Any]
    measure: str
    largest: float
    audit: Json | None  # None for a model's tree

    @classmethod
    def of(cls, content: Json) -> Tree:
        is_audit = content["kind"] == "audit"
        nodes = _linked(_with_splits(content) if is_audit else content["nodes"])
        ends = {path["id"]: nodes[path["node"]] for path in content["paths"]}
        for node in reversed(nodes):
            below = sum(child.bits * child.n_rows for child in node.children)
            node.bits = node.plain["gain_bits"] + below / (node.n_rows or 1)
            node.flagged = node.bits > 0
        for path in content["paths"]:
            end = ends[path["id"]]
            end.path, end.n_paths = path, 1
            end.bits = (path["bits"] if is_audit else path["tree_gain_bits"]) or 0.0
            end.flagged = bool(path["detected"] if is_audit else path["leaky_splits"])
        for node in reversed(nodes):
            if node.plain["path"] is None:
                node.n_paths = sum(child.n_paths for child in node.children)
                node.flagged = any(child.flagged for child in node.children)
                below = sum(child.bits * child.n_rows for child in node.children)
                node.bits = below / (node.n_rows or 1)
        largest = max((end.bits for end in ends.values() if end.flagged), default=0.0)
        measure = "Leakage" if is_audit else "Tree gain"
        return cls(
            nodes[0], ends, content["classes"], measure, largest, content if is_audit else None
        )

    def end(self, path: int) -> Node:
        if path not in self.ends:
            raise InputError(f"There is no path {path}. Use one from 0 to {len(self.ends) - 1}.")
        return self.ends[path]

    def alone(self, path: int | None) -> list[Node]:
        """The nodes that lead to a path and those of its sub-tree; all nodes for None."""
        if path is None:
            return list(self.root.walk())
        return [*self.end(path).ancestors(), *self.end(path).walk()]

    @property
    def answer_title(self) -> str:
        return audit_text.class_title(self.audit) if self.audit else "Prediction"

    def answer(self, node: Node) -> str:
        if self.audit:
            return audit_text.class_summary(self.audit, node.plain)
        return words.class_share(self.classes, node.plain["class_counts"], node.plain["prediction"])

    def search_terms(self, node: Node) -> str:
        """What finds a node on the page. Thresholds stay out, lest 0.7 pass for the class 7."""
        terms = list(node.path.get("carriers", [])) if node.path else []
        if condition := node.plain["condition"]:
            terms += [condition["concept"], condition["column" if node.is_leaky else "text"]]
        if node.path or not node.children:
            counts = node.plain["class_counts"]
            least = _NOTABLE_SHARE * sum(counts)
            notable = [index for index, n_rows in enumerate(counts) if n_rows >= least > 0]
            terms += [str(self.classes[index]) for index in (node.plain["prediction"], *notable)]
        return "|".join(dict.fromkeys(terms))


def _with_splits(audit: Json) -> list[Json]:
    """An audit's hard tree, with the threshold that shows each path's leak as its sub-tree."""
    nodes = list(audit["tree"]["nodes"])
    for path in audit["paths"]:
        if not path["split"]:
            continue
        split, end = Split.of_audit(path["split"], audit["classes"]), nodes[path["node"]]
        children = [len(nodes), len(nodes) + 1]
        nodes[end["id"]] = {**end, "kind": "leaky", "concept": split.concept, "children": children}
        score = {"concept": split.concept, "column": path["split"]["column"]}
        nodes += [
            {
                **end,
                "id": child,
                "parent": end["id"],
                "condition": {**score, "text": side.condition},
                "n_rows": side.n_rows,
                "class_counts": side.class_counts,
                "prediction": side.class_counts.index(max(side.class_counts)),
            }
            for child, side in zip(children, split.sides, strict=True)
        ]
    return nodes


def _linked(plain_nodes: Sequence[Json]) -> list[Node]:
    nodes: list[Node] = []
    for plain in plain_nodes:
        parent = None if plain["parent"] is None else nodes[plain["parent"]]
        nodes.append(Node(plain, parent, parent.depth + 1 if parent else 0, []))
    for node in nodes:
        node.children += [nodes[child] for child in node.plain["children"]]
    return nodes
