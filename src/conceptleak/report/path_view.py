"""The tree and its paths, as an audit's report and a model's both show them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from conceptleak.findings.audit import AuditedPath
from conceptleak.findings.model import ModelPath
from conceptleak.report import words
from conceptleak.report.blocks import Block, Drawn, Heading, Lines, Paragraph, Table, TableColumn
from conceptleak.report.splits import SplitView
from conceptleak.report.tree import TreeView

_MOST_CLASSES = 6
_LONG_RULE = 120  # characters


@dataclass(frozen=True)
class PathView:
    """What a path shows when it is opened, besides its row of the table of paths."""

    path: AuditedPath | ModelPath
    classes: Sequence[Any]
    finding: str
    flagged: bool = False
    split: SplitView | None = None
    details: Sequence[Block] = ()

    @property
    def rule(self) -> list[str]:
        """A long one only counts its absent concepts, which still tells it from every other."""
        conditions = self.path.conditions
        kept = [condition.text for condition in conditions if condition.levels != ["absent"]]
        if len(self.path.rule) > _LONG_RULE and (n_absent := len(conditions) - len(kept)) > 3:
            return [*kept, f"{n_absent} concepts absent"]
        return [condition.text for condition in conditions] or [self.path.rule]

    @property
    def class_table(self) -> Table:
        """The commonest classes and the one that the split tells of, in their own order."""

        def column(title: str, counts: Sequence[float]) -> TableColumn[int]:
            spell = partial(words.percent, places=0)
            return TableColumn(title, words.shares(counts).__getitem__, spell, bar=True)

        shown = set(words.commonest(self.path.class_counts, _MOST_CLASSES))
        name = TableColumn[int]("Class", self.classes.__getitem__)
        columns = [name, column("Whole path", self.path.class_counts)]
        if self.split:
            shown.add(self.split.telling)
            columns += [column(s.name.capitalize(), s.class_counts) for s in self.split.sides]
        return Table(columns, sorted(shown))


def worst(views: Sequence[PathView]) -> Drawn:
    """The first three that are flagged, each with its part of the total."""
    total = sum(view.path.share_bits for view in views) or 1.0
    shown = [(view, view.path.share_bits / total) for view in views if view.flagged][:3]
    said: list[Block] = []
    for view, _ in shown:
        said.append(Paragraph(f"Path {view.path.id}. {view.finding}"))
        said += view.split.cases() if view.split else []
    return Drawn("worst", shown, said)


def sections(tree: TreeView, table: Table, views: Sequence[PathView], lead: str) -> Iterator[Block]:
    """`views` are in the order of the table's records, the worst first."""
    yield from (Heading("Tree", "Tree"), Drawn("tree", (tree, lead), [Lines(list(tree.lines()))]))
    yield from (Heading("Paths", "Paths"), Drawn("paths", (table, views), [table]))
