"""An estimate for thousands of columns, in time that grows only in step with them.

It stacks linear discriminants on the scores against one on the concepts. They have a closed form,
and model the correlations of the leading principal components alone.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.estimate import N_FOLDS, weigh
from conceptleak.leakage.probe import Probes
from conceptleak.leakage.sample import Sample
from conceptleak.stats.discriminant import log_likelihoods
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.residuals import standardise
from conceptleak.stats.strata import Strata

# It decides only how much is found.
_COMPONENTS = 256


def estimate_wide(sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> float:
    """I(labels; values | concepts) in bits, cross-fitted."""
    folds = assign_folds(sample.labels, sample.groups, N_FOLDS, rng)
    views = (_concepts, _values, _residuals, _residuals_by_state)
    tasks = [
        partial(_discriminate, sample, view, folds, seed)
        for view, seed in zip(views, rng.spawn(len(views)), strict=True)
    ]
    control, *members = run_tasks(tasks, "Fitting discriminants", n_jobs)
    return weigh(sample, sample.log_shares, Probes(members, [control])).bits


def _scaled(columns: Floats) -> Floats:
    values = columns.astype(np.float32, order="C")
    values -= values.mean(axis=1, keepdims=True)
    return standardise(values)


def _concepts(sample: Sample) -> Floats:
    return _scaled(sample.concepts.T)


def _values(sample: Sample) -> Floats:
    return _scaled(sample.values)


def _residuals(sample: Sample) -> Floats:
    """Each score, less its regression on its own concept."""
    scores, truth = _scaled(sample.values[: sample.n_scores]), _concepts(sample)[: sample.n_scores]
    truth *= np.einsum("ij,ij->i", scores, truth)[:, None] / len(sample)
    scores -= truth
    scores[scores.std(axis=1) < 1e-3] = 0.0
    return standardise(scores)


def _residuals_by_state(sample: Sample) -> Floats:
    """How sure each score is, whichever way it points."""
    return _scaled(_residuals(sample) * _concepts(sample)[: sample.n_scores])


def _discriminate(
    sample: Sample, view: Callable[[Sample], Floats], folds: Ints, rng: np.random.Generator
) -> Floats:
    """Each row's (classes, rows) log-likelihoods, from the other folds."""
    values, shares = view(sample), np.exp(sample.log_shares)
    components = _split_off_components(values, rng)
    logits = log_likelihoods(components, sample.labels, shares, folds, np.arange(len(sample)))
    for fold in range(N_FOLDS if len(values) > _COMPONENTS else 0):
        logits[:, folds == fold] += _nearest_means(values, sample, folds == fold)
    return logits


def _split_off_components(values: Floats, rng: np.random.Generator) -> Floats:
    """The leading principal components of centred (columns, rows) values, which keep the rest.

    This is the randomised method of Halko, Martinsson and Tropp.
    """
    if len(values) > _COMPONENTS:
        sketch = rng.standard_normal((len(values), _COMPONENTS), dtype=np.float32)
        basis = np.linalg.qr(values @ (values.T @ sketch))[0]
        leading = basis.T @ values
        values -= basis @ leading
        values = leading
    variances, directions = np.linalg.eigh(values @ values.T)
    return np.asarray(directions[:, variances >= 1e-6 * variances[-1]].T @ values)


def _nearest_means(values: Floats, sample: Sample, is_held: Bools) -> Floats:
    """The held rows' log-likelihoods under noise that is the same in every direction.

    Class means are shrunk by James and Stein's rule, with one prior variance for them all.
    """
    n_classes = sample.n_classes
    parts = Strata(np.where(is_held, n_classes, sample.labels))
    sizes, sums = parts.sizes[:n_classes].astype(np.float32), parts.sums(values)[:, :n_classes]
    noise = float(np.einsum("ij,ij->i", values, values).mean()) / len(sample) + 1e-3
    excess = float(np.square(sums).mean(axis=0) @ (1 / np.maximum(sizes, 1))) / noise - n_classes
    prior = max(excess, 0.0) / float(sizes.sum())
    means = sums * (prior / (1 + prior * sizes))
    closeness = means.T @ values[:, is_held] - np.square(means).sum(axis=0)[:, None] / 2
    return np.asarray(closeness / noise)
