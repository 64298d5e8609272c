"""Tests whether a score is pure, by shuffling labels among rows with the same true state.

The statistic is the sum of squares between classes within states, with each state's scores scaled
to one variance.
"""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Floats
from conceptleak.meaning.known import KnownConcept

# These decide only power and time.
N_PERMUTATIONS = 399
_ENOUGH_EXCEEDANCES = 10
_SHUFFLES_AT_ONCE = 20


def purity_p_value(
    known: KnownConcept, n_permutations: int, rng: np.random.Generator, allowance: float = 0.0
) -> float:
    """Besag and Clifford's sequential Monte Carlo p-value, which stops once it is clearly large.

    An `allowance` of λ in the statistic's units comes off it, with two of the standard deviations
    2√λ that so large an effect would add.
    """
    if not known.can_tell_noise:
        return 1.0
    values = _scaled(known)
    observed = known.between_classes(values)
    excused = allowance * len(known.rows) / max(np.square(known.residuals).mean(), 1e-12)
    observed -= excused + 4 * np.sqrt(excused)
    mean, spread = known.between_by_chance(values), permutation_spread(values, known)
    smallest = 1 / (1 + n_permutations)
    if spread < 1e-6:
        return 1.0
    # Cantelli's inequality bounds the exact p-value, and spares the shuffles for a plain impurity.
    if observed > mean and 1 / (1 + ((observed - mean) / spread) ** 2) <= smallest:
        return smallest
    exceedances = 0
    for done in range(0, n_permutations, _SHUFFLES_AT_ONCE):
        count = min(_SHUFFLES_AT_ONCE, n_permutations - done)
        shuffled = known.strata.shuffle(known.cells.ids, count, rng)
        statistics = np.array([known.between_classes(values, cells) for cells in shuffled])
        # A shuffle that ties within rounding counts as exceeding.
        running = exceedances + np.cumsum(statistics >= observed * (1 - 1e-9))
        if (exceedances := int(running[-1])) >= _ENOUGH_EXCEEDANCES:
            needed = done + 1 + int(np.searchsorted(running, _ENOUGH_EXCEEDANCES))
            return _ENOUGH_EXCEEDANCES / needed
    return (1 + exceedances) * smallest


def _scaled(known: KnownConcept) -> Floats:
    squares = np.array([np.bincount(known.states, column**2) for column in known.residuals])
    spreads = np.sqrt(squares / known.strata.sizes)
    return np.asarray(known.residuals / np.where(spreads > 1e-7, spreads, np.inf)[:, known.states])


def permutation_spread(values: Floats, known: KnownConcept) -> float:
    """The statistic's standard deviation under shuffling, or more.

    For one column and a state of n rows in k classes of sizes nᵢ, the share W of the sum of squares
    that lies between classes has (Welch, 1938; Box and Andersen, 1955)

        (n − 1)² Var W = 2(k − 1)(n − k) / (n + 1) − g·[2(k − 1)(n − k) / n(n + 1) + k²/n − Σ 1/nᵢ]

    with g = k₄ / k₂², in Fisher's k-statistics. States are independent; columns need not be, so
    their standard deviations are added.
    """
    n, state_of_cell = known.strata.sizes.astype(np.float64), known.state_of_cell
    k, inverses = np.bincount(state_of_cell), np.bincount(state_of_cell, 1 / known.cells.sizes)
    spread = 0.0
    for column in values:
        squares, fourths = (np.bincount(known.states, column**power) for power in (2, 4))
        with np.errstate(divide="ignore", invalid="ignore"):
            g = (n - 1) * (n * (n + 1) * fourths / squares**2 - 3 * (n - 1)) / ((n - 2) * (n - 3))
            pairs = 2 * (k - 1) * (n - k) / (n + 1)
            variance = (pairs - g * (pairs / n + k * k / n - inverses)) / (n - 1) ** 2
        # The formula needs four rows. A share never has a variance above 1/4.
        variance = np.where((n > 3) & (squares > 0), variance, 0.25 * (k > 1) * (k < n))
        spread += float(np.sqrt(squares**2 @ np.maximum(variance, 0.0)))
    return spread
