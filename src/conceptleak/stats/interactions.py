"""Finds the few products of true concepts that explain what the concepts alone do not."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from conceptleak.data.types import Floats, Ints

# These decide power, and under `model_based` how much of the concepts may stay in a score.
_MOST_TERMS = 20
_LEVEL = 0.05
_CHUNK_CELLS = 500_000


def products(centred: Floats, terms: Sequence[tuple[int, ...]]) -> Floats:
    """For each term, the product of those rows of `centred` (columns, rows)."""
    rows = [centred[list(term)].prod(axis=0) for term in terms]
    return np.array(rows, dtype=np.float32).reshape(len(terms), centred.shape[1])


def screen_interactions(
    centred: Floats, residuals: Floats, variances: Floats, order: int
) -> list[tuple[int, ...]]:
    """The products of `order` columns whose score test passes Bonferroni, strongest first.

    For a product t, each target's chi-square is (Σ t·residual)² ÷ Σ t²·variance.

    Args:
        centred: true concepts less their means, (columns, strata).
        residuals: what is left to explain, summed within strata, (targets, strata).
        variances: of those sums.
    """
    candidates: Ints = np.array(list(combinations(range(len(centred)), order)))
    if not len(candidates):
        return []
    step = max(64, _CHUNK_CELLS // centred.shape[1])
    total, largest = np.empty((2, len(candidates)))
    for start in range(0, len(candidates), step):
        chunk = candidates[start : start + step]
        terms = centred[chunk[:, 0]]
        for factor in range(1, order):
            terms *= centred[chunk[:, factor]]
        squares = (terms @ residuals.T) ** 2
        squares /= np.square(terms, out=terms) @ variances.T + 1e-3
        total[start : start + step] = squares.sum(axis=1)
        largest[start : start + step] = squares.max(axis=1)
    # A product may move many targets a little, or one of them a lot. Targets that move
    # together count as fewer, by the largest eigenvalue of their correlations.
    n_targets = len(residuals)
    strongest = np.argsort(-total, kind="stable")[: 50 * _MOST_TERMS]
    unit = residuals / (np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-12)
    redundancy = max(1.0, float(np.linalg.eigvalsh(unit @ unit.T)[-1]))
    p_values = np.minimum(
        chdtrc(n_targets / redundancy, total[strongest] / redundancy),
        n_targets * chdtrc(1, largest[strongest]),
    )
    passing = strongest[p_values < _LEVEL / len(candidates)][:_MOST_TERMS]
    return [tuple(term) for term in candidates[passing].tolist()]
