"""How well each concept is predicted: accuracy, AUC and calibration."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.scales import harden, to_probabilities
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Array, Floats, Json

_BINS = 10


def mid_ranks(values: Floats) -> Floats:
    """How many values lie below each, with ties (itself among them) as half."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[which])


def auc(scores: Floats, truth: Array) -> float | None:
    """The chance that a positive row outscores a negative one, with ties as half."""
    positives, negatives = np.sort(scores[truth != 0]), np.sort(scores[truth == 0])
    if not (len(positives) and len(negatives)):
        return None
    below = sum(
        int(np.searchsorted(negatives, positives, side).sum()) for side in ("left", "right")
    )
    return below / (2 * len(positives) * len(negatives))


def schema_of(schema: ConceptSchema, concept: Concept) -> ConceptSchema:
    """The schema of one concept's columns alone."""
    names = tuple(schema.names[column] for column in concept.columns)
    return ConceptSchema(names, (replace(concept, columns=tuple(range(len(names)))),))


def concept_quality(data: ConceptData, concept: Concept) -> Json:
    """A categorical concept's AUC is the mean over its levels, and its calibration that of the
    level that it picks. Raw scores have no calibration."""
    quality: Json = dict.fromkeys(("accuracy", "auc", "calibration_error", "prevalence"))
    quality["reliability"] = []
    if data.concepts is None:
        return quality
    columns = list(concept.columns)
    schema = schema_of(data.schema, concept)
    scores, truth = data.scores[:, columns], data.concepts[:, columns]
    is_right = (harden(scores, data.scale, schema) == truth).all(axis=1)
    probabilities = to_probabilities(scores, data.scale, schema)
    ranked = scores if concept.is_binary else probabilities
    areas = [auc(ranked[:, level], truth[:, level]) for level in range(len(columns))]
    defined = [area for area in areas if area is not None]
    shares = truth.mean(axis=0).tolist()

    quality["accuracy"] = float(is_right.mean())
    quality["auc"] = float(np.mean(defined)) if defined else None
    if concept.is_binary:
        quality["prevalence"] = shares[0]
        stated, happened = probabilities[:, 0], truth[:, 0]
    else:
        quality["prevalence"] = dict(zip(concept.levels, shares, strict=True))
        stated, happened = probabilities.max(axis=1), is_right
    return quality if data.scale == "raw" else quality | _calibration(stated, happened)


def _calibration(stated: Floats, happened: Array) -> Json:
    bins = np.minimum((stated * _BINS).astype(np.intp), _BINS - 1)
    counts, expected, observed = (np.bincount(bins, values) for values in (None, stated, happened))
    return {
        "calibration_error": float(np.abs(expected - observed).sum() / len(stated)),
        "reliability": [
            {"score": float(score / n), "frequency": float(frequency / n), "n_rows": int(n)}
            for score, frequency, n in zip(expected, observed, counts, strict=True)
            if n
        ],
    }
