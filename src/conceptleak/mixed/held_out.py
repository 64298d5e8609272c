"""What the studies of a fitted model share: its tree, and rows read the way it reads them."""

from __future__ import annotations

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Floats
from conceptleak.mixed.classifier import fitted_tree as fitted_tree
from conceptleak.mixed.inputs import labels_of as labels_of
from conceptleak.mixed.inputs import model_scores
from conceptleak.mixed.model import MixedTree


def scores_for(tree: MixedTree, data: ConceptData) -> Floats:
    return model_scores(data, tree)
