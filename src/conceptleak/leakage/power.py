"""The chance that an audit of these rows would have seen a small leak."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri, chndtr, ndtr

from conceptleak.findings.audit import SMALL_BITS
from conceptleak.leakage.bound import MARGIN_ERRORS
from conceptleak.leakage.sample import Sample


def power_of(sample: Sample, bits: float) -> tuple[float, int | None]:
    """The power against a leak of `bits` in the least-measured carrier, and that carrier.

    A score is hidden where its truth is unknown, so only the other rows can show its leak. The
    carrier is None where all are measured on every row.
    """
    weights = np.ones(len(sample.units))
    if sample.is_exact:  # Each stratum spends one degree of freedom on its mean.
        strata = sample.strata.take(sample.units)
        weights -= 1 / strata.sizes[strata.ids]
    n_informative, weakest = float(weights.sum()), None
    if sample.known is not None:
        by_carrier = weights @ sample.known[sample.units]
        n_informative, weakest = float(by_carrier.min()), int(by_carrier.argmin())
    power = power_to_see_a_small_leak(n_informative, sample.n_classes, len(sample.values), bits)
    if not sample.is_exact:
        power *= _chance_to_clear_margin(max(n_informative, 1.0), sample.n_classes, bits)
    return power, weakest


def power_to_see_a_small_leak(
    n_comparisons: float, n_classes: int, n_columns: int, bits: float = SMALL_BITS
) -> float:
    """The chance that a score test finds a leak of `bits` in one of `n_columns` scores.

    The statistic is then chi-square with noncentrality 2 × comparisons × the leak in nats. It must
    pass Bonferroni at 1 %, which leaves the rest of the level to the other features.
    """
    critical = chdtri(n_classes - 1, 0.01 / n_columns)
    return float(1 - chndtr(critical, n_classes - 1, 2 * np.log(2) * bits * n_comparisons))


def _chance_to_clear_margin(n_observations: float, n_classes: int, bits: float) -> float:
    """Under `model_based` the probe must also pay for its weights, and then clear the margin."""
    excess = bits - n_classes / (n_observations * np.log(2))
    # A small leak's gains have a variance of twice their mean, in nats.
    error = np.sqrt(2 * bits / (n_observations * np.log(2)))
    return float(ndtr(excess / error - MARGIN_ERRORS))
