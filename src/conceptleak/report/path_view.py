"""One path alone, as the page shows it when it is opened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from conceptleak.data.types import Json
from conceptleak.report import audit_text, model_text, words
from conceptleak.report.blocks import Column, Table
from conceptleak.report.drawing import bars
from conceptleak.report.drawing.scene import Scene
from conceptleak.report.splits import Split
from conceptleak.report.tree import Tree
from conceptleak.report.words import bits, count, decimal, percent

_MOST_CLASSES = 6
# Opened paths are the bulk of a large page, so only this many of the worst are shown in full.
_MOST_IN_FULL = 200


@dataclass(frozen=True)
class PathView:
    """`share` is the path's part of the total. A `brief` view has no tables and no histogram."""

    id: int
    conditions: Sequence[Json]
    flagged: bool
    n_rows: int
    share: float
    brief: bool
    facts: dict[str, str]
    finding: str
    split: Split | None
    classes: Table | None
    distribution: Scene | None
    leaky_splits: Table | None


def path_views(content: Json, tree: Tree) -> list[PathView]:
    """Every path, worst first."""
    is_audit = content["kind"] == "audit"
    ranked = audit_text.ranked_paths(content) if is_audit else model_text.scored_paths(content)
    describe = _of_audit if is_audit else _of_model
    total = sum(path["share_bits"] for path in ranked) or 1.0

    def view(path: Json, *, brief: bool) -> PathView:
        facts, split, finding = describe(content, path)
        counts, leaky = path["class_counts"], path.get("leaky_splits")
        if brief:
            commonest = words.commonest(counts, 3)
            facts["Commonest classes"] = words.listed(
                words.class_share(tree.classes, counts, index) for index in commonest
            )
        distribution = None
        if split and not brief and path.get("split"):
            distribution = bars.distribution(path["split"], tree.classes, split.threshold)
        return PathView(
            id=path["id"],
            conditions=path["conditions"],
            flagged=tree.end(path["id"]).flagged,
            n_rows=path["n_rows"],
            share=path["share_bits"] / total,
            brief=brief,
            facts={name: text for name, text in facts.items() if text},
            finding=finding,
            split=split,
            classes=None if brief else _class_table(counts, split, tree.classes),
            distribution=distribution,
            leaky_splits=_split_table(leaky) if leaky and not brief else None,
        )

    return [view(path, brief=rank >= _MOST_IN_FULL) for rank, path in enumerate(ranked)]


def _of_audit(audit: Json, path: Json) -> tuple[Json, Split | None, str]:
    facts = {
        "Rows": count(path["n_rows"]),
        "Leakage per row": path["bits"] is not None and bits(path["bits"]),
        "Share of the total": bits(path["share_bits"]),
        "q-value": path["q_value"] is not None and words.chance(path["q_value"]),
        "Carriers": words.listed(path["carriers"], 6),
    }
    if path["split"]:
        split = Split.of_audit(path["split"], audit["classes"])
        return facts, split, split.finding
    if path["detected"]:
        return facts, None, "The scores leak here, but no single threshold shows it."
    return facts, None, "This path is not flagged. That does not clear it: a leak can go unseen."


def _of_model(model: Json, path: Json) -> tuple[Json, Split | None, str]:
    leaky = path["leaky_splits"]
    facts = {
        "Training rows": count(path["n_rows"]),
        "Hard prediction": model_text.prediction(model, path),
        "Tree gain per row": leaky and bits(path["tree_gain_bits"]),
        "Scores from": leaky and f"the {path['use']} encoder",
    }
    if path.get("hard_accuracy") is not None:
        facts[f"Accuracy on {words.counted(path['n_scored'], 'held-out row')}"] = (
            f"{percent(path['hard_accuracy'])} hard, {percent(path['mixed_accuracy'])} mixed"
        )
    if not leaky:
        return facts, None, "This path uses no leaky split."
    split = Split.of_model(model, path)
    return facts, split, split.finding


def _split_table(splits: Sequence[Json]) -> Table:
    columns = [
        Column("Leaky split", itemgetter("text")),
        Column("Rows", itemgetter("n_rows"), count),
        Column("Gain, bits", itemgetter("gain_bits"), decimal),
    ]
    return Table(columns, splits)


def _class_table(counts: Sequence[float], split: Split | None, classes: Sequence[Any]) -> Table:
    def column(title: str, own: Sequence[float]) -> Column:
        shares = words.shares(own)

        def share(record: Json) -> float:
            return sum(shares[index] for index in record["indices"])

        return Column(title, share, lambda value: percent(value, 0), bar=True)

    present = words.commonest(counts, len(counts))
    n_named = len(present) if len(present) <= _MOST_CLASSES + 1 else _MOST_CLASSES
    records = [{"name": classes[index], "indices": [index]} for index in present[:n_named]]
    if others := present[n_named:]:
        records.append({"name": f"{len(others):,} others", "indices": others})
    columns = [Column("Class", itemgetter("name")), column("Whole path", counts)]
    if split:
        columns += [column(side.name.capitalize(), side.class_counts) for side in split.sides]
    return Table(columns, records)
