"""How well each concept is predicted: accuracy, AUC and calibration."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.scales import harden, to_probabilities
from conceptleak.data.schema import Concept
from conceptleak.data.types import Array, Floats
from conceptleak.findings.concepts import ConceptQuality, ReliabilityBin
from conceptleak.meaning.known import known_rows, upper_half
from conceptleak.stats.metrics import auc

_BINS = 10


def concept_quality(data: ConceptData, concept: Concept) -> ConceptQuality:
    """A categorical concept's AUC is the mean over its levels, and its calibration that of the
    level that it picks. That of a grade or measurement is for its upper half. Raw scores have no
    calibration."""
    if data.concepts is None or not len(rows := known_rows(data.concepts, concept)):
        return ConceptQuality()
    columns, schema = list(concept.columns), data.schema.only(concept)
    scores, truth = data.scores[:, columns], data.concepts[:, columns]
    if len(rows) < len(data):
        scores, truth = scores[rows], truth[rows]
    if concept.kind in ("ordinal", "continuous"):
        return ConceptQuality(auc=auc(scores[:, 0], upper_half(truth[:, 0])))
    truth = truth.astype(np.uint8, copy=False)
    is_right = (harden(scores, data.scale, schema) == truth).all(axis=1)
    probabilities = to_probabilities(scores, data.scale, schema)
    ranked = scores if concept.is_binary else probabilities
    areas = [auc(ranked[:, level], truth[:, level]) for level in range(len(columns))]
    defined = [area for area in areas if area is not None]
    shares = truth.mean(axis=0).tolist()

    quality = ConceptQuality(
        accuracy=float(is_right.mean()),
        auc=float(np.mean(defined)) if defined else None,
        prevalence=shares[0]
        if concept.is_binary
        else dict(zip(concept.levels, shares, strict=True)),
    )
    if data.scale == "raw" or data.cutoff_rule is not None:
        return quality
    if concept.is_binary:
        return _with_calibration(quality, probabilities[:, 0], truth[:, 0])
    return _with_calibration(quality, probabilities.max(axis=1), is_right)


def _with_calibration(quality: ConceptQuality, stated: Floats, happened: Array) -> ConceptQuality:
    """The expected calibration error: the mean gap between stated and observed, over equal bins."""
    bins = np.minimum((stated * _BINS).astype(np.intp), _BINS - 1)
    counts, expected, observed = (np.bincount(bins, values) for values in (None, stated, happened))
    return replace(
        quality,
        calibration_error=float(np.abs(expected - observed).sum() / len(stated)),
        reliability=[
            ReliabilityBin(score=float(score / n), frequency=float(frequency / n), n_rows=int(n))
            for score, frequency, n in zip(expected, observed, counts, strict=True)
            if n
        ],
    )
