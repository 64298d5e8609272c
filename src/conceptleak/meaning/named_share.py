"""The named share: of what a score follows, the part that is its own concept and not the label.

A score's sum of squares has three parts: between true states (A), between classes within a state
(B), and within those cells, which is noise. As in ω² (Hays, "Statistics for Psychologists"), the
noise that A and B are expected to hold is taken out of both, and the named share is A / (A + B).
Each state has its own noise, since a score is often more certain on one side.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from conceptleak.data.types import Floats, Ints
from conceptleak.findings.meaning import Interval
from conceptleak.meaning.known import KnownConcept

# More folds steady the interval's width. They decide only power.
N_FOLDS = 40
# Rows beyond one for each cell. With fewer, noise cannot be told from the label. Decides validity.
FEWEST_SPARE_ROWS = 10


@dataclass(frozen=True, eq=False)
class Explained:
    """A and A + B, as shares of the variance, times the number of scores that they rest on.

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


def can_tell_noise(known: KnownConcept) -> bool:
    return (
        len(known.rows) - len(known.cells) - known.n_slopes * len(known.strata) >= FEWEST_SPARE_ROWS
    )


def explained(known: KnownConcept, folds: Ints) -> Explained:
    """`folds` gives one of `N_FOLDS` to each of all rows, with or without this concept's truth."""
    cells, values = known.cells, known.standardised - known.trend
    slots = folds[known.rows] * len(cells) + cells.ids

    def totals(weights: Floats | None) -> Floats:
        """(1 + folds, cells)."""
        by_fold = np.bincount(slots, weights, N_FOLDS * len(cells)).reshape(N_FOLDS, -1)
        return np.asarray(by_fold.sum(axis=0) - np.vstack([np.zeros(len(cells)), by_fold]))

    def between(sums: Floats, sizes: Floats) -> Floats:
        return np.asarray((sums**2).sum(axis=0) / np.maximum(sizes, 1))

    in_state = known.states[cells.first_rows, None] == np.arange(len(known.state_names))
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
    by_trend = totals((known.trend**2).sum(axis=0)).sum(axis=1)
    degrees = 1 - sizes / np.maximum(n_rows, 1)[:, None] + known.n_slopes
    by_concept = (of_states - degrees * noise).sum(axis=1) - of_mean + by_trend
    by_label = ((within_states - within_cells - (n_cells - 1) * noise) * (spare > 0)).sum(axis=1)
    total = squares.sum(axis=1) - of_mean + by_trend
    weight = values.size / np.where(total > 1e-9, total, np.inf)
    return Explained(weight * by_concept, weight * (by_concept + by_label))
