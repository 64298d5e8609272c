"""The test and the bound where true concepts repeat too seldom to shuffle within them.

A probe can then gain without any leak, from a score that knows a function of the concepts which the
baseline does not. So a gain counts as evidence only if it comes from scores that are not suspect,
or if it is far larger than such a function could explain.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from conceptleak.data.types import Bools
from conceptleak.findings.audit import LEVEL
from conceptleak.leakage.bound import MARGIN_ERRORS
from conceptleak.leakage.carriers import carrier_bits
from conceptleak.leakage.detection import Evidence, detect, entropy_bits
from conceptleak.leakage.estimate import Estimate, Fit, estimate_leakage, weigh
from conceptleak.leakage.features import Block, Features
from conceptleak.leakage.judgement import Judgement
from conceptleak.leakage.matching import structure_share
from conceptleak.leakage.probe import Probes
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.stacking import discriminant_probe
from conceptleak.leakage.suspects import find_suspects
from conceptleak.stats.softmax import logits_of, softmax

# Validity of the bound. A real leak gains more where the baseline leaves the label more open than
# the concepts do, so the bound allows for a gain of twice the leakage.
_BOUND_SHARE = 0.5
# Validity: a sharp edge in the concepts hides from neighbours. The share of the label's entropy
# that suspect scores must gain besides, up to a most.
_EDGE_SHARE, _MOST_EDGE_BITS = 0.1, 0.1
# Validity: with fewer units than this for each regressor, pure scores gain too.
_UNITS_PER_REGRESSOR = 5
# Decides only power.
_MOST_CELLS_TO_FLIP = 100_000_000


@dataclass(frozen=True, eq=False)
class _Claim:
    """An estimate, the carriers that count as evidence of it, and the bits to set aside."""

    estimate: Estimate
    trusted: Bools
    allowance_bits: float = 0.0

    @property
    def bits(self) -> float:
        return self.estimate.bits - self.allowance_bits

    def p_value(self, sample: Sample) -> float:
        """A one-sided z-test, with the variance doubled as in `MARGIN_ERRORS`."""
        z_score = self.bits / (np.sqrt(2) * self._error(sample))
        return float(ndtr(-z_score)) if self.bits > 0 else 1.0

    def lower_bits(self, sample: Sample) -> float:
        return _BOUND_SHARE * (self.bits - MARGIN_ERRORS * self._error(sample))

    def _error(self, sample: Sample) -> float:
        return self.estimate.standard_error(sample.groups.ids) + 1e-5


def judge_by_model(
    sample: Sample,
    fit: Fit,
    unit_features: Features,
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    flags: bool,
) -> Judgement:
    """Test the estimate against its standard error. `unit_features` are of the units alone."""
    for_suspects, for_probes, for_tests = rng.spawn(3)
    everyone, plain = np.ones(sample.n_carriers, dtype=np.bool_), fit.estimate
    is_short = len(sample.units) < _UNITS_PER_REGRESSOR * len(fit.features.regressors.centred)
    claim, suspects, seen = _Claim(plain, everyone), ~everyone, ~everyone
    is_doubted = is_short and claim.p_value(sample) <= LEVEL
    if is_doubted:
        claim = _Claim(plain, ~everyone, plain.bits)
    elif claim.p_value(sample) <= LEVEL:
        suspects, seen = find_suspects(
            sample, fit.features.regressors, fit.cross_fit.offset, for_suspects
        )
    if suspects.any():
        claim = _despite_suspects(sample, fit, suspects, for_probes, n_jobs)

    p_value = claim.p_value(sample)
    features = _affordable_to_flip(unit_features.of_carriers(claim.trusted), sample.n_classes)
    evidence = Evidence(sample.only_units(), features, fit.cross_fit.offset[:, sample.units])
    is_flagging = flags and p_value <= LEVEL
    return Judgement(
        None if is_doubted or (suspects.any() and p_value > LEVEL) else p_value,
        claim.lower_bits(sample),
        claim.estimate,
        evidence,
        detect(evidence, for_tests, n_jobs).carriers if is_flagging else ~everyone,
        seen if seen.any() else suspects,
        None if claim.estimate is plain else claim.trusted,
    )


def _despite_suspects(
    sample: Sample, fit: Fit, suspects: Bools, rng: np.random.Generator, n_jobs: int | None
) -> _Claim:
    """The larger of two claims that pass their test; or, if neither does, a claim of nothing."""
    plain = fit.estimate
    allowance = (
        structure_share(sample, fit.features.regressors, fit.cross_fit, plain.logits) * plain.bits
    )
    allowance += min(_MOST_EDGE_BITS, _EDGE_SHARE * entropy_bits(sample.labels))
    # All the structure together gains at most the allowance, so a carrier that gains more leaks.
    claims = [_Claim(plain, ~suspects, allowance)]
    if claims[0].p_value(sample) <= LEVEL:
        trusted = ~suspects | (carrier_bits(sample, fit, n_jobs) > allowance)
        claims = [_Claim(plain, trusted, allowance)]

    # Beside a suspect, a score could gain just by cancelling its noise. So it must gain alone too.
    clean = fit.features.of_carriers(~suspects)
    alone = estimate_leakage(sample, clean, fit.cross_fit, None, n_jobs)
    if _Claim(alone, ~suspects).p_value(sample) <= LEVEL and alone.bits > claims[0].bits:
        claims.append(_Claim(_beside_suspects(sample, fit, suspects, rng, n_jobs), ~suspects))
    passing = [claim for claim in claims if claim.p_value(sample) <= LEVEL]
    nothing = _Claim(plain, np.zeros_like(suspects), plain.bits)
    return max(passing, key=lambda claim: claim.bits, default=nothing)


def _beside_suspects(
    sample: Sample, fit: Fit, suspects: Bools, rng: np.random.Generator, n_jobs: int | None
) -> Estimate:
    """I(label; other scores | concepts, suspect scores), which is at most the whole leakage."""
    offset, folds = fit.cross_fit.offset, fit.cross_fit.folds
    features = fit.features.of_carriers(suspects)
    logits = estimate_leakage(sample, features, fit.cross_fit, rng, n_jobs).logits
    informed = replace(fit.cross_fit, offset=logits_of(softmax(offset + logits)))
    others = fit.features.of_carriers(~suspects)
    probes = estimate_leakage(sample, others, informed, rng, n_jobs).probes
    # p(other scores | suspect scores, class), which takes out the noise that they share.
    denoised = discriminant_probe(sample, fit.features, offset, folds)
    denoised -= discriminant_probe(sample, features, offset, folds)
    estimate = weigh(sample, informed.offset, probes + Probes([denoised]))
    return replace(estimate, ceiling_bits=fit.estimate.ceiling_bits)


def _affordable_to_flip(features: Features, n_classes: int) -> Features:
    """A flip costs a pass for each of up to 16 classes, so large problems keep fewer blocks."""
    for last in (Block.PRODUCT, Block.SQUARE, Block.UNIQUE):
        kept = features.blocks <= last
        if int(kept.sum()) * features.values.shape[1] * min(n_classes, 16) <= _MOST_CELLS_TO_FLIP:
            break
    return features.select(kept)
