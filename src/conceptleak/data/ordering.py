"""Evidence on whether whole numbers lie on a scale (ages), or only name classes (species).

Rows aged 41 have much the same scores as rows aged 42, while species 41 and 42 differ about as much
as any two. No constant here bears on validity: a test of either reading holds its level.
"""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Floats, Ints

_MOST_ROWS = 10_000
_MOST_COLUMNS = 64
_CLEAR_Z = 4.5
# With fewer, classes could not be shown to differ, so numbers that look like theirs are taken so.
_FEWEST_ROWS_PER_VALUE = 4
# The share of the difference between any two values that neighbours on a scale may show.
_MOST_ROUGHNESS = 0.15
# A straight line through K values has a roughness of 6 / K². Where the numbers look like class
# indices, only this many times that passes for a scale, since related classes are often adjacent.
_MOST_TIMES_A_LINE = 4.0


def lie_on_a_scale(numbers: Floats, scores: Floats, rows: Ints) -> bool:
    """Judge by independent `rows`. Where the scores say nothing, the numbering decides."""
    distinct, counts = np.unique(numbers, return_counts=True)
    span = np.ptp(distinct) + 1
    per_value = len(numbers) / span
    # Rows drawn evenly from `span` classes would miss a share exp(-per_value) of them.
    starts_at_one = 0 <= distinct[0] <= 1 + min(3 / per_value, 0.1 * span)
    look_like_indices = starts_at_one and len(distinct) > -0.85 * span * np.expm1(-per_value)
    is_balanced = np.square(counts).sum() / span - per_value**2 < 2.5 * per_value
    if look_like_indices and is_balanced and per_value < _FEWEST_ROWS_PER_VALUE:
        return False
    if len(rows) > _MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
    columns = np.arange(scores.shape[1])[:: -(-scores.shape[1] // _MOST_COLUMNS)]
    ranks = _standardised_ranks(scores[np.ix_(rows, columns)])
    codes = np.unique(numbers[rows], return_inverse=True)[1]
    if not ranks.size or codes.max() < 2:
        return not look_like_indices

    allowed = _MOST_ROUGHNESS
    if look_like_indices and is_balanced:
        allowed = _MOST_TIMES_A_LINE * 6 / len(distinct) ** 2
    if _is_rough(ranks, codes, allowed):
        return False
    correlations = _standardised_ranks(numbers[rows, None]).T @ ranks / len(rows)
    has_trend = np.abs(correlations).max() * np.sqrt(len(rows)) > _CLEAR_Z
    return bool(has_trend or not look_like_indices)


def _standardised_ranks(values: Floats) -> Floats:
    """Mid-ranks with mean 0 and variance 1, of the (rows, columns) columns that vary."""
    ranks = np.empty(values.shape)
    for index, column in enumerate(values.T):
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, index] = (np.cumsum(counts) - counts / 2)[inverse]
    ranks = ranks[:, np.ptp(ranks, axis=0) > 0]
    return np.asarray((ranks - ranks.mean(axis=0)) / ranks.std(axis=0))


def _is_rough(ranks: Floats, codes: Ints, allowed: float) -> bool:
    """Whether neighbouring values differ by clearly more than `allowed` of what any two do.

    This is von Neumann's ratio of successive differences (1941), on each value's mean m, and less
    the noise: the mean of (mᵢ − mᵢ₊₁)² ÷ (1/nᵢ + 1/nᵢ₊₁), against the mean square between values.
    """
    counts = np.bincount(codes)
    n_values, n_spare = len(counts), len(codes) - len(counts)
    if n_spare < n_values / 4:
        return False
    means = np.stack([np.bincount(codes, column) / counts for column in ranks.T], axis=1)
    within = ((ranks - means[codes]) ** 2).sum(axis=0) / n_spare
    between = counts @ means**2 / (n_values - 1)
    weights = 1 / (1 / counts[1:] + 1 / counts[:-1])
    successive = weights @ np.diff(means, axis=0) ** 2 / (n_values - 1)
    expected = within + allowed * np.maximum(between - within, 0.0) + 1e-9
    # Successive differences overlap, so their mean square has a relative variance of 3 / K.
    z = np.log(np.maximum(successive, 1e-12) / expected) / np.sqrt(3 / n_values + 2 / n_spare)
    # Correlated columns repeat each other's evidence, by the mean sum of squared correlations.
    repeats = np.square(ranks.T @ ranks / len(ranks)).sum() / len(z)
    return bool(max(z.max(), z.sum() / np.sqrt(len(z) * repeats)) > _CLEAR_Z)
