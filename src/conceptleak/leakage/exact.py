"""The test and the bound where true concepts repeat often enough to shuffle within them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.findings.audit import LEVEL
from conceptleak.leakage.bound import fit_critics, lower_bound
from conceptleak.leakage.detection import Evidence, detect
from conceptleak.leakage.estimate import Fit, with_prefitted
from conceptleak.leakage.features import Features
from conceptleak.leakage.judgement import Judgement
from conceptleak.leakage.prefitted import Prefitted
from conceptleak.leakage.sample import Sample
from conceptleak.stats.score_tests import batch_sizes
from conceptleak.stats.softmax import of_labels
from conceptleak.stats.strata import Strata

# The main test's Bonferroni weight. The critics divide the rest, which is what validity needs;
# how much each has decides only power.
_MAIN_SHARE = 0.8
_CRITIC_PERMUTATIONS = 999
_ENOUGH_EXCEEDANCES = 20
_SHUFFLES_AT_ONCE = 50


def judge_exactly(
    sample: Sample,
    fit: Fit,
    unit_features: Features,
    prefitted: Sequence[Prefitted],
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    bound: bool,
    level: float,
) -> Judgement:
    """`unit_features` are of the units alone."""
    for_detection, for_critics, for_shuffles = rng.spawn(3)
    units, of_units = sample.only_units(), [each.take(sample.units) for each in prefitted]
    evidence = Evidence(units, unit_features, None)
    detection = detect(evidence, for_detection, n_jobs, level)
    p_value, estimate, halves = detection.p_value / _MAIN_SHARE, fit.estimate, []

    everyone: Ints = np.arange(len(units))
    critics = [(everyone, np.sum(each.probes, axis=0)) for each in of_units]
    share = (1 - _MAIN_SHARE) / (2 + len(critics))
    # Leaving out a test can only lose a rejection, and these would be fitted in vain.
    is_settled = p_value <= min(LEVEL, level) and not bound
    if not is_settled and (p_value <= LEVEL or estimate.bits > 0 or prefitted):
        halves = fit_critics(units, unit_features, of_units, fit.classifiers, for_critics, n_jobs)
        critics += [(half.rows, np.log(half.critic)) for half in halves]
    for rows, logits in critics:
        if p_value > 1 / (_CRITIC_PERMUTATIONS + 1) / share:
            strata = units.strata.take(rows)
            found = critic_p_value(logits, units.labels[rows], strata, for_shuffles)
            p_value = min(p_value, found / share)

    lower, rejects = 0.0, round(p_value, 12) <= LEVEL
    if rejects:
        estimate = with_prefitted(sample, fit, prefitted)
    if rejects and bound:
        reference = estimate.reference_losses[sample.units]
        losses = reference - estimate.gains[sample.units]
        lower = lower_bound(units, halves, losses, float(reference.mean()))
    nobody = np.zeros_like(detection.carriers)
    return Judgement(p_value, lower, estimate, evidence, detection.carriers, nobody)


def critic_p_value(logits: Floats, labels: Ints, strata: Strata, rng: np.random.Generator) -> float:
    """Whether labels suit a critic's (classes, rows) logits better than they do once shuffled.

    It stops early once the answer is plainly no, and is valid all the same (Besag and Clifford).
    """
    rows, observed = np.arange(len(labels)), of_labels(logits, labels)
    n_exceeding = n_drawn = 0
    for count in batch_sizes(_CRITIC_PERMUTATIONS, _SHUFFLES_AT_ONCE):
        changes = logits[strata.shuffle(labels, count, rng), rows] - observed
        # A shuffle that ties within rounding counts against the critic.
        exceeding = np.flatnonzero(changes.sum(axis=1, dtype=np.float64) >= -1e-3)
        if n_exceeding + len(exceeding) >= _ENOUGH_EXCEEDANCES:
            last = int(exceeding[_ENOUGH_EXCEEDANCES - n_exceeding - 1])
            return _ENOUGH_EXCEEDANCES / (n_drawn + last + 1)
        n_exceeding, n_drawn = n_exceeding + len(exceeding), n_drawn + count
    return (1 + n_exceeding) / (1 + n_drawn)
