"""The kinds of result that can be rendered, and how each is outlined and drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class Kind:
    """Its page is templates/KIND.html, or else its outline under its charts.

    Attributes:
        outline: takes the result, and whether to give it in `full`.
        charts: by the names that `plot` takes, the main one first.
        example_rows: those whose images its page can show, the most telling first.
        method: one sentence to cite.
    """

    title: str
    outline: Callable[..., Iterable[Block]]
    charts: Callable[[Any], Mapping[str, Chart]]
    example_rows: Callable[[Any], Iterable[Row]] = lambda _result: ()
    method: Callable[[Any], str] | None = None


KINDS = {
    "audit": Kind(
        "Leakage audit",
        audit_outline.outline,
        audit_outline.charts,
        audit_outline.example_rows,
        method_text.of_audit,
    ),
    "model": Kind("Mixed tree", model_text.outline, study_charts.of_model, path_view.example_rows),
    "evaluation": Kind(
        "Evaluation of a mixed tree", study_text.evaluation_outline, study_charts.of_evaluation
    ),
    "frontier": Kind(
        "Accuracy against what is admitted", study_text.frontier_outline, study_charts.of_frontier
    ),
    "interventions": Kind(
        "Accuracy as concepts are corrected",
        study_text.interventions_outline,
        study_charts.of_interventions,
    ),
    "sweep": Kind("Accuracy against leaf size", study_text.sweep_outline, study_charts.of_sweep),
    "comparison": Kind(
        "Comparison of models",
        comparison.outline,
        differences.charts,
        method=method_text.of_comparison,
    ),
    "refinement": Kind(
        "Proposed concepts",
        remedy_text.refinement_outline,
        remedy_text.refinement_charts,
        remedy_text.refinement_rows,
    ),
    "control": Kind(
        "Concepts against random ones", remedy_text.control_outline, remedy_text.control_charts
    ),
}
