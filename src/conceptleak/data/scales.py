"""The scales that scores come on, and the ways between them."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit, softmax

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
# Rounding can leave a probability this far outside [0, 1].
_ROUNDING = 1e-6


def resolve_scale(scale: str, scores: Floats) -> Scale:
    """Check a stated scale against the scores. `auto` takes [0, 1] for probabilities."""
    if scale != "auto" and scale not in _SPELLINGS:
        raise InputError(f'There is no scale "{scale}". Use auto, probability, logit or raw.')
    if scale != "auto" and _SPELLINGS[scale] != "probability":
        return _SPELLINGS[scale]
    low, high = float(scores.min()), float(scores.max())
    if low >= -_ROUNDING * min(max(high, 0.0), 1.0) and high <= 1 + _ROUNDING:
        return "probability"
    if scale == "auto":
        return "logit"
    raise InputError(
        f"The scores run from {low:.4g} to {high:.4g}, so they are not probabilities.\n"
        "State their scale as logit or raw (--scale on the command line)."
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


def usual_cutoff(scale: Scale) -> float:
    return 0.5 if scale == "probability" else 0.0


def cutoffs_of(scale: Scale, schema: ConceptSchema) -> Floats:
    """For each column, the score above which it reads as present."""
    return np.array(schema.cutoffs or [usual_cutoff(scale)] * len(schema.names))


def harden(scores: Floats, scale: Scale, schema: ConceptSchema) -> Array:
    """Thresholded scores as uint8: above their cutoffs, and a categorical concept's arg-max."""
    hard: Array = (scores > cutoffs_of(scale, schema)).view(np.uint8)
    for concept in schema.categorical:
        # A tie goes to the first level by name, so that column order never matters.
        columns = sorted(concept.columns, key=schema.names.__getitem__)
        winners = scores[:, columns].argmax(axis=1)
        hard[:, columns] = winners[:, None] == np.arange(len(columns))
    return hard
