"""Task accuracy as a person corrects more and more concepts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from conceptleak.findings.codec import Count
from conceptleak.findings.frames import frame_of
from conceptleak.findings.result import Result
from conceptleak.findings.versions import demand

if TYPE_CHECKING:
    import pandas as pd


class InterventionCurves(Result):
    """For each predictor, its accuracy with `n_corrected` concepts corrected in every row."""

    kind: Literal["interventions"] = "interventions"
    order: str
    n_corrected: list[Count]
    accuracy: dict[str, list[float]]

    def check(self) -> None:
        lengths = {len(curve) for curve in self.accuracy.values()}
        demand(lengths == {len(self.n_corrected)} != {0}, "its curves do not match its steps")

    def to_frame(self) -> pd.DataFrame:
        """A row for each number of corrected concepts, and a column for each curve."""
        steps = zip(*self.accuracy.values(), strict=True)
        table = frame_of(dict(zip(self.accuracy, step, strict=True)) for step in steps)
        return table.set_axis(list(self.n_corrected)).rename_axis("n_corrected")
