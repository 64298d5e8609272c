"""Task accuracy as a person corrects more and more concepts."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from conceptleak.findings.codec import Count
from conceptleak.findings.result import Frame, Result, frame_of
from conceptleak.findings.versions import demand


class InterventionsRecord(Result):
    """For each predictor, its accuracy with `n_corrected` concepts corrected in every row.

    Attributes:
        accuracy: in `metric`.
        low: with `high`, a 95 % interval for each point, over rows and orders.
        unit: what `n_corrected` counts.
        model_digest: of the mixed tree, if the curves have one.
    """

    kind: Literal["interventions"] = "interventions"
    order: str
    n_corrected: list[Count]
    accuracy: dict[str, list[float]]
    low: dict[str, list[float]] = field(default_factory=dict)
    high: dict[str, list[float]] = field(default_factory=dict)
    metric: Literal["accuracy", "balanced_accuracy"] = "accuracy"
    unit: Literal["concepts", "groups"] = "concepts"
    model_digest: str | None = None

    def check(self) -> None:
        parts = (self.accuracy, self.low, self.high)
        demand(self.low.keys() == self.high.keys() <= self.accuracy.keys(), "its bands are uneven")
        lengths = {len(curve) for curves in parts for curve in curves.values()}
        demand(lengths == {len(self.n_corrected)} != {0}, "its curves do not match its steps")

    def to_frame(self) -> Frame:
        """A row for each step, and columns for each curve: `NAME`, `NAME low` and `NAME high`."""
        parts = {"": self.accuracy, " low": self.low, " high": self.high}
        columns = {name + end: curve for end, part in parts.items() for name, curve in part.items()}
        steps = zip(*columns.values(), strict=True)
        table = frame_of(dict(zip(columns, step, strict=True)) for step in steps)
        return table.set_axis(list(self.n_corrected)).rename_axis("n_corrected")
