"""Several audits side by side."""

from __future__ import annotations

from dataclasses import field
from typing import Any, Literal

from conceptleak.findings.audit import AuditWarning, Basis, Leakage, Verdict
from conceptleak.findings.codec import Count, Finding
from conceptleak.findings.head import HeadMetrics, MetricName
from conceptleak.findings.meaning import Interval
from conceptleak.findings.result import Frame, Result, frame_of
from conceptleak.findings.versions import demand


class ComparedAudit(Finding):
    """One audit's main figures.

    Attributes:
        concept_accuracy: the mean over its concepts.
        metrics: its model's performance and reliance, where it has predictions.
        method: the name that it shares with other training seeds, if it has any.
    """

    name: str
    verdict: Verdict
    basis: Basis | None
    p_value: float | None
    n_rows: Count
    leakage: Leakage
    warnings: list[AuditWarning]
    concept_accuracy: float | None
    metrics: HeadMetrics | None = None
    named_share: Interval | None = None
    method: str | None = None


class MethodFigure(Finding):
    """A measure's mean over a method's seeds, and their standard deviation if there are several.

    Attributes:
        is_disputed: an audit found it on disputed rows alone, so it may be the annotators' error.
    """

    mean: float
    spread: float | None
    is_disputed: bool = False


class Method(Finding):
    """One model, or several training seeds of one recipe.

    Attributes:
        audits: the positions of its seeds in the comparison's audits.
        measures: by the names that differences use, and the metrics themselves by theirs.
    """

    name: str
    audits: list[Count]
    measures: dict[str, MethodFigure]


class Difference(Finding):
    """One measure of the `second` method less that of the `first`, on the same rows.

    Attributes:
        measure: a metric such as `accuracy`, `reliance.accuracy` and its kin, `bits`,
            `named_share` or `concept_accuracy`.
        estimate: as annotated, with a 95 % interval for this one difference from `low` to `high`.
        p_value: two-sided, with Holm's correction for the pairs compared in this measure. Unless
            the truth is exact, it is the larger of those on all rows and on the undisputed ones,
            and 1 where annotation error could explain the difference.
        undisputed: the estimate on each model's undisputed rows, where that differs.
        is_disputed: it shows on all rows or on the undisputed ones, but may be annotation error.
        scope: `models` if it allows for other rows only; `methods` if for other seeds too.
    """

    first: str
    second: str
    measure: str
    estimate: float
    low: float
    high: float
    p_value: float
    uncorrected_p_value: float
    scope: Literal["models", "methods"]
    undisputed: float | None = None
    is_disputed: bool = False


class PathFigures(Finding):
    id: Count
    n_rows: Count
    bits: float | None
    share_bits: float
    q_value: float | None
    detected: bool
    carriers: list[str]


class ComparedPath(Finding):
    """A rule, and each audit's figures for it; None for an audit that lacks the path."""

    rule: str
    audits: list[PathFigures | None]


class ConceptFigures(Finding):
    bits: float | None
    detected: bool
    accuracy: float | None


class ComparedConcept(Finding):
    """A concept, and each audit's figures for it; None for an audit that lacks it."""

    name: str
    audits: list[ConceptFigures | None]


class ComparisonRecord(Result):
    """What `conceptleak.compare` found.

    Attributes:
        notes: where the audits are not alike, and what could not be tested.
        differences: empty for saved audits, which no longer have their rows.
        leading_metric: the metric that suits the task, where there are predictions.
        columns: the measures that its table shows.
        baseline: the method that each other was tested against. Without one, every pair was.
        has_same_concepts: whether all were measured against the same true concepts.
    """

    kind: Literal["comparison"] = "comparison"
    audits: list[ComparedAudit]
    paths: list[ComparedPath]
    concepts: list[ComparedConcept]
    notes: list[str]
    methods: list[Method] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    leading_metric: MetricName | None = None
    columns: list[str]
    baseline: str | None = None
    has_same_concepts: bool = True

    def check(self) -> None:
        columns: list[list[Any]] = [
            *(path.audits for path in self.paths),
            *(row.audits for row in self.concepts),
        ]
        demand(
            self.audits and all(len(row) == len(self.audits) and any(row) for row in columns),
            "its paths and concepts do not match its audits",
        )
        seeds = sorted(seed for method in self.methods for seed in method.audits)
        names = {name for one in self.differences for name in (one.first, one.second)}
        demand(
            seeds == list(range(len(self.audits)))
            and all(method.audits for method in self.methods)
            and names <= {method.name for method in self.methods},
            "its methods do not match its audits",
        )

    def to_frame(self) -> Frame:
        """The differences as a pandas table; without any, each method's figures."""
        figures = (
            {"name": method.name, **{name: one.mean for name, one in method.measures.items()}}
            for method in self.methods
        )
        return frame_of(self.differences or figures)
