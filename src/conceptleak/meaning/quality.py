"""How well each concept is predicted: accuracy, AUC, calibration and agreement."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from conceptleak.data.annotators import states_of
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import disputed_cells, predicted_truth
from conceptleak.data.scales import binarize, to_probabilities
from conceptleak.data.schema import UNKNOWN_SUFFIX, Concept
from conceptleak.data.types import Array, Bools, Floats, Ints, Json
from conceptleak.design import Design
from conceptleak.findings.concepts import AuditedConcept, ConceptQuality, ReliabilityBin
from conceptleak.findings.meaning import ConceptMeaning
from conceptleak.meaning.known import known_rows, upper_half
from conceptleak.stats.metrics import auc

_BINS = 10


def audited_concepts(
    design: Design, meanings: Mapping[str, ConceptMeaning]
) -> list[AuditedConcept]:
    """Each of the target's concepts, with all its figures but its leakage."""
    data = design.known.data
    found: dict[str, Json] = {}
    if data.concepts is not None:
        disputed = design.disputed if design.data is data else disputed_cells(data)
        agreements = _agreements(design.data)
        for concept in data.schema.concepts:
            found[concept.name] = (
                vars(concept_quality(data, concept))
                | vars(meanings.get(concept.name, ConceptMeaning()))
                | agreements.get(concept.name, {})
                | {"n_known": len(known_rows(data.concepts, concept))}
            )
            if not data.exact_truth and concept.kind != "continuous":
                found[concept.name]["n_disputed"] = int(disputed[:, concept.columns[0]].sum())
    # A reader's marker of unknown cells lacks no truth: it is no concept.
    return [
        AuditedConcept(
            name=one.name,
            kind=one.kind,
            bits=None,
            detected=False,
            **found.get(one.name, {"n_known": None if one.name.endswith(UNKNOWN_SUFFIX) else 0}),
        )
        for one in design.target.data.schema.concepts
    ]


def mean_accuracy(data: ConceptData) -> float | None:
    """Over the yes-or-no and categorical concepts that have truth, as annotated."""
    accuracies = [is_right.mean() for _, is_right in hits(data)]
    return float(np.mean(accuracies)) if accuracies else None


def hits(data: ConceptData) -> Iterator[tuple[Ints, Bools]]:
    """For each yes-or-no and categorical concept with truth: those rows, and which are right."""
    if data.concepts is None:
        return
    agrees = binarize(data.scores, data.scale, data.schema) == data.concepts
    for concept in data.schema.concepts:
        rows = known_rows(data.concepts, concept)
        if concept.kind in ("binary", "categorical") and len(rows):
            yield rows, agrees[:, list(concept.columns)].all(axis=1)[rows]


def _agreements(data: ConceptData) -> dict[str, dict[str, float | None]]:
    if data.readings is None or len(data.readings) < 2:
        return {}
    predicted, found = predicted_truth(data), {}
    for concept in data.schema.concepts:
        if concept.kind != "continuous":
            readings, model = states_of(data.readings, concept), states_of(predicted, concept)
            found[concept.name] = {
                "annotator_kappa": _kappa(list(combinations(readings, 2)), concept),
                "model_kappa": _kappa([(model, reading) for reading in readings], concept),
            }
    return found


def _kappa(pairs: list[tuple[Floats, Floats]], concept: Concept) -> float | None:
    """Cohen's, over all the pairs of readings of one row. Grades have quadratic weights."""
    from sklearn.metrics import cohen_kappa_score

    both = np.hstack([np.array(pair)[:, ~np.isnan(pair[0] + pair[1])] for pair in pairs])
    states, codes = np.unique(both.ravel(), return_inverse=True)
    if len(states) < 2:
        return None
    weights = "quadratic" if concept.kind == "ordinal" else None
    return float(cohen_kappa_score(*codes.reshape(2, -1), weights=weights))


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
    is_right = (binarize(scores, data.scale, schema) == truth).all(axis=1)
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
