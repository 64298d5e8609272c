"""What the studies of a fitted model share: its tree, and rows read the way it reads them."""

from __future__ import annotations

from typing import Any

from sklearn.utils.validation import check_is_fitted

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.types import Array, Floats
from conceptleak.mixed.classifier import MixedTreeClassifier
from conceptleak.mixed.inputs import model_scores
from conceptleak.mixed.model import MixedTree
from conceptleak.mixed.soft_tree import SoftTree


def fitted_tree(model: MixedTreeClassifier) -> MixedTree:
    if not isinstance(model, MixedTreeClassifier):
        raise InputError(f"The model is a {type(model).__name__}. Pass a MixedTreeClassifier.")
    check_is_fitted(model)
    return model._model


def labels_of(data: Any, role: str) -> Array:
    if not isinstance(data, ConceptData) or data.labels is None:
        raise InputError(
            f"{role} must be ConceptData with labels: use conceptleak.read(file), or "
            "conceptleak.ConceptData.from_arrays(scores, labels, concepts=concepts)."
        )
    return data.labels


def scores_for(tree: MixedTree, data: ConceptData) -> Floats:
    return model_scores(data, tree, allow_infinite=True)


def soft_tree(model: MixedTreeClassifier, train: ConceptData) -> SoftTree:
    tree, labels = fitted_tree(model), labels_of(train, "train")
    return SoftTree(tree, scores_for(tree, train), labels, model.criterion)
