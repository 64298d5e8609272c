"""Joins the estimate, the bound and the tests into one verdict."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.findings.audit import LEVEL, Basis, Verdict
from conceptleak.leakage.budget import fits_curves, iterates_fully, probes_columns
from conceptleak.leakage.detection import small_leak_bits
from conceptleak.leakage.estimate import N_FOLDS, estimate_leakage, fit_estimate
from conceptleak.leakage.exact import judge_exactly
from conceptleak.leakage.experts import Expert, learn_expert
from conceptleak.leakage.features import build_features, fit_span
from conceptleak.leakage.location import PathFinding, locate
from conceptleak.leakage.model_based import judge_by_model
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.sharpening import sharpen
from conceptleak.leakage.stacking import discriminant_ceiling
from conceptleak.leakage.wide import estimate_wide
from conceptleak.stats.folds import assign_folds

FEWEST_UNITS = 10
# With less power than this, finding nothing is `inconclusive`. It decides verdicts.
_ENOUGH_POWER = 0.8
# Power only: a very large problem is not probed if its ceiling is under this share of a small leak.
_NEGLIGIBLE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Measurement:
    """What an audit found.

    Attributes:
        power: the chance of seeing a leak of `small_bits` in one score. None where the concepts
            leave no room for one.
        small_bits: `SMALL_BITS`, or a tenth of the label's entropy if that is less.
        is_unmeasured: whether a leak was found whose estimate is within its own noise.
        plain_bits: what all the scores gain. It exceeds `bits` where suspects were left out.
        allowance_bits: how much of that may be structure in the concepts.
        gains: each row's part of the estimate, in bits.
        carrier_suspect: whether each was seen to follow the concepts in an intricate way.
        is_probed: false where the concepts were first seen to leave nothing to leak.
    """

    verdict: Verdict
    inconclusive_reason: str | None
    basis: Basis
    p_value: float
    power: float | None
    small_bits: float
    bits: float
    lower_bits: float
    ceiling_bits: float
    thresholded_bits: float
    plain_bits: float
    allowance_bits: float
    is_unmeasured: bool
    gains: Floats
    carrier_bits: Floats
    carrier_detected: Bools
    carrier_suspect: Bools
    paths: list[PathFinding]
    is_probed: bool = True

    @property
    def concepts_decide_label(self) -> bool:
        return self.ceiling_bits < self.small_bits


def measure(
    sample: Sample,
    thresholded: Sample,
    paths: Ints,
    n_paths: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    pooled: Sample | None = None,
    head: Expert | None = None,
    level: float = LEVEL,
) -> Measurement:
    """Test for a leak, measure it, and find where it is.

    Args:
        thresholded: the same rows as `sample`, as a hard model sees them.
        paths: each row's path.
        pooled: the same rows and then training rows, from `experts.pool_rows`.
        head: from `experts.head_expert`.
        level: the p-value is told finely enough to reach this. The verdict is at `LEVEL`.
    """
    for_estimate, for_tests, for_paths, for_training, for_splits = rng.spawn(5)
    if not sample.is_exact and not fits_curves(sample):
        folds = assign_folds(sample.labels, sample.groups, N_FOLDS, for_splits)
        negligible = _NEGLIGIBLE_SHARE * small_leak_bits(sample.labels)
        if (most := discriminant_ceiling(sample, folds, negligible, for_splits)) is not None:
            return _nothing_to_leak(sample, most, paths, n_paths)
    fit = fit_estimate(sample, for_estimate, n_jobs)
    features, estimate = fit.features, fit.estimate
    if sample.is_grouped:
        units = sample.only_units()
        features = build_features(units, fit_span(units, for_tests))

    def experts() -> list[Expert]:
        learnt = None if pooled is None else learn_expert(pooled, len(sample), for_training, n_jobs)
        return [expert for expert in (learnt, head) if expert is not None]

    if sample.is_exact:
        judged, estimate = judge_exactly(sample, fit, features, experts(), level, for_tests, n_jobs)
    else:
        judged = judge_by_model(sample, fit, features, for_tests, n_jobs)
    p_value = float(np.clip(round(judged.p_value, 12), 1e-12, 1.0))
    leaks = p_value <= LEVEL
    suspects = judged.carriers & False if judged.suspects is None else judged.suspects
    # A model-based verdict rests on one split of the audited rows. Only its figure is sharpened.
    if judged.estimate is not None:
        estimate = judged.estimate
    elif leaks and not sample.is_exact:
        # An expert would make the most of a suspect's structure, as well as of its leak.
        estimate = sharpen(sample, fit, [] if suspects.any() else experts(), for_splits, n_jobs)[0]

    ceiling, small = estimate.ceiling_bits, small_leak_bits(sample.labels)
    lower = float(np.clip(judged.lower_bits, 0.0, ceiling)) if leaks else 0.0
    bits, hard_bits = float(np.clip(estimate.bits, lower, ceiling)), 0.0
    if bits:
        hard = build_features(thresholded, fit.features.span, curves=False)
        hard = hard if judged.counted is None else hard.of_carriers(judged.counted)
        hard_bits = estimate_leakage(thresholded, hard, fit.cross_fit, None, n_jobs).bits
    power = None if ceiling < small else judged.power
    reason = None if leaks else _inconclusive_reason(bits, small, power)
    if power is not None:
        reason = judged.inconclusive_reason or reason
    is_within_noise = estimate.bits <= estimate.standard_error(sample.groups.ids)
    return Measurement(
        verdict="leak" if leaks else "inconclusive" if reason else "not_detected",
        inconclusive_reason=reason,
        basis="exact" if sample.is_exact else "model_based",
        p_value=p_value,
        power=power,
        small_bits=small,
        bits=bits,
        lower_bits=lower,
        ceiling_bits=ceiling,
        # Neither thresholding nor leaving scores out can add information.
        thresholded_bits=min(hard_bits, bits),
        plain_bits=bits if judged.estimate is None else max(bits, fit.estimate.bits),
        allowance_bits=judged.allowance_bits,
        is_unmeasured=leaks and not lower and is_within_noise,
        gains=estimate.gains,
        carrier_bits=np.clip(estimate.carrier_bits, 0.0, bits),
        carrier_detected=judged.carriers & leaks,
        carrier_suspect=suspects,
        paths=locate(
            judged.evidence,
            paths[sample.units],
            n_paths,
            for_paths,
            n_jobs,
            finely=iterates_fully(sample),
        ),
    )


def _nothing_to_leak(sample: Sample, ceiling_bits: float, paths: Ints, n_paths: int) -> Measurement:
    nobody = np.zeros(sample.n_carriers, dtype=np.bool_)
    sizes = np.bincount(paths[sample.units], minlength=n_paths)
    return Measurement(
        verdict="not_detected",
        inconclusive_reason=None,
        basis="model_based",
        p_value=1.0,
        power=None,
        small_bits=small_leak_bits(sample.labels),
        bits=0.0,
        lower_bits=0.0,
        ceiling_bits=ceiling_bits,
        thresholded_bits=0.0,
        plain_bits=0.0,
        allowance_bits=0.0,
        is_unmeasured=False,
        gains=np.zeros(len(sample)),
        carrier_bits=np.zeros(sample.n_carriers),
        carrier_detected=nobody,
        carrier_suspect=nobody,
        paths=[PathFinding(1.0 if size else None, ()) for size in sizes],
        is_probed=False,
    )


def estimate_only(sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> float:
    """The bits that the scores tell about the label beyond `sample.concepts`, without any test."""
    if not probes_columns(sample):
        return estimate_wide(sample, rng, n_jobs)
    return fit_estimate(sample, rng, n_jobs).estimate.bits


def _inconclusive_reason(bits: float, small_bits: float, power: float | None) -> str | None:
    """Why finding no leak is not enough, if it is not."""
    if power is None:
        return None
    if bits >= small_bits:
        return (
            f"The estimate is {bits:.2g} bits, but the test could not tell it from chance. "
            "Audit more rows."
        )
    if power < _ENOUGH_POWER:
        return (
            f"No leak was found, but these rows had only a {power:.0%} chance of showing one of "
            f"{small_bits:.2g} bits. Audit more rows."
        )
    return None
