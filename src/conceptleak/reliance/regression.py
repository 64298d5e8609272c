"""A head on the true concepts, and reliance from its residuals where rows cannot swap."""

from __future__ import annotations

from dataclasses import replace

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


def class_probabilities(data: ConceptData, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Cross-fitted (classes, rows) probabilities given the true concepts, and its terms."""
    assert data.concepts is not None
    codes = single_targets(data)[0].codes
    sample = Sample.of(replace(data, extra={}), data.concepts, codes, rng)
    span = ConceptSpan.fit(sample.values, sample.concepts, sample.strata, sample.units)
    folds = assign_folds(sample.labels, sample.groups, N_FOLDS, rng)
    probabilities = softmax(cross_fit_baseline(sample, span, folds, 1).offset)
    return probabilities[sample.labels[np.unique(codes, return_index=True)[1]]], span.basis


def best_on_concepts(
    outcomes: Outcomes, probabilities: Floats, terms: Floats, rows: Ints
) -> dict[MetricName, float]:
    """What a head on the true concepts reaches on `rows`, deciding as suits each metric.

    Args:
        probabilities: (classes, rows), each from other rows; for a numeric target, of its bins.
        terms: functions of the true concepts, (terms, rows).
    """
    if outcomes.classes is None:
        basis = orthonormal(np.vstack([terms, probabilities]))
        errors = outcomes.labels - (basis @ outcomes.labels) @ basis
        left_out = outcomes.labels - errors / np.maximum(1 - (basis**2).sum(axis=0), 0.05)
        best = replace(outcomes, decisions=left_out).take(rows)
        return {metric: best.value(metric) for metric in best.metrics}
    scores = dict(enumerate(probabilities))
    best = replace(outcomes, decisions=probabilities.argmax(axis=0), scores=scores).take(rows)
    found = {metric: best.value(metric) for metric in best.metrics}
    lifts = probabilities[:, rows] / outcomes.class_counts[: len(probabilities), None]
    balanced = replace(best, decisions=lifts.argmax(axis=0))
    return found | {"balanced_accuracy": balanced.value("balanced_accuracy")}


def orthonormal(terms: Floats) -> Floats:
    spanning = np.vstack([np.ones((1, terms.shape[1])), terms])
    spanning /= np.maximum(np.linalg.norm(spanning, axis=1, keepdims=True), 1e-30)
    strengths, directions = np.linalg.eigh(spanning @ spanning.T)
    kept = strengths > 1e-8 * strengths[-1]
    return np.asarray((directions[:, kept] / np.sqrt(strengths[kept])).T @ spanning)
