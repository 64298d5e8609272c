"""Further models for where strata do not repeat: a stacked baseline, and one more probe.

A ridge regression misses much of a tree or a checklist, and wastes rows on prototypes. Whatever a
baseline misses, a score can seem to leak. Every model predicts rows that it has not seen, so the
constants here decide only how good the result is.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.budget import is_closed_form
from conceptleak.leakage.features import Features
from conceptleak.leakage.sample import Sample
from conceptleak.stats.blending import blend, blend_weights
from conceptleak.stats.discriminant import log_likelihoods
from conceptleak.stats.folds import cross_fitted
from conceptleak.stats.network import Classes, Network
from conceptleak.stats.residuals import standardise
from conceptleak.stats.softmax import normalise, softmax

_FEWEST_UNITS = 300
_MOST_INPUTS = 256
# So many inputs keep at least half of the weight of the most relevant one.
_LEADING_INPUTS = 8
_TREES_PER_FOLD = 5
_MOST_ROWS_PER_TREE = 8000
_LOWEST_LOG = -16.0
_TEMPERING = 0.2


def stack(
    sample: Sample,
    inputs: Floats,
    offset: Floats,
    folds: Ints,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Floats:
    """Improve cross-fitted log-probabilities by other models (Wolpert, Stacked Generalization).

    A class's logit becomes Σ a·log q + b·√q + c·q over the members' probabilities q. The bounded
    terms let a member's confidence level off, as it should under noisy labels. The weights are few,
    so they are fitted on the same rows.

    Args:
        inputs: what the other models read, (columns, rows).
        offset: (classes, rows), each from the folds that the row is not in. So is the result.
    """
    if not len(inputs) or (len(sample.units) < _FEWEST_UNITS and not is_closed_form(sample)):
        return offset
    inputs, prior = standardise(inputs - inputs.mean(axis=1, keepdims=True)), sample.log_shares
    likelihoods = log_likelihoods(inputs, sample.labels, np.exp(prior), folds, sample.units)
    if is_closed_form(sample):
        # With a few rows for each class, it is too sure for the floor on logs to leave it whole.
        others = [prior + likelihoods * _TEMPERING]
    else:
        task = partial(_predict_fold, sample, inputs)
        others = [prior + likelihoods, *cross_fitted(task, folds, rng, "Stacking", n_jobs)]
    members = [offset, *map(_log_softmax, others)]
    # The first member's own negative lets its weight fall below 1.
    terms = [-offset, *(t for logs in members for t in (logs, np.exp(logs / 2), np.exp(logs)))]
    units = sample.units if sample.is_grouped else slice(None)
    weights = blend_weights([t[:, units] for t in terms], offset[:, units], sample.labels[units])
    return _log_softmax(blend(terms, weights, offset))


def discriminant_probe(sample: Sample, features: Features, offset: Floats, folds: Ints) -> Floats:
    """The log-likelihood of each class given the scores' residuals, cross-fitted like `offset`."""
    values, basis = features.linear, features.regressors.basis
    if not len(values):
        return np.zeros_like(offset)
    # Taking the concepts out of a score took this out of the label's effect on it.
    expected = (softmax(offset) @ basis.T) @ basis
    return log_likelihoods(values, sample.labels, expected, folds, sample.units)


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
    sample: Sample, inputs: Floats, training: Ints, held: Ints, rng: np.random.Generator
) -> Floats:
    """A network's and a forest's logits for the held rows, (2, classes, rows)."""
    training = np.intersect1d(training, sample.units)
    labels = sample.labels[training]
    weights = relevance(inputs.take(training, axis=1), labels, sample.n_classes)
    kept = np.sort(np.argsort(-weights, kind="stable")[:_MOST_INPUTS])
    weights = weights[kept] / np.sqrt(np.square(weights[kept]).mean())
    rows = np.ascontiguousarray(inputs[kept].T * weights)
    counts = np.bincount(labels, minlength=sample.n_classes).astype(np.float32) + 0.5
    given = (rows[training], labels, counts, rows[held], rng)
    return np.stack([_network(*given), _forest(*given)])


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
