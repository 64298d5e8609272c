"""Any truth, and `given`, reduced to what the statistics condition on.

A score whose truth is unknown is hidden there, and the pattern of unknown cells joins the strata.
Left visible, a clean score would seem to leak the truth that is missing.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.annotated import owner_of
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.labels import is_measurement
from conceptleak.data.scales import standardised
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Array, Bools, Floats


@dataclass(frozen=True, eq=False)
class Conditions:
    """What is held fixed, and the carriers as they may be seen. All are (rows, columns).

    Attributes:
        paired: each score's own truth: 0 or 1, or a standardised grade or measurement; 0 where it
            is unknown. It is uint8 if it can be.
        indicators: uint8 columns for the higher grades, unknown cells, and discrete `given`.
        states: uint8 columns to stratify on: all the discrete part of those two.
        given: the measurements among `given`, standardised.
        measurements: all that must be regressed on: the measured columns of `paired`, and `given`.
        known: which cells of the truth are known, unless all are.
        scores: with a constant wherever the truth is unknown.
        extra: likewise. What belongs to no concept is hidden wherever any truth is unknown.
    """

    paired: Array
    indicators: Array
    states: Array
    given: Floats
    measurements: Floats
    known: Bools | None
    scores: Floats
    extra: Mapping[str, Floats]


def conditions_of(data: ConceptData, truth: Array | None = None) -> Conditions:
    """`truth` stands in for the data's own, as thresholded scores do where it has none."""
    truth = data.concepts if truth is None else truth
    assert truth is not None
    indicators: list[Array] = [np.empty((len(data), 0), dtype=np.uint8)]
    paired, states, known = truth, [truth], None
    measured = data.schema.columns_of_kind("continuous")
    if truth.dtype.kind == "f":
        graded, is_known = data.schema.columns_of_kind("ordinal"), ~np.isnan(truth)
        paired = (truth == 1).view(np.uint8)
        states = [paired[:, data.schema.columns_of_kind("binary", "categorical")]]
        if graded or measured:
            paired = paired.astype(np.float32)
            paired[:, graded + measured] = standardised(truth[:, graded + measured])
        for column in graded:
            grades = np.unique(truth[is_known[:, column], column])
            steps = truth[:, [column]] >= grades[1:]
            # With the grade itself, all the steps but one span every function of it.
            states.append(steps[:, :1])
            indicators.append(steps[:, 1:])
        if not is_known.all():
            known = is_known
            patterns = {gaps.tobytes(): gaps for gaps in ~known.T if gaps.any()}
            indicators.append(np.column_stack(list(patterns.values())))

    discrete, given = _split_given(data)
    further = np.hstack(indicators + discrete).astype(np.uint8)
    if further.shape[1] or len(states) > 1:
        states = [np.hstack([*states, further]).astype(np.uint8)]
    return Conditions(
        paired=paired,
        indicators=further,
        states=states[0] if states[0].shape[1] else np.zeros((len(data), 1), dtype=np.uint8),
        given=given,
        measurements=np.hstack([paired[:, measured], given]).astype(np.float32),
        known=known,
        scores=data.scores if known is None else hide_unknown(data.scores, known),
        extra=data.extra if known is None else _hidden_extra(data, known),
    )


def _split_given(data: ConceptData) -> tuple[list[Array], Floats]:
    """Indicators for the discrete ones and for missing values, and the measurements."""
    indicators: list[Array] = []
    measurements: list[Array] = [np.empty((len(data), 0))]
    for values in data.given.values():
        missing, numbers = arrays.find_missing(values), arrays.numbers_in(values)
        if missing.any():
            indicators.append(missing[:, None])
        if missing.all():
            continue
        groups = None if data.groups is None else data.groups[~missing]
        if numbers is not None and (
            len(np.unique(numbers[~missing])) == (~missing).sum()
            or is_measurement(numbers[~missing], data.scores[~missing], groups)
        ):
            measurements.append(numbers[:, None])
            continue
        codes = np.zeros(len(data), dtype=np.intp)
        codes[~missing] = arrays.encode(values[~missing])[1]
        indicators.append(codes[:, None] == np.arange(1, codes.max() + 1))
    return indicators, standardised(np.hstack(measurements))


def hide_unknown(values: Array, known: Bools) -> Array:
    """A copy with each column's median known value in its other cells."""
    hidden = values.copy()
    known = np.broadcast_to(known, values.shape)
    for column in np.flatnonzero(~known.all(axis=0)):
        seen = np.sort(values[known[:, column], column])
        hidden[~known[:, column], column] = seen[len(seen) // 2] if len(seen) else 0
    return hidden


def _hidden_extra(data: ConceptData, known: Bools) -> dict[str, Floats]:
    hidden = {}
    for name, values in data.extra.items():
        owner = owner_of(name, data.schema)
        is_seen = np.asarray(known.all(axis=1)) if owner is None else known[:, owner]
        hidden[name] = hide_unknown(values, is_seen[:, None])
    return hidden


def two_level_truth(data: ConceptData) -> tuple[Array, ConceptSchema]:
    """The truth as uint8 zeros and ones in the same columns, with levels that say what those mean.

    This is for growing paths, never for conditioning. Grades and measurements are cut in half.
    """
    assert data.concepts is not None
    if data.is_plain_truth:
        return data.concepts, data.schema
    truth, concepts = (data.concepts == 1).view(np.uint8), []
    for concept in data.schema.concepts:
        column = concept.columns[0]
        cells = data.concepts[:, column]
        known, levels = cells[~np.isnan(cells)], concept.levels
        if concept.kind == "categorical" and len(known) == len(cells):
            concepts.append(concept)
            continue
        if concept.kind in ("ordinal", "continuous"):
            distinct, counts = np.unique(known if len(known) else [0.0], return_counts=True)
            cut = distinct[np.abs(np.cumsum(counts) - len(known) / 2).argmin()]
            if concept.kind == "continuous":
                cut = round(float(cut), 2 - int(np.log10(np.ptp(distinct) or 1.0)))
            truth[:, column], levels = cells > cut, (f"up to {cut:g}", f"over {cut:g}")
        elif concept.kind == "categorical":
            levels = Concept("", ()).levels
        if len(known) < len(cells):
            levels = (f"{levels[0]} or unknown", levels[1])
        concepts += [Concept(data.schema.names[j], (j,), levels) for j in concept.columns]
    concepts.sort(key=lambda concept: concept.columns[0])
    return truth, replace(data.schema, concepts=tuple(concepts))
