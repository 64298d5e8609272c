"""Joins the estimate, the bound and the tests into one verdict."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.findings.audit import SMALL_BITS, Basis, Verdict
from conceptleak.leakage.bound import bound_leakage
from conceptleak.leakage.detection import LEVEL, Evidence, detect, power_to_see_a_small_leak
from conceptleak.leakage.estimate import estimate_leakage, fit_estimate
from conceptleak.leakage.features import Features, build_features, fit_span
from conceptleak.leakage.judgement import Judgement
from conceptleak.leakage.location import PathFinding, locate
from conceptleak.leakage.model_based import judge_by_model
from conceptleak.leakage.sample import Sample

FEWEST_UNITS = 10
# With less power than this, finding nothing is `inconclusive`. It decides verdicts.
_ENOUGH_POWER = 0.8
# Bonferroni weights of the main test and of each half's critic. Validity needs their sum, with
# the critics' counted twice, to be 1; how it is divided decides only power.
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
    fit = fit_estimate(sample, for_estimate, n_jobs)
    features, estimate = fit.features, fit.estimate
    hard_features = build_features(thresholded, features.span, curves=False)
    hard = estimate_leakage(thresholded, hard_features, fit.cross_fit, None, n_jobs)
    units = sample.only_units()
    if sample.is_grouped:
        features = build_features(units, fit_span(units, for_tests))
    if sample.is_exact:
        judged = _judge_exactly(units, features, for_tests, n_jobs)
    else:
        judged = judge_by_model(sample, fit, features, for_tests, n_jobs)

    p_value = float(np.clip(round(judged.p_value, 12), 1e-12, 1.0))
    leaks, ceiling = p_value <= LEVEL, estimate.ceiling_bits
    lower = float(np.clip(judged.lower_bits, 0.0, ceiling)) if leaks else 0.0
    bits = float(np.clip(estimate.bits, lower, ceiling))
    reason = None if leaks else _inconclusive_reason(bits, ceiling, judged.power)
    return Measurement(
        verdict="leak" if leaks else "inconclusive" if reason else "not_detected",
        inconclusive_reason=reason,
        basis="exact" if sample.is_exact else "model_based",
        p_value=p_value,
        power=judged.power,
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
    return max(0.0, fit_estimate(sample, rng, n_jobs).estimate.bits)


def _judge_exactly(
    units: Sample, features: Features, rng: np.random.Generator, n_jobs: int | None
) -> Judgement:
    evidence = Evidence(units, features, None)
    bound = bound_leakage(units, features, rng, n_jobs)
    detection = detect(evidence, rng, n_jobs)
    p_value = min(detection.p_value / _MAIN_SHARE, bound.p_value / _CRITIC_SHARE)
    power = power_to_see_a_small_leak(units.spare_units, units.n_classes, len(units.values))
    return Judgement(p_value, bound.bits, power, detection.carriers, evidence)


def _inconclusive_reason(bits: float, ceiling_bits: float, power: float) -> str | None:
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
