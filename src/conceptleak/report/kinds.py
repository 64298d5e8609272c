"""The kinds of result that can be rendered."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from conceptleak.data.types import Json
from conceptleak.report import audit_text, model_text
from conceptleak.report.blocks import Block


class Outline(Protocol):
    def __call__(self, content: Json, /, *, full: bool) -> Iterator[Block]: ...


@dataclass(frozen=True)
class Kind:
    title: str
    outline: Outline


KINDS = {
    "audit": Kind("Leakage audit", audit_text.outline),
    "model": Kind("Mixed tree", model_text.outline),
    "evaluation": Kind("Evaluation of a mixed tree", model_text.evaluation_outline),
    "frontier": Kind("Accuracy against admitted tree gain", model_text.frontier_outline),
    "interventions": Kind("Accuracy as concepts are corrected", model_text.interventions_outline),
}
