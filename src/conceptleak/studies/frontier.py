"""Accuracy against admitted leakage, from the hard CBM to the full mixed tree."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.progress import track
from conceptleak.data.types import Json
from conceptleak.mixed.classifier import MixedTreeClassifier
from conceptleak.mixed.evaluation import Metrics, class_codes, measure
from conceptleak.mixed.held_out import fitted_tree, labels_of, scores_for, soft_tree
from conceptleak.mixed.pruning import Pruner
from conceptleak.studies.shown import Shown


@dataclass(frozen=True)
class FrontierPoint:
    """What `model.prune(max_tree_gain=tree_gain_bits)` scores."""

    tree_gain_bits: float
    n_leaky_splits: int
    accuracy: float
    balanced_accuracy: float
    auc: float | None


@dataclass(frozen=True, repr=False)
class Frontier(Shown):
    """The first point is the hard CBM and the last the whole model. `soft` is the soft tree."""

    n_rows: int
    points: list[FrontierPoint]
    soft: Metrics | None

    def to_dict(self) -> Json:
        return {"format_version": 1, "kind": "frontier", **asdict(self)}

    def to_frame(self) -> Any:
        """The points as a pandas table."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.points))


def frontier(
    model: MixedTreeClassifier,
    data: ConceptData,
    *,
    train: ConceptData | None = None,
    max_points: int = 40,
) -> Frontier:
    """Score the model's best pruning at each budget on `data`, rows that it was not fitted on.

    With `train`, the rows that it was fitted on, a soft tree is fitted and scored beside it.
    """
    if max_points < 2:
        raise InputError(f"max_points cannot be {max_points}: a frontier has two ends.")
    tree = fitted_tree(model)
    codes = class_codes(labels_of(data, "data"), tree.classes)
    scores = scores_for(tree, data)
    pruner = Pruner(tree)
    points = {}
    for budget in track(pruner.budgets(max_points), "Scoring budgets"):
        pruned = pruner.prune(budget)
        metrics = measure(pruned.probabilities, pruned.apply(scores), codes)
        n_splits = int(pruned.tree.is_leaky.sum())
        points[pruned.tree_gain] = FrontierPoint(pruned.tree_gain, n_splits, **asdict(metrics))
    soft_metrics = None
    if train is not None:
        soft = soft_tree(model, train)
        soft_metrics = measure(soft.probabilities, soft.apply(scores), codes)
    return Frontier(len(codes), list(points.values()), soft_metrics)
