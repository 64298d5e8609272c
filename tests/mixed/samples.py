"""Small seeded data with leakage, for the tests of the mixed tree."""

from functools import partial

import numpy as np
from scipy.special import expit, softmax

from conceptleak import ConceptData, MixedTreeClassifier
from conceptleak.findings.refinement import Proposal
from conceptleak.findings.tree import HardCondition

# The paper's tree, which has leaky splits on however few rows.
untested = partial(MixedTreeClassifier, significance=None)


def binary(seed=0, n_rows=600, n_concepts=4, n_classes=3, scale="probability"):
    rng = np.random.default_rng(seed)
    concepts = (rng.random((n_rows, n_concepts)) < rng.uniform(0.3, 0.7, n_concepts)).astype(int)
    pull = concepts @ rng.normal(size=(n_concepts, n_classes))
    labels = (pull + rng.gumbel(size=pull.shape)).argmax(axis=1)
    logits = 2.0 * (2 * concepts - 1) + rng.normal(size=concepts.shape)
    logits += rng.normal(scale=0.7, size=(n_classes, n_concepts))[labels]
    scores = expit(logits) if scale == "probability" else logits
    return ConceptData.from_arrays(scores, labels, concepts=concepts, scale=scale)


NAMES = ["size::small", "size::medium", "size::large", "edema", "hue::red", "hue::blue", "mass"]


def mixed(seed=0, n_rows=900, scale="logit"):
    """Categorical and binary concepts together, with text labels."""
    rng = np.random.default_rng(seed)
    size, hue = np.eye(3)[rng.integers(3, size=n_rows)], np.eye(2)[rng.integers(2, size=n_rows)]
    edema, mass = rng.integers(2, size=(2, n_rows, 1))
    concepts = np.hstack([size, edema, hue, mass]).astype(int)
    pull = concepts @ rng.normal(size=(len(NAMES), 3))
    codes = (pull + rng.gumbel(size=pull.shape)).argmax(axis=1)
    scores = 1.5 * (2 * concepts - 1) + rng.normal(size=concepts.shape)
    scores += rng.normal(scale=0.7, size=(3, len(NAMES)))[codes]
    if scale == "probability":
        logits, scores = scores, expit(scores)
        for columns in (slice(0, 3), slice(4, 6)):
            scores[:, columns] = softmax(logits[:, columns], axis=1)
    labels = np.array(["benign", "malignant", "unsure"])[codes]
    return ConceptData.from_arrays(scores, labels, concepts=concepts, names=NAMES, scale=scale)


def second_encoder(data, seed=0):
    """Logits for the same rows that leak far more, as a joint encoder's do."""
    rng = np.random.default_rng(seed)
    codes = np.unique(data.labels, return_inverse=True)[1]
    logits = 2.0 * data.concepts - 1 + rng.normal(size=data.scores.shape)
    logits += rng.normal(scale=2, size=(codes.max() + 1, len(data.names)))[codes]
    return ConceptData.from_arrays(logits, data.labels, concepts=data.concepts, names=data.names)


def leaky_splits(model):
    return [split for path in model.describe()["paths"] for split in path["leaky_splits"]]


def proposal(kind, column, operator, threshold, if_blank=None, **levels):
    figures = dict.fromkeys(
        ("n_rows", "q_value", "label_bits", "leakage_bits", "explained_bits"), 0
    )
    return Proposal(
        name=f"{column} {operator} {threshold}",
        kind=kind,
        conditions=tuple(HardCondition(concept=c, levels=v, text=c) for c, v in levels.items()),
        column=column,
        operator=operator,
        threshold=threshold,
        if_blank=if_blank,
        examples_with=(),
        examples_without=(),
        features=(),
        **figures,
    )
