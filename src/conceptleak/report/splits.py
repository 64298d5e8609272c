"""A threshold on a score, and how the rows on its two sides differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.model import ModelPath, ModelRecord
from conceptleak.findings.refinement import Proposal
from conceptleak.findings.tree import (
    LeakyCondition,
    Side,
    SplitRows,
    inequality_text,
    rank_text,
    telling_class,
    threshold_text,
)
from conceptleak.report import words
from conceptleak.report.blocks import Drawn, examples
from conceptleak.report.drawing.charts import Curve, LineChart

_NO_ROWS = Side(n_rows=0, class_counts=[], example_ids=[])


class SideView(Side):
    """`rank` says where its rows lie among the path's: `top 30%`."""

    name: Literal["below", "above"]
    condition: str
    rank: str


@dataclass(frozen=True)
class SplitView:
    """`score` and `threshold` are spelt as in the sides' conditions. `overall` counts the classes
    of all the rows, beyond these two sides. `drawn` has the histogram."""

    score: str
    threshold: str
    below: Side
    above: Side
    classes: Sequence[Any]
    overall: Sequence[float] = ()
    drawn: SplitRows | Proposal | None = None

    @classmethod
    def of_audit(cls, split: SplitRows, audit: AuditRecord) -> SplitView:
        spelt = (split.score_name, threshold_text(split.threshold))
        return cls(*spelt, split.below, split.above, audit.classes, audit.class_counts, split)

    @classmethod
    def of_model(cls, model: ModelRecord, path: ModelPath) -> SplitView:
        """A path's first leaky split, with its training rows and any examples that came along."""
        low, high = (model.nodes[at] for at in model.nodes[path.leaky_splits[0].node].children)
        condition = high.condition
        assert isinstance(condition, LeakyCondition) and condition.operator == ">"
        given = (path.split.below, path.split.above) if path.split else (_NO_ROWS, _NO_ROWS)
        below, above = (
            replace(side, n_rows=node.n_rows, class_counts=node.class_counts)
            for side, node in zip(given, (low, high), strict=True)
        )
        score = condition.score_name or f"the score of {condition.column}"
        threshold = condition.threshold_text or threshold_text(condition.threshold, 4)
        overall = model.nodes[0].class_counts
        return cls(score, threshold, below, above, model.classes, overall, path.split)

    @cached_property
    def sides(self) -> list[SideView]:
        return [
            SideView(
                name="above" if is_above else "below",
                condition=inequality_text(self.score, is_above, self.threshold),
                rank=rank_text(is_above, side.n_rows, self.below.n_rows + self.above.n_rows),
                **vars(side),
            )
            for side, is_above in ((self.below, False), (self.above, True))
        ]

    @cached_property
    def telling(self) -> int:
        if (rarer := words.rarer_of_two(self.overall)) is not None:
            return rarer
        return telling_class(self.above.class_counts, self.below.class_counts)

    @property
    def contrast(self) -> list[tuple[SideView, float]]:
        """Each side with its share of the telling class, the larger share first."""
        shares = [(side, words.shares(side.class_counts)[self.telling]) for side in self.sides]
        return sorted(shares, key=lambda pair: -pair[1])

    @property
    def contrast_text(self) -> str:
        (side, high), (_, low) = self.contrast
        name = words.class_name(self.classes[self.telling], quote='"')
        return (
            f"The share of {name} is {words.percent(high, 0)} where {side.condition}, "
            f"and {words.percent(low, 0)} in the rest of the path."
        )

    @property
    def finding(self) -> str:
        rank = self.contrast[0][0].rank
        return f"{self.contrast_text} The threshold marks off the {rank} of this path's scores."

    def cases(self) -> list[Drawn]:
        return [examples(f"Where {s.condition}", s.examples, self.classes) for s in self.sides]

    @property
    def chart(self) -> LineChart | None:
        """Histograms of the most telling class and the rest. Bins are drawn equally wide."""
        if not (self.drawn and (histogram := self.drawn.histogram)):
            return None
        edges, (first, *others) = histogram.edges, histogram.counts
        names = [words.class_name(self.classes[at]) for at in histogram.classes]
        rest = names[1] if len(others) == 1 else f"{len(others)} other classes"
        summed = list(map(sum, zip(*others, strict=True)))
        curves = []
        for name, counts, colour in ((names[0], first, "leak"), (rest, summed, "hard")):
            steps = [*enumerate(words.shares(counts)), (len(counts), 0.0)]
            label = f"{name}, {words.counted(sum(counts), 'row')}"
            curves += [Curve(label, steps, colour, stepped=True, marked=False)] * bool(counts)
        cut = float(np.interp(self.drawn.threshold, edges, range(len(edges))))
        ends = [(cut, 0.0), (cut, max(y for curve in curves for _, y in curve.points))]
        curves.append(Curve(f"threshold {self.threshold}", ends, "ink", dashed=True, marked=False))
        marked = (round(step * (len(edges) - 1) / 4) for step in range(5))
        marks = {float(at): words.score(edges[at]) for at in marked}
        return LineChart(curves, self.score, "Share of those rows", x_names=marks)
