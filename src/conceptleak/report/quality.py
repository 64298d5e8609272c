"""How well each concept is predicted, for an audit's table of concepts and for a model's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from conceptleak.findings.concepts import ConceptQuality
from conceptleak.report.blocks import Drawn, TableColumn, pictures
from conceptleak.report.drawing.charts import Curve, LineChart
from conceptleak.report.words import decimal, percent

_FEWEST_ROWS = 10  # a smaller bin is mostly chance, and would look like a fault of the encoder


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


def reliability(concepts: Sequence[Any]) -> Drawn:
    """Observed frequency against stated probability, for the three worst calibrated."""
    honest, charts = Curve("honest", [(0.0, 0.0), (1.0, 1.0)], "line", True, marked=False), []
    for concept in sorted(concepts, key=lambda concept: -(concept.calibration_error or 0)):
        bins = [each for each in concept.reliability or [] if each.n_rows >= _FEWEST_ROWS]
        if bins:
            own = Curve(concept.name, [(each.score, each.frequency) for each in bins], "hard")
            charts.append(
                ("", LineChart([own, honest], "Stated probability", "How often it holds"))
            )
    return pictures(charts[:3], "Reliability diagrams of the worst calibrated concepts.")
