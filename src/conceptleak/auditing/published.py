"""The published leakage scores, as an audit gives them."""

from __future__ import annotations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Ints
from conceptleak.findings.audit import OtherScores, Purity
from conceptleak.leakage import published_scores

_MOST_ROWS = 5000


def other_scores(data: ConceptData, codes: Ints, seed: int) -> OtherScores:
    """`data` must hold truth of zeros and ones alone."""
    rows = np.sort(np.random.default_rng(seed).permutation(len(data))[:_MOST_ROWS])
    part, seed = data.take(rows), seed % 2**32
    scores, truth = published_scores.standalone_scores(part), part.concepts
    purity = published_scores.purity_matrix(scores, truth)
    return OtherScores(
        ctl=published_scores.concepts_task_leakage(
            scores, codes[rows], concepts=truth, random_state=seed
        ),
        icl=published_scores.interconcept_leakage(scores, truth, random_state=seed)
        if len(purity) > 1
        else None,
        ois=published_scores.oracle_impurity_score(scores, truth, random_state=seed),
        nis=published_scores.niche_impurity_score(scores, truth, random_state=seed),
        purity=Purity(
            names=data.names,
            matrix=[[None if np.isnan(v) else v for v in row] for row in purity.round(4).tolist()],
        ),
    )
