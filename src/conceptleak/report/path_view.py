"""One path alone, as the page shows it when it is opened."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from conceptleak.findings.audit import AuditedPath, AuditRecord
from conceptleak.findings.examples import Example
from conceptleak.findings.model import LeakySplit, ModelPath, ModelRecord
from conceptleak.report import audit_text, model_text, words
from conceptleak.report.blocks import Table, TableColumn
from conceptleak.report.drawing import bars
from conceptleak.report.drawing.scene import Scene
from conceptleak.report.metrics import METRICS
from conceptleak.report.shortening import brief_rules
from conceptleak.report.splits import SplitView
from conceptleak.report.tree import TreeView, prediction
from conceptleak.report.words import bits, count, decimal, percent

_MOST_CLASSES = 6
# Opened paths are the bulk of a large page, so only this many of the worst are shown in full.
_MOST_IN_FULL = 200


@dataclass(frozen=True)
class PathView:
    """`share` is the path's part of the total. A `brief` view has no tables and no histogram."""

    path: AuditedPath | ModelPath
    facts: dict[str, str]
    finding: str
    split: SplitView | None = None
    leaky_splits: Table | None = None
    brief_rule: Sequence[str] = ()
    flagged: bool = False
    share: float = 0.0
    brief: bool = False
    classes: Sequence[Any] = ()
    is_ordered: bool = False

    @property
    def rule(self) -> Sequence[str]:
        return [condition.text for condition in self.path.conditions] or self.brief_rule

    @property
    def commonest(self) -> str:
        counts = self.path.class_counts
        return words.listed(
            words.class_share(self.classes, counts, at) for at in words.commonest(counts, 3)
        )

    @property
    def distribution(self) -> Scene | None:
        if not (self.split and (rows := self.path.split)):
            return None
        histogram, split = rows.histogram, self.split
        if self.is_ordered:
            counts = dict(sorted(zip(histogram.classes, histogram.counts, strict=True)))
            histogram = replace(histogram, classes=list(counts), counts=list(counts.values()))
        return bars.distribution(
            histogram, self.classes, split.score, rows.threshold, split.threshold
        )

    @property
    def class_table(self) -> Table:
        """A record is the indices of one class, or of all the rare ones."""

        def column(title: str, counts: Sequence[float]) -> TableColumn[list[int]]:
            shares = words.shares(counts)
            spell = partial(percent, places=0)
            return TableColumn(title, lambda some: sum(shares[at] for at in some), spell, bar=True)

        def name(some: list[int]) -> object:
            return self.classes[some[0]] if len(some) == 1 else f"{len(some):,} others"

        split, present = self.split, words.commonest(self.path.class_counts, len(self.classes))
        if split and split.telling in present[_MOST_CLASSES:]:
            present.insert(_MOST_CLASSES - 1, present.pop(present.index(split.telling)))
        n_named = len(present) if len(present) <= _MOST_CLASSES + 1 else _MOST_CLASSES
        if self.is_ordered:
            present, n_named = sorted(present), len(present)
        records = [*([index] for index in present[:n_named]), present[n_named:]]
        columns = [TableColumn("Class", name), column("Whole path", self.path.class_counts)]
        columns += (
            [column(s.name.capitalize(), s.class_counts) for s in split.sides] if split else []
        )
        return Table(columns, list(filter(None, records)))


def path_views(result: AuditRecord | ModelRecord, tree: TreeView) -> list[PathView]:
    """Every path, worst first."""
    if isinstance(result, AuditRecord):
        views = [_of_audit(result, path) for path in audit_text.ranked_paths(result)]
    else:
        views = [_of_model(result, path) for path in model_text.ranked_paths(result)]
    briefs = brief_rules([path.conditions for path in result.paths])
    total = sum(path.share_bits for path in result.paths) or 1.0
    return [
        replace(
            view,
            brief_rule=briefs[view.path.id],
            flagged=tree.end(view.path.id).flagged,
            share=view.path.share_bits / total,
            brief=rank >= _MOST_IN_FULL,
            classes=result.classes,
            is_ordered=isinstance(result, AuditRecord) and result.target_kind == "numeric",
        )
        for rank, view in enumerate(views)
    ]


def example_rows(model: ModelRecord) -> Iterator[Example]:
    for path in model_text.ranked_paths(model):
        if path.split:
            yield from (*path.split.below.examples, *path.split.above.examples)


def _of_audit(audit: AuditRecord, path: AuditedPath) -> PathView:
    facts = {
        "Rows": count(path.n_rows),
        "Leakage per row": "" if path.bits is None else bits(path.bits),
        "Adds to the leakage": bits(path.share_bits),
        "q-value": "" if path.q_value is None else words.chance(path.q_value),
        "Carriers": words.listed(path.carriers, 6),
    }
    for part in audit.head.paths if audit.head else []:
        if audit.head and part.path == path.id and part.reliance is not None:
            metric = METRICS[audit.head.leading_metric]
            facts["Reliance"] = f"{metric.amount(part.reliance)} of {metric.name}"
    if path.split:
        split = SplitView.of_audit(path.split, audit)
        if (n_rows := split.below.n_rows + split.above.n_rows) < path.n_rows:
            facts["Undisputed rows, which the threshold divides"] = count(n_rows)
        return PathView(path, facts, split.finding, split)
    if path.detected:
        return PathView(path, facts, "The scores leak here, but no single threshold shows it.")
    finding = "This path is not flagged. That does not clear it: a leak can go unseen."
    return PathView(path, facts, finding)


def _of_model(model: ModelRecord, path: ModelPath) -> PathView:
    facts = {
        "Training rows": count(path.n_rows),
        "Hard prediction": prediction(model, path),
    }
    if path.leaky_splits:
        facts["Tree gain per row"] = bits(path.tree_gain_bits)
        facts["Scores from"] = f"the {path.use} encoder"
    if gains := path.gain_by_encoder:
        facts["Tree gain by encoder"] = ", ".join(f"{name} {bits(gains[name])}" for name in gains)
    if (scored := model_text.held_out(model, path)) and scored.hard_accuracy is not None:
        facts[f"Accuracy on {words.counted(scored.n_rows, model_text.scored_rows(model))}"] = (
            f"{percent(scored.hard_accuracy)} hard, {percent(scored.mixed_accuracy)} mixed"
        )
    if not path.leaky_splits:
        return PathView(path, facts, model_text.without_splits(model, path))
    split = SplitView.of_model(model, path)
    return PathView(path, facts, split.finding, split, _split_table(path.leaky_splits))


def _split_table(splits: Sequence[LeakySplit]) -> Table:
    return Table.of(
        splits,
        TableColumn("Leaky split", lambda split: split.text),
        TableColumn("Rows", lambda split: split.n_rows, count),
        TableColumn("Above it", lambda split: split.share_above, words.share),
        TableColumn("Gain, bits", lambda split: split.gain_bits, decimal),
    )
