"""What several of the demonstrations share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from torch.nn import Module

from conceptleak import ConceptData
from conceptleak.data.types import Array, Floats
from conceptleak.datasets import Split
from conceptleak.datasets.mnist import read_mnist
from conceptleak.experiments.context import Context
from conceptleak.nn import (
    MLP,
    Examples,
    LeakagePenalty,
    MutualInformationPenalty,
    Penalty,
    Schedule,
    collect_scores,
    train_black_box,
    train_encoder,
)

PARITY_DIGITS = (0, 1, 6, 7)
PARITY_HIDDEN = (128, 128)
MUTUAL_INFORMATION, LEAKAGE = "mutual information penalty", "leakage penalty"

# One of the two penalties, and its strength.
Remedy: TypeAlias = tuple[str, float]


def digits(
    context: Context,
    kept: Sequence[int],
    per_digit: tuple[int, int],
    label: Callable[[Array], Array],
    concept_digits: Sequence[int],
) -> tuple[Split, Split]:
    """The first images of each kept digit in MNIST's training and test parts.

    Each concept says whether an image shows one of `concept_digits`.
    """
    train, test = read_mnist(context.data)

    def part(images: Array, shown: Array, most: int) -> Split:
        rows = np.sort(np.concatenate([np.flatnonzero(shown == digit)[:most] for digit in kept]))
        concepts = (shown[rows, None] == np.array(concept_digits)).astype(np.uint8)
        return Split(images[rows], concepts, label(shown[rows]).astype(np.int64), rows)

    return part(*train, per_digit[0]), part(*test, per_digit[1])


def parity_digits(context: Context) -> tuple[Split, Split]:
    """Appendix C's digits, labelled odd or even, with the concepts "is 4" and "is 5"."""
    per_digit = context.size((500, 500), quick=(100, 100))
    return digits(context, PARITY_DIGITS, per_digit, lambda digit: digit % 2, (4, 5))


def fit_classifier(
    inputs: Array, labels: Array, hidden: Sequence[int], schedule: Schedule, *, scale: bool = False
) -> Callable[[Array], Floats]:
    """Train an MLP on two classes. Returns its probability of the second, for any inputs."""
    model = MLP(inputs[0].size, 2, hidden=hidden, seed=schedule.seed)
    if scale:
        model.standardise(inputs)
    fitted = train_black_box(model, Examples(inputs, labels), None, schedule)
    return lambda rows: fitted.predict_proba(Examples(rows))[:, 1]


def held_out_accuracy(
    inputs: Sequence[Array], train: Split, test: Split, schedule: Schedule, *, scale: bool = False
) -> float:
    """That of the parity experiments' classifier, on these inputs for the two splits."""
    predict = fit_classifier(inputs[0], train.labels, PARITY_HIDDEN, schedule, scale=scale)
    return accuracy(predict(inputs[1]), test.labels)


def encode(
    splits: Sequence[Split], hidden: Sequence[int], schedule: Schedule, *, scale: bool = False
) -> list[Floats]:
    """Train an MLP on the first split's concepts. Returns its logits for every split."""
    first = splits[0]
    encoder = MLP(first.inputs[0].size, first.concepts.shape[1], hidden=hidden, seed=schedule.seed)
    if scale:
        encoder.standardise(first.inputs)
    train_encoder(encoder, Examples(first.inputs, concepts=first.concepts), None, schedule)
    return [logits(encoder, split.inputs) for split in splits]


def logits(network: Module, inputs: Array) -> Floats:
    return collect_scores(network, Examples(inputs)).scores


def penalty_for(remedy: Remedy | None, train: Examples, n_units: int, seed: int) -> Penalty | None:
    if remedy is None:
        return None
    kind, strength = remedy
    if kind == LEAKAGE:
        return LeakagePenalty(train, strength, exact_truth=True, seed=seed)
    spare = n_units - len(train.schema.names)
    return MutualInformationPenalty(train, strength, n_unsupervised=spare, seed=seed)


def as_data(units: Floats, split: Split, names: Sequence[str]) -> ConceptData:
    """Logits for the split's first concepts, `names`. Further units are unsupervised."""
    return ConceptData.from_arrays(
        units[:, : len(names)],
        split.labels,
        concepts=split.concepts[:, : len(names)],
        names=names,
        extra={"unsupervised": units[:, len(names) :]} if units.shape[1] > len(names) else None,
        scale="logit",
        exact_truth=True,
    )


def accuracy(probabilities: Floats, labels: Array) -> float:
    return float(np.mean((probabilities > 0.5) == labels))
