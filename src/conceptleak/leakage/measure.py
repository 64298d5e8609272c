"""Joins the estimate, the bound and the tests into one verdict."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtr

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.bound import MARGIN_ERRORS, bound_leakage
from conceptleak.leakage.detection import (
    LEVEL,
    SMALL_BITS,
    Evidence,
    affordable_to_flip,
    detect,
    power_to_see_a_small_leak,
)
from conceptleak.leakage.estimate import (
    N_FOLDS,
    CrossFit,
    Estimate,
    cross_fit_baseline,
    estimate_leakage,
)
from conceptleak.leakage.features import Features, build_features, fit_span
from conceptleak.leakage.location import PathFinding, locate
from conceptleak.leakage.sample import Sample
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.residuals import ConceptSpan

Verdict: TypeAlias = Literal["leak", "not_detected", "inconclusive"]
Basis: TypeAlias = Literal["exact", "model_based"]

FEWEST_UNITS = 10
_ENOUGH_POWER = 0.8
_UNITS_TO_LEARN = 50
# The level is divided among the main test and each half's critic.
_MAIN_SHARE, _CRITIC_SHARE = 0.8, 0.1


@dataclass(frozen=True, eq=False)
class Measurement:
    """What an audit found. `gains` holds each row's part of the estimate, in bits."""

    verdict: Verdict
    inconclusive_reason: str | None
    basis: Basis
    p_value: float
    power: float
    bits: float
    lower_bits: float
    ceiling_bits: float
    thresholded_bits: float
    allowance_bits: float
    gains: Floats
    carrier_bits: Floats
    carrier_detected: Bools
    paths: list[PathFinding]


@dataclass(frozen=True, eq=False)
class _Judgement:
    """A test's p-value and the bound, which may be negative, with what they were drawn from."""

    p_value: float
    lower_bits: float
    carriers: Bools
    evidence: Evidence
    allowance_bits: float = 0.0


def measure(
    sample: Sample,
    thresholded: Sample,
    paths: Ints,
    n_paths: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Measurement:
    """`thresholded` holds the same rows as `sample`, and `paths` each row's path."""
    for_estimate, for_tests, for_paths = rng.spawn(3)
    features, cross_fit, estimate = _fit_estimate(sample, for_estimate, n_jobs)
    span = features.span
    hard = estimate_leakage(
        thresholded, build_features(thresholded, span, curves=False), cross_fit, None, n_jobs
    )
    units = sample.only_units()
    if sample.is_grouped:
        features = build_features(units, fit_span(units, for_tests))
    if sample.is_exact:
        judged = _judge_exactly(Evidence(units, features, None), for_tests, n_jobs)
    else:
        offset = cross_fit.offset.take(sample.units, axis=1)
        evidence = Evidence(units, affordable_to_flip(features, sample.n_classes), offset)
        allowance = _allowance(sample, span, cross_fit, n_jobs)
        judged = _judge_by_model(sample, estimate, allowance, evidence, for_tests, n_jobs)

    p_value = float(np.clip(round(judged.p_value, 12), 1e-12, 1.0))
    leaks, ceiling = p_value <= LEVEL, estimate.ceiling_bits
    lower = float(np.clip(judged.lower_bits, 0.0, ceiling)) if leaks else 0.0
    bits = float(np.clip(estimate.bits, lower, ceiling))
    power = _power(sample, judged.allowance_bits)
    reason = None if leaks else _doubt(bits, ceiling, power)
    return Measurement(
        verdict="leak" if leaks else "inconclusive" if reason else "not_detected",
        inconclusive_reason=reason,
        basis="exact" if sample.is_exact else "model_based",
        p_value=p_value,
        power=power,
        bits=bits,
        lower_bits=lower,
        ceiling_bits=ceiling,
        # Neither thresholding nor leaving scores out can add information.
        thresholded_bits=float(np.clip(hard.bits, 0.0, bits)),
        allowance_bits=judged.allowance_bits,
        gains=estimate.gains,
        carrier_bits=np.clip(estimate.carrier_bits, 0.0, bits),
        carrier_detected=judged.carriers & leaks,
        paths=locate(judged.evidence, paths[sample.units], n_paths, for_paths, n_jobs),
    )


def estimate_only(sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> float:
    """The bits that the scores tell about the label beyond `sample.concepts`, without any test."""
    return max(0.0, _fit_estimate(sample, rng, n_jobs)[2].bits)


def _fit_estimate(
    sample: Sample, rng: np.random.Generator, n_jobs: int | None
) -> tuple[Features, CrossFit, Estimate]:
    for_span, for_folds, for_probes = rng.spawn(3)
    features = build_features(sample, fit_span(sample, for_span))
    folds = assign_folds(sample.labels, sample.groups, N_FOLDS, for_folds)
    cross_fit = cross_fit_baseline(sample, features.span, folds, n_jobs)
    return features, cross_fit, estimate_leakage(sample, features, cross_fit, for_probes, n_jobs)


def _judge_exactly(evidence: Evidence, rng: np.random.Generator, n_jobs: int | None) -> _Judgement:
    bound = bound_leakage(evidence.units, evidence.features, rng, n_jobs)
    detection = detect(evidence, rng, n_jobs)
    p_value = min(detection.p_value / _MAIN_SHARE, bound.p_value / _CRITIC_SHARE)
    return _Judgement(p_value, bound.bits, detection.carriers, evidence)


def _judge_by_model(
    sample: Sample,
    estimate: Estimate,
    allowance: float,
    evidence: Evidence,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> _Judgement:
    error = estimate.standard_error(sample.groups.ids) + 1e-5
    excess = estimate.bits - allowance
    # Scaled so that p ≤ 0.05 just when the bound is above zero.
    p_value = LEVEL * float(ndtr(-excess / error) / ndtr(-MARGIN_ERRORS))
    carriers = np.zeros(sample.n_carriers, dtype=np.bool_)
    if p_value <= LEVEL:
        carriers = detect(evidence, rng, n_jobs).carriers
    return _Judgement(p_value, excess - MARGIN_ERRORS * error, carriers, evidence, allowance)


def _allowance(sample: Sample, span: ConceptSpan, cross_fit: CrossFit, n_jobs: int | None) -> float:
    """Bits that may be a function of the concepts, followed by both the scores and the label.

    Where a network found such a function, it will not have found all of it. A rule of thumb puts
    the rest at a share of what it found, which falls with the units for each concept.
    """
    if not len(span.learned):
        return 0.0
    plain = replace(span, learned=span.learned[:0])
    without = cross_fit_baseline(sample, plain, cross_fit.folds, n_jobs)
    found = without.doubt_bits(sample.labels) - cross_fit.doubt_bits(sample.labels)
    return max(0.0, found) * min(1.0, _UNITS_TO_LEARN * len(span.centred) / len(sample.units))


def _power(sample: Sample, allowance_bits: float) -> float:
    """The chance of the verdict `leak`, were there `SMALL_BITS` in one score."""
    n_classes, n_columns, n_units = sample.n_classes, len(sample.values), len(sample.units)
    if sample.is_exact:
        return power_to_see_a_small_leak(sample.spare_units, n_classes, n_columns)
    # The probe must find the score, pay for its weights, and then clear the margin. A small
    # leak's gains have a variance of twice their mean, in nats.
    excess = SMALL_BITS - allowance_bits - n_classes / (n_units * np.log(2))
    error = np.sqrt(2 * SMALL_BITS / (n_units * np.log(2)))
    clears = float(ndtr(excess / error - MARGIN_ERRORS))
    return power_to_see_a_small_leak(n_units, n_classes, n_columns) * clears


def _doubt(bits: float, ceiling_bits: float, power: float) -> str | None:
    """Why finding no leak is not enough, if it is not."""
    if ceiling_bits < SMALL_BITS:
        return None
    if bits >= SMALL_BITS:
        return (
            f"The estimate is {bits:.2f} bits, but the test could not tell it from chance. "
            "Audit more rows."
        )
    if power < _ENOUGH_POWER:
        return (
            f"No leak was found, but these rows had only a {power:.0%} chance of showing one of "
            f"{SMALL_BITS} bits. Audit more rows."
        )
    return None
