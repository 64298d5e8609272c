"""The kinds of result that can be rendered, and how each is outlined and drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from conceptleak.data.types import Json
from conceptleak.report import audit_text, comparison, model_text, study_text
from conceptleak.report.blocks import Block
from conceptleak.report.drawing import bars, curves
from conceptleak.report.drawing.scene import Scene, stacked


class Outline(Protocol):
    def __call__(self, content: Json, /, *, full: bool) -> Iterator[Block]: ...


@dataclass(frozen=True)
class Kind:
    """A kind without a `chart` is drawn as its tree. Its page is templates/KIND.html."""

    title: str
    outline: Outline
    chart: Callable[[Json], Scene] | None = None


KINDS = {
    "audit": Kind("Leakage audit", audit_text.outline),
    "model": Kind("Mixed tree", model_text.outline),
    "evaluation": Kind(
        "Evaluation of a mixed tree", study_text.evaluation_outline, bars.accuracy_by_path
    ),
    "frontier": Kind(
        "Accuracy against admitted tree gain",
        study_text.frontier_outline,
        lambda frontier: stacked(*curves.frontiers(frontier), gap=20),
    ),
    "interventions": Kind(
        "Accuracy as concepts are corrected", study_text.interventions_outline, curves.interventions
    ),
    "sweep": Kind("Accuracy against leaf size", study_text.sweep_outline, curves.sweep),
    "comparison": Kind("Audits side by side", comparison.outline, bars.gauges),
}
