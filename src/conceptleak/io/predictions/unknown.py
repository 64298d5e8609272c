"""What `--unknown` does with true concepts that are blank or uncertain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import usual_cutoff
from conceptleak.data.schema import UNKNOWN_SUFFIX, Concept, ConceptSchema
from conceptleak.data.text import counted
from conceptleak.data.truth import compact
from conceptleak.data.types import Bools
from conceptleak.io.log import ReadLog
from conceptleak.io.tables.cells import value_of

# The score of an added "unknown" concept: 1 %, so that predictions take the value as known.
_CONSTANT_SCORE = {"probability": 0.01, "logit": float(np.log(0.01 / 0.99)), "raw": -1.0}


def apply_policy(data: ConceptData, policy: str, log: ReadLog) -> ConceptData:
    """`data` with whole truth: without the rows that lack some, or with those cells filled."""
    if policy == "hide" or data.concepts is None or not (gaps := np.isnan(data.concepts)).any():
        return data
    truth = data.concepts.copy()
    masks = {own: gaps[:, own.columns[0]] for own in data.schema.concepts}
    masks = {own: mask for own, mask in masks.items() if mask.any()}
    count = counted(sum(map(np.count_nonzero, masks.values())), "unknown value")
    told = f"{count} in {quoted(own.name for own in masks)}"
    if policy == "drop":
        if not (known := np.asarray(~gaps.any(axis=1))).any():
            raise InputError(f"Every row has a gap ({told}), so --unknown drop leaves none.")
        log.tell(f"Dropped {(~known).sum():,} of {len(known):,} rows for {told}.")
        return replace(data.take(known), concepts=compact(truth[known], data.schema))
    for concept, mask in masks.items():
        truth[np.ix_(mask, np.array(concept.columns))] = _filler(concept, policy)
    data = replace(data, concepts=compact(truth, data.schema))
    if policy == "state":
        states = {own.name + UNKNOWN_SUFFIX: mask for own, mask in masks.items()}
        log.tell(f"Kept {told} as a state of its own: added {quoted(states)}.")
        return with_columns(data, [*data.names, *states], states)
    log.warn(
        "unknown_filled",
        f"{told} were read as {policy}. Wherever that is not so, a score that knows better counts "
        "as leaking. For an audit, --unknown hide is safe.",
    )
    return data


def _filler(concept: Concept, policy: str) -> list[bool]:
    """The values of a concept's columns where it is not known."""
    if concept.kind != "categorical":
        return [policy == "present"]
    meanings = [value_of("absent" if own.lower() == "none" else own) for own in concept.levels]
    is_meant = [meaning == (policy == "present") for meaning in meanings]
    if sum(is_meant) == 1:
        return is_meant
    if policy == "state":  # Any level will do, as the added concept tells these rows apart.
        return [level == min(concept.levels) for level in concept.levels]
    raise InputError(
        f'--unknown {policy} does not apply to "{concept.name}", which has no such level: '
        f"{quoted(concept.levels)}.\nUse --unknown hide, drop or state."
    )


def with_columns(
    data: ConceptData, names: Sequence[str], states: Mapping[str, Bools]
) -> ConceptData:
    """`data` in the columns `names`. Those that it lacks are concepts such as "edema unknown"."""
    place = {name: column for column, name in enumerate(names)}
    added = [name for name in names if name not in data.schema.names]
    order = [[*data.names, *added].index(name) for name in names]
    constants = np.full((len(data), len(added)), _CONSTANT_SCORE[data.scale], data.scores.dtype)
    marks = [states.get(name, np.zeros(len(data), np.bool_)) for name in added]
    concepts = [Concept(name, (place[name],)) for name in added] + [
        replace(own, columns=tuple(place[data.names[j]] for j in own.columns))
        for own in data.schema.concepts
        if data.schema.names[own.columns[0]] in place
    ]
    cutoffs = data.schema.cutoffs and [
        *data.schema.cutoffs,
        *[usual_cutoff(data.scale)] * len(added),
    ]
    return replace(
        data,
        scores=np.hstack([data.scores, constants])[:, order],
        concepts=None
        if data.concepts is None
        else np.column_stack([data.concepts, *marks])[:, order],
        schema=ConceptSchema(
            tuple(names),
            tuple(sorted(concepts, key=lambda own: own.columns[0])),
            tuple(cutoffs[j] for j in order) if cutoffs else None,
        ),
        readings=None,
        rechecked=None,
    )
