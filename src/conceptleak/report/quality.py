"""How well each concept is predicted, for an audit's table of concepts and for a model's."""

from __future__ import annotations

from conceptleak.data.types import Json
from conceptleak.report.blocks import Column
from conceptleak.report.words import decimal, percent


def _prevalence(concept: Json) -> str:
    prevalence = concept.get("prevalence")
    if isinstance(prevalence, dict):
        return ", ".join(f"{level} {percent(share, 0)}" for level, share in prevalence.items())
    return "" if prevalence is None else percent(prevalence, 0)


QUALITY_COLUMNS = (
    Column("Accuracy", lambda concept: concept.get("accuracy"), percent),
    Column("AUC", lambda concept: concept.get("auc"), decimal),
    Column(
        "Calibration error",
        lambda concept: concept.get("calibration_error"),
        decimal,
        "The mean gap between the stated probability and the observed frequency.",
    ),
    Column("Prevalence", _prevalence, minor=True),
)
