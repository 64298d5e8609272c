"""The kinds of result that can be rendered, and how each is outlined and drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from conceptleak.findings.audit import AuditResult
from conceptleak.findings.comparison import Comparison
from conceptleak.findings.control import ControlResult
from conceptleak.findings.evaluation import Evaluation, Frontier, Sweep
from conceptleak.findings.interventions import InterventionCurves
from conceptleak.findings.model import ModelDescription
from conceptleak.findings.refinement import Refinement
from conceptleak.findings.result import Result
from conceptleak.report import audit_text, comparison, model_text, remedy_text, study_text
from conceptleak.report.blocks import Block
from conceptleak.report.drawing import bars, curves
from conceptleak.report.drawing.scene import Scene, stacked

_Shown = TypeVar("_Shown", bound=Result)
_Outlined = TypeVar("_Outlined", bound=Result, contravariant=True)


class Outline(Protocol[_Outlined]):
    def __call__(self, result: _Outlined, /, *, full: bool) -> Iterator[Block]: ...


@dataclass(frozen=True)
class Kind(Generic[_Shown]):
    """Its page is templates/KIND.html, or else its outline under its chart."""

    result_type: type[_Shown]
    title: str
    outline: Outline[_Shown]
    chart: Callable[[_Shown], Scene] | None = None


_KINDS: list[Kind[Any]] = [
    Kind[AuditResult](AuditResult, "Leakage audit", audit_text.outline),
    Kind[ModelDescription](ModelDescription, "Mixed tree", model_text.outline),
    Kind[Evaluation](
        Evaluation,
        "Evaluation of a mixed tree",
        study_text.evaluation_outline,
        bars.accuracy_by_path,
    ),
    Kind[Frontier](
        Frontier,
        "Accuracy against admitted tree gain",
        study_text.frontier_outline,
        lambda frontier: stacked(*curves.frontiers(frontier), gap=20),
    ),
    Kind[InterventionCurves](
        InterventionCurves,
        "Accuracy as concepts are corrected",
        study_text.interventions_outline,
        curves.interventions,
    ),
    Kind[Sweep](Sweep, "Accuracy against leaf size", study_text.sweep_outline, curves.sweep),
    Kind[Comparison](Comparison, "Audits side by side", comparison.outline, bars.gauges),
    Kind[Refinement](Refinement, "Proposed concepts", remedy_text.refinement_outline),
    Kind[ControlResult](ControlResult, "Concepts against random ones", remedy_text.control_outline),
]
KINDS = {kind.result_type.kind: kind for kind in _KINDS}
