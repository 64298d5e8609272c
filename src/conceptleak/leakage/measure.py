"""An assessment with its verdict."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.findings.audit import LEVEL, Basis, Verdict
from conceptleak.leakage import assessment
from conceptleak.leakage.assessment import FEWEST_UNITS, estimate_only
from conceptleak.leakage.estimate import fit_estimate
from conceptleak.leakage.experts import Expert
from conceptleak.leakage.location import PathFinding
from conceptleak.leakage.sample import Sample

__all__ = ["FEWEST_UNITS", "Measurement", "estimate_only", "measure"]

_ENOUGH_POWER = 0.8


@dataclass(frozen=True, eq=False)
class Measurement:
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
    is_probed: bool
    concepts_decide_label: bool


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
    for_fit = rng.spawn(1)[0]
    found = assessment.assess(
        sample,
        lambda: fit_estimate(sample, for_fit, n_jobs),
        rng,
        n_jobs,
        bound=True,
        flags=True,
        repeats=True,
        thresholded=thresholded,
        paths=(paths, n_paths),
        pooled=pooled,
        head=head,
        level=level,
    )
    reason = (
        None if found.rejects else _inconclusive_reason(found.bits, found.small_bits, found.power)
    )
    if found.is_confounded and not found.concepts_decide_label:
        reason = (
            f"The scores add {found.plain_bits:.2g} bits to a model of the true concepts, but they "
            "also follow those concepts in ways that it misses. So a leak cannot be told from "
            "structure in the concepts. Audit more rows, or rows whose true concepts repeat."
        )
    shared = {name: getattr(found, name, None) for name in Measurement.__dataclass_fields__}
    verdict = "leak" if found.rejects else "inconclusive" if reason else "not_detected"
    shared.update(verdict=verdict, inconclusive_reason=reason, p_value=found.p_value or 1.0)
    return Measurement(**shared)  # type: ignore[arg-type]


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
