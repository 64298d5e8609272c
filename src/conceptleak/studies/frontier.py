"""Accuracy against admitted leakage, from the hard CBM to the full mixed tree."""

from __future__ import annotations

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.labels import class_codes
from conceptleak.data.progress import track
from conceptleak.findings.evaluation import FrontierPoint
from conceptleak.mixed.checks import check_held_out
from conceptleak.mixed.classifier import MixedTreeClassifier, fitted_tree
from conceptleak.mixed.evaluation import measure
from conceptleak.mixed.inputs import labels_of, model_scores
from conceptleak.mixed.pruning import Pruner
from conceptleak.mixed.soft_tree import SoftTree
from conceptleak.report.results import Frontier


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
    scores = model_scores(data, tree)
    pruner = Pruner(tree)
    points = {}
    for budget in track(pruner.budgets(max_points), "Scoring budgets"):
        pruned = pruner.prune(budget)
        metrics = measure(pruned.probabilities, pruned.apply(scores), codes)
        n_splits = int(pruned.tree.is_leaky.sum())
        points[pruned.tree_gain] = FrontierPoint(
            tree_gain_bits=pruned.tree_gain,
            n_leaky_splits=n_splits,
            max_tree_gain=pruner.shortest_budget(budget),
            **vars(metrics),
        )
    soft_metrics = None
    if train is not None:
        soft = SoftTree(tree, train, model.criterion)
        soft_metrics = measure(soft.probabilities, soft.apply(scores), codes)
    return Frontier(
        n_rows=len(codes),
        points=list(points.values()),
        soft=soft_metrics,
        model_digest=tree.digest,
        on_training_rows=check_held_out(tree, scores),
    )
