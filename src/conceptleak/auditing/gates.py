"""Limits on an audit's figures, for CI. A gate passes only what it has measured."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from conceptleak.findings.audit import LEVEL
from conceptleak.report.results import AuditResult

Outcome: TypeAlias = Literal["passed", "unmeasured", "failed"]
_BY_SEVERITY: tuple[Outcome, ...] = ("passed", "unmeasured", "failed")


@dataclass(frozen=True)
class Ruling:
    """`reason` is the end of a sentence."""

    outcome: Outcome
    reason: str

    @property
    def severity(self) -> int:
        return _BY_SEVERITY.index(self.outcome)


def gate_bits(audit: AuditResult, limit: float) -> Ruling:
    if audit.verdict == "inconclusive":
        return Ruling("unmeasured", "the audit is inconclusive")
    bits, ceiling = audit.leakage.bits or 0.0, audit.leakage.ceiling_bits or 0.0
    if audit.verdict == "leak" and audit.targets:
        return _worst_target(audit, gate_bits, limit)
    if audit.verdict == "leak" and bits > limit:
        return Ruling("failed", f"{bits:.3f} bits is above the limit of {limit:g}")
    if audit.verdict == "leak" and (most := bits + audit.uncertain_bits) > limit:
        return Ruling(
            "unmeasured",
            f"the scores gain {most:.3f} bits, of which {audit.uncertain_bits:.3f} cannot be told "
            "from structure in the concepts",
        )
    codes = {warning.code for warning in audit.warnings}
    if audit.targets or ceiling > limit:
        if "unmeasured_leak" in codes and not audit.targets:
            return Ruling(
                "unmeasured",
                f"a leak was found but not measured, and may be up to {ceiling:.3f} bits",
            )
        if "extra_not_read" in codes:
            return Ruling(
                "unmeasured",
                "the file holds a wide array that was not audited. Add it with --extra if the head "
                "reads it, or leave it out with --ignore",
            )
        if "extra_left_out" in codes or any(concept.n_known == 0 for concept in audit.concepts):
            return Ruling(
                "unmeasured",
                "some scores have no true concept, so their leakage was not measured. Annotate "
                "them, or leave them out with --ignore",
            )
    if audit.verdict == "not_detected":
        return Ruling("passed", "no leak was detected")
    return Ruling("passed", f"{bits:.3f} bits is within the limit of {limit:g}")


def gate_reliance(audit: AuditResult, limit: float) -> Ruling:
    if audit.targets:
        return _worst_target(audit, gate_reliance, limit)
    if audit.head is None or (reliance := audit.head.leading.reliance) is None:
        return _unanswered(audit, "reliance")
    figure = f"a reliance of {reliance:.3f} in {audit.head.leading_metric.replace('_', ' ')}"
    if any(warning.code == "rows_out_of_order" for warning in audit.warnings):
        return Ruling("unmeasured", "the rows may be out of order")
    if reliance <= limit:
        return Ruling("passed", f"{figure} is within the limit of {limit:g}")
    if (audit.head.p_value or 0.0) > LEVEL:
        return Ruling(
            "unmeasured",
            f"{figure} is above the limit of {limit:g}, but cannot be told from 0. Audit more rows",
        )
    return Ruling("failed", f"{figure} is above the limit of {limit:g}")


def gate_named_share(audit: AuditResult, limit: float) -> Ruling:
    if audit.targets:
        return _worst_target(audit, gate_named_share, limit)
    if audit.meaning is None or (share := audit.meaning.named_share) is None:
        return _unanswered(audit, "meaning")
    figure = f"a named share of {share.estimate:.3f}"
    if audit.meaning.n_concepts < len(audit.concepts):
        figure += f", over {audit.meaning.n_concepts:,} of {len(audit.concepts):,} concepts,"
    if share.estimate < limit:
        return Ruling("failed", f"{figure} is below the limit of {limit:g}")
    return Ruling("passed", f"{figure} is within the limit of {limit:g}")


def _unanswered(audit: AuditResult, question: str) -> Ruling:
    reasons = [f"{gap.reason} {gap.remedy}" for gap in audit.unanswered if gap.question == question]
    subject = "the named share" if question == "meaning" else question
    return Ruling("unmeasured", " ".join([f"{subject} was not measured.", *reasons]).rstrip("."))


def _worst_target(
    audit: AuditResult, gate: Callable[[AuditResult, float], Ruling], limit: float
) -> Ruling:
    rulings = {target.name: gate(target, limit) for target in audit.targets or ()}
    name, worst = max(rulings.items(), key=lambda pair: pair[1].severity)
    if worst.outcome == "passed":
        return Ruling("passed", f"every target is within the limit of {limit:g}")
    return Ruling(worst.outcome, f'for "{name}", {worst.reason}')
