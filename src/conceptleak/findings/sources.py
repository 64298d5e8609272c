"""What the leak goes with, and what would happen if that link broke."""

from __future__ import annotations

from typing import Literal, TypeAlias

from conceptleak.findings.frozen import Finding

CandidateKind: TypeAlias = Literal["column", "image", "phrase"]


class Dormant(Finding):
    """A candidate that the predictions follow, given the true concepts, and the label does not."""

    name: str
    kind: CandidateKind
    p_value: float


class Source(Finding):
    """A candidate that both the label and the predictions follow, given the true concepts.

    Attributes:
        share: of the leak, what it adds to the sources before it; `low` to `high` at 95 %.
        if_broken: the model's leading metric where this no longer tells the label.
    """

    name: str
    kind: CandidateKind
    share: float
    low: float
    high: float
    p_value: float
    if_broken: float | None = None
