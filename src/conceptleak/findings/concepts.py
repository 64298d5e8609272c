"""What is found about each concept."""

from __future__ import annotations

from dataclasses import field

from conceptleak.data.schema import ConceptKind
from conceptleak.findings.codec import Count, Finding
from conceptleak.findings.meaning import ConceptMeaning


class ReliabilityBin(Finding):
    """Rows with a like stated probability: its mean, and how often the concept was there."""

    score: float
    frequency: float
    n_rows: Count


class ConceptQuality(Finding):
    """How well a concept is predicted. `prevalence` is by level for a categorical one."""

    accuracy: float | None = None
    auc: float | None = None
    calibration_error: float | None = None
    prevalence: float | dict[str, float] | None = None
    reliability: list[ReliabilityBin] = field(default_factory=list)


class Carrier(Finding):
    """A concept's scores, an embedding or a side channel, and what it leaks alone.

    Attributes:
        suspect: it follows the true concepts in a way that the audit's regression misses, so what
            it gains is no evidence by itself. Only under `model_based`.
    """

    name: str
    bits: float | None
    detected: bool
    suspect: bool = False


class AuditedConcept(ConceptMeaning, ConceptQuality, Carrier):
    """A concept as a carrier, with its quality and its meaning.

    Attributes:
        n_disputed: of its `n_known` cells. None for exact truth and for a measurement.
        annotator_kappa: Cohen's kappa between annotators, where there are several.
        model_kappa: the same between the thresholded score and each annotator.
    """

    kind: ConceptKind | None = None
    n_disputed: Count | None = None
    annotator_kappa: float | None = None
    model_kappa: float | None = None
