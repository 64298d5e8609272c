"""What either basis, `exact` or `model_based`, answers."""

from __future__ import annotations

from dataclasses import dataclass

from conceptleak.data.types import Bools
from conceptleak.leakage.detection import Evidence
from conceptleak.leakage.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Judgement:
    """A test and a bound.

    Attributes:
        p_value: of the hypothesis that nothing leaks. None where no gain is left to test.
        lower_bits: the bound with its margin taken off, so it may be negative.
        evidence: what the tests of single paths are to use.
        carriers: those that the test flags.
        suspects: the carriers that were seen to follow the concepts in an intricate way.
        counted: the carriers that `estimate` is of, where only some are evidence.
    """

    p_value: float | None
    lower_bits: float
    estimate: Estimate
    evidence: Evidence
    carriers: Bools
    suspects: Bools
    counted: Bools | None = None
