"""A threshold on a score, and how the rows on its two sides differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from conceptleak.findings.model import ModelDescription, ModelPath
from conceptleak.findings.tree import (
    LeakyCondition,
    ScoreSplit,
    Side,
    inequality_text,
    threshold_text,
)
from conceptleak.report import words


class SideView(Side):
    name: Literal["below", "above"]
    condition: str


@dataclass(frozen=True)
class SplitView:
    """`score` and `threshold` are spelt as in the sides' conditions."""

    score: str
    threshold: str
    below: SideView
    above: SideView
    classes: Sequence[Any]

    @classmethod
    def of_audit(cls, split: ScoreSplit, classes: Sequence[Any]) -> SplitView:
        score, threshold = split.score_name, threshold_text(split.threshold)
        below, above = (inequality_text(score, is_above, threshold) for is_above in (False, True))
        sides = (
            SideView(name="below", condition=below, **split.below),
            SideView(name="above", condition=above, **split.above),
        )
        return cls(score, threshold, *sides, classes)

    @classmethod
    def of_model(cls, model: ModelDescription, path: ModelPath) -> SplitView:
        """A path's first leaky split, with its training rows and any examples that came along."""
        sides = {}
        for child in model.nodes[path.leaky_splits[0].node].children:
            node = model.nodes[child]
            condition = node.condition
            assert isinstance(condition, LeakyCondition)
            is_above = condition.operator == ">"
            given = path.split and (path.split.above if is_above else path.split.below)
            sides[is_above] = SideView(
                name="above" if is_above else "below",
                condition=condition.text,
                n_rows=node.n_rows,
                class_counts=node.class_counts,
                example_ids=given.example_ids if given else [],
            )
        assert isinstance(condition, LeakyCondition)
        score = condition.score_name or f"the score of {condition.column}"
        threshold = condition.threshold_text or threshold_text(condition.threshold, 4)
        return cls(score, threshold, sides[False], sides[True], model.classes)

    @property
    def sides(self) -> tuple[SideView, SideView]:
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
    def contrast(self) -> list[tuple[SideView, float]]:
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
