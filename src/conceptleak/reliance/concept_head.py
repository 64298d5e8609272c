"""The best head on the true concepts, which a model without leakage could not beat."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from conceptleak.data.types import Floats
from conceptleak.design import Design
from conceptleak.findings.head import MetricName
from conceptleak.reliance.outcomes import Outcomes


@dataclass(frozen=True, eq=False)
class ConceptHead:
    """What the true concepts say of each row's label.

    Attributes:
        probabilities: (classes, rows), each from other rows; for a numeric target, of its bins.
        terms: functions of the true concepts, (terms, rows).
    """

    probabilities: Floats
    terms: Floats

    @classmethod
    def of(cls, design: Design, part: Design) -> ConceptHead:
        """The design's own baseline, on some of its rows and for the classes that those have."""
        rows = np.searchsorted(design.rows, part.rows)
        probabilities = design.concept_probabilities[np.ix_(np.unique(part.codes), rows)]
        return cls(probabilities, design.fitted.basis[:, rows])

    def values(self, outcomes: Outcomes) -> dict[MetricName, float]:
        """What it reaches on the labels of `outcomes`, deciding as suits each metric."""
        probabilities = self.probabilities
        if outcomes.classes is None:
            basis = orthonormal(np.vstack([self.terms, probabilities]))
            errors = outcomes.labels - (basis @ outcomes.labels) @ basis
            left_out = outcomes.labels - errors / np.maximum(1 - (basis**2).sum(axis=0), 0.05)
            return {"r2": replace(outcomes, decisions=left_out).value("r2")}
        scores = dict(enumerate(probabilities))
        best = replace(outcomes, decisions=probabilities.argmax(axis=0), scores=scores)
        found = {metric: best.value(metric) for metric in best.metrics}
        lifts = probabilities / outcomes.class_counts[: len(probabilities), None]
        balanced = replace(best, decisions=lifts.argmax(axis=0))
        return found | {"balanced_accuracy": balanced.value("balanced_accuracy")}


def orthonormal(terms: Floats) -> Floats:
    spanning = np.vstack([np.ones((1, terms.shape[1])), terms])
    spanning /= np.maximum(np.linalg.norm(spanning, axis=1, keepdims=True), 1e-30)
    strengths, directions = np.linalg.eigh(spanning @ spanning.T)
    kept = strengths > 1e-8 * strengths[-1]
    return np.asarray((directions[:, kept] / np.sqrt(strengths[kept])).T @ spanning)
