"""What a leak costs if a source breaks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conceptleak.data.types import Floats
from conceptleak.design import Design
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.sources.residuals import Residuals
from conceptleak.sources.terms import Terms
from conceptleak.stats.residuals import orthonormal
from conceptleak.stats.softmax import fit_softmax, logits_of, of_labels, softmax

# Weights are wild if they are worth fewer rows than this. And their mean, which should be 1, falls
# short by the share of the new population that no row stands for. Both decide validity.
_FEWEST_EFFECTIVE_ROWS, _LEAST_MEAN_WEIGHT = 50, 0.85
# The prior variance of one term's effect on the logits. These decide only precision.
_PRIOR, _MOST_CONCEPT_TERMS = 4.0, 24


def if_broken(design: Design, terms: Terms) -> tuple[float | None, int | None]:
    """The leading metric where `terms` no longer tell the label, and the effective rows."""
    everyone, outcomes = Outcomes.of(design.target.data), Outcomes.of(design.data)
    metric, values = everyone.leading_metric, terms.at(design.rows)
    if metric not in outcomes.metrics:
        return None, None
    if metric == "r2":
        return everyone.value(metric) - _r2_lost(design, values, outcomes), len(outcomes)
    weights = _weights(design, values)
    effective = int(weights.sum() ** 2 / (weights @ weights))
    if effective < _FEWEST_EFFECTIVE_ROWS or weights.mean() < _LEAST_MEAN_WEIGHT:
        return None, effective
    labels = outcomes.labels
    weights *= np.bincount(labels)[labels] / np.bincount(labels, weights)[labels]
    change = outcomes.value(metric, weights) - outcomes.value(metric)
    return float(np.clip(everyone.value(metric) + change, 0, 1)), effective


def _weights(design: Design, values: Floats) -> Floats:
    """P(label | concepts) ÷ P(label | concepts, source).

    Both are fitted to these very rows. That balances them, which is more precise than even the
    true weights would be (Hirano, Imbens and Ridder, 2003).
    """
    scale = len(design.rows) ** 0.5
    offset = logits_of(design.concept_probabilities)
    # Once the source is known the concepts' effects grow, so the baseline is a term too.
    baseline = orthonormal(offset - offset.mean(axis=0))[-_MOST_CONCEPT_TERMS:]
    concepts, source = design.fitted.basis, orthonormal(values - values.mean(1, keepdims=True))
    known = scale * orthonormal(np.vstack([concepts, baseline]))
    labels = np.eye(len(offset), dtype=np.float32)[design.codes]

    def fitted(terms: Floats, priors: list[float]) -> Floats:
        variances = np.outer(priors, np.ones(len(offset)))
        slopes = fit_softmax(terms, terms @ labels, offset, variances, tolerance=1e-6)
        return of_labels(softmax(offset + slopes.T @ terms), design.codes)

    priors = [_PRIOR / len(known)] * len(known)
    with_source = fitted(np.vstack([known, scale * source]), priors + [_PRIOR] * len(source))
    return np.asarray(fitted(known, priors) / with_source, dtype=np.float64)


def _r2_lost(design: Design, values: Floats, outcomes: Outcomes) -> float:
    """Given the concepts, let the prediction be a·y + g(z) + noise. With z independent of y, the
    squared error grows by 2 (1 − a) Cov(y, g(z)). So no weights are needed."""
    rows = Residuals.of(design, np.arange(len(outcomes)), by_probe=False)
    rest = rows.without(values)
    direct = rest.leak.value / max(rest.mean(rest.labels**2).value, 1e-30)
    followed = replace(rows, predictions=rows.predictions - direct * rows.labels)
    return float(2 * (1 - direct) * followed.leak.value / outcomes.labels.var())
