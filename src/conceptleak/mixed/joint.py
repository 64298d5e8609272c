"""Two encoders' scores for the same rows, as one table."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import logit

from conceptleak.data.arrays import select_columns
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.scales import cutoffs_of, to_logits
from conceptleak.data.schema import JOINT_PREFIX, ConceptSchema
from conceptleak.data.types import Json


def with_joint(sequential: ConceptData, joint: ConceptData) -> ConceptData:
    """The sequential encoder's rows, with the joint encoder's scores as columns `joint:NAME`.

    Example:
        >>> import conceptleak as cl
        >>> scores = cl.ConceptData.from_arrays([[0.9], [0.2]], names=["edema"])
        >>> cl.with_joint(scores, scores).names
        ['edema', 'joint:edema']
    """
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
    cutoffs = [
        cutoffs_of(sequential.scale, sequential.schema),
        cutoffs_of(joint.scale, joint.schema)[[joint.names.index(n) for n in sequential.names]],
    ]
    scale, is_converted = sequential.scale, joint.scale != sequential.scale
    if is_converted:
        if "raw" in (scale, joint.scale):
            raise InputError("Only one encoder's scores are raw. Put both on one scale.")
        scales = (scale, joint.scale)
        parts = [to_logits(*part, sequential.schema) for part in zip(parts, scales, strict=True)]
        cutoffs = [
            logit(cut) if was == "probability" else cut
            for cut, was in zip(cutoffs, scales, strict=True)
        ]
        scale = "logit"
    first, width = sequential.schema, len(sequential.names)
    seconds = (
        replace(c, name=JOINT_PREFIX + c.name, columns=tuple(j + width for j in c.columns))
        for c in first.concepts
    )
    is_moved = first.cutoffs or joint.schema.cutoffs
    digests = (*sequential.encoder_digests, "")[:1] + joint.encoder_digests[:1]
    truth = {role: getattr(sequential, role) for role in ("concepts", "readings", "rechecked")}
    tiled: Json = {role: np.tile(cells, 2) for role, cells in truth.items() if cells is not None}
    return replace(
        sequential,
        **tiled,
        scores=np.hstack(parts),
        schema=ConceptSchema(
            (*first.names, *(JOINT_PREFIX + name for name in first.names)),
            (*first.concepts, *seconds),
            tuple(np.concatenate(cutoffs).tolist()) if is_moved else None,
        ),
        scale=scale,
        is_scale_stated=is_converted or sequential.is_scale_stated,
        encoder_digests=digests if any(digests) else (),
    )
