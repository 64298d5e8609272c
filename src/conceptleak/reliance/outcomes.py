"""Each row's label beside the model's prediction, and the metrics that they give."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax, logit

from conceptleak.data.arrays import encode, plain
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.findings.head import MetricName
from conceptleak.stats.metrics import auc, balanced_accuracy, dense_ranks

# With many classes, none is common enough to hide the others until it has this share of the rows.
_COMMON_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Labels and decisions are indices into `classes`, or numbers for a numeric target.

    Attributes:
        classes: those of the labels, and then any that only the model knows. None if numeric.
        scores: for each class that the AUC ranks, a value per row that rises with it. Of two
            classes only the second is ranked, since the first gives the same area.
    """

    labels: Array
    decisions: Array
    classes: list[Any] | None
    scores: dict[int, Floats]

    @classmethod
    def of(cls, data: ConceptData) -> Outcomes:
        assert data.labels is not None and data.predictions is not None
        if data.label_kind == "numeric":
            numbers = data.predictions.astype(np.float64).ravel()
            return cls(data.labels.astype(np.float64), numbers, None, {})
        distinct, labels = encode(data.labels)
        position = {label: index for index, label in enumerate(distinct.tolist())}

        def codes_of(classes: Array) -> Ints:
            return np.array([position.setdefault(one, len(position)) for one in classes.tolist()])

        outputs, scores = data.predictions, {}
        if outputs.ndim == 1:
            predicted, which = encode(outputs)
            decisions = codes_of(predicted)[which]
        else:
            assert data.prediction_classes is not None
            codes = codes_of(data.prediction_classes)
            which, ranked = _decide(outputs)
            decisions = codes[which]
            if data.decisions is not None:
                decided, which = encode(data.decisions)
                decisions = codes_of(decided)[which]
            scores = dict(zip(codes[-len(ranked) :].tolist(), ranked, strict=True))
        return cls(labels, decisions, [plain(label) for label in position], scores)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints) -> Outcomes:
        if len(rows) == len(self) and (np.diff(rows) > 0).all():
            return self
        labels = self.labels[rows]
        present = set(np.unique(labels).tolist()) if self.scores else set()
        scores = {code: score[rows] for code, score in self.scores.items() if code in present}
        return replace(self, labels=labels, decisions=self.decisions[rows], scores=scores)

    @property
    def decided_labels(self) -> Array:
        """The decisions as labels, which compare between models that know different classes."""
        if self.classes is None:
            return self.decisions
        return np.asarray(np.array(self.classes, dtype=object)[self.decisions])

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.labels, minlength=len(self.classes or ()))

    @cached_property
    def ranked_classes(self) -> list[int]:
        """The classes that have an AUC: they have a score, and rows both in and outside them."""
        return [code for code in self.scores if 0 < self.class_counts[code] < len(self)]

    @cached_property
    def ranks(self) -> dict[int, Ints]:
        return {k: dense_ranks(self.scores[k]).astype(np.int32) for k in self.ranked_classes}

    @property
    def log_probabilities(self) -> Floats:
        """(classes, rows), where there are scores."""
        logs = np.full((len(self.classes or ()), len(self)), -np.inf)
        codes, scores = list(self.scores), np.array(list(self.scores.values()), dtype=np.float64)
        are_probabilities = scores.min() >= 0 and scores.max() <= 1
        with np.errstate(divide="ignore"):
            if len(codes) > 1:
                logs[codes] = np.log(scores) if are_probabilities else scores
            else:
                second = logit(scores[0]) if are_probabilities else scores[0]
                logs[:], logs[codes] = log_expit(-second), log_expit(second)
        return logs

    @property
    def metrics(self) -> list[MetricName]:
        """Those that are defined on these rows."""
        if self.classes is None:
            return ["r2"] if np.ptp(self.labels) else []
        plain_ones: list[MetricName] = ["accuracy", "balanced_accuracy"]
        return [*plain_ones, "auc"] if self.ranked_classes else plain_ones

    @property
    def leading_metric(self) -> MetricName:
        """Accuracy, unless one class is so common that it would hide the others.

        That is a class with over twice the rows of the others' mean. The choice reads nothing but
        the class counts, so it does not disturb a test.
        """
        if self.classes is None:
            return "r2"
        counts = self.class_counts[self.class_counts > 0]
        if counts.max() / len(self) <= max(2 / (len(counts) + 1), _COMMON_SHARE):
            return "accuracy"
        return self.metrics[-1]

    @property
    def effective_rows(self) -> float:
        """As many rows as would give an accuracy the variance of the leading metric."""
        if self.leading_metric in ("accuracy", "r2"):
            return len(self)
        counts = self.class_counts[self.class_counts > 0]
        return float(len(counts) ** 2 / np.sum(1 / counts))

    def chance(self, metric: MetricName) -> float:
        """What these predictions would reach if they had nothing to do with the labels."""
        if metric == "accuracy":
            n_decided = np.bincount(self.decisions, minlength=len(self.class_counts))
            return float(self.class_counts @ n_decided / len(self) ** 2)
        if metric == "balanced_accuracy":
            return 1 / int(np.count_nonzero(self.class_counts))
        return 0.5 if metric == "auc" else 0.0

    def value(self, metric: MetricName, weights: Floats | None = None) -> float:
        """With `weights`, each row of a task with classes stands for so many."""
        if metric == "r2":
            return float(1 - np.mean((self.labels - self.decisions) ** 2) / self.labels.var())
        if metric == "auc":
            areas = [self._auc(code, weights) for code in self.ranked_classes]
            return sum(areas) / len(areas)
        is_right, counts = self.labels == self.decisions, np.bincount(self.labels, weights)
        n_right = np.bincount(self.labels, is_right if weights is None else weights * is_right)
        if metric == "accuracy":
            return float(n_right.sum() / counts.sum())
        return balanced_accuracy(n_right, counts)

    def _auc(self, code: int, weights: Floats | None) -> float:
        is_label = self.labels == code
        sides = [is_label] if weights is None else [weights * is_label, weights * ~is_label]
        return auc(self.scores[code], *sides) or 0.0


def _decide(outputs: Floats) -> tuple[Ints, Floats]:
    """From probabilities or logits, each row's likeliest column and (classes, rows) scores."""
    are_probabilities = outputs.min() >= 0 and outputs.max() <= 1
    if outputs.shape[1] == 1:
        return (outputs[:, 0] > (0.5 if are_probabilities else 0)).astype(np.intp), outputs.T
    ranked = outputs.T
    if are_probabilities and np.allclose(outputs.sum(axis=1), 1, atol=0.01):
        ranked = ranked[1:] if len(ranked) == 2 else ranked
    else:
        ranked = np.clip(ranked, -1e30, 1e30)
        ranked = ranked[1:] - ranked[:1] if len(ranked) == 2 else log_softmax(ranked, axis=0)
    return outputs.argmax(axis=1), np.ascontiguousarray(ranked)
