"""Reliance in each metric, with each row's influence on it.

With u = 1(label = k), v = 1(decision = k), r the rank of class k's score as a share of the rows,
π the share of class k, and every covariance given the true concepts:

    accuracy            Σₖ Cov(u, v)
    balanced accuracy   the mean over k of Cov(u, v) / π
    AUC                 the mean over k of Cov(u, r) / (π (1 − π))
    R²                  2 Cov(label, prediction) / Var(label)
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.findings.head import MetricName
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.residuals import Conditioning
from conceptleak.stats.influence import Estimate
from conceptleak.stats.metrics import weight_below


def estimate_reliance(
    outcomes: Outcomes, given: Conditioning, metrics: Collection[MetricName]
) -> tuple[dict[MetricName, Estimate], dict[int, Estimate]]:
    """The reliance in each of `metrics`, and with balanced accuracy in each class's recall."""
    # A residual is smaller than the error that it stands for (MacKinnon and White's HC2).
    inflation = (1 - given.leverage) ** -0.5

    def by_group(value: float, influence: Floats) -> Estimate:
        estimate = Estimate.of_rows(value, influence * inflation, given.groups)
        bias = given.bias_share * value
        return replace(estimate, too_high=max(bias, 0.0), too_low=max(-bias, 0.0))

    if outcomes.classes is None:
        return {"r2": by_group(*_r2(outcomes, given))}, {}
    n_rows = len(outcomes)
    values, influences = dict.fromkeys(metrics, 0.0), {name: np.zeros(n_rows) for name in metrics}
    recalls = {}
    for metric, code, share, value, influence in _by_class(outcomes, given, metrics):
        values[metric] += share * value
        influences[metric] += share * influence
        if metric == "balanced_accuracy":
            recalls[code] = by_group(value, influence).condensed()
    return {name: by_group(values[name], influences[name]) for name in metrics}, recalls


def _r2(outcomes: Outcomes, given: Conditioning) -> tuple[float, Floats]:
    products = 2 * given.products(
        given.residuals(outcomes.labels, ("label", 0)),
        given.residuals(outcomes.decisions, ("decision", 0)),
    )
    squares = (outcomes.labels - outcomes.labels.mean()) ** 2
    value = float(products.sum() / squares.sum())
    return value, (products - value * squares) / squares.sum()


def _by_class(
    outcomes: Outcomes, given: Conditioning, metrics: Collection[MetricName]
) -> Iterator[tuple[MetricName, int, float, float, Floats]]:
    """For each metric and class: the class's weight, its figure, and each row's influence on it."""
    n_rows, present = len(outcomes), np.flatnonzero(outcomes.class_counts).tolist()
    for code in present:
        is_label, count = outcomes.labels == code, int(outcomes.class_counts[code])
        label = given.residuals(is_label, ("label", code))
        if "accuracy" in metrics or "balanced_accuracy" in metrics:
            decision = given.residuals(outcomes.decisions == code, ("decision", code))
            products = given.products(label, decision)
            total = float(products.sum())
            if "accuracy" in metrics:
                yield "accuracy", code, 1.0, total / n_rows, (products - total / n_rows) / n_rows
            if "balanced_accuracy" in metrics:
                influence = _about_class_mean(products, is_label * (total / count), count) / count
                yield "balanced_accuracy", code, 1 / len(present), total / count, influence
        if "auc" in metrics and code in outcomes.ranks:
            area = _auc(outcomes.ranks[code], is_label, label, given, code)
            yield "auc", code, 1 / len(outcomes.ranks), *area


def _about_class_mean(terms: Floats, centre: Floats, count: int) -> Floats:
    """With Bessel's correction. A class of one row has no mean to spare, so none is taken out."""
    return terms if count == 1 else (terms - centre) * (count / (count - 1)) ** 0.5


def _auc(
    ranks: Ints, is_label: Floats, label: Floats, given: Conditioning, code: int
) -> tuple[float, Floats]:
    n_rows, count = len(ranks), int(is_label.sum())
    share = count / n_rows
    products = given.products(label, given.residuals(weight_below(ranks) / n_rows, ("rank", code)))
    covariance = float(products.mean())
    # A row also moves the ranks of the others, and the share of the class.
    through_ranks = -weight_below(ranks, label) / n_rows
    through_share = covariance * (1 - 2 * share) * (is_label - share) / (share * (1 - share))
    terms = products + through_ranks - through_ranks.mean()
    n_pairs = count * (1 - share)
    influence = _about_class_mean(terms, covariance + through_share, count) / n_pairs
    return covariance * n_rows / n_pairs, influence
