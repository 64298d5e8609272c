"""Decides which features a probe may use, and how freely: an empirical Bayes ridge.

For a feature x and a class with probabilities p, the score is U = Σ x·(y − p), with information
I = Σ x²·p(1 − p) and variance V. A true weight w adds w²·I²/V to the mean of z² = U²/V. So the
excess of a sum of z² over its degrees of freedom, divided by Σ I²/V, estimates the variance of the
weights. A probe is judged on other rows, so every constant here decides only power.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc, chdtri

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.features import Block, Features, redundancy
from conceptleak.stats.fdr import q_values
from conceptleak.stats.score_tests import class_freedom
from conceptleak.stats.softmax import errors_of
from conceptleak.stats.strata import Strata

_LINEAR_LEVEL = 0.025
_OTHER_LEVEL = 0.01
_POOLED_Z = 2.5
# A score test understates a strong effect, so a feature that stands out gets a wider prior.
_VARIANCE_INFLATION = 3.0
_MANY_CLASSES = 6
# So many stay in the processor's cache. All at once would be a large audit's peak of memory.
_FEATURES_AT_ONCE = 48


def prior_variances(
    features: Features, rows: Ints, labels: Ints, fitted: Floats, groups: Strata
) -> Floats:
    """A prior variance for each (feature, class) weight: zero where nothing speaks for it.

    Evidence is the score test against `fitted`, (classes, rows), on the features' `rows`.
    A weight is let in alone, with its feature's other classes, or with its whole pool.
    """
    errors = errors_of(fitted, labels)
    spreads, values = fitted * (1 - fitted), features.values
    weights, sums = np.vstack([spreads, errors**2]).T, []
    for some in np.array_split(values, 1 + len(values) // _FEATURES_AT_ONCE):
        part = some.take(rows, axis=1)
        sums.append(np.hstack([part @ errors.T, np.square(part, out=part) @ weights]))
    scores, information, observed = np.hsplit(np.vstack(sums), 3)
    information += 0.5
    design_effect = np.ones((len(values), 1))
    if len(groups) < len(labels):
        observed = _clustered_squares(values.take(rows, axis=1), errors, groups)
        design_effect = np.maximum(observed.sum(axis=1) / information.sum(axis=1), 1.0)[:, None]
    # The model's variance is fooled by one wild row, and the observed one by a real effect.
    score_variances = (information * design_effect + observed) / 2
    z_squares = scores**2 / score_variances
    freedom = class_freedom(fitted, spreads) * (1 - 0.5 / information)
    noncentrality = information**2 / score_variances
    variances = np.zeros(scores.shape, dtype=np.float32)

    for block in np.unique(features.blocks):
        members = np.flatnonzero(features.blocks == block)
        level = _LINEAR_LEVEL if block == Block.LINEAR else _OTHER_LEVEL
        if len(fitted) >= _MANY_CLASSES:
            single = _discoveries(z_squares[members], level)
            variances[members] = (
                single * _VARIANCE_INFLATION * z_squares[members] / noncentrality[members]
            )
            freedom[members] *= ~single
        degrees = freedom[members].sum(axis=1) + 1e-6
        chi_squares = (freedom[members] * z_squares[members]).sum(axis=1)
        passing = chdtrc(np.maximum(degrees, 1.0), chi_squares) < level / len(members)
        excess = (chi_squares - degrees)[passing] / (freedom * noncentrality)[members[passing]].sum(
            axis=1
        )
        inflation = _VARIANCE_INFLATION if len(fitted) < _MANY_CLASSES else 1.0
        if passing.any():  # Features that repeat each other share one effect.
            inflation /= redundancy(values[members[passing]].take(rows, axis=1))
        variances[members[passing]] += inflation * excess[:, None]
        freedom[members[passing]] = 0.0

    for pool, pool_redundancy in features.pools:
        degrees = freedom[pool].sum()
        excess = (freedom[pool] * z_squares[pool]).sum() - degrees
        if degrees > 1 and excess > _POOLED_Z * np.sqrt(2 * degrees * pool_redundancy):
            rest = pool[freedom[pool].any(axis=1)]
            variances[rest] += (
                excess / (freedom[pool] * noncentrality[pool]).sum() / pool_redundancy
            )
            freedom[pool] = 0.0
    return variances


def _discoveries(z_squares: Floats, level: float) -> Bools:
    """Benjamini–Hochberg over single weights: among many classes, a leak may concern a few."""
    p_values = np.ones(z_squares.shape)
    possible = z_squares > chdtri(1, level)
    p_values[possible] = chdtrc(1, z_squares[possible])
    return np.asarray(q_values(p_values.ravel()).reshape(z_squares.shape) <= level)


def _clustered_squares(values: Floats, errors: Floats, groups: Strata) -> Floats:
    """Σ over groups of (Σ over its rows of feature × error)², as (features, classes)."""
    by_row, order = values.T.copy(), groups.order
    sums = (csr_array((error[order], order, groups.starts)) @ by_row for error in errors)
    return np.column_stack([np.einsum("ij,ij->j", each, each) for each in sums])
