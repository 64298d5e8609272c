"""A model's accuracy on given rows, overall and path by path (the tree paper's Table 3)."""

from __future__ import annotations

import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.types import Array, Floats, Ints, Json
from conceptleak.mixed.model import ENCODERS, MixedTree


@dataclass(frozen=True)
class Metrics:
    """`auc` is the mean over classes of one against the rest; None if the rows have one class."""

    accuracy: float
    balanced_accuracy: float
    auc: float | None


@dataclass(frozen=True)
class PathEvaluation:
    """The rows that one path receives. Gains are from training; accuracies None without rows."""

    id: int
    rule: str
    n_rows: int
    hard_accuracy: float | None
    mixed_accuracy: float | None
    sequential_accuracy: float | None
    joint_accuracy: float | None
    tree_gain_bits: float
    gains: list[float]


@dataclass(frozen=True)
class Evaluation:
    """The hard CBM beside the mixed tree, both routed by the encoder's thresholded scores.

    Attributes:
        true_concepts: the hard tree given the true concepts, where those were passed.
    """

    n_rows: int
    hard: Metrics
    mixed: Metrics
    true_concepts: Metrics | None
    tree_gain_bits: float
    paths: list[PathEvaluation]

    def to_dict(self) -> Json:
        return {"format_version": 1, "kind": "evaluation", **asdict(self)}

    def to_frame(self) -> Any:
        """The paths as a pandas table."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.paths)).set_index("id")

    def __repr__(self) -> str:
        return (
            f"Evaluation({self.n_rows:,} rows, {len(self.paths):,} paths, accuracy "
            f"{self.hard.accuracy:.2%} hard and {self.mixed.accuracy:.2%} mixed)"
        )


def class_codes(labels: Array, classes: Array) -> Ints:
    """Each label's index in `classes`. Labels that the model never saw get indices past those."""
    distinct, codes = encode(labels)
    known = {label: index for index, label in enumerate(classes.tolist())}
    strangers = [label for label in distinct.tolist() if label not in known]
    if len(strangers) == len(distinct):
        raise InputError(
            f"None of the labels ({', '.join(map(repr, strangers[:4]))}) is among the model's "
            f"classes ({', '.join(map(repr, classes.tolist()[:4]))}).\n"
            "Use the label column, and the spelling, that the model was fitted on."
        )
    if strangers:
        message = f"The model has no class {quoted(strangers)}: such rows count as wrong."
        warnings.warn(message, ConceptLeakWarning, stacklevel=3)
    known |= {label: len(classes) + index for index, label in enumerate(strangers)}
    return np.array([known[label] for label in distinct.tolist()])[codes]


def measure(probabilities: Floats, nodes: Ints, codes: Ints) -> Metrics:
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
        _area_under_curve(probabilities[:, code], table[:, code], at_node - table[:, code])
        for code in range(n_classes)
        if 0 < sizes[code] < len(codes)
    ]
    return Metrics(
        accuracy=float(right.sum() / len(codes)),
        balanced_accuracy=float(np.mean(right[sizes > 0] / sizes[sizes > 0])),
        auc=float(np.mean(areas)) if areas else None,
    )


def _area_under_curve(scores: Floats, n_positive: Ints, n_negative: Ints) -> float:
    rank = np.unique(scores, return_inverse=True)[1]
    positive, negative = np.bincount(rank, n_positive), np.bincount(rank, n_negative)
    beaten = np.cumsum(negative) - negative / 2
    return float(positive @ beaten / (positive.sum() * negative.sum()))


def evaluate(model: MixedTree, scores: Floats, labels: Array, concepts: Array | None) -> Evaluation:
    codes = class_codes(labels, model.classes)
    nodes = model.apply(scores)
    paths = model.path_of_node[nodes]
    n_rows = np.bincount(paths, minlength=model.hard.n_paths)

    def accuracies(variant: MixedTree, ends: Ints) -> list[float | None]:
        right = np.bincount(paths, variant.predictions[ends] == codes, minlength=len(n_rows))
        return [float(own / n) if n else None for own, n in zip(right, n_rows, strict=True)]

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
        given_truth = measure(model.probabilities, true_nodes, codes)
    return Evaluation(
        n_rows=len(codes),
        hard=measure(model.probabilities, model.path_nodes[paths], codes),
        mixed=measure(model.probabilities, nodes, codes),
        true_concepts=given_truth,
        tree_gain_bits=model.tree_gain,
        paths=[
            PathEvaluation(
                id=path["id"],
                rule=path["rule"],
                n_rows=int(n_rows[path["id"]]),
                tree_gain_bits=path["tree_gain_bits"],
                gains=[split["gain_bits"] for split in path["leaky_splits"]],
                **{f"{name}_accuracy": own[path["id"]] for name, own in columns.items()},
            )
            for path in model.describe_paths()
        ],
    )
