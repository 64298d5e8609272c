"""Further models for where strata do not repeat: a stacked baseline, and one more probe.

A ridge regression misses much of a tree or a checklist, and wastes rows on prototypes. Whatever a
baseline misses, a score can seem to leak. Every model predicts rows that it has not seen, so the
constants here decide only how good the result is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from conceptleak.data.progress import track
from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.budget import stacks_fully
from conceptleak.leakage.features import Block, Features
from conceptleak.leakage.sample import Sample
from conceptleak.stats.blending import blend_weights
from conceptleak.stats.discriminant import log_likelihoods
from conceptleak.stats.network import Classes, Network
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.residuals import standardise
from conceptleak.stats.softmax import normalise, of_labels, softmax

_FEWEST_UNITS = 300
_MOST_INPUTS = 256
# So many inputs keep at least half of the weight of the most relevant one.
_LEADING_INPUTS = 8
_TREES_PER_FOLD = 5
_MOST_ROWS_PER_TREE = 8000
_MOST_CELLS_TO_WEIGH = 200_000
_FEWEST_ROWS_TO_WEIGH = 2000
_LOWEST_LOG = -16.0


def stack(
    sample: Sample,
    inputs: Floats,
    offset: Floats,
    folds: Ints,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Floats:
    """Improve cross-fitted log-probabilities by other models (Wolpert, Stacked Generalization).

    Args:
        inputs: what the other models read, (columns, rows).
        offset: (classes, rows), each from the folds that the row is not in. So is the result.
    """
    if len(sample.units) < _FEWEST_UNITS or not len(inputs):
        return offset
    inputs = standardise(inputs - inputs.mean(axis=1, keepdims=True))
    held = [folds == fold for fold in np.unique(folds)]
    models = [_discriminant, _network, _forest] if stacks_fully(sample) else [_discriminant]
    tasks = [
        partial(_predict_fold, models, sample, inputs, is_held, seed)
        for is_held, seed in zip(held, rng.spawn(len(held)), strict=True)
    ]
    by_fold = run_tasks(tasks, "Stacking baselines", n_jobs)
    members = np.empty((len(by_fold[0]), *offset.shape), dtype=np.float32)
    for is_held, logits in zip(held, by_fold, strict=True):
        members[:, :, is_held] = logits
    return _pooled([offset, *members], sample.labels, sample.units)


def discriminant_ceiling(
    sample: Sample, folds: Ints, most_bits: float, rng: np.random.Generator
) -> float | None:
    """The held-out log-loss of a discriminant on the true concepts, if it is under `most_bits`.

    No model's loss is below H(label | concepts), which no leakage exceeds. It gives up early.
    """
    inputs = sample.concepts.T.astype(np.float32)
    inputs = standardise(inputs - inputs.mean(axis=1, keepdims=True))
    total_bits = 0.0
    for fold in track(np.unique(folds), "Predicting the label from the concepts"):
        is_held = folds == fold
        (logs,) = _predict_fold([_discriminant], sample, inputs, is_held, rng)
        total_bits -= float(of_labels(logs, sample.labels[is_held]).sum()) / np.log(2)
        if total_bits > most_bits * len(sample):
            return None
    return max(0.0, total_bits / len(sample))


def discriminant_probe(sample: Sample, features: Features, offset: Floats, folds: Ints) -> Floats:
    """The log-likelihood of each class given the scores' residuals, cross-fitted like `offset`."""
    values, basis = features.values[features.blocks == Block.LINEAR], features.span.basis
    logits = np.zeros_like(offset)
    if not len(values):
        return logits
    # Taking the concepts out of a score took this out of the label's effect on it.
    expected = (softmax(offset) @ basis.T) @ basis
    classes = np.eye(sample.n_classes, dtype=np.float32)[:, sample.labels] - expected
    for fold in np.unique(folds):
        held, training = folds == fold, sample.units[folds[sample.units] != fold]
        seen, seen_classes = values.take(training, axis=1), classes.take(training, axis=1)
        moved = np.square(seen @ seen_classes.T).sum(axis=1)
        kept = np.sort(np.argsort(-moved, kind="stable")[:_MOST_INPUTS])
        logits[:, held] = log_likelihoods(
            seen[kept], seen_classes, values[np.ix_(kept, held)], expected[:, held]
        )
    return logits


def relevance(inputs: Floats, labels: Ints, n_classes: int) -> Floats:
    """From 0 to 1, how far each of standardised (columns, rows) inputs bears on the label.

    It grows with the chi-square of the input's slopes in a ridge regression of the classes.
    """
    n_rows = len(labels)
    classes = np.eye(n_classes, dtype=np.float32)[labels]
    shares = classes.mean(axis=0)
    precision = np.linalg.inv(inputs @ inputs.T / n_rows + 0.1 * np.eye(len(inputs)))
    slopes = precision @ (inputs @ (classes - shares))
    chi_squares = (slopes**2 / (n_rows * shares + 1)).sum(axis=1) / precision.diagonal()
    spread = np.sqrt(2 * (n_classes - 1))
    excess = np.maximum(chi_squares - (n_classes - 1) - spread, 0.0) + 0.1 * spread
    return np.asarray(excess / (excess + np.sort(excess)[-_LEADING_INPUTS:][0]), dtype=np.float32)


def _predict_fold(
    models: Sequence[Callable[..., Floats]],
    sample: Sample,
    inputs: Floats,
    is_held: Bools,
    rng: np.random.Generator,
) -> Floats:
    """Each model's log-probabilities for the held rows, (models, classes, rows)."""
    training = sample.units[~is_held[sample.units]]
    labels = sample.labels[training]
    weights = relevance(inputs.take(training, axis=1), labels, sample.n_classes)
    kept = np.sort(np.argsort(-weights, kind="stable")[:_MOST_INPUTS])
    weights = weights[kept] / np.sqrt(np.square(weights[kept]).mean())
    rows = np.ascontiguousarray(inputs[kept].T * weights)
    counts = np.bincount(labels, minlength=sample.n_classes).astype(np.float32) + 0.5
    logits = [model(rows[training], labels, counts, rows[is_held], rng) for model in models]
    return np.stack([_log_softmax(each) for each in logits])


def _discriminant(
    inputs: Floats, labels: Ints, counts: Floats, held: Floats, rng: np.random.Generator
) -> Floats:
    shares = (counts / counts.sum())[:, None]
    classes = np.eye(len(counts), dtype=np.float32)[:, labels] - shares
    return np.asarray(log_likelihoods(inputs.T, classes, held.T, shares) + np.log(shares))


def _network(
    inputs: Floats, labels: Ints, counts: Floats, held: Floats, rng: np.random.Generator
) -> Floats:
    prior = np.log(counts)[:, None]
    target = Classes(prior + np.zeros(len(labels), dtype=np.float32), labels)
    validation, training = np.split(rng.permutation(len(labels)), [len(labels) // 8])
    network = Network(inputs.shape[1], len(counts), rng)
    network.fit(inputs, target, training, validation, rng)
    return np.asarray(network(held) + prior)


def _forest(
    inputs: Floats, labels: Ints, counts: Floats, held: Floats, rng: np.random.Generator
) -> Floats:
    """Extremely randomised trees (Geurts, Ernst and Wehenkel)."""
    from sklearn.tree import ExtraTreeClassifier

    # Each tree sees the relevant half of the inputs, which is quicker and loses little.
    spreads = inputs.std(axis=0)
    columns = np.argsort(-spreads, kind="stable")[: max(32, len(spreads) // 2)]
    inputs, held = inputs[:, columns], held[:, columns]
    votes = np.tile(0.05 * _TREES_PER_FOLD * counts / counts.sum(), (len(held), 1))
    for seed in rng.integers(2**31, size=_TREES_PER_FOLD):
        rows = rng.permutation(len(labels))[: min(_MOST_ROWS_PER_TREE, len(labels) * 4 // 5)]
        tree = ExtraTreeClassifier(max_features=0.7, min_samples_leaf=5, random_state=seed)
        tree.fit(inputs[rows], labels[rows].astype(np.intp))
        votes[:, tree.classes_] += tree.predict_proba(held)
    return np.asarray(np.log(votes.T))


def _log_softmax(logits: Floats) -> Floats:
    logits = logits.astype(np.float32)
    return np.asarray(np.maximum(logits - normalise(logits.copy()), _LOWEST_LOG))


def _pooled(members: Sequence[Floats], labels: Ints, units: Ints) -> Floats:
    """A class's logit is Σ a·log q + b·√q + c·q over the members' probabilities q.

    The bounded terms let a member's confidence level off, as it should under noisy labels. The
    weights are few, so they are fitted on the same rows.
    """
    most = max(_FEWEST_ROWS_TO_WEIGH, _MOST_CELLS_TO_WEIGH // len(members[0]))
    rows = units[:: -(-len(units) // most)]
    chosen = [member.take(rows, axis=1) for member in members]
    weights = blend_weights(list(_terms(chosen)), chosen[0], labels[rows])
    logits = members[0].copy()
    for term, weight in zip(_terms(members), weights, strict=True):
        logits += np.float32(weight) * term
    return _log_softmax(logits)


def _terms(members: Sequence[Floats]) -> Iterator[Floats]:
    """What may be added to the first member. Its own negative lets its weight fall below 1."""
    yield -members[0]
    for logs in members:
        yield from (logs, np.exp(logs / 2), np.exp(logs))
