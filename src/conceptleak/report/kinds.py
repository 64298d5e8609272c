"""The kinds of result that can be rendered, and how each is outlined and drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.comparison import ComparisonRecord
from conceptleak.findings.control import ControlRecord
from conceptleak.findings.evaluation import EvaluationRecord, FrontierRecord, SweepRecord
from conceptleak.findings.interventions import InterventionsRecord
from conceptleak.findings.model import ModelRecord
from conceptleak.findings.refinement import RefinementRecord
from conceptleak.findings.result import Result
from conceptleak.io.images import Row
from conceptleak.report import (
    audit_outline,
    comparison,
    differences,
    method_text,
    model_text,
    path_view,
    remedy_text,
    study_charts,
    study_text,
)
from conceptleak.report.blocks import Block
from conceptleak.report.drawing.charts import Chart

_Shown = TypeVar("_Shown", bound=Result)
_Outlined = TypeVar("_Outlined", bound=Result, contravariant=True)


class Outline(Protocol[_Outlined]):
    def __call__(self, result: _Outlined, /, *, full: bool) -> Iterator[Block]: ...


@dataclass(frozen=True)
class Kind(Generic[_Shown]):
    """Its page is templates/KIND.html, or else its outline under its charts.

    Attributes:
        charts: by the names that `plot` takes, the main one first.
        example_rows: those whose images its page can show, the most telling first.
        method: one sentence to cite.
    """

    result_type: type[_Shown]
    title: str
    outline: Outline[_Shown]
    charts: Callable[[_Shown], Mapping[str, Chart]]
    example_rows: Callable[[_Shown], Iterable[Row]] = lambda _result: ()
    method: Callable[[_Shown], str] | None = None


_KINDS: list[Kind[Any]] = [
    Kind[AuditRecord](
        AuditRecord,
        "Leakage audit",
        audit_outline.outline,
        audit_outline.charts,
        audit_outline.example_rows,
        method_text.of_audit,
    ),
    Kind[ModelRecord](
        ModelRecord,
        "Mixed tree",
        model_text.outline,
        study_charts.of_model,
        path_view.example_rows,
    ),
    Kind[EvaluationRecord](
        EvaluationRecord,
        "Evaluation of a mixed tree",
        study_text.evaluation_outline,
        study_charts.of_evaluation,
    ),
    Kind[FrontierRecord](
        FrontierRecord,
        "Accuracy against what is admitted",
        study_text.frontier_outline,
        study_charts.of_frontier,
    ),
    Kind[InterventionsRecord](
        InterventionsRecord,
        "Accuracy as concepts are corrected",
        study_text.interventions_outline,
        study_charts.of_interventions,
    ),
    Kind[SweepRecord](
        SweepRecord, "Accuracy against leaf size", study_text.sweep_outline, study_charts.of_sweep
    ),
    Kind[ComparisonRecord](
        ComparisonRecord,
        "Comparison of models",
        comparison.outline,
        differences.charts,
        method=method_text.of_comparison,
    ),
    Kind[RefinementRecord](
        RefinementRecord,
        "Proposed concepts",
        remedy_text.refinement_outline,
        remedy_text.refinement_charts,
        remedy_text.refinement_rows,
    ),
    Kind[ControlRecord](
        ControlRecord,
        "Concepts against random ones",
        remedy_text.control_outline,
        remedy_text.control_charts,
    ),
]
KINDS = {kind.result_type.kind: kind for kind in _KINDS}
