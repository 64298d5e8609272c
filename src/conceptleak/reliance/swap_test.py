"""The exact test of reliance: labels change places among rows with the same true concepts.

Each stratum is cut at random into blocks, and each block's labels are rotated by a random number
of places. Rotations form a group, so the test is exact (Hemerik and Goeman, "Exact testing with
random permutations"). Every rotation of a block is scored once, so draws cost almost nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from conceptleak.data.types import Array, Floats, Ints
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.head import MetricName
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.stats.metrics import weight_below
from conceptleak.stats.strata import Strata

# These three decide only power. Blocks of one size rotate together in this many bundles.
_BLOCK_ROWS = 16
_BUNDLES = 64
_FEWEST_DRAWS = 1999


def swap_p_values(
    outcomes: Outcomes,
    strata: Strata,
    metrics: Collection[MetricName],
    rng: np.random.Generator,
    level: float = LEVEL,
) -> dict[MetricName, float]:
    """Twice the smaller tail, for each metric. The rows must be independent of each other."""
    order, first, sizes, blocks = _blocks(strata, rng)
    outcomes = outcomes.take(order)
    place: Ints = np.arange(len(order)) - first
    bundles = (sizes - 1) * _BUNDLES + blocks % _BUNDLES
    n_bundles = _BLOCK_ROWS * _BUNDLES

    credits = {name: _credit(outcomes, name) for name in metrics if name in outcomes.metrics}
    totals = {name: np.empty((_BLOCK_ROWS, n_bundles)) for name in credits}
    for shift in range(_BLOCK_ROWS):
        labels = outcomes.labels[first + (place + shift) % sizes]
        for name, credit in credits.items():
            totals[name][shift] = np.bincount(bundles, credit(labels), n_bundles)

    used, n_draws = np.unique(bundles), max(_FEWEST_DRAWS, int(8 / level))
    shifts = rng.integers(used // _BUNDLES + 1, size=(n_draws, len(used)))
    p_values = dict.fromkeys(metrics, 1.0)
    for name, table in totals.items():
        gains = (table - table[0])[shifts, used].sum(axis=1)
        # A tie counts in both tails, however the sums were rounded.
        tie = 1e-10 * np.abs(table).max()
        n_as_far = min(np.count_nonzero(gains >= -tie), np.count_nonzero(gains <= tie))
        p_values[name] = min(1.0, 2 * (1 + int(n_as_far)) / (1 + n_draws))
    return p_values


def _blocks(strata: Strata, rng: np.random.Generator) -> tuple[Ints, Ints, Ints, Ints]:
    """The rows block by block; and for each in that order, its block's start, size and number."""
    shuffled = rng.permutation(len(strata.ids))
    order = shuffled[np.argsort(strata.ids[shuffled], kind="stable")]
    ids = strata.ids[order]
    n_blocks = -(-strata.sizes // _BLOCK_ROWS)
    place = np.arange(len(order)) - strata.starts[ids]
    blocks = (np.cumsum(n_blocks) - n_blocks)[ids] + place * n_blocks[ids] // strata.sizes[ids]
    sizes = np.bincount(blocks)
    return order, (np.cumsum(sizes) - sizes)[blocks], sizes[blocks], blocks


def _credit(outcomes: Outcomes, metric: MetricName) -> Callable[[Array], Floats]:
    """From a label for each row, to terms whose sum rises with the metric."""
    if metric == "r2":
        decisions, mean = outcomes.decisions - outcomes.decisions.mean(), outcomes.labels.mean()
        return lambda labels: (labels - mean) * decisions
    counts, n_rows = outcomes.class_counts, len(outcomes)
    if metric == "auc":
        # The last line is for the classes that are not ranked.
        table = np.zeros((n_rows, len(outcomes.ranks) + 1), dtype=np.float32)
        column_of = np.full(len(counts), len(outcomes.ranks))
        for column, (code, ranks) in enumerate(outcomes.ranks.items()):
            table[:, column] = weight_below(ranks)
            column_of[code] = column
        weights = 1 / np.maximum(counts * (n_rows - counts), 1)
        starts = np.arange(n_rows) * table.shape[1]
        return lambda labels: table.take(starts + column_of[labels]) * weights[labels]
    weights = 1 / np.maximum(counts, 1) if metric == "balanced_accuracy" else np.ones(len(counts))
    if_right = weights[outcomes.decisions]
    return lambda labels: (labels == outcomes.decisions) * if_right
