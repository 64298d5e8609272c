"""The leakage of one sample: its estimate, its test, its bound and where it is. No verdict."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.findings.audit import LEVEL, Basis
from conceptleak.leakage.budget import fits_curves, iterates_fully, probes_columns
from conceptleak.leakage.detection import small_leak_bits
from conceptleak.leakage.estimate import N_FOLDS, Fit, estimate_leakage, fit_estimate
from conceptleak.leakage.exact import judge_exactly
from conceptleak.leakage.experts import Expert, learn_expert
from conceptleak.leakage.features import build_features, fit_span
from conceptleak.leakage.judgement import Wanted
from conceptleak.leakage.location import PathFinding, locate
from conceptleak.leakage.model_based import judge_by_model
from conceptleak.leakage.power import power_of
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.sharpening import sharpen
from conceptleak.leakage.stacking import discriminant_ceiling
from conceptleak.leakage.wide import estimate_wide
from conceptleak.stats.folds import assign_folds

FEWEST_UNITS = 10
# Power only: a very large problem is not probed if its ceiling is under this share of a small leak.
_NEGLIGIBLE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Assessment:
    """Figures and facts about I(label; scores | concepts). What was not asked for is None.

    Attributes:
        small_bits: `SMALL_BITS`, or a tenth of the label's entropy if that is less.
        ceiling_bits: H(label | concepts), which no leakage exceeds.
        gains: each row's part of the estimate, in bits.
        carrier_detected: all false unless the test rejects.
        carrier_suspect: whether each was seen to follow the concepts in an intricate way.
        p_value: None where no test ran: see `is_probed` and `is_confounded`.
        power: the chance of seeing a leak of `small_bits` in the least-measured score. None where
            no test ran, and where the concepts leave no room for such a leak.
        least_known: that score's carrier, if its truth is unknown in some rows.
        standard_error: of `bits`.
        lower_bits: 0 unless the test rejects.
        plain_bits: what all the scores gain. It exceeds `bits` where suspects were left out.
        allowance_bits: how much of that may be structure in the concepts.
        is_probed: false where the concepts were first seen to leave nothing to leak.
        is_confounded: the scores gain, but structure in the concepts could explain all of it.
    """

    basis: Basis
    small_bits: float
    ceiling_bits: float
    gains: Floats
    carrier_bits: Floats
    carrier_detected: Bools
    carrier_suspect: Bools
    p_value: float | None = None
    power: float | None = None
    least_known: int | None = None
    bits: float = 0.0
    standard_error: float = 0.0
    lower_bits: float | None = None
    thresholded_bits: float | None = None
    plain_bits: float = 0.0
    allowance_bits: float = 0.0
    paths: list[PathFinding] | None = None
    is_probed: bool = True
    is_confounded: bool = False

    @property
    def rejects(self) -> bool:
        """Whether the test rejects at `LEVEL`, before any correction."""
        return self.p_value is not None and self.p_value <= LEVEL

    @property
    def concepts_decide_label(self) -> bool:
        return self.ceiling_bits < self.small_bits

    @property
    def is_unmeasured(self) -> bool:
        """Whether a leak was found whose estimate is within its own noise."""
        return self.rejects and not self.lower_bits and self.bits <= self.standard_error


def assess(
    sample: Sample,
    shared_fit: Callable[[], Fit],
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    bound: bool = False,
    flags: bool = False,
    repeats: bool = False,
    thresholded: Sample | None = None,
    paths: tuple[Ints, int] | None = None,
    pooled: Sample | None = None,
    head: Expert | None = None,
    level: float = LEVEL,
) -> Assessment:
    """Estimate the leakage and test for it. Each keyword adds a part, and its cost.

    Args:
        sample: with at least `FEWEST_UNITS` independent observations, and two classes.
        shared_fit: gives `fit_estimate` of `sample`. It is not called where nothing can leak.
        bound: certify a lower bound.
        flags: test each carrier. Under `exact` that comes with the main test.
        repeats: steady the estimate by repeated cross-fitting.
        thresholded: the same rows as a hard model sees them, to measure those too.
        paths: each row's path, and the number of paths, to test each of them.
        pooled: the same rows and then training rows to learn from, from `pool_rows`.
        head: the user's head as a probe, from `head_expert`.
        level: the p-value is told finely enough to reach this.
    """
    for_tests, for_paths, for_training, for_splits = rng.spawn(4)
    small = small_leak_bits(sample.labels)
    if not sample.is_exact and not fits_curves(sample):
        folds = assign_folds(sample.labels, sample.groups, N_FOLDS, for_splits)
        most = discriminant_ceiling(sample, folds, _NEGLIGIBLE_SHARE * small, for_splits)
        if most is not None:
            return _nothing_to_leak(sample, most, paths)
    fit, wanted = shared_fit(), Wanted(bound, flags, repeats, level)
    features = fit.features
    if sample.is_grouped:
        units = sample.only_units()
        features = build_features(units, fit_span(units, for_tests))

    def experts() -> list[Expert]:
        learnt = None if pooled is None else learn_expert(pooled, len(sample), for_training, n_jobs)
        return [expert for expert in (learnt, head) if expert is not None]

    if sample.is_exact:
        judged = judge_exactly(sample, fit, features, experts(), wanted, for_tests, n_jobs)
    else:
        judged = judge_by_model(sample, fit, features, wanted, for_tests, n_jobs)
    p_value = judged.p_value
    if p_value is not None:
        p_value = float(np.clip(round(p_value, 12), 1e-12, 1.0))
    rejects, estimate = p_value is not None and p_value <= LEVEL, judged.estimate
    # A model-based test rests on one split of the audited rows. Only its figure is sharpened.
    if rejects and not sample.is_exact and judged.counted is None:
        # An expert would make the most of a suspect's structure, as well as of its leak.
        aids = [] if judged.suspects.any() else experts()
        estimate = sharpen(sample, fit, aids, repeats, for_splits, n_jobs)[0]

    ceiling = estimate.ceiling_bits
    lower = float(np.clip(judged.lower_bits, 0.0, ceiling)) if rejects and bound else 0.0
    bits, hard_bits = float(np.clip(estimate.bits, lower, ceiling)), 0.0
    if bits and thresholded is not None:
        hard = build_features(thresholded, fit.features.span, curves=False)
        hard = hard if judged.counted is None else hard.of_carriers(judged.counted)
        hard_bits = estimate_leakage(thresholded, hard, fit.cross_fit, None, n_jobs).bits
    located = None
    if paths is not None:
        of_units, finely = paths[0][sample.units], iterates_fully(sample)
        located = locate(judged.evidence, of_units, paths[1], for_paths, n_jobs, finely=finely)
    power, least_known = power_of(sample, small)
    return Assessment(
        basis="exact" if sample.is_exact else "model_based",
        small_bits=small,
        ceiling_bits=ceiling,
        gains=estimate.gains,
        carrier_bits=np.clip(estimate.carrier_bits, 0.0, bits),
        carrier_detected=judged.carriers & rejects,
        carrier_suspect=judged.suspects,
        p_value=p_value,
        power=None if p_value is None or ceiling < small else power,
        least_known=least_known,
        bits=bits,
        standard_error=estimate.standard_error(sample.groups.ids),
        lower_bits=lower if bound else None,
        # Neither thresholding nor leaving scores out can add information.
        thresholded_bits=None if thresholded is None else min(hard_bits, bits),
        plain_bits=bits if judged.counted is None else max(bits, fit.estimate.bits),
        allowance_bits=judged.allowance_bits,
        paths=located,
        is_confounded=p_value is None,
    )


def _nothing_to_leak(
    sample: Sample, ceiling_bits: float, paths: tuple[Ints, int] | None
) -> Assessment:
    nobody = np.zeros(sample.n_carriers, dtype=np.bool_)
    return Assessment(
        basis="model_based",
        small_bits=small_leak_bits(sample.labels),
        ceiling_bits=ceiling_bits,
        gains=np.zeros(len(sample)),
        carrier_bits=np.zeros(sample.n_carriers),
        carrier_detected=nobody,
        carrier_suspect=nobody,
        lower_bits=0.0,
        thresholded_bits=0.0,
        paths=None if paths is None else [PathFinding(None, ())] * paths[1],
        is_probed=False,
    )


def estimate_only(sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> float:
    """The bits that the scores tell about the label beyond `sample.concepts`, without any test."""
    if not probes_columns(sample):
        return estimate_wide(sample, rng, n_jobs)
    return fit_estimate(sample, rng, n_jobs).estimate.bits
