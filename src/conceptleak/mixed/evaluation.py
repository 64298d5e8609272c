"""A model's accuracy on given rows, overall and path by path (the tree paper's Table 3)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conceptleak.data.labels import class_codes
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.findings.evaluation import PathEvaluation, Performance
from conceptleak.mixed.checks import check_held_out
from conceptleak.mixed.model import ENCODERS, MixedTree
from conceptleak.report.results import Evaluation
from conceptleak.stats.metrics import auc, balanced_accuracy


def measure(probabilities: Floats, nodes: Ints, codes: Ints) -> Performance:
    """Score rows that end in `nodes`, given every node's class probabilities."""
    n_classes = probabilities.shape[1]
    width = max(n_classes, int(codes.max()) + 1)
    reached, nodes = np.unique(nodes, return_inverse=True)
    probabilities = probabilities[reached]
    table = np.bincount(nodes * width + codes, minlength=len(reached) * width).reshape(-1, width)
    predicted = probabilities.argmax(axis=1)
    right = np.bincount(predicted, table[np.arange(len(table)), predicted], minlength=width)
    sizes, at_node = table.sum(axis=0), table.sum(axis=1)
    areas = [
        area
        for code in range(n_classes)
        if (area := auc(probabilities[:, code], table[:, code], at_node - table[:, code]))
        is not None
    ]
    return Performance(
        accuracy=float(right.sum() / len(codes)),
        balanced_accuracy=balanced_accuracy(right, sizes),
        auc=float(np.mean(areas)) if areas else None,
    )


def evaluate(
    model: MixedTree, scores: Floats, labels: Array, concepts: Array | None, annotated: Bools
) -> Evaluation:
    """`concepts` are those of the `annotated` rows."""
    codes = class_codes(labels, model.classes)
    nodes = model.apply(scores)
    paths = model.path_of_node[nodes]
    n_rows = np.bincount(paths, minlength=model.hard.n_paths)

    def accuracies(variant: MixedTree, ends: Ints) -> list[float | None]:
        right = np.bincount(paths, variant.predictions[ends] == codes, minlength=len(n_rows))
        return [float(hits / n) if n else None for hits, n in zip(right, n_rows, strict=True)]

    columns = {
        "hard": accuracies(model, model.path_nodes[paths]),
        "mixed": accuracies(model, nodes),
    }
    for index, name in enumerate(ENCODERS):
        columns[name] = [None] * len(n_rows)
        if index < len(model.encoders):
            variant = replace(model, uses=np.full(len(n_rows), index))
            columns[name] = accuracies(variant, variant.apply(scores))

    given_truth = None
    if concepts is not None:
        true_nodes = model.path_nodes[model.hard.apply(concepts)]
        given_truth = measure(model.probabilities, true_nodes, codes[annotated])
    return Evaluation(
        n_rows=len(codes),
        hard=measure(model.probabilities, model.path_nodes[paths], codes),
        mixed=measure(model.probabilities, nodes, codes),
        true_concepts=given_truth,
        tree_gain_bits=model.tree_gain,
        model_digest=model.digest,
        on_training_rows=check_held_out(model, scores),
        paths=[
            PathEvaluation(
                id=path.id,
                rule=path.rule,
                n_rows=int(n_rows[path.id]),
                hard_accuracy=columns["hard"][path.id],
                mixed_accuracy=columns["mixed"][path.id],
                sequential_accuracy=columns["sequential"][path.id],
                joint_accuracy=columns["joint"][path.id],
                tree_gain_bits=path.tree_gain_bits,
                gains=[split.gain_bits for split in path.leaky_splits],
            )
            for path in model.describe_paths()
        ],
    )
