"""Whether scores, truth and labels belong to the same rows at all.

Arrays saved in different row orders look like a model that does not leak, or like one that leaks
everything. Either verdict would be wrong.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtri

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import EVERY_QUESTION, Notice
from conceptleak.data.rows import subset
from conceptleak.data.scales import to_probabilities
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.design import Design
from conceptleak.leakage.detection import entropy_bits
from conceptleak.stats.strata import Strata

# How often unrelated arrays may pass for related ones. It decides validity.
_LEVEL = 0.002
# With fewer rows, arrays that do belong together could not show it. It decides only power.
_FEWEST_ROWS = 50
# With fewer rows, a weak tie can go unseen: a correlation of 0.3 between a score and its concept,
# or of 0.15 with the label. They decide only the advice.
_ROWS_TO_BE_SURE = {"rows_out_of_order": 200, "unrelated_labels": 800}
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


def row_order(design: Design) -> Iterator[Notice]:
    """Each of the three must be tied to another. Only independent rows are counted."""
    data, codes = subset(design.data, design.units), design.codes[design.units]
    assert data.concepts is not None
    truth = standardised(data.concepts)
    if len(data) < _FEWEST_ROWS or not truth.any() or not np.ptp(codes):
        return
    scores = comparable_scores(data)

    def doubt(code: str, fact: str) -> Notice:
        if len(data) < _ROWS_TO_BE_SURE[code]:
            return Notice(
                code,
                f"On these rows, {fact}. They may be too few rows to show it: audit more.",
                leaves_open=EVERY_QUESTION,
            )
        return Notice(code, f"On these rows, {fact}. {_ORDER}", leaves_open=EVERY_QUESTION)

    def truth_tells_label() -> bool:
        entropy = entropy_bits(design.sample.labels)
        return _follows_labels(truth, codes) or design.fitted.estimate.ceiling_bits < 0.9 * entropy

    def scores_tell_label() -> bool:
        if _follows_labels(scores, codes):
            return True
        estimate = design.fitted.estimate
        error = estimate.standard_error(design.sample.groups.ids)
        return estimate.bits > -float(ndtri(_LEVEL)) * error

    if _follows_truth(scores, truth):
        if not (truth_tells_label() or scores_tell_label()):
            yield doubt("unrelated_labels", "neither concepts nor scores tell of the label")
    elif truth_tells_label() and scores_tell_label():
        # All three are tied to the labels, so the rows are in order and a leak is real.
        message = "No score predicts its own concept: the names say nothing of the scores."
        yield Notice("unrelated_scores", message, may_hide=EVERY_QUESTION)
    elif scores.any():
        yield doubt("rows_out_of_order", "no score predicts its own concept")
    else:
        message = "No score ever changes. Check how they were saved."
        yield Notice("constant_scores", message, leaves_open=EVERY_QUESTION)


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
