"""The named share: of what a score follows, the part that is its own concept and not the label.

A score's sum of squares has three parts: between true states (A), between classes within a state
(B), and within those cells, which is noise. As in ω² (Hays, "Statistics for Psychologists"), the
noise that A and B are expected to hold is taken out of both, and the named share is A / (A + B).
Each state has its own noise, since a score is often more certain on one side. A score that
falls with its concept gets no credit for A.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy.special import stdtrit

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import disputed_cells
from conceptleak.data.types import Floats, Ints
from conceptleak.findings.meaning import Interval
from conceptleak.meaning.annotations import Annotations
from conceptleak.meaning.known import KnownConcept
from conceptleak.stats.influence import Estimate

# More folds steady the interval's width. They decide only power.
N_FOLDS = 40


@dataclass(frozen=True, eq=False)
class Explained:
    """A and A + B, as shares of the variance, times the concept's columns.

    Each is (1 + folds,): on all rows, and then with each fold left out. Adding pools concepts.
    """

    by_concept: Floats
    by_both: Floats

    def __add__(self, other: Explained) -> Explained:
        return Explained(self.by_concept + other.by_concept, self.by_both + other.by_both)

    def share(self) -> Interval | None:
        """With Fieller's interval for a ratio, from the jackknife's covariance.

        None where A + B cannot be told from 0, which leaves that interval without ends.
        """
        a, d = self.by_concept[0], self.by_both[0]
        n_folds = len(self.by_both) - 1
        covariance = np.cov(self.by_concept[1:], self.by_both[1:], bias=True) * (n_folds - 1)
        (aa, ad), (_, dd) = covariance * stdtrit(n_folds - 1, 0.975) ** 2
        # The ratios r with (a − r·d)² ≤ aa − 2r·ad + r²·dd.
        square, linear, constant = d * d - dd, a * d - ad, a * a - aa
        if d <= 0 or square <= 0:
            return None
        reach = np.sqrt(max(linear * linear - square * constant, 0.0))
        ratios = np.array([a / d, (linear - reach) / square, (linear + reach) / square])
        estimate, low, high = np.clip(ratios.round(6), 0.0, 1.0).tolist()
        return Interval(estimate=estimate, low=min(low, estimate), high=max(high, estimate))

    def paired(self, name: str) -> dict[str, Estimate]:
        """The share, if there is one, by the jackknife. Models of the same rows share its folds."""
        if (share := self.share()) is None:
            return {}
        replicates = self.by_concept[1:] / self.by_both[1:]
        influence = (replicates.mean() - replicates) * np.sqrt(1 - 1 / len(replicates))
        return {name: Estimate(share.estimate, influence)}


def pooled_shares(data: ConceptData, labels: Ints) -> list[Interval | None]:
    """The pooled named share as annotated, and on each concept's own undisputed cells.

    Nothing is fitted or compiled. `labels` are class indices.
    """
    rows, folds = Annotations(data, labels, disputed_cells(data)), np.arange(len(data)) % N_FOLDS
    parts = [
        explained_twice(known, *rows.undisputed(known), folds)
        for known in map(rows.known, rows.concepts)
        if known.can_tell_noise
    ]
    return [reduce(add, sums).share() for sums in zip(*parts, strict=True)] or [None, None]


def explained_twice(
    known: KnownConcept, undisputed: KnownConcept, allowance: float, folds: Ints
) -> tuple[Explained, Explained]:
    sums = explained(known, folds)
    if not undisputed.can_tell_noise:
        return sums, Explained(0 * sums.by_concept, 0 * sums.by_both)
    if undisputed is known and not allowance:
        return sums, sums
    return sums, explained(undisputed, folds, allowance)


def explained(known: KnownConcept, folds: Ints, allowance: float = 0.0) -> Explained:
    """`folds` gives one of `N_FOLDS` to each of all rows, with or without this concept's truth.

    `allowance` is the part of B, for each row, that wrong annotations may have left.
    """
    cells, values = known.cells, known.standardised - known.trend
    slots = (1 + folds[known.rows]) * len(cells) + cells.ids

    def totals(weights: Floats | None) -> Floats:
        """(1 + folds, cells)."""
        by_fold = np.bincount(slots, weights, (1 + N_FOLDS) * len(cells)).reshape(-1, len(cells))
        return np.asarray(by_fold.sum(axis=0) - by_fold)

    def between(sums: Floats, sizes: Floats) -> Floats:
        return np.asarray((sums**2).sum(axis=0) / np.maximum(sizes, 1))

    in_state = np.eye(len(known.state_names))[known.state_of_cell]
    cell_sizes, cell_sums = totals(None), np.array([totals(column) for column in values])
    sizes, sums = cell_sizes @ in_state, cell_sums @ in_state
    n_rows, n_cells = sizes.sum(axis=1), np.minimum(cell_sizes, 1) @ in_state
    squares = totals((values**2).sum(axis=0)) @ in_state
    of_states, of_mean = between(sums, sizes), between(sums.sum(axis=2), n_rows)
    within_states = squares - of_states
    within_cells = squares - between(cell_sums, cell_sizes) @ in_state
    if known.n_slopes:
        # As in an analysis of covariance, the trend is fitted again beside the classes.
        adjusted = known.standardised - known.trend_within(cells)
        of_cells = between(np.array([totals(column) for column in adjusted]), cell_sizes)
        within_cells = (totals((adjusted**2).sum(axis=0)) - of_cells) @ in_state

    # A state whose classes have one row each says nothing of the label: all of it is noise.
    spare = sizes - n_cells - known.n_slopes
    noise = np.where(spare > 0, within_cells, within_states)
    noise /= np.maximum(np.where(spare > 0, spare, sizes - 1 - known.n_slopes), 1)
    by_trend = totals((known.trend**2).sum(axis=0)).sum(axis=1) if known.n_slopes else 0.0
    degrees = 1 - sizes / np.maximum(n_rows, 1)[:, None] + known.n_slopes
    by_concept = (of_states - degrees * noise).sum(axis=1) - of_mean + by_trend
    by_label = ((within_states - within_cells - (n_cells - 1) * noise) * (spare > 0)).sum(axis=1)
    total = squares.sum(axis=1) - of_mean + by_trend
    if known.is_by_class:
        # Runs that were joined to fit the scores each take in about one class's worth of B.
        moved = by_label * (in_state.shape[1] - 1) / max(len(cells) - in_state.shape[1], 1)
        by_concept, by_label = by_concept - moved, by_label + moved
    by_label -= np.clip(by_label[0], 0, allowance * len(known.rows))
    # Every concept weighs the same, however few of its rows have truth.
    weight = len(values) / np.where(total > 1e-9, total, np.inf)
    return Explained(weight * by_concept * (not known.falls), weight * (by_concept + by_label))
