"""The measures of an audit. `decide`, the gates and comparisons loop over this list."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from conceptleak.auditing.measures import leakage, meaning, reliance
from conceptleak.auditing.study import Measured, Study
from conceptleak.data.errors import Question
from conceptleak.report.results import AuditResult


@dataclass(frozen=True)
class Measure:
    """One question, and the function that measures it.

    Attributes:
        without_flags: takes from a result all that points at paths, rows or concepts, for when
            there is no finding to point at.
        phrase: a figure in words, for a gate's line.
        figure: what comparisons call it. A metric's name may follow, after a dot.
        is_share: whether users see 1 less the figure, so that less is worse.
    """

    question: Question
    run: Callable[[Study], Measured]
    without_flags: Callable[[AuditResult], AuditResult]
    phrase: str
    figure: str
    is_share: bool = False


MEASURES = (
    Measure(
        "reliance", reliance.measure, reliance.without_flags, "a reliance of {:.3f}", "reliance"
    ),
    Measure("leakage", leakage.measure, leakage.without_flags, "{:.3f} bits", "bits"),
    Measure(
        "meaning",
        meaning.measure,
        meaning.without_flags,
        "a named share of {:.3f}",
        "named_share",
        True,
    ),
)


def measure_of(figure: str) -> Measure | None:
    """The measure behind a comparison's figure. A model's own performance has none."""
    return next((one for one in MEASURES if one.figure == figure.partition(".")[0]), None)
