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
from conceptleak.report.tree import Tree
from conceptleak.report.words import bits, count, decimal, percent

_MOST_CLASSES = 6
# Histograms are the bulk of a page, so only this many of the worst paths get one.
_MOST_HISTOGRAMS = 250


@dataclass(frozen=True)
class Side:
    """The rows on one side of a path's threshold."""

    name: str
    condition: str
    n_rows: int
    class_counts: Sequence[float]
    example_ids: Sequence[Any]


@dataclass(frozen=True)
class PathView:
    id: int
    conditions: Sequence[Json]
    flagged: bool
    bits: float
    n_rows: int
    facts: dict[str, str]
    finding: str
    sides: Sequence[Side]
    classes: Table
    distribution: Scene | None
    splits: Table | None

    def main_conditions(self, most: int | None) -> list[str]:
        """The rule's parts. A long rule gives up its absent concepts first: they say the least."""
        kept = list(self.conditions)
        if most is None or len(kept) <= most:
            return [condition["text"] for condition in kept] or ["all rows"]
        telling = sorted(kept, key=lambda condition: condition["levels"] == ["absent"])[: most - 1]
        texts = [condition["text"] for condition in kept if condition in telling]
        return [*texts, f"{len(kept) - len(texts)} more"]


def path_views(content: Json, tree: Tree) -> list[PathView]:
    """Every path, worst first."""
    if content["kind"] == "audit":
        ranked = enumerate(audit_text.ranked_paths(content))
        return [_of_audit(path, tree, drawn=rank < _MOST_HISTOGRAMS) for rank, path in ranked]
    return [_of_model(path, tree) for path in model_text.path_table(content).records]


def _of_audit(path: Json, tree: Tree, *, drawn: bool) -> PathView:
    split = path["split"]
    facts = {
        "Rows": count(path["n_rows"]),
        "Leakage per row": path["bits"] is not None and bits(path["bits"]),
        "Share of the total": path["share_bits"] is not None and bits(path["share_bits"]),
        "q-value": path["q_value"] is not None and words.chance(path["q_value"]),
        "Carriers": words.listed(path["carriers"], 6),
    }
    finding = words.sentence(split["text"]) if split else ""
    if not path["detected"]:
        finding = "This path is not flagged. That does not clear it: a small leak can go unseen."
    distribution = bars.distribution(split, tree.classes) if split and drawn else None
    return _view(path, tree, facts, finding, _sides_of_split(split), distribution, None)


def _sides_of_split(split: Json | None) -> list[Side]:
    if not split:
        return []
    return [
        Side(
            name.capitalize(),
            f"{split['score_name']} {sign} {split['threshold']:.10g}",
            split[name]["n_rows"],
            split[name]["class_counts"],
            split[name]["example_ids"],
        )
        for name, sign in (("below", "≤"), ("above", ">"))
    ]


def _of_model(path: Json, tree: Tree) -> PathView:
    end, splits = tree.end(path["id"]), path["leaky_splits"]
    facts = {
        "Training rows": count(path["n_rows"]),
        "Hard prediction": tree.answer(end),
        "Tree gain per row": splits and bits(path["tree_gain_bits"]),
        "Scores from": splits and f"the {path['use']} encoder",
    }
    if path.get("hard_accuracy") is not None:
        accuracies = (
            f"{percent(path['hard_accuracy'])} hard, {percent(path['mixed_accuracy'])} mixed"
        )
        facts[f"Accuracy on {words.counted(path['n_scored'], 'held-out row')}"] = accuracies
    if not splits:
        return _view(path, tree, facts, "This path uses no leaky split.", [], None, None)
    below, above = sorted(end.children, key=lambda node: node.plain["condition"]["operator"])
    finding = (
        f"Where {above.text}, the likeliest class is {tree.answer(above)}; "
        f"elsewhere it is {tree.answer(below)}."
    )
    sides = [
        Side(name, node.text, node.n_rows, node.plain["class_counts"], [])
        for name, node in (("Below", below), ("Above", above))
    ]
    columns = [
        Column("Leaky split", itemgetter("text")),
        Column("Rows", itemgetter("n_rows"), count),
        Column("Gain, bits", itemgetter("gain_bits"), decimal),
    ]
    return _view(path, tree, facts, finding, sides, None, Table(columns, splits))


def _view(
    path: Json,
    tree: Tree,
    facts: dict[str, Any],
    finding: str,
    sides: Sequence[Side],
    distribution: Scene | None,
    splits: Table | None,
) -> PathView:
    end = tree.end(path["id"])
    return PathView(
        id=path["id"],
        conditions=path["conditions"],
        flagged=end.flagged,
        bits=end.bits,
        n_rows=path["n_rows"],
        facts={name: text for name, text in facts.items() if text},
        finding=finding,
        sides=sides,
        classes=_class_table(path["class_counts"], sides, tree),
        distribution=distribution,
        splits=splits,
    )


def _class_table(counts: Sequence[float], sides: Sequence[Side], tree: Tree) -> Table:
    def column(title: str, own: Sequence[float]) -> Column:
        def share(record: Json) -> float:
            return sum(words.share_of(own, index) for index in record["indices"])

        return Column(title, share, lambda value: percent(value, 0), bar=True)

    present = words.commonest(counts, len(counts))
    n_named = len(present) if len(present) <= _MOST_CLASSES + 1 else _MOST_CLASSES
    records = [{"name": tree.classes[index], "indices": [index]} for index in present[:n_named]]
    if others := present[n_named:]:
        records.append({"name": f"{len(others):,} others", "indices": others})
    shares = [column(side.name, side.class_counts) for side in sides]
    return Table(
        [Column("Class", itemgetter("name")), column("Whole path", counts), *shares], records
    )
