"""The covariance of label and prediction among rows with the same true concepts.

A metric that credits a row with u·v, where u comes from its label and v from its prediction, loses
Cov(u, v | concepts) when rows of one stratum swap predictions. Over all the pairs (i, j) that may
swap, the mean of ½(uᵢ − uⱼ)(vᵢ − vⱼ) estimates that without bias. It is a U-statistic (Hoeffding,
1948) with a closed form, so no swap is ever drawn.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from conceptleak.data.types import Array, Floats, Ints
from conceptleak.stats.strata import Strata

# What a vector holds, and of which class: whether that is the label or the decision, the rank of
# its score, or just a concept's score.
Role: TypeAlias = tuple[Literal["label", "decision", "rank", "score"], int]


@dataclass(frozen=True, eq=False)
class Swaps:
    """Rows swap within their stratum, never within their group. Different groups are independent.

    `Residuals` has the same members, for rows that cannot swap.

    Attributes:
        bias_share: at most how much of a covariance may come from the concepts all the same.
    """

    strata: Strata
    groups: Ints
    bias_share: float = 0.0

    def among(self, rows: Ints) -> tuple[Ints, Swaps]:
        """Those of `rows` that can swap with another of them, and their swaps."""
        whole = self._take(rows)
        has_partner = np.flatnonzero(whole.leverage < 1)
        return rows[has_partner], whole._take(has_partner)

    def _take(self, rows: Ints) -> Swaps:
        is_all = len(rows) == len(self.groups)
        return self if is_all else Swaps(self.strata.take(rows), self.groups[rows])

    @cached_property
    def cells(self) -> Strata:
        """The rows that share both stratum and group."""
        if np.bincount(self.groups).max(initial=1) == 1:
            return Strata(np.arange(len(self.groups)))
        return Strata.from_keys(self.groups.astype(np.int64) * len(self.strata) + self.strata.ids)

    @cached_property
    def leverage(self) -> Floats:
        """The share that each row's group has in what is expected of that row."""
        return np.asarray(self.cells.sizes[self.cells.ids] / self.strata.sizes[self.strata.ids])

    @cached_property
    def _scale(self) -> Floats:
        """A stratum's ordered pairs over those that may swap: n / (n − 1) without groups."""
        return np.asarray(1 / (1 - means_by(self.leverage, self.strata.ids)))

    def residuals(self, values: Array, role: Role) -> Floats:
        """The values less what the true concepts lead one to expect."""
        return np.asarray(values - means_by(values, self.strata.ids))

    def products(self, first: Floats, second: Floats) -> Floats:
        """From two residuals, a term for each row whose mean is their conditional covariance."""
        products = first * second
        if len(self.cells) < len(first):
            # The pairs within a group are taken out of all the stratum's pairs.
            within = [part - means_by(part, self.cells.ids) for part in (first, second)]
            products -= self.leverage * within[0] * within[1]
        return np.asarray(products * self._scale)


def means_by(values: Array, ids: Ints) -> Floats:
    """For each row, the mean of the values that share its id."""
    return np.asarray((np.bincount(ids, values) / np.maximum(np.bincount(ids), 1))[ids])
