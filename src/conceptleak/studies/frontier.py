"""Accuracy against admitted leakage, from the hard CBM to the whole tree or the user's head."""

from __future__ import annotations

from dataclasses import replace

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.labels import class_codes
from conceptleak.data.progress import track
from conceptleak.findings.evaluation import FrontierPoint
from conceptleak.mixed.admission import head_frontier
from conceptleak.mixed.checks import check_held_out
from conceptleak.mixed.classifier import MixedTreeClassifier, file_of, fitted_tree
from conceptleak.mixed.decisions import decide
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

    A model that has admitted a head is scored at each `max_share` instead, up to the head itself.
    With `train`, the rows that it was fitted on, a soft tree is fitted and scored beside it.

    Example:
        >>> import conceptleak as cl
        >>> train, test = (cl.datasets.make_world("on", 2000, random_state=n).data for n in (0, 1))
        >>> cl.frontier(cl.MixedTreeClassifier().fit(train), test).points[0].n_leaky_splits
        0
    """
    if max_points < 2:
        raise InputError(f"max_points cannot be {max_points}: a frontier has two ends.")
    tree = fitted_tree(model)
    codes = class_codes(labels_of(data, "data"), tree.classes)
    scores = model_scores(data, tree)
    on_training_rows = check_held_out(tree, scores)
    soft = None
    if train is not None:
        soft = measure(SoftTree(tree, train, model.criterion).decide(scores), codes)
    if tree.head is not None:
        found = head_frontier(tree, data, scores, codes, min(max_points - 1, 20))
        return replace(found, soft=soft, model_digest=tree.digest, model_file=file_of(model))
    pruner = Pruner(tree)
    points = {}
    for budget in track(pruner.budgets(max_points), "Scoring budgets"):
        pruned = pruner.prune(budget)
        metrics = measure(decide(pruned, data, scores, None), codes)
        n_splits = int(pruned.tree.is_leaky.sum())
        points[pruned.tree_gain] = FrontierPoint(
            tree_gain_bits=pruned.tree_gain,
            n_leaky_splits=n_splits,
            max_tree_gain=pruner.shortest_budget(budget),
            **vars(metrics),
        )
    return Frontier(
        n_rows=len(codes),
        points=list(points.values()),
        soft=soft,
        model_file=file_of(model),
        model_digest=tree.digest,
        on_training_rows=on_training_rows,
    )
