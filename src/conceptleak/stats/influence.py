"""An estimate with each independent part of its error, from which intervals and tests follow."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from conceptleak.data.types import Floats, Ints

_NO_VARIANCE = 1e-24
_SMALLEST_P_VALUE = 1e-12


class Variance(NamedTuple):
    """An estimated variance, and its degrees of freedom."""

    value: float
    degrees: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure whose error is about the sum of independent influences, one for each group of rows.

    Two figures from the same rows subtract influence by influence, which pairs them.

    Attributes:
        others: sources of error that do not come from the rows, such as training seeds.
        too_high: how far a bias may have raised the figure, and `too_low` lowered it.
    """

    value: float
    influence: Floats
    others: tuple[Variance, ...] = ()
    too_high: float = 0.0
    too_low: float = 0.0

    @classmethod
    def of_rows(cls, value: float, influence: Floats, groups: Ints) -> Estimate:
        """From each row's influence. `groups` numbers the rows that depend on each other alike."""
        return cls(value, np.asarray(np.bincount(groups, influence), dtype=np.float64))

    def __sub__(self, other: Estimate) -> Estimate:
        influence = np.zeros(max(len(self.influence), len(other.influence)))
        influence[: len(self.influence)] = self.influence
        influence[: len(other.influence)] -= other.influence
        return Estimate(
            self.value - other.value,
            influence,
            self.others + other.others,
            self.too_high + other.too_low,
            self.too_low + other.too_high,
        )

    def with_draws(self, draws: Floats) -> Estimate:
        """The same figure, as the mean of independent `draws` on the same rows."""
        spread = Variance(float(draws.var(ddof=1)) / len(draws), len(draws) - 1)
        return replace(self, others=(*self.others, spread))

    def condensed(self) -> Estimate:
        """The same interval in no memory. It can no longer be paired."""
        return replace(self, influence=np.zeros(0), others=(self.variance,))

    @property
    def variance(self) -> Variance:
        """With Satterthwaite's degrees of freedom: few where a few parts make most of it."""
        squares = self.influence**2
        total = float(squares.sum() + sum(part.value for part in self.others))
        noise = squares @ squares / 2 + sum(part.value**2 / part.degrees for part in self.others)
        return Variance(total, float(total**2 / noise) if total > _NO_VARIANCE else 1.0)

    def interval(self) -> tuple[float, float]:
        """Student's, at 95 %."""
        variance, degrees = self.variance
        reach = float(stdtrit(degrees, 0.975)) * variance**0.5
        return self.value - self.too_high - reach, self.value + self.too_low + reach

    def p_value(self, *, two_sided: bool) -> float:
        """Against a figure of 0, or if one-sided, of 0 or less."""
        variance, degrees = self.variance
        if variance <= _NO_VARIANCE:
            return 1.0
        excess = self.value - self.too_high
        if two_sided:
            excess = max(excess, -self.value - self.too_low)
        tail = float(stdtr(degrees, -excess / variance**0.5))
        return float(np.clip(tail * (1 + two_sided), _SMALLEST_P_VALUE, 1.0))
