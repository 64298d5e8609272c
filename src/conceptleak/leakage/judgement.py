"""What either basis, `exact` or `model_based`, hands to the verdict."""

from __future__ import annotations

from dataclasses import dataclass

from conceptleak.data.types import Bools
from conceptleak.leakage.detection import Evidence
from conceptleak.leakage.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Judgement:
    """A test and a bound.

    Attributes:
        p_value: of the hypothesis that nothing leaks.
        lower_bits: the bound with its margin taken off, so it may be negative.
        power: the chance of the verdict `leak`, were there `SMALL_BITS` in one score.
        carriers: those that the test flags.
        evidence: what the tests of single paths are to use.
        allowance_bits: how much of the plain estimate may be structure in the concepts.
        suspects: the carriers that were seen to follow the concepts in an intricate way.
        estimate, counted: where only some carriers are evidence, their estimate, and which.
        inconclusive_reason: why the plain estimate is no evidence at all, if it is not.
    """

    p_value: float
    lower_bits: float
    power: float
    carriers: Bools
    evidence: Evidence
    allowance_bits: float = 0.0
    suspects: Bools | None = None
    estimate: Estimate | None = None
    counted: Bools | None = None
    inconclusive_reason: str | None = None
