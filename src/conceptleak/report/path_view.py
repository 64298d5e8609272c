"""One path alone, as the page shows it when it is opened."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from conceptleak.findings.audit import AuditedPath, AuditRecord
from conceptleak.findings.examples import Example
from conceptleak.findings.model import LeakySplit, ModelPath, ModelRecord
from conceptleak.findings.tree import Histogram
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

    id: int
    rule: Sequence[str]
    brief_rule: Sequence[str]
    flagged: bool
    n_rows: int
    share: float
    brief: bool
    facts: dict[str, str]
    finding: str
    split: SplitView | None
    classes: Table | None
    distribution: Scene | None
    leaky_splits: Table | None


@dataclass(frozen=True)
class _Summary:
    path: AuditedPath | ModelPath
    facts: dict[str, str]
    finding: str
    split: SplitView | None = None
    leaky_splits: Sequence[LeakySplit] = ()


def path_views(result: AuditRecord | ModelRecord, tree: TreeView) -> list[PathView]:
    """Every path, worst first."""
    if isinstance(result, AuditRecord):
        summaries = [_of_audit(result, path) for path in audit_text.ranked_paths(result)]
    else:
        summaries = [_of_model(result, path) for path in model_text.ranked_paths(result)]
    briefs = brief_rules([path.conditions for path in result.paths])
    is_ordered = isinstance(result, AuditRecord) and result.target_kind == "numeric"
    total = sum(summary.path.share_bits for summary in summaries) or 1.0

    def view(summary: _Summary, *, brief: bool) -> PathView:
        path, split, facts = summary.path, summary.split, dict(summary.facts)
        if brief:
            facts["Commonest classes"] = words.listed(
                words.class_share(tree.classes, path.class_counts, index)
                for index in words.commonest(path.class_counts, 3)
            )
        distribution = None
        if split and path.split and not brief:
            distribution = bars.distribution(
                _in_order(path.split.histogram) if is_ordered else path.split.histogram,
                tree.classes,
                split.score,
                path.split.threshold,
                split.threshold,
            )
        return PathView(
            id=path.id,
            rule=[condition.text for condition in path.conditions] or briefs[path.id],
            brief_rule=briefs[path.id],
            flagged=tree.end(path.id).flagged,
            n_rows=path.n_rows,
            share=path.share_bits / total,
            brief=brief,
            facts={name: text for name, text in facts.items() if text},
            finding=summary.finding,
            split=split,
            classes=None
            if brief
            else _class_table(path.class_counts, split, tree.classes, is_ordered),
            distribution=distribution,
            leaky_splits=None if brief else _split_table(summary.leaky_splits),
        )

    return [view(summary, brief=rank >= _MOST_IN_FULL) for rank, summary in enumerate(summaries)]


def _in_order(histogram: Histogram) -> Histogram:
    classes, counts = zip(
        *sorted(zip(histogram.classes, histogram.counts, strict=True)), strict=True
    )
    return replace(histogram, classes=list(classes), counts=list(counts))


def example_rows(model: ModelRecord) -> Iterator[Example]:
    for path in model_text.ranked_paths(model):
        if path.split:
            yield from (*path.split.below.examples, *path.split.above.examples)


def _of_audit(audit: AuditRecord, path: AuditedPath) -> _Summary:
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
        return _Summary(path, facts, split.finding, split)
    if path.detected:
        return _Summary(path, facts, "The scores leak here, but no single threshold shows it.")
    finding = "This path is not flagged. That does not clear it: a leak can go unseen."
    return _Summary(path, facts, finding)


def _of_model(model: ModelRecord, path: ModelPath) -> _Summary:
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
        return _Summary(path, facts, model_text.without_splits(model, path))
    split = SplitView.of_model(model, path)
    return _Summary(path, facts, split.finding, split, path.leaky_splits)


def _split_table(splits: Sequence[LeakySplit]) -> Table | None:
    table = Table.of(
        splits,
        TableColumn("Leaky split", lambda split: split.text),
        TableColumn("Rows", lambda split: split.n_rows, count),
        TableColumn("Above it", lambda split: split.share_above, words.share),
        TableColumn("Gain, bits", lambda split: split.gain_bits, decimal),
    )
    return table if splits else None


def _class_table(
    counts: Sequence[float], split: SplitView | None, classes: Sequence[Any], is_ordered: bool
) -> Table:
    """A record is the indices of one class, or of all the rare ones."""

    def column(title: str, class_counts: Sequence[float]) -> TableColumn[list[int]]:
        shares = words.shares(class_counts)
        return TableColumn(
            title,
            lambda indices: sum(shares[at] for at in indices),
            lambda share: percent(share, 0),
            bar=True,
        )

    def name(indices: list[int]) -> object:
        return classes[indices[0]] if len(indices) == 1 else f"{len(indices):,} others"

    present = words.commonest(counts, len(counts))
    if split and split.telling in present[_MOST_CLASSES:]:
        present.insert(_MOST_CLASSES - 1, present.pop(present.index(split.telling)))
    n_named = len(present) if len(present) <= _MOST_CLASSES + 1 else _MOST_CLASSES
    if is_ordered:
        present, n_named = sorted(present), len(present)
    records = [*([index] for index in present[:n_named]), present[n_named:]]
    columns = [TableColumn("Class", name), column("Whole path", counts)]
    if split:
        columns += [column(side.name.capitalize(), side.class_counts) for side in split.sides]
    return Table(columns, list(filter(None, records)))
