"""What either basis, `exact` or `model_based`, hands to the verdict."""

from __future__ import annotations

from dataclasses import dataclass

from conceptleak.data.types import Bools
from conceptleak.leakage.detection import Evidence


@dataclass(frozen=True, eq=False)
class Judgement:
    """A test and a bound.

    Attributes:
        p_value: of the hypothesis that nothing leaks.
        lower_bits: the bound with its margin taken off, so it may be negative.
        power: the chance of the verdict `leak`, were there `SMALL_BITS` in one score.
        carriers: those that the test flags.
        evidence: what the tests of single paths are to use.
        allowance_bits: what the test and the bound set aside for structure in the concepts.
    """

    p_value: float
    lower_bits: float
    power: float
    carriers: Bools
    evidence: Evidence
    allowance_bits: float = 0.0
