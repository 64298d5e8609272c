"""A threshold on a score, and how the rows on its two sides differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from conceptleak.data.types import Json
from conceptleak.report import words


@dataclass(frozen=True)
class Side:
    name: str
    condition: str
    n_rows: int
    class_counts: Sequence[float]
    example_ids: Sequence[Any]


@dataclass(frozen=True)
class Split:
    """`score` and `threshold` are spelt as in the sides' conditions."""

    concept: str
    score: str
    threshold: str
    below: Side
    above: Side
    classes: Sequence[Any]

    @classmethod
    def of_audit(cls, split: Json, classes: Sequence[Any]) -> Split:
        score, threshold = split["score_name"], words.threshold(split["threshold"])

        def side(name: str, sign: str) -> Side:
            rows, condition = split[name], f"{score} {sign} {threshold}"
            return Side(name, condition, rows["n_rows"], rows["class_counts"], rows["example_ids"])

        below, above = side("below", "<="), side("above", ">")
        return cls(split["concept"], score, threshold, below, above, classes)

    @classmethod
    def of_model(cls, model: Json, path: Json) -> Split:
        """A path's first leaky split, with its training rows and any examples that came along."""
        nodes, first = model["nodes"], path["leaky_splits"][0]
        children = [nodes[child] for child in nodes[first["node"]]["children"]]
        by_sign = {child["condition"]["operator"]: child for child in children}

        def side(name: str, sign: str) -> Side:
            node, ids = by_sign[sign], path["split"][name]["example_ids"] if "split" in path else []
            return Side(name, node["condition"]["text"], node["n_rows"], node["class_counts"], ids)

        below, above = side("below", "<="), side("above", ">")
        score, _, threshold = above.condition.rpartition(" > ")
        return cls(first["concept"], score, threshold, below, above, model["classes"])

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.below, self.above

    @property
    def telling(self) -> int:
        """The class whose share differs most between the sides.

        Of two classes, which differ equally, it is the rarer: death rather than survival.
        """
        below, above = (words.shares(side.class_counts) for side in self.sides)

        def rank(index: int) -> tuple[float, float]:
            total = self.below.class_counts[index] + self.above.class_counts[index]
            return round(abs(above[index] - below[index]), 9), -total

        return max(range(len(self.classes)), key=rank)

    @property
    def contrast(self) -> list[tuple[Side, float]]:
        """Each side with its share of the telling class, the larger share first."""
        telling = self.telling
        shares = [(side, words.shares(side.class_counts)[telling]) for side in self.sides]
        return sorted(shares, key=lambda pair: -pair[1])

    @property
    def finding(self) -> str:
        (side, high), (_, low) = self.contrast
        name = words.class_name(self.classes[self.telling], quote='"')
        return (
            f"The share of {name} is {words.percent(high, 0)} where {side.condition}, "
            f"and {words.percent(low, 0)} in the rest of the path."
        )
