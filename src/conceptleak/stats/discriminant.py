"""Linear discriminant analysis, shrunk so that it suits many columns and many classes.

It learns a class's mean from all of its rows, where a logistic regression learns only from rows
whose class is in doubt. So where values are a class's mean plus noise, it needs far fewer.
"""

from __future__ import annotations

import numpy as np

from conceptleak.data.progress import track
from conceptleak.data.types import Floats, Ints

# Those that the label moves most. It decides only how much is found.
_MOST_COLUMNS = 320


def log_likelihoods(
    values: Floats, labels: Ints, expected: Floats, folds: Ints, units: Ints
) -> Floats:
    """Cross-fitted log p(values | class), up to a constant in each row, as (classes, rows).

    The model is values = means · (one-hot class − its expectation) + normal noise.

    Args:
        values: centred, (columns, rows).
        expected: the expectation of the one-hot classes, (classes, rows).
        units: the rows to learn from.
    """

    def moments(rows: Ints) -> tuple[Floats, Floats]:
        classes = -expected.take(rows, axis=1)
        classes[labels[rows], np.arange(len(rows))] += 1
        return classes @ classes.T, values.take(rows, axis=1) @ classes.T

    # A fold's training rows have the moments of all folds less its own.
    by_fold = {fold: moments(units[folds[units] == fold]) for fold in np.unique(folds)}
    gram, sums = (np.sum(each, axis=0, dtype=float) for each in zip(*by_fold.values(), strict=True))
    logits = np.zeros(expected.shape, dtype=np.float32)
    for fold in track(list(by_fold), "Fitting discriminants"):
        seen_gram, seen_sums = gram - by_fold[fold][0], sums - by_fold[fold][1]
        kept = np.sort(np.argsort(-np.square(seen_sums).sum(axis=1), kind="stable")[:_MOST_COLUMNS])
        columns, held = values[kept], np.flatnonzero(folds == fold)
        seen = columns.take(units[folds[units] != fold], axis=1)
        means, slopes = _fit(seen, seen_gram, seen_sums[kept])
        found = slopes.T @ (columns.take(held, axis=1) + means @ expected.take(held, axis=1))
        found -= (slopes * means).sum(axis=0)[:, None] / 2
        logits[:, held] = found - found.mean(axis=0)
    return logits


def _fit(values: Floats, gram: Floats, class_sums: Floats) -> tuple[Floats, Floats]:
    """The (columns, classes) means, and their products with the noise's inverse covariance."""
    (n_columns, n_rows), degrees = values.shape, max(1, len(gram) - 1)
    sizes, axes = np.linalg.eigh(gram)
    sizes, sums = np.maximum(sizes, 0.0), class_sums @ axes
    explained = (sums**2 / (sizes + 1e-3)).sum(axis=1)
    totals = np.square(values).sum(axis=1, dtype=np.float64)
    noise = np.maximum(totals - explained, 1e-3 * totals + 1e-9) / max(1, n_rows - degrees)
    # Empirical Bayes: a column's means get the prior variance that its F statistic shows, and
    # borrow some from the other columns.
    spread = np.maximum(explained / noise - degrees - np.sqrt(degrees / 2), 0.0) / (sizes.sum() + 1)
    spread = (3 * spread + np.median(spread)) / 4
    means = sums * spread[:, None] / (1 + sizes * spread[:, None])

    crossed, scales = sums @ means.T, np.sqrt(noise)[:, None]
    within = values @ values.T - crossed - crossed.T + (means * sizes) @ means.T
    correlations = within / scales / scales.T / n_rows
    np.fill_diagonal(correlations, 0.0)
    # Towards naive Bayes, by the share of the correlations that is chance (Schäfer and Strimmer).
    chance = n_columns * (n_columns - 1) / n_rows
    kept = np.clip(1 - chance / (np.square(correlations).sum() + 1e-9), 0.0, 0.98)
    covariance = np.eye(n_columns) + kept * correlations
    means = means @ axes.T
    slopes = np.linalg.solve(covariance, means / scales) / scales
    return means.astype(np.float32), slopes.astype(np.float32)
