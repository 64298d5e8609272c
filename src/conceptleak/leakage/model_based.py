"""The test and the bound where true concepts repeat too seldom to shuffle within them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from conceptleak.findings.audit import SMALL_BITS
from conceptleak.leakage.bound import MARGIN_ERRORS
from conceptleak.leakage.detection import LEVEL, Evidence, detect, power_to_see_a_small_leak
from conceptleak.leakage.estimate import Fit, cross_fit_baseline
from conceptleak.leakage.features import Block, Features
from conceptleak.leakage.judgement import Judgement
from conceptleak.leakage.sample import Sample

# Decides validity.
_UNITS_TO_LEARN = 50
# Decides only power.
_MOST_CELLS_TO_FLIP = 200_000_000


def judge_by_model(
    sample: Sample, fit: Fit, unit_features: Features, rng: np.random.Generator, n_jobs: int | None
) -> Judgement:
    """Test the estimate against its standard error. `unit_features` are of the units alone."""
    offset = fit.cross_fit.offset.take(sample.units, axis=1)
    features = _affordable_to_flip(unit_features, sample.n_classes)
    evidence = Evidence(sample.only_units(), features, offset)
    allowance = _allowance(sample, fit, n_jobs)
    error = fit.estimate.standard_error(sample.groups.ids) + 1e-5
    excess = fit.estimate.bits - allowance
    # Scaled so that p ≤ 0.05 just when the bound is above zero.
    p_value = LEVEL * float(ndtr(-excess / error) / ndtr(-MARGIN_ERRORS))
    carriers = np.zeros(sample.n_carriers, dtype=np.bool_)
    if p_value <= LEVEL:
        carriers = detect(evidence, rng, n_jobs).carriers
    lower = excess - MARGIN_ERRORS * error
    return Judgement(p_value, lower, _power(sample, allowance), carriers, evidence, allowance)


def _affordable_to_flip(features: Features, n_classes: int) -> Features:
    """A sign flip costs a pass for each class, so large problems keep only the first blocks."""
    for last in (Block.PRODUCT, Block.SQUARE, Block.UNIQUE):
        kept = features.blocks <= last
        if int(kept.sum()) * features.values.shape[1] * n_classes <= _MOST_CELLS_TO_FLIP:
            break
    return features.select(kept)


def _allowance(sample: Sample, fit: Fit, n_jobs: int | None) -> float:
    """Bits that may be a function of the concepts, followed by both the scores and the label.

    Where a network found such a function, it will not have found all of it. A rule of thumb puts
    the rest at a share of what it found, which falls with the units for each concept.
    """
    span, cross_fit = fit.features.span, fit.cross_fit
    if not len(span.learned):
        return 0.0
    plain = replace(span, learned=span.learned[:0])
    without = cross_fit_baseline(sample, plain, cross_fit.folds, n_jobs)
    found = without.log_loss_bits(sample.labels) - cross_fit.log_loss_bits(sample.labels)
    return max(0.0, found) * min(1.0, _UNITS_TO_LEARN * len(span.centred) / len(sample.units))


def _power(sample: Sample, allowance_bits: float) -> float:
    """The probe must find the score, pay for its weights, and then clear the margin."""
    n_classes, n_units = sample.n_classes, len(sample.units)
    excess = SMALL_BITS - allowance_bits - n_classes / (n_units * np.log(2))
    # A small leak's gains have a variance of twice their mean, in nats.
    error = np.sqrt(2 * SMALL_BITS / (n_units * np.log(2)))
    clears = float(ndtr(excess / error - MARGIN_ERRORS))
    return power_to_see_a_small_leak(n_units, n_classes, len(sample.values)) * clears
