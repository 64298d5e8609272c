"""The kinds of result that can be rendered, and how each is outlined and drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from conceptleak.report import audit_outline, comparison, differences, model_text, remedy_text
from conceptleak.report import study_charts as charts
from conceptleak.report import study_text as text
from conceptleak.report.blocks import Block
from conceptleak.report.drawing.charts import Chart


class Kind(NamedTuple):
    """`outline` takes the result, and whether to give it in `full`. `charts` are by the names that
    `plot` takes, the main one first."""

    title: str
    outline: Callable[..., Iterable[Block]]
    charts: Callable[[Any], Mapping[str, Chart]]


KINDS = {
    "audit": Kind("Leakage audit", audit_outline.outline, audit_outline.charts),
    "model": Kind("Mixed tree", model_text.outline, model_text.charts),
    "evaluation": Kind("Evaluation of a mixed tree", text.evaluation_outline, charts.of_evaluation),
    "frontier": Kind(
        "Accuracy against what is admitted", text.frontier_outline, charts.of_frontier
    ),
    "interventions": Kind(
        "Accuracy as concepts are corrected", text.interventions_outline, charts.of_interventions
    ),
    "sweep": Kind("Accuracy against leaf size", text.sweep_outline, charts.of_sweep),
    "comparison": Kind("Comparison of models", comparison.outline, differences.charts),
    "refinement": Kind(
        "Proposed concepts", remedy_text.refinement_outline, remedy_text.refinement_charts
    ),
    "control": Kind(
        "Concepts against random ones", remedy_text.control_outline, remedy_text.control_charts
    ),
}
