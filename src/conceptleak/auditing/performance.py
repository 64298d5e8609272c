"""A model's own performance, with each row's influence on it, for paired tests."""

from __future__ import annotations

import numpy as np

from conceptleak.data.annotated import annotated
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.rows import group_codes
from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.findings.head import MetricName
from conceptleak.meaning.quality import hits
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.stats.influence import Estimate
from conceptleak.stats.metrics import weight_below


def task_performance(data: ConceptData) -> dict[str, Estimate]:
    """Each metric that the predictions allow, on all rows."""
    if data.predictions is None:
        return {}
    outcomes, groups = Outcomes.of(data), group_codes(data)
    return {
        metric: Estimate.of_rows(outcomes.value(metric), _influence(outcomes, metric), groups)
        for metric in outcomes.metrics
    }


def _influence(outcomes: Outcomes, metric: MetricName) -> Floats:
    labels, n_rows = outcomes.labels, len(outcomes)
    if metric == "r2":  # the delta method, on a ratio of two means
        errors, spreads = (labels - outcomes.decisions) ** 2, (labels - labels.mean()) ** 2
        return np.asarray((errors.sum() / spreads.sum() * spreads - errors) / spreads.sum())
    if metric == "auc":
        areas = (_on_auc(outcomes.ranks[code], labels == code) for code in outcomes.ranked_classes)
        return sum(areas, np.zeros(n_rows)) / len(outcomes.ranked_classes)
    is_right = labels == outcomes.decisions
    if metric == "accuracy":
        return np.asarray((is_right - is_right.mean()) / n_rows)
    counts = outcomes.class_counts
    recalls = np.bincount(labels, is_right)[labels] / counts[labels]
    return np.asarray((is_right - recalls) / counts[labels] / np.count_nonzero(counts))


def _on_auc(ranks: Ints, is_positive: Bools) -> Floats:
    """From the placement values of DeLong, DeLong and Clarke-Pearson (1988)."""
    n_positive, n_negative = is_positive.sum(), (~is_positive).sum()
    beaten = weight_below(ranks, ~is_positive) / n_negative
    beating = 1 - weight_below(ranks, is_positive) / n_positive
    area = beaten[is_positive].mean()
    influence = np.where(is_positive, (beaten - area) / n_positive, (beating - area) / n_negative)
    return np.asarray(influence)


def concept_accuracy(data: ConceptData) -> dict[str, Estimate]:
    """The mean over yes-or-no and categorical concepts, each on the rows that have its truth."""
    known = annotated(data)
    accuracies, influence = [], np.zeros(len(known.rows))
    for rows, is_right in hits(known.data):
        accuracies.append(is_right.mean())
        influence[rows] += (is_right - is_right.mean()) / len(rows)
    if not accuracies:
        return {}
    mean, groups = float(np.mean(accuracies)), group_codes(data)[known.rows]
    return {"concept_accuracy": Estimate.of_rows(mean, influence / len(accuracies), groups)}
