"""Two encoders' scores for the same rows, as one table."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conceptleak.data.arrays import select_columns
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.scales import to_logits
from conceptleak.data.schema import JOINT_PREFIX, ConceptSchema


def with_joint(sequential: ConceptData, joint: ConceptData) -> ConceptData:
    """The sequential encoder's rows, with the joint encoder's scores as columns `joint:NAME`."""
    same_rows = len(joint) == len(sequential)
    for role in ("ids", "labels"):
        first, second = getattr(sequential, role), getattr(joint, role)
        same_rows &= first is None or second is None or np.array_equal(first, second)
    if not same_rows:
        raise InputError(
            "The joint encoder's rows are not the sequential encoder's: their number, ids or "
            "labels differ. Score the same rows, in the same order, with both."
        )
    parts = [
        sequential.scores,
        select_columns(joint.scores, joint.names, sequential.names, "The joint encoder"),
    ]
    scale = sequential.scale
    if joint.scale != scale:
        if "raw" in (scale, joint.scale):
            raise InputError("Only one encoder's scores are raw. Put both on one scale.")
        scales = (scale, joint.scale)
        parts = [to_logits(*part, sequential.schema) for part in zip(parts, scales, strict=True)]
        scale = "logit"
    names = [*sequential.names, *(JOINT_PREFIX + name for name in sequential.names)]
    concepts = None if sequential.concepts is None else np.tile(sequential.concepts, 2)
    return replace(
        sequential,
        scores=np.hstack(parts),
        concepts=concepts,
        schema=ConceptSchema.infer(names, concepts),
        scale=scale,
    )
