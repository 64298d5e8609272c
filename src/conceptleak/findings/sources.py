"""What the leak goes with, and what would happen if that link broke."""

from __future__ import annotations

from dataclasses import field
from typing import Literal, TypeAlias

from conceptleak.findings.codec import Count, Finding
from conceptleak.findings.examples import Example

CandidateKind: TypeAlias = Literal["column", "image", "phrase"]


class Level(Finding):
    """The rows with one value of a candidate, or with one range of its values.

    Attributes:
        label: how far their label lies above that of rows with the same true concepts, as a share
            of one class or in a numeric target's units. `prediction` likewise.
    """

    name: str
    n_rows: Count
    label: float
    prediction: float


class End(Finding):
    """Example rows from one end of a candidate, such as `highest` or `ward B`."""

    name: str
    examples: list[Example]


class Followed(Finding):
    """A candidate that the predictions follow, given the true concepts.

    Attributes:
        p_value: from rows on which it was not chosen.
        of_class: the index of the class that `levels` speak of. None for a numeric target.
    """

    name: str
    kind: CandidateKind
    p_value: float
    of_class: Count | None = None
    levels: list[Level] = field(default_factory=list)
    ends: list[End] = field(default_factory=list)


class Dormant(Followed):
    """A candidate that the predictions follow, given the true concepts, and the label does not."""


class Source(Followed):
    """A candidate that both the label and the predictions follow, given the true concepts.

    Attributes:
        share: of the leak, what it adds to the sources before it; `low` to `high` at 95 %.
        if_broken: the model's leading metric where this no longer tells the label. None without
            predictions, or where too few rows go against the link to tell.
        effective_rows: what the reweighted rows behind `if_broken` are worth.
    """

    share: float
    low: float
    high: float
    if_broken: float | None = None
    effective_rows: Count | None = None
