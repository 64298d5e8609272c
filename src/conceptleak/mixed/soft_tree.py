"""The tree that a mixed tree is measured against: free to split on any score, anywhere."""

from __future__ import annotations

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.labels import class_codes
from conceptleak.data.types import Floats
from conceptleak.mixed.decisions import Decisions
from conceptleak.mixed.encoder import LARGEST_LOGIT
from conceptleak.mixed.inputs import labels_of, model_scores
from conceptleak.mixed.model import MixedTree


class SoftTree:
    """CART on the same calibrated scores as `model`, with its leaf size and class weights."""

    def __init__(self, model: MixedTree, train: ConceptData, criterion: str) -> None:
        self._model = model
        codes = class_codes(labels_of(train, "train"), model.classes)
        scores = model_scores(train, model)
        known = codes < len(model.classes)
        weights = None if model.class_weights is None else model.class_weights[codes[known]]
        self._tree = DecisionTreeClassifier(
            criterion=criterion, min_samples_leaf=model.leaf_size, random_state=0
        ).fit(self._features(scores[known]), codes[known], sample_weight=weights)
        self._shares = np.zeros((self._tree.tree_.node_count, len(model.classes)))
        self._shares[:, self._tree.classes_] = self._tree.tree_.value[:, 0]

    def _features(self, scores: Floats) -> Floats:
        return np.clip(self._model.confidences(scores), -LARGEST_LOGIT, LARGEST_LOGIT)

    def decide(self, scores: Floats) -> Decisions:
        leaves = self._tree.apply(self._features(scores))
        return Decisions(leaves, leaves, leaves, self._shares, self._shares.argmax(axis=1))
