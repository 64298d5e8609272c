"""Joins the estimate, the bound and the tests into one verdict."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtr

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.bound import MARGIN_ERRORS, bound_leakage
from conceptleak.leakage.detection import (
    LEVEL,
    SMALL_BITS,
    Evidence,
    detect,
    power_to_see_a_small_leak,
)
from conceptleak.leakage.estimate import cross_fit_baseline, estimate_leakage
from conceptleak.leakage.features import build_features
from conceptleak.leakage.location import PathFinding, locate
from conceptleak.leakage.sample import Sample

Verdict: TypeAlias = Literal["leak", "not_detected", "inconclusive"]
Basis: TypeAlias = Literal["exact", "model_based"]

FEWEST_UNITS = 10
_ENOUGH_POWER = 0.8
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
    gains: Floats
    carrier_bits: Floats
    carrier_detected: Bools
    paths: list[PathFinding]


def measure(
    sample: Sample,
    thresholded: Sample,
    paths: Ints,
    n_paths: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Measurement:
    """`thresholded` holds the same rows as `sample`, and `paths` each row's path."""
    for_folds, for_probes, for_bound, for_test, for_paths = rng.spawn(5)
    features = build_features(sample)
    cross_fit = cross_fit_baseline(sample, features.span, for_folds, n_jobs)
    estimate = estimate_leakage(sample, features, cross_fit, for_probes, n_jobs)
    hard = estimate_leakage(
        thresholded, build_features(thresholded, curves=False), cross_fit, None, n_jobs
    )

    units = sample.only_units()
    features = build_features(units) if sample.is_grouped else features
    detected: Bools = np.zeros(sample.n_carriers, dtype=np.bool_)
    if sample.is_exact:
        evidence = Evidence(units, features, None)
        bound = bound_leakage(units, features, for_bound, n_jobs)
        detection = detect(evidence, for_test, n_jobs)
        p_value = min(detection.p_value / _MAIN_SHARE, bound.p_value / _CRITIC_SHARE)
        lower, detected = bound.bits, detection.carriers
    else:
        evidence = Evidence(units, features, cross_fit.offset.take(sample.units, axis=1))
        error = estimate.standard_error(sample.groups.ids) + 1e-5
        lower = estimate.bits - MARGIN_ERRORS * error
        # Scaled so that p ≤ 0.05 just when the bound is above zero.
        p_value = LEVEL * float(ndtr(-estimate.bits / error) / ndtr(-MARGIN_ERRORS))
        if p_value <= LEVEL:
            detected = detect(evidence, for_test, n_jobs).carriers
    p_value = float(np.clip(round(p_value, 12), 1e-12, 1.0))

    leaks, ceiling = p_value <= LEVEL, estimate.ceiling_bits
    lower = float(np.clip(lower, 0.0, ceiling)) if leaks else 0.0
    bits = float(np.clip(estimate.bits, lower, ceiling))
    comparisons = sample.spare_units if sample.is_exact else len(units)
    power = power_to_see_a_small_leak(comparisons, sample.n_classes, len(sample.values))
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
        gains=estimate.gains,
        carrier_bits=np.clip(estimate.carrier_bits, 0.0, bits),
        carrier_detected=detected & leaks,
        paths=locate(evidence, paths[sample.units], n_paths, for_paths, n_jobs),
    )


def estimate_only(sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> float:
    """What the scores tell about the label beyond `sample.concepts`, in bits, without a test."""
    features = build_features(sample)
    cross_fit = cross_fit_baseline(sample, features.span, rng, n_jobs)
    return max(0.0, estimate_leakage(sample, features, cross_fit, rng, n_jobs).bits)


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
