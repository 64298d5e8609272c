"""A model's concepts beside as many random ones."""

from __future__ import annotations

from typing import Literal

from conceptleak.findings.audit import LEVEL
from conceptleak.findings.codec import Count, Finding
from conceptleak.findings.result import Frame, Result, frame_of
from conceptleak.findings.versions import demand


class AgainstRandom(Finding):
    """The user's concepts beside each draw of random ones, under the same head and folds.

    Attributes:
        bits: How far the held-out log-loss falls below that of the class frequencies.
        p_value: The share of all sets of concepts, the user's included, with at least its bits.
    """

    accuracy: float
    bits: float
    random_accuracy: tuple[float, ...]
    random_bits: tuple[float, ...]
    p_value: float

    @property
    def beats_random(self) -> bool:
        return self.p_value <= LEVEL


class ControlRecord(Result):
    """`hard` compares the true concepts with random ones (None without true concepts), and `soft`
    the scores with the distances from the same random hyperplanes."""

    kind: Literal["control"] = "control"
    n_rows: Count
    hard: AgainstRandom | None
    soft: AgainstRandom

    def check(self) -> None:
        for part in filter(None, (self.hard, self.soft)):
            demand(len(part.random_accuracy) == len(part.random_bits) > 0, "draws are missing")

    def to_frame(self) -> Frame:
        """A row for `hard` and one for `soft`."""
        parts = {name: part for name, part in (("hard", self.hard), ("soft", self.soft)) if part}
        return frame_of(parts.values()).set_axis(list(parts))
