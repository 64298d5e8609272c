"""The best head on the true concepts, which a model without leakage could not beat."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.targets import single_targets
from conceptleak.data.types import Floats, Ints
from conceptleak.findings.head import MetricName
from conceptleak.leakage.estimate import N_FOLDS, cross_fit_baseline
from conceptleak.leakage.sample import Sample
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.residuals import ConceptSpan
from conceptleak.stats.softmax import softmax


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
    def fit(cls, data: ConceptData, rng: np.random.Generator) -> ConceptHead:
        sample, order = sample_of(replace(data, extra={}), rng)
        span = ConceptSpan.fit(sample.values, sample.concepts, sample.strata, sample.units)
        folds = assign_folds(sample.labels, sample.groups, N_FOLDS, rng)
        return cls(softmax(cross_fit_baseline(sample, span, folds, 1).offset)[order], span.basis)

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


def sample_of(data: ConceptData, rng: np.random.Generator) -> tuple[Sample, Ints]:
    """With the sample's index of each class, in sorted order."""
    assert data.concepts is not None
    codes = single_targets(data)[0].codes
    sample = Sample.of(data, data.concepts, codes, rng)
    return sample, sample.labels[np.unique(codes, return_index=True)[1]]


def orthonormal(terms: Floats) -> Floats:
    spanning = np.vstack([np.ones((1, terms.shape[1])), terms])
    spanning /= np.maximum(np.linalg.norm(spanning, axis=1, keepdims=True), 1e-30)
    strengths, directions = np.linalg.eigh(spanning @ spanning.T)
    kept = strengths > 1e-8 * strengths[-1]
    return np.asarray((directions[:, kept] / np.sqrt(strengths[kept])).T @ spanning)
