"""Linear discriminant analysis, shrunk so that it suits many columns and many classes.

It learns a class's mean from all of its rows, where a logistic regression learns only from rows
whose class is in doubt. So where values are a class's mean plus noise, it needs far fewer.
"""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Floats


def log_likelihoods(values: Floats, classes: Floats, held: Floats, expected: Floats) -> Floats:
    """log p(held values | class), up to a constant in each row, as (classes, held rows).

    The model is values = means · (one-hot class − its expectation) + normal noise.

    Args:
        values: centred, (columns, training rows).
        classes: their one-hot classes less the expectation, (classes, training rows).
        held: (columns, held rows).
        expected: the expectation of the held rows' one-hot classes.
    """
    (n_columns, n_rows), degrees = values.shape, max(1, len(classes) - 1)
    sizes, axes = np.linalg.eigh((classes @ classes.T).astype(np.float64))
    sizes = np.maximum(sizes, 0.0)
    sums = (values @ classes.T) @ axes
    explained = (sums**2 / (sizes + 1e-3)).sum(axis=1)
    totals = np.square(values).sum(axis=1, dtype=np.float64)
    noise = np.maximum(totals - explained, 1e-3 * totals + 1e-9) / max(1, n_rows - degrees)
    # Empirical Bayes: a column's means get the prior variance that its F statistic shows, and
    # borrow some from the other columns.
    spread = np.maximum(explained / noise - degrees - np.sqrt(degrees / 2), 0.0) / (sizes.sum() + 1)
    spread = (3 * spread + np.median(spread)) / 4
    means = ((sums * spread[:, None] / (1 + sizes * spread[:, None])) @ axes.T).astype(np.float32)

    within = values - means @ classes
    scales = np.sqrt(noise).astype(np.float32)[:, None]
    correlations = (within / scales) @ (within / scales).T / n_rows
    np.fill_diagonal(correlations, 0.0)
    # Towards naive Bayes, by the share of the correlations that is chance (Schäfer and Strimmer).
    chance = n_columns * (n_columns - 1) / n_rows
    kept = np.clip(1 - chance / (np.square(correlations).sum() + 1e-9), 0.0, 0.98)
    covariance = np.eye(n_columns) + kept * correlations
    slopes = np.linalg.solve(covariance, means / scales).astype(np.float32) / scales
    logits = slopes.T @ (held + means @ expected) - (slopes * means).sum(axis=0)[:, None] / 2
    return np.asarray(logits - logits.mean(axis=0))
