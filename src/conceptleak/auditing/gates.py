"""Limits on an audit's figures, for CI. `decide` has said what each may fail and pass on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from conceptleak.auditing.measures import MEASURES, Measure
from conceptleak.data.errors import Question
from conceptleak.findings.audit import Answer
from conceptleak.report.results import AuditResult

# From the mildest to the worst.
Outcome: TypeAlias = Literal["passed", "unmeasured", "failed"]


@dataclass(frozen=True)
class Ruling:
    """`reason` is the end of a sentence."""

    outcome: Outcome
    reason: str

    @property
    def severity(self) -> int:
        return get_args(Outcome).index(self.outcome)


def gates(audit: AuditResult, limits: Mapping[Question, float | None]) -> list[Ruling]:
    """A ruling for each limit that is set. With several targets, each must pass."""
    rulings = []
    for measure in MEASURES:
        if (limit := limits.get(measure.question)) is None:
            continue
        if not audit.targets:
            rulings.append(_ruling(measure, audit.answers[measure.question], limit))
            continue
        each = {t.name: _ruling(measure, t.answers[measure.question], limit) for t in audit.targets}
        name, worst = max(each.items(), key=lambda pair: pair[1].severity)
        reason = f'for "{name}", {worst.reason}'
        if worst.outcome == "passed":
            reason = f"every target is within the limit of {limit:g}"
        rulings.append(Ruling(worst.outcome, reason))
    return rulings


def _ruling(measure: Measure, answer: Answer, limit: float) -> Ruling:
    def worded(figure: float) -> str:
        return measure.phrase.format(1 - figure if measure.is_share else figure)

    allowed = 1 - limit if measure.is_share else limit
    if answer.least is not None and abs(answer.least) > allowed:
        side = "below" if measure.is_share else "above" if answer.least > 0 else "beyond"
        harm = ", and misleads the model" if answer.state == "misleading" else ""
        return Ruling("failed", f"{worded(answer.least)} is {side} the limit of {limit:g}{harm}")
    if answer.most is not None and answer.most <= allowed:
        if answer.state == "clear" and measure.question == "leakage":
            return Ruling("passed", "no leak was detected")
        return Ruling("passed", f"{worded(answer.most)} is within the limit of {limit:g}")
    if answer.reason:
        reason = " ".join(filter(None, [answer.reason, answer.remedy])).rstrip(".")
        return Ruling("unmeasured", f"{measure.question} is inconclusive. {reason}")
    possible = "more" if answer.most is None else worded(answer.most)
    return Ruling("unmeasured", f"nothing past the limit is sure, but {possible} is possible")
