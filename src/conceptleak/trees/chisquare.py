"""Pearson's test and CHAID's Bonferroni multipliers, in logs so that no p-value underflows."""

from __future__ import annotations

import math

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.types import Floats


@kernel
def pearson(table: Floats) -> tuple[float, float]:
    """X² and log p for a table of groups by classes. Empty rows and columns do not count."""
    row_totals = np.zeros(table.shape[0])
    column_totals = np.zeros(table.shape[1])
    total = 0.0
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            row_totals[row] += table[row, column]
            column_totals[column] += table[row, column]
            total += table[row, column]
    freedom = (np.count_nonzero(row_totals) - 1) * (np.count_nonzero(column_totals) - 1)
    if freedom < 1 or total == 0:
        return 0.0, 0.0
    statistic = 0.0
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            expected = row_totals[row] * column_totals[column] / total
            if expected > 0:
                statistic += (table[row, column] - expected) ** 2 / expected
    return statistic, log_tail(statistic, int(freedom))


@kernel
def log_tail(statistic: float, freedom: int) -> float:
    """log P(χ² > statistic), by the finite sum that whole degrees of freedom allow."""
    if statistic <= 0:
        return 0.0
    half = statistic / 2
    if freedom % 2 == 0:
        log_p, power = -half, 1.0
    elif half < 700:
        log_p, power = math.log(math.erfc(math.sqrt(half))), 0.5
    else:  # erfc underflows here, and its asymptotic series is exact to 1e-8
        log_p = -half - math.log(math.pi * half) / 2 + math.log1p((0.75 / half - 0.5) / half)
        power = 0.5
    while power < freedom / 2:
        log_p = np.logaddexp(log_p, power * math.log(half) - half - math.lgamma(power + 1))
        power += 1
    return min(log_p, 0.0)


@kernel
def log_bonferroni(n_levels: int, n_groups: int, is_ordinal: bool) -> float:
    """The log of the number of ways to merge the levels into that many groups."""
    if is_ordinal:
        return math.lgamma(n_levels) - math.lgamma(n_groups) - math.lgamma(n_levels - n_groups + 1)
    # Stirling numbers of the second kind, one level at a time.
    log_ways = np.full(n_groups + 1, -np.inf)
    log_ways[1] = 0.0
    for seen in range(2, n_levels + 1):
        for groups in range(min(seen, n_groups), 1, -1):
            joining = math.log(groups) + log_ways[groups]
            log_ways[groups] = np.logaddexp(joining, log_ways[groups - 1])
    return float(log_ways[n_groups])
