"""Whether scores tell of the label only by following concepts whose truth is unknown.

With that truth it would be no leak. The thresholded scores of those concepts stand in for it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import fdtrc

from conceptleak.data.errors import Notice
from conceptleak.data.scales import binarize
from conceptleak.data.types import Bools, Floats
from conceptleak.design import Design
from conceptleak.findings.audit import LEVEL
from conceptleak.stats.curvature import AdditiveModel
from conceptleak.stats.strata import Strata

# Validity. Stand-ins err, so they explain less than the concepts would. A leak must keep this share
# of the label's sum of squares in a score, once they are taken out of it.
_LEAST_KEPT_SHARE = 0.8


def unknown_concepts(design: Design) -> Iterator[Notice]:
    """The doubt, if the label shifts some scores, and the stand-ins explain each such shift."""
    whole, units = design.whole, design.units
    if whole.concepts is None or not (is_unknown := np.isnan(whole.concepts[units])).any():
        return
    present = binarize(whole.scores[units], whole.scale, whole.schema) * is_unknown
    stand_ins = present.T[is_unknown.any(axis=0)].astype(np.float32)
    sample = design.sample.only_units()
    known, classes = sample.concepts.T.astype(np.float32), Strata.from_keys(sample.labels)
    values = sample.values - sample.values.mean(axis=1, keepdims=True)
    total, is_shifted = _label_effects(values, known, classes)
    is_direct = _label_effects(values, np.vstack([known, stand_ins]), classes)[1]
    # Slopes within classes, since a real leak makes a score follow whatever the label follows.
    within = AdditiveModel(known, classes).residuals
    slopes = np.linalg.lstsq(within(stand_ins).T, within(values).T, rcond=1e-3)[0]
    kept = _label_effects(values - slopes.T @ stand_ins, known, classes)[0]
    is_direct &= is_shifted & (kept >= _LEAST_KEPT_SHARE * total)
    if is_shifted.any() and not is_direct.any():
        yield Notice(
            "unknown_concepts",
            "The scores may tell of the label only by following concepts whose truth is unknown, "
            "which would be no leak. Annotate those too.",
            leaves_open=("leakage",),
        )


def _label_effects(values: Floats, terms: Floats, classes: Strata) -> tuple[Floats, Bools]:
    """Each score's sum of squares for the label given `terms`, and whether its F-test rejects."""
    models = AdditiveModel(terms), AdditiveModel(terms, classes)
    without, within = (np.square(model.residuals(values)).sum(axis=1) for model in models)
    degrees = max(1, models[1].rank - models[0].rank), max(1, values.shape[1] - models[1].rank)
    effects = np.maximum(without - within, 0.0)
    ratios = effects / degrees[0] / np.maximum(within / degrees[1], 1e-9)
    return effects, np.asarray(fdtrc(*degrees, ratios) <= LEVEL / len(values))
