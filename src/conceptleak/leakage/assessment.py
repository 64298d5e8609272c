"""The leakage of one sample: its estimate, its test, its bound and where it is. No verdict."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.findings.audit import LEVEL, Basis
from conceptleak.leakage.budget import is_closed_form, is_wide
from conceptleak.leakage.carriers import carrier_bits
from conceptleak.leakage.detection import small_leak_bits
from conceptleak.leakage.estimate import Fit, estimate_leakage, fit_estimate, with_prefitted
from conceptleak.leakage.exact import judge_exactly
from conceptleak.leakage.features import build_features, fit_regressors
from conceptleak.leakage.location import PathFinding, locate
from conceptleak.leakage.model_based import judge_by_model
from conceptleak.leakage.power import power_of
from conceptleak.leakage.prefitted import Prefitted, prefit
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.wide import estimate_wide

FEWEST_UNITS = 10


@dataclass(frozen=True, eq=False)
class Assessment:
    """Figures and facts about I(label; scores | concepts). What was not asked for is None.

    Attributes:
        small_bits: `SMALL_BITS`, or a tenth of the label's entropy if that is less.
        ceiling_bits: H(label | concepts), which no leakage exceeds.
        gains: each row's part of the estimate, in bits.
        carrier_bits: all 0 unless the breakdown was asked for.
        carrier_detected: all false unless the test rejects.
        carrier_suspect: whether each was seen to follow the concepts in an intricate way.
        p_value: None where no test ran: see `is_confounded`.
        power: the chance of seeing a leak of `small_bits` in the least-measured score. None where
            no test ran, and where the concepts leave no room for such a leak.
        least_known: that score's carrier, if its truth is unknown in some rows.
        standard_error: of `bits`.
        lower_bits: 0 unless the test rejects.
        plain_bits: what all the scores gain. It exceeds `bits` where suspects were left out.
    """

    basis: Basis
    small_bits: float
    ceiling_bits: float
    gains: Floats
    carrier_bits: Floats
    carrier_detected: Bools
    carrier_suspect: Bools
    p_value: float | None
    power: float | None
    least_known: int | None
    bits: float
    standard_error: float
    lower_bits: float | None
    thresholded_bits: float | None
    plain_bits: float
    paths: list[PathFinding] | None

    @property
    def is_confounded(self) -> bool:
        """Whether the scores gain, but the concepts or a lack of rows could explain it."""
        return self.p_value is None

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
    fit: Fit,
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    bound: bool = False,
    flags: bool = False,
    thresholded: Sample | None = None,
    paths: tuple[Ints, int] | None = None,
    pooled: Sample | None = None,
    head: Prefitted | None = None,
    level: float = LEVEL,
) -> Assessment:
    """Estimate the leakage and test for it. Each keyword adds a part, and its cost.

    Args:
        sample: with at least `FEWEST_UNITS` independent observations, and two classes.
        fit: its `fit_estimate`.
        bound: certify a lower bound.
        flags: test each carrier. Under `exact` that comes with the main test.
        thresholded: the same rows as a hard model sees them. It asks for the breakdown: their bits,
            and each carrier's.
        paths: each row's path, and the number of paths, to test each of them.
        pooled: the same rows and then training rows to learn from, from `pool_rows`.
        head: the user's head as a probe, from `head_as_probe`.
        level: the p-value is told finely enough to reach this.
    """
    for_tests, for_paths, for_training = rng.spawn(3)
    features = fit.features
    if sample.is_grouped:
        units = sample.only_units()
        features = build_features(units, fit_regressors(units, for_tests))

    def prefitted() -> list[Prefitted]:
        learnt = None if pooled is None else prefit(pooled, len(sample), for_training, n_jobs)
        return [each for each in (learnt, head) if each is not None]

    if sample.is_exact:
        judged = judge_exactly(
            sample, fit, features, prefitted(), for_tests, n_jobs, bound=bound, level=level
        )
    else:
        judged = judge_by_model(sample, fit, features, for_tests, n_jobs, flags=flags)
    p_value, counted, estimate = judged.p_value, judged.counted, judged.estimate
    if p_value is not None:
        p_value = float(np.clip(round(p_value, 12), 1e-12, 1.0))
    rejects = p_value is not None and p_value <= LEVEL
    # A prefitted predictor would make the most of a suspect's structure, as well as of its leak.
    if rejects and not sample.is_exact and not judged.suspects.any():
        estimate = with_prefitted(sample, fit, prefitted())

    ceiling, small = estimate.ceiling_bits, small_leak_bits(sample.labels)
    lower = float(np.clip(judged.lower_bits, 0.0, ceiling)) if rejects and bound else 0.0
    bits, hard_bits = float(np.clip(estimate.bits, lower, ceiling)), 0.0
    by_carrier = np.zeros(sample.n_carriers)
    if bits and thresholded is not None:
        by_carrier = np.clip(carrier_bits(sample, fit, n_jobs), 0.0, bits)
        hard = build_features(thresholded, fit.features.regressors, curves=False)
        hard = hard if counted is None else hard.of_carriers(counted)
        hard_bits = estimate_leakage(thresholded, hard, fit.cross_fit, None, n_jobs).bits
    located = None
    if paths is not None:
        of_units, finely = paths[0][sample.units], not is_closed_form(sample)
        located = locate(judged.evidence, of_units, paths[1], for_paths, n_jobs, finely=finely)
    power, least_known = power_of(sample, small)
    return Assessment(
        basis="exact" if sample.is_exact else "model_based",
        small_bits=small,
        ceiling_bits=ceiling,
        gains=estimate.gains,
        carrier_bits=by_carrier if counted is None else by_carrier * counted,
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
        plain_bits=bits if counted is None else max(bits, fit.estimate.bits),
        paths=located,
    )


def estimate_only(sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> float:
    """The bits that the scores tell about the label beyond `sample.concepts`, without any test."""
    if is_wide(sample):
        return estimate_wide(sample, rng, n_jobs)
    return fit_estimate(sample, rng, n_jobs).estimate.bits
