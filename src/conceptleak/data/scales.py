"""The scales that scores come on, and the ways between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit, softmax

from conceptleak.data.arrays import place
from conceptleak.data.errors import InputError
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Floats

Scale: TypeAlias = Literal["probability", "logit", "raw"]

_SPELLINGS: dict[str, Scale] = {
    "probability": "probability",
    "probabilities": "probability",
    "prob": "probability",
    "logit": "logit",
    "logits": "logit",
    "raw": "raw",
}

# Past the logit of the largest float64 below 1 (36.7): what 0, 1 and infinite logits become.
SATURATED_LOGIT = 40.0
# These decide validity. Rounding can leave a probability this far outside [0, 1]: one step of
# bfloat16. With no more than this share further out, values are probabilities with a fault.
_ROUNDING = 0.008
_MOST_STRAYS = 0.01


def are_probabilities(values: Floats) -> bool:
    """Whether all lie in [0, 1], but for rounding. Only subtracting from 1 rounds below 0."""
    low, high = float(values.min()), float(values.max())
    slack = _ROUNDING if high > 0.9 else 1e-6 * max(high, 0.0)
    return low >= -slack and high <= 1 + _ROUNDING


def stray_probability(values: Floats, role: str, names: Sequence[str] | None) -> str | None:
    """Where a few (rows, columns) values lie outside [0, 1]. Read as logits, all would be high."""
    sample = values[:: max(1, len(values) // 1000)]
    if np.mean((sample < 0) | (sample > 1)) > 2 * _MOST_STRAYS:
        return None
    strays = np.argwhere((values < -1e-6) | (values > 1 + _ROUNDING))
    if not 0 < len(strays) <= _MOST_STRAYS * values.size:
        return None
    row, column = strays[0]
    return (
        f"{place(role, row, column, names)}: found {values[row, column]:g} ({len(strays):,} such "
        "in all), though the other values lie between 0 and 1, as probabilities do."
    )


def resolve_scale(scale: str, scores: Floats) -> Scale:
    """Check a stated scale against the scores. `auto` takes [0, 1] for probabilities."""
    if scale != "auto" and scale not in _SPELLINGS:
        raise InputError(f'There is no scale "{scale}". Use auto, probability, logit or raw.')
    if scale != "auto" and _SPELLINGS[scale] != "probability":
        return _SPELLINGS[scale]
    if are_probabilities(scores):
        return "probability"
    if scale == "auto":
        return "logit"
    raise InputError(
        f"The scores run from {scores.min():.4g} to {scores.max():.4g}, so they are not "
        "probabilities.\nState their scale as logit or raw (--scale on the command line)."
    )


def to_logits(scores: Floats, scale: Scale, schema: ConceptSchema) -> Floats:
    """Finite float64 logits, centred within each categorical concept. Raw scores pass as is."""
    logits = np.array(scores, dtype=np.float64)
    if scale == "probability":
        np.clip(logits, 0.0, 1.0, out=logits)
        single = schema.columns_of_kind("binary", "ordinal", "continuous")
        with np.errstate(divide="ignore"):
            complements = np.log1p(-logits[:, single])
            np.log(logits, out=logits)
        logits[:, single] -= complements
    _bound_infinities(logits)
    for concept in schema.categorical:
        columns = list(concept.columns)
        logits[:, columns] -= logits[:, columns].mean(axis=1, keepdims=True)
    return logits


def _bound_infinities(logits: Floats) -> None:
    """Put each infinite logit at the end of its column's finite range, in place."""
    for column in np.flatnonzero(np.isinf(logits).any(axis=0)):
        values = logits[:, column]
        reach = max(SATURATED_LOGIT, np.abs(values[np.isfinite(values)]).max(initial=0.0))
        np.clip(values, -reach, reach, out=values)


def to_probabilities(scores: Floats, scale: Scale, schema: ConceptSchema) -> Floats:
    """Float64 probabilities: a sigmoid for a binary concept, a softmax for a categorical one."""
    if scale == "probability":
        return np.clip(scores.astype(np.float64), 0.0, 1.0)
    logits = to_logits(scores, scale, schema)
    probabilities: Floats = expit(logits)
    for concept in schema.categorical:
        columns = list(concept.columns)
        probabilities[:, columns] = softmax(logits[:, columns], axis=1)
    return probabilities


def standardised(values: Array) -> Floats:
    """Float32 columns with mean 0 and variance 1 where known, and 0 elsewhere."""
    known = ~np.isnan(values)
    counts = np.maximum(known.sum(axis=0), 1)
    values = np.where(known, values, 0.0).astype(np.float64)
    values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
    centred = (values - values.sum(axis=0) / counts) * known
    spreads = np.sqrt(np.square(centred).sum(axis=0) / counts)
    return np.asarray(centred / np.where(spreads > 1e-12, spreads, np.inf), dtype=np.float32)


def usual_cutoff(scale: Scale) -> float:
    return 0.5 if scale == "probability" else 0.0


def cutoffs_of(scale: Scale, schema: ConceptSchema) -> Floats:
    """For each column, the score above which it reads as present."""
    return np.array(schema.cutoffs or [usual_cutoff(scale)] * len(schema.names))


def binarize(scores: Floats, scale: Scale, schema: ConceptSchema) -> Array:
    """Thresholded scores as uint8: above their cutoffs, and a categorical concept's arg-max."""
    hard: Array = (scores > cutoffs_of(scale, schema)).view(np.uint8)
    for concept in schema.categorical:
        # A tie goes to the first level by name, so that column order never matters.
        columns = sorted(concept.columns, key=schema.names.__getitem__)
        winners = scores[:, columns].argmax(axis=1)
        hard[:, columns] = winners[:, None] == np.arange(len(columns))
    return hard
