"""How well each concept is predicted, for an audit's table of concepts and for a model's."""

from __future__ import annotations

from conceptleak.findings.concepts import ConceptQuality
from conceptleak.report.blocks import TableColumn
from conceptleak.report.words import decimal, percent


def _prevalence(concept: ConceptQuality) -> str:
    prevalence = concept.prevalence
    if isinstance(prevalence, dict):
        return ", ".join(f"{level} {percent(share, 0)}" for level, share in prevalence.items())
    return "" if prevalence is None else percent(prevalence, 0)


QUALITY_COLUMNS: tuple[TableColumn[ConceptQuality], ...] = (
    TableColumn("Accuracy", lambda concept: concept.accuracy, percent),
    TableColumn("AUC", lambda concept: concept.auc, decimal),
    TableColumn(
        "Calibration error",
        lambda concept: concept.calibration_error,
        decimal,
        "The mean gap between the stated probability and the observed frequency.",
    ),
    TableColumn("Prevalence", _prevalence, minor=True),
)
