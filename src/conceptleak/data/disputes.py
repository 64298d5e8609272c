"""Which annotations are disputed: by the model's own score, or by another annotator."""

from __future__ import annotations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.scales import harden
from conceptleak.data.types import Bools


def disputed_cells(data: ConceptData) -> Bools:
    """(rows, columns). The columns of one concept are disputed together; unknown cells never are.

    It reads scores and annotations alone. Choosing rows by those cannot create a leak.
    """
    disputed = np.zeros(data.scores.shape, dtype=np.bool_)
    if data.concepts is None or data.exact_truth:
        return disputed
    differs = (harden(data.scores, data.scale, data.schema) != data.concepts) & ~np.isnan(
        data.concepts
    )
    for concept in data.schema.concepts:
        if concept.kind in ("binary", "categorical"):
            columns = list(concept.columns)
            disputed[:, columns] = differs[:, columns].any(axis=1, keepdims=True)
    return disputed if data.rechecked is None else disputed & ~data.rechecked
