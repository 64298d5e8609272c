"""Reliance where rows cannot swap: the covariance of residuals on the true concepts.

This is the generalised covariance measure (Shah and Peters, 2020). Its bias is the covariance of
what two models miss, that of the label and that of the predictions. The interval reaches down by
all that such a miss could explain; by half the estimate at most, if no score is suspect of holding
an intricate function of the concepts.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.special import softmax

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.design import Design
from conceptleak.leakage.estimate import best_baseline
from conceptleak.leakage.features import fit_regressors
from conceptleak.leakage.matching import structure_share
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.suspects import find_suspects
from conceptleak.reliance.altered import editable
from conceptleak.reliance.concept_head import ConceptHead, orthonormal
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.swaps import Role, Swaps
from conceptleak.stats.metrics import weight_below

# A regression with more terms for each row than this leaves too little to judge. Decides validity.
_MOST_TERMS_PER_ROW = 0.25
# The head's logits, as the concepts predict them, are read at each of these scales. With one-hot
# decisions in place of logits, this is what a decision counts for. Both decide validity.
_SHARPNESSES, _DECISION_LOGIT = (0.7, 2.0), 6.0
# Even a real leak seems larger where the model misses part of the label's rule, since the
# predictions then inherit that part. Among few concepts little is missed. Both decide validity.
_SHARE_WITHOUT_SUSPECTS, _MANY_CONCEPTS = 0.5, 20
# Decisions that a linear head gives this often are taken for a linear head's. Decides validity.
_LINEAR_AGREEMENT = 0.9


@dataclass(frozen=True, eq=False)
class Residuals:
    """Labels and predictions less what regressions on the true concepts expect of them.

    Attributes:
        basis: orthonormal functions of the concepts, (terms, rows).
        expected_labels: cross-fitted, (classes, rows); one row for a numeric target.
        expected_decisions: (classes, sharpnesses, rows), for decisions and ranks to be fitted on.
    """

    groups: Ints
    basis: Floats
    expected_labels: Floats
    expected_decisions: Floats
    bias_share: float = 0.0

    @cached_property
    def leverage(self) -> Floats:
        by_group = np.bincount(self.groups, np.square(self.basis).sum(axis=0))
        return np.asarray(np.minimum(by_group, 0.9)[self.groups])

    @property
    def has_enough_rows(self) -> bool:
        return len(self.basis) <= _MOST_TERMS_PER_ROW * len(np.unique(self.groups))

    def among(self, rows: Ints) -> tuple[Ints, Residuals]:
        part = replace(
            self,
            groups=self.groups[rows],
            basis=orthonormal(self.basis[:, rows]),
            expected_labels=self.expected_labels[:, rows],
            expected_decisions=self.expected_decisions[:, :, rows],
        )
        return rows if part.has_enough_rows else rows[:0], part

    def residuals(self, values: Array, role: Role) -> Floats:
        kind, code = role
        if kind == "label":
            return self._beyond_terms(values - self.expected_labels[code])
        left = self._beyond_terms(values.astype(np.float64))
        if kind == "score" or code >= len(self.expected_decisions):
            return left
        curves = self._beyond_terms(self.expected_decisions[code])
        return np.asarray(left - np.linalg.lstsq(curves.T, left, rcond=1e-6)[0] @ curves)

    def products(self, first: Floats, second: Floats) -> Floats:
        return np.asarray(first * second / (1 - self.leverage))

    def _beyond_terms(self, values: Floats) -> Floats:
        return np.asarray(values - (values @ self.basis.T) @ self.basis)


# The two ways to take the true concepts out of what labels and predictions have in common.
Conditioning: TypeAlias = Swaps | Residuals


def fit_residuals(
    design: Design, outcomes: Outcomes, rng: np.random.Generator
) -> tuple[Residuals, ConceptHead]:
    """The head may compute an intricate function of the concepts itself, which the shared baseline
    never looked for. So this one is fitted with the head's outputs among the scores."""
    data, groups = design.data, design.groups
    outputs = _head_outputs(data, outcomes)
    with_outputs = replace(data, extra={**data.extra, "": outputs.T})
    sample = Sample.of(with_outputs, design.truth, design.codes, rng)
    order = sample.labels[np.unique(design.codes, return_index=True)[1]]
    regressors = fit_regressors(sample, rng)
    cross_fit = best_baseline(sample, regressors, rng, 1)
    best = ConceptHead(softmax(cross_fit.offset, axis=0)[order], regressors.basis)
    found = Residuals(
        groups, orthonormal(regressors.basis), best.probabilities, np.empty((0, 0, len(data)))
    )

    if outcomes.classes is None:
        sums, sizes = np.bincount(sample.labels, outcomes.labels), np.bincount(sample.labels)
        bin_means = (sums / sizes)[order]
        found = replace(found, expected_labels=bin_means[None] @ best.probabilities)
        told = np.outer(bin_means, found.residuals(outcomes.decisions, ("decision", 0)))
    else:
        logits = (outputs @ found.basis.T) @ found.basis
        curves = [softmax(sharpness * logits, axis=0) for sharpness in _SHARPNESSES]
        found = replace(found, expected_decisions=np.stack(curves, axis=1))
        told = np.array([_told(outcomes, found, code) for code in range(len(order))])
    share = structure_share(sample, regressors, cross_fit, told[np.argsort(order)])
    most = _SHARE_WITHOUT_SUSPECTS * min(1, len(data.schema.concepts) / _MANY_CONCEPTS)
    if share > most and not find_suspects(sample, regressors, cross_fit.offset, rng)[0].any():
        share = most
    return replace(found, bias_share=share), best


def _head_outputs(data: ConceptData, outcomes: Outcomes) -> Floats:
    """(classes, rows) centred logits, or the nearest to them that the predictions allow."""
    if outcomes.classes is None:
        return outcomes.decisions[None]
    classes = np.flatnonzero(outcomes.class_counts)
    if outcomes.scores:
        logits = outcomes.log_probabilities[classes]
        logits = np.maximum(logits, logits[np.isfinite(logits)].min(initial=0.0))
    else:
        logits = _DECISION_LOGIT * (outcomes.decisions == classes[:, None])
        if len(np.unique(outcomes.decisions)) > 1:
            logits = _linear_logits(data, outcomes.decisions, classes, logits)
    return np.asarray(logits - logits.mean(axis=0))


def _linear_logits(data: ConceptData, decisions: Ints, classes: Ints, otherwise: Floats) -> Floats:
    """Those of a linear head that makes nearly the same decisions on other rows, if one does."""
    from sklearn.linear_model import LogisticRegression

    inputs = np.hstack([editable(data).scores, *data.extra.values()])
    inputs = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-12)
    held = np.arange(len(data)) % 5 == 0
    if len(np.unique(decisions[~held])) < 2:
        return otherwise
    with warnings.catch_warnings(action="ignore"):
        head = LogisticRegression(max_iter=100).fit(inputs[~held], decisions[~held])
    if head.score(inputs[held], decisions[held]) < _LINEAR_AGREEMENT:
        return otherwise
    found = head.decision_function(inputs).T
    by_class = dict(
        zip(head.classes_, [0 * found, found] if found.ndim == 1 else found, strict=True)
    )
    return np.array([by_class.get(code, np.full(len(data), found.min())) for code in classes])


def _told(outcomes: Outcomes, given: Residuals, code: int) -> Floats:
    """What the predictions say of a class beyond the concepts, as the leading metric reads it."""
    if outcomes.leading_metric != "auc":
        return given.residuals(outcomes.decisions == code, ("decision", code))
    if code not in outcomes.ranks:
        return np.zeros(len(outcomes))
    return given.residuals(weight_below(outcomes.ranks[code]), ("rank", code))
