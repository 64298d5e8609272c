"""Tests whether a score is pure, by shuffling labels among rows with the same true state.

The statistic is the sum of squares between classes within states, with each state's scores scaled
to one variance.
"""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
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
    values, cells = _scaled(known), known.cells
    observed = _statistics(values, cells.ids[None], cells.sizes)[0]
    excused = allowance * len(known.rows) / max(np.square(known.residuals).mean(), 1e-12)
    observed -= excused + 4 * np.sqrt(excused)
    mean, spread = permutation_moments(values, known)
    smallest = 1 / (1 + n_permutations)
    if spread < 1e-6:
        return 1.0
    # Cantelli's inequality bounds the exact p-value, and spares the shuffles for a plain impurity.
    if observed > mean and 1 / (1 + ((observed - mean) / spread) ** 2) <= smallest:
        return smallest
    exceedances = 0
    for done in range(0, n_permutations, _SHUFFLES_AT_ONCE):
        shuffled = known.strata.shuffle(
            cells.ids, min(_SHUFFLES_AT_ONCE, n_permutations - done), rng
        )
        # A shuffle that ties within rounding counts as exceeding.
        running = exceedances + np.cumsum(
            _statistics(values, shuffled, cells.sizes) >= observed * (1 - 1e-9)
        )
        if (exceedances := int(running[-1])) >= _ENOUGH_EXCEEDANCES:
            needed = done + 1 + int(np.searchsorted(running, _ENOUGH_EXCEEDANCES))
            return _ENOUGH_EXCEEDANCES / needed
    return (1 + exceedances) * smallest


def error_allowance(known: KnownConcept, disputed: Bools) -> float:
    """The most variance between classes that wrong annotations leave in a pure score's cells.

    A wrong annotation stays undisputed if the score errs too. The odds of that are at most
    d / (1 − d), for the share d of disputed cells in the worst state. Such a score lies at least
    half way to the annotated state, which quarters the variance that it adds as annotated.

    A measurement's error is at most all the noise between it and the score. With a squared
    correlation r² within classes, and a share η² of it between them, that leaves η²(1 − r²) / r²
    of the residual variance (the reverse regression's bound; Klepper and Leamer, 1984).
    """
    if known.measured is not None:
        sizes = np.maximum(np.bincount(known.labels), 1)
        fitted, scores = known.standardised[0] - known.residuals[0], known.standardised[0]
        within = [
            x - (np.bincount(known.labels, x) / sizes)[known.labels] for x in (fitted, scores)
        ]
        (ff, fs), (_, ss) = np.cov(within, bias=True)
        between = 1 - ff / max(fitted.var(), 1e-12)
        return float(between * max(ff * ss / max(fs**2, 1e-24) - 1, 0) * known.residuals.var())
    worst = min((np.bincount(known.states, disputed) / known.strata.sizes).max(), 0.5)
    statistic = _statistics(known.residuals, known.cells.ids[None], known.cells.sizes)[0]
    excess = max(statistic - permutation_moments(known.residuals, known)[0], 0.0)
    return float(worst / (1 - worst) / 4 * excess / len(known.rows))


def _scaled(known: KnownConcept) -> Floats:
    squares = np.array([np.bincount(known.states, column**2) for column in known.residuals])
    spreads = np.sqrt(squares / known.strata.sizes)
    return np.asarray(known.residuals / np.where(spreads > 1e-7, spreads, np.inf)[:, known.states])


def _statistics(values: Floats, assignments: Ints, cell_sizes: Ints) -> Floats:
    """The statistic for each of some (copies, rows) assignments of rows to cells."""
    return np.array(
        [
            sum((np.bincount(cells, column) ** 2 / cell_sizes).sum() for column in values)
            for cells in assignments
        ]
    )


def permutation_moments(values: Floats, known: KnownConcept) -> tuple[float, float]:
    """The statistic's mean under shuffling, and its standard deviation or more.

    For one column and a state of n rows in k classes of sizes nᵢ, the share W of the sum of squares
    that lies between classes has mean (k − 1) / (n − 1), and (Welch, 1938; Box and Andersen, 1955)

        (n − 1)² Var W = 2(k − 1)(n − k) / (n + 1) − g·[2(k − 1)(n − k) / n(n + 1) + k²/n − Σ 1/nᵢ]

    with g = k₄ / k₂², in Fisher's k-statistics. States are independent; columns need not be, so
    their standard deviations are added.
    """
    state_of_cell = known.states[known.cells.first_rows]
    n = known.strata.sizes.astype(np.float64)
    k, inverses = np.bincount(state_of_cell), np.bincount(state_of_cell, 1 / known.cells.sizes)
    mean = spread = 0.0
    for column in values:
        squares, fourths = (np.bincount(known.states, column**power) for power in (2, 4))
        with np.errstate(divide="ignore", invalid="ignore"):
            g = (n - 1) * (n * (n + 1) * fourths / squares**2 - 3 * (n - 1)) / ((n - 2) * (n - 3))
            pairs = 2 * (k - 1) * (n - k) / (n + 1)
            variance = (pairs - g * (pairs / n + k * k / n - inverses)) / (n - 1) ** 2
        # The formula needs four rows. A share never has a variance above 1/4.
        variance = np.where((n > 3) & (squares > 0), variance, 0.25 * (k > 1) * (k < n))
        mean += float(squares @ ((k - 1) / np.maximum(n - 1, 1)))
        spread += float(np.sqrt(squares**2 @ np.maximum(variance, 0.0)))
    return mean, spread
