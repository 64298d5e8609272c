"""Accuracy and size against the leaf size (the tree paper's Table 5)."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import clone

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.labels import class_codes
from conceptleak.findings.evaluation import SweepPoint
from conceptleak.mixed.checks import check_held_out
from conceptleak.mixed.classifier import MixedTreeClassifier, fitted_tree
from conceptleak.mixed.decisions import decide
from conceptleak.mixed.evaluation import measure
from conceptleak.mixed.inputs import labels_of, model_scores
from conceptleak.report.results import Sweep
from conceptleak.stats.parallel import run_tasks

LEAF_SIZES = (150, 70, 50, 30, 20, 5)


def sweep_leaf_size(
    train: ConceptData,
    held_out: ConceptData,
    sizes: Iterable[int] = LEAF_SIZES,
    *,
    model: MixedTreeClassifier | None = None,
    calibration_data: Any = None,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """Fit at each leaf size, with `model`'s other parameters, and score on `held_out`.

    Gives a pandas table with one row for each size.

    Example:
        >>> import conceptleak as cl
        >>> train, test = (cl.datasets.make_world("on", 2000, random_state=n).data for n in (0, 1))
        >>> cl.sweep_leaf_size(train, test, [200, 50])["min_samples_leaf"].tolist()
        [200, 50]
    """
    labels_of(train, "train")
    labels_of(held_out, "held_out")
    template = MixedTreeClassifier() if model is None else model
    models = [clone(template).set_params(min_samples_leaf=size) for size in sizes]
    if not models:
        raise InputError("There are no leaf sizes to try. Give at least one.")
    tasks = [partial(_try, sized, train, held_out, calibration_data) for sized in models]
    return Sweep(points=list(run_tasks(tasks, "Fitting leaf sizes", n_jobs))).to_frame()


def _try(
    model: MixedTreeClassifier, train: ConceptData, held_out: ConceptData, calibration_data: Any
) -> SweepPoint:
    tree = fitted_tree(model.fit(train, calibration_data=calibration_data))
    codes = class_codes(labels_of(held_out, "held_out"), tree.classes)
    scores = model_scores(held_out, tree)
    check_held_out(tree, scores)
    decisions = decide(tree, held_out, scores, None)
    return SweepPoint(
        min_samples_leaf=model.min_samples_leaf_,
        n_paths=model.n_paths_,
        n_nodes=model.n_nodes_,
        n_leaky_splits=model.n_leaky_splits_,
        tree_gain_bits=model.tree_gain_,
        hard_accuracy=measure(decisions.by_rule(tree), codes).accuracy,
        **vars(measure(decisions, codes)),
    )
