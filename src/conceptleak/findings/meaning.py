"""What is found about whether each score means its name."""

from __future__ import annotations

from dataclasses import field

from conceptleak.findings.codec import Count, Finding
from conceptleak.findings.examples import Example


class Interval(Finding):
    """An estimate, with its 95 % interval."""

    estimate: float
    low: float
    high: float


class ClassShift(Finding):
    """How far a class's scores lie from those of all rows with the same true state.

    Attributes:
        label: an index into the audit's classes.
        shift: in standard deviations of the score.
    """

    label: Count
    state: str
    shift: float
    n_rows: Count


class ScoreSpread(Finding):
    """The quartiles of a score among the rows of one class and one true state."""

    state: str
    label: Count
    n_rows: Count
    low: float
    median: float
    high: float


class ScoreProfile(Finding):
    """One score by class within each true state. A pure score is level within each state.

    Attributes:
        column: of a categorical concept, the level whose score follows the label most.
        states: in their own order. A measurement is cut into ranges.
        spreads: as logits, or raw scores as they are. With many classes, the highest and the
            lowest of each state.
        too_high: the rows with the highest scores among those without the concept, and `too_low`
            those with the lowest among those with it.
    """

    concept: str
    column: str
    states: list[str]
    spreads: list[ScoreSpread]
    too_high: list[Example] = field(default_factory=list)
    too_low: list[Example] = field(default_factory=list)


class ConceptMeaning(Finding):
    """Whether one concept's score means its name.

    Attributes:
        n_known: the rows that have this concept's truth.
        named_share: None for a concept that never changes, and where the score measurably
            follows neither its concept nor the label.
        undisputed_share: the same on its undisputed cells, less what wrong annotations may leave.
        within_class_auc: None where the concept never varies within a class.
        is_impure: the score follows the label beyond its concept, on the undisputed cells, at a
            false discovery rate of 5 %.
        follows: for an impure score, the classes that move it most.
    """

    n_known: Count | None = None
    named_share: Interval | None = None
    undisputed_share: Interval | None = None
    within_class_auc: Interval | None = None
    is_impure: bool = False
    follows: list[ClassShift] = field(default_factory=list)


class Meaning(Finding):
    """Whether the scores mean their names, pooled over the concepts that have truth.

    Attributes:
        p_value: against "every score is pure". It and `named_share` are as annotated.
        undisputed_p_value, undisputed_share: the same on each concept's own undisputed cells, less
            what wrong annotations may leave. `worst` rests on those cells.
        n_rows: the independent rows with any truth that it rests on.
        worst: the impure concepts' names, most surely impure first.
        profiles: of the first few of `worst`, as annotated.
    """

    p_value: float
    named_share: Interval | None
    within_class_auc: Interval | None
    n_rows: Count
    n_concepts: Count
    worst: list[str]
    profiles: list[ScoreProfile]
    undisputed_p_value: float | None = None
    undisputed_share: Interval | None = None
