"""Whether scores, truth and labels belong to the same rows at all.

Arrays saved in different row orders look like a model that does not leak, or like one that leaks
everything. Either verdict would be wrong.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtri

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Notice
from conceptleak.data.scales import to_probabilities
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.leakage.measure import Measurement
from conceptleak.stats.strata import Strata

# How often unrelated arrays may pass for related ones. It decides validity.
_LEVEL = 0.002
# With fewer rows, arrays that do belong together could not show it. It decides only power.
_FEWEST_ROWS = 50
_ORDER = "Check that scores, true concepts and labels have their rows in the same order."


def standardised(values: Array) -> Floats:
    """Float32 columns with mean 0 and variance 1, and 0 where a value is NaN."""
    # From 0 to 1 first, so that a constant is exactly 0, and neither offset nor unit costs digits.
    values = values - np.fmin.reduce(values)
    spans = np.fmax.reduce(values)
    values = (values / np.where(spans > 0, spans, 1)).astype(np.float32)
    is_known = ~np.isnan(values)
    values[~is_known] = 0
    values -= values.sum(axis=0, dtype=np.float64) / np.maximum(is_known.sum(axis=0), 1)
    values *= is_known
    spreads = values.std(axis=0)
    return np.asarray(values / np.where(spreads > 0, spreads, np.inf))


def comparable_scores(data: ConceptData) -> Floats:
    """Standardised scores whose correlations no wild value can sway."""
    scores = data.scores
    if data.scale == "logit" and data.cutoff_rule is None and data.is_plain_truth:
        chances = to_probabilities(scores, data.scale, data.schema)
        # Logits that are all tiny, or all far out, round to one probability.
        scores = np.where(np.ptp(chances, axis=0) > 0, chances, scores)
    return standardised(np.arcsinh(np.clip(scores, -1e30, 1e30)))


def with_sense_checked(
    found: Measurement, data: ConceptData, codes: Ints
) -> tuple[Measurement, list[Notice]]:
    """Withhold a verdict that rows out of order would explain. `data` holds independent rows."""
    assert data.concepts is not None
    truth = standardised(data.concepts)
    if len(data) < _FEWEST_ROWS or not truth.any():
        return found, []
    scores = comparable_scores(data)
    truth_tells_label = _follows_labels(truth, codes) or _is_predictable(found, codes)
    if _follows_truth(scores, truth):
        if found.verdict == "leak" or truth_tells_label or _follows_labels(scores, codes):
            return found, []
        message = f"Neither the true concepts nor the scores tell anything of the label. {_ORDER}"
        return found, [Notice("unrelated_labels", message)]

    fact = "No score predicts its own concept better than chance."
    if found.verdict == "leak" and truth_tells_label:
        # All three are tied to the labels, so the rows are in order and the leak is real.
        return found, [Notice("unrelated_scores", f"{fact} The names say nothing of the scores.")]
    notice = Notice("rows_out_of_order", f"{fact} {_ORDER}")
    if not scores.any():
        notice = Notice("constant_scores", "No score ever changes. Check how they were saved.")
    withheld = replace(
        found,
        verdict="inconclusive",
        inconclusive_reason=notice.message,
        lower_bits=0.0,
        is_unmeasured=False,
        carrier_detected=np.zeros_like(found.carrier_detected),
    )
    return withheld, [notice]


def _follows_truth(scores: Floats, truth: Floats) -> bool:
    """Whether some score, or their sum, is correlated with its own truth, with either sign.

    The statistic is √n·r, and each row's products are taken as independent (Bonferroni).
    """
    products = scores * truth
    products = np.column_stack([products, products.sum(axis=1)])
    spreads = np.sqrt(np.square(products).sum(axis=0, dtype=np.float64))
    # The larger of the robust error and the permutation one: neither holds for a rare concept.
    spreads[:-1] = np.maximum(spreads[:-1], np.sqrt(len(truth)))
    z_scores = np.abs(products.sum(axis=0, dtype=np.float64)) / np.maximum(spreads, 1e-12)
    return bool(z_scores.max() > -ndtri(_LEVEL / 2 / len(z_scores)))


def _follows_labels(values: Floats, codes: Ints) -> bool:
    """Whether some standardised column differs by class: n·η² is about chi-square (Bonferroni)."""
    classes = Strata.from_keys(codes)
    between = (classes.sums(values.T) ** 2 / classes.sizes).sum(axis=1)
    return bool(chdtrc(len(classes) - 1, between.max()) * len(between) < _LEVEL)


def _is_predictable(found: Measurement, codes: Ints) -> bool:
    """Whether the baseline beats the class shares on held-out rows, as it can by interactions."""
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    return bool(found.ceiling_bits < 0.9 * -shares @ np.log2(shares))
