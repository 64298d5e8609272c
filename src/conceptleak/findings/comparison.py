"""Several audits side by side."""

from __future__ import annotations

from dataclasses import field
from typing import Any, Literal

from conceptleak.findings.audit import AuditWarning, Basis, Leakage, Verdict
from conceptleak.findings.codec import Count
from conceptleak.findings.frozen import Finding
from conceptleak.findings.head import HeadMetrics, MetricName
from conceptleak.findings.meaning import Interval
from conceptleak.findings.result import Result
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
    """A measure's mean over a method's seeds, and their standard deviation if there are several."""

    mean: float
    spread: float | None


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
        measure: `reliance.accuracy` and its kin, `named_share` or `bits`.
        low: with `high`, a 95 % interval for this one difference.
        p_value: two-sided, with Holm's correction for the pairs compared in this measure.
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
    """

    kind: Literal["comparison"] = "comparison"
    audits: list[ComparedAudit]
    paths: list[ComparedPath]
    concepts: list[ComparedConcept]
    notes: list[str]
    methods: list[Method] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    leading_metric: MetricName | None = None

    def check(self) -> None:
        columns: list[list[Any]] = [
            *(path.audits for path in self.paths),
            *(row.audits for row in self.concepts),
        ]
        demand(
            self.audits and all(len(row) == len(self.audits) and any(row) for row in columns),
            "its paths and concepts do not match its audits",
        )

    def to_frame(self) -> Any:
        """The differences as a pandas table; without any, each method's figures."""
        import pandas as pd

        if self.differences:
            return pd.DataFrame(map(vars, self.differences))
        rows = (
            {"name": method.name, **{name: one.mean for name, one in method.measures.items()}}
            for method in self.methods
        )
        return pd.DataFrame(rows)
